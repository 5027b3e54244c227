package sensitivity

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/report"
	"github.com/wellposed/wellposed/stdlib/stream"
)

// Options selects the indices to estimate and their accuracy. The zero value gives the first-order and total indices
// from a base sample of 16,384.
type Options struct {
	Sampling
	// Tol, if positive, is the maximum width of an interval: the sample grows from N until it is met.
	Tol float64
	// Second adds the second-order indices, for independent inputs only.
	Second bool
	// Shapley adds the Shapley effects, which are always computed for correlated inputs.
	Shapley bool
}

// maxEvaluations limits the growth of the sample towards Tol.
const maxEvaluations = 1 << 29

// Analyze estimates the Sobol' indices of m's inputs and random covariates by pick-freeze sampling.
//
// For p random arguments it makes p+2 evaluations for each of N scrambled Sobol' points, and p more for second-order
// indices or correlated inputs. Shapley effects take 2^p in total up to p = 6, and p-1 more beyond that. Memory is
// independent of N. A base sample with any failed evaluation is excluded entirely.
func Analyze(ctx context.Context, m model.Model, distribution *dist.Law, o Options) (*Result, error) {
	a, err := newAnalyzer(ctx, m, distribution, o)
	if err != nil {
		return nil, err
	}
	if err := model.CheckBudget(m, a.N*a.evaluationCount); err != nil {
		return nil, err
	}
	defer a.releaseScratch()
	r, err := a.growToTolerance()
	if err != nil {
		return nil, err
	}
	return r, a.addModelError(ctx, r, distribution)
}

// growToTolerance grows the sample until its own error meets Tol, or a limit stops it.
func (a *analyzer) growToTolerance() (*Result, error) {
	m := a.model
	for {
		r, err := a.runRound()
		if err != nil || a.Tol <= 0 || r.maxWidth <= a.Tol {
			return r, err
		}
		growth := 2
		if r.maxWidth > 4*a.Tol && a.N*a.evaluationCount <= maxEvaluations/4 && !m.Traits().Expensive {
			growth = 4
		}
		if a.N*a.evaluationCount > maxEvaluations/growth {
			r.stopReason = errors.New("a larger sample would exceed the limit of 2^29 evaluations")
		} else {
			r.stopReason = model.CheckBudget(m, (growth-1)*a.N*a.evaluationCount)
		}
		if r.Converged = r.stopReason == nil; !r.Converged {
			return r, nil
		}
		a.N *= growth
	}
}

// analyzer holds the state of one sensitivity analysis.
type analyzer struct {
	Options
	*design
	*blockSampler
	mapReduce[*varianceSums]
	failures     model.FailureCounter
	byReplicate  []*varianceSums
	workersMutex sync.Mutex
	sumWorkers   []*sumWorker
}

func newAnalyzer(ctx context.Context, m model.Model, distribution *dist.Law, o Options) (*analyzer, error) {
	t := o.NewPool(ctx)
	s, err := newArgumentSpace(t, m, distribution, o.Covariates)
	if err != nil {
		return nil, err
	}
	d, err := newDesign(t, s, o.Second, o.Shapley)
	if err != nil {
		return nil, err
	}
	if o.Tol > 0 {
		o.N = s.chooseSampleSize(o.N, 1<<11, 32)
	}
	switch o.N = s.chooseSampleSize(o.N, 1<<14, 64); {
	case o.N < maxReplicates:
		return nil, fmt.Errorf("n is %d; expected at least %d, one for each replicate", o.N, maxReplicates)
	case o.N > 1<<52/d.evaluationCount:
		return nil, fmt.Errorf("n is %d, which exceeds the limit of 2^52 evaluations in total", o.N)
	}
	if err := num.CheckSize(maxReplicates, d.outputs, max(d.sumsPerOutput(), d.evaluationCount)); err != nil {
		return nil, fmt.Errorf("%s and %s: %w", report.FormatCount(d.p, "input"), report.FormatCount(d.outputs, "output"), err)
	}
	a := &analyzer{Options: o, design: d, blockSampler: newBlockSampler(t, m, o.Seed, o.N, 2*d.p+d.evaluationCount*d.outputs)}
	if perReplicate := o.N / a.replicates; d.usesPermutations() { // a block uses one permutation, so many blocks are needed
		a.block = min(a.block, floorPowerOfTwo(min(max(perReplicate/(32*d.p), 16), perReplicate/2)))
	}
	a.batchProgress = a.batchProgress && d.evaluationCount < 64
	maxN := o.N
	if o.Tol > 0 {
		maxN = max(maxN, maxEvaluations)
	}
	if a.sobol, err = stream.NewSobol(2*d.p, maxN/a.replicates+1); err != nil {
		return nil, err
	}
	for range a.replicates {
		a.byReplicate = append(a.byReplicate, d.newVarianceSums())
	}
	a.newWorker = a.addWorker
	a.merge = func(seg segment, part *varianceSums) error {
		a.byReplicate[seg.replicate].add(part)
		a.failures.Merge(part.FailureCounter)
		return checkFailureRate(a.failures, a.N*d.evaluationCount, o.Drop)
	}
	return a, d.fuseTape(t, maxN, a.block)
}

func (a *analyzer) addWorker() func(segment) (*varianceSums, error) {
	w := a.newSumWorker(a.blockSampler)
	a.workersMutex.Lock()
	defer a.workersMutex.Unlock()
	a.sumWorkers = append(a.sumWorkers, w)
	return w.processSegment
}

func (a *analyzer) releaseScratch() {
	for _, w := range a.sumWorkers {
		a.recycleScratch(&scratch{w.samples, w.y, w.source.points, w.fused})
	}
}

// runRound grows the sample to N and computes the indices.
func (a *analyzer) runRound() (*Result, error) {
	a.meter = a.NewMeter("sensitivity", a.N-a.sampleCount)
	defer a.meter.Close()
	if err := a.growSample(a.blockSampler, a.N); err != nil {
		return nil, err
	}
	return a.computeResult()
}
