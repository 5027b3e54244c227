package golang

import (
	"context"
	"fmt"
	"reflect"
	"slices"

	"github.com/wellposed/wellposed/runtime/internal/golang/machine"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/report"
	"github.com/wellposed/wellposed/stdlib/value"
)

// Closure is a func value created at run time. It belongs to its runner, so its calls are serialized with the statements.
type Closure struct {
	runner   *runner
	f        reflect.Value
	variadic bool
}

func (c *Closure) String() string { return c.f.Type().String() }

// Call calls the closure with numbers.
func (c *Closure) Call(env *value.Env, args value.Args) (any, error) {
	return c.bind(nil).Call(env, args)
}

// Model traces the closure with the current values of its captured variables, or else wraps it as a black box.
func (c *Closure) Model(env *value.Env, use value.Use) (model.Model, error) {
	r, err := c.freeze(env)
	if err != nil {
		return nil, err
	}
	return r.Model(env, use)
}

// Freeze binds the closure to a snapshot of the script's variables. Its captured locals are not copied.
func (c *Closure) Freeze(env *value.Env) (any, error) { return c.freeze(env) }

func (c *Closure) freeze(env *value.Env) (*boundFunc, error) {
	s := c.runner.session
	if inProgress, ok := env.Context.Value(c).(*boundFunc); ok {
		return inProgress, nil
	} else if c.runner != s.mainRunner {
		return c.bind(nil), nil
	}
	snapshot := map[string]*variable{}
	s.snapshotForClosures(snapshot)
	frozen, inner := c.bind(snapshot), *env
	inner.Context = context.WithValue(env.Context, c, frozen)
	return frozen, freezeCallables(&inner, snapshot, nil)
}

func (c *Closure) bind(snapshot map[string]*variable) *boundFunc {
	r := c.runner
	execution := execution{&program{machineBound: true}, view{r.session, snapshot}}
	if r != r.session.mainRunner { // the closure is an argument of a call out of the current execution
		execution = r.current
	}
	return &boundFunc{
		signature: signature{name: "the func", t: c.f.Type(), variadic: c.variadic}, copiesArguments: true, stateful: true,
		blackBoxReason: "it is a func value without a known source", libraryLock: &r.session.libraryMutex,
		findRecord: func(m *machine.Machine) *machine.FuncRecord { return m.FindFuncRecord(c.f) },
		withCaller: func(env *value.Env, body func(caller) error) error {
			return r.runProgram(env, execution.program, execution.view, func(reflect.Value) error { return body(r.newCaller(c.f)) })
		},
	}
}

// snapshotForClosures adds to snapshot the variables that a closure of an earlier statement may read but does not modify.
func (s *Session) snapshotForClosures(snapshot map[string]*variable) {
	for name := range s.mainRunner.closureCallees {
		if v := s.lookupVariable(name); v != nil && v.isScriptCallable() {
			snapshot[name] = v
		}
	}
	for _, c := range s.mainRunner.cells {
		if c.goType == nil {
			continue
		}
		if v := s.lookupVariable(c.name); v != nil && v.key == c.key && !c.volatile && !c.machineBound {
			snapshot[c.name] = v
		} else if v != nil && v.key == c.key {
			delete(snapshot, c.name)
		}
	}
}

// recordCaptures records what the closures and interface values that outlive p may call.
func (r *runner) recordCaptures(p *program) {
	if !p.hasClosures {
		return
	}
	for _, name := range p.calleeNames {
		r.closureCallees[name] = true
	}
	for _, d := range p.dependencies {
		if declaration, ok := d.target.(*fragment); ok && p.machineBound {
			declaration.captured = true
		}
	}
}

// warnStaleClosures warns of the variables that hold already loaded code, which the redefinition p does not update.
func (s *Session) warnStaleClosures(env *value.Env, p *fragment, before namespace) {
	replaced := before.methods[p.receiver]
	if v, _ := s.scope.Lookup(p.name); p.kind == functionKind {
		if f, ok := v.(*Func); ok {
			replaced = []*fragment{f.fragment}
		}
	}
	if !slices.ContainsFunc(replaced, func(old *fragment) bool {
		return old.name == p.name && old.captured && old.code.Text() != p.code.Text()
	}) {
		return
	}
	holders := slices.DeleteFunc(s.scope.Names(), func(name string) bool { v := s.lookupVariable(name); return !v.machineBound || v.erased == errorType })
	if len(holders) > 0 {
		fmt.Fprintf(env.Stderr, "%v: warning: a closure or an interface value keeps the funcs that it was created with; recreate %s to use the new %s\n",
			p.code, report.JoinWords(holders, "or"), p.name)
	}
}
