package golang

import (
	"fmt"
	"go/constant"
	"strconv"
)

func convertConstant(exact constant.Value) any {
	switch exact.Kind() {
	case constant.Bool:
		return constant.BoolVal(exact)
	case constant.String:
		return constant.StringVal(exact)
	}
	re, _ := constant.Float64Val(constant.Real(exact))
	if im, _ := constant.Float64Val(constant.Imag(exact)); im != 0 {
		return complex(re, im)
	}
	return re
}

// formatLiteral returns the source text of a typed constant's value.
func formatLiteral(exact constant.Value) string {
	if x, ok := convertConstant(exact).(float64); ok && exact.Kind() != constant.Int {
		return strconv.FormatFloat(x, 'g', -1, 64)
	} else if exact.Kind() == constant.Complex {
		return fmt.Sprint(convertConstant(exact))
	}
	return exact.ExactString()
}
