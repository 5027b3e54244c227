package external

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
)

const (
	// commandTimeout exceeds the 120 s for which sbatch itself retries when the queue is full.
	commandTimeout = 5 * time.Minute
	// sbatchGracePeriod is the time that an interrupted sbatch has to print its job's id.
	sbatchGracePeriod = time.Second
	// cancelTimeout limits the commands that cancel a job, which run after their context has ended.
	cancelTimeout = time.Minute
)

var (
	// submittedPattern matches the output of sbatch --parsable, among any lines that a site's wrapper prints.
	submittedPattern = regexp.MustCompile(`(?m)^(\d+)(?:;(\S+))?\s*$`)
	// queueLimitPattern matches the rejections that last only until other jobs end.
	queueLimitPattern = regexp.MustCompile(`SubmitJob|temporarily (unable|unavailable|disabled)|queue full`)
	// lostReplyPattern matches the errors after which the controller may or may not have queued the job.
	lostReplyPattern = regexp.MustCompile(`Socket timed out|Zero Bytes|Unable to contact slurm controller|Communication \w+ failure|standby mode`)
)

// slurmCommandRunner runs one of Slurm's commands and returns its standard output. An error includes its standard error.
type slurmCommandRunner func(ctx context.Context, tool string, arguments ...string) (string, error)

func runSlurmCommand(ctx context.Context, tool string, arguments ...string) (string, error) {
	var stderr strings.Builder
	command := exec.CommandContext(ctx, tool, arguments...)
	command.Env, command.Stderr = filterSlurmEnvironment(os.Environ()), &stderr
	isolateProcessGroup(command)
	stdout, err := command.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w: %s", tool, err, strings.TrimSpace(stderr.String()))
	}
	return string(stdout), nil
}

// filterSlurmEnvironment removes the variables that would hide jobs from squeue and scancel, make sbatch block or repeat
// the script, or, inside an allocation, impose that allocation's resources on the new jobs.
func filterSlurmEnvironment(environment []string) []string {
	isInAllocation := slices.ContainsFunc(environment, func(entry string) bool { return strings.HasPrefix(entry, "SLURM_JOB_ID=") })
	return slices.DeleteFunc(environment, func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		switch name {
		case "SBATCH_WAIT", "SBATCH_ARRAY_INX":
			return true
		case "SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_CLUSTERS", "SLURM_JWT": // these locate the controller
			return false
		}
		prefix, _, _ := strings.Cut(name, "_")
		return prefix == "SQUEUE" || prefix == "SCANCEL" || isInAllocation && slices.Contains([]string{"SLURM", "SRUN", "PMI", "PMIX"}, prefix)
	})
}

// scheduler submits and tracks the jobs of one backend. They share each call of squeue.
type scheduler struct {
	slurmTiming
	runCommand slurmCommandRunner
	warn       func(string)
	// activeCount is the number of jobs that were submitted and are still being collected.
	activeCount atomic.Int64

	// submitLock and pollLock are mutexes that a context can interrupt. Each guards the field after it.
	submitLock chan struct{}
	hasWarned  bool
	pollLock   chan struct{}
	queues     map[string]*queueState // by cluster
}

func newScheduler(runCommand slurmCommandRunner, timing slurmTiming, warn func(string)) *scheduler {
	return &scheduler{
		slurmTiming: timing, runCommand: runCommand, warn: warn,
		submitLock: make(chan struct{}, 1), pollLock: make(chan struct{}, 1), queues: map[string]*queueState{},
	}
}

// submission identifies a job. Its working directory is unique, and identifies it even if sbatch gave no id.
type submission struct {
	directoryName string
	id, cluster   string // cluster is empty for the default one
	time          time.Time
	unconfirmed   error // the error of sbatch, if it is unknown whether the job was queued
}

// listedJob is a line of squeue's output.
type listedJob struct{ id, directoryName string }

// findID returns the id of the job in a listing, or "" if it is absent.
func (job submission) findID(jobs []listedJob) string {
	for _, listed := range jobs {
		if listed.id == job.id || listed.directoryName == job.directoryName {
			return listed.id
		}
	}
	return ""
}

// queueState is the user's jobs on one cluster.
type queueState struct {
	jobs []listedJob
	// listedTime is the start of the last successful squeue, and attemptTime the end of the last of any outcome.
	listedTime, attemptTime time.Time
	// outageTime is the start of the current sequence of failures, and lastErr the latest of them, or nil.
	outageTime time.Time
	lastErr    error
}

// submit queues a job whose working directory is path. It retries while a limit on queued jobs rejects it. After a
// nil error, the caller must decrement activeCount.
func (s *scheduler) submit(ctx context.Context, path string, arguments []string) (submission, error) {
	release, err := acquireSlot(ctx, s.submitLock)
	if err != nil {
		return submission{}, err
	}
	defer release()
	job := submission{directoryName: filepath.Base(path), cluster: findRequestedClusters(arguments)}
	for delay, lastBusyTime := time.Second, time.Now(); ; delay = min(2*delay, s.pollInterval) {
		hasActiveJobs := s.activeCount.Load() > 0
		err := s.runSbatch(ctx, &job, arguments)
		if err == nil {
			s.activeCount.Add(1)
			return job, nil
		}
		// If a job with the same options was accepted, only a limit on their number can have rejected this one.
		if !hasActiveJobs && !queueLimitPattern.MatchString(err.Error()) {
			return job, err
		}
		if !s.hasWarned {
			s.hasWarned = true
			s.warn(fmt.Sprintf("waiting for room in the queue: %v", err))
		}
		if err := waitFor(ctx, delay); err != nil {
			return job, err
		}
		queue, pollErr := s.pollQueue(ctx, job.cluster)
		if pollErr != nil {
			return job, pollErr
		}
		if len(queue.jobs) > 0 {
			lastBusyTime = time.Now()
		} else if time.Since(lastBusyTime) > s.outageTimeout { // no job of this user can end to make room
			return job, err
		}
	}
}

// runSbatch makes one attempt to submit job. It returns an error only if the job was certainly not queued.
func (s *scheduler) runSbatch(ctx context.Context, job *submission, arguments []string) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	commandContext, cancel := context.WithTimeout(context.WithoutCancel(ctx), commandTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(sbatchGracePeriod, cancel) })()
	stdout, err := s.runCommand(commandContext, "sbatch", arguments...)
	switch match := submittedPattern.FindStringSubmatch(stdout); {
	case match != nil:
		job.id, job.cluster = match[1], match[2]
	case err == nil:
		job.unconfirmed = fmt.Errorf("sbatch printed %.200q; expected a job id", stdout)
	case commandContext.Err() != nil || lostReplyPattern.MatchString(err.Error()):
		job.unconfirmed = err
	default:
		return err
	}
	job.time = time.Now()
	return nil
}

// findRequestedClusters returns the value of sbatch's option --clusters, or of its environment variable.
func findRequestedClusters(arguments []string) string {
	clusters := os.Getenv("SBATCH_CLUSTERS")
	for i, argument := range arguments {
		name, value, hasValue := strings.Cut(argument, "=")
		if strings.HasPrefix(argument, "-M") {
			name, value, hasValue = "--clusters", argument[2:], len(argument) > 2
		}
		if name != "--clusters" && name != "--cluster" {
			continue
		}
		if clusters = value; !hasValue && i+1 < len(arguments) {
			clusters = arguments[i+1]
		}
	}
	return clusters
}

func formatClusterOption(cluster string) []string {
	if cluster == "" {
		return nil
	}
	return []string{"--clusters=" + cluster}
}

// listJobs returns the user's unfinished jobs.
func (s *scheduler) listJobs(ctx context.Context, cluster string) ([]listedJob, error) {
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	arguments := append(formatClusterOption(cluster), "--noheader", "--all", "--user="+strconv.Itoa(os.Getuid()), "--format=%A %Z")
	stdout, err := s.runCommand(ctx, "squeue", arguments...)
	var jobs []listedJob
	for line := range strings.Lines(stdout) {
		if id, path, _ := strings.Cut(strings.TrimSpace(line), " "); submittedPattern.MatchString(id) { // not "CLUSTER: name"
			jobs = append(jobs, listedJob{id, filepath.Base(path)})
		}
	}
	return jobs, err
}

// pollQueue returns the state of a cluster's queue, which it refreshes at most once per pollInterval. It returns an
// error once squeue has failed for outageTimeout.
func (s *scheduler) pollQueue(ctx context.Context, cluster string) (queueState, error) {
	release, err := acquireSlot(ctx, s.pollLock)
	if err != nil {
		return queueState{}, err
	}
	defer release()
	if s.queues[cluster] == nil {
		s.queues[cluster] = &queueState{}
	}
	queue, startTime := s.queues[cluster], time.Now()
	if idleTime := startTime.Sub(queue.attemptTime); idleTime >= s.pollInterval {
		jobs, err := s.listJobs(ctx, cluster)
		switch {
		case ctx.Err() != nil:
			return queueState{}, ctx.Err()
		case err == nil:
			queue.jobs, queue.listedTime = jobs, startTime
		case queue.lastErr == nil || idleTime > s.pollInterval+2*maxScanInterval: // a failure in an earlier study does not count
			queue.outageTime = startTime
		}
		queue.attemptTime, queue.lastErr = time.Now(), err
	}
	if queue.lastErr != nil && queue.attemptTime.Sub(queue.outageTime) > s.outageTimeout {
		return *queue, fmt.Errorf("the queue has been unavailable for over %v: %w", s.outageTimeout, queue.lastErr)
	}
	return *queue, nil
}

// hasEnded reports whether a job is known to have left the queue, and fills in its id if that was unknown.
func (s *scheduler) hasEnded(ctx context.Context, job *submission) (bool, error) {
	if time.Since(job.time) < s.pollInterval { // a short job needs no poll, since its statuses show its end
		return false, nil
	}
	queue, err := s.pollQueue(ctx, job.cluster)
	id := job.findID(queue.jobs)
	job.id = cmp.Or(job.id, id)
	return id == "" && queue.listedTime.After(job.time), err
}

// cancel cancels a job, if it is in the queue.
func (s *scheduler) cancel(job submission) error {
	ctx, cancel := context.WithTimeout(context.Background(), cancelTimeout)
	defer cancel()
	var err error
	if job.id == "" {
		var jobs []listedJob
		jobs, err = s.listJobs(ctx, job.cluster)
		job.id = job.findID(jobs)
	}
	if job.id != "" {
		_, err = s.runCommand(ctx, "scancel", append(formatClusterOption(job.cluster), job.id)...)
	}
	if err != nil {
		return fmt.Errorf("a job may still be in the queue: %w", err)
	}
	return nil
}
