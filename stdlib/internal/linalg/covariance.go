package linalg

import (
	"math"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/parallel"
)

// Covariance returns the sample covariance of the columns of x, with the divisor n - 1.
func Covariance(pool parallel.Pool, x *mat.Dense) (*mat.Dense, error) {
	columns := mat.DenseCopyOf(x.T())
	p, n := columns.Dims()
	for j := range p {
		CenterInPlace(columns.RawRowView(j))
	}
	cov, err := Mul(pool, columns, columns.T())
	if err != nil {
		return nil, err
	}
	cov.Scale(1/float64(n-1), cov)
	return cov, nil
}

// CenterInPlace subtracts the mean from values, and returns it. A second pass corrects the rounding error of the first.
func CenterInPlace(values []float64) (mean float64) {
	for range 2 {
		residualMean := vec.Sum(values) / float64(len(values))
		vec.Affine(values, values, 1, -residualMean)
		mean += residualMean
	}
	return mean
}

// Correlation scales a covariance to a unit diagonal. The entries of a constant variable are NaN.
func Correlation(cov mat.Matrix) *mat.Dense {
	var corr mat.Dense
	corr.Apply(func(i, j int, x float64) float64 {
		if i == j && x > 0 {
			return 1
		}
		return min(max(x/math.Sqrt(cov.At(i, i))/math.Sqrt(cov.At(j, j)), -1), 1)
	}, cov)
	return &corr
}
