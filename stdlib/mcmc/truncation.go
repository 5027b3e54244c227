package mcmc

import (
	"context"
	"fmt"

	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/stream"
)

// checkTruncation returns an error if the draws border on points at which the target fails, since it is then truncated
// there. Proposals reach far into the tails, so the failures are counted again a short step from the draws.
func (s *space) checkTruncation(ctx context.Context, draws model.Block, seed stream.Seed) error {
	const maxProbeCount, step = 2000, 0.2
	e, random, drawCount := s.newEvaluator(ctx), seed.Rand(), len(draws[0])
	points, x := model.NewBlock(3, s.dim), make([]float64, s.dim)
	origin, probe, other := points[0], points[1], points[2]
	var failures model.FailureCounter
	for range min(maxProbeCount, drawCount) {
		for _, z := range points {
			e.toUnconstrained(z, draws.Point(x[:0], random.IntN(drawCount)))
		}
		vec.Sub(probe, probe, other)
		vec.Affine(probe, probe, step, 0)
		vec.Add(probe, probe, origin)
		e.failures = model.FailureCounter{}
		e.logDensity(probe)
		if failures.Evaluations++; e.failures.First != nil {
			if first := e.failures.First; !e.vanishesBeforeFailure(origin, probe) {
				failures.Merge(model.FailureCounter{Failed: 1, First: first})
			}
		}
		if e.err != nil {
			return e.err
		}
	}
	if err := failures.Err(false); err != nil {
		return fmt.Errorf(`around the posterior, %w. Keep the inputs in range with a prior, lo= or hi=, or count such values as impossible with failed="drop"`, err)
	}
	return nil
}

// vanishesBeforeFailure bisects from a valid point towards one that fails, overwriting both, and reports whether the
// density falls to 0 on the way. Then the failure is the edge of the support, as for log(x), and truncates nothing.
func (e *evaluator) vanishesBeforeFailure(valid, failing []float64) bool {
	const bisectionCount, minLogDrop = 24, 6
	if e.target.Traits().Expensive {
		return false
	}
	start, middle := e.logDensity(valid), make([]float64, e.dim)
	for range bisectionCount {
		vec.Add(middle, valid, failing)
		vec.Affine(middle, middle, 0.5, 0)
		before := e.failures.Failed
		switch logp := e.logDensity(middle); {
		case e.failures.Failed > before:
			copy(failing, middle)
		case logp < start-minLogDrop:
			return true
		default:
			copy(valid, middle)
		}
	}
	return false
}
