package ode

import (
	"context"
	"fmt"
	"math"

	"github.com/wellposed/wellposed/stdlib/num"
)

const (
	// maxStopCount limits the switches, and the events, of one pass.
	maxStopCount = 1_000_000
	// maxChatterCount limits the switches that follow each other with no time between, as in a sliding mode.
	maxChatterCount = 64
)

// startSegment takes the lane in s.current from the end of a segment to the start of the next: it records the targets
// there, applies the switches and the events, and finds the next stop. It returns false if the pass is over.
func (s *solver) startSegment(ctx context.Context, l *lane) bool {
	previousLength := l.elapsed
	for s.err == nil && l.failure == nil {
		l.origin, l.elapsed, s.current[s.time] = l.resume, 0, l.resume
		if s.recordPointTargets(ctx, l); l.targetIndex == len(l.targets) {
			return false
		}
		if s.applySwitches(ctx) {
			l.switchCount++
			l.remainingSteps += stepsPerStop
		}
		s.applyEvents(ctx, l)
		switch {
		case l.switchCount > maxStopCount || l.schedule.appliedCount > maxStopCount:
			l.failure = fmt.Errorf("%w of a million switches or events at %s", errStepLimit, s.describeCurrent(l))
		case l.chatterCount > maxChatterCount:
			l.failure = fmt.Errorf("the right-hand side switches back and forth without end (a sliding mode) at %s; "+
				"smooth the condition, with tanh for example", s.describeCurrent(l))
		}
		l.stop = min(l.schedule.getNextTime(), l.targets[len(l.targets)-1].time)
		if l.stop, l.resume = s.findTimeSwitch(ctx, l, previousLength); l.stop > l.origin {
			break
		}
	}
	clear(sliceOf(s.current, s.probes))
	s.updatePeaks()
	s.updateFloors(l)
	l.updateTarget()
	l.stepSize, l.maxStep, s.current[s.stopTime] = 0, max(s.computeMaxStep(l, l.stop-l.origin), underflowFloor), l.stop
	if l.isStiff {
		l.radau.reset()
	}
	return s.err == nil && l.failure == nil
}

func (s *solver) updatePeaks() {
	for j, z := range sliceOf(s.current, s.z) {
		s.current[s.peaks.start+j] = max(s.current[s.peaks.start+j], math.Abs(z))
	}
}

// recordPointTargets records the targets at the lane's origin. One that is later than an event there only by rounding,
// as 0.8 is later than 0.7 + 0.1, precedes the event too.
func (s *solver) recordPointTargets(ctx context.Context, l *lane) {
	latest := l.origin
	if l.schedule.getNextTime() <= l.origin {
		latest += 4 * num.Epsilon * max(l.origin, math.Abs(s.current[s.t0]+l.origin))
	}
	for l.targetIndex < len(l.targets) && l.targets[l.targetIndex].time <= latest {
		for j, z := range sliceOf(s.current, s.z) {
			s.magnitudes[j] = math.Abs(z)
		}
		s.updatePeaks()
		s.recordTarget(ctx, l)
		s.current[s.time] = l.origin
	}
}

// applyJumpCondition corrects the sensitivities in s.current for a discontinuity at which the rates change from
// ratesBefore to those at s.current. timeShifts holds the derivative of its time with respect to each parameter.
// ratesBefore is then set to the new rates.
func (s *solver) applyJumpCondition(ctx context.Context, ratesBefore, timeShifts []float64) {
	n := s.stateCount
	for i, rate := range s.evaluate(ctx, s.pointRates)[:n] {
		for c, shift := range timeShifts {
			if shift != 0 && ratesBefore[i] != rate {
				j := (c+1)*n + i
				s.current[j] += (ratesBefore[i] - rate) * shift
				s.current[s.roundings.start+j] += num.Epsilon * math.Abs(shift) * (math.Abs(ratesBefore[i]) + math.Abs(rate))
			}
		}
		ratesBefore[i] = rate
	}
}
