package information

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/internal/optimize"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/parallel"
)

// DefaultC is the constant at which the Fisher and Sobol senses agree for one output.
const DefaultC = 4

// CheckC returns an error if the Fisher condition is undefined for the constant c.
func CheckC(c float64) error {
	if !(c > 1+1e-9 && c <= 1e12) {
		return fmt.Errorf("c is %v; it must be above 1 and at most 1e12, since the observations must keep a fraction 1/c of the information", c)
	}
	return nil
}

// IsAboveOne reports whether margin exceeds 1 by more than rounding error.
func IsAboveOne(margin float64) bool { return margin-1 >= 1e-12 }

// ratioFunc returns the least fraction of a block's noise-free information that is observed, from each direction's
// fraction r. If it is nil, the ratio is min r for the mean and (min r)^2 for the covariance.
type ratioFunc func(pool parallel.Pool, r []float64) (float64, error)

// nullEigenvalueTolerance is the fraction of a block's largest eigenvalue below which another counts as 0.
const nullEigenvalueTolerance = 1e-10

func (sp *Spectrum) prepareRatios(pool parallel.Pool) (err error) {
	if sp.mean != nil || sp.cov != nil {
		return nil
	}
	family := sp.linearization.Problem.Family
	if sp.unitCount() > 1 {
		if sp.mean, err = sp.newPencilRatio(pool, meanBlock); err != nil {
			return err
		}
	}
	switch pairs := sp.countPairs(); {
	case family == dist.Scale:
		sp.cov = sp.computeScaleRatio
	case family == dist.Full && sp.unitCount() == 1, sp.IsLowerBound():
	case family == dist.Full && pairs < CountParameters(family, sp.p):
		sp.cov, err = sp.newDualPencilRatio(pool)
	default:
		sp.cov, err = sp.newPencilRatio(pool, family)
	}
	return err
}

// IsLowerBound reports whether the covariance block is too large to form. Its ratio is then replaced by the weakest
// direction's, so Ratios and Margin give lower bounds.
func (sp *Spectrum) IsLowerBound() bool {
	return sp.unitCount() > 1 && !sp.canFormBlock(sp.linearization.Problem.Family) && sp.countPairs() > maxBlockSize
}

func (sp *Spectrum) computeScaleRatio(_ parallel.Pool, r []float64) (float64, error) {
	observed, signal := sp.sumSquares(r)
	return observed / signal, nil
}

// newPencilRatio returns the least generalized eigenvalue of a block against its noise-free value, on the range of the latter.
func (sp *Spectrum) newPencilRatio(pool parallel.Pool, kind dist.Family) (ratioFunc, error) {
	n := CountParameters(kind, sp.p)
	signal, err := sp.sumBlock(pool, kind, sp.computeRetainedFractions(nil, 0))
	if err != nil {
		return nil, err
	}
	values, rank, vectors, err := computeEigen(pool, signal, n, nullEigenvalueTolerance)
	if err != nil {
		return nil, err
	}
	basis, half, whole := BuildWhiteningBasis(values[:rank], vectors), make([]float64, n*rank), make([]float64, rank*rank)
	return func(pool parallel.Pool, r []float64) (float64, error) {
		observed, err := sp.sumBlock(pool, kind, r)
		if err == nil {
			err = multiplyTransposed(pool, half, observed, flatten(basis), n)
		}
		if err == nil {
			err = multiplyTransposed(pool, whole, flatten(basis), half, n)
		}
		if err != nil {
			return 0, err
		}
		return computeMinEigenvalue(pool, whole, rank)
	}, nil
}

// BuildWhiteningBasis returns the leading eigenvectors, each over the root of its eigenvalue.
func BuildWhiteningBasis(values []float64, vectors *mat.Dense) *mat.Dense {
	basis := mat.NewDense(vectors.RawMatrix().Rows, len(values), nil)
	basis.Apply(func(i, j int, _ float64) float64 { return vectors.At(i, j) / math.Sqrt(values[j]) }, basis)
	return basis
}

// newDualPencilRatio is pencil for the full family when the units have fewer pairs of directions than it has unknowns.
// It works on the pairs' inner products, so its cost does not grow with the number of inputs.
func (sp *Spectrum) newDualPencilRatio(pool parallel.Pool) (ratioFunc, error) {
	var pairs []directionPair
	for i := range sp.unitCount() {
		pairs = appendPairs(pairs, sp.starts[i], sp.starts[i+1], math.Sqrt(sp.repeatCount(i)))
	}
	k, n := len(sp.snr), len(pairs)
	inner, gram := make([]float64, k*k), make([]float64, n*n)
	for index := range inner {
		inner[index] = vec.RowDot(sp.axis(index/k), sp.axis(index%k))
	}
	addProducts(gram, pairs, 1, inner, k)
	_, rank, vectors, err := computeEigen(pool, gram, n, nullEigenvalueTolerance)
	if err != nil || rank == n {
		return nil, err
	}
	basis := flatten(mat.DenseCopyOf(vectors.Slice(0, n, 0, rank)))
	return func(pool parallel.Pool, r []float64) (float64, error) {
		half, whole := slices.Clone(basis), make([]float64, rank*rank)
		for i, a := range pairs {
			scaleInPlace(half[i*rank:(i+1)*rank], r[a.j]*r[a.l])
		}
		if err := multiplyTransposed(pool, whole, basis, half, n); err != nil {
			return 0, err
		}
		return computeMinEigenvalue(pool, whole, rank)
	}, nil
}

// ComputeRatios returns the least fraction of the noise-free information on the mean, and on the covariance, that survives a
// noise m times the problem's. The margin exceeds m if both exceed 1/c, which is cheaper to test than Margin.
func (sp *Spectrum) ComputeRatios(pool parallel.Pool, m float64) (mean, cov float64, err error) {
	if len(sp.snr) == 0 {
		return 0, 0, nil
	}
	if err := sp.prepareRatios(pool); err != nil {
		return 0, 0, err
	}
	r := sp.computeRetainedFractions(nil, m)
	mean = slices.Min(r)
	if cov = mean * mean; sp.cov != nil {
		cov, err = sp.cov(pool, r)
	}
	if sp.mean != nil && err == nil {
		mean, err = sp.mean(pool, r)
	}
	return mean, cov, err
}

// ComputeMargin returns the Fisher margin for the constant c > 1: the factor on the noise at which a ratio falls to 1/c.
func (sp *Spectrum) ComputeMargin(pool parallel.Pool, c float64) (float64, error) {
	if len(sp.snr) == 0 || sp.c == c {
		return sp.margin, nil
	}
	if err := sp.prepareRatios(pool); err != nil {
		return 0, err
	}
	cov, err := sp.solveCrossing(pool, sp.cov, math.Sqrt, math.Sqrt(c)-1, math.Inf(1))
	if err != nil {
		return 0, err
	}
	margin, err := sp.solveCrossing(pool, sp.mean, func(x float64) float64 { return x }, c-1, cov)
	if err == nil {
		sp.margin, sp.c = margin, c
	}
	return margin, err
}

// solveCrossing returns the lesser of ceiling and the noise multiplier m at which fraction(f) is 1/(1+odds). A single
// direction crosses at sqrt(odds s), so the extreme values of s bracket m. The log odds are nearly linear in ln m.
func (sp *Spectrum) solveCrossing(pool parallel.Pool, f ratioFunc, fraction func(float64) float64, odds, ceiling float64) (float64, error) {
	lo, hi := math.Sqrt(odds*slices.Min(sp.snr)), min(ceiling, math.Sqrt(odds*slices.Max(sp.snr)))
	if f == nil || lo >= hi {
		return min(lo, hi), nil
	}
	var failure error
	var r []float64
	ends, known := [2]float64{math.Log(lo), math.Log(hi)}, [2]float64{}
	gap := func(logM float64) float64 {
		if end := slices.Index(ends[:], logM); end >= 0 && known[end] != 0 {
			return known[end]
		}
		r = sp.computeRetainedFractions(r, math.Exp(logM))
		value, err := f(pool, r)
		x := min(max(fraction(value), 1e-300), 1-1e-16)
		logOdds := math.Log(odds * x / (1 - x))
		if failure = cmp.Or(failure, err); failure != nil || math.Abs(logOdds) < 2e-13 {
			return 0
		}
		return logOdds
	}
	if known[1] = gap(ends[1]); known[1] >= 0 {
		return hi, failure
	}
	if known[0] = gap(ends[0]); known[0] <= 0 {
		return lo, failure
	}
	root := optimize.FindRoot(gap, ends[0], ends[1], 1e-13)
	return math.Exp(root), failure
}
