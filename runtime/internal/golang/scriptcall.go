package golang

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/wellposed/wellposed/runtime/internal/golang/library"
	"github.com/wellposed/wellposed/runtime/internal/golang/machine"
	"github.com/wellposed/wellposed/stdlib"
	"github.com/wellposed/wellposed/stdlib/value"
)

// CallScript implements machine.Script.
func (r *runner) CallScript(name string, arguments []any, result reflect.Type) (reflect.Value, error) {
	var callee any = stdlib.Lookup(name)
	if v := r.current.view.lookupVariable(name); v != nil && v.isScriptCallable() {
		callee = v.scriptValue
	}
	if builtin, ok := callee.(*value.Builtin); ok && builtin == nil {
		return reflect.Value{}, fmt.Errorf("%s is no longer a model", name)
	}
	return r.invokeCallable(name, value.AsCallable(callee), arguments, result)
}

// adaptCallable wraps a script func, model or builtin as a Go func of type t for the current execution.
func (r *runner) adaptCallable(callee value.Callable, t reflect.Type) reflect.Value {
	return makeAdapter(t, func(arguments []any, result reflect.Type) (reflect.Value, error) {
		return r.invokeCallable("a func argument", callee, arguments, result)
	})
}

// makeAdapter returns a func of type t that forwards to call. t has at most one result besides an error.
func makeAdapter(t reflect.Type, call func(arguments []any, result reflect.Type) (reflect.Value, error)) reflect.Value {
	outputs := signature{t: t}.outputTypes()
	return reflect.MakeFunc(t, func(in []reflect.Value) []reflect.Value {
		arguments, out := make([]any, len(in)), make([]reflect.Value, t.NumOut())
		for i, v := range in {
			arguments[i] = v.Interface()
		}
		for i := range out {
			out[i] = reflect.Zero(t.Out(i))
		}
		var resultType reflect.Type
		if len(outputs) > 0 {
			resultType = outputs[0]
		}
		switch result, err := call(arguments, resultType); {
		case errors.As(err, new(returnedError)) && len(outputs) < len(out):
			out[len(out)-1] = reflect.ValueOf(err)
		case err != nil:
			machine.Abort(err)
		case resultType != nil:
			out[0] = result
		}
		return out
	})
}

func (r *runner) invokeCallable(name string, callee value.Callable, arguments []any, result reflect.Type) (reflect.Value, error) {
	args := r.convertArguments(arguments)
	// The callee may read variables that Go has modified, and modify variables that Go will read.
	reads := selectAll
	model, isModel := callee.(scriptModel)
	_, isBuiltin := callee.(*value.Builtin)
	isSelfContained := isBuiltin && !slices.ContainsFunc(args.Values, func(v any) bool { _, numbers := value.ArrayOf(v); _, text := v.(string); return !numbers && !text })
	if isModel {
		reads = model.Reads
	}
	env := r.machine.NewCallEnv()
	if !isSelfContained {
		r.publishCells(reads)
		env = r.newReentrantEnv()
	}
	v, err := callee.Call(env, args)
	if !isSelfContained {
		err = cmp.Or(err, r.loadCells())
	}
	if err != nil || result == nil {
		return reflect.Value{}, err
	}
	if a, ok := value.ArrayOf(v); ok && a.Trace != nil {
		return reflect.ValueOf(a), nil // the call is part of a trace
	} else if v == nil {
		return reflect.Zero(result), nil
	}
	converted, err := toGo(v, result)
	if err != nil {
		return converted, fmt.Errorf("the result of %s %w; to select another type, use a type assertion, as in %[1]s(...).([]float64)", name, err)
	} else if library.MayHoldReference(result) {
		converted = library.DeepCopy(converted)
	}
	return converted, nil
}

// convertArguments converts a call's arguments to script values. Named arguments come last, in alphabetical order.
func (r *runner) convertArguments(arguments []any) (args value.Args) {
	named := value.Named{}
	for _, v := range arguments {
		if more, ok := v.(value.Named); ok {
			maps.Copy(named, more)
		} else {
			args.Values = append(args.Values, r.convertArgument(v))
		}
	}
	if len(named) > 0 {
		args.Names = make([]string, len(args.Values))
	}
	for _, name := range slices.Sorted(maps.Keys(named)) {
		args.Values, args.Names = append(args.Values, r.convertArgument(named[name])), append(args.Names, name)
	}
	return args
}

func (r *runner) convertArgument(argument any) any {
	if name, ok := argument.(machine.FuncName); ok {
		if v := r.current.view.lookupVariable(string(name)); v != nil {
			return v.scriptValue
		}
	}
	if value.IsSymbolic(argument) {
		return argument
	}
	return r.toScript(reflect.ValueOf(&argument).Elem(), false)
}
