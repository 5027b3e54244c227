package dist

import (
	"math"
	"strconv"

	"github.com/wellposed/wellposed/stdlib/internal/vec"
)

// Point is a degenerate distribution: an input fixed at Value or, if Unknown, to be estimated with Value as the initial guess.
type Point struct {
	Value   float64
	Unknown bool
	// By names the data column for each of whose values an unknown noise parameter has its own estimate.
	By string
	// Lo and Hi bound the estimate if IsBounded is set. Either may be infinite.
	IsBounded bool
	Lo, Hi    float64
}

// Range returns the values that an estimate of the point may take.
func (p Point) Range() Range {
	if p.IsBounded {
		return Range{p.Lo, p.Hi}
	}
	return RealRange()
}

func (p Point) String() string {
	text := formatDistribution("%s", p.Value)
	if !p.Unknown {
		return text
	}
	if lo := p.Range().Lo; !math.IsInf(lo, 0) {
		text += formatDistribution(", lo=%s", lo)
	}
	if hi := p.Range().Hi; !math.IsInf(hi, 0) {
		text += formatDistribution(", hi=%s", hi)
	}
	if p.By != "" {
		text += ", by=" + strconv.Quote(p.By)
	}
	return "unknown(" + text + ")"
}

// LogPDF is the log of the mass at x.
func (p Point) LogPDF(x float64) float64 {
	switch {
	case math.IsNaN(x):
		return x
	case x == p.Value:
		return 0
	}
	return math.Inf(-1)
}

// CDF steps from 0 to 1 at Value.
func (p Point) CDF(x float64) float64 {
	switch {
	case math.IsNaN(x):
		return x
	case x < p.Value:
		return 0
	}
	return 1
}

// Score is 0.
func (Point) Score(float64) float64 { return 0 }

// Survival is 1 - CDF.
func (p Point) Survival(x float64) float64 { return 1 - p.CDF(x) }

// Quantile is Value.
func (p Point) Quantile(float64) float64 { return p.Value }

// UpperQuantile is Value.
func (p Point) UpperQuantile(float64) float64 { return p.Value }

// Mean is Value.
func (p Point) Mean() float64 { return p.Value }

// Variance is 0.
func (Point) Variance() float64 { return 0 }

// Entropy is 0, so that a joint distribution's entropy is that of its random variables.
func (Point) Entropy() float64 { return 0 }

func (p Point) computeQuantiles(dst, _ []float64) { vec.Fill(dst, p.Value) }
