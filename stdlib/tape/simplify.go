package tape

import "math"

// maxExpandedExponent is the largest integer exponent that is expanded into products, which stay within 4 ulp.
const maxExpandedExponent = 8

// simplify returns a cheaper node for op(u, v, w), if there is one. Only integer powers change any rounding, and no
// rule drops an operand that could be NaN: x*0 stays, so that a failed evaluation still gives NaN.
func (b *Builder) simplify(op Op, u, v, w Node) (Node, bool) {
	first := b.nodes[u]
	switch op {
	case Neg:
		return first.operands[0], first.op == Neg
	case Select, opLimit:
		if c, ok := b.Value(u); ok && c == 0 {
			return w, true
		} else if ok && !math.IsNaN(c) {
			return v, true
		}
		return 0, false
	case Add, Sub, Mul, Div, Pow:
	default:
		return 0, false
	}
	if c, ok := b.Value(v); ok {
		if simpler, ok := b.simplifyWithConstant(op, u, c); ok {
			return simpler, true
		}
	}
	switch second := b.nodes[v]; {
	case op == Add && second.op == Neg:
		return b.Apply(Sub, u, second.operands[0]), true
	case op == Add && first.op == Neg:
		return b.Apply(Sub, v, first.operands[0]), true
	case op == Sub && second.op == Neg:
		return b.Apply(Add, u, second.operands[0]), true
	case op == Mul && first.op == Neg: // move the sign outwards, where a sum or a constant absorbs it
		return b.Apply(Neg, b.Apply(Mul, first.operands[0], v)), true
	case op == Mul && second.op == Neg:
		return b.Apply(Neg, b.Apply(Mul, u, second.operands[0])), true
	}
	return 0, false
}

func (b *Builder) simplifyWithConstant(op Op, u Node, c float64) (Node, bool) {
	switch fraction, _ := math.Frexp(c); {
	case c == 0 && (op == Add || op == Sub), c == 1 && op != Add && op != Sub:
		return u, true
	case op == Mul && b.nodes[u].op == Neg:
		return b.scale(-c, b.nodes[u].operands[0]), true
	case op == Mul && c == -1:
		return b.Apply(Neg, u), true
	case op == Div && math.Abs(fraction) == 0.5 && !math.IsInf(1/c, 0): // the reciprocal of a power of 2 is exact
		return b.scale(1/c, u), true
	case op != Pow:
	case c == 0:
		return b.Const(1), true
	case c == 0.5:
		return b.Apply(Sqrt, u), true
	case c == math.Trunc(c) && c > 0 && c <= maxExpandedExponent:
		return b.expandPower(u, int(c)), true
	case c == math.Trunc(c) && c < 0 && -c < maxExpandedExponent:
		return b.divideConst(1, b.expandPower(u, int(-c))), true
	}
	return 0, false
}

// expandPower records u^n by binary exponentiation.
func (b *Builder) expandPower(u Node, n int) Node {
	switch {
	case n == 1:
		return u
	case n%2 == 1:
		return b.Apply(Mul, b.expandPower(u, n-1), u)
	}
	return b.square(b.expandPower(u, n/2))
}
