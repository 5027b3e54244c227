package parallel

import (
	"sync/atomic"
	"testing"
)

type recordingCounter struct {
	total, closeCount int
	done              atomic.Int64
}

func (c *recordingCounter) Add(steps int) { c.done.Add(int64(steps)) }
func (c *recordingCounter) Close()        { c.closeCount++ }

func TestCounterReceivesEachOuterTask(t *testing.T) {
	for _, workers := range []int{1, 3} {
		var counters []*recordingCounter
		pool := NewPool(t.Context(), workers).WithCounter(func(total int) Counter {
			counters = append(counters, &recordingCounter{total: total})
			return counters[len(counters)-1]
		})
		err := pool.ForEach(7, func(_, _ int) error { return pool.Serial().ForEach(2, func(_, _ int) error { return nil }) })
		if err != nil || len(counters) != 1 {
			t.Fatalf("%d workers started %d counters, with error %v; expected 1", workers, len(counters), err)
		}
		if c := counters[0]; c.total != 7 || c.done.Load() != 7 || c.closeCount != 1 {
			t.Errorf("%d workers counted %d of %d tasks and closed %d times; expected 7 of 7 and 1", workers, c.done.Load(), c.total, c.closeCount)
		}
	}
}
