package observation

import (
	"sync"

	"github.com/wellposed/wellposed/stdlib/internal/vec"
)

// Workspace is one goroutine's scratch memory. The zero value is ready to use.
//
// Its methods evaluate one operation each into a new column, which is valid until the next reset. The result has length
// 1 if all operands do, so whatever is constant is computed once.
type Workspace struct {
	columns      [][]float64
	used, length int
	// terms and directions are kept here so that a call does not allocate.
	terms      standardTerms
	directions []direction
}

// workspacePool recycles the scratch memory of the methods that take no Workspace.
var workspacePool = sync.Pool{New: func() any { return &Workspace{} }}

// getWorkspace returns a Workspace from workspacePool, for columns of the given length.
func getWorkspace(length int) *Workspace {
	w := workspacePool.Get().(*Workspace)
	w.reset(length)
	return w
}

// reset frees all columns, and sets the length of those that follow.
func (w *Workspace) reset(length int) { w.used, w.length = 0, length }

// allocate returns a column of full length, with undefined contents.
func (w *Workspace) allocate() []float64 { return w.allocateLength(w.length) }

func (w *Workspace) allocateLength(n int) []float64 {
	if w.used == len(w.columns) {
		w.columns = append(w.columns, nil)
	}
	if w.columns[w.used] == nil || len(w.columns[w.used]) < n {
		w.columns[w.used] = vec.Make(max(n, 1))
	}
	w.used++
	return w.columns[w.used-1][:n]
}

// allocateResult returns a column for the result of an operation on a and b.
func (w *Workspace) allocateResult(a, b []float64) []float64 {
	if len(a) == 1 && len(b) == 1 {
		return w.allocateLength(1)
	}
	return w.allocate()
}

func (w *Workspace) constant(x float64) []float64 {
	dst := w.allocateLength(1)
	dst[0] = x
	return dst
}

// expand returns a copy of a that has full length. nil stands for 0.
func (w *Workspace) expand(a []float64) []float64 {
	dst := w.allocate()
	copyOrClear(dst, a)
	return dst
}

func (w *Workspace) unary(kernel func(dst, a []float64), a []float64) []float64 {
	dst := w.allocateResult(a, a)
	kernel(dst, a)
	return dst
}

func (w *Workspace) binary(kernel func(dst, a, b []float64), a, b []float64) []float64 {
	dst := w.allocateResult(a, b)
	kernel(dst, a, b)
	return dst
}

func (w *Workspace) affine(a []float64, scale, shift float64) []float64 {
	dst := w.allocateResult(a, a)
	vec.Affine(dst, a, scale, shift)
	return dst
}

func (w *Workspace) divide(a, b []float64) []float64 { return w.binary(vec.Div, a, b) }

// multiply returns a b, where nil stands for 0. The result may be an operand.
func (w *Workspace) multiply(a, b []float64) []float64 {
	switch {
	case a == nil || b == nil:
		return nil
	case len(a) == 1 && a[0] == 1:
		return b
	case len(b) == 1 && b[0] == 1:
		return a
	}
	return w.binary(vec.Mul, a, b)
}

// add returns a + b, where nil stands for 0. The result may be an operand.
func (w *Workspace) add(a, b []float64) []float64 {
	switch {
	case a == nil:
		return b
	case b == nil:
		return a
	}
	return w.binary(vec.Add, a, b)
}

// mask returns a where condition is not 0, and 0 elsewhere, even if a is NaN there. A nil condition is true throughout.
func (w *Workspace) mask(condition, a []float64) []float64 {
	if condition == nil || a == nil {
		return a
	}
	dst := w.allocateResult(condition, a)
	vec.Select(dst, condition, a, w.constant(0))
	return dst
}

// copyOrClear sets dst to a, where nil stands for 0.
func copyOrClear(dst, a []float64) {
	if a == nil {
		clear(dst)
	} else {
		vec.Copy(dst, a)
	}
}

// getElement returns element i of a column that may be broadcast, or nil for 0.
func getElement(column []float64, i int) float64 {
	if len(column) == 0 {
		return 0
	}
	return column[min(i, len(column)-1)]
}
