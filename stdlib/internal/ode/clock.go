package ode

import "github.com/wellposed/wellposed/stdlib/tape"

// clock records arithmetic on the time t0 + s without rounding that sum. At a t0 in Unix seconds the sum has a
// resolution of 2e-7, which would be noise in every forcing term. An affine function of the time is therefore kept as a
// constant offset and a small varying part, until a subtraction or a periodic function removes the offset.
type clock struct {
	*tape.Builder
	isConstant func(tape.Node) bool // within a step
	splits     map[tape.Node]split
}

// split is a value as offset + local.
type split struct{ offset, local tape.Node }

// join returns the node of a split value.
func (c clock) join(s split) tape.Node {
	sum := c.Apply(tape.Add, s.offset, s.local)
	c.splits[sum] = s
	return sum
}

func (c clock) findSplit(n tape.Node) (split, bool) {
	if c.isConstant(n) {
		return split{n, c.Const(0)}, true
	}
	s, ok := c.splits[n]
	return s, ok
}

// apply is Builder.Apply that keeps or uses the split form of its operands.
func (c clock) apply(op tape.Op, operands ...tape.Node) tape.Node {
	result := c.Apply(op, operands...)
	if len(c.splits) == 0 || len(operands) > 2 {
		return result
	}
	first, last := operands[0], operands[len(operands)-1]
	if op == tape.Mul && c.isConstant(first) {
		first, last = last, first
	}
	u, isFirstSplit := c.findSplit(first)
	v, isLastSplit := c.findSplit(last)
	switch {
	case !isFirstSplit || !isLastSplit:
	case op == tape.Add || op == tape.Sub:
		return c.join(split{c.Apply(op, u.offset, v.offset), c.Apply(op, u.local, v.local)})
	case op == tape.Neg:
		c.splits[result] = split{c.Apply(op, u.offset), c.Apply(op, u.local)}
	case (op == tape.Mul || op == tape.Div) && c.isConstant(last):
		c.splits[result] = split{c.Apply(op, u.offset, last), c.Apply(op, u.local, last)}
	case op == tape.Sin || op == tape.Cos || op == tape.Tan:
		phase := c.Apply(tape.Atan2, c.Apply(tape.Sin, u.offset), c.Apply(tape.Cos, u.offset))
		return c.Apply(op, c.Apply(tape.Add, phase, u.local))
	}
	return result
}

// reduceModulo returns a node that is congruent to n modulo period, with its offset reduced exactly.
func (c clock) reduceModulo(n, period tape.Node) tape.Node {
	if s, ok := c.splits[n]; ok && c.isConstant(period) {
		return c.Apply(tape.Add, c.Apply(tape.Mod, s.offset, period), s.local)
	}
	return n
}
