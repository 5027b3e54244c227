package observation

import (
	"math"

	"github.com/wellposed/wellposed/stdlib/internal/vec"
)

// NewProportional returns Gaussian noise whose sd is a known fraction of the magnitude of the prediction.
func NewProportional(fraction float64) Model { return NewCombined(Known(0), Known(fraction), Known(1)) }

// NewCombined returns Gaussian noise whose variance is additive^2 + (proportional |prediction|^power)^2.
func NewCombined(additive, proportional, power Coefficient) Model {
	scale := combinedScale{
		hasAdditive: !additive.IsZero(), isPowerEstimated: power.IsEstimated,
		hasPower: power.IsEstimated || power.Value != 1 || power.LevelValues != nil,
	}
	m := &locationScaleModel{scale: scale, standard: standardNormal{}}
	var prior priorDensity
	if scale.hasAdditive {
		prior = computeFlatPrior
	}
	m.appendCoefficient(additive, Parameter{Name: "additive", IsScale: true, prior: prior})
	m.appendCoefficient(proportional, Parameter{Name: "proportional", IsScale: true, prior: prior})
	m.appendCoefficient(power, Parameter{Name: "power", prior: newLognormalPrior(1, 1)})
	return m
}

// combinedScale is the scaleFunction of NewCombined. Its fields select the terms that have to be computed.
type combinedScale struct{ hasAdditive, hasPower, isPowerEstimated bool }

func (combinedScale) dependsOnPrediction() bool { return true }

func (combinedScale) computeScale(predicted float64, coefficients [maxCoefficients]float64) float64 {
	return math.Hypot(coefficients[0], coefficients[1]*math.Pow(math.Abs(predicted), coefficients[2]))
}

func (s combinedScale) computeColumns(w *Workspace, predicted []float64, coefficients [maxCoefficients][]float64, withDerivatives bool) (c scaleColumns) {
	additive, proportional, power := coefficients[0], coefficients[1], coefficients[2]
	magnitude := w.unary(vec.Abs, predicted)
	if c.scale = magnitude; s.hasPower {
		c.scale = w.binary(vec.Pow, magnitude, power)
	}
	c.scale = w.multiply(c.scale, proportional)
	fraction := w.constant(1) // of the variance, that the proportional term has
	if s.hasAdditive {
		additiveVariance, proportionalVariance := w.multiply(additive, additive), w.multiply(c.scale, c.scale)
		variance := w.add(additiveVariance, proportionalVariance)
		if c.scale = w.unary(vec.Sqrt, variance); withDerivatives {
			c.byCoefficient[0], fraction = w.divide(additiveVariance, variance), w.divide(proportionalVariance, variance)
		}
	}
	if !withDerivatives {
		return c
	}
	elasticity := w.multiply(fraction, power)
	c.byCoefficient[1], c.byPrediction = fraction, w.mask(magnitude, w.divide(elasticity, predicted))
	if s.isPowerEstimated {
		c.byCoefficient[2] = w.mask(magnitude, w.multiply(elasticity, w.unary(vec.Log, magnitude)))
	}
	return c
}
