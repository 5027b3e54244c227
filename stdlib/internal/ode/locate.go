package ode

import (
	"context"
	"math"

	"github.com/wellposed/wellposed/stdlib/num"
)

const (
	// minProvedFraction is the fraction of a step below which a guard on a state is checked only at the interval's ends.
	minProvedFraction = 0x1p-20
	// freeBoundCount is the number of interval evaluations in a search after which that shortest interval starts to grow.
	// A guard that stays on its switch, such as y - y, can never be bounded away from it.
	freeBoundCount = 400
	// stiffLandingFraction is how near to an end of an implicit step a switch must be for the dense output to serve.
	stiffLandingFraction = 1e-3
)

// switchSearch finds the first switch along a one-dimensional path through the box of states and time.
type switchSearch struct {
	*solver
	onState bool // selects the guards that depend on a state, or the others
	// setBox makes the box enclose the path between two positions.
	setBox func(lo, hi float64)
	// minWidth is the shortest interval that is subdivided, and minScale the position below which roots have an absolute precision.
	minWidth, minScale float64
}

// findViolation evaluates the guards between two positions, and returns a guard and a side with a negative margin.
func (w switchSearch) findViolation(ctx context.Context, lo, hi float64) (k, side int, found bool) {
	w.setBox(lo, hi)
	w.evaluate(ctx, w.boxBounds)
	for k, g := range w.guards {
		for side := 0; side < 2 && g.dependsOnState == w.onState; side++ {
			if w.computeMargin(k, side) < 0 {
				return k, side, true
			}
		}
	}
	return 0, 0, false
}

// findFirstSwitch returns adjacent positions before and after the first switch between start and end, or end twice if
// there is none. It advances over intervals on which the guards' bounds prove that no mode changes, starting at the
// given width, and halves the width where they do not.
func (w switchSearch) findFirstSwitch(ctx context.Context, start, end, width float64) (before, after float64) {
	before, after = end, end
	for count := 0; start < before && w.err == nil; count++ {
		next := min(start+max(width, 4*num.Epsilon*max(start, w.minScale)), before)
		minWidth := max(w.minWidth, 8*num.Epsilon*max(start, w.minScale)) * math.Exp2(float64(max(0, count-freeBoundCount))/4)
		if _, _, maySwitch := w.findViolation(ctx, start, next); maySwitch {
			if k, side, hasSwitched := w.findViolation(ctx, next, next); hasSwitched {
				before, after = w.locateRoot(ctx, k, side, start, next)
				continue
			}
			if next-start > minWidth {
				width = (next - start) / 2
				continue
			}
		}
		start, width = next, 2*(next-start)
	}
	return before, after
}

// locateRoot narrows a bracket on which a margin becomes negative down to rounding, by the Illinois method. It bisects
// whenever three iterations fail to halve the bracket.
func (w switchSearch) locateRoot(ctx context.Context, k, side int, lo, hi float64) (before, after float64) {
	computeMargin := func(position float64) float64 {
		w.setBox(position, position)
		w.evaluate(ctx, w.boxBounds)
		return w.computeMargin(k, side)
	}
	hiMargin := w.computeMargin(k, side)
	loMargin, width, lastSide := computeMargin(lo), hi-lo, 0
	for iteration := 1; w.err == nil; iteration++ {
		precision := num.Epsilon * max(lo, w.minScale)
		if hi-lo <= 2*precision {
			break
		}
		x := lo + (hi-lo)*(loMargin/(loMargin-hiMargin))
		if iteration%3 == 0 {
			if hi-lo > width/2 {
				x = math.NaN()
			}
			width = hi - lo
		}
		if x = min(max(x, lo+precision), hi-max(precision, num.Epsilon*hi)); !(x > lo && x < hi) {
			x = lo + (hi-lo)/2
		}
		if margin := computeMargin(x); margin < 0 {
			if hi, hiMargin = x, margin; lastSide > 0 {
				loMargin /= 2
			}
			lastSide = 1
		} else {
			if lo, loMargin = x, margin; lastSide < 0 {
				hiMargin /= 2
			}
			lastSide = -1
		}
	}
	return lo, hi
}

// findTimeSwitch returns the times just before and after the first switch, up to l.stop, of a guard that depends on no
// state. previousLength, that of the last segment, is a guess of the distance.
func (s *solver) findTimeSwitch(ctx context.Context, l *lane, previousLength float64) (before, after float64) {
	if !s.hasTimeGuard {
		return l.stop, l.stop
	}
	s.setBoxToCurrent()
	lower, upper := s.getBoxCorners()
	search := switchSearch{solver: s, minScale: num.Epsilon * l.span, setBox: func(lo, hi float64) { lower[s.stateCount], upper[s.stateCount] = lo, hi }}
	return search.findFirstSwitch(ctx, l.origin, l.stop, max(4*previousLength, l.span/256))
}

// handleStateSwitch searches lane i's attempt, which would end at the elapsed time end, for a switch of a guard on a
// state. If there is one, it ends the segment there, or repeats the step to land on it, and returns true.
func (s *solver) handleStateSwitch(ctx context.Context, set *laneSet, i int, end float64) bool {
	l, v := set.lanes[i], set.variables
	set.load(i, s.current)
	s.setBoxToCurrent()
	for j := range s.curves {
		s.curves[j] = s.getDenseOutput(set, i, j)
	}
	h, lower, upper := v[s.stepSize][i], s.box[:s.stateCount+1], s.box[len(s.box)-s.stateCount-1:]
	getTime := func(fraction float64) float64 { return min(v[s.time][i]+fraction*h, l.stop) }
	search := switchSearch{solver: s, onState: true, minWidth: minProvedFraction, minScale: minProvedFraction, setBox: func(lo, hi float64) {
		for j, curve := range s.curves {
			lower[j], upper[j] = curve.enclose(lo, hi)
		}
		lower[s.stateCount], upper[s.stateCount] = getTime(lo), getTime(hi)
	}}
	before, fraction := search.findFirstSwitch(ctx, 0, 1, 1)
	if before == fraction {
		l.chatterCount = 0
		return false
	}
	if l.isStiff && fraction > stiffLandingFraction && fraction < 1-stiffLandingFraction {
		s.discardAttempt(set, i)
		l.stepSize = fraction * h * (1 + stiffLandingFraction/2)
		l.radau.reset()
		return true
	}
	if l.chatterCount++; fraction > minProvedFraction {
		l.chatterCount = 0
	}
	if end = min(end, l.elapsed+fraction*h); l.nextTargetTime <= end {
		s.recordStepTargets(ctx, set, i, end)
	}
	for j := range s.size {
		v[s.nextZ.start+j][i] = s.getDenseOutput(set, i, j).evaluate(fraction)
	}
	l.elapsed, l.limit, l.resume = end, end, getTime(fraction)
	return true
}
