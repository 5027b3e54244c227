package posed

import (
	"errors"
	"math"

	"gonum.org/v1/gonum/stat"
)

const (
	// batchCount is the number of independent samples behind a standard error.
	batchCount = 16
	// studentQuantile is the 99.5% point of Student's t distribution with batchCount-1 degrees of freedom.
	studentQuantile = 2.9467128835
	// logMarginBias is added to the half-width of a sampled log margin's confidence interval.
	logMarginBias = 0.02
	// maxRounds is the number of samples, each four times the last, after which the verdict stays Undecided.
	maxRounds = 3
)

func classifyInterval(low, high float64) string {
	switch {
	case low > 0:
		return WellPosed
	case high < 0:
		return IllPosed
	}
	return Undecided
}

// newSampledFinding returns the finding for an estimate logMargin with standard error se.
func (s *checker) newSampledFinding(logMargin, se float64, failed int) Finding {
	half, margin := studentQuantile*se+logMarginBias, math.Exp(logMargin)
	return Finding{Verdict: classifyInterval(logMargin-half, logMargin+half), Margin: margin, SE: margin * se, Method: Exact, Failed: failed, checker: s}
}

// isFinal reports whether a larger sample could not change the verdict.
func (f *Finding) isFinal() bool {
	distance, half := math.Abs(math.Log(f.Margin)), studentQuantile*f.SE/f.Margin
	return f.Verdict != Undecided || f.AtLeast || math.IsNaN(f.Margin) || distance+half < logMarginBias || distance-half > logMarginBias
}

func computeMeanAndSE(values []float64) (mean, se float64) {
	mean, sd := stat.MeanStdDev(values, nil)
	return mean, sd / math.Sqrt(float64(len(values)))
}

// sampleUntilFinal calls sample with increasing sizes until f is final or the model's budget is exhausted.
func (s *checker) sampleUntilFinal(f *Finding, sample func(round int) error) error {
	for round := range maxRounds {
		err := sample(round)
		if round > 0 && errors.As(err, new(budgetError)) || s.handleBudgetError(f, err) {
			return nil
		}
		if err != nil || f.isFinal() || s.problem.Latent.Traits().Expensive {
			return err
		}
	}
	return nil
}

// handleBudgetError reports whether err is a budgetError that is tolerated, and if so marks f Undecided with its
// linearized margin. A single check returns the error of a program's budget, which the user can raise.
func (s *checker) handleBudgetError(f *Finding, err error) bool {
	if !errors.As(err, new(budgetError)) || !s.skipOptionalSampling && s.problem.Latent.Traits().Expensive {
		return false
	}
	f.Verdict = Undecided
	f.addNotef("The margin shown is the linearised one, since the true model was not sampled: %v.", err)
	return true
}
