package optimize

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
)

// Bounds is the box that start generators keep their points in. The zero value is unbounded.
type Bounds struct{ Lo, Hi []float64 }

// Clamp returns the value nearest to x that coordinate j may take.
func (b Bounds) Clamp(j int, x float64) float64 {
	if b.Lo == nil {
		return x
	}
	return min(max(x, b.Lo[j]), b.Hi[j])
}

// Contains reports whether x is inside the box. A point with a NaN is not.
func (b Bounds) Contains(x []float64) bool {
	for j, value := range x {
		if b.Clamp(j, value) != value {
			return false
		}
	}
	return true
}

// maxSwapDimension is the dimension above which the quadratic number of pairwise swaps is not tried.
const maxSwapDimension = 12

// GenerateSymmetryStarts returns x with one coordinate negated, or two swapped: the images of a minimum under the
// symmetries that models commonly have, such as a square or two exchangeable terms. With rescale it adds x with one
// coordinate multiplied by 4, and divides by 4 where the bounds exclude the negation.
func GenerateSymmetryStarts(x []float64, bounds Bounds, rescale bool) (starts [][]float64) {
	for j, value := range x {
		replacements := []float64{-value}
		if rescale {
			if bounds.Clamp(j, -value) != -value {
				replacements[0] = value / 4
			}
			replacements = append(replacements, 4*value)
		}
		for _, replacement := range replacements {
			start := slices.Clone(x)
			start[j], starts = bounds.Clamp(j, replacement), append(starts, start)
		}
		for k := 0; k < j && len(x) <= maxSwapDimension; k++ {
			start := slices.Clone(x)
			start[j], start[k], starts = x[k], value, append(starts, start)
		}
	}
	return starts
}

// GenerateScanStarts evaluates f along each coordinate of x on a geometric grid from 1/8 to 8 times centers[j] (or x[j],
// if that is 0), and returns for each coordinate the grid's best point if it is below value, which is f(x). It finds the
// adjacent minima of a frequency or a peak position, which no symmetry connects.
func GenerateScanStarts(f func(x []float64) float64, x []float64, value float64, centers []float64) (starts [][]float64) {
	const pointsPerOctave, octaveCount = 8, 3
	for j := range x {
		var grid [][]float64
		for k := -pointsPerOctave * octaveCount; k <= pointsPerOctave*octaveCount; k++ {
			point := slices.Clone(x)
			point[j], grid = cmp.Or(centers[j], x[j])*math.Exp2(float64(k)/pointsPerOctave), append(grid, point)
		}
		if best := SelectBestPoint(f, grid); best.Value < value {
			starts = append(starts, best.X)
		}
	}
	return starts
}

// SelectBestPoint returns the first point of grid with the least f. X is nil and Value is +Inf if f is nowhere below +Inf.
func SelectBestPoint(f func(x []float64) float64, grid [][]float64) Minimum {
	best := Minimum{Value: math.Inf(1)}
	for _, x := range grid {
		if value := f(x); value < best.Value {
			best.X, best.Value = x, value
		}
	}
	return best
}

// GenerateLogUniformStart returns x with each coordinate multiplied by a log-uniform factor between 2^-octaves and
// 2^octaves. A coordinate at 0 is drawn uniformly from (-0.1, 0.1).
func GenerateLogUniformStart(x []float64, octaves float64, bounds Bounds, random *rand.Rand) []float64 {
	start := make([]float64, len(x))
	for j, value := range x {
		shift := 2*random.Float64() - 1
		if start[j] = value * math.Exp2(shift*octaves); value == 0 {
			start[j] = shift / 10
		}
		start[j] = bounds.Clamp(j, start[j])
	}
	return start
}

// GenerateNormalStart returns x plus normal noise of standard deviation multiplier*sd[j]. A coordinate whose sd is 0
// has no scale but its own: it is multiplied by a lognormal factor of sdlog multiplier/4, or, at 0, drawn with sd multiplier/2.
func GenerateNormalStart(x, sd []float64, multiplier float64, random *rand.Rand) []float64 {
	start := make([]float64, len(x))
	for j, value := range x {
		switch z := multiplier * random.NormFloat64(); {
		case sd[j] > 0:
			start[j] = value + z*sd[j]
		case value != 0:
			start[j] = value * math.Exp(z/4)
		default:
			start[j] = z / 2
		}
	}
	return start
}
