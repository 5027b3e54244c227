package invert

import (
	"cmp"
	"fmt"
	"math"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/internal/linalg"
	"github.com/wellposed/wellposed/stdlib/internal/optimize"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/parallel"
	"github.com/wellposed/wellposed/stdlib/report"
)

const (
	// zeroSDThreshold is the fraction of its parameter scale below which an sd is reported as 0.
	zeroSDThreshold = 0.02
	// minCurvature is the ratio of observed to expected information below which the likelihood is flat.
	minCurvature = 1e-7
	// maxQuadratureError is the largest quadrature error of a converged fit, in standard errors.
	maxQuadratureError = 0.15
	// maxCentralParameters is the number of parameters above which the Hessian, the largest cost, takes forward differences.
	maxCentralParameters = 30
)

// computeObservedInformation returns the negative Hessian of the log-likelihood at v, in general by differences of the gradient.
func (c *optimizer) computeObservedInformation(v []float64) (*mat.SymDense, error) {
	if c.isLinearGaussian() && c.heldSDZ == nil {
		return c.computeLinearInformation(v)
	}
	rule, step, scheme := c.rule, 0.01, optimize.Central // step is in standard errors
	switch {
	case c.finer.coversPrior:
		step = 0.1 // wider than the rule's node spacing
	case c.isCostly && c.rule.fixed == nil:
		rule, step, scheme = cmp.Or(c.hessianRule, rule), 0.1, optimize.Forward // the step exceeds the solver's error
	case c.parameterCount() > maxCentralParameters && (c.rule.isLaplace || c.rule.fixed != nil):
		step, scheme = 0.001, optimize.Forward
	case c.rule.isQuasiRandom:
		// The rule is expensive, and its own error exceeds that of forward differences.
		rule, step, scheme = cmp.Or(c.hessianRule, rule), 0.001, optimize.Forward
	}
	return optimize.ComputeHessian(func(v, gradient []float64) (float64, error) {
		value, ascent, err := c.evaluateScaled(v, rule)
		if err == nil {
			vec.Neg(gradient, ascent)
		}
		return -value, err
	}, v, step, scheme)
}

// computeNewtonStep returns the saddle-free Newton ascent step for the negative Hessian hessian, and its length in
// standard errors. At a saddle point, escape is the direction in which the log-likelihood is most convex.
func computeNewtonStep(hessian *mat.SymDense, gradient []float64) (step []float64, length float64, escape []float64) {
	values, vectors, err := linalg.Eigen(parallel.Pool{}, hessian)
	if err != nil {
		return make([]float64, len(gradient)), math.Inf(1), nil
	}
	step = multiplyVector(vectors.T(), gradient)
	for j, value := range values {
		value = max(math.Abs(value), minCurvature)
		length, step[j] = length+step[j]*step[j]/value, step[j]/value
	}
	if last := len(values) - 1; values[last] < -100*minCurvature {
		escape = mat.Col(nil, last, vectors)
	}
	return multiplyVector(vectors, step), math.Sqrt(length), escape
}

// refineByNewton finishes the search by Newton's method on the finer rule. restart is not nil if it found a better point
// from which BFGS must run again.
func (c *optimizer) refineByNewton() (result *fit, restart *parameters, err error) {
	const maxSteps, convergedStep = 12, 0.03
	negligibleStep, maxHessianDrift := 1e-7, convergedStep
	if c.finer.isQuasiRandom || c.isCostly && c.finer.fixed == nil { // the rule's own error exceeds the defaults
		negligibleStep, maxHessianDrift = 0.01, 0.3
	}
	v := make([]float64, c.parameterCount())
	value, gradient, err := c.evaluateScaled(v, c.finer)
	if err != nil {
		return nil, nil, err
	}
	var hessian *mat.SymDense
	var escape []float64
	length, moved := math.Inf(1), math.Inf(1)
	for steps := 0; num.IsFinite(value); steps++ {
		if moved > maxHessianDrift {
			if hessian, err = c.computeObservedInformation(v); err != nil {
				return nil, nil, err
			}
			moved = 0
		}
		var step []float64
		before := length
		if step, length, escape = computeNewtonStep(hessian, gradient); length < negligibleStep || steps == maxSteps || escape != nil ||
			length < convergedStep && length > before/2 || length < 1e-4 && !c.isLinearGaussian() && steps > 0 {
			break
		}
		vec.Affine(step, step, 1/max(1, length, vec.MaxAbs(step)/10), 0)
		moved += vec.MaxAbs(step)
		vec.Add(step, step, v)
		next, nextGradient, err := c.evaluateScaled(step, c.finer)
		if err != nil {
			return nil, nil, err
		}
		if !(next > value-convergedStep) {
			break
		}
		v, value, gradient = step, next, nextGradient
	}
	if restart, err = c.escapeSaddle(v, escape, value); err != nil {
		return nil, nil, err
	}
	if restart == nil && length > convergedStep && vec.MaxAbs(v) > 1 {
		restart = c.parametersAt(v)
	}
	result = c.buildFit(c.parametersAt(v), hessian)
	if result.loglik = value; restart == nil {
		if err := c.snapToBounds(result); err != nil {
			return nil, nil, err
		}
	}
	switch {
	case c.laplace.conditionEstimate > maxCondition:
		result.failure = illConditionedMessage
	case restart != nil || !(length < convergedStep):
		result.failure = "the search stopped while the likelihood was still rising"
	case c.quadratureError > maxQuadratureError:
		result.failure = fmt.Sprintf("the integral over X is uncertain by %s standard errors even with %s", report.FormatDigits(c.quadratureError, 2), c.finer.name)
	}
	return result, restart, nil
}

// snapToBounds moves each mean that has levelled off near a bound onto it, unless that lowers the likelihood.
func (c *optimizer) snapToBounds(result *fit) error {
	for a, i := range c.meanIndices {
		if !result.isAtBound[a] {
			continue
		}
		theta := c.cloneParameters(result.theta)
		if theta.values[i] = math.Copysign(dist.MaxLogit, theta.values[i]); math.IsInf(c.Ranges[i].Constrain(math.Inf(1)*theta.values[i]), 0) {
			continue
		}
		l, err := c.evaluate(theta, c.finer)
		if err != nil {
			return err
		}
		if l.value > result.loglik-tieTolerance {
			result.theta, result.loglik = theta, l.value
		}
	}
	return nil
}

// escapeSaddle probes both ways along direction, which may be nil, for a log-likelihood above value.
func (c *optimizer) escapeSaddle(v, direction []float64, value float64) (*parameters, error) {
	if direction == nil {
		return nil, nil
	}
	for _, length := range []float64{3, -3, 1, -1, 0.2, -0.2} {
		trial := make([]float64, len(v))
		vec.MulAdd(trial, direction, []float64{length}, v)
		l, err := c.evaluate(c.parametersAt(trial), c.finer)
		if err != nil || l.value > value+1e-6 {
			return c.parametersAt(trial), err
		}
	}
	return nil, nil
}

// buildFit rounds vanishing variances to 0, and inverts the observed information in v for the parameters' covariance.
func (c *optimizer) buildFit(theta *parameters, hessian *mat.SymDense) *fit {
	n := c.parameterCount()
	result := &fit{theta: theta, rule: c.finer, laplace: c.laplace, cov: mat.NewDense(n, n, nil)}
	signs := c.canonicalizeFactor(result)
	var free []int
	for i := range n {
		// The likelihood levels off as an unconstrained value approaches a bound, as when the log of a noise sd falls.
		if hessian != nil && c.isBounded(i) && math.Abs(hessian.At(i, i)) < 1e-2*c.scales[i]*c.scales[i] {
			result.isAtBound[i] = true
		}
		if !result.isAtBound[i] {
			free = append(free, i)
		}
	}
	if len(free) == 0 {
		return result
	}
	var part mat.SymDense
	if hessian != nil {
		part.SubsetSym(hessian, free)
	}
	values, vectors, err := linalg.Eigen(parallel.Pool{}, &part)
	if err != nil || values[len(values)-1] < minCurvature {
		result.failure = "the likelihood is flat or still rising along some combination of the parameters, so it has no single maximum here"
		result.cov.Apply(func(_, _ int, _ float64) float64 { return math.NaN() }, result.cov)
		return result
	}
	root := mat.NewDense(n, len(free), nil)
	for a, i := range free {
		for b, value := range values {
			root.Set(i, b, signs[i]*vectors.At(a, b)/math.Sqrt(value))
		}
	}
	var scaled mat.Dense
	scaled.Mul(c.preconditioner, root)
	result.cov.Mul(&scaled, scaled.T())
	return result
}

// canonicalizeFactor makes the factor's diagonal nonnegative and marks the entries that are at 0. It returns the sign
// applied to each parameter.
func (c *optimizer) canonicalizeFactor(result *fit) (signs []float64) {
	x, first := c.toVector(result.theta), len(c.meanIndices)
	signs, result.isAtBound = make([]float64, len(x)), make([]bool, len(x))
	vec.Fill(signs, 1)
	for a, d := range c.covParameters {
		if !c.isDiagonal(d) {
			continue
		}
		pivot, column := d.factor[0].row, d.factor[0].col
		if len(d.factor) == 1 && result.theta.sd(pivot) < zeroSDThreshold*c.scales[first+a]*math.Abs(d.factor[0].weight) {
			c.fixAtZero(result, func(e sparseEntry) bool { return e.row == pivot })
		}
		if x = c.toVector(result.theta); math.Abs(x[first+a]) < zeroSDThreshold*c.scales[first+a] {
			c.eliminateColumn(result.theta, column)
			c.fixAtZero(result, func(e sparseEntry) bool { return e.col == column })
		} else if x[first+a] < 0 {
			for b, other := range c.covParameters {
				if other.factor[0].col == column {
					x[first+b], signs[first+b] = -x[first+b], -1
				}
			}
			c.unpack(result.theta, x)
		}
	}
	return signs
}

func (c *optimizer) fixAtZero(result *fit, isSelected func(sparseEntry) bool) {
	x := c.toVector(result.theta)
	for a, d := range c.covParameters {
		if isSelected(d.factor[0]) {
			x[len(c.meanIndices)+a], result.isAtBound[len(c.meanIndices)+a] = 0, true
		}
	}
	c.unpack(result.theta, x)
}

// eliminateColumn moves the subdiagonal of a column of the factor into the later columns, by Givens rotations.
func (c *optimizer) eliminateColumn(theta *parameters, column int) {
	if len(c.covParameters) == 1 {
		return
	}
	for _, a := range c.estimatedZ {
		pivot := theta.factorRow(c.Random[a])
		if a <= column || pivot[column] == 0 {
			continue
		}
		sin, cos := math.Sincos(math.Atan2(pivot[column], pivot[a]))
		for _, i := range c.Random[a:] {
			row := theta.factorRow(i)
			row[a], row[column] = cos*row[a]+sin*row[column], cos*row[column]-sin*row[a]
		}
	}
}
