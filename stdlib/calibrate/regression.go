package calibrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/linalg"
	"github.com/wellposed/wellposed/stdlib/internal/optimize"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/report"
)

// priorResidualCount is the number of residuals of the prior's normal approximation, which only Bayes uses.
func (c *calibrator) priorResidualCount() int {
	if c.Method != Bayes {
		return 0
	}
	return len(c.priorIndices)
}

// fillStandardized fills residuals whose squares sum to -2 ln posterior, those of the observations and then those of the
// prior's normal approximation, and their Jacobian unless it is nil.
func (e *residualEvaluator) fillStandardized(ctx context.Context, theta, residuals []float64, jacobian model.Block) error {
	whitened, err := e.computeWhitened(ctx, theta, jacobian != nil)
	for j, column := range append(model.Block{residuals}, jacobian...) {
		for _, o := range e.outputs {
			vec.Affine(o.segment(column), o.segment(whitened[j]), 1/o.scale, 0)
		}
		clear(column[e.observationCount:])
	}
	for a, j := range e.priorIndices[:e.priorResidualCount()] {
		if residuals[e.observationCount+a] = (e.priorCenters[a] - theta[j]) / e.priorSDs[a]; jacobian != nil {
			jacobian[j][e.observationCount+a] = -1 / e.priorSDs[a]
		}
	}
	return err
}

// newRegression returns a least-squares problem in the parameters, for the caller to complete with its residuals.
func (c *calibrator) newRegression() optimize.Regression {
	return optimize.Regression{Settings: c.Settings, Bounds: optimize.Bounds{Lo: c.lo, Hi: c.hi}, Names: c.names, Traits: c.simulator.Traits()}
}

// newPosteriorRegression returns the least-squares problem of fillStandardized, at the outputs' current covariances.
func (c *calibrator) newPosteriorRegression(ctx context.Context) optimize.Regression {
	standardized := make([]float64, c.observationCount)
	for _, o := range c.outputs {
		o.standardizeObservations(o.segment(standardized))
	}
	r, e := c.newRegression(), c.newResidualEvaluator()
	r.ResidualCount, r.ObservationNorm = c.observationCount+c.priorResidualCount(), linalg.Norm(standardized)
	r.Residuals = func(theta, residuals []float64, jacobian model.Block) error {
		return e.fillStandardized(ctx, theta, residuals, jacobian)
	}
	r.SetDifferenceScales = func(scales []float64) { e.evaluator = model.WithScale(c.hoisted, scales).NewEvaluator() }
	return r
}

// pointEstimate is a least-squares estimate of the parameters, with the covariance (J'J)^-1 of the linearized model.
type pointEstimate struct {
	theta, se []float64
	cov       *mat.Dense
	converged bool
}

// fitFromStarts returns the best identifiable estimate from some starts, or the first start's error if there is none.
func (c *calibrator) fitFromStarts(ctx context.Context, regression optimize.Regression, starts [][]float64) (*pointEstimate, error) {
	if regression.ResidualCount < len(c.names) {
		return nil, fmt.Errorf("%s cannot identify %s (%s)", report.FormatCount(c.observationCount, "observation"),
			report.FormatCount(len(c.names), "parameter"), report.JoinWords(c.names, "and"))
	}
	pool, e := c.NewPool(ctx), c.newResidualEvaluator()
	var firstErr error
	estimates, err := optimize.Multistart[[]float64, *optimize.RegressionEstimate]{
		Pool:     pool,
		IsBetter: func(a, b *optimize.RegressionEstimate) bool { return a.RSS < b.RSS*(1-1e-9) },
		Search: func(_ int, start []float64, _ []*optimize.RegressionEstimate) (estimate *optimize.RegressionEstimate, ok bool, err error) {
			if _, err := e.computeResiduals(ctx, start, false); err != nil {
				return nil, false, err
			}
			if failure := e.findFailure(); failure != nil {
				err = fmt.Errorf("cannot begin: %w; try another start=", failure)
			} else if estimate, err = regression.Estimate(ctx, start, false); errors.Is(err, optimize.ErrInfeasibleStart) {
				err = fmt.Errorf("cannot begin at %s = %s: %w; try another start=", report.JoinWords(c.names, "and"), report.FormatNumbers(start), err)
			} else if err == nil {
				err = estimate.IdentifiabilityError
			}
			firstErr = cmp.Or(firstErr, err)
			return estimate, err == nil, ctx.Err()
		},
	}.Run(starts)
	if err != nil || len(estimates.Kept) == 0 {
		return nil, cmp.Or(err, firstErr)
	}
	best := estimates.Kept[0]
	root, err := best.ComputeCovarianceRoot(pool)
	if err != nil {
		return nil, err
	}
	estimate := &pointEstimate{theta: best.X, converged: best.Converged}
	for j := range best.X {
		estimate.se = append(estimate.se, linalg.Norm(root.RawRowView(j)))
	}
	estimate.cov, err = linalg.Mul(pool, root, root.T())
	return estimate, err
}

// fitGlobally calls fit with the start and draws from the prior, and again from any significantly better minimum of the
// regression that fit returns, since a discrepancy or a noise that was estimated at a false minimum has absorbed its
// residuals. variance is that of optimize.AlternativeSearch. It returns the last estimate and its alternative minima.
func (c *calibrator) fitGlobally(ctx context.Context, variance float64, fit func(starts [][]float64) (*pointEstimate, optimize.Regression, error)) (
	estimate *pointEstimate, alternatives []optimize.AlternativeMinimum, err error,
) {
	converged, err := optimize.RefitFromBetterMinima(func(betterStart []float64) (_ []optimize.AlternativeMinimum, err error) {
		starts := [][]float64{betterStart}
		if betterStart == nil {
			starts = slices.Concat([][]float64{c.start}, c.generatePriorStarts(8))
		} else if c.Method != L2 { // whose process depends on the observations alone
			for _, o := range c.outputs {
				o.resetCovariance()
			}
		}
		var regression optimize.Regression
		if estimate, regression, err = fit(starts); err == nil {
			alternatives, err = c.findAlternativeMinima(ctx, regression, estimate.theta, variance)
		}
		return alternatives, err
	})
	if !converged {
		c.nonConvergenceReason = "each search found a better minimum; try another start="
	}
	return estimate, alternatives, err
}

// findAlternativeMinima returns the minima other than theta that have posterior mass, best first.
func (c *calibrator) findAlternativeMinima(ctx context.Context, regression optimize.Regression, theta []float64, variance float64) ([]optimize.AlternativeMinimum, error) {
	// Far from its training points, an emulator has minima that its simulator lacks.
	if model.IsApproximate(c.simulator) {
		return nil, nil
	}
	return regression.FindAlternativeMinima(ctx, theta, optimize.AlternativeSearch{Variance: variance, ScanCenters: c.start, IsExhaustive: true})
}

// warnOfAlternatives adds a warning if other parameters fit about as well as the estimate.
func (r *Result) warnOfAlternatives(alternatives []optimize.AlternativeMinimum) {
	if warning := optimize.DescribeAlternatives(r.Names, alternatives); warning != "" {
		r.warnings = append(r.warnings, warning)
	}
}
