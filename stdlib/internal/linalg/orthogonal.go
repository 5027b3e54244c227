package linalg

import (
	"cmp"
	"errors"
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/num"
)

var errNoConvergence = errors.New("the decomposition did not converge")

// The decompositions first scale the largest entry to about 2^workingExponent. Sums of squares then cannot overflow,
// and an entry above negligible, about 1e-265 of the largest, cannot underflow in them.
const (
	workingExponent = 400
	negligible      = 0x1p-480
)

// scaleToWorkingRange multiplies entries, a copy of a's, by a power of two, and returns the exponent that undoes it.
func scaleToWorkingRange(entries []float64, a mat.Matrix) (exponent int, err error) {
	maxAbs := vec.MaxAbs(entries)
	if !num.IsFinite(maxAbs) {
		return 0, num.CheckFinite(a)
	}
	_, exponent = math.Frexp(maxAbs)
	shift := workingExponent - exponent
	vec.MulMul(entries, entries, []float64{math.Ldexp(1, shift/2)}, []float64{math.Ldexp(1, shift-shift/2)})
	return -shift, nil
}

// makeHouseholder replaces x by the v, with v[0] = 1, for which (I - tau v v') x is beta times the first unit vector.
func makeHouseholder(x []float64) (beta, tau float64) {
	first, rest := x[0], x[1:]
	x[0] = 1
	square := vec.Dot(rest, rest)
	if square < negligible*negligible {
		clear(rest)
		return first, 0
	}
	beta = -math.Copysign(math.Sqrt(first*first+square), first)
	vec.Div(rest, rest, []float64{first - beta})
	return beta, (beta - first) / beta
}

// makeJacobiRotation returns the smallest rotation, in vec.Rotate's convention, that diagonalizes [a g; g b]. The new
// diagonal is a + tan*g and b - tan*g.
func makeJacobiRotation(a, b, g float64) (cos, sin, tan float64) {
	gap := (a - b) / 2
	length := math.Sqrt(gap*gap + g*g)
	if !(length > 1e-150 && length < 1e150) { // Hypot is safe but slow
		length = math.Hypot(gap, g)
	}
	tan = g / (gap + math.Copysign(length, gap))
	cos = 1 / math.Sqrt(1+tan*tan)
	return cos, cos * tan, tan
}

// spectralPair is an eigenvalue or a singular value with its vector.
type spectralPair struct {
	value  float64
	vector []float64

	maxValue  float64 // in the Jacobi SVD, the largest value so far
	lastSweep int     // in the Jacobi SVD, the last sweep that rotated the vector
}

func sortLargestFirst(pairs []spectralPair) {
	// Every Jacobi sweep calls this, usually on sorted pairs.
	for i := 1; i < len(pairs); i++ {
		if pairs[i].value <= pairs[i-1].value {
			continue
		}
		if len(pairs) == 2 {
			pairs[0], pairs[1] = pairs[1], pairs[0]
		} else {
			slices.SortStableFunc(pairs, func(a, b spectralPair) int { return cmp.Compare(b.value, a.value) })
		}
		return
	}
}

func collectValues(pairs []spectralPair, exponent int) []float64 {
	values := make([]float64, len(pairs))
	for i, pair := range pairs {
		values[i] = math.Ldexp(pair.value, exponent)
	}
	return values
}

// collectVectors returns the matrix whose columns are the entries first to end of the vectors.
func collectVectors(pairs []spectralPair, first, end int) *mat.Dense {
	columns := newView(end-first, len(pairs))
	for j, pair := range pairs {
		for i, x := range pair.vector[first:end] {
			columns.data[i*len(pairs)+j] = x
		}
	}
	return columns.asDense()
}
