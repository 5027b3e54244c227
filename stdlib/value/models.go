package value

import (
	"errors"
	"fmt"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/report"
	"github.com/wellposed/wellposed/stdlib/table"
)

// Modeler is a script's model or a Go function, which is compiled to a model.Model on use.
type Modeler interface {
	// Model compiles it with a snapshot of the script's variables. Later assignments do not affect the result.
	Model(env *Env, use Use) (model.Model, error)
}

// Use describes the arguments that a model will be called with. A func on slices infers its sizes from it, and a black
// box is evaluated at X and D to count its outputs. A model that declares its own variables ignores the rest.
type Use struct {
	X          []float64 // a typical point
	Covariates []string  // names of the available covariates
	D          []float64 // a typical value of each
	// Data is the table at whose rows the model will be evaluated, if there is one.
	Data *table.Table
}

// UseWith returns the Use at the point x and the first row of data, which may be nil. The available covariates are the
// numeric columns, other than those named in except or like a default output (y, y0, y1...).
func UseWith(x []float64, data *table.Table, except ...string) Use {
	use := Use{X: x, Data: data}
	except = slices.Concat(except, []string{"y"}, model.NumberedNames("y", len(data.Columns())+1))
	for _, column := range data.Columns() {
		same := func(name string) bool { return table.Fold(name) == table.Fold(column.Name) }
		if len(column.Numbers) > 0 && !slices.ContainsFunc(except, same) {
			use.Covariates, use.D = append(use.Covariates, column.Name), append(use.D, column.Numbers[0])
		}
	}
	return use
}

// UseAt returns the Use at the point x with unnamed covariates d.
func UseAt(x, d []float64) Use {
	return Use{X: x, Covariates: model.NumberedNames("d", len(d)), D: d}
}

// ComputeMedians returns a distribution's medians, as a point for a Use.
func ComputeMedians(distribution *dist.Law) []float64 { return distribution.Quantile(0.5) }

// Model returns an argument as a model: a script's model, a Go function, a matrix H, or a model.Model.
// A model of series is interpolated if use has a value for its axis.
func (c *Call) Model(name string, use Use) model.Model {
	var m model.Model
	var err error
	switch v := c.Any(name).(type) {
	case nil:
	case model.Model:
		m = v
	case Modeler:
		m, err = v.Model(c.Env, use)
	case *mat.Dense:
		m, err = model.NewMatrix(v)
	case *Builtin:
		c.Reject(name, "%s must be a model, not a builtin; write one, as in model g(x) = %s(x)", name, v.Name)
	default:
		c.RejectKind(name, "a model, a Go func or a matrix")
	}
	if err == nil && m != nil {
		m, err = interpolateIfLongFormat(m, use)
	}
	c.Check(name, err)
	return m
}

// interpolateIfLongFormat returns the interpolated form of a model of series if use names its axis, and otherwise m.
func interpolateIfLongFormat(m model.Model, use Use) (model.Model, error) {
	signature := m.Signature()
	if !signature.HasAxis() {
		return m, nil
	}
	axis := signature.Axis
	positions, err := use.Data.Numbers(axis.Name)
	if errors.Is(err, table.ErrNoColumn) {
		if !slices.Contains(use.Covariates, axis.Name) {
			return m, nil
		}
	} else if err != nil {
		return nil, err
	}
	for row, position := range positions {
		if err := axis.CheckRange(position); err != nil {
			return nil, fmt.Errorf("at index %d of the table, %w", row, err)
		}
	}
	return model.InterpolateSeries(m, positions), nil
}

// callModel calls a model.Model with a script's arguments: inputs and then covariates, as numbers or vectors.
// The result is a number, or a vector for several outputs.
func callModel(env *Env, m model.Model, args Args) (any, error) {
	s := m.Signature()
	names, offset := slices.Concat(s.Inputs, s.Covariates), 0
	values, err := OrderArguments(s.Name, names, args)
	if err != nil {
		return nil, err
	}
	arrays := make([]Array, len(values))
	for i, v := range values {
		if label, isText := v.(string); isText && offset < len(names) && s.Text.IsText(names[offset]) {
			v = s.Text.Encode(label)
		}
		var ok bool
		if arrays[i], ok = ArrayOf(v); !ok || arrays[i].Rank == 2 {
			return nil, fmt.Errorf("%s takes numbers, not %s", s.Name, Kind(v))
		}
		offset += arrays[i].Len()
	}
	outputs, err := RunModel(env, m, arrays...)
	if err != nil {
		return nil, err
	}
	if outputs.Len() == 1 {
		outputs.Rank = 0
	}
	return outputs.Value(), nil
}

// OrderArguments returns a call's values with the named ones moved to their parameters' positions.
func OrderArguments(callee string, parameters []string, args Args) ([]any, error) {
	if args.Names == nil {
		return args.Values, nil
	}
	ordered := make([]any, max(len(parameters), len(args.Values)))
	for i, v := range args.Values {
		index, name := i, args.Names[i]
		if name != "" {
			if index = slices.Index(parameters, name); index < 0 {
				return nil, &ArgError{i, fmt.Errorf("%s has no argument named %s%s", callee, name, report.SuggestOrList(name, parameters))}
			}
		}
		if ordered[index] != nil {
			return nil, &ArgError{i, fmt.Errorf("%s: %s is given twice", callee, name)}
		}
		ordered[index] = v
	}
	if missing := slices.IndexFunc(ordered, func(v any) bool { return v == nil }); missing >= 0 {
		return nil, fmt.Errorf("%s: %s is missing", callee, parameters[missing])
	}
	return ordered, nil
}

// RunModel evaluates m once on the concatenated arrays, inputs and then covariates, and returns its output vector.
// If any array is symbolic, the call is recorded on its tape instead.
func RunModel(env *Env, m model.Model, arrays ...Array) (Array, error) {
	all, err := Concat(arrays...)
	if err != nil {
		return Array{}, err
	}
	s := m.Signature()
	p, result := len(s.Inputs), Array{Size: VectorOf(len(s.Outputs)), Trace: all.Trace}
	switch {
	case all.Len() != p+len(s.Covariates):
		err = fmt.Errorf("%v takes %s, but got %d", s, report.FormatCount(p+len(s.Covariates), "number"), all.Len())
	case all.Trace == nil:
		result.Numbers, err = model.EvaluatePoint(env.Context, m, all.Numbers[:p], all.Numbers[p:])
		if err != nil && !errors.As(err, new(*model.Failure)) {
			err = model.Fatal(err) // not a failure at one point, so a black box that made the call must stop too
		}
	case all.Trace.BranchDepth > 0 && m.Traits().BlackBox != "":
		// Evaluating it for the untaken branch could panic, or use up an external program's budget.
		err = fmt.Errorf("whether %s is called %w", s.Name, ErrSymbolic)
	default:
		result.Nodes = all.Trace.Call(m, all.Nodes[:p], all.Nodes[p:])
		err = all.Trace.Err()
	}
	return result, err
}

// AsCallable returns v as a Callable, or nil if a script cannot call it.
func AsCallable(v any) Callable {
	switch v := v.(type) {
	case Callable:
		return v
	case model.Model:
		return callableModel{v}
	}
	return nil
}

type callableModel struct{ model.Model }

func (m callableModel) Call(env *Env, args Args) (any, error) { return callModel(env, m.Model, args) }
