// Package proposal holds the proposal distribution that the samplers share, the multivariate Student t, and the
// triangular scale factor that preconditions it.
package proposal

import (
	"math"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/linalg"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/parallel"
)

// Factor is a lower triangular scale factor L in skyline storage: each row ends at the diagonal, and may omit leading
// zeros. A method that works in the whitened coordinates L^-1 z is invariant to the units of z. A Factor is immutable.
type Factor [][]float64

// NewDiagonalFactor returns diag(scales).
func NewDiagonalFactor(scales []float64) Factor {
	f := make(Factor, len(scales))
	for i, scale := range scales {
		f[i] = []float64{scale}
	}
	return f
}

// NewFactor returns a view of the lower triangle of a square matrix.
func NewFactor(lower *mat.Dense) Factor {
	f := make(Factor, lower.RawMatrix().Rows)
	for i := range f {
		f[i] = lower.RawRowView(i)[:i+1]
	}
	return f
}

// Unwhiten sets dst = origin + step L u. dst may alias origin.
func (f Factor) Unwhiten(dst, origin []float64, step float64, u []float64) {
	for i, row := range f {
		dst[i] = origin[i] + step*vec.RowDot(row, u[i+1-len(row):])
	}
}

// Whiten sets u = L^-1 (z - origin), and returns its squared norm.
func (f Factor) Whiten(u, z, origin []float64) (squaredNorm float64) {
	for i, row := range f {
		last := len(row) - 1
		u[i] = (z[i] - origin[i] - vec.RowDot(row[:last], u[i-last:])) / row[last]
		squaredNorm += u[i] * u[i]
	}
	return squaredNorm
}

// WhitenGradient sets dst = L' gradient, the gradient with respect to the whitened coordinates.
func (f Factor) WhitenGradient(dst, gradient []float64) {
	clear(dst)
	for i, row := range f {
		vec.RowAxpy(dst[i+1-len(row):i+1], gradient[i], row)
	}
}

// AppendIfDiagonal appends the diagonal to dst if no other entry is stored.
func (f Factor) AppendIfDiagonal(dst []float64) []float64 {
	extended := dst
	for _, row := range f {
		if len(row) > 1 {
			return extended[:len(dst)]
		}
		extended = append(extended, row[0])
	}
	return extended
}

// StepAlongAxis sets dst = origin + step times column j of L, and returns dst.
func (f Factor) StepAlongAxis(dst, origin []float64, j int, step float64) []float64 {
	copy(dst, origin)
	for i := j; i < len(f); i++ {
		if index := j - (i + 1 - len(f[i])); index >= 0 {
			dst[i] += step * f[i][index]
		}
	}
	return dst
}

// ScaleAxes returns L diag(scales).
func (f Factor) ScaleAxes(scales []float64) Factor {
	scaled := make(Factor, len(f))
	for i, row := range f {
		scaled[i] = make([]float64, len(row))
		vec.Mul(scaled[i], row, scales[i+1-len(row):i+1])
	}
	return scaled
}

// ComposeCovariance returns L chol(cov), the factor of a covariance that is given in whitened coordinates.
// It returns f if cov is not positive definite or the product is singular or not finite.
func (f Factor) ComposeCovariance(cov mat.Symmetric) Factor {
	lower, err := linalg.Cholesky(parallel.Pool{}, cov)
	if err != nil {
		return f
	}
	product := make(Factor, len(f))
	for i, row := range f {
		product[i] = make([]float64, i+1)
		for index, weight := range row {
			k := i + 1 - len(row) + index
			vec.RowAxpy(product[i][:k+1], weight, lower.RawRowView(k))
		}
		if !vec.Finite(product[i]) || product[i][i] == 0 {
			return f
		}
	}
	return product
}

// LogDet returns ln det L.
func (f Factor) LogDet() (sum float64) {
	for _, row := range f {
		sum += math.Log(row[len(row)-1])
	}
	return sum
}

// SD returns the standard deviation of each variable under N(0, L L').
func (f Factor) SD() []float64 {
	sd := make([]float64, len(f))
	for i, row := range f {
		sd[i] = mat.Norm(mat.NewVecDense(len(row), row), 2)
	}
	return sd
}

// Covariance returns L L'.
func (f Factor) Covariance() *mat.Dense {
	cov := mat.NewDense(len(f), len(f), nil)
	for i, row := range f {
		for j, other := range f[:i+1] {
			if overlap := min(len(other), len(row)-(i-j)); overlap > 0 {
				cov.Set(i, j, vec.RowDot(other[len(other)-overlap:], row[len(row)-(i-j)-overlap:]))
				cov.Set(j, i, cov.At(i, j))
			}
		}
	}
	return cov
}
