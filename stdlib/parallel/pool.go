// Package parallel runs indexed tasks on a pool of workers.
package parallel

import (
	"context"
	"fmt"
	"runtime"
)

// Pool is a worker count and the context that cancels the workers. The zero value is one worker that is never canceled.
type Pool struct {
	ctx     context.Context
	workers int
	slots   []workerSlot // for workers 1 to GOMAXPROCS - 1; worker 0 is the calling goroutine
	// newCounter is nil unless the pool reports progress.
	newCounter func(total int) Counter
}

// Counter receives the progress of one job, from any goroutine.
type Counter interface {
	// Add counts finished steps.
	Add(steps int)
	// Close ends the job.
	Close()
}

type nopCounter struct{}

func (nopCounter) Add(int) {}
func (nopCounter) Close()  {}

// WithCounter returns a pool that reports the tasks of each ForEach to a counter from newCounter.
func (p Pool) WithCounter(newCounter func(total int) Counter) Pool {
	p.newCounter = newCounter
	return p
}

// StartCounter is for a job that spans several calls of ForEach, and counts its own total steps. It returns the counter,
// which the caller must Close, and the pool for those calls, which reports nothing.
func (p Pool) StartCounter(total int) (Counter, Pool) {
	if p.newCounter == nil {
		return nopCounter{}, p
	}
	return p.newCounter(total), p.WithCounter(nil)
}

// NewPool returns a pool with the given worker count, or GOMAXPROCS workers if that is not positive.
func NewPool(ctx context.Context, workers int) Pool {
	p := Pool{ctx: ctx, workers: workers}
	if workers <= 0 {
		p.workers = runtime.GOMAXPROCS(0)
	}
	if p.workers > 1 {
		p.slots = getWorkerSlots(p.Context())
	}
	return p
}

type slotsKey struct{}

// WithSharedWorkers returns a context whose pools share their idle workers, so that a sequence of short jobs does not
// start new goroutines for each.
func WithSharedWorkers(ctx context.Context) context.Context {
	return context.WithValue(ctx, slotsKey{}, getWorkerSlots(ctx))
}

func getWorkerSlots(ctx context.Context) []workerSlot {
	if shared, ok := ctx.Value(slotsKey{}).([]workerSlot); ok {
		return shared
	}
	return make([]workerSlot, runtime.GOMAXPROCS(0)-1)
}

// WorkerCount is the number of workers.
func (p Pool) WorkerCount() int { return max(p.workers, 1) }

// Context returns the context that cancels the pool.
func (p Pool) Context() context.Context {
	if p.ctx == nil {
		return context.Background()
	}
	return p.ctx
}

// Serial returns a pool of one worker with the same context and no counter, for use inside a task.
func (p Pool) Serial() Pool { return Pool{ctx: p.ctx, workers: 1} }

// ForEach runs task for 0 <= i < n. Concurrent tasks get distinct worker indices below WorkerCount.
// It stops at the first error, panic or cancellation, and returns the error of the lowest i, so that the result does
// not depend on the worker count.
func (p Pool) ForEach(n int, task func(worker, i int) error) (err error) {
	if p.newCounter != nil && n > 1 {
		return p.forEachCounted(n, task)
	}
	if min(p.WorkerCount(), n) > 1 {
		return p.runParallel(n, task)
	}
	for i := 0; i < n && err == nil; i++ {
		err = runTask(p.Context(), task, 0, i)
	}
	return err
}

func (p Pool) forEachCounted(n int, task func(worker, i int) error) error {
	counter, pool := p.StartCounter(n)
	defer counter.Close()
	return pool.ForEach(n, func(worker, i int) error {
		defer counter.Add(1)
		return task(worker, i)
	})
}

// runTask runs one task unless ctx is canceled, and converts a panic into an error.
func runTask(ctx context.Context, task func(worker, i int) error, worker, i int) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v", cause)
		}
	}()
	if err := ctx.Err(); err != nil {
		return err
	}
	return task(worker, i)
}

// ForEachWithScratch is ForEach for tasks that need scratch space: each worker calls newScratch on first use, and
// reuses the result.
func ForEachWithScratch[S any](p Pool, n int, newScratch func() S, task func(scratch S, i int) error) error {
	workers := min(p.WorkerCount(), n)
	scratches, created := make([]S, workers), make([]bool, workers)
	return p.ForEach(n, func(worker, i int) error {
		if !created[worker] {
			scratches[worker], created[worker] = newScratch(), true
		}
		return task(scratches[worker], i)
	})
}
