package rewrite

import (
	"errors"
	"fmt"
	"go/ast"
	"go/token"
	"go/types"
	"reflect"

	"github.com/wellposed/wellposed/runtime/internal/golang/machine"
)

// lowerBuiltin lowers a call of one of Go's predeclared funcs.
func (r *rewriter) lowerBuiltin(name string, x *ast.CallExpr) []string {
	t := r.typeOf(x)
	switch name {
	case "new":
		if r.Info.Types[x.Args[0]].IsType() {
			return []string{r.emitVariable(t, "&"+r.emitVariable(pointee(t), ""))}
		}
		return []string{r.emitVariable(t, "&"+r.emitVariable(pointee(t), r.lowerExpression(x.Args[0])))}
	case "make":
		sizes := r.lowerOperands(x.Args[1:])
		if r.recordPosition(x.Pos()); isMap(t) {
			return []string{r.makeMap(t)}
		}
		r.Erase(t) // rejects a channel type
		return []string{r.makeSlice(t, sizes[0], sizes[len(sizes)-1])}
	}
	arguments := r.lowerOperands(x.Args)
	switch name {
	case "len", "cap":
		if array, ok := pointee(arguments[0].t).Underlying().(*types.Array); ok {
			return []string{fmt.Sprintf("int(%d)", array.Len())}
		}
		return []string{r.emitVariable(intType, name+"("+arguments[0].text+")")}
	case "min", "max":
		return []string{r.emitMinMax(name == "min", t, arguments)}
	case "append":
		r.recordPosition(x.Pos())
		return []string{r.emitAppend(t, arguments, x.Ellipsis.IsValid())}
	case "copy":
		return []string{r.emitHelperValue(intType, func(_ *machine.Machine, in []reflect.Value) reflect.Value {
			return reflect.ValueOf(reflect.Copy(in[0], in[1]))
		}, arguments...)}
	case "complex", "real", "imag":
		return []string{r.emitComplexBuiltin(name, t, arguments)}
	case "recover":
		return r.emitCall(r.linkMachineFunc("recover", func(m *machine.Machine) any { return m.Recover }), nil, []types.Type{anyType})
	case "panic":
		cause := r.emitConversion(arguments[0], anyType)
		r.recordPosition(x.Pos())
		return r.emitCall(r.linkMachineFunc("panic", func(*machine.Machine) any { return machine.Panic }), []string{cause}, nil)
	case "delete":
		r.recordPosition(x.Pos())
		r.emitHelperStatement(func(_ *machine.Machine, in []reflect.Value) { in[0].SetMapIndex(in[1], reflect.Value{}) }, arguments[0], r.convertMapKey(arguments[0], arguments[1]))
	case "clear":
		r.emitHelperStatement(func(_ *machine.Machine, in []reflect.Value) { in[0].Clear() }, arguments[0])
	case "println":
		r.emitHelperStatement(func(m *machine.Machine, in []reflect.Value) {
			operands := in[0].Interface().([]any)
			if err := checkPrintable(operands...); err != nil {
				machine.Abort(err)
			}
			fmt.Fprintln(m.Env().Stdout, operands...)
		}, r.packVariadic(types.NewSlice(anyType), arguments))
	default:
		r.rejectf(x, concurrencyMessage)
	}
	return nil
}

func (r *rewriter) makeMap(t types.Type) string {
	erased := r.Erase(t)
	return r.emitHelperValue(t, func(*machine.Machine, []reflect.Value) reflect.Value { return reflect.MakeMap(erased) })
}

func (r *rewriter) makeSlice(t types.Type, length, capacity operand) string {
	erased := r.Erase(t)
	return r.emitHelperValue(t, func(_ *machine.Machine, in []reflect.Value) reflect.Value {
		length, capacity := int(in[0].Int()), int(in[1].Int())
		if length < 0 || capacity < length {
			panic(errors.New("runtime error: makeslice: len out of range"))
		}
		checkCapacity(capacity, erased)
		return reflect.MakeSlice(erased, length, capacity)
	}, operand{r.emitCast(length, intType), intType}, operand{r.emitCast(capacity, intType), intType})
}

func (r *rewriter) emitAppend(t types.Type, arguments []operand, hasEllipsis bool) string {
	element := t.Underlying().(*types.Slice).Elem()
	slice := operand{r.emitConversion(arguments[0], t), t}
	if len(arguments) == 2 && !hasEllipsis {
		return r.emitHelperValue(t, func(_ *machine.Machine, in []reflect.Value) reflect.Value {
			checkCapacity(in[0].Len()+1, in[0].Type())
			return reflect.Append(in[0], in[1])
		}, slice, operand{r.emitConversion(arguments[1], element), element})
	}
	appended := operand{t: types.NewSlice(element)}
	if hasEllipsis {
		appended.text = r.emitConversion(arguments[1], appended.t)
	} else {
		appended = r.packVariadic(appended.t, arguments[1:])
	}
	return r.emitHelperValue(t, func(_ *machine.Machine, in []reflect.Value) reflect.Value {
		checkCapacity(in[0].Len()+in[1].Len(), in[0].Type())
		return reflect.AppendSlice(in[0], in[1])
	}, slice, appended)
}

func (r *rewriter) emitMinMax(isMin bool, t types.Type, arguments []operand) string {
	best := r.copyToTemporary(operand{arguments[0].text, t})
	for _, o := range arguments[1:] {
		switch o = r.copyToTemporary(operand{o.text, t}); {
		case isBasicKind(t, types.IsFloat):
			best.text = r.emitHelperValue(t, func(_ *machine.Machine, in []reflect.Value) reflect.Value {
				if isMin {
					return reflect.ValueOf(min(in[0].Float(), in[1].Float())).Convert(in[0].Type())
				}
				return reflect.ValueOf(max(in[0].Float(), in[1].Float())).Convert(in[0].Type())
			}, best, o)
		default:
			r.emitf("if %s %s %s { %s = %[1]s }", o.text, map[bool]token.Token{true: token.LSS, false: token.GTR}[isMin], best.text, best.text)
		}
	}
	return best.text
}

func (r *rewriter) emitComplexBuiltin(name string, t types.Type, arguments []operand) string {
	erased := r.Erase(t)
	return r.emitHelperValue(t, func(_ *machine.Machine, in []reflect.Value) reflect.Value {
		switch name {
		case "real":
			return reflect.ValueOf(real(in[0].Complex())).Convert(erased)
		case "imag":
			return reflect.ValueOf(imag(in[0].Complex())).Convert(erased)
		}
		return reflect.ValueOf(complex(in[0].Float(), in[1].Float())).Convert(erased)
	}, arguments...)
}
