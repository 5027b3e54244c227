package stdlib

import (
	"math"
	"slices"

	"github.com/wellposed/wellposed/stdlib/report"
	"github.com/wellposed/wellposed/stdlib/tape"
	"github.com/wellposed/wellposed/stdlib/value"
)

func vectorBuiltins() []*value.Builtin {
	return []*value.Builtin{
		declarePure("round(x, digits=0)", "x rounded to digits decimal places, element by element. A half is rounded away from 0, "+
			"and digits may be negative.", "round([2.5, -0.4])\nround(1234.567, digits=-2)", roundToDigits),
		declarePure("cumsum(x)", "The running sums of a vector.", "cumsum([1, 2, 3])", computeRunningSums),
		declarePure("diff(x)", "The differences x[i + 1] - x[i] of a vector, which are one fewer than its elements.", "diff([1, 4, 9])", computeDifferences),
		declarePure("interp(x, xs, ys)", "The linear interpolation of the points (xs, ys) at each element of x. xs must not decrease, and a repeated "+
			"value makes a step. Beyond either end the result is that end's ys. In a model, any argument may depend on an input, and ode stops at each of xs.",
			"interp([1.5, 9], [1, 2, 4], [3, 5, 0])", interpolate),
		declareArgExtremum("argmin", "least", false),
		declareArgExtremum("argmax", "greatest", true),
		declarePure("reshape(x, rows, columns=)", "The elements of x, in row-major order, as a matrix of that size, or as a vector if columns is omitted.",
			"reshape(1..6, 2, 3)", reshape),
		declarePure("logsumexp(x)", "log(sum(exp(x))), without overflow or underflow.", "logsumexp([-1000, -1000])", computeLogSumExp),
	}
}

// formula applies operations to script values, numeric or symbolic, and keeps the first error.
type formula struct{ err error }

func (f *formula) apply(op tape.Op, operands ...any) (result any) {
	if f.err == nil {
		result, f.err = value.Apply(op, operands...)
	}
	return result
}

func (f *formula) reduce(op tape.Op, v any) (result any) {
	if a, _ := value.ArrayOf(v); f.err == nil {
		result, f.err = value.Reduce(op, a)
	}
	return result
}

// maxRoundingDigits is the largest power of 10 that is finite.
const maxRoundingDigits = 308

func roundToDigits(c *value.Call) (any, error) {
	x, digits := c.Any("x"), c.Integer("digits", -maxRoundingDigits)
	if _, ok := value.ArrayOf(value.Unpad(x)); !ok {
		c.RejectKind("x", "a number, a vector or a matrix")
	} else if digits > maxRoundingDigits {
		c.Reject("digits", "digits is %d; it must be at most %d", digits, maxRoundingDigits)
	}
	scale, unscale, factor := tape.Mul, tape.Div, math.Pow10(max(digits, -digits))
	if digits < 0 { // a negative power of 10 is not exact
		scale, unscale = unscale, scale
	}
	var f formula
	magnitude := f.apply(scale, f.apply(tape.Abs, x), factor)
	whole := f.apply(tape.Floor, magnitude)
	whole = f.apply(tape.Add, whole, f.apply(tape.LessEqual, 0.5, f.apply(tape.Sub, magnitude, whole)))
	rounded := f.apply(tape.Select, whole, f.apply(tape.Mul, f.apply(tape.Sign, x), f.apply(unscale, whole, factor)), 0.0) // never -0
	hasFraction := f.apply(tape.Less, magnitude, float64(1<<52))
	result := f.apply(tape.Select, hasFraction, rounded, x)
	return result, f.err
}

func computeRunningSums(c *value.Call) (value.Array, error) {
	a := unpackSymbolicVector(c, "x")
	a.Size, a.Numbers, a.Nodes = value.VectorOf(a.Len()), slices.Clone(a.Numbers), slices.Clone(a.Nodes)
	for i := 1; i < len(a.Numbers); i++ {
		a.Numbers[i] += a.Numbers[i-1]
	}
	for i := 1; i < len(a.Nodes); i++ {
		a.Nodes[i] = a.Trace.Apply(tape.Add, a.Nodes[i-1], a.Nodes[i])
	}
	return a, nil
}

func computeDifferences(c *value.Call) (any, error) {
	a := unpackSymbolicVector(c, "x")
	if a.Len() < 2 {
		return []float64{}, nil
	}
	later, err := value.Index(a.Value(), value.Slice{From: 1.0})
	if err != nil {
		return nil, err
	}
	earlier, err := value.Index(a.Value(), value.Slice{To: float64(a.Len() - 1)})
	if err != nil {
		return nil, err
	}
	return value.Apply(tape.Sub, later, earlier)
}

func declareArgExtremum(name, adjective string, isMaximum bool) *value.Builtin {
	return declarePure(name+"(x)", "The index of the "+adjective+" element of a vector: the first, if several are equal. A NaN is an error.",
		name+"([3, 1, 7, 1])", func(c *value.Call) (any, error) {
			a := unpackSymbolicVector(c, "x")
			if a.Len() == 0 {
				c.Reject("x", "x is empty")
			} else if i := slices.IndexFunc(a.Numbers, math.IsNaN); i >= 0 {
				c.Reject("x", "x contains NaN at index %d; select the others with x[not isnan(x)]", i)
			}
			switch {
			case a.Trace != nil:
				return traceArgExtremum(a, isMaximum), a.Trace.Err()
			case isMaximum:
				return float64(slices.Index(a.Numbers, slices.Max(a.Numbers))), nil
			}
			return float64(slices.Index(a.Numbers, slices.Min(a.Numbers))), nil
		})
}

func traceArgExtremum(a value.Array, isMaximum bool) *value.Symbol {
	t := a.Trace
	best, index := a.Nodes[0], t.Const(0)
	for i := 1; i < a.Len(); i++ {
		op, isBetter := tape.Min, t.Apply(tape.Less, a.Nodes[i], best)
		if isMaximum {
			op, isBetter = tape.Max, t.Apply(tape.Less, best, a.Nodes[i])
		}
		best, index = t.Apply(op, best, a.Nodes[i]), t.Apply(tape.Select, isBetter, t.Const(float64(i)), index)
	}
	return t.Symbol(index, false)
}

func reshape(c *value.Call) (value.Array, error) {
	a, size := c.Array("x"), value.VectorOf(c.Count("rows"))
	if c.Has("columns") {
		size.Rank, size.Cols = 2, c.Count("columns")
	}
	if a.Len()%size.Cols != 0 || a.Len()/size.Cols != size.Rows {
		c.Reject("x", "x has %s, which do not fill %d rows of %d", report.FormatCount(a.Len(), "element"), size.Rows, size.Cols)
	}
	a.Size = size
	return a, nil
}

func computeLogSumExp(c *value.Call) (any, error) {
	a := unpackPaddedArray(c, "x", math.Inf(-1))
	if a.Len() == 0 {
		return math.Inf(-1), nil
	}
	var f formula
	shift := f.reduce(tape.Max, a.Value())
	shift = f.apply(tape.Min, f.apply(tape.Max, shift, -math.MaxFloat64), math.MaxFloat64) // avoids inf - inf
	sum := f.reduce(tape.Add, f.apply(tape.Exp, f.apply(tape.Sub, a.Value(), shift)))
	result := f.apply(tape.Add, shift, f.apply(tape.Log, sum))
	return result, f.err
}
