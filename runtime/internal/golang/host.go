package golang

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"sync"

	"github.com/wellposed/wellposed/runtime/internal/golang/library"
	"github.com/wellposed/wellposed/runtime/internal/golang/machine"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/value"
)

// HostFunc is a compiled func that the host has registered with a script.
type HostFunc struct {
	boundFunc
	f reflect.Value
	// scriptType is its type for Go in a script, without a leading context parameter; erasedType is that type erased.
	scriptType, erasedType reflect.Type
	mutex                  *sync.Mutex // nil if it may run concurrently
}

// NewHostFunc wraps the non-nil func f. Calls hold mutex, unless that is nil.
func NewHostFunc(name string, f reflect.Value, mutex *sync.Mutex) *HostFunc {
	in, out := slices.Collect(f.Type().Ins()), slices.Collect(f.Type().Outs())
	if takesContext(f) {
		in = in[1:]
	}
	if mutex != nil && slices.ContainsFunc(in, func(t reflect.Type) bool { return t.Kind() == reflect.Func }) {
		mutex = new(sync.Mutex) // its callbacks may call other host funcs, which would deadlock on a shared mutex
	}
	h := &HostFunc{f: f, mutex: mutex, scriptType: reflect.FuncOf(in, out, f.Type().IsVariadic()), erasedType: reflect.FuncOf(in, out, false)}
	h.boundFunc = boundFunc{
		signature:  signature{name: name, t: h.erasedType, variadic: f.Type().IsVariadic()},
		withCaller: h.withCaller, blackBoxReason: "it is a func of the host", copiesArguments: true,
	}
	return h
}

func takesContext(f reflect.Value) bool {
	return f.Type().NumIn() > 0 && f.Type().In(0) == reflect.TypeFor[context.Context]()
}

// Model calls a func of a common signature directly, since reflection costs several times as much as a small formula.
func (h *HostFunc) Model(env *value.Env, use value.Use) (model.Model, error) {
	m, err := h.boundFunc.Model(env, use)
	call := newDirectCall(h.f.Interface())
	if err != nil || call == nil {
		return m, err
	}
	return model.BlackBox(m.Signature(), m.Traits(), func() model.Runner {
		return lockedRunner{model.PointRunner(h.name, func(_ context.Context, x, d, y []float64) error {
			outputs, err := call(x, d, y[:0])
			if err == nil && len(outputs) != len(y) {
				return model.NewOutputCountError(h.name, len(outputs), len(y))
			}
			copy(y, outputs)
			return err
		}), h.mutex}
	}), nil
}

// lockedRunner holds the host's mutex, if there is one, for a whole block.
type lockedRunner struct {
	model.Runner
	mutex *sync.Mutex
}

func (r lockedRunner) Eval(ctx context.Context, x, d, y model.Block) error {
	if r.mutex != nil {
		r.mutex.Lock()
		defer r.mutex.Unlock()
	}
	return r.Runner.Eval(ctx, x, d, y)
}

// newDirectCall returns a reflection-free call of f that may append its outputs to y, or nil for any other signature.
// Slice arguments are copied, since the host may retain them.
func newDirectCall(f any) func(x, d, y []float64) ([]float64, error) {
	type vector = []float64
	clone := func(v vector) vector { return append(make(vector, 0, len(v)), v...) }
	switch f := f.(type) {
	case func(float64) float64:
		return func(x, _, y vector) (vector, error) { return append(y, f(x[0])), nil }
	case func(_, _ float64) float64:
		return func(x, _, y vector) (vector, error) { return append(y, f(x[0], x[1])), nil }
	case func(_, _, _ float64) float64:
		return func(x, _, y vector) (vector, error) { return append(y, f(x[0], x[1], x[2])), nil }
	case func(vector) float64:
		return func(x, _, y vector) (vector, error) { return append(y, f(clone(x))), nil }
	case func(_, _ vector) float64:
		return func(x, d, y vector) (vector, error) { return append(y, f(clone(x), clone(d))), nil }
	case func(vector) vector:
		return func(x, _, _ vector) (vector, error) { return f(clone(x)), nil }
	case func(_, _ vector) vector:
		return func(x, d, _ vector) (vector, error) { return f(clone(x), clone(d)), nil }
	case func(vector) (vector, error):
		return func(x, _, _ vector) (vector, error) { return f(clone(x)) }
	case func(_, _ vector) (vector, error):
		return func(x, d, _ vector) (vector, error) { return f(clone(x), clone(d)) }
	}
	return nil
}

func (h *HostFunc) String() string { return "host " + h.scriptType.String() }

// invoke calls the func under its mutex. It copies the results before the next call can reuse their storage.
func (h *HostFunc) invoke(ctx context.Context, in []reflect.Value) (out []reflect.Value, err error) {
	if h.mutex != nil {
		h.mutex.Lock()
		defer h.mutex.Unlock()
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	defer func() {
		if cause := recover(); cause != nil {
			if err = machine.AbortError(cause); err == nil {
				err = model.Fatal(fmt.Errorf("%s panicked: %v", h.name, cause))
			}
		}
	}()
	if takesContext(h.f) {
		in = append([]reflect.Value{reflect.ValueOf(&ctx).Elem()}, in...)
	}
	if h.variadic {
		out = h.f.CallSlice(in)
	} else {
		out = h.f.Call(in)
	}
	library.DeepCopyAll(out)
	return out, nil
}

func (h *HostFunc) withCaller(env *value.Env, body func(caller) error) error {
	return body(caller{
		toScript: func(v reflect.Value) any {
			if v.Kind() != reflect.Func {
				return value.FromGo(v.Interface())
			} else if v.IsNil() {
				return newTypedNil(v.Type())
			}
			return NewHostFunc("the result of "+h.name, v, h.mutex)
		},
		adaptCallable: func(callee value.Callable, t reflect.Type) reflect.Value {
			return makeAdapter(t, func(arguments []any, result reflect.Type) (reflect.Value, error) {
				for i, v := range arguments {
					arguments[i] = value.Clone(value.FromGo(v))
				}
				v, err := callee.Call(env, value.Args{Values: arguments})
				if err != nil || result == nil {
					return reflect.Value{}, err
				}
				return toGo(value.Clone(v), result)
			})
		},
		call: func(in []reflect.Value) ([]reflect.Value, error) {
			out, err := h.invoke(env.Context, in)
			if err != nil {
				return nil, err
			}
			return splitError(out)
		},
	})
}

// bindToRunner returns the func in the form that Go code on r calls.
func (h *HostFunc) bindToRunner(r *runner) reflect.Value {
	return reflect.MakeFunc(h.erasedType, func(in []reflect.Value) []reflect.Value {
		out, err := h.invoke(r.newReentrantEnv().Context, in)
		if err != nil {
			machine.Abort(err)
		}
		return out
	})
}
