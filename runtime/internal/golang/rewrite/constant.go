package rewrite

import (
	"fmt"
	"go/constant"
	"go/types"
	"math"
	"reflect"
	"strconv"

	"github.com/wellposed/wellposed/runtime/internal/golang/machine"
)

// lowerConstant returns a typed, rounded constant. A compiled helper supplies those that yaegi evaluates incorrectly.
func (r *rewriter) lowerConstant(exact constant.Value, t types.Type) string {
	value := RoundConstant(exact, r.Erase(t))
	switch {
	case value.Type().PkgPath() != "" || value.CanComplex() || value.CanUint() && value.Uint() > math.MaxInt64:
		return r.emitHelperValue(t, func(*machine.Machine, []reflect.Value) reflect.Value { return value })
	case value.CanFloat():
		return fmt.Sprintf("%s(%s)", value.Kind(), strconv.FormatFloat(value.Float(), 'e', -1, 64))
	case value.Kind() == reflect.String:
		return fmt.Sprintf("string(%q)", value)
	}
	return fmt.Sprintf("%s(%v)", value.Kind(), value)
}

// RoundConstant rounds an exact constant to type t.
func RoundConstant(exact constant.Value, t reflect.Type) reflect.Value {
	round := func(part constant.Value, bits int) float64 {
		x, _ := constant.Float64Val(part)
		if bits == 32 {
			narrow, _ := constant.Float32Val(part)
			x = float64(narrow)
		}
		if x == 0 {
			return 0 // a constant is never -0
		}
		return x
	}
	value := reflect.New(t).Elem()
	switch {
	case t.Kind() == reflect.Bool:
		value.SetBool(constant.BoolVal(exact))
	case t.Kind() == reflect.String:
		value.SetString(constant.StringVal(exact))
	case value.CanFloat():
		value.SetFloat(round(constant.Real(exact), t.Bits()))
	case value.CanComplex():
		value.SetComplex(complex(round(constant.Real(exact), t.Bits()/2), round(constant.Imag(exact), t.Bits()/2)))
	case value.CanInt():
		integer, _ := constant.Int64Val(constant.ToInt(exact))
		value.SetInt(integer)
	default:
		integer, _ := constant.Uint64Val(constant.ToInt(exact))
		value.SetUint(integer)
	}
	return value
}
