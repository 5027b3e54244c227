package library

import (
	"context"
	"fmt"
	"io"
	"math/rand"
	randv2 "math/rand/v2"
	"reflect"
	"slices"
	"time"

	"github.com/wellposed/wellposed/stdlib/value"
)

// Host is the running program that calls a library func.
type Host interface {
	Env() *value.Env
	// Uint64 draws from the script's random stream.
	Uint64() uint64
	// Abort ends execution with an error that the program cannot recover from.
	Abort(err error)
	// Stop is Abort that takes effect when the library func returns, which unwinds a deep stack much faster.
	Stop(err error)
	// IsStopping reports whether execution has been canceled or stopped.
	IsStopping() bool
	Process() *Process
}

// findBinding returns the per-interpreter replacement for a symbol that uses process-wide state or needs a guard, or nil
// if the symbol needs none.
func findBinding(path, name string, symbol any) func(Host) any {
	switch path + "." + name {
	case "fmt.Print":
		return func(h Host) any { return func(a ...any) (int, error) { return fmt.Fprint(hostWriter{h, false}, a...) } }
	case "fmt.Println":
		return func(h Host) any {
			return func(a ...any) (int, error) { return fmt.Fprintln(hostWriter{h, false}, a...) }
		}
	case "fmt.Printf":
		return func(h Host) any {
			return func(format string, a ...any) (int, error) { return fmt.Fprintf(hostWriter{h, false}, format, a...) }
		}
	case "os.Stdout", "os.Stderr":
		return func(h Host) any { return variable{new(outputFile(hostWriter{h, name == "Stderr"}))} }
	case "context.Background", "context.TODO":
		return func(h Host) any { return func() context.Context { return h.Env().Context } }
	case "time.Sleep":
		return func(h Host) any { return func(d time.Duration) { sleep(h, d) } }
	case "time.UTC":
		return func(Host) any { return variable{new(new(*time.UTC))} }
	}
	if bind := findProcessBinding(path, name, symbol); bind != nil {
		return bind
	} else if bind := findGonumBinding(path, name, symbol); bind != nil {
		return bind
	}
	f := reflect.ValueOf(symbol)
	if f.Kind() != reflect.Func {
		return nil
	}
	g := findGuard(path, name, f.Type())
	switch {
	case path == "os", path == CorePrefix+"table" && isOneOf(name, "ReadFile WriteFile"):
		g = newPrecondition(resolvePathArgument)
	case path == "math/rand":
		return bindRandomFunc(name, g, func(h Host) any { return rand.New(v1Source{h}) })
	case path == "math/rand/v2":
		return bindRandomFunc(name, g, func(h Host) any { return randv2.New(h) })
	}
	return func(h Host) any { return applyGuard(g, f)(h).Interface() }
}

// resolvePathArgument resolves the first string argument, if there is one, against the script's directory.
func resolvePathArgument(h Host, in []reflect.Value) error {
	i := slices.IndexFunc(in, func(v reflect.Value) bool { return v.Kind() == reflect.String })
	if i < 0 {
		return nil
	}
	resolved, err := h.Env().Path(in[i].String())
	in[i] = reflect.ValueOf(resolved)
	return err
}

// bindRandomFunc replaces a func of the process-wide generator by the same method of the script's generator, behind g.
func bindRandomFunc(name string, g guard, generator func(Host) any) func(Host) any {
	if !reflect.ValueOf(generator(nil)).MethodByName(name).IsValid() {
		return nil
	}
	return func(h Host) any {
		return applyGuard(g, reflect.ValueOf(generator(h)).MethodByName(name))(h).Interface()
	}
}

// v1Source adapts a Host to math/rand.Source. Seed is a no-op, as rand.Seed is since Go 1.24.
type v1Source struct{ Host }

func (s v1Source) Int63() int64 { return int64(s.Uint64() >> 1) }
func (s v1Source) Seed(int64)   {}

// outputFile is the type of os.Stdout and os.Stderr.
type outputFile interface {
	io.Writer
	io.StringWriter
}

type hostWriter struct {
	host   Host
	stderr bool
}

func (o hostWriter) Write(p []byte) (int, error) {
	if o.stderr {
		return o.host.Env().Stderr.Write(p)
	}
	return o.host.Env().Stdout.Write(p)
}

func (o hostWriter) WriteString(text string) (int, error) { return o.Write([]byte(text)) }

func sleep(h Host, d time.Duration) {
	select {
	case <-time.After(d):
	case <-h.Env().Context.Done():
		h.Abort(h.Env().Context.Err())
	}
}
