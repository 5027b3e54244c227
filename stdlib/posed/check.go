package posed

import (
	"cmp"
	"context"
	"errors"
	"math"

	"github.com/wellposed/wellposed/stdlib/problem"
	"github.com/wellposed/wellposed/stdlib/table"
)

// Result is every finding on a problem, and what to do about them.
type Result struct {
	// Verdict is the first that applies of IllPosed (in the Fisher sense), NotIdentifiable, IllConditioned, Undecided
	// and WellPosed. Sobol, Entropy and KL are secondary findings that do not affect it.
	Verdict      string              `json:"verdict"`
	Hadamard     *HadamardResult     `json:"hadamard"`
	Identifiable *IdentifiableResult `json:"identifiable"`
	Sobol        *SobolResult        `json:"sobol"`
	Entropy      *EntropyResult      `json:"entropy"`
	Fisher       *FisherResult       `json:"fisher"`
	KL           *KLResult           `json:"kl"`
	// Parameters has the columns name, value, se and relative_se, and a row for each parameter that invert estimates.
	// relative_se divides by the input's sd for a random input's mean and sd, by 1 for a correlation, and otherwise by
	// the magnitude of the value.
	Parameters *table.Table `json:"parameters"`
	// Shrinkage is, for each random input, 1 less the sd of its conditional mean over its sd.
	Shrinkage []float64 `json:"shrinkage"`
	// Estimable is true if every relative_se is within Options.Precision, and RequiredUnits is the least number of units
	// of this design at which that holds; +Inf if none suffices.
	Estimable     bool    `json:"estimable"`
	RequiredUnits float64 `json:"required_units"`
	// Advice states what to change, in sentences, and what precision to expect.
	Advice []string `json:"advice"`
	// Remedies holds the changes that Advice proposes. Each has been tried on the problem.
	Remedies []Remedy

	relativeSE []float64
	// noiseLimitedInputs lists the elements of u that fail the Fisher condition by themselves.
	noiseLimitedInputs []int
	checker            *checker
	// withheldReason is set by WithVerdictWithheld.
	withheldReason string
}

// Check runs every check. Each finding equals the result of its own function for the same Options, except that an
// expensive model is not sampled for a secondary finding, and exceeding its budget makes a finding Undecided.
func Check(ctx context.Context, p *problem.Problem, o Options) (*Result, error) {
	return runCheck(ctx, p, o, (*checker).checkAll)
}

func (s *checker) checkAll() (r *Result, err error) {
	s.skipOptionalSampling, r = true, &Result{checker: s}
	if r.Fisher, err = s.checkFisherWithCause(); err != nil {
		return nil, err
	}
	if r.noiseLimitedInputs, err = s.findNoiseLimitedInputs(r.Fisher); err != nil {
		return nil, err
	}
	local, id, err := s.identify()
	if err != nil {
		return nil, err
	}
	if r.Identifiable, err = local.checkIdentifiable(id); err != nil {
		return nil, err
	}
	if err := errors.Join(r.Identifiable.addAlternatives(), r.addParameters()); err != nil {
		return nil, err
	}
	if r.Hadamard, err = local.checkHadamardWithModelError(id); err != nil {
		return nil, err
	}
	if r.Sobol, err = checkWithModelError(s, (*checker).checkSobol); err != nil {
		return nil, err
	}
	if r.Entropy, err = checkWithModelError(s, (*checker).checkEntropy); err != nil {
		return nil, err
	}
	if r.KL, err = checkWithModelError(s, func(s *checker) (*KLResult, error) { return s.checkKL(r.Entropy) }); err != nil {
		return nil, err
	}
	switch {
	case r.Fisher.Verdict == IllPosed:
		r.Verdict = IllPosed
	case r.Identifiable.Verdict != WellPosed:
		r.Verdict = NotIdentifiable
	case r.Hadamard.Verdict == IllPosed:
		r.Verdict = IllConditioned
	case r.Fisher.Verdict == Undecided && len(s.problem.Random) > 0, r.Hadamard.Verdict == Undecided:
		r.Verdict = Undecided
	default:
		r.Verdict = WellPosed
	}
	return r, s.buildAdvice(r)
}

// addParameters fills the fields that describe the expected precision.
func (r *Result) addParameters() (err error) {
	s, precision := r.checker, r.Identifiable.precision
	names, values, worst := []string{}, []float64{}, 0.0
	r.relativeSE = []float64{}
	for i, parameter := range precision.parameters {
		scale := math.Abs(parameter.Value)
		switch parameter.Kind {
		case problem.MeanParameter:
			scale = cmp.Or(s.problem.SD[parameter.Input], scale)
		case problem.CorrelationParameter:
			scale = 1
		}
		names, values, r.relativeSE = append(names, parameter.Name), append(values, parameter.Value), append(r.relativeSE, precision.SE[i]/scale)
		worst = max(worst, r.relativeSE[i])
	}
	const rounding = 1e-12
	shortfall := worst * worst / (s.Precision * s.Precision) * (1 - rounding)
	r.Shrinkage, r.Estimable, r.RequiredUnits = precision.shrinkage, shortfall <= 1 && s.Vanished == nil, max(math.Ceil(s.countUnits()*shortfall), 1)
	if s.Vanished != nil { // an sd of 0 has an infinite relative error
		r.RequiredUnits = math.Inf(1)
	}
	r.Parameters, err = table.New(
		table.Column{Name: "name", Labels: names}, table.Column{Name: "value", Numbers: values},
		table.Column{Name: "se", Numbers: precision.SE}, table.Column{Name: "relative_se", Numbers: r.relativeSE},
	)
	return err
}
