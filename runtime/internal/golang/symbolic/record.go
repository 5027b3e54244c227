package symbolic

import (
	"go/token"
	"math"
	"slices"

	"github.com/wellposed/wellposed/stdlib/tape"
)

// property is a set of facts about a node.
type property uint8

const (
	// neverNaN holds unless an operation overflows. A comparison of other nodes needs tape.IsTrue.
	neverNaN property = 1 << iota
	// fromLogarithm marks what derives from a logarithm or a general power, where the tape may differ from package math in
	// the last bit. Rounding near an integer would turn that into a difference of 1.
	fromLogarithm
	// fromMagnitude marks what derives from an absolute value or a square.
	fromMagnitude
	// tiny marks a nonzero constant of at most maxPointWidth, and its multiples.
	tiny
	// counter marks what depends only on loop variables that would be concrete if the loop were unrolled, and fromState
	// what depends on any other loop variable.
	counter
	fromState
)

// maxPointWidth is the width below which an interval is smaller than a finite-difference step, and counts as a point.
const maxPointWidth = 1e-5

func (t *tracer) getProperties(n tape.Node) property {
	if x, isConstant := t.Trace.Value(n); isConstant {
		switch {
		case math.IsNaN(x):
			return counter
		case x != 0 && math.Abs(x) <= maxPointWidth:
			return counter | neverNaN | tiny
		}
		return counter | neverNaN
	} else if int(n) < len(t.properties) {
		return t.properties[n]
	}
	return 0
}

func (t *tracer) addProperties(n tape.Node, p property) {
	if missing := int(n) + 1 - len(t.properties); missing > 0 {
		t.properties = append(t.properties, make([]property, missing)...)
	}
	t.properties[n] |= p
}

// combineProperties returns the properties that a function of operands inherits.
func (t *tracer) combineProperties(operands []tape.Node) property {
	inAll, inAny := neverNaN|counter, property(0)
	for _, n := range operands {
		inAll, inAny = inAll&t.getProperties(n), inAny|t.getProperties(n)
	}
	return inAll | inAny&(fromLogarithm|fromMagnitude|fromState)
}

// apply records an operation with its properties.
func (t *tracer) apply(op tape.Op, operands ...tape.Node) tape.Node {
	firstNew := tape.Node(t.Trace.Len())
	result, p := t.Trace.Apply(op, operands...), t.combineProperties(operands)
	if result < firstNew {
		return result
	}
	last, isConstant := t.Trace.Value(operands[len(operands)-1])
	switch op {
	case tape.Add, tape.Sub, tape.Neg, tape.Min, tape.Max, tape.Select, tape.Exp, tape.Expm1, tape.Sin, tape.Cos, tape.Atan, tape.Atan2, tape.Tanh, tape.Erf:
	case tape.Less, tape.LessEqual, tape.Equal, tape.Sign, tape.Floor, tape.Ceil:
		p &^= fromLogarithm | fromMagnitude
	case tape.IsTrue:
		p |= neverNaN
	case tape.Abs:
		p |= fromMagnitude
	case tape.Mul:
		if p |= (t.getProperties(operands[0]) | t.getProperties(operands[1])) & tiny; operands[0] == operands[1] {
			p |= fromMagnitude
		}
	case tape.Div:
		if !isConstant || last == 0 {
			p &^= neverNaN
		}
	case tape.Pow:
		if !isConstant || last != math.Trunc(last) {
			p = p&^neverNaN | fromLogarithm
		}
	case tape.Log, tape.Log10, tape.Log1p:
		p = p&^neverNaN | fromLogarithm
	default:
		p &^= neverNaN
	}
	t.addProperties(result, p)
	return result
}

// compute applies op to scalars, and returns a float.
func (t *tracer) compute(op tape.Op, operands ...datum) datum {
	var nodes [3]tape.Node
	for i, v := range operands {
		nodes[i] = t.toNode(v)
	}
	return t.fromNode(t.apply(op, nodes[:len(operands)]...), floatKind)
}

// recordComparison records a op b with Go's treatment of NaN.
func (t *tracer) recordComparison(op token.Token, a, b tape.Node) datum {
	switch op {
	case token.GTR:
		return t.recordComparison(token.LSS, b, a)
	case token.GEQ:
		return t.recordComparison(token.LEQ, b, a)
	case token.NEQ:
		return t.negate(t.recordComparison(token.EQL, a, b))
	}
	isNeverNaN := t.combineProperties([]tape.Node{a, b})&neverNaN != 0
	if a == b && isNeverNaN {
		return boolean(op != token.LSS)
	}
	t.MaySelectPoint = t.MaySelectPoint || t.isNarrowBand(a, b) || t.isNarrowBand(b, a)
	comparison := tape.Equal
	switch {
	case op == token.LSS:
		comparison = tape.Less
	case op == token.LEQ, a == b: // the tape would take x == x for the guard of a singular point
		comparison = tape.LessEqual
	}
	result := t.apply(comparison, a, b)
	if !isNeverNaN {
		result = t.apply(tape.IsTrue, result)
	}
	return t.fromNode(result, booleanKind)
}

// isNarrowBand reports whether comparing x with bound may single out a point, as x*x < 1e-16 or x > -1e-9 does, in a form
// other than abs(x) < c, which the tape recognizes itself.
func (t *tracer) isNarrowBand(x, bound tape.Node) bool {
	c, isConstant := t.Trace.Value(bound)
	if op, _ := t.Trace.Operation(x); t.getProperties(bound)&tiny == 0 || !t.Trace.DependsOnInput(x) || op == tape.Abs && isConstant {
		return false
	}
	return t.getProperties(x)&fromMagnitude != 0 || isConstant && c < 0
}

// guardRounding diverts the points where the last bits of x would decide its integer part, if those may differ from
// package math's.
func (t *tracer) guardRounding(x datum) {
	const tolerance = 1e-12 // far above the kernels' error of a few ulp
	if t.getProperties(t.toNode(x))&fromLogarithm == 0 {
		return
	}
	offset := t.compute(tape.Sub, x, t.compute(tape.Floor, t.compute(tape.Add, x, float(0.5))))
	limit := t.compute(tape.Mul, t.compute(tape.Max, t.compute(tape.Abs, x), float(1)), float(tolerance))
	isNearInteger := t.compute(tape.IsTrue, t.compute(tape.Less, t.compute(tape.Abs, offset), limit))
	t.divertIf(t.fromNode(t.toNode(isNearInteger), booleanKind))
}

// truncate rounds x toward 0. The result is never -0.
func (t *tracer) truncate(x datum) datum {
	floorIfPositive := func(v datum) datum { return t.compute(tape.Floor, t.compute(tape.Max, v, float(0))) }
	return t.compute(tape.Sub, floorIfPositive(x), floorIfPositive(t.compute(tape.Neg, x)))
}

// callMath records the named func of package math. It returns nil if the tape has no formula for it.
func (t *tracer) callMath(name string, x []datum) []datum {
	f, one := t.compute, func(v datum) []datum { return []datum{v} }
	if slices.Contains([]string{"Floor", "Ceil", "Trunc", "Modf"}, name) {
		t.guardRounding(x[0])
	}
	if op, ok := map[string]tape.Op{
		"Abs": tape.Abs, "Acos": tape.Acos, "Asin": tape.Asin, "Atan": tape.Atan, "Atan2": tape.Atan2, "Ceil": tape.Ceil,
		"Cos": tape.Cos, "Cosh": tape.Cosh, "Erf": tape.Erf, "Exp": tape.Exp, "Expm1": tape.Expm1, "Floor": tape.Floor,
		"Log": tape.Log, "Log10": tape.Log10, "Log1p": tape.Log1p, "Max": tape.Max, "Min": tape.Min, "Pow": tape.Pow,
		"Sin": tape.Sin, "Sinh": tape.Sinh, "Sqrt": tape.Sqrt, "Tan": tape.Tan, "Tanh": tape.Tanh,
	}[name]; ok {
		return one(f(op, x...))
	}
	// copySign returns magnitude with the sign of source. The reciprocal shows the sign of -0.
	copySign := func(magnitude, source datum) datum {
		isNegative := f(tape.IsTrue, f(tape.Less, f(tape.Min, source, f(tape.Div, float(1), source)), float(0)))
		return f(tape.Select, isNegative, f(tape.Neg, magnitude), magnitude)
	}
	switch name {
	case "Sincos":
		return []datum{f(tape.Sin, x[0]), f(tape.Cos, x[0])}
	case "Log2":
		return one(f(tape.Mul, f(tape.Log, x[0]), float(1/math.Ln2)))
	case "Exp2":
		return one(f(tape.Pow, float(2), x[0]))
	case "Dim":
		return one(f(tape.Max, f(tape.Sub, x[0], x[1]), float(0)))
	case "Erfc":
		return one(f(tape.Mul, float(2), f(tape.NormalCDF, f(tape.Mul, x[0], float(-math.Sqrt2)))))
	case "Hypot":
		scale := f(tape.Max, f(tape.Max, f(tape.Abs, x[0]), f(tape.Abs, x[1])), float(0x1p-1022)) // prevents overflow and underflow of the squares
		u, v := f(tape.Div, x[0], scale), f(tape.Div, x[1], scale)
		return one(f(tape.Mul, scale, f(tape.Sqrt, f(tape.Add, f(tape.Mul, u, u), f(tape.Mul, v, v)))))
	case "Atanh":
		return one(f(tape.Mul, float(0.5), f(tape.Sub, f(tape.Log1p, x[0]), f(tape.Log1p, f(tape.Neg, x[0])))))
	case "Cbrt":
		return one(f(tape.Mul, f(tape.Sign, x[0]), f(tape.Pow, f(tape.Abs, x[0]), float(1.0/3))))
	case "Trunc":
		return one(t.truncate(x[0]))
	case "Modf":
		return []datum{t.truncate(x[0]), f(tape.Sub, x[0], t.truncate(x[0]))}
	case "Round": // adding 0.5 itself would round the largest number below 0.5 up
		shifted := f(tape.Add, f(tape.Abs, x[0]), float(math.Nextafter(0.5, 0)))
		t.guardRounding(shifted)
		return one(f(tape.Mul, f(tape.Sign, x[0]), f(tape.Floor, shifted)))
	case "Mod": // the tape's remainder takes the sign of the divisor
		t.guardRounding(f(tape.Div, x[0], x[1]))
		divisor := f(tape.Abs, x[1])
		return one(f(tape.Mod, x[0], f(tape.Select, f(tape.Less, x[0], float(0)), f(tape.Neg, divisor), divisor)))
	case "Copysign":
		return one(copySign(f(tape.Abs, x[0]), x[1]))
	case "Signbit":
		return one(t.compare(token.LSS, copySign(float(1), x[0]), float(0)))
	case "IsNaN":
		return one(t.compare(token.NEQ, x[0], x[0]))
	case "IsInf":
		if sign := require[integer](x[1], "passes to math.IsInf"); sign == 0 {
			return one(t.compare(token.GTR, f(tape.Abs, x[0]), float(math.MaxFloat64)))
		} else if sign > 0 {
			return one(t.compare(token.GTR, x[0], float(math.MaxFloat64)))
		}
		return one(t.compare(token.LSS, x[0], float(-math.MaxFloat64)))
	}
	return nil
}
