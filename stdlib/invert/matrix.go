package invert

import (
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
)

// batchedMatrix is one small matrix per lane. Each cell is a column over the lanes, so one kernel call does a scalar
// operation for all of them. A cell of length 1 is broadcast to every lane, and a nil cell is zero.
type batchedMatrix struct {
	rows, cols, rowStride, colStride int
	cells                            model.Block
}

func wrapMatrix(rows, cols int, cells model.Block) batchedMatrix {
	return batchedMatrix{rows, cols, cols, 1, cells}
}

func (g batchedMatrix) at(i, j int) []float64 { return g.cells[i*g.rowStride+j*g.colStride] }

// sliceRow returns the cells of row i of a matrix that is not transposed.
func (g batchedMatrix) sliceRow(i int) model.Block { return g.cells[i*g.cols : (i+1)*g.cols] }

func (g batchedMatrix) transpose() batchedMatrix {
	return batchedMatrix{g.cols, g.rows, g.colStride, g.rowStride, g.cells}
}

// The elementwise methods below need operands of equal shape and strides, with no nil cell.

func (g batchedMatrix) copyFrom(from batchedMatrix) {
	for i, cell := range g.cells {
		vec.Copy(cell, from.cells[i])
	}
}

func (g batchedMatrix) addScaled(scale float64, other batchedMatrix) {
	for i, cell := range g.cells {
		vec.Axpy(cell, scale, other.cells[i])
	}
}

func (g batchedMatrix) scaleLanes(by []float64) {
	for _, cell := range g.cells {
		vec.Mul(cell, cell, by)
	}
}

func (g batchedMatrix) multiplyScalar(x float64) {
	for _, cell := range g.cells {
		vec.Affine(cell, cell, x, 0)
	}
}

// selectLanes copies from into the lanes where mask is nonzero.
func (g batchedMatrix) selectLanes(mask []float64, from batchedMatrix) {
	for i, cell := range g.cells {
		vec.Select(cell, mask, from.cells[i], cell)
	}
}

// copyLowerToUpper makes g symmetric from its lower triangle.
func (g batchedMatrix) copyLowerToUpper() {
	for i := range g.rows {
		for j := range i {
			copy(g.at(j, i), g.at(i, j))
		}
	}
}

// addProduct adds a b to g.
func (g batchedMatrix) addProduct(a, b batchedMatrix) {
	for i := range g.rows {
		for j := range g.cols {
			sumProducts(g.at(i, j), g.at(i, j), a, b, i, j, 0, a.cols)
		}
	}
}

// sumProducts sets dst to base plus terms lo to hi-1 of entry (i, j) of a b. A nil base is zero.
func sumProducts(dst, base []float64, a, b batchedMatrix, i, j, lo, hi int) {
	left, right := i*a.rowStride+lo*a.colStride, lo*b.rowStride+j*b.colStride
	for k := lo; k < hi; k, left, right = k+1, left+a.colStride, right+b.rowStride {
		switch {
		case a.cells[left] == nil || b.cells[right] == nil:
			continue
		case base == nil:
			vec.Mul(dst, a.cells[left], b.cells[right])
		default:
			vec.MulAdd(dst, a.cells[left], b.cells[right], base)
		}
		base = dst
	}
	if base == nil {
		clear(dst)
	} else if &base[0] != &dst[0] {
		vec.Copy(dst, base)
	}
}

// arena is a stack allocator of columns of one width. Restoring top frees them, so a loop allocates only once.
type arena struct {
	width, top int
	columns    model.Block
}

func (a *arena) reset(width int) { a.width, a.top = width, 0 }

// allocSymmetric returns an uninitialized n x n matrix whose two triangles share their cells.
func (a *arena) allocSymmetric(n int) batchedMatrix {
	g := wrapMatrix(n, n, make(model.Block, n*n))
	for i := range n {
		for j := range i + 1 {
			g.cells[i*n+j] = a.allocColumn()
			g.cells[j*n+i] = g.cells[i*n+j]
		}
	}
	return g
}

// allocMatrix returns an uninitialized matrix.
func (a *arena) allocMatrix(rows, cols int) batchedMatrix {
	newTop := a.top + rows*cols
	if newTop > len(a.columns) {
		a.columns = append(a.columns, model.NewBlock(newTop-len(a.columns), a.width)...)
	}
	cells := a.columns[a.top:newTop:newTop]
	for i, cell := range cells {
		if cap(cell) < a.width {
			cells[i] = vec.Make(a.width)
		} else if len(cell) != a.width {
			cells[i] = cell[:a.width]
		}
	}
	a.top = newTop
	return wrapMatrix(rows, cols, cells)
}

func (a *arena) allocColumn() []float64 { return a.allocMatrix(1, 1).cells[0] }

func (a *arena) allocZeros(rows, cols int) batchedMatrix {
	g := a.allocMatrix(rows, cols)
	for _, cell := range g.cells {
		clear(cell)
	}
	return g
}

func (a *arena) allocIdentity(n int) batchedMatrix {
	g := a.allocZeros(n, n)
	for j := range n {
		vec.Fill(g.at(j, j), 1)
	}
	return g
}

func (a *arena) clone(from batchedMatrix) batchedMatrix {
	g := a.allocMatrix(from.rows, from.cols)
	for i := range g.rows {
		for j := range g.cols {
			if cell := from.at(i, j); cell != nil {
				vec.Copy(g.at(i, j), cell)
			} else {
				clear(g.at(i, j))
			}
		}
	}
	return g
}

func (a *arena) multiply(x, y batchedMatrix) batchedMatrix {
	g := a.allocMatrix(x.rows, y.cols)
	for i := range g.rows {
		for j := range g.cols {
			sumProducts(g.at(i, j), nil, x, y, i, j, 0, x.cols)
		}
	}
	return g
}

// multiplyAdd returns the vector base + x y.
func (a *arena) multiplyAdd(base, x, y batchedMatrix) batchedMatrix {
	g := a.allocMatrix(x.rows, 1)
	for i, cell := range g.cells {
		sumProducts(cell, base.cells[i], x, y, i, 0, 0, x.cols)
	}
	return g
}

// dot returns the inner product of two vectors in each lane.
func (a *arena) dot(x, y batchedMatrix) []float64 { return a.multiply(x.transpose(), y).cells[0] }

// factorCholesky replaces the lower triangle of g by its Cholesky factor: NaN where g is not positive definite.
func (a *arena) factorCholesky(g batchedMatrix) {
	sum := a.allocColumn()
	for j := range g.rows {
		for i := j; i < g.rows; i++ {
			cell := g.at(i, j)
			if j > 0 {
				sumProducts(sum, nil, g, g.transpose(), i, j, 0, j)
				vec.Sub(cell, cell, sum)
			}
			if i == j {
				vec.Sqrt(cell, cell)
			} else {
				vec.Div(cell, cell, g.at(j, j))
			}
		}
	}
	a.top--
}

// solveLower replaces x by L^-1 x. It reads only the lower triangle of l, as do the methods below.
func (a *arena) solveLower(l, x batchedMatrix) {
	for i := range x.rows {
		a.substituteRow(l, x, i, 0, i)
	}
}

// solveLowerTransposed replaces x by L'^-1 x.
func (a *arena) solveLowerTransposed(l, x batchedMatrix) {
	for i := x.rows - 1; i >= 0; i-- {
		a.substituteRow(l.transpose(), x, i, i+1, x.rows)
	}
}

func (a *arena) substituteRow(l, x batchedMatrix, i, lo, hi int) {
	sum, isCoupled := a.allocColumn(), false
	for k := lo; k < hi && !isCoupled; k++ {
		isCoupled = l.at(i, k) != nil
	}
	for j := range x.cols {
		cell := x.at(i, j)
		if isCoupled {
			sumProducts(sum, nil, l, x, i, j, lo, hi)
			vec.Sub(cell, cell, sum)
		}
		vec.Div(cell, cell, l.at(i, i))
	}
	a.top--
}

// solveCholesky returns (L L')^-1 x.
func (a *arena) solveCholesky(l, x batchedMatrix) batchedMatrix {
	x = a.clone(x)
	a.solveLower(l, x)
	a.solveLowerTransposed(l, x)
	return x
}

// whiten returns L' (x - center), which is standard normal if the vector x has precision L L'.
func (a *arena) whiten(l, x, center batchedMatrix) batchedMatrix {
	e := a.allocMatrix(x.rows, 1)
	for i, cell := range e.cells {
		vec.Sub(cell, x.cells[i], center.cells[i])
	}
	for i, cell := range e.cells {
		sumProducts(cell, nil, l.transpose(), e, i, 0, i, e.rows)
	}
	return e
}

// unwhiten is the inverse of whiten.
func (a *arena) unwhiten(l, e, center batchedMatrix) batchedMatrix {
	x := a.clone(e)
	a.solveLowerTransposed(l, x)
	x.addScaled(1, center)
	return x
}

// logDet returns ln det L.
func (a *arena) logDet(l batchedMatrix) []float64 {
	sum, term := a.allocZeros(1, 1).cells[0], a.allocColumn()
	for i := range l.rows {
		vec.Log(term, l.at(i, i))
		vec.Add(sum, sum, term)
	}
	a.top--
	return sum
}
