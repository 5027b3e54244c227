//go:build unix

package external_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/external"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/parallel"
	"github.com/wellposed/wellposed/stdlib/stream"
)

func writeFile(t testing.TB, dir, name, content string) {
	t.Helper()
	if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o755); err != nil {
		t.Fatal(err)
	}
}

// newScriptOptions describes a shell script that receives x as $1, and its own directory as $2.
func newScriptOptions(t testing.TB, body string) external.Options {
	t.Helper()
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir) // holds the directories of failed runs
	writeFile(t, dir, "sim.sh", body)
	return newOptions(dir)
}

func newOptions(dir string) external.Options {
	return external.Options{
		Settings: stream.Settings{Workers: 2},
		Dir:      dir, Command: []string{"sh", "sim.sh", "{{x}}", dir}, Inputs: []string{"x"}, Files: []string{"sim.sh"},
	}
}

func newProgram(t testing.TB, options external.Options) *external.Program {
	t.Helper()
	p, err := external.New(t.Context(), options)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

// evaluateRange evaluates a model at 1, 2, ..., n.
func evaluateRange(ctx context.Context, m model.Model, n int) ([]float64, error) {
	points := mat.NewDense(n, 1, nil)
	points.Apply(func(i, _ int, _ float64) float64 { return float64(i + 1) }, points)
	y, err := model.EvaluateRows(parallel.NewPool(ctx, 0), m, points, nil)
	if err != nil {
		return nil, err
	}
	return y.RawMatrix().Data, nil
}

// waitUntil polls a condition that another process brings about.
func waitUntil(t *testing.T, description string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !condition(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("timed out waiting for ", description)
		}
	}
}

func readFields(dir, name string) []string {
	data, _ := os.ReadFile(filepath.Join(dir, name))
	return strings.Fields(string(data))
}

func TestOutputIsParsedOrRejectedWithItsTail(t *testing.T) {
	for body, expected := range map[string]string{
		"printf ' 1.5D+02,\r\n'":                "150",
		"echo -.25-101":                         "-2.5e-102",
		"echo '*****'":                          "too wide for its format",
		"echo 1 2":                              "2 numbers for 1 output",
		"echo 1,5":                              "2 numbers for 1 output",
		"echo NaN":                              `"NaN" where a finite number`,
		"echo 1; echo no mesh here >&2; exit 3": `exit status 3; its output ends with "no mesh here"`,
	} {
		options := newScriptOptions(t, body)
		y, err := model.EvaluatePoint(t.Context(), newProgram(t, options), []float64{1}, nil)
		kept, _ := filepath.Glob(filepath.Join(options.Dir, "wellposed-run-*"))
		if actual := fmt.Sprint(y, err); !strings.Contains(actual, expected) || (len(kept) == 1) != (err != nil) {
			t.Errorf("%s: got %s with %d directories kept; expected %s", body, actual, len(kept), expected)
		}
	}
}

func TestInvalidOptionsAreRejected(t *testing.T) {
	for expected, change := range map[string]func(*external.Options){
		"never a shell line":         func(o *external.Options) { o.Command = []string{"sh sim.sh {{x}}"} },
		"did you mean x":             func(o *external.Options) { o.Command[2] = "{{X}}" },
		"never receives x":           func(o *external.Options) { o.Command[2] = "x" },
		"needs a format":             func(o *external.Options) { o.Command[2] = "{{x:%s}}" },
		"inside the run's directory": func(o *external.Options) { o.Output = "../out" },
		"exists before the program":  func(o *external.Options) { o.Output = "sim.sh" },
		"one for each output":        func(o *external.Options) { o.Markers = []string{"a", "b"} },
		"no such file":               func(o *external.Options) { o.Files = []string{"mesh"} },
		"is not a run cache":         func(o *external.Options) { o.Cache = external.NewCache(filepath.Join(o.Dir, "sim.sh")) },
		"beside the script, write ":  func(o *external.Options) { o.Command[0] = "sim.sh" },
	} {
		options := newScriptOptions(t, "echo 1")
		change(&options)
		if _, err := external.New(t.Context(), options); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("got %v; expected %q", err, expected)
		}
	}
}

func TestValueTooWideForItsFormatFailsTheRun(t *testing.T) {
	options := newScriptOptions(t, `echo "$1"`)
	options.Command[2] = "{{x:%5.2f}}"
	if _, err := model.EvaluatePoint(t.Context(), newProgram(t, options), []float64{123}, nil); err == nil || !strings.Contains(err.Error(), "too wide") {
		t.Errorf("got %v", err)
	}
}

func TestATimeoutFailsTheRun(t *testing.T) {
	options := newScriptOptions(t, "exec sleep 600")
	options.Timeout = 50 * time.Millisecond
	if _, err := model.EvaluatePoint(t.Context(), newProgram(t, options), []float64{1}, nil); err == nil || !strings.Contains(err.Error(), "timed out") {
		t.Errorf("got %v", err)
	}
}

// floodingScript never ends at 1, after it has written too much output. At 2 it ends once its log has been truncated.
const floodingScript = `if [ "$1" = 1 ]; then head -c 70000000 /dev/zero > "it's out"; sleep 600; fi
head -c 70000000 /dev/zero >&2
while [ "$(wc -c < wellposed.stderr)" -gt 67108864 ]; do sleep 0.01; done
echo 7 > "it's out"`

func checkOutputLimit(t *testing.T, p *external.Program) {
	t.Helper()
	e, y := p.NewEvaluator(), model.NewBlock(1, 2)
	if err := e.Eval(t.Context(), model.Block{{1, 2}}, nil, y); err != nil || y[0][1] != 7 || !strings.Contains(fmt.Sprint(e.Cause(0)), "limit of 64 MiB") {
		t.Errorf("got %v and the error %v", y, err)
	}
}

func TestOutputIsLimitedWhileTheProgramRuns(t *testing.T) {
	options := newScriptOptions(t, floodingScript)
	options.Output = "it's out"
	checkOutputLimit(t, newProgram(t, options))
}

// The solver of an interrupted study may print an early result and exit normally before it is killed.
func TestResultOfAnInterruptedRunIsDiscarded(t *testing.T) {
	options := newScriptOptions(t, `echo 5; echo "$1" >> "$2/started"`)
	options.Cache = external.NewCache(filepath.Join(options.Dir, "runs.db"))
	p := newProgram(t, options)
	if _, err := model.EvaluatePoint(lateCancellation{t.Context(), options.Dir}, p, []float64{1}, nil); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v; expected a cancellation", err)
	}
	if _, err := evaluateRange(t.Context(), p, 1); err != nil || len(readFields(options.Dir, "started")) != 2 {
		t.Errorf("the run was not repeated: %v", err)
	}
}

// lateCancellation is canceled once a run has logged itself in dir, but never closes its Done channel.
type lateCancellation struct {
	context.Context
	dir string
}

func (c lateCancellation) Err() error {
	if len(readFields(c.dir, "started")) > 0 {
		return context.Canceled
	}
	return nil
}

func TestCancellationKillsChildProcesses(t *testing.T) {
	options := newScriptOptions(t, `sleep 3600 > "$2/pipe" & wait`)
	path, p := filepath.Join(options.Dir, "pipe"), newProgram(t, options)
	if err := syscall.Mkfifo(path, 0o600); err != nil {
		t.Fatal(err)
	}
	ctx, interrupt := context.WithCancel(t.Context())
	ended := make(chan error, 1)
	go func() { _, err := evaluateRange(ctx, p, 1); ended <- err }()
	pipe, err := os.Open(path) // returns once the child has the other end
	if interrupt(); err != nil {
		t.Fatal(err)
	}
	waitForWriters(t, pipe)
	if err := <-ended; !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

// waitForWriters returns once every process that holds the write end of a pipe has exited.
func waitForWriters(t *testing.T, pipe *os.File) {
	t.Helper()
	_ = pipe.SetReadDeadline(time.Now().Add(2 * time.Minute)) // where it can be set, it only guards against a hang
	if _, err := io.ReadAll(pipe); err != nil {
		t.Error("a process is still running: ", err)
	}
	_ = pipe.Close()
}

func TestStaleOutputInCopiedDirectoryIsIgnored(t *testing.T) {
	options := newScriptOptions(t, `if [ "$1" = 1 ]; then echo 5 >> case/out; fi`)
	if err := os.Mkdir(filepath.Join(options.Dir, "case"), 0o755); err != nil {
		t.Fatal(err)
	}
	writeFile(t, options.Dir, "case/out", "7\n")
	options.Files, options.Output = append(options.Files, "case"), "./case/out"
	p := newProgram(t, options)
	if y, err := model.EvaluatePoint(t.Context(), p, []float64{1}, nil); err != nil || y[0] != 5 {
		t.Errorf("got %v, %v", y, err)
	}
	if y, err := model.EvaluatePoint(t.Context(), p, []float64{2}, nil); err == nil || !strings.Contains(err.Error(), "wrote no") {
		t.Errorf("a run that wrote nothing gave %v, %v", y, err)
	}
}

func TestDifferencesWidenForFewDigits(t *testing.T) {
	for digits, tol := range map[int]float64{17: 1e-4, 6: 2e-3, 4: 3e-2} {
		p := newProgram(t, newScriptOptions(t, fmt.Sprintf(`awk -v x="$1" 'BEGIN { printf "%%.%dg", 100 + exp(x) }'`, digits)))
		derivative, err := model.EvaluateJacobians(parallel.Pool{}, p, mat.NewDense(1, 1, []float64{3}), nil)
		if err != nil || math.Abs(derivative.At(0, 0)/math.Exp(3)-1) > tol {
			t.Errorf("with %d digits: %v, %v", digits, derivative, err)
		}
	}
}

func TestTheBudgetCountsOnlyNewRuns(t *testing.T) {
	options := newScriptOptions(t, `echo "$1"`)
	options.Budget = 5
	p := newProgram(t, options)
	for _, n := range []int{4, 4, 5} {
		if _, err := evaluateRange(t.Context(), p, n); err != nil {
			t.Fatal(err)
		}
	}
	if _, err := evaluateRange(t.Context(), p, 6); err == nil || !strings.Contains(err.Error(), "emulate") || p.Runs() != 5 {
		t.Errorf("after %d runs: %v", p.Runs(), err)
	}
}

func TestLockedCacheIsAnError(t *testing.T) {
	options := newScriptOptions(t, "echo 1")
	path := filepath.Join(options.Dir, "runs.db")
	first, end := context.WithCancel(t.Context())
	defer end()
	options.Cache = external.NewCache(path)
	if _, err := external.New(first, options); err != nil {
		t.Fatal(err)
	}
	options.Cache = external.NewCache(path)
	if _, err := external.New(t.Context(), options); err == nil || !strings.Contains(err.Error(), "another study") {
		t.Errorf("got %v", err)
	}
	end()
	waitUntil(t, "the lock's release", func() bool { _, err := external.New(t.Context(), options); return err == nil })
}

const (
	childDirectoryVariable = "WELLPOSED_TEST_VICTIM"
	childRunCount          = 150
	// loggingSqrtScript logs each run as it starts, and prints the square root.
	loggingSqrtScript = `echo "$1" >> "$2/started"; awk -v x="$1" 'BEGIN { printf "%.17g", sqrt(x) }'`
)

func runCachedStudy(ctx context.Context, dir string) ([]float64, error) {
	options := newOptions(dir)
	options.Cache = external.NewCache(filepath.Join(dir, "runs.db"))
	p, err := external.New(ctx, options)
	if err != nil {
		return nil, err
	}
	return evaluateRange(ctx, p, childRunCount)
}

func TestMain(m *testing.M) {
	if dir := os.Getenv(childDirectoryVariable); dir != "" {
		if _, err := runCachedStudy(context.Background(), dir); err != nil {
			fmt.Fprintln(os.Stderr, err)
		}
		_, _ = io.ReadAll(os.Stdin) // until it is killed, or the test has ended
		return
	}
	m.Run()
}

// killStudy starts runCachedStudy in a child process, and kills it delay after isReady returns true. It waits for the
// orphaned runs, which could otherwise write to the directory, or hold the cache's lock, during the next step.
func killStudy(t *testing.T, dir string, isReady func() bool, delay time.Duration) {
	t.Helper()
	pipe, inherited, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	child := exec.CommandContext(t.Context(), os.Args[0])
	child.Env, child.Stderr, child.ExtraFiles = append(os.Environ(), childDirectoryVariable+"="+dir), os.Stderr, []*os.File{inherited}
	_, err = child.StdinPipe()
	if err = errors.Join(err, child.Start(), inherited.Close()); err != nil {
		t.Fatal(err)
	}
	waitUntil(t, "a run", isReady)
	time.Sleep(delay)
	if err := child.Process.Kill(); err != nil || !errors.As(child.Wait(), new(*exec.ExitError)) {
		t.Fatal("the study was not killed: ", err)
	}
	waitForWriters(t, pipe)
}

func TestKilledStudyRepeatsOnlyRunsInProgress(t *testing.T) {
	const kills, workers = 20, 2
	dir, random := newScriptOptions(t, loggingSqrtScript).Dir, stream.Seed(1).Rand()
	for range kills {
		moment, delay := len(readFields(dir, "started"))+1+random.IntN(5), time.Duration(random.IntN(3000))*time.Microsecond
		killStudy(t, dir, func() bool {
			started := readFields(dir, "started")
			return len(started) >= moment || slices.Contains(started, strconv.Itoa(childRunCount))
		}, delay)
	}
	y, err := runCachedStudy(t.Context(), dir)
	if err != nil {
		t.Fatal(err)
	}
	for i, root := range y {
		if root != math.Sqrt(float64(i+1)) {
			t.Errorf("run %d gave %v", i+1, root)
		}
	}
	repeats := len(readFields(dir, "started")) - childRunCount
	if t.Logf("%d kills repeated %d runs", kills, repeats); repeats > kills*workers {
		t.Error("that exceeds the number of runs in progress")
	}
}

// BenchmarkOverhead reports our time over that of starting the same 20 ms program directly.
func BenchmarkOverhead(b *testing.B) {
	const runs = 100
	for _, cached := range []bool{false, true} {
		b.Run(fmt.Sprint("cache=", cached), func(b *testing.B) {
			var wrapped, bare time.Duration
			for b.Loop() {
				options := newScriptOptions(b, `sleep 0.02; echo "$1"`)
				if cached {
					options.Cache = external.NewCache(filepath.Join(options.Dir, "runs.db"))
				}
				start := time.Now()
				y, err := evaluateRange(b.Context(), newProgram(b, options), runs)
				wrapped += time.Since(start)
				start = time.Now()
				err = errors.Join(err, parallel.NewPool(b.Context(), options.Workers).ForEach(runs, func(_, _ int) error {
					return exec.Command("sh", filepath.Join(options.Dir, "sim.sh"), "1").Run()
				}))
				if bare += time.Since(start); err != nil || y[runs-1] != runs {
					b.Fatal(y, err)
				}
			}
			b.ReportMetric(100*(wrapped.Seconds()/bare.Seconds()-1), "%overhead")
		})
	}
}
