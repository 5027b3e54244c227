package golang

import (
	"fmt"
	"math"
	"reflect"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/runtime/internal/golang/library"
	"github.com/wellposed/wellposed/runtime/internal/golang/machine"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/report"
	"github.com/wellposed/wellposed/stdlib/value"
)

// toGo converts script value v to Go type t. The result may share storage with v.
func toGo(v any, t reflect.Type) (reflect.Value, error) {
	if null, ok := v.(typedNil); ok && (null.goType() == t || t.Kind() == reflect.Interface) {
		return reflect.Zero(t), nil
	} else if closure, ok := v.(*Closure); ok && closure.f.Type() == t {
		return closure.f, nil
	}
	if numbers, ok := v.([]float64); ok && cap(numbers) > len(numbers) { // the spare capacity may belong to another value
		v = slices.Clip(numbers)
	}
	source := reflect.ValueOf(v)
	if source.IsValid() && source.Type().AssignableTo(t) {
		return source.Convert(t), nil
	}
	result := reflect.New(t).Elem()
	a, numeric := value.ArrayOf(v)
	numeric = numeric && a.Trace == nil
	switch list, isList := v.(value.List); {
	case (t.Kind() == reflect.Bool || t.Kind() == reflect.String) && source.Kind() == t.Kind():
		return source.Convert(t), nil
	case numeric && !a.IsBoolean && a.Len() == 1 && a.Rank < 2 && (result.CanFloat() || result.CanInt() || result.CanUint() || result.CanComplex()):
		return result, setNumber(result, a.Numbers[0])
	case numeric && a.Rank == 1 && a.Len() > 0 && reflect.TypeFor[*mat.VecDense]().AssignableTo(t):
		return reflect.ValueOf(mat.NewVecDense(a.Len(), a.Numbers)).Convert(t), nil
	case numeric && a.Rank == 2 && reflect.TypeFor[*mat.SymDense]().AssignableTo(t):
		symmetric, err := num.Symmetrize(v.(*mat.Dense))
		return reflect.ValueOf(symmetric).Convert(t), err
	case t.Kind() != reflect.Slice && t.Kind() != reflect.Array:
	case isList:
		return fillSequence(result, len(list), func(i int) any { return list[i] })
	case numeric && a.Rank == 2:
		return fillSequence(result, a.Rows, func(i int) any { return a.Numbers[i*a.Cols : (i+1)*a.Cols : (i+1)*a.Cols] })
	case numeric && a.Rank == 1:
		return fillSequence(result, a.Len(), a.Element)
	}
	return result, fmt.Errorf("must be %s, not %s", describeType(t), value.Kind(v))
}

func fillSequence(result reflect.Value, n int, item func(i int) any) (reflect.Value, error) {
	if result.Kind() == reflect.Slice {
		result.Set(reflect.MakeSlice(result.Type(), n, n))
	} else if n != result.Len() {
		return result, fmt.Errorf("must have %s, not %d", report.FormatCount(result.Len(), "element"), n)
	}
	for i := range n {
		element, err := toGo(item(i), result.Type().Elem())
		if err != nil {
			return result, fmt.Errorf("has an element at index %d that %w", i, err)
		}
		result.Index(i).Set(element)
	}
	return result, nil
}

func setNumber(result reflect.Value, x float64) error {
	isInteger := x == math.Trunc(x)
	switch {
	case result.CanFloat():
		result.SetFloat(x)
	case result.CanComplex():
		result.SetComplex(complex(x, 0))
	case result.CanInt() && isInteger && math.Abs(x) < 1<<63 && !result.OverflowInt(int64(x)):
		result.SetInt(int64(x))
	case result.CanUint() && isInteger && x >= 0 && x < 1<<64 && !result.OverflowUint(uint64(x)):
		result.SetUint(uint64(x))
	default:
		return fmt.Errorf("is %s; expected an integer in the range of Go's %s", report.FormatDigits(x, -1), result.Kind())
	}
	return nil
}

func describeType(t reflect.Type) string {
	switch zero := reflect.Zero(t); {
	case zero.CanFloat() || zero.CanInt() || zero.CanUint():
		return "a number"
	case t == reflect.TypeFor[[]float64]():
		return "a vector"
	case t == reflect.TypeFor[*mat.Dense]():
		return "a matrix"
	case t.Kind() == reflect.Struct && t.Name() == "":
		return "a struct of its own type"
	}
	return "a Go " + t.String()
}

// toScript converts a Go value to a script value that shares no mutable storage with it.
func (r *runner) toScript(v reflect.Value, variadic bool) any {
	for v.Kind() == reflect.Interface && !v.IsNil() {
		v = v.Elem()
	}
	switch v.Kind() {
	case reflect.Interface, reflect.Pointer, reflect.Func:
		if v.IsNil() {
			return newTypedNil(v.Type())
		}
	}
	if box, ok := v.Interface().(machine.Box); ok {
		return r.toScript(reflect.ValueOf(box.Value), false)
	} else if _, ok := v.Interface().(machine.ErrorBox); ok {
		return fmt.Errorf("%v", v) // so that printing the error runs no script code
	}
	switch {
	case v.Kind() == reflect.Func:
		return &Closure{runner: r, f: reflect.ValueOf(v.Interface()), variadic: variadic}
	case v.Kind() == reflect.Slice && (v.Type().Elem().Kind() == reflect.Func || v.Type().Elem().Kind() == reflect.Interface) && r.listDepth < maxListDepth:
		items := make([]any, v.Len())
		r.listDepth++
		for i := range items {
			items[i] = r.toScript(v.Index(i), false)
		}
		r.listDepth--
		if packed, err := value.Bracket(items); err == nil {
			return packed
		}
	}
	if r.listDepth == maxListDepth {
		return "..."
	}
	if numbers, ok := v.Interface().([]float64); ok && numbers == nil {
		return []float64{}
	}
	if machine.CheckAcyclic(v.Interface(), true) != nil {
		return cyclicValue{}
	}
	copied := library.DeepCopy(v)
	if m, ok := reflect.TypeAssert[mat.Matrix](copied.Addr()); ok { // after var m mat.Dense
		copied = reflect.ValueOf(m)
	}
	if m, ok := reflect.TypeAssert[interface {
		mat.Matrix
		IsEmpty() bool
	}](copied); ok && m.IsEmpty() {
		return &mat.Dense{}
	}
	if script := value.FromGo(copied.Interface()); script != nil {
		return script
	}
	return newTypedNil(v.Type())
}

// cyclicValue is the script value of a Go value that contains itself, which the scripting language cannot traverse.
type cyclicValue struct{}

func (cyclicValue) KindName() string { return "a Go value that contains itself" }
func (v cyclicValue) String() string { return v.KindName() }

// maxListDepth bounds the conversion of nested lists, which may be cyclic.
const maxListDepth = 8
