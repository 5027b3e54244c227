package invert

import (
	"context"
	"errors"
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/emulate"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/posed"
	"github.com/wellposed/wellposed/stdlib/problem"
	"github.com/wellposed/wellposed/stdlib/table"
)

// Result is an estimate of the distribution of X. Vectors have a value for each of Names, the inputs that are not fixed:
// the logarithm of a lognormal input, and any other in the user's units. Under Bayes, estimates are posterior means and standard errors posterior sds.
type Result struct {
	Method Method      `json:"method"`
	Names  []string    `json:"names"`
	Family dist.Family `json:"family"`
	// Parameters has the columns name, value, se, low and high, and a row for each estimated parameter.
	Parameters *table.Table `json:"parameters"`
	Mean       []float64    `json:"mean"`
	SD         []float64    `json:"sd"`
	Cov        *mat.Dense   `json:"cov"`
	// SE and SDSE are 0 for held inputs, and NaN at a boundary or under an active constraint.
	SE     []float64  `json:"se"`
	SDSE   []float64  `json:"sd_se"`
	MeanCI *mat.Dense `json:"mean_ci"`
	SDCI   *mat.Dense `json:"sd_ci"`
	// Noise is the noise sd of each output: if it differs between observations, their root mean square.
	Noise []float64 `json:"noise"`
	// NoiseParameters has the estimated parameters of the noise in the order written, and NoiseSE and NoiseCI follow it.
	// They are nil if the noise is known.
	NoiseParameters []float64  `json:"noise_parameters"`
	NoiseSE         []float64  `json:"noise_se"`
	NoiseCI         *mat.Dense `json:"noise_ci"`
	// Loglik is the marginal log-likelihood at the estimate. For ECME it is that of the linearised model.
	Loglik float64 `json:"loglik"`
	// AIC and BIC are the information criteria, from ParameterCount and, for BIC, ObservationCount.
	AIC              float64 `json:"aic"`
	BIC              float64 `json:"bic"`
	ParameterCount   int     `json:"-"`
	ObservationCount int     `json:"-"`
	Converged        bool    `json:"converged"`
	// Reason says why it has not converged, as a clause.
	Reason string `json:"reason"`
	// Boundary is true if a variance is estimated at 0: of an input, of a combination of inputs, or of the noise.
	Boundary bool `json:"boundary"`
	// Law is the estimate in the user's units.
	Law *dist.Law `json:"law"`
	// Effects and EffectsSD have a row for each group (or row) with an observation: the posterior mean and sd of its latent
	// Gaussians. Groups has the same rows in the user's units, with their labels.
	Effects   *mat.Dense   `json:"effects"`
	EffectsSD *mat.Dense   `json:"effects_sd"`
	Groups    *table.Table `json:"groups"`
	// Shrinkage is, for each input, 1 less the sd of its groups' posterior means over its estimated sd. It is NaN for
	// an input without variability.
	Shrinkage []float64 `json:"shrinkage"`
	// Fitted is the model at Effects, and Residuals the observations minus Fitted. Both have a row for each data row.
	Fitted    *mat.Dense `json:"fitted"`
	Residuals *mat.Dense `json:"residuals"`
	// Check is the verdict at the estimate. It is nil if the checks could not be made there.
	Check *posed.Result `json:"check"`
	// Margin is the linearised margin at the estimate, in the constraint's sense or else Fisher's, and MarginCI its 95%
	// interval.
	Margin   float64   `json:"margin"`
	MarginCI []float64 `json:"margin_ci"`
	// Failed counts the model evaluations that failed among some thousands drawn from Law.
	Failed int `json:"failed"`
	// Free is the fit without the constraint, if there is one, and Active says whether that changed the answer.
	Free   *Result `json:"free"`
	Active bool    `json:"active"`
	Diagnostics
	// Emulator replaced a program whose budget is too small to evaluate it directly. It is nil otherwise.
	Emulator *emulate.Emulator `json:"emulator,omitempty"`
	*Sampled

	est  *estimator
	opts Options
	// theta is the estimate, and estimates its reported parameters.
	theta      *parameters
	estimates  []Estimate
	modelError modelErrorEffect
	// At most one of fit and sample is set. Neither is if the fit stopped early.
	fit    *fit
	sample *posteriorSample
	// dofs is set with fit, and has an element for each parameter.
	dofs []degreesOfFreedom
	// alternative is another maximum of the likelihood that the data do not rule out.
	alternative *fit
	// unidentified names what only the prior identifies, and checkError is the reason why Check is nil.
	unidentified, checkError error
}

// Sampled is what only Bayes gives. Its vectors follow the columns of Draws, which are the rows of Parameters.
type Sampled struct {
	Draws   *table.Table `json:"draws"`
	ESS     []float64    `json:"ess"`
	TailESS []float64    `json:"tail_ess"`
	RHat    []float64    `json:"rhat"`
	MCSE    []float64    `json:"mcse"`
	// Probability is that of being well-posed, under the posterior without any restriction.
	Probability float64 `json:"probability"`
}

func (est *estimator) newResult(theta *parameters, opts Options) *Result {
	r := &Result{
		Method: opts.Method, Family: est.Family, Margin: math.NaN(), MarginCI: []float64{math.NaN(), math.NaN()},
		ParameterCount: est.parameterCount(), ObservationCount: int(vec.Sum(est.observationCounts)), theta: theta, opts: opts,
	}
	// The result keeps the layout of the parameters, but none of the scratch space.
	r.est = est.withModel(est.g, est.d)
	r.est.meter = nil
	return r
}

func (est *estimator) buildFitResult(f *fit, j *marginEvaluator, opts Options) (*Result, error) {
	r, units := est.newResult(f.theta, opts), est.newEffects()
	l, err := est.integrateLikelihood(f.theta, f.rule, units)
	if err != nil {
		return nil, err
	}
	if r.Loglik = l.value; !num.IsFinite(l.value) {
		return nil, errNoStart
	}
	kept := *f
	kept.rule = &integrationRule{name: f.rule.name, isLaplace: f.rule.isLaplace} // without its nodes
	r.fit, r.Reason, r.Converged, r.Boundary = &kept, f.failure, f.isConverged(), slices.Contains(f.isAtBound, true)
	r.alternative = f.alternative
	if err := est.computeEstimates(r, f); err != nil {
		return nil, err
	}
	if err := est.addMargin(r, f, j); err != nil {
		return nil, err
	}
	return r, est.completeResult(r, units)
}

func (est *estimator) buildPosteriorResult(all *posteriorSample, j *marginEvaluator, opts Options) (*Result, error) {
	theta := est.newParameters()
	for _, i := range est.meanIndices {
		theta.values[i] = all.mean[i]
	}
	estimates := make([]Estimate, len(est.quantities))
	for a, q := range est.quantities {
		estimates[a] = Estimate{Parameter: q.Parameter, SE: all.SD[a], Low: all.Interval.At(a, 0), High: all.Interval.At(a, 1)}
		if estimates[a].Value = all.Mean[a]; q.Kind == problem.NoiseParameter {
			theta.noise[q.Index] = est.noiseLayout.parameters[q.Index].Unconstrain(all.Mean[a])
		} else if q.Kind <= problem.ShapeParameter && est.Ranges[q.element].IsBounded() {
			theta.values[q.element] = est.Ranges[q.element].Unconstrain(all.Mean[a])
		}
	}
	scratch, random := &arena{width: 1}, table.Gather(est.Random, est.estimatedZ)
	factor := scratch.allocZeros(len(random), len(random))
	for m, i := range random {
		for l, k := range random[:m+1] {
			factor.at(m, l)[0] = all.cov.At(i, k)
		}
	}
	scratch.factorCholesky(factor)
	est.setFactorBlock(theta, factor)
	r := est.newResult(theta, opts)
	r.sample, r.estimates = all, estimates
	r.Sampled = &Sampled{all.Draws, all.ESS, all.TailESS, all.RHat, all.MCSE, math.NaN()}
	c, err := est.newOptimizer(theta, nil, opts.Seed.Split(4))
	if err == nil {
		err = c.selectRule()
	}
	if err != nil {
		return nil, err
	}
	if !(c.laplace.conditionEstimate <= maxCondition) {
		all.MarkNotConverged(illConditionedMessage)
	}
	r.Converged, r.Reason = all.Converged, all.Reason
	l, err := est.integrateLikelihood(theta, c.finer, nil)
	if r.Loglik = l.value; err == nil && est.hasMargin() {
		if r.Margin, err = j.computeMargin(theta); err == nil {
			r.Probability, r.MarginCI, err = all.estimateWellPosedProbability(j)
		}
	}
	if err != nil {
		return nil, err
	}
	return r, est.completeResult(r, all.units)
}

// completeResult adds what all methods report: the distribution, each unit's estimate, the residuals and the verdict.
func (est *estimator) completeResult(r *Result, units *effects) error {
	if err := est.addModelError(r); err != nil {
		return err
	}
	if err := est.addDistribution(r); err != nil {
		return err
	}
	r.AIC = 2*float64(r.ParameterCount) - 2*r.Loglik
	r.BIC = math.Log(float64(r.ObservationCount))*float64(r.ParameterCount) - 2*r.Loglik
	if err := est.countFailures(r); err != nil {
		return err
	}
	if err := est.addEffects(r, units); err != nil {
		return err
	}
	if err := est.addResiduals(r, units); err != nil || r.opts.EstimatesOnly {
		return err
	}
	if err := est.addCheck(r); err != nil || r.fit != nil && r.fit.constrained || r.sample != nil && r.sample.isRestricted {
		return err
	}
	return est.addDiagnostics(r, units)
}

// maxCostlyCheckWork limits each sample of the check after a costly fit to about the operations of a small fit.
const maxCostlyCheckWork = 1e8

// addCheck computes the verdict at the estimate. A failure of the check does not invalidate the estimate.
func (est *estimator) addCheck(r *Result) error {
	opts := posed.Options{Settings: r.opts.Settings, Brief: true}
	if opts.Seed = opts.Seed.Split(6); est.isCostly && !est.Latent.Traits().Expensive {
		opts.MaxWork = maxCostlyCheckWork
	}
	for _, i := range est.Source.Random {
		if r.SD[i] == 0 {
			opts.Vanished = append(opts.Vanished, est.InputName(i))
		}
	}
	if est.isLawInexact(r.theta) {
		r.checkError = errors.New("a correlation is too near 1 or -1 to represent")
		return nil
	}
	fitted, err := r.Problem(est.ctx())
	if err == nil {
		r.Check, err = posed.Check(est.ctx(), fitted, opts)
	}
	r.checkError = err
	return est.ctx().Err()
}

// countFailures evaluates the model under the fitted distribution. The likelihood gives failing inputs zero weight, which
// biases the fit if they are common.
func (est *estimator) countFailures(r *Result) error {
	theta, evaluationCount := r.theta, 4096
	if est.isCostly {
		evaluationCount = 2048 // enough to expect two failures at the rate that is an error
	}
	if traits := est.Latent.Traits(); traits.Linear || traits.Expensive || est.r == 0 {
		return nil
	}
	w, rows := &arena{width: evaluationCount}, make([]int, evaluationCount)
	z, random := w.allocMatrix(est.r, 1), r.opts.Seed.Split(5).Generator()
	for _, cell := range z.cells {
		random.Normal(cell)
	}
	for i := range rows {
		rows[i] = (i + i*(est.Rows/evaluationCount)) % est.Rows
	}
	u, y, evaluator := w.multiplyAdd(theta.mean, theta.factor, z).cells, w.allocMatrix(est.q, 1).cells, est.Latent.NewEvaluator()
	d := est.Covariates.Gather(rows)
	if err := evaluator.Eval(est.ctx(), u, d, y); err != nil {
		return err
	}
	for k, observed := range est.Observed {
		for i, row := range rows {
			if math.IsNaN(observed[row]) {
				y[k][i] = 0
			}
		}
	}
	var failures model.FailureCounter
	r.Failed = failures.AddBlock(est.Latent, evaluator, u, d, y)
	if first := failures.First; first != nil {
		if est.basis != nil {
			first.Inputs = multiplyVector(est.basis, first.Inputs)
		}
		failures.First = est.Source.InUserUnits(first)
		for i, j := range est.Source.Free {
			failures.First.Inputs[j] = r.convertToUserUnits(i, first.Inputs[i])
		}
	}
	if err := failures.Err(r.opts.DropFailed); err != nil {
		return &failedEvaluationsError{err}
	}
	return nil
}

type failedEvaluationsError struct{ error }

func (e *failedEvaluationsError) Error() string {
	return "under the fitted distribution, " + e.error.Error() + `. Give that input a distribution that keeps it in range, such as lognormal, or accept the fit with failed="drop"`
}
func (e *failedEvaluationsError) Unwrap() error { return e.error }

// Problem returns the problem with its distribution and its unknown noise replaced by the estimates.
func (r *Result) Problem(ctx context.Context) (*problem.Problem, error) {
	spec := r.est.Source.Spec
	if spec.Law = r.Law; r.est.noiseCount > 0 {
		spec.Noise = spec.Noise.WithParameters(r.est.ObservationModels.Constrain(r.theta.noise))
	}
	return problem.New(ctx, spec)
}
