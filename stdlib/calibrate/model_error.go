package calibrate

import (
	"context"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/linalg"
	"github.com/wellposed/wellposed/stdlib/internal/optimize"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/parallel"
	"github.com/wellposed/wellposed/stdlib/report"
)

// errorFilter accounts for a surrogate's error, which is correlated between observations. With noise of covariance D^2
// and an error of covariance D U U' D, it maps residuals r to D (I + U U')^(-1/2) D^-1 r, which has the covariance of the
// noise alone. That is r minus the sum over the principal directions of directions[a] times the dot product of r and duals[a].
type errorFilter struct{ directions, duals model.Block }

func (f *errorFilter) applyInPlace(residuals []float64) {
	for a, dual := range f.duals { // the directions are orthogonal after whitening, so the order does not matter
		vec.Axpy(residuals, -vec.Dot(dual, residuals), f.directions[a])
	}
}

// newErrorFilter returns the filter for noise with the given sd, from a sample of errors with a column for each realization.
// residuals are those of the last fit, or nil.
func newErrorFilter(pool parallel.Pool, errs model.Block, sd, residuals []float64) (*errorFilter, error) {
	const minVariance = 1e-3 // of the error in a direction, relative to the noise
	whitened := model.NewBlock(len(errs), len(sd))
	for i, column := range errs {
		vec.Div(whitened[i], column, sd)
	}
	directions, _, err := linalg.ComputePrincipalComponents(pool, model.BlockToMatrix(whitened))
	if err != nil {
		return nil, err
	}
	count, rank := float64(len(errs)), 0.0
	for _, direction := range directions {
		variance := vec.Dot(direction, direction) / count
		rank += variance / (1 + variance)
	}
	// Whitening by the sample covariance of count vectors of that rank leaves a new vector too large by about this factor.
	inflation := math.Pow(1-min(rank/count, 0.5), -2)
	if residuals != nil {
		inflation *= estimateErrorFactor(directions, inflation/count, floats.DivTo(make([]float64, len(sd)), residuals, sd))
	}
	f := &errorFilter{}
	for _, direction := range directions {
		norm := linalg.Norm(direction)
		variance := inflation * norm * norm / count
		if variance < minVariance {
			break
		}
		dual := floats.ScaleTo(make([]float64, len(sd)), 1/norm, direction)
		vec.MulMul(direction, dual, sd, []float64{1 - 1/math.Sqrt(1+variance)})
		vec.Div(dual, dual, sd)
		f.directions, f.duals = append(f.directions, direction), append(f.duals, dual)
	}
	return f, nil
}

// estimateErrorFactor returns the factor from 1 to 16 on the error's variance that maximizes the likelihood of whitened
// residuals, under the prior 1/factor. An emulator's error is calibrated over all its runs, and can be larger in one region.
// The variance along each of directions is its squared norm times weight.
func estimateErrorFactor(directions model.Block, weight float64, residuals []float64) float64 {
	factors := []float64{1, 2, 4, 8, 16}
	deviances := make([]float64, len(factors))
	for i, factor := range factors {
		deviances[i] = 2 * math.Log(factor)
		for _, direction := range directions {
			if squaredNorm, product := vec.Dot(direction, direction), vec.Dot(direction, residuals); squaredNorm > 0 {
				variance := 1 + factor*weight*squaredNorm
				deviances[i] += math.Log(variance) + product*product/squaredNorm/variance
			}
		}
	}
	return factors[floats.MinIdx(deviances)]
}

// sampleModelErrors returns the error of realization i at every observation and points[i], omitting any that fails.
// A censored observation gets none, since its residual is not observed.
func (c *calibrator) sampleModelErrors(pool parallel.Pool, points [][]float64) (model.Block, error) {
	errs := make(model.Block, len(points))
	err := parallel.ForEachWithScratch(pool, len(points), c.newResidualEvaluator, func(e *residualEvaluator, i int) error {
		realization, err := model.Realize(c.hoisted, i)
		if err != nil {
			return err
		}
		columns, err := e.computeRawResiduals(pool.Context(), points[i], false)
		if err != nil {
			return err
		}
		difference, mean := slices.Clone(columns[0]), e.evaluator
		e.evaluator = realization.NewEvaluator()
		columns, err = e.computeRawResiduals(pool.Context(), points[i], false)
		e.evaluator = mean
		if vec.Sub(difference, difference, columns[0]); vec.Finite(difference) {
			errs[i] = difference
		}
		return err
	})
	errs = slices.DeleteFunc(errs, func(column []float64) bool { return column == nil })
	for _, o := range c.outputs {
		for i := range o.rows {
			for j := 0; j < len(errs) && c.problem.GetCensoredSide(o.getIndex(i)) != 0; j++ {
				errs[j][o.offset+i] = 0
			}
		}
	}
	return errs, err
}

// updateErrorFilter sets errorFilter from a sample of errors, at the current estimate of the noise.
func (c *calibrator) updateErrorFilter(pool parallel.Pool, errs model.Block) (err error) {
	if len(errs) == 0 {
		return nil
	}
	sd := make([]float64, c.observationCount)
	for _, o := range c.outputs {
		vec.Affine(o.segment(sd), o.sd, o.scale, 0)
	}
	vec.Max(sd, sd, []float64{1e-9 * vec.MaxAbs(sd)}) // proportional noise vanishes at an observation of 0
	var residuals []float64
	if c.errorFit != nil {
		columns, err := c.newResidualEvaluator().computeRawResiduals(pool.Context(), c.errorFit.theta, false)
		if err != nil {
			return err
		}
		residuals = columns[0]
	}
	c.errorFilter, err = newErrorFilter(pool, errs, sd, residuals)
	return err
}

// updateNoiseScales matches each estimated noise to the filtered residuals at theta.
func (c *calibrator) updateNoiseScales(ctx context.Context, theta []float64) error {
	whitened, err := c.newResidualEvaluator().computeWhitened(ctx, theta, false)
	for _, o := range c.outputs {
		if !o.hasEstimatedScale() {
			continue
		}
		if o.estimateScale(o.segment(whitened[0]), float64(len(c.names))/float64(len(c.outputs))); !o.isScaleEstimated {
			floats.Scale(o.scale, o.sd) // the working weights of a general noise model
			floats.Scale(1/o.scale, o.weights)
			o.scale = 1
		}
	}
	return err
}

// posteriorWidening multiplies the sds of the distribution over which the error is averaged. The error's own derivatives
// look like information, so an average over the fitted posterior alone would confirm one that is too narrow.
const posteriorWidening = 2

// fitModelError sets errorFilter to the error of an approximate simulator averaged over the posterior. It starts from the
// error over the prior, and alternates between a least-squares fit and the error over that fit's normal approximation.
// If the fit fails, the filter stays as it is, and the method's own search reports the cause.
func (c *calibrator) fitModelError(ctx context.Context) error {
	const maxRounds, tolerance, maxErrorValues = 6, 0.2, 1 << 24
	pool, count := c.NewPool(ctx), min(max(8*c.observationCount, 256), 512, max(maxErrorValues/max(c.observationCount, 1), 64))
	points := c.generatePriorStarts(count)
	if points == nil {
		points = slices.Repeat([][]float64{c.start}, count)
	}
	starts := slices.Concat([][]float64{c.start}, c.generatePriorStarts(8))
	for range maxRounds {
		errs, err := c.sampleModelErrors(pool, points[:count])
		if err != nil {
			return err
		}
		estimate, err := c.fitWithErrors(ctx, errs, starts)
		if estimate == nil {
			return err
		}
		previous := c.errorFit
		if c.errorFit, starts = estimate, [][]float64{estimate.theta, c.start}; previous != nil &&
			max(optimize.ScaledDistance(estimate.theta, previous.theta, estimate.se), optimize.ScaledDistance(estimate.se, previous.se, estimate.se)) < tolerance {
			break
		}
		if points, err = c.sampleAround(pool, estimate, count, posteriorWidening); err != nil {
			return err
		}
	}
	c.start, c.Start = c.errorFit.theta, c.problem.Inputs(c.errorFit.theta) // the chains start there, not from the prior
	return c.measureErrorInflation(ctx)
}

// fitWithErrors alternates between the filter, the parameters and any estimated noise. The estimate is nil if the fit fails.
func (c *calibrator) fitWithErrors(ctx context.Context, errs model.Block, starts [][]float64) (estimate *pointEstimate, err error) {
	const maxRounds, tolerance = 12, 0.05
	for range maxRounds {
		if err := c.updateErrorFilter(c.NewPool(ctx), errs); err != nil {
			return nil, err
		}
		previous := estimate
		if estimate, _ = c.fitFromStarts(ctx, c.newPosteriorRegression(ctx), starts); estimate == nil {
			return nil, ctx.Err()
		}
		if !c.hasEstimatedScale() || previous != nil && optimize.ScaledDistance(estimate.se, previous.se, estimate.se) < tolerance/5 {
			break
		}
		if err := c.updateNoiseScales(ctx, estimate.theta); err != nil {
			return nil, err
		}
		starts = [][]float64{estimate.theta}
	}
	return estimate, nil
}

// sampleAround draws count points from an estimate's normal approximation, with its sds multiplied by width. A draw
// beyond a bound is reflected, and one that is still outside is the estimate.
func (c *calibrator) sampleAround(pool parallel.Pool, estimate *pointEstimate, count int, width float64) ([][]float64, error) {
	p := len(c.names)
	variances, axes, err := linalg.Eigen(pool, mat.NewSymDense(p, linalg.Correlation(estimate.cov).RawMatrix().Data))
	if err != nil {
		return nil, err
	}
	points, scores, random := make([][]float64, count), make([]float64, p), c.Seed.Split(-7).Rand()
	for i := range points {
		for j, variance := range variances {
			scores[j] = width * math.Sqrt(max(variance, 0)) * random.NormFloat64()
		}
		for j, center := range estimate.theta {
			x := center + estimate.se[j]*vec.Dot(axes.RawRowView(j), scores)
			if x = min(max(x, 2*c.lo[j]-x), 2*c.hi[j]-x); !(x > c.lo[j] && x < c.hi[j]) {
				x = center
			}
			points[i] = append(points[i], x)
		}
	}
	return points, nil
}

// measureErrorInflation sets errorInflation, from the curvature at the estimate without the filter.
func (c *calibrator) measureErrorInflation(ctx context.Context) error {
	filter := c.errorFilter
	c.errorFilter = nil
	exact, _ := c.fitFromStarts(ctx, c.newPosteriorRegression(ctx), [][]float64{c.errorFit.theta})
	if c.errorFilter = filter; exact != nil {
		c.errorInflation = floats.DivTo(make([]float64, len(c.names)), c.errorFit.se, exact.se)
	}
	return ctx.Err()
}

// warnOfModelError adds a warning if the emulator's error, not the noise, dominates the variance of a parameter.
func (r *Result) warnOfModelError() {
	var names []string
	for j, inflation := range r.calibrator.errorInflation {
		if inflation > math.Sqrt2 {
			names = append(names, r.Names[j])
		}
	}
	if names != nil {
		r.warnings = append(r.warnings, fmt.Sprintf("The emulator, not the data, limits the precision of %s: its error makes the intervals up to %s times as wide. Give it more runs near the estimate.",
			report.JoinWords(names, "and"), report.FormatDigits(slices.Max(r.calibrator.errorInflation), 2)))
	}
}
