package optimize

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/report"
)

// AlternativeMinimum is a local minimum of a Regression other than its estimate.
type AlternativeMinimum struct {
	X []float64
	// ExcessChiSquare is its chi-square minus the estimate's. It is negative for a better minimum.
	ExcessChiSquare float64
}

// AlternativeSearch configures Regression.FindAlternativeMinima.
type AlternativeSearch struct {
	// Variance is the increase in the residual sum of squares (RSS) that counts as 1 in a chi-square.
	Variance float64
	// ScanCenters is passed to GenerateScanStarts. The user's start is a good choice.
	ScanCenters []float64
	// IsExhaustive searches again from every minimum found, as a sampler needs. Otherwise there is one round of starts.
	IsExhaustive bool
	// Subsample, if set, is the same regression on fewer observations. The starts are screened on it, so that the cost
	// of the search hardly grows with the data.
	Subsample *Regression
}

const (
	// Two minima whose chi-squares differ by less than significantChiSquare fit about equally well.
	significantChiSquare = 6
	// A minimum that exceeds the estimate by more than maxExcessChiSquare has no posterior mass, and is discarded.
	maxExcessChiSquare = 60
	// maxAlternatives is enough to show a sampler that there are more modes than it can follow.
	maxAlternatives = 25
	// Above maxAlternativeDimension parameters there are too many starts, and the search is skipped.
	maxAlternativeDimension = 30
)

// FindAlternativeMinima returns the local minima other than estimate whose chi-square is at most maxExcessChiSquare above
// it, best first. The more precise the data, the more standard errors away they lie, so the starts come from the
// parameters' own magnitudes: GenerateSymmetryStarts and GenerateScanStarts. A linear or expensive model is not searched.
func (r Regression) FindAlternativeMinima(ctx context.Context, estimate []float64, options AlternativeSearch) ([]AlternativeMinimum, error) {
	if r.Traits.Linear || r.Traits.Expensive || len(estimate) > maxAlternativeDimension {
		return nil, nil
	}
	pool := r.NewMeteredPool(ctx, "looking for other minima")
	r.Progress = nil
	s := &alternativeSearcher{Regression: r, ctx: ctx, variance: options.Variance, residuals: make([]float64, r.ResidualCount)}
	s.reference = Minimum{X: estimate, Value: s.computeRSS(estimate)}
	if !num.IsFinite(s.reference.Value) || !(s.variance > 0 && num.IsFinite(s.variance)) {
		return nil, ctx.Err()
	}
	driver := Multistart[alternativeStart, Minimum]{
		Pool: pool, Search: s.search, IsBetter: s.isBetter, IsSame: s.isSame, MaxOptima: 1 + maxAlternatives,
	}
	if options.IsExhaustive {
		driver.GenerateStarts = func(minimum Minimum, _ []Minimum) []alternativeStart { return s.generateSymmetryStarts(minimum.X) }
	}
	starts, err := s.generateFirstStarts(options)
	if err != nil {
		return nil, err
	}
	minima, err := driver.Run(starts, s.reference)
	if err != nil {
		return nil, err
	}
	var alternatives []AlternativeMinimum
	for _, minimum := range minima.Kept {
		if !slices.Equal(minimum.X, estimate) {
			alternatives = append(alternatives, AlternativeMinimum{minimum.X, (minimum.Value - s.reference.Value) / s.variance})
		}
	}
	slices.SortStableFunc(alternatives, func(a, b AlternativeMinimum) int { return cmp.Compare(a.ExcessChiSquare, b.ExcessChiSquare) })
	return alternatives, nil
}

// RefitFromBetterMinima calls fit with a nil start, and then again from the best alternative minimum that it returns, for
// as long as that is significantly better. converged is false if that is still so after maxFits calls.
func RefitFromBetterMinima(fit func(start []float64) ([]AlternativeMinimum, error)) (converged bool, err error) {
	const maxFits = 4
	var start []float64
	for range maxFits {
		alternatives, err := fit(start)
		if err != nil || len(alternatives) == 0 || alternatives[0].ExcessChiSquare > -significantChiSquare {
			return err == nil, err
		}
		start = alternatives[0].X
	}
	return false, nil
}

// DescribeAlternatives returns a warning for a report if the first of alternatives fits about as well as the estimate,
// and "" otherwise.
func DescribeAlternatives(names []string, alternatives []AlternativeMinimum) string {
	if len(alternatives) == 0 || alternatives[0].ExcessChiSquare >= significantChiSquare {
		return ""
	}
	return fmt.Sprintf("There is more than one answer: the observations are fitted about as well, or better, near %s = %s. Choose with lo= or hi=.",
		report.JoinWords(names, "and"), report.FormatNumbers(alternatives[0].X))
}

// alternativeSearcher is the state of one call of FindAlternativeMinima. The Value of a Minimum is its RSS.
type alternativeSearcher struct {
	Regression
	ctx       context.Context
	variance  float64
	reference Minimum
	residuals []float64
}

// alternativeStart is a start x that was derived from the minimum at origin.
type alternativeStart struct{ origin, x []float64 }

func newAlternativeStarts(origin []float64, points [][]float64) (starts []alternativeStart) {
	for _, x := range points {
		if !slices.Equal(x, origin) {
			starts = append(starts, alternativeStart{origin, x})
		}
	}
	return starts
}

// generateSymmetryStarts does not rescale the parameters of an ODE, whose solver can be very slow far from a good fit.
func (s *alternativeSearcher) generateSymmetryStarts(x []float64) []alternativeStart {
	return newAlternativeStarts(x, GenerateSymmetryStarts(x, s.Bounds, !s.Traits.ContainsODE))
}

// generateFirstStarts returns the starts around the reference, or the alternative minima of the subsample if there is one.
func (s *alternativeSearcher) generateFirstStarts(options AlternativeSearch) ([]alternativeStart, error) {
	x, subsample := s.reference.X, options.Subsample
	if subsample == nil {
		starts := s.generateSymmetryStarts(x)
		if !s.Traits.ContainsODE {
			starts = append(starts, newAlternativeStarts(x, GenerateScanStarts(s.computeRSS, x, s.reference.Value, options.ScanCenters))...)
		}
		return starts, nil
	}
	solution, err := MinimizeLeastSquares(s.ctx, subsample.evaluate, subsample.ResidualCount, x, subsample.newOptions())
	if err != nil {
		return nil, err
	}
	options.Subsample = nil
	candidates, err := subsample.FindAlternativeMinima(s.ctx, solution.X, options)
	var starts []alternativeStart
	for _, candidate := range candidates {
		starts = append(starts, alternativeStart{candidate.X, candidate.X})
	}
	return starts, err
}

// evaluateOrReject is evaluate with a model error turned into an infeasible point: the search goes far from any
// parameters that the user asked about.
func (s *alternativeSearcher) evaluateOrReject(x, residuals []float64, jacobian model.Block) error {
	if s.ctx.Err() != nil || !s.Contains(x) || s.evaluate(x, residuals, jacobian) != nil {
		residuals[0] = math.NaN()
	}
	return s.ctx.Err()
}

// computeRSS returns +Inf at an infeasible point.
func (s *alternativeSearcher) computeRSS(x []float64) float64 {
	if s.evaluateOrReject(x, s.residuals, nil) != nil || !vec.Finite(s.residuals) {
		return math.Inf(1)
	}
	return vec.Dot(s.residuals, s.residuals)
}

func (s *alternativeSearcher) isBetter(a, b Minimum) bool {
	return a.Value < b.Value-significantChiSquare*s.variance
}

// isSame reports whether candidate is in the basin of known: not significantly better, and with no barrier between them.
func (s *alternativeSearcher) isSame(known, candidate Minimum) bool {
	return !s.isBetter(candidate, known) && !HasBarrier(s.computeRSS, known.X, candidate.X, max(known.Value, candidate.Value)+s.variance)
}

// search first adapts the other parameters to those that the start changed, and then frees them all. Most starts lead
// nowhere, so each stage is abandoned as soon as its progress is slow.
func (s *alternativeSearcher) search(_ int, start alternativeStart, known []Minimum) (minimum Minimum, ok bool, err error) {
	const maxScreeningIterations, maxRefiningIterations, minProgress = 15, 200, 0.1
	maxRSS := s.reference.Value + maxExcessChiSquare*s.variance
	options, changesSign := s.newOptions(), false
	options.Lo, options.Hi, options.MaxIterations = slices.Clone(s.Lo), slices.Clone(s.Hi), maxScreeningIterations
	options.ShouldStop = func(rss, lastDecrease, predictedDecrease float64) bool {
		return min(lastDecrease, predictedDecrease) < minProgress*max(s.variance, rss-maxRSS)
	}
	for j, x := range start.x {
		if x != start.origin[j] {
			options.Lo[j], options.Hi[j], changesSign = x, x, changesSign || x*start.origin[j] < 0
		}
	}
	// A parameter of the opposite sign can make an ODE stiff or unstable, so it is followed only if it fits at once.
	if changesSign && s.Traits.ContainsODE && s.computeRSS(start.x) > maxRSS {
		return minimum, false, nil
	}
	minimum = s.minimize(start.x, options)
	options.Lo, options.Hi = s.Lo, s.Hi
	if num.IsFinite(minimum.Value) {
		minimum = s.minimize(minimum.X, options)
	}
	if !(minimum.Value <= maxRSS) || slices.ContainsFunc(known, func(other Minimum) bool { return s.isSame(other, minimum) }) {
		return minimum, false, nil
	}
	// A point in the curved valley of a known minimum has a barrier on the straight line to it, until it has converged.
	options.MaxIterations = maxRefiningIterations
	options.ShouldStop = func(_, _, predictedDecrease float64) bool { return predictedDecrease < 1e-3*s.variance }
	minimum = s.minimize(minimum.X, options)
	return minimum, minimum.Value <= maxRSS, nil
}

// minimize runs Levenberg-Marquardt. The Value is +Inf if that fails; the driver reports a canceled context.
func (s *alternativeSearcher) minimize(start []float64, options LeastSquaresOptions) Minimum {
	solution, err := MinimizeLeastSquares(s.ctx, s.evaluateOrReject, s.ResidualCount, start, options)
	if err != nil {
		return Minimum{Value: math.Inf(1)}
	}
	return Minimum{X: solution.X, Value: solution.RSS}
}
