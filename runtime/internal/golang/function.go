package golang

import (
	"cmp"
	"context"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/wellposed/wellposed/runtime/internal/golang/machine"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/value"
)

// Func is a func that a script declares. It binds to the script's variables and other funcs at the time of use.
type Func struct {
	session  *Session
	fragment *fragment
	// lastFrozen caches its latest frozen form, and so its tapes, until a dependency changes.
	lastFrozen *frozenFunc
}

func (f *Func) String() string {
	header, _, _ := strings.Cut(strings.TrimPrefix(f.fragment.prefix, filePrefix)+f.fragment.code.Text(), "{\n")
	header, _, _ = strings.Cut(header, " {")
	return strings.TrimSpace(header)
}

// Call calls the func with numbers or symbols.
func (f *Func) Call(env *value.Env, args value.Args) (any, error) {
	r, err := f.freeze(env)
	if err != nil {
		return nil, err
	}
	return r.Call(env, args)
}

// Model traces the func to a tape, or else wraps it as a black box.
func (f *Func) Model(env *value.Env, use value.Use) (model.Model, error) {
	r, err := f.freeze(env)
	if err != nil {
		return nil, err
	}
	return r.Model(env, use)
}

// Freeze binds the func to a snapshot of the variables, except those that it modifies. Any goroutine may call the result.
func (f *Func) Freeze(env *value.Env) (any, error) { return f.freeze(env) }

type freezer interface {
	Freeze(env *value.Env) (any, error)
}

// frozenFunc is a Func with a snapshot of its variables.
type frozenFunc struct {
	boundFunc
	program *program
	view    view
}

func (f *Func) freeze(env *value.Env) (*frozenFunc, error) {
	if inProgress, ok := env.Context.Value(f).(*frozenFunc); ok { // recursion through a model
		return inProgress, nil
	}
	s := f.session
	u := s.collectUnit(f.fragment)
	p, err := s.compile(env, u, false)
	if err != nil {
		return nil, err
	}
	snapshot := u.variables
	for _, a := range p.accesses {
		if a.written {
			delete(snapshot, a.name)
		}
	}
	if p.machineBound {
		s.snapshotForClosures(snapshot)
	}
	for _, name := range p.calleeNames {
		if snapshot[name] == nil {
			snapshot[name] = nil // resolves to the builtin, even if a model later takes its name
		}
	}
	if f.lastFrozen != nil && f.lastFrozen.program == p && maps.Equal(f.lastFrozen.view.snapshot, snapshot) {
		return f.lastFrozen, nil
	}
	frozen := &frozenFunc{program: p, view: view{s, snapshot}}
	frozen.boundFunc = boundFunc{
		signature: p.signature, withCaller: frozen.runPlain, blackBoxReason: p.serialReason,
		copiesArguments: p.writesArguments || p.serialReason != "", stateful: p.serialReason != "",
	}
	reason := p.effectReason
	for _, a := range p.accesses {
		if strings.HasPrefix(a.key, "host ") && reason == "" {
			reason = "it calls " + a.name + ", a func of the host"
		}
	}
	if frozen.blackBoxReason = cmp.Or(reason, p.serialReason); reason == "" {
		frozen.findRecord, frozen.libraryLock = func(*machine.Machine) *machine.FuncRecord { return p.record }, &s.libraryMutex
	}
	if frozen.blackBoxReason == "" {
		frozen.tapes = new(sync.Map)
	}
	inner := *env
	inner.Context = context.WithValue(env.Context, f, frozen)
	if err := freezeCallables(&inner, snapshot, p.argumentNames); err != nil {
		return nil, err
	}
	f.lastFrozen = frozen
	return frozen, nil
}

// freezeCallables freezes the models in variables, and the funcs that argumentNames passes to the scripting language.
func freezeCallables(env *value.Env, variables map[string]*variable, argumentNames []string) error {
	for name, v := range variables {
		if v == nil {
			continue
		}
		f, ok := v.scriptValue.(freezer)
		if _, declared := f.(*Func); !ok || !v.isScriptCallable() && (!declared || !slices.Contains(argumentNames, name)) {
			continue
		}
		frozen, err := f.Freeze(env)
		if err != nil {
			return err
		}
		variables[name] = &variable{scriptValue: frozen, goType: v.goType}
	}
	return nil
}

func (f *frozenFunc) runPlain(env *value.Env, body func(caller) error) error {
	if f.program.serialReason != "" {
		return f.runOn(f.view.session.mainRunner, env, body)
	}
	return f.program.withPooledRunner(f.view.session, func(r *runner) error { return f.runOn(r, env, body) })
}

func (f *frozenFunc) runOn(r *runner, env *value.Env, body func(caller) error) error {
	return r.runProgram(env, f.program, f.view, func(entry reflect.Value) error { return body(r.newCaller(entry)) })
}
