package posed

import (
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/internal/information"
	"github.com/wellposed/wellposed/stdlib/linearize"
	"github.com/wellposed/wellposed/stdlib/observation"
	"github.com/wellposed/wellposed/stdlib/problem"
)

// maxConditioning is the limit on the condition number and the inflation (Belsley, Kuh and Welsch).
const maxConditioning = 30

// IdentifiableResult reports whether different distributions of the inputs give different observations. Verdict
// describes distributions near the problem's, and Unique all of them.
type IdentifiableResult struct {
	Verdict string `json:"verdict"`
	Method  string `json:"method"`
	Rank    int    `json:"rank"`
	// Mean, Covariance and Noise report whether each is identifiable. A known noise is.
	Mean       bool `json:"mean"`
	Covariance bool `json:"covariance"`
	Noise      bool `json:"noise"`
	// Blind has one row for each basis vector of the stacked Jacobian's null space.
	Blind *mat.Dense `json:"blind"`
	// SE and SpreadSE are the standard errors to expect from the design, for each input's mean and sd.
	SE       []float64 `json:"se"`
	SpreadSE []float64 `json:"sd_se"`
	// Unique is true if the problem is identifiable and no alternative was found. Alternatives holds other
	// distributions that give the same observations, nearest first.
	Unique       bool        `json:"unique"`
	Alternatives []*dist.Law `json:"alternatives"`

	// failures has a clause for each thing that is not identifiable.
	failures []string
	// others holds Alternatives as Gaussians. isSearched is false if the model is too costly for the search.
	others          []alternative
	isSearched      bool
	precision       *studyPrecision
	identifiability *information.Identifiability
	checker         *checker
}

// HadamardResult reports how far small errors in the observations are magnified in the estimate.
type HadamardResult struct {
	Verdict string `json:"verdict"`
	Method  string `json:"method"`
	// Cond is the condition number of the stacked Jacobian, with each column scaled to unit norm.
	Cond float64 `json:"cond"`
	// Inflation is the worst factor by which a standard error exceeds what it would be if X itself were observed.
	Inflation float64 `json:"inflation"`

	// emulatorLimited is true if the verdict is Undecided because of an emulator's approximation error.
	emulatorLimited bool
	checker         *checker
}

// Identifiable reports whether the design determines the inputs' mean and covariance, and an estimated noise.
func Identifiable(ctx context.Context, p *problem.Problem, o Options) (*IdentifiableResult, error) {
	return runCheck(ctx, p, o, func(s *checker) (*IdentifiableResult, error) {
		s, id, err := s.identify()
		if err != nil {
			return nil, err
		}
		r, err := s.checkIdentifiable(id)
		if err != nil {
			return nil, err
		}
		return r, r.addAlternatives()
	})
}

// Hadamard reports whether the estimate is stable: the condition number and the inflation must not exceed 30.
func Hadamard(ctx context.Context, p *problem.Problem, o Options) (*HadamardResult, error) {
	return runCheck(ctx, p, o, func(s *checker) (*HadamardResult, error) {
		s, id, err := s.identify()
		if err != nil {
			return nil, err
		}
		return s.checkHadamardWithModelError(id)
	})
}

// identify returns the identifiability and the checker whose linearization it describes. If the only rank deficiency is
// one input's derivative being zero at the mean, as for x^3 at 0, secants replace that derivative.
func (s *checker) identify() (*checker, *information.Identifiability, error) {
	p := s.problem
	id, err := s.linearization.Identify(s.pool, p.SD)
	if err != nil || s.usesClosedForm() || len(id.Redundant) != 1 || p.SD[id.Redundant[0]] == 0 {
		return s, id, err
	}
	flatInput := id.Redundant[0]
	if nullVector := id.NullSpace[0]; slices.ContainsFunc(slices.Concat(nullVector[:flatInput], nullVector[flatInput+1:]), func(x float64) bool { return x != 0 }) {
		return s, id, nil
	}
	withSecants := *s
	withSecants.usesSecants, withSecants.spectrum, withSecants.taylor, withSecants.precision = true, nil, nil, nil
	if withSecants.linearization, err = linearize.AtMeanWithSecants(s.pool, p, problem.CollectUnits(s.linearization.Tangents), flatInput); err == nil {
		if other, err := withSecants.linearization.Identify(s.pool, p.SD); err == nil && other.Mean && s.hasFullSampledRank() {
			return &withSecants, other, nil
		}
	}
	return s, id, s.ctx.Err()
}

// hasFullSampledRank reports whether the sampled noise-free information has full rank. A step function has a nonzero
// secant, but cannot identify both a mean and a variance.
func (s *checker) hasFullSampledRank() bool {
	e, err := s.getEstimator(0)
	return err == nil && e.directions.tested != nil && e.directions.tested.RawMatrix().Cols == e.scoreCount
}

func (s *checker) checkIdentifiable(id *information.Identifiability) (*IdentifiableResult, error) {
	precision, err := s.getPrecision()
	if err != nil {
		return nil, err
	}
	p := s.parameterization.Source
	r := &IdentifiableResult{
		Verdict: WellPosed, Method: precision.method, Rank: id.Rank, Mean: id.Mean, Covariance: id.Covariance, Noise: id.Confounded == nil,
		Blind: &mat.Dense{}, SE: make([]float64, len(p.Mean)), SpreadSE: make([]float64, len(p.Mean)), Alternatives: []*dist.Law{},
		identifiability: id, failures: id.DescribeFailures(), precision: precision, checker: s,
	}
	for i, parameter := range precision.parameters {
		switch parameter.Kind {
		case problem.MeanParameter:
			r.SE[parameter.Input] = precision.SE[i]
		case problem.SDParameter:
			r.SpreadSE[parameter.Input] = precision.SE[i]
		case problem.ShapeParameter:
			r.SE[parameter.Input], r.SpreadSE[parameter.Input] = math.NaN(), math.NaN()
		}
	}
	if s.usesInformationRank(precision) {
		r.identifyFromInformation()
	} else if id.NullSpace != nil {
		r.Blind = mat.NewDense(len(id.NullSpace), len(id.NullSpace[0]), slices.Concat(id.NullSpace...))
	}
	if r.failures != nil {
		r.Verdict = IllPosed
	}
	return r, nil
}

// usesInformationRank reports whether identifiability must be read from the information on the estimated parameters. The
// tests on the Jacobian assume that every mean and covariance entry is estimated, and at most one noise sd per output.
func (s *checker) usesInformationRank(precision *studyPrecision) bool {
	models := s.problem.ObservationModels
	isNotAnSD := func(parameter observation.Parameter) bool { return parameter.Name != "sd" }
	return precision.isConstrained || slices.ContainsFunc(models.Parameters(), isNotAnSD) || len(models.Parameters()) > 0 &&
		(len(models.Parameters()) < len(models.Outputs) || models.Traits() != observation.Traits{} || models.Correlation != nil)
}

// identifyFromInformation marks as not identifiable the parameters whose standard errors are infinite.
func (r *IdentifiableResult) identifyFromInformation() {
	var unidentified []problem.Parameter
	r.Mean, r.Covariance, r.Noise, r.failures = true, true, true, nil
	for i, parameter := range r.precision.parameters {
		if !math.IsInf(r.precision.SE[i], 1) {
			continue
		}
		switch unidentified = append(unidentified, parameter); parameter.Kind {
		case problem.MeanParameter, problem.ShapeParameter:
			r.Mean = false
		case problem.NoiseParameter:
			r.Noise = false
		default:
			r.Covariance = false
		}
	}
	if r.Rank = min(r.Rank, len(r.SE)); unidentified != nil {
		r.failures = []string{"the data do not identify " + r.checker.describeParameters(unidentified)}
	}
}

// addAlternatives searches for other distributions that give the same observations.
func (r *IdentifiableResult) addAlternatives() (err error) {
	s := r.checker
	if r.others, r.isSearched, err = s.findAlternatives(r.identifiability); err != nil {
		return err
	}
	r.others = slices.DeleteFunc(r.others, func(other alternative) bool { return !s.isEstimable(other) })
	for _, other := range r.others {
		distribution, err := s.buildDistribution(other)
		if err != nil {
			return err
		}
		r.Alternatives = append(r.Alternatives, distribution)
	}
	r.Unique = r.failures == nil && len(r.others) == 0
	return nil
}

// isEstimable reports whether other moves only means that are estimated, and leaves every random input random.
func (s *checker) isEstimable(other alternative) bool {
	isFree := make([]bool, len(other.mean))
	for _, parameter := range s.precision.parameters {
		isFree[parameter.Input] = isFree[parameter.Input] || parameter.Kind == problem.MeanParameter || parameter.Kind == problem.ShapeParameter
	}
	for i, sd := range s.problem.SD {
		if sd > 0 && !(other.cov.At(i, i) > 0) || !isFree[i] && math.Abs(other.mean[i]-s.problem.Mean[i]) > minAlternativeDistance*sd {
			return false
		}
	}
	return true
}

func (s *checker) checkHadamard(id *information.Identifiability) (*HadamardResult, error) {
	precision, err := s.getPrecision()
	if err != nil {
		return nil, err
	}
	r := &HadamardResult{Verdict: IllPosed, Method: precision.method, Cond: id.Cond, Inflation: precision.Inflation, checker: s}
	if precision.isConstrained {
		r.Cond = precision.MeanCond
	} else if !id.Covariance {
		r.Inflation = math.Inf(1)
	}
	switch {
	case r.Cond > maxConditioning || math.IsInf(r.Inflation, 1):
	case precision.isInflationUndecided:
		r.Verdict = Undecided
	case r.Inflation <= maxConditioning:
		r.Verdict = WellPosed
	}
	return r, nil
}
