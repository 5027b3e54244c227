package ode

import (
	"context"
	"math"

	"github.com/wellposed/wellposed/stdlib/model"
)

// bezier is the dense output of one component over a step, as the control points of a polynomial of degree 4 in
// Bernstein form. Its argument is the fraction of the step, and its range lies between its extreme control points.
type bezier [5]float64

// getCorrections returns the columns of the coefficients that explicitPair.denseWeights gives for component j.
func (sys *system) getCorrections(v model.Block, j int) model.Block {
	count := len(sys.pair.denseWeights)
	return v[sys.corrections.start+j*count:][:count]
}

// clearCorrections makes the dense output of component j of lane i a cubic.
func (sys *system) clearCorrections(v model.Block, i, j int) {
	for _, column := range sys.getCorrections(v, j) {
		column[i] = 0
	}
}

// interpolateStep returns the dense output of component j of lane i's attempt, at a fraction of the step.
func (sys *system) interpolateStep(v model.Block, i, j int, fraction float64) float64 {
	start, end, h := v[j][i], v[sys.nextZ.start+j][i], v[sys.stepSize][i]
	if fraction == 1 { // the corrections may not have been computed
		return end
	}
	factors, corrections, sum := [2]float64{fraction, 1 - fraction}, sys.getCorrections(v, j), 0.0
	for k := len(corrections) - 1; k >= 0; k-- {
		sum = corrections[k][i] + factors[k%2]*sum
	}
	startExcess, endExcess := h*v[sys.startRates.start+j][i]-(end-start), end-start-h*v[sys.endRates.start+j][i]
	bubble := factors[0] * factors[1]
	return interpolate(start, end, fraction) + bubble*(factors[1]*startExcess+factors[0]*endExcess+bubble*h*sum)
}

// getDenseOutput returns the dense output of component j of lane i's attempt, for the pair of order 5.
func (s *solver) getDenseOutput(set *laneSet, i, j int) bezier {
	v := set.variables
	start, end, h := v[j][i], v[s.nextZ.start+j][i], v[s.stepSize][i]
	startRate, endRate := v[s.startRates.start+j][i], v[s.endRates.start+j][i]
	middle := start + (end-start)/2 + h*(startRate-endRate+v[s.corrections.start+j][i])/6
	return bezier{start, start + h*startRate/4, middle, end - h*endRate/4, end}
}

// interpolate returns the point at a fraction of the way from a to b. It is exact at both ends, and if a equals b.
func interpolate(a, b, fraction float64) float64 {
	if fraction < 0.5 {
		return a + fraction*(b-a)
	}
	return b - (1-fraction)*(b-a)
}

// computeBlossom runs de Casteljau's algorithm with the fraction hi in hiCount of its four stages, and lo in the rest.
// The results for hiCount from 0 to 4 are the control points of the part between lo and hi.
func (b bezier) computeBlossom(lo, hi float64, hiCount int) float64 {
	for degree := 4; degree > 0; degree-- {
		fraction := lo
		if degree <= hiCount {
			fraction = hi
		}
		for k := range degree {
			b[k] = interpolate(b[k], b[k+1], fraction)
		}
	}
	return b[0]
}

func (b bezier) evaluate(fraction float64) float64 { return b.computeBlossom(fraction, fraction, 0) }

// enclose returns bounds on the polynomial between the fractions lo and hi.
func (b bezier) enclose(lo, hi float64) (lower, upper float64) {
	lower = b.evaluate(lo)
	upper = lower
	for k := 1; k <= 4 && hi > lo; k++ {
		point := b.computeBlossom(lo, hi, k)
		lower, upper = min(lower, point), max(upper, point)
	}
	return lower, upper
}

// maxLastDenseTerm bounds the last term of the dense output of order 7, in units of the step tolerance. On a smooth
// solution that term is about ten times the interpolation error.
const maxLastDenseTerm = 10

// deferToLanding checks the dense output of order 7 at the targets before the elapsed time end. The step's own error
// estimate does not bound it where a component is near the stability boundary. If it is not accurate, the attempt of lane
// i is discarded in favor of a step that ends at that target, and the result is true.
func (s *solver) deferToLanding(set *laneSet, i int, end float64) bool {
	v, l := set.variables, set.lanes[i]
	if s.pair.coarseWeights == nil || l.isStiff {
		return false
	}
	h, lastTerm := v[s.stepSize][i], 0.0
	for j := range s.size {
		corrections := s.getCorrections(v, j)
		lastTerm = max(lastTerm, h*math.Abs(corrections[len(corrections)-1][i])/(l.stepTolerance*s.computeErrorScale(v, i, j, v[s.nextZ.start+j][i])+h*v[s.noises.start+j][i]))
	}
	for _, t := range l.targets[l.targetIndex:] {
		distance := t.time - l.origin - l.elapsed
		if t.time-l.origin >= end {
			break
		}
		// The term is s^4 (1-s)^3 times its coefficient, which is at most 0.15 s^2 (1-s)^2.
		if bubble := distance / h * (1 - distance/h); bubble > 1e-12 && !(0.15*bubble*bubble*lastTerm <= maxLastDenseTerm) {
			s.discardAttempt(set, i)
			l.stepSize = distance
			return true
		}
	}
	return false
}

// recordStepTargets records the targets that lane i's attempt passes before the elapsed time end.
func (s *solver) recordStepTargets(ctx context.Context, set *laneSet, i int, end float64) {
	l := set.lanes[i]
	set.load(i, s.current)
	for j := range s.size {
		s.current[s.peaks.start+j], s.current[s.roundings.start+j] = set.variables[s.nextPeaks.start+j][i], set.variables[s.nextRoundings.start+j][i]
	}
	changeFactor := min(4, 1/l.nonstiffStep)
	for l.nextTargetTime <= end {
		fraction := min((l.nextTargetTime-l.elapsed)/set.variables[s.stepSize][i], 1)
		for j := range s.size {
			start, end := set.variables[j][i], set.variables[s.nextZ.start+j][i]
			// Near a zero crossing, the error is relative to the change over a radian or so.
			s.magnitudes[j] = max(math.Abs(start), math.Abs(end), math.Abs(end-start)*changeFactor)
			s.current[j] = s.interpolateStep(set.variables, i, j, fraction)
		}
		s.recordTarget(ctx, l)
	}
	if s.updateFloors(l) {
		set.variables[s.floorFraction][i] = s.current[s.floorFraction]
		for j := s.floors.start; j < s.floors.end; j++ {
			set.variables[j][i] = s.current[j]
		}
	}
}
