package stdlib

import (
	"errors"
	"fmt"
	"math"

	"github.com/wellposed/wellposed/stdlib/tape"
	"github.com/wellposed/wellposed/stdlib/value"
)

func mathBuiltins() []*value.Builtin {
	return []*value.Builtin{
		declareElementwise(tape.Sin, "x", "The sine of an angle in radians", "pi / 6"),
		declareElementwise(tape.Cos, "x", "The cosine of an angle in radians", "[0, pi]"),
		declareElementwise(tape.Tan, "x", "The tangent of an angle in radians", "pi / 4"),
		declareElementwise(tape.Asin, "x", "The inverse sine", "0.5"),
		declareElementwise(tape.Acos, "x", "The inverse cosine", "0.5"),
		declareElementwise(tape.Atan, "x", "The inverse tangent", "1"),
		declareElementwise(tape.Atan2, "y, x", "The angle of the point (x, y), from -pi to pi", "1, -1"),
		declareElementwise(tape.Sinh, "x", "The hyperbolic sine", "1"),
		declareElementwise(tape.Cosh, "x", "The hyperbolic cosine", "1"),
		declareElementwise(tape.Tanh, "x", "The hyperbolic tangent", "1"),
		declareElementwise(tape.Exp, "x", "The exponential", "[0, 1]"),
		declareElementwise(tape.Expm1, "x", "exp(x) - 1, accurate near 0", "1e-12"),
		declareElementwise(tape.Log, "x", "The natural logarithm", "[1, 10]"),
		declareElementwise(tape.Log1p, "x", "log(1 + x), accurate near 0", "1e-12"),
		declareElementwise(tape.Log10, "x", "The logarithm to base 10", "1000"),
		declareElementwise(tape.Sqrt, "x", "The square root", "[4, 2]"),
		declareElementwise(tape.Abs, "x", "The absolute value", "[-2, 3]"),
		declareElementwise(tape.Sign, "x", "The sign: -1, 0 or 1", "[-2, 0, 3]"),
		declareElementwise(tape.Floor, "x", "The greatest integer that is not above x", "[-1.5, 1.5]"),
		declareElementwise(tape.Ceil, "x", "The least integer that is not below x", "[-1.5, 1.5]"),
		declareElementwise(tape.Mod, "a, b", "The remainder of a / b that has the sign of b", "[7, -7], 3"),
		declareElementwise(tape.Erf, "x", "The error function", "1"),
		declareElementwise(tape.Lgamma, "x", "The logarithm of the absolute gamma function", "5"),
		declareExtremum(tape.Min, "least"),
		declareExtremum(tape.Max, "greatest"),
		value.Declare(value.Entry{
			Signature: "isnan(x)",
			Doc:       "Whether x is NaN, as a missing cell is, element by element.",
			Example:   "v = [1, nan, 3]\nmean(v[not isnan(v)])",
			Pure:      true,
		}, func(c *value.Call) (any, error) {
			a := c.Array("x")
			if a.Trace != nil {
				c.RejectKind("x", "a number")
			}
			result := value.Array{Size: a.Size, Numbers: make([]float64, a.Len()), IsBoolean: true}
			for i, x := range a.Numbers {
				if math.IsNaN(x) {
					result.Numbers[i] = 1
				}
			}
			return result.Value(), nil
		}),
	}
}

// declareElementwise declares the builtin that is named after op. arguments are those of its example.
func declareElementwise(op tape.Op, parameters, doc, arguments string) *value.Builtin {
	var names []string
	b := value.Declare(value.Entry{
		Signature: fmt.Sprintf("%v(%s)", op, parameters),
		Doc:       doc + ", element by element.",
		Example:   fmt.Sprintf("%v(%s)", op, arguments),
		Pure:      true,
	}, func(c *value.Call) (any, error) {
		var operands [2]any
		for i, name := range names {
			operands[i] = c.Any(name)
		}
		return value.Apply(op, operands[:len(names)]...)
	})
	if names = b.Parameters(); len(names) == 1 {
		b.Unary = &op
	}
	return b
}

func declareExtremum(op tape.Op, adjective string) *value.Builtin {
	return value.Declare(value.Entry{
		Signature: fmt.Sprintf("%v(values...)", op),
		Doc:       fmt.Sprintf("The %s element of one vector or matrix, or the %[1]s of several values element by element. It is NaN if one is.", adjective),
		Example:   fmt.Sprintf("%v([3, 1, 2])\n%[1]v([3, 1, 2], 2)", op),
		Pure:      true,
	}, func(c *value.Call) (result any, err error) {
		values := c.VariadicArgs().Values
		if len(values) == 0 {
			return nil, errors.New("values is empty; expected a vector, or several values")
		}
		if len(values) == 1 {
			if rows, ok := values[0].(*value.Subset); ok {
				return rows.FindExtremum(op)
			}
			a, ok := value.ArrayOf(values[0])
			if !ok || a.Len() == 0 {
				return nil, c.VariadicErrorf(0, "there is no %s element of %s", adjective, value.Kind(values[0]))
			}
			return value.Reduce(op, a)
		}
		result = values[0]
		for i := 1; i < len(values) && err == nil; i++ {
			result, err = value.Apply(op, result, values[i])
		}
		return result, err
	})
}
