package root

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/report"
)

const (
	// stepTolerance is the relative size of the Newton correction that ends the iteration. That correction is still applied,
	// which leaves an error of about its square.
	stepTolerance = 1e-10
	// maxSteps allows linear convergence to a multiple root at 0, which ends only when the residual underflows.
	maxSteps = 2000
	// maxRejections limits the trial points that fail the monotonicity test.
	maxRejections = 100
	// minDamping is the least fraction of a Newton correction that is tried.
	minDamping = 1e-12
	// A rejected full step is due to rounding error, and not to curvature, if it is below noiseFraction of its unknown or
	// below zeroFraction of the unknown's scale.
	noiseFraction, zeroFraction = 1e-7, 1e-13
	// maxStalledError is the largest relative correction that rounding error in the residual may leave at a root.
	maxStalledError = 1e-6
	// probeMargin is the least ratio of the distance of a probe to the Newton correction.
	probeMargin = 100
)

type phase int

const (
	starting phase = iota
	stepping
	probing
	finished
)

// lane is the state of Newton's method at one point: damped by the natural monotonicity test (Deuflhard), and projected
// on the bounds.
type lane struct {
	operands      []float64
	start, lo, hi []float64 // parts of operands
	phase         phase
	// x is the last accepted iterate, with the factors of its Jacobian and its Newton correction.
	x, correction []float64
	factors       luFactors
	// trial is where f is evaluated next, and lastStep the step that led to x.
	trial, lastStep                       []float64
	damping                               float64
	stepCount, rejectionCount, probeCount int
	hasStalled                            bool
	failure                               error
}

func newLane(operands []float64, n int) *lane {
	l := &lane{operands: slices.Clone(operands), factors: newLUFactors(n)}
	l.start, l.lo, l.hi = l.operands[:n], l.operands[n:2*n], l.operands[2*n:3*n]
	storage := make([]float64, 4*n)
	l.x, l.correction, l.trial, l.lastStep = storage[:n], storage[n:2*n], storage[2*n:3*n], storage[3*n:]
	return l
}

func (l *lane) restart(start []float64) {
	for i, x := range start {
		l.trial[i] = l.clamp(i, x)
		l.x[i], l.lastStep[i] = l.trial[i], math.Inf(1)
	}
	l.phase, l.stepCount, l.rejectionCount, l.failure = starting, 0, 0, nil
}

func (l *lane) finish(failure error) { l.phase, l.failure = finished, failure }

func (l *lane) clamp(i int, x float64) float64 { return min(max(x, l.lo[i]), l.hi[i]) }

// getScale returns a positive magnitude of unknown i, which does not vanish as it converges to 0. A large start does
// not count, since a jump would pass for rounding error beside it.
func (l *lane) getScale(i int) float64 {
	if l.start[i] == 0 {
		return max(math.Abs(l.x[i]), 1)
	}
	return max(math.Abs(l.x[i]), min(math.Abs(l.start[i]), 1))
}

func (l *lane) computeNorm(step []float64) (norm float64) {
	for i, dx := range step {
		norm += math.Abs(dx) / l.getScale(i)
	}
	return norm
}

// isCorrectionBelow reports whether each element is below relative times its unknown, or absolute times its scale.
func (l *lane) isCorrectionBelow(relative, absolute float64) bool {
	for i, dx := range l.correction {
		if !(math.Abs(dx) <= max(relative*math.Abs(l.x[i]), absolute*l.getScale(i))) {
			return false
		}
	}
	return true
}

// advance updates a lane with the residuals at its trial point, which is that point of the solver's blocks.
func (s *solver) advance(l *lane, point int) {
	isFinite := s.residuals.FiniteAt(point)
	if l.phase == starting && !isFinite {
		l.finish(errors.Join(fmt.Errorf("did not converge: the residual is not finite at the start, %s", report.FormatNumbers(l.x)), s.residual.Cause(point)))
		return
	} else if l.phase == starting {
		s.acceptTrial(l, point)
		return
	}
	simplified := s.residuals.Point(s.work[:0], point) // the correction at the trial point by the Jacobian at x, negated
	l.factors.solveInPlace(simplified)
	switch {
	case l.phase == probing:
		l.checkProbe(simplified, s.precision)
	case isFinite && l.computeNorm(simplified) <= (1-l.damping/2)*l.computeNorm(l.correction):
		for i, x := range l.trial {
			l.lastStep[i] = x - l.x[i]
		}
		s.acceptTrial(l, point)
	case l.damping < minDamping, l.rejectionCount >= maxRejections, isFinite && l.isCorrectionBelow(noiseFraction, zeroFraction):
		l.startProbing(true)
	default:
		l.rejectionCount++
		l.proposeStep(l.damping * max(min(l.damping, 0.5), 0.1))
	}
}

func (s *solver) acceptTrial(l *lane, point int) {
	copy(l.x, l.trial)
	if l.stepCount++; !l.factors.factorize(s.jacobian, point) {
		l.finish(fmt.Errorf("did not converge: the Jacobian is singular or not finite at %s", report.FormatNumbers(l.x)))
		return
	}
	for k := range l.correction {
		l.correction[k] = -s.residuals[k][point]
	}
	switch l.factors.solveInPlace(l.correction); {
	case l.isCorrectionBelow(max(stepTolerance, s.precision), 0):
		l.startProbing(false)
	case l.stepCount >= maxSteps || !num.IsFinite(l.computeNorm(l.correction)):
		l.startProbing(true)
	default:
		l.proposeStep(1)
	}
}

func (l *lane) proposeStep(damping float64) {
	l.phase, l.damping = stepping, damping
	for i, dx := range l.correction {
		l.trial[i] = l.clamp(i, l.x[i]+damping*dx)
	}
	if slices.Equal(l.trial, l.x) {
		l.startProbing(true)
	}
}

// Verification. A small Newton correction does not show a root: it is also small beside a pole, and where a residual
// that only tends to 0 is rounded to 0. So f is probed at a distance far above the correction. If its linearization holds
// that far, Kantorovich's theorem puts a root at about the corrected x.

// probeDistances are tried in turn, as fractions of the scale of each unknown. The first is a fraction of the unknown itself.
func probeDistances() [5]float64 { return [...]float64{1e-7, 1e-7, -1e-7, 1e-4, -1e-4} }

func (l *lane) startProbing(hasStalled bool) {
	l.phase, l.probeCount, l.hasStalled = probing, 0, hasStalled
	l.proposeProbe()
}

func (l *lane) proposeProbe() {
	for distances := probeDistances(); l.probeCount < len(distances); {
		isFarEnough := true
		for i, x := range l.x {
			offset := distances[l.probeCount] * l.getScale(i)
			if l.probeCount == 0 {
				offset = distances[0] * x
			}
			if l.trial[i] = l.clamp(i, x+offset); l.trial[i] != x+offset {
				l.trial[i] = l.clamp(i, x-offset)
			}
			isFarEnough = isFarEnough && probeMargin*math.Abs(l.correction[i]) < math.Abs(l.trial[i]-x)
		}
		if l.probeCount++; isFarEnough {
			return
		}
	}
	l.finish(fmt.Errorf("did not converge: Newton's method stopped at %s, which is not an isolated root", report.FormatNumbers(l.x)))
}

// checkProbe accepts x if displacement, the linearization's estimate of how far the probe is from the root, is right.
func (l *lane) checkProbe(displacement []float64, precision float64) {
	isAccurate := l.isCorrectionBelow(max(maxStalledError, precision), max(zeroFraction, precision))
	for i, estimate := range displacement {
		offset := l.trial[i] - l.x[i]
		// At a multiple root the residual grows faster than its linearization, and the steps shrink only geometrically.
		isMultiple := len(l.x) == 1 && !l.hasStalled && math.Abs(l.lastStep[i]) < math.Abs(offset) && math.Abs(estimate) > math.Abs(offset)
		if !isAccurate || !(math.Abs(estimate-offset) <= math.Abs(offset)/2) && !isMultiple {
			l.proposeProbe()
			return
		}
	}
	for i, dx := range l.correction {
		l.x[i] = l.clamp(i, l.x[i]+dx)
	}
	l.finish(nil)
}
