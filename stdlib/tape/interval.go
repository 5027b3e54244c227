package tape

import (
	"math"
	"slices"
)

// Interval is the lower and the upper bound of a value. A value that does not vary has the same node for both.
type Interval struct{ Lo, Hi Node }

// IsPoint reports whether the interval is a single value by construction.
func (v Interval) IsPoint() bool { return v.Lo == v.Hi }

// lgammaMinimizer is the positive argument at which lgamma is least.
const lgammaMinimizer = 1.4616321449683623

// Enclose records the natural interval extension of outputs, where the arguments in ranges vary over the given
// intervals. The result, indexed by Node, encloses every node on which outputs depend. Bounds are rounded to nearest, so
// that a degenerate interval gives the node's own value, and are NaN if an operand's range leaves the operation's domain.
// A call is assumed to be monotone between the lower and the upper bounds of its arguments.
func (b *Builder) Enclose(outputs []Node, ranges map[Node]Interval) []Interval {
	order, bounds := b.findLiveNodes(outputs), make([]Interval, b.Len())
	for _, n := range order {
		var operands []Interval
		for _, operand := range b.operandsOf(n) {
			operands = append(operands, bounds[operand])
		}
		if given, ok := ranges[n]; ok {
			bounds[n] = given
		} else if slices.ContainsFunc(operands, func(v Interval) bool { return !v.IsPoint() }) {
			bounds[n] = b.encloseOperation(n, operands)
		} else {
			bounds[n] = Interval{n, n}
		}
	}
	return bounds
}

func (b *Builder) encloseOperation(n Node, operands []Interval) Interval {
	u, op := operands[0], b.nodes[n].op
	var lower, upper []Node
	for _, v := range operands {
		lower, upper = append(lower, v.Lo), append(upper, v.Hi)
	}
	switch {
	case op == Add, op == opCall, op == Select && u.IsPoint():
		return Interval{b.Reapply(n, lower), b.Reapply(n, upper)}
	case op == Sub:
		return Interval{b.Apply(Sub, u.Lo, operands[1].Hi), b.Apply(Sub, u.Hi, operands[1].Lo)}
	case op == Mul && u == operands[1]:
		size := b.EncloseMagnitude(u)
		return Interval{b.Apply(Mul, size.Lo, size.Lo), b.Apply(Mul, size.Hi, size.Hi)}
	}
	// The extrema are at the corners of the operands' box, or at a stationary point of the first operand.
	corners := [][]Node{nil}
	for i, v := range operands {
		values := slices.Compact([]Node{v.Lo, v.Hi})
		switch {
		case i > 0 || v.IsPoint():
		case op == Abs, op == Cosh, op == Pow:
			values = append(values, b.clamp(0, v))
		case op == Lgamma:
			values = append(values, b.clamp(lgammaMinimizer, v))
		}
		var extended [][]Node
		for _, corner := range corners {
			for _, value := range values {
				extended = append(extended, append(slices.Clip(corner), value))
			}
		}
		corners = extended
	}
	first := b.Reapply(n, corners[0])
	hull := Interval{first, first}
	for _, corner := range corners[1:] {
		value := b.Reapply(n, corner)
		hull = Interval{b.Apply(Min, hull.Lo, value), b.Apply(Max, hull.Hi, value)}
	}
	widen := func(hasMinimum, hasMaximum Node, extreme float64) Interval {
		return Interval{b.Apply(Select, hasMinimum, b.Const(-extreme), hull.Lo), b.Apply(Select, hasMaximum, b.Const(extreme), hull.Hi)}
	}
	switch op {
	case Sin:
		return widen(b.containsPhase(u, -math.Pi/2, 2*math.Pi), b.containsPhase(u, math.Pi/2, 2*math.Pi), 1)
	case Cos:
		return widen(b.containsPhase(u, math.Pi, 2*math.Pi), b.containsPhase(u, 0, 2*math.Pi), 1)
	case Tan:
		hasPole := b.containsPhase(u, math.Pi/2, math.Pi)
		return widen(hasPole, hasPole, math.Inf(1))
	case Div:
		if v := operands[1]; !v.IsPoint() {
			hasPole := b.Apply(Mul, b.Apply(Less, v.Lo, b.Const(0)), b.Apply(LessEqual, b.Const(0), v.Hi))
			return widen(hasPole, hasPole, math.Inf(1))
		}
	}
	return hull
}

// EncloseMagnitude records the range of |x| for x in v.
func (b *Builder) EncloseMagnitude(v Interval) Interval {
	return Interval{b.Apply(Abs, b.clamp(0, v)), b.Apply(Max, b.Apply(Abs, v.Lo), b.Apply(Abs, v.Hi))}
}

// clamp records the point of v that is nearest to x.
func (b *Builder) clamp(x float64, v Interval) Node {
	return b.Apply(Min, b.Apply(Max, b.Const(x), v.Lo), v.Hi)
}

// containsPhase records whether v contains phase + k*period for an integer k.
func (b *Builder) containsPhase(v Interval, phase, period float64) Node {
	countPeriods := func(x Node) Node {
		return b.Apply(Floor, b.Apply(Mul, b.Apply(Sub, x, b.Const(phase)), b.Const(1/period)))
	}
	return b.Apply(Less, countPeriods(v.Lo), countPeriods(v.Hi))
}
