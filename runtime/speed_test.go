package runtime_test

import (
	"context"
	_ "embed"
	"errors"
	"flag"
	"fmt"
	"path"
	"reflect"
	"regexp"
	goruntime "runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/wellposed/wellposed/runtime"
	"github.com/wellposed/wellposed/stdlib"
)

var callTimeout = flag.Duration("call-timeout", 5*time.Second, "the timeout of one call in a benchmark")

//go:embed speed_models_test.go
var modelSource string

// entryPoint is how a workload's model is written, and where its builtins are called from.
type entryPoint string

const (
	fromScript entryPoint = "script"   // a model, called in the language
	fromGo     entryPoint = "Go"       // a traced func, called from Go in the script
	blackBox   entryPoint = "blackbox" // the same with a func that cannot be traced
	fromHost   entryPoint = "host"     // a compiled func, with the result returned to the host
)

func (s workload) listEntryPoints() []entryPoint {
	if s.compiled == nil {
		return []entryPoint{fromScript, fromGo, fromHost}
	}
	return []entryPoint{fromScript, fromGo, blackBox, fromHost}
}

// newInterpreter returns an interpreter with the workload's model and variables.
func (s workload) newInterpreter(tb testing.TB, dir string, entry entryPoint, n int) *runtime.Interpreter {
	tb.Helper()
	in, code := runtime.New(runtime.Options{Dir: dir, Files: true}), s.model
	err := in.Set("N", n)
	switch {
	case s.compiled == nil || entry == fromScript:
	case entry == fromHost && s.hasNoCovariates:
		code, err = "", in.Set("g", runtime.Concurrent(func(x []float64) []float64 { return s.compiled(x, nil, n) }))
	case entry == fromHost:
		code, err = "", in.Set("g", runtime.Concurrent(func(x, d []float64) []float64 { return s.compiled(x, d, n) }))
	default:
		code = s.formatGoModel(entry == blackBox)
	}
	if err == nil {
		_, err = in.Eval(tb.Context(), code+"\n"+s.setup)
	}
	if err != nil {
		tb.Fatal(err)
	}
	return in
}

func (s workload) formatGoModel(untraceable bool) string {
	name := path.Ext(goruntime.FuncForPC(reflect.ValueOf(s.compiled).Pointer()).Name())[1:]
	parameters, arguments, guard := "x, d", "x, d", ""
	if s.hasNoCovariates {
		parameters, arguments = "x", "x, nil"
	}
	if untraceable {
		guard = "_ = float32(x[0])"
	}
	return fmt.Sprintf("%s\nfunc g(%s []float64) []float64 {\n%s\nreturn %s(%s, int(N))\n}", modelSource[strings.Index(modelSource, "import"):], parameters, guard, name, arguments)
}

var namedArgument = regexp.MustCompile(`(\w+)=`)

// formatStatement returns the statement that makes call from this entry point.
func (entry entryPoint) formatStatement(call string) string {
	name, _, _ := strings.Cut(call, "(")
	inGo := (entry == fromGo || entry == blackBox) && !slices.Contains([]string{"min", "max", "append"}, name) // Go has its own of these
	if match := namedArgument.FindStringIndex(call); match != nil && inGo {
		call = call[:match[0]] + "Named{" + namedArgument.ReplaceAllString(call[match[0]:len(call)-1], `"$1": `) + "})"
	}
	switch returnsValue := !slices.Contains([]string{"write", "plot", "report"}, name); {
	case inGo && returnsValue:
		return "result := " + call
	case inGo:
		return "go { " + call + " }"
	case entry != fromHost && returnsValue:
		return "result = " + call
	}
	return call
}

// BenchmarkBuiltins times every computational builtin, from every entry point, at each size. A call that exceeds
// -call-timeout is skipped, and so are its larger sizes.
func BenchmarkBuiltins(b *testing.B) {
	dir := b.TempDir()
	for _, s := range listWorkloads() {
		for _, entry := range s.listEntryPoints() {
			timedOut := map[string]bool{}
			for _, n := range s.sizes {
				var in *runtime.Interpreter
				for _, call := range s.calls {
					b.Run(fmt.Sprintf("%s/%s/%d/%s", s.name, entry, n, strings.ReplaceAll(call, " ", "")), func(b *testing.B) {
						if in == nil && !timedOut[call] {
							in = s.newInterpreter(b, dir, entry, n)
						}
						if timedOut[call] = timedOut[call] || !benchmarkStatement(b, in, entry.formatStatement(call)); timedOut[call] {
							b.Skip("over ", *callTimeout)
						}
					})
				}
			}
		}
	}
}

func benchmarkStatement(b *testing.B, in *runtime.Interpreter, statement string) (completed bool) {
	b.Helper()
	b.ReportAllocs()
	for b.Loop() {
		ctx, cancel := context.WithTimeout(b.Context(), *callTimeout)
		_, err := in.Eval(ctx, statement)
		if cancel(); errors.Is(err, context.DeadlineExceeded) {
			return false
		} else if err != nil {
			b.Fatal(err)
		}
	}
	return true
}

func TestEveryComputationalBuiltinIsBenchmarked(t *testing.T) {
	// These only describe or show something, or spend their time in another program.
	timed := strings.Fields(`proportional niw lognormal uniform triangular gumbel weibull gamma beta exponential loguniform poisson binomial column_names student truncate mixture unknown
		joint matern print seed clock help len external slurm umbridge
		combined_noise lognormal_noise student_noise correlated_noise nested series sample_design`)
	for _, s := range listWorkloads() {
		for _, call := range s.calls {
			timed = append(timed, call[:strings.Index(call, "(")])
		}
	}
	for _, name := range stdlib.Names() {
		if !slices.Contains(timed, name) {
			t.Errorf("no workload calls %s", name)
		}
	}
}

func TestEntryPointsDefineTheSameModel(t *testing.T) {
	for _, s := range listWorkloads() {
		if s.compiled == nil {
			continue
		}
		call := "g(start)"
		if !s.hasNoCovariates {
			call = "evaluate(g, [start], d=[1])[0]"
		}
		expected := s.newInterpreter(t, t.TempDir(), fromScript, 10)
		for _, entry := range s.listEntryPoints()[1:] {
			actual, err := s.newInterpreter(t, t.TempDir(), entry, 10).Eval(t.Context(), call)
			if err == nil {
				err = expected.Set("actual", actual)
			}
			if err == nil {
				_, err = expected.Eval(t.Context(), "assert near(actual, "+call+", tol=1e-12)")
			}
			if err != nil {
				t.Errorf("%s from entry point %s: %v", s.name, entry, err)
			}
		}
	}
}
