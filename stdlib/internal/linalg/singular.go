package linalg

import (
	"math"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/parallel"
)

// SingularValues returns the singular values of a, largest first, each with an error of a few ulp of the largest.
// It uses Golub-Kahan bidiagonalization.
func SingularValues(pool parallel.Pool, a mat.Matrix) ([]float64, error) {
	tall := asView(a)
	if tall.rows < tall.cols {
		tall = tall.transposed()
	}
	m, n := tall.rows, tall.cols
	if n == 0 {
		return nil, num.CheckFinite(a)
	}
	if n <= maxNarrowColumns && m >= minUnpaddedRows { // padding such a matrix to whole vectors would multiply its memory
		_, values, _, err := SVD(pool, a)
		return values, err
	}
	r := newBidiagonalizer(m, n)
	r.a.submatrix(0, 0, m, n).copyFrom(tall)
	exponent, err := scaleToWorkingRange(r.a.data, a)
	if err != nil {
		return nil, err
	}
	values, superdiagonal := make([]float64, n), make([]float64, n)
	if err := r.bidiagonalize(pool, values, superdiagonal); err != nil {
		return nil, err
	}
	if err := computeBidiagonalValues(pool, values, superdiagonal); err != nil {
		return nil, err
	}
	for i, value := range values {
		values[i] = math.Ldexp(value, exponent)
	}
	return values, nil
}

// bidiagonalizer reduces a tall matrix to bidiagonal form with one pass over it per column. The pass applies a
// Householder reflection from the left and one from the right, and accumulates what the next left reflection needs.
type bidiagonalizer struct {
	a      view // padded with zeros to whole bands
	m      int
	column []float64 // the next column, which then becomes the left reflection's vector u
	w, v   []float64 // the left reflection subtracts u w'; the right one is I - tau v v'
	tau    float64
	// Stripes of rows are assigned cyclically to lanes, and lanes to tasks, so that a worker has the same rows in its
	// cache in every pass.
	sums                    view // for each lane, the sum of its rows weighted by the next column
	stripeHeight, taskCount int
}

func newBidiagonalizer(m, n int) *bidiagonalizer {
	const maxTasks, cacheLine = 64, 8
	width, taskCount := roundUp(n, vec.BandStep), 1
	if m*width >= minParallelPass {
		taskCount = 2 * min(ceilDiv(m*width, 16*minParallelPass), maxTasks/2)
	}
	lanes := roundUp(ceilDiv(m, laneRows), taskCount)
	vectors := newView(2+lanes, width)
	return &bidiagonalizer{
		a: newView(m+vec.BandRows, width), m: m, column: vec.Make(m + vec.BandRows),
		w: vectors.row(0), v: vectors.row(1), sums: vectors.submatrix(2, 0, lanes, width),
		stripeHeight: roundUp(ceilDiv(minParallelPass/16, width), cacheLine), taskCount: taskCount,
	}
}

func (r *bidiagonalizer) bidiagonalize(pool parallel.Pool, diagonal, superdiagonal []float64) error {
	for k := range diagonal {
		if err := r.runPass(pool, k); err != nil {
			return err
		}
		row := r.a.row(k)
		beta, tau := makeHouseholder(r.column[k:r.m])
		if diagonal[k] = beta; k == len(diagonal)-1 {
			break
		}
		if clear(r.w); tau != 0 { // w = tau A'u, and tau u = (column - beta e) / -beta
			w := r.w[k+1:]
			vec.MulAdd(w, row[k+1:], []float64{-beta}, r.sums.row(0)[k+1:])
			vec.Div(w, w, []float64{-beta})
		}
		r.v[k] = 0
		vec.Sub(r.v[k+1:], row[k+1:], r.w[k+1:])
		superdiagonal[k], r.tau = makeHouseholder(r.v[k+1:])
		clear(row) // a finished row stays in its band, and must contribute nothing
		r.column[k] = 0
	}
	return nil
}

// runPass applies the pending reflections to the rows from k, and leaves their column k in column and its weighted sum in sums.
func (r *bidiagonalizer) runPass(pool parallel.Pool, k int) error {
	if (r.m-k)*(r.a.cols-k) < minParallelPass/2 {
		pool = pool.Serial()
	}
	if r.taskCount == 1 { // avoids allocating the closure
		r.updateTaskLanes(k, 0)
	} else if err := pool.ForEach(r.taskCount, func(_, task int) error { r.updateTaskLanes(k, task); return nil }); err != nil {
		return err
	}
	for lanes := r.sums.rows; lanes > 1; lanes -= lanes / 2 { // pairwise summation
		for lane := range lanes / 2 {
			sum := r.sums.row(lane)[k:]
			vec.Add(sum, sum, r.sums.row(lanes - 1 - lane)[k:])
		}
	}
	return pool.Context().Err()
}

func (r *bidiagonalizer) updateTaskLanes(k, task int) {
	for lane := task; lane < r.sums.rows; lane += r.taskCount {
		r.updateLane(k, lane)
	}
}

func (r *bidiagonalizer) updateLane(k, lane int) {
	left := k / vec.BandStep * vec.BandStep // w and v are zero before k, so the finished columns contribute nothing
	w, v, sum, stride := r.w[left:], r.v[left:], r.sums.row(lane)[left:], r.a.rowStride
	clear(sum)
	for top := lane * r.stripeHeight; top < r.m; top += r.sums.rows * r.stripeHeight {
		for i, end := max(top, k/vec.BandRows*vec.BandRows), min(top+r.stripeHeight, r.m); i < end; i += vec.BandRows {
			band, column := r.a.data[i*stride+left:], (*[vec.BandRows]float64)(r.column[i:])
			var factors [vec.BandRows]float64
			vec.BandDots(band, stride, column, w, &factors, v)
			for j := range factors {
				factors[j] *= r.tau
				column[j] = band[j*stride+k-left] - factors[j] // v[k] is 1
			}
			vec.BandGather(band, stride, &factors, v, column, sum)
		}
	}
}
