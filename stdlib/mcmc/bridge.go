package mcmc

import (
	"cmp"
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"

	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/stream"
)

// bridgeToChains replaces up to half of the last generation, whose unnormalized log weights are given, by draws of
// Markov chains. Every particle is then weighted by the target over the mixture of the kernels and the target itself,
// so no weight is large, wherever the kernels are too light. The evidence, which that mixture needs, is the fixed point
// of Meng and Wong's optimal bridge (1996), with the standard error of Frühwirth-Schnatter (2004).
func (r *Population) bridgeToChains(ctx context.Context, g *generation, logWeights []float64, settings stream.Settings) error {
	settings.Seed = settings.Seed.Split(-7)
	s := &sampler{Options: Options{Settings: settings, Method: Adaptive, Draws: DefaultDraws}, space: g.space, search: g.search}
	if err := s.makePlan(); err != nil {
		return err
	}
	chains, err := s.runChains(ctx)
	if err != nil {
		return err
	}
	if !chains.Converged {
		r.reason = cmp.Or(r.reason, "the kernels miss part of the density, and Markov chains fail too: "+chains.Reason)
	}
	draws, proposer, rng := chains.Columns(), g.newParticleProposer(ctx), newBufferedRNG(settings.Seed.Split(-8))
	drawCount := min(len(logWeights)/2, len(draws[0])) / chains.Chains * chains.Chains
	kernelCount, x := len(logWeights)-drawCount, make([]float64, g.dim)
	for i := range drawCount {
		proposer.toUnconstrained(proposer.z, draws.Point(x[:0], i*len(draws[0])/drawCount))
		for j := range proposer.z {
			if g.isRemainder(j) {
				proposer.z[j] = rng.normals(1)[0]
			}
			g.points[j][kernelCount+i] = proposer.z[j]
		}
		logWeights[kernelCount+i] = proposer.logDensity(proposer.z) - proposer.mixtureLogPDF(g.search.modes[0])
	}
	if proposer.err != nil {
		return proposer.err
	}
	// A draw of the chains counts as this fraction of an independent one.
	efficiency := min(1, slices.Min(chains.ESS)/float64(drawCount))
	fromKernels, fromChains := g.weights[:kernelCount], g.weights[kernelCount:]
	logRatio := math.Log(float64(kernelCount) / (efficiency * float64(drawCount)))
	// At the fixed point, the target's responsibilities for the kernels' particles balance the kernels' for the draws.
	for range 1000 {
		for i, logWeight := range logWeights {
			g.weights[i] = 1 / (1 + math.Exp(logRatio+r.LogEvidence-logWeight))
		}
		change := math.Log(max(vec.Sum(fromKernels), 1e-9) / max(efficiency*(float64(drawCount)-vec.Sum(fromChains)), 1e-9))
		if r.LogEvidence += change / 2; math.Abs(change) < 1e-9 {
			break
		}
	}
	kernelMean, kernelVariance := stat.MeanVariance(fromKernels, nil)
	chainMean, chainVariance := stat.MeanVariance(fromChains, nil)
	chainESS := min(newSplitChains(slices.Clone(fromChains), chains.Chains).ess(), float64(drawCount))
	r.LogEvidenceSE = math.Sqrt(kernelVariance/(kernelMean*kernelMean)/float64(kernelCount) + chainVariance/((1-chainMean)*(1-chainMean))/chainESS)
	vec.Affine(fromChains, fromChains, efficiency, 0)
	vec.Affine(g.weights, g.weights, 1/vec.Sum(g.weights), 0)
	r.ESS = 1 / (vec.Dot(fromKernels, fromKernels) + vec.Dot(fromChains, fromChains)/efficiency)
	return nil
}
