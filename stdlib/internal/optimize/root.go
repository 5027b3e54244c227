package optimize

import "math"

// FindRoot returns a point between lo and hi, within tolerance of where f changes sign. f(lo) and f(hi) must differ in sign.
// It is regula falsi with the Illinois rule, and bisects whenever three steps fail to halve the bracket.
func FindRoot(f func(float64) float64, lo, hi, tolerance float64) float64 {
	fLo, fHi := f(lo), f(hi)
	width := math.Abs(hi - lo)
	for step := 1; fLo != 0 && fHi != 0 && math.Abs(hi-lo) > tolerance; step++ {
		x := hi - fHi*(hi-lo)/(fHi-fLo)
		isSlow := false
		if step%3 == 0 {
			isSlow, width = math.Abs(hi-lo) > width/2, math.Abs(hi-lo)
		}
		if isSlow || !(x > min(lo, hi) && x < max(lo, hi)) {
			if x = lo + (hi-lo)/2; x == lo || x == hi {
				break
			}
		}
		fx := f(x)
		if (fx > 0) == (fHi > 0) {
			fLo /= 2
		} else {
			lo, fLo = hi, fHi
		}
		hi, fHi = x, fx
	}
	if fLo == 0 {
		return lo
	}
	return hi
}
