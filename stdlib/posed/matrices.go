package posed

import (
	"math"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/linalg"
	"github.com/wellposed/wellposed/stdlib/parallel"
)

// replaceRandomBlock returns linear with its leading block replaced by sampled. The cross terms are transformed so that
// the canonical correlations between the two blocks are unchanged, which keeps the matrix positive semidefinite.
func replaceRandomBlock(linear, sampled *mat.Dense) (*mat.Dense, error) {
	n, size := sampled.RawMatrix().Rows, linear.RawMatrix().Rows
	if n == size {
		return sampled, nil
	}
	root, err := mapEigenvalues(sampled, func(value float64, _ mat.Vector) float64 { return math.Sqrt(max(value, 0)) })
	if err != nil {
		return nil, err
	}
	block := mat.DenseCopyOf(linear.Slice(0, n, 0, n))
	inverseRoot, err := computeInverseRoot(block)
	if err != nil {
		return nil, err
	}
	var cross mat.Dense
	cross.Product(root, inverseRoot, linear.Slice(0, n, n, size))
	total := mat.DenseCopyOf(linear)
	total.Copy(sampled)
	total.Slice(0, n, n, size).(*mat.Dense).Copy(&cross)
	total.Slice(n, size, 0, n).(*mat.Dense).Copy(cross.T())
	return total, nil
}

// mapEigenvalues returns the symmetric matrix a with each eigenvalue replaced by f of it and its eigenvector.
func mapEigenvalues(a *mat.Dense, f func(value float64, vector mat.Vector) float64) (*mat.Dense, error) {
	values, vectors, err := linalg.Eigen(parallel.Pool{}, asSymmetric(a))
	if err != nil {
		return nil, err
	}
	for j, value := range values {
		values[j] = f(value, vectors.ColView(j))
	}
	var scaled mat.Dense
	scaled.Apply(func(_, j int, x float64) float64 { return x * values[j] }, vectors)
	return linalg.Mul(parallel.Pool{}, &scaled, vectors.T())
}

// computeInverseRoot returns the symmetric square root of the pseudo-inverse of a.
func computeInverseRoot(a *mat.Dense) (*mat.Dense, error) {
	const relativeTolerance = 1e-14
	tolerance := relativeTolerance * math.Abs(a.Trace())
	return mapEigenvalues(a, func(value float64, _ mat.Vector) float64 {
		if value <= tolerance {
			return 0
		}
		return 1 / math.Sqrt(value)
	})
}

// computeMatrixMinimum returns the lesser of a and b in each direction of the basis that diagonalizes both, after the
// negative eigenvalues of a are set to 0.
func computeMatrixMinimum(a, b *mat.Dense) (*mat.Dense, error) {
	a, err := mapEigenvalues(a, func(value float64, _ mat.Vector) float64 { return max(value, 0) })
	if err != nil {
		return nil, err
	}
	var sum, fraction, root, minimum mat.Dense
	sum.Add(a, b)
	inverseRoot, err := computeInverseRoot(&sum)
	if err != nil {
		return nil, err
	}
	fraction.Product(inverseRoot, a, inverseRoot)
	lesser, err := mapEigenvalues(&fraction, func(value float64, _ mat.Vector) float64 { return max(min(value, 1-value), 0) })
	if err != nil {
		return nil, err
	}
	root.Mul(&sum, inverseRoot)
	minimum.Product(&root, lesser, root.T())
	return &minimum, nil
}
