package calibrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/wellposed/wellposed/stdlib/internal/gp"
	"github.com/wellposed/wellposed/stdlib/internal/linalg"
	"github.com/wellposed/wellposed/stdlib/internal/optimize"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/parallel"
	"github.com/wellposed/wellposed/stdlib/report"
)

// maxFullLikelihoodSize is the number of observations up to which the hyperparameters maximize the marginalLikelihood.
const maxFullLikelihoodSize = 400

// fitDiscrepancy gives o the Gaussian process that best explains data, whose Auxiliary is standardized. If the noise depends
// on the true value, it then updates that noise for the next fit.
func (c *calibrator) fitDiscrepancy(ctx context.Context, o *output, data gp.Data) error {
	if err := c.estimateHyperparameters(ctx, o, data); err != nil || !o.noise.Traits().DependsOnPrediction {
		return err
	}
	pool, kernel, nuggets := c.NewPool(ctx), o.discrepancy.Kernel, o.computeNuggets(o.lambda)
	process, err := gp.Condition(pool, kernel, nuggets, gp.Data{X: data.X, Y: data.Y})
	if err != nil {
		return o.explainFactorizationError(err)
	}
	precisions, err := process.ComputePrecisionDiagonal(pool)
	if err != nil {
		return err
	}
	// An sd that followed the observation itself would give low ones more weight. The root mean square of the true value,
	// given all the other observations, is independent of that one's noise.
	sizes := make([]float64, len(o.y))
	for i, precision := range precisions {
		sizes[i] = math.Hypot(o.y[i]-process.Weights[i]/precision, o.scale*math.Sqrt(max(1/precision-nuggets[i], 0)))
	}
	o.setWorkingWeights(sizes, nil)
	return o.setDiscrepancy(pool, kernel, o.lambda)
}

// estimateHyperparameters sets o's process, with the hyperparameters that are not given at their likeliest values.
func (c *calibrator) estimateHyperparameters(ctx context.Context, o *output, data gp.Data) error {
	pool, kernel, minCount := c.NewPool(ctx), c.Discrepancy.Matern, len(data.Trend)+3
	switch {
	case c.Lambda != nil && *c.Lambda == 0 && o.hasReplicates():
		return fmt.Errorf("lambda is 0, which interpolates every observation, but %s has several at the same covariates; expected a positive lambda", o.name)
	case kernel.Length != nil && c.Lambda != nil && o.discrepancy != nil:
		return nil
	case kernel.Length != nil && c.Lambda != nil:
		return o.setDiscrepancy(pool, kernel, *c.Lambda)
	case len(o.y) < minCount:
		return fmt.Errorf("%s has %s, too few to estimate the kernel's length or lambda; give both, or at least %d observations",
			o.name, report.FormatCount(len(o.y), "observation"), minCount)
	case o.isScaleEstimated && vec.MaxAbs(data.Y) <= o.estimateRoundingError(): // any process explains zero residuals
		if kernel.Length == nil {
			kernel = kernel.WithLength(gp.ComputeRanges(o.x))
		}
		return o.setDiscrepancy(pool, kernel, *cmp.Or(c.Lambda, new(1.0)))
	case len(o.y) > maxFullLikelihoodSize:
		return c.fitLargeDiscrepancy(ctx, o, data)
	}
	meter := c.NewMeter("estimating the discrepancy", 1)
	defer meter.Close()
	l := &marginalLikelihood{pool: pool, output: o, kernel: kernel, lambda: c.Lambda, data: data, ranges: gp.ComputeRanges(o.x)}
	start, err := l.chooseStart()
	if err != nil {
		return err
	}
	minimum, err := optimize.Minimize(ctx, optimize.WithDifferences(func(v []float64) (float64, error) {
		meter.Add(0)
		deviance, _, err := l.computeDeviance(v)
		return deviance, err
	}), start, 1e-3)
	if err != nil {
		return err
	}
	best := l.unpack(minimum.X)
	o.scale = best.amplitude
	return o.setDiscrepancy(pool, best.kernel, best.lambda)
}

// fitLargeDiscrepancy estimates the hyperparameters once, as kriging does: in linear time, but with the noise taken as
// unknown. So many observations determine the noise well enough.
func (c *calibrator) fitLargeDiscrepancy(ctx context.Context, o *output, data gp.Data) error {
	if o.discrepancy != nil {
		return nil
	}
	data.Auxiliary = nil
	estimate, err := gp.EstimateHyperparameters(ctx, c.Discrepancy.Matern, c.Lambda, data, c.Settings)
	if err != nil { // under a prior, the Jacobian need not have full rank
		estimate, err = gp.EstimateHyperparameters(ctx, c.Discrepancy.Matern, c.Lambda, gp.Data{X: data.X, Y: data.Y}, c.Settings)
	}
	if err != nil {
		return err
	}
	pool := c.NewPool(ctx)
	if !o.isScaleEstimated && c.Lambda == nil { // lambda is the known noise variance over the estimated process variance
		process, err := gp.Condition(pool, estimate.Kernel, o.computeNuggets(estimate.Lambda), data)
		if err != nil {
			return o.explainFactorizationError(err)
		}
		estimate.Lambda = o.computeMeanVariance() * float64(len(o.y)) / process.QuadraticForm
	}
	return o.setDiscrepancy(pool, estimate.Kernel, estimate.Lambda)
}

// marginalLikelihood is the likelihood of one output's hyperparameters, with the parameters integrated out of the linearized
// model. Its argument v holds the logarithms of whichever are estimated: each length over its covariate's range, lambda,
// and the amplitude. If the noise is known, the amplitude follows from lambda.
type marginalLikelihood struct {
	pool   parallel.Pool
	output *output
	kernel gp.Matern
	lambda *float64
	data   gp.Data
	ranges []float64
}

// hyperparameters is a decoded argument of a marginalLikelihood.
type hyperparameters struct {
	kernel            gp.Matern
	lambda, amplitude float64
	// penalty is quadratic outside the plausible ranges, and ends the search where the likelihood is asymptotically flat.
	penalty float64
}

func (l *marginalLikelihood) pack(length []float64, lambda, amplitude float64) (v []float64) {
	for j := 0; j < len(l.ranges) && l.kernel.Length == nil; j++ {
		v = append(v, math.Log(length[j]/l.ranges[j]))
	}
	if l.lambda == nil {
		v = append(v, math.Log(lambda))
	}
	if l.output.isScaleEstimated {
		v = append(v, math.Log(amplitude))
	}
	return v
}

func (l *marginalLikelihood) unpack(v []float64) (h hyperparameters) {
	decodeNext := func(lo, hi float64) float64 {
		x := v[0]
		excess := x - min(max(x, lo), hi)
		v, h.penalty = v[1:], h.penalty+4*excess*excess
		return math.Exp(min(max(x, lo-30), hi+30))
	}
	if h.kernel = l.kernel; h.kernel.Length == nil {
		length := make([]float64, len(l.ranges))
		for j := range length {
			length[j] = l.ranges[j] * decodeNext(-4, 1.5)
		}
		h.kernel = h.kernel.WithLength(length)
	}
	if l.lambda == nil {
		h.lambda = decodeNext(-25, 8)
	} else {
		h.lambda = *l.lambda
	}
	if h.amplitude = l.output.computeKnownAmplitude(h.lambda); l.output.isScaleEstimated {
		h.amplitude = decodeNext(-600, 600)
	}
	return h
}

// chooseStart returns the output's current hyperparameters, or the best of a coarse grid if it has none yet.
func (l *marginalLikelihood) chooseStart() (_ []float64, err error) {
	o := l.output
	if o.discrepancy != nil {
		return l.pack(o.discrepancy.Kernel.Length, o.lambda, o.scale), nil
	}
	n := float64(len(o.y))
	evaluate := func(v []float64) (deviance, chiSquare float64) {
		deviance, chiSquare, evaluationErr := l.computeDeviance(v)
		err = cmp.Or(err, evaluationErr)
		return deviance, chiSquare
	}
	var grid [][]float64
	length, rootMeanSquare := make([]float64, len(l.ranges)), math.Sqrt(vec.Dot(l.data.Y, l.data.Y)/n)
	for _, fraction := range []float64{2, 0.7, 0.25, 0.08} {
		vec.Affine(length, l.ranges, fraction, 0)
		for _, lambda := range []float64{1e-6, 1e-4, 1e-2, 0.3, 10} {
			v := l.pack(length, lambda, rootMeanSquare)
			if grid = append(grid, v); !o.isScaleEstimated {
				continue
			}
			if deviance, chiSquare := evaluate(v); num.IsFinite(deviance) { // move to about the best amplitude
				v[len(v)-1] += math.Log(chiSquare/n) / 2
			}
		}
	}
	best := optimize.SelectBestPoint(func(v []float64) float64 {
		deviance, _ := evaluate(v)
		return deviance
	}, grid)
	if err == nil && best.X == nil {
		err = fmt.Errorf("the likelihood of the discrepancy of %s is not finite at any length and lambda", o.name)
	}
	return best.X, err
}

// computeDeviance returns -2 ln likelihood up to a constant, plus the penalty, and the standardized residual sum of squares.
func (l *marginalLikelihood) computeDeviance(v []float64) (deviance, chiSquare float64, err error) {
	h, data := l.unpack(v), l.data
	data.Auxiliary = make(model.Block, len(l.data.Auxiliary))
	for j, column := range l.data.Auxiliary {
		data.Auxiliary[j] = floats.ScaleTo(make([]float64, len(column)), h.amplitude, column)
	}
	process, err := gp.Condition(l.pool, h.kernel, l.output.computeNuggets(h.lambda), data)
	if errors.Is(err, linalg.ErrNotPositiveDefinite) {
		return math.Inf(1), 0, nil
	} else if err != nil {
		return 0, 0, err
	}
	return h.penalty + process.ComputeDeviance(h.amplitude), process.QuadraticForm / h.amplitude / h.amplitude, nil
}
