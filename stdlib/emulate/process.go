package emulate

import (
	"cmp"
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/gp"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/regress"
	"github.com/wellposed/wellposed/stdlib/stream"
	"github.com/wellposed/wellposed/stdlib/table"
)

// trainingSet holds the distinct evaluations of one component, with their weights.
type trainingSet struct {
	points          model.Block
	values, weights []float64
	// isSkewed is true for each variable whose logarithm may be used.
	isSkewed []bool
	// candidateRotation, if not nil, is tried. If isRotationPreferred, the original variables are not tried.
	candidateRotation   *mat.Dense
	isRotationPreferred bool
}

// computeRMS returns the weighted root mean square of an error at each point.
func (s trainingSet) computeRMS(errs []float64) float64 {
	var norm float64
	for i, e := range errs {
		norm = math.Hypot(norm, e*math.Sqrt(s.weights[i]))
	}
	return norm / math.Sqrt(vec.Sum(s.weights))
}

// componentProcess is the Gaussian process of one component: an output, or a principal component of the outputs.
type componentProcess struct {
	trainingSet
	processForm
	kriging *regress.Kriging
	options regress.KrigingOptions
	// transformed holds the values after the transform, and looErrors and looSDs their leave-one-out errors and predictive sds.
	transformed, looErrors, looSDs []float64
	// rmse is the root mean square leave-one-out error in the units of values.
	rmse float64
}

// selectProcess searches greedily for the process with the lowest leave-one-out error. It starts from a Matérn kernel
// with nu = 2.5, tries log-transforming the skewed inputs, each of transforms and the rotation, and then nu = 5.5 or, failing that, 1.5.
func selectProcess(ctx context.Context, s trainingSet, transforms []outputTransform, settings stream.Settings) (best *componentProcess, err error) {
	var fitted []*componentProcess
	try := func(form processForm) (isBetter bool) {
		if err != nil {
			return false
		}
		var similar *componentProcess
		for _, other := range fitted {
			if other.hasSameVariables(form) && (similar == nil || other == best) {
				similar = other
			}
		}
		var o *componentProcess
		if o, err = fitProcess(ctx, s, form, similar, settings); err != nil {
			return false
		}
		if fitted, isBetter = append(fitted, o), best == nil || o.rmse < 0.95*best.rmse; isBetter {
			best = o
		}
		return isBetter
	}
	for _, transform := range append([]outputTransform{{}}, transforms...) {
		if s.isRotationPreferred {
			break
		}
		if try(processForm{2.5, make([]bool, len(s.points)), nil, transform}); slices.Contains(s.isSkewed, true) {
			try(processForm{2.5, s.isSkewed, nil, transform})
		}
	}
	if s.candidateRotation != nil {
		try(processForm{nu: 2.5, isLog: s.isSkewed, rotation: s.candidateRotation})
	}
	if err == nil && !try(processForm{5.5, best.isLog, best.rotation, best.transform}) {
		try(processForm{1.5, best.isLog, best.rotation, best.transform})
	}
	if err != nil {
		return nil, err
	}
	return best, best.crossValidate(ctx)
}

// crossValidate recomputes the leave-one-out errors with hyperparameters estimated without the held-out fold. With
// few points for each length scale, hyperparameters fitted to them all give optimistic errors.
func (o *componentProcess) crossValidate(ctx context.Context) error {
	n := len(o.values)
	if n >= min(20*(len(o.points)+1), 512) {
		return nil
	}
	points := o.transformPoints(o.points)
	folds, errs, options := min(max(200/n, 4), 10, n), make([]float64, n), o.options
	options.Workers = 1
	err := o.options.NewPool(ctx).ForEach(folds, func(_, fold int) (err error) {
		var training []int
		for i := range n {
			if i%folds != fold {
				training = append(training, i)
			}
		}
		var heldOut *regress.Kriging
		if x, y := points.Gather(training), table.Gather(o.transformed, training); n < minWarmStartRuns {
			heldOut, err = regress.Krige(ctx, x, y, options)
		} else {
			heldOut, err = regress.KrigeFrom(ctx, x, y, options, gp.Hyperparameters{Kernel: o.kriging.Kernel.Matern, Lambda: o.kriging.Lambda})
		}
		if err != nil {
			return err
		}
		refitted, err := heldOut.Refit(ctx, points, o.transformed)
		if err != nil {
			return err
		}
		looErrors, _, err := refitted.ComputeLeaveOneOut(options.NewPool(ctx))
		for i := fold; i < len(looErrors); i += folds {
			errs[i] = looErrors[i]
		}
		return err
	})
	if err == nil && o.computeRMS(errs) > o.computeRMS(o.looErrors) {
		o.recordErrors(errs)
	}
	return err
}

func (o *componentProcess) recordErrors(errs []float64) {
	predictions := floats.SubTo(make([]float64, len(errs)), o.transformed, errs)
	o.transform.invertInPlace(predictions, nil, nil)
	vec.Sub(predictions, predictions, o.values)
	o.looErrors, o.rmse = errs, o.computeRMS(predictions)
}

// computeErrorScale returns the factor by which the predictive sd must be multiplied to match the leave-one-out errors:
// the larger of the ratio of their root mean squares and the root mean square of their ratios.
func (o *componentProcess) computeErrorScale() float64 {
	if slices.Min(o.looSDs) == 0 {
		return 0
	}
	ratios := floats.DivTo(make([]float64, len(o.looSDs)), o.looErrors, o.looSDs)
	return max(o.computeRMS(o.looErrors)/o.computeRMS(o.looSDs), o.computeRMS(ratios))
}

const (
	// minWarmStartRuns is the number of runs below which the likelihood has many maxima, so that every search is global.
	minWarmStartRuns = 40
	// maxGlobalSearchSize is the product of the numbers of runs and variables above which no search is global.
	maxGlobalSearchSize = 4000
)

// fitProcess uses a linear trend if there are at least three points for each coefficient, and otherwise a constant.
// The search for the hyperparameters starts from those of similar, unless it is nil.
func fitProcess(ctx context.Context, s trainingSet, form processForm, similar *componentProcess, settings stream.Settings) (*componentProcess, error) {
	kernel, err := regress.NewMatern(form.nu, nil)
	if err != nil {
		return nil, err
	}
	o := &componentProcess{trainingSet: s, processForm: form, transformed: form.transform.apply(s.values)}
	o.options = regress.KrigingOptions{Settings: settings, Kernel: kernel, Trend: regress.LinearTrend}
	var start *gp.Hyperparameters
	switch n := len(s.values); {
	case similar != nil && n >= minWarmStartRuns:
		start = &gp.Hyperparameters{Kernel: kernel.WithLength(similar.kriging.Length), Lambda: similar.kriging.Lambda}
	case n*len(s.points) > maxGlobalSearchSize && len(s.points) > runsPerVariable:
		lengths := gp.ComputeRanges(o.transformPoints(s.points))
		floats.Scale(math.Sqrt(float64(len(lengths)))/2, lengths)
		start = &gp.Hyperparameters{Kernel: kernel.WithLength(lengths), Lambda: 1e-3}
	}
	if len(s.values) >= 3*(len(s.points)+1) {
		// A coefficient determined by a single point is unidentified without it, which makes its looSD almost infinite.
		if err := o.fitKriging(ctx, start); err != nil || o.computeRMS(o.looSDs) <= 1e4*o.kriging.Amplitude {
			return o, err
		}
	}
	o.options.Trend = regress.ConstantTrend
	return o, o.fitKriging(ctx, start)
}

func (o *componentProcess) fitKriging(ctx context.Context, start *gp.Hyperparameters) (err error) {
	if points := o.transformPoints(o.points); start == nil {
		o.kriging, err = regress.Krige(ctx, points, o.transformed, o.options)
	} else {
		o.kriging, err = regress.KrigeFrom(ctx, points, o.transformed, o.options, *start)
	}
	if err != nil {
		return err
	}
	errs, sds, err := o.kriging.ComputeLeaveOneOut(o.options.NewPool(ctx))
	if err != nil {
		return err
	}
	o.looSDs = sds
	o.recordErrors(errs)
	return nil
}

// predictVariance returns the predictive variance, nugget included, at points. It is NaN outside the domain of a logarithm.
func (o *componentProcess) predictVariance(ctx context.Context, points model.Block, settings stream.Settings) ([]float64, error) {
	points = o.transformPoints(points)
	variances, valid := slices.Repeat([]float64{math.NaN()}, len(points[0])), listFinitePoints(points)
	if len(valid) == 0 {
		return variances, nil
	}
	p, err := o.kriging.Predict(ctx, points.Gather(valid), settings)
	if err != nil {
		return nil, err
	}
	for a, sd := range p[0].SD {
		variances[valid[a]] = sd*sd + o.kriging.Noise*o.kriging.Noise
	}
	return variances, nil
}

// sampleError draws the error of the process's mean, as a function.
func (o *componentProcess) sampleError(seed stream.Seed) (*regress.Kriging, error) {
	return o.kriging.SampleError(seed, cmp.Or(computeMedian(o.looSDs), o.kriging.Amplitude))
}

func listFinitePoints(points model.Block) (indices []int) {
	for i := range points[0] {
		if points.FiniteAt(i) {
			indices = append(indices, i)
		}
	}
	return indices
}
