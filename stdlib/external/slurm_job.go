package external

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	commandFile = "wellposed.command"
	// A run's status is in the job's directory, under the name of the run's directory. It is the exit status, or
	// overflowStatus if the output passed its limit.
	overflowStatus = "overflow"
	// timeoutStatus is the exit status with which timeout(1) reports that it stopped a program.
	timeoutStatus = "124"

	minScanInterval, maxScanInterval = 50 * time.Millisecond, 5 * time.Second
)

// jobScript runs the program in each directory that it is given. The command's arguments reach it from a file, through
// xargs, so no shell interprets them.
//
// Slurm kills a job one process at a time, so a program can outlive its own solver and exit with any status and any
// output. A status is therefore published only if the job is still alive a second later.
//
// A watchdog does what runDirectory.enforceOutputLimit does. It stops a program by ending the job, so that Slurm kills
// the program's children too.
const jobScript = `#!/bin/sh
job=$PWD
is_too_large() { [ -f "$1" ] && [ $(($(wc -c <"$1"))) -gt @limit ]; }
for directory do
	cd "$directory" || exit
	status=$job/${directory##*/}
	while sleep 1; do
		if is_too_large @output; then
			echo ` + overflowStatus + ` >"$status.overflow" && mv "$status.overflow" "$status"
			kill $$
			exit
		fi
		for log in @logs; do
			if is_too_large $log; then : >$log; fi
		done
	done &
	watchdog=$!
	xargs -0 sh -c '
		"$@" </dev/null >>` + stdoutFile + ` 2>>` + stderrFile + `
		echo $? >"$0.new"
	' "$status" <` + commandFile + ` || exit
	kill $watchdog || exit
	sleep 1 && kill -0 $$ && mv "$status.new" "$status" &
done
wait
`

// batchJob is one submission.
type batchJob struct {
	*slurmBackend
	pending map[int][]float64
	done    func(int, outcome) error
	// uncollected maps the name of a run's directory to the run, until its outcome has been read.
	uncollected map[string]queuedRun
	directory   *runDirectory // holds the script, the log and the statuses
	submission  submission
	logTail     string
}

type queuedRun struct {
	pointIndex int
	*runDirectory
}

func (j *batchJob) execute(ctx context.Context) error {
	runPaths, err := j.prepareRuns()
	if err != nil || len(runPaths) == 0 {
		return err
	}
	arguments, err := j.prepareJob()
	if err != nil {
		return err
	}
	if j.submission, err = j.scheduler.submit(ctx, j.directory.dir, append(arguments, runPaths...)); err != nil {
		return err
	}
	defer j.scheduler.activeCount.Add(-1)
	if err := j.collectUntilEnd(ctx); err != nil {
		return errors.Join(err, j.scheduler.cancel(j.submission))
	}
	return nil
}

// prepareRuns creates the directory of each pending point, and returns their paths.
func (j *batchJob) prepareRuns() (paths []string, _ error) {
	j.uncollected = map[string]queuedRun{}
	for _, i := range slices.Sorted(maps.Keys(j.pending)) {
		d, err := j.prepareDirectory(j.slurm.Dir, j.pending[i])
		if errors.As(err, new(formatError)) {
			delete(j.pending, i)
			err = j.done(i, outcome{cause: err})
		} else if err == nil {
			j.uncollected[filepath.Base(d.dir)], paths = queuedRun{i, d}, append(paths, d.dir)
			command := append([]string{j.path}, d.arguments...)
			if j.Timeout > 0 {
				command = append([]string{"timeout", "-k", "5", strconv.FormatFloat(j.Timeout.Seconds(), 'f', -1, 64)}, command...)
			}
			err = d.writeFile(commandFile, strings.NewReader(strings.Join(command, "\x00")+"\x00"), 0o644)
		}
		if err != nil {
			return nil, err
		}
	}
	return paths, nil
}

// prepareJob creates the job's directory and script, and returns sbatch's arguments up to the script's path.
func (j *batchJob) prepareJob() ([]string, error) {
	path, err := os.MkdirTemp(j.slurm.Dir, "wellposed-job-")
	if err != nil {
		return nil, err
	}
	j.directory = &runDirectory{dir: path}
	script := strings.NewReplacer(
		"@limit", strconv.Itoa(maxOutputBytes),
		"@output", "'./"+strings.ReplaceAll(j.getOutputName(), "'", `'\''`)+"'",
		"@logs", strings.Join(j.listLogNames(), " "),
	).Replace(jobScript)
	arguments := []string{"--parsable", "--job-name=wellposed", "--no-requeue", "--output=log"}
	if j.slurm.Time != "" {
		arguments = append(arguments, "--time="+j.slurm.Time)
	}
	arguments = slices.Concat(arguments, j.slurm.Options, []string{"--chdir=" + path, filepath.Join(path, "job.sh")})
	return arguments, j.directory.writeFile("job.sh", strings.NewReader(script), 0o755)
}

// collectUntilEnd collects runs as they finish, until all have or the job has left the queue. Then it waits until every
// file that the job wrote must be visible.
func (j *batchJob) collectUntilEnd(ctx context.Context) error {
	var endTime time.Time
	for startTime := time.Now(); ; {
		if err := waitFor(ctx, min(minScanInterval+time.Since(startTime)/20, maxScanInterval)); err != nil {
			return errors.Join(err, j.collectFinished())
		}
		isFinalScan := !endTime.IsZero() && time.Since(endTime) >= j.scheduler.visibilityDelay
		if err := j.collectFinished(); err != nil || isFinalScan || len(j.uncollected) == 0 {
			return err
		}
		switch hasEnded, err := j.scheduler.hasEnded(ctx, &j.submission); {
		case err != nil:
			return errors.Join(err, j.collectFinished())
		case !hasEnded:
			endTime = time.Time{} // a request that timed out can still queue its job later
		case endTime.IsZero():
			endTime = time.Now()
		}
	}
}

// collectFinished reads the runs that have a status. It lists the directory instead of opening each status, because
// NFS caches a failed lookup.
func (j *batchJob) collectFinished() error {
	entries, _ := os.ReadDir(j.directory.dir) // after a transient error, the next scan finds the rest
	for _, entry := range entries {
		run, isUncollected := j.uncollected[entry.Name()]
		if !isUncollected {
			continue
		}
		var failure error
		switch status := j.directory.readTail(entry.Name()); {
		case status == "":
			continue
		case status == overflowStatus:
			failure = errOutputTooLarge
		case status == timeoutStatus && j.Timeout > 0:
			failure = run.newTimeoutError()
		case status != "0":
			failure = errors.New("exit status " + status)
		}
		delete(j.uncollected, entry.Name())
		delete(j.pending, run.pointIndex)
		if err := j.done(run.pointIndex, run.collectOutcome(failure)); err != nil {
			return err
		}
	}
	return nil
}

// removeDirectories removes the directories of the job and of the runs that it did not finish.
func (j *batchJob) removeDirectories() {
	for _, run := range j.uncollected {
		_ = run.remove() // a job that is being canceled may still be writing there
	}
	if j.directory != nil {
		j.logTail = j.directory.readTail("log")
		_ = j.directory.remove()
	}
}

func (j *batchJob) describeLoss() string {
	if j.submission.id == "" {
		return fmt.Sprintf("the last was never seen in the queue: %v", j.submission.unconfirmed)
	}
	return fmt.Sprintf("the log of the last, %s, ends with %q. Check time=, and that the nodes can see %s", j.submission.id, j.logTail, j.slurm.Dir)
}
