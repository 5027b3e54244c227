package runtime

import (
	"fmt"
	"reflect"

	"github.com/wellposed/wellposed/runtime/internal/golang"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/value"
)

// Named holds the named arguments of a builtin that Go calls, as in fisher(p, Named{"c": 2}).
type Named = value.Named

// Set assigns a Go value to a variable. Numbers, slices and gonum's vectors and matrices are copied. Models,
// distributions, tables and results are shared, and must not be mutated afterwards.
//
// A script can call any func, and use it as a model if it has one of the signatures of a script's own. A first
// parameter of type context.Context gets the context of the call, and a final error ends the call or fails that evaluation.
// The interpreter calls the host's funcs one at a time, though not always from the same goroutine; see [Concurrent].
func (in *Interpreter) Set(name string, v any) error {
	if err := checkName(name); err != nil {
		return err
	}
	mutex := &in.hostMutex
	if marked, ok := v.(ConcurrentFunc); ok {
		if v, mutex = marked.f, nil; reflect.ValueOf(v).Kind() != reflect.Func {
			return fmt.Errorf("%s: Concurrent takes a func, not %T", name, v)
		}
	}
	converted := value.FromGo(v)
	if f := reflect.ValueOf(v); f.Kind() == reflect.Func {
		if converted = nil; !f.IsNil() {
			converted = golang.NewHostFunc(name, f, mutex)
		}
	}
	if converted == nil {
		return fmt.Errorf("%s cannot be set to nil", name)
	}
	if a, ok := value.ArrayOf(converted); ok {
		if err := num.CheckSize(a.Len()); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	in.machine.Set(name, value.Clone(converted))
	return nil
}

// ConcurrentFunc is a func that Concurrent has marked.
type ConcurrentFunc struct{ f any }

// Concurrent marks a func, for Set, as safe to call from several goroutines at once. A model made of it then runs on
// all the workers.
func Concurrent(f any) ConcurrentFunc { return ConcurrentFunc{f} }
