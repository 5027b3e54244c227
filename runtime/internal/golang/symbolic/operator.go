package symbolic

import (
	"cmp"
	"go/token"
	"go/types"
	"math"
	"math/bits"

	"github.com/wellposed/wellposed/stdlib/tape"
)

func toBasic(of types.Type) *types.Basic {
	basic, _ := types.Default(of).Underlying().(*types.Basic)
	return basic
}

func isUnsigned(of *types.Basic) bool { return of.Info()&types.IsUnsigned != 0 }

// getBitSize returns the size of an integer type.
func getBitSize(of *types.Basic) int {
	switch of.Kind() {
	case types.Int8, types.Uint8:
		return 8
	case types.Int16, types.Uint16:
		return 16
	case types.Int32, types.Uint32:
		return 32
	case types.Int64, types.Uint64:
		return 64
	}
	return bits.UintSize
}

func wrapInteger(x integer, of *types.Basic) integer {
	unused := 64 - getBitSize(of)
	if isUnsigned(of) {
		return integer(uint64(x) << unused >> unused)
	}
	return x << unused >> unused
}

func roundFloat(x float, of *types.Basic) float {
	if of.Kind() == types.Float32 {
		return float(float32(x))
	}
	return x
}

func applyField[T float | complexNumber | integer](op token.Token, a, b T) T {
	switch op {
	case token.ADD:
		return a + b
	case token.SUB:
		return a - b
	case token.MUL:
		return a * b
	}
	return a / b
}

func toTapeOp(op token.Token) tape.Op {
	return [...]tape.Op{tape.Add, tape.Sub, tape.Mul, tape.Div}[op-token.ADD]
}

// applyBinary returns a op b for an arithmetic operator whose result has the given type.
func (t *tracer) applyBinary(op token.Token, a, b datum, resultType types.Type) datum {
	of := toBasic(resultType)
	switch info := of.Info(); {
	case info&types.IsFloat != 0 && is[float](a) && is[float](b):
		return roundFloat(applyField(op, a.(float), b.(float)), of)
	case of.Kind() == types.Float64:
		return t.compute(toTapeOp(op), a, b)
	case info&types.IsInteger != 0 && is[integer](a) && is[integer](b):
		return wrapInteger(t.applyToIntegers(op, a.(integer), b.(integer), isUnsigned(of)), of)
	case info&types.IsInteger != 0:
		return t.recordIntegerOperation(op, a, b, of)
	case info&types.IsString != 0 && is[text](a) && is[text](b) && len(a.(text))+len(b.(text)) <= maxCellCount:
		return a.(text) + b.(text)
	case info&types.IsString != 0:
		return varyingReference
	case of.Kind() == types.Complex128:
		return applyField(op, require[complexNumber](a, "computes with"), require[complexNumber](b, "computes with"))
	}
	abortf("it computes with a %s", of)
	return nil
}

func (t *tracer) applyToIntegers(op token.Token, a, b integer, isUnsigned bool) integer {
	switch op {
	case token.QUO, token.REM:
		t.divertIf(boolean(b == 0))
	case token.SHL, token.SHR:
		t.divertIf(boolean(b < 0))
	}
	switch u, v := uint64(a), uint64(b); {
	case isUnsigned && op == token.QUO:
		return integer(u / v)
	case isUnsigned && op == token.REM:
		return integer(u % v)
	case isUnsigned && op == token.SHR:
		return integer(u >> v)
	}
	switch op {
	case token.REM:
		return a % b
	case token.SHL:
		return a << b
	case token.SHR:
		return a >> b
	case token.AND:
		return a & b
	case token.OR:
		return a | b
	case token.XOR:
		return a ^ b
	case token.AND_NOT:
		return a &^ b
	}
	return applyField(op, a, b)
}

// recordIntegerOperation records a op b in floating point, where it is exact within maxInteger.
func (t *tracer) recordIntegerOperation(op token.Token, a, b datum, of *types.Basic) datum {
	// maxIncrement is small enough that no loop within its iteration limit adds enough of them to lose exactness.
	const maxIncrement = 1 << 10
	f := t.compute
	constant, isConstant := b.(integer)
	if isUnsigned(of) && (isConstant && constant < 0 || is[integer](a) && a.(integer) < 0) {
		abortf("it combines an input with an integer beyond 2^52")
	}
	var result datum
	switch {
	case (op == token.ADD || op == token.SUB) && isConstant && max(constant, -constant) <= maxIncrement && getBitSize(of) == 64 && !isUnsigned(of):
		result = f(toTapeOp(op), a, b)
	case op == token.ADD, op == token.SUB, op == token.MUL:
		return t.toInteger(f(toTapeOp(op), a, b), of)
	case op == token.QUO, op == token.REM:
		t.divertIf(t.compare(token.EQL, b, integer(0)))
		if result = t.truncate(f(tape.Div, a, b)); op == token.REM {
			result = f(tape.Sub, a, f(tape.Mul, result, b))
		} else if !isConstant || constant == -1 {
			return t.toInteger(result, of)
		}
	case op == token.SHL && isConstant && constant >= 0 && constant < 64:
		return t.toInteger(f(tape.Mul, a, float(math.Ldexp(1, int(constant)))), of)
	case op == token.SHR && isConstant && constant >= 0 && constant < 64:
		result = f(tape.Floor, f(tape.Mul, a, float(math.Ldexp(1, -int(constant)))))
	case op == token.AND && isConstant && constant >= 0 && constant&(constant+1) == 0:
		result = f(tape.Sub, a, f(tape.Mul, f(tape.Floor, f(tape.Div, a, constant+1)), constant+1))
	default:
		rejectValue(a, "applies "+op.String()+" to")
	}
	t.addProperties(t.toNode(result), neverNaN)
	return t.fromNode(t.toNode(result), integerKind)
}

// toInteger returns x, which is a whole number or NaN, as an integer. It diverts the points where x is out of range.
func (t *tracer) toInteger(x datum, of *types.Basic) datum {
	lo, hi := -math.Ldexp(1, getBitSize(of)-1), math.Ldexp(1, getBitSize(of)-1)-1
	if isUnsigned(of) {
		lo, hi = 0, 2*hi+1
	}
	isAbove, isBelow := t.compare(token.GEQ, x, float(max(lo, -maxInteger))), t.compare(token.LEQ, x, float(min(hi, maxInteger)))
	t.divertIf(t.fromNode(t.not(t.and(t.toNode(isAbove), t.toNode(isBelow))), booleanKind))
	return t.fromNode(t.toNode(x), integerKind)
}

func compareOrdered[T cmp.Ordered](op token.Token, a, b T) boolean {
	switch op {
	case token.LSS:
		return a < b
	case token.LEQ:
		return a <= b
	case token.GTR:
		return a > b
	case token.GEQ:
		return a >= b
	}
	return (a == b) == (op == token.EQL)
}

// compare returns a op b for floats, signed integers and strings.
func (t *tracer) compare(op token.Token, a, b datum) datum {
	switch t.lastGap = math.NaN(); {
	case is[float](a) && is[float](b):
		t.lastGap = math.Abs(float64(a.(float) - b.(float)))
		return compareOrdered(op, a.(float), b.(float))
	case is[integer](a) && is[integer](b):
		t.lastGap = math.Abs(float64(a.(integer)) - float64(b.(integer)))
		return compareOrdered(op, a.(integer), b.(integer))
	case is[text](a):
		return compareOrdered(op, a.(text), require[text](b, "compares"))
	}
	toNode := func(v datum) tape.Node {
		if large, ok := v.(integer); ok { // rounding cannot bring it within the range of a symbol
			v = float(large)
		}
		return t.toNode(v)
	}
	return t.recordComparison(op, toNode(a), toNode(b))
}

// compareTyped returns a op b for operands of any comparable type.
func (t *tracer) compareTyped(op token.Token, a, b datum, of types.Type) datum {
	basic := toBasic(of)
	if basic != nil && isUnsigned(basic) && (is[integer](a) && a.(integer) < 0 || is[integer](b) && b.(integer) < 0) {
		return compareOrdered(op, uint64(require[integer](a, "compares")), uint64(require[integer](b, "compares")))
	} else if basic != nil && basic.Info()&types.IsOrdered != 0 {
		return t.compare(op, a, b)
	} else if op == token.NEQ {
		return t.negate(t.fromNode(t.recordEquality(a, b), booleanKind))
	}
	return t.fromNode(t.recordEquality(a, b), booleanKind)
}

func (t *tracer) recordEquality(a, b datum) tape.Node {
	if is[null](a) || is[optional](b) && !is[optional](a) {
		a, b = b, a
	}
	if is[null](b) {
		return t.toNode(t.isNil(a))
	} else if is[unknown](b) {
		rejectValue(b, "")
	}
	switch a := a.(type) {
	case optional:
		if !is[optional](b) {
			return t.and(a.isPresent, t.recordEquality(a.content, b))
		}
	case boolean:
		return t.selectBoolean(t.toNode(a), t.toNode(b), t.not(t.toNode(b)))
	case symbol, float, integer, text:
		return t.toNode(t.compare(token.EQL, a, b))
	case aggregate:
		isEqual := t.Trace.Const(1)
		for i, field := range b.(aggregate) {
			isEqual = t.and(isEqual, t.recordEquality(t.peek(a[i]), t.peek(field)))
		}
		return isEqual
	case boxed:
		if b, ok := b.(boxed); ok && a.checked == b.checked && types.Comparable(a.t) {
			if !types.Identical(a.t, b.t) {
				return t.Trace.Const(0)
			}
			return t.recordEquality(a.content, b.content)
		}
	case pointer:
		isUnique := func(c *cell) bool { return c.aliases == nil && !c.isReadOnly && !is[*indirection](c.content) }
		if b, ok := b.(pointer); ok && (a == b || isUnique(a.target) && isUnique(b.target)) {
			return t.toNode(boolean(a == b))
		}
	case complexNumber, *opaqueError:
		return t.toNode(boolean(a == b))
	case *native:
		if b, ok := b.(*native); ok {
			return t.toNode(boolean(a.value.Equal(b.value)))
		}
	}
	rejectValue(a, "compares references or interfaces with")
	return 0
}

// convert converts v from one type to another, to which it is assignable or convertible.
func (t *tracer) convert(v datum, from, to types.Type) datum {
	if from == to || is[null](v) && from == types.Typ[types.UntypedNil] {
		return v
	} else if types.IsInterface(to) {
		if types.IsInterface(from) {
			return v
		}
		return boxed{v, types.Default(from), t.frame.Checked}
	}
	source, target := toBasic(from), toBasic(to)
	switch {
	case source != nil && target != nil && source.Kind() == target.Kind():
		return v
	case source != nil && target != nil && source.Info()&(types.IsInteger|types.IsFloat) != 0 && target.Info()&(types.IsInteger|types.IsFloat) != 0:
		return t.convertNumber(v, source, target)
	case source != nil || target != nil:
		return t.convertByReflection(v, from, to)
	}
	if _, isSlice := from.Underlying().(*types.Slice); !isSlice {
		return v
	}
	array, isArray := pointee(to).Underlying().(*types.Array)
	if !isArray {
		return v
	}
	cells := t.listElements(v)
	t.divertIf(boolean(len(cells) < int(array.Len())))
	view := aggregate(cells[:array.Len():array.Len()])
	if isPointer(to) {
		return pointer{&cell{content: view, birth: t.clock}}
	}
	return t.copyValue(view)
}

func (t *tracer) convertNumber(v datum, from, to *types.Basic) datum {
	isToInteger := to.Info()&types.IsInteger != 0
	switch x := v.(type) {
	case integer:
		if isToInteger {
			return wrapInteger(x, to)
		} else if to.Kind() == types.Float64 && x >= 0 {
			return float(x)
		}
		return t.convertByReflection(v, from, to)
	case float:
		return t.convertByReflection(v, from, to)
	}
	switch {
	case to.Kind() == types.Float64:
		return t.fromNode(t.toNode(v), floatKind)
	case !isToInteger:
		rejectValue(v, "converts to "+to.Name())
	case from.Info()&types.IsFloat != 0:
		t.guardRounding(v)
		v = t.truncate(v)
	}
	return t.toInteger(v, to)
}

func isPointer(of types.Type) bool { _, ok := of.Underlying().(*types.Pointer); return ok }

// pointee returns the element type of a pointer type, and any other type unchanged.
func pointee(of types.Type) types.Type {
	if p, ok := of.Underlying().(*types.Pointer); ok {
		return p.Elem()
	}
	return of
}
