package mcmc

import (
	"errors"
	"math"
	"slices"

	"github.com/wellposed/wellposed/stdlib/internal/proposal"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/optimize"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
)

// mode is a region where the density has mass, with a local Gaussian (Laplace) approximation.
type mode struct {
	center []float64
	logp   float64
	factor proposal.Factor
	// isStationary is true if BFGS makes no more progress, and isMaximum if the Hessian is also negative definite.
	isStationary, isMaximum bool
	// isWide marks a wide component of low density around a narrow mode; logp is that of the component.
	isWide bool
}

// logMass is the Laplace estimate of the log of the mode's mass, up to a constant.
func (s mode) logMass() float64 { return s.logp + s.factor.LogDet() }

// isResolved is false where the density is narrower than rounding, so that its mass cannot be measured.
func (s mode) isResolved() bool {
	for j, row := range s.factor {
		if !(row[len(row)-1] > 1e-15*math.Abs(s.center[j])+1e-290) {
			return false
		}
	}
	return true
}

// findMode maximizes the log density from z, within about budget gradient evaluations, and estimates the scale factor
// at the result. ok is false if it approaches one of known, or stalls far below known[0].
//
// BFGS restarts in rounds of doubling length, rescaled each time. The neck of a funnel has high density but no mass,
// so if an earlier round ended at a point with more mass, that point is returned.
func (e *evaluator) findMode(z []float64, f proposal.Factor, budget int, known []mode) (_ mode, ok bool) {
	current := mode{center: z, logp: e.logDensity(z), factor: f}
	if current.logp == logZero() {
		return current, false
	}
	e.estimateScales(&current)
	best := current
	for length, gain := 16, 1.0; gain > 0.01 && length <= budget; length *= 2 {
		if gain, ok = e.runBFGS(&current, length, known); !ok {
			return current, false
		}
		if e.estimateScales(&current); !current.isResolved() {
			return best, true
		}
		if current.logMass() > best.logMass() {
			best = current
		}
		if known != nil && known[0].logMass()-best.logMass()-negligibleLogMass-5*float64(e.dim) > 30*gain {
			return current, false
		}
	}
	if best.logMass() > current.logMass()+2 {
		return best, true
	}
	e.estimateFactor(&current)
	for round := 0; round < 12 && !current.isStationary; round++ {
		gain, ok := e.runBFGS(&current, budget/4, known)
		if !ok {
			return current, false
		}
		// A factor estimated further from the maximum, where the density is wider, would overstate the mass.
		if current.isStationary = gain < 0.05; !current.isStationary {
			e.estimateFactor(&current)
		}
	}
	if current.isMaximum = current.isStationary; current.isStationary && e.canAffordHessian() {
		_, smallest, _, err := invertRegularized(e.computeNegativeHessian(current, 0.02), 1)
		current.isMaximum = err == nil && smallest > 0.1
	}
	return current, true
}

// canAffordHessian reports whether a dense Hessian is worth its evaluations.
func (s *space) canAffordHessian() bool {
	return s.dim <= maxDenseDim && (s.hasExactGradient || s.dim <= 40)
}

// estimateScales rescales each axis to the distance over which the log density drops as a Gaussian's does in one sd.
func (e *evaluator) estimateScales(s *mode) {
	// Where |logp| is large, a drop of 1 is below its numerical error.
	targetDrop := max(1, 1e-10*math.Abs(s.logp), 1e3*e.target.Traits().Precision*math.Abs(s.logp))
	lengths, z := make([]float64, e.dim), make([]float64, e.dim)
	for j := range lengths {
		lengths[j] = findUnitDropStep(func(h float64) float64 {
			forward, backward := s.logp-e.logDensity(s.factor.StepAlongAxis(z, s.center, j, h)), s.logp-e.logDensity(s.factor.StepAlongAxis(z, s.center, j, -h))
			if math.IsInf(forward+backward, 1) { // the density is 0 on one side or on both
				return math.Abs(min(forward, backward)) / targetDrop
			}
			return math.Abs(forward+backward) / targetDrop
		})
	}
	s.factor = s.factor.ScaleAxes(lengths)
}

// findUnitDropStep solves drop(h) = 1 to within a factor of 2, for a drop that grows roughly as h^2. It returns 1 if
// drop stays below 1, and the smallest step tried if it stays above.
func findUnitDropStep(drop func(h float64) float64) float64 {
	short, long, h := 0.0, math.Inf(1), 1.0
	for try := range 40 {
		d := drop(h)
		switch {
		case d > 0.5 && d < 2:
			return h / math.Sqrt(d)
		case d < 1:
			short = h
		default:
			long = h
		}
		if long < 1.5*short {
			return short
		}
		growth := 10.0 // small at first, since a model may be slow or fail at extreme inputs
		if try > 12 {
			growth = 1e4
		}
		if h *= min(max(1/math.Sqrt(d), 1e-4/growth), growth); short > 0 && !math.IsInf(long, 1) {
			h = math.Sqrt(short * long)
		}
	}
	if short == 0 {
		return long
	}
	return 1
}

// newWhitenedObjective returns minus the log density at s.center + s.factor u, as a function of u. The gradient of a
// black box is by finite differences, and is 0 along an axis where the density is 0 on both sides.
func (e *evaluator) newWhitenedObjective(s mode) optimize.Objective {
	z, rawGradient := make([]float64, e.dim), make([]float64, e.dim)
	if e.hasExactGradient {
		return func(u, gradient []float64) (float64, error) {
			s.factor.Unwhiten(z, s.center, 1, u)
			logp := e.logDensityAndGradient(z, rawGradient)
			s.factor.WhitenGradient(gradient, rawGradient)
			vec.Neg(gradient, gradient)
			return -logp, nil
		}
	}
	precision := max(e.target.Traits().Precision, 1e-15)
	objective := optimize.WithDifferenceStep(func(u []float64) (float64, error) {
		s.factor.Unwhiten(z, s.center, 1, u)
		return -e.logDensity(z), nil
	}, func(_, value float64) float64 { return min(0.1, math.Cbrt(precision*max(1, math.Abs(value)))) })
	return func(u, gradient []float64) (float64, error) {
		value, err := objective(u, gradient)
		replaceNaNByZero(gradient)
		return value, err
	}
}

func replaceNaNByZero(values []float64) {
	for i, x := range values {
		if math.IsNaN(x) {
			values[i] = 0
		}
	}
}

var (
	errBudgetExhausted = errors.New("the gradient budget is exhausted")
	errKnownMode       = errors.New("the search reached a known mode")
)

// runBFGS moves s to the best point that BFGS finds in budget gradient evaluations, and returns the gain in logp.
func (e *evaluator) runBFGS(s *mode, budget int, known []mode) (gain float64, ok bool) {
	from, z, scratch := *s, make([]float64, e.dim), make([]float64, e.dim)
	s.center = slices.Clone(s.center)
	objective, trustRadius := e.newWhitenedObjective(from), 10.0
	_, err := optimize.Minimize(e.ctx, func(u, gradient []float64) (float64, error) {
		// An extreme input can cost a thousand ordinary evaluations, so the trust radius grows only with the distance covered.
		distance := floats.Norm(u, 2)
		if distance > trustRadius {
			return math.Inf(1), nil
		}
		e.meter.Add(0)
		if budget--; budget < 0 || e.err != nil {
			return 0, errBudgetExhausted
		}
		from.factor.Unwhiten(z, from.center, 1, u)
		value, err := objective(u, gradient)
		if logp := -value; logp >= s.logp {
			s.logp, trustRadius = logp, max(trustRadius, 4*distance)
			copy(s.center, z)
			if slices.ContainsFunc(known, func(k mode) bool { return k.factor.Whiten(scratch, z, k.center) < 1 && logp < k.logp+0.1 }) {
				return 0, errKnownMode
			}
		}
		return value, err
	}, make([]float64, e.dim), 1e-3)
	return s.logp - from.logp, e.err == nil && !errors.Is(err, errKnownMode)
}

// estimateFactor updates a mode's factor until the negative Hessian in whitened coordinates is near the identity.
func (e *evaluator) estimateFactor(s *mode) {
	e.estimateScales(s)
	for round := 0; round < 4 && e.canAffordHessian() && e.dim > 1; round++ {
		cov, smallest, largest, err := invertRegularized(e.computeNegativeHessian(*s, 0.5), 1e-8)
		if err != nil {
			return
		}
		s.factor = s.factor.ComposeCovariance(cov)
		if e.estimateScales(s); math.Abs(smallest) > 1e-3 && largest < 1e3 {
			return
		}
	}
}

// computeNegativeHessian returns minus the Hessian of the log density in whitened coordinates, by central differences
// of the gradient. An entry that cannot be differenced is 0.
func (e *evaluator) computeNegativeHessian(s mode, step float64) *mat.SymDense {
	// The objective returns no error: the evaluator keeps it in e.err.
	hessian, _ := optimize.ComputeHessian(e.newWhitenedObjective(s), make([]float64, e.dim), step, optimize.Central)
	replaceNaNByZero(hessian.RawSymmetric().Data)
	return hessian
}
