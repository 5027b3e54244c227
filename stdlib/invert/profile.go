package invert

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/internal/optimize"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/problem"
)

// Profile maximizes the likelihood with one reported parameter held, by the method of multipliers. It is not safe for
// concurrent use.
type Profile struct {
	optimizer *optimizer
	quantity  quantity
	// scale is about the quantity's standard error, and multiplier the Lagrange multiplier in that unit.
	scale, multiplier float64
	// offset makes the log-likelihood under the profile's quadrature rule equal the result's at the estimate.
	offset float64
}

// NewProfile returns the profile of element index of Estimates. r must be a converged, unconstrained maximum of the likelihood.
func (r *Result) NewProfile(ctx context.Context, index int) (*Profile, error) {
	switch {
	case index < 0 || index >= len(r.estimates):
		return nil, fmt.Errorf("index is %d; expected 0 to %d", index, len(r.estimates)-1)
	case r.fit == nil || !r.Converged || r.fit.constrained:
		return nil, errors.New("a profile needs a converged likelihood fit without an active constraint")
	}
	est := r.est.withContext(ctx)
	c, err := est.newOptimizer(r.fit.selectMaximizer(), r.fit.laplace.modes, r.opts.Seed.Split(2))
	if err == nil {
		err = c.selectRule()
	}
	if err != nil {
		return nil, err
	}
	p, estimate := &Profile{optimizer: c, quantity: est.quantities[index]}, r.estimates[index]
	for _, scale := range []float64{min(estimate.SE, estimate.High-estimate.Low), (estimate.High - estimate.Low) / dist.Z95, math.Abs(estimate.Value) / 4, 1} {
		if p.scale = scale; scale > 0 && num.IsFinite(scale) {
			break
		}
	}
	l, err := c.evaluate(c.originParameters(), c.rule)
	p.offset = r.fit.selectMaximum() - l.value
	return p, err
}

// getRange returns the quantity's range.
func (p *Profile) getRange() dist.Range { return p.optimizer.getRange(p.quantity) }

// getRange returns the range of a quantity.
func (est *estimator) getRange(q quantity) dist.Range {
	limits := dist.PositiveRange()
	switch q.Kind {
	case problem.MeanParameter, problem.ShapeParameter:
		limits = est.Ranges[q.element]
	case problem.CorrelationParameter:
		limits = dist.Range{Lo: -1, Hi: 1}
	case problem.NoiseParameter:
		limits = est.noiseLayout.parameters[q.Index].Range
	}
	return limits
}

// MaximizeAt returns the maximum of the log-likelihood with the parameter held at value, and its derivative in value.
// The search starts from the previous call's maximum. The maximum is -Inf outside the parameter's range.
func (p *Profile) MaximizeAt(value float64) (logLikelihood, slope float64, err error) {
	const penalty, tolerance, maxRounds = 50, 2e-3, 30
	if limits := p.getRange(); !(limits.Lo <= value && value <= limits.Hi) {
		return math.Inf(-1), math.NaN(), nil
	}
	c := p.optimizer
	computeViolation := func(v []float64) float64 {
		return (c.evaluateQuantity(p.quantity, c.toOriginalBasis(c.parametersAt(v))) - value) / p.scale
	}
	// A variance of 0 is a stationary point, from which the search could not move.
	if err := c.recenter(c.floorSDs(c.originParameters(), c.scales, minStartSD)); err != nil {
		return 0, 0, err
	}
	normal := make([]float64, c.parameterCount())
	for range maxRounds {
		v, penalized, err := c.runBFGS(12, 1e-4, func(v []float64) (float64, []float64, error) {
			value, gradient, err := c.evaluateScaled(v, c.rule)
			violation, _ := optimize.WithDifferences(func(v []float64) (float64, error) { return computeViolation(v), nil })(v, normal)
			if err != nil || !num.IsFinite(violation) {
				return math.Inf(-1), normal, err
			}
			vec.Axpy(gradient, -p.multiplier-penalty*violation, normal)
			return value - violation*(p.multiplier+penalty*violation/2), gradient, nil
		})
		if err != nil || !num.IsFinite(penalized) {
			return math.Inf(-1), math.NaN(), err
		}
		violation := computeViolation(v)
		if p.multiplier += penalty * violation; math.Abs(violation) < tolerance {
			return penalized + p.offset, p.multiplier / p.scale, c.recenter(c.parametersAt(v))
		}
		if err := c.recenter(c.parametersAt(v)); err != nil {
			return 0, 0, err
		}
	}
	p.multiplier = 0
	return 0, 0, fmt.Errorf("the fit with %s held at %v has not converged", p.quantity.Name, value)
}
