package optimize

import (
	"cmp"
	"slices"

	"github.com/wellposed/wellposed/stdlib/parallel"
)

// Multistart runs a local search from each of several starts of type S, and collects the distinct optima of type R.
// Search and IsBetter are required. The result never depends on the number of workers.
type Multistart[S, R any] struct {
	// Search runs one local search; ok is false if the start is discarded. known holds the optima so far, best first,
	// so that a search can stop on approaching one. worker is below Pool.WorkerCount. An error ends the whole run.
	Search func(worker int, start S, known []R) (optimum R, ok bool, err error)
	// IsBetter reports whether a is better than b by more than the objective's error. Ties keep the earlier optimum first.
	IsBetter func(a, b R) bool
	// IsSame reports whether two results are one optimum; the better one is kept. If it is nil, only the best is kept.
	IsSame func(known, candidate R) bool
	// IsRelevant reports whether an optimum other than the best is worth keeping. If it is nil, all are.
	IsRelevant func(optimum, best R) bool
	// GenerateStarts, if set, returns the next round's starts for an optimum that the last round added to known.
	GenerateStarts func(optimum R, known []R) []S
	// ShouldStop, if set, ends the run early. It is asked after each search, or after each round if Concurrent is set.
	ShouldStop func(known []R) bool
	// MaxOptima and MaxRounds limit the optima kept and the rounds of starts; 0 means no limit.
	MaxOptima, MaxRounds int
	// Concurrent runs the searches of a round on Pool, each with the optima known when the round began.
	// Otherwise they run in order as worker 0, and Pool supplies only the context and the counter of starts.
	Concurrent bool
	Pool       parallel.Pool
}

// Optima is the result of a multistart.
type Optima[R any] struct {
	Kept    []R // distinct, best first
	Dropped []R // relevant optima beyond MaxOptima
}

// Run searches from starts, and then from those that GenerateStarts adds. known holds optima found earlier.
func (m Multistart[S, R]) Run(starts []S, known ...R) (Optima[R], error) {
	set := optimumSet[S, R]{options: &m}
	for _, optimum := range known {
		set.insert(optimum, false)
	}
	for round := 1; len(starts) > 0; round++ {
		if isStopped, err := set.runRound(starts); isStopped || err != nil {
			return set.Optima, cmp.Or(err, m.Pool.Context().Err())
		}
		starts = nil
		for i, optimum := range set.Kept {
			if set.isNew[i] && m.GenerateStarts != nil && round != m.MaxRounds && len(set.Dropped) == 0 {
				starts = append(starts, m.GenerateStarts(optimum, set.Kept)...)
			}
		}
		clear(set.isNew)
	}
	return set.Optima, m.Pool.Context().Err()
}

// optimumSet keeps distinct optima in order.
type optimumSet[S, R any] struct {
	Optima[R]
	isNew   []bool // for each of Kept: found in this round, and no refinement of an earlier optimum
	options *Multistart[S, R]
}

// runRound searches from starts and inserts the optima. isStopped is true if ShouldStop ended the run.
func (s *optimumSet[S, R]) runRound(starts []S) (isStopped bool, err error) {
	m, batchSize := s.options, len(starts)
	counter, pool := m.Pool.StartCounter(len(starts))
	defer counter.Close()
	if !m.Concurrent {
		pool, batchSize = pool.Serial(), 1
	}
	for batch := range slices.Chunk(starts, batchSize) {
		results, found := make([]R, len(batch)), make([]bool, len(batch))
		if err := pool.ForEach(len(batch), func(worker, i int) (err error) {
			defer counter.Add(1)
			results[i], found[i], err = m.Search(worker, batch[i], s.Kept)
			return err
		}); err != nil {
			return false, err
		}
		for i, optimum := range results {
			if found[i] {
				s.insert(optimum, true)
			}
		}
		if m.ShouldStop != nil && len(s.Kept) > 0 && m.ShouldStop(s.Kept) {
			return true, nil
		}
	}
	return false, nil
}

func (s *optimumSet[S, R]) insert(candidate R, isNew bool) {
	m := s.options
	isIrrelevant := func(optimum R) bool {
		return m.IsSame == nil || m.IsRelevant != nil && !m.IsRelevant(optimum, s.Kept[0])
	}
	if len(s.Kept) > 0 && !m.IsBetter(candidate, s.Kept[0]) && isIrrelevant(candidate) {
		return
	}
	if m.IsSame != nil {
		if i := slices.IndexFunc(s.Kept, func(known R) bool { return m.IsSame(known, candidate) }); i >= 0 {
			if !m.IsBetter(candidate, s.Kept[i]) {
				return
			}
			isNew = s.isNew[i]
			s.remove(i)
		}
	}
	index := 0
	for index < len(s.Kept) && !m.IsBetter(candidate, s.Kept[index]) {
		index++
	}
	s.Kept, s.isNew = slices.Insert(s.Kept, index, candidate), slices.Insert(s.isNew, index, isNew)
	for i := len(s.Kept) - 1; i > 0 && index == 0; i-- {
		if isIrrelevant(s.Kept[i]) {
			s.remove(i)
		}
	}
	if index == 0 {
		s.Dropped = slices.DeleteFunc(s.Dropped, isIrrelevant)
	}
	if m.MaxOptima > 0 && len(s.Kept) > m.MaxOptima {
		s.Dropped = append(s.Dropped, s.Kept[m.MaxOptima])
		s.remove(m.MaxOptima)
	}
}

func (s *optimumSet[S, R]) remove(i int) {
	s.Kept, s.isNew = slices.Delete(s.Kept, i, i+1), slices.Delete(s.isNew, i, i+1)
}
