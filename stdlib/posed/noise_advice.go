package posed

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/wellposed/wellposed/stdlib/internal/optimize"
	"github.com/wellposed/wellposed/stdlib/report"
)

// maxRepeats is the largest number of repeated observations that the advice proposes.
const maxRepeats = 1e6

// passesWithNoise reports whether the Fisher verdict is WellPosed with the noise sds times factors. A costly model is assumed to pass.
func (s *checker) passesWithNoise(factors []float64) bool {
	if s.isCostly() {
		return true
	}
	next := s.applyRemedy(Remedy{Noise: factors})
	if next == nil {
		return false
	}
	next.estimators = s.estimators
	if slices.Min(factors) == slices.Max(factors) && !s.hasModelError() { // the linearization error is relative to the signal
		next.taylor = s.taylor
	}
	fisher, err := next.checkFisher()
	return err == nil && fisher.Verdict == WellPosed
}

// getTargetMargins returns the margins to try, in order. A sampled verdict needs larger ones, to exceed its sampling error.
func (s *checker) getTargetMargins() []float64 {
	switch {
	case s.usesClosedForm():
		return []float64{1.05, 1.5}
	case s.isCostly():
		return []float64{1.5}
	}
	return []float64{1.25, 1.7, 3, 8}
}

func (s *checker) adviseOnNoise(r *Result) {
	margin, q := min(r.Fisher.Margin, 1), len(s.problem.Outputs)
	for _, targetMargin := range s.getTargetMargins() {
		even := slices.Repeat([]float64{margin / targetMargin}, q)
		noiseFactors := s.toMeasurementFactors(s.equalizeSignals(r, targetMargin/margin))
		if tried := noiseFactors; noiseFactors == nil || !s.passesWithNoise(noiseFactors) {
			if noiseFactors = s.toMeasurementFactors(even); noiseFactors == nil || slices.Equal(noiseFactors, tried) || !s.passesWithNoise(noiseFactors) {
				continue
			}
		}
		r.addRemedyf(Remedy{Noise: noiseFactors}, "Lower the noise %s.", s.describeNoise(noiseFactors))
		s.adviseOnRepeats(r, margin)
		return
	}
	if s.hasModelError() {
		r.addAdvicef("Give the emulator more runs: its approximation error hides the signal at any measurement noise.")
	} else {
		r.addAdvicef("Observe another quantity, or at other conditions: lowering the noise %s times did not decide the verdict.", report.FormatDigits(slices.Max(s.getTargetMargins())/margin, 2))
	}
}

func (s *checker) adviseOnRepeats(r *Result, margin float64) {
	if s.hasModelError() { // repeats do not average out the approximation error
		return
	}
	for _, targetMargin := range s.getTargetMargins() {
		repeats := math.Ceil(targetMargin * targetMargin / (margin * margin))
		if s.usesClosedForm() {
			repeats = math.Floor(1/(margin*margin)+1e-9) + 1
		}
		if repeats > maxRepeats {
			return
		}
		// Averaging k observations of one X divides the noise by sqrt(k).
		if s.passesWithNoise(slices.Repeat([]float64{1 / math.Sqrt(repeats)}, len(s.problem.Outputs))) {
			r.addRemedyf(Remedy{Repeats: int(repeats)}, "Or keep the noise and repeat each observation %.0f times while the inputs stay the same (rows with one value in group=). "+
				"More rows with new inputs do not change the verdict.", repeats)
			return
		}
	}
}

// equalizeSignals returns noise factors that multiply the linearized margin by gain, by water-filling: the outputs with
// the lowest signal-to-noise ratios are raised to a common level. It returns nil if the linearization gives no solution.
func (s *checker) equalizeSignals(r *Result, gain float64) []float64 {
	signals, _ := s.computeLinearSignals()
	maxSignal := slices.Max(signals)
	if len(signals) == 1 || r.Fisher.LinearMargin == 0 || maxSignal == 0 {
		return nil
	}
	factors, minSignal := make([]float64, len(signals)), maxSignal
	for _, signal := range signals {
		if signal > s.linearization.RankTolerance()*maxSignal {
			minSignal = min(minSignal, signal)
		}
	}
	failed := false
	logMarginError := func(logLevel float64) float64 {
		for k, signal := range signals {
			if factors[k] = 1; signal >= minSignal {
				factors[k] = min(1, signal/math.Exp(logLevel))
			}
		}
		margin := 0.0
		jacobians, err := s.linearization.WithNoise(s.pool, factors)
		if err == nil {
			margin, err = jacobians.ComputeFisherMargin(s.pool, s.problem.Factor, s.C)
		}
		if failed = failed || err != nil || margin == 0; failed {
			return 0
		}
		return math.Log(margin / (gain * r.Fisher.LinearMargin))
	}
	lo, hi := math.Log(minSignal), math.Log(maxSignal*gain*1.01)
	if logMarginError(hi) <= 0 {
		return nil
	}
	if logMarginError(optimize.FindRoot(logMarginError, lo, hi, 1e-3)); failed {
		return nil
	}
	return factors
}

// getNoiseLevel returns an output's noise parameter as the user gave it: an sd, a fraction, or 1 for a column.
func (s *checker) getNoiseLevel(output int) float64 {
	noise := s.problem.ObservationModels.Outputs[output]
	if noise.Traits().DependsOnRow {
		return 1
	}
	return noise.EquivalentSD(0, 1, nil) // at a prediction of 1, proportional noise equals its fraction
}

// toMeasurementFactors converts factors on the total noise sd, which includes the model's approximation error, to factors
// on the measurement noise that give two-digit levels. It returns nil if the approximation error alone is too large.
func (s *checker) toMeasurementFactors(totalFactors []float64) []float64 {
	factors := slices.Clone(totalFactors)
	for i := 0; totalFactors != nil && i < len(s.linearization.Tangents); i++ {
		tangent := &s.linearization.Tangents[i]
		for k, r := range tangent.Observations {
			if modelError := s.problem.ModelErrorSD(r); modelError > 0 && totalFactors[r.Output] < 1 {
				targetSD := totalFactors[r.Output] * tangent.W.SD[k]
				factors[r.Output] = min(factors[r.Output], math.Sqrt(targetSD*targetSD-modelError*modelError)/s.problem.MeasurementSD(r, tangent.Values[k]))
			}
		}
	}
	for k, factor := range factors {
		if !(factor > 0) {
			return nil
		}
		if factor < 1 {
			factors[k] = roundDown(factor*s.getNoiseLevel(k)) / s.getNoiseLevel(k)
		}
	}
	return factors
}

// roundDown truncates x to two significant digits.
func roundDown(x float64) float64 {
	unit := math.Pow(10, math.Floor(math.Log10(x))-1)
	return math.Floor(x/unit+1e-9) * unit
}

func (s *checker) describeNoise(factors []float64) string {
	p := s.problem
	var changes []string
	outputs := map[string][]string{}
	for k, factor := range factors {
		level, traits := s.getNoiseLevel(k), p.ObservationModels.Outputs[k].Traits()
		change := fmt.Sprintf("from sd %s to %s", report.FormatNumber(level), report.FormatNumber(factor*level))
		switch {
		case factor == 1:
			continue
		case traits.DependsOnRow:
			change = fmt.Sprintf("to %s times the column %s", report.FormatNumber(factor), p.Noise.Outputs[k].Column)
		case traits.DependsOnPrediction:
			change = fmt.Sprintf("from %s%% to %s%% of the value", report.FormatNumber(100*level), report.FormatNumber(100*factor*level))
		}
		if outputs[change] == nil {
			changes = append(changes, change)
		}
		outputs[change] = append(outputs[change], p.Outputs[k])
	}
	for i, change := range changes {
		names := strings.Join(outputs[change], ", ")
		if len(outputs[change]) == len(factors) && len(factors) > 1 {
			names = "every output"
		}
		changes[i] = "of " + names + " " + change
	}
	return strings.Join(changes, "; ")
}
