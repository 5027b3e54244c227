package external

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"time"

	"github.com/wellposed/wellposed/stdlib/parallel"
)

// SlurmOptions says how runs are packed into a cluster's jobs.
type SlurmOptions struct {
	Jobs  int    // the maximum number queued or running at once; 0 means 8
	Batch int    // the number of runs in a job; 0 divides each block of points evenly among Jobs
	Time  string // a job's time limit, in sbatch's syntax
	// Dir holds the runs' directories, and must be visible from the nodes. By default it is the program's Dir.
	Dir string
	// Options are further arguments for sbatch, such as "--partition=short".
	Options []string
}

// OnSlurm returns the same program run on a cluster. The two share their budget, their results and their cache.
func (p *Program) OnSlurm(options SlurmOptions) (*Program, error) {
	for _, tool := range []string{"sbatch", "squeue", "scancel"} {
		if _, err := exec.LookPath(tool); err != nil {
			return nil, fmt.Errorf("this machine cannot submit to Slurm: %w", err)
		}
	}
	return p.withScheduler(options, newScheduler(runSlurmCommand, defaultSlurmTiming(), p.Warn))
}

func (p *Program) withScheduler(options SlurmOptions, s *scheduler) (*Program, error) {
	options.Jobs, options.Dir = cmp.Or(options.Jobs, 8), p.resolve(options.Dir)
	if err := os.MkdirAll(options.Dir, 0o755); err != nil {
		return nil, err
	}
	return &Program{p.newModel(&slurmBackend{p.runSpec, options, s, make(chan struct{}, options.Jobs)}), p.runSpec, p.store}, nil
}

// slurmTiming holds the intervals that depend on how a cluster behaves.
type slurmTiming struct {
	pollInterval    time.Duration // between calls of squeue, whose manual asks programs not to call it often
	visibilityDelay time.Duration // for which a file written on a node can be invisible here
	outageTimeout   time.Duration // for which the controller may be unavailable
}

func defaultSlurmTiming() slurmTiming {
	return slurmTiming{
		pollInterval:    30 * time.Second,
		visibilityDelay: 65 * time.Second, // NFS caches a directory for up to acdirmax, 60 s by default
		outageTimeout:   10 * time.Minute, // failover takes SlurmctldTimeout, 120 s by default
	}
}

// maxConsecutiveLosses is the number of successive jobs that may end without finishing a run.
const maxConsecutiveLosses = 3

// slurmBackend runs the program in batch jobs.
type slurmBackend struct {
	*runSpec
	slurm     SlurmOptions
	scheduler *scheduler
	slots     chan struct{}
}

func (b *slurmBackend) run(ctx context.Context, points [][]float64, done func(int, outcome) error) error {
	if len(points) == 0 {
		return nil
	}
	ctx, cancel := context.WithCancelCause(ctx) // one job's error must cancel the others, not wait for them
	defer cancel(nil)
	batchSize := cmp.Or(b.slurm.Batch, (len(points)+b.slurm.Jobs-1)/b.slurm.Jobs)
	err := parallel.NewPool(ctx, b.slurm.Jobs).ForEach((len(points)+batchSize-1)/batchSize, func(_, batch int) error {
		pending := map[int][]float64{}
		for i := batch * batchSize; i < min((batch+1)*batchSize, len(points)); i++ {
			pending[i] = points[i]
		}
		err := b.runBatch(ctx, pending, done)
		if err != nil {
			cancel(err)
		}
		return err
	})
	return cmp.Or(context.Cause(ctx), err)
}

// runBatch submits jobs until none of its points is pending.
func (b *slurmBackend) runBatch(ctx context.Context, pending map[int][]float64, done func(int, outcome) error) error {
	release, err := acquireSlot(ctx, b.slots)
	if err != nil {
		return err
	}
	defer release()
	for lossCount := 0; len(pending) > 0; {
		pendingCount, j := len(pending), &batchJob{slurmBackend: b, pending: pending, done: done}
		err := j.execute(ctx)
		if j.removeDirectories(); err != nil {
			return err
		}
		if lossCount++; len(pending) < pendingCount {
			lossCount = 0
		} else if lossCount == maxConsecutiveLosses {
			return fmt.Errorf("the cluster lost %d jobs in a row before they finished a run; %s", lossCount, j.describeLoss())
		}
	}
	return nil
}

// waitFor sleeps for a duration, unless ctx ends first.
func waitFor(ctx context.Context, duration time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(duration):
		return nil
	}
}
