package linalg

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/lapack/gonum"

	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/parallel"
)

// computeBidiagonalValues replaces diagonal by the singular values of a bidiagonal matrix at the working scale, largest
// first. Each has a relative error of a few ulp, down to 1e-150 of the largest. The last entry of superdiagonal is 0.
func computeBidiagonalValues(pool parallel.Pool, diagonal, superdiagonal []float64) error {
	n := len(diagonal)
	// Bisection does ten times the arithmetic of dqds, but is vectorized and parallel, while dqds is sequential.
	if n >= bisectionBatch && vec.InstructionSet() != "go" {
		return bisectSingularValues(pool, diagonal, superdiagonal)
	}
	if !(gonum.Implementation{}).Dbdsqr(blas.Upper, n, 0, 0, 0, diagonal, superdiagonal, nil, 1, nil, 1, nil, 1, make([]float64, 4*n)) {
		return errNoConvergence
	}
	vec.Abs(diagonal, diagonal)
	return nil
}

// bisectSingularValues finds each squared singular value by bisection on its bit pattern, as the largest shift whose
// Sturm count does not exceed the number of smaller values. Values that still share a bracket divide it together.
func bisectSingularValues(pool parallel.Pool, diagonal, superdiagonal []float64) error {
	const minSquare = 0x1p-1020 // added to each squared diagonal entry: far below negligible, but positive
	n := len(diagonal)
	q, e := make([]float64, n), make([]float64, n)
	vec.MulAdd(q, diagonal, diagonal, []float64{minSquare})
	vec.Mul(e, superdiagonal, superdiagonal)
	upperBound := math.Float64bits(4 * (slices.Max(q) + slices.Max(e)))
	err := selectPool(pool, 512*n*n).ForEach(ceilDiv(n, bisectionBatch), func(_, task int) error {
		var storage [bisectionBatch]bracket
		var counts [bisectionBatch]uint64
		var shifts [bisectionBatch]float64
		first := task * bisectionBatch
		brackets := storage[:min(bisectionBatch, n-first)]
		for i := range brackets {
			brackets[i] = bracket{0, upperBound + 1}
		}
		for chooseShifts(shifts[:], brackets) {
			vec.CountBelow(counts[:], shifts[:], q, e)
			narrowBrackets(brackets, first, shifts[:], counts[:])
		}
		for i, b := range brackets {
			if diagonal[first+i] = math.Sqrt(math.Float64frombits(b.lo)); diagonal[first+i] < negligible {
				diagonal[first+i] = 0
			}
		}
		return nil
	})
	slices.Sort(diagonal) // rounding can make counts non-monotonic, and so disorder a cluster that spans two batches
	slices.Reverse(diagonal)
	return err
}

// bracket holds the bit patterns of the shifts between which a squared singular value lies, hi excluded.
type bracket struct{ lo, hi uint64 }

// countShared returns the number of brackets, from the first, that equal it.
func countShared(brackets []bracket) (count int) {
	for count < len(brackets) && brackets[count] == brackets[0] {
		count++
	}
	return count
}

// chooseShifts spaces a shift for each value evenly within the bracket that it shares. It returns false if no bracket can
// be narrowed.
func chooseShifts(shifts []float64, brackets []bracket) (isOpen bool) {
	for start := 0; start < len(brackets); {
		b, count := brackets[start], countShared(brackets[start:])
		step := max((b.hi-b.lo)/uint64(count+1), 1)
		for i := range count {
			shifts[start+i] = math.Float64frombits(min(b.lo+uint64(i+1)*step, b.hi-1))
		}
		start, isOpen = start+count, isOpen || b.hi-b.lo > 1
	}
	return isOpen
}

// narrowBrackets updates each bracket with the Sturm counts of the shifts within it. first+i values lie below that of brackets[i].
func narrowBrackets(brackets []bracket, first int, shifts []float64, counts []uint64) {
	for start := 0; start < len(brackets); {
		end := start + countShared(brackets[start:])
		shared, j := brackets[start], start
		for i := start; i < end && shared.hi-shared.lo > 1; i++ {
			for j < end && counts[j] <= uint64(first+i) {
				j++
			}
			if j > start {
				brackets[i].lo = math.Float64bits(shifts[j-1])
			}
			if j < end {
				brackets[i].hi = math.Float64bits(shifts[j])
			}
		}
		start = end
	}
}
