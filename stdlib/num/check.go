// Package num holds the numeric constants, size limits, input validation and order statistics that every layer shares.
package num

import (
	"errors"
	"fmt"
	"math"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/vec"
)

// MaxSize is the maximum number of elements in one value.
const MaxSize = 1 << 27

// CheckSize returns an error if the product of dimensions exceeds MaxSize.
func CheckSize(dimensions ...int) error {
	size := 1.0
	for _, d := range dimensions {
		size *= float64(d)
	}
	if size > MaxSize {
		return fmt.Errorf("%.4g numbers in one value is past the limit of 2^27 (134,217,728)", size)
	}
	return nil
}

// IsFinite reports whether x is neither NaN nor infinite.
func IsFinite(x float64) bool { return math.Abs(x) <= math.MaxFloat64 }

// AsDense returns a itself if it is a *mat.Dense, and a copy otherwise.
func AsDense(a mat.Matrix) *mat.Dense {
	if dense, ok := a.(*mat.Dense); ok {
		return dense
	}
	if rows, cols := a.Dims(); rows == 0 || cols == 0 {
		return &mat.Dense{}
	}
	return mat.DenseCopyOf(a)
}

// CheckFinite returns an error if a is empty, or one that names its first NaN or infinite entry.
func CheckFinite(a mat.Matrix) error {
	dense := AsDense(a)
	if dense.IsEmpty() {
		return errors.New("the matrix is empty")
	}
	rows, _ := dense.Dims()
	for i := range rows {
		row := dense.RawRowView(i)
		if vec.Finite(row) {
			continue
		}
		for j, x := range row {
			if !IsFinite(x) {
				return fmt.Errorf("entry [%d, %d] is %v; every entry must be finite", i, j, x)
			}
		}
	}
	return nil
}

// Symmetrize returns a symmetric copy of a, which must be finite, square and symmetric up to rounding.
func Symmetrize(a mat.Matrix) (*mat.SymDense, error) {
	dense := AsDense(a)
	if err := CheckFinite(dense); err != nil {
		return nil, err
	}
	n, cols := dense.Dims()
	if n != cols {
		return nil, fmt.Errorf("the matrix is %d x %d; it must be square", n, cols)
	}
	raw, roots, data := dense.RawMatrix(), make([]float64, n), make([]float64, n*n)
	for i := range n {
		roots[i] = math.Sqrt(math.Abs(raw.Data[i*raw.Stride+i]))
		for j := range i + 1 {
			lower, upper := raw.Data[i*raw.Stride+j], raw.Data[j*raw.Stride+i]
			if math.Abs(lower-upper) > 1e-10*max(roots[i]*roots[j], math.Abs(lower)) {
				return nil, fmt.Errorf("the matrix is not symmetric: entry [%d, %d] is %v but [%d, %d] is %v", j, i, upper, i, j, lower)
			}
			mean := lower + (upper-lower)/2
			data[i*n+j], data[j*n+i] = mean, mean
		}
	}
	return mat.NewSymDense(n, data), nil
}
