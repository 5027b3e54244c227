package value

import (
	"reflect"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/num"
)

// FromGo returns the script value for a Go value: any number is a float64, a slice of numbers a vector, a gonum
// matrix or equal rows a *mat.Dense, any other slice a List, and a nil pointer nil. Other values stay as they are.
// It copies only to convert.
func FromGo(v any) any {
	switch v := v.(type) {
	case nil, float64, bool, string, []float64, []bool, List, *Symbol:
		return v
	case Nothing:
		return nil
	case Array:
		return v.Value()
	}
	r := reflect.ValueOf(v)
	if r.Kind() == reflect.Pointer && r.IsNil() {
		return nil
	}
	switch v := v.(type) {
	case mat.Vector:
		return mat.Col(nil, 0, v)
	case mat.Matrix:
		return num.AsDense(v)
	}
	switch {
	case r.CanInt():
		return float64(r.Int())
	case r.CanUint():
		return float64(r.Uint())
	case r.CanFloat():
		return r.Float()
	case r.Kind() == reflect.Bool:
		return r.Bool()
	case r.Kind() == reflect.String:
		return r.String()
	case r.Kind() == reflect.Slice || r.Kind() == reflect.Array:
		items := make([]any, r.Len())
		for i := range items {
			items[i] = FromGo(r.Index(i).Interface())
		}
		if len(items) == 0 && r.Type().Elem().Kind() == reflect.String {
			return List{}
		}
		if packed, err := Bracket(items); err == nil {
			return packed
		}
		return List(items)
	}
	return v
}

// Clone deep-copies a vector, a mask, a matrix or a list, which the receiver could mutate. It returns other values as they are.
func Clone(v any) any {
	switch v := v.(type) {
	case []float64:
		return slices.Clone(v)
	case []bool:
		return slices.Clone(v)
	case *mat.Dense:
		if !v.IsEmpty() {
			return mat.DenseCopyOf(v)
		}
	case List:
		list := make(List, len(v))
		for i, item := range v {
			list[i] = Clone(item)
		}
		return list
	}
	return v
}
