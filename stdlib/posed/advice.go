package posed

import (
	"fmt"

	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/problem"
	"github.com/wellposed/wellposed/stdlib/report"
	"github.com/wellposed/wellposed/stdlib/table"
)

func (r *Result) addAdvicef(format string, args ...any) {
	r.Advice = append(r.Advice, fmt.Sprintf(format, args...))
}

func (r *Result) addRemedyf(remedy Remedy, format string, args ...any) {
	r.Remedies = append(r.Remedies, remedy)
	r.addAdvicef(format, args...)
}

// buildAdvice fills r.Advice and r.Remedies from the findings in r.
func (s *checker) buildAdvice(r *Result) error {
	r.Advice = []string{}
	switch fisher := r.Fisher; {
	case len(s.Vanished) > 0:
		r.addAdvicef("Declare %s as unknown(start), an input without variability: the observations show no variance in it beyond the noise.", report.JoinWords(s.Vanished, "and"))
	case fisher.emulatorLimited, fisher.Verdict != IllPosed && r.Hadamard.emulatorLimited:
		r.addAdvicef(refineEmulatorAdvice)
	case fisher.Verdict == WellPosed, len(s.problem.Random) == 0:
	case fisher.unresolvable && s.canResolveC() && s.countScores() <= maxScores:
		r.addAdvicef("Build a fast surrogate with emulate(g, X, runs=) and check that: the verdict needs more evaluations than this model's budget allows.")
	case fisher.unresolvable && !s.canResolveC():
		r.addAdvicef("Use a c nearer 4, or method=\"linear\".")
	case fisher.unresolvable:
		r.addAdvicef("Fix the inputs that matter least, which sensitivity finds, or keep fewer outputs: the problem is too large to sample.")
	case !(fisher.Margin > 0) && fisher.Verdict == Undecided:
		r.addAdvicef("Run simulate_recovery, to see whether invert recovers the distribution.")
	case fisher.Margin == 0:
		r.addAdvicef("Observe another quantity, or at other conditions: these outputs say nothing of how %s varies, however small the noise.", s.formatInputNames(s.parameterization.Source.Random))
	default:
		s.adviseOnNoise(r)
	}
	if r.Identifiable.Verdict != WellPosed || r.Hadamard.Verdict == IllPosed && (r.Verdict != IllPosed || r.Hadamard.Cond > maxConditioning) {
		s.adviseOnDesign(r)
	}
	s.adviseOnPrecision(r)
	if r.Identifiable.failures == nil && len(r.Identifiable.others) > 0 {
		r.addAdvicef("%s", r.Identifiable.describeExclusion())
	}
	return s.ctx.Err()
}

// formatInputNames joins the user's names of elements of u.
func (s *checker) formatInputNames(inputs []int) string {
	p := s.parameterization.Source
	return report.JoinWords(table.Gather(p.Law.Names(), table.Gather(p.Free, inputs)), "and")
}

// applyRemedy returns a verdict-only checker for the problem with remedy applied, or nil if that problem is invalid.
func (s *checker) applyRemedy(remedy Remedy) *checker {
	p, err := remedy.Apply(s.ctx, s.parameterization.Source)
	if err != nil {
		return nil
	}
	next, err := newChecker(s.ctx, p, s.Options)
	if err != nil {
		return nil
	}
	next.verdictOnly = true
	return next
}

// adviseOnPrecision proposes the number of units that makes every parameter estimable, if that is finite.
func (s *checker) adviseOnPrecision(r *Result) {
	if !r.Estimable && num.IsFinite(r.RequiredUnits) {
		r.addAdvicef("Use %s like these, not %s, for a standard error within %s on every parameter.",
			formatUnitCount(s.problem, r.RequiredUnits), report.FormatNumber(s.countUnits()), formatPercent(s.Precision))
	}
}

func formatUnitCount(p *problem.Problem, count float64) string {
	const maxExactCount = 1e6
	if count > maxExactCount {
		return "about " + report.FormatDigits(count, 2) + " " + getUnitNoun(p) + "s"
	}
	return report.FormatCount(int(count), getUnitNoun(p))
}

func getUnitNoun(p *problem.Problem) string {
	if p.Group != "" {
		return "group"
	}
	return "row"
}
