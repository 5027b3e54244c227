package dist

import (
	"fmt"
	"math"

	"github.com/wellposed/wellposed/stdlib/internal/linalg"
	"github.com/wellposed/wellposed/stdlib/internal/quadrature"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/parallel"
	"github.com/wellposed/wellposed/stdlib/report"
)

// KL returns the Kullback-Leibler divergence E_a[ln a - ln b], in nats. Variables are matched by name if both
// distributions have names. It uses a closed form for normal and lognormal marginals, and quadrature otherwise. It is
// infinite if the support of a is not contained in that of b.
func KL(a, b *Law) (float64, error) {
	if a.Dim() != b.Dim() {
		return 0, fmt.Errorf("the first distribution has %s, but the second has %d", report.FormatCount(a.Dim(), "variable"), b.Dim())
	}
	b, err := b.Arrange(parallel.Pool{}, model.Signature{Name: "the first distribution", Inputs: a.Labels(), Positional: a.names == nil})
	if err != nil {
		return 0, err
	}
	var sum float64
	for j, marginal := range a.marginals {
		sum += computeMarginalKL(marginal, b.marginals[j])
	}
	if a.factor != nil {
		sum -= linalg.LogDet(a.factor) / 2
	}
	if b.factor != nil && num.IsFinite(sum) {
		cross, err := computeCopulaCrossEntropy(a, b)
		if sum += cross; err != nil {
			return 0, err
		}
	}
	return max(sum, 0), nil
}

// computeScoreMoments returns the mean and standard deviation of b's normal score under a. ok reports whether that
// score is normally distributed, which the results require.
func computeScoreMoments(a, b Marginal) (mean, sd float64, ok bool) {
	from, to := LinkOf(a), LinkOf(b)
	return (from.Mean - to.Mean) / to.SD, from.SD / to.SD, from.Exp == to.Exp && from.Base == to.Base
}

func computeMarginalKL(a, b Marginal) float64 {
	_, aIsPoint := a.(Point)
	_, bIsPoint := b.(Point)
	if aIsPoint != bIsPoint || a.Quantile(0) < b.Quantile(0) || a.Quantile(1) > b.Quantile(1) {
		return math.Inf(1)
	}
	if aIsPoint {
		return 0
	}
	if mean, sd, ok := computeScoreMoments(a, b); ok {
		return (mean*mean+(sd-1)*(sd+1))/2 - math.Log(sd)
	}
	return computeExpectation(a, func(x float64) float64 { return a.LogPDF(x) - b.LogPDF(x) })
}

// computeCopulaCrossEntropy returns -E_a[ln c], where c is the density of b's Gaussian copula. ln c is quadratic in b's
// normal scores, so only their first and second moments under a are needed.
func computeCopulaCrossEntropy(a, b *Law) (float64, error) {
	n := a.Dim()
	precision, err := linalg.SolveCholesky(parallel.Pool{}, b.factor, linalg.Identity(n))
	if err != nil {
		return 0, err
	}
	sum, means, expansions := linalg.LogDet(b.factor), make([]float64, n), make([]quadrature.HermiteSeries, n)
	for _, i := range a.Random() {
		mean, sd, isNormal := computeScoreMoments(a.marginals[i], b.marginals[i])
		secondMoment := mean*mean + sd*sd
		if expansions[i] = (quadrature.HermiteSeries{sd}); !isNormal {
			score := func(x float64) float64 { return computeNormalScore(b.marginals[i], x) }
			mean, secondMoment = computeExpectation(a.marginals[i], score), computeExpectation(a.marginals[i], func(x float64) float64 { return math.Pow(score(x), 2) })
			expansions[i] = quadrature.ExpandHermite(func(z float64) float64 { return score(transformScore(a.marginals[i], z)) })
		}
		means[i] = mean
		sum += (precision.At(i, i) - 1) * secondMoment
		for j, other := range expansions[:i] {
			crossMoment := mean * means[j]
			if a.corr != nil {
				crossMoment += expansions[i].Covariance(other, a.corr.At(i, j))
			}
			sum += 2 * precision.At(i, j) * crossMoment
		}
	}
	return sum / 2, nil
}
