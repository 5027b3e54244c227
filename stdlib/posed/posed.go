// Package posed tests whether a problem's observations determine the distribution of its inputs, and proposes remedies.
//
// It follows Blazere and Bousquet in comparing the signal with the noise in the Sobol, entropy and Fisher senses, and
// also reports identifiability and conditioning. Check runs them all.
package posed

import (
	"cmp"
	"context"
	"fmt"
	"math"

	"github.com/wellposed/wellposed/stdlib/internal/information"
	"github.com/wellposed/wellposed/stdlib/linearize"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/parallel"
	"github.com/wellposed/wellposed/stdlib/problem"
	"github.com/wellposed/wellposed/stdlib/stream"
)

// The verdicts. A single check gives one of the first three.
const (
	WellPosed       = "well-posed"
	IllPosed        = "ill-posed"
	Undecided       = "undecided"
	NotIdentifiable = "not identifiable"
	IllConditioned  = "ill-conditioned"
)

// The methods.
const (
	Linear = "linear" // the closed form, on the model's linearisation at the mean
	Exact  = "exact"  // sampled from the true model
)

// DefaultPrecision is the default of Options.Precision.
const DefaultPrecision = 0.3

// Options is shared by every check. The zero value works.
type Options struct {
	stream.Settings
	// Method is Linear, Exact, or empty for whichever is right for the model.
	Method string
	// C is the constant of the Fisher sense: the observations must keep over 1/C of the information. 0 means 4.
	C float64
	// Precision is the relative standard error that every parameter must reach for Estimable. 0 means DefaultPrecision.
	Precision float64
	// Vanished names inputs that were random until a fit put their variance at 0. The Fisher margin is then 0.
	Vanished []string
	// Brief makes Check compute the secondary findings from the linearization wherever its error cannot change their verdicts.
	Brief bool
	// MaxWork is the number of operations above which a pass over a sample is not attempted, which leaves its finding
	// undecided. 0 means 1.6e10.
	MaxWork float64
}

// Finding is what every comparison of signal and noise reports.
type Finding struct {
	Verdict string `json:"verdict"`
	// Margin is the factor on the noise sd at which the verdict flips, and SE its standard error, which includes the
	// estimated bias of sampling or of the linearization.
	Margin float64 `json:"margin"`
	SE     float64 `json:"se"`
	Method string  `json:"method"`
	// AtLeast is true if the margin is a proven lower bound, which may be far below the true one.
	AtLeast bool `json:"at_least"`
	// Failed counts the model evaluations that failed and were left out.
	Failed int `json:"failed"`
	// Notes describe any unusual step by which the verdict was reached.
	Notes []string `json:"notes"`

	checker *checker
	// emulatorLimited is true if the verdict is Undecided because of an emulator's approximation error.
	emulatorLimited bool
}

func (f *Finding) addNotef(format string, args ...any) {
	f.Notes = append(f.Notes, fmt.Sprintf(format, args...))
}

// checker holds a problem and the state that its checks share.
type checker struct {
	Options
	ctx  context.Context
	pool parallel.Pool
	// problem is the one checked: the user's, or its parameterization if it has nested inputs.
	problem          *problem.Problem
	parameterization *problem.Parameterization
	// precision is nil until it has been computed.
	precision     *studyPrecision
	linearization *information.Linearization
	// usesSecants is true if secants replace a derivative that is undefined or zero at the mean.
	usesSecants bool
	spectrum    *information.Spectrum
	// taylor is the linearization error; nil until the Fisher check has measured it.
	taylor *taylorError
	// cost is the number of operations in one evaluation of the model.
	cost float64
	// estimators caches the Fisher estimator of each round. Checkers that differ only in their noise share it.
	estimators *[maxRounds]*fisherEstimator
	// observed caches the sampled information of each round, at this checker's noise.
	observed [maxRounds]informationEstimate
	// verdictOnly makes the Fisher check skip the margin.
	verdictOnly bool
	// skipOptionalSampling prevents sampling an expensive model for a secondary finding.
	skipOptionalSampling bool
}

func newChecker(ctx context.Context, p *problem.Problem, o Options) (*checker, error) {
	if o.Method != "" && o.Method != Linear && o.Method != Exact {
		return nil, fmt.Errorf(`method is %q; it must be "linear" or "exact"`, o.Method)
	}
	o.C = cmp.Or(o.C, information.DefaultC)
	if err := information.CheckC(o.C); err != nil {
		return nil, err
	}
	if o.Precision = cmp.Or(o.Precision, DefaultPrecision); !(o.Precision > 0 && num.IsFinite(o.Precision)) {
		return nil, fmt.Errorf("precision is %v; expected a positive finite number, such as 0.3", o.Precision)
	}
	parameterization, err := parameterize(p)
	if err != nil {
		return nil, err
	}
	p = parameterization.Problem
	units, err := p.FindDistinctUnits()
	if err != nil {
		return nil, err
	}
	s := &checker{Options: o, ctx: ctx, pool: o.NewPool(ctx), problem: p, parameterization: parameterization, estimators: new([maxRounds]*fisherEstimator)}
	if o.Method == Linear {
		s.linearization, err = information.LinearizeUnits(s.pool, p, units, p.Mean)
	} else {
		s.linearization, s.usesSecants, err = linearize.AtMean(s.pool, p, units)
	}
	if err == nil && !s.usesClosedForm() {
		s.cost, err = linearize.EstimateCost(ctx, p, units)
	}
	return s, err
}

// parameterize gives each level of a nested input its own element of u. Any other problem stays as it is: its bounded
// unknowns keep the user's units, and the information on its shape parameters follows from that on its normal scores.
func parameterize(p *problem.Problem) (*problem.Parameterization, error) {
	if err := p.RequireDesign(); err != nil {
		return nil, err
	}
	if p.HasNestedInputs() {
		return p.Parameterize()
	}
	return p.ParameterizeIdentically(), nil
}

// withLinearization returns a checker for other units or another noise, with nothing cached.
func (s *checker) withLinearization(linearization *information.Linearization) *checker {
	return &checker{
		Options: s.Options, ctx: s.ctx, pool: s.pool, problem: linearization.Problem, linearization: linearization, usesSecants: s.usesSecants,
		parameterization: s.parameterization, cost: s.cost, estimators: new([maxRounds]*fisherEstimator), verdictOnly: s.verdictOnly, skipOptionalSampling: s.skipOptionalSampling,
	}
}

func runCheck[T any](ctx context.Context, p *problem.Problem, o Options, check func(*checker) (T, error)) (none T, err error) {
	s, err := newChecker(ctx, p, o)
	if err != nil {
		return none, err
	}
	defer s.releaseSamples()
	return check(s)
}

// releaseSamples frees the cached samples, since a result retains its checker.
func (s *checker) releaseSamples() {
	clear(s.estimators[:])
	clear(s.observed[:])
}

func (s *checker) getSpectrum() (_ *information.Spectrum, err error) {
	if s.spectrum == nil {
		s.spectrum, err = s.linearization.ComputeSpectrum(s.pool, s.problem.Factor)
	}
	return s.spectrum, err
}

// usesClosedForm reports whether the model is linear or Method is Linear.
func (s *checker) usesClosedForm() bool {
	return s.Method == Linear || s.Method == "" && s.problem.Latent.Traits().Linear
}

func (s *checker) newLinearFinding(margin float64) Finding {
	f := Finding{Verdict: IllPosed, Margin: margin, Method: Linear, checker: s}
	if information.IsAboveOne(margin) {
		f.Verdict = WellPosed
	}
	return f
}

// newInapplicableFinding returns the finding for a problem without random inputs.
func (s *checker) newInapplicableFinding() Finding {
	return Finding{Verdict: Undecided, Margin: math.NaN(), Method: Linear, checker: s,
		Notes: []string{"No input is random, so there is no signal to compare with the noise."}}
}
