package linearize

import (
	"errors"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/wellposed/wellposed/stdlib/internal/information"
	"github.com/wellposed/wellposed/stdlib/internal/optimize"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/parallel"
	"github.com/wellposed/wellposed/stdlib/problem"
	"github.com/wellposed/wellposed/stdlib/stream"
)

const (
	// The best point is within maxRadius sds of the mean, and its error is at most maxErrorRatio times the error at the mean.
	maxRadius     = 2
	maxErrorRatio = 1.1
)

var errBudgetExhausted = errors.New("the search has exhausted its linearization budget")

// feasiblePoint is a standardized point z that satisfies the constraints, with its Fisher margin.
type feasiblePoint struct {
	z      []float64
	margin float64
}

// pointSearch finds the standardized point z whose linearization has the largest Fisher margin.
type pointSearch struct {
	pool    parallel.Pool
	problem *problem.Problem
	base    []problem.Linearization
	moments []*moments
	c       float64
	// errorFraction and rank are the values at the mean, and remaining is the number of evaluations left for this start.
	errorFraction   float64
	rank, remaining int
	// best is the best feasible point evaluated from this start.
	best feasiblePoint
}

func (s *pointSearch) toLatent(z []float64) []float64 {
	at := slices.Clone(s.problem.Mean)
	TransformInputs(s.problem, model.BroadcastPoint(at), model.BroadcastPoint(z), 0, 1)
	return at
}

func (s *pointSearch) measurePoint(z []float64) (margin, errorFraction float64, rank int, err error) {
	tangents, err := linearizeAt(s.pool, s.problem, s.base, s.toLatent(z))
	if err != nil {
		return 0, 0, 0, err
	}
	linearization, err := information.New(s.pool, s.problem, s.problem.Mean, tangents)
	if err != nil {
		return 0, 0, 0, err
	}
	spectrum, err := linearization.ComputeSpectrum(s.pool, s.problem.Factor)
	if err != nil {
		return 0, 0, 0, err
	}
	if margin, err = spectrum.ComputeMargin(s.pool, s.c); err != nil {
		return 0, 0, 0, err
	}
	errorFraction, err = computeErrorFraction(s.pool, s.problem, s.base, tangents, s.moments)
	return margin, errorFraction, spectrum.DirectionCount(), err
}

// evaluatePoint returns the margin and constraint violation at z, and records the best feasible point.
func (s *pointSearch) evaluatePoint(z []float64) (margin, excess float64, err error) {
	if s.remaining--; s.remaining < 0 {
		return 0, 0, errBudgetExhausted
	}
	margin, errorFraction, rank, err := s.measurePoint(z)
	if errors.As(err, new(*model.Failure)) || err == nil && rank != s.rank {
		return 0, math.Inf(1), nil
	}
	excess = max(floats.Norm(z, 2)/maxRadius, errorFraction/(maxErrorRatio*s.errorFraction)) - 1
	if err == nil && excess <= 0 && margin > s.best.margin {
		s.best = feasiblePoint{slices.Clone(z), margin}
	}
	return margin, excess, err
}

// maximizeFrom runs BFGS with a quadratic penalty from z, then bisects towards the mean to restore feasibility.
func (s *pointSearch) maximizeFrom(z []float64) error {
	for _, penalty := range []float64{10, 1000} {
		end, err := optimize.Minimize(s.pool.Context(), optimize.WithDifferences(func(z []float64) (float64, error) {
			margin, excess, err := s.evaluatePoint(z)
			return penalty*math.Pow(max(excess, 0), 2) - math.Log(margin), err
		}), z, 1e-5)
		if err != nil {
			return err
		}
		z = end.X
	}
	for inside, outside := 0.0, 1.0; outside-inside > 1e-7; {
		middle := (inside + outside) / 2
		_, excess, err := s.evaluatePoint(floats.ScaleTo(make([]float64, len(z)), middle, z))
		if err != nil {
			return err
		}
		if excess <= 0 {
			inside = middle
		} else {
			outside = middle
		}
	}
	return nil
}

// findBestPoint runs a multistart from the mean and from random points 0.5 sds away, and returns the best latent point.
func (s *pointSearch) findBestPoint(seed stream.Seed) (at []float64, err error) {
	const startCount, startRadius = 5, 0.5
	dimension := len(s.problem.Random)
	mean := feasiblePoint{z: make([]float64, dimension)}
	if mean.margin, s.errorFraction, s.rank, err = s.measurePoint(mean.z); err != nil || s.rank == 0 || s.errorFraction < 1e-20 {
		return s.problem.Mean, err
	}
	starts, generator := [][]float64{make([]float64, dimension)}, seed.Generator()
	for len(starts) < startCount {
		z := make([]float64, dimension)
		generator.Normal(z)
		starts = append(starts, floats.ScaleTo(z, startRadius/floats.Norm(z, 2), z))
	}
	budget := max(min(4000, 200_000/len(s.base)), 8*dimension+40)
	optima, err := optimize.Multistart[[]float64, feasiblePoint]{
		Search: func(_ int, z []float64, _ []feasiblePoint) (feasiblePoint, bool, error) {
			s.remaining, s.best = budget, mean
			_, excess, err := s.evaluatePoint(z)
			if err == nil && num.IsFinite(excess) {
				err = s.maximizeFrom(z)
			}
			if errors.Is(err, errBudgetExhausted) {
				err = nil
			}
			return s.best, true, err
		},
		IsBetter: func(a, b feasiblePoint) bool { return a.margin > b.margin },
		Pool:     s.pool,
	}.Run(starts, mean)
	if err != nil {
		return nil, err
	}
	return s.toLatent(optima.Kept[0].z), nil
}
