package ode

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/wellposed/wellposed/stdlib/num"
)

// The step size controller's constants, as in Hairer's DOPRI5.
const (
	stepSafety    = 0.9
	maxStepFactor = 10
	minStepFactor = 0.1
)

const (
	// maxForcedSteps limits the consecutive steps that are taken despite their error, as at a jump in a black box.
	maxForcedSteps = 200
	// A lane is stiff after stiffStepCount steps near the stability boundary with no nonstiffStepCount in a row clear of
	// it (Hairer and Wanner, Solving Ordinary Differential Equations II, IV.2).
	stiffStepCount, nonstiffStepCount = 15, 6
	// minStiffSavings is the number of remaining explicit steps from which the implicit method is cheaper.
	minStiffSavings = 1000
	// eulerStartFraction is the fraction of the span below which an Euler step replaces an attempt that is not finite
	// while a state is 0. The stages of a state that starts as a power of the time are negative at every step size.
	eulerStartFraction = 1e-16
)

// serviceInterval, a power of 2, is the most steps between two calls of serviceLane for a lane.
const serviceInterval = 16

// stepControl is the recent history of a lane's steps.
type stepControl struct {
	rejectionCount, forcedCount int32
	stiffCount, nonstiffCount   int32
	stiffnessThreshold          float64
	failure                     error // ends the pass
	rejectedNorm, rejectedOrder float64
}

// integrate steps the lanes of a set until none is left in it.
func (s *solver) integrate(ctx context.Context, set *laneSet) error {
	v := set.variables
	for s.serviceDueLanes(ctx, set); s.err == nil && len(set.lanes) > 0; s.serviceDueLanes(ctx, set) {
		if err := s.probeEvaluator.Eval(ctx, nil, v[:s.probes.end], v[s.startRates.start:s.startEnd]); err != nil {
			return err
		}
		noiseSums := v[s.noiseSum]
		for i, h := range v[s.stepSize] {
			if !(noiseSums[i] <= math.MaxFloat64) {
				s.repairRates(set, i)
			}
			if h == 0 {
				l := set.lanes[i]
				if l.stepSize == 0 {
					l.stepSize = s.estimateFirstStep(set, i)
				}
				v[s.stepSize][i] = l.limitStep()
			}
		}
		err := s.resolveForcing(ctx, set)
		if err == nil {
			err = s.attemptSteps(ctx, set)
		}
		if err == nil {
			err = s.boundStateGuards(ctx, set)
		}
		if err != nil {
			return err
		}
		s.completeSteps(ctx, set)
	}
	return s.err
}

func (s *solver) attemptSteps(ctx context.Context, set *laneSet) error {
	v := set.variables
	if set == s.implicitSet {
		return s.radau.attemptSteps(ctx, set)
	}
	for i, l := range set.lanes {
		if s.guardMargin != nil || l.nextTargetTime < l.limit && (l.isLanding || l.nextTargetTime <= l.elapsed+v[s.stepSize][i]) {
			return s.denseStepEvaluator.Eval(ctx, nil, v[:s.startEnd], v[s.startEnd:])
		}
	}
	return s.plainStepEvaluator.Eval(ctx, nil, v[:s.startEnd], v[s.startEnd:s.corrections.start])
}

func (s *solver) serviceDueLanes(ctx context.Context, set *laneSet) {
	for _, i := range slices.Backward(set.dueIndices) {
		if s.err == nil {
			s.serviceLane(ctx, set, i)
		}
	}
	if set.dueIndices = set.dueIndices[:0]; len(set.variables[0]) != len(set.lanes) || len(set.variables[s.errorNorm]) != len(set.lanes) {
		set.variables.Resize(len(set.lanes))
	}
}

// serviceLane starts the next segment or pass of lane i, or moves it to the implicit set, if that is due.
func (s *solver) serviceLane(ctx context.Context, set *laneSet, i int) {
	l := set.lanes[i]
	becomesStiff := !l.isStiff && (l.stiffCount >= stiffStepCount && l.span-l.origin-l.elapsed > minStiffSavings*l.stepSize ||
		l.origin+l.elapsed >= l.stiffTime || l.pass == 0 && l.remainingSteps < maxPilotSteps*2/3)
	if l.stiffCount >= stiffStepCount {
		l.stiffCount = 0
	}
	if l.elapsed < l.limit && l.remainingSteps > 0 && l.failure == nil && !becomesStiff && l.onsetScales == nil {
		return
	}
	set.load(i, s.current)
	if l.remainingSteps <= 0 && l.failure == nil {
		l.failure = fmt.Errorf("%w of steps at %s", errStepLimit, s.describeCurrent(l))
	}
	if l.onsetScales != nil {
		s.updateOnsetScales(l)
	}
	switch {
	case l.failure != nil || l.elapsed >= l.limit && !s.startSegment(ctx, l):
		set.remove(i)
		s.finishPass(ctx, l)
	case becomesStiff:
		set.remove(i)
		s.moveToImplicitSet(ctx, l)
	default:
		set.store(i, s.current)
	}
}

// repairRates handles rates or noises of lane i that are not finite. The rate of a sensitivity may be infinite where a
// state is 0 under a fractional power. That singularity is integrable, so it is set to 0 and left to the error control.
func (s *solver) repairRates(set *laneSet, i int) {
	for j, column := range set.variables[s.startRates.start:s.nextProbes.end] {
		if num.IsFinite(column[i]) {
			continue
		}
		if l := set.lanes[i]; j < s.stateCount && l.failure == nil {
			set.load(i, s.current)
			l.failure = fmt.Errorf("the solution blows up, or leaves the domain of its equation: the derivative of %s is %v near %s", s.stateNames[j], column[i], s.describeCurrent(l))
		}
		column[i] = 0
	}
}

// estimateFirstStep returns the step at which the fastest component, taken as an exponential, would meet the tolerance.
func (s *solver) estimateFirstStep(set *laneSet, i int) float64 {
	timeScale, l := math.Inf(1), set.lanes[i]
	for j := range s.stateCount {
		if ratio := set.variables[s.peaks.start+j][i] / math.Abs(set.variables[s.startRates.start+j][i]); ratio > 0 {
			timeScale = min(timeScale, ratio)
		}
	}
	return max(min(timeScale*l.nonstiffStep/2, l.maxStep), 1e-9*l.maxStep, underflowFloor)
}

// completeSteps accepts or rejects each lane's attempt, and sets its next time and step. A lane that is due for service
// gets a step of 0.
func (s *solver) completeSteps(ctx context.Context, set *laneSet) {
	v, n := set.variables, len(set.lanes)
	times, steps, norms, factors, stiffnesses := v[s.time][:n], v[s.stepSize][:n], v[s.errorNorm][:n], v[s.stepFactor][:n], v[s.stiffness][:n]
	hasStateGuard := s.guardMargin != nil
	for i, l := range set.lanes {
		h, factor := steps[i], factors[i]
		l.remainingSteps--
		isAccepted := norms[i] <= 1 && l.failure == nil
		if !isAccepted || l.rejectionCount|l.forcedCount != 0 {
			isAccepted, factor = s.reviewAttempt(set, i)
		}
		if isAccepted {
			end := l.elapsed + h
			if l.isLanding { // a step cut short says nothing against a longer one
				end, l.stepSize = l.limit, max(l.stepSize, h*factor)
			} else {
				l.stepSize = h * factor
			}
			if stiffnesses[i] > l.stiffnessThreshold {
				l.stiffCount, l.nonstiffCount = l.stiffCount+1, 0
			} else if l.nonstiffCount++; l.nonstiffCount == nonstiffStepCount {
				l.stiffCount = 0
			}
			switch {
			case hasStateGuard && !(s.stepMargins[i] > 0) && s.handleStateSwitch(ctx, set, i, end):
			case l.nextTargetTime > end:
				l.elapsed = end
			case !s.deferToLanding(set, i, end):
				s.recordStepTargets(ctx, set, i, end)
				l.elapsed = end
			}
		}
		times[i] = l.origin + l.elapsed
		if l.elapsed < l.limit && l.remainingSteps&(serviceInterval-1) != 0 && l.failure == nil && l.stiffCount < stiffStepCount {
			steps[i] = l.limitStep()
		} else {
			steps[i], set.dueIndices = 0, append(set.dueIndices, i)
		}
	}
	set.swap(s.z, s.nextZ)
	set.swap(s.probes, s.nextProbes)
	set.swap(span{s.peaks.start, s.roundings.end}, span{s.nextPeaks.start, s.nextRoundings.end})
}

// reviewAttempt decides on an attempt of lane i that missed the tolerance, or that follows one that did. If it is
// accepted, factor is the change of the step size.
func (s *solver) reviewAttempt(set *laneSet, i int) (isAccepted bool, factor float64) {
	v, l := set.variables, set.lanes[i]
	switch factor = v[s.stepFactor][i]; {
	case l.failure == nil && v[s.errorNorm][i] <= 1:
		if l.rejectionCount > 0 {
			factor, l.rejectionCount = min(factor, 1), 0
		} else if v[s.stepSize][i] > 1000*l.computeMinStep() {
			l.forcedCount = 0
		}
		return true, factor
	case l.failure == nil && s.shortenOrForceStep(set, i):
		return true, 1
	}
	s.discardAttempt(set, i)
	return false, 0
}

// discardAttempt makes the attempt of lane i equal to its start.
func (s *solver) discardAttempt(set *laneSet, i int) {
	v := set.variables
	for j := range s.size {
		v[s.nextZ.start+j][i], v[s.nextPeaks.start+j][i], v[s.nextRoundings.start+j][i] = v[j][i], v[s.peaks.start+j][i], v[s.roundings.start+j][i]
		v[s.nextProbes.start+j][i] = v[s.probes.start+j][i]
	}
}

// shortenOrForceStep shortens the step of lane i after an attempt that missed the tolerance. If it cannot be shortened, the
// step is forced, and the result is true. The comparison of passes shows whether that did harm.
func (s *solver) shortenOrForceStep(set *laneSet, i int) (isForced bool) {
	v, l := set.variables, set.lanes[i]
	h, norm, factor := v[s.stepSize][i], v[s.errorNorm][i], v[s.stepFactor][i]
	needsEulerStart := math.IsNaN(norm) && h <= eulerStartFraction*l.span && slices.ContainsFunc(v[:s.stateCount], func(z []float64) bool { return z[i] == 0 })
	if h > 1.5*l.computeMinStep() && !needsEulerStart {
		s.detectOnset(set, i)
		if !(factor > minStepFactor) {
			factor = minStepFactor
		}
		l.stepSize = max(h*factor, l.computeMinStep())
		l.rejectionCount++
		return false
	}
	if l.forcedCount++; l.forcedCount > maxForcedSteps {
		set.load(i, s.current)
		l.failure = fmt.Errorf("the solution blows up, or its derivative is not finite, near %s", s.describeCurrent(l))
		return false
	}
	for j := 0; j < s.size && !num.IsFinite(norm); j++ { // an Euler step, which can cross the edge of a branch's domain
		rate := v[s.startRates.start+j][i]
		end := v[j][i] + h*rate
		v[s.nextZ.start+j][i], v[s.endRates.start+j][i] = end, rate
		s.clearCorrections(v, i, j)
		v[s.nextPeaks.start+j][i], v[s.nextRoundings.start+j][i] = max(v[s.peaks.start+j][i], math.Abs(end)), v[s.roundings.start+j][i]
	}
	return true
}
