package linalg

import (
	"context"
	"errors"
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/parallel"
)

// The QR factorization has three forms: ComputeR when only R is needed, UpdateRInPlace when the rows arrive one at a
// time, and GramSchmidt or PivotedQRInPlace when the columns of Q are needed.

// ComputeR returns the square factor R of the QR factorization of the finite matrix with the given columns, which it
// does not modify. The diagonal of R may have either sign. To get Q'y, pass y as the last column.
//
// The algorithm is tall-skinny QR (TSQR): Householder QR of each block of rows, in cache and in parallel, and then of
// the blocks' stacked factors. The cost is linear in the row count, and Q is never formed.
func ComputeR(pool parallel.Pool, columns [][]float64) (*mat.Dense, error) {
	if len(columns) == 0 || len(columns[0]) == 0 {
		return nil, errors.New("the matrix is empty; expected at least one row and one column")
	}
	p, rowCount := len(columns), len(columns[0])
	// Scaling by powers of two is exact, and keeps the sums of squares from overflowing.
	scale := make([]float64, p)
	for j, column := range columns {
		_, exponent := math.Frexp(vec.MaxAbs(column))
		scale[j] = math.Ldexp(1, -min(max(exponent, -1000), 1000))
	}
	blockRows := min(max(1024, 4*p), rowCount)
	blockCount := ceilDiv(rowCount, blockRows)
	stacked := makeColumns(p, blockCount*p)
	newBlock := func() [][]float64 { return makeColumns(p, blockRows) }
	err := parallel.ForEachWithScratch(pool, blockCount, newBlock, func(block [][]float64, i int) error {
		height := min(blockRows, rowCount-i*blockRows)
		for j := range block {
			block[j] = block[j][:height]
			vec.Mul(block[j], columns[j][i*blockRows:], scale[j:j+1])
		}
		for j := range min(p, height) {
			if err := pool.Context().Err(); err != nil {
				return err
			}
			eliminateColumn(block[j:], j)
		}
		for j, column := range block {
			upper := column[:min(j+1, height)]
			vec.Div(stacked[j][i*p:i*p+len(upper)], upper, scale[j:j+1])
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	if blockCount > 1 {
		return ComputeR(pool, stacked)
	}
	r := mat.NewDense(p, p, nil)
	vec.Interleave(r.RawMatrix().Data, stacked, p)
	return r, nil
}

// makeColumns returns count zero columns of the given length, each aligned to a cache line, from one allocation.
func makeColumns(count, length int) [][]float64 {
	stride := roundUp(length, 8)
	columns, storage := make([][]float64, count), vec.Make(count*stride)
	for j := range columns {
		columns[j] = storage[j*stride : j*stride+length : j*stride+length]
	}
	return columns
}

// eliminateColumn applies to columns the Householder reflection that zeroes columns[0] below row. Those entries are
// left holding the Householder vector.
func eliminateColumn(columns [][]float64, row int) {
	const minNorm = 1e-150 // a smaller norm underflows when squared
	v := columns[0][row:]
	signedNorm := math.Copysign(math.Sqrt(vec.Dot(v, v)), v[0])
	if math.Abs(signedNorm) < minNorm {
		return
	}
	v[0] += signedNorm
	for _, column := range columns[1:] {
		vec.Axpy(column[row:], -vec.Dot(v, column[row:])/(signedNorm*v[0]), v)
	}
	v[0] = -signedNorm
}

// UpdateRInPlace appends row to the matrix whose upper triangular factor is r, by Givens rotations, so that r'r grows
// by row'row. r is len(row) x len(row) in row-major order, and is zero for an empty matrix. It overwrites row.
func UpdateRInPlace(r, row []float64) {
	n := len(row)
	for j := range row {
		if row[j] != 0 {
			norm := math.Hypot(r[j*n+j], row[j])
			vec.Rotate(r[j*n+j:(j+1)*n], row[j:], r[j*n+j]/norm, row[j]/norm)
		}
	}
}

// Norm returns the Euclidean norm of v, without overflow or underflow.
func Norm(v []float64) float64 {
	if sumSquares := vec.Dot(v, v); sumSquares > 1e-280 && sumSquares < 1e280 {
		return math.Sqrt(sumSquares)
	}
	var norm float64
	for _, x := range v {
		norm = math.Hypot(norm, x)
	}
	return norm
}

// GramSchmidt is a QR factorization that grows one column at a time, by modified Gram-Schmidt. The zero value is empty.
type GramSchmidt struct {
	// Q holds the orthonormal columns. They share storage with the columns passed to AppendInPlace.
	Q [][]float64
	// Reorthogonalize repeats every projection, which doubles the cost and makes Q orthonormal to rounding error.
	// Without it the loss of orthogonality is the condition number times the machine epsilon, while R and
	// least-squares residuals are still backward stable (Björck, 1967).
	Reorthogonalize bool
}

// ProjectOutInPlace replaces column by its least-squares residual on Q. It stores Q'column in the first len(Q)
// elements of coefficients, unless that is nil.
func (g *GramSchmidt) ProjectOutInPlace(column, coefficients []float64) {
	for i, q := range g.Q {
		if coefficient := projectOut(column, q); coefficients != nil {
			coefficients[i] = coefficient
		}
	}
	if !g.Reorthogonalize {
		return
	}
	for i, q := range g.Q {
		if correction := projectOut(column, q); coefficients != nil {
			coefficients[i] += correction
		}
	}
}

// projectOut subtracts from column its component along the unit vector q, and returns that component.
func projectOut(column, q []float64) float64 {
	coefficient := vec.Dot(column, q)
	vec.Axpy(column, -coefficient, q)
	return coefficient
}

// AppendInPlace calls ProjectOutInPlace, normalizes the residual and appends it to Q. It returns the norm of the
// residual, which is the new diagonal entry of R; coefficients receives the entries above it. If that norm is not above
// tolerance times the norm of column, column counts as linearly dependent: Q is unchanged and the result is 0.
func (g *GramSchmidt) AppendInPlace(column, coefficients []float64, tolerance float64) (diagonal float64) {
	threshold := tolerance * Norm(column)
	g.ProjectOutInPlace(column, coefficients)
	if diagonal = Norm(column); !(diagonal > threshold) || math.IsInf(1/diagonal, 0) {
		return 0
	}
	vec.Affine(column, column, 1/diagonal, 0)
	g.Q = append(g.Q, column)
	return diagonal
}

// PivotedQR is a truncated factorization A = Q R + E.
type PivotedQR struct {
	Q [][]float64 // orthonormal columns, as many as the rank
	R *mat.Dense  // a row for each column of Q, and A's columns in their original order; nil if the rank is 0
	// ResidualSquares is the sum of squares of E, without the columns that count as linearly dependent.
	ResidualSquares float64
}

// PivotedQRInPlace factors columns by modified Gram-Schmidt with column pivoting, and stops at maxRank, so its cost is
// proportional to the rank. A column counts as linearly dependent once its norm has fallen to tolerance times its
// initial norm. The columns' sums of squares must be finite. It overwrites the columns, whose storage Q shares.
func PivotedQRInPlace(ctx context.Context, columns [][]float64, maxRank int, tolerance float64) (PivotedQR, error) {
	sumSquares, thresholds := make([]float64, len(columns)), make([]float64, len(columns))
	for j, column := range columns {
		sumSquares[j] = vec.Dot(column, column)
		thresholds[j] = tolerance * tolerance * sumSquares[j]
	}
	var qr PivotedQR
	var entries []float64
	for len(qr.Q) < maxRank && vec.MaxAbs(sumSquares) > 0 {
		if err := ctx.Err(); err != nil {
			return PivotedQR{}, err
		}
		pivot, row := slices.Index(sumSquares, slices.Max(sumSquares)), make([]float64, len(columns))
		row[pivot], sumSquares[pivot] = math.Sqrt(sumSquares[pivot]), 0
		vec.Affine(columns[pivot], columns[pivot], 1/row[pivot], 0)
		for j, column := range columns {
			if sumSquares[j] > 0 {
				row[j] = projectOut(column, columns[pivot])
				if sumSquares[j] = vec.Dot(column, column); sumSquares[j] <= thresholds[j] {
					sumSquares[j] = 0
				}
			}
		}
		qr.Q, entries = append(qr.Q, columns[pivot]), append(entries, row...)
	}
	if len(qr.Q) > 0 {
		qr.R = mat.NewDense(len(qr.Q), len(columns), entries)
	}
	qr.ResidualSquares = vec.Sum(sumSquares)
	return qr, ctx.Err()
}
