package optimize

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/linalg"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/parallel"
	"github.com/wellposed/wellposed/stdlib/stream"
	"github.com/wellposed/wellposed/stdlib/table"
)

// Regression is a nonlinear least-squares estimation problem: the residuals of a model, and what is known of their
// accuracy. It adds restarts, a test of identifiability and a search for alternative minima to MinimizeLeastSquares.
type Regression struct {
	stream.Settings
	// Bounds must have both Lo and Hi. Equal bounds fix a parameter, and at least one must be free.
	Bounds
	Names         []string // of the parameters, for error messages
	Residuals     ResidualFunc
	ResidualCount int
	// Traits are the model's. ObservationNorm is the norm of the weighted observations, so the error in the residuals is
	// about Traits.Precision times ObservationNorm.
	Traits          model.Traits
	ObservationNorm float64
	// SetDifferenceScales is required for a black box. Estimate calls it before each Jacobian, with the scales that
	// model.WithScale should use for the finite differences.
	SetDifferenceScales func(scales []float64)
}

// RegressionEstimate is the best solution that Regression.Estimate found. Iterations counts the steps from all starts.
type RegressionEstimate struct {
	LeastSquaresSolution
	// FreeIndices lists the parameters that the bounds do not fix.
	FreeIndices []int
	// IsRestarted is true if the solution came from another start than the given one.
	IsRestarted bool
	// DifferenceScales suit a black box at X, and are nil for other models.
	DifferenceScales []float64
	// IdentifiabilityError is non-nil, and names the parameters, if some can change without changing the residuals.
	IdentifiabilityError error
}

// ComputeCovarianceRoot returns R^-1 for the free parameters, so that root root' is the inverse of J'J.
func (e *RegressionEstimate) ComputeCovarianceRoot(pool parallel.Pool) (*mat.Dense, error) {
	r, err := linalg.ComputeR(pool, table.Gather(model.BlockFromMatrix(e.R), e.FreeIndices))
	if err != nil {
		return nil, err
	}
	return linalg.InvertUpperTriangular(pool, r)
}

// Limits on the restarts of Regression.Estimate.
const (
	maxRegressionStarts     = 14
	maxRegressionIterations = 10_000
)

// Estimate runs Levenberg-Marquardt from start. That can end on a plateau, or at a saddle point where two parameters
// merge, which says nothing about the data. So until a solution has converged and is identifiable, it restarts: first
// after fitting the linear parameters, and then from random points ever farther from start. If isGuess is set, start is
// arbitrary, and it tries every restart and keeps the best. An expensive model gets a single start.
// The error is ErrInfeasibleStart if the residuals are not finite at start, or, for a guess, at any start.
func (r Regression) Estimate(ctx context.Context, start []float64, isGuess bool) (*RegressionEstimate, error) {
	e := newRegressionEstimator(ctx, r, start)
	attempts := make([]int, maxRegressionStarts)
	for i := range attempts {
		attempts[i] = i
	}
	if r.Traits.Expensive {
		attempts = attempts[:1]
	}
	isBetter := func(a, b *RegressionEstimate) bool {
		return linalg.Norm(a.Residuals) < linalg.Norm(b.Residuals)*(1-1e-9)-10*max(r.Traits.Precision, num.Epsilon)*r.ObservationNorm
	}
	iterations := 0
	estimates, err := Multistart[int, *RegressionEstimate]{
		Pool:     e.pool,
		IsBetter: isBetter,
		Search: func(_, attempt int, known []*RegressionEstimate) (*RegressionEstimate, bool, error) {
			x := start
			if attempt > 1 || attempt == 1 && isGuess {
				x = GenerateLogUniformStart(start, float64(attempt), r.Bounds, stream.Seed(attempt).Rand())
			}
			solution, err := e.minimize(x, attempt > 0 || isGuess && !r.Traits.Expensive)
			if errors.Is(err, ErrInfeasibleStart) && (attempt > 0 || isGuess) {
				return nil, false, nil
			} else if err != nil {
				return nil, false, err
			}
			iterations += solution.Iterations
			estimate := &RegressionEstimate{LeastSquaresSolution: *solution, FreeIndices: e.freeIndices, IsRestarted: attempt > 0}
			if len(known) > 0 && !isBetter(estimate, known[0]) {
				return nil, false, nil
			}
			estimate.DifferenceScales, estimate.IdentifiabilityError = e.differences.computeScales(solution.X), e.checkIdentifiability(solution)
			return estimate, true, nil
		},
		ShouldStop: func(known []*RegressionEstimate) bool {
			return iterations >= maxRegressionIterations || !isGuess && known[0].Converged && known[0].IdentifiabilityError == nil
		},
	}.Run(attempts)
	if err != nil {
		return nil, err
	}
	if len(estimates.Kept) == 0 {
		return nil, ErrInfeasibleStart
	}
	estimates.Kept[0].Iterations = iterations
	return estimates.Kept[0], nil
}

// regressionEstimator is the state of one call of Regression.Estimate.
type regressionEstimator struct {
	Regression
	pool        parallel.Pool
	start       []float64
	freeIndices []int
	differences *differenceScaler // nil if the derivatives are exact
}

func newRegressionEstimator(ctx context.Context, r Regression, start []float64) *regressionEstimator {
	e := &regressionEstimator{Regression: r, pool: r.NewPool(ctx), start: start}
	for j := range start {
		if r.Lo[j] != r.Hi[j] {
			e.freeIndices = append(e.freeIndices, j)
		}
	}
	if r.Traits.BlackBox != "" {
		e.differences = newDifferenceScaler(start, r.Traits.Precision)
	}
	return e
}

// newOptions returns solver options with a tolerance that the model's derivatives can reach, at an acceptable cost.
func (r Regression) newOptions() LeastSquaresOptions {
	options := LeastSquaresOptions{Settings: r.Settings, Lo: r.Lo, Hi: r.Hi, ResidualError: r.Traits.Precision * r.ObservationNorm}
	if r.Traits.Expensive {
		options.Tolerance = 1e-6
	} else if r.Traits.BlackBox != "" {
		options.Tolerance = 1e-9
	}
	return options
}

// evaluate is Residuals with zero derivatives for the fixed parameters, since theirs need not be finite.
func (r Regression) evaluate(x, residuals []float64, jacobian model.Block) error {
	err := r.Residuals(x, residuals, jacobian)
	for j, column := range jacobian {
		if r.Lo[j] == r.Hi[j] {
			clear(column)
		}
	}
	return err
}

// evaluateAdaptively is evaluate, with a black box's finite-difference steps adapted to x.
func (e *regressionEstimator) evaluateAdaptively(x, residuals []float64, jacobian model.Block) error {
	if jacobian == nil || e.differences == nil {
		return e.evaluate(x, residuals, jacobian)
	}
	e.SetDifferenceScales(e.differences.computeScales(x))
	err := e.evaluate(x, residuals, jacobian)
	e.differences.update(jacobian, e.ObservationNorm)
	return err
}

// minimize runs Levenberg-Marquardt from start. With fitLinearFirst it begins by fitting the linear parameters alone,
// since a wrong amplitude or offset misdirects the steps of the others.
func (e *regressionEstimator) minimize(start []float64, fitLinearFirst bool) (*LeastSquaresSolution, error) {
	if fitLinearFirst {
		linearIndices, err := e.findLinearParameters(start)
		if err != nil {
			return nil, err
		}
		options := e.newOptions()
		options.Lo, options.Hi = slices.Clone(start), slices.Clone(start)
		for _, j := range linearIndices {
			options.Lo[j], options.Hi[j] = e.Lo[j], e.Hi[j]
		}
		partial, err := MinimizeLeastSquares(e.pool.Context(), e.evaluateAdaptively, e.ResidualCount, start, options)
		if err != nil {
			return nil, err
		}
		start = partial.X
	}
	return MinimizeLeastSquares(e.pool.Context(), e.evaluateAdaptively, e.ResidualCount, start, e.newOptions())
}

// findLinearParameters greedily selects parameters that can move together from x without changing their own columns of
// the Jacobian.
func (e *regressionEstimator) findLinearParameters(x []float64) (linearIndices []int, err error) {
	const maxRelativeChange = 1e-6
	scratch := make([]float64, e.ResidualCount)
	before, after := model.NewBlock(len(x), e.ResidualCount), model.NewBlock(len(x), e.ResidualCount)
	if err := e.evaluateAdaptively(x, scratch, before); err != nil {
		return nil, err
	}
	hasChanged := func(j int) bool {
		vec.Sub(scratch, after[j], before[j])
		return !(linalg.Norm(scratch) < maxRelativeChange*linalg.Norm(before[j]))
	}
	for _, next := range e.freeIndices {
		candidates, shifted := append(slices.Clip(linearIndices), next), slices.Clone(x)
		for _, j := range candidates {
			shifted[j] = e.shiftInward(j, x[j], cmp.Or(math.Abs(x[j]), 1)/3)
		}
		if err := e.evaluateAdaptively(shifted, scratch, after); err != nil {
			return nil, err
		}
		if !slices.ContainsFunc(candidates, hasChanged) {
			linearIndices = candidates
		}
	}
	return linearIndices, nil
}

// shiftInward moves parameter j from x by distance toward its farther bound, and stops at that bound.
func (r Regression) shiftInward(j int, x, distance float64) float64 {
	if r.Hi[j]-x < x-r.Lo[j] {
		distance = -distance
	}
	return r.Clamp(j, x+distance)
}

// differenceScaler chooses the scales of a black box's finite-difference steps.
type differenceScaler struct {
	precision float64
	// startMagnitudes holds |start|, or 1 at 0. responseDistances holds the change in each parameter that would, at its
	// last derivative, change the predictions by the norm of the observations.
	startMagnitudes, responseDistances []float64
}

func newDifferenceScaler(start []float64, precision float64) *differenceScaler {
	d := &differenceScaler{precision: max(precision, num.Epsilon)}
	for _, x := range start {
		d.startMagnitudes = append(d.startMagnitudes, cmp.Or(math.Abs(x), 1))
	}
	d.responseDistances = slices.Clone(d.startMagnitudes)
	return d
}

func (d *differenceScaler) update(jacobian model.Block, observationNorm float64) {
	for j, column := range jacobian {
		if distance := observationNorm / linalg.Norm(column); distance > 0 {
			d.responseDistances[j] = distance
		}
	}
}

// computeScales returns the distances of which the steps at x are a fixed fraction, or nil if d is nil. A parameter near 0,
// or with a weak effect, needs a longer step than its value suggests, or the difference is lost in the model's error.
func (d *differenceScaler) computeScales(x []float64) []float64 {
	if d == nil {
		return nil
	}
	scales := make([]float64, len(x))
	for j, distance := range d.responseDistances {
		magnitude := max(math.Abs(x[j]), min(distance/100, d.startMagnitudes[j]))
		scales[j] = magnitude * max(1, min(math.Cbrt(distance/magnitude), 0.02/math.Cbrt(d.precision)))
	}
	return scales
}

// estimateRelativeError returns the relative error of the central differences with respect to parameter j at x.
func (d *differenceScaler) estimateRelativeError(j int, x []float64) float64 {
	return math.Pow(d.precision, 2.0/3) * max(1, d.responseDistances[j]/d.computeScales(x)[j])
}
