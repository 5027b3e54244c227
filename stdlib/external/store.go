package external

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/report"
	"github.com/wellposed/wellposed/stdlib/stream"
)

// runStore holds what a program's runs share across backends: the budget and the results so far.
type runStore struct {
	*runSpec
	mutex         sync.Mutex
	fingerprinter fingerprinter
	version       digest
	results       map[string][]float64 // the results of this version
	cachedCount   int                  // the number of this version's records in the cache when it was first used
	runCount      int
	progress      progressTracker
}

// validate returns any error that would stop the first run.
func (s *runStore) validate(ctx context.Context) error {
	release, err := s.Cache.acquire(ctx, s.Warn)
	if err != nil {
		return err
	}
	defer release()
	_, err = s.refreshVersion()
	return err
}

// refreshVersion fingerprints the program as it is on disk now, and discards the results of any other version.
func (s *runStore) refreshVersion() (digest, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	version, err := s.fingerprinter.computeFingerprint(s.runSpec)
	if err == nil && (s.results == nil || version != s.version) {
		s.version, s.results = version, map[string][]float64{}
		s.cachedCount = s.Cache.countRuns(version)
	}
	return version, err
}

func (s *runStore) countRuns() int {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.runCount
}

// checkBudget is called before a study, when the number of cache hits is unknown, so it assumes the maximum.
func (s *runStore) checkBudget(runs int) error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if runs <= s.Budget-s.runCount+s.cachedCount+len(s.results) {
		return nil
	}
	return s.newBudgetError(runs)
}

func (s *runStore) newBudgetError(runs int) error {
	return fmt.Errorf("this needs %s of %s, but %d of budget=%d remain; raise the budget, or fit a surrogate with emulate(g, X, runs=...) and use that",
		report.FormatCount(runs, "run"), s.signature.Name, s.Budget-s.runCount, s.Budget)
}

// chargeBudget deducts runs from the budget, or refunds them if runs is negative.
func (s *runStore) chargeBudget(runs int) error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.runCount+runs > s.Budget {
		return s.newBudgetError(runs)
	}
	s.runCount += runs
	return nil
}

func (s *runStore) findResult(version digest, key string) []float64 {
	s.mutex.Lock()
	outputs := s.results[key]
	s.mutex.Unlock()
	if outputs != nil {
		return outputs
	}
	return s.Cache.findOutputs(version, key, len(s.signature.Outputs))
}

// storeResult records a result, unless the program changed while it ran: it could then belong to either version.
func (s *runStore) storeResult(version digest, key string, outputs []float64) error {
	if now, err := s.refreshVersion(); err != nil || now != version {
		return errors.Join(err, fmt.Errorf("%s or one of its files changed during the study; run it again", s.signature.Name))
	}
	s.mutex.Lock()
	s.results[key] = outputs
	s.mutex.Unlock()
	return s.Cache.storeOutputs(version, key, outputs)
}

var errNonFiniteInput = errors.New("an input is not finite")

// programRunner evaluates a block from the runStore where it can, and sends the other points to a backend.
type programRunner struct {
	*runStore
	backend
	outcomes []outcome
}

var _ model.Rounder = (*programRunner)(nil)

func (r *programRunner) Cause(i int) error { return r.outcomes[i].cause }

func (r *programRunner) Eval(ctx context.Context, x, d, y model.Block) error {
	release, err := r.Cache.acquire(ctx, r.Warn)
	if err != nil {
		return err
	}
	defer release()
	version, err := r.refreshVersion()
	if err != nil {
		return err
	}
	r.outcomes = make([]outcome, len(y[0]))
	var points [][]float64
	indicesByKey := map[string][]int{} // equal points share one run
	for i := range r.outcomes {
		point := d.Point(x.Point(nil, i), i)
		key := encodeFloats(point)
		if !vec.Finite(point) {
			r.outcomes[i].cause = errNonFiniteInput
		} else if r.outcomes[i].outputs = r.findResult(version, key); r.outcomes[i].outputs == nil {
			if indicesByKey[key] = append(indicesByKey[key], i); len(indicesByKey[key]) == 1 {
				points = append(points, point)
			}
		}
	}
	if err := r.runMissing(ctx, version, points, indicesByKey); err != nil {
		return err
	}
	copyOutcomes(y, r.outcomes)
	return nil
}

func (r *programRunner) runMissing(ctx context.Context, version digest, points [][]float64, indicesByKey map[string][]int) error {
	if err := r.chargeBudget(len(points)); err != nil {
		return err
	}
	isFinished := make([]bool, len(points))
	r.progress.addRuns(0, len(points))
	err := r.run(ctx, points, func(i int, result outcome) error {
		key := encodeFloats(points[i])
		for _, index := range indicesByKey[key] {
			r.outcomes[index] = result
		}
		isFinished[i] = true
		if r.progress.addRuns(1, 0); result.cause != nil {
			return nil //nolint:nilerr // a failure may be transient, so it is not stored
		}
		return r.storeResult(version, key, result.outputs)
	})
	unfinishedCount := len(slices.DeleteFunc(isFinished, func(done bool) bool { return done }))
	r.progress.addRuns(unfinishedCount, 0)
	return errors.Join(err, r.chargeBudget(-unfinishedCount))
}

// copyOutcomes writes outcomes to columns, with NaN for those that failed.
func copyOutcomes(columns model.Block, results []outcome) {
	for k, column := range columns {
		for i, result := range results {
			if column[i] = math.NaN(); result.cause == nil {
				column[i] = result.outputs[k]
			}
		}
	}
}

// progressTracker reports the runs of all the concurrent blocks as one task.
type progressTracker struct {
	mutex     sync.Mutex
	report    func(stream.Progress)
	state     stream.Progress
	startTime time.Time
}

func (p *progressTracker) addRuns(done, added int) {
	if p.report == nil || done+added == 0 {
		return
	}
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.state.Done == p.state.Total {
		p.state, p.startTime = stream.Progress{Task: p.state.Task}, time.Now()
	}
	p.state.Done, p.state.Total, p.state.Elapsed = p.state.Done+done, p.state.Total+added, time.Since(p.startTime)
	p.report(p.state)
}
