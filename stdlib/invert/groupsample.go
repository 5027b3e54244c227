package invert

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/problem"
	"github.com/wellposed/wellposed/stdlib/stream"
	"github.com/wellposed/wellposed/stdlib/table"
)

// ConditionalSample is a weighted sample of one group's inputs, given its observations.
type ConditionalSample struct {
	// Inputs has a column for each of the model's inputs, in the user's units.
	Inputs model.Block
	// Weights sum to 1. For a linear Gaussian model they are equal, and the sample's mean and covariance are exact.
	Weights []float64
}

// SampleConditional returns at least n quasi-random points from the distribution of X given the rows of one group, at
// the estimates, by adaptive importance sampling. A nested input is drawn afresh, as for a new level.
func (r *Result) SampleConditional(ctx context.Context, given *table.Table, n int, seed stream.Seed) (*ConditionalSample, error) {
	p, err := r.buildGroupProblem(ctx, given)
	if err != nil {
		return nil, err
	}
	est, err := newFixedEstimator(r.opts.NewPool(ctx), p)
	if err != nil {
		return nil, err
	}
	u, logWeights, err := est.sampleUnitPosterior(max(n, 4*est.r), seed)
	if err != nil {
		return nil, err
	}
	sample := &ConditionalSample{model.NewBlock(p.Law.Dim(), len(logWeights)), logWeights}
	vec.Affine(logWeights, logWeights, 1, -slices.Max(logWeights))
	vec.Exp(sample.Weights, logWeights)
	total := vec.Sum(sample.Weights)
	if !num.IsFinite(total) {
		return nil, errors.New("the observations have no likelihood under the fitted distribution")
	}
	vec.Affine(sample.Weights, sample.Weights, 1/total, 0)
	for j, part := range p.Law.Marginals() {
		switch i, column, link := slices.Index(p.Free, j), sample.Inputs[j], dist.LinkOf(part); {
		case link.SD == 0:
			vec.Fill(column, link.Mean)
		case link.NestedBy != "":
			seed.Split(1 + j).Generator().Normal(column)
			vec.Affine(column, column, 1, -vec.Dot(column, sample.Weights))
			dist.FromScores(part, column, column)
		default:
			link.Apply(column, u[i])
		}
	}
	return sample, nil
}

// buildGroupProblem returns the fitted problem with given as its only unit.
func (r *Result) buildGroupProblem(ctx context.Context, given *table.Table) (*problem.Problem, error) {
	fitted, err := r.Problem(ctx)
	if err != nil {
		return nil, err
	}
	spec := fitted.Spec
	spec.Data, spec.Noise = given, spec.Noise.WithKnownParameters()
	if _, err := given.Column(spec.Group); spec.Group == "" || err != nil {
		for spec.Group = "group"; slices.Contains(given.Names(), spec.Group); {
			spec.Group += "_"
		}
		if spec.Data, err = table.New(append(slices.Clone(given.Columns()), table.Column{Name: spec.Group, Numbers: make([]float64, given.Len())})...); err != nil {
			return nil, err
		}
	}
	p, err := fitted.WithDesign(ctx, spec)
	if err == nil && len(p.Units) > 1 {
		return nil, fmt.Errorf("the rows have %d values of %s; expected the rows of one group", len(p.Units), spec.Group)
	}
	return p, err
}

// sampleUnitPosterior returns at least n values of the only unit's u at the problem's parameters, and their log weights.
func (est *estimator) sampleUnitPosterior(n int, seed stream.Seed) (u model.Block, logWeights []float64, err error) {
	theta, copies := est.newParameters(), max(2, min(model.BlockSize, 1<<16/est.Rows)&^1)
	if u = make(model.Block, est.p); est.r == 0 {
		return u, make([]float64, n), nil
	}
	rule, err := est.newSobolRule(est.r, (n+copies-1)/copies*copies, seed.Split(0))
	if err != nil {
		return nil, nil, err
	}
	rule.searchesModes, rule.coversPrior = !est.isLinearGaussian(), !est.isLinearGaussian()
	components, err := est.findUnitComponents(theta, rule, nil)
	if err != nil {
		return nil, nil, err
	}
	_, err = est.sumOverBatches(copies, 0, func(w *worker, b *batch, _ []float64) error {
		return w.visitNodes(b, theta, rule, w.loadComponents(b, components), func(z batchedMatrix, logWeight []float64) error {
			m, err := w.evaluateConditional(b, theta, z, valueOnly)
			vec.Add(logWeight, logWeight, w.addLogPrior(m.logLikelihood, z))
			logWeights = append(logWeights, logWeight...)
			for i, cell := range w.multiplyAdd(theta.mean, theta.factor, z).cells {
				u[i] = append(u[i], cell...)
			}
			return err
		})
	})
	if err == nil && len(logWeights) == 0 {
		logWeights = []float64{math.NaN()}
	}
	return u, logWeights, err
}
