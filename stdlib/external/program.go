// Package external makes models of simulators that run elsewhere: a program, the same on a Slurm cluster, or a
// UM-Bridge server.
package external

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/parallel"
	"github.com/wellposed/wellposed/stdlib/stream"
)

// Options describes a program. In Command and in the template, {{name}} or {{name:%12.5E}} is a placeholder for an
// input or a covariate.
type Options struct {
	stream.Settings // Workers is the number of concurrent runs
	// Command is the program and its arguments. No shell interprets them.
	Command                     []string
	Inputs, Covariates, Outputs []string
	// Axis, if not nil, makes the outputs its series, in place of Outputs.
	Axis *model.Axis
	// Dir is the directory against which the program, Template and Files are resolved.
	Dir string
	// Template is a file whose placeholders are substituted. It is written to the run's directory as Input, or under its own name.
	Template, Input string
	// Output is the file in the run's directory that holds the outputs; without it they are read from standard output.
	Output string
	// Markers, if not nil, has for each output the text that precedes it in a listing.
	Markers []string
	// Files are copied into the run's directory, directories recursively.
	Files   []string
	Timeout time.Duration // for one run; 0 for none
	Cache   *Cache        // may be nil
	Budget  int           // the maximum number of runs; 0 means 1000
	// Digits is the number of accurate digits in the outputs, if that is fewer than are printed.
	Digits int
	// Warn, if not nil, receives messages about a damaged cache or a delayed submission.
	Warn func(message string)
}

// Program is a model that runs a program once for each point.
type Program struct {
	model.Model
	*runSpec
	store *runStore
}

// New validates a program's description, without running it. If there is a cache, it stays locked until ctx ends.
func New(ctx context.Context, options Options) (*Program, error) {
	r, err := newRunSpec(options)
	if err != nil {
		return nil, err
	}
	p := &Program{runSpec: r, store: &runStore{runSpec: r}}
	p.store.progress.report, p.store.progress.state.Task = options.Progress, "runs of "+r.signature.Name
	if err := p.store.validate(ctx); err != nil {
		return nil, err
	}
	p.Model = p.newModel(localBackend{r, make(chan struct{}, options.NewPool(ctx).WorkerCount())})
	return p, nil
}

func (p *Program) newModel(executor backend) model.Model {
	traits := model.Traits{BlackBox: "it is the program " + p.signature.Name, Expensive: true, Precision: p.precision}
	return model.BlackBox(p.signature, traits, func() model.Runner { return &programRunner{runStore: p.store, backend: executor} })
}

// CheckBudget returns an error if that many more runs would exceed the budget.
func (p *Program) CheckBudget(runs int) error { return p.store.checkBudget(runs) }

// Runs is the number of times that the program has been started.
func (p *Program) Runs() int { return p.store.countRuns() }

func (p *Program) String() string {
	return fmt.Sprintf("program %v, with %d of %d runs spent", p.signature, p.Runs(), p.Budget)
}

// backend executes runs. It calls done for each, from any goroutine, as soon as that one has finished.
type backend interface {
	run(ctx context.Context, points [][]float64, done func(i int, result outcome) error) error
}

// outcome is a run's outputs, or the cause of its failure.
type outcome struct {
	outputs []float64
	cause   error
}

// localBackend runs the program on this machine.
type localBackend struct {
	*runSpec
	slots chan struct{}
}

func (l localBackend) run(ctx context.Context, points [][]float64, done func(int, outcome) error) error {
	return parallel.NewPool(ctx, cap(l.slots)).ForEach(len(points), func(_, i int) error {
		result, err := l.runOne(ctx, points[i])
		if err != nil {
			return err
		}
		return done(i, result)
	})
}

func (l localBackend) runOne(ctx context.Context, point []float64) (outcome, error) {
	release, err := acquireSlot(ctx, l.slots)
	if err != nil {
		return outcome{}, err
	}
	defer release()
	f, err := l.prepareDirectory("", point)
	if formatErr := (formatError{}); errors.As(err, &formatErr) {
		return outcome{cause: formatErr}, nil
	} else if err != nil {
		return outcome{}, err
	}
	failure, err := f.execute(ctx)
	if err != nil {
		return outcome{}, errors.Join(err, f.remove())
	}
	return f.collectOutcome(failure), nil
}

func acquireSlot(ctx context.Context, slots chan struct{}) (release func(), err error) {
	select {
	case slots <- struct{}{}:
		return func() { <-slots }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
