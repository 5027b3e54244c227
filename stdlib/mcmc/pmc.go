package mcmc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/report"
	"github.com/wellposed/wellposed/stdlib/stream"
	"github.com/wellposed/wellposed/stdlib/table"
)

// PMCOptions tunes PMC. The zero value works.
type PMCOptions struct {
	stream.Settings
	// N is the number of particles, 10,000 if 0, and Rounds the number of populations, 5 if 0.
	N, Rounds int
	// DropFailed is that of Options.
	DropFailed bool
}

// Population is weighted particles and what they estimate.
type Population struct {
	Names []string   `json:"names"`
	Mean  []float64  `json:"mean"`
	SD    []float64  `json:"sd"`
	Cov   *mat.Dense `json:"cov"`
	// Draws has a column for each input, and the column weight. Weights is that column; it sums to 1.
	Draws   *table.Table `json:"draws"`
	Weights []float64    `json:"weights"`
	// ESS is the effective number of particles, 1 over the sum of the squared weights if they are independent.
	ESS float64 `json:"ess"`
	// LogEvidence is the log of the density's integral, and LogEvidenceSE its standard error.
	LogEvidence   float64 `json:"logevidence"`
	LogEvidenceSE float64 `json:"logevidence_se"`
	// Converged is false if the weight rests on fewer than minParticleESS, the modes are too many, or the
	// Markov chains that supplied particles have not converged.
	Converged bool `json:"converged"`
	// Failed counts the particles, of weight 0, at which the density failed.
	Failed int `json:"failed"`

	failures model.FailureCounter
	reason   string
}

// minParticleESS is the effective number of particles below which weighted estimates are not trusted.
const minParticleESS = 100

// PMC is population Monte Carlo (Cappé, Guillin, Marin and Robert, 2004). Each round resamples the particles, moves
// them by Gaussian kernels of 0.5, 2 and 8 times the width of the main mode, and weights each by the target over the
// whole mixture that it was drawn from. That mixture also holds Student distributions on the modes found from the start, and
// Cauchy distributions if the target's tails are heavier than those. Bounded inputs move on a log or logit scale.
// Each kind of kernel gets a fraction of the particles by the weight that it won in the round before.
// The estimates come from the last round. If the Student distributions are too light, importance weights cannot show
// what the particles missed, so up to half of the last round comes from Markov chains instead; see bridgeToChains.
func PMC(ctx context.Context, target Target, start Start, options PMCOptions) (*Population, error) {
	pool, n, rounds := options.NewPool(ctx), cmp.Or(options.N, 10000), cmp.Or(options.Rounds, 5)
	if n < 2 || rounds < 1 || rounds > 10000 {
		return nil, fmt.Errorf("n is %d and rounds is %d; n must be at least 2, and rounds from 1 to a limit of 10,000", n, rounds)
	}
	s, start, err := target.prepare(pool, start, true)
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(num.CheckSize(n, s.dim+2), model.CheckBudget(s.target, n*rounds)); err != nil {
		return nil, err
	}
	search, err := s.searchModes(ctx, options.Settings, start, nil)
	if err != nil {
		return nil, err
	}
	covered, err := s.checkInitialCoverage(ctx, search, newBufferedRNG(options.Seed.Split(-4)))
	if err != nil {
		return nil, err
	}
	meter := options.NewMeter("population Monte Carlo", n*rounds)
	defer meter.Close()
	g := &generation{space: s, search: search, covered: covered, kernelWeights: []float64{fromModes: 1, kernelKinds - 1: 0}, points: model.NewBlock(s.dim, n), weights: make([]float64, n), kinds: make([]uint8, n)}
	if start.Law != nil && len(start.Law.Random()) == s.dim && s.constraints == nil {
		g.startDistribution, g.kernelWeights[fromModes], g.kernelWeights[fromStart] = start.Law, 0.5, 0.5
	}
	r := &Population{Names: s.target.Signature().Inputs, Weights: g.weights}
	logWeights := make([]float64, n)
	for round := range rounds {
		if round > 0 {
			g.chooseParents(newBufferedRNG(options.Seed.Split(round).Split(-1)))
		}
		if r.failures, err = g.proposeParticles(pool, options.Seed.Split(round), meter); err != nil {
			return nil, err
		}
		copy(logWeights, g.weights)
		if r.LogEvidence = normalizeLogWeights(g.weights) - math.Log(float64(n)); !num.IsFinite(r.LogEvidence) {
			return nil, errors.New("the density is 0 at every particle; ask for more")
		}
	}
	r.ESS, r.Failed = 1/vec.Dot(g.weights, g.weights), r.failures.Failed
	r.LogEvidenceSE, r.reason = math.Sqrt(max(0, 1/r.ESS-1/float64(n))), search.describeFailure()
	if !covered && n >= minParticleESS {
		if err := r.bridgeToChains(ctx, g, logWeights, options.Settings); err != nil {
			return nil, err
		}
	}
	if !(r.ESS >= minParticleESS) {
		r.reason = fmt.Sprintf("it needs to be worth %d independent draws", minParticleESS)
	}
	r.Converged = r.reason == ""
	if err := g.toUserUnits(ctx); err != nil {
		return nil, err
	}
	if !options.DropFailed && r.Failed*1000 > n {
		if err := s.checkTruncation(ctx, resamplePoints(g.points, g.weights), options.Seed.Split(-6)); err != nil {
			return nil, err
		}
	}
	if r.Mean, r.SD, r.Cov, err = computeMoments(pool, g.points, g.weights); err != nil {
		return nil, err
	}
	r.Draws, err = buildDrawsTable(r.Names, g.points, "weight", g.weights)
	return r, err
}

// Report gives the estimates and the evidence.
func (r *Population) Report() *report.Report {
	size := fmt.Sprintf("%s, worth %.0f independent draws", report.FormatCount(len(r.Weights), "particle"), r.ESS)
	page := report.New(report.Good, "Population Monte Carlo: %s.", size)
	if !r.Converged {
		page = report.New(report.Bad, "The population has not converged: %s.", r.reason)
		page.AddParagraphf("%s. Do not rely on these figures.", size)
	}
	page.Add(buildMomentTable(r.Names, r.Mean, r.SD))
	page.AddParagraphf("Log evidence %s (standard error %s).", FormatEstimate(r.LogEvidence, r.LogEvidenceSE), report.FormatDigits(r.LogEvidenceSE, 2))
	if r.Failed > 0 {
		page.AddParagraphf("The model failed at %d of the particles, which count as impossible. The first: %v.", r.Failed, r.failures.First)
	}
	return page
}

// Figures draws a histogram of each of the first inputs, after resampling.
func (r *Population) Figures(context.Context) (figures []report.Figure, _ error) {
	var points model.Block
	for _, column := range r.Draws.Columns()[:min(len(r.Names), maxPlotted)] {
		points = append(points, column.Numbers)
	}
	for j, column := range resamplePoints(points, r.Weights) {
		figures = append(figures, plotHistogram(r.Names[j], column, r.Mean[j]))
	}
	return figures, nil
}

// resamplePoints returns as many points, of equal weight.
func resamplePoints(points model.Block, weights []float64) (resampled model.Block) {
	chosen := make([]int, len(weights))
	resampleSystematic(chosen, weights, 0.5)
	for _, column := range points {
		resampled = append(resampled, table.Gather(column, chosen))
	}
	return resampled
}
