package observation

import "github.com/wellposed/wellposed/stdlib/internal/vec"

// NewLognormal returns noise under which ln y is normal, with mean ln prediction and the given sd. The prediction is
// then the median of y, and the likelihood is the density of y itself.
func NewLognormal(sd Coefficient) Model {
	m := newConstantScaleModel(sd)
	m.isLogarithmic = true
	return m
}

// takeLogarithms replaces the observations by their logarithms, and sets the Jacobian of that transformation.
func (l *locationScaleLikelihood) takeLogarithms() {
	logarithms := make([]float64, len(l.y))
	vec.Log(logarithms, l.y)
	l.y, l.logJacobian = logarithms, make([]float64, len(l.y))
	vec.Neg(l.logJacobian, logarithms)
}
