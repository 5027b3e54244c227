// Package dist provides probability distributions: univariate marginals, coupled by a Gaussian copula.
package dist

import (
	"fmt"
	"math"

	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/report"
)

// Marginal is a univariate distribution. It is immutable, and String formats it in the script syntax.
type Marginal interface {
	fmt.Stringer
	// LogPDF is -Inf outside the support.
	LogPDF(x float64) float64
	// Score is the derivative of LogPDF.
	Score(x float64) float64
	CDF(x float64) float64
	// Survival is 1 - CDF, accurate in the upper tail.
	Survival(x float64) float64
	// Quantile inverts CDF on [0, 1]; Quantile(0) and Quantile(1) are the bounds of the support.
	Quantile(p float64) float64
	// UpperQuantile inverts Survival.
	UpperQuantile(q float64) float64
	Mean() float64
	Variance() float64
	Entropy() float64
}

// blockQuantiler is a Marginal with a vectorized quantile function.
type blockQuantiler interface {
	computeQuantiles(dst, p []float64)
}

// Quantiles sets dst to the quantiles of m at p.
func Quantiles(m Marginal, dst, p []float64) {
	if fast, ok := m.(blockQuantiler); ok {
		fast.computeQuantiles(dst, p)
		return
	}
	for i := range dst {
		dst[i] = m.Quantile(p[i])
	}
}

// Phi is the standard normal distribution function.
func Phi(z float64) float64 { return math.Erfc(-z/math.Sqrt2) / 2 }

// PhiInverse is the standard normal quantile.
func PhiInverse(p float64) float64 {
	z := [1]float64{p}
	vec.NormalQuantile(z[:], z[:])
	return z[0]
}

func checkFinite(name string, x float64) error {
	if !num.IsFinite(x) {
		return fmt.Errorf("%s is %s; it must be finite", name, report.FormatNumber(x))
	}
	return nil
}

func checkPositive(name string, x float64) error {
	if !(x > 0) {
		return fmt.Errorf("%s is %s; it must be positive", name, report.FormatDigits(x, 7))
	}
	return checkFinite(name, x)
}

// formatDistribution substitutes each parameter, to 7 significant digits, for a %s in format.
func formatDistribution(format string, parameters ...float64) string {
	formatted := make([]any, len(parameters))
	for i, x := range parameters {
		formatted[i] = report.FormatDigits(x, 7)
	}
	return fmt.Sprintf(format, formatted...)
}
