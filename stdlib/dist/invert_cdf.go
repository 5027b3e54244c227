package dist

import (
	"math"

	"github.com/wellposed/wellposed/stdlib/internal/optimize"
)

// invertCDF returns the x in [lo, hi] with lower-tail probability lowerTail and upper-tail probability upperTail. It
// solves for the smaller of the two, on a log scale. It first bisects on the float64 bit patterns until the exponent
// is bracketed, which assumes no scale, and then calls optimize.FindRoot.
func invertCDF(m Marginal, lowerTail, upperTail, lo, hi float64) float64 {
	switch {
	case !(lowerTail >= 0 && upperTail >= 0):
		return math.NaN()
	case lowerTail == 0 || lo == hi:
		return lo
	case upperTail == 0:
		return hi
	}
	residual := func(x float64) float64 { return math.Log(m.CDF(x) / lowerTail) }
	if upperTail < lowerTail {
		residual = func(x float64) float64 { return -math.Log(m.Survival(x) / upperTail) }
	}
	for toOrderedBits(hi)/2-toOrderedBits(lo)/2 > 1<<48 {
		if middle := fromOrderedBits(toOrderedBits(lo)/2 + toOrderedBits(hi)/2); residual(middle) < 0 {
			lo = middle
		} else {
			hi = middle
		}
	}
	switch {
	case math.IsInf(lo, -1), residual(lo) >= 0:
		return lo
	case math.IsInf(hi, 1), residual(hi) < 0:
		return hi
	}
	x := optimize.FindRoot(residual, lo, hi, 0x1p-53*math.Abs(lo))
	if residual(x) != 0 || !math.IsInf(m.LogPDF(x), -1) && !math.IsInf(m.LogPDF(math.Nextafter(x, lo)), -1) {
		return x
	}
	// x is in a gap of the support, or at its upper end. The quantile is the least value that reaches the probability.
	for middle := lo + (x-lo)/2; middle > lo && middle < x; middle = lo + (x-lo)/2 {
		if residual(middle) < 0 {
			lo = middle
		} else {
			x = middle
		}
	}
	return x
}

// toOrderedBits maps float64 values to integers monotonically.
func toOrderedBits(x float64) int64 {
	if x < 0 {
		return -toOrderedBits(-x)
	}
	return int64(math.Float64bits(math.Abs(x)))
}

func fromOrderedBits(r int64) float64 {
	if r < 0 {
		return -fromOrderedBits(-r)
	}
	return math.Float64frombits(uint64(r))
}
