package linalg

import (
	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/parallel"
)

// Block sizes and thresholds. Several affect rounding, so none may depend on the machine or the worker count.
const (
	depthBlock            = 128               // terms of a product that one pass adds; a packed strip and a panel of them fit in 32 KiB of L1
	widthBlock            = 10 * vec.TileCols // columns packed at once; with depthBlock they fill 240 KiB of L2
	minPartWidth          = 3 * vec.TileCols  // minimum columns per task, to amortize packing a strip
	heightBlock           = 512               // rows of a product in one task
	choleskyBlock         = 5 * vec.TileCols  // at most depthBlock
	stripRows             = 64                // rows of a copy in one task
	maxDirectProduct      = 512               // multiplications up to which a product is computed without packing
	maxNarrowColumns      = 4                 // columns up to which a matrix is processed column by column
	maxUnblockedRows      = 12                // equations up to which a triangular solve is unblocked
	minParallelProducts   = 1 << 22           // multiplications from which a product runs in parallel
	minParallelEntries    = 1 << 19           // entries from which a pass over memory runs in parallel
	minParallelPass       = 1 << 15           // entries from which a bidiagonalization pass runs in parallel
	laneRows              = 256               // rows that such a pass sums sequentially, which bounds its rounding error
	bisectionBatch        = 32                // singular values bisected at once, to fill the divider's pipeline
	minUnpaddedRows       = 1 << 16           // rows from which narrow matrices are not padded
	panelWidth            = 8                 // columns that an LU factorization eliminates without blocking
	maxPlainJacobiColumns = 32                // columns up to which the Jacobi SVD is not preconditioned
)

// view is a strided matrix: entry [i, j] is data[start + i*rowStride + j*colStride].
type view struct {
	data                                    []float64
	start, rows, cols, rowStride, colStride int
}

func newView(rows, cols int) view { return allocateView(vec.Make, rows, cols) }

func allocateView(allocate func(n int) []float64, rows, cols int) view {
	if rows*cols <= maxDirectProduct {
		return view{make([]float64, rows*cols), 0, rows, cols, cols, 1}
	}
	return view{allocate(rows * cols), 0, rows, cols, cols, 1}
}

// asView shares the storage of a dense matrix or of its transpose, and copies any other matrix.
func asView(a mat.Matrix) view {
	if transpose, ok := a.(mat.Transpose); ok {
		return asView(transpose.Matrix).transposed()
	}
	raw := num.AsDense(a).RawMatrix()
	return view{raw.Data, 0, raw.Rows, raw.Cols, raw.Stride, 1}
}

// asDense requires contiguous storage, as from newView.
func (v view) asDense() *mat.Dense { return mat.NewDense(v.rows, v.cols, v.data) }

func (v view) index(i, j int) int  { return v.start + i*v.rowStride + j*v.colStride }
func (v view) at(i, j int) float64 { return v.data[v.index(i, j)] }

// row requires colStride to be 1.
func (v view) row(i int) []float64 { return v.data[v.start+i*v.rowStride:][:v.cols] }

func (v view) submatrix(i, j, rows, cols int) view {
	return view{v.data, v.index(i, j), rows, cols, v.rowStride, v.colStride}
}

func (v view) transposed() view {
	return view{v.data, v.start, v.cols, v.rows, v.colStride, v.rowStride}
}

func (v view) flipRows() view {
	return view{v.data, v.index(v.rows-1, 0), v.rows, v.cols, -v.rowStride, v.colStride}
}

// flipBoth reverses the order of the rows and of the columns, which makes an upper triangle a lower one.
func (v view) flipBoth() view { return v.flipRows().transposed().flipRows().transposed() }

// copyFrom copies from into v, whose rows must be contiguous.
func (v view) copyFrom(from view) {
	switch {
	case from.colStride == 1 && from.rowStride > 0 && v.cols > maxNarrowColumns:
		vec.CopyBlock(v.data[v.start:], v.rowStride, from.data[from.start:], from.rowStride, v.rows, v.cols)
	case from.rowStride == 1 && from.colStride > 0 && v.rows > maxNarrowColumns:
		vec.Transpose(v.data[v.start:], v.rowStride, from.data[from.start:], from.colStride, v.cols, v.rows)
	default:
		for i := range v.rows {
			row, offset := v.row(i), from.index(i, 0)
			for j := range row {
				row[j] = from.data[offset+j*from.colStride]
			}
		}
	}
}

func (v view) swapRows(i, k int) {
	a, b := v.row(i), v.row(k)
	for j := range a {
		a[j], b[j] = b[j], a[j]
	}
}

func (v view) reverseRows() {
	for i := range v.rows / 2 {
		v.swapRows(i, v.rows-1-i)
	}
}

// cloneView returns a copy with contiguous rows.
func cloneView(pool parallel.Pool, from view) (view, error) {
	to := allocateView(vec.MakeUninitialized, from.rows, from.cols)
	return to, forEachStrip(pool, to, from, func(to, from view, first, end int) error {
		to.submatrix(first, 0, end-first, to.cols).copyFrom(from.submatrix(first, 0, end-first, to.cols))
		return nil
	})
}

// forEachStrip calls pass on ranges of the rows of to, in parallel if it is large. The views are passed as arguments so
// that a small pass allocates no closure.
func forEachStrip(pool parallel.Pool, to, from view, pass func(to, from view, first, end int) error) error {
	if to.rows*to.cols < minParallelEntries {
		if err := pool.Context().Err(); err != nil {
			return err
		}
		return pass(to, from, 0, to.rows)
	}
	height := max(stripRows, minParallelEntries/16/to.cols)
	return pool.ForEach(ceilDiv(to.rows, height), func(_, strip int) error {
		return pass(to, from, strip*height, min((strip+1)*height, to.rows))
	})
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }
func roundUp(a, b int) int { return ceilDiv(a, b) * b }
