package invert

import (
	"errors"
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/optimize"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
)

// laplaceApproximation is the marginal log-likelihood with the model linearized at each unit's mode, which is exact for
// a linear model. Its gradient and expected information are with respect to the covariance, not its Cholesky factor, so
// they remain informative at a variance of 0.
type laplaceApproximation struct {
	value       float64
	gradient    []float64
	information *mat.SymDense
	// conditionEstimate is the mean factor by which the units' Cholesky factorizations amplify rounding error. It is about the
	// squared signal-to-noise ratio where a unit's observations inform only some combinations of the inputs.
	conditionEstimate float64
	// logSDTraces has, for each noise parameter, the sum over the observations of the derivative of the log equivalent sd.
	// completeInformation is the row-major information on the noise parameters given X.
	logSDTraces, completeInformation []float64
	// modes holds each unit's mode in u, as a warm start. It is nil unless the model is costly.
	modes model.Block
}

const (
	// Below maxPlainCondition, rounding error needs no care. Above maxCondition no formula is accurate.
	maxPlainCondition, maxCondition = 1e6, 1e13
	illConditionedMessage           = "a noise under a millionth of the signal is past the limit of floating-point arithmetic here; one of 1e-5 times the signal gives the same estimate"
)

var errIllConditioned = errors.New(illConditionedMessage)

// laplaceSums is one part's accumulators for computeLaplace, as views of a flat slice.
type laplaceSums struct {
	value, condition      *float64
	gradient, logSDTraces []float64
	information           *mat.SymDense
	// gaussian is the complete-data information on the noise parameters of the equivalent Gaussian noise, and complete
	// that of the true noise.
	gaussian, complete []float64
}

func (est *estimator) countLaplaceSums() int {
	n, m := est.parameterCount(), est.noiseCount
	return 2 + n + m + n*n + 2*m*m
}

func (est *estimator) viewLaplaceSums(sums []float64) laplaceSums {
	n, m := est.parameterCount(), est.noiseCount
	take := func(count int) (part []float64) {
		part, sums = sums[:count:count], sums[count:]
		return part
	}
	return laplaceSums{&take(1)[0], &take(1)[0], take(n), take(m), mat.NewSymDense(n, take(n*n)), take(m * m), take(m * m)}
}

// computeLaplace returns the approximation at theta. The mode searches start from warmStart, which may be nil.
func (est *estimator) computeLaplace(theta *parameters, warmStart model.Block) (l laplaceApproximation, err error) {
	if est.isCostly {
		l.modes = model.NewBlock(est.p, len(est.Units))
	}
	flat, err := est.sumOverBatches(1, est.countLaplaceSums(), func(w *worker, b *batch, flat []float64) error {
		current, err := w.runBatchedLevenbergMarquardt(b, theta, w.loadStart(b, theta, warmStart))
		if err != nil {
			return err
		}
		sums := est.viewLaplaceSums(flat)
		*sums.value += w.sumLaplaceValues(current)
		*sums.condition += w.sumConditionEstimates(current)
		if l.modes != nil {
			for i, u := range w.multiplyAdd(theta.mean, theta.factor, current.z).cells {
				copy(l.modes[i][b.first:], u)
			}
		}
		return w.addScores(b, theta, current, sums)
	})
	if err != nil {
		return l, err
	}
	sums := est.viewLaplaceSums(flat)
	l.value, l.gradient, l.information, l.conditionEstimate = *sums.value, sums.gradient, sums.information, *sums.condition/float64(len(est.Units))
	if l.logSDTraces, l.completeInformation = sums.logSDTraces, sums.complete; !vec.Finite(flat) {
		l.value = math.Inf(-1)
	} else if n, m := est.parameterCount(), est.noiseCount; m > 0 {
		// A parameter such as a Student dof has information beyond its effect on the equivalent sd.
		vec.Sub(sums.gaussian, sums.complete, sums.gaussian)
		addPositivePart(l.information.SliceSym(n-m, n).(*mat.SymDense), mat.NewSymDense(m, sums.gaussian))
	}
	return l, nil
}

// sumConditionEstimates returns the sum over the lanes of the conditionEstimate of each.
func (w *worker) sumConditionEstimates(mode conditionalMode) (sum float64) {
	ratio := w.allocColumn()
	for i := range w.est.r {
		for j := range i {
			vec.Div(ratio, mode.root.at(i, j), mode.root.at(i, i))
			sum += vec.Dot(ratio, ratio)
		}
	}
	return sum
}

func addToEntry(a *mat.SymDense, i, j int, x float64) { a.SetSym(i, j, a.At(i, j)+x) }

// addScores accumulates a batch's terms of the Laplace gradient and expected information.
func (w *worker) addScores(b *batch, theta *parameters, current conditionalMode, sums laplaceSums) error {
	est, gradient, information := w.est, sums.gradient, sums.information
	complement, gain := w.computeGain(theta, current)
	if err := w.addNoiseScores(b, theta, current, complement, sums); err != nil {
		return err
	}
	score := w.multiply(complement, current.score)
	score.addProduct(gain, current.z)
	meanGradient, meanInformation := score, w.computeMeanInformation(current, complement, gain)
	if est.mayScaleHeldInput() {
		logDetGradient, err := w.computeLogDetGradient(b, theta, current, w.computeCovarianceRoot(theta, current))
		if err != nil {
			return err
		}
		logDetGradient.multiplyScalar(-1)
		meanGradient = w.multiplyAdd(score, complement, logDetGradient)
	}
	for a, i := range est.meanIndices {
		gradient[a] += vec.Sum(meanGradient.cells[i])
		for b, j := range est.meanIndices[:a+1] {
			addToEntry(information, a, b, vec.Sum(meanInformation.at(i, j)))
		}
	}
	first := len(est.meanIndices)
	for a, d := range est.covParameters {
		for _, e := range d.cov {
			gradient[first+a] += e.weight * (vec.Dot(score.cells[e.row], score.cells[e.col]) - vec.Sum(meanInformation.at(e.row, e.col))) / 2
			for b, other := range est.covParameters[:a+1] {
				for _, f := range other.cov {
					addToEntry(information, first+a, first+b, e.weight*f.weight*vec.Dot(meanInformation.at(e.col, f.row), meanInformation.at(f.col, e.row))/2)
				}
			}
		}
	}
	return nil
}

// mayScaleHeldInput reports whether an estimated unknown may act as the scale of a random input whose sd is held, as the
// shape parameters of a family do. The log determinant then supplies half of the gradient in that unknown.
func (est *estimator) mayScaleHeldInput() bool {
	return len(est.freeSDZ) < est.r && est.hasEstimatedFixedEffects() && !est.isLinearGaussian()
}

// addNoiseScores is the part of addScores for the noise parameters.
func (w *worker) addNoiseScores(b *batch, theta *parameters, current conditionalMode, complement batchedMatrix, sums laplaceSums) error {
	est := w.est
	sensitivities, err := w.computeNoiseSensitivities(b, theta, current)
	if sensitivities == nil {
		return err
	}
	n, first := est.parameterCount(), est.parameterCount()-est.noiseCount
	covRoot := w.computeCovarianceRoot(theta, current)
	w.addNoiseInformation(b, sensitivities, covRoot, sums.information.SliceSym(first, n).(*mat.SymDense))
	w.addCompleteNoiseInformation(b, theta.noise, sums.complete)
	for a, s := range sensitivities {
		top := w.top
		sums.gradient[first+a] += vec.Sum(current.noiseScore.cells[a]) + vec.Sum(w.computeTrace(covRoot, s.information))
		sums.logSDTraces[a] += sumCells(s.logSD)
		for c, other := range sensitivities {
			sums.gaussian[a*est.noiseCount+c] += 2 * sumCellProducts(s.logSD, other.logSD)
		}
		noiseTerm := w.computeNoiseSandwich(s, complement)
		for c, d := range est.covParameters {
			addToEntry(sums.information, first+a, len(est.meanIndices)+c, sumAlongDirection(d.cov, noiseTerm))
		}
		w.top = top
	}
	return nil
}

// computeMeanInformation returns H' V^-1 H as a sum of squares, where V = H Gamma H' + Sigma.
func (w *worker) computeMeanInformation(current conditionalMode, complement, gain batchedMatrix) batchedMatrix {
	information := w.multiply(w.multiply(complement, current.information), complement.transpose())
	information.addProduct(gain, gain.transpose())
	return information
}

// computeNoiseSandwich returns H' V^-1 S V^-1 H, where S is half the derivative of Sigma in a noise parameter.
func (w *worker) computeNoiseSandwich(s noiseSensitivity, complement batchedMatrix) batchedMatrix {
	return w.multiply(w.multiply(complement, s.information), complement.transpose())
}

// factorPseudoInverse returns P such that P P' is the pseudo-inverse of the information on parameters lo to hi-1.
// Directions in the null space get zero columns.
func (l laplaceApproximation) factorPseudoInverse(lo, hi int) *mat.Dense {
	return optimize.FactorPseudoInverse(l.information.SliceSym(lo, hi))
}

// computeScoringStep returns the Fisher scoring step for parameters lo to hi-1, and twice its predicted gain.
func (l laplaceApproximation) computeScoringStep(lo, hi int) (step []float64, gain float64) {
	if lo == hi {
		return nil, 0
	}
	return optimize.ComputeGaussNewtonStep(l.information.SliceSym(lo, hi), l.gradient[lo:hi])
}

func multiplyVector(a mat.Matrix, x []float64) []float64 {
	var product mat.VecDense
	product.MulVec(a, mat.NewVecDense(len(x), x))
	return product.RawVector().Data
}

// computeParameterScales returns an approximate conditional standard error for each parameter. A covariance parameter
// gets that of its input's mean, which does not vanish with the variance.
func (est *estimator) computeParameterScales(theta *parameters, l laplaceApproximation) []float64 {
	scales, inputScales := make([]float64, est.parameterCount()), make([]float64, est.p)
	means, covValues, noises := est.splitParameters(scales)
	for a, i := range est.meanIndices {
		for _, x := range []float64{1 / math.Sqrt(l.information.At(a, a)), theta.sd(i), est.SD[i], math.Abs(theta.values[i]), 1} {
			if means[a] = x; x > 0 && num.IsFinite(x) {
				break
			}
		}
		if est.isBounded(a) {
			means[a] = min(means[a], 1)
		}
		inputScales[i] = means[a]
	}
	for a, d := range est.covParameters {
		for _, e := range d.cov {
			// The information on a variance is half the sum over the units of the squared information on the mean.
			if i := len(means) + a; e.row == e.col && !slices.Contains(est.meanIndices, e.row) {
				count := float64(len(est.Units) * len(d.cov))
				if inputScales[e.row] = math.Pow(2*count*l.information.At(i, i), -0.25) * math.Sqrt(e.weight*float64(len(d.cov))); !num.IsFinite(inputScales[e.row]) {
					inputScales[e.row] = est.SD[e.row]
				}
			}
		}
	}
	for a, d := range est.covParameters {
		for _, e := range d.factor {
			covValues[a] = math.Hypot(covValues[a], e.weight/inputScales[e.row])
		}
		if covValues[a] = 1 / covValues[a]; d.isRelative {
			covValues[a] = 1 / math.Sqrt(float64(len(est.Units)))
		}
	}
	for k := range noises {
		i := len(scales) - est.noiseCount + k
		noises[k] = 1 / math.Sqrt(max(1, l.information.At(i, i)))
	}
	return scales
}

// floorSDs returns a copy of theta in which each sd is at least minScales times its scale. The likelihood is stationary
// at an sd of 0, so no search can start there.
func (est *estimator) floorSDs(theta *parameters, scales []float64, minScales float64) *parameters {
	x := est.toVector(theta)
	for a, d := range est.covParameters {
		if i := len(est.meanIndices) + a; est.isDiagonal(d) {
			x[i] = math.Copysign(max(math.Abs(x[i]), minScales*scales[i]), x[i])
		}
	}
	return est.fromVector(x)
}
