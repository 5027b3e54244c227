package invert

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
)

// degreesOfFreedom approximates an estimated variance by the mean square of count values, of which estimating the means
// absorbs the fraction leverage. count is +Inf for a known variance.
type degreesOfFreedom struct{ count, leverage float64 }

func (f degreesOfFreedom) residualDof() float64 { return max(f.count*(1-f.leverage), min(1, f.count)) }

// biasFactor is the factor by which maximum likelihood underestimates the variance.
func (f degreesOfFreedom) biasFactor() float64 {
	if math.IsInf(f.count, 1) {
		return 1
	}
	return 1 + f.count*f.leverage/f.residualDof()
}

// criticalValue is the half width of a 95% Student interval, in standard errors.
func (f degreesOfFreedom) criticalValue() float64 {
	if math.IsInf(f.count, 1) {
		return dist.Z95
	}
	return dist.StudentQuantile975(f.residualDof()) * math.Sqrt(f.biasFactor())
}

// sampleStudentScale maps a uniform draw to the factor that turns a normal error into a Student one. It uses at least 3
// degrees of freedom, so that the variance is finite.
func (f degreesOfFreedom) sampleStudentScale(uniform float64) float64 {
	if math.IsInf(f.count, 1) {
		return 1
	}
	dof := max(f.residualDof(), 3)
	return math.Sqrt(f.biasFactor() * dof / distuv.ChiSquared{K: dof}.Quantile(1-uniform))
}

func newDegreesOfFreedom(count, leverage float64) degreesOfFreedom {
	if !(count > 0 && count < 1e12) {
		return degreesOfFreedom{count: math.Inf(1)}
	}
	return degreesOfFreedom{count, min(max(leverage, 0), 1)}
}

// computeDegreesOfFreedom returns Satterthwaite's degrees of freedom for each parameter (for a mean, those of its squared
// standard error), for the model linearized at each unit's mode. They count only the observations that inform it.
func (est *estimator) computeDegreesOfFreedom(theta *parameters, l laplaceApproximation) ([]degreesOfFreedom, error) {
	m, n := len(est.meanIndices), est.parameterCount()
	all, cov := slices.Repeat([]degreesOfFreedom{{count: math.Inf(1)}}, n), mat.NewDense(est.p, est.p, nil)
	if m == n {
		return all, nil
	}
	if m > 0 {
		root := l.factorPseudoInverse(0, m)
		for a, i := range est.meanIndices {
			for b, j := range est.meanIndices {
				cov.Set(i, j, vec.Dot(root.RawRowView(a), root.RawRowView(b)))
			}
		}
	}
	meanCov := wrapMatrix(est.p, est.p, model.BroadcastPoint(cov.RawMatrix().Data))
	sums, err := est.sumOverBatches(1, (2+m)*(n-m), func(w *worker, b *batch, sums []float64) error {
		current, err := w.runBatchedLevenbergMarquardt(b, theta, w.loadStart(b, theta, l.modes))
		if err != nil {
			return err
		}
		return w.addLeverage(b, theta, current, meanCov, sums)
	})
	if err != nil {
		return nil, err
	}
	traces, leverages, root := sums[:n-m], sums[n-m:2*(n-m)], l.factorPseudoInverse(m, n)
	vec.Axpy(traces[len(est.covParameters):], 2, l.logSDTraces)
	for a := range traces {
		all[m+a] = newDegreesOfFreedom(traces[a]*traces[a]/l.information.At(m+a, m+a)/2, leverages[a]/traces[a])
	}
	bias := multiplyVector(root.T(), leverages)
	for a, i := range est.meanIndices {
		derivative := multiplyVector(root.T(), sums[(2+a)*(n-m):(3+a)*(n-m)])
		vec.Affine(derivative, derivative, 1/cov.At(i, i), 0)
		all[a] = newDegreesOfFreedom(2/vec.Dot(derivative, derivative), vec.Dot(derivative, bias)/2)
	}
	return all, nil
}

// addLeverage accumulates rows of sums with one entry per covariance or noise parameter, whose derivative of the
// observations' covariance V is E: tr(V^-1 E), the part of it absorbed by the means, and the derivative of each mean's
// variance. cov is the covariance of the means. A noise parameter's trace omits twice its logSDTraces.
func (w *worker) addLeverage(b *batch, theta *parameters, current conditionalMode, cov batchedMatrix, sums []float64) error {
	est := w.est
	width := len(est.covParameters) + est.noiseCount
	complement, gain := w.computeGain(theta, current)
	information := w.computeMeanInformation(current, complement, gain)
	influence := w.multiply(cov, information)
	leverage := w.multiply(information, influence)
	for a, d := range est.covParameters {
		sums[a] += sumAlongDirection(d.cov, information)
		sums[width+a] += sumAlongDirection(d.cov, leverage)
		for b, i := range est.meanIndices {
			for _, e := range d.cov {
				sums[(2+b)*width+a] += e.weight * vec.Dot(influence.at(i, e.row), influence.at(i, e.col))
			}
		}
	}
	sensitivities, err := w.computeNoiseSensitivities(b, theta, current)
	for k, s := range sensitivities {
		a, top := len(est.covParameters)+k, w.top
		sums[a] -= 2 * vec.Sum(w.computeTrace(w.computeCovarianceRoot(theta, current), s.information))
		leverage := w.multiply(cov, w.computeNoiseSandwich(s, complement))
		change := w.multiply(leverage, cov)
		for b, i := range est.meanIndices {
			sums[width+a] += 2 * vec.Sum(leverage.at(i, i))
			sums[(2+b)*width+a] += 2 * vec.Sum(change.at(i, i))
		}
		w.top = top
	}
	return err
}
