package optimize

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/linalg"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/parallel"
	"github.com/wellposed/wellposed/stdlib/stream"
)

// ResidualFunc fills residuals at x and, unless it is nil, jacobian, whose column j is their derivative with respect to
// x[j]. A non-finite value marks x as infeasible, and the trust region shrinks; an error ends the minimization.
type ResidualFunc func(x, residuals []float64, jacobian model.Block) error

// LeastSquaresOptions configures MinimizeLeastSquares. The zero value is valid.
type LeastSquaresOptions struct {
	// Settings supplies the workers of the QR factorization and the progress meter.
	stream.Settings
	// Lo and Hi are each nil, or have a bound for each parameter, which may be infinite. Equal bounds fix a parameter.
	Lo, Hi []float64
	// ResidualError is the Euclidean norm of the error in the computed residuals, if that exceeds rounding error.
	ResidualError float64
	// Tolerance ends the iteration when the residuals' projection on the Jacobian's columns is at most this fraction
	// of their norm (default 1e-12).
	Tolerance float64
	// MaxIterations limits the accepted steps (default 2000 + 100 per parameter).
	MaxIterations int
	// ShouldStop, if set, is called before each step and ends the iteration early. It receives the residual sum of
	// squares (RSS), the decrease that the last step achieved (+Inf at the start), and the decrease that the linearized
	// residuals predict for a full Gauss-Newton step.
	ShouldStop func(rss, lastDecrease, predictedDecrease float64) bool
}

// LeastSquaresSolution is the last iterate of MinimizeLeastSquares.
type LeastSquaresSolution struct {
	X, Residuals []float64
	RSS          float64
	// Jacobian is evaluated at X, and R is its upper triangular QR factor: R'R = J'J.
	Jacobian model.Block
	R        *mat.Dense
	// IsAtBound is true for a parameter with an active bound.
	IsAtBound  []bool
	Iterations int
	Converged  bool
}

// ErrInfeasibleStart is returned by MinimizeLeastSquares if it cannot linearize the residuals at the start.
var ErrInfeasibleStart = errors.New("the residuals or their derivatives are not finite at the starting point")

// Thresholds on the gain ratio: the actual decrease of the RSS over the decrease that the linearization predicts.
// The values are MINPACK's.
const (
	minAcceptedRatio = 1e-4 // a step with a lower ratio is rejected
	shrinkRatio      = 0.25 // below it the trust region shrinks
	expandRatio      = 0.75 // above it the trust region expands
)

// MinimizeLeastSquares minimizes the sum of residualCount squared residuals by the Levenberg-Marquardt method, in a
// trust region that is scaled by the Jacobian's column norms so that the iterates do not depend on units (Moré, 1978).
// A step costs O(residualCount p^2 + p^3) for p parameters. It has converged when a Gauss-Newton step could remove no
// more of the residuals than options.Tolerance, or than their own error.
func MinimizeLeastSquares(ctx context.Context, f ResidualFunc, residualCount int, start []float64, options LeastSquaresOptions) (*LeastSquaresSolution, error) {
	s, err := newLevenbergMarquardt(ctx, f, residualCount, start, options)
	if err != nil {
		return nil, err
	}
	return s.run()
}

// levenbergMarquardt is the state of one minimization.
type levenbergMarquardt struct {
	LeastSquaresOptions
	pool           parallel.Pool
	f              ResidualFunc
	current, trial *residualIterate
	scale          []float64 // of each parameter, in the trust region's norm
	radius         float64
}

// residualIterate is a point with its residuals and their linearization.
type residualIterate struct {
	x, residuals  []float64
	jacobian      model.Block
	residualNorm  float64
	linearization linearization
}

func newLevenbergMarquardt(ctx context.Context, f ResidualFunc, n int, start []float64, options LeastSquaresOptions) (*levenbergMarquardt, error) {
	p := len(start)
	if n < 1 || p == 0 {
		return nil, fmt.Errorf("residualCount is %d and start has length %d; expected both to be at least 1", n, p)
	}
	if err := num.CheckSize(max(n, p), p+1); err != nil {
		return nil, err
	}
	if options.Lo == nil {
		options.Lo = slices.Repeat([]float64{math.Inf(-1)}, p)
	}
	if options.Hi == nil {
		options.Hi = slices.Repeat([]float64{math.Inf(1)}, p)
	}
	if len(options.Lo) != p || len(options.Hi) != p {
		return nil, fmt.Errorf("lo has length %d and hi has length %d; expected %d, the length of start", len(options.Lo), len(options.Hi), p)
	}
	for j, x := range start {
		if !(options.Lo[j] <= x && x <= options.Hi[j]) {
			return nil, fmt.Errorf("start[%d] is %v; expected a value from %v to %v", j, x, options.Lo[j], options.Hi[j])
		}
	}
	options.Tolerance = cmp.Or(options.Tolerance, 1e-12)
	options.MaxIterations = cmp.Or(options.MaxIterations, 2000+100*p)
	allocateIterate := func() *residualIterate {
		return &residualIterate{x: slices.Clone(start), residuals: vec.Make(n), jacobian: model.NewBlock(p, n)}
	}
	s := &levenbergMarquardt{options, options.NewPool(ctx), f, allocateIterate(), allocateIterate(), make([]float64, p), 0}
	isFinite, err := s.linearize(s.current)
	if err == nil && !isFinite {
		err = ErrInfeasibleStart
	}
	return s, err
}

// linearize evaluates the residuals and the Jacobian at point.x, and factors them if they are finite.
func (s *levenbergMarquardt) linearize(point *residualIterate) (isFinite bool, err error) {
	if err := s.f(point.x, point.residuals, point.jacobian); err != nil {
		return false, err
	}
	if point.residualNorm = linalg.Norm(point.residuals); !num.IsFinite(point.residualNorm) || !point.jacobian.Finite() {
		return false, nil
	}
	factor, err := linalg.ComputeR(s.pool, append(slices.Clip(point.jacobian), point.residuals))
	if err != nil || !vec.Finite(factor.RawMatrix().Data) {
		return false, err
	}
	point.linearization, err = newLinearization(factor, point.x, s.Lo, s.Hi)
	return err == nil, err
}

func (s *levenbergMarquardt) run() (*LeastSquaresSolution, error) {
	meter := s.NewMeter("least squares", s.MaxIterations)
	defer meter.Close()
	iteration, previousRSS := 0, math.Inf(1)
	for moved := true; moved && iteration < s.MaxIterations; iteration++ {
		norm, reducible := s.current.residualNorm, s.current.linearization.reducibleNorm
		if !(reducible > max(s.Tolerance*norm, s.estimateResidualError()/32)) ||
			s.ShouldStop != nil && s.ShouldStop(norm*norm, previousRSS-norm*norm, reducible*reducible) {
			break
		}
		previousRSS = norm * norm
		s.updateScale()
		var err error
		if moved, err = s.takeStep(); err != nil {
			return nil, err
		}
		meter.Add(1)
	}
	last, norm := s.current, s.current.residualNorm
	// An iteration that stalls has converged if it is within a thousandth of a standard error of the minimum.
	threshold := max(s.Tolerance*norm, 1e-3*norm/math.Sqrt(float64(len(last.residuals))), 4*s.estimateResidualError())
	if s.ResidualError > 0 {
		threshold = max(threshold, 2*math.Sqrt(s.ResidualError)*math.Sqrt(norm))
	}
	return &LeastSquaresSolution{
		X: last.x, Residuals: last.residuals, RSS: norm * norm,
		Jacobian: last.jacobian, R: model.BlockToMatrix(last.linearization.columns), IsAtBound: last.linearization.isAtBound,
		Iterations: iteration, Converged: last.linearization.reducibleNorm <= threshold,
	}, nil
}

// updateScale keeps the largest norm that each Jacobian column has had, so that a parameter whose derivative vanishes
// cannot diverge. The first call also sets the radius.
func (s *levenbergMarquardt) updateScale() {
	for j, columnNorm := range s.current.linearization.columnNorms {
		s.scale[j] = max(s.scale[j], columnNorm)
	}
	if s.radius == 0 {
		s.radius = max(s.computeScaledNorm(s.current.x), 1e-3*s.current.residualNorm)
	}
}

func (s *levenbergMarquardt) computeScaledNorm(step []float64) float64 {
	scaled := make([]float64, len(step))
	vec.Mul(scaled, step, s.scale)
	return linalg.Norm(scaled)
}

// estimateResidualError returns the norm of the error in the residuals: at least the effect of rounding the parameters.
func (s *levenbergMarquardt) estimateResidualError() float64 {
	magnitude := s.current.residualNorm
	for j, columnNorm := range s.current.linearization.columnNorms {
		magnitude += math.Abs(s.current.x[j]) * columnNorm
	}
	return max(s.ResidualError, 4*num.Epsilon*magnitude)
}

// takeStep shrinks the trust region until a step is accepted, and takes it. It returns false if none is.
func (s *levenbergMarquardt) takeStep() (moved bool, err error) {
	const maxTrials = 100
	current, trial := s.current, s.trial
	solver := trustRegionSolver{linearization: current.linearization, scale: s.scale, x: current.x, lo: s.Lo, hi: s.Hi}
	// Decreases are fractions of the current RSS. One below resolution is within the residuals' error.
	residualError := s.estimateResidualError()
	resolution := 2 * residualError / current.residualNorm
	for range maxTrials {
		if err := s.pool.Context().Err(); err != nil {
			return false, err
		}
		step, err := solver.computeStep(s.radius, trial.x)
		if err != nil || slices.Equal(current.x, trial.x) {
			return false, err
		}
		if err := s.f(trial.x, trial.residuals, nil); err != nil {
			return false, err
		}
		normRatio := linalg.Norm(trial.residuals) / current.residualNorm
		actual, predicted := (1-normRatio)*(1+normRatio), current.linearization.predictDecrease(step, current.residualNorm)
		gainRatio, isUnresolved := actual/predicted, math.Abs(predicted) <= resolution && math.Abs(actual) <= 2*resolution
		if gainRatio < expandRatio && predicted > resolution {
			if normRatio, err = s.applyGeodesicAcceleration(&solver, step, normRatio); err != nil {
				return false, err
			}
			gainRatio = (1 - normRatio) * (1 + normRatio) / predicted
		}
		if moved = isUnresolved || predicted > 0 && gainRatio > minAcceptedRatio; moved {
			if moved, err = s.linearize(trial); err != nil {
				return false, err
			}
			// The gradient still resolves progress where the RSS no longer does.
			moved = moved && (!isUnresolved || trial.linearization.reducibleNorm < current.linearization.reducibleNorm)
		}
		switch stepNorm := min(s.radius, s.computeScaledNorm(step)); {
		case isUnresolved && !moved && (stepNorm <= residualError || current.linearization.reducibleNorm <= residualError):
			return false, nil
		case !moved || gainRatio < shrinkRatio && !isUnresolved:
			s.radius = stepNorm / 4
		case gainRatio > expandRatio || isUnresolved:
			s.radius = max(s.radius, 2*stepNorm)
		}
		if moved {
			s.current, s.trial = trial, current
			return true, nil
		}
	}
	return false, nil
}

// applyGeodesicAcceleration adds a second-order correction to the trial point if that lowers the RSS, so that a curved
// valley does not force short steps (Transtrum and Sethna). normRatio is the trial's residual norm over the current
// one; the result is that ratio after the correction.
func (s *levenbergMarquardt) applyGeodesicAcceleration(solver *trustRegionSolver, step []float64, normRatio float64) (float64, error) {
	const maxRelativeCorrection = 0.2
	current, trial := s.current, s.trial
	vec.Sub(trial.residuals, trial.residuals, current.residuals)
	for j, column := range current.jacobian {
		vec.Axpy(trial.residuals, -step[j], column)
	}
	corrected := solver.computeCorrection(current.jacobian, trial.residuals)
	if !(s.computeScaledNorm(corrected) < maxRelativeCorrection*s.computeScaledNorm(step)) {
		return normRatio, nil
	}
	vec.Add(corrected, corrected, trial.x)
	vec.Max(corrected, corrected, s.Lo)
	vec.Min(corrected, corrected, s.Hi)
	if err := s.f(corrected, trial.residuals, nil); err != nil {
		return 0, err
	}
	if correctedRatio := linalg.Norm(trial.residuals) / current.residualNorm; correctedRatio < normRatio {
		copy(trial.x, corrected)
		return correctedRatio, nil
	}
	return normRatio, nil
}
