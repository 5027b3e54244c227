package calibrate

import (
	"cmp"
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/gp"
	"github.com/wellposed/wellposed/stdlib/internal/linalg"
	"github.com/wellposed/wellposed/stdlib/internal/optimize"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/parallel"
	"github.com/wellposed/wellposed/stdlib/stream"
)

// The hyperparameters of a discrepancy are integrated out by a finite mixture. Its components are draws from their
// posterior under the linearized model, whose prior is flat in the logarithms over marginalLikelihood's ranges.
const (
	// There are from minComponentCount to maxComponentCount components, as far as their factors have componentBudget entries.
	minComponentCount, maxComponentCount, componentBudget = 12, 48, 500_000
	// Each of hyperparameterRounds of adaptive importance sampling has proposalsPerComponent proposals for each component.
	hyperparameterRounds, proposalsPerComponent = 3, 6
	// maxProposalSD limits the first proposal along a direction in which the deviance is flat.
	maxProposalSD = 3
	// proposalDOF gives the Student proposal tails that reach the plateaus of the likelihood.
	proposalDOF = 3
)

// discrepancyComponent is one value of an output's hyperparameters.
type discrepancyComponent struct {
	*gp.Covariance
	amplitude float64
	// logWeight, less half the standardized sum of squares, is the component's term of the log likelihood. It includes the
	// determinant, and divides by the marginal likelihood, so that all components have the same posterior mass.
	logWeight float64
}

// sampleHyperparameters gives components to each output whose discrepancy has estimated hyperparameters.
func (c *calibrator) sampleHyperparameters(ctx context.Context, theta []float64) error {
	if c.Discrepancy == nil || c.Discrepancy.Length != nil && c.Lambda != nil {
		return nil
	}
	e, pool := c.newResidualEvaluator(), c.NewMeteredPool(ctx, "sampling the discrepancy")
	for _, o := range c.outputs {
		data, err := e.linearizeOutput(ctx, o, theta)
		if err != nil {
			return err
		}
		if len(o.y) > maxFullLikelihoodSize || vec.MaxAbs(data.Y) <= o.estimateRoundingError() {
			continue
		}
		l := &marginalLikelihood{pool: pool.Serial(), output: o, kernel: c.Discrepancy.Matern, lambda: c.Lambda, data: data, ranges: gp.ComputeRanges(o.x)}
		count := min(max(componentBudget/(len(o.y)*len(o.y)), minComponentCount), maxComponentCount)
		if o.components, err = l.sampleComponents(pool, count, c.Seed.Split(-7)); err != nil {
			return err
		}
	}
	return nil
}

// computeLaplaceCovariance returns the inverse Hessian of half the deviance at its minimum v, with limited variances.
func (l *marginalLikelihood) computeLaplaceCovariance(v []float64) (*mat.SymDense, error) {
	const step = 0.3 // wide enough that the rounding of a nearly singular covariance does not show
	hessian, err := optimize.ComputeHessian(optimize.WithDifferenceStep(func(v []float64) (float64, error) {
		deviance, _, err := l.computeDeviance(v)
		return deviance / 2, err
	}, func(float64, float64) float64 { return step }), v, step, optimize.Central)
	if err != nil {
		return nil, err
	}
	if num.CheckFinite(hessian) != nil {
		hessian.Zero()
	}
	values, vectors, err := linalg.Eigen(l.pool, hessian)
	cov := mat.NewSymDense(len(v), nil)
	for k, value := range values {
		cov.SymRankOne(cov, 1/max(value, 1./(maxProposalSD*maxProposalSD)), vectors.ColView(k))
	}
	return cov, err
}

// weightedProposal is a value of the hyperparameters with its deviance and its log importance weight.
type weightedProposal struct {
	v                              []float64
	amplitude, deviance, logWeight float64
}

// drawProposals evaluates count draws from the Student distribution with the given center and scale matrix.
func (l *marginalLikelihood) drawProposals(pool parallel.Pool, center []float64, scale *mat.SymDense, count int, seed stream.Seed) ([]weightedProposal, error) {
	factor, err := linalg.Cholesky(l.pool, scale)
	if err != nil {
		return nil, err
	}
	proposals, dimension := make([]weightedProposal, count), len(center)
	return proposals, pool.ForEach(count, func(_, i int) (err error) {
		normals, p := make([]float64, dimension+proposalDOF), &proposals[i]
		seed.Split(i).Generator().Normal(normals)
		z := normals[:dimension]
		floats.Scale(math.Sqrt(proposalDOF)/floats.Norm(normals[dimension:], 2), z)
		p.v = slices.Clone(center)
		for j := range p.v {
			p.v[j] += floats.Dot(factor.RawRowView(j), z)
		}
		p.amplitude = l.unpack(p.v).amplitude
		p.deviance, _, err = l.computeDeviance(p.v)
		p.logWeight = float64(proposalDOF+dimension)/2*math.Log1p(floats.Dot(z, z)/proposalDOF) + linalg.LogDet(factor)/2 - p.deviance/2
		if !num.IsFinite(p.logWeight) {
			p.logWeight = math.Inf(-1)
		}
		return err
	})
}

// normalizeWeights returns the proposals' importance weights, which sum to 1.
func normalizeWeights(proposals []weightedProposal) []float64 {
	weights := make([]float64, len(proposals))
	for i, p := range proposals {
		weights[i] = p.logWeight
	}
	floats.AddConst(-floats.LogSumExp(weights), weights)
	vec.Exp(weights, weights)
	return weights
}

// sampleComponents draws count components by adaptive importance sampling from the mode, and systematic resampling.
func (l *marginalLikelihood) sampleComponents(pool parallel.Pool, count int, seed stream.Seed) (components []discrepancyComponent, _ error) {
	o := l.output
	center := l.pack(o.discrepancy.Kernel.Length, o.lambda, o.scale)
	scale, err := l.computeLaplaceCovariance(center)
	if err != nil {
		return nil, err
	}
	var proposals []weightedProposal
	var weights []float64
	for round := range hyperparameterRounds {
		more, err := l.drawProposals(pool, center, scale, count*proposalsPerComponent, seed.Split(round))
		if err != nil {
			return nil, err
		}
		proposals = append(proposals, more...)
		if weights = normalizeWeights(proposals); !vec.Finite(weights) {
			return nil, nil
		}
		// The next scale is the weighted covariance, plus a part of the last that keeps it positive definite.
		clear(center)
		for i, p := range proposals {
			floats.AddScaled(center, weights[i], p.v)
		}
		scale.ScaleSym(0.1, scale)
		for i, p := range proposals {
			scale.SymRankOne(scale, weights[i], mat.NewVecDense(len(center), floats.SubTo(make([]float64, len(center)), p.v, center)))
		}
	}
	// Resampling in order of the amplitude stratifies it, and it decides the width of the parameters' posterior.
	slices.SortStableFunc(proposals, func(a, b weightedProposal) int { return cmp.Compare(a.amplitude, b.amplitude) })
	weights = normalizeWeights(proposals)
	for i, remaining := 0, 0.5; i < len(proposals); i++ {
		for remaining -= weights[i] * float64(count); remaining < 0; remaining++ {
			component, err := l.newComponent(proposals[i])
			if err != nil {
				return nil, err
			}
			components = append(components, component)
		}
	}
	return components, nil
}

func (l *marginalLikelihood) newComponent(p weightedProposal) (discrepancyComponent, error) {
	h, o := l.unpack(p.v), l.output
	covariance, err := h.kernel.FactorCovariance(l.pool, o.x, o.computeNuggets(h.lambda))
	if err != nil {
		return discrepancyComponent{}, err
	}
	logDeterminant := linalg.LogDet(covariance.Factor) + 2*float64(len(o.y))*math.Log(h.amplitude)
	return discrepancyComponent{covariance, h.amplitude, (p.deviance - h.penalty - logDeterminant) / 2}, nil
}
