// Package machine runs rewritten Go on yaegi and is that code's runtime support: cancellation polling, limits on call
// depth, boxed interface values, deferred calls and the records of func values.
package machine

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"reflect"
	"strconv"
	"testing/fstest"

	"github.com/traefik/yaegi/interp"

	"github.com/wellposed/wellposed/lang"
	"github.com/wellposed/wellposed/runtime/internal/golang/library"
	"github.com/wellposed/wellposed/stdlib/value"
)

// Program is rewritten Go. Text declares a func Load and refers to Links[i] as h.Li.
type Program struct {
	Text  string
	Links []Link
}

// Link supplies a program with a compiled value, or with a type represented by a nil pointer to it.
type Link func(*Machine) reflect.Value

// Script is a program's interface to the scripting language.
type Script interface {
	// CellPointer returns a pointer to the storage of a script variable.
	CellPointer(key string, t reflect.Type) reflect.Value
	// CallScript calls a builtin, a model or a host function, and converts its result to type result. In a trace,
	// arguments may be symbolic, and a symbolic result is returned as a value.Array.
	CallScript(name string, args []any, result reflect.Type) (reflect.Value, error)
	// CallWithCallbacks calls compiled func f, which may retain the funcs in args and call them from any goroutine.
	CallWithCallbacks(f reflect.Value, args []reflect.Value) []reflect.Value
}

// FuncName refers to a script func in the arguments of CallScript, so that the func keeps its name and can be traced.
type FuncName string

// Machine is the execution state of the programs that run on one goroutine.
type Machine struct {
	Script Script
	// RecordsFuncs makes programs call RecordFunc for each func value that they create.
	RecordsFuncs bool
	// Position is the source span of the most recent operation that can fail.
	Position *lang.Span
	// Depth is the current call depth.
	Depth int
	// Interrupt is non-empty when the program must call Poll. Reading a channel's length is cheap and race-free.
	Interrupt chan struct{}

	env       *value.Env
	random    *rand.Rand
	classes   map[string]*Class
	panicking *activePanic
	abortErr  error // non-nil while an abort unwinds the stack
	entry     reflect.Value
	// remainingSteps is 0 if there is no limit.
	remainingSteps int
	funcRecords    funcRecords
	process        library.Process
}

// New returns a machine that reaches variables and builtins through script.
func New(script Script) *Machine {
	return &Machine{Script: script, Interrupt: make(chan struct{}, 1), classes: map[string]*Class{}}
}

// Load compiles p with yaegi and returns its entry func, to be passed to Call.
func (m *Machine) Load(p *Program) (entry reflect.Value, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%v", cause)
		}
		if err != nil {
			err = fmt.Errorf("the interpreter cannot run this valid Go; simplify the code (%w)", err)
		}
	}()
	links := make(map[string]reflect.Value, len(p.Links))
	for i, link := range p.Links {
		links["L"+strconv.Itoa(i)] = link(m)
	}
	yaegi := interp.New(interp.Options{Stdout: io.Discard, Stderr: io.Discard, SourcecodeFilesystem: fstest.MapFS{}})
	if err := yaegi.Use(interp.Exports{"h/h": links}); err != nil {
		return entry, err
	}
	if _, err := yaegi.Eval(p.Text); err != nil {
		return entry, err
	}
	yaegi.Symbols("script")["script"]["Load"].Call(nil)
	return m.entry, nil
}

// SetEntry records the entry func. The generated Load func calls it.
func (m *Machine) SetEntry(entry reflect.Value) { m.entry = entry }

// Enter installs env for calls of loaded funcs, which abort when env.Context is done. Calls of Enter may nest.
func (m *Machine) Enter(env *value.Env) (leave func()) {
	outerEnv, outerPosition, outerDepth, outerPanic := m.env, m.Position, m.Depth, m.panicking
	m.env, m.random = env, nil
	release := func() bool { return true }
	if env.Context.Done() != nil {
		release = context.AfterFunc(env.Context, m.signalInterrupt)
	}
	return func() {
		release()
		m.env, m.Position, m.Depth, m.panicking = outerEnv, outerPosition, outerDepth, outerPanic
		if outerEnv != nil && outerEnv.Context.Err() != nil {
			m.signalInterrupt()
		}
	}
}

// Call calls loaded func f and converts a panic to an error with a source position.
func (m *Machine) Call(f reflect.Value, args []reflect.Value) (results []reflect.Value, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = m.convertPanic(cause)
		} else if m.abortErr != nil { // compiled code recovered the abort's panic
			results, err = nil, m.convertPanic(abortPanic{m.abortErr})
		}
		m.abortErr = nil
	}()
	m.Position, m.Depth, m.panicking = nil, m.env.Depth, nil
	return f.Call(args), nil
}

func (m *Machine) signalInterrupt() {
	select {
	case m.Interrupt <- struct{}{}:
	default:
	}
}

// ErrStepLimit is the error of an execution that has exceeded the limit set by LimitSteps.
var ErrStepLimit = errors.New("the execution is past its step limit")

// LimitSteps makes execution abort after count more loop iterations and calls. A count of 0 removes the limit.
func (m *Machine) LimitSteps(count int) {
	m.remainingSteps = count
	m.signalInterrupt()
}

// maxPanicFrames is the largest number of frames that an abort unwinds by panicking. yaegi searches the whole program
// for each frame that a panic leaves, so deeper frames return instead.
const maxPanicFrames = 3

// Poll checks for cancellation or a requested abort. If there is one, it panics, or returns true to make the calling func
// return at once. A signal in Interrupt may be stale, from an earlier execution.
func (m *Machine) Poll(span *lang.Span, mayReturn bool) bool {
	select {
	case <-m.Interrupt:
	default:
	}
	if err := m.env.Context.Err(); err != nil {
		m.RequestAbort(span, err)
	}
	if m.remainingSteps == 1 {
		m.RequestAbort(span, ErrStepLimit)
	} else if m.remainingSteps > 1 {
		m.remainingSteps--
		m.signalInterrupt()
	}
	if m.abortErr == nil {
		return false
	}
	if m.signalInterrupt(); !mayReturn || m.Depth-m.env.Depth <= maxPanicFrames {
		Abort(m.abortErr)
	}
	return true
}

// RequestAbort makes the next Poll abort execution with err, located at span. The first request wins.
func (m *Machine) RequestAbort(span *lang.Span, err error) {
	if m.abortErr != nil {
		return
	}
	if m.abortErr = err; span.Source != nil {
		m.Position = span
	}
	m.signalInterrupt()
}

// Env returns the environment of the current execution.
func (m *Machine) Env() *value.Env { return m.env }

// NewCallEnv returns the environment for a call from the program to the script, at the current call depth.
func (m *Machine) NewCallEnv() *value.Env {
	inner := *m.env
	inner.Depth = m.Depth
	return &inner
}

// Uint64 draws from the script's random stream.
func (m *Machine) Uint64() uint64 {
	if m.random == nil {
		m.random = m.env.NextSeed().Rand()
	}
	return m.random.Uint64()
}
