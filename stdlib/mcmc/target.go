package mcmc

import (
	"errors"
	"fmt"
	"slices"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/parallel"
	"github.com/wellposed/wellposed/stdlib/tape"
)

// Target is a density, known up to a constant.
type Target struct {
	// LogDensity has one output and no covariates.
	LogDensity model.Model
	// Lo and Hi bound the inputs. Each is nil, or has one value for all inputs, or one for each; they may be infinite.
	Lo, Hi []float64
	// LoModel and HiModel, if set, give further bounds. Each has the inputs of LogDensity and one output for each, which
	// may depend on the inputs before it.
	LoModel, HiModel model.Model
	// Ordered lists groups of inputs that increase, and Simplex groups that are positive and sum to 1. A group holds
	// ascending indices. The density on a simplex is with respect to all but its last input.
	Ordered, Simplex [][]int

	// prior and likelihood are the factors of the density, if those are distributions.
	prior, likelihood *dist.Law
}

// OfLaw returns a distribution as a target.
func OfLaw(distribution *dist.Law) Target {
	return Target{LogDensity: distribution.LogDensity(), prior: distribution}
}

// WithLikelihood returns the target multiplied by the density of a distribution. That of normal(y, sd=s) is the likelihood of
// the observation y with noise of sd s.
func (t Target) WithLikelihood(pool parallel.Pool, likelihood *dist.Law) (_ Target, err error) {
	signature := t.LogDensity.Signature()
	if len(signature.Outputs) != 1 || len(signature.Covariates) > 0 || t.likelihood != nil {
		return t, fmt.Errorf("%v is not a log density to which a likelihood can be added", signature)
	}
	if t.likelihood, err = likelihood.Arrange(pool, signature); err != nil {
		return t, err
	}
	b := tape.NewBuilder(len(signature.Inputs), 0)
	sum := b.Apply(tape.Add, b.Call(t.LogDensity, b.Inputs(), nil)[0], b.Call(t.likelihood.LogDensity(), b.Inputs(), nil)[0])
	t.LogDensity, err = b.Compile(signature, []tape.Node{sum})
	return t, err
}

// prepare checks a target and a start against each other, and narrows the bounds to the support of its distributions.
func (t Target) prepare(pool parallel.Pool, start Start, open bool) (*space, Start, error) {
	if t.LogDensity == nil {
		return nil, start, errors.New("the log density is missing")
	}
	signature := t.LogDensity.Signature()
	start, err := start.validate(pool, signature)
	if err != nil {
		return nil, start, err
	}
	lo, hi, err := BroadcastBounds(signature.Inputs, t.Lo, t.Hi)
	if err != nil {
		return nil, start, err
	}
	for _, distribution := range slices.DeleteFunc([]*dist.Law{t.prior, t.likelihood}, func(l *dist.Law) bool { return l == nil }) {
		for j, part := range distribution.Marginals() {
			if _, isPoint := part.(dist.Point); isPoint {
				return nil, start, fmt.Errorf("%s is %v in the distribution, so it has no density to sample", signature.Inputs[j], part)
			}
			lo[j], hi[j] = max(lo[j], part.Quantile(0)), min(hi[j], part.Quantile(1))
		}
		start.Hints = slices.Concat(start.Hints, ListComponentMedians(distribution.Marginals(), start.TypicalPoint()))
	}
	var typical []float64
	if open {
		typical = start.TypicalPoint()
	}
	constraints, err := t.newConstraints(pool.Context(), start)
	if err != nil {
		return nil, start, err
	}
	s, err := newSpace(t.LogDensity, lo, hi, constraints, typical)
	return s, start, err
}
