package stdlib

import (
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/wellposed/wellposed/stdlib/report"
	"github.com/wellposed/wellposed/stdlib/stream"
	"github.com/wellposed/wellposed/stdlib/tape"
	"github.com/wellposed/wellposed/stdlib/value"
)

func sessionBuiltins() []*value.Builtin {
	return []*value.Builtin{
		value.Declare(value.Entry{
			Signature: "print(values...)",
			Doc:       "Prints the values on one line, separated by spaces, with numbers to 10 digits.",
			Example:   `print("sum", 1 + 2)`,
		}, func(c *value.Call) (value.Nothing, error) {
			var words []string
			for _, v := range c.VariadicArgs().Values {
				words = append(words, value.Format(v))
			}
			_, err := fmt.Fprintln(c.Stdout, strings.Join(words, " "))
			return value.Nothing{}, err
		}),
		value.Declare(value.Entry{
			Signature: "text(x, digits=)",
			Doc:       "A value as the string that print would show, or a number to the given significant digits. + joins strings.",
			Example:   `"run-" + text(2 / 3, digits=2) + ".csv"`,
		}, func(c *value.Call) (string, error) {
			if c.Has("digits") {
				return report.FormatDigits(c.Number("x"), min(c.Count("digits"), 17)), nil
			}
			return value.Format(c.Any("x")), nil
		}),
		value.Declare(value.Entry{
			Signature: "json(x)",
			Doc:       `A value or a result as one line of JSON, with every digit. NaN is null, and the infinities are "inf" and "-inf".`,
			Example:   "json([1 / 3, inf])",
		}, func(c *value.Call) (string, error) { return value.JSON(c.Any("x")), nil }),
		value.Declare(value.Entry{
			Signature: "near(a, b, tol=1e-8)",
			Doc:       "Whether every element of a is within the absolute distance tol of b.",
			Example:   "near(sqrt(2)^2, 2)",
			Pure:      true,
		}, runNear),
		value.Declare(value.Entry{
			Signature: "seed(n)",
			Doc:       "Restarts the random stream. A script starts with the seed 0, or the one given by --seed, so it repeats.",
			Example:   "seed(7)\nsample(uniform(0, 1), 2)",
		}, func(c *value.Call) (value.Nothing, error) {
			c.Reseed(stream.Seed(c.Integer("n", 0)))
			return value.Nothing{}, nil
		}),
		value.Declare(value.Entry{
			Signature: "clock()",
			Doc:       "The seconds since the interpreter started.",
			Example:   "began = clock()\nclock() >= began",
		}, func(c *value.Call) (float64, error) { return time.Since(c.StartTime).Seconds(), nil }),
		value.Declare(value.Entry{
			Signature: "help(name=)",
			Doc:       "Prints what a builtin does, with an example that can be run; without a name, lists them all.",
			Example:   "help(near)",
		}, runHelp),
	}
}

func runNear(c *value.Call) (bool, error) {
	a, b, tol := c.Array("a"), c.Array("b"), c.Number("tol")
	if a.Trace != nil || b.Trace != nil {
		return false, fmt.Errorf("a compared value %w", value.ErrSymbolic)
	}
	if tol < 0 {
		return false, c.Errorf("tol", "tol is %v; it cannot be negative", tol)
	}
	difference, err := value.Apply(tape.Sub, a.Value(), b.Value())
	differences, _ := value.ArrayOf(difference)
	for i, delta := range differences.Numbers {
		if !(math.Abs(delta) <= tol) && a.Numbers[min(i, a.Len()-1)] != b.Numbers[min(i, b.Len()-1)] {
			return false, nil
		}
	}
	return err == nil, err
}

func runHelp(c *value.Call) (value.Nothing, error) {
	var name string
	if b, ok := c.Any("name").(*value.Builtin); ok {
		name = b.Name
	} else {
		name = value.As[string](c, "name", `a builtin or its name, as in help("fisher")`)
	}
	page, err := c.Help(name)
	if err == nil {
		_, err = fmt.Fprintln(c.Stdout, page)
	}
	return value.Nothing{}, err
}
