package eval

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/wellposed/wellposed/lang"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/report"
	"github.com/wellposed/wellposed/stdlib/tape"
	"github.com/wellposed/wellposed/stdlib/value"
)

// newFrame returns a frame for one call, from the definition's pool if possible.
func (m *closure) newFrame(env *value.Env) (*frame, error) {
	if env.Depth >= value.MaxDepth {
		return nil, value.ErrTooDeep
	}
	inner := *env
	inner.Depth, inner.InModel, inner.AppendBuffer = env.Depth+1, env.InModel || !m.isFunction, nil
	f, ok := m.frames.Get().(*frame)
	if !ok {
		f = &frame{branchState: branchState{locals: make([]cell, len(m.locals))}}
	}
	f.env, f.scope = &inner, m.scope
	return f, env.Context.Err()
}

// prepareCall returns a new frame and the declared size of each parameter.
func (m *Model) prepareCall(env *value.Env) (*frame, []value.Size, error) {
	f, err := m.newFrame(env)
	if err != nil {
		return nil, nil, err
	}
	sizes := make([]value.Size, len(m.parameters))
	for i, p := range m.parameters {
		if sizes[i] = (value.Size{Rows: 1, Cols: 1}); p.length == nil {
			continue
		}
		v, err := p.length(f)
		if err != nil {
			return nil, nil, err
		}
		n, _ := v.(float64)
		if n < 1 || n != math.Trunc(n) || n > tape.MaxOperations {
			return nil, nil, lang.Errorf(p.name, "the length of %s is %s; it must be an integer from 1 to the limit of 5 million", p.name.Text(), value.Brief(v))
		}
		sizes[i] = value.VectorOf(int(n))
	}
	return f, sizes, nil
}

// Call runs the body on numbers or symbols, and returns a number, or a vector for several outputs.
func (m *Model) Call(env *value.Env, args value.Args) (any, error) {
	result, err := m.call(env, args)
	if !errors.Is(err, value.ErrNaNComparison) {
		return result, err
	}
	// Only a tape can tell whether the comparison affects an output, and a call must agree with evaluate.
	if slices.ContainsFunc(args.Values, value.IsSymbolic) {
		return nil, wrapSpeculativeError(err)
	}
	if result, ok := m.callOnTape(env, args); ok {
		return result, nil
	}
	return nil, err
}

// callOnTape traces a call with a symbol for each numeric argument, and evaluates the tape. It fails if an output is NaN.
func (m *Model) callOnTape(env *value.Env, args value.Args) (any, bool) {
	var point []float64
	var indices []int
	var sizes []value.Size
	for i, v := range args.Values {
		if a, ok := value.ArrayOf(v); ok && !a.IsBoolean && len(point)+a.Len() <= tape.MaxOperations {
			point, indices, sizes = append(point, a.Numbers...), append(indices, i), append(sizes, a.Size)
		}
	}
	trace, tracing := value.NewTrace(len(point), 0), *env
	args.Values, tracing.Tracing = slices.Clone(args.Values), true
	for k, symbolic := range splitValues(value.Array{Nodes: trace.Inputs(), Trace: trace}, sizes) {
		args.Values[indices[k]] = symbolic
	}
	traced, err := m.call(&tracing, args)
	result, ok := value.ArrayOf(traced)
	if err != nil || !ok {
		return nil, false
	}
	signature := model.Signature{Name: m.name.Text(), Inputs: model.NumberedNames("x", len(point)), Outputs: model.NumberedNames("y", result.Len())}
	program, err := trace.Compile(signature, result.ToNodes(trace))
	if err != nil {
		return nil, false
	}
	outputs, err := model.EvaluatePoint(env.Context, program, point, nil)
	if err != nil || slices.ContainsFunc(outputs, math.IsNaN) {
		return nil, false
	}
	return value.Array{Size: result.Size, Numbers: outputs, IsBoolean: result.IsBoolean}.Value(), true
}

func (m *Model) call(env *value.Env, args value.Args) (any, error) {
	f, sizes, err := m.prepareCall(env)
	if err != nil {
		return nil, err
	}
	values, elementwise, err := m.bindArguments(args, sizes)
	if err != nil {
		return nil, err
	}
	results, err := m.runBody(f, values)
	switch {
	case err != nil:
		return nil, err
	case len(results) == 1:
		return results[0], nil
	case elementwise:
		return value.Bracket(results)
	}
	flat, err := flattenValues(results)
	return flat.Value(), err
}

// bindArguments returns the value of each parameter. elementwise reports that a scalar parameter received an array.
func (m *Model) bindArguments(args value.Args, sizes []value.Size) (values []any, elementwise bool, err error) {
	if values = args.Values; args.Names != nil {
		if values, err = value.OrderArguments(m.name.Text(), m.parameterNames(), args); err != nil {
			return nil, false, err
		}
	}
	if len(values) != len(sizes) {
		if flat, err := flattenValues(values); err == nil && flat.Len() == sumSizes(sizes) {
			return splitValues(flat, sizes), false, nil
		}
		return nil, false, fmt.Errorf("%v takes %s, but got %d", m, report.FormatCount(len(sizes), "argument"), len(values))
	}
	for i, v := range values {
		switch size, _ := value.SizeOf(v); {
		case sizes[i].Rank == 0:
			elementwise = elementwise || size.Rank > 0
		case size.Rank == 0 && size.Len() == sizes[i].Len():
			a, _ := value.ArrayOf(v)
			a.Rank, values = 1, slices.Clone(values)
			values[i] = a.Value()
		case size != sizes[i]:
			return nil, false, fmt.Errorf("%s: %s must be a vector of %d, not %s", m.name.Text(), m.parameters[i].name.Text(), sizes[i].Len(), value.Kind(v))
		}
	}
	return values, elementwise, nil
}

// runBody executes the body and returns its results. It releases f to the pool, so f must not be used afterwards.
func (m *closure) runBody(f *frame, values []any) ([]any, error) {
	for i, v := range values {
		f.locals[i].value = v
	}
	f.trace = value.FindTrace(values...)
	err := m.body(f)
	if err == nil && f.exit == running && (!m.isFunction || len(f.jumps) > 0) {
		err = lang.Errorf(m.name, "%s ends without a return", m.describeKind())
	} else if err == nil && len(f.jumps) > 0 {
		if err = attachSpan(m.name, f.recordJump(f.trace)); err == nil {
			f.results = f.jumps[0].values
		}
	}
	if f.endSpeculation != nil {
		f.endSpeculation()
		err = wrapSpeculativeError(err)
	}
	results := f.results
	clear(f.locals)
	*f = frame{branchState: branchState{locals: f.locals}, vms: f.vms}
	m.frames.Put(f)
	return results, err
}

func sumSizes(sizes []value.Size) (n int) {
	for _, size := range sizes {
		n += size.Len()
	}
	return n
}

func flattenValues(values []any) (value.Array, error) {
	arrays := make([]value.Array, len(values))
	for i, v := range values {
		var ok bool
		if arrays[i], ok = value.ArrayOf(v); !ok {
			if value.IsSymbolic(v) {
				return value.Array{}, fmt.Errorf("%s %w", value.Kind(v), value.ErrSymbolic)
			}
			return value.Array{}, errors.New("expected numbers, not " + value.Kind(v))
		}
	}
	flat, err := value.Concat(arrays...)
	flat.IsBoolean = false
	return flat, err
}

// splitValues is the inverse of flattenValues.
func splitValues(flat value.Array, sizes []value.Size) []any {
	values, offset := make([]any, len(sizes)), 0
	for i, size := range sizes {
		part, end := value.Array{Size: size, Trace: flat.Trace}, offset+size.Len()
		if flat.Trace != nil {
			part.Nodes = flat.Nodes[offset:end:end]
		} else {
			part.Numbers = flat.Numbers[offset:end:end]
		}
		values[i], offset = part.Value(), end
	}
	return values
}
