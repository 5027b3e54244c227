// Package invert estimates the distribution of a latent input from noisy observations of a model's outputs, by maximum
// likelihood or Bayesian inference, optionally constrained to be well-posed.
package invert

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/problem"
	"github.com/wellposed/wellposed/stdlib/report"
	"github.com/wellposed/wellposed/stdlib/stream"
	"github.com/wellposed/wellposed/stdlib/table"
)

// Method is an estimation method.
type Method string

// The methods.
const (
	ML      Method = "ml"      // the maximum of the true marginal likelihood
	Laplace Method = "laplace" // the maximum of its Laplace approximation
	ECME    Method = "ecme"    // the maximum for the model linearized at the estimated mean
	SEM     Method = "sem"     // stochastic EM
	SAEM    Method = "saem"    // stochastic approximation EM
	Bayes   Method = "bayes"   // the posterior
)

// Sense is a definition of well-posedness.
type Sense string

// The senses.
const (
	Sobol  Sense = "sobol"
	Fisher Sense = "fisher"
)

func (sense Sense) title() string {
	if sense == Sobol {
		return "Sobol"
	}
	return "Fisher"
}

// defaultMargin is the least margin that a constraint allows the likelihood. The well-posed set is open, so it has no
// best point of its own; a posterior is restricted to margins above 1.
const defaultMargin = 1.01

// Options configures Solve. The zero value maximizes the likelihood without a constraint.
type Options struct {
	stream.Settings
	Method Method
	// Y names the columns that hold the outputs, if they do not have the outputs' own names.
	Y []string
	// Hold names what is fixed at the problem's value: an input's distribution ("a"), or one parameter of it ("mean a",
	// "sd a", "shape a").
	Hold []string
	// Constraint keeps the linearized margin in that sense at or above Margin.
	Constraint Sense
	Margin     float64
	// NIW or Prior replaces the default prior. Prior is a joint distribution of any of mean, sd and noise.
	NIW   *NIW
	Prior *dist.Law
	// Draws is the number of draws kept from each of the Chains.
	Draws, Chains int
	// DropFailed accepts a fitted distribution under which over 0.1% of the model evaluations fail.
	DropFailed bool
	// EstimatesOnly skips the verdict and the diagnostics, for a caller that fits many data sets.
	EstimatesOnly bool
}

func (o Options) validate() (Options, error) {
	o.Method = cmp.Or(o.Method, ML)
	switch {
	case !slices.Contains([]Method{ML, Laplace, ECME, SEM, SAEM, Bayes}, o.Method):
		return o, fmt.Errorf(`method is %q; it must be "ml", "laplace", "ecme", "sem", "saem" or "bayes"`, o.Method)
	case o.Constraint != "" && o.Constraint != Sobol && o.Constraint != Fisher:
		return o, fmt.Errorf(`constraint is %q; it must be "sobol" or "fisher"`, o.Constraint)
	case o.Margin != 0 && o.Constraint == "":
		return o, errors.New(`margin needs constraint="sobol" or "fisher"`)
	case !(o.Margin >= 0 && o.Margin <= 1e12):
		return o, fmt.Errorf("margin is %s; it must be positive, and at most the limit of 1e12", report.FormatNumber(o.Margin))
	case o.NIW != nil && o.Prior != nil:
		return o, errors.New("NIW and Prior are both set; expected at most one prior")
	case o.Method != Bayes && (o.NIW != nil || o.Prior != nil || o.Draws != 0 || o.Chains != 0):
		return o, errors.New(`prior, draws and chains need method="bayes"`)
	case o.Margin == 0 && o.Constraint != "" && o.Method != Bayes:
		o.Margin = defaultMargin
	}
	o.Margin = cmp.Or(o.Margin, 1)
	return o, nil
}

// NewObservationTable returns the problem's table, if it has one, with a column of observations for each output.
func NewObservationTable(p *problem.Problem, columns model.Block) (*table.Table, error) {
	if len(columns) != len(p.Outputs) {
		return nil, fmt.Errorf("data has %s, but the model has %s (%s); give a table with a column for each",
			report.FormatCount(len(columns), "column"), report.FormatCount(len(p.Outputs), "output"), report.JoinWords(p.Outputs, "and"))
	}
	if err := p.RequireDesign(); err != nil {
		return nil, err
	}
	var all []table.Column
	if p.Data != nil {
		if len(columns[0]) != p.Rows {
			return nil, fmt.Errorf("data has %s, but the problem has %s", report.FormatCount(len(columns[0]), "observation"), report.FormatCount(p.Rows, "row"))
		}
		all = slices.DeleteFunc(slices.Clone(p.Data.Columns()), func(c table.Column) bool { return slices.Contains(p.Outputs, c.Name) })
	}
	for k, column := range columns {
		all = append(all, table.Column{Name: p.Outputs[k], Numbers: column})
	}
	return table.New(all...)
}

// Solve estimates the distribution of p's inputs from data, which holds the observations and any covariates, groups and
// noise columns. p's distribution gives the starting values. If data is nil, p's table is used.
//
// It is an error if the data cannot identify the parameters, unless opts supplies a prior.
func Solve(ctx context.Context, p *problem.Problem, data *table.Table, opts Options) (*Result, error) {
	given := opts
	opts, err := opts.validate()
	if err != nil {
		return nil, err
	}
	if p, err = attachData(ctx, p, data, opts.Y); err != nil {
		return nil, err
	}
	est, err := newEstimator(opts.NewPool(ctx), p, opts.Hold)
	if err != nil {
		return nil, err
	}
	switch est.usesLaplace = opts.Method == Laplace; {
	case opts.Constraint != "" && p.HasNestedInputs():
		return nil, errors.New("constraint needs a margin, which is not defined for nested inputs")
	case opts.Constraint != "" && len(est.freeSDZ) == 0:
		return nil, errors.New("constraint needs a normal or lognormal input whose sd is estimated, but every input is held, fixed, unknown or of another family")
	}
	if est.exceedsBudget(opts.Method) {
		return solveOnEmulator(ctx, p, given)
	}
	if est, err = est.averageModelError(opts.Seed.Split(9)); err != nil {
		return nil, err
	}
	if opts.NIW == nil && opts.Prior == nil { // a user's prior is stated in the original basis
		if est, err = est.decorrelate(est.newStart()); err != nil {
			return nil, err
		}
	}
	r, err := est.solve(opts)
	if err != nil {
		return est.recoverPartialResult(err, opts)
	}
	return r, nil
}

func (est *estimator) solve(opts Options) (*Result, error) {
	identified, err := est.checkIdentifiability(opts.Seed.Split(0))
	if err != nil {
		return nil, err
	}
	if identified.unidentified != nil && opts.NIW == nil && opts.Prior == nil {
		return nil, fmt.Errorf(`%w. %s`, identified.unidentified, est.suggestRemedy())
	}
	margins := &marginEvaluator{est: est, pool: est.workerPool, sense: cmp.Or(opts.Constraint, Fisher), minMargin: opts.Margin, linearization: identified.linearization}
	if opts.Method == Bayes {
		return est.solveBayes(identified, margins, opts)
	}
	return est.solveLikelihood(identified, margins, opts)
}

func attachData(ctx context.Context, p *problem.Problem, data *table.Table, y []string) (*problem.Problem, error) {
	spec := p.Spec
	if spec.Data, spec.ObservationColumns = cmp.Or(data, p.Data), y; spec.Data == nil {
		return nil, errors.New("data is missing; expected a table or a vector of observations")
	}
	if y == nil {
		spec.ObservationColumns = p.Outputs
	}
	for i, name := range spec.ObservationColumns {
		if slices.Contains(spec.ObservationColumns[:i], name) {
			return nil, fmt.Errorf("y names %s twice", name)
		}
	}
	return problem.New(ctx, spec)
}

// exceedsBudget reports whether the method would exhaust the model's evaluation budget before converging.
func (est *estimator) exceedsBudget(method Method) bool {
	const minPasses = 300
	return method != ECME && model.CheckBudget(est.Latent, minPasses*est.Rows*(2*est.p+1)) != nil
}

func (est *estimator) suggestRemedy() string {
	text := `Fix or hold an input, vary a covariate, observe another output, or use method="bayes" with a prior`
	if est.noiseCount > 0 {
		text = `Give the noise its value, repeat observations of one X (group=), fix or hold an input, vary a covariate, or use method="bayes" with a prior`
	}
	if !est.Latent.Traits().Linear {
		text += ". This was tested near the problem's distribution, so if that is far from the truth, give a better one"
	}
	return text
}

// progressStageCount is the number of stages that a likelihood fit reports to its progress meter.
const progressStageCount = 4

func (est *estimator) solveLikelihood(identified identification, j *marginEvaluator, opts Options) (*Result, error) {
	est.meter = opts.NewMeter("invert", progressStageCount)
	defer est.meter.Close()
	free, effective, err := est.fitUnconstrained(identified.start, opts)
	if err != nil {
		return nil, err
	}
	est.meter.Add(1)
	r, err := effective.buildFitResult(free, j, opts)
	if err != nil || opts.Constraint == "" {
		return r, err
	}
	est.meter.Add(1)
	restricted, err := effective.maximizeConstrained(free, j, opts.Seed.Split(2))
	if err != nil {
		return nil, err
	}
	constrained := new(*r)
	if restricted != free {
		restricted.constrained, restricted.alternative = true, free.alternative
		if constrained, err = effective.buildFitResult(restricted, j, opts); err != nil {
			return nil, err
		}
	}
	constrained.Free, constrained.Active = r, restricted != free
	constrained.adoptDiagnostics()
	return constrained, nil
}

// fitUnconstrained returns the unconstrained fit, and the estimator whose likelihood it maximizes (linearized for ECME).
func (est *estimator) fitUnconstrained(start *parameters, opts Options) (result *fit, effective *estimator, err error) {
	seed := opts.Seed.Split(2)
	if opts.Method == ECME && est.g.Traits().Expensive {
		return est.solveLinearizedFixedPoint(start, seed) // it needs far fewer linearizations
	}
	initials, err := est.findInitialEstimates(start, opts.Seed.Split(1))
	if err != nil {
		return nil, nil, err
	}
	est.meter.Add(1)
	switch opts.Method {
	case ECME:
		from, alternative := est.selectBestInitial(initials)
		if result, effective, err = est.runECME(est.floorInitialSDs(from, minStartSD), seed); err == nil {
			result.alternative = alternative
		}
		return result, effective, err
	case SEM, SAEM:
		opts.Seed = seed
		result, err = est.runStochasticEM(initials, opts.Method == SAEM, opts.Settings)
	default:
		result, err = est.maximizeLikelihood(initials, seed)
	}
	return result, est, err
}

func (est *estimator) solveBayes(identified identification, j *marginEvaluator, opts Options) (*Result, error) {
	est.meter = opts.NewMeter("invert: starting", 1)
	initials, err := est.findInitialEstimates(identified.start, opts.Seed.Split(1))
	est.meter.Close()
	if est.meter = nil; err != nil {
		return nil, err
	}
	best, alternative := est.selectBestInitial(initials)
	prior, err := est.newPrior(best, opts)
	if err != nil {
		return nil, err
	}
	// Under the default prior, the problem's distribution selects among symmetric modes. A user's prior must do so itself.
	if opts.NIW == nil && opts.Prior == nil {
		initials = []initialEstimate{best}
	} else {
		alternative = nil
	}
	free, err := est.samplePosterior(initials, prior, nil, opts, opts.Seed.Split(2))
	if err != nil {
		return nil, err
	}
	r, err := est.buildPosteriorResult(free, j, opts)
	if err != nil {
		return nil, err
	}
	if r.unidentified, r.alternative = identified.unidentified, alternative; opts.Constraint == "" {
		return r, nil
	}
	// A constraint that is far from every draw leaves the posterior unchanged.
	if free.isFarFromBoundary && r.Probability == 1 {
		same := *r
		same.Free = r
		return &same, nil
	}
	restrictedSample, err := est.samplePosterior(initials, prior, j, opts, opts.Seed.Split(3))
	if err != nil {
		return nil, err
	}
	if !free.Converged {
		restrictedSample.MarkNotConverged("without the restriction, " + free.Reason)
	}
	restrictedSample.isRestricted = true
	restricted, err := est.buildPosteriorResult(restrictedSample, j, opts)
	if err != nil {
		return nil, err
	}
	restricted.Free, restricted.Probability, restricted.unidentified, restricted.alternative = r, r.Probability, identified.unidentified, alternative
	restricted.adoptDiagnostics()
	restricted.Active = num.IsFinite(r.Probability) && r.Probability < 0.95
	return restricted, nil
}
