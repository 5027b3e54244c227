package mcmc

import (
	"context"
	"math"
	"slices"

	"github.com/wellposed/wellposed/stdlib/internal/proposal"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
)

// adaptive is the default kernel. It mixes independence Metropolis-Hastings steps from a mixtureProposal with local
// steps that are preconditioned by a mode's factor.
//
// While the mixture fits, most steps are independence steps and the rest a random walk. Otherwise a step combines
// independence steps, a rescaling of one input and a NUTS trajectory, or a longer walk if there is no exact gradient;
// the warm-up refits the mixture to the draws, and divides the work between the two kinds of step. Nothing adapts once draws are kept, so the chain is exactly Markov.
type adaptive struct {
	*chainState
	envelope    *mixtureProposal
	mixtureFits bool
	batch       proposalBatch
	// logq is the mixture's log density at z, valid while moves equals logqAt.
	logq   float64
	logqAt int

	stepSize stepSizeAdapter
	nuts     *nuts // nil without exact gradients
	origin   []float64

	// independenceSteps and localProbability make up one step while the mixture does not fit.
	independenceSteps int
	localProbability  float64
	// localCount and localEvaluations measure the cost of the local steps so far.
	localCount, localEvaluations float64

	// windowEnds holds the number of warm-up steps left as each window ends.
	windowEnds   []int
	window       window
	metricWindow metricWindow
}

// proposalBatch holds proposals that were evaluated as one block.
type proposalBatch struct {
	rows         []float64
	points, logp model.Block
	logq         []float64
	used         int
}

// window holds the statistics of one adaptation window of the warm-up.
type window struct {
	draws                        [][]float64 // for each mode, its points in row-major order
	proposedCount, acceptedCount float64
	// proposalLogWeights and drawLogWeights hold logp - logq at the proposals and at the chain's points.
	proposalLogWeights, drawLogWeights []float64
}

const (
	// independenceProbability leaves a quarter of the steps to the walk, which frees a chain where the mixture is too light.
	independenceProbability = 0.75
	// minIndependenceAcceptance is the acceptance rate above which independence steps beat NUTS per evaluation.
	minIndependenceAcceptance = 0.55
	// minLocalProbability keeps trajectories for the regions where the mixture is too light, which a warm-up may not have
	// seen. An ODE's gradient costs as much as about 20 proposals, so it gets fewer.
	minLocalProbability, minODELocalProbability = 0.5, 0.1
	// gradientCost is the cost of a gradient, in evaluations of the density.
	gradientCost = 3
	// maxWindowLength limits the numbers that a window stores.
	maxWindowLength = 1 << 22
)

func newAdaptive(w *chainState, search *modeSearch) *adaptive {
	a := &adaptive{chainState: w, stepSize: newRandomWalkAdapter(w.dim), origin: make([]float64, w.dim), independenceSteps: 1, localProbability: 1}
	size := model.BlockSize
	if !w.hasExactGradient {
		size = 16 // a black box gains little from blocks, and what is left of one is wasted
	} else {
		a.nuts = newNUTS(w)
	}
	a.batch = proposalBatch{rows: make([]float64, size*w.dim), points: model.NewBlock(w.dim, size), logp: model.NewBlock(1, size), logq: make([]float64, size)}
	for _, fraction := range []float64{0.9, 0.8, 0.6, 0.25, 0} {
		a.windowEnds = append(a.windowEnds, int(fraction*float64(w.warmup)))
	}
	a.setProposal(newMixtureProposal(search.modes, search.computeMassFractions()))
	a.window.draws = make([][]float64, len(search.modes))
	return a
}

func (a *adaptive) setProposal(v *mixtureProposal) {
	a.envelope, a.batch.used, a.logqAt = v, len(a.batch.logq), -1
}

func (a *adaptive) step(warmupLeft int) {
	switch {
	case a.mixtureFits && a.uniform() < independenceProbability:
		a.stepIndependence()
	case a.mixtureFits:
		a.stepLocally(a.stepRandomWalk, warmupLeft > 0)
	default:
		a.stepCombined(warmupLeft)
	}
	if warmupLeft == 0 {
		return
	}
	if k := a.envelope.findComponent(a.z); len(a.window.draws[k]) < maxWindowLength {
		a.window.draws[k] = append(a.window.draws[k], a.z...)
	}
	if slices.Contains(a.windowEnds, warmupLeft-1) {
		a.endWindow(warmupLeft == 1)
	}
}

// stepCombined is the step for a mixture that does not fit.
func (a *adaptive) stepCombined(warmupLeft int) {
	isWarmup, isEarly := warmupLeft > 0, warmupLeft > a.windowEnds[1]
	isExpensive := a.target.Traits().Expensive
	for range a.independenceSteps {
		a.stepIndependence()
		if w, last := &a.window, a.batch.used-1; isWarmup && len(w.drawLogWeights) < maxWindowLength {
			w.proposalLogWeights = append(w.proposalLogWeights, a.batch.logp[0][last]-a.batch.logq[last])
			w.drawLogWeights = append(w.drawLogWeights, a.logp-a.logq)
		}
	}
	u := a.uniform()
	if !isExpensive && u < 4*a.localProbability {
		a.stepRescale()
	}
	if u >= a.localProbability {
		return
	}
	before := a.failures.Evaluations
	if a.nuts != nil {
		if a.nuts.depthLimit = maxTreeDepth; isEarly {
			a.nuts.depthLimit = earlyTreeDepth
		}
		a.stepLocally(a.nuts.stepNUTS, isWarmup)
	}
	for i := 0; a.nuts == nil && (i == 0 || i < 2*a.dim && !isExpensive); i++ {
		a.stepLocally(a.stepRandomWalk, isWarmup)
	}
	a.localCount++
	evaluationCount := a.failures.Evaluations - before
	if a.localEvaluations += float64(evaluationCount); isEarly && a.nuts != nil {
		a.adaptMetric(evaluationCount)
	}
}

// stepRescale multiplies one input's distance from the main mode by a log-uniform factor. It is a random walk on the
// log of that distance, so it crosses a heavy tail or a plateau in a few steps, where the gradient is no guide.
func (a *adaptive) stepRescale() {
	const maxLogFactor = 2
	j, logFactor := int(a.uniform()*float64(a.dim)), maxLogFactor*(2*a.uniform()-1)
	center := a.envelope.modes[0].center[j]
	copy(a.next, a.z)
	a.next[j] = center + (a.z[j]-center)*math.Exp(logFactor)
	if logp := a.logDensity(a.next); a.bernoulli(logp - a.logp + logFactor) {
		a.moveTo(a.next, logp)
	}
}

// divideWork favors independence steps if they cost less than half as much as local steps per effective draw.
// Their autocorrelation time is about 2h - 1, where h is the ratio of the mean importance weight under the target to
// that under the proposal. Unlike the acceptance rate, h is large if the mixture is too light anywhere the chain goes.
func (a *adaptive) divideWork() {
	w := &a.window
	if a.independenceSteps, a.localProbability = 1, 1; len(w.drawLogWeights) < 50 {
		return
	}
	localCost := a.localEvaluations / a.localCount
	a.localEvaluations, a.localCount = localCost, 1 // the next window outweighs this one
	if a.nuts != nil {
		localCost *= gradientCost
	}
	const maxWeightRatio = 8
	floor := minLocalProbability
	if a.target.Traits().ContainsODE {
		floor = minODELocalProbability
	}
	if h := math.Exp(normalizeLogWeights(w.drawLogWeights) - normalizeLogWeights(w.proposalLogWeights)); h < maxWeightRatio && 2*(2*h-1) < localCost {
		a.independenceSteps, a.localProbability = int(2*max(h, 1)), max(floor, (h-1)/(maxWeightRatio-1))
	}
}

// refillBatch draws and evaluates a block of proposals.
func (a *adaptive) refillBatch(widen float64) {
	for i := range a.batch.logq {
		z := a.batch.rows[i*a.dim : (i+1)*a.dim]
		a.envelope.draw(z, a.bufferedRNG, widen)
		a.batch.logq[i] = a.envelope.logPDF(z)
	}
	vec.Deinterleave(a.batch.points, a.batch.rows, len(a.batch.logq))
	a.evaluateBlock(a.batch.points, a.batch.logp)
	a.batch.used = 0
}

func (a *adaptive) stepIndependence() {
	if a.batch.used == len(a.batch.logq) {
		a.refillBatch(1)
	}
	if a.logqAt != a.moves {
		a.logq = a.envelope.logPDF(a.z)
	}
	i := a.batch.used
	logp, logq := a.batch.logp[0][i], a.batch.logq[i]
	a.batch.used++
	a.window.proposedCount++
	if a.proposed++; a.bernoulli(logp - logq - a.logp + a.logq) {
		a.accepted++
		a.window.acceptedCount++
		a.moveTo(a.batch.rows[i*a.dim:(i+1)*a.dim], logp)
		a.logq = logq
	}
	a.logqAt = a.moves
}

// stepRandomWalk is a random-walk step; one in ten is up to ten times longer or shorter than the tuned size.
func (a *adaptive) stepRandomWalk(f proposal.Factor, isWarmup bool) {
	if u := a.uniform(); u < 0.1 {
		a.stepMetropolis(f, a.stepSize.size*math.Pow(10, 20*u-1))
	} else if acceptance := a.stepMetropolis(f, a.stepSize.size); isWarmup {
		a.stepSize.update(acceptance)
	}
}

// stepLocally draws a mode by its responsibility for z, and makes a reversible move with that mode's factor. A second
// Metropolis-Hastings test, on the ratio of the responsibilities, keeps the combination reversible.
func (a *adaptive) stepLocally(move func(f proposal.Factor, isWarmup bool), isWarmup bool) {
	if len(a.envelope.modes) == 1 {
		move(a.envelope.modes[0].factor, isWarmup)
		return
	}
	parts := a.envelope.computeResponsibilities(a.z)
	k := a.categorical(parts)
	part, logp, moves := parts[k], a.logp, a.moves
	copy(a.origin, a.z)
	move(a.envelope.modes[k].factor, isWarmup)
	if a.moves != moves && !a.bernoulli(math.Log(a.envelope.computeResponsibilities(a.z)[k]/part)) {
		a.moveTo(a.origin, logp)
	}
}

// checkTailCoverage reports whether no inflated proposal has an importance weight above maxLogWeight. An independence
// sampler would reach such points too seldom and stay too long, which no diagnostic of a short run shows.
func (a *adaptive) checkTailCoverage() bool {
	widths := []float64{2, 5}
	if traits := a.target.Traits(); traits.Expensive {
		return true
	} else if traits.ContainsODE { // an ODE solver may be slow at extreme inputs
		widths = []float64{2}
	}
	failures := a.failures
	defer func() { a.failures, a.batch.used = failures, len(a.batch.logq) }()
	ceiling := a.envelope.maxLogWeight(a.evaluator)
	for n := 0; n < len(widths)*model.BlockSize; n += len(a.batch.logq) {
		a.refillBatch(widths[n/model.BlockSize])
		for i, logp := range a.batch.logp[0] {
			if logp-a.batch.logq[i] > ceiling {
				return false
			}
		}
	}
	return true
}

// checkInitialCoverage is checkTailCoverage for the mixture that a mode search gives.
func (s *space) checkInitialCoverage(ctx context.Context, search *modeSearch, rng *bufferedRNG) (bool, error) {
	probe := &chainState{evaluator: s.newEvaluator(ctx), bufferedRNG: rng}
	covered := newAdaptive(probe, search).checkTailCoverage()
	return covered, probe.err
}

// endWindow adapts the kernel. The last window may only find that the mixture fits: a refit would leave no time for tuning.
func (a *adaptive) endWindow(last bool) {
	a.divideWork()
	good := a.window.acceptedCount >= minIndependenceAcceptance*a.window.proposedCount
	switch {
	case good && (a.mixtureFits || a.checkTailCoverage()):
		a.mixtureFits = true
	case !last:
		if !a.mixtureFits { // draws made as if a poor mixture fitted carry little information
			a.refitMixture()
		}
		a.mixtureFits = false
	}
	a.window = window{draws: make([][]float64, len(a.envelope.modes))}
}

func (a *adaptive) refitMixture() {
	modes, fractions, total := slices.Clone(a.envelope.modes), make([]float64, len(a.envelope.modes)), 0.0
	for k, draws := range a.window.draws {
		fractions[k] = float64(len(draws)/a.dim) + 50*a.envelope.weights[k]
		if total += fractions[k]; len(draws) >= 30*a.dim {
			modes[k] = modes[k].fitToDraws(draws)
		}
	}
	vec.Affine(fractions, fractions, 1/total, 0)
	a.setProposal(newMixtureProposal(modes, fractions))
	if a.stepSize.count = 0; a.nuts != nil {
		a.nuts.stepSize.count = min(a.nuts.stepSize.count, 10)
	}
}
