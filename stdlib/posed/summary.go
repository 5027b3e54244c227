package posed

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/wellposed/wellposed/stdlib/problem"
	"github.com/wellposed/wellposed/stdlib/report"
)

// Report gives the headline, then the expected precision, each finding, the outputs, any remarks and the advice.
func (r *Result) Report() *report.Report {
	p := r.checker.problem
	out := report.New(getTone(r.Verdict), "%s", r.formatHeadline())
	r.tabulateParameters(out)
	table := out.AddTable("finding", "verdict", "method", "figures")
	if len(p.Random) > 0 || len(r.checker.Vanished) > 0 {
		table.AddRow("signal against noise (Fisher)", r.Fisher.Verdict, r.Fisher.Method, "margin "+r.Fisher.formatMargin())
	}
	table.AddRow("identifiability", selectByVerdict(r.Identifiable.Verdict, "identifiable", NotIdentifiable), Linear, fmt.Sprintf("rank %d of %d", r.Identifiable.Rank, len(r.Identifiable.SE)))
	table.AddRow("conditioning (Hadamard)", r.Hadamard.formatVerdict(), r.Hadamard.Method, r.Hadamard.formatStatistics())
	if len(p.Random) > 0 {
		table.AddRow("variance per observation (Sobol)", r.Sobol.Verdict, r.Sobol.Method, "margin "+r.Sobol.formatMargin())
		if r.Entropy.Degenerate {
			table.AddRow("entropy", "does not apply", "", "margin 0: the signal has no density")
		} else {
			table.AddRow("entropy", r.Entropy.Verdict, r.Entropy.Method, "margin "+r.Entropy.formatMargin())
		}
		if kl := r.KL; !math.IsNaN(kl.Margin) {
			figures := "margin " + kl.formatBound() + report.FormatDigits(kl.Margin, 3)
			if !math.IsNaN(kl.Divergence) {
				figures += ", divergence " + kl.formatDivergence()
			}
			table.AddRow("nearest linear model (KL)", kl.Verdict, kl.Method, figures)
		}
		r.Sobol.tabulateOutputs(out)
	}
	out.Add(report.List{Heading: "Notes", Items: r.collectNotes()}, report.List{Heading: "Advice", Items: r.Advice})
	out.AddParagraphf("Assumed: %s", p.Summary())
	return out
}

// tabulateParameters lists the parameters, or the least precise if there are many.
func (r *Result) tabulateParameters(out *report.Report) {
	precision, shown := r.Identifiable.precision, repeatIndices(len(r.relativeSE), 1)
	if len(shown) == 0 {
		return
	}
	if len(shown) > maxListed {
		slices.SortStableFunc(shown, func(a, b int) int { return cmp.Compare(r.relativeSE[b], r.relativeSE[a]) })
		shown = shown[:maxListed]
		out.AddParagraphf("The %d least precise of %d parameters:", maxListed, len(r.relativeSE))
	}
	table := out.AddTable("parameter", "value", "se", "relative se", "shrinkage")
	for _, i := range shown {
		parameter := precision.parameters[i]
		cells := []string{parameter.Name, report.FormatNumber(parameter.Value), formatSE(precision.SE[i]), formatWholePercent(r.relativeSE[i])}
		if parameter.Kind == problem.SDParameter {
			cells = append(cells, formatWholePercent(r.Shrinkage[slices.Index(r.checker.problem.Random, parameter.Input)]))
		}
		table.AddRow(cells...)
	}
}

func (r *HadamardResult) formatVerdict() string {
	if r.Verdict == Undecided {
		return Undecided
	}
	return selectByVerdict(r.Verdict, "stable", IllConditioned)
}

func selectByVerdict(verdict, good, bad string) string {
	if verdict == WellPosed {
		return good
	}
	return bad
}

// collectNotes returns the findings' notes, and explains each secondary finding that disagrees with the Fisher verdict.
func (r *Result) collectNotes() []string {
	fisher := r.Fisher
	notes := slices.Concat(fisher.collectNotes(), r.Identifiable.precision.listNotes())
	if len(r.checker.problem.Random) == 0 {
		return notes
	}
	if note := fisher.describeLinearization(); note != "" {
		notes = append(notes, note)
	}
	disagrees := func(f *Finding) bool {
		return f.Verdict != Undecided && fisher.Verdict != Undecided && f.Verdict != fisher.Verdict
	}
	if disagrees(&r.Sobol.Finding) {
		notes = append(notes, selectByVerdict(fisher.Verdict,
			"Sobol disagrees because it judges the average single observation; Fisher, which decides, combines the observations and weighs them by what they say.",
			"Sobol disagrees because it averages the variance; Fisher, which decides, looks at the part of the distribution that is seen worst."))
	}
	if disagrees(&r.Entropy.Finding) && !r.Entropy.Degenerate {
		notes = append(notes, selectByVerdict(fisher.Verdict,
			"Entropy disagrees because skewed outputs and weak observations lower it, even where they still inform on the distribution.",
			"Entropy disagrees because it is an average, in which a strong signal makes up for a weak one."))
	}
	if disagrees(&r.KL.Finding) {
		notes = append(notes, "The nearest linear model disagrees because it shares only the outputs' mean and covariance with the true one.")
	}
	beside := r.Sobol.collectNotes()
	if !r.Entropy.Degenerate {
		beside = slices.Concat(r.Entropy.Notes, beside)
	}
	for _, note := range beside {
		if !slices.Contains(notes, note) {
			notes = append(notes, note)
		}
	}
	return notes
}
