// Package runtime is the wellposed interpreter, for the command and for any Go program that embeds it.
//
// Interpreters share nothing. One interpreter serves one goroutine at a time.
package runtime

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"runtime/debug"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/wellposed/wellposed/lang"
	"github.com/wellposed/wellposed/runtime/internal/eval"
	"github.com/wellposed/wellposed/runtime/internal/golang"
	"github.com/wellposed/wellposed/stdlib"
	"github.com/wellposed/wellposed/stdlib/parallel"
	"github.com/wellposed/wellposed/stdlib/report"
	"github.com/wellposed/wellposed/stdlib/stream"
	"github.com/wellposed/wellposed/stdlib/table"
	"github.com/wellposed/wellposed/stdlib/value"
)

// Options configures an interpreter. The zero value discards output and grants no permissions.
type Options struct {
	// Stdout receives what a script prints, and Stderr its warnings.
	Stdout, Stderr io.Writer
	// Stdin and Args are os.Stdin and os.Args for Go in a script. By default the input is empty, and there are no arguments.
	Stdin io.Reader
	Args  []string
	// Display, if set, receives the value of each expression statement, which is then not printed. It must not mutate it.
	Display func(v any)
	// Seed starts the random stream. One seed gives the same results with any number of workers.
	Seed uint64
	// Workers is the number of goroutines that compute; 0 means one for each core.
	Workers int
	// Progress receives progress reports of long tasks, from one goroutine at a time.
	Progress func(Progress)
	// Dir is the directory against which the paths given to RunFile, and those in Eval's code, are resolved.
	Dir string
	// Files, Programs and Network let a script read and write files, start programs, and make requests.
	Files, Programs, Network bool
	// Workbook and Painter add the .xlsx format and image files. They are optional, so that a host need not link them.
	Workbook table.Workbook
	Painter  report.Painter
	// Screen, if set, returns the size and color support of Stdout, for plots.
	Screen func() report.Screen
}

type (
	// Error is the type of every error in a script. Its Span gives the position, and Render the line with a caret.
	Error = lang.Error
	// AssertionError is the cause of an Error for a failed assert.
	AssertionError = eval.AssertionError
	// ExitError is the cause of an Error for a script that ended with log.Fatal, or with os.Exit and a code other than 0.
	ExitError = golang.ExitError
	// Progress is a progress report of a long task.
	Progress = stream.Progress
)

// Interpreter runs scripts, and keeps their variables from one to the next.
type Interpreter struct {
	options Options
	session *value.Session
	machine *eval.Machine
	busy    atomic.Bool
	// includeStack has the paths of the files being run, outermost first.
	includeStack []string
	history      history
	golang       *golang.Session // nil until a script has Go
	hostMutex    sync.Mutex      // held while a func of the host runs
}

// New returns an interpreter without variables.
func New(options Options) *Interpreter {
	in := &Interpreter{options: options}
	in.session = &value.Session{
		Stdout:      cmp.Or(options.Stdout, io.Discard),
		Stderr:      cmp.Or(options.Stderr, io.Discard),
		Stdin:       options.Stdin,
		Args:        options.Args,
		Workers:     options.Workers,
		Progress:    serializeProgress(options.Progress),
		Permissions: value.Permissions{Files: options.Files, Programs: options.Programs, Network: options.Network},
		Workbook:    options.Workbook,
		Painter:     options.Painter,
		Screen:      options.Screen,
		Version:     Version(),
		Script:      in.history.String,
		Help:        stdlib.Help,
		StartTime:   time.Now(),
	}
	in.session.Reseed(stream.Seed(options.Seed))
	in.machine = eval.New(host{in})
	return in
}

// serializeProgress wraps report in a mutex, since nested tasks report from different goroutines.
func serializeProgress(report func(Progress)) func(Progress) {
	if report == nil {
		return nil
	}
	var mutex sync.Mutex
	return func(p Progress) {
		mutex.Lock()
		defer mutex.Unlock()
		report(p)
	}
}

const modulePath = "github.com/wellposed/wellposed"

// Version returns the version of wellposed that this program was built with.
func Version() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, m := range append(info.Deps, &info.Main) {
			if m.Path == modulePath && strings.HasPrefix(m.Version, "v") {
				return m.Version
			}
		}
	}
	return "development version"
}

// Eval runs code, and returns the value of its last statement, or nil if that has none. A number is a float64, a vector
// a []float64, a matrix a *mat.Dense, and a result a pointer to its package's type. If a statement fails, those before
// it keep their effect, and the error is an *Error.
func (in *Interpreter) Eval(ctx context.Context, code string) (any, error) {
	return in.Run(ctx, "input", code)
}

// Run is Eval with a source name for error messages.
func (in *Interpreter) Run(ctx context.Context, name, code string) (any, error) {
	return in.runGuarded(ctx, func(env *value.Env) (any, error) { return in.runSource(env, &lang.Source{Name: name, Text: code}) })
}

// runGuarded runs one request of the host. It rejects concurrent use, converts a panic to an error, and copies the result.
func (in *Interpreter) runGuarded(ctx context.Context, run func(*value.Env) (any, error)) (v any, err error) {
	if !in.busy.CompareAndSwap(false, true) {
		return nil, errors.New("the interpreter is already running a script; give each goroutine its own")
	}
	ctx, release := context.WithCancel(parallel.WithSharedWorkers(ctx)) // cancellation releases per-request resources, such as a cache's lock
	defer release()
	defer func() {
		if cause := recover(); cause != nil {
			v, err = nil, fmt.Errorf("%w: %v", value.ErrInternal, cause)
		}
		in.includeStack = nil
		in.busy.Store(false)
	}()
	v, err = run(&value.Env{Context: ctx, Dir: in.options.Dir, Session: in.session})
	if exit, ok := errors.AsType[*ExitError](err); ok && exit.Code == 0 {
		return nil, nil
	}
	return value.Clone(v), err
}

func (in *Interpreter) runSource(env *value.Env, source *lang.Source) (any, error) {
	statements, err := lang.Parse(source)
	if err != nil {
		return nil, err
	}
	undo := in.history.add(source, len(in.includeStack) > 1)
	v, err := in.machine.Run(env, statements)
	if err != nil {
		undo()
	}
	return v, err
}

// Get returns a copy of a variable's value.
func (in *Interpreter) Get(name string) (any, bool) {
	v, ok := in.machine.Get(name)
	return value.Clone(v), ok
}

// Names returns the sorted names of the variables.
func (in *Interpreter) Names() []string { return in.machine.Names() }

// Override sets a variable to the value of an expression, and makes the script's first assignment to it do nothing.
func (in *Interpreter) Override(ctx context.Context, name, expression string) error {
	if err := checkName(name); err != nil {
		return err
	}
	_, err := in.runGuarded(ctx, func(env *value.Env) (any, error) {
		source := &lang.Source{Name: name, Text: expression}
		statements, err := lang.Parse(source)
		if err != nil {
			return nil, err
		}
		var statement *lang.ExprStatement
		if len(statements) == 1 {
			statement, _ = statements[0].(*lang.ExprStatement)
		}
		if statement == nil {
			return nil, lang.Errorf(lang.Span{Source: source}, "expected one expression")
		}
		v, err := in.machine.Evaluate(env, statement.Value)
		if err != nil {
			return nil, err
		}
		in.machine.Override(name, v)
		in.history.add(&lang.Source{Text: fmt.Sprintf("# set from outside: %s = %s", name, strings.Join(strings.Fields(expression), " "))}, false)
		return nil, nil
	})
	return err
}

// UnusedOverrides returns the sorted names given to Override that no script has used since, such as a misspelled one.
func (in *Interpreter) UnusedOverrides() []string { return in.machine.UnusedOverrides() }

func checkName(name string) error {
	if !lang.IsName(name) {
		return fmt.Errorf("%q is not a valid variable name", name)
	}
	return nil
}

// host adapts an Interpreter to eval.Host.
type host struct{ *Interpreter }

func (h host) Display(v any) {
	if h.options.Display != nil {
		h.options.Display(v)
	} else if h.options.Stdout != nil {
		fmt.Fprintln(h.options.Stdout, value.Brief(v))
	}
}
