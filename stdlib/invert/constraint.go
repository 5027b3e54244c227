package invert

import (
	"cmp"
	"math"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/optimize"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/stream"
)

// maximizeConstrained returns the unconstrained fit free if it satisfies the constraint, and otherwise the maximum on
// the constraint's boundary.
func (est *estimator) maximizeConstrained(free *fit, j *marginEvaluator, seed stream.Seed) (*fit, error) {
	scales, floored := est.computeParameterScales(free.theta, free.laplace), *free
	// At a variance of 0 the Fisher margin is 0 too, though it may be large just above.
	isSingular := j.sense == Fisher && est.isSingular(free)
	if isSingular {
		floored.theta = est.floorSDs(free.theta, scales, zeroSDThreshold)
	}
	if margin, err := j.computeMargin(floored.theta); err != nil || margin >= j.minMargin && !isSingular {
		return free, err
	} else if margin >= j.minMargin {
		return &floored, nil
	}
	scaled, err := j.scaleToMargin(est.floorSDs(free.theta, scales, math.Sqrt(float64(len(est.Units)))/2), j.minMargin)
	if err != nil {
		return nil, err
	}
	others, err := est.generateRankOneStarts(est.floorSDs(free.theta, scales, minStartSD), free.laplace, j)
	if err != nil {
		return nil, err
	}
	optima, err := optimize.Multistart[*parameters, *fit]{
		Pool: est.workerPool,
		Search: func(_ int, start *parameters, _ []*fit) (*fit, bool, error) {
			result, err := est.maximizeOnBoundary(start, j, seed)
			return result, err == nil, err
		},
		IsBetter: func(a, b *fit) bool { return a.loglik > b.loglik+tieTolerance },
	}.Run(append([]*parameters{scaled}, others...))
	if err != nil {
		return nil, err
	}
	best := optima.Kept[0]
	best.failure = cmp.Or(free.failure, best.failure)
	return best, nil
}

// maximizeOnBoundary runs restarted BFGS along the constraint's boundary from theta, which lies on it.
func (est *estimator) maximizeOnBoundary(theta *parameters, j *marginEvaluator, seed stream.Seed) (*fit, error) {
	const maxRounds = 12
	c, err := est.newOptimizer(theta, nil, seed)
	if err != nil {
		return nil, err
	}
	// The Fisher margin is a minimum eigenvalue, so the optimum is often at a nonsmooth point where the gradient does not
	// vanish. The search has therefore converged when a restart gains nothing.
	failure, before := "the search along the constraint did not converge", math.Inf(-1)
	for range maxRounds {
		v, value, err := c.runBFGS(40, 1e-6, func(v []float64) (float64, []float64, error) { return c.evaluateOnBoundary(v, j) })
		if err == nil {
			theta, err = j.scaleToMargin(c.parametersAt(v), j.minMargin)
		}
		if err = cmp.Or(err, c.recenter(theta)); err != nil {
			return nil, err
		}
		shouldContinue, err := c.checkQuadrature()
		if err != nil {
			return nil, err
		}
		if !shouldContinue && math.Abs(value-before) < 1e-5 && c.quadratureError < maxQuadratureError {
			failure = ""
			break
		}
		before = value
	}
	result := &fit{theta: theta, rule: c.finer, laplace: c.laplace, failure: failure}
	if c.canonicalizeFactor(result); j.sense == Fisher && est.isSingular(result) {
		if result.theta, err = j.scaleToMargin(est.floorSDs(result.theta, c.scales, zeroSDThreshold), j.minMargin); err != nil {
			return nil, err
		}
	}
	l, err := c.evaluate(result.theta, c.finer)
	result.loglik, result.cov = l.value, est.invertExpectedInformation(result)
	return result, err
}

// isSingular reports whether the variance of an input, or of a combination of inputs, is estimated at 0.
func (est *estimator) isSingular(f *fit) bool {
	for a := range est.covParameters {
		if f.isAtBound[len(est.meanIndices)+a] {
			return true
		}
	}
	return false
}

// invertExpectedInformation returns the covariance of the means and of the noise from the expected information, with
// the covariance parameters taken as known.
func (est *estimator) invertExpectedInformation(f *fit) *mat.Dense {
	n := est.parameterCount()
	cov := mat.NewDense(n, n, nil)
	for _, span := range [][2]int{{0, len(est.meanIndices)}, {n - est.noiseCount, n}} {
		if lo, hi := span[0], span[1]; lo < hi {
			root := f.laplace.factorPseudoInverse(lo, hi)
			cov.Slice(lo, hi, lo, hi).(*mat.Dense).Mul(root, root.T())
		}
	}
	return cov
}

// evaluateOnBoundary returns the log-likelihood and its gradient in v, after scaling the covariance at v onto the
// constraint's boundary.
func (c *optimizer) evaluateOnBoundary(v []float64, j *marginEvaluator) (float64, []float64, error) {
	logScaleGradient := make([]float64, len(v))
	logScale, err := optimize.WithDifferences(func(v []float64) (float64, error) {
		scale, err := j.findScale(c.parametersAt(v), j.minMargin)
		return math.Log(scale), err
	})(v, logScaleGradient)
	if err != nil || !num.IsFinite(logScale) {
		return math.Inf(-1), logScaleGradient, err
	}
	theta := c.parametersAt(v)
	c.scaleFactor(theta, math.Exp(logScale))
	l, err := c.evaluate(theta, c.rule)
	if err != nil {
		return 0, nil, err
	}
	_, covGradient, _ := c.splitParameters(l.gradient)
	_, covValues, _ := c.splitParameters(c.toVector(theta))
	var radialDerivative float64
	for a, d := range c.covParameters {
		if !d.isRelative {
			radialDerivative += covGradient[a] * covValues[a]
			covGradient[a] *= math.Exp(logScale)
		}
	}
	gradient := multiplyVector(c.preconditioner.T(), l.gradient)
	vec.Axpy(gradient, radialDerivative, logScaleGradient)
	return l.value, gradient, nil
}
