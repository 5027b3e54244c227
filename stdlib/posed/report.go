package posed

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/wellposed/wellposed/stdlib/report"
)

func getTone(verdict string) report.Tone {
	switch verdict {
	case WellPosed:
		return report.Good
	case Undecided, IllConditioned:
		return report.Warning
	}
	return report.Bad
}

// formatMargin formats the margin, with its standard error unless it is exact.
func (f *Finding) formatMargin() string {
	switch {
	case math.IsNaN(f.Margin):
		return "none"
	case f.AtLeast:
		return f.formatBound() + report.FormatDigits(f.Margin, 2)
	case f.SE == 0:
		return report.FormatNumber(f.Margin)
	}
	return fmt.Sprintf("%s (se %s)", report.FormatDigits(f.Margin, 3), report.FormatDigits(f.SE, 1))
}

func (f *Finding) formatBound() string {
	if f.AtLeast {
		return "at least "
	}
	return ""
}

func (f *Finding) describeMethod() string {
	switch {
	case f.Method == Exact:
		return "sampled from the true model"
	case f.checker.problem.Latent.Traits().Linear:
		return "in closed form"
	}
	return "linearised at the mean"
}

func (f *Finding) startReport(sense string) *report.Report {
	return report.New(getTone(f.Verdict), "The problem is %s in the %s sense: margin %s, %s.", f.Verdict, sense, f.formatMargin(), f.describeMethod())
}

func (f *Finding) collectNotes() []string {
	notes := slices.Clip(f.Notes)
	if f.Failed > 0 {
		notes = append(notes, report.FormatCount(f.Failed, "model evaluation")+" failed and were left out.")
	}
	if f.checker.problem.ObservationModels.Traits().IsNonGaussian {
		notes = append(notes, "The noise is not Gaussian, so the margins use the Gaussian noise that has the same Fisher information.")
	}
	return notes
}

func (f *Finding) finishReport(out *report.Report) *report.Report {
	for _, note := range f.collectNotes() {
		out.AddParagraphf("%s", note)
	}
	out.AddParagraphf("%s", f.checker.problem.Summary())
	return out
}

func formatPercent(fraction float64) string {
	if math.IsNaN(fraction) {
		return "none"
	}
	return report.FormatDigits(100*fraction, 3) + "%"
}

// Report gives the verdict, the ratios behind it and the paper's conditions.
func (r *FisherResult) Report() *report.Report {
	out, s := r.startReport("Fisher"), r.checker
	if len(s.problem.Random) == 0 {
		return r.finishReport(out)
	}
	out.AddParagraphf("At worst the observations keep %s of the noise-free information, and they need over %s (the mean %s, the covariance %s).",
		formatPercent(r.Ratio), formatPercent(1/r.C), formatPercent(r.MeanRatio), formatPercent(r.CovRatio))
	if len(r.SNR) == 0 {
		out.AddParagraphf("The first row's Jacobian has rank 0.")
	} else {
		out.AddParagraphf("The first row's Jacobian has rank %d, with signal-to-noise ratios %s.", len(r.SNR), report.FormatNumbers(r.SNR))
	}
	if r.Method == Exact {
		out.AddParagraphf("Noise-free observations keep these fractions of the information in the inputs themselves: %s. Fractions under 0.02 are not tested.", report.FormatNumbers(roundToThousandths(r.Weights)))
	}
	if note := r.describeLinearization(); note != "" {
		out.AddParagraphf("%s", note)
	}
	r.tabulateConditions(out)
	return r.finishReport(out)
}

func roundToThousandths(values []float64) []float64 {
	rounded := slices.Clone(values)
	for i, x := range rounded {
		rounded[i] = math.Round(1000*x) / 1000
	}
	return rounded
}

// describeLinearization states why the linearization was accepted, or the margin that it would have given.
func (r *FisherResult) describeLinearization() string {
	switch s := r.checker; {
	case r.Method == Exact && s.usesSecants:
		return "The model has no derivative at the mean, so linearised figures use secants."
	case r.Method == Exact && r.Verdict != Undecided && s.newLinearFinding(r.LinearMargin).Verdict != r.Verdict:
		return fmt.Sprintf("Linearising at the mean would give the opposite verdict, with margin %s.", report.FormatNumber(r.LinearMargin))
	case r.Method == Exact:
		return fmt.Sprintf("Linearising at the mean would give margin %s.", report.FormatNumber(r.LinearMargin))
	case s.taylor != nil && s.taylor.maxMSE >= negligibleMSE && !r.unresolvable:
		return fmt.Sprintf("The model is close enough to linear for this verdict: its linearisation errs by %s of the signal's sd.", formatPercent(math.Sqrt(s.taylor.maxMSE)))
	}
	return ""
}

func (r *FisherResult) tabulateConditions(out *report.Report) {
	k := r.Conditions
	if !k.Apply {
		out.AddParagraphf("The test of Blazere and Bousquet, (11) to (20), does not apply: it assumes one H whose rank is the number of observations.")
		return
	}
	header := "Blazere and Bousquet"
	if !r.checker.problem.Latent.Traits().Linear {
		header += ", on the linearisation"
	}
	table := out.AddTable(header, "result", "standing")
	for _, c := range []struct {
		name           string
		applies, holds bool
		standing       string
	}{
		{"(11) H H' and Sigma commute", k.Commute, k.Eq11, "necessary"},
		{"(12) white noise", k.White, k.Eq12, "necessary"},
		{"(13) equal signals", k.Equal, k.Eq13, "equivalent"},
		{"(14) condition number", true, k.Eq14, "sufficient"},
		{"(17) all signals", true, k.Eq17, "necessary"},
		{"(18), (22) weakest signal", true, k.Eq18, "sufficient"},
		{"(19), (23) strongest signal", true, k.Eq19, "necessary"},
		{"(20) least variance", true, k.Eq20, "sufficient"},
	} {
		switch {
		case !c.applies:
			table.AddRow(c.name, "does not apply")
		case c.holds:
			table.AddRow(c.name, "holds", c.standing)
		default:
			table.AddRow(c.name, "fails", c.standing)
		}
	}
}

// Report gives the verdict and the fractions of the variance.
func (r *SobolResult) Report() *report.Report {
	out, s := r.startReport("Sobol"), r.checker
	out.AddParagraphf("The inputs cause %s of an observation's variance, and the noise %s.", formatPercent(r.Signal), formatPercent(r.Noise))
	if len(r.ByOutput) > 1 {
		r.tabulateOutputs(out)
	}
	if len(s.linearization.Tangents[0].Observations) > 1 && !math.IsNaN(r.Weakest) {
		out.AddParagraphf("That is an average per observation: the weakest combination of one X's observations has margin %s.", report.FormatNumber(r.Weakest))
	}
	return r.finishReport(out)
}

// maxListed is the largest number of inputs or outputs in a report table.
const maxListed = 20

// tabulateOutputs lists the outputs, or the noisiest if there are many.
func (r *SobolResult) tabulateOutputs(out *report.Report) {
	p, shown := r.checker.problem, repeatIndices(len(r.ByOutput), 1)
	if len(shown) > maxListed {
		slices.SortStableFunc(shown, func(a, b int) int { return cmp.Compare(r.ByOutput[a], r.ByOutput[b]) })
		shown = shown[:maxListed]
		out.AddParagraphf("The %d noisiest of %d outputs:", maxListed, len(r.ByOutput))
	}
	table := out.AddTable("output", "signal sd / noise sd")
	for _, k := range shown {
		cells := []string{p.Outputs[k], report.FormatDigits(r.ByOutput[k], 3)}
		if r.ByOutput[k] <= 1 {
			cells = append(cells, "noise dominates a single observation")
		}
		table.AddRow(cells...)
	}
}

// Report gives the verdict.
func (r *EntropyResult) Report() *report.Report { return r.finishReport(r.startReport("entropy")) }

// Report shows the nearest linear model, its distance and its verdict.
func (r *KLResult) Report() *report.Report {
	if math.IsNaN(r.Margin) {
		return r.finishReport(report.New(report.Warning, "The verdict of the nearest linear model is undecided."))
	}
	out := report.New(getTone(r.Verdict), "The linear model nearest in Kullback-Leibler divergence is %s: Fisher margin %s.", r.Verdict, r.formatBound()+report.FormatNumber(r.Margin))
	r.nearest.Tabulate(out)
	if math.IsNaN(r.Divergence) {
		out.AddParagraphf("Its divergence from the true model could not be sampled.")
	} else {
		out.AddParagraphf("Its divergence from the true model is %s. It matches the outputs' mean and covariance, so H is not a derivative.", r.formatDivergence())
	}
	return r.finishReport(out)
}

func (r *KLResult) formatDivergence() string {
	if r.SE == 0 {
		return report.FormatNumber(r.Divergence)
	}
	return fmt.Sprintf("%s (se %s)", report.FormatDigits(r.Divergence, 2), report.FormatDigits(r.SE, 1))
}

// Report states what can be identified, and how precisely.
func (r *IdentifiableResult) Report() *report.Report {
	out := report.New(getTone(r.Verdict), "The distribution of the inputs is identifiable: the Jacobian has rank %d of %d. %s", r.Rank, len(r.SE), r.describeUniqueness())
	switch {
	case r.failures != nil:
		out.Title = fmt.Sprintf("The problem is not identifiable: the Jacobian has rank %d of %d.", r.Rank, len(r.SE))
		for _, failure := range r.failures {
			out.AddParagraphf("%s.", capitalize(failure))
		}
	case !r.Unique:
		out = report.New(report.Warning, "The distribution of the inputs is identifiable only locally. %s %s", r.describeUniqueness(), r.describeExclusion())
	}
	parameters := r.precision.parameters
	table := out.AddTable("parameter", "value", "se")
	for i, parameter := range parameters[:min(len(parameters), maxListed)] {
		table.AddRow(parameter.Name, report.FormatNumber(parameter.Value), formatSE(r.precision.SE[i]))
	}
	if len(parameters) > maxListed {
		out.AddParagraphf("The fields se and sd_se have all %d inputs.", len(r.SE))
	}
	return r.checker.finishPrecisionReport(out)
}

func formatSE(se float64) string {
	if math.IsNaN(se) {
		return "not computed"
	}
	return report.FormatDigits(se, 3)
}

// listNotes states where the standard errors come from, unless that is a trusted linearization.
func (precision *studyPrecision) listNotes() []string {
	switch {
	case precision.isUntrusted:
		return []string{"The standard errors and the inflation are the linearisation's and may be far off, since the true model was not sampled."}
	case precision.method == Exact:
		return []string{"The standard errors and the inflation are sampled from the true model."}
	}
	return nil
}

func (s *checker) finishPrecisionReport(out *report.Report) *report.Report {
	for _, note := range s.precision.listNotes() {
		out.AddParagraphf("%s", note)
	}
	out.AddParagraphf("%s", s.problem.Summary())
	return out
}

func (r *HadamardResult) formatStatistics() string {
	return fmt.Sprintf("condition number %s, inflation %s", report.FormatDigits(r.Cond, 3), report.FormatDigits(r.Inflation, 3))
}

// Report gives the condition number and the inflation.
func (r *HadamardResult) Report() *report.Report {
	out := report.New(getTone(r.Verdict), "The problem is %s in Hadamard's sense: %s.", r.Verdict, r.formatStatistics())
	out.AddParagraphf("The condition number says how alike the inputs' effects are. The inflation is the worst factor by which a standard error " +
		"exceeds that from seeing the inputs themselves. Neither should exceed 30.")
	return r.checker.finishPrecisionReport(out)
}

func capitalize(sentence string) string { return strings.ToUpper(sentence[:1]) + sentence[1:] }
