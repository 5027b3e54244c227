package value

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/wellposed/wellposed/stdlib/tape"
)

// ErrNaNComparison fails a model's evaluation, in which a comparison with NaN would select an arbitrary branch.
var ErrNaNComparison = errors.New("comparison with NaN")

// Compare applies one of == != < <= > >=. A comparison with NaN is false, or true for !=; if strict, it is an error.
func Compare(operator string, a, b any, strict bool) (any, error) {
	if operator == ">" || operator == ">=" {
		a, b = b, a
	}
	op := tape.Equal
	switch operator {
	case "<", ">":
		op = tape.Less
	case "<=", ">=":
		op = tape.LessEqual
	}
	result, err := compare(op, a, b, strict)
	if err == nil && operator == "!=" {
		return Not(result)
	}
	return result, err
}

func compare(op tape.Op, a, b any, strict bool) (_ any, err error) {
	x, xIsNumber := a.(float64)
	if y, yIsNumber := b.(float64); xIsNumber && yIsNumber && !math.IsNaN(x) && !math.IsNaN(y) {
		return x < y && op != tape.Equal || x == y && op != tape.Less, nil
	}
	if symbol, ok := applyToSymbols(op, true, a, b); ok {
		return symbol, nil
	}
	if isSubset(a) || isSubset(b) {
		return applyToSubsets([]any{a, b}, func(padded []any) (any, error) { return compare(op, padded[0], padded[1], strict) })
	}
	var result Array
	if isText(a) || isText(b) {
		result, err = compareTexts(op, a, b)
	} else {
		result, err = applyToArrays(op, []any{a, b})
	}
	if err != nil {
		return nil, err
	}
	for i, x := range result.Numbers {
		if math.IsNaN(x) && strict {
			return nil, ErrNaNComparison
		}
		result.Numbers[i] = boolToFloat(x == 1)
	}
	result.IsBoolean = true
	return result.Value(), nil
}

func isBoolean(v any) bool {
	switch v := v.(type) {
	case bool, []bool, *MatrixMask:
		return true
	case *Symbol:
		return v.IsBoolean
	case *Array:
		return v.IsBoolean
	case *Subset:
		return isBoolean(v.Padded)
	}
	return false
}

// CheckBoolean returns an error unless v is a boolean or a mask.
func CheckBoolean(v any) error {
	if !isBoolean(v) {
		return fmt.Errorf("expected true or false, not %s; compare it, as in x != 0", Kind(v))
	}
	return nil
}

// Not negates a boolean or a mask.
func Not(v any) (any, error) {
	if isTrue, ok := v.(bool); ok {
		return !isTrue, nil
	}
	return Select(v, false, true)
}

// Select returns a where condition is true and b elsewhere, element by element.
func Select(condition, a, b any) (any, error) {
	if err := CheckBoolean(condition); err != nil {
		return nil, err
	}
	resultIsBoolean := isBoolean(a) && isBoolean(b)
	if symbol, ok := applyToSymbols(tape.Select, resultIsBoolean, condition, a, b); ok {
		return symbol, nil
	}
	operands := []any{condition, a, b}
	if slices.ContainsFunc(operands, isSubset) {
		return applyToSubsets(operands, func(padded []any) (any, error) { return Select(padded[0], padded[1], padded[2]) })
	}
	result, err := applyToArrays(tape.Select, operands)
	if err != nil {
		return nil, err
	}
	result.IsBoolean = resultIsBoolean
	return result.Value(), nil
}
