package vec

import "math"

const (
	minVectorLength   = 8    // below this length a scalar loop is faster than a horizontal reduction
	pairwiseBlockSize = 2048 // above this length summation is pairwise, so that its error grows logarithmically
)

// findSplit returns an index near the middle of a that preserves its cache-line alignment.
func findSplit(a []float64) int { return len(a) / 2 &^ 63 }

// findNEONTail returns the index from which a NEON reduction, which takes 8 elements at a time, leaves a to its caller.
func findNEONTail(a []float64) int { return len(a) &^ 7 }

// Sum adds the elements.
func Sum(a []float64) float64 { return active.sum(a) }

// Dot returns the sum of a[i]*b[i] over a.
func Dot(a, b []float64) float64 { return active.dot(a, b) }

// SquaredDistance returns the sum of (a[i]-b[i])^2 over a.
func SquaredDistance(a, b []float64) float64 { return active.squaredDistance(a, b) }

// MaxAbs returns the largest absolute value: 0 for an empty slice, and NaN if any element is NaN.
func MaxAbs(a []float64) float64 { return active.maxAbs(a) }

// Finite reports whether no element is NaN or infinite.
func Finite(a []float64) bool { return MaxAbs(a) <= math.MaxFloat64 }

func (s instructionSet) selectForLength(a []float64) instructionSet {
	if len(a) < minVectorLength {
		return portable
	}
	return s
}

func (s instructionSet) sum(a []float64) (sum float64) {
	if half := findSplit(a); len(a) > pairwiseBlockSize {
		return s.sum(a[:half]) + s.sum(a[half:])
	}
	switch s.selectForLength(a) {
	case avx512:
		return sumAVX512(&a[0], len(a))
	case avx2:
		return sumAVX2(&a[0], len(a))
	case neon:
		sum, a = sumNEON(&a[0], len(a)), a[findNEONTail(a):]
	}
	for ; len(a) >= minVectorLength; a = a[4:] {
		sum += (a[0] + a[1]) + (a[2] + a[3])
	}
	for _, x := range a {
		sum += x
	}
	return sum
}

func (s instructionSet) dot(a, b []float64) (sum float64) {
	b = b[:len(a):len(b)]
	if half := findSplit(a); len(a) > pairwiseBlockSize {
		return s.dot(a[:half], b) + s.dot(a[half:], b[half:])
	}
	switch s.selectForLength(a) {
	case avx512:
		return dotAVX512(&a[0], &b[0], len(a))
	case avx2:
		return dotAVX2(&a[0], &b[0], len(a))
	case neon:
		sum, a, b = dotNEON(&a[0], &b[0], len(a)), a[findNEONTail(a):], b[findNEONTail(a):]
	}
	for ; len(a) >= minVectorLength; a, b = a[4:], b[4:] {
		sum += (a[0]*b[0] + a[1]*b[1]) + (a[2]*b[2] + a[3]*b[3])
	}
	for i, x := range a {
		sum += x * b[i]
	}
	return sum
}

func (s instructionSet) squaredDistance(a, b []float64) (sum float64) {
	b = b[:len(a):len(b)]
	if half := findSplit(a); len(a) > pairwiseBlockSize {
		return s.squaredDistance(a[:half], b) + s.squaredDistance(a[half:], b[half:])
	}
	switch s.selectForLength(a) {
	case avx512:
		return squaredDistanceAVX512(&a[0], &b[0], len(a))
	case avx2:
		return squaredDistanceAVX2(&a[0], &b[0], len(a))
	case neon:
		sum, a, b = squaredDistanceNEON(&a[0], &b[0], len(a)), a[findNEONTail(a):], b[findNEONTail(a):]
	}
	for i, x := range a {
		sum += (x - b[i]) * (x - b[i])
	}
	return sum
}

func (s instructionSet) maxAbs(a []float64) float64 {
	var maxBits uint64 // as a bit pattern, NaN is above infinity
	switch s.selectForLength(a) {
	case avx512:
		return maxAbsAVX512(&a[0], len(a))
	case avx2:
		return maxAbsAVX2(&a[0], len(a))
	case neon:
		maxBits, a = math.Float64bits(maxAbsNEON(&a[0], len(a))), a[findNEONTail(a):]
	}
	for _, x := range a {
		maxBits = max(maxBits, math.Float64bits(math.Abs(x)))
	}
	return math.Float64frombits(maxBits)
}
