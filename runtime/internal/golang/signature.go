package golang

import (
	"errors"
	"fmt"
	"go/types"
	"reflect"
	"slices"
	"strconv"

	"github.com/wellposed/wellposed/runtime/internal/golang/library"
	"github.com/wellposed/wellposed/runtime/internal/golang/machine"
	"github.com/wellposed/wellposed/stdlib/report"
	"github.com/wellposed/wellposed/stdlib/value"
)

// signature describes a func to the scripting language.
type signature struct {
	name string
	// t takes variadic arguments as a slice.
	t        reflect.Type
	variadic bool
	// parameters and results hold the names, or nil if any is unnamed.
	parameters, results []string
}

func newSignature(name string, declared *types.Signature, erased reflect.Type) signature {
	names := func(tuple *types.Tuple) (list []string) {
		for v := range tuple.Variables() {
			if list = append(list, v.Name()); v.Name() == "" || v.Name() == "_" {
				return nil
			}
		}
		return list
	}
	return signature{name, erased, declared.Variadic(), names(declared.Params()), names(declared.Results())}
}

func (s signature) parameterName(i int) string {
	if s.parameters == nil {
		return "argument " + strconv.Itoa(i+1)
	}
	return s.parameters[i]
}

// orderArguments returns a call's values in parameter order, with the variadic ones collected in the last.
func (s signature) orderArguments(args value.Args) ([]any, error) {
	values, err := value.OrderArguments(s.name, s.parameters, args)
	if err != nil {
		return nil, err
	}
	if last := s.t.NumIn() - 1; s.variadic && len(values) >= last {
		rest, err := value.Bracket(values[last:])
		if len(values) == last+1 && s.t.In(last).Elem().Kind() == reflect.Float64 {
			if a, _ := value.ArrayOf(values[last]); a.Rank == 1 {
				rest = values[last]
			}
		}
		return append(values[:last:last], rest), err
	}
	if len(values) != s.t.NumIn() {
		return nil, fmt.Errorf("%s takes %s, but got %d", s.name, report.FormatCount(s.t.NumIn(), "argument"), len(values))
	}
	return values, nil
}

// convertArguments converts ordered script values to the func's parameter types.
func (r *boundFunc) convertArguments(c caller, values []any) ([]reflect.Value, error) {
	in := make([]reflect.Value, len(values))
	for i, v := range values {
		var err error
		t, callee := r.t.In(i), value.AsCallable(v)
		_, isClosure := v.(*Closure)
		_, isNil := v.(nilFunc)
		passUnchanged := isNil || isClosure && c.machine != nil
		if callee != nil && !passUnchanged && t.Kind() == reflect.Func && len(signature{t: t}.outputTypes()) <= 1 {
			in[i] = c.adaptCallable(callee, t)
		} else if in[i], err = toGo(v, t); err != nil {
			return nil, &value.ArgError{Index: i, Err: fmt.Errorf("%s: %s %w", r.name, r.parameterName(i), err)}
		}
		if r.copiesArguments {
			in[i] = library.DeepCopy(in[i])
		}
	}
	return in, nil
}

// outputTypes returns the result types without a trailing error.
func (s signature) outputTypes() []reflect.Type {
	outputs := slices.Collect(s.t.Outs())
	if last := len(outputs) - 1; last >= 0 && outputs[last] == errorType {
		return outputs[:last]
	}
	return outputs
}

// returnedError is an error that a func returned.
type returnedError struct {
	text string
	err  error // nil for a script-declared error type, whose methods only its runner may call
}

func (f returnedError) Error() string { return f.text }
func (f returnedError) Unwrap() error { return f.err }

var errorType = reflect.TypeFor[error]()

// splitError returns a func's results without the trailing error, or that error if it is not nil.
func splitError(out []reflect.Value) ([]reflect.Value, error) {
	last := len(out) - 1
	if last < 0 || out[last].Type() != errorType {
		return out, nil
	}
	returned, _ := reflect.TypeAssert[error](out[last])
	if returned == nil {
		return out[:last], nil
	}
	f := returnedError{text: fmt.Sprint(returned)}
	if !errors.As(returned, new(machine.ErrorBox)) {
		f.err = returned
	}
	return nil, f
}
