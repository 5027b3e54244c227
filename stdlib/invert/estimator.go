package invert

import (
	"context"
	"fmt"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/parallel"
	"github.com/wellposed/wellposed/stdlib/problem"
	"github.com/wellposed/wellposed/stdlib/stream"
	"github.com/wellposed/wellposed/stdlib/tape"
)

// estimator holds a problem with its observations, and the layout of the parameters to estimate.
//
// A unit is a group of rows that share one latent vector u = mean + factor z, with z standard normal. This non-centered
// parameterization stays finite when a variance falls to 0.
type estimator struct {
	*problem.Parameterization
	layout
	workerPool parallel.Pool
	meter      *stream.Meter
	// p counts the elements of u, r those of z, and q the outputs.
	p, r, q int
	// observationCounts is the number of observations of each output.
	observationCounts []float64
	noiseLayout       noiseLayout
	// basis, if not nil, maps the estimator's u to the problem's; see decorrelate.
	basis *mat.Dense
	// isCostly is true if a pass over the data takes so much work that the fit spends as few as its error estimates allow.
	isCostly bool
	// usesLaplace is true if the Laplace approximation replaces the integral over X.
	usesLaplace bool
	// checkpoint receives the best estimate so far. It is nil if the likelihood is not that of the user's problem.
	checkpoint *checkpoint

	// g is Latent or its linearization, and d its covariates.
	g model.Model
	d model.Block
	// frozenPredictions, if not nil, holds the predictions at which the noise is replaced by the equivalent Gaussian one.
	frozenPredictions model.Block
	batches           map[int][]*batch // by the number of copies of each unit
	workers           []*worker
}

// newFixedEstimator returns an estimator that evaluates the likelihood at p's distribution, and estimates none of it.
func newFixedEstimator(pool parallel.Pool, p *problem.Problem) (*estimator, error) {
	q, err := p.Parameterize()
	if err != nil {
		return nil, err
	}
	est := &estimator{Parameterization: q, workerPool: pool, p: len(q.Mean), r: len(q.Random), q: len(p.Outputs), observationCounts: countObservations(p)}
	est.noiseLayout = newNoiseLayout(p)
	est.noiseCount = len(est.noiseLayout.parameters)
	if err := num.CheckSize(len(p.Units), est.p, est.p); err != nil {
		return nil, err
	}
	return est.compileModel()
}

// newEstimator returns the estimator of the parameters of p that hold does not name.
func newEstimator(pool parallel.Pool, p *problem.Problem, hold []string) (*estimator, error) {
	est, err := newFixedEstimator(pool, p)
	if err != nil {
		return nil, err
	}
	for k, count := range est.observationCounts {
		if count == 0 && len(p.ObservationModels.Outputs[k].Parameters()) > 0 {
			return nil, fmt.Errorf("the noise of %s cannot be identified: it has no observations; leave it out with outputs=", p.Outputs[k])
		}
	}
	if err := est.chooseParameters(hold); err != nil {
		return nil, err
	}
	if est.parameterCount() > maxParameters {
		return nil, fmt.Errorf("%d parameters is past the limit of %d; hold some inputs or choose a smaller family", est.parameterCount(), maxParameters)
	}
	return est, nil
}

// compileModel returns the estimator that evaluates Latent, with its loop invariants precomputed.
func (est *estimator) compileModel() (*estimator, error) {
	g, d, err := tape.HoistCovariates(est.ctx(), est.Latent, est.Covariates)
	if err != nil {
		return nil, err
	}
	compiled := est.withModel(g, d)
	compiled.checkpoint = &checkpoint{}
	compiled.isCostly, err = est.detectCostlyModel()
	return compiled, err
}

// detectCostlyModel reports whether the model is a program, solves an ODE or takes over maxRowCost operations for a row, or
// has so many random inputs that one step of the units' mode searches takes over maxStepWork.
func (est *estimator) detectCostlyModel() (bool, error) {
	const maxRowCost, maxStepWork = 5000, 2e7
	traits, p := est.Latent.Traits(), float64(est.p)
	switch {
	case traits.ContainsODE || traits.Expensive:
		return true, nil
	case traits.Linear:
		return false, nil
	case est.r > maxProductDimension && p*p*(float64(est.Rows*est.q)+p*float64(len(est.Units))) > maxStepWork:
		return true, nil
	}
	cost, err := model.EstimateCost(est.ctx(), est.Latent, est.Mean, est.Covariates.Point(nil, est.Rows-1))
	return cost > maxRowCost, err
}

// withProblem returns a copy of the estimator whose Problem is a modified copy of its own.
func (est *estimator) withProblem(modify func(p *problem.Problem)) *estimator {
	other, q, p := est.withModel(est.g, est.d), *est.Parameterization, *est.Problem
	modify(&p)
	q.Problem, other.Parameterization, other.observationCounts = &p, &q, countObservations(&p)
	return other
}

const maxParameters = 500

func countObservations(p *problem.Problem) []float64 {
	counts := make([]float64, len(p.Outputs))
	for _, unit := range p.Units {
		for _, observed := range unit.Observations {
			counts[observed.Output]++
		}
	}
	return counts
}

// withModel returns a copy of the estimator that evaluates g at covariates d, with empty caches.
func (est estimator) withModel(g model.Model, d model.Block) *estimator {
	est.g, est.d, est.batches, est.workers = g, d, map[int][]*batch{}, make([]*worker, est.workerPool.WorkerCount())
	est.checkpoint = nil
	return &est
}

// withContext returns a copy of the estimator, with empty caches, whose work ends with ctx.
func (est *estimator) withContext(ctx context.Context) *estimator {
	other := est.withModel(est.g, est.d)
	other.workerPool = parallel.NewPool(ctx, est.workerPool.WorkerCount())
	return other
}

func (est *estimator) ctx() context.Context { return est.workerPool.Context() }
