// Package sensitivity propagates a distribution through a model. It estimates the moments, quantiles and exceedance
// probabilities of the outputs, and the fraction of their variance that each input explains.
package sensitivity

import (
	"context"
	"fmt"
	"math"

	"gonum.org/v1/gonum/stat"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/stream"
)

// Estimate is a distribution that was fitted to data, and so has estimation error.
type Estimate interface {
	// FittedLaw returns the point estimate, in the user's units.
	FittedLaw() *dist.Law
	// PlausibleLaws samples n distributions from the estimate's posterior or sampling distribution. They have the
	// variables of FittedLaw, in the same order.
	PlausibleLaws(ctx context.Context, n int, seed stream.Seed) ([]*dist.Law, error)
}

// plausibleCount is the number of sampled distributions that represent the estimation error.
const plausibleCount = 200

// PropagateEstimate propagates the fitted distribution, and adds the estimation error to SE and the intervals by
// propagating plausible distributions with common random numbers. If the estimation error is unavailable, a request
// for a probability is an error, and otherwise the report says so.
func PropagateEstimate(ctx context.Context, m model.Model, e Estimate, o PropagateOptions) (*Propagation, error) {
	distributions, unavailable := e.PlausibleLaws(ctx, plausibleCount, o.Seed.Split(-1))
	if o.Method == Subset || o.Method == FORM {
		unavailable = fmt.Errorf("method %q takes one distribution", o.Method)
	}
	inner := o
	inner.Workers, inner.Drop, inner.N = 1, true, chooseInnerSampleSize(m, o)
	if unavailable == nil {
		unavailable = model.CheckBudget(m, len(distributions)*inner.N)
	}
	if unavailable != nil && o.hasEvent() {
		return nil, fmt.Errorf("the interval cannot include the estimation error (propagate the field law to omit it): %w", unavailable)
	}
	r, err := Propagate(ctx, m, e.FittedLaw(), o)
	if err != nil {
		return nil, err
	}
	if unavailable != nil {
		r.estimateNote = fmt.Sprintf("The intervals omit the estimation error: %v.", unavailable)
		return r, nil
	}
	others, meter := make([]*Propagation, len(distributions)), o.NewMeter("propagate the estimation error", len(distributions))
	defer meter.Close()
	err = o.NewPool(ctx).ForEach(len(distributions), func(_, i int) error {
		p, err := newPropagator(ctx, m, distributions[i], inner)
		if err == nil {
			err = p.growSample(p.blockSampler, p.N)
		}
		if err != nil {
			return fmt.Errorf("under a distribution sampled from the estimate: %w", err)
		}
		others[i] = p.computeResult()
		others[i].Cov = nil // it is large if the outputs are many
		meter.Add(1)
		return nil
	})
	if err != nil {
		return nil, err
	}
	r.addEstimationError(others)
	return r, nil
}

// chooseInnerSampleSize returns the sample size for each plausible distribution: small for a mean, whose sampling
// error is common to them all, and larger for a probability, which may be small.
func chooseInnerSampleSize(m model.Model, o PropagateOptions) int {
	n := 1 << 16
	switch traits := m.Traits(); {
	case traits.Expensive:
		n = 256
	case !o.hasEvent():
		n = 1 << 10
	case traits.BlackBox != "" || traits.ContainsODE:
		n = 1 << 12
	}
	if o.hasEvent() {
		n = max(n, o.N/16)
	}
	if o.N > 0 {
		n = min(n, o.N)
	}
	return n
}

func (r *Propagation) addEstimationError(others []*Propagation) {
	r.estimateNote = fmt.Sprintf("The intervals include the estimation error, from %d distributions sampled from the estimate.", len(others))
	collect := func(read func(*Propagation) float64) []float64 {
		values := make([]float64, len(others))
		for i, other := range others {
			values[i] = read(other)
		}
		return values
	}
	for k, mean := range r.Mean {
		means := collect(func(other *Propagation) float64 { return other.Mean[k] })
		quantiles, sampling := num.QuantilesInPlace(means, []float64{0.025, 0.5, 0.975}), r.MeanCI.At(k, 1)-mean
		r.SE[k] = math.Hypot(r.SE[k], stat.StdDev(means, nil))
		r.MeanCI.SetRow(k, []float64{mean - math.Hypot(sampling, quantiles[1]-quantiles[0]), mean + math.Hypot(sampling, quantiles[2]-quantiles[1])})
	}
	for k := range r.Probability {
		lows := collect(func(other *Propagation) float64 { return other.ProbabilityCI.At(k, 0) })
		highs := collect(func(other *Propagation) float64 { return other.ProbabilityCI.At(k, 1) })
		ends := r.ProbabilityCI.RawRowView(k)
		ends[0], ends[1] = min(ends[0], num.QuantilesInPlace(lows, []float64{0.025})[0]), max(ends[1], num.QuantilesInPlace(highs, []float64{0.975})[0])
	}
}
