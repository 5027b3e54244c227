package posed

import (
	"errors"
	"math"
)

// Sampling resolves a fraction 1/c of the information for c from minSampledC to maxSampledC.
const minSampledC, maxSampledC = 1.2, 50

// A ratio within closeRatioFraction of 1/c is not refined if the largest sample would not decide it.
const closeRatioFraction = 0.15

func (s *checker) canResolveC() bool { return s.C >= minSampledC && s.C <= maxSampledC }

// refineEstimate calls estimate with samples of increasing size, until it returns isFinal or the budget is exhausted.
func (s *checker) refineEstimate(estimate func(e *fisherEstimator) (isFinal bool, err error)) error {
	for round := range maxRounds {
		if round > 0 && (s.Brief || s.verdictOnly && s.estimators[round] == nil) {
			return nil
		}
		e, err := s.getEstimator(round)
		if round > 0 && errors.As(err, new(budgetError)) {
			return nil
		}
		if err != nil {
			return err
		}
		if isFinal, err := estimate(e); isFinal || err != nil {
			return err
		}
	}
	return nil
}

// sampledVerdict is the verdict from one sample at the problem's own noise level.
type sampledVerdict struct {
	estimator *fisherEstimator
	verdict   string
	ratio     ratioEstimate
	observed  informationEstimate
	// dependsOnFloor is true if the verdict is Undecided because of minWeight, which no larger sample changes.
	dependsOnFloor bool
}

func (s *checker) sampleFisher(r *FisherResult) error {
	if !s.canResolveC() {
		r.Verdict, r.unresolvable = Undecided, true
		r.addNotef("The model is not close enough to linear to trust the margin shown, which is the linearised one, and sampling cannot resolve a fraction of 1/c unless c is from %v to %v.", minSampledC, maxSampledC)
		return nil
	}
	var last sampledVerdict
	err := s.refineEstimate(func(e *fisherEstimator) (isFinal bool, err error) {
		last, err = e.computeVerdict()
		// Each round about halves the standard error.
		isTooClose := math.Abs(last.ratio.ratio-1/e.C)+last.ratio.se < last.ratio.bias+math.Ldexp(studentQuantile*last.ratio.se, e.round+1-maxRounds)
		isTooClose = isTooClose && math.Abs(last.ratio.ratio*e.C-1) < closeRatioFraction
		return last.verdict != Undecided || last.dependsOnFloor || isTooClose, err
	})
	if err != nil {
		return err
	}
	return last.fillResult(r)
}

func (e *fisherEstimator) computeVerdict() (v sampledVerdict, err error) {
	v = sampledVerdict{estimator: e, verdict: IllPosed}
	if e.directions.tested == nil {
		return v, nil
	}
	if v.observed, err = e.getObserved(); err != nil {
		return v, err
	}
	if v.ratio, err = estimateRatio(v.observed, e.signal, e.directions.tested); err != nil {
		return v, err
	}
	if v.verdict = v.ratio.computeVerdict(e.C); v.verdict != WellPosed || e.directions.extended == nil {
		return v, nil
	}
	extended, err := estimateRatio(v.observed, e.signal, e.directions.extended)
	if extended.ratio <= 1/e.C {
		v.verdict, v.dependsOnFloor = Undecided, extended.computeVerdict(e.C) == IllPosed
	}
	return v, err
}

// getObserved returns the information at the problem's own noise level, for its equivalent Gaussian noise.
func (e *fisherEstimator) getObserved() (_ informationEstimate, err error) {
	if e.observed[e.round].fine[0] == nil {
		e.observed[e.round], err = e.estimateObserved(scaleEquivalentNoise(1))
	}
	return e.observed[e.round], err
}

func (v sampledVerdict) fillResult(r *FisherResult) (err error) {
	e := v.estimator
	r.Finding, r.Weights = Finding{Verdict: v.verdict, Method: Exact, Failed: e.failed, checker: e.checker}, e.directions.weights
	if v.dependsOnFloor {
		r.addNotef("The verdict depends on a direction in which even noise-free observations keep under %s of the information: the margin leaves it out, and with it the problem is ill-posed.", formatPercent(minWeight))
	}
	if r.Ratio, r.MeanRatio, r.CovRatio = 0, 0, 0; e.directions.tested == nil {
		r.addNotef("Even noise-free observations keep under %s of the information on the inputs' distribution, in every direction.", formatPercent(minWeight))
		return nil
	}
	p := len(e.problem.Random)
	r.Ratio, r.MeanRatio, r.CovRatio = v.ratio.clampRatio(), computeBlockRatio(v.observed.fine, e.signal.fine, 0, p), computeBlockRatio(v.observed.fine, e.signal.fine, p, e.scoreCount)
	r.sampledInformation, r.signalBasis = v.observed.fine.computeMean(), e.directions.tested
	if !e.verdictOnly {
		r.Margin, r.SE, err = e.solveMargin(v.ratio)
	}
	return err
}
