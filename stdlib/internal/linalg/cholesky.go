package linalg

import (
	"errors"
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/parallel"
)

// ErrNotPositiveDefinite is the error of a Cholesky factorization that fails on a finite matrix.
var ErrNotPositiveDefinite = errors.New("the matrix is not positive definite")

// Cholesky returns the lower triangular L with L L' = a. Its entries above the diagonal are 0.
func Cholesky(pool parallel.Pool, a mat.Symmetric) (*mat.Dense, error) {
	// Factor L', whose rows are contiguous like those of a's stored triangle.
	u, err := copyUpperTriangle(pool, a)
	if err != nil {
		return nil, err
	}
	return factorUpper(pool, u)
}

// factorUpper overwrites u, whose upper triangle holds a symmetric matrix, with its Cholesky factor L.
func factorUpper(pool parallel.Pool, u view) (_ *mat.Dense, err error) {
	if u.rows <= vec.TileCols {
		err = factorUnblocked(u)
	} else {
		counter, uncounted := pool.StartCounter(countFactorSteps(u.rows))
		err = newBlockedEngine(uncounted).factorBlocked(u, choleskyBlock, counter.Add)
		counter.Close()
	}
	if err != nil {
		return nil, err
	}
	if err := forEachStrip(pool, u, u, moveBelowDiagonal); err != nil {
		return nil, err
	}
	return u.asDense(), nil
}

// copyUpperTriangle copies a's entries on and above the diagonal, which must be finite.
func copyUpperTriangle(pool parallel.Pool, a mat.Symmetric) (view, error) {
	n := a.SymmetricDim()
	if n == 0 {
		return view{}, num.CheckFinite(a)
	}
	var from view
	if stored, ok := a.(mat.RawSymmetricer); ok {
		raw := stored.RawSymmetric()
		from = view{raw.Data, 0, n, n, raw.Stride, 1}
	} else {
		from = asView(a)
	}
	u := newView(n, n)
	err := forEachStrip(pool, u, from, func(u, from view, first, end int) error {
		for i := first; i < end; i++ {
			row := u.row(i)[i:]
			if copy(row, from.row(i)[i:]); !vec.Finite(row) {
				return errNotFinite
			}
		}
		return nil
	})
	if errors.Is(err, errNotFinite) {
		err = num.CheckFinite(a)
	}
	return u, err
}

var errNotFinite = errors.New("an entry is not finite")

// countFactorSteps measures the work of factoring a matrix of order n, for progress reports.
func countFactorSteps(n int) int {
	tiles := n / vec.TileCols
	return tiles * tiles * tiles
}

// factorBlocked overwrites the upper triangle of u with L' (right-looking blocked Cholesky). The entries below the
// diagonal are left undefined. addSteps receives the work done, in the units of countFactorSteps.
func (e *blockedEngine) factorBlocked(u view, blockSize int, addSteps func(steps int)) error {
	for u.rows > vec.TileCols {
		size := min(blockSize, u.rows)
		diagonalBlock, rest := u.submatrix(0, 0, size, size), u.rows-size
		var err error
		if size > vec.TileCols {
			err = e.factorBlocked(diagonalBlock, vec.TileCols, func(int) {})
		} else {
			err = factorUnblocked(diagonalBlock)
		}
		if err != nil || rest == 0 {
			return err
		}
		panel := u.submatrix(0, size, size, rest)
		if err := e.solve(triangle{diagonalBlock.transposed(), false}, panel); err != nil {
			return err
		}
		u = u.submatrix(size, size, rest, rest)
		if err := e.subtractGram(u, panel); err != nil {
			return err
		}
		addSteps(countFactorSteps(rest+size) - countFactorSteps(rest))
	}
	return factorUnblocked(u)
}

func factorUnblocked(u view) error {
	for k := range u.rows {
		row := u.row(k)
		if !(row[k] > 0) {
			return ErrNotPositiveDefinite
		}
		row[k] = math.Sqrt(row[k])
		vec.Div(row[k+1:], row[k+1:], row[k:k+1])
		for i := k + 1; i < u.rows; i++ {
			vec.Axpy(u.row(i)[i:], -row[i], row[i:])
		}
	}
	return nil
}

// subtractGram subtracts panel' panel from the upper triangle of u (a symmetric rank-k update). The tallest columns go
// first, for load balancing.
func (e *blockedEngine) subtractGram(u, panel view) error {
	pool := selectPool(e.Pool, u.rows*u.cols*panel.rows/2)
	columnParts := partitionColumns(u.cols, 2*pool.WorkerCount()-1)
	return pool.ForEach(columnParts.partCount, func(worker, part int) error {
		left, cols := columnParts.getRange(columnParts.partCount - 1 - part)
		w := &e.workspaces[worker]
		w.packRight(panel.submatrix(0, left, panel.rows, cols))
		return w.addProduct(u.submatrix(0, left, left+cols, cols), panel.transposed().submatrix(0, 0, left+cols, panel.rows), -1, left)
	})
}

// moveBelowDiagonal transposes columns first to end of the upper triangle into rows, and zeroes those columns.
func moveBelowDiagonal(u, _ view, first, end int) error {
	vec.Transpose(u.data[first*u.rowStride:], u.rowStride, u.data[first:], u.rowStride, first, end-first)
	for i := range end {
		row := u.row(i)
		for j := max(i+1, first); i >= first && j < end; j++ {
			u.data[j*u.rowStride+i] = row[j]
		}
		clear(row[max(i+1, first):end])
	}
	return nil
}

// SolveCholesky returns (L L')^-1 b.
func SolveCholesky(pool parallel.Pool, lower *mat.Dense, b mat.Matrix) (*mat.Dense, error) {
	half, err := SolveLower(pool, lower, b)
	if err != nil {
		return nil, err
	}
	return SolveLowerT(pool, lower, half)
}

// LogDet returns ln det(L L') for a Cholesky factor L.
func LogDet(lower *mat.Dense) (sum float64) {
	for i := range lower.RawMatrix().Rows {
		sum += 2 * math.Log(lower.At(i, i))
	}
	return sum
}

// Diagonal returns the square matrix with the given diagonal, which must not be empty.
func Diagonal(entries []float64) *mat.Dense {
	a := mat.NewDense(len(entries), len(entries), nil)
	for i, x := range entries {
		a.Set(i, i, x)
	}
	return a
}

// Identity returns the n x n identity, for n > 0.
func Identity(n int) *mat.Dense { return Diagonal(slices.Repeat([]float64{1}, n)) }
