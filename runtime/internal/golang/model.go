package golang

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/wellposed/wellposed/lang"
	"github.com/wellposed/wellposed/runtime/internal/golang/symbolic"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/value"
)

// modelAdapter presents a func as a model. Its outputs are named once they have been counted.
type modelAdapter struct {
	model.Signature
	// buildArguments returns the func's arguments at a point. The func may modify them; they are valid until the next point.
	buildArguments func(c caller, at *point) ([]reflect.Value, error)
	// isSpeculative is true if it is also evaluated at points that do not use its result, where a panic must not be fatal.
	isSpeculative bool
}

// point holds the inputs x and covariates d of one evaluation. A runner reuses it, so that passing arguments does not allocate.
type point struct {
	x, d   []float64
	passed [2][]float64
	in     []reflect.Value
}

// asScalars returns one argument for each input.
func (p *point) asScalars() []reflect.Value {
	p.in = p.in[:0]
	for j := range p.x {
		p.in = append(p.in, reflect.ValueOf(&p.x[j]).Elem())
	}
	return p.in
}

// asVectors returns the inputs and the covariates as two slices, cloned if copies is set.
func (p *point) asVectors(copies bool) []reflect.Value {
	p.passed = [2][]float64{p.x, p.d}
	p.in = p.in[:0]
	for i, numbers := range p.passed {
		if copies {
			numbers = slices.Clone(numbers)
		}
		p.passed[i] = slices.Clip(numbers) // so that slicing past the length panics instead of exposing adjacent data
		p.in = append(p.in, reflect.ValueOf(&p.passed[i]).Elem())
	}
	return p.in
}

// evaluate calls the func at a point, and appends its outputs to y.
func (f modelAdapter) evaluate(c caller, at *point, y []float64) ([]float64, error) {
	in, err := f.buildArguments(c, at)
	if err != nil {
		return nil, model.Fatal(err)
	}
	out, err := c.call(in)
	if located, ok := errors.AsType[*lang.Error](err); ok && model.IsFatal(err) && !errors.As(err, new(*model.Failure)) {
		withPoint := *located
		withPoint.Err = &model.Failure{Signature: f.Signature, Inputs: slices.Clone(at.x), Covariates: slices.Clone(at.d), Cause: located.Err}
		return nil, &withPoint
	}
	for _, v := range out {
		if v.CanFloat() {
			y = append(y, v.Float())
			continue
		}
		for i := range v.Len() {
			y = append(y, v.Index(i).Float())
		}
	}
	return y, err
}

// Model traces the func to a tape, or else wraps it as a black box.
func (r *boundFunc) Model(env *value.Env, use value.Use) (model.Model, error) {
	f, err := r.newModelAdapter(use)
	if err != nil {
		return nil, err
	}
	key := fmt.Sprint(len(f.Inputs), f.Covariates)
	if r.tapes != nil {
		if known, ok := r.tapes.Load(key); ok {
			return known.(model.Model), nil
		}
	}
	m, reason, err := r.traceModel(env, f, use)
	if err != nil {
		return nil, err
	} else if m != nil {
		if r.tapes != nil {
			r.tapes.Store(key, m)
		}
		return m, nil
	}
	if use.Data != nil && len(f.Covariates) > 0 && len(use.D) == len(f.Covariates) { // only a table has few distinct values
		if m, err = r.specialize(env, f, use); m != nil || err != nil {
			return m, err
		}
	}
	count := len(r.outputTypes())
	if slices.ContainsFunc(r.outputTypes(), isVector) || reason == string(symbolic.ErrAlwaysFails) { // report at once a func that always panics
		if count, err = r.countOutputs(env, f, use); err != nil {
			return nil, err
		}
	}
	f.Outputs = r.outputNames(count)
	return r.newBlackBox(env, f, reason), nil
}

func (r *boundFunc) newModelAdapter(use value.Use) (modelAdapter, error) {
	in, outputs := slices.Collect(r.t.Ins()), r.outputTypes()
	isScalar := func(t reflect.Type) bool { return t == reflect.TypeFor[float64]() }
	allMatch := func(list []reflect.Type, predicate func(reflect.Type) bool) bool {
		return len(list) > 0 && !slices.ContainsFunc(list, func(t reflect.Type) bool { return !predicate(t) })
	}
	f := modelAdapter{Signature: model.Signature{Name: r.name, Inputs: r.parameters, Positional: r.parameters == nil}}
	switch {
	case !allMatch(outputs, func(t reflect.Type) bool { return isScalar(t) || isVector(t) }):
	case allMatch(in, isScalar):
		if f.Positional {
			f.Inputs = model.NumberedNames("x", len(in))
		}
		f.buildArguments = func(_ caller, at *point) ([]reflect.Value, error) { return at.asScalars(), nil }
		return f, nil
	case len(in) <= 2 && allMatch(in, func(t reflect.Type) bool { return t == reflect.TypeFor[[]float64]() }):
		if len(use.X) == 0 {
			return f, fmt.Errorf("the number of inputs of %s is unknown here; call it from a model, as in model g(x[3]) = %[1]s(x)", r.name)
		}
		prefix := "x"
		if r.parameters != nil {
			prefix = r.parameters[0]
		}
		if f.Inputs, f.Positional = model.ElementNames(prefix, len(use.X)), true; len(in) == 2 {
			f.Covariates = use.Covariates
		}
		f.buildArguments = func(_ caller, at *point) ([]reflect.Value, error) {
			return at.asVectors(r.copiesArguments)[:len(in)], nil
		}
		return f, nil
	}
	return f, fmt.Errorf("%s cannot serve as a model: a func must take float64s, x []float64 or x, d []float64, and return "+
		"float64 or []float64, with or without an error; call any other from a model", r.name)
}

func (r *boundFunc) outputNames(count int) []string {
	if outputs := r.outputTypes(); r.results != nil && !slices.ContainsFunc(outputs, isVector) {
		return r.results[:len(outputs)]
	}
	return model.NumberedNames("y", count)
}

func (r *boundFunc) countOutputs(env *value.Env, f modelAdapter, use value.Use) (count int, err error) {
	err = r.withCaller(env, func(c caller) (firstErr error) {
		for _, at := range generateTestPoints(f, use) {
			y, err := f.evaluate(c, at, nil)
			if count = len(y); err == nil && count == 0 {
				return fmt.Errorf("%s returns no numbers", r.name)
			} else if err == nil || model.IsFatal(err) || env.Context.Err() != nil {
				return err
			}
			firstErr = cmp.Or[error](firstErr, &model.Failure{Signature: f.Signature, Inputs: at.x, Covariates: at.d, Cause: err})
		}
		return firstErr
	})
	return count, err
}
