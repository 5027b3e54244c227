package library

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"reflect"
	"slices"
	"strings"

	"github.com/wellposed/wellposed/stdlib/model"
)

// ExitError ends a script that has called os.Exit or log.Fatal.
type ExitError struct {
	Code int
}

func (e *ExitError) Error() string { return fmt.Sprintf("exit status %d", e.Code) }

func requestExit(h Host, code int) { h.Stop(model.Fatal(&ExitError{code})) }

// Process holds the state that is process-wide in compiled Go. Its fields are created on first use.
type Process struct {
	logger *log.Logger
	flags  *flag.FlagSet
}

func getLogger(h Host) *log.Logger {
	p := h.Process()
	if p.logger == nil {
		p.logger = log.New(hostWriter{h, true}, "", log.LstdFlags)
	}
	return p.logger
}

func getFlags(h Host) *flag.FlagSet {
	p := h.Process()
	if p.flags == nil {
		p.flags = flag.NewFlagSet(getArguments(h)[0], flag.ExitOnError)
	}
	return p.flags
}

// getArguments returns a copy of the script's os.Args, which is never empty.
func getArguments(h Host) []string {
	if h == nil || len(h.Env().Args) == 0 {
		return []string{"wellposed"}
	}
	return slices.Clone(h.Env().Args)
}

// findProcessBinding is findBinding for the arguments, standard input, exit, logger and flags of the process.
func findProcessBinding(path, name string, symbol any) func(Host) any {
	switch path + "." + name {
	case "os.Args":
		return func(h Host) any { return variable{new(getArguments(h))} }
	case "os.Exit":
		return func(h Host) any { return func(code int) { requestExit(h, code) } }
	case "os.Stdin":
		return func(h Host) any { return variable{new(io.Reader(hostReader{h}))} }
	case "fmt.Scan":
		return func(h Host) any { return func(a ...any) (int, error) { return fmt.Fscan(hostReader{h}, a...) } }
	case "fmt.Scanln":
		return func(h Host) any { return func(a ...any) (int, error) { return fmt.Fscanln(hostReader{h}, a...) } }
	case "fmt.Scanf":
		return func(h Host) any {
			return func(format string, a ...any) (int, error) { return fmt.Fscanf(hostReader{h}, format, a...) }
		}
	case "log.Default":
		return func(h Host) any { return func() *log.Logger { return getLogger(h) } }
	case "flag.CommandLine":
		return func(h Host) any {
			if h == nil {
				return symbol
			}
			return variable{new(getFlags(h))}
		}
	case "flag.Parse":
		return func(h Host) any { return func() { _ = parseFlags(h, getFlags(h), getArguments(h)[1:]) } }
	}
	switch path {
	case "log":
		return bindDefaultReceiver(path, name, symbol, getLogger)
	case "flag":
		return bindDefaultReceiver(path, name, symbol, getFlags)
	}
	return nil
}

// bindDefaultReceiver replaces a top-level func by the method of the same name on the script's own default instance. It
// returns nil if there is no such method.
func bindDefaultReceiver[T any](path, name string, symbol any, getReceiver func(Host) T) func(Host) any {
	method, found := reflect.TypeFor[T]().MethodByName(name)
	if !found || reflect.TypeOf(symbol).Kind() != reflect.Func {
		return nil
	}
	return func(h Host) any {
		guarded := GuardFunc(path, name, method.Func)(h)
		return reflect.MakeFunc(reflect.TypeOf(symbol), func(in []reflect.Value) []reflect.Value {
			return forwardCall(guarded, append([]reflect.Value{reflect.ValueOf(getReceiver(h))}, in...))
		}).Interface()
	}
}

// findProcessGuard is findGuard for the methods of packages log and flag that exit, or write to the real standard error.
func findProcessGuard(path, name string, t reflect.Type) guard {
	switch {
	case path == "log" && strings.HasPrefix(name, "Fatal"):
		return func(h Host, _ reflect.Value, in []reflect.Value) []reflect.Value {
			forwardCall(in[0].MethodByName(strings.Replace(name, "Fatal", "Print", 1)), in[1:])
			requestExit(h, 1)
			return nil
		}
	case path != "flag" || t.NumIn() == 0 || t.In(0) != reflect.TypeFor[*flag.FlagSet]():
		return nil
	case name == "Init": // a callback of Parse could restore flag.ExitOnError
		return newPrecondition(func(Host, []reflect.Value) error {
			return errors.New("FlagSet.Init is not available in a script; use flag.NewFlagSet")
		})
	case name == "Parse":
		return func(h Host, _ reflect.Value, in []reflect.Value) []reflect.Value {
			err := parseFlags(h, in[0].Interface().(*flag.FlagSet), in[1].Interface().([]string))
			return []reflect.Value{reflect.ValueOf(&err).Elem()}
		}
	}
	return newPrecondition(func(h Host, in []reflect.Value) error {
		redirectFlagOutput(h, in[0].Interface().(*flag.FlagSet))
		return nil
	})
}

func redirectFlagOutput(h Host, flags *flag.FlagSet) {
	if flags.Output() == io.Writer(os.Stderr) {
		flags.SetOutput(hostWriter{h, true})
	}
}

// parseFlags is flags.Parse, in which flag.ExitOnError ends the script instead of the process.
func parseFlags(h Host, flags *flag.FlagSet, arguments []string) error {
	redirectFlagOutput(h, flags)
	mode := flags.ErrorHandling()
	flags.Init(flags.Name(), flag.ContinueOnError)
	defer flags.Init(flags.Name(), mode)
	err := flags.Parse(arguments)
	switch {
	case err == nil || mode == flag.ContinueOnError:
	case mode == flag.PanicOnError:
		panic(err)
	case errors.Is(err, flag.ErrHelp):
		requestExit(h, 0)
	default:
		requestExit(h, 2)
	}
	return err
}

// hostReader reads the script's standard input. Cancellation abandons a blocked read.
type hostReader struct{ host Host }

func (r hostReader) Read(p []byte) (int, error) {
	env := r.host.Env()
	if env.Stdin == nil {
		return 0, io.EOF
	}
	buffer, done := make([]byte, len(p)), make(chan error, 1)
	go func() {
		n, err := env.Stdin.Read(buffer)
		buffer = buffer[:n]
		done <- err
	}()
	select {
	case err := <-done:
		return copy(p, buffer), err
	case <-env.Context.Done():
		r.host.Stop(env.Context.Err())
		return 0, env.Context.Err()
	}
}
