package value

import (
	"fmt"
	"math"
	"slices"
	"strconv"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/parallel"
	"github.com/wellposed/wellposed/stdlib/problem"
	"github.com/wellposed/wellposed/stdlib/report"
	"github.com/wellposed/wellposed/stdlib/stream"
	"github.com/wellposed/wellposed/stdlib/table"
)

// Call is one call of a builtin. Its accessors unpack an argument by parameter name, and return the zero value for an
// absent optional one. On an invalid argument they abort the builtin by a panic that Builtin.Call converts to an
// ArgError, so they must be called from the builtin's own goroutine.
type Call struct {
	*Env
	builtin         *Builtin
	args            Args
	argumentIndices []int // for each parameter, the index of its argument, or -1
	variadicIndices []int // indices of the arguments bound to a variadic parameter
	// indexBuffer backs both slices in most calls, which saves an allocation in a script's loop.
	indexBuffer [8]int
}

// argumentPanic is the panic value that carries an accessor's error to Builtin.Call.
type argumentPanic struct{ err error }

func (c *Call) mustFindParameter(name string) int {
	index := c.builtin.findParameter(name)
	if index < 0 {
		panic("no parameter is named " + name)
	}
	return index
}

// Has reports whether the argument was given.
func (c *Call) Has(name string) bool { return c.argumentIndices[c.mustFindParameter(name)] >= 0 }

// ByName reports whether the argument was given with its name.
func (c *Call) ByName(name string) bool {
	return c.Has(name) && c.args.Name(c.argumentIndices[c.mustFindParameter(name)]) != ""
}

// Position returns the index of the argument in the call as it was written, or -1 if it is absent.
func (c *Call) Position(name string) int { return c.argumentIndices[c.mustFindParameter(name)] }

// Any returns the argument unconverted. If it is absent, Any returns its default, or nil.
func (c *Call) Any(name string) any {
	index := c.mustFindParameter(name)
	if c.argumentIndices[index] < 0 {
		return c.builtin.parameters[index].defaultValue
	}
	return c.args.Values[c.argumentIndices[index]]
}

// VariadicArgs returns the arguments bound to a variadic parameter.
func (c *Call) VariadicArgs() Args {
	others := Args{Values: table.Gather(c.args.Values, c.variadicIndices)}
	if c.args.Names != nil {
		others.Names = table.Gather(c.args.Names, c.variadicIndices)
	}
	return others
}

// Errorf returns an error that points at an argument.
func (c *Call) Errorf(name, format string, args ...any) error {
	return c.wrapArgError(name, fmt.Errorf(format, args...))
}

func (c *Call) wrapArgError(name string, err error) error {
	if !c.Has(name) {
		return err
	}
	return &ArgError{c.argumentIndices[c.mustFindParameter(name)], err}
}

// VariadicErrorf is Errorf for argument i of VariadicArgs.
func (c *Call) VariadicErrorf(i int, format string, args ...any) error {
	return &ArgError{c.variadicIndices[i], fmt.Errorf(format, args...)}
}

// Check aborts the builtin if err is not nil, with an error that points at the argument.
func (c *Call) Check(name string, err error) {
	if err != nil {
		panic(argumentPanic{c.wrapArgError(name, err)})
	}
}

// Reject aborts the builtin with Errorf's error.
func (c *Call) Reject(name, format string, args ...any) {
	panic(argumentPanic{c.Errorf(name, format, args...)})
}

// RejectVariadic aborts the builtin with VariadicErrorf's error.
func (c *Call) RejectVariadic(i int, format string, args ...any) {
	panic(argumentPanic{c.VariadicErrorf(i, format, args...)})
}

// RejectKind aborts the builtin with a type error. kind describes the expected value: "a table".
func (c *Call) RejectKind(name, kind string) {
	if IsSymbolic(c.Any(name)) {
		c.Reject(name, "%s %w", name, ErrSymbolic)
	}
	c.Reject(name, "%s must be %s, not %s", name, kind, c.builtin.describeKind(c.Any(name)))
}

// As returns an argument of the Go type T. kind describes it for the error: "a table".
func As[T any](c *Call, name, kind string) T {
	v := c.Any(name)
	typed, ok := v.(T)
	if !ok && v != nil {
		c.RejectKind(name, kind)
	}
	return typed
}

// Number returns a number that is not NaN. A vector of length 1 is accepted, since a result's fields are vectors.
func (c *Call) Number(name string) float64 {
	var x float64
	if one, ok := c.Any(name).([]float64); ok && len(one) == 1 {
		x = one[0]
	} else {
		x = As[float64](c, name, "a number")
	}
	if math.IsNaN(x) {
		c.Reject(name, "%s is NaN; it must be a number", name)
	}
	return x
}

func (c *Call) unpackNumber(name, requirement string, isValid func(float64) bool) float64 {
	x := c.Number(name)
	if c.Any(name) != nil && !isValid(x) {
		c.Reject(name, "%s is %s; it must be %s", name, report.FormatDigits(x, -1), requirement)
	}
	return x
}

// Finite returns a finite number.
func (c *Call) Finite(name string) float64 { return c.unpackNumber(name, "finite", num.IsFinite) }

// Positive returns a finite number above 0.
func (c *Call) Positive(name string) float64 {
	return c.unpackNumber(name, "positive and finite", func(x float64) bool { return x > 0 && num.IsFinite(x) })
}

// Integer returns an integer in [minimum, 2^53].
func (c *Call) Integer(name string, minimum int) int {
	x := c.Number(name)
	if c.Any(name) != nil && (x != math.Trunc(x) || x < float64(minimum) || x > 1<<53) {
		c.Reject(name, "%s is %s; it must be an integer from %d to the limit of 2^53", name, report.FormatDigits(x, -1), minimum)
	}
	return int(x)
}

// Count returns an integer in [1, 2^53].
func (c *Call) Count(name string) int { return c.Integer(name, 1) }

// Bool returns true or false.
func (c *Call) Bool(name string) bool { return As[bool](c, name, "true or false") }

// Text returns a string.
func (c *Call) Text(name string) string { return As[string](c, name, "a string") }

// Choice returns a string that is one of the choices.
func (c *Call) Choice(name string, choices ...string) string {
	text := c.Text(name)
	if c.Any(name) != nil && !slices.Contains(choices, text) {
		quoted := make([]string, len(choices))
		for i, choice := range choices {
			quoted[i] = strconv.Quote(choice)
		}
		c.Reject(name, "%s is %q; it must be %s", name, text, report.JoinWords(quoted, "or"))
	}
	return text
}

// Texts returns a list of strings. One string is a list of one.
func (c *Call) Texts(name string) []string {
	texts, ok := Texts(c.Any(name))
	if !ok && c.Has(name) {
		c.RejectKind(name, "a string or a list of strings")
	}
	return texts
}

// Texts unpacks a string or a list of strings.
func Texts(v any) ([]string, bool) {
	switch v := v.(type) {
	case string:
		return []string{v}, true
	case []float64:
		return []string{}, len(v) == 0
	case List:
		texts := make([]string, len(v))
		for i, item := range v {
			var ok bool
			if texts[i], ok = item.(string); !ok {
				return nil, false
			}
		}
		return texts, true
	}
	return nil, false
}

// Array returns a number, a vector or a matrix, which may be symbolic.
func (c *Call) Array(name string) Array {
	a, ok := ArrayOf(c.Any(name))
	if !ok && c.Has(name) {
		c.RejectKind(name, "a number, a vector or a matrix")
	}
	return a
}

// Vector returns a vector, which may be empty and may contain NaN. A number is a vector of length 1, and a mask is a
// vector of 0 and 1. A single boolean is rejected, since sd=true mistakes the parameter for a flag.
func (c *Call) Vector(name string) []float64 {
	if c.Any(name) == nil {
		return nil
	}
	a, ok := ArrayOf(c.Any(name))
	if !ok || a.Rank == 2 || a.Trace != nil || a.Rank == 0 && a.IsBoolean {
		c.RejectKind(name, "a number or a vector")
	}
	return a.Numbers
}

// FiniteVector is Vector, but requires a non-empty vector of finite numbers.
func (c *Call) FiniteVector(name string) []float64 {
	v := c.Vector(name)
	if len(v) == 0 && c.Has(name) {
		c.Reject(name, "%s is empty", name)
	}
	if i := slices.IndexFunc(v, func(x float64) bool { return !num.IsFinite(x) }); i >= 0 {
		c.Reject(name, "%s contains %s at index %d; every value must be finite", name, report.FormatNumber(v[i]), i)
	}
	return v
}

// PositiveVector is FiniteVector, but requires every number to be above 0.
func (c *Call) PositiveVector(name string) []float64 {
	v := c.FiniteVector(name)
	if i := slices.IndexFunc(v, func(x float64) bool { return x <= 0 }); i >= 0 {
		c.Reject(name, "%s contains %s at index %d; every value must be positive", name, report.FormatNumber(v[i]), i)
	}
	return v
}

// Matrix returns a matrix that is finite and not empty.
func (c *Call) Matrix(name string) *mat.Dense {
	m := As[*mat.Dense](c, name, "a matrix")
	if m != nil {
		if err := num.CheckFinite(m); err != nil {
			c.Reject(name, "%s: %w", name, err)
		}
	}
	return m
}

// Table returns a table.
func (c *Call) Table(name string) *table.Table { return As[*table.Table](c, name, "a table") }

// Distribution returns a distribution.
func (c *Call) Distribution(name string) *dist.Law { return As[*dist.Law](c, name, "a distribution") }

// Problem returns a problem, or the linear problem of a linearization.
func (c *Call) Problem(name string) *problem.Problem {
	p, err := As[problem.Source](c, name, "a problem").AsProblem()
	c.Check(name, err)
	return p
}

// Path returns a path resolved against the script's directory. It requires the Files permission.
func (c *Call) Path(name string) string {
	if c.Any(name) == nil {
		return ""
	}
	path, err := c.Env.Path(c.Text(name))
	c.Check(name, err)
	return path
}

// Settings returns the worker count, the progress callback and a seed: the argument seed, or else the next seed of the
// script's stream.
func (c *Call) Settings() stream.Settings {
	settings := c.FixedSeedSettings()
	if !c.hasSeed() {
		settings.Seed = c.NextSeed()
	}
	return settings
}

// FixedSeedSettings is Settings without advancing the stream, for a verdict, which must not depend on earlier draws.
func (c *Call) FixedSeedSettings() stream.Settings {
	settings := stream.Settings{Seed: c.Seed().Split(0), Workers: c.Workers, Progress: c.Progress}
	if c.hasSeed() {
		settings.Seed = stream.Seed(c.Integer("seed", 0)).Split(0)
	}
	return settings
}

// NewPool is Env.NewPool with progress reports under the builtin's name.
func (c *Call) NewPool() parallel.Pool {
	if c.InModel {
		return c.Env.NewPool()
	}
	return stream.Settings{Workers: c.Workers, Progress: c.Progress}.NewMeteredPool(c.Context, c.builtin.Name)
}

func (c *Call) hasSeed() bool { return c.builtin.findParameter("seed") >= 0 && c.Has("seed") }
