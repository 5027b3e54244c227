package vec

import "math"

// CountBelow sets counts[i] to the number of squared singular values below shifts[i] (a Sturm count), for the bidiagonal
// matrix whose squared entries are q on the diagonal and e on the superdiagonal. Each count is exact for entries within
// a few ulp of those. q must be positive, e as long as q, and neither above 2^960.
func CountBelow(counts []uint64, shifts, q, e []float64) { active.countBelow(counts, shifts, q, e) }

func (s instructionSet) countBelow(counts []uint64, shifts, q, e []float64) {
	counts, e = counts[:len(shifts):len(counts)], e[:len(q):len(e)]
	switch s.selectForLength(shifts) {
	case avx512:
		countBelowAVX512(&counts[0], &shifts[0], len(shifts), &q[0], &e[0], len(q))
	case avx2:
		countBelowAVX2(&counts[0], &shifts[0], len(shifts), &q[0], &e[0], len(q))
	case neon:
		countBelowNEON(&counts[0], &shifts[0], len(shifts), &q[0], &e[0], len(q))
		portable.countBelow(counts[findNEONTail(shifts):], shifts[findNEONTail(shifts):], q, e)
	default:
		for i, shift := range shifts {
			carry, count := -shift, 0.0 // count is a uint64 in the bits of a float64
			for row := range q {
				carry, count = sturmStepScalar(carry, count, shift, q[row], e[row])
			}
			counts[i] = math.Float64bits(count)
		}
	}
}
