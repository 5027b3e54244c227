package dist

import (
	"math"

	"github.com/wellposed/wellposed/stdlib/internal/quadrature"
	"github.com/wellposed/wellposed/stdlib/num"
)

// transformScore returns the quantile of m at Phi(z), accurate in both tails.
func transformScore(m Marginal, z float64) float64 {
	link := LinkOf(m)
	return link.At(link.Mean + link.SD*z)
}

// computeNormalScore inverts transformScore. m must not be a Point.
func computeNormalScore(m Marginal, x float64) float64 {
	link := LinkOf(m)
	return (link.Invert(x) - link.Mean) / link.SD
}

// computeExpectation returns E[f(X)] for X ~ m, by adaptive quadrature over the normal score of X. It is infinite if
// the integral diverges. A mixture is integrated by component, because its quantile function is steep between modes.
func computeExpectation(m Marginal, f func(x float64) float64) (sum float64) {
	if point, ok := m.(Point); ok {
		return f(point.Value)
	}
	if weights, components := Components(m); len(components) > 1 {
		for i, component := range components {
			sum += weights[i] * computeExpectation(component, f)
		}
		return sum
	}
	return integrateOverScore(m, func(_, x float64) float64 { return f(x) })
}

// integrateOverScore returns E[f(Z, X)], where X ~ m and Z is the normal score of X.
func integrateOverScore(m Marginal, f func(z, x float64) float64) float64 {
	lo, hi := m.Quantile(0), m.Quantile(1)
	return quadrature.IntegrateNormal(func(z float64) float64 {
		x := transformScore(m, z)
		y := f(z, x)
		if !num.IsFinite(y) && ((x == lo || x == hi) && num.IsFinite(x) || math.Abs(z) > quadrature.NormalTailStart) {
			return 0 // x was rounded to a bound of the support, or overflowed
		}
		return y
	})
}
