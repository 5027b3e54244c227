package posed

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/problem"
	"github.com/wellposed/wellposed/stdlib/report"
)

// maxNamedParameters is the largest number of parameters that a sentence names.
const maxNamedParameters = 8

// formatHeadline answers, in a sentence each: what the study pins down, whether noise limits it, what to do, and
// whether another distribution gives the same observations.
func (r *Result) formatHeadline() string {
	if r.withheldReason != "" {
		return "The verdict is undecided: " + r.withheldReason + ". The findings below assume that model."
	}
	sentences := []string{r.describePrecision(), r.describeVerdict(), r.describeAction()}
	if id := r.Identifiable; id.failures == nil {
		if sentences = append(sentences, id.describeUniqueness()); !id.Unique {
			sentences = append(sentences, id.describeExclusion())
		}
	}
	return strings.Join(slices.DeleteFunc(sentences, func(sentence string) bool { return sentence == "" }), " ")
}

func formatWholePercent(fraction float64) string {
	const maxWholePercent = 1e4
	switch percent := 100 * fraction; {
	case math.IsNaN(percent):
		return ""
	case math.IsInf(percent, 1):
		return "inf"
	case percent > maxWholePercent:
		return report.FormatDigits(percent, 2) + "%"
	default:
		return fmt.Sprintf("%.0f%%", percent)
	}
}

// describeParameters names parameters in words, with those of one kind together: "the means of a and b and the sd of a".
func (s *checker) describeParameters(parameters []problem.Parameter) string {
	p := s.parameterization.Source
	if len(parameters) > maxNamedParameters {
		return report.FormatCount(len(parameters), "parameter")
	}
	var means, sds []int
	var others []string
	for _, parameter := range parameters {
		switch i := parameter.Input; {
		case parameter.Kind == problem.MeanParameter && p.SD[i] > 0:
			means = append(means, i)
		case parameter.Kind == problem.MeanParameter:
			others = append(others, p.InputName(i))
		case parameter.Kind == problem.SDParameter:
			sds = append(sds, i)
		case parameter.Kind == problem.CorrelationParameter:
			others = append(others, "the correlation of "+p.InputName(parameter.Other)+" with "+p.InputName(i))
		case parameter.Kind == problem.NoiseParameter && len(p.ObservationModels.Parameters()) == 1:
			others = append(others, "the noise")
		default:
			others = append(others, `"`+parameter.Name+`"`)
		}
	}
	var phrases []string
	addPhrase := func(singular, plural string, inputs []int) {
		if inputs != nil {
			phrases = append(phrases, "the "+selectPlural(len(inputs), singular, plural)+" of "+s.formatInputNames(inputs))
		}
	}
	if slices.Equal(means, sds) {
		addPhrase("mean and sd", "means and sds", means)
	} else {
		addPhrase("mean", "means", means)
		addPhrase("sd", "sds", sds)
	}
	if phrases = append(phrases, others...); len(phrases) > 1 && (len(means) > 1 || len(sds) > 1) {
		return strings.Join(phrases[:len(phrases)-1], ", ") + ", and " + phrases[len(phrases)-1]
	}
	return report.JoinWords(phrases, "and")
}

// describePrecision states which parameters reach the precision, and how far the others are from it.
func (r *Result) describePrecision() string {
	s := r.checker
	var precise, imprecise []problem.Parameter
	worstPrecise, bestImprecise, worstImprecise := 0.0, math.Inf(1), 0.0
	for i, parameter := range r.Identifiable.precision.parameters {
		switch relativeSE := r.relativeSE[i]; {
		case relativeSE <= s.Precision:
			precise, worstPrecise = append(precise, parameter), max(worstPrecise, relativeSE)
		case relativeSE > s.Precision:
			imprecise, bestImprecise, worstImprecise = append(imprecise, parameter), min(bestImprecise, relativeSE), max(worstImprecise, relativeSE)
		}
	}
	study := "With " + formatUnitCount(s.problem, s.countUnits()) + ", this study"
	if r.Identifiable.precision.isUntrusted {
		study = "By its linearisation, and with " + formatUnitCount(s.problem, s.countUnits()) + ", this study"
	}
	shortfall := formatWholePercent(bestImprecise)
	switch worst := formatWholePercent(worstImprecise); {
	case math.IsInf(bestImprecise, 1):
		shortfall = "unbounded"
	case math.IsInf(worstImprecise, 1):
		shortfall += " or more"
	case worst != shortfall:
		shortfall += " to " + worst
	}
	shortfall = "relative standard error" + selectPlural(len(imprecise), " ", "s ") + shortfall
	switch {
	case precise == nil && imprecise == nil:
		return ""
	case imprecise == nil:
		return fmt.Sprintf("%s pins down %s, with relative standard errors up to %s.", study, s.describeParameters(precise), formatWholePercent(max(worstPrecise, 0.01)))
	case precise == nil:
		return fmt.Sprintf("%s does not pin down %s to within %s (%s).", study, s.describeParameters(imprecise), formatPercent(s.Precision), shortfall)
	}
	return fmt.Sprintf("%s pins down %s to within %s, but not %s (%s).", study, s.describeParameters(precise), formatPercent(s.Precision), s.describeParameters(imprecise), shortfall)
}

// describeVerdict gives the verdict, and whether the noise limits the study.
func (r *Result) describeVerdict() string {
	s, fisher, margin := r.checker, r.Fisher, report.FormatDigits(r.Fisher.Margin, 3)
	noise := ""
	if fisher.Verdict == WellPosed {
		noise = fmt.Sprintf("noise does not limit the study (margin %s), but ", margin)
	}
	switch {
	case r.Verdict == IllPosed && s.Vanished != nil:
		return fmt.Sprintf("The problem is ill-posed: the observations show no variation in %s (margin 0).", report.JoinWords(s.Vanished, "and"))
	case r.Verdict == IllPosed && fisher.Margin == 0:
		return "The problem is ill-posed: the observations carry next to no signal on the inputs' distribution (margin 0)."
	case r.Verdict == IllPosed:
		inputs, cause := "a combination of the inputs", ""
		if r.noiseLimitedInputs != nil {
			inputs = s.formatInputNames(r.noiseLimitedInputs)
		}
		if fisher.weak != nil {
			cause = ", because of " + fisher.weak.description
		}
		return fmt.Sprintf("The problem is ill-posed (margin %s): noise limits what the study says of %s%s.", margin, inputs, cause)
	case r.Verdict == NotIdentifiable:
		return fmt.Sprintf("The problem is not identifiable: %s%s.", noise, r.Identifiable.describeLocalFailure())
	case r.Verdict == IllConditioned:
		factor := "without limit"
		if conditioning := max(r.Hadamard.Cond, r.Hadamard.Inflation); num.IsFinite(conditioning) {
			factor = "up to " + report.FormatDigits(conditioning, 3) + " times"
		}
		return fmt.Sprintf("The problem is ill-conditioned: %sthe observations barely respond to some change in the parameters, so errors are magnified %s.", noise, factor)
	case r.Verdict == Undecided && (fisher.emulatorLimited || r.Hadamard.emulatorLimited):
		return "The verdict is undecided: the emulator is too inaccurate to tell whether noise limits the study."
	case r.Verdict == Undecided && fisher.Verdict == WellPosed:
		return fmt.Sprintf("The verdict is undecided: %ssampling cannot tell whether errors are magnified over %d times.", noise, maxConditioning)
	case r.Verdict == Undecided && fisher.Notes == nil:
		return fmt.Sprintf("The verdict is undecided: the margin, %s, is too close to 1 to tell whether noise limits the study.", fisher.formatMargin())
	case r.Verdict == Undecided:
		return "The verdict is undecided: no method can tell whether noise limits the study (see the notes)."
	case len(s.problem.Random) == 0:
		return "The problem is well-posed: no input is random, and the observations determine every parameter."
	}
	// The promise is the lower confidence limit of the margin. At the margin itself the verdict fails.
	const tieTolerance = 1e-6
	tolerated := roundDown(max(fisher.Margin*(1-tieTolerance)-studentQuantile*fisher.SE, 1))
	if tolerated < 1+tieTolerance {
		return fmt.Sprintf("The problem is well-posed: noise does not limit the study, though only just (margin %s).", margin)
	}
	return fmt.Sprintf("The problem is well-posed: noise does not limit the study, and would not at %s times the level.", report.FormatNumber(tolerated))
}

// describeAction says what to do first.
func (r *Result) describeAction() string {
	s := r.checker
	isStructural := r.Identifiable.Verdict != WellPosed || r.Verdict == IllConditioned || r.Fisher.Margin == 0
	target := formatPercent(s.Precision)
	switch {
	case r.Estimable && r.Verdict == WellPosed:
		return ""
	case r.Estimable && r.Verdict != Undecided && r.Identifiable.Verdict == WellPosed:
		return fmt.Sprintf("If %s is precise enough, no change is needed; otherwise see the advice.", target)
	case r.Estimable:
		return "See the advice."
	case isStructural || !num.IsFinite(r.RequiredUnits):
		return "Change the design or estimate fewer parameters."
	case r.Verdict == IllPosed:
		return fmt.Sprintf("To reach %s on every parameter, use %s; the advice says how far to lower the noise, which would need fewer.", target, formatUnitCount(s.problem, r.RequiredUnits))
	}
	return fmt.Sprintf("To reach %s on every parameter, use %s.", target, formatUnitCount(s.problem, r.RequiredUnits))
}

func (r *IdentifiableResult) describeLocalFailure() string {
	if r.checker.problem.Latent.Traits().Linear {
		return "different values of the parameters give the same observations"
	}
	return "to first order, different values of the parameters give the same observations"
}

// describeUniqueness names the nearest alternative by the medians that it changes.
func (r *IdentifiableResult) describeUniqueness() string {
	switch {
	case !r.isSearched:
		return "The model is too costly to search for another distribution that gives the same observations."
	case len(r.others) == 0:
		return "Of distributions that give the same observations, no other was found."
	}
	p := r.checker.parameterization.Source
	own, other := p.Inputs(p.Mean), p.Inputs(r.others[0].mean[:len(p.Mean)])
	var changes []string
	for i, j := range p.Free {
		if math.Abs(r.others[0].mean[i]-p.Mean[i]) > minAlternativeDistance*p.SD[i] && report.FormatDigits(own[j], 3) != report.FormatDigits(other[j], 3) {
			changes = append(changes, fmt.Sprintf("%s = %s (not %s)", p.InputName(i), report.FormatDigits(other[j], 3), report.FormatDigits(own[j], 3)))
		}
	}
	if changes == nil {
		return "Another distribution, very near this one, gives the same observations."
	}
	return fmt.Sprintf("Another distribution gives the same observations: it has median %s.", report.JoinWords(changes, "and"))
}

// describeExclusion gives the bound, on the input that moves most, that separates the problem's distribution from the
// nearest alternative.
func (r *IdentifiableResult) describeExclusion() string {
	p, other := r.checker.parameterization.Source, r.others[0].mean
	midpoint, moved, maxShift := make([]float64, len(p.Mean)), 0, 0.0
	for i, mean := range p.Mean {
		midpoint[i] = (mean + other[i]) / 2
		if shift := math.Abs(other[i]-mean) / getInputScale(p, i); shift > maxShift {
			moved, maxShift = i, shift
		}
	}
	side, bound := "above", p.Inputs(midpoint)[p.Free[moved]]
	if other[moved] > p.Mean[moved] {
		side = "below"
	}
	if math.Abs(bound) < minAlternativeDistance*math.Abs(p.Inputs(p.Mean)[p.Free[moved]]-bound) {
		bound = 0
	}
	return fmt.Sprintf("To exclude the other distribution, establish from outside these data that the median of %s is %s %s, or observe a quantity that tells the two apart.",
		p.InputName(moved), side, report.FormatDigits(bound, 3))
}

// getInputScale returns the sd of element i of u or, if it has none, its magnitude.
func getInputScale(p *problem.Problem, i int) float64 {
	return cmp.Or(p.SD[i], math.Abs(p.Mean[i]), 1)
}
