// Package stream holds what every sampling method shares: seeds, Sobol' points, the worker count and progress reports.
//
// Randomness is split by block or by chain, never by worker, so one seed gives the same bits on any number of cores.
package stream

import (
	"context"
	"sync"
	"time"

	"github.com/wellposed/wellposed/stdlib/parallel"
)

// Settings is embedded in the Options of every sampling or long-running method. The zero value is valid.
type Settings struct {
	Seed     Seed
	Workers  int            // 0 means GOMAXPROCS
	Progress func(Progress) // called by one goroutine at a time; may be nil
}

// NewPool returns a pool of s.Workers workers that ctx cancels.
func (s Settings) NewPool(ctx context.Context) parallel.Pool { return parallel.NewPool(ctx, s.Workers) }

// NewMeteredPool is NewPool for a pool whose jobs report their progress under the name task.
func (s Settings) NewMeteredPool(ctx context.Context, task string) parallel.Pool {
	if s.Progress == nil {
		return s.NewPool(ctx)
	}
	return s.NewPool(ctx).WithCounter(func(total int) parallel.Counter { return s.NewMeter(task, total) })
}

// Progress is a progress report of a long task. The last report has Done equal to Total.
type Progress struct {
	Task        string
	Done, Total int
	Elapsed     time.Duration
}

const reportInterval = 100 * time.Millisecond

// Meter counts a task's steps from any goroutine, and reports at most once per reportInterval. A nil Meter is a no-op.
type Meter struct {
	mutex             sync.Mutex
	report            func(Progress)
	state             Progress
	start, lastReport time.Time
}

// NewMeter starts counting a task of total steps. The caller must Close it, on failure too.
func (s Settings) NewMeter(task string, total int) *Meter {
	if s.Progress == nil {
		return nil
	}
	now := time.Now()
	return &Meter{report: s.Progress, state: Progress{Task: task, Total: total}, start: now, lastReport: now}
}

// Add counts finished steps.
func (m *Meter) Add(steps int) {
	if m == nil {
		return
	}
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.state.Done += steps
	if now := time.Now(); now.Sub(m.lastReport) >= reportInterval && m.state.Done < m.state.Total {
		m.lastReport, m.state.Elapsed = now, now.Sub(m.start)
		m.report(m.state)
	}
}

// Close reports the end of a task that lasted long enough to be reported.
func (m *Meter) Close() {
	if m != nil && m.state.Elapsed > 0 {
		m.state.Done, m.state.Elapsed = m.state.Total, time.Since(m.start)
		m.report(m.state)
	}
}
