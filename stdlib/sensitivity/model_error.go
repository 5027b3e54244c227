package sensitivity

import (
	"context"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/parallel"
	"github.com/wellposed/wellposed/stdlib/stream"
)

// computeModelError returns the root mean square of each output's approximation error over the distribution, or over
// draws of the inputs if they are not nil. It is nil if the model is exact.
func (s *argumentSpace) computeModelError(pool parallel.Pool, draws model.Block, seed stream.Seed) ([]float64, error) {
	const sampleCount = 2048
	if !model.IsApproximate(s.model) {
		return nil, nil
	}
	arguments, sample := slices.Clone(s.fixed), model.NewBlock(len(s.random), sampleCount)
	s.distribution.Draw(seed.Generator(), sample)
	for i, j := range s.random {
		arguments[j] = sample[i]
	}
	if draws != nil {
		indices := make([]int, sampleCount)
		for i := range indices {
			indices[i] = i * len(draws[0]) / sampleCount
		}
		copy(arguments, draws.Gather(indices))
	}
	sd, err := model.ComputeErrorSD(pool.Context(), model.WithCovariatesAsInputs(s.model), arguments, nil, 1)
	return sd.Point(nil, 0), err
}

// repeatOnRealizations returns the result of study on m, and then on each of its realizations.
func repeatOnRealizations[R any](ctx context.Context, m model.Model, settings stream.Settings, study func(model.Model) (R, error)) (base R, others []R, err error) {
	results := make([]R, 1+model.IntervalRealizationCount)
	meter := settings.NewMeter("propagate the emulator's error", len(results))
	defer meter.Close()
	err = settings.NewPool(ctx).ForEach(len(results), func(_, i int) (err error) {
		defer meter.Add(1)
		realization := m
		if i > 0 {
			realization, err = model.Realize(m, i-1)
		}
		if err == nil {
			results[i], err = study(realization)
		}
		if err != nil {
			return fmt.Errorf("with the emulator's error added: %w", err)
		}
		return nil
	})
	return results[0], results[1:], err
}

// widenInterval extends each side of the interval around estimate, in quadrature, by the farthest that a realization
// moves the statistic to that side. Realizations share their random numbers with base.
func widenInterval[R any](interval []float64, estimate float64, base R, others []R, read func(R) float64) {
	var down, up float64
	for _, other := range others {
		if shift := read(other) - read(base); !math.IsNaN(shift) {
			down, up = max(down, -shift), max(up, shift)
		}
	}
	interval[0], interval[1] = estimate-math.Hypot(estimate-interval[0], down), estimate+math.Hypot(interval[1]-estimate, up)
}

// addModelError includes the error of an approximate model in SE and every interval of r, which Propagate returned for
// these arguments.
func (r *Propagation) addModelError(ctx context.Context, m model.Model, distribution *dist.Law, o PropagateOptions) error {
	const minSampleCount, maxSampleCount, minEventCount = 1 << 11, 1 << 16, 200
	pool := o.NewPool(ctx)
	space, err := newArgumentSpace(pool, m, distribution, o.Covariates)
	if err == nil {
		r.ModelError, err = space.computeModelError(pool, o.draws, o.Seed.Split(-3))
	}
	if r.ModelError == nil || err != nil {
		return err
	}
	inner := o
	inner.Workers, inner.Progress, inner.Drop, inner.N, inner.Levels = 1, nil, true, minSampleCount, r.Levels
	for k, probability := range r.Probability {
		if !newEvent(r.Above, r.Below, k).isImpossible() {
			inner.N = max(inner.N, int(min(minEventCount/min(probability, 1-probability), maxSampleCount)))
		}
	}
	isRare := o.Method == Subset || o.Method == FORM
	if inner.N = min(inner.N, r.Runs); isRare {
		inner.N = o.N
	}
	base, others, err := repeatOnRealizations(ctx, m, o.Settings, func(m model.Model) (*Propagation, error) {
		result, err := propagateExactly(ctx, m, distribution, inner)
		if err != nil {
			return nil, err
		}
		return &Propagation{Mean: result.Mean, Quantiles: result.Quantiles, Probability: result.Probability}, nil
	})
	if err != nil {
		return err
	}
	for k, mean := range r.Mean {
		shifts := make([]float64, len(others))
		for i, other := range others {
			shifts[i] = (other.Mean[k] - base.Mean[k]) * (other.Mean[k] - base.Mean[k])
		}
		r.SE[k] = math.Hypot(r.SE[k], math.Sqrt(stat.Mean(shifts, nil)))
		widenInterval(r.MeanCI.RawRowView(k), mean, base, others, func(p *Propagation) float64 { return p.Mean[k] })
		for i := range r.Levels {
			widenInterval(r.QuantileCI.RawRowView(k*len(r.Levels)+i), r.Quantiles.At(k, i), base, others, func(p *Propagation) float64 { return p.Quantiles.At(k, i) })
		}
	}
	for k, probability := range r.Probability {
		interval := r.ProbabilityCI.RawRowView(k)
		low, ratio := interval[0], 1.0 // the lower end moves on the scale of the logarithm, so that it stays positive
		for _, other := range others {
			if base.Probability[k] > 0 {
				ratio = min(ratio, other.Probability[k]/base.Probability[k])
			}
		}
		widenInterval(interval, probability, base, others, func(p *Propagation) float64 { return p.Probability[k] })
		if interval[0], interval[1] = low, min(interval[1], 1); low > 0 {
			interval[0] = probability * math.Exp(-math.Hypot(math.Log(probability/low), math.Log(ratio)))
		}
	}
	return nil
}

// addModelError includes the error of an approximate model in every interval of r.
func (a *analyzer) addModelError(ctx context.Context, r *Result, distribution *dist.Law) (err error) {
	const maxSampleCount = 1 << 10
	if r.ModelError, err = a.computeModelError(a.pool, nil, a.Seed.Split(-3)); r.ModelError == nil || err != nil {
		return err
	}
	inner := a.Options
	inner.Workers, inner.Progress, inner.Drop, inner.N, inner.Tol = 1, nil, true, min(a.N, maxSampleCount), 0
	base, others, err := repeatOnRealizations(ctx, a.model, a.Settings, func(m model.Model) (*Result, error) {
		other, err := newAnalyzer(ctx, m, distribution, inner)
		if err != nil {
			return nil, err
		}
		defer other.releaseScratch()
		return other.runRound()
	})
	if err != nil {
		return err
	}
	widen := func(pick func(*Result) *Indices) {
		x := pick(r)
		for c, column := range x.listColumns() {
			for j, estimate := range column.estimates {
				widenInterval(column.intervals.RawRowView(j), estimate, base, others, func(other *Result) float64 { return pick(other).listColumns()[c].estimates[j] })
			}
		}
		for j := 0; x.SecondCI != nil && j < len(r.Inputs); j++ {
			for l := range j {
				read := func(second *mat.Dense) float64 { return second.At(l, j) }
				widenInterval(x.SecondCI.RawRowView(pairIndex(len(r.Inputs), l, j)), read(x.Second), base, others, func(other *Result) float64 { return read(pick(other).Second) })
			}
		}
	}
	for k := range r.Each {
		widen(func(result *Result) *Indices { return result.Each[k] })
	}
	if len(r.Each) > 1 { // otherwise they share the intervals of the one output
		widen(func(result *Result) *Indices { return &result.Indices })
	}
	return nil
}
