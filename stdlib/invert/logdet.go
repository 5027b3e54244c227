package invert

import (
	"cmp"
	"math"

	"github.com/wellposed/wellposed/stdlib/internal/vec"
)

// computeCovarianceRoot returns the r x p matrix S for which S' S is each lane's posterior covariance of u.
func (w *worker) computeCovarianceRoot(theta *parameters, mode conditionalMode) batchedMatrix {
	root := w.clone(theta.factor.transpose())
	w.solveLower(mode.root, root)
	return root
}

// computeTrace returns the trace of S A S' in each lane, for the matrices covRoot = S and information = A.
func (w *worker) computeTrace(covRoot, information batchedMatrix) []float64 {
	trace, top := w.allocZeros(1, 1).cells[0], w.top
	for i, cell := range w.multiply(covRoot, information).cells {
		vec.MulAdd(trace, cell, covRoot.cells[i], trace)
	}
	w.top = top
	return trace
}

// differenceStep is the relative step of forward differences of the model's Jacobian: the square root of its error.
func (est *estimator) differenceStep() float64 {
	traits := est.g.Traits()
	if traits.BlackBox != "" {
		return max(1e-2, math.Cbrt(traits.Precision))
	}
	return max(1e-5, 10*math.Sqrt(traits.Precision))
}

// computeLogDetGradient returns the gradient in u of half the log determinant of each lane's posterior precision, by
// forward differences of the information. The Laplace gradient needs it wherever the Jacobian depends on u.
func (w *worker) computeLogDetGradient(b *batch, theta *parameters, mode conditionalMode, covRoot batchedMatrix) (batchedMatrix, error) {
	est := w.est
	gradient, shifted := w.allocMatrix(est.p, 1), est.cloneParameters(theta)
	for j, top := 0, w.top; j < est.p; j, w.top = j+1, top {
		step := est.differenceStep() * min(1/math.Sqrt(vec.Sum(mode.information.at(j, j))/float64(b.laneCount())), cmp.Or(max(theta.sd(j), est.SD[j], math.Abs(theta.values[j])), 1))
		shifted.values[j] += step
		step = shifted.values[j] - theta.values[j]
		m, err := w.evaluateConditional(b, shifted, mode.z, withInformation)
		if err != nil {
			return gradient, err
		}
		shifted.values[j] = theta.values[j]
		m.information.addScaled(-1, mode.information)
		vec.Affine(gradient.cells[j], w.computeTrace(covRoot, m.information), 0.5/step, 0)
		for lane, x := range m.logLikelihood {
			if math.IsInf(x, -1) || step == 0 {
				gradient.cells[j][lane] = 0
			}
		}
	}
	return gradient, nil
}

// addLaplaceGradient accumulates the gradient of the Laplace approximation in the parameter vector. It is exact for
// a linear Gaussian model. Otherwise the modes' derivatives with respect to the parameters are Gauss-Newton ones.
func (w *worker) addLaplaceGradient(b *batch, theta *parameters, mode conditionalMode, gradient []float64) error {
	est := w.est
	sensitivities, err := w.computeNoiseSensitivities(b, theta, mode)
	if err != nil {
		return err
	}
	covRoot, noiseGradient := w.computeCovarianceRoot(theta, mode), w.clone(mode.noiseScore)
	for a, s := range sensitivities {
		vec.Add(noiseGradient.cells[a], noiseGradient.cells[a], w.computeTrace(covRoot, s.information))
	}
	complement, gain := w.computeGain(theta, mode)
	score := w.multiply(complement, mode.score)
	score.addProduct(gain, mode.z)
	meanGradient, factorGradient := score, w.clone(gain)
	if w.sumConditionEstimates(mode) > maxPlainCondition*float64(b.laneCount()) {
		// This product equals gain, but its rounding error is of second order when the signal dominates.
		factorGradient = w.multiply(w.computeMeanInformation(mode, complement, gain), theta.factor)
	}
	factorGradient.multiplyScalar(-1)
	if !est.isLinearGaussian() && est.r > 0 {
		logDetGradient, err := w.computeLogDetGradient(b, theta, mode, covRoot)
		if err != nil {
			return err
		}
		logDetGradient.multiplyScalar(-1)
		shift := w.solveCholesky(mode.root, w.multiply(theta.factor.transpose(), logDetGradient))
		meanGradient = w.multiplyAdd(score, complement, logDetGradient)
		factorGradient.addProduct(score, shift.transpose())
		if step := est.differenceStep(); est.noiseCount > 0 {
			z := w.clone(mode.z)
			z.addScaled(step, shift)
			m, err := w.evaluateConditional(b, theta, z, withScore)
			if err != nil {
				return err
			}
			noiseGradient.addScaled(1/step, m.noiseScore)
			noiseGradient.addScaled(-1/step, mode.noiseScore)
		}
	}
	factorGradient.addProduct(meanGradient, mode.z.transpose())
	est.addGradient(gradient, theta, meanGradient, factorGradient, noiseGradient)
	return nil
}

// sumLaplaceValues returns the Laplace approximation of the marginal log-likelihood, summed over the lanes.
func (w *worker) sumLaplaceValues(mode conditionalMode) float64 {
	return vec.Sum(mode.logPosterior) - vec.Sum(w.logDet(mode.root))
}

// computeLaplaceMoments returns the moments of z under the Laplace approximation.
func (w *worker) computeLaplaceMoments(mode conditionalMode) moments {
	inverseRoot := w.allocIdentity(w.est.r)
	w.solveLower(mode.root, inverseRoot)
	m := moments{logLikelihood: w.sumLaplaceValues(mode), z: mode.z, zByZ: w.multiply(inverseRoot.transpose(), inverseRoot)}
	m.zByZ.addProduct(mode.z, mode.z.transpose())
	return m
}
