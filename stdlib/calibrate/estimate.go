package calibrate

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"

	"github.com/wellposed/wellposed/stdlib/internal/gp"
	"github.com/wellposed/wellposed/stdlib/internal/optimize"
	"github.com/wellposed/wellposed/stdlib/model"
)

const searchNotConverged = "the search for the parameters stopped before reaching a minimum; try another start="

// estimateKOH computes the Kennedy-O'Hagan estimate: generalized least squares under the discrepancy's covariance.
func (r *Result) estimateKOH(ctx context.Context) error {
	estimate, alternatives, err := r.calibrator.findPosteriorMode(ctx)
	if err != nil {
		return err
	}
	if err := r.calibrator.sampleHyperparameters(ctx, estimate.theta); err != nil {
		return err
	}
	if r.Cov, err = r.calibrator.averageOverComponents(ctx, estimate); err != nil {
		return err
	}
	r.Coef, r.SE, r.Converged = estimate.theta, estimate.se, r.calibrator.nonConvergenceReason == ""
	for j := range r.SE {
		r.SE[j] = math.Sqrt(r.Cov.At(j, j))
	}
	r.warnOfAlternatives(alternatives)
	return nil
}

// findPosteriorMode returns the best estimate of fitAlternately, and its alternative minima.
func (c *calibrator) findPosteriorMode(ctx context.Context) (*pointEstimate, []optimize.AlternativeMinimum, error) {
	return c.fitGlobally(ctx, 1, func(starts [][]float64) (*pointEstimate, optimize.Regression, error) {
		estimate, err := c.fitAlternately(ctx, starts)
		return estimate, c.newPosteriorRegression(ctx), err
	})
}

// fitAlternately is block coordinate ascent: it alternates between the parameters and the outputs' covariances. The
// parameters maximize the likelihood, which under Bayes is multiplied by the prior's normal approximation.
func (c *calibrator) fitAlternately(ctx context.Context, starts [][]float64) (*pointEstimate, error) {
	// The change in a round is that of an estimate or of its standard error, in standard errors.
	const maxRounds, tolerance, maxConvergedChange = 20, 1e-3, 0.2
	estimate, err := c.fitFromStarts(ctx, c.newPosteriorRegression(ctx), starts)
	if err != nil {
		return nil, err
	}
	if c.hasModelError() {
		if err := c.updateModelError(ctx, estimate.theta); err != nil {
			return nil, err
		}
	}
	for round, change := 0, math.Inf(1); change > tolerance && round < maxRounds; round++ {
		c.nonConvergenceReason = ""
		c.updatePriorCenters(estimate.theta)
		if err := c.updateCovariances(ctx, estimate.theta); err != nil {
			return nil, err
		}
		previous := estimate
		if estimate, err = c.fitFromStarts(ctx, c.newPosteriorRegression(ctx), [][]float64{previous.theta}); err != nil {
			return nil, err
		}
		change = max(optimize.ScaledDistance(estimate.theta, previous.theta, estimate.se), optimize.ScaledDistance(estimate.se, previous.se, estimate.se))
		if change > maxConvergedChange {
			c.nonConvergenceReason = "the parameters and the discrepancy did not converge jointly; give the kernel's length and lambda"
		}
	}
	if !estimate.converged && c.Method != Bayes {
		c.nonConvergenceReason = searchNotConverged
	}
	return estimate, nil
}

// updateCovariances fits each output's discrepancy and unknown scale to the residuals at theta.
func (c *calibrator) updateCovariances(ctx context.Context, theta []float64) error {
	e := c.newResidualEvaluator()
	for k := 0; k < len(c.outputs) && c.Discrepancy != nil; k++ {
		data, err := e.linearizeOutput(ctx, c.outputs[k], theta)
		if err == nil {
			err = c.fitDiscrepancy(ctx, c.outputs[k], data)
		}
		if err != nil {
			return err
		}
	}
	whitened, err := e.computeWhitened(ctx, theta, false)
	for _, o := range c.outputs {
		if o.isScaleEstimated && o.estimateScale(o.segment(whitened[0]), float64(len(c.names))/float64(len(c.outputs))) && c.Method == Bayes {
			return cmp.Or(err, errExactFit)
		}
	}
	return err
}

// linearizeOutput returns the residuals of o at theta as the data of a Gaussian process whose trend is their Jacobian.
// Auxiliary holds the standardized residuals of the other outputs and of the prior.
func (e *residualEvaluator) linearizeOutput(ctx context.Context, o *output, theta []float64) (gp.Data, error) {
	p := len(theta)
	data := gp.Data{X: o.x, Auxiliary: model.NewBlock(p+1, e.observationCount+e.priorResidualCount())}
	if err := e.fillStandardized(ctx, theta, data.Auxiliary[p], data.Auxiliary[:p]); err != nil {
		return data, err
	}
	for j, column := range data.Auxiliary {
		data.Auxiliary[j] = slices.Delete(column, o.offset, o.offset+len(o.y))
	}
	columns, err := e.computeResiduals(ctx, theta, true)
	data.Y = o.segment(columns[0])
	for j, x := range theta {
		// A parameter at its bound cannot explain any more of the residuals.
		if data.Trend = append(data.Trend, o.segment(columns[j+1])); x == e.lo[j] || x == e.hi[j] {
			clear(data.Trend[j])
			clear(data.Auxiliary[j])
		}
	}
	return data, err
}

var errExactFit = errors.New("the model fits the observations exactly, so their noise cannot be estimated; give noise=")
