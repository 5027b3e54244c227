package parallel

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
)

func TestForEachRunsEveryTaskOnce(t *testing.T) {
	for _, pool := range []Pool{{}, NewPool(t.Context(), 0), NewPool(t.Context(), 7), NewPool(t.Context(), 7).Serial()} {
		for _, n := range []int{0, 1, 3, 500} {
			callCount, busy := make([]int, n), make([]atomic.Bool, pool.WorkerCount())
			err := pool.ForEach(n, func(worker, i int) error {
				if busy[worker].Swap(true) {
					return errors.New("two tasks share a worker")
				}
				callCount[i]++
				runtime.Gosched()
				busy[worker].Store(false)
				return nil
			})
			if err != nil || !slices.Equal(callCount, slices.Repeat([]int{1}, n)) {
				t.Errorf("%d tasks on %d workers: the call counts are %v and the error %v; expected one call each", n, pool.WorkerCount(), callCount, err)
			}
		}
	}
}

func TestForEachReturnsErrorOfLowestIndex(t *testing.T) {
	laterFailed := make(chan struct{})
	err := NewPool(t.Context(), 2).ForEach(2, func(_, i int) error {
		if i == 0 {
			<-laterFailed
		} else {
			defer close(laterFailed)
		}
		return fmt.Errorf("task %d", i)
	})
	if err == nil || err.Error() != "task 0" {
		t.Errorf("the error is %v; expected that of task 0", err)
	}
}

func TestForEachStopsOnErrorPanicOrCancel(t *testing.T) {
	for expected, stop := range map[string]func(cancel func()) error{
		"failed":      func(func()) error { return errors.New("failed") },
		"panic: oops": func(func()) error { panic("oops") },
		"canceled":    func(cancel func()) error { cancel(); return nil },
	} {
		ctx, cancel := context.WithCancel(t.Context())
		started := 0
		err := NewPool(ctx, 4).Serial().ForEach(100, func(_, i int) error {
			if started++; i == 5 {
				return stop(cancel)
			}
			return nil
		})
		if cancel(); err == nil || !strings.Contains(err.Error(), expected) || started != 6 {
			t.Errorf("the error is %v after %d tasks; expected %q after 6", err, started, expected)
		}
	}
}

func TestScratchIsCreatedOncePerWorker(t *testing.T) {
	created := make(chan *int, 100)
	err := ForEachWithScratch(NewPool(t.Context(), 3), 100, func() *int { sum := new(int); created <- sum; return sum }, func(sum *int, i int) error {
		*sum += i
		return nil
	})
	close(created)
	count, total := len(created), 0
	for sum := range created {
		total += *sum
	}
	if err != nil || count > 3 || total != 4950 {
		t.Errorf("%d scratch spaces hold %d, with error %v", count, total, err)
	}
}

// Idle workers are reused between jobs, so every job must still get distinct worker indices.
func TestConsecutiveNestedAndConcurrentJobs(t *testing.T) {
	shared := WithSharedWorkers(t.Context())
	var callCount atomic.Int64
	err := NewPool(shared, 4).ForEach(4, func(_, _ int) error {
		for range 500 {
			var sums [3]int
			if err := NewPool(shared, 3).ForEach(5, func(worker, i int) error { sums[worker] += i; callCount.Add(1); return nil }); err != nil {
				return err
			}
			if sums[0]+sums[1]+sums[2] != 10 {
				return fmt.Errorf("the sums per worker are %v; expected a total of 10", sums)
			}
		}
		return nil
	})
	if err != nil || callCount.Load() != 4*500*5 {
		t.Errorf("%d tasks ran, with error %v; expected 10000", callCount.Load(), err)
	}
}

func TestTasksRunConcurrently(t *testing.T) {
	pool := NewPool(t.Context(), 5)
	for range 200 {
		var arrived sync.WaitGroup
		arrived.Add(5)
		if err := pool.ForEach(5, func(_, _ int) error { arrived.Done(); arrived.Wait(); return nil }); err != nil {
			t.Fatal(err)
		}
	}
}

func TestErrorSkipsPendingTasksAndWaitsForRunningOnes(t *testing.T) {
	pool := NewPool(t.Context(), 4)
	for failing := range 300 {
		var running atomic.Int64
		err := pool.ForEach(300, func(_, i int) error {
			running.Add(1)
			defer running.Add(-1)
			if i >= failing {
				return fmt.Errorf("%d", i)
			}
			return nil
		})
		if fmt.Sprint(err) != fmt.Sprint(failing) || running.Load() != 0 {
			t.Fatalf("the error is %v with %d tasks running; expected %d with none", err, running.Load(), failing)
		}
	}
}

// testing.T.Fatal in a host's function calls runtime.Goexit.
func TestGoexitInTaskIsAnError(t *testing.T) {
	var arrived sync.WaitGroup
	arrived.Add(2)
	err := NewPool(t.Context(), 2).ForEach(2, func(worker, _ int) error {
		arrived.Done()
		if arrived.Wait(); worker == 1 {
			runtime.Goexit()
		}
		return nil
	})
	if err == nil || !strings.Contains(err.Error(), "goroutine") {
		t.Errorf("the error is %v; expected errGoexit", err)
	}
}

// synctest.Test returns only when every worker has exited, and its clock is frozen until then.
func TestIdleWorkersExit(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(8))
	synctest.Test(t, func(t *testing.T) {
		var callCount atomic.Int64
		pool := NewPool(t.Context(), 0)
		for range 3 {
			if err := pool.ForEach(20, func(_, _ int) error { callCount.Add(1); return nil }); err != nil {
				t.Fatal(err)
			}
		}
		if synctest.Wait(); callCount.Load() != 60 {
			t.Errorf("%d tasks ran; expected 60", callCount.Load())
		}
		for i := range pool.slots {
			if pool.slots[i].idle.Load() != nil {
				t.Errorf("slot %d still has an idle worker", i)
			}
		}
	})
}
