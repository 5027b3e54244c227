package mcmc

import (
	"slices"

	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/parallel"
)

const (
	// maxFullLengthCost is the number of operations in one evaluation up to which chains have their default length.
	maxFullLengthCost = 1e5
	// The shortest chains usually have targetESS effective draws without an extension, and a warm-up whose windows can refit
	// the mixture.
	minBudgetedDraws, minBudgetedWarmup = 700, 300
	// maxFullSearchCost is the number of operations up to which a local search runs from every start. Above it, only the
	// first unscreenedStartCount are sure to have one.
	maxFullSearchCost, unscreenedStartCount = 1e6, 4
)

// getMinWarmup returns the warm-up that the number of inputs needs.
func (s *sampler) getMinWarmup() int { return max(minBudgetedWarmup, 20*min(s.dim, 100)) }

// budgetPlan shortens the default draws and warm-up in inverse proportion to the cost of an evaluation. It applies only to
// chains that are extended until targetESS draws are effective, so that this precision is still reached.
func (s *sampler) budgetPlan() {
	if !s.plan.Extend || s.Method != Adaptive || s.search.cost <= maxFullLengthCost {
		return
	}
	fraction := maxFullLengthCost / s.search.cost
	if s.plan.Draws = max(int(fraction*float64(s.plan.Draws)), minBudgetedDraws); s.Warmup == 0 {
		s.plan.Warmup = max(int(fraction*float64(s.plan.Warmup)), s.getMinWarmup())
	}
}

// screenStarts drops, for a costly target, the starts that lie on a slope of the initial mode (the hill-valley test). The
// test takes a few values of the density, and a local search dozens of gradients.
func (s *modeSearch) screenStarts(pool parallel.Pool, e *evaluator, starts [][]float64) ([][]float64, error) {
	if s.cost <= maxFullSearchCost || !s.initial.isMaximum {
		return starts, nil
	}
	kept := slices.Clone(starts)
	err := pool.ForEach(len(starts), func(_, i int) error {
		if e.meter.Add(0); i >= unscreenedStartCount && e.newEvaluator(pool.Context()).risesToward(s.initial, starts[i]) {
			kept[i] = nil
		}
		return nil
	})
	return slices.DeleteFunc(kept, func(start []float64) bool { return start == nil }), err
}

// risesToward reports whether the density rises at every probe on the segment from start to m. The probes are closest
// together near start, which may be near a mode of its own.
func (e *evaluator) risesToward(m mode, start []float64) bool {
	fractions := []float64{0, 1. / 32, 1. / 8, 1. / 4, 3. / 8, 1. / 2, 5. / 8, 13. / 16}
	probes, logp := model.NewBlock(e.dim, len(fractions)), model.NewBlock(1, len(fractions))
	for j, column := range probes {
		for i, fraction := range fractions {
			column[i] = start[j] + fraction*(m.center[j]-start[j])
		}
	}
	e.evaluateBlock(probes, logp)
	return logp[0][0] > logZero() && slices.IsSorted(append(logp[0], m.logp))
}
