package emulate

import (
	"context"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/report"
	"github.com/wellposed/wellposed/stdlib/stream"
	"github.com/wellposed/wellposed/stdlib/table"
)

// maxRuns limits the size of the training set. Fitting costs O(n³).
const maxRuns = 5000

// runsPerVariable is the number of training points for each variable below which the leave-one-out error is inflated.
const runsPerVariable = 10

func checkRunCount(runs, variables int) error {
	if minRuns := max(5, variables+3); runs < minRuns {
		return fmt.Errorf("%s cannot make an emulator of %s; it needs at least %d, and ten for each variable is usual",
			report.FormatCount(runs, "distinct run"), report.FormatCount(variables, "variable"), minRuns)
	}
	if runs > maxRuns {
		return fmt.Errorf("%d runs exceed the limit of %d for an emulator", runs, maxRuns)
	}
	return nil
}

// trainEmulator fits the processes. points has the inputs and then the covariates; distribution may be nil.
func trainEmulator(ctx context.Context, signature model.Signature, distribution *dist.Law, points, values model.Block, settings stream.Settings) (*Emulator, error) {
	e := &Emulator{signature: signature, Points: model.BlockToMatrix(points), Runs: len(points[0]), ranges: computeRanges(points, distribution)}
	var columns []table.Column
	isTaken, numbers := map[string]bool{}, slices.Concat(points, values)
	for j, name := range slices.Concat(e.Variables(), signature.Outputs) {
		for isTaken[name] {
			name += "_out"
		}
		isTaken[name], columns = true, append(columns, table.Column{Name: name, Numbers: numbers[j]})
	}
	var err error
	if e.Table, err = table.New(columns...); err != nil {
		return nil, err
	}
	var skewed []bool
	for j, bounds := range e.ranges {
		if bounds.min == bounds.max {
			if distribution != nil && slices.Contains(distribution.Random(), j) {
				return nil, fmt.Errorf("%s is %s in every run, so they cannot show what it does", e.Variables()[j], report.FormatDigits(bounds.min, -1))
			}
			e.constant = append(e.constant, j)
			continue
		}
		// A lognormal input is positive at every point that a method can evaluate, so its logarithm is defined.
		positive := distribution != nil && j < distribution.Dim() && dist.LinkOf(distribution.Marginals()[j]).Exp && bounds.min > 0
		e.varying, skewed = append(e.varying, j), append(skewed, positive)
	}
	points, values, groups := averageDuplicates(points, values)
	weights := computeWeights(points, distribution)
	points = table.Gather(points, e.varying)
	if err := checkRunCount(len(values[0]), len(e.varying)); err != nil {
		return nil, err
	}
	e.values = values
	s, fit := trainingSet{points: points, weights: weights, isSkewed: skewed}, e.fitSeparateOutputs
	if len(values) > maxSeparateOutputs {
		fit = e.fitPrincipalComponents
	}
	if err := fit(ctx, s, settings); err != nil {
		return nil, err
	}
	// A small training set can miss a feature entirely, so its error is inflated in proportion to the shortfall.
	inflation := max(1, float64(runsPerVariable*len(e.varying))/float64(len(values[0])))
	if err := e.computeErrorLoadings(settings.NewPool(ctx), inflation); err != nil {
		return nil, err
	}
	e.mean, e.ComponentCount = &expansion{termLoadings: e.loadings, offsets: e.centers}, len(e.components)
	for _, o := range e.components {
		e.mean.terms, e.errorSeed = append(e.mean.terms, o.kriging), e.errorSeed.Split(int(math.Float32bits(float32(o.values[0]))>>8))
	}
	e.measureAccuracy(s)
	e.Outliers = []int{}
	outliers := e.findOutliers()
	for row, group := range groups {
		if slices.Contains(outliers, group) {
			e.Outliers = append(e.Outliers, row)
		}
	}
	if e.ModelError = e.RMSE; distribution == nil {
		return e, nil
	}
	return e, e.averageError(ctx, distribution, settings)
}

// measureAccuracy sets the outputs' leave-one-out predictions, their errors, and the precision of an evaluation.
func (e *Emulator) measureAccuracy(s trainingSet) {
	n := len(s.weights)
	predictions, roundingErrors := model.NewBlock(len(e.components), n), make([]float64, len(e.components))
	for c, o := range e.components {
		vec.Sub(predictions[c], o.transformed, o.looErrors)
		roundingErrors[c] = o.kriging.EstimateRoundingError()
	}
	e.looPredictions = model.NewBlock(len(e.values), n)
	errs := make([]float64, n)
	for k, values := range e.values {
		loadings, predicted := e.loadings.Point(nil, k), e.looPredictions[k]
		vec.Combine(predicted, predictions, loadings)
		vec.Affine(predicted, predicted, 1, e.centers[k])
		size := vec.MaxAbs(predicted)
		if e.transforms[k].kind != identityTransform { // an absolute error of the logarithm is a relative one
			size = 1
		}
		e.transforms[k].invertInPlace(predicted, nil, nil)
		vec.Sub(errs, predicted, values)
		rmse, sd, q2 := s.computeRMS(errs), 0.0, math.NaN()
		if slices.Min(values) != slices.Max(values) {
			vec.Mul(loadings, loadings, roundingErrors)
			sd, e.precision = stat.PopStdDev(values, s.weights), max(e.precision, min(floats.Norm(loadings, 2)/size, maxPrecision))
			q2 = 1 - rmse/sd*rmse/sd
		}
		e.Q2, e.RMSE, e.valueSDs = append(e.Q2, q2), append(e.RMSE, rmse), append(e.valueSDs, sd)
	}
}

// maxPrecision limits the relative rounding error that is reported, which is unbounded for an output that is nearly 0.
const maxPrecision = 1e-6

// averageDuplicates averages the evaluations at equal points, which would otherwise bias the leave-one-out error low.
// groups has the index of each evaluation's distinct point.
func averageDuplicates(points, values model.Block) (distinct, means model.Block, groups []int) {
	firsts, groups := points.Distinct(len(values[0]))
	means, counts := model.NewBlock(len(values), len(firsts)), make([]float64, len(firsts))
	for i, group := range groups {
		counts[group]++
		for k, column := range values {
			means[k][group] += (column[i] - means[k][group]) / counts[group]
		}
	}
	return points.Gather(firsts), means, groups
}

// averageError sets ModelError, over the distribution of the inputs and the covariates of the runs.
func (e *Emulator) averageError(ctx context.Context, distribution *dist.Law, settings stream.Settings) error {
	count := min(max((1<<28)/(e.Runs*e.Runs*len(e.components)), 128), 1024)
	x, err := sampleLatinHypercube(settings.NewPool(ctx), distribution.Dim(), count, settings.Seed)
	if err != nil {
		return err
	}
	distribution.FromUniform(x)
	runs := make([]int, count)
	for i := range runs {
		runs[i] = i * e.Runs / count
	}
	probes := model.BlockFromMatrix(e.Points).Gather(runs)
	for _, j := range distribution.Random() {
		probes[j] = x[j]
	}
	predictions, err := e.Predict(ctx, probes, settings)
	e.ModelError = make([]float64, len(predictions))
	for k, p := range predictions {
		e.ModelError[k] = max(e.RMSE[k], floats.Norm(p.SD, 2)/math.Sqrt(float64(count)))
	}
	return err
}
