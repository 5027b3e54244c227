package golang

import (
	"context"
	"reflect"

	"github.com/wellposed/wellposed/runtime/internal/golang/machine"
	"github.com/wellposed/wellposed/stdlib/value"
)

// runner is a machine with storage for the script's variables. One goroutine uses it at a time.
type runner struct {
	session   *Session
	machine   *machine.Machine
	semaphore semaphore
	cells     map[string]*cell
	// closureCallees holds the names of the builtins and models that its closures may call.
	closureCallees map[string]bool
	// entry is the entry func of the single program that a pooled runner has loaded.
	entry reflect.Value
	// current is the innermost execution, and listDepth is the recursion depth of toScript.
	current   execution
	listDepth int
}

type execution struct {
	program *program
	view    view
}

func newRunner(s *Session) *runner {
	r := &runner{session: s, semaphore: newSemaphore(), cells: map[string]*cell{}, closureCallees: map[string]bool{}}
	r.machine = machine.New(r)
	return r
}

// semaphore is a binary semaphore whose acquisition can be canceled.
type semaphore chan struct{}

func newSemaphore() semaphore { return make(semaphore, 1) }

// lock acquires the runner, and returns the semaphore to receive from to release it. While an execution waits for compiled
// code, that code's callbacks serialize on a nested semaphore, which they find in their context.
func (r *runner) lock(ctx context.Context) (semaphore, error) {
	s, ok := ctx.Value(r).(semaphore)
	if !ok {
		s = r.semaphore
	}
	select {
	case s <- struct{}{}:
		return s, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// newReentrantEnv returns the environment for a call out of the current execution, with a nested semaphore for callbacks.
func (r *runner) newReentrantEnv() *value.Env {
	env := r.machine.NewCallEnv()
	env.Context = context.WithValue(env.Context, r, newSemaphore())
	return env
}

// runProgram loads the variables, calls body with the program's entry, and publishes the modified variables, even if
// body failed.
func (r *runner) runProgram(env *value.Env, p *program, v view, body func(entry reflect.Value) error) error {
	acquired, err := r.lock(env.Context)
	if err != nil {
		return err
	}
	defer func() { <-acquired }()
	entry := r.entry
	if r == r.session.mainRunner && p.code != nil {
		if !p.mainEntry.IsValid() {
			if p.mainEntry, err = r.machine.Load(p.code); err != nil {
				return err
			}
			r.recordCaptures(p)
		}
		entry = p.mainEntry
	}
	outer := r.current
	r.current = execution{p, v}
	defer func() { r.current = outer }()
	defer r.machine.Enter(env)()
	if err := r.loadCells(); err != nil {
		return err
	}
	defer r.publishCells(selectAll)
	return body(entry)
}

// withPooledRunner calls body with exclusive use of a runner that has loaded p.
func (p *program) withPooledRunner(s *Session, body func(*runner) error) (err error) {
	var r *runner
	p.mutex.Lock()
	if idle := p.idleRunners; len(idle) > 0 {
		r, p.idleRunners = idle[len(idle)-1], idle[:len(idle)-1]
	}
	p.mutex.Unlock()
	if r == nil {
		r = newRunner(s)
		if r.entry, err = r.machine.Load(p.code); err != nil {
			return err
		}
	}
	defer func() {
		p.mutex.Lock()
		p.idleRunners = append(p.idleRunners, r)
		p.mutex.Unlock()
	}()
	return body(r)
}

// newCaller returns the caller of f, a func of the current execution.
func (r *runner) newCaller(f reflect.Value) caller {
	return caller{machine: r.machine, adaptCallable: r.adaptCallable, toScript: func(v reflect.Value) any { return r.toScript(v, false) }, call: func(in []reflect.Value) ([]reflect.Value, error) {
		out, err := r.machine.Call(f, in)
		if err != nil {
			return nil, err
		}
		return splitError(out)
	}}
}
