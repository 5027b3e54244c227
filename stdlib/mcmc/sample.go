package mcmc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/wellposed/wellposed/stdlib/internal/proposal"

	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/report"
	"github.com/wellposed/wellposed/stdlib/stream"
)

// Method is a way to move a chain.
type Method string

// The methods.
const (
	// Adaptive mixes independent proposals, fitted to the modes, with a random walk or with Hamiltonian trajectories.
	Adaptive Method = "adaptive"
	// Metropolis is a plain random walk.
	Metropolis Method = "metropolis"
	// Haario is a random walk with the covariance of the chain's whole past.
	Haario Method = "haario"
	// SCAM moves one input at a time, each by the sd of its own past.
	SCAM Method = "scam"
	// Grand samples the random walk's variance along with the point.
	Grand Method = "grand"
	// Gibbs draws a mixture's component and then the point. It needs a Target made by OfLaw.
	Gibbs Method = "gibbs"
)

// NoWarmup is the Warmup that keeps every draw.
const NoWarmup = -1

// Options tunes Sample. The zero value works.
type Options struct {
	stream.Settings
	// Method is Adaptive if empty.
	Method Method
	// Chains is the number of rows of the start, or else DefaultChains, if 0.
	Chains int
	// Draws is the number kept of each chain. If 0 it is DefaultDraws, or fewer for a costly target, and more while too few are effective.
	Draws int
	// Warmup is the number of steps that each chain takes first: 1,000 if 0, more for many inputs, and fewer for a costly target.
	Warmup int
	// Step is the sd of a proposal, one for all inputs or one for each. Metropolis keeps it, and the methods that
	// adapt begin with it. Without it they begin with the curvature at the mode.
	Step []float64
	// Jump, if set, is a map of the inputs that is its own inverse. One step in ten first proposes its image.
	Jump model.Model
	// DropFailed gives density 0 to the points at which the target fails, even where that truncates it.
	DropFailed bool
}

// Result is the posterior, and how the chains came by it.
type Result struct {
	Posterior
	Method Method `json:"method"`
	// Acceptance is the fraction of proposals accepted while draws were kept.
	Acceptance float64 `json:"acceptance"`
	// Failed counts the proposals, all rejected, at which the density failed, or was NaN or +Inf.
	Failed int `json:"failed"`
	// Divergences counts the Hamiltonian trajectories that diverged.
	Divergences int `json:"divergences"`
	// Modes counts the separate maxima that were found to hold 1% of the mass or more.
	Modes int `json:"modes"`

	subject, methodDescription string
	failures                   model.FailureCounter
}

// Sample draws from a density by Markov chains.
//
// Every method first maximizes from the start, estimates the Hessian there and searches for other modes. Chains have
// converged only if the diagnostics pass and they have visited every mode so found. A mode that no search reaches
// stays unknown. A point at which the density fails is rejected and counted in Failed; it is an error if such points
// border on the draws, unless DropFailed is set.
func Sample(ctx context.Context, target Target, start Start, options Options) (*Result, error) {
	s, err := newSampler(ctx, target, start, options)
	if err != nil {
		return nil, err
	}
	r, err := s.runChains(ctx)
	if err != nil {
		return nil, err
	}
	if r.subject = "Draws of " + s.target.Signature().Name; target.prior != nil {
		r.subject = "Draws of the distribution"
	}
	if target.likelihood != nil {
		r.subject = "Posterior"
	}
	if s.DropFailed || r.Failed*1000 <= r.Draws.Len() {
		return r, nil
	}
	if err := s.checkTruncation(ctx, r.Columns(), s.Seed.Split(-6)); err != nil {
		return nil, err
	}
	return r, nil
}

func (s *sampler) runChains(ctx context.Context) (*Result, error) {
	states := make([]*chainState, s.plan.Chains)
	posterior, err := Run(ctx, s.plan, func(c int, seed stream.Seed) (Chain, error) {
		states[c] = s.newChainState(ctx, c, seed)
		return states[c], states[c].err
	})
	if err != nil {
		return nil, err
	}
	r := &Result{Posterior: *posterior, Method: s.Method, Modes: max(1, len(s.search.listMajorModes()))}
	r.mergeChains(s, states)
	return r, nil
}

// sampler is what the chains share.
type sampler struct {
	Options
	*space
	plan    Plan
	start   Start
	search  *modeSearch
	mixture []coordinate  // for Gibbs
	terms   []model.Model // for SCAM
	covered bool          // for Adaptive: the initial mixture covers the target
}

func newSampler(ctx context.Context, target Target, start Start, options Options) (_ *sampler, err error) {
	s := &sampler{Options: options}
	if s.Method = cmp.Or(s.Method, Adaptive); !slices.Contains([]Method{Adaptive, Metropolis, Haario, SCAM, Grand, Gibbs}, s.Method) {
		return nil, fmt.Errorf("there is no method %q", s.Method)
	}
	if target.isConstrained() && (s.Method != Adaptive || s.Jump != nil) {
		return nil, errors.New(`ordered, simplex and bounds that depend on inputs need method="adaptive" and no jump`)
	}
	if s.space, s.start, err = target.prepare(s.NewPool(ctx), start, s.Method == Adaptive); err != nil {
		return nil, err
	}
	if err := cmp.Or(s.makePlan(), s.checkStep()); err != nil {
		return nil, err
	}
	evaluationCount := s.plan.Chains * (s.plan.Warmup + s.plan.Draws)
	switch s.Method {
	case Gibbs:
		s.mixture, err = target.buildCoordinates()
	case SCAM:
		s.terms, evaluationCount = splitByInput(s.target), evaluationCount*s.dim
	}
	if err := cmp.Or(err, model.CheckBudget(s.target, evaluationCount)); err != nil {
		return nil, err
	}
	if s.search, err = s.searchModes(ctx, s.Settings, s.start, s.Step); err != nil {
		return nil, err
	}
	s.budgetPlan()
	rng := newBufferedRNG(s.Seed.Split(-4))
	if s.Method == Adaptive {
		s.covered, err = s.checkInitialCoverage(ctx, s.search, rng)
	}
	if err != nil || s.Jump == nil {
		return s, err
	}
	return s, s.newEvaluator(ctx).validateJump(s.Jump, s.search.initial, rng)
}

func (s *sampler) makePlan() (err error) {
	if rows := s.start.Rows; rows != nil {
		n := rows.RawMatrix().Rows
		if s.Chains = cmp.Or(s.Chains, n); s.Chains != n {
			return fmt.Errorf("start has %s for %s; give one point, or a row for each chain", report.FormatCount(n, "row"), report.FormatCount(s.Chains, "chain"))
		}
	}
	warmup := cmp.Or(s.Warmup, max(1000, s.getMinWarmup()))
	if warmup == NoWarmup {
		warmup = 0
	}
	s.plan, err = Plan{Settings: s.Settings, Names: s.target.Signature().Inputs, Chains: s.Chains, Draws: s.Draws, Warmup: warmup}.Validate()
	s.plan.Extend = s.Draws == 0 && !s.target.Traits().Expensive
	return err
}

func (s *sampler) checkStep() (err error) {
	if s.Step == nil {
		return nil
	}
	if s.Method == Gibbs {
		return errors.New(`"gibbs" draws from exact conditional distributions, and has no step`)
	}
	s.Step, err = model.BroadcastPerInput("step", s.Step, 0, s.target.Signature().Inputs)
	if j := slices.IndexFunc(s.Step, func(x float64) bool { return !(x > 0 && num.IsFinite(x)) }); j >= 0 {
		return fmt.Errorf("step[%d] is %v; expected a positive finite number", j, s.Step[j])
	}
	return err
}

func (s *sampler) newChainState(ctx context.Context, chain int, seed stream.Seed) *chainState {
	w := &chainState{
		evaluator: s.newEvaluator(ctx), bufferedRNG: newBufferedRNG(seed), z: make([]float64, s.dim), next: make([]float64, s.dim),
		warmup: s.plan.Warmup, classifier: newMixtureProposal(s.search.modes, s.search.computeMassFractions()), visited: make([]bool, len(s.search.modes)),
	}
	nearest := s.initializeChain(w, chain)
	if w.scales = nearest.factor.SD(); s.Jump != nil {
		w.jumper = newInvolution(s.Jump)
	}
	walk := metropolis{chainState: w, factor: nearest.factor, stepSize: newRandomWalkAdapter(s.dim)}
	if s.Step != nil {
		walk.factor, walk.stepSize.size, walk.fixed = proposal.NewDiagonalFactor(s.Step), 1, s.Method == Metropolis
	}
	switch s.Method {
	case Adaptive:
		kernel := newAdaptive(w, s.search)
		w.kernel, kernel.mixtureFits = kernel, s.covered
	case Metropolis:
		w.kernel = &walk
	case Haario:
		w.kernel = newHaario(walk)
	case Grand:
		w.kernel = &grand{metropolis: walk}
	case SCAM:
		w.kernel = newSCAM(w, walk.factor.SD(), s.terms)
	case Gibbs:
		w.kernel = &gibbs{w, s.mixture, nil}
	}
	w.failures = model.FailureCounter{}
	return w
}

// initializeChain sets a chain's start, and returns the mode that it is near. Unless the user gave a row for each,
// chains take the modes in turn and start overdispersed, so that they can only agree by mixing.
func (s *sampler) initializeChain(w *chainState, chain int) mode {
	if s.start.Rows != nil {
		w.moveTo(s.search.starts[chain], w.logDensity(s.search.starts[chain]))
		return s.search.modes[w.classifier.findComponent(w.z)]
	}
	significantCount := 0
	for _, fraction := range s.search.computeMassFractions() {
		if fraction > 1e-3 {
			significantCount++
		}
	}
	near := s.search.modes[chain%max(significantCount, 1)]
	if s.start.Point != nil && s.Step != nil && s.Method != Adaptive {
		near = s.search.initial
		near.center = s.search.starts[0]
	}
	w.moveTo(near.center, w.logDensity(near.center))
	for size := 2.0; size > 1e-3; size /= 2 {
		near.factor.Unwhiten(w.next, near.center, size, w.normals(s.dim))
		if logp := w.logDensity(w.next); logp > w.logp-20-4*float64(s.dim)-1e-3*math.Abs(w.logp-near.logp) {
			w.moveTo(w.next, logp)
			break
		}
	}
	return near
}

// mergeChains sums the chains' counters, and marks non-convergence that the draws alone cannot show.
func (r *Result) mergeChains(s *sampler, states []*chainState) {
	var tried, trajectories float64
	for _, w := range states {
		tried, trajectories = tried+w.proposed, trajectories+float64(w.trajectories)
		r.Acceptance, r.Divergences = r.Acceptance+w.accepted, r.Divergences+w.divergences
		r.failures.Merge(w.failures)
	}
	r.Acceptance, r.Failed, r.methodDescription = r.Acceptance/tried, r.failures.Failed, describeMethod(s.Method, trajectories > 0)
	for k, fraction := range s.search.computeMassFractions() {
		switch m := s.search.modes[k]; {
		case fraction < minMassFraction || slices.ContainsFunc(states, func(w *chainState) bool { return w.visited[k] }):
		case m.isMaximum:
			r.MarkNotConverged("none reached the mode at " + states[0].formatPoint(m.center))
		case m.isWide:
			r.MarkNotConverged("none left the narrow mode at " + states[0].formatPoint(m.center) + " for the wide component around it")
		}
	}
	if reason := s.search.describeFailure(); reason != "" {
		r.MarkNotConverged(reason)
	}
	if float64(r.Divergences) > 0.01*trajectories {
		r.MarkNotConverged(fmt.Sprintf("%d trajectories diverged, so part of the density is too narrow to be reached; write it in other variables", r.Divergences))
	}
	if !vec.Finite(r.SD) {
		r.MarkNotConverged("the draws grow without limit")
	}
}

func describeMethod(method Method, usedNUTS bool) string {
	if usedNUTS {
		return "Independent proposals and Hamiltonian trajectories"
	}
	return map[Method]string{
		Adaptive: "Independent proposals and a random walk", Metropolis: "Random-walk Metropolis", Haario: "Haario's adaptive Metropolis",
		SCAM: "Single-component adaptive Metropolis", Grand: "A grand chain over the point and the proposal's variance", Gibbs: "Gibbs sampling",
	}[method]
}

// Report gives the verdict on the chains, the estimates, and how they were made.
func (r *Result) Report() *report.Report { return r.ReportOn(r.subject) }

// ReportOn is Report with another subject in its headline.
func (r *Result) ReportOn(subject string) *report.Report {
	page := r.Headline(subject)
	page.Add(r.Table())
	page.AddParagraphf("%s; %.0f%% accepted.", r.methodDescription, 100*r.Acceptance)
	if r.Modes > 1 {
		page.AddParagraphf("There are %d separate modes, which a mean and an sd describe poorly: plot the draws.", r.Modes)
	}
	if r.Divergences > 0 && r.Converged {
		page.AddParagraphf("Trajectories that diverged: %d.", r.Divergences)
	}
	if r.failures.Err(false) != nil {
		page.AddParagraphf("The model failed at %d of %d proposals, which count as impossible. The first: %v.",
			r.Failed, r.failures.Evaluations, r.failures.First)
	} else if r.Failed > 0 {
		page.AddParagraphf("The model failed at %d of %d proposals, which count as impossible.", r.Failed, r.failures.Evaluations)
	}
	return page
}
