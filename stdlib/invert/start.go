package invert

import (
	"cmp"
	"errors"
	"math"
	"slices"

	"github.com/wellposed/wellposed/stdlib/internal/optimize"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/problem"
	"github.com/wellposed/wellposed/stdlib/stream"
	"github.com/wellposed/wellposed/stdlib/table"
)

// initialEstimate is a local maximum of the Laplace approximation.
type initialEstimate struct {
	theta *parameters
	laplaceApproximation
}

func isMoreLikely(a, b initialEstimate) bool { return a.value > b.value }

// newStart returns the problem's parameters, with any estimated one that is near an end of a finite range moved inside,
// where the likelihood depends on its unconstrained value.
func (est *estimator) newStart() *parameters {
	const maxLogit = 4
	theta := est.newParameters()
	for _, i := range est.meanIndices {
		if est.Ranges[i].IsFinite() {
			theta.values[i] = min(max(theta.values[i], -maxLogit), maxLogit)
		}
	}
	return theta
}

// minStartSD is the smallest sd, in parameter scales, from which a search starts.
const minStartSD = 0.3

// floorInitialSDs returns the parameters of p with each sd at least minScales times its scale.
func (est *estimator) floorInitialSDs(p initialEstimate, minScales float64) *parameters {
	return est.floorSDs(p.theta, est.computeParameterScales(p.theta, p.laplaceApproximation), minScales)
}

// perturbMeans returns a copy of from with each estimated mean perturbed by normal noise of multiplier times its input's sd.
func (est *estimator) perturbMeans(from *parameters, multiplier float64, seed stream.Seed) *parameters {
	means, sds := table.Gather(from.values, est.meanIndices), table.Gather(est.SD, est.meanIndices)
	theta := est.cloneParameters(from)
	for a, mean := range optimize.GenerateNormalStart(means, sds, multiplier, seed.Rand()) {
		theta.values[est.meanIndices[a]] = mean
	}
	return theta
}

// findInitialEstimates returns the distinct local maxima of the Laplace approximation that may be the global maximum.
// For large data the multistart runs on a random subset of the units.
func (est *estimator) findInitialEstimates(from *parameters, seed stream.Seed) ([]initialEstimate, error) {
	const subsetSize = 1024
	if len(est.Units) <= 2*subsetSize {
		return est.runMultistart(from, seed)
	}
	chosen := seed.Split(-1).Rand().Perm(len(est.Units))[:subsetSize]
	slices.Sort(chosen)
	subset := est.withProblem(func(p *problem.Problem) { p.Units = table.Gather(est.Units, chosen) })
	results, err := subset.runMultistart(from, seed)
	for i := 0; err == nil && i < len(results); i++ {
		// A variance that is 0 in the subset may be positive in the full data.
		results[i], err = est.runFisherScoring(subset.floorInitialSDs(results[i], minStartSD), false)
	}
	if results = slices.DeleteFunc(results, func(result initialEstimate) bool { return !num.IsFinite(result.value) }); err == nil && len(results) == 0 {
		return est.runMultistart(from, seed)
	}
	return results, err
}

// runMultistart runs Fisher scoring from the given start and those of generateStarts, and returns up to maxKept distinct optima. The
// optimum in the basin of the given start comes first if it is relevant; the others follow in order of likelihood.
func (est *estimator) runMultistart(from *parameters, seed stream.Seed) ([]initialEstimate, error) {
	const maxKept, baseDeficit = 3, 8
	from, err := est.shrinkIllConditionedStart(from)
	if err != nil {
		return nil, err
	}
	first, err := est.runFisherScoring(from, false)
	if err != nil {
		return nil, err
	}
	starts, err := est.generateStarts(from, first, seed)
	if err != nil {
		return nil, err
	}
	// The error of the Laplace approximation grows with the number of units.
	maxDeficit := baseDeficit + float64(len(est.Units))/50
	var known []initialEstimate
	if num.IsFinite(first.value) {
		known = append(known, first)
	}
	optima, err := optimize.Multistart[*parameters, initialEstimate]{
		Pool: est.workerPool,
		Search: func(_ int, start *parameters, _ []initialEstimate) (initialEstimate, bool, error) {
			result, err := est.runFisherScoring(start, false)
			if err == nil && isMoreLikely(result, first) && est.isSameOptimum(first, result) {
				first = result
			}
			return result, num.IsFinite(result.value), err
		},
		IsBetter:   isMoreLikely,
		IsSame:     est.isSameOptimum,
		IsRelevant: func(other, best initialEstimate) bool { return other.value > best.value-maxDeficit },
	}.Run(starts, known...)
	results := optima.Kept
	switch {
	case err != nil:
		return nil, err
	case len(results) == 0 && !(first.conditionEstimate < maxCondition):
		return nil, errIllConditioned
	case len(results) == 0:
		return nil, errNoStart
	case first.value > results[0].value-maxDeficit:
		results = slices.DeleteFunc(results, func(result initialEstimate) bool { return result.theta == first.theta })
		results = slices.Insert(results, 0, first)
	}
	return results[:min(len(results), maxKept)], nil
}

// shrinkIllConditionedStart scales down a starting covariance whose ratio to the noise is too large for floating-point
// arithmetic, as when one of the two was given in other units.
func (est *estimator) shrinkIllConditionedStart(from *parameters) (*parameters, error) {
	const maxTries, maxStartCondition = 20, 1e10
	theta := est.cloneParameters(from)
	for try := 0; try < maxTries && len(est.freeSDZ) > 0 && est.r > 1 && !est.isCostly; try++ {
		if l, err := est.computeLaplace(theta, nil); err != nil || l.conditionEstimate < maxStartCondition {
			return theta, err
		}
		est.scaleFactor(theta, 1e-4)
	}
	return from, nil
}

// freezeNoiseAtObservations returns the estimator with prediction-dependent noise evaluated at the observations. That is
// biased, but gives a good start: the true likelihood is almost flat where the prediction is far too large, and has a
// pole where it changes sign.
func (est *estimator) freezeNoiseAtObservations() *estimator {
	frozen := est.withModel(est.g, est.d)
	for _, observations := range est.Observed {
		sizes, sd := make([]float64, len(observations)), estimateSDFromRange(observations)
		for row, x := range observations {
			sizes[row] = cmp.Or(x, sd, 1)
		}
		frozen.frozenPredictions = append(frozen.frozenPredictions, sizes)
	}
	return frozen
}

// selectBestInitial returns the estimate nearest the problem's distribution among those within 1 of the highest
// log-likelihood, and another of them if it is in a different basin.
func (est *estimator) selectBestInitial(initials []initialEstimate) (best initialEstimate, alternative *fit) {
	top := slices.MaxFunc(initials, func(a, b initialEstimate) int { return cmp.Compare(a.value, b.value) }).value
	high := slices.DeleteFunc(slices.Clone(initials), func(p initialEstimate) bool { return p.value < top-1 })
	slices.SortStableFunc(high, func(a, b initialEstimate) int {
		return cmp.Compare(est.computeDistanceFromStart(a.theta), est.computeDistanceFromStart(b.theta))
	})
	if far := high[len(high)-1]; est.computeMeanDistance(high[0], far) > 4*est.sameOptimumTolerance() {
		alternative = &fit{theta: far.theta, loglik: far.value}
	}
	return high[0], alternative
}

// generateStarts returns the further starts of the multistart, given the first start and its optimum.
func (est *estimator) generateStarts(from *parameters, first initialEstimate, seed stream.Seed) (starts []*parameters, err error) {
	const randomStartCount, costlyStartCount = 6, 2
	if est.g.Traits().Expensive || est.isCostly && !est.isSuspect(from, first) {
		return nil, nil
	}
	if num.IsFinite(first.value) && len(est.freeSDZ) > 0 && !est.isCostly {
		// Heteroscedastic noise can give the likelihood one mode at a small variance and another at a large one.
		narrow := est.cloneParameters(first.theta)
		est.scaleFactor(narrow, 1e-2)
		starts = append(starts, narrow, est.floorInitialSDs(first, 30*math.Sqrt(float64(len(est.Units)))))
	}
	if est.isLinearGaussian() {
		return starts, nil
	}
	if est.hasPredictionDependentNoise() {
		results, err := est.freezeNoiseAtObservations().runMultistart(from, seed.Split(randomStartCount))
		if err != nil && !errors.Is(err, errNoStart) && !errors.Is(err, errIllConditioned) {
			return nil, err
		}
		for _, result := range results {
			starts = append(starts, est.floorInitialSDs(result, 1))
		}
	}
	// The pooled fit, with one X for all the units, is the least sensitive to a poor start.
	pooled := est.cloneParameters(from)
	est.scaleFactor(pooled, 1e-4)
	result, err := est.runFisherScoring(pooled, true)
	if err != nil {
		return nil, err
	}
	pooled = est.cloneParameters(from)
	copy(pooled.means(), result.theta.means())
	starts = append(starts, pooled)
	for i := 0; i < randomStartCount && (i < costlyStartCount || !est.isCostly); i++ {
		starts = append(starts, est.perturbMeans(from, float64(2+i), seed.Split(i)))
	}
	return starts, nil
}

// isSuspect reports whether the search from the given start gives evidence that a better maximum exists: it failed, or it
// ended where the start was no guide, with a mean over maxDistance starting sds away or an sd grown by that factor.
func (est *estimator) isSuspect(from *parameters, first initialEstimate) bool {
	const maxDistance = 4
	if !num.IsFinite(first.value) {
		return true
	}
	for i := range est.p {
		scale := cmp.Or(from.sd(i), math.Abs(from.values[i])/2, math.Inf(1))
		if math.Abs(first.theta.values[i]-from.values[i]) > maxDistance*scale || first.theta.sd(i) > maxDistance*scale {
			return true
		}
	}
	return false
}

// isSameOptimum reports whether two estimates agree within sameOptimumTolerance, in the means and the covariance.
func (est *estimator) isSameOptimum(a, b initialEstimate) bool {
	if !num.IsFinite(a.value + b.value) {
		return false
	}
	_, covA, _ := est.splitParameters(est.toVector(a.theta))
	_, covB, _ := est.splitParameters(est.toVector(b.theta))
	_, scales, _ := est.splitParameters(est.computeParameterScales(a.theta, a.laplaceApproximation))
	return max(est.computeMeanDistance(a, b), optimize.ScaledDistance(covA, covB, scales)) < est.sameOptimumTolerance()
}

// sameOptimumTolerance is the distance, in standard errors, by which two searches of one basin may differ. The Laplace
// gradient does not vanish exactly at the approximation's maximum, and the offset grows with the number of units.
func (est *estimator) sameOptimumTolerance() float64 {
	return 1 + math.Sqrt(float64(len(est.Units)))/20
}

// computeMeanDistance returns the Mahalanobis distance between the means of a and b, under a's information.
func (est *estimator) computeMeanDistance(a, b initialEstimate) float64 {
	var squaredDistance float64
	for m, i := range est.meanIndices {
		for l, j := range est.meanIndices {
			squaredDistance += (a.theta.values[i] - b.theta.values[i]) * a.information.At(m, l) * (a.theta.values[j] - b.theta.values[j])
		}
	}
	return math.Sqrt(max(0, squaredDistance))
}
