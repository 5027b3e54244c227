package invert

import (
	"math"

	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/stream"
)

// linearize returns the estimator for the model linearized at mean, with prediction-dependent Gaussian noise frozen there.
func (est *estimator) linearize(mean []float64) (*estimator, error) {
	if est.isLinearGaussian() {
		return est, nil
	}
	rows := 1
	for _, column := range est.d {
		rows = max(rows, len(column))
	}
	center, coefficients := model.BroadcastPoint(append([]float64{}, mean...)), model.NewBlock(est.q*(1+est.p), rows)
	if err := est.g.NewEvaluator().Jacobian(est.ctx(), center, est.d, coefficients[:est.q], coefficients[est.q:]); err != nil {
		return nil, err
	}
	names := est.Latent.Signature()
	names.Covariates = model.ElementNames("coefficient", len(coefficients))
	linear := est.withModel(&model.Formula{Names: names, IsLinear: true, Run: func(u, d, y, jacobian model.Block) {
		offset := make([]float64, len(y[0]))
		for k, column := range y {
			vec.Copy(column, d[k])
			for j := range u {
				vec.Sub(offset, u[j], center[j])
				vec.MulAdd(column, offset, d[est.q+k*est.p+j], column)
			}
		}
		for i, column := range jacobian {
			vec.Copy(column, d[est.q+i])
		}
	}}, coefficients)
	if linear.isCostly = false; !est.noiseLayout.IsNonGaussian && est.noiseLayout.DependsOnPrediction {
		linear.frozenPredictions = coefficients[:est.q]
	}
	return linear, nil
}

// runECME returns the fixed point of the iterated-linearization ECME algorithm (Celeux et al.), and the linearization there.
func (est *estimator) runECME(from *parameters, seed stream.Seed) (result *fit, linear *estimator, err error) {
	const maxSteps, tol = 300, 1e-10
	theta, change := est.cloneParameters(from), math.Inf(1)
	for step := 0; step < maxSteps && change > tol; step++ {
		if linear, err = est.linearize(theta.means()); err != nil {
			return nil, nil, err
		}
		if change, err = linear.stepECME(theta); err != nil {
			return nil, nil, err
		}
	}
	if change <= tol {
		c, err := linear.newOptimizer(theta, nil, seed)
		if err != nil {
			return nil, nil, err
		}
		if result, restart, err := c.refineByNewton(); err != nil || restart == nil {
			return result, linear, err
		}
	}
	return est.solveLinearizedFixedPoint(from, seed)
}

// stepECME takes an EM step in the variances and then a generalized least-squares step in the means. It returns the
// largest change in standard errors, or NaN if the step failed.
func (est *estimator) stepECME(theta *parameters) (float64, error) {
	l, err := est.computeLaplace(theta, nil)
	if err != nil || !num.IsFinite(l.value) {
		return math.NaN(), err
	}
	before, scratch := est.toVector(theta), &arena{width: 1}
	_, covGradient, noises := est.splitParameters(l.gradient)
	stepNoiseByEM(theta, l.completeInformation, noises, 1)
	if !est.projectCovariance(scratch, theta, est.computeSecondMoment(scratch, theta, covGradient)) {
		return math.NaN(), nil
	}
	if l, err = est.computeLaplace(theta, nil); err != nil {
		return 0, err
	}
	step, _ := est.computeMeanStep(l)
	for a, i := range est.meanIndices {
		theta.values[i] += step[a]
	}
	vec.Sub(before, before, est.toVector(theta))
	vec.Div(before, before, est.computeParameterScales(theta, l))
	return vec.MaxAbs(before), nil
}

// computeSecondMoment returns the mean over the units of E[z z'], in the entries that the family uses. It is
// I + 2 L' G L / n, where G is the gradient of the log-likelihood in the covariance.
func (est *estimator) computeSecondMoment(scratch *arena, theta *parameters, covGradient []float64) batchedMatrix {
	k, n := len(est.estimatedZ), float64(len(est.Units))
	moment := scratch.allocZeros(k, k)
	if len(est.covParameters) == 1 && est.isDiagonal(est.covParameters[0]) {
		_, covValues, _ := est.splitParameters(est.toVector(theta))
		moment.at(0, 0)[0] = 2 * covGradient[0] * covValues[0] * covValues[0] / n
	} else {
		gradient := scratch.allocZeros(est.p, est.p)
		for a, d := range est.covParameters {
			for _, e := range d.cov {
				gradient.at(e.row, e.col)[0] = 2 * covGradient[a] / float64(len(d.cov)) / n
			}
		}
		full := scratch.multiply(theta.factor.transpose(), scratch.multiply(gradient, theta.factor))
		for m, a := range est.estimatedZ {
			for l, b := range est.estimatedZ {
				copy(moment.at(m, l), full.at(a, b))
			}
		}
	}
	for m := range k {
		moment.at(m, m)[0]++
	}
	return moment
}

// solveLinearizedFixedPoint finds ECME's limit by damped fixed-point iteration: a maximum of the likelihood of the model
// linearized at that maximum's own mean. ECME itself converges sublinearly near a variance of 0.
func (est *estimator) solveLinearizedFixedPoint(from *parameters, seed stream.Seed) (result *fit, linear *estimator, err error) {
	const maxRounds = 100
	theta, damping, lastChange, tol := from, 1.0, math.Inf(1), 1e-6
	if est.g.Traits().Expensive {
		tol = 1e-2 // the accuracy of its finite-difference Jacobian
	}
	for range maxRounds {
		if linear, err = est.linearize(theta.means()); err != nil {
			return nil, nil, err
		}
		start, err := linear.runFisherScoring(theta, false)
		if err != nil {
			return nil, nil, err
		}
		if !num.IsFinite(start.value) {
			break
		}
		if result, err = linear.maximizeFrom(start, seed); err != nil {
			return nil, nil, err
		}
		est.checkpoint.record(result.theta, result.loglik, true)
		scales, change := est.computeParameterScales(result.theta, result.laplace), 0.0
		for a, i := range est.meanIndices {
			change = max(change, math.Abs(result.theta.values[i]-theta.values[i])/scales[a])
		}
		if change < tol || est.isLinearGaussian() {
			return result, linear, nil
		}
		if change > lastChange {
			damping /= 2
		}
		next := est.floorSDs(result.theta, scales, minStartSD)
		for _, i := range est.meanIndices {
			next.values[i] = theta.values[i] + damping*(next.values[i]-theta.values[i])
		}
		theta, lastChange = next, change
	}
	if result == nil {
		return nil, nil, errNoStart
	}
	result.failure = "the mean kept moving as the model was linearised again"
	return result, est, nil
}
