package golang

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"sync"

	"github.com/wellposed/wellposed/runtime/internal/golang/machine"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/tape"
	"github.com/wellposed/wellposed/stdlib/value"
)

// boundFunc is a Go func of the script or the host, with its free variables bound. It is safe for concurrent use.
type boundFunc struct {
	signature
	// withCaller acquires a runner and calls body, which may call the func many times.
	withCaller func(env *value.Env, body func(caller) error) error
	// findRecord returns its source, or nil, on the machine of a caller. If there is none, blackBoxReason says why.
	findRecord     func(*machine.Machine) *machine.FuncRecord
	blackBoxReason string
	libraryLock    sync.Locker
	// tapes caches its traced models, by input count and covariate names. It is nil if they could become stale.
	tapes *sync.Map
	// copiesArguments is true if it may modify or retain its arguments, and so needs copies.
	copiesArguments bool
	// stateful is true if two calls with equal arguments may differ in their results or side effects.
	stateful bool
}

// caller calls a func, and returns its results without a trailing error.
type caller struct {
	call          func(in []reflect.Value) ([]reflect.Value, error)
	toScript      func(reflect.Value) any
	adaptCallable func(value.Callable, reflect.Type) reflect.Value
	machine       *machine.Machine // nil for a func of the host
}

func (r *boundFunc) String() string { return r.name }

// Call calls the func with numbers or symbols. Several results make a vector or a list.
func (r *boundFunc) Call(env *value.Env, args value.Args) (result any, err error) {
	if env.Depth >= value.MaxDepth {
		return nil, value.ErrTooDeep
	}
	values, err := r.orderArguments(args)
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(values, value.IsSymbolic) {
		return r.callOnSymbols(env, values)
	} else if env.Tracing && r.stateful {
		return nil, fmt.Errorf("%s must be called at every point, since %s; so its result %w", r.name, r.blackBoxReason, value.ErrSymbolic)
	}
	err = r.withCaller(env, func(c caller) error {
		in, err := r.convertArguments(c, values)
		if err != nil {
			return err
		}
		out, err := c.call(in)
		if errors.As(err, new(returnedError)) {
			return fmt.Errorf("%s: %w", r.name, err)
		} else if err != nil || len(out) == 0 {
			return err
		}
		items := make([]any, len(out))
		for i, v := range out {
			items[i] = c.toScript(v)
		}
		if result = items[0]; len(items) > 1 {
			result, err = value.Bracket(items)
		}
		return err
	})
	return result, err
}

// callOnSymbols records a call from a model that is being traced. The func becomes a model of its symbolic arguments only,
// so that the concrete ones can still control its loops.
func (r *boundFunc) callOnSymbols(env *value.Env, values []any) (any, error) {
	var trace *value.Trace
	var nodes [2][]tape.Node // the inputs and the covariates
	type slot struct{ argument, element, group, position int }
	var slots []slot
	arrays := make([]value.Array, len(values))
	for i, v := range values {
		if arrays[i], _ = value.ArrayOf(v); arrays[i].Trace == nil {
			if value.AsCallable(v) != nil {
				return nil, fmt.Errorf("%s has a func argument, so its result %w", r.name, value.ErrSymbolic)
			}
			continue
		}
		if trace = arrays[i].Trace; arrays[i].IsBoolean || !holdsFloats(r.t.In(i)) {
			return nil, fmt.Errorf("%s of %s, which is not a float64, %w", r.parameterName(i), r.name, value.ErrSymbolic)
		}
		arrays[i].Numbers = make([]float64, arrays[i].Len())
		for k, n := range arrays[i].Nodes {
			var constant bool
			if arrays[i].Numbers[k], constant = trace.Value(n); !constant {
				group := map[bool]int{true: 0, false: 1}[trace.DependsOnInput(n)]
				slots, nodes[group] = append(slots, slot{i, k, group, len(nodes[group])}), append(nodes[group], n)
			}
		}
	}
	f := modelAdapter{
		isSpeculative: trace.BranchDepth > 0,
		Signature:     model.Signature{Name: r.name, Inputs: model.NumberedNames("x", len(nodes[0])), Covariates: model.NumberedNames("d", len(nodes[1]))},
		buildArguments: func(c caller, at *point) ([]reflect.Value, error) {
			arguments, numbers := slices.Clone(values), make([][]float64, len(values))
			for i, a := range arrays {
				if a.Trace != nil {
					numbers[i] = slices.Clone(a.Numbers)
				}
			}
			for _, s := range slots {
				numbers[s.argument][s.element] = [2][]float64{at.x, at.d}[s.group][s.position]
			}
			for i, a := range arrays {
				if a.Trace != nil {
					arguments[i] = value.Array{Size: a.Size, Numbers: numbers[i]}.Value()
				}
			}
			return r.convertArguments(c, arguments)
		},
	}
	outputs := r.outputTypes()
	allScalar := len(outputs) > 0 && !slices.ContainsFunc(outputs, func(t reflect.Type) bool { return t.Kind() != reflect.Float64 })
	if !allScalar && (len(outputs) != 1 || !isVector(outputs[0])) {
		return nil, fmt.Errorf("the result of %s, which is not a float64 or []float64, %w", r.name, value.ErrSymbolic)
	}
	m, reason, err := r.traceModel(env, f, value.Use{})
	if err != nil {
		return nil, err
	} else if m == nil && r.stateful { // a tape would merge equal calls, and drop unused ones
		return nil, fmt.Errorf("%s cannot be traced (%s), and %w", r.name, reason, value.ErrSymbolic)
	} else if m == nil && !allScalar {
		return nil, fmt.Errorf("%s cannot be traced (%s), and the length of its result %w", r.name, reason, value.ErrSymbolic)
	} else if m == nil {
		f.Outputs, f.isSpeculative = model.NumberedNames("y", len(outputs)), false
		m = r.newBlackBox(env, f, reason)
	}
	operands := slices.Concat(nodes[0], nodes[1])
	if program, ok := m.(*tape.Program); ok && trace.BranchDepth > 0 && program.CallsLoop() {
		for i, n := range operands { // NaN ends a loop at the points that do not reach this call, where it may be endless
			operands[i] = trace.Apply(tape.Select, trace.RecordPathCondition(), n, trace.Const(math.NaN()))
		}
	}
	result, err := value.RunModel(env, m, value.Array{Size: value.VectorOf(len(operands)), Nodes: operands, Trace: trace})
	if allScalar && len(outputs) == 1 {
		result.Rank = 0
	}
	if err != nil {
		return nil, err
	}
	return result.Value(), nil
}

func isVector(t reflect.Type) bool {
	return (t.Kind() == reflect.Slice || t.Kind() == reflect.Array) && t.Elem() == reflect.TypeFor[float64]()
}

func holdsFloats(t reflect.Type) bool {
	return t == reflect.TypeFor[float64]() || (t.Kind() == reflect.Slice || t.Kind() == reflect.Array) && holdsFloats(t.Elem())
}
