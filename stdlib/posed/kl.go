package posed

import (
	"context"
	"math"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/information"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/linearize"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/problem"
	"github.com/wellposed/wellposed/stdlib/table"
)

// KLResult is the linear model nearest the true one in Kullback-Leibler divergence. The verdict and the margin are that
// model's in the Fisher sense, but SE is the divergence's.
type KLResult struct {
	Finding
	// Divergence is in nats for one unit; NaN if it cannot be sampled.
	Divergence float64 `json:"divergence"`
	// H and Offset are the first row's.
	H      *mat.Dense `json:"H"`
	Offset []float64  `json:"offset"`

	nearest *linearize.Result
}

// maxKLObservations is the largest observation count per unit for which the covariance is sampled.
const maxKLObservations = 512

// minRelativeSD is the sd, relative to the noise sd, below which an axis adds no divergence.
const minRelativeSD = 0.3

// KL fits the linear model whose outputs have the true model's mean and covariance, and computes its Fisher verdict.
func KL(ctx context.Context, p *problem.Problem, o Options) (*KLResult, error) {
	return runEmulatorAwareCheck(ctx, p, o, func(s *checker) (*KLResult, error) { return s.checkKL(nil) })
}

// checkKL reuses the sample behind entropy, if that is not nil.
func (s *checker) checkKL(entropy *EntropyResult) (*KLResult, error) {
	p, traits := s.problem, s.problem.Latent.Traits()
	r := &KLResult{Finding: s.newInapplicableFinding(), Divergence: math.NaN()}
	if !traits.Linear && len(p.Random) > 0 && (s.getMaxObservationCount() > maxKLObservations || s.skipOptionalSampling && (s.isCostly() || s.Method == Linear)) {
		r.Notes = []string{"The nearest linear model was not sought, since that would take too many evaluations of the model."}
		return r, nil
	}
	if s.canSkipSampling(math.Inf(1)) {
		r.Notes = []string{"The nearest linear model was not sought, since the model is close to its linearisation."}
		return r, nil
	}
	base, err := s.selectKLUnits()
	if err != nil {
		return nil, err
	}
	if r.nearest, err = linearize.FitFrom(s.ctx, p, base, linearize.Options{Settings: s.Settings, Method: linearize.KL, C: s.C}); err != nil {
		return nil, err
	}
	if r.H, r.Offset = r.nearest.H, r.nearest.Offset; len(p.Random) == 0 {
		return r, nil
	}
	if err := s.computeNearestVerdict(r); err != nil || traits.Linear {
		r.Divergence = 0
		return r, err
	}
	r.Method, r.Failed = Exact, r.nearest.Failed
	if err := s.estimateDivergence(r, entropy); err != nil && !s.handleBudgetError(&r.Finding, err) {
		return nil, err
	}
	return r, nil
}

// selectKLUnits returns the linearization of every unit, or of a stratified sample if there are over 1024.
func (s *checker) selectKLUnits() (*information.Linearization, error) {
	const limit = 1024
	if len(s.linearization.Tangents) <= limit || s.problem.Latent.Traits().Linear {
		return s.linearization, nil
	}
	tangents := table.Gather(s.linearization.Tangents, s.selectUnits(limit))
	for i := range tangents {
		tangents[i].Count = 1
	}
	return information.New(s.pool, s.problem, s.linearization.Mean, tangents)
}

func (s *checker) computeNearestVerdict(r *KLResult) error {
	line, fisher := *s, &FisherResult{}
	if r.nearest.PerUnit != s.linearization {
		line.linearization, line.spectrum = r.nearest.PerUnit, nil
	}
	spectrum, err := line.getSpectrum()
	if err == nil {
		err = line.computeLinearFisher(fisher, spectrum)
	}
	r.Finding = fisher.Finding
	return err
}

// estimateDivergence estimates the divergence from the linear model's Gaussian outputs, which is the true outputs' negentropy.
func (s *checker) estimateDivergence(r *KLResult, entropy *EntropyResult) (err error) {
	if s.getMaxObservationCount() > len(s.problem.Random) {
		return s.estimateNoisyDivergence(r)
	}
	if entropy == nil {
		if entropy, err = s.checkEntropy(); err != nil {
			return err
		}
	}
	switch {
	case entropy.Degenerate:
		return s.estimateNoisyDivergence(r)
	case entropy.negentropy != nil:
		r.Divergence, r.SE = computeMeanAndSE(entropy.negentropy)
		r.Divergence = max(r.Divergence, 0)
	}
	return nil
}

// estimateNoisyDivergence compares the noisy observations, for outputs without a density. Axes without signal contain
// only Gaussian noise and contribute 0.
func (s *checker) estimateNoisyDivergence(r *KLResult) error {
	p, plan := s.problem, s.planAffordableSample(klStage, 0, sampleSize{points: 1024, maxUnits: 1, minPoints: 1024}, nil)
	if err := s.checkBudget(plan); err != nil {
		return err
	}
	var negentropy [batchCount]float64
	_, err := s.forEachStratum("divergence", plan, func(w *worker, c stratum) error {
		y := w.Block(len(c.Observations), plan.n)
		if err := w.Evaluate(s.ctx, c.Linearization, w.drawNormals(len(p.Random), plan.n, c.seed), y); err != nil {
			return err
		}
		c.W.Whiten(y)
		signal, err := computePrincipalAxes(s.ctx, y, maxNeighborDimension+1, &w.Arena)
		count := signal.countAbove(minRelativeSD)
		if count > maxNeighborDimension {
			negentropy[c.batch] = math.NaN()
		}
		if err != nil || count == 0 || count > maxNeighborDimension {
			return err
		}
		noisy := principalAxes{columns: w.drawNormals(count, plan.n, c.seed.Split(1))}
		for a, column := range noisy.columns {
			vec.Add(column, column, signal.columns[a])
			noisy.sd = append(noisy.sd, math.Hypot(1, signal.sd[a]))
		}
		negentropy[c.batch] += c.weight * s.estimateNegentropy(w, noisy, c.seed)
		return nil
	})
	r.Divergence, r.SE = computeMeanAndSE(negentropy[:])
	if r.Divergence = max(r.Divergence, 0) + r.nearest.Unexplained; !num.IsFinite(r.Divergence) {
		r.Divergence, r.SE = math.NaN(), 0
	}
	r.addNotef("The outputs have no density, so the divergence is that between the noisy observations.")
	return err
}
