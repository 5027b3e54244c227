package invert

import (
	"cmp"
	"math"
	"math/big"
	"slices"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/mcmc"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/stream"
)

// defaultDraws is the number of draws that each chain keeps at first. If the user gave none and they prove too few,
// the chains are run once more, five times as long.
const defaultDraws = 2000

// chainRecord accumulates what one chain reports besides its draws.
type chainRecord struct {
	// mean and cov sum the means and the covariances of all the draws.
	mean, cov []float64
	draws     int
	// At every thinning-th draw, points receives the parameter values, and units accumulates the sum and the sum of
	// squares of each unit's u - origin.
	thinning int
	points   []float64
	origin   []float64
	units    *effects
}

func (r *chainRecord) addDraw(c *chain, draw []float64) error {
	est, theta, original := c.est, c.theta, c.est.toOriginalBasis(c.theta)
	for j, q := range est.quantities {
		draw[j] = est.evaluateQuantity(q, original)
	}
	vec.Add(r.mean, r.mean, theta.means())
	for _, i := range est.Random {
		for _, j := range est.Random {
			r.cov[i*est.p+j] += vec.Dot(theta.factorRow(i), theta.factorRow(j))
		}
	}
	if r.draws++; r.draws%r.thinning != 0 {
		return nil
	}
	if r.points = append(r.points, theta.values...); c.collapsed != nil {
		if err := c.sampleLatentExactly(); err != nil {
			return err
		}
	}
	for _, p := range c.batches {
		c.reset(p.laneCount())
		for i, u := range c.multiplyAdd(original.mean, original.factor, p.current.z).cells {
			sums, squares := r.units.mean[i][p.first:p.first+p.units], r.units.sd[i][p.first:p.first+p.units]
			vec.Sub(u, u, r.origin[i:i+1])
			vec.Add(sums, sums, u)
			vec.MulAdd(squares, u, u, squares)
		}
	}
	return nil
}

// posteriorSample is the merged output of all chains.
type posteriorSample struct {
	*mcmc.Posterior
	prior *parameterPrior
	// isRestricted is true under a constraint.
	isRestricted bool
	// mean and cov are the posterior means of the mean and the covariance, and points the parameter values of the thinned draws.
	mean   []float64
	cov    *mat.SymDense
	points [][]float64
	units  *effects
	// isFarFromBoundary is set by estimateWellPosedProbability if the margin threshold is many sds from the draws.
	isFarFromBoundary bool
}

// samplePosterior runs the chains, restricted to constraint unless that is nil.
func (est *estimator) samplePosterior(initials []initialEstimate, prior *parameterPrior, constraint *marginEvaluator, opts Options, seed stream.Seed) (*posteriorSample, error) {
	const rerunFactor, maxRerunRowDraws = 5, 1 << 24
	draws := cmp.Or(opts.Draws, defaultDraws)
	sample, err := est.runChains(initials, prior, constraint, opts, draws, seed)
	if err == nil && !sample.Converged && opts.Draws == 0 && est.Rows*draws < maxRerunRowDraws && !est.isCostly {
		return est.runChains(initials, prior, constraint, opts, rerunFactor*draws, seed.Split(-1))
	}
	return sample, err
}

func (est *estimator) runChains(initials []initialEstimate, prior *parameterPrior, constraint *marginEvaluator, opts Options, draws int, seed stream.Seed) (*posteriorSample, error) {
	const thinnedDrawCount = 1000
	plan := mcmc.Plan{Settings: opts.Settings, Task: "invert", Chains: opts.Chains, Draws: draws, Warmup: max(400+40*est.parameterCount(), min(draws/8, 2500))}
	for _, q := range est.quantities {
		name := q.Name
		for slices.Contains(plan.Names, name) {
			name += "_"
		}
		plan.Names = append(plan.Names, name)
	}
	plan.Seed = seed
	plan, err := plan.Validate()
	if err != nil {
		return nil, err
	}
	initials = prior.selectInitials(initials)
	records := make([]*chainRecord, plan.Chains)
	posterior, err := mcmc.Run(est.ctx(), plan, func(i int, seed stream.Seed) (mcmc.Chain, error) {
		c, err := est.newChain(initials[i%len(initials)], prior, constraint, plan.Warmup, seed)
		if err != nil {
			return nil, err
		}
		c.record = &chainRecord{
			mean: make([]float64, est.p), cov: make([]float64, est.p*est.p), thinning: max(1, draws/thinnedDrawCount),
			origin: est.toOriginalBasis(initials[0].theta).means(), units: est.newEffects(),
		}
		records[i] = c.record
		return mcmc.Step(c.step), nil
	})
	if err != nil {
		return nil, err
	}
	return est.mergeChains(posterior, prior, records), nil
}

// selectInitials returns the initial estimates whose log posterior is within maxDeficit of the best. Chains start from
// each, so that R-hat detects a failure to mix between them.
func (b *parameterPrior) selectInitials(initials []initialEstimate) (kept []initialEstimate) {
	const maxDeficit = 2
	logPosteriors := make([]float64, len(initials))
	for i, p := range initials {
		logPosteriors[i] = p.value + b.logDensity(&arena{width: 1}, b.est.floorInitialSDs(p, 1))
	}
	for i, logPosterior := range logPosteriors {
		if logPosterior > slices.Max(logPosteriors)-maxDeficit {
			kept = append(kept, initials[i])
		}
	}
	if kept == nil {
		best, _ := b.est.selectBestInitial(initials)
		return []initialEstimate{best}
	}
	return kept
}

// mergeChains averages the chains' records.
func (est *estimator) mergeChains(posterior *mcmc.Posterior, prior *parameterPrior, records []*chainRecord) *posteriorSample {
	all, cov := &posteriorSample{Posterior: posterior, prior: prior, mean: make([]float64, est.p), units: est.newEffects()}, make([]float64, est.p*est.p)
	for _, r := range records {
		all.points = slices.AppendSeq(all.points, slices.Chunk(r.points, est.p+est.p*est.r+est.noiseCount))
		vec.Axpy(all.mean, 1/float64(r.draws*len(records)), r.mean)
		vec.Axpy(cov, 1/float64(r.draws*len(records)), r.cov)
	}
	all.cov = mat.NewSymDense(est.p, cov)
	for i := range est.p {
		mean, sd := all.units.mean[i], all.units.sd[i]
		for _, r := range records {
			vec.Axpy(mean, 1/float64(len(all.points)), r.units.mean[i])
			vec.Axpy(sd, 1/float64(len(all.points)), r.units.sd[i])
		}
		for unit, x := range mean {
			mean[unit], sd[unit] = x+records[0].origin[i], math.Sqrt(max(0, sd[unit]-x*x))
		}
	}
	return all
}

// selectDraw returns element i of a golden-ratio stride through the thinned draws, which covers them evenly and visits
// each once per period.
func (all *posteriorSample) selectDraw(est *estimator, i int) *parameters {
	n := len(all.points)
	increment := int(float64(n) / math.Phi)
	for new(big.Int).GCD(nil, nil, big.NewInt(int64(increment)), big.NewInt(int64(n))).Int64() != 1 {
		increment++
	}
	theta := est.newParameters()
	copy(theta.values, all.points[i*increment%n])
	return theta
}

// estimateWellPosedProbability returns the fraction of draws whose margin exceeds the threshold, and the 95% interval
// of the margin. It stops after pilotDraws if their log margins are over decisiveSDs from the threshold; otherwise it
// uses as many draws as jacobianBudget allows, and at least minDraws.
func (all *posteriorSample) estimateWellPosedProbability(j *marginEvaluator) (probability float64, interval []float64, err error) {
	const pilotDraws, minDraws, jacobianBudget, decisiveSDs = 48, 200, 200_000, 5
	est := j.est
	var margins []float64
	for _, count := range []int{pilotDraws, max(minDraws, jacobianBudget/len(j.linearization.Tangents))} {
		done := len(margins)
		margins = append(margins, make([]float64, max(0, min(count, len(all.points))-done))...)
		err := est.workerPool.ForEach(len(margins)-done, func(_, i int) (err error) {
			serial := *j
			serial.pool = est.workerPool.Serial()
			margins[done+i], err = serial.computeMargin(all.selectDraw(est, done+i))
			return err
		})
		if err != nil {
			return 0, nil, err
		}
		logs := make([]float64, len(margins))
		vec.Log(logs, margins)
		if mean, sd := stat.MeanStdDev(logs, nil); done == 0 && math.Abs(mean-math.Log(j.minMargin)) > decisiveSDs*sd && sd < 0.15 {
			all.isFarFromBoundary, interval = true, []float64{math.Exp(mean - dist.Z95*sd), math.Exp(mean + dist.Z95*sd)}
			break
		}
	}
	slices.Sort(margins)
	if interval == nil {
		interval = []float64{num.Quantile(margins, 0.025), num.Quantile(margins, 0.975)}
	}
	for _, margin := range margins {
		if margin > j.minMargin {
			probability++
		}
	}
	return probability / float64(len(margins)), interval, nil
}
