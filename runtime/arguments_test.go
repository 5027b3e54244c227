package runtime_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/wellposed/wellposed/runtime"
	"github.com/wellposed/wellposed/stdlib"
	"github.com/wellposed/wellposed/stdlib/value"
)

// TestBuiltinsRejectInvalidArguments takes the call in each builtin's example, and passes every probe value to each
// parameter of its signature in turn. A probe outside the parameter's domain (see lookupDomain) must give an error with
// a position. A probe inside it may still be invalid, by its size for example, so it only must not cause a panic.
func TestBuiltinsRejectInvalidArguments(t *testing.T) {
	for _, subject := range stdlib.Subjects() {
		for _, builtin := range subject.Builtins {
			t.Run(builtin.Name, func(t *testing.T) {
				t.Parallel()
				checkArguments(t, builtin)
			})
		}
	}
}

func checkArguments(t *testing.T, builtin *value.Builtin) {
	directory := t.TempDir()
	example := captureExampleArguments(t, builtin, directory)
	// Programs and Network are not granted, so that a probe cannot become a command or a request.
	interpreter := runtime.New(runtime.Options{Dir: directory, Files: true, Workers: 1})
	mustEval(t, interpreter, probeSetup)
	var arguments []argument
	for i, v := range example.Values {
		arguments = append(arguments, argument{example.Name(i), fmt.Sprint("example", i)})
		mustSet(t, interpreter, arguments[i].code, v)
	}
	if _, err := interpreter.Eval(t.Context(), formatCall(builtin, arguments)); err != nil && !isPermissionError(err) {
		t.Fatalf("the example's call fails, so no rejection would be informative: %v", err)
	}
	for _, slot := range listSlots(builtin, arguments) {
		var accepted []string
		allowed := lookupDomain(builtin.Name, slot.parameter)
		for _, p := range listProbes() {
			call := formatCall(builtin, slot.substitute(arguments, p.code))
			result, err := interpreter.Eval(t.Context(), call)
			checkOutcome(t, call, result, err)
			if allowed&p.class == 0 && (err == nil || isPermissionError(err)) {
				accepted = append(accepted, p.code)
			}
		}
		if len(accepted) > 0 {
			t.Errorf("%s.%s accepts %s; expected an error, or a wider domain in parameterDomains",
				builtin.Name, slot.parameter, strings.Join(accepted, "; "))
		}
	}
	result, err := interpreter.Eval(t.Context(), builtin.Name+"()")
	checkOutcome(t, builtin.Name+"()", result, err)
}

// isPermissionError reports whether a call passed argument validation, and was then denied a permission.
func isPermissionError(err error) bool { return strings.Contains(err.Error(), "has not granted") }

// checkOutcome fails on a panic, an error without a position, or a malformed format string.
func checkOutcome(t *testing.T, call string, result any, err error) {
	t.Helper()
	if err == nil {
		if strings.Contains(value.Brief(result)+value.JSON(result), "%!") {
			t.Errorf("%s prints %s", call, value.Brief(result))
		}
	} else if !errors.As(err, new(*runtime.Error)) || errors.Is(err, value.ErrInternal) ||
		strings.Contains(err.Error(), "panic") || strings.Contains(err.Error(), "%!") {
		t.Errorf("%s: %v", call, err)
	}
}

// captureExampleArguments runs a builtin's example up to its first call of the builtin, and returns the arguments.
func captureExampleArguments(t *testing.T, builtin *value.Builtin, directory string) value.Args {
	t.Helper()
	interpreter, spy := runtime.New(runtime.Options{Dir: directory, Files: true, Programs: true, Workers: 1}), &argumentSpy{}
	mustSet(t, interpreter, builtin.Name, spy)
	// An example that needs a cluster or a server guards its call with a false variable. The spy makes the call harmless.
	code := strings.ReplaceAll(builtin.Example, " = false\n", " = true\n")
	if _, err := interpreter.Eval(t.Context(), code); !errors.Is(err, errCaptured) {
		t.Fatalf("the example does not reach a call of %s: %v", builtin.Name, err)
	}
	return spy.args
}

var errCaptured = errors.New("arguments captured")

// argumentSpy records the arguments of a call, and stops the script.
type argumentSpy struct{ args value.Args }

func (s *argumentSpy) Call(_ *value.Env, args value.Args) (any, error) {
	s.args = value.Args{Values: slices.Clone(args.Values), Names: args.Names}
	return nil, errCaptured
}

// argument is the source code of an argument. name is empty for a positional one.
type argument struct{ name, code string }

func formatCall(builtin *value.Builtin, arguments []argument) string {
	words := make([]string, len(arguments))
	for i, a := range arguments {
		words[i] = strings.TrimPrefix(a.name+"="+a.code, "=")
	}
	return builtin.Name + "(" + strings.Join(words, ", ") + ")"
}

// argumentSlot is a parameter and the index of its argument in the example's call, or -1 if the example omits it.
type argumentSlot struct {
	parameter string // "..." for a variadic parameter
	index     int
}

// listSlots returns a slot for each of the example's arguments, and for each declared parameter that it omits.
func listSlots(builtin *value.Builtin, arguments []argument) (slots []argumentSlot) {
	parameters := builtin.Parameters()
	beforeVariadic, _, isVariadic := strings.Cut(builtin.Signature, "...")
	for i, a := range arguments {
		switch {
		case slices.Contains(parameters, a.name):
			slots = append(slots, argumentSlot{a.name, i})
		case a.name == "" && (!isVariadic || i < strings.Count(beforeVariadic, ",")):
			slots = append(slots, argumentSlot{parameters[i], i})
		default:
			slots = append(slots, argumentSlot{"...", i})
		}
	}
	for _, name := range parameters {
		if !slices.ContainsFunc(slots, func(s argumentSlot) bool { return s.parameter == name }) {
			slots = append(slots, argumentSlot{name, -1})
		}
	}
	return slots
}

// substitute returns a copy of arguments with code in the slot.
func (s argumentSlot) substitute(arguments []argument, code string) []argument {
	arguments = slices.Clone(arguments)
	if s.index < 0 {
		return append(arguments, argument{s.parameter, code})
	}
	arguments[s.index].code = code
	return arguments
}
