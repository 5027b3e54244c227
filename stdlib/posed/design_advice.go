package posed

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/internal/information"
	"github.com/wellposed/wellposed/stdlib/report"
	"github.com/wellposed/wellposed/stdlib/table"
)

// remedyOutcome describes identifiability and conditioning after a remedy is applied.
type remedyOutcome struct {
	identified bool
	// conditioning is the larger of the condition number and the inflation, and margin the linearised Fisher margin.
	conditioning, margin float64
}

const criterionCount = 3

// countCriteriaMet counts the consecutive criteria met, in order: identifiability, conditioning and the Fisher margin.
func (o remedyOutcome) countCriteriaMet() int {
	switch {
	case !o.identified:
		return 0
	case o.conditioning > maxConditioning:
		return 1
	case !information.IsAboveOne(o.margin):
		return 2
	}
	return criterionCount
}

// evaluateRemedy screens a remedy on the linearization. It confirms a success on the true model if the problem itself needed that.
func (s *checker) evaluateRemedy(remedy Remedy) (o remedyOutcome) {
	next := s.applyRemedy(remedy)
	if next == nil {
		return o
	}
	next, id, err := next.identify()
	if err != nil {
		return o
	}
	if s.precision == nil || s.precision.method == Linear || next.Method == Linear {
		next.Method = Linear
		return next.computeOutcome(id)
	}
	linear := *next
	if linear.Method = Linear; linear.computeOutcome(id).countCriteriaMet() == 0 {
		return o
	}
	next.Brief = true
	return next.computeOutcome(id)
}

func (s *checker) computeOutcome(id *information.Identifiability) (o remedyOutcome) {
	identifiable, err := s.checkIdentifiable(id)
	if err != nil || identifiable.Verdict != WellPosed {
		return o
	}
	hadamard, err := s.checkHadamard(id)
	if err != nil {
		return o
	}
	o = remedyOutcome{true, max(hadamard.Cond, hadamard.Inflation), math.Inf(1)}
	if hadamard.Verdict == Undecided {
		o.conditioning = math.Inf(1)
	}
	if len(s.problem.Random) > 0 {
		if margin, err := s.spectrum.ComputeMargin(s.pool, s.C); err == nil {
			o.margin = margin
		}
	}
	return o
}

// proposal is a remedy with its advice text.
type proposal struct {
	Remedy
	text string
}

// adviseOnDesign evaluates each kind of remedy, smallest change first, and proposes the best variant of each that works.
func (s *checker) adviseOnDesign(r *Result) {
	const maxRows = 20_000
	p, identified, before := s.problem, r.Identifiable.Verdict == WellPosed, len(r.Remedies)
	if !identified {
		failure := strings.Join(r.Identifiable.failures, "; and ")
		if !p.Latent.Traits().Linear {
			failure = "to first order, " + failure
		}
		r.addAdvicef("%s.", capitalize(failure))
	}
	kinds := [][]proposal{s.proposeNoiseChanges(r), s.proposeFamilies(), s.proposeFixedInputs(r)}
	if s.isCostly() {
		kinds = nil
		if redundant := r.Identifiable.identifiability.Redundant; redundant != nil && len(redundant) < len(p.Mean) && !r.Identifiable.precision.isConstrained {
			r.addRemedyf(Remedy{Fix: redundant}, "%s.", s.newFixProposal(redundant).text)
		}
	} else if p.Rows <= maxRows {
		kinds = slices.Concat(s.proposeOutputs(), s.proposeCovariateRanges(), kinds)
	}
	for _, variants := range kinds {
		var best proposal
		var result remedyOutcome
		for _, variant := range variants {
			if o := s.evaluateRemedy(variant.Remedy); o.countCriteriaMet() > result.countCriteriaMet() {
				best, result = variant, o
			}
			if result.countCriteriaMet() == criterionCount {
				break
			}
		}
		if result.identified && (!identified || result.conditioning <= maxConditioning) {
			if len(r.Remedies) > before {
				best.text = "Or " + strings.ToLower(best.text[:1]) + best.text[1:]
			}
			r.addRemedyf(best.Remedy, "%s%s.", best.text, result.formatCaveat(identified))
		}
	}
	if len(r.Remedies) == before && r.Fisher.Margin != 0 {
		r.addAdvicef("Observe another quantity that responds differently to the inputs, or give them a prior with invert's method=\"bayes\".")
	}
}

func (o remedyOutcome) formatCaveat(wasIdentified bool) (text string) {
	if wasIdentified {
		text = ", which brings the conditioning down to " + report.FormatDigits(o.conditioning, 2)
	} else if o.conditioning > maxConditioning {
		text = "; the problem is then identifiable, but still ill-conditioned"
	}
	if !information.IsAboveOne(o.margin) {
		text += "; the noise must then fall too (linearised margin " + report.FormatDigits(o.margin, 2) + ")"
	}
	return text
}

func (s *checker) proposeNoiseChanges(r *Result) []proposal {
	if r.Identifiable.Noise {
		return nil
	}
	return []proposal{
		{Remedy{Repeats: 2}, "Repeat each observation twice while the inputs stay the same (rows with one value in group=), or calibrate the instruments and give the noise as known"},
		{Remedy{KnownNoise: true}, "Calibrate the instruments, and give the noise as known"},
	}
}

// proposeFamilies returns the covariance families with fewer parameters than the problem's.
func (s *checker) proposeFamilies() (options []proposal) {
	p := s.problem
	if corr, _ := p.Law.Corr(); len(p.Random) > 1 && p.Family == dist.Full && corr == nil {
		options = append(options, proposal{Remedy{Family: dist.Diagonal}, `Take the inputs as independent (family="diagonal")`})
	}
	if len(p.Random) > 1 && p.Family != dist.Scale {
		options = append(options, proposal{Remedy{Family: dist.Scale}, `Take the inputs' variances as known up to one factor (family="scale")`})
	}
	return options
}

func (s *checker) newFixProposal(inputs []int) proposal {
	p, value := s.problem, "a known value"
	if len(inputs) > 1 {
		value = "known values"
	}
	names := table.Gather(p.Law.Names(), table.Gather(p.Free, slices.Sorted(slices.Values(inputs))))
	return proposal{Remedy{Fix: inputs}, fmt.Sprintf("Fix %s at %s, measured some other way", report.JoinWords(names, "and"), value)}
}

// proposeFixedInputs fixes the redundant inputs, and then others in order of decreasing relative standard error.
func (s *checker) proposeFixedInputs(r *Result) (options []proposal) {
	const maxExtra = 3
	p, id := s.problem, r.Identifiable
	if p != s.parameterization.Source { // its added elements are not inputs
		return nil
	}
	fixed := id.identifiability.Redundant
	relativeSE := func(j int) float64 { return id.SE[j] / getInputScale(p, j) }
	rest := slices.DeleteFunc(repeatIndices(len(p.Mean), 1), func(j int) bool { return slices.Contains(fixed, j) })
	slices.SortStableFunc(rest, func(a, b int) int { return cmp.Compare(relativeSE(b), relativeSE(a)) })
	var sets [][]int
	for extra := 0; extra < len(rest) && extra <= maxExtra; extra++ {
		if len(fixed)+extra > 0 {
			sets = append(sets, slices.Concat(fixed, rest[:extra]))
		}
		for _, j := range rest[:min(len(rest), maxExtra)] { // fixing any input of a one-dimensional null space suffices
			if extra == 0 && len(fixed) == 1 && id.identifiability.NullSpace[0][j] != 0 {
				sets = append(sets, []int{j})
			}
		}
	}
	for _, inputs := range sets {
		plain := s.newFixProposal(inputs)
		options = append(options, plain)
		for _, family := range s.proposeFamilies() {
			if !id.Covariance {
				options = append(options, proposal{Remedy{Fix: inputs, Family: family.Family}, plain.text + ", and t" + family.text[1:]})
			}
		}
	}
	return options
}

// proposeCovariateRanges returns, for each covariate, remedies that widen its range.
func (s *checker) proposeCovariateRanges() (kinds [][]proposal) {
	const maxCovariates = 8
	p := s.parameterization.Source
	for j, name := range p.Latent.Signature().Covariates[:min(len(p.Covariates), maxCovariates)] {
		var variants []proposal
		values := p.Covariates[j]
		for _, factors := range [][]float64{{0.5, 2}, {0.25, 4}, {0.1, 10}} {
			where := fmt.Sprintf("at %s times its present values", formatPair(factors))
			if slices.Min(values) == slices.Max(values) {
				where = "= " + formatPair(multiplyElements(factors, []float64{cmp.Or(values[0], 1)}))
			}
			variants = append(variants, proposal{Remedy{Vary: name, Factors: factors}, fmt.Sprintf("Vary %s more: add rows with %s %s", name, name, where)})
		}
		kinds = append(kinds, variants)
	}
	return kinds
}

func formatPair(values []float64) string {
	return strings.Replace(report.FormatNumbers(values), ",", " and", 1)
}

// proposeOutputs returns a remedy for each unobserved model output, whose signal sd is addedOutputSignal times the noise sd.
func (s *checker) proposeOutputs() (kinds [][]proposal) {
	const maxOutputs, addedOutputSignal = 8, 5
	p := s.problem
	if traits := p.ObservationModels.Traits(); traits.DependsOnPrediction || traits.DependsOnRow || p.ObservationModels.Correlation != nil {
		return nil
	}
	for _, name := range p.Model.Signature().Outputs {
		if slices.Contains(p.Outputs, name) || len(p.Random) == 0 || len(kinds) == maxOutputs {
			continue
		}
		probe := s.applyRemedy(Remedy{Output: name, OutputSD: 1})
		if probe == nil {
			continue
		}
		signals, _ := probe.computeLinearSignals()
		if signal := signals[len(p.Outputs)]; signal > 0 {
			sd := roundDown(signal / addedOutputSignal)
			kinds = append(kinds, []proposal{{Remedy{Output: name, OutputSD: sd}, fmt.Sprintf("Observe %s too, with noise of sd %s", name, report.FormatNumber(sd))}})
		}
	}
	return kinds
}
