package linalg

import (
	"context"
	"fmt"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/parallel"
)

// Mul returns the matrix product a b. Pass a.T() for a transpose.
func Mul(pool parallel.Pool, a, b mat.Matrix) (*mat.Dense, error) {
	rows, inner := a.Dims()
	depth, cols := b.Dims()
	if inner != depth || rows == 0 || inner == 0 || cols == 0 {
		return nil, fmt.Errorf("cannot multiply a %d x %d matrix by a %d x %d matrix", rows, inner, depth, cols)
	}
	if err := num.CheckSize(rows, cols); err != nil {
		return nil, err
	}
	product, left, right := newView(rows, cols), asView(a), asView(b)
	var err error
	switch {
	case rows*inner*cols <= maxDirectProduct:
		mulDirect(product, left, right)
		err = pool.Context().Err()
	case cols <= maxNarrowColumns && left.colStride == 1:
		err = mulByDots(pool, product, left, right)
	default:
		err = newBlockedEngine(pool).mul(product, left, right, 1)
	}
	if err != nil {
		return nil, err
	}
	return product.asDense(), nil
}

func mulDirect(product, left, right view) {
	for i := range product.rows {
		for j := range product.cols {
			sum, a, b := 0.0, left.index(i, 0), right.index(0, j)
			for k := range left.cols {
				sum += left.data[a+k*left.colStride] * right.data[b+k*right.rowStride]
			}
			product.data[i*product.cols+j] = sum
		}
	}
}

func mulByDots(pool parallel.Pool, product, left, right view) (err error) {
	columns := right.transposed()
	if columns.colStride != 1 {
		if columns, err = cloneView(pool, columns); err != nil {
			return err
		}
	}
	return forEachStrip(pool, left, columns, func(left, columns view, first, end int) error {
		for i := first; i < end; i++ {
			for j := range columns.rows {
				product.data[i*product.cols+j] = vec.Dot(left.row(i), columns.row(j))
			}
		}
		return nil
	})
}

// blockedEngine runs the blocked algorithms: it is a pool with a packing workspace per worker. An entry goes through the
// same arithmetic in any tile and any task, so the partition may depend on the worker count.
type blockedEngine struct {
	parallel.Pool
	workspaces []workspace
}

func newBlockedEngine(pool parallel.Pool) *blockedEngine {
	e := &blockedEngine{pool, make([]workspace, pool.WorkerCount())}
	for i := range e.workspaces {
		e.workspaces[i].ctx = pool.Context()
	}
	return e
}

// selectPool returns pool, or its serial form if the multiplication count is too small for parallel execution.
func selectPool(pool parallel.Pool, multiplications int) parallel.Pool {
	if multiplications < minParallelProducts {
		return pool.Serial()
	}
	return pool
}

// partition divides rows or columns into parts of whole tiles, as evenly as possible.
type partition struct{ length, tile, partCount int }

// partitionColumns makes the part count a multiple of workerCount, unless parts would be narrower than minPartWidth.
func partitionColumns(cols, workerCount int) partition {
	return partition{cols, vec.TileCols, min(roundUp(ceilDiv(cols, widthBlock), workerCount), ceilDiv(cols, minPartWidth))}
}

func (p partition) getRange(part int) (first, size int) {
	tiles := ceilDiv(p.length, p.tile)
	first = part * tiles / p.partCount * p.tile
	return first, min((part+1)*tiles/p.partCount*p.tile, p.length) - first
}

// mul adds scale * left * right to sum (GEMM, with Goto's packing).
func (e *blockedEngine) mul(sum, left, right view, scale float64) error {
	pool := selectPool(e.Pool, sum.rows*sum.cols*left.cols)
	columnParts := partitionColumns(sum.cols, pool.WorkerCount())
	parts := max(ceilDiv(sum.rows, heightBlock), pool.WorkerCount()/columnParts.partCount)
	rowParts := partition{sum.rows, vec.TileRows, min(parts, ceilDiv(sum.rows, vec.TileRows))}
	return pool.ForEach(columnParts.partCount*rowParts.partCount, func(worker, task int) error {
		i, rows := rowParts.getRange(task / columnParts.partCount)
		j, cols := columnParts.getRange(task % columnParts.partCount)
		w := &e.workspaces[worker]
		for k := 0; k < left.cols; k += depthBlock {
			depth := min(depthBlock, left.cols-k)
			w.packRight(right.submatrix(k, j, depth, cols))
			if err := w.addProduct(sum.submatrix(i, j, rows, cols), left.submatrix(i, k, rows, depth), scale, rows); err != nil {
				return err
			}
		}
		return nil
	})
}

// workspace holds the factors of a product, packed as vec.MulTile reads them.
type workspace struct {
	ctx         context.Context
	left, right []float64
	panelSize   int // the length of each panel of vec.TileCols columns in right
	edge        [vec.TileRows * vec.TileCols]float64
}

func resizeBuffer(buffer []float64, n int) []float64 {
	if cap(buffer) < n {
		return vec.MakeUninitialized(n)
	}
	return buffer[:n]
}

// pack copies from into packed, in rows of the given width, padded with zeros.
func pack(packed []float64, width int, from view) {
	if from.rows*from.cols < len(packed) {
		clear(packed)
	}
	view{packed, 0, from.rows, from.cols, width, 1}.copyFrom(from)
}

// packLeft packs strip, which has at most vec.TileRows rows.
func (w *workspace) packLeft(strip view) {
	w.left = resizeBuffer(w.left, roundUp(strip.cols, vec.TileRows)*vec.TileRows)
	pack(w.left, vec.TileRows, strip.transposed())
}

func (w *workspace) packRight(block view) {
	w.panelSize = roundUp(block.rows, vec.TileRows) * vec.TileCols
	w.right = resizeBuffer(w.right, ceilDiv(block.cols, vec.TileCols)*w.panelSize)
	for j := 0; j < block.cols; j += vec.TileCols {
		pack(w.panel(j), vec.TileCols, block.submatrix(0, j, block.rows, min(vec.TileCols, block.cols-j)))
	}
}

// panel returns the packed columns from index j.
func (w *workspace) panel(j int) []float64 { return w.right[j/vec.TileCols*w.panelSize:][:w.panelSize] }

// addProduct adds scale * left * (the packed right) to sum. It may skip the entries [i, j] with i > j + lowerBandwidth.
func (w *workspace) addProduct(sum, left view, scale float64, lowerBandwidth int) error {
	for i := 0; i < sum.rows; i += vec.TileRows {
		if err := w.ctx.Err(); err != nil {
			return err
		}
		rows := min(vec.TileRows, sum.rows-i)
		w.packLeft(left.submatrix(i, 0, rows, left.cols))
		for j := max(i-lowerBandwidth, 0) / vec.TileCols * vec.TileCols; j < sum.cols; j += vec.TileCols {
			prefetchStrip(left, i+vec.TileRows, j/vec.TileCols)
			cols := min(vec.TileCols, sum.cols-j)
			if rows == vec.TileRows && cols == vec.TileCols {
				vec.MulTile(sum.data[sum.index(i, j):], sum.rowStride, w.left, w.panel(j), left.cols, scale)
				continue
			}
			tile, edge := sum.submatrix(i, j, rows, cols), view{w.edge[:], 0, rows, cols, vec.TileCols, 1}
			edge.copyFrom(tile)
			vec.MulTile(w.edge[:], vec.TileCols, w.left, w.panel(j), left.cols, scale)
			tile.copyFrom(edge)
		}
	}
	return nil
}

// prefetchStrip prefetches one of vec.TileRows parts of the strip of left that starts at row i.
func prefetchStrip(left view, i, part int) {
	const cacheLine = 8 // entries
	if i+vec.TileRows > left.rows || part >= vec.TileRows {
		return
	}
	if count := left.cols / cacheLine; left.colStride == 1 {
		vec.Prefetch(&left.data[left.index(i+part, 0)], cacheLine, count+1)
	} else {
		vec.Prefetch(&left.data[left.index(i+vec.TileRows-1, part*count)], left.colStride, count)
	}
}
