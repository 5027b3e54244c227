package mcmc

import (
	"math"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/linalg"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/parallel"
)

// maxDenseDim is the number of inputs above which scale factors stay diagonal.
const maxDenseDim = 300

func dot(a, b []float64) float64 { return vec.RowDot(a, b) }

func axpy(dst []float64, scale float64, a []float64) { vec.RowAxpy(dst, scale, a) }

// invertRegularized inverts a symmetric matrix after replacing each eigenvalue by max(|eigenvalue|, floor).
// It also returns the smallest and the largest original eigenvalue.
func invertRegularized(a *mat.SymDense, floor float64) (inverse *mat.SymDense, smallest, largest float64, err error) {
	values, vectors, err := linalg.Eigen(parallel.Pool{}, a)
	if err != nil {
		return nil, 0, 0, err
	}
	roots := make([]float64, len(values))
	for k, value := range values {
		roots[k] = 1 / math.Sqrt(max(math.Abs(value), floor))
	}
	inverse = mat.NewSymDense(len(values), nil)
	for i := range values {
		vec.Mul(vectors.RawRowView(i), vectors.RawRowView(i), roots)
		for j := range i + 1 {
			inverse.SetSym(i, j, dot(vectors.RawRowView(i), vectors.RawRowView(j)))
		}
	}
	return inverse, values[len(values)-1], values[0], nil
}
