// Package information computes, for a linear or linearized problem, the Sobol, entropy and Fisher margins in closed
// form, identifiability and conditioning.
//
// Linearization holds what depends on the mean. Its methods take the lower Cholesky factor L of the random inputs'
// covariance (as in Problem.Factor), so a solver that changes only L does not evaluate the model again.
// A margin is the factor on the noise sd at which a verdict changes, and L -> k L multiplies it by k.
package information

import (
	"errors"
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/linalg"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/parallel"
	"github.com/wellposed/wellposed/stdlib/problem"
)

// Linearization holds the whitened Jacobian W H of each distinct unit of a problem at one point. It is immutable.
type Linearization struct {
	Problem  *problem.Problem
	Mean     []float64
	Tangents []problem.Linearization

	// rows holds each unit's W H, or its R factor if it has more rows than columns; unit i has rows starts[i] to starts[i+1].
	rows   []float64
	starts []int
}

// Linearize linearizes p at mean, a point in its latent Gaussian space such as p.Mean.
func Linearize(pool parallel.Pool, p *problem.Problem, mean []float64) (*Linearization, error) {
	units, err := p.FindDistinctUnits()
	if err != nil {
		return nil, err
	}
	return LinearizeUnits(pool, p, units, mean)
}

// LinearizeUnits is Linearize for the given units only.
func LinearizeUnits(pool parallel.Pool, p *problem.Problem, units []problem.Unit, mean []float64) (*Linearization, error) {
	tangents, err := p.Linearize(pool, units, mean)
	if err == nil {
		err = removeRounding(pool, p, tangents)
	}
	if err != nil {
		return nil, err
	}
	return New(pool, p, mean, tangents)
}

// Relinearize is Linearize for the same problem at another mean. It returns s if the whitened Jacobian cannot have changed.
func (s *Linearization) Relinearize(pool parallel.Pool, mean []float64) (*Linearization, error) {
	if slices.Equal(mean, s.Mean) || s.Problem.Latent.Traits().Linear && !s.Problem.ObservationModels.Traits().DependsOnPrediction {
		return s, nil
	}
	return LinearizeUnits(pool, s.Problem, problem.CollectUnits(s.Tangents), mean)
}

// WithNoise returns the linearization as if the noise sd of each output were multiplied by its factor.
func (s *Linearization) WithNoise(pool parallel.Pool, factors []float64) (*Linearization, error) {
	tangents := slices.Clone(s.Tangents)
	for i, tangent := range tangents {
		w := *tangent.W
		w.SD = slices.Clone(w.SD)
		for j, r := range tangent.Observations {
			w.SD[j] *= factors[r.Output]
		}
		tangents[i].W = &w
	}
	return New(pool, s.Problem, s.Mean, tangents)
}

// New whitens tangents that the caller already has, and keeps them.
func New(pool parallel.Pool, p *problem.Problem, mean []float64, tangents []problem.Linearization) (*Linearization, error) {
	width := len(mean)
	s := &Linearization{Problem: p, Mean: slices.Clone(mean), Tangents: tangents, starts: make([]int, len(tangents)+1)}
	for i := range tangents {
		s.starts[i+1] = s.starts[i] + min(len(tangents[i].Observations), width)
	}
	s.rows = make([]float64, s.starts[len(tangents)]*width)
	err := forEachRange(pool, len(tangents), len(s.rows)*width, func(pool parallel.Pool, _, lo, hi int) error {
		row := make([]float64, width)
		for i := lo; i < hi; i++ {
			if err := whiten(pool, s.getUnitRows(i), row, &tangents[i], p.ObservationModels.Correlation != nil); err != nil {
				return err
			}
		}
		return nil
	})
	return s, err
}

func whiten(pool parallel.Pool, dst, row []float64, tangent *problem.Linearization, correlated bool) (err error) {
	h, width := tangent.H, len(row)
	if correlated {
		if h, err = tangent.W.Multiply(pool, h); err != nil {
			return err
		}
	}
	for j, sd := range tangent.W.SD {
		copy(row, h.RawRowView(j))
		if !correlated {
			for k := range row {
				row[k] /= sd
			}
		}
		if len(tangent.Observations) > width {
			linalg.UpdateRInPlace(dst, row)
		} else {
			copy(dst[j*width:], row)
		}
	}
	return nil
}

func (s *Linearization) getUnitRows(i int) []float64 {
	return s.rows[s.starts[i]*len(s.Mean) : s.starts[i+1]*len(s.Mean)]
}

// UnitCount is the number of units, repeats included.
func (s *Linearization) UnitCount() (n int) {
	for i := range s.Tangents {
		n += s.Tangents[i].Count
	}
	return n
}

// RankTolerance is the fraction of the largest singular value below which another counts as 0.
func (s *Linearization) RankTolerance() float64 {
	traits := s.Problem.Latent.Traits()
	if traits.BlackBox == "" {
		return 1e-8
	}
	return min(max(1e-6, math.Pow(traits.Precision, 2.0/3)), 1e-2)
}

// Errors that any margin may return.
var (
	ErrNothingRandom = errors.New("no input is random, so there is no signal to compare with the noise")
	errOverflow      = errors.New("the signal is over 1e150 times the noise, which is past the limit of the arithmetic")
)

// computeSignal returns the rows of A = W H L, one unit after another.
func (s *Linearization) computeSignal(pool parallel.Pool, factor *mat.Dense) ([]float64, error) {
	random, width := s.Problem.Random, len(s.Mean)
	if len(random) == 0 {
		return nil, ErrNothingRandom
	}
	p, n, l := len(random), len(s.rows)/width, factor.RawMatrix()
	a := make([]float64, n*p)
	if p <= maxSmallSize {
		for i := range n {
			for j, column := range random {
				vec.RowAxpy(a[i*p:(i+1)*p], s.rows[i*width+column], l.Data[j*l.Stride:])
			}
		}
	} else if err := s.computeLargeSignal(pool, a, factor); err != nil {
		return nil, err
	}
	if !(vec.MaxAbs(a) < 1e150) {
		return nil, errOverflow
	}
	return a, nil
}

// computeLargeSignal fills a with the signal of many random inputs, whose factor is often diagonal.
func (s *Linearization) computeLargeSignal(pool parallel.Pool, a []float64, factor *mat.Dense) error {
	random, width, rows := s.Problem.Random, len(s.Mean), s.rows
	p, n := len(random), len(rows)/width
	if p < width {
		for i := range n {
			for j, column := range random {
				a[i*p+j] = rows[i*width+column]
			}
		}
		rows = a
	}
	if !isDiagonal(factor) {
		product, err := linalg.Mul(pool, mat.NewDense(n, p, rows), factor)
		if err == nil {
			copy(a, flatten(product))
		}
		return err
	}
	sd := make([]float64, p)
	for j := range sd {
		sd[j] = factor.At(j, j)
	}
	for i := range n {
		vec.Mul(a[i*p:(i+1)*p], rows[i*p:], sd)
	}
	return nil
}

// ComputeSobolMargin returns the Sobol margin: the root of the signal's variance over the noise's, averaged over observations.
func (s *Linearization) ComputeSobolMargin(pool parallel.Pool, factor *mat.Dense) (float64, error) {
	a, err := s.computeSignal(pool, factor)
	if err != nil {
		return 0, err
	}
	p, sum := len(s.Problem.Random), 0.0
	for i := range s.Tangents {
		unit := a[s.starts[i]*p : s.starts[i+1]*p]
		sum += float64(s.Tangents[i].Count) * vec.RowDot(unit, unit) / float64(len(s.Tangents[i].Observations))
	}
	return math.Sqrt(sum / float64(s.UnitCount())), nil
}

// ComputeFisherMargin returns the Fisher margin for the constant c > 1, in the problem's family.
func (s *Linearization) ComputeFisherMargin(pool parallel.Pool, factor *mat.Dense, c float64) (float64, error) {
	if len(s.Problem.Random) == 0 {
		return 0, ErrNothingRandom
	}
	spectrum, err := s.ComputeSpectrum(pool, factor)
	if err != nil {
		return 0, err
	}
	return spectrum.ComputeMargin(pool, c)
}
