package symbolic

import (
	"go/ast"
	"go/token"
	"go/types"
	"reflect"

	"github.com/wellposed/wellposed/stdlib/tape"
)

// prepareBuiltin is prepareCall for one of Go's predeclared funcs.
func (t *tracer) prepareBuiltin(name string, x *ast.CallExpr) func() []datum {
	of, expressions := t.frame.TypeOf(x), x.Args
	if len(expressions) > 0 && t.frame.Info.Types[expressions[0]].IsType() {
		expressions = expressions[1:]
	}
	arguments := t.evaluateOperands(expressions)
	return func() []datum {
		if name == "append" && !x.Ellipsis.IsValid() {
			arguments = []operand{arguments[0], {t.packVariadic(arguments[1:], of), of}}
		}
		if result := t.callBuiltin(name, arguments, of); result != nil {
			return []datum{result}
		}
		return nil
	}
}

// callBuiltin returns the result, which has type of, or nil if there is none.
func (t *tracer) callBuiltin(name string, arguments []operand, of types.Type) datum {
	switch name {
	case "new":
		if len(arguments) == 0 {
			return pointer{t.newCell(t.newZero(pointee(of)))}
		}
		return pointer{t.newCell(arguments[0].value)}
	case "make":
		sliceType, isSlice := of.Underlying().(*types.Slice)
		if !isSlice {
			return t.newMapping()
		}
		if !is[integer](arguments[0].value) || !is[integer](arguments[len(arguments)-1].value) {
			rejectValue(varyingLength, "")
		}
		length, capacity := arguments[0].value.(integer), arguments[len(arguments)-1].value.(integer)
		t.divertIf(boolean(length < 0 || capacity < length))
		return slice(t.newZeroCells(int(capacity), sliceType.Elem())[:length])
	case "len", "cap":
		return t.getLength(arguments[0], name == "cap")
	case "min", "max":
		return t.findExtremum(name == "min", arguments, of)
	case "append":
		return t.appendElements(arguments[0].value, t.loadElements(arguments[1].value), of)
	case "copy":
		targets, values := t.listElements(arguments[0].value), t.loadElements(arguments[1].value)
		for i := range min(len(targets), len(values)) {
			t.store(targets[i], values[i])
		}
		return integer(min(len(targets), len(values)))
	case "clear":
		if sliceType, isSlice := arguments[0].t.Underlying().(*types.Slice); isSlice {
			for _, c := range t.listElements(arguments[0].value) {
				t.store(c, t.newZero(sliceType.Elem()))
			}
			return nil
		}
		for _, key := range t.listKeys(arguments[0].value) {
			t.storeEntry(arguments[0].value, key, absent{})
		}
	case "delete":
		if t.findEntry(arguments[0].value, arguments[1].value) != nil {
			t.storeEntry(arguments[0].value, arguments[1].value, absent{})
		}
	case "complex":
		return complexNumber(complex(require[float](arguments[0].value, "makes a complex number of"), require[float](arguments[1].value, "makes a complex number of")))
	case "real":
		return float(real(require[complexNumber](arguments[0].value, "computes with")))
	case "imag":
		return float(imag(require[complexNumber](arguments[0].value, "computes with")))
	case "panic":
		t.divertIf(boolean(true))
	case "recover": // a path that panics is diverted
		return null{}
	default:
		abortf("it calls %s", name)
	}
	return nil
}

func (t *tracer) getLength(o operand, isCapacity bool) datum {
	switch underlying := pointee(o.t).Underlying().(type) {
	case *types.Array:
		return integer(underlying.Len())
	case *types.Basic:
		return integer(len(require[text](o.value, "takes the length of")))
	case *types.Map:
		return integer(len(t.listKeys(o.value)))
	}
	if isCapacity {
		return integer(cap(t.listElements(o.value)))
	}
	return integer(len(t.listElements(o.value)))
}

func (t *tracer) findExtremum(isMin bool, arguments []operand, of types.Type) datum {
	op, comparison := tape.Max, token.GTR
	if isMin {
		op, comparison = tape.Min, token.LSS
	}
	best := arguments[0].value
	for _, o := range arguments[1:] {
		switch v := o.value; {
		case is[symbol](best) || is[symbol](v):
			best = t.fromNode(t.toNode(t.compute(op, best, v)), getKind(best))
		case is[float](best) && is[float](v) && isMin:
			best = min(best.(float), v.(float))
		case is[float](best) && is[float](v):
			best = max(best.(float), v.(float))
		case t.compareTyped(comparison, v, best, of) == boolean(true):
			best = v
		}
	}
	return best
}

// loadElements returns the elements of a slice, or the bytes of a string.
func (t *tracer) loadElements(v datum) (values []datum) {
	if s, ok := v.(text); ok {
		for _, b := range []byte(s) {
			values = append(values, integer(b))
		}
		return values
	}
	for _, c := range t.listElements(v) {
		values = append(values, t.load(c))
	}
	return values
}

func (t *tracer) appendElements(base datum, values []datum, of types.Type) datum {
	if len(values) == 0 {
		return base
	}
	cells := t.listElements(base)
	length := len(cells) + len(values)
	if length > cap(cells) {
		// Take the capacity from the runtime's own growth rule, which decides whether later appends share storage.
		grown := reflect.New(t.erase(t.frame.Checked, of)).Elem()
		grown.Set(reflect.MakeSlice(grown.Type(), len(cells), cap(cells)))
		grown.Grow(len(values))
		old, zero := cells, t.newZero(of.Underlying().(*types.Slice).Elem())
		cells = t.newCells(grown.Cap(), func(i int) datum {
			if i < len(old) {
				return t.peek(old[i])
			}
			return zero
		})
	}
	for i, v := range values {
		t.store(cells[:length][length-len(values)+i], v)
	}
	return slice(cells[:length])
}
