//go:build unix

package external_test

import (
	"context"
	"errors"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/wellposed/wellposed/stdlib/external"
	"github.com/wellposed/wellposed/stdlib/model"
)

// newClusterProgram runs only under .ci/with-slurm, so that a test never submits to somebody's real cluster.
func newClusterProgram(t *testing.T, options external.Options, slurm external.SlurmOptions) *external.Program {
	t.Helper()
	if os.Getenv("WELLPOSED_TEST_SLURM") == "" {
		t.Skip("no test cluster; run under .ci/with-slurm")
	}
	p, err := newProgram(t, options).OnTestCluster(slurm)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func runSlurmTool(t *testing.T, tool string, arguments ...string) []string {
	t.Helper()
	stdout, err := exec.Command(tool, arguments...).Output()
	if err != nil {
		t.Fatal(tool, err)
	}
	return strings.Fields(string(stdout))
}

func TestSlurmMatchesLocalResultsDespiteACanceledJob(t *testing.T) {
	// The first job to reach run 7 records its id, and waits to be canceled. If it survives its sleep, it prints a wrong value.
	options := newScriptOptions(t, `if [ "$1" = 7 ] && [ -n "$SLURM_JOB_ID" ] && [ ! -e "$2/job_id" ]; then echo "$SLURM_JOB_ID" > "$2/job_id"; sleep 600; echo 999; exit; fi
[ "$1" != 3 ] || exit 1
[ "$1" != 6 ] || ln -sfn "$PWD" "$2/sixth"
`+loggingSqrtScript)
	options.Cache = external.NewCache(filepath.Join(options.Dir, "runs.db"))
	cluster := newClusterProgram(t, options, external.SlurmOptions{Jobs: 3, Batch: 5, Time: "5"})
	var remote []float64
	result := make(chan error)
	go func() { var err error; remote, err = evaluateRange(t.Context(), cluster, 20); result <- err }()
	waitUntil(t, "run 7", func() bool { return len(readFields(options.Dir, "job_id")) > 0 })
	waitUntil(t, "the collection of run 6", func() bool { _, err := os.Stat(filepath.Join(options.Dir, "sixth")); return err != nil })
	runSlurmTool(t, "scancel", readFields(options.Dir, "job_id")[0])
	err := <-result
	// The dying job may yet start its last three runs, which are then made again. Run 3 fails before it is logged.
	others := slices.DeleteFunc(readFields(options.Dir, "started"), func(run string) bool { return slices.Contains([]string{"8", "9", "10"}, run) })
	if err != nil || len(others) != 16 {
		t.Fatalf("%v, with the runs %v", err, readFields(options.Dir, "started"))
	}
	cached := newProgram(t, options)
	if _, err := evaluateRange(t.Context(), cached, 20); err != nil || cached.Runs() != 1 {
		t.Errorf("the cache left %d runs to do, not just the failed one: %v", cached.Runs(), err)
	}
	options.Cache = nil
	local, err := evaluateRange(t.Context(), newProgram(t, options), 20)
	if err != nil || !math.IsNaN(local[2]) || !slices.EqualFunc(local, remote, func(a, b float64) bool { return math.Float64bits(a) == math.Float64bits(b) }) {
		t.Errorf("here %v, %v\nthere %v", local, err, remote)
	}
}

func TestSlurmDiscardsARunThatEndsAsItsJobIsKilled(t *testing.T) {
	options := newScriptOptions(t, `if mkdir "$2/once"; then kill "$SLURM_TASK_PID"; echo 999; else echo "$1"; fi`)
	if y, err := model.EvaluatePoint(t.Context(), newClusterProgram(t, options, external.SlurmOptions{}), []float64{5}, nil); err != nil || y[0] != 5 {
		t.Errorf("got %v, %v", y, err)
	}
}

func TestSlurmInterruptCancelsOnlyOurJobs(t *testing.T) {
	options := newScriptOptions(t, `echo "$1" >> "$2/started"; sleep 600`)
	cluster := newClusterProgram(t, options, external.SlurmOptions{Jobs: 2})
	other := runSlurmTool(t, "sbatch", "--parsable", "--job-name=wellposed", "--output=/dev/null", "--wrap=sleep 600")
	defer runSlurmTool(t, "scancel", other[0])
	ctx, interrupt := context.WithCancel(t.Context())
	result := make(chan error)
	go func() { _, err := evaluateRange(ctx, cluster, 4); result <- err }()
	waitUntil(t, "both jobs' start", func() bool { return len(readFields(options.Dir, "started")) == 2 })
	if interrupt(); !errors.Is(<-result, context.Canceled) {
		t.Error("the study did not say that it was interrupted")
	}
	waitUntil(t, "our jobs' end", func() bool { return slices.Equal(runSlurmTool(t, "squeue", "--noheader", "--format=%A"), other) })
}

func TestSlurmPassesArgumentsUnchangedAndReportsFailures(t *testing.T) {
	options := newScriptOptions(t, `[ "$1" = 1 ] || sleep 600; echo $(($# * 100 + ${#3} + ${#4}))`)
	options.Command, options.Timeout = append(options.Command, "a b; $(c) '\"\n*", ""), time.Hour
	if y, err := model.EvaluatePoint(t.Context(), newClusterProgram(t, options, external.SlurmOptions{}), []float64{1}, nil); err != nil || y[0] != 414 {
		t.Errorf("got %v, %v", y, err)
	}
	options.Timeout = 200 * time.Millisecond
	if _, err := model.EvaluatePoint(t.Context(), newClusterProgram(t, options, external.SlurmOptions{}), []float64{2}, nil); err == nil || !strings.Contains(err.Error(), "timed out") {
		t.Errorf("got %v", err)
	}
	refused := newClusterProgram(t, options, external.SlurmOptions{Options: []string{"--partition=none"}})
	if _, err := evaluateRange(t.Context(), refused, 2); err == nil || !strings.Contains(err.Error(), "partition") {
		t.Errorf("got %v", err)
	}
}

func TestSlurmIgnoresFiltersInTheEnvironment(t *testing.T) {
	options := newScriptOptions(t, `echo "$1${SLURM_CPU_BIND:+ inherited}"`)
	options.Workers = 1
	delayed := newClusterProgram(t, options, external.SlurmOptions{Options: []string{"--begin=now+5"}})
	held := newClusterProgram(t, options, external.SlurmOptions{Options: []string{"--hold"}})
	for name, value := range map[string]string{"SQUEUE_STATES": "RUNNING", "SCANCEL_STATE": "RUNNING", "SLURM_JOB_ID": "999", "SLURM_CPU_BIND": "none"} {
		t.Setenv(name, value)
	}
	if y, err := model.EvaluatePoint(t.Context(), delayed, []float64{5}, nil); err != nil || y[0] != 5 {
		t.Errorf("a pending job gave %v, %v", y, err)
	}
	countPending := func() int { return len(runSlurmTool(t, "squeue", "--noheader", "--states=PENDING", "--format=%A")) }
	ctx, interrupt := context.WithCancel(t.Context())
	result := make(chan error)
	go func() { _, err := evaluateRange(ctx, held, 1); result <- err }()
	waitUntil(t, "the submission", func() bool { return countPending() == 1 })
	if interrupt(); !errors.Is(<-result, context.Canceled) || countPending() != 0 {
		t.Error("a pending job was not canceled")
	}
}

func TestSlurmLimitsOutputWhileAProgramRuns(t *testing.T) {
	options := newScriptOptions(t, floodingScript)
	options.Output = "it's out"
	checkOutputLimit(t, newClusterProgram(t, options, external.SlurmOptions{Jobs: 1}))
}
