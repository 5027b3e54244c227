package symbolic

import (
	"go/types"
	"math"
	"reflect"

	"github.com/wellposed/wellposed/runtime/internal/golang/rewrite"
	"github.com/wellposed/wellposed/stdlib/tape"
	"github.com/wellposed/wellposed/stdlib/value"
)

// datum is a Go value during symbolic execution. It is immutable, though the cells that it refers to are not.
type datum interface{ isDatum() }

// scalarKind is the kind of value that a node can stand for.
type scalarKind uint8

const (
	notScalar scalarKind = iota
	floatKind
	integerKind
	booleanKind
)

// maxInteger is the largest magnitude of an integer on the tape, which holds it as a float64.
const maxInteger = 1 << 52

type (
	float         float64 // a float32 is rounded
	integer       int64   // truncated to its type; a uint64 keeps its bits
	boolean       bool
	text          string
	complexNumber complex128
	// symbol is a scalar that depends on an input or a covariate.
	symbol struct {
		node tape.Node
		kind scalarKind
	}

	// null is the nil of any type.
	null struct{}
	// aggregate is a struct or an array. Assignment copies its cells' contents.
	aggregate []*cell
	slice     []*cell
	pointer   struct{ target *cell }
	// boxed is a non-nil interface value, whose dynamic type belongs to checked.
	boxed struct {
		content datum
		t       types.Type
		checked *rewrite.Checked
	}
	// native is a value of a compiled type, or an interface that holds one. It is never modified.
	native struct{ value reflect.Value }
	// matrix is a *mat.Dense with symbolic elements.
	matrix struct{ value.Array }
	// opaqueError is a non-nil error that is known only by its identity.
	opaqueError struct{ _ byte }

	// optional is content where isPresent is 1, and nil elsewhere.
	optional struct {
		isPresent tape.Node
		content   datum
	}
	// unknown is a value that a tape cannot represent. It may be copied, but any other use ends the trace with this reason.
	unknown Untraceable
)

// mapping is a non-nil map. A key that is not in the map may have a cell that holds absent.
type mapping struct {
	entries map[datum]*cell // by toMapKey
	keys    []datum
	birth   int
	// isReadOnly is true if the map belongs to a script variable or a closure.
	isReadOnly bool
}

type absent struct{}

func (float) isDatum()         {}
func (integer) isDatum()       {}
func (boolean) isDatum()       {}
func (text) isDatum()          {}
func (complexNumber) isDatum() {}
func (symbol) isDatum()        {}
func (absent) isDatum()        {}
func (null) isDatum()          {}
func (aggregate) isDatum()     {}
func (slice) isDatum()         {}
func (pointer) isDatum()       {}
func (boxed) isDatum()         {}
func (*native) isDatum()       {}
func (*matrix) isDatum()       {}
func (*opaqueError) isDatum()  {}
func (optional) isDatum()      {}
func (unknown) isDatum()       {}
func (*mapping) isDatum()      {}
func (*function) isDatum()     {}
func (*indirection) isDatum()  {}
func (imported) isDatum()      {}

func getKind(v datum) scalarKind {
	switch v := v.(type) {
	case float:
		return floatKind
	case integer:
		if -maxInteger <= v && v <= maxInteger {
			return integerKind
		}
	case boolean:
		return booleanKind
	case symbol:
		return v.kind
	}
	return notScalar
}

func is[T datum](v datum) bool { _, ok := v.(T); return ok }

// require returns v as a T, or ends the trace. use completes the reason "it ... a value that depends on an input".
func require[T datum](v datum, use string) T {
	concrete, ok := v.(T)
	if !ok {
		rejectValue(v, use)
	}
	return concrete
}

func rejectValue(v datum, use string) {
	if reason, ok := v.(unknown); ok {
		abortf("%s", reason)
	}
	abortf("it %s a value that depends on an input", use)
}

// isIdentical reports whether a and b are certainly the same value.
func isIdentical(a, b datum) bool {
	switch a := a.(type) {
	case float:
		b, ok := b.(float)
		return ok && math.Float64bits(float64(a)) == math.Float64bits(float64(b))
	case aggregate:
		b, ok := b.(aggregate)
		return ok && isSameRange(a, b)
	case slice:
		b, ok := b.(slice)
		return ok && isSameRange(a, b)
	case boxed:
		b, ok := b.(boxed)
		return ok && types.Identical(a.t, b.t) && isIdentical(a.content, b.content)
	case optional:
		b, ok := b.(optional)
		return ok && a.isPresent == b.isPresent && isIdentical(a.content, b.content)
	}
	return a == b
}

func isSameRange(a, b []*cell) bool {
	return len(a) == len(b) && cap(a) == cap(b) && (cap(a) == 0 || &a[:1][0] == &b[:1][0])
}

// toNode returns the node of a scalar.
func (t *tracer) toNode(v datum) tape.Node {
	switch v := v.(type) {
	case symbol:
		return v.node
	case float:
		return t.Trace.Const(float64(v))
	case integer:
		if getKind(v) != integerKind {
			abortf("it combines an input with an integer beyond 2^52")
		}
		return t.Trace.Const(float64(v))
	case boolean:
		if v {
			return t.Trace.Const(1)
		}
		return t.Trace.Const(0)
	}
	rejectValue(v, "computes with")
	return 0
}

// fromNode returns the scalar of a node, which is concrete if the node is a constant.
func (t *tracer) fromNode(n tape.Node, kind scalarKind) datum {
	switch x, isConstant := t.Trace.Value(n); {
	case !isConstant:
		return symbol{n, kind}
	case kind == integerKind:
		return integer(x)
	case kind == booleanKind:
		return boolean(x == 1)
	default:
		return float(x)
	}
}

// fromCallResult is fromNode for the result of a loop or a lookup. Floor shows the tape that an integer or a boolean is
// piecewise constant, so that comparing it is not taken for the guard of a singular point.
func (t *tracer) fromCallResult(n tape.Node, kind scalarKind) datum {
	if kind != floatKind {
		n = t.apply(tape.Floor, n)
		t.addProperties(n, neverNaN)
	}
	return t.fromNode(n, kind)
}

// newZero returns the zero value of a type.
func (t *tracer) newZero(of types.Type) datum {
	switch underlying := of.Underlying().(type) {
	case *types.Basic:
		switch info := underlying.Info(); {
		case info&types.IsFloat != 0:
			return float(0)
		case info&types.IsInteger != 0:
			return integer(0)
		case info&types.IsBoolean != 0:
			return boolean(false)
		case info&types.IsString != 0:
			return text("")
		case info&types.IsComplex != 0:
			return complexNumber(0)
		}
	case *types.Array:
		return aggregate(t.newZeroCells(int(underlying.Len()), underlying.Elem()))
	case *types.Struct:
		if t.isCompiled(t.frame.Checked, of) {
			abortf("it creates a %s", types.TypeString(of, (*types.Package).Name))
		}
		fields := make(aggregate, underlying.NumFields())
		for i := range fields {
			fields[i] = t.newCell(t.newZero(underlying.Field(i).Type()))
		}
		return fields
	}
	return null{}
}

func (t *tracer) newZeroCells(count int, element types.Type) []*cell {
	zero := t.newZero(element)
	return t.newCells(count, func(int) datum { return zero })
}
