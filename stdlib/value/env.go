package value

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"reflect"
	"time"

	"github.com/wellposed/wellposed/stdlib/parallel"
	"github.com/wellposed/wellposed/stdlib/report"
	"github.com/wellposed/wellposed/stdlib/stream"
	"github.com/wellposed/wellposed/stdlib/table"
)

// Env is the environment of one call. A model must not retain it, but use the context that it is evaluated with.
type Env struct {
	Context context.Context
	// Dir is the directory of the running script, against which paths are resolved.
	Dir string
	// Depth counts the calls of models and Go functions that enclose this one.
	Depth int
	// InModel is true inside a model's body, where only Pure builtins may be called, from any goroutine.
	InModel bool
	// Tracing is true while a model's body runs on symbols: once, whatever the number of points.
	Tracing bool
	// AppendBuffer is that of the variable being assigned, in a statement of the form v = append(v, ...), and otherwise nil.
	AppendBuffer *AppendBuffer
	*Session
}

// MaxDepth is the maximum call depth: 10,000 for a recursion, and an allowance for the calls that enclose it.
const MaxDepth = 10_000 + 16

// ErrTooDeep is the error for a call that exceeds MaxDepth.
var ErrTooDeep = errors.New("call depth exceeds the limit of 10,000; is there an infinite recursion in a model or function?")

// Session is the part of an interpreter that builtins share.
type Session struct {
	Stdout, Stderr io.Writer
	// Stdin, which may be nil, and Args are os.Stdin and os.Args for Go in a script.
	Stdin    io.Reader
	Args     []string
	Workers  int
	Progress func(stream.Progress)
	Permissions
	// Workbook and Painter are nil unless the host provides those formats.
	Workbook table.Workbook
	Painter  report.Painter
	// Screen, if set, returns the size and color support of Stdout.
	Screen func() report.Screen
	// Version is wellposed's version, and Script returns the source that has been run. Both go into a report.
	Version string
	Script  func() string
	// Help returns a builtin's help text. It is injected, since a direct reference would be an initialization cycle.
	Help func(name string) (string, error)
	// StartTime is when the interpreter was created.
	StartTime time.Time

	seed      stream.Seed
	seedCount int
	shared    map[sharedKey]any
}

type sharedKey struct {
	kind reflect.Type
	name string
}

// Shared returns the session's single T of that name, and calls create on first use.
func Shared[T any](s *Session, name string, create func(name string) T) T {
	key := sharedKey{reflect.TypeFor[T](), name}
	if s.shared == nil {
		s.shared = map[sharedKey]any{}
	}
	if s.shared[key] == nil {
		s.shared[key] = create(name)
	}
	return s.shared[key].(T)
}

// Permissions lists the external resources that a script may access.
type Permissions struct{ Files, Programs, Network bool }

// Reseed restarts the random stream.
func (s *Session) Reseed(seed stream.Seed) { s.seed, s.seedCount = seed, 0 }

// Seed is the seed that the random stream was last started with.
func (s *Session) Seed() stream.Seed { return s.seed }

// NextSeed advances the random stream.
func (s *Session) NextSeed() stream.Seed {
	s.seedCount++
	return s.seed.Split(s.seedCount)
}

// NewPool returns a pool of the interpreter's workers, or a serial pool inside a model.
func (e *Env) NewPool() parallel.Pool {
	if e.InModel {
		return parallel.NewPool(e.Context, 1)
	}
	return parallel.NewPool(e.Context, e.Workers)
}

// Path resolves a path against the script's directory. It requires the Files permission.
func (e *Env) Path(name string) (string, error) {
	if err := CheckPermission(e.Files, "Files"); err != nil {
		return "", err
	}
	if filepath.IsAbs(name) {
		return name, nil
	}
	return filepath.Join(e.Dir, name), nil
}

// CheckPermission returns an error that names the option, unless the host has set it.
func CheckPermission(granted bool, option string) error {
	if granted {
		return nil
	}
	return fmt.Errorf("not allowed: the host has not granted Options.%s", option)
}
