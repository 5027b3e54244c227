package linalg

import (
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/parallel"
)

// Eigen returns the eigenvalues of a, largest first, and the eigenvectors as columns in that order.
// It is the symmetric QR algorithm (Golub and Van Loan, Matrix Computations, 8.3), with vectors kept as rows.
func Eigen(pool parallel.Pool, a mat.Symmetric) (values []float64, vectors *mat.Dense, err error) {
	pairs, exponent, err := computeEigenpairs(pool, a, true)
	if err != nil {
		return nil, nil, err
	}
	return collectValues(pairs, exponent), collectVectors(pairs, 0, len(pairs)), nil
}

// Eigenvalues is Eigen without the eigenvectors, which are most of its cost.
func Eigenvalues(pool parallel.Pool, a mat.Symmetric) ([]float64, error) {
	pairs, exponent, err := computeEigenpairs(pool, a, false)
	return collectValues(pairs, exponent), err
}

// computeEigenpairs returns the eigenpairs of a, largest first. The values must be multiplied by 2^exponent.
func computeEigenpairs(pool parallel.Pool, a mat.Symmetric, withVectors bool) (pairs []spectralPair, exponent int, err error) {
	work, err := copyUpperTriangle(pool, a)
	if err != nil {
		return nil, 0, err
	}
	exponent, err = scaleToWorkingRange(work.data, a)
	if err != nil {
		return nil, 0, err
	}
	pairs, offDiagonal, err := tridiagonalize(pool, work, withVectors)
	if err != nil {
		return nil, 0, err
	}
	for first := 0; first < len(pairs); {
		last := first
		for !deflate(pairs, offDiagonal, last) {
			last++
		}
		if err := diagonalize(pool.Context(), pairs[first:last+1], offDiagonal[first:last+1]); err != nil {
			return nil, 0, err
		}
		first = last + 1
	}
	sortLargestFirst(pairs)
	return pairs, exponent, nil
}

// tridiagonalize reduces the symmetric matrix in the upper triangle of a, which it overwrites, by Householder
// reflections. pairs holds the diagonal of the result with the orthonormal basis, and offDiagonal ends with a 0.
func tridiagonalize(pool parallel.Pool, a view, withVectors bool) (pairs []spectralPair, offDiagonal []float64, err error) {
	n := a.rows
	pairs = make([]spectralPair, n)
	rows := 3
	if withVectors {
		rows += n
	}
	workspace := newView(rows, n)
	offDiagonal, taus, product := workspace.row(0), workspace.row(1), workspace.row(2)
	for k := range n - 1 {
		if err := pool.Context().Err(); err != nil {
			return nil, nil, err
		}
		v, w := a.row(k)[k+1:], product[k+1:]
		if offDiagonal[k], taus[k] = makeHouseholder(v); taus[k] == 0 {
			continue
		}
		clear(w)
		for i := range v {
			row := a.row(k + 1 + i)[k+1+i:]
			w[i] += vec.Dot(row, v[i:])
			vec.Axpy(w[i+1:], v[i], row[1:])
		}
		vec.Affine(w, w, taus[k], 0)
		vec.Axpy(w, -taus[k]/2*vec.Dot(w, v), v)
		for i := range v {
			row := a.row(k + 1 + i)[k+1+i:]
			vec.Axpy(row, -v[i], w[i:])
			vec.Axpy(row, -w[i], v[i:])
		}
	}
	for i := range pairs {
		if err := pool.Context().Err(); err != nil {
			return nil, nil, err
		}
		if pairs[i].value = a.at(i, i); !withVectors {
			continue
		}
		pairs[i].vector = workspace.row(3 + i)
		pairs[i].vector[i] = 1
		for k := i - 1; k >= 0; k-- {
			if v, tail := a.row(k)[k+1:], pairs[i].vector[k+1:]; taus[k] != 0 {
				vec.Axpy(tail, -taus[k]*vec.Dot(tail, v), v)
			}
		}
	}
	return pairs, offDiagonal, nil
}

// deflate reports whether offDiagonal[i] is negligible relative to its neighbors on the diagonal, and then zeroes it.
func deflate(pairs []spectralPair, offDiagonal []float64, i int) bool {
	if magnitude := math.Abs(offDiagonal[i]); magnitude > negligible && magnitude*magnitude > num.Epsilon*num.Epsilon/4*math.Abs(pairs[i].value*pairs[i+1].value) {
		return false
	}
	offDiagonal[i] = 0
	return true
}

// diagonalize runs the implicit QR iteration on an unreduced tridiagonal block until offDiagonal is zero.
func diagonalize(ctx context.Context, pairs []spectralPair, offDiagonal []float64) error {
	last := len(pairs) - 1
	if math.Abs(pairs[0].value) < math.Abs(pairs[last].value) { // a graded matrix keeps its relative accuracy with the small entries last
		slices.Reverse(pairs)
		slices.Reverse(offDiagonal[:last])
	}
	for steps := 0; last > 0; {
		first := last
		for first > 0 && !deflate(pairs, offDiagonal, first-1) {
			first--
		}
		switch a, b := &pairs[first], &pairs[last]; last - first {
		case 0:
			last--
		case 1:
			cos, sin, tan := makeJacobiRotation(a.value, b.value, offDiagonal[first])
			vec.Rotate(a.vector, b.vector, cos, sin)
			a.value, b.value, offDiagonal[first] = a.value+tan*offDiagonal[first], b.value-tan*offDiagonal[first], 0
		default:
			if steps++; steps > 30*len(pairs) {
				return errNoConvergence
			}
			if err := ctx.Err(); err != nil {
				return err
			}
			applyQRStep(pairs[first:last+1], offDiagonal[first:last+1])
		}
	}
	return nil
}

// applyQRStep is one implicit QR step with Wilkinson's shift: it chases a bulge down the block.
func applyQRStep(pairs []spectralPair, offDiagonal []float64) {
	last := len(pairs) - 1
	_, _, tan := makeJacobiRotation(pairs[last-1].value, pairs[last].value, offDiagonal[last-1])
	x, bulge := pairs[0].value-(pairs[last].value-tan*offDiagonal[last-1]), offDiagonal[0]
	for k := range last {
		a, b := &pairs[k], &pairs[k+1]
		cos, sin, norm := 1.0, 0.0, math.Hypot(x, bulge)
		if norm > 0 {
			cos, sin = x/norm, bulge/norm
		}
		if k > 0 {
			offDiagonal[k-1] = norm
		}
		vec.Rotate(a.vector, b.vector, cos, sin)
		delta := sin*(b.value-a.value) + 2*cos*offDiagonal[k]
		a.value, b.value, offDiagonal[k] = a.value+sin*delta, b.value-sin*delta, cos*delta-offDiagonal[k]
		x, bulge = offDiagonal[k], sin*offDiagonal[k+1]
		offDiagonal[k+1] *= cos
	}
}
