package optimize

import "math"

// HasBarrier reports whether f exceeds level, or is NaN, at one of three points on the segment from a to b. Two minima
// with no barrier between them share a basin. The points are unevenly spaced, so that they do not all fall on the
// minima of a periodic function.
func HasBarrier(f func(x []float64) float64, a, b []float64, level float64) bool {
	x := make([]float64, len(a))
	for _, fraction := range [...]float64{0.382, 0.13, 0.77} {
		for j := range x {
			x[j] = a[j] + fraction*(b[j]-a[j])
		}
		if !(f(x) <= level) {
			return true
		}
	}
	return false
}

// ScaledDistance returns the largest |a[j] - b[j]| / scales[j]. With nil scales, each difference is relative to the
// larger of |a[j]| and |b[j]|. Equal coordinates contribute 0 whatever their scale.
func ScaledDistance(a, b, scales []float64) (distance float64) {
	for j, x := range a {
		scale := max(math.Abs(x), math.Abs(b[j]))
		if scales != nil {
			scale = scales[j]
		}
		if x != b[j] {
			distance = max(distance, math.Abs(x-b[j])/scale)
		}
	}
	return distance
}
