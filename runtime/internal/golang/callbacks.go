package golang

import (
	"context"
	"maps"
	"reflect"

	"github.com/wellposed/wellposed/runtime/internal/golang/machine"
	"github.com/wellposed/wellposed/stdlib/parallel"
)

// CallWithCallbacks implements machine.Script. It replaces the contexts and pools in args, so that the call is canceled
// with the current execution.
func (r *runner) CallWithCallbacks(f reflect.Value, args []reflect.Value) []reflect.Value {
	r.publishCells(selectAll)
	calleeEnv, execution := r.newReentrantEnv(), r.current
	if r == r.session.mainRunner { // a model built from the callbacks keeps a snapshot of the variables
		execution.view.snapshot = map[string]*variable{}
		r.session.snapshotForClosures(execution.view.snapshot)
		maps.Copy(execution.view.snapshot, r.current.view.snapshot)
		for _, a := range execution.program.accesses {
			if a.written {
				delete(execution.view.snapshot, a.name)
			}
		}
		if err := freezeCallables(calleeEnv, execution.view.snapshot, nil); err != nil {
			machine.Abort(err)
		}
	}
	for i, arg := range args {
		if arg.Type() == reflect.TypeFor[context.Context]() {
			args[i] = reflect.ValueOf(calleeEnv.Context)
		} else if pool, ok := reflect.TypeAssert[parallel.Pool](arg); ok {
			args[i] = reflect.ValueOf(parallel.NewPool(calleeEnv.Context, pool.WorkerCount()))
		}
		if arg.Kind() != reflect.Func || arg.IsNil() {
			continue
		}
		args[i] = reflect.MakeFunc(arg.Type(), func(in []reflect.Value) (out []reflect.Value) {
			env := *calleeEnv
			if len(in) > 0 && in[0].Type() == reflect.TypeFor[context.Context]() {
				env.Context = in[0].Interface().(context.Context)
				if env.Context.Value(r) == nil {
					env.Context = context.WithValue(env.Context, r, calleeEnv.Context.Value(r))
				}
			}
			if err := r.runProgram(&env, execution.program, execution.view, func(reflect.Value) (err error) {
				out, err = r.machine.Call(arg, in)
				return err
			}); err != nil {
				panic(err)
			}
			return out
		})
	}
	return f.Call(args)
}
