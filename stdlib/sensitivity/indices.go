package sensitivity

import (
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/report"
	"github.com/wellposed/wellposed/stdlib/table"
)

// Indices holds fractions of a variance, in the order of Result.Inputs, each with a row (low, high) of its 95% interval.
// A fixed input has 0, and a constant output NaN. Estimates are not clipped, so one near 0 may be negative.
type Indices struct {
	// First is the first-order index, Var(E[Y|Xj])/Var(Y), and Total the total index, E[Var(Y|X-j)]/Var(Y).
	First   []float64  `json:"first"`
	Total   []float64  `json:"total"`
	FirstCI *mat.Dense `json:"first_ci"`
	TotalCI *mat.Dense `json:"total_ci"`
	// Second is the second-order index of each pair; its diagonal is 0. SecondCI has a row for each of the pairs
	// (0, 1), (0, 2), ... (1, 2), ...
	Second   *mat.Dense `json:"second"`
	SecondCI *mat.Dense `json:"second_ci"`
	// Shapley holds the Shapley effects, which partition the whole variance, interactions and correlations included.
	Shapley   []float64  `json:"shapley"`
	ShapleyCI *mat.Dense `json:"shapley_ci"`
}

// ByOutput holds indices with a row for each input and a column for each output.
type ByOutput struct {
	First   *mat.Dense `json:"first"`
	Total   *mat.Dense `json:"total"`
	Shapley *mat.Dense `json:"shapley"`
}

// Result is a sensitivity analysis. The embedded Indices are fractions of the sum of the outputs' variances.
type Result struct {
	// Inputs names the model's inputs, and then its random covariates.
	Inputs  []string `json:"inputs"`
	Outputs []string `json:"outputs"`
	Indices
	ByOutput *ByOutput `json:"by_output"`
	// Each has the indices of each output, with their intervals.
	Each []*Indices `json:"each"`
	// Mean, SD, Constant and HeavyTail describe each output. One that varies only by rounding is constant.
	Mean      []float64 `json:"mean"`
	SD        []float64 `json:"sd"`
	Constant  []bool    `json:"constant"`
	HeavyTail []bool    `json:"heavy_tail"`
	// ModelError is the root mean square of an emulator's error, which the intervals include. It is nil for an exact model.
	ModelError []float64 `json:"model_error"`
	// Surrogate, if set, is the emulator that was fitted to a table of runs. Its report ends that of the result.
	Surrogate interface{ Report() *report.Report } `json:"emulator,omitempty"`
	// N is the size of the base sample. Converged is false if it could not grow enough to meet Tol.
	N         int  `json:"n"`
	Runs      int  `json:"runs"`
	Failed    int  `json:"failed"`
	Converged bool `json:"converged"`

	name       string
	axis       *model.Axis // nil unless the outputs are series
	failure    *model.Failure
	correlated bool
	// noIndices marks the outputs that are constant, or that vary in too few evaluations.
	noIndices []bool
	// random lists the Inputs that vary.
	random []int
	// maxWidth is the width of the widest interval, and stopReason explains why it exceeds Tol.
	maxWidth   float64
	stopReason error
}

// indexEstimator computes indices from the sums of the replicates.
type indexEstimator struct {
	*analyzer
	*Result
	tQuantile float64
	// variances has, for each output, each replicate's count times its estimate of the variance.
	variances model.Block
}

func (a *analyzer) computeResult() (*Result, error) {
	signature := a.model.Signature()
	r := &Result{
		Outputs: signature.Outputs, N: a.N, Runs: a.failures.Evaluations, Failed: a.failures.Failed, Converged: true,
		name: signature.Name, axis: getAxis(signature), failure: a.failures.First, correlated: a.corr != nil,
	}
	for j, name := range a.names {
		_, varies := slices.BinarySearch(a.random, j)
		if varies {
			r.random = append(r.random, len(r.Inputs))
		}
		if varies || j < a.inputs {
			r.Inputs = append(r.Inputs, name)
		}
	}
	estimator := indexEstimator{a, r, dist.StudentQuantile975(float64(a.replicates - 1)), model.NewBlock(a.outputs, a.replicates)}
	if err := estimator.estimateVariances(); err != nil {
		return nil, err
	}
	var varying []int
	for k, undefined := range r.noIndices {
		if undefined && !r.Constant[k] {
			r.maxWidth = max(r.maxWidth, 1)
		}
		if undefined {
			r.Each = append(r.Each, estimator.estimateIndices(nil))
		} else {
			r.Each, varying = append(r.Each, estimator.estimateIndices([]int{k})), append(varying, k)
		}
	}
	if r.Indices = *r.Each[0]; a.outputs > 1 {
		r.Indices = *estimator.estimateIndices(varying)
	}
	r.ByOutput = &ByOutput{
		First:   r.stackColumns(func(each *Indices) []float64 { return each.First }),
		Total:   r.stackColumns(func(each *Indices) []float64 { return each.Total }),
		Shapley: r.stackColumns(func(each *Indices) []float64 { return each.Shapley }),
	}
	return r, nil
}

func (e indexEstimator) estimateVariances() error {
	total := e.newVarianceSums()
	for _, part := range e.byReplicate {
		total.add(part)
	}
	if total.count < maxReplicates && total.count < float64(e.N) {
		return fmt.Errorf("only %v of %d base samples had no failed evaluation, which is too few: %w", total.count, e.N, e.failure)
	}
	for k, sums := range total.outputs {
		mean := sums.sum / (2 * total.count)
		for r, part := range e.byReplicate {
			e.variances[k][r] = part.outputs[k].squares/2 - mean*(part.outputs[k].sum-mean*part.count)
		}
		variance := max(vec.Sum(e.variances[k]), 0) / total.count
		if !num.IsFinite(variance) {
			return fmt.Errorf("the variance of %s overflows because of its heavy tail; analyze its logarithm", e.Outputs[k])
		}
		mean, sd := e.shift[k]+mean/e.scale[k], math.Sqrt(variance)/e.scale[k]
		undefined := sd <= 0x1p-51*math.Abs(mean)
		// A rare event can miss every A and B, and still occur in the evaluations that mix them.
		rare := undefined && math.Sqrt(slices.Max(sums.total)/total.count)/e.scale[k] > 0x1p-46*math.Abs(mean)
		e.Mean, e.SD, e.noIndices = append(e.Mean, mean), append(e.SD, sd), append(e.noIndices, undefined)
		e.Constant = append(e.Constant, undefined && !rare)
		e.HeavyTail = append(e.HeavyTail, rare || !undefined && e.hasHeavyTail(sums.maxDeviation, variance, 2*total.count))
	}
	return nil
}

// estimateIndices returns the indices for the summed variance of the given outputs, or NaN if there are none.
func (e indexEstimator) estimateIndices(outputs []int) *Indices {
	// Outputs are summed on the scale of the largest, since their original units might underflow.
	minScale := slices.Min(append(table.Gather(e.scale, outputs), math.Inf(1)))
	variance, shapleyVariance := make([]float64, e.replicates), make([]float64, e.replicates)
	sums := model.NewBlock(e.sumsPerOutput(), e.replicates)
	for _, k := range outputs {
		weight := minScale / e.scale[k] * (minScale / e.scale[k])
		vec.Axpy(variance, weight, e.variances[k])
		for r, part := range e.byReplicate {
			shapleyVariance[r] += weight * vec.Sum(part.outputs[k].shapley)
			for i, sum := range part.outputs[k].all {
				sums[i][r] += weight * sum
			}
		}
	}
	p, indices := e.p, &Indices{}
	indices.First, indices.FirstCI = e.estimateRatios(sums[:p], variance, e.random, len(e.Inputs))
	indices.Total, indices.TotalCI = e.estimateRatios(sums[p:2*p], variance, e.random, len(e.Inputs))
	if e.shapley { // normalized by their own estimate of the variance, so that they sum to 1
		indices.Shapley, indices.ShapleyCI = e.estimateRatios(sums[2*p:3*p], shapleyVariance, e.random, len(e.Inputs))
	}
	if e.second {
		indices.Second, indices.SecondCI = e.estimateSecondOrder(sums[len(sums)-p*(p-1)/2:], variance)
	}
	return indices
}

// estimateRatios returns n estimates of sums/variance and their intervals, at the given positions and 0 elsewhere.
func (e indexEstimator) estimateRatios(sums model.Block, variance []float64, positions []int, n int) ([]float64, *mat.Dense) {
	estimates, intervals := make([]float64, n), mat.NewDense(n, 2, nil)
	if vec.Sum(variance) == 0 {
		vec.Fill(estimates, math.NaN())
		vec.Fill(intervals.RawMatrix().Data, math.NaN())
		return estimates, intervals
	}
	for i, position := range positions {
		estimate, se := estimateRatio(sums[i], variance)
		estimates[position], e.maxWidth = estimate, max(e.maxWidth, 2*e.tQuantile*se)
		intervals.SetRow(position, []float64{estimate - e.tQuantile*se, estimate + e.tQuantile*se})
	}
	return estimates, intervals
}

func (e indexEstimator) estimateSecondOrder(sums model.Block, variance []float64) (second, intervals *mat.Dense) {
	n := len(e.Inputs)
	if second = mat.NewDense(n, n, nil); n == 1 {
		return second, nil
	}
	var positions []int
	for i, j := range e.random {
		for _, l := range e.random[i+1:] {
			positions = append(positions, pairIndex(n, j, l))
		}
	}
	estimates, intervals := e.estimateRatios(sums, variance, positions, n*(n-1)/2)
	for j := range n {
		for l := j + 1; l < n; l++ {
			second.Set(j, l, estimates[pairIndex(n, j, l)])
			second.Set(l, j, second.At(j, l))
		}
	}
	return second, intervals
}

// pairIndex returns the index of the pair j < l among the pairs of n inputs.
func pairIndex(n, j, l int) int { return j*(2*n-j-1)/2 + l - j - 1 }

func (r *Result) stackColumns(pick func(*Indices) []float64) *mat.Dense {
	if pick(&r.Indices) == nil {
		return nil
	}
	columns := mat.NewDense(len(r.Inputs), len(r.Each), nil)
	for k, each := range r.Each {
		columns.SetCol(k, pick(each))
	}
	return columns
}
