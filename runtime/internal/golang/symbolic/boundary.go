package symbolic

import (
	"go/types"
	"math"
	"reflect"
	"runtime"
	"strings"

	"github.com/wellposed/wellposed/runtime/internal/golang/machine"
	"github.com/wellposed/wellposed/runtime/internal/golang/rewrite"
	"github.com/wellposed/wellposed/stdlib/tape"
)

// imported is a value of the interpreter, as the content of a cell that has not been read yet.
type imported struct {
	value      reflect.Value
	t          types.Type
	checked    *rewrite.Checked
	isReadOnly bool
}

// newImportedCell returns a cell that is older than every path.
func newImportedCell(v imported) *cell { return &cell{content: v, isReadOnly: v.isReadOnly} }

// importValue converts the top level of an interpreter's value. Its cells are converted when they are read.
func (t *tracer) importValue(from imported) datum {
	v := from.value
	newPart := func(part reflect.Value, of types.Type) *cell {
		return newImportedCell(imported{part, of, from.checked, from.isReadOnly})
	}
	switch {
	case v.CanFloat():
		if bits := math.Float64bits(v.Float()); bits>>32<<32 == argumentTag {
			return symbol{tape.Node(bits & math.MaxUint32), floatKind}
		} else if !types.IsInterface(from.t) {
			return float(v.Float())
		}
	case v.Kind() == reflect.Interface || v.Kind() == reflect.Pointer || v.Kind() == reflect.Slice || v.Kind() == reflect.Map || v.Kind() == reflect.Func:
		if v.IsNil() && (v.Kind() == reflect.Interface || !types.IsInterface(from.t)) {
			return null{}
		}
	}
	switch of := from.t.Underlying().(type) {
	case *types.Basic:
		return importBasic(v)
	case *types.Interface:
		return t.importInterface(from)
	case *types.Signature:
		return t.importFuncValue(v, of, from.checked)
	case *types.Pointer:
		if _, isStruct := of.Elem().Underlying().(*types.Struct); !isStruct || !t.isCompiled(from.checked, of.Elem()) {
			return pointer{newPart(v.Elem(), of.Elem())}
		}
	case *types.Map:
		m := &mapping{entries: map[datum]*cell{}, isReadOnly: from.isReadOnly}
		for key, element := range v.Seq2() {
			m.ensureEntry(t, t.peek(newPart(key, of.Key()))).content = newPart(element, of.Elem()).content
		}
		return m
	case *types.Struct:
		if t.isCompiled(from.checked, from.t) {
			break
		}
		addressable, fields := reflect.New(v.Type()).Elem(), make(aggregate, of.NumFields())
		addressable.Set(v)
		for i := range fields { // a field that refers back to its struct has a placeholder type
			fieldType := of.Field(i).Type()
			fields[i] = newPart(reflect.NewAt(t.erase(from.checked, fieldType), addressable.Field(i).Addr().UnsafePointer()).Elem(), fieldType)
		}
		return fields
	case interface{ Elem() types.Type }:
		cells := t.newCells(v.Len(), func(i int) datum { return imported{v.Index(i), of.Elem(), from.checked, from.isReadOnly} })
		for _, c := range cells {
			c.birth, c.isReadOnly = 0, from.isReadOnly
		}
		if v.Kind() == reflect.Array {
			return aggregate(cells)
		}
		return slice(cells)
	}
	return &native{v}
}

func importBasic(v reflect.Value) datum {
	switch {
	case v.CanInt():
		return integer(v.Int())
	case v.CanUint():
		return integer(v.Uint())
	case v.CanComplex():
		return complexNumber(v.Complex())
	case v.Kind() == reflect.Bool:
		return boolean(v.Bool())
	}
	return text(v.String())
}

func (t *tracer) importInterface(from imported) datum {
	v := reflect.ValueOf(from.value.Interface())
	if box, ok := machine.Unbox(v.Interface()); ok {
		source := box.Class.Source.(rewrite.TypeSource)
		return boxed{t.importValue(imported{reflect.ValueOf(box.Value), source.Type, source.Checked, from.isReadOnly}), source.Type, source.Checked}
	}
	if v.Type().PkgPath() == "" && v.Type().Name() != "" { // a predeclared type
		of := types.Universe.Lookup(v.Type().Name()).Type()
		return boxed{t.importValue(imported{v, of, from.checked, true}), of, from.checked}
	}
	return &native{v}
}

func (t *tracer) importFuncValue(f reflect.Value, signature *types.Signature, checked *rewrite.Checked) datum {
	if record := t.Machine.FindFuncRecord(f); record != nil {
		return t.importFunc(record)
	}
	if name := runtime.FuncForPC(f.Pointer()).Name(); strings.HasPrefix(name, "math.") {
		return t.newLibraryFunc("math", name, signature, checked, func() reflect.Value { return f })
	}
	return unknown("it calls a compiled func through a variable")
}

// exportValue converts a value without symbols to the interpreter's type.
func (t *tracer) exportValue(v datum, to reflect.Type) reflect.Value {
	result := reflect.New(to).Elem()
	switch v := v.(type) {
	case null:
	case float:
		result.SetFloat(float64(v))
	case integer, boolean, text, complexNumber:
		result.Set(reflect.ValueOf(v).Convert(to))
	case *native:
		result.Set(v.value)
	case boxed:
		result.Set(t.exportValue(v.content, t.erase(v.checked, v.t)))
	case slice:
		result.Set(reflect.MakeSlice(to, len(v), len(v)))
		for i, c := range v {
			result.Index(i).Set(t.exportValue(t.peek(c), to.Elem()))
		}
	case aggregate:
		getPart := result.Index
		if to.Kind() == reflect.Struct {
			getPart = result.Field
		}
		for i, c := range v {
			getPart(i).Set(t.exportValue(t.peek(c), getPart(i).Type()))
		}
	default:
		rejectValue(v, "passes to compiled code a func, a map, a pointer or")
	}
	return result
}

// convertByReflection converts a value without symbols.
func (t *tracer) convertByReflection(v datum, from, to types.Type) datum {
	checked := t.frame.Checked
	return t.importValue(imported{t.exportValue(v, t.erase(checked, from)).Convert(t.erase(checked, to)), to, checked, false})
}

// withEraser calls use while it holds the lock of the library, which erasure reads.
func withEraser[T any](t *tracer, checked *rewrite.Checked, use func(*rewrite.Eraser) T) T {
	t.LibraryLock.Lock()
	defer t.LibraryLock.Unlock()
	if t.erasers[checked] == nil {
		t.erasers[checked] = rewrite.NewEraser(checked.Library)
	}
	return use(t.erasers[checked])
}

func (t *tracer) erase(checked *rewrite.Checked, of types.Type) reflect.Type {
	return withEraser(t, checked, func(e *rewrite.Eraser) reflect.Type { return e.Erase(of) })
}

func (t *tracer) isLossy(checked *rewrite.Checked, of types.Type) bool {
	return withEraser(t, checked, func(e *rewrite.Eraser) bool { return e.IsLossy(of) })
}

func (t *tracer) isCompiled(checked *rewrite.Checked, of types.Type) bool {
	return withEraser(t, checked, func(*rewrite.Eraser) bool {
		return !types.IsInterface(of) && checked.Library.CompiledType(types.Unalias(of)) != nil
	})
}

func (t *tracer) convertType(of reflect.Type) types.Type {
	return withEraser(t, t.frame.Checked, func(*rewrite.Eraser) types.Type { return t.frame.Library.ConvertType(of) })
}

// linkSymbol returns a func or a variable of an imported package.
func (t *tracer) linkSymbol(checked *rewrite.Checked, object types.Object) reflect.Value {
	return withEraser(t, checked, func(*rewrite.Eraser) reflect.Value { return checked.Library.LinkSymbol(object)(t.Machine) })
}
