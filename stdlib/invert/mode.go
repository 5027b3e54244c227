package invert

import (
	"math"

	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
)

// conditionalMode is the mode of each lane's posterior of z, with the Laplace approximation there.
type conditionalMode struct {
	conditionalLikelihood
	z batchedMatrix
	// logPosterior is the log of the likelihood times the density of z, up to a constant.
	logPosterior []float64
	// root is the Cholesky factor of the posterior precision.
	root batchedMatrix
	// isLastEvaluated is true if the worker's last model evaluation was at z.
	isLastEvaluated bool
}

// factorPrecision returns the Cholesky factor of I + factor' information factor.
func (w *worker) factorPrecision(theta *parameters, information batchedMatrix) batchedMatrix {
	root := w.allocMatrix(w.est.r, w.est.r)
	top := w.top
	half := w.multiply(information, theta.factor)
	for i := range root.rows {
		for j := range i {
			sumProducts(root.at(i, j), nil, theta.factor.transpose(), half, i, j, 0, half.rows)
		}
		sumProducts(root.at(i, i), w.one, theta.factor.transpose(), half, i, i, 0, half.rows)
	}
	w.factorCholesky(root)
	w.top = top
	return root
}

// addLogPrior returns logDensity - |z|^2 / 2 in a new column.
func (w *worker) addLogPrior(logDensity []float64, z batchedMatrix) []float64 {
	sum := w.dot(z, z)
	vec.Affine(sum, sum, -0.5, 0)
	vec.Add(sum, sum, logDensity)
	return sum
}

// runBatchedLevenbergMarquardt moves z, in place, to the nearest posterior mode of each lane. It is the batched form of
// Levenberg-Marquardt: the identity precision of z regularizes the Gauss-Newton matrix, and each lane damps its step
// length by its own ratio of actual to predicted gain.
func (w *worker) runBatchedLevenbergMarquardt(b *batch, theta *parameters, z batchedMatrix) (conditionalMode, error) {
	maxSteps, tolerance := 60, w.est.modeTolerance()
	if w.usesAnchors && !w.est.usesLaplace { // all lanes pay for the slowest, whose next search continues from here
		maxSteps = 12
	}
	m, err := w.evaluateNearAnchor(b, theta, z)
	if err != nil {
		return conditionalMode{}, err
	}
	current := conditionalMode{conditionalLikelihood: m, z: z, logPosterior: w.addLogPrior(m.logLikelihood, z), isLastEvaluated: true}
	length, accepted := w.allocColumn(), w.allocColumn()
	vec.Fill(length, 1)
	isLinear := w.est.isLinearGaussian()
	current.root = w.factorPrecision(theta, m.information)
	for top, steps := w.top, 0; ; steps++ {
		if w.top = top; steps > 0 && !isLinear { // a linear model's information is constant
			current.root.copyFrom(w.factorPrecision(theta, m.information))
			w.top = top
		}
		gradient := w.multiply(theta.factor.transpose(), m.score)
		gradient.addScaled(-1, z)
		trial := w.solveCholesky(current.root, gradient)
		trial.scaleLanes(length)
		gain, isActive := w.dot(gradient, trial), false
		for lane, x := range gain {
			isActive = isActive || x > tolerance && current.logPosterior[lane] > math.Inf(-1)
		}
		if steps == maxSteps || !isActive && (steps > 0 || w.est.r == 0 || w.est.isCostly) {
			return current, nil
		}
		trial.addScaled(1, z)
		var atTrial conditionalLikelihood
		if isLinear {
			atTrial, err = w.evaluateConditional(b, theta, trial, withScore)
		} else {
			atTrial, err = w.evaluateNearAnchor(b, theta, trial)
		}
		if err != nil {
			return conditionalMode{}, err
		}
		for lane, logPosterior := range w.addLogPrior(atTrial.logLikelihood, trial) {
			increase := logPosterior - current.logPosterior[lane]
			if accepted[lane] = 0; increase > 0 || (isLinear || gain[lane] < tolerance && increase > -tolerance) && num.IsFinite(increase) {
				accepted[lane], current.logPosterior[lane] = 1, logPosterior
			}
			if increase > gain[lane]/4 {
				length[lane] = min(1, 2*length[lane])
			} else {
				length[lane] /= 3
			}
		}
		current.isLastEvaluated = vec.Sum(accepted) == float64(len(accepted))
		z.selectLanes(accepted, trial)
		wrapMatrix(atTrial.all.rows, 1, m.all.cells[:atTrial.all.rows]).selectLanes(accepted, atTrial.all)
	}
}

// modeTolerance is the squared distance from a mode, in posterior sds, at which its search stops. A costly model's is as
// large as leaves the Laplace approximation of each unit within about 0.001.
func (est *estimator) modeTolerance() float64 {
	if est.isCostly {
		return max(1e-3, 100*est.g.Traits().Precision)
	}
	return 1e-8
}

// loadStart returns the z from which each lane's mode search starts: that of the unit's u in warmStart, or 0 if that is nil.
func (w *worker) loadStart(b *batch, theta *parameters, warmStart model.Block) batchedMatrix {
	z := w.allocZeros(w.est.r, 1)
	if warmStart == nil {
		return z
	}
	for a, i := range w.est.Random {
		for lane := range z.cells[a] {
			z.cells[a][lane] = warmStart[i][b.first+lane%b.units] - theta.values[i]
		}
	}
	if w.solveLower(w.selectRandomRows(theta), z); !z.cells.Finite() { // the covariance is singular
		return w.allocZeros(w.est.r, 1)
	}
	return z
}

// computeGain returns, for each lane, the matrices for which complement score + gain z is the gradient of the marginal
// log-likelihood in the mean, at any z, if the model is linear. Neither suffers cancellation when the signal or the
// noise dominates.
func (w *worker) computeGain(theta *parameters, current conditionalMode) (complement, gain batchedMatrix) {
	gain = w.solveCholesky(current.root, w.multiply(theta.factor.transpose(), current.information)).transpose()
	complement = w.multiply(gain, theta.factor.transpose())
	for i, cell := range complement.cells {
		if vec.Neg(cell, cell); i%(complement.cols+1) == 0 {
			vec.Add(cell, cell, w.one)
		}
	}
	return complement, gain
}
