package invert

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/linalg"
	"github.com/wellposed/wellposed/stdlib/internal/optimize"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/parallel"
)

// runFisherScoring maximizes the Laplace approximation by Fisher scoring, which can cross many orders of magnitude in a
// step. If meansOnly is true, the variances are fixed.
func (est *estimator) runFisherScoring(from *parameters, meansOnly bool) (initialEstimate, error) {
	const maxRounds = 100
	// The error of the approximation, and so the smallest useful gain, grows with the number of units.
	tolerance := 2e-3 * max(1, float64(len(est.Units))/20)
	if est.isCostly && !est.usesLaplace {
		tolerance *= 25 // the search on the true likelihood that follows crosses such a gap without further evaluations
	}
	l, err := est.computeLaplace(from, nil)
	current := initialEstimate{from, l}
	for round := 0; err == nil && num.IsFinite(current.value) && round < maxRounds; round++ {
		before := current.value
		est.checkpoint.record(current.theta, current.value, false)
		if step, gain := est.computeMeanStep(current.laplaceApproximation); gain > tolerance {
			err = est.searchLine(&current, gain > 200*tolerance, func(theta *parameters, length float64) bool {
				for a, i := range est.meanIndices {
					theta.values[i] += length * step[a]
				}
				return true
			})
		}
		if step, gain := current.computeScoringStep(len(est.meanIndices), est.parameterCount()); gain > tolerance && err == nil && !meansOnly {
			err = est.searchLine(&current, false, func(theta *parameters, length float64) bool { return est.stepVariances(theta, step, length) })
		}
		if current.value-before < tolerance {
			break
		}
	}
	return current, err
}

// regularizeMeanInformation returns the information on the means. That on a bounded quantity vanishes near its bound, so
// it is floored, and there loses its correlations with the rest.
func (est *estimator) regularizeMeanInformation(l laplaceApproximation) *mat.SymDense {
	information := mat.NewSymDense(len(est.meanIndices), nil)
	information.CopySym(l.information)
	for a := range est.meanIndices {
		if est.isBounded(a) {
			addToEntry(information, a, a, 0.1)
		}
	}
	return information
}

// computeMeanStep returns the scoring step for the means, and twice its predicted gain. The step is shortened until no
// bounded quantity's unconstrained value moves by more than maxBoundedStep, since its link is far from linear beyond that.
func (est *estimator) computeMeanStep(l laplaceApproximation) (step []float64, gain float64) {
	const maxBoundedStep = 2
	if len(est.meanIndices) == 0 {
		return nil, 0
	}
	step, gain = optimize.ComputeGaussNewtonStep(est.regularizeMeanInformation(l), l.gradient[:len(est.meanIndices)])
	for a, x := range step {
		if est.isBounded(a) && math.Abs(step[a]) > maxBoundedStep {
			vec.Affine(step, step, maxBoundedStep/math.Abs(x), 0)
		}
	}
	return step, gain
}

// searchLine backtracks along move until the likelihood increases. A large predicted gain (isGainLarge) allows more steps.
func (est *estimator) searchLine(current *initialEstimate, isGainLarge bool, move func(theta *parameters, length float64) bool) error {
	tries := 4
	if isGainLarge {
		tries = 24
	}
	for length := 1.0; tries > 0; length, tries = length/4, tries-1 {
		theta := est.cloneParameters(current.theta)
		if !move(theta, length) {
			continue
		}
		l, err := est.computeLaplace(theta, current.modes)
		if err != nil {
			return err
		}
		if l.value > current.value {
			*current = initialEstimate{theta, l}
			break
		}
	}
	return nil
}

// stepVariances applies a scoring step multiplicatively, as a factor on each variance raised to the power length, which
// keeps the variances positive.
func (est *estimator) stepVariances(theta *parameters, step []float64, length float64) bool {
	stepNoise(theta, step[len(est.covParameters):], length)
	n := len(est.estimatedZ)
	if n == 0 {
		return true
	}
	scratch := &arena{width: 1}
	change := est.whitenCovarianceStep(scratch, theta, step)
	relative := mat.NewSymDense(n, slices.Concat(change.cells...))
	values, vectors, err := linalg.Eigen(parallel.Pool{}, relative)
	if err != nil {
		return false
	}
	for i := range n {
		for j := range n {
			change.at(i, j)[0] = 0
			for k, value := range values {
				change.at(i, j)[0] += vectors.At(i, k) * math.Pow(boundVarianceFactor(1+value), length) * vectors.At(j, k)
			}
		}
	}
	return est.projectCovariance(scratch, theta, change)
}

// whitenCovarianceStep returns L^-1 E L^-T, where E is the change of the covariance under step.
func (est *estimator) whitenCovarianceStep(scratch *arena, theta *parameters, step []float64) batchedMatrix {
	blockIndex := make([]int, est.p)
	for m, a := range est.estimatedZ {
		blockIndex[est.Random[a]] = m
	}
	change, factor := scratch.allocZeros(len(est.estimatedZ), len(est.estimatedZ)), est.extractFactorBlock(scratch, theta)
	for a, d := range est.covParameters {
		for _, e := range d.cov {
			change.at(blockIndex[e.row], blockIndex[e.col])[0] += step[a] * e.weight
		}
	}
	scratch.solveLower(factor, change)
	scratch.solveLower(factor, change.transpose())
	return change
}
