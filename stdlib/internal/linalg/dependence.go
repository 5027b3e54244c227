package linalg

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/parallel"
)

// Dependence is the singular value decomposition of a matrix whose columns are scaled to unit norm, so that it measures
// their linear dependence in any units.
type Dependence struct {
	Values []float64
	// RightVectors has a row for each column of the matrix. It is nil unless a singular value is below the threshold.
	RightVectors *mat.Dense
}

// RankTolerance is the fraction of the largest singular value below which another one counts as rounding error.
const RankTolerance = 1e-13

// ComputeDependence decomposes the matrix with the given columns, which it does not modify; the columns of a QR factor R
// serve for those of a tall matrix. The singular vectors are most of the work, so it computes them only if the smallest
// singular value is at most threshold times the largest.
func ComputeDependence(pool parallel.Pool, columns [][]float64, threshold float64) (d Dependence, err error) {
	scaled := mat.NewDense(len(columns[0]), len(columns), nil)
	for j, column := range columns {
		norm := cmp.Or(Norm(column), 1)
		for i, x := range column {
			scaled.Set(i, j, x/norm)
		}
	}
	if d.Values, err = SingularValues(pool, scaled); err == nil && d.Values[len(d.Values)-1] <= threshold*d.Values[0] {
		_, d.Values, d.RightVectors, err = SVD(pool, scaled)
	}
	return d, err
}

// FindDependentColumns returns the columns that take part in a null vector: a right singular vector whose value is at
// most tolerance times the largest. tolerance must not exceed the threshold given to ComputeDependence.
func (d Dependence) FindDependentColumns(tolerance float64) (indices []int) {
	rank := slices.IndexFunc(d.Values, func(value float64) bool { return value <= tolerance*d.Values[0] })
	if rank < 0 {
		return nil
	}
	// The null vectors are accurate only to the tolerance over the gap to the next singular value.
	minComponent := 1e-6
	if rank > 0 {
		minComponent = min(max(minComponent, tolerance*d.Values[0]/d.Values[rank-1]), 0.01)
	}
	for j := range d.Values {
		if Norm(d.RightVectors.RawRowView(j)[rank:]) > minComponent {
			indices = append(indices, j)
		}
	}
	return indices
}

// Cond returns the condition number of the scaled matrix, or +Inf if it is singular to within RankTolerance.
func (d Dependence) Cond() float64 {
	if smallest := d.Values[len(d.Values)-1]; smallest > RankTolerance*d.Values[0] {
		return d.Values[0] / smallest
	}
	return math.Inf(1)
}

// InvertUpperTriangular returns the inverse of the square upper triangular matrix r.
func InvertUpperTriangular(pool parallel.Pool, r *mat.Dense) (*mat.Dense, error) {
	return SolveLowerT(pool, mat.DenseCopyOf(r.T()), Identity(r.RawMatrix().Rows))
}
