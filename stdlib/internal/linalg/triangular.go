package linalg

import (
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/parallel"
)

// SolveLower returns L^-1 b for a lower triangular L. It does not read above L's diagonal.
func SolveLower(pool parallel.Pool, lower *mat.Dense, b mat.Matrix) (*mat.Dense, error) {
	return solveTriangular(pool, asView(lower), b, false)
}

// SolveLowerT returns L'^-1 b for a lower triangular L.
func SolveLowerT(pool parallel.Pool, lower *mat.Dense, b mat.Matrix) (*mat.Dense, error) {
	return solveTriangular(pool, asView(lower), b, true)
}

func solveTriangular(pool parallel.Pool, lower view, b mat.Matrix, transpose bool) (*mat.Dense, error) {
	n := lower.rows
	rows, cols := b.Dims()
	if rows != n || lower.cols != n || rows*cols == 0 {
		return nil, fmt.Errorf("the triangular matrix is %d x %d and the right side %d x %d; expected a square matrix and a nonempty right side with as many rows", n, lower.cols, rows, cols)
	}
	for i := range n {
		if lower.at(i, i) == 0 {
			return nil, ErrSingular
		}
	}
	right := asView(b)
	if n > maxUnblockedRows && cols <= maxNarrowColumns {
		return solveColumns(pool, lower, right, transpose)
	}
	if transpose { // with its equations and unknowns in reverse order, L' is lower triangular too
		lower, right = lower.transposed().flipBoth(), right.flipRows()
	}
	x, err := cloneView(pool, right)
	if err != nil {
		return nil, err
	}
	if err := (triangle{lower, false}).solve(pool, x); err != nil {
		return nil, err
	}
	if transpose {
		x.reverseRows()
	}
	return x.asDense(), nil
}

// triangle is the lower triangle of a view. If unit is set, the diagonal is taken to be 1 and is not read.
type triangle struct {
	view
	unit bool
}

// solve sets x = L^-1 x.
func (lower triangle) solve(pool parallel.Pool, x view) error {
	if x.rows > maxUnblockedRows {
		return newBlockedEngine(pool).solve(lower, x)
	}
	for i := range x.rows {
		row := x.row(i)
		for k := range i {
			vec.Axpy(row, -lower.at(i, k), x.row(k))
		}
		if !lower.unit {
			vec.Div(row, row, []float64{lower.at(i, i)})
		}
	}
	return nil
}

// solveColumns solves for a few right-hand sides by substitution, with one pass over the rows of L.
func solveColumns(pool parallel.Pool, lower, right view, transpose bool) (*mat.Dense, error) {
	columns, err := cloneView(pool, right.transposed())
	if err != nil {
		return nil, err
	}
	for step := range lower.rows {
		if err := pool.Context().Err(); err != nil {
			return nil, err
		}
		for j := range columns.rows {
			if x, i := columns.row(j), lower.rows-1-step; transpose {
				x[i] /= lower.at(i, i)
				vec.Axpy(x[:i], -x[i], lower.row(i))
			} else {
				x[step] = (x[step] - vec.Dot(x[:step], lower.row(step))) / lower.at(step, step)
			}
		}
	}
	x, err := cloneView(pool, columns.transposed())
	if err != nil {
		return nil, err
	}
	return x.asDense(), nil
}

// solve sets x = L^-1 x. Each task takes a block of columns from top to bottom.
func (e *blockedEngine) solve(lower triangle, x view) error {
	pool := selectPool(e.Pool, x.rows*x.rows*x.cols/2)
	columnParts := partitionColumns(x.cols, pool.WorkerCount())
	return pool.ForEach(columnParts.partCount, func(worker, task int) error {
		left, cols := columnParts.getRange(task)
		w := &e.workspaces[worker]
		for k := 0; k < x.rows; k += depthBlock {
			depth := min(depthBlock, x.rows-k)
			block, below := x.submatrix(k, left, depth, cols), x.rows-k-depth
			w.packRight(block)
			if !slices.ContainsFunc(w.right, func(entry float64) bool { return math.Float64bits(entry) != 0 }) {
				continue // skipping zero blocks saves two thirds of the work of an inverse
			}
			w.solvePacked(triangle{lower.submatrix(k, k, depth, depth), lower.unit}, block)
			if err := w.addProduct(x.submatrix(k+depth, left, below, cols), lower.submatrix(k+depth, k, below, depth), -1, below); err != nil {
				return err
			}
		}
		return nil
	})
}

// solvePacked solves for the packed right in place, and copies the solution to x.
func (w *workspace) solvePacked(lower triangle, x view) {
	for i := 0; i < x.rows; i += vec.TileRows {
		rows := min(vec.TileRows, x.rows-i)
		w.packLeft(lower.submatrix(i, 0, rows, i+rows))
		diagonalTile := w.left[i*vec.TileRows:]
		for k := range vec.TileRows {
			if lower.unit || k >= rows {
				diagonalTile[k*vec.TileRows+k] = 1
			}
		}
		for j := 0; j < x.cols; j += vec.TileCols {
			tile, cols := w.panel(j)[i*vec.TileCols:], min(vec.TileCols, x.cols-j)
			vec.MulTile(tile, vec.TileCols, w.left, w.panel(j), i, -1)
			vec.SolveTile(tile, diagonalTile)
			x.submatrix(i, j, rows, cols).copyFrom(view{tile, 0, rows, cols, vec.TileCols, 1})
		}
	}
}
