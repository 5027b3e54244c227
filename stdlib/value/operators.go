package value

import (
	"fmt"
	"slices"

	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/tape"
)

// Apply applies an operation element by element, to numbers or symbols. A number or a vector of one is broadcast, and a
// boolean counts as 1 or 0.
func Apply(op tape.Op, operands ...any) (any, error) {
	if result, ok := applyToScalars(op, operands); ok {
		return result, nil
	}
	if slices.ContainsFunc(operands, isSubset) {
		return applyToSubsets(operands, func(padded []any) (any, error) { return Apply(op, padded...) })
	}
	result, err := applyToArrays(op, operands)
	if err != nil {
		return nil, err
	}
	return result.Value(), nil
}

// applyToScalars is the fast path of Apply for a script's loops and for tracing: it allocates no arrays.
func applyToScalars(op tape.Op, operands []any) (any, bool) {
	var numbers [3]float64
	var trace *Trace
	for i, operand := range operands {
		switch v := operand.(type) {
		case float64:
			numbers[i] = v
		case bool:
			numbers[i] = boolToFloat(v)
		case *Symbol:
			trace = v.Trace
		default:
			return nil, false
		}
	}
	if trace == nil {
		return op.Value(numbers[:len(operands)]...), true
	}
	var nodes [3]tape.Node
	for i, operand := range operands {
		if symbol, ok := operand.(*Symbol); ok {
			nodes[i] = symbol.Node
		} else {
			nodes[i] = trace.Const(numbers[i])
		}
	}
	return trace.Symbol(trace.Apply(op, nodes[:len(operands)]...), false), trace.Err() == nil
}

// applyToSymbols is applyToScalars for operands that include a symbol. isBoolean is the type of the result.
func applyToSymbols(op tape.Op, resultIsBoolean bool, operands ...any) (*Symbol, bool) {
	if !slices.ContainsFunc(operands, IsSymbolic) {
		return nil, false
	}
	result, ok := applyToScalars(op, operands)
	if !ok {
		return nil, false
	}
	symbol := result.(*Symbol)
	symbol.IsBoolean = resultIsBoolean
	return symbol, true
}

func applyToArrays(op tape.Op, operands []any) (Array, error) {
	var storage [3]Array
	arrays, result := storage[:len(operands)], Array{Size: Size{0, 1, 1}}
	for i, operand := range operands {
		a, ok := ArrayOf(operand)
		switch {
		case !ok:
			return result, fmt.Errorf("expected a number, a vector or a matrix, not %s", Kind(operand))
		case a.IsBroadcast() && a.Rank <= result.Rank:
		case result.IsBroadcast():
			result.Size = a.Size
		case a.Size != result.Size:
			return result, fmt.Errorf("the sizes differ: %s and %s", result.describeKind(), a.describeKind())
		}
		if arrays[i] = a; a.Trace != nil {
			result.Trace = a.Trace
		}
	}
	if result.Trace == nil {
		result.Numbers = make([]float64, result.Len())
		if result.Len() > 0 {
			op.Run(result.Numbers, storage[0].Numbers, storage[1].Numbers, storage[2].Numbers)
		}
		return result, nil
	}
	var columns [3][]tape.Node
	for i, a := range arrays {
		columns[i] = a.ToNodes(result.Trace)
	}
	result.Nodes = make([]tape.Node, result.Len())
	for index := range result.Nodes {
		var nodes [3]tape.Node
		for i, column := range columns[:len(arrays)] {
			nodes[i] = column[min(index, len(column)-1)]
		}
		result.Nodes[index] = result.Trace.Apply(op, nodes[:len(arrays)]...)
	}
	return result, result.Trace.Err()
}

// LookupOperator returns the function for one of + - * / ^, or nil.
func LookupOperator(operator string) func(a, b any) (any, error) {
	bind := func(op tape.Op) func(a, b any) (any, error) {
		return func(a, b any) (any, error) { return Apply(op, a, b) }
	}
	switch operator {
	case "+":
		return add
	case "-":
		return bind(tape.Sub)
	case "*":
		return multiply
	case "/":
		return bind(tape.Div)
	case "^":
		return bind(tape.Pow)
	}
	return nil
}

func add(a, b any) (any, error) {
	if isText(a) || isText(b) {
		a, b = unwrapSingleton(a), unwrapSingleton(b)
	}
	left, leftIsText := a.(string)
	right, rightIsText := b.(string)
	switch {
	case leftIsText && rightIsText:
		return left + right, num.CheckSize(len(left) + len(right))
	case leftIsText || rightIsText:
		return nil, fmt.Errorf("cannot add %s and %s; text(x) makes a string of a value", Kind(a), Kind(b))
	}
	return Apply(tape.Add, a, b)
}

func multiply(a, b any) (any, error) {
	if result, ok := applyToScalars(tape.Mul, []any{a, b}); ok {
		return result, nil
	}
	left, _ := ArrayOf(a)
	if right, _ := ArrayOf(b); left.Rank+right.Rank > 2 && !left.IsBroadcast() && !right.IsBroadcast() {
		return nil, fmt.Errorf("* between %s and %s is ambiguous: write dot(A, B) for the matrix product, or times(A, B) to multiply element by element", Kind(a), Kind(b))
	}
	return Apply(tape.Mul, a, b)
}
