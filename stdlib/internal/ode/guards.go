package ode

import (
	"context"
	"math"
	"slices"

	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/tape"
)

// guardTapes are a system's tapes for its guards. Each is nil if nothing needs it.
type guardTapes struct {
	// guardBounds takes the lower corner of a box as the states and the time of the locked dynamics, their other
	// arguments, and then the upper corner. It returns the lower bounds, the upper bounds and the hystereses of the guards.
	guardBounds *tape.Program
	// guardMargin takes all of a lane's variables, and is positive if no guard on a state can switch during the attempt.
	guardMargin *tape.Program
	// guardTangents takes the point, and returns the guards' derivatives along the solution and then with respect to each parameter.
	guardTangents *tape.Program
}

func (sys *system) compileGuardTapes() (err error) {
	n, guardCount := sys.stateCount, len(sys.guards)
	if guardCount == 0 {
		return nil
	}
	argumentCount := len(sys.locked.Signature().Covariates)
	if sys.guardBounds, err = sys.compile(argumentCount+n+1, func(r recorder) []tape.Node {
		box := map[tape.Node]tape.Interval{}
		for i, lo := range r.variables[:n+1] {
			box[lo] = tape.Interval{Lo: lo, Hi: r.variables[argumentCount+i]}
		}
		values := r.Call(sys.locked, nil, r.variables[:argumentCount])[n:]
		bounds, outputs := r.Enclose(values[:guardCount], box), make([]tape.Node, 2*guardCount)
		for k, value := range values[:guardCount] {
			outputs[k], outputs[guardCount+k] = bounds[value].Lo, bounds[value].Hi
		}
		return append(outputs, values[guardCount:]...)
	}); err != nil {
		return err
	}
	if sys.guardMargin, err = sys.compile(sys.variableCount, recorder.recordGuardMargin); err != nil || len(sys.parameters) == 0 {
		return err
	}
	sys.guardTangents, err = sys.compileTangents(true, func(r recorder, values []tape.Node) []tape.Node {
		flow := slices.Concat(r.addInfusions(values[:n]), slices.Repeat([]tape.Node{r.Const(0)}, len(r.Inputs())-n-1), []tape.Node{r.Const(1)})
		return slices.Concat(r.Tangents(values[n:n+guardCount], slices.Concat([][]tape.Node{flow}, r.makeDirections()))...)
	})
	return err
}

// recordGuardMargin records the least distance of a guard on a state from its switch, over the hull of the control points
// of the attempt's dense output.
func (r recorder) recordGuardMargin() (outputs []tape.Node) {
	v, h := r.variables, r.variables[r.stepSize]
	box := map[tape.Node]tape.Interval{v[r.time]: {Lo: v[r.time], Hi: r.Apply(tape.Add, v[r.time], h)}}
	for i, start := range v[:r.stateCount] {
		end, startRate, endRate := v[r.nextZ.start+i], v[r.startRates.start+i], v[r.endRates.start+i]
		curvature := r.Apply(tape.Add, r.Apply(tape.Sub, startRate, endRate), v[r.corrections.start+i])
		hull := tape.Interval{Lo: start, Hi: start}
		for _, point := range []tape.Node{
			r.Apply(tape.Add, start, r.scale(0.25, r.Apply(tape.Mul, h, startRate))),
			r.Apply(tape.Add, r.scale(0.5, r.Apply(tape.Add, start, end)), r.scale(1./6, r.Apply(tape.Mul, h, curvature))),
			r.Apply(tape.Sub, end, r.scale(0.25, r.Apply(tape.Mul, h, endRate))), end,
		} {
			hull = tape.Interval{Lo: r.Apply(tape.Min, hull.Lo, point), Hi: r.Apply(tape.Max, hull.Hi, point)}
		}
		box[start] = hull
	}
	values := r.callLocked(v)[r.stateCount:][:len(r.guards)]
	bounds := r.Enclose(values, box)
	for k, g := range r.guards {
		if !g.dependsOnState {
			continue
		}
		mode, bound := v[r.modes.start+k], bounds[values[k]]
		margin := r.Apply(tape.Select, mode, r.Apply(tape.Neg, bound.Hi), bound.Lo)
		if g.op == tape.Floor {
			margin = r.Apply(tape.Min, r.Apply(tape.Sub, bound.Lo, mode), r.Apply(tape.Sub, r.Apply(tape.Add, mode, r.Const(1)), bound.Hi))
		}
		// Adding underflowFloor passes a guard that rests exactly on its switch.
		if margin = r.Apply(tape.Add, margin, r.Const(underflowFloor)); outputs != nil {
			margin = r.Apply(tape.Min, outputs[0], margin)
		}
		outputs = []tape.Node{margin}
	}
	return outputs
}

// guardWorkspace is a solver's storage for locating and applying switches.
type guardWorkspace struct {
	box                      []float64 // the arguments of guardBounds
	boxBounds, pointTangents *pointEvaluator
	marginEvaluator          model.Evaluator
	stepMargins              []float64 // for each lane
	guardValues              []float64
	curves                   []bezier
	ratesBefore, timeShifts  []float64
	switchedGuards           []int
	hasTimeGuard             bool
}

func (s *solver) initializeGuardWorkspace() {
	s.ratesBefore, s.timeShifts = make([]float64, s.stateCount), make([]float64, len(s.parameters))
	if len(s.guards) == 0 {
		return
	}
	s.box, s.guardValues, s.curves = make([]float64, len(s.guardBounds.Signature().Covariates)), make([]float64, len(s.guards)), make([]bezier, s.stateCount)
	s.boxBounds = newPointEvaluator(s.guardBounds, s.box)
	s.hasTimeGuard = slices.ContainsFunc(s.guards, func(g guard) bool { return !g.dependsOnState })
	if s.guardMargin != nil {
		s.marginEvaluator = s.guardMargin.NewEvaluator()
	}
	if s.guardTangents != nil {
		s.pointTangents = newPointEvaluator(s.guardTangents, s.current[:s.pointEnd])
	}
}

// boundStateGuards fills s.stepMargins for the attempts of a set.
func (s *solver) boundStateGuards(ctx context.Context, set *laneSet) error {
	if s.guardMargin == nil {
		return nil
	}
	return s.marginEvaluator.Eval(ctx, nil, set.variables, model.Block{s.stepMargins[:len(set.lanes)]})
}

// getBoxCorners returns the states and the time of the box's lower and upper corners.
func (s *solver) getBoxCorners() (lower, upper []float64) {
	return s.box[:s.stateCount+1], s.box[len(s.box)-s.stateCount-1:]
}

// evaluateGuards shrinks the box to the point in s.current, and returns the value of each guard there.
func (s *solver) evaluateGuards(ctx context.Context) []float64 {
	s.setBoxToCurrent()
	return s.evaluate(ctx, s.boxBounds)[:len(s.guards)]
}

func (s *solver) setBoxToCurrent() {
	copy(s.box, s.current[:s.stateCount])
	copy(s.box[s.stateCount:], s.current[s.time:s.modes.end])
	lower, upper := s.getBoxCorners()
	copy(upper, lower)
}

// computeMargin returns the distance of guard k, over the box last evaluated, from the lower (side 0) or the upper
// (side 1) end of the range that its mode in s.current stands for. It is negative if the mode can differ.
func (s *solver) computeMargin(k, side int) float64 {
	g, mode, values := s.guards[k], s.current[s.modes.start+k], s.boxBounds.values
	bound, hysteresis := values[side*len(s.guards)+k], values[2*len(s.guards)+k]
	switch {
	case math.IsNaN(mode) != math.IsNaN(bound):
		return -1
	case math.IsNaN(mode), g.op != tape.Floor && int(mode) != side, math.IsInf(mode, 0) && mode == bound:
		return 1
	}
	threshold := 0.0
	if g.op == tape.Floor {
		threshold = mode + float64(side)
	}
	margin := (bound - threshold) * float64(1-2*side)
	if hysteresis > 0 && hysteresis <= math.MaxFloat64 {
		return margin + hysteresis
	}
	if margin == 0 && g.computeMode(bound) != mode {
		return -math.SmallestNonzeroFloat64
	}
	return margin
}

// resetModes sets every mode in s.current from its guard.
func (s *solver) resetModes(ctx context.Context) {
	if len(s.guards) == 0 {
		return
	}
	for k, value := range s.evaluateGuards(ctx) {
		s.guardValues[k], s.current[s.modes.start+k] = value, s.guards[k].computeMode(value)
	}
	s.propagateModes(ctx)
}

// propagateModes updates the modes of the guards whose values differ from s.guardValues because another mode has
// changed, as that of mod(t, 24) < 1 does when a new period starts. The guards form an acyclic graph, so it ends.
func (s *solver) propagateModes(ctx context.Context) {
	for hasChanged := true; hasChanged && s.err == nil; {
		hasChanged = false
		for k, value := range s.evaluateGuards(ctx) {
			if mode := s.guards[k].computeMode(value); !isSameValue(value, s.guardValues[k]) {
				hasChanged = hasChanged || !isSameValue(mode, s.current[s.modes.start+k])
				s.guardValues[k], s.current[s.modes.start+k] = value, mode
			}
		}
	}
}

func isSameValue(a, b float64) bool { return a == b || math.IsNaN(a) && math.IsNaN(b) }

// applySwitches changes the modes whose guards have crossed at s.current, and reports whether there were any. The time
// of a switch moves with a parameter by -(dg/dp)/(dg/dt), where g is its guard.
func (s *solver) applySwitches(ctx context.Context) bool {
	if len(s.guards) == 0 {
		return false
	}
	copy(s.guardValues, s.evaluateGuards(ctx))
	s.switchedGuards = s.switchedGuards[:0]
	for k := range s.guards {
		if s.computeMargin(k, 0) < 0 || s.computeMargin(k, 1) < 0 {
			s.switchedGuards = append(s.switchedGuards, k)
		}
	}
	var tangents []float64
	if len(s.switchedGuards) > 0 && s.pointTangents != nil {
		tangents = s.evaluate(ctx, s.pointTangents)
		copy(s.ratesBefore, s.evaluate(ctx, s.pointRates))
	}
	for _, k := range s.switchedGuards {
		s.current[s.modes.start+k] = s.guards[k].computeMode(s.guardValues[k])
		if s.propagateModes(ctx); tangents == nil {
			continue
		}
		for c := range s.timeShifts {
			if s.timeShifts[c] = 0; !s.guards[k].isKink && tangents[(c+1)*len(s.guards)+k] != 0 {
				s.timeShifts[c] = -tangents[(c+1)*len(s.guards)+k] / tangents[k]
			}
		}
		s.applyJumpCondition(ctx, s.ratesBefore, s.timeShifts)
	}
	return len(s.switchedGuards) > 0
}
