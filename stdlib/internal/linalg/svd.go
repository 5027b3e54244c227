package linalg

import (
	"context"
	"math"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/parallel"
)

// SVD returns the thin decomposition a = U diag(values) V', largest value first, by the one-sided Jacobi method. The
// columns of U and of V are orthonormal whatever the rank.
func SVD(pool parallel.Pool, a mat.Matrix) (u *mat.Dense, values []float64, v *mat.Dense, err error) {
	rows, cols := a.Dims()
	m, n := max(rows, cols), min(rows, cols)
	if n == 0 {
		return nil, nil, nil, num.CheckFinite(a)
	}
	// Each row of work is a column of the tall matrix, followed by the accumulated rotations: a column of V.
	columns, work := asView(a), newView(n, m+n)
	if rows >= cols {
		columns = columns.transposed()
	}
	work.submatrix(0, 0, n, m).copyFrom(columns)
	exponent, err := scaleToWorkingRange(work.data, a)
	if err != nil {
		return nil, nil, nil, err
	}
	pairs := make([]spectralPair, n)
	for j := range pairs {
		pairs[j].vector = work.row(j)
		pairs[j].vector[m+j] = 1
	}
	if n > maxPlainJacobiColumns {
		if err := preconditionJacobi(pool, work, m); err != nil {
			return nil, nil, nil, err
		}
	}
	if err := orthogonalizeJacobi(pool.Context(), pairs, m); err != nil {
		return nil, nil, nil, err
	}
	for j := range pairs {
		// The cosine of a tiny rotation rounds to 1, so many rotations inflate a vector. The norm of V's column corrects that.
		vector := pairs[j].vector
		vec.Div(vector, vector, []float64{math.Sqrt(vec.Dot(vector[m:], vector[m:]))})
		pairs[j].updateNorm(m)
	}
	sortLargestFirst(pairs)
	for j, pair := range pairs {
		if column := pair.vector[:m]; pair.value > 0 {
			vec.Div(column, column, []float64{pair.value})
		} else if err := pool.Context().Err(); err != nil {
			return nil, nil, nil, err
		} else {
			extendBasis(column, pairs[:j])
		}
	}
	if u, v = collectVectors(pairs, 0, m), collectVectors(pairs, m, m+n); rows < cols {
		u, v = v, u
	}
	return u, collectValues(pairs, exponent), v, nil
}

// preconditionJacobi rotates the m-entry vectors in work by the eigenvectors of their Gram matrix. That matrix has lost
// the small singular values, but the rotation is still orthogonal, and leaves few Jacobi sweeps to do.
func preconditionJacobi(pool parallel.Pool, work view, m int) error {
	n := work.rows
	vectors := work.asDense().Slice(0, n, 0, m)
	gram, err := Mul(pool, vectors, vectors.T())
	if err != nil {
		return err
	}
	_, rotation, err := Eigen(pool, mat.NewSymDense(n, gram.RawMatrix().Data))
	if err != nil {
		return err
	}
	rotated, err := Mul(pool, rotation.T(), vectors)
	if err != nil {
		return err
	}
	work.submatrix(0, 0, n, m).copyFrom(asView(rotated))
	work.submatrix(0, m, n, n).copyFrom(asView(rotation).transposed())
	return nil
}

// orthogonalizeJacobi is the one-sided Jacobi method (Hestenes): it rotates vectors pairwise until their first m entries
// are orthogonal, and leaves the norms of those in the values.
func orthogonalizeJacobi(ctx context.Context, pairs []spectralPair, m int) error {
	const maxSweeps = 100
	for j := range pairs {
		pairs[j].updateNorm(m)
	}
	tolerance := num.Epsilon * math.Sqrt(float64(min(max(m, 4), 256)))
	for sweep := 1; sweep <= maxSweeps; sweep++ {
		converged := true
		sortLargestFirst(pairs) // which reduces the sweep count
		for i := range pairs {
			if err := ctx.Err(); err != nil {
				return err
			}
			for j := i + 1; j < len(pairs); j++ {
				a, b := &pairs[i], &pairs[j]
				if max(a.lastSweep, b.lastSweep) < sweep-1 || a.value == 0 || b.value == 0 {
					continue
				}
				g := vec.RowDot(a.vector[:m], b.vector)
				if math.Abs(g) <= tolerance*a.value*b.value {
					continue
				}
				cos, sin, _ := makeJacobiRotation(a.value*a.value, b.value*b.value, g)
				vec.Rotate(a.vector, b.vector, cos, sin)
				a.updateNorm(m)
				b.updateNorm(m)
				a.lastSweep, b.lastSweep, converged = sweep, sweep, false
			}
		}
		if converged {
			return nil
		}
	}
	return errNoConvergence
}

// updateNorm sets value to the norm of the first m entries. It zeroes them if cancellation has left only rounding
// error, which might never become orthogonal to the other vectors.
func (a *spectralPair) updateNorm(m int) {
	const cancellationRatio = 1e-20
	column := a.vector[:m]
	if a.value = math.Sqrt(vec.RowDot(column, column)); a.value > a.maxValue {
		a.maxValue = a.value
	}
	if a.value < cancellationRatio*a.maxValue || a.value < negligible {
		clear(column)
		a.value = 0
	}
}

// extendBasis sets column, initially zero, to a unit vector orthogonal to others. It starts from the coordinate axis
// with the smallest projection on them.
func extendBasis(column []float64, others []spectralPair) {
	for _, other := range others {
		vec.MulAdd(column, other.vector, other.vector, column)
	}
	axisIndex := floats.MinIdx(column)
	clear(column)
	column[axisIndex] = 1
	for range 2 {
		for _, other := range others {
			vec.Axpy(column, -vec.Dot(column, other.vector), other.vector)
		}
	}
	vec.Div(column, column, []float64{math.Sqrt(vec.Dot(column, column))})
}
