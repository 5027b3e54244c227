package information

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/linalg"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/parallel"
	"github.com/wellposed/wellposed/stdlib/problem"
)

// Identifiability describes which parameters a linearized design determines. It is invariant to units of measure.
type Identifiability struct {
	// Rank is the rank of all units' Jacobians, stacked.
	Rank int
	// Mean and Covariance report whether each is identifiable.
	Mean, Covariance bool
	// Cond is the condition number of the stack with its columns scaled to length 1; infinite if Mean is false.
	Cond float64
	// NullSpace is a basis of the stacked Jacobian's null space in reduced echelon form, and Redundant has its pivot
	// indices. Fixing the Redundant inputs makes the mean identifiable.
	NullSpace [][]float64
	Redundant []int
	// Estimable has the identifiable linear combinations of the mean, if Mean is false.
	Estimable [][]float64
	// UnidentifiedVariances lists the inputs whose variance or correlations are not identifiable.
	UnidentifiedVariances []int
	// Confounded lists the outputs whose estimated noise variance is confounded with the inputs' covariance.
	Confounded []int

	problem *problem.Problem
	// stack is the R factor of the stacked Jacobian, with each column divided by its norm in lengths.
	stack   *mat.Dense
	lengths []float64
}

// Identify returns the design's identifiability. sd has one entry per element of the mean, and is used only to
// distinguish a derivative from rounding error.
func (s *Linearization) Identify(pool parallel.Pool, sd []float64) (*Identifiability, error) {
	id, err := s.IdentifyMean(pool, sd)
	if err == nil && len(s.Problem.Random) > 0 {
		err = s.identifyCovariance(pool, id)
	}
	return id, err
}

// IdentifyMean is Identify for the mean alone.
func (s *Linearization) IdentifyMean(pool parallel.Pool, sd []float64) (id *Identifiability, err error) {
	n := len(s.Mean)
	id = &Identifiability{Cond: math.Inf(1), Covariance: true, problem: s.Problem}
	if id.stack, err = s.computeStackedR(pool, s.rows); err != nil {
		return nil, err
	}
	id.lengths = s.normalizeColumns(id.stack, sd)
	_, values, right, err := linalg.SVD(pool, id.stack)
	if err != nil {
		return nil, err
	}
	for id.Rank < n && values[id.Rank] > s.RankTolerance()*values[0] {
		id.Rank++
	}
	if id.Mean = id.Rank == n; id.Mean {
		id.Cond = values[0] / values[n-1]
	} else {
		id.findNullSpace(right, 10*s.RankTolerance())
	}
	return id, nil
}

// computeStackedR returns the R factor of all units' rows, each weighted by the square root of its repeat count.
func (s *Linearization) computeStackedR(pool parallel.Pool, rows []float64) (*mat.Dense, error) {
	n := len(s.Mean)
	var factors [partCount][]float64
	err := forEachRange(pool, len(s.Tangents), len(rows)*n, func(pool parallel.Pool, part, lo, hi int) error {
		factors[part] = make([]float64, n*n)
		row := make([]float64, n)
		for i := lo; i < hi; i++ {
			for j := s.starts[i]; j < s.starts[i+1]; j++ {
				if n > maxSmallSize && pool.Context().Err() != nil {
					return pool.Context().Err()
				}
				copy(row, rows[j*n:])
				scaleInPlace(row, math.Sqrt(float64(s.Tangents[i].Count)))
				linalg.UpdateRInPlace(factors[part], row)
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	for _, part := range factors[1:] {
		for row := range slices.Chunk(part, n) {
			linalg.UpdateRInPlace(factors[0], row)
		}
	}
	return mat.NewDense(n, n, factors[0]), nil
}

// normalizeColumns scales the columns of stack to unit norm and returns their norms. A column at rounding level relative
// to the others' signal becomes 0, with norm +Inf.
func (s *Linearization) normalizeColumns(stack *mat.Dense, sd []float64) []float64 {
	lengths, strongest := make([]float64, len(s.Mean)), 0.0
	for j := range lengths {
		lengths[j] = floats.Norm(mat.Col(nil, j, stack), 2)
		strongest = max(strongest, lengths[j]*sd[j])
	}
	for j, length := range lengths {
		if length == 0 || sd[j] > 0 && length*max(sd[j], math.Abs(s.Mean[j])) < s.RankTolerance()*strongest {
			lengths[j] = math.Inf(1)
		}
	}
	stack.Apply(func(_, j int, x float64) float64 { return x / lengths[j] }, stack)
	return lengths
}

// findNullSpace reduces the null vectors to echelon form, so that each involves as few inputs as possible.
func (id *Identifiability) findNullSpace(right *mat.Dense, rounding float64) {
	lengths, n := id.lengths, len(id.lengths)
	for j := id.Rank; j < n; j++ {
		id.NullSpace = append(id.NullSpace, mat.Col(nil, j, right))
	}
	for i, row := range id.NullSpace {
		pivot, top := n-1, floats.Norm(row, math.Inf(1))
		for math.Abs(row[pivot]) < top/2 {
			pivot--
		}
		scaleInPlace(row, 1/row[pivot])
		for k, other := range id.NullSpace {
			if k != i {
				vec.RowAxpy(other, -other[pivot], row)
			}
		}
		id.Redundant = append(id.Redundant, pivot)
	}
	for i, row := range id.NullSpace {
		for j, x := range row {
			if row[j] = x * lengths[id.Redundant[i]] / lengths[j]; math.Abs(x) < rounding {
				row[j] = 0
			}
		}
		row[id.Redundant[i]] = 1
	}
	for j := range n {
		if !slices.Contains(id.Redundant, j) {
			seen := make([]float64, n)
			for i, row := range id.NullSpace {
				seen[id.Redundant[i]] -= row[j]
			}
			seen[j] = 1
			id.Estimable = append(id.Estimable, seen)
		}
	}
}
