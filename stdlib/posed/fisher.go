package posed

import (
	"context"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/information"
	"github.com/wellposed/wellposed/stdlib/problem"
	"github.com/wellposed/wellposed/stdlib/report"
)

// Conditions holds the tests of Blazere and Bousquet. The alias lets a host program name the type.
type Conditions = information.Conditions

// FisherResult compares the information on the inputs' distribution in the noisy observations with that in noise-free ones.
type FisherResult struct {
	Finding
	// SNR has the linearised signal-to-noise ratios of the first unit, largest first.
	SNR []float64 `json:"snr"`
	// Ratio is the least fraction of the information that survives the noise, which must exceed 1/C. MeanRatio and
	// CovRatio are that for the mean and the covariance alone; NaN where the signal has no information on one.
	Ratio     float64 `json:"ratio"`
	MeanRatio float64 `json:"mean_ratio"`
	CovRatio  float64 `json:"cov_ratio"`
	C         float64 `json:"c"`
	// Conditions are the tests of Blazere and Bousquet, evaluated on the linearized model.
	Conditions *Conditions `json:"conditions"`
	// LinearMargin is the margin of the linearized model.
	LinearMargin float64 `json:"linear_margin"`
	// Weights are, for the exact method, the fractions of X's own information that noise-free observations keep.
	Weights []float64 `json:"weights"`

	// sampledInformation is, for the exact method, the observed information per unit, and signalBasis whitens the
	// noise-free information in the directions that are tested.
	sampledInformation, signalBasis *mat.Dense
	// weak describes the observations that cause a failure; nil if none do.
	weak *weakObservations
	// unresolvable is true if no method can give a verdict, at any noise level.
	unresolvable bool
}

// Fisher gives the verdict in the Fisher sense: the observations must keep over 1/C of the noise-free information on
// the inputs' mean and covariance, in every direction.
func Fisher(ctx context.Context, p *problem.Problem, o Options) (*FisherResult, error) {
	return runCheck(ctx, p, o, (*checker).checkFisherWithCause)
}

func (s *checker) checkFisher() (*FisherResult, error) {
	r := &FisherResult{C: s.C, SNR: []float64{}, Conditions: &information.Conditions{}}
	if len(s.problem.Random) == 0 {
		r.Finding = s.newInapplicableFinding()
		r.Ratio, r.MeanRatio, r.CovRatio, r.LinearMargin = r.Margin, r.Margin, r.Margin, r.Margin
	} else if err := s.computeFisherVerdict(r); err != nil {
		return nil, err
	}
	if len(s.Vanished) > 0 {
		r.Finding, r.Ratio, r.CovRatio = s.newLinearFinding(0), 0, 0
		r.addNotef("The variance of %s is 0, so it gives no signal.", report.JoinWords(s.Vanished, "and"))
	}
	return r, nil
}

func (s *checker) computeFisherVerdict(r *FisherResult) error {
	spectrum, err := s.getSpectrum()
	if err != nil {
		return err
	}
	if *r.Conditions, err = spectrum.EvaluateConditions(s.pool, s.C); err != nil {
		return err
	}
	if err := s.computeLinearFisher(r, spectrum); err != nil {
		return err
	}
	r.SNR, r.LinearMargin = spectrum.SNR(0), r.Margin
	if s.usesClosedForm() || len(s.Vanished) > 0 {
		return nil
	}
	taylor, err := s.getTaylorError()
	if err == nil {
		if r.Failed = taylor.failed; taylor.isTrusted() {
			r.SE = taylor.relativeMarginSE * r.Margin
		}
		if s.Method != Exact && taylor.isAcceptable(r.Margin) {
			return nil
		}
		err = s.sampleFisher(r)
	}
	if s.handleBudgetError(&r.Finding, err) {
		r.unresolvable = true
		return nil
	}
	return err
}

func (s *checker) computeLinearFisher(r *FisherResult, spectrum *information.Spectrum) error {
	margin, err := spectrum.ComputeMargin(s.pool, s.C)
	if err != nil {
		return err
	}
	if r.MeanRatio, r.CovRatio, err = spectrum.ComputeRatios(s.pool, 1); err != nil {
		return err
	}
	r.Finding, r.Ratio = s.newLinearFinding(margin), min(r.MeanRatio, r.CovRatio)
	if r.AtLeast = spectrum.IsLowerBound(); r.AtLeast {
		r.addNotef("The full covariance is too large to test entry by entry, so the margin is a lower bound, from the weakest observation.")
		if r.Verdict == IllPosed && r.MeanRatio > 1/s.C {
			r.Verdict = Undecided
		}
	}
	return nil
}
