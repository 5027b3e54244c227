package ode

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/report"
)

// Local error control alone does not bound the error of a result, which accumulates and can be amplified. So a pilot pass
// at a loose step tolerance precedes one near the user's, and their difference over the ratio of the tolerances
// estimates the global error. A target that fails this test gets further passes, each with a tighter tolerance, a
// shorter maximum step and lower error floors.
const (
	// The pilot's step tolerance is pilotToleranceFactor times the user's, and pilotToleranceRatio times the next pass's.
	pilotToleranceFactor, pilotToleranceRatio = 100, 200
	maxPilotTolerance                         = 1e-3
	minStepTolerance                          = 1e-15
	// maxGlobalError is the estimated global error that is accepted, in units of the user's tolerance.
	maxGlobalError = 30
	// halvedStepErrorRatio is the ratio of two passes' errors, at order 5, where the maximum step decides and not the tolerance.
	halvedStepErrorRatio = 32
	// maxRelativeDifference is how far two passes may differ for their errors to be proportional to their tolerances.
	maxRelativeDifference = 0.01

	// pilotFloorFraction is the fraction of its own peak below which the pilot holds a component to an absolute error.
	// Following an exponential decay any further costs ten steps for every factor of e.
	pilotFloorFraction = 1e-5
	// negligibleElasticity is the value of (dy/y)/(dp/p) below which a derivative needs only absolute accuracy.
	negligibleElasticity = 1e-5

	// maxPilotSteps limits the steps of the pilot, and 16 times as many those of a later pass. Each switch, event and
	// target adds stepsPerStop.
	maxPilotSteps, stepsPerStop = 300_000, 64
	// opaqueStepFraction is the longest step as a fraction of the span if the time enters a black box. The stages are at
	// most half a step apart, so one of them falls in any pulse that lasts a thousandth of the span.
	opaqueStepFraction = 1. / 512
	// targetCost is the number of operations that interpolate and compare one component at a target.
	targetCost = 50
)

// verification is what the passes so far say about a target.
type verification struct {
	isReached, wasReached bool // in this pass, and in the one before
	// isBelowFloor is true if a used component was below its error floor in this pass, and wasBelowFloor in the one before.
	isBelowFloor, wasBelowFloor bool
	// depth is the smallest ratio of a used component to its peak. The next pass puts its error floors below that.
	depth float64
	// excess is the largest difference between two passes over the difference allowed; the component is that of z.
	excess, relativeDifference float64
	component                  int
}

// passState is what a lane keeps for a whole pass, or from one pass to the next.
type passState struct {
	pass                          int
	stepTolerance, toleranceRatio float64
	// nonstiffStep is the product of the step and the rate of an exponential that the explicit pair follows at stepTolerance.
	nonstiffStep float64
	stiffTime    float64 // at which an earlier pass became stiff
	// onsetScales is nil until detectOnset finds one, and 0 for the components that have none. onsetLimits holds the peaks
	// that the others reached in the pass before.
	onsetScales, onsetLimits []float64
}

// startPass starts a lane's next pass from t0.
func (s *solver) startPass(ctx context.Context, l *lane) {
	if l.pass == 0 {
		l.stepTolerance, l.stiffTime = min(pilotToleranceFactor*s.Tolerance, maxPilotTolerance), math.Inf(1)
	}
	l.remainingSteps = maxPilotSteps
	if l.pass > 0 {
		l.remainingSteps *= 16
	}
	l.nonstiffStep = math.Exp(math.Log(l.stepTolerance/s.pair.errorConstant) / s.pair.order)
	threshold := min(s.pair.stabilityLimit, 6*l.nonstiffStep) // order reduction can limit the step before stability does
	l.stepControl = stepControl{stiffnessThreshold: threshold * threshold}
	l.origin, l.elapsed, l.stop, l.resume, l.isStiff, l.targetIndex, l.switchCount, l.chatterCount = 0, 0, 0, 0, false, 0, 0, 0
	l.cappedSurplus = 0
	l.schedule.rewind()
	s.setInitialValues(ctx, l)
	if s.startSegment(ctx, l) {
		s.explicitSet.add(l, s.current)
	} else {
		s.finishPass(ctx, l)
	}
}

// setInitialValues fills s.current at t0. The sensitivity to an initial state starts as a unit vector, and that to t0 as -f.
func (s *solver) setInitialValues(ctx context.Context, l *lane) {
	n, v := s.stateCount, s.current
	clear(v)
	for i := range n {
		v[i] = s.getOperand(i, l.point)
	}
	for j := range s.argCount {
		v[s.args.start+j] = s.getOperand(n+j, l.point)
	}
	v[s.t0], v[s.tolerance], v[s.floorFraction] = s.getOperand(s.initialTimeOperand(), l.point), l.stepTolerance, -1
	s.resetModes(ctx)
	for c, operand := range s.parameters {
		if column := v[(c+1)*n : (c+2)*n]; operand < n {
			column[operand] = 1
		} else if operand == s.initialTimeOperand() {
			for i, rate := range s.evaluate(ctx, s.pointRates)[:n] {
				column[i] = -rate
			}
		}
	}
}

// computeMaxStep returns the longest step of a segment of the given length. It shrinks from pass to pass, so that two
// passes never take the same steps.
func (s *solver) computeMaxStep(l *lane, length float64) float64 {
	limit := s.MaxStep
	if limit == 0 && s.hasOpaqueForcing {
		limit = opaqueStepFraction * l.span
	}
	return min(length, l.span/8, 2*cmp.Or(limit, l.span)) / float64(int(1)<<min(l.pass, 4))
}

// getAbsoluteScale returns the size of component j of z below which the user asks only for absolute accuracy.
func (s *solver) getAbsoluteScale(l *lane, j int) float64 {
	if s.AbsoluteTolerances == nil {
		return 0
	}
	scale := s.AbsoluteTolerances[j%s.stateCount] / s.Tolerance
	if j < s.stateCount {
		return scale
	}
	if parameter := math.Abs(s.getOperand(s.parameters[j/s.stateCount-1], l.point)); parameter > 0 {
		return scale / parameter
	}
	return 0
}

// updateFloors sets the error floors in s.current for the next target, and reports whether they changed.
func (s *solver) updateFloors(l *lane) bool {
	if l.targetIndex == len(l.targets) {
		return false
	}
	fraction, depth := 0.0, l.targets[l.targetIndex].depth
	switch l.pass {
	case 0:
		fraction = pilotFloorFraction
	case 1:
		fraction = min(pilotFloorFraction, depth/10)
	case 2:
		if !l.targets[l.targetIndex].wasBelowFloor {
			fraction = 1e-30 * depth
		}
	}
	if fraction == s.current[s.floorFraction] {
		return false
	}
	s.current[s.floorFraction] = fraction
	s.fillFloors(l)
	return true
}

func (s *solver) fillFloors(l *lane) {
	for j := range s.size {
		s.current[s.floors.start+j] = underflowFloor + s.getAbsoluteScale(l, j)
	}
	for j, scale := range l.onsetScales {
		s.current[s.floors.start+j] += s.current[s.floorFraction] * scale
	}
}

// recordTarget writes z from s.current as the next target's outputs, and compares it with the pass before.
// s.magnitudes holds the size of each component nearby.
func (s *solver) recordTarget(ctx context.Context, l *lane) {
	t, n, p, v := &l.targets[l.targetIndex], s.stateCount, len(s.Inputs), s.current
	model.CountOperations(ctx, targetCost*s.size)
	t.verification = verification{isReached: true, wasReached: t.wasReached, wasBelowFloor: t.wasBelowFloor, depth: 1}
	errorRatio := l.toleranceRatio
	if l.cappedSurplus > 0 {
		errorRatio = min(errorRatio, halvedStepErrorRatio)
	}
	allowedFraction := min((errorRatio-1)*maxGlobalError*s.Tolerance, maxRelativeDifference)
	compare := func(j int, output *float64, scale float64) {
		peak := v[s.peaks.start+j]
		if l.onsetScales != nil {
			peak = max(peak, l.onsetScales[j])
		}
		scale += s.magnitudes[j] + s.getAbsoluteScale(l, j)
		if v[s.peaks.start+j] > 0 && scale < t.depth*peak {
			t.depth = scale / peak
		}
		// A component that is small by cancellation is known only to its accumulated rounding. That bound is loose, so it
		// counts only for a component that it cannot tell from 0, or when the tolerance cannot be tightened.
		allowed, rounding := allowedFraction*scale+underflowFloor, l.toleranceRatio*v[s.roundings.start+j]
		if scale < v[s.floorFraction]*peak {
			t.isBelowFloor = true
		} else if math.Abs(v[j]) <= rounding || l.stepTolerance <= minStepTolerance {
			allowed += rounding
		}
		if difference := math.Abs(v[j] - *output); !(difference <= t.excess*allowed) && l.pass > 0 {
			t.excess, t.relativeDifference, t.component = difference/allowed, difference/scale, j
		}
		*output = v[j]
	}
	for _, i := range s.usedStates[t.timeIndex] {
		compare(i, &s.y[t.timeIndex*n+i][t.point], 0)
	}
	for c, operand := range s.parameters {
		first, scale := (c+1)*n, negligibleElasticity*s.computeInverseParameterScale(l, c)
		for _, i := range s.usedStates[t.timeIndex] {
			compare(first+i, &s.jacobian[(t.timeIndex*n+i)*p+s.argumentIndices[operand]][t.point], scale*s.magnitudes[i])
		}
	}
	if input := s.argumentIndices[s.firstTimeOperand()+t.timeIndex]; s.jacobian != nil && input < p {
		v[s.time] = t.time
		for i, rate := range s.evaluate(ctx, s.pointRates)[:n] {
			s.jacobian[(t.timeIndex*n+i)*p+input][t.point] = rate
		}
	}
	l.targetIndex++
	l.remainingSteps += stepsPerStop
	l.updateTarget()
}

// computeInverseParameterScale returns 1 over the size of the parameter of sensitivity column c. That size is its
// value, unless a larger change is needed to move any state by its own size, as for a parameter that is near 0.
func (s *solver) computeInverseParameterScale(l *lane, c int) float64 {
	peaks, largest := sliceOf(s.current, s.peaks), 0.0
	for i, peak := range peaks[:s.stateCount] {
		if sensitivity := peaks[(c+1)*s.stateCount+i]; peak > 0 && sensitivity > largest*peak {
			largest = sensitivity / peak
		}
	}
	return min(largest, 1/math.Abs(s.getOperand(s.parameters[c], l.point)))
}

// finishPass drops the targets that are verified, and starts another pass for the rest or fails them.
func (s *solver) finishPass(ctx context.Context, l *lane) {
	isLast := l.stepTolerance <= minStepTolerance || errors.Is(l.failure, errStepLimit) || s.err != nil
	excess, remaining := 0.0, l.targets[:0]
	for _, t := range l.targets {
		switch {
		case t.isReached && (t.time == 0 || t.wasReached && t.excess <= 1):
		case !t.isReached && (isLast || !t.wasReached && l.pass >= 2):
			s.failTargets([]target{t}, l.failure)
		case isLast:
			s.failTargets([]target{t}, s.describeInaccuracy(l, t))
		default:
			if !t.isReached {
				t.depth = 1
			} else if t.wasReached && !t.wasBelowFloor { // otherwise the excess says nothing of the tolerance
				excess = max(excess, t.excess)
			}
			t.isReached, t.wasReached, t.isBelowFloor, t.wasBelowFloor = false, t.isReached, false, t.isBelowFloor
			remaining = append(remaining, t)
		}
	}
	l.targets = slices.DeleteFunc(remaining, func(t target) bool { return s.causes[t.point] != nil })
	if len(l.targets) == 0 {
		return
	}
	ratio := 10.0
	if l.pass == 0 {
		ratio = pilotToleranceRatio
	} else if l.pass > 1 && !(3*excess < ratio) { // the pilot's error is too coarse to predict from
		ratio = min(3*excess, 1000)
	}
	tolerance := minStepTolerance
	if l.stepTolerance/ratio > 3*minStepTolerance {
		tolerance = l.stepTolerance / ratio
	}
	l.pass, l.stepTolerance, l.toleranceRatio = l.pass+1, tolerance, l.stepTolerance/tolerance
	l.onsetScales, l.onsetLimits = nil, l.onsetScales
	for j, scale := range l.onsetLimits {
		if scale > 0 {
			l.onsetLimits[j] = max(s.current[s.peaks.start+j], underflowFloor)
		}
	}
	s.startPass(ctx, l)
}

func (s *solver) describeInaccuracy(l *lane, t target) error {
	name := s.stateNames[t.component%s.stateCount]
	if t.component >= s.stateCount {
		name = "a derivative of " + name
	}
	return fmt.Errorf("the solution cannot meet tol = %v: %s at t = %s changes by %s of its size between the two tightest step tolerances, "+
		"so the equation amplifies rounding errors; shorten the span, or give a larger tol or an atol",
		s.Tolerance, name, s.formatTime(l, t.time), report.FormatDigits(t.relativeDifference, 2))
}
