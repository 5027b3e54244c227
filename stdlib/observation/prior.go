package observation

import "math"

// priorDensity returns a log density up to a constant, and its derivative, at a parameter's value in the user's units.
type priorDensity func(x float64) (logDensity, derivative float64)

// ComputeLogPrior returns the parameter's default log prior density at x, in the user's units and up to a constant, and its
// derivative. The prior is proper toward every limit at which the likelihood stays positive.
func (p Parameter) ComputeLogPrior(x float64) (logDensity, derivative float64) {
	if p.prior == nil {
		return -math.Log(x), -1 / x // Jeffreys' prior for a scale
	}
	return p.prior(x)
}

// computeFlatPrior is the prior of one of several variance components, for which 1/x would give an improper posterior
// (Gelman, 2006).
func computeFlatPrior(float64) (logDensity, derivative float64) { return 0, 0 }

// computeDOFPrior is the gamma distribution of shape 2 and rate 0.1 (Juárez and Steel, 2010).
func computeDOFPrior(x float64) (logDensity, derivative float64) {
	return math.Log(x) - x/10, 1/x - 0.1
}

func newLognormalPrior(median, sdLog float64) priorDensity {
	return func(x float64) (logDensity, derivative float64) {
		z := math.Log(x/median) / sdLog
		return -z*z/2 - math.Log(x), -(z/sdLog + 1) / x
	}
}
