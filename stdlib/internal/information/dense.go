package information

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/linalg"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/parallel"
)

// maxSmallSize is the size up to which plain loops are faster than setting up a factorization or product.
const maxSmallSize = linalg.MaxJacobiRows

func scaleInPlace(a []float64, by float64) {
	for i := range a {
		a[i] *= by
	}
}

// flatten returns the entries of a in row-major order, without copying if a is contiguous.
func flatten(a *mat.Dense) []float64 {
	raw := a.RawMatrix()
	if raw.Stride != raw.Cols {
		raw = mat.DenseCopyOf(a).RawMatrix()
	}
	return raw.Data[:raw.Rows*raw.Cols]
}

func isDiagonal(a *mat.Dense) bool {
	for i := range a.RawMatrix().Rows {
		if row := a.RawRowView(i); vec.MaxAbs(row[:i]) != 0 || vec.MaxAbs(row[i+1:]) != 0 {
			return false
		}
	}
	return true
}

// multiplyTransposed sets dst to a'b, where both have n rows.
func multiplyTransposed(pool parallel.Pool, dst, a, b []float64, n int) error {
	rows, cols := len(a)/n, len(b)/n
	if n > maxSmallSize {
		product, err := linalg.Mul(pool, mat.NewDense(n, rows, a).T(), mat.NewDense(n, cols, b))
		if err == nil {
			copy(dst, flatten(product))
		}
		return err
	}
	clear(dst)
	for index, x := range a {
		vec.RowAxpy(dst[index%rows*cols:][:cols], x, b[index/rows*cols:])
	}
	return nil
}

// orthogonalizeRows applies an orthogonal transform to the rows of a, making their first lead entries orthogonal. Those
// are then the right singular vectors times the singular values, in decreasing order.
func orthogonalizeRows(pool parallel.Pool, a []float64, width, lead int) error {
	n := len(a) / width
	if n <= maxSmallSize {
		return linalg.OrthogonalizeRows(a, width, lead)
	}
	whole, padded := mat.NewDense(n, width, a), mat.NewDense(n, max(n, lead), nil)
	padded.Copy(whole.Slice(0, n, 0, lead))
	u, _, _, err := linalg.SVD(pool, padded)
	if err != nil {
		return err
	}
	rotated, err := linalg.Mul(pool, u.T(), whole)
	if err == nil {
		whole.Copy(rotated)
	}
	return err
}

// SingularValues is linalg.SingularValues without its set-up for a small matrix. It may overwrite a.
func SingularValues(pool parallel.Pool, a []float64, width int) ([]float64, error) {
	n := len(a) / width
	top := vec.MaxAbs(a)
	if n > maxSmallSize || !(top > 1e-100 && top < 1e100) {
		return linalg.SingularValues(pool, mat.NewDense(n, width, a))
	}
	if n == 2 && width == 2 { // a scaled rotation plus a scaled reflection
		length := func(x, y float64) float64 { return math.Sqrt(x*x + y*y) }
		largest := (length(a[0]+a[3], a[1]-a[2]) + length(a[0]-a[3], a[1]+a[2])) / 2
		a[0], a[1] = largest, math.Abs(a[0]*a[3]-a[1]*a[2])/largest
		return a[:2], nil
	}
	if err := linalg.OrthogonalizeRows(a, width, width); err != nil {
		return nil, err
	}
	values := make([]float64, min(n, width))
	for i := range values {
		row := a[i*width : (i+1)*width]
		values[i] = math.Sqrt(vec.RowDot(row, row))
	}
	return values, nil
}

// computeMinEigenvalue returns the least eigenvalue of a positive semidefinite n x n matrix, and may overwrite it.
func computeMinEigenvalue(pool parallel.Pool, a []float64, n int) (float64, error) {
	values, err := SingularValues(pool, a, n)
	if err != nil {
		return 0, err
	}
	return slices.Min(values), nil
}

// computeEigen returns the eigenvalues of a positive semidefinite matrix, how many exceed a fraction of the largest, and the
// eigenvectors as columns.
func computeEigen(pool parallel.Pool, a []float64, n int, fraction float64) (values []float64, rank int, vectors *mat.Dense, err error) {
	if values, vectors, err = linalg.Eigen(pool, mat.NewSymDense(n, a)); err != nil {
		return nil, 0, nil, err
	}
	for rank < n && values[rank] > fraction*values[0] {
		rank++
	}
	return values, rank, vectors, nil
}

// partCount is the number of ranges in a parallel job. It is fixed so that results do not depend on the worker count.
const partCount = 16

// forEachRange runs task on ranges that cover 0 to n-1, or serially on one range if work is under 2^17 flops.
func forEachRange(pool parallel.Pool, n, work int, task func(pool parallel.Pool, part, lo, hi int) error) error {
	if n == 1 || work < 1<<17 {
		return task(pool, 0, 0, n)
	}
	count := min(n, partCount)
	return pool.ForEach(count, func(_, i int) error { return task(pool.Serial(), i, i*n/count, (i+1)*n/count) })
}
