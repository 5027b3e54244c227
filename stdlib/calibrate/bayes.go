package calibrate

import (
	"context"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/optimize"
	"github.com/wellposed/wellposed/stdlib/mcmc"
)

// samplePosterior runs the chains. It starts them from a least-squares fit, unless draws of the prior can serve.
func (r *Result) samplePosterior(ctx context.Context) (err error) {
	c := r.calibrator
	var alternatives []optimize.AlternativeMinimum
	switch {
	case c.isGeneral:
		r.Result, alternatives, err = c.sampleFromLikelihoodModes(ctx)
	case c.Discrepancy != nil || len(c.priorIndices) < len(c.names) || c.hasModelError():
		r.Result, alternatives, err = c.sampleFromFit(ctx)
	default:
		r.Result, err = c.sampleFromPrior(ctx)
	}
	if err != nil {
		return err
	}
	if r.Modes == 1 { // otherwise the sampler's report gives the modes
		r.warnOfAlternatives(alternatives)
	}
	if c.nonConvergenceReason != "" {
		r.MarkNotConverged(c.nonConvergenceReason)
	}
	p := len(c.names)
	r.Coef, r.SE, r.Converged = r.Mean[:p:p], r.SD[:p:p], r.Result.Converged
	r.CoefCI, r.Cov = mat.DenseCopyOf(r.Interval.Slice(0, p, 0, 2)), mat.DenseCopyOf(r.Result.Cov.Slice(0, p, 0, p))
	if c.isGeneral {
		r.noisePoint = c.problem.ObservationModels.Unconstrain(r.Mean[p:])
	}
	return nil
}

func (c *calibrator) runChains(ctx context.Context, start mcmc.Start) (*mcmc.Result, error) {
	options := mcmc.Options{Settings: c.Settings, Chains: c.Chains, Draws: c.Draws, Warmup: c.Warmup, DropFailed: c.DropFailed}
	target := mcmc.Target{LogDensity: posterior{c}, Lo: slices.Clone(c.lo), Hi: slices.Clone(c.hi)}
	for _, parameter := range c.noiseParameters {
		target.Lo, target.Hi = append(target.Lo, parameter.Lo), append(target.Hi, parameter.Hi)
	}
	return mcmc.Sample(ctx, target, start, options)
}

// sampleFromLikelihoodModes samples the parameters of the simulator and of a general noise model together.
func (c *calibrator) sampleFromLikelihoodModes(ctx context.Context) (*mcmc.Result, []optimize.AlternativeMinimum, error) {
	modes, search, err := c.findLikelihoodModes(ctx)
	if err == nil {
		err = search.rejectExactFit(modes[0].point)
	}
	if err != nil {
		return nil, nil, err
	}
	var points [][]float64
	for _, mode := range modes {
		points = append(points, slices.Concat(mode.point[:len(c.names)], c.problem.ObservationModels.Constrain(mode.point[len(c.names):])))
	}
	for _, theta := range c.generatePriorStarts(12) {
		points = append(points, slices.Concat(theta, points[0][len(c.names):]))
	}
	chains, err := c.runChains(ctx, mcmc.Start{Point: points[0], Hints: points[1:]})
	return chains, listAlternatives(modes, len(c.names)), err
}

func (c *calibrator) sampleFromFit(ctx context.Context) (*mcmc.Result, []optimize.AlternativeMinimum, error) {
	estimate, alternatives, err := c.findPosteriorMode(ctx)
	if err != nil {
		return nil, nil, err
	}
	if err := c.sampleHyperparameters(ctx, estimate.theta); err != nil {
		return nil, nil, err
	}
	chains, err := c.runChains(ctx, mcmc.Start{Point: estimate.theta, Hints: append(c.generatePriorStarts(12), listPoints(alternatives)...)})
	return chains, alternatives, err
}

// sampleFromPrior needs no fit, and relies on draws of the prior to find the modes. If they find several they may have
// missed some, so it then searches for alternative minima from one, and samples again from all known modes.
func (c *calibrator) sampleFromPrior(ctx context.Context) (*mcmc.Result, error) {
	start := mcmc.Start{Law: c.prior, Hints: c.generatePriorStarts(0)}
	if c.Start != nil || c.Lo != nil || c.Hi != nil {
		start = mcmc.Start{Point: c.start, Hints: c.generatePriorStarts(12)}
	}
	chains, err := c.runChains(ctx, start)
	if err != nil || chains.Modes == 1 {
		return chains, err
	}
	draws := chains.Columns()
	start = mcmc.Start{Point: draws.Point(nil, 0), Hints: start.Hints}
	c.updatePriorCenters(start.Point)
	if err := c.updateCovariances(ctx, start.Point); err != nil {
		return nil, err
	}
	alternatives, err := c.findAlternativeMinima(ctx, c.newPosteriorRegression(ctx), start.Point, 1)
	if err != nil || len(alternatives) == 0 {
		return chains, err
	}
	const retainedDrawCount = 100 // draws that keep the modes already found
	for i := range retainedDrawCount {
		start.Hints = append(start.Hints, draws.Point(nil, i*len(draws[0])/retainedDrawCount))
	}
	start.Hints = append(start.Hints, listPoints(alternatives)...)
	return c.runChains(ctx, start)
}

func listPoints(alternatives []optimize.AlternativeMinimum) (points [][]float64) {
	for _, alternative := range alternatives {
		points = append(points, alternative.X)
	}
	return points
}
