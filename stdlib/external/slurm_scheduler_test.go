//go:build unix

package external

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/wellposed/wellposed/stdlib/internal/testutil"
	"github.com/wellposed/wellposed/stdlib/model"
)

// fakeCluster answers sbatch, squeue and scancel as their manuals describe, on a simulated clock. Its jobs do not
// execute the script: they write the files that it would, for a program that prints its argument.
type fakeCluster struct {
	name           string        // if not empty, the cluster is not the default one
	runDuration    time.Duration // of one run
	fileDelay      time.Duration // before a node's file is visible, as on NFS
	sbatchDuration time.Duration
	maxSubmitJobs  int
	rejection      string // sbatch's message when maxSubmitJobs is reached
	lostReplyCount int    // the number of accepted submissions whose reply times out
	lostJobCount   int    // the number of jobs that end before their first run

	mutex                            sync.Mutex
	isDown                           bool
	queue                            map[string]string // working directory by job id
	submitCount, pollCount, runCount int
	warnings                         []string
}

func newFakeCluster() *fakeCluster {
	return &fakeCluster{runDuration: time.Minute, maxSubmitJobs: 1000, queue: map[string]string{}}
}

func (c *fakeCluster) withLock(action func()) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	action()
}

func (c *fakeCluster) runCommand(ctx context.Context, tool string, arguments ...string) (stdout string, err error) {
	if tool == "sbatch" && c.sbatchDuration > 0 {
		if err := waitFor(ctx, c.sbatchDuration); err != nil {
			return "", errors.New("sbatch: signal: killed")
		}
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	isAddressed := c.name == "" || slices.Contains(arguments, "--clusters="+c.name)
	switch {
	case c.isDown:
		return "", errors.New(tool + ": error: Unable to contact slurm controller (connect failure)")
	case tool == "sbatch":
		return c.submit(arguments)
	case tool == "scancel" && isAddressed:
		delete(c.queue, arguments[len(arguments)-1])
	case tool == "squeue" && isAddressed:
		if c.pollCount++; c.name != "" {
			stdout = "CLUSTER: " + c.name + "\n"
		}
		for id, directory := range c.queue {
			stdout += id + " " + directory + "\n"
		}
	}
	return stdout, nil
}

func (c *fakeCluster) submit(arguments []string) (string, error) {
	if len(c.queue) >= c.maxSubmitJobs {
		return "", errors.New(c.rejection)
	}
	c.submitCount++
	script := slices.IndexFunc(arguments, func(argument string) bool { return strings.HasSuffix(argument, "job.sh") })
	id, directory, runPaths := strconv.Itoa(c.submitCount), filepath.Dir(arguments[script]), arguments[script+1:]
	if c.lostJobCount--; c.lostJobCount >= 0 {
		runPaths = nil
		testutil.Must(0, os.WriteFile(filepath.Join(directory, "log"), []byte("CANCELLED DUE TO PREEMPTION"), 0o644))
	}
	c.queue[id] = directory
	go c.runJob(id, directory, runPaths)
	if c.lostReplyCount--; c.lostReplyCount >= 0 {
		return "", errors.New("sbatch: error: Batch job submission failed: Socket timed out on send/recv operation")
	}
	return strings.TrimSuffix(id+";"+c.name, ";") + "\n", nil
}

func (c *fakeCluster) runJob(id, directory string, runPaths []string) {
	defer c.withLock(func() { delete(c.queue, id) })
	for _, path := range runPaths {
		time.Sleep(c.runDuration)
		command, err := os.ReadFile(filepath.Join(path, commandFile))
		if err != nil {
			return
		}
		c.withLock(func() { c.runCount++ })
		time.AfterFunc(c.fileDelay, func() {
			_ = os.WriteFile(filepath.Join(path, stdoutFile), []byte(strings.Split(string(command), "\x00")[1]), 0o644)
			_ = os.WriteFile(filepath.Join(directory, filepath.Base(path)), []byte("0\n"), 0o644)
		})
	}
}

// runStudy evaluates the program at 0 to n-1 on the cluster, and checks the results unless there is an error.
func (c *fakeCluster) runStudy(ctx context.Context, t *testing.T, n int, options SlurmOptions) error {
	t.Helper()
	dir := t.TempDir()
	testutil.Must(0, os.WriteFile(filepath.Join(dir, "sim"), nil, 0o755))
	local := testutil.Must(New(ctx, Options{Dir: dir, Command: []string{"./sim", "{{x}}"}, Inputs: []string{"x"}}))
	warn := func(message string) { c.warnings = append(c.warnings, message) }
	p := testutil.Must(local.withScheduler(options, newScheduler(c.runCommand, defaultSlurmTiming(), warn)))
	x, y := model.NewBlock(1, n), model.NewBlock(1, n)
	for i := range n {
		x[0][i] = float64(i)
	}
	err := p.NewEvaluator().Eval(ctx, x, nil, y)
	if entries := testutil.Must(os.ReadDir(dir)); len(entries) != 1 || err == nil && !slices.Equal(x[0], y[0]) {
		t.Errorf("the outputs are %v, and the directory holds %v", y[0], entries)
	}
	return err
}

// checkStudy requires a study of n runs to succeed with the expected number of jobs, and with no run repeated.
func (c *fakeCluster) checkStudy(t *testing.T, n int, options SlurmOptions, expectedJobCount int) {
	t.Helper()
	err := c.runStudy(t.Context(), t, n, options)
	c.withLock(func() {
		if err != nil || c.submitCount != expectedJobCount || c.runCount != n {
			t.Errorf("got %d jobs, %d runs and the error %v; expected %d jobs and %d runs", c.submitCount, c.runCount, err, expectedJobCount, n)
		}
	})
}

func TestOnePollServesAllJobs(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := newFakeCluster()
		c.runDuration = 10 * time.Minute
		if c.checkStudy(t, 20, SlurmOptions{Jobs: 20}, 20); c.pollCount > 20 {
			t.Errorf("squeue ran %d times in 10 simulated minutes; expected at most 20", c.pollCount)
		}
	})
}

func TestFilesThatAppearAfterTheJobEndsAreCollected(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := newFakeCluster()
		c.fileDelay = time.Minute
		c.checkStudy(t, 6, SlurmOptions{Jobs: 2}, 2)
	})
}

func TestJobsOnAnotherClusterAreTrackedAndCanceledThere(t *testing.T) {
	for _, lostReplyCount := range []int{0, 2} {
		simulate(t, func(t *testing.T) {
			c, options := newFakeCluster(), SlurmOptions{Jobs: 2}
			if c.name, c.runDuration, c.lostReplyCount = "remote", time.Hour, lostReplyCount; lostReplyCount > 0 {
				options.Options = []string{"-M", "remote"} // otherwise only sbatch's reply names the cluster
			}
			c.checkStudy(t, 2, options, 2)
			c.withLock(func() { c.lostReplyCount = lostReplyCount })
			ctx, cancel := context.WithCancel(t.Context())
			time.AfterFunc(10*time.Second, cancel)
			err := c.runStudy(ctx, t, 2, options)
			c.withLock(func() {
				if !errors.Is(err, context.Canceled) || len(c.queue) > 0 || c.submitCount != 4 {
					t.Errorf("after the error %v, the queue holds %v", err, c.queue)
				}
			})
		})
	}
}

func TestSubmitLimitDelaysJobs(t *testing.T) {
	const policy = "sbatch: error: Batch job submission failed: Job violates accounting/QOS policy (job submit limit, user's size and/or time limits)"
	for _, rejection := range []string{"sbatch: error: QOSMaxSubmitJobPerUserLimit\n" + policy, policy} {
		simulate(t, func(t *testing.T) {
			c := newFakeCluster()
			c.maxSubmitJobs, c.rejection, c.runDuration = 2, rejection, time.Hour
			if c.checkStudy(t, 5, SlurmOptions{Jobs: 5}, 5); len(c.warnings) != 1 {
				t.Errorf("the warnings are %q; expected one", c.warnings)
			}
		})
	}
}

func TestSubmitLimitWaitsForTheUsersOtherJobs(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := newFakeCluster()
		c.maxSubmitJobs, c.rejection, c.queue["77"] = 1, "sbatch: error: AssocMaxSubmitJobLimit", "/other"
		time.AfterFunc(time.Hour, func() { c.withLock(func() { delete(c.queue, "77") }) })
		c.checkStudy(t, 1, SlurmOptions{}, 1)
	})
}

func TestPermanentRejectionEndsTheStudy(t *testing.T) {
	for _, rejection := range []string{"sbatch: error: invalid partition specified: none", "sbatch: error: AssocMaxSubmitJobLimit"} {
		simulate(t, func(t *testing.T) {
			c := newFakeCluster()
			c.maxSubmitJobs, c.rejection = 0, rejection
			testutil.AssertErrorContains(t, c.runStudy(t.Context(), t, 3, SlurmOptions{}), rejection)
		})
	}
}

func TestSbatchMayRetryAFullQueue(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := newFakeCluster()
		c.sbatchDuration = 130 * time.Second
		c.checkStudy(t, 2, SlurmOptions{Jobs: 2}, 2)
	})
}

func TestControllerFailoverIsOutlasted(t *testing.T) {
	for _, start := range []time.Duration{0, time.Minute} { // during submission, and during the runs
		simulate(t, func(t *testing.T) {
			c := newFakeCluster()
			c.runDuration, c.isDown = 20*time.Minute, start == 0
			time.AfterFunc(start, func() { c.withLock(func() { c.isDown = true }) })
			time.AfterFunc(start+5*time.Minute, func() { c.withLock(func() { c.isDown = false }) })
			c.checkStudy(t, 4, SlurmOptions{Jobs: 4}, 4)
		})
	}
}

func TestLongOutageEndsTheStudy(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := newFakeCluster()
		c.runDuration = time.Hour
		time.AfterFunc(time.Minute, func() { c.withLock(func() { c.isDown = true }) })
		testutil.AssertErrorContains(t, c.runStudy(t.Context(), t, 1, SlurmOptions{}), "unavailable for over 10m")
	})
}

func TestLostJobIsResubmittedTwice(t *testing.T) {
	simulate(t, func(t *testing.T) {
		c := newFakeCluster()
		c.lostJobCount = 2
		c.checkStudy(t, 3, SlurmOptions{Jobs: 1}, 3)
		c.withLock(func() { c.lostJobCount = 3 })
		testutil.AssertErrorContains(t, c.runStudy(t.Context(), t, 3, SlurmOptions{Jobs: 1}), "PREEMPTION")
	})
}

func TestCommandsDoNotInheritFiltersOrAnAllocation(t *testing.T) {
	kept := []string{"PATH=/bin", "SBATCH_PARTITION=short", "SLURM_CONF=/etc/slurm.conf", "SLURM_CLUSTERS=remote"}
	removed := []string{"SQUEUE_STATES=R", "SCANCEL_STATE=RUNNING", "SBATCH_WAIT=1"}
	for _, c := range []struct{ extra, expected []string }{
		{[]string{"SLURM_HINT=nomultithread"}, []string{"SLURM_HINT=nomultithread"}},
		{[]string{"SLURM_JOB_ID=7", "SLURM_MEM_PER_CPU=100", "SLURM_CPU_BIND=mask_cpu:0x3", "PMIX_RANK=0"}, nil},
	} {
		if actual := filterSlurmEnvironment(slices.Concat(kept, removed, c.extra)); !slices.Equal(actual, slices.Concat(kept, c.expected)) {
			t.Errorf("with %v, the environment is %v", c.extra, actual)
		}
	}
}

func TestRequestedClustersAreFound(t *testing.T) {
	for _, arguments := range [][]string{{"-M", "a"}, {"-Ma"}, {"--clusters=a"}, {"--clusters", "a", "--mem=1G"}} {
		if actual := findRequestedClusters(arguments); actual != "a" {
			t.Errorf("%v gave %q; expected a", arguments, actual)
		}
	}
}

// OnTestCluster is OnSlurm with short intervals, for a cluster on this machine.
func (p *Program) OnTestCluster(options SlurmOptions) (*Program, error) {
	timing := slurmTiming{pollInterval: time.Second, visibilityDelay: time.Second, outageTimeout: time.Minute}
	return p.withScheduler(options, newScheduler(runSlurmCommand, timing, p.Warn))
}
