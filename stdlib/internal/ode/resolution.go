package ode

import (
	"context"

	"github.com/wellposed/wellposed/stdlib/tape"
)

const (
	// maxArgumentChange is how far the argument of exp, tanh, sin and the like may move in one step near 0. A step then
	// covers at most 4 standard deviations of a Gaussian pulse, or a third of a period, so that its stages sample them.
	maxArgumentChange = 2
	// saturatedArgument is the magnitude beyond which exp underflows or overflows.
	saturatedArgument = 745
	// minResolvedFraction is the fraction of the span below which no feature is resolved, as at a pole.
	minResolvedFraction = 1e-12
)

// recordResolution bounds the time-dependent terms of the rates over the next step, with the states held. A narrow
// feature can arise only where the argument of a nonlinear function sweeps quickly through that function's own scale. So
// each output is the change of such an argument over the change allowed, which grows with the distance from 0.
// For a power or a denominator the argument is its logarithm.
func (r recorder) recordResolution() (measures []tape.Node) {
	rates, time := r.callLocked(r.variables)[:r.stateCount], r.variables[r.time]
	bounds := r.Enclose(rates, map[tape.Node]tape.Interval{time: {Lo: time, Hi: r.Apply(tape.Add, time, r.variables[r.stepSize])}})
	clip := func(n tape.Node) tape.Node {
		return r.Apply(tape.Min, r.Apply(tape.Max, n, r.Const(-saturatedArgument)), r.Const(saturatedArgument))
	}
	measureChange := func(v tape.Interval) tape.Node {
		v = tape.Interval{Lo: clip(v.Lo), Hi: clip(v.Hi)}
		return r.Apply(tape.Div, r.Apply(tape.Sub, v.Hi, v.Lo), r.Apply(tape.Add, r.EncloseMagnitude(v).Lo, r.Const(maxArgumentChange)))
	}
	measureLogChange := func(v tape.Interval) tape.Node {
		v = r.EncloseMagnitude(v)
		return measureChange(tape.Interval{Lo: r.Apply(tape.Log, v.Lo), Hi: r.Apply(tape.Log, v.Hi)})
	}
	for _, node := range r.LiveNodes(rates) {
		if bounds[node].IsPoint() {
			continue
		}
		switch op, operands := r.Operation(node); op {
		case tape.Exp, tape.Expm1, tape.Sinh, tape.Cosh, tape.Tanh, tape.Atan, tape.Erf, tape.NormalCDF:
			measures = append(measures, measureChange(bounds[operands[0]]))
		case tape.Sin, tape.Cos, tape.Tan:
			phase := bounds[operands[0]]
			measures = append(measures, r.scale(1./maxArgumentChange, r.Apply(tape.Sub, phase.Hi, phase.Lo)))
		case tape.Pow:
			measures = append(measures, measureLogChange(bounds[node]))
		case tape.Div:
			if denominator := bounds[operands[1]]; !denominator.IsPoint() {
				measures = append(measures, measureLogChange(denominator))
			}
		}
	}
	return measures
}

// resolveForcing shortens each lane's step until it resolves the time-dependent terms. A measure that is NaN, as in a
// branch that is not taken, asks for nothing.
func (s *solver) resolveForcing(ctx context.Context, set *laneSet) error {
	h := set.variables[s.stepSize]
	for again := s.resolution != nil; again; {
		s.measures.Resize(len(h))
		if err := s.resolutionEvaluator.Eval(ctx, nil, set.variables[:s.stopTime], s.measures); err != nil {
			return err
		}
		again = false
		for i, l := range set.lanes {
			worst := 1.0
			for _, column := range s.measures {
				if column[i] > worst {
					worst = column[i]
				}
			}
			if worst > 1 && h[i] > minResolvedFraction*l.span {
				l.stepSize = h[i] / min(1.25*worst, 8)
				h[i], again = l.limitStep(), true
			}
		}
	}
	return nil
}
