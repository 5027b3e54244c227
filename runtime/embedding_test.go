package runtime_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	goruntime "runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/runtime"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/problem"
)

func mustEval(t *testing.T, in *runtime.Interpreter, code string) any {
	t.Helper()
	v, err := in.Eval(t.Context(), code)
	if err != nil {
		t.Fatalf("%s: %v", code, err)
	}
	return v
}

func mustSet(t *testing.T, in *runtime.Interpreter, name string, v any) {
	t.Helper()
	if err := in.Set(name, v); err != nil {
		t.Fatal(err)
	}
}

func TestSetAcceptsValuesAndFuncs(t *testing.T) {
	t.Parallel()
	in, kept, reused := runtime.New(runtime.Options{}), []float64{1, 2}, make([]float64, 1)
	matrix, err := model.NewMatrix(mat.NewDense(1, 2, []float64{3, 4}))
	if err != nil {
		t.Fatal(err)
	}
	for name, v := range map[string]any{
		"kept": kept, "count": uint8(3), "column": mat.NewVecDense(2, []float64{5, 6}), "S": mat.NewSymDense(2, []float64{2, 1, 1, 2}), "H": matrix,
		"repeat": strings.Repeat, "add": func(first int, rest ...int) int { return first + len(rest) },
		"trace": func(m mat.Matrix) float64 { return mat.Trace(m) }, "rows": func(m [][]float64) int { return len(m) },
		"mutate": func(v []float64) []float64 { v[0] = -1; reused[0]++; return reused },
		"both":   func(ctx context.Context, a float64) (float64, bool, error) { return 2 * a, ctx != nil, nil },
		"apply":  func(f func(float64) float64, x float64) float64 { return f(x) }, "half": func(x float64) float64 { return x / 2 },
	} {
		mustSet(t, in, name, v)
	}
	kept[0] = 100
	for _, c := range []struct {
		code     string
		expected any
	}{
		{`kept + count + column`, []float64{9, 11}},
		{`repeat("ab", count)`, "ababab"},
		{`[add(1), add(1, 5, 6), trace(S), rows(S), H(1, 1)]`, []float64{1, 3, 4, 2, 7}},
		{`a = mutate(kept); b = mutate(kept); [kept[0], a[0], b[0]]`, []float64{1, 1, 2}},
		{`both(2)`, []float64{4, 1}},
		{`model m(x) = half(x) + 1; apply(m, 4)`, 3.0},
		{`jacobian(m, [1])[0, 0] - 0.5 < 1e-9`, true},
		{`y, ok, err := both(half(3)); z := apply(func(x float64) float64 { return half(x) + H(0, 1) }, y) + float64(add(1, 1)); z`, 7.5},
		{`go { mutate(kept) }; kept`, []float64{-1, 2}},
	} {
		if actual := mustEval(t, in, c.code); !reflect.DeepEqual(actual, c.expected) {
			t.Errorf("%s is %v, expected %v", c.code, actual, c.expected)
		}
	}
	for name, v := range map[string]any{"a b": 1, "none": nil, "noFunc": (func())(nil), "noMatrix": (*mat.Dense)(nil), "marked": runtime.Concurrent(1)} {
		if in.Set(name, v) == nil {
			t.Errorf("Set(%q, %v) gave no error", name, v)
		}
	}
}

func TestHostFuncErrorsHavePositions(t *testing.T) {
	t.Parallel()
	in, hostError := runtime.New(runtime.Options{}), errors.New("dry bed")
	mustSet(t, in, "fails", func(float64) (float64, error) { return 0, hostError })
	mustSet(t, in, "panics", func(float64) float64 { panic("cracked") })
	mustSet(t, in, "reenters", func() error { _, err := in.Eval(t.Context(), "1"); return err })
	for code, expected := range map[string]string{
		"\nfails(1)": "dry bed", "\npropagate(fails, normal(0, 1))": "dry bed", "\npanics(1)": "cracked", "\npropagate(panics, normal(0, 1))": "cracked",
		"\ny := panics(1)": "cracked", "\nreenters()": "already running", "\nfails([1, 2])": "must be a number",
	} {
		_, err := in.Eval(t.Context(), code)
		var located *runtime.Error
		if !errors.As(err, &located) || !strings.Contains(err.Error(), expected) || expected == "dry bed" && !errors.Is(err, hostError) {
			t.Errorf("%s gives %v, expected %s", code, err, expected)
		} else if line, _ := located.Span.Position(); line != 2 {
			t.Errorf("%s fails on line %d", code, line)
		}
	}
}

func TestHostFuncsAreSerializedUnlessConcurrent(t *testing.T) {
	t.Parallel()
	in := runtime.New(runtime.Options{Workers: 8})
	var activeCalls atomic.Int32
	calls := 0 // unguarded, for the race detector
	for _, name := range []string{"f", "g"} {
		mustSet(t, in, name, func(x float64) float64 {
			if activeCalls.Add(1) > 1 {
				t.Error("two calls overlap")
			}
			calls++
			goruntime.Gosched()
			activeCalls.Add(-1)
			return x
		})
	}
	mustEval(t, in, "func sum2(x float64) float64 { return f(x) + g(x) }\npropagate(f, normal(0, 1), n=8192); propagate(sum2, normal(0, 1), n=8192)")
	if calls != 3*8192 {
		t.Errorf("%d calls, expected %d", calls, 3*8192)
	}
	// The first call waits for a second, so these end only if two can run at once.
	for _, g := range []string{"h", "through"} {
		var arrived atomic.Int32
		var waiting atomic.Bool
		barrier := make(chan struct{})
		mustSet(t, in, "h", runtime.Concurrent(func(x float64) float64 {
			if !waiting.Load() {
				return x
			} else if arrived.Add(1) == 2 {
				close(barrier)
			}
			<-barrier
			return x
		}))
		m := mustEval(t, in, "func through(x float64) float64 { return h(x) }\nproblem("+g+", normal(0, 1), noise=1)").(*problem.Problem).Model
		waiting.Store(true)
		var group sync.WaitGroup
		for range 2 {
			group.Go(func() {
				if y, err := model.EvaluatePoint(t.Context(), m, []float64{3}, nil); err != nil || y[0] != 3 {
					t.Errorf("%s gives %v, %v", g, y, err)
				}
			})
		}
		group.Wait()
	}
}

func TestFuncWithSideEffectsRunsSerially(t *testing.T) {
	t.Parallel()
	actual := mustEval(t, runtime.New(runtime.Options{Workers: 8}), `
calls = 0; scratch = [0]
func square(x float64) float64 { calls++; scratch[0] = x; return scratch[0] * scratch[0] }
model twice(x) = 2 * square(x)
func outer(x float64) float64 { return twice(x) + 1 }
model exact(x) = 2 * x^2 + 1
X = normal(0, 1)
[propagate(outer, X, n=4096, seed=1).mean[0] - propagate(exact, X, n=4096, seed=1).mean[0], calls]`).([]float64)
	if math.Abs(actual[0]) > 1e-12 || actual[1] != 4096 {
		t.Errorf("the mean is off by %v after %v calls, expected 0 after 4096", actual[0], actual[1])
	}
}

func TestRandomFuncIsIndependentOfWorkerCount(t *testing.T) {
	t.Parallel()
	const code = `import "math/rand/v2"
func noisy(x float64) float64 { return x + rand.NormFloat64() }
propagate(noisy, normal(0, 1), n=2^14).sd[0]`
	serialSD, parallelSD := mustEval(t, runtime.New(runtime.Options{Workers: 1}), code).(float64), mustEval(t, runtime.New(runtime.Options{Workers: 8}), code)
	if serialSD != parallelSD || math.Abs(serialSD-math.Sqrt2) > 0.04 { // five standard errors
		t.Errorf("the sd is %v with one worker and %v with eight, expected about sqrt(2)", serialSD, parallelSD)
	}
}

func TestCancellationStopsLoopsAndPreservesState(t *testing.T) {
	t.Parallel()
	in := runtime.New(runtime.Options{})
	mustSet(t, in, "cancel", func() {})
	mustEval(t, in, `import ("sort"; "time")
func counter() func() float64 { n := 0.0; return func() float64 { n++; return n } }
next := counter()
func spin(x float64) float64 { cancel(); for {} }
func deep(n int) int { if n == 0 { spin(0) }; return deep(n-1) + 1 }
func fib(n int) int { if n < 2 { return n }; return fib(n-1) + fib(n-2) }
func ignorePanics() { for { func() { defer func() { recover() }(); spin(0) }() } }
model slow(x) = spin(x)`)
	for i, code := range []string{
		"spin(0)", "go { cancel(); for {} }", "go { cancel(); again: goto again }", "deep(900)", "go { cancel(); fib(200) }", "ignorePanics()",
		"go { cancel(); time.Sleep(time.Hour) }", "propagate(spin, normal(0, 1))", "propagate(slow, normal(0, 1))", "go { for range 1 << 62 { slow(1) } }",
		"go { v := make([]int, 100); sort.Slice(v, func(i, j int) bool { spin(0); return true }) }",
		"cancel(); for i in 1..1e6 { for j in 1..1e6 { k = j } }",
	} {
		ctx, cancel := context.WithCancel(t.Context())
		mustSet(t, in, "cancel", func() { cancel() })
		if _, err := in.Eval(ctx, code); !errors.Is(err, context.Canceled) {
			t.Errorf("%s ends with %v", code, err)
		}
		cancel()
		if actual := mustEval(t, in, "[next(), fib(10)]"); !reflect.DeepEqual(actual, []float64{float64(i + 1), 55}) {
			t.Errorf("after %s, the funcs give %v", code, actual)
		}
	}
}

func TestPermissionsApplyToImports(t *testing.T) {
	t.Parallel()
	const stdlibPath = "github.com/wellposed/wellposed/stdlib/"
	dir := t.TempDir()
	for _, c := range []struct {
		options       runtime.Options
		code, message string
	}{
		{runtime.Options{}, `import "os"`, "Options.Files"},
		{runtime.Options{}, `import "` + stdlibPath + `external"`, "Options.Programs"},
		{runtime.Options{}, `import "` + stdlibPath + `table"; f := table.WriteFile`, "Options.Files"},
		{runtime.Options{}, `import "` + stdlibPath + `table"; f := table.ReadFile`, "Options.Files"},
		{runtime.Options{Network: true, Files: true}, `import "` + stdlibPath + `external"; f := external.New`, "Options.Programs"},
		{runtime.Options{Programs: true}, `import "` + stdlibPath + `external"; f := external.Serve`, "Options.Network"},
		{runtime.Options{}, `go { read("a.csv") }`, "Options.Files"},
		{runtime.Options{Files: true}, `import "os"; go { os.Chdir("..") }`, "not available"},
		{runtime.Options{Files: true, Programs: true}, `import "os/exec"`, "not allowed"},
		{runtime.Options{Files: true}, `import "unsafe"`, "not allowed"},
	} {
		c.options.Dir = dir
		if _, err := runtime.New(c.options).Eval(t.Context(), c.code); err == nil || !strings.Contains(err.Error(), c.message) {
			t.Errorf("%s gives %v, expected %s", c.code, err, c.message)
		}
	}
	actual := mustEval(t, runtime.New(runtime.Options{Dir: dir, Files: true}), `import ("context"; "os"; "`+stdlibPath+`table")
go { os.WriteFile("a.csv", []byte("x\n1\n2\n"), 0o600) }
t, err := table.ReadFile(context.Background(), "a.csv", table.ReadOptions{})
t.x`)
	if _, err := os.Stat(filepath.Join(dir, "a.csv")); err != nil || !reflect.DeepEqual(actual, []float64{1, 2}) {
		t.Errorf("with the permission, the column is %v and the file in the script's directory gives %v", actual, err)
	}
}

func TestConcurrentInterpretersAreIsolated(t *testing.T) {
	t.Parallel()
	var group sync.WaitGroup
	for i := range 64 {
		group.Go(func() {
			var printed strings.Builder
			in, k := runtime.New(runtime.Options{Stdout: &printed, Workers: 2}), float64(i+1)
			if err := in.Set("host", func(x float64) float64 { return k * x }); err != nil {
				t.Error(err)
			}
			_, err := in.Eval(t.Context(), fmt.Sprintf(`import ("fmt"; "math")
k = %v
type gain struct{ by float64 }
func (g gain) String() string { return fmt.Sprint("gain ", g.by) }
func traced(x float64) float64 { return k * x }
func opaque(x float64) float64 { return math.Ldexp(k * x, 0) }
X = normal(0, 1)
margins = [0, 0, 0]
go { for j, g := range []any{problem(traced, X, 1), problem(opaque, X, 1), problem(host, X, 1)} { margins[j] = fisher(g, Named{"method": "linear"}).Margin } }
assert near(margins, k * ones(3), tol=1e-6)
assert near(propagate(opaque, X, n=1024).sd, k, tol=0.05 * k)
go { fmt.Print(gain{k}) }`, k))
			if expected := fmt.Sprint("gain ", k); err != nil || printed.String() != expected {
				t.Errorf("interpreter %d printed %q (%v), expected %q", i, printed.String(), err, expected)
			}
		})
	}
	group.Wait()
}

// TestEvalDoesNotLeak is not parallel, since it measures the heap and the goroutines of the process.
func TestEvalDoesNotLeak(t *testing.T) {
	in, iterations := runtime.New(runtime.Options{Workers: 2}), 10_000
	if testing.Short() {
		iterations = 1000
	}
	mustEval(t, in, "import \"math\"\ntotal = 0; k = 0")
	codes := []string{
		"k = %d", "func f(x float64) float64 { return k*x + %d }", "go { total += f(%d) }", "v := []float64{k, %d}", "model g(x) = f(x) * %d",
		"jacobian(g, [%d])", "type point struct{ x [1 + %d%%2]float64 }", "func b(x float64) float64 { return math.Round(x) + %d }", "evaluate(b, [[1], [%d]])", "x%d := (",
	}
	measureUsage := func(from, to int) (bytes int64, goroutines int) {
		for i := from; i < to; i++ {
			ctx, cancel := context.WithCancel(t.Context())
			_, err := in.Eval(ctx, fmt.Sprintf(codes[i%len(codes)], i))
			if cancel(); (err != nil) != (i%len(codes) == len(codes)-1) {
				t.Fatalf("%s: %v", codes[i%len(codes)], err)
			}
		}
		var stats goruntime.MemStats
		goruntime.GC()
		goruntime.GC()
		goruntime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc), goruntime.NumGoroutine()
	}
	heapBefore, goroutines := measureUsage(0, iterations/10)
	heapAfter, goroutinesAfter := measureUsage(iterations/10, iterations)
	// A goroutine that has done its work may not have exited yet.
	for deadline := time.Now().Add(time.Minute); goroutinesAfter > goroutines && time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		goroutinesAfter = goruntime.NumGoroutine()
	}
	t.Logf("heap %d then %d bytes; %d then %d goroutines", heapBefore, heapAfter, goroutines, goroutinesAfter)
	// The input history grows to its limit of 256 KiB. Leaking one program per iteration would take over 100 MiB.
	if heapAfter-heapBefore > 1<<20 || goroutinesAfter > goroutines {
		t.Error("memory or goroutines grew")
	}
	goruntime.KeepAlive(in)
}

func TestHostInSeparateModule(t *testing.T) {
	t.Parallel()
	tool, err := exec.LookPath("go")
	if err != nil || testing.Short() {
		t.Skip("builds a program with the go command")
	}
	root, err := filepath.Abs("..")
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	const module = "github.com/wellposed/wellposed"
	for name, from := range map[string]string{"main.go": "testdata/host/main.go", "go.sum": "../go.sum", "go.mod": "../go.mod"} {
		text, err := os.ReadFile(from)
		if name == "go.mod" { // with our requirements, so that nothing has to be fetched
			text = fmt.Appendf(nil, "%s\nrequire %s v0.0.0\nreplace %[2]s => %q\n", strings.Replace(string(text), module, "example.com/host", 1), module, root)
		}
		if err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), text, 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	command := exec.CommandContext(t.Context(), tool, "run", ".")
	command.Dir, command.Env = dir, append(os.Environ(), "GOWORK=off", "GOFLAGS=")
	output, err := command.CombinedOutput()
	if expected := "noise 0.5: well-posed\nnoise 5: ill-posed\n"; err != nil || string(output) != expected {
		t.Errorf("the host printed %q (%v), expected %q", output, err, expected)
	}
}

func TestIncompleteGo(t *testing.T) {
	t.Parallel()
	in := runtime.New(runtime.Options{})
	for code, expected := range map[string]bool{
		"": false, "x := 1": false, "x++ // more": false, "}": false, "f(1,": true, "x := 1 +": true, "func f() {\n": true, "s := `a": true, "/* a": true,
	} {
		if actual := in.IncompleteGo(code); actual != expected {
			t.Errorf("IncompleteGo(%q) is %v", code, actual)
		}
	}
}
