package ode

import (
	"math"
	"slices"
)

// A component that leaves 0 as a high or fractional power of the time has the same relative error in a first step of any
// length, and so has every state down a chain. Such a component gets an onset scale, which stands in for its peak in its
// error floor until it has one.

// detectOnset is called when lane i's attempt is rejected. If a shorter step has left the error as it was, it gives an
// onset scale to the components that are 0.
func (s *solver) detectOnset(set *laneSet, i int) {
	v, l := set.variables, set.lanes[i]
	findLargest := func(first int) (largest float64) {
		for _, column := range v[first : first+s.stateCount] {
			largest = max(largest, math.Abs(column[i]))
		}
		return largest
	}
	// The order of the growth is the same for every step at an onset, and proportional to the step if that is unstable.
	norm, order := v[s.errorNorm][i], v[s.stepSize][i]*findLargest(s.endRates.start)/findLargest(s.nextZ.start)
	isOnset := l.rejectionCount > 0 && norm > l.rejectedNorm/4 && norm <= math.MaxFloat64 && !(order > 2 && order < l.rejectedOrder/2)
	l.rejectedNorm, l.rejectedOrder = norm, order
	if !isOnset || !slices.ContainsFunc(sliceOf(v, s.z), func(z []float64) bool { return z[i] == 0 }) {
		return
	}
	if l.onsetScales == nil {
		l.onsetScales = make([]float64, s.size)
	}
	for first := 0; first < s.size; first += s.stateCount {
		scale := underflowFloor
		if findLargest(s.peaks.start+first) == 0 {
			scale = max(scale, findLargest(s.nextZ.start+first))
		}
		for j := first; j < first+s.stateCount; j++ {
			if v[j][i] != 0 {
				continue
			}
			if l.onsetScales[j] = max(l.onsetScales[j], scale); l.pass > 0 && (l.onsetLimits == nil || l.onsetLimits[j] == 0) {
				l.toleranceRatio = 2 // the pass before had no such floor, so it may be the more accurate
			}
		}
	}
	set.load(i, s.current)
	s.updateOnsetScales(l)
	set.store(i, s.current)
}

// updateOnsetScales raises the onset scales to the largest peak in their column of z, but not above their own peaks in
// the pass before, and updates the floors in s.current.
func (s *solver) updateOnsetScales(l *lane) {
	for first := 0; first < s.size; first += s.stateCount {
		largest := slices.Max(s.current[s.peaks.start+first:][:s.stateCount])
		for j := first; j < first+s.stateCount; j++ {
			if l.onsetScales[j] > 0 {
				l.onsetScales[j] = max(l.onsetScales[j], largest)
			}
			if l.onsetLimits != nil && l.onsetLimits[j] > 0 {
				l.onsetScales[j] = min(l.onsetScales[j], l.onsetLimits[j])
			}
		}
	}
	s.fillFloors(l)
}
