package ode

import (
	"math"
	"slices"

	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/tape"
)

// underflowFloor is the absolute error that every component may have, so that no relative accuracy is asked of numbers
// that are about to underflow, or that a coefficient of up to 1e50 makes out of subnormal ones.
const underflowFloor = 1e-250

const (
	// maxHighOrderTolerance is the tolerance from which the pair of order 8 takes less work than that of order 5.
	maxHighOrderTolerance = 1e-7
	// maxHighOrderLength is the longest right-hand side that is copied onto a tape for each of that pair's 16 stages.
	maxHighOrderLength = 20_000
)

// selectPair returns the explicit pair for a problem. The order 8 gains nothing where a black box limits the step or may
// jump, and the search for a switch on a state works on the dense output of order 4.
func (s *solution) selectPair() *explicitPair {
	if s.Tolerance > maxHighOrderTolerance || s.locked.Len() > maxHighOrderLength || s.hasOpaqueForcing || s.locked.Traits().Expensive ||
		slices.ContainsFunc(s.guards, func(g guard) bool { return g.dependsOnState }) {
		return newDormandPrince5()
	}
	return newDormandPrince8()
}

// recordExplicitStep records one attempt of the explicit pair. Its outputs are the variables from nextZ on.
func (r recorder) recordExplicitStep() []tape.Node {
	pair, last := r.pair, r.pair.endStage
	v, h := r.variables, r.variables[r.stepSize]
	z := sliceOf(v, r.z)
	points, rates := [][]tape.Node{z}, [][]tape.Node{sliceOf(v, r.startRates)}
	combineRates := func(weights []float64, i int) tape.Node {
		var constants, terms []tape.Node
		for stage, weight := range weights {
			constants, terms = append(constants, r.Const(weight)), append(terms, rates[stage][i])
		}
		return r.LinearCombination(constants, terms)
	}
	for stage := 1; stage < len(pair.abscissas); stage++ {
		point := make([]tape.Node, len(z))
		for i, start := range z {
			point[i] = r.Apply(tape.Add, start, r.Apply(tape.Mul, h, combineRates(pair.coefficients[stage], i)))
		}
		time := r.Apply(tape.Min, r.Apply(tape.Add, v[r.time], r.scale(pair.abscissas[stage], h)), v[r.stopTime])
		points, rates = append(points, point), append(rates, r.callRates(point, time))
	}
	var peaks, roundings, corrections, rateChanges, pointChanges []tape.Node
	norm := r.Const(0)
	for i, end := range points[last] {
		magnitude, noise := r.Apply(tape.Abs, end), r.Apply(tape.Mul, h, v[r.noises.start+i])
		weight := r.Apply(tape.Div, h, r.Apply(tape.Add, r.Apply(tape.Mul, v[r.tolerance], r.recordErrorScale(i, magnitude)), noise))
		estimate := r.Apply(tape.Abs, r.Apply(tape.Mul, combineRates(pair.errorWeights, i), weight))
		if pair.coarseWeights != nil {
			coarse := r.scale(0.1, r.Apply(tape.Abs, r.Apply(tape.Mul, combineRates(pair.coarseWeights, i), weight)))
			estimate = r.Apply(tape.Mul, estimate, r.Apply(tape.Div, estimate, r.Apply(tape.Add, r.Apply(tape.Add, estimate, coarse), r.Const(underflowFloor))))
		}
		norm = r.Apply(tape.Max, norm, estimate)
		peaks = append(peaks, r.Apply(tape.Max, v[r.peaks.start+i], magnitude))
		roundings = append(roundings, r.Apply(tape.Add, r.Apply(tape.Add, r.scale(num.Epsilon, magnitude), noise), v[r.roundings.start+i]))
		for _, weights := range pair.denseWeights {
			corrections = append(corrections, combineRates(weights, i))
		}
		rateChanges = append(rateChanges, r.Apply(tape.Mul, r.Apply(tape.Sub, rates[last][i], rates[last-1][i]), weight))
		pointChanges = append(pointChanges, r.Apply(tape.Mul, r.Apply(tape.Sub, end, points[last-1][i]), weight))
	}
	// The last two stages share a time, so their rates differ by about the Jacobian times their distance. That estimates
	// h times the dominant eigenvalue, squared.
	eigenvalue := r.Apply(tape.Div, r.LinearCombination(rateChanges, rateChanges), r.LinearCombination(pointChanges, pointChanges))
	stiffness := r.Apply(tape.Mul, r.Apply(tape.Mul, h, h), eigenvalue)
	// The exponent is -1/8 for order 8 and -3/16 for order 5, which take only square roots.
	root := r.Apply(tape.Sqrt, r.Apply(tape.Sqrt, r.Apply(tape.Sqrt, norm)))
	if pair.order < 8 {
		root = r.Apply(tape.Mul, root, r.Apply(tape.Sqrt, root))
	}
	factor := r.Apply(tape.Min, r.Apply(tape.Div, r.Const(pair.safety), root), r.Const(maxStepFactor))
	return slices.Concat(points[last], peaks, roundings, rates[last], []tape.Node{norm, factor, stiffness}, corrections)
}

// recordErrorScale records the size against which the local error of component i is measured: its larger magnitude at
// the two ends of the step, plus its error floor. That floor is floorFraction times its peak so far, plus floors[i].
func (r recorder) recordErrorScale(i int, endMagnitude tape.Node) tape.Node {
	v := r.variables
	floor := r.Apply(tape.Add, r.Apply(tape.Mul, v[r.floorFraction], v[r.peaks.start+i]), v[r.floors.start+i])
	return r.Apply(tape.Add, r.Apply(tape.Max, r.Apply(tape.Abs, v[i]), endMagnitude), floor)
}

// computeErrorScale is recordErrorScale for component j of lane i.
func (sys *system) computeErrorScale(v model.Block, i, j int, end float64) float64 {
	return max(math.Abs(v[j][i]), math.Abs(end)) + v[sys.floorFraction][i]*v[sys.peaks.start+j][i] + v[sys.floors.start+j][i]
}
