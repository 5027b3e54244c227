package quadrature

import (
	"math"

	"github.com/wellposed/wellposed/stdlib/num"
)

// HermiteSeries holds the coefficients of a function of a standard normal variable in the orthonormal Hermite
// polynomials of degrees 1, 2 and so on. The constant term is omitted.
type HermiteSeries []float64

// ExpandHermite returns the first 100 coefficients of f. It uses the trapezoidal rule on [-12, 12], which is more
// accurate than Gauss-Hermite quadrature where f has a kink. Non-finite values of f are skipped.
func ExpandHermite(f func(z float64) float64) HermiteSeries {
	const termCount, stepCount, step = 100, 1200, 0.01
	var sqrt [termCount + 2]float64
	for k := range sqrt {
		sqrt[k] = math.Sqrt(float64(k))
	}
	series, offset := make(HermiteSeries, termCount), f(0)
	for i := -stepCount; i <= stepCount; i++ {
		z := float64(i) * step
		weighted := (f(z) - offset) * standardNormalPDF(z) * step
		if !num.IsFinite(weighted) {
			continue
		}
		previous, current := 1.0, z
		for k := range series {
			series[k] += weighted * current
			previous, current = current, (z*current-sqrt[k+1]*previous)/sqrt[k+2]
		}
	}
	return series
}

// Covariance returns Cov(f(U), g(V)) by Mehler's formula, where s and other expand f and g, and U and V are standard
// normal with correlation rho.
func (s HermiteSeries) Covariance(other HermiteSeries, rho float64) (sum float64) {
	for k := min(len(s), len(other)) - 1; k >= 0; k-- {
		sum = (sum + s[k]*other[k]) * rho
	}
	return sum
}
