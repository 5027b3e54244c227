package parallel

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

// job is one parallel call of ForEach. Workers claim task indices from an atomic counter.
type job struct {
	ctx       context.Context
	task      func(worker, i int) error
	taskCount int64
	next      atomic.Int64
	// pending counts the tasks that are neither finished nor skipped. A worker that claims no task is not waited for.
	pending atomic.Int64
	done    sync.WaitGroup

	mutex         sync.Mutex
	firstErr      error
	firstErrIndex int64
}

func (p Pool) runParallel(n int, task func(worker, i int) error) error {
	j := &job{ctx: p.Context(), task: task, taskCount: int64(n), firstErrIndex: int64(n)}
	j.pending.Store(j.taskCount)
	j.done.Add(1)
	for worker := 1; worker < min(p.WorkerCount(), n); worker++ {
		if worker > len(p.slots) {
			go j.runTasks(worker)
		} else if s := &p.slots[worker-1]; !s.tryDispatch(j) {
			go s.runWorker(worker, j)
		}
	}
	if j.runTasks(0); !spinUntil(func() bool { return j.pending.Load() == 0 }) {
		j.done.Wait()
	}
	return j.firstErr
}

var errGoexit = errors.New("a task ended its goroutine without returning")

func (j *job) runTasks(worker int) {
	var finished int64
	i := j.next.Add(1) - 1
	defer func() { // so that runtime.Goexit in a task does not leave the job pending
		if i < j.taskCount {
			finished += j.recordError(i, errGoexit)
		}
		if finished > 0 && j.pending.Add(-finished) == 0 {
			j.done.Done()
		}
	}()
	for ; i < j.taskCount; i = j.next.Add(1) - 1 {
		finished++
		if err := runTask(j.ctx, j.task, worker, int(i)); err != nil {
			finished += j.recordError(i, err)
		}
	}
}

// recordError records the error of task i, and skips the tasks that have not started.
func (j *job) recordError(i int64, err error) (skipped int64) {
	skipped = max(j.taskCount-j.next.Swap(j.taskCount), 0)
	j.mutex.Lock()
	defer j.mutex.Unlock()
	if i < j.firstErrIndex {
		j.firstErr, j.firstErrIndex = err, i
	}
	return skipped
}

// workerSlot is where an idle worker spin-waits for the next job before it exits. Waking a sleeping core takes longer
// than many jobs do.
type workerSlot struct {
	// idle is the inbox of the worker that is waiting in this slot, or nil.
	idle atomic.Pointer[inbox]
}

type inbox = atomic.Pointer[job]

// tryDispatch sends j to the idle worker, and reports whether there was one.
func (s *workerSlot) tryDispatch(j *job) bool {
	mailbox := s.idle.Swap(nil)
	if mailbox != nil {
		mailbox.Store(j)
	}
	return mailbox != nil
}

// runWorker runs j, and then further jobs until none arrives before spinUntil times out.
func (s *workerSlot) runWorker(worker int, j *job) {
	var mailbox inbox
	for {
		if j.runTasks(worker); !s.idle.CompareAndSwap(nil, &mailbox) {
			return
		}
		// If tryDispatch has already taken the inbox, a job is about to be stored in it.
		for !spinUntil(func() bool { return mailbox.Load() != nil }) {
			if s.idle.CompareAndSwap(&mailbox, nil) {
				return
			}
		}
		j = mailbox.Swap(nil)
	}
}

// spinUntil polls condition until it is true or a timeout expires, and returns its last value. It yields to other
// runnable goroutines between bursts of polls.
func spinUntil(condition func() bool) bool {
	const (
		timeout       = 200 * time.Microsecond
		maxBursts     = 64 // ends the wait under synctest's frozen clock
		pollsPerBurst = 1 << 14
	)
	start := time.Now()
	for range maxBursts {
		for range pollsPerBurst {
			if condition() {
				return true
			}
		}
		if time.Since(start) > timeout {
			break
		}
		runtime.Gosched()
	}
	return false
}
