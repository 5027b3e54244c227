package information

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/internal/linalg"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/parallel"
	"github.com/wellposed/wellposed/stdlib/problem"
)

// Precision is the asymptotic error of the maximum-likelihood estimate.
type Precision struct {
	// SE has the standard error of each parameter: +Inf if it is not identifiable, and NaN if the layout omits it.
	SE []float64
	// Inflation is Spectrum.ComputeInflation with every other parameter estimated too.
	Inflation float64
	// MeanCond is the condition number of the information's root for the means alone, with columns of length 1.
	MeanCond float64
}

// nullComponentTolerance is the component of a unit vector in a null space above which it is not identifiable.
const nullComponentTolerance = 1e-5

// ComputePrecision inverts the information in unitCount units. Eigenvalues of the equilibrated matrix up to tolerance
// count as 0. If withInflation is false, only SE is set.
func (m *ParameterMap) ComputePrecision(pool parallel.Pool, total *mat.Dense, unitCount, tolerance float64, withInflation bool) (Precision, error) {
	result := Precision{SE: slices.Repeat([]float64{math.NaN()}, len(m.Parameters)), Inflation: 1, MeanCond: 1}
	if m.FreeCount() == 0 {
		return result, nil
	}
	projected := m.Project(total, unitCount)
	root, isNull, err := FactorInverse(pool, projected, tolerance)
	if err != nil {
		return result, err
	}
	var means []int
	for i, coordinate := range m.coordinates {
		switch {
		case coordinate < 0:
		case isNull[coordinate]:
			result.SE[i] = math.Inf(1)
		default:
			result.SE[i] = math.Abs(m.derivatives[i]) * linalg.Norm(root.RawRowView(coordinate))
		}
		if m.Parameters[i].Kind == problem.MeanParameter {
			means = append(means, coordinate)
		}
	}
	if !withInflation {
		return result, nil
	}
	if result.MeanCond, err = computeScaledCond(pool, projected, means, tolerance); err != nil || m.Layout.Means == 0 {
		return result, err
	}
	errorRoot := mat.NewDense(m.Layout.RandomSize(), m.FreeCount(), nil)
	for a, direction := range m.directions {
		for k, weight := range direction[:m.Layout.RandomSize()] {
			if weight != 0 && isNull[a] {
				result.Inflation = math.Inf(1)
				return result, nil
			} else if weight != 0 {
				vec.RowAxpy(errorRoot.RawRowView(k), weight, root.RawRowView(a))
			}
		}
	}
	values, err := linalg.SingularValues(pool, errorRoot)
	if err == nil {
		result.Inflation = max(math.Sqrt(unitCount)*values[0], 1)
	}
	return result, err
}

// equilibrate returns the rows and columns of a at indices, scaled to a unit diagonal, and the scales. A zero row stays.
func equilibrate(a *mat.Dense, indices []int) (*mat.SymDense, []float64) {
	scaled, scales := mat.NewSymDense(len(indices), nil), make([]float64, len(indices))
	for i, row := range indices {
		if diagonal := a.At(row, row); diagonal > 0 {
			scales[i] = 1 / math.Sqrt(diagonal)
		}
		for j, column := range indices[:i+1] {
			scaled.SetSym(i, j, a.At(row, column)*scales[i]*scales[j])
		}
	}
	return scaled, scales
}

func computeScaledCond(pool parallel.Pool, a *mat.Dense, indices []int, tolerance float64) (float64, error) {
	if len(indices) == 0 {
		return 1, nil
	}
	scaled, _ := equilibrate(a, indices)
	values, err := linalg.Eigenvalues(pool, scaled)
	if err != nil || values[len(values)-1] <= tolerance {
		return math.Inf(1), err
	}
	return math.Sqrt(values[0] / values[len(values)-1]), nil
}

// FactorInverse returns a square root such that root root' is a generalized inverse of the information a. Its zero
// columns, one for each dimension of the null space, come last. isNull marks the coordinates that are not identifiable.
func FactorInverse(pool parallel.Pool, a *mat.Dense, tolerance float64) (root *mat.Dense, isNull []bool, err error) {
	n := a.RawMatrix().Rows
	indices := make([]int, n)
	for i := range indices {
		indices[i] = i
	}
	scaled, scales := equilibrate(a, indices)
	isNull = make([]bool, n)
	if lower, err := linalg.Cholesky(pool, scaled); err == nil { // far cheaper than the eigenvectors
		if root, err = linalg.SolveLowerT(pool, lower, linalg.Identity(n)); err != nil {
			return nil, nil, err
		}
	}
	if root == nil || !(vec.Dot(flatten(root), flatten(root))*tolerance < 1) {
		values, vectors, err := linalg.Eigen(pool, scaled)
		if err != nil {
			return nil, nil, err
		}
		rank := len(slices.DeleteFunc(slices.Clone(values), func(value float64) bool { return value <= tolerance }))
		root = mat.NewDense(n, n, nil)
		for i := range n {
			for j, value := range values[:rank] {
				root.Set(i, j, vectors.At(i, j)/math.Sqrt(value))
			}
			isNull[i] = linalg.Norm(vectors.RawRowView(i)[rank:]) > max(nullComponentTolerance, math.Sqrt(tolerance))
		}
	}
	for i, scale := range scales {
		scaleInPlace(root.RawRowView(i), scale)
	}
	return root, isNull, nil
}

// ComputeInflation is the worst factor by which a standard error exceeds what it would be if the random inputs were observed
// directly. For a full covariance of over 44 inputs and several distinct units it is an upper bound.
func (sp *Spectrum) ComputeInflation(pool parallel.Pool) (float64, error) {
	family, r, n := sp.linearization.Problem.Family, sp.computeRetainedFractions(nil, 1), float64(sp.linearization.UnitCount())
	if len(r) < sp.p || family == dist.Full && sp.countPairs() < CountParameters(family, sp.p) {
		return math.Inf(1), nil
	}
	worst := math.Inf(1)
	for _, kind := range []dist.Family{meanBlock, family} {
		value, err := sp.computeMinInformation(pool, kind, r)
		if err != nil {
			return 0, err
		}
		worst = min(worst, value)
	}
	return math.Sqrt(n / worst), nil
}

func (sp *Spectrum) computeMinInformation(pool parallel.Pool, kind dist.Family, r []float64) (sum float64, err error) {
	if isSingleUnit := sp.unitCount() == 1; isSingleUnit && kind == meanBlock {
		return sp.repeatCount(0) * slices.Min(r), nil
	} else if isSingleUnit && kind == dist.Full || !sp.canFormBlock(kind) {
		for i := range sp.unitCount() {
			if len(sp.SNR(i)) == sp.p {
				weakest := r[sp.starts[i+1]-1]
				sum += sp.repeatCount(i) * weakest * weakest
			}
		}
		return sum, nil
	}
	block, err := sp.sumBlock(pool, kind, r)
	if err != nil {
		return 0, err
	}
	values, err := SingularValues(pool, block, CountParameters(kind, sp.p))
	if err != nil || values[len(values)-1] < 1e-15*values[0] {
		return 0, err
	}
	return values[len(values)-1], nil
}
