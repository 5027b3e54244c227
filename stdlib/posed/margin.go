package posed

import "math"

const (
	// typicalLogOddsSlope is the derivative of the log odds of the ratio's square root with respect to the log of the
	// noise, for a linear model. A secant estimate is kept between maxLogOddsSlope and minLogOddsSlope.
	typicalLogOddsSlope, minLogOddsSlope, maxLogOddsSlope = -2.0, -4.0, -0.02
	// logMarginTolerance ends the search; the last secant step is still taken, so the error is of second order in it.
	logMarginTolerance = 0.05
	// maxMarginSteps limits the search, and maxFirstLogStep its first step. That limit doubles with each step.
	maxMarginSteps, maxFirstLogStep = 24, 2.0
	// minFirstLogStep makes the search measure the slope, which is far from the typical one where a model folds.
	minFirstLogStep = 0.2
	// ratioClamp keeps a sampled ratio away from 0 and 1, where its log odds are infinite.
	ratioClamp = 1e-3
)

// solveMargin finds the noise multiplier at which the ratio is 1/C, by a bracketed secant method with common random
// numbers. current is the ratio at the problem's own noise. se includes the ratio's estimated bias.
func (e *fisherEstimator) solveMargin(current ratioEstimate) (margin, se float64, err error) {
	computeLogOdds := func(ratio float64) float64 {
		root := math.Sqrt(min(max(ratio, ratioClamp/e.C), 1-ratioClamp*(1-1/e.C)))
		return math.Log((math.Sqrt(e.C) - 1) * root / (1 - root))
	}
	x, y, slope := 0.0, computeLogOdds(current.ratio), typicalLogOddsSlope
	lo, hi, maxStep := math.Inf(-1), math.Inf(1), maxFirstLogStep
	for step := range maxMarginSteps {
		if y > 0 {
			lo = x
		} else {
			hi = x
		}
		next := x + min(max(-y/slope, -maxStep), maxStep)
		if step == 0 && math.Abs(next) < minFirstLogStep {
			next = math.Copysign(minFirstLogStep, y)
		}
		if maxStep *= 2; y != 0 && !(next > lo && next < hi) {
			next = (lo + hi) / 2
		}
		if math.Abs(next-x) < logMarginTolerance {
			logOddsPerRatio := e.C / 2 / (1 - 1/math.Sqrt(e.C))
			return math.Exp(next), math.Exp(next) * logOddsPerRatio * math.Hypot(current.se, current.bias) / -slope, nil
		}
		if next < math.Log(outputRounding*outputRounding) {
			break
		}
		observed, err := e.estimateObserved(scaleEquivalentNoise(math.Exp(next)))
		if err != nil {
			return 0, 0, err
		}
		if current, err = estimateRatio(observed, e.signal, e.directions.tested); err != nil {
			return 0, 0, err
		}
		slope = min(max((computeLogOdds(current.ratio)-y)/(next-x), minLogOddsSlope), maxLogOddsSlope)
		x, y = next, computeLogOdds(current.ratio)
	}
	return math.Exp(lo), 0, nil
}
