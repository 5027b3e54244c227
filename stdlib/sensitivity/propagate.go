package sensitivity

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/report"
	"github.com/wellposed/wellposed/stdlib/stream"
	"github.com/wellposed/wellposed/stdlib/table"
)

// Method selects how Propagate samples.
type Method string

// The methods. Subset and FORM estimate small probabilities, with N as the budget of evaluations.
const (
	QMC        Method = "qmc" // scrambled Sobol' points; the default
	MonteCarlo Method = "mc"
	Subset     Method = "subset"
	FORM       Method = "form"
)

// PropagateOptions configures Propagate. The zero value uses 65,536 scrambled Sobol' points.
type PropagateOptions struct {
	Sampling
	Method Method
	// Above and Below request the probability that an output is above the one or below the other. Each has a threshold for
	// each output, or one for all.
	Above, Below []float64
	// Levels requests quantiles of the whole sample. Without it, five default levels are computed from the first 65,536.
	Levels []float64

	draws model.Block // if not nil, the samples of the inputs
}

// Propagation describes the distribution of a model's outputs. Vectors and matrix rows are indexed by output.
type Propagation struct {
	Outputs []string      `json:"outputs"`
	Mean    []float64     `json:"mean"`
	SD      []float64     `json:"sd"`
	Cov     *mat.SymDense `json:"cov"`
	// SE is the standard error of Mean.
	SE     []float64  `json:"se"`
	MeanCI *mat.Dense `json:"mean_ci"`
	// Quantiles has a column for each of Levels, and is computed from QuantileDraws samples.
	Levels        []float64  `json:"levels"`
	Quantiles     *mat.Dense `json:"quantiles"`
	QuantileDraws int        `json:"quantile_draws"`
	// QuantileCI has a distribution-free 95% interval for each level of the first output, then of the second, and so on.
	QuantileCI *mat.Dense `json:"quantile_ci"`
	// Probability is the fraction of successful evaluations in which an output passed Above or Below. Its interval counts
	// failed evaluations as exceedances at the upper end, and as non-exceedances at the lower end.
	Above         []float64  `json:"above"`
	Below         []float64  `json:"below"`
	Probability   []float64  `json:"probability"`
	ProbabilityCI *mat.Dense `json:"probability_ci"`
	// ReliabilityIndex and DesignPoint, which has a column for each input and covariate, are set by FORM.
	ReliabilityIndex []float64  `json:"reliability_index"`
	DesignPoint      *mat.Dense `json:"design_point"`
	// Evaluations has the arguments that vary and the outputs of the first samples, up to 65,536.
	Evaluations *table.Table `json:"evaluations"`
	// ModelError is the root mean square of an emulator's error, which SE and the intervals include. It is nil for an exact model.
	ModelError []float64 `json:"model_error"`
	// HeavyTail marks an output whose variance is dominated by a few samples, so that SE is probably too small.
	HeavyTail []bool `json:"heavy_tail"`
	Method    string `json:"method"`
	Runs      int    `json:"runs"`
	Failed    int    `json:"failed"`

	name    string
	axis    *model.Axis // nil unless the outputs are series
	failure *model.Failure
	// stored holds the first samples of each output, in unspecified order.
	stored model.Block
	// estimateNote describes the treatment of a fitted distribution's estimation error.
	estimateNote  string
	warning       string
	argumentNames []string
	// effectiveCounts holds, for each output, the number of independent samples that the correlated ones are worth, or nothing.
	effectiveCounts []float64
	sampleCount     int // of the moments
}

const (
	// maxStoredSamples limits the samples stored for each output, for quantiles and histograms.
	maxStoredSamples = 1 << 16
	// roundGrowth is the factor by which each round grows the sample. Quantile windows narrow between rounds.
	roundGrowth = 64
	maxLevels   = 1000
)

// Propagate estimates the moments and quantiles of m's outputs under the given input distribution, by randomized
// quasi-Monte Carlo or Monte Carlo. Memory is O(1) in the sample size N, or O(sqrt(N)) if Levels is set.
func Propagate(ctx context.Context, m model.Model, distribution *dist.Law, o PropagateOptions) (*Propagation, error) {
	r, err := propagateExactly(ctx, m, distribution, o)
	if err != nil || !model.IsApproximate(m) {
		return r, err
	}
	return r, r.addModelError(ctx, m, distribution, o)
}

// propagateExactly is Propagate without the error of an approximate model.
func propagateExactly(ctx context.Context, m model.Model, distribution *dist.Law, o PropagateOptions) (*Propagation, error) {
	if o.Method == Subset || o.Method == FORM {
		return propagateRareEvents(ctx, m, distribution, o)
	}
	p, err := newPropagator(ctx, m, distribution, o)
	if err != nil {
		return nil, err
	}
	if err := model.CheckBudget(m, p.N); err != nil {
		return nil, err
	}
	p.meter = o.NewMeter("propagate", p.N)
	defer p.meter.Close()
	n := min(p.N, max(min(maxStoredSamples, 1<<23/(p.outputs+len(p.varying))), 1024))
	p.stored = model.NewBlock(len(p.varying)+p.outputs, n)
	if err := p.growSample(p.blockSampler, n); err != nil {
		return nil, err
	}
	evaluations, stored, err := p.takeStoredSamples()
	if err != nil {
		return nil, err
	}
	for n < p.N {
		if err := p.narrowWindows(stored); err != nil {
			return nil, err
		}
		n = min(p.N, n*roundGrowth)
		if err := p.growSample(p.blockSampler, n); err != nil {
			return nil, err
		}
	}
	r := p.computeResult()
	r.Evaluations = evaluations
	return r, p.computeQuantiles(r, stored)
}

// propagator holds the state of one propagation.
type propagator struct {
	PropagateOptions
	*argumentSpace
	*blockSampler
	mapReduce[*moments]
	total *moments
	// counts and, for each output, sums have a value for each replicate.
	counts []float64
	sums   model.Block
	// stored receives the samples of the first round: the arguments whose indices are in varying, and then the outputs.
	stored  model.Block
	varying []int
	// bounds has a window for each output and level, which is empty and does not change during a round.
	bounds []quantileWindow
}

func newPropagator(ctx context.Context, m model.Model, distribution *dist.Law, o PropagateOptions) (*propagator, error) {
	s, err := newArgumentSpace(o.NewPool(ctx), m, distribution, o.Covariates)
	if err != nil {
		return nil, err
	}
	if o.N = s.chooseSampleSize(o.N, 1<<16, 256); s.distribution.Dim() > stream.MaxSobolDim {
		o.Method = MonteCarlo
	}
	if err := o.validate(s.outputs); err != nil {
		return nil, err
	}
	p := &propagator{PropagateOptions: o, argumentSpace: s, blockSampler: newBlockSampler(o.NewPool(ctx), m, o.Seed, o.N, s.distribution.Dim()+len(o.draws)+s.outputs)}
	for j := range o.draws {
		p.varying = append(p.varying, j)
	}
	if p.varying = append(p.varying, s.random...); o.Method != MonteCarlo {
		if p.sobol, err = stream.NewSobol(s.distribution.Dim(), o.N/p.replicates+1); err != nil {
			return nil, err
		}
	}
	p.total, p.counts, p.sums = p.newMoments(), make([]float64, p.replicates), model.NewBlock(s.outputs, p.replicates)
	p.newWorker, p.merge = p.newMomentWorker, p.mergeMoments
	return p, nil
}

func (o *PropagateOptions) validate(outputs int) error {
	switch {
	case o.N < 2:
		return fmt.Errorf("n is %d; a standard deviation needs at least 2 samples", o.N)
	case !slices.Contains([]Method{"", QMC, MonteCarlo}, o.Method):
		return fmt.Errorf("method is %q; expected qmc, mc, subset or form", o.Method)
	case len(o.Levels) > maxLevels:
		return fmt.Errorf("quantiles has %d levels; the limit is 1,000", len(o.Levels))
	case slices.ContainsFunc(o.Levels, func(p float64) bool { return !(p >= 0 && p <= 1) }):
		return fmt.Errorf("quantiles is %s; expected levels between 0 and 1", report.FormatNumbers(o.Levels))
	}
	if err := num.CheckSize(outputs, outputs); err != nil {
		return fmt.Errorf("the covariance of %d outputs: %w", outputs, err)
	}
	return o.expandThresholds(outputs)
}

// takeStoredSamples stops storing samples. It returns them as a table, and a copy of the outputs of those that did not fail.
func (p *propagator) takeStoredSamples() (*table.Table, model.Block, error) {
	var columns []table.Column
	isTaken, outputs := map[string]bool{}, make(model.Block, p.outputs)
	for j, name := range slices.Concat(table.Gather(p.names, p.varying), p.model.Signature().Outputs) {
		for isTaken[name] { // an output may have the name of an input
			name += "_"
		}
		isTaken[name], columns = true, append(columns, table.Column{Name: name, Numbers: p.stored[j]})
	}
	for k, column := range p.stored[len(p.varying):] {
		outputs[k] = slices.Clone(column)
	}
	if p.stored = nil; p.total.Failed > 0 {
		dropFailed(outputs)
	}
	evaluations, err := table.New(columns...)
	return evaluations, outputs, err
}

// narrowWindows creates or narrows the window of each output and level, from the samples so far.
func (p *propagator) narrowWindows(stored model.Block) error {
	levels, isFirstRound := len(p.Levels), p.bounds == nil
	if isFirstRound {
		p.bounds, p.total.windows = make([]quantileWindow, p.outputs*levels), make([]quantileWindow, p.outputs*levels)
	}
	return p.pool.ForEach(min(p.outputs, len(p.bounds)), func(_, k int) error {
		for i, level := range p.Levels {
			w := &p.total.windows[k*levels+i]
			if isFirstRound {
				*w = newQuantileWindow(level, stored[k])
			} else {
				w.narrow()
			}
			p.bounds[k*levels+i] = w.cloneEmpty()
		}
		return nil
	})
}

func (p *propagator) computeQuantiles(r *Propagation, stored model.Block) error {
	r.stored, r.Levels, r.QuantileDraws = stored, p.Levels, len(stored[0])
	if len(p.Levels) == 0 {
		r.Levels = []float64{0.01, 0.05, 0.5, 0.95, 0.99}
	}
	if len(p.bounds) > 0 {
		r.QuantileDraws = r.Runs - r.Failed
	}
	r.Quantiles, r.QuantileCI = mat.NewDense(p.outputs, len(r.Levels), nil), mat.NewDense(p.outputs*len(r.Levels), 2, nil)
	return p.pool.ForEach(p.outputs, func(_, k int) error {
		effectiveCount := r.QuantileDraws
		if r.effectiveCounts != nil {
			effectiveCount = min(effectiveCount, int(r.effectiveCounts[k]))
		}
		var levels []float64 // each level, and those of its interval
		for _, level := range r.Levels {
			ends := findIntervalLevels(effectiveCount, level)
			levels = append(levels, level, ends[0], ends[1])
		}
		values := p.readQuantiles(k, stored[k], levels)
		for i := range r.Levels {
			r.Quantiles.Set(k, i, values[3*i])
			r.QuantileCI.SetRow(k*len(r.Levels)+i, values[3*i+1:3*i+3])
		}
		return nil
	})
}

// readQuantiles returns output k's sample quantiles at levels, which has three for each window. One outside [0, 1] is infinite.
func (p *propagator) readQuantiles(k int, stored, levels []float64) []float64 {
	values := make([]float64, len(levels))
	for i, level := range levels {
		values[i] = min(max(level, 0), 1)
	}
	switch {
	case len(p.bounds) > 0:
		for i, level := range values {
			values[i] = p.total.windows[k*len(p.Levels)+i/3].computeQuantile(level)
		}
	case len(stored) == 0:
		vec.Fill(values, math.NaN())
	default:
		values = num.QuantilesInPlace(stored, values)
	}
	for i, level := range levels {
		if level < 0 || level > 1 {
			values[i] = math.Copysign(math.Inf(1), level)
		}
	}
	return values
}

func (p *propagator) computeResult() *Propagation {
	q, total, signature := p.outputs, p.total, p.model.Signature()
	r := &Propagation{
		Outputs: signature.Outputs, Cov: mat.NewSymDense(q, nil), MeanCI: mat.NewDense(q, 2, nil), Method: "qmc",
		Runs: total.Evaluations, Failed: total.Failed, name: signature.Name, axis: getAxis(signature), failure: total.First, sampleCount: total.Evaluations,
	}
	n, tQuantile := float64(r.Runs-r.Failed), dist.StudentQuantile975(float64(p.replicates-1))
	isIndependent := p.Method == MonteCarlo && p.draws == nil
	if isIndependent {
		r.Method, tQuantile = "mc", dist.StudentQuantile975(float64(p.N-1))
	}
	for k, products := 0, total.products; k < q; k, products = k+1, products[k+1:] {
		mean, se := estimateRatio(p.sums[k], p.counts)
		for l, product := range products[:k] {
			r.Cov.SetSym(k, l, (product-mean*total.sums[l])/(n-1)/p.scale[k]/p.scale[l])
		}
		variance := max(products[k]-mean*total.sums[k], 0) / (n - 1)
		if isIndependent {
			se = math.Sqrt(variance / n)
		} else if p.draws != nil {
			r.effectiveCounts = append(r.effectiveCounts, min(n, cmp.Or(variance, 1)/(se*se)))
		}
		r.Cov.SetSym(k, k, variance/p.scale[k]/p.scale[k])
		r.HeavyTail = append(r.HeavyTail, p.hasHeavyTail(total.maxDeviation[k], variance, n))
		mean, se = p.shift[k]+mean/p.scale[k], se/p.scale[k]
		r.Mean, r.SD, r.SE = append(r.Mean, mean), append(r.SD, math.Sqrt(variance)/p.scale[k]), append(r.SE, se)
		r.MeanCI.SetRow(k, []float64{mean - tQuantile*se, mean + tQuantile*se})
	}
	if p.hasEvent() {
		r.Above, r.Below, r.ProbabilityCI = p.Above, p.Below, mat.NewDense(q, 2, nil)
		for k, exceedances := range total.exceedances {
			evaluations, weight := float64(r.Runs), 1.0
			if r.effectiveCounts != nil {
				weight = r.effectiveCounts[k] / n
			}
			r.Probability = append(r.Probability, exceedances/n)
			r.ProbabilityCI.SetRow(k, []float64{
				computeWilsonBound(weight*exceedances, weight*evaluations, -1), computeWilsonBound(weight*(exceedances+evaluations-n), weight*evaluations, 1),
			})
		}
	}
	return r
}
