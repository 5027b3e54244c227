package stdlib

import (
	"errors"
	"math"
	"slices"

	"github.com/wellposed/wellposed/stdlib/internal/root"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/report"
	"github.com/wellposed/wellposed/stdlib/value"
)

func rootBuiltins() []*value.Builtin {
	return []*value.Builtin{
		value.Declare(value.Entry{
			Signature: "find_root(f, start, args=, lo=, hi=)",
			Doc: "Solves f(x; args...) = 0 from start, for one equation or a system, such as a steady state. The result has the shape " +
				"of start. lo and hi, each a number or one for each unknown, confine the search. Inside a model the derivatives are " +
				"those of the implicit function, and an equation that is not solved fails that evaluation only.",
			Example: "model kepler(E; M, e) = E - e * sin(E) - M\nfind_root(kepler, 1, args=[1, 0.5], lo=0, hi=7)",
			Pure:    true,
		}, findRoot),
	}
}

func findRoot(c *value.Call) (value.Array, error) {
	start, args := unpackSymbolicVector(c, "start"), unpackEquationArgs(c)
	if args.Rank == 2 {
		c.RejectKind("args", "a number or a vector")
	}
	n := start.Len()
	if start.Trace == nil {
		c.FiniteVector("start")
	}
	lo, hi := unpackBound(c, "lo", n, math.Inf(-1)), unpackBound(c, "hi", n, math.Inf(1))
	f := c.Model("f", value.UseAt(getTypicalValues(start), getTypicalValues(args)))
	switch s := f.Signature(); {
	case len(s.Covariates) == 0 && len(s.Inputs) == n+args.Len(): // as for a Go func of numbers, which has only inputs
	case len(s.Inputs) != n:
		c.Reject("start", "start has %s, but %s has %s", report.FormatCount(n, "value"), s.Name, report.FormatCount(len(s.Inputs), "unknown"))
	case len(s.Covariates) != args.Len():
		c.Reject("args", "args has %s, but %s takes %d after the unknowns", report.FormatCount(args.Len(), "value"), s.Name, len(s.Covariates))
	}
	operands, err := value.Concat(start, lo, hi, encodeTextArgs(c, args, f.Signature()))
	if err != nil {
		return operands, err
	}
	options, inputs := root.Options{UnknownCount: n, Operands: getTypicalValues(operands)}, value.Array{Trace: operands.Trace}
	for i, node := range operands.Nodes {
		if _, isConstant := operands.Trace.Value(node); !isConstant {
			options.Inputs, inputs.Nodes = append(options.Inputs, i), append(inputs.Nodes, node)
		}
	}
	if inputs.Size = value.VectorOf(len(inputs.Nodes)); inputs.Len() == 0 {
		inputs.Trace = nil
	}
	solution, err := root.New(f, options)
	if err != nil {
		return operands, err
	}
	x, err := value.RunModel(c.Env, solution, inputs)
	if failure, ok := errors.AsType[*model.Failure](err); ok && failure.Cause != nil { // there are no inputs to report
		err = failure.Cause
	}
	x.Size = start.Size
	return x, err
}

// unpackSymbolicVector unpacks a number or a vector, which may be symbolic. A mask is a vector of 0 and 1.
func unpackSymbolicVector(c *value.Call, name string) value.Array {
	a := c.Array(name)
	if a.Rank == 2 || a.Rank == 0 && a.IsBoolean {
		c.RejectKind(name, "a number or a vector")
	}
	a.IsBoolean = false
	return a
}

// unpackBound returns a value of the bound name for each of n unknowns.
func unpackBound(c *value.Call, name string, n int, fallback float64) value.Array {
	bound := value.Array{Size: value.VectorOf(1), Numbers: []float64{fallback}}
	if c.Has(name) {
		bound = unpackSymbolicVector(c, name)
	}
	if bound.Len() == 1 {
		bound.Size, bound.Numbers, bound.Nodes = value.VectorOf(n), slices.Repeat(bound.Numbers, n), slices.Repeat(bound.Nodes, n)
	} else if bound.Len() != n {
		c.Reject(name, "%s has %s; expected one, or one for each of %s", name, report.FormatCount(bound.Len(), "value"), report.FormatCount(n, "unknown"))
	}
	return bound
}
