package sensitivity

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/linalg"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/report"
	"github.com/wellposed/wellposed/stdlib/table"
)

const (
	maxReportRows    = 20
	maxReportOutputs = 6
	// negligibleIndex is a fraction of the variance that rounding error alone can produce.
	negligibleIndex = 1e-20
)

// Report tabulates the outputs.
func (r *Propagation) Report() *report.Report {
	kind := map[string]string{"mc": "random samples", "posterior": "posterior draws"}[r.Method]
	summary := report.New(report.Neutral, "Outputs of %s, from %d %s.", r.name, r.sampleCount, cmp.Or(kind, "scrambled Sobol' points"))
	if r.warning != "" {
		summary = report.New(report.Bad, "%s %s", r.warning, summary.Title)
	}
	header := []string{"output", "mean", "se", "sd"}
	levels := min(len(r.Levels), 9)
	for _, level := range r.Levels[:levels] {
		header = append(header, report.FormatDigits(100*level, 10)+"%")
	}
	t, shown := summary.AddTable(header...), r.Outputs[:min(len(r.Outputs), maxReportRows)]
	for k, name := range shown {
		row := []string{name, formatRelativeToSD(r.Mean[k], r.SD[k]), report.FormatDigits(r.SE[k], 2), report.FormatNumber(r.SD[k])}
		for _, x := range r.Quantiles.RawRowView(k)[:levels] {
			row = append(row, formatRelativeToSD(x, r.SD[k]))
		}
		t.AddRow(row...)
	}
	addOmittedNote(summary, len(r.Outputs)-len(shown), "output")
	addOmittedNote(summary, len(r.Levels)-levels, "quantile")
	r.addProbabilities(summary)
	if r.estimateNote != "" {
		summary.AddParagraphf("%s", r.estimateNote)
	}
	if r.QuantileDraws < r.sampleCount-r.Failed {
		summary.AddParagraphf("The quantiles use the first %d samples; request levels with quantiles= to use them all.", r.QuantileDraws)
	}
	if slices.ContainsFunc(r.Levels, func(p float64) bool { return min(p, 1-p)*float64(r.QuantileDraws) < 5 }) {
		summary.AddParagraphf("Fewer than 5 samples lie beyond the outermost quantile, so it is imprecise; raise n.")
	}
	addHeavyTailWarning(summary, r.Outputs, r.HeavyTail)
	addModelErrorNote(summary, r.ModelError, r.SD)
	if r.Probability != nil && r.Runs == r.sampleCount {
		addFailureNote(summary, r.Failed, r.Runs, r.failure, "They are excluded, except from the probability's interval, which counts them both ways.")
	} else {
		addFailureNote(summary, r.Failed, r.Runs, r.failure, "They are excluded.")
	}
	return summary
}

func (r *Propagation) addProbabilities(summary *report.Report) {
	for k, probability := range r.Probability[:min(len(r.Probability), maxReportRows)] {
		e := newEvent(r.Above, r.Below, k)
		if e.isImpossible() {
			continue
		}
		summary.AddParagraphf("P(%s) = %s, with 95%% interval %s to %s.", e.describe(r.Outputs[k]), report.FormatNumber(probability),
			report.FormatDigits(r.ProbabilityCI.At(k, 0), 3), report.FormatDigits(r.ProbabilityCI.At(k, 1), 3))
		if r.DesignPoint != nil {
			summary.AddParagraphf("Its reliability index is %s, at %s = %s.", report.FormatNumber(r.ReliabilityIndex[k]),
				report.JoinWords(r.argumentNames, "and"), report.FormatNumbers(r.DesignPoint.RawRowView(k)))
		}
	}
	if name, isRare := map[Method]string{Subset: "subset simulation", FORM: "FORM, corrected by importance sampling"}[Method(r.Method)]; isRare {
		summary.AddParagraphf("Probabilities are from %s, with %d evaluations in all.", name, r.Runs)
	}
}

// formatRelativeToSD formats x with enough digits to resolve sd/100.
func formatRelativeToSD(x, sd float64) string {
	if !(math.Abs(x) > sd && sd > 0) {
		return report.FormatNumber(x)
	}
	return report.FormatDigits(x, min(max(4, 3+int(math.Log10(math.Abs(x))-math.Log10(sd)+0.5)), 16))
}

func addOmittedNote(summary *report.Report, n int, noun string) {
	if n > 0 {
		summary.AddParagraphf("The fields hold %s.", report.FormatCount(n, "more "+noun))
	}
}

func addHeavyTailWarning(summary *report.Report, outputs []string, heavy []bool) {
	var names []string
	for k, name := range outputs {
		if heavy[k] {
			names = append(names, name)
		}
	}
	if names != nil {
		summary.Tone = max(summary.Tone, report.Warning)
		summary.AddParagraphf("Heavy tail in %s: a few samples dominate the variance, which may be infinite, so the errors "+
			"derived from it are probably too small. Raise n, or analyze the logarithm.", report.JoinWords(names, "and"))
	}
}

func addModelErrorNote(summary *report.Report, errorSD, sd []float64) {
	if errorSD == nil {
		return
	}
	size, isLarge := report.FormatNumbers(errorSD), false
	for k := range errorSD {
		isLarge = isLarge || errorSD[k] > sd[k]/10 && sd[k] > 0
	}
	if len(errorSD) > maxReportRows { // a series is judged as a whole, since parts of it may hardly vary
		size, isLarge = "up to "+report.FormatNumber(slices.Max(errorSD)), linalg.Norm(errorSD) > linalg.Norm(sd)/10
	}
	advice := ""
	if isLarge {
		summary.Tone = max(summary.Tone, report.Warning)
		advice = " It is over a tenth of an output's sd, so give the emulator more runs, around these inputs and covariates."
	}
	summary.AddParagraphf("The emulator's error has sd %s, and the intervals include it.%s", size, advice)
}

func addFailureNote(summary *report.Report, failed, evaluations int, first *model.Failure, treatment string) {
	if failed > 0 {
		summary.AddParagraphf("%d of %d evaluations failed; for instance, %v. %s", failed, evaluations, first, treatment)
	}
}

// Figures draws a histogram of each output, or bands along the axis of a series.
func (r *Propagation) Figures(ctx context.Context) ([]report.Figure, error) {
	if r.axis != nil {
		return r.drawBands(), ctx.Err()
	}
	var figures []report.Figure
	for k, name := range r.Outputs[:min(len(r.Outputs), maxReportRows)] {
		series := []report.Series{{Style: report.Histogram, X: r.stored[k]}}
		for _, thresholds := range [][]float64{r.Above, r.Below} {
			if thresholds != nil && !math.IsInf(thresholds[k], 0) {
				series = append(series, report.Series{Name: "threshold", Style: report.VerticalLine, Tone: report.Bad, X: thresholds[k : k+1]})
			}
		}
		figures = append(figures, report.Figure{Title: fmt.Sprintf("%s, from %d samples", name, len(r.stored[k])), XLabel: name, Series: series})
	}
	return figures, ctx.Err()
}

// indexColumn is one kind of index: first-order, total or Shapley.
type indexColumn struct {
	name      string
	estimates []float64
	intervals *mat.Dense
}

// listColumns returns the kinds of index that were estimated. Inputs are ranked by the last.
func (x *Indices) listColumns() []indexColumn {
	all := []indexColumn{{"first", x.First, x.FirstCI}, {"total", x.Total, x.TotalCI}}
	if x.Shapley != nil {
		all = append(all, indexColumn{"Shapley", x.Shapley, x.ShapleyCI})
	}
	return all
}

// rankInputs returns the random inputs in decreasing order of importance.
func (r *Result) rankInputs(x *Indices) []int {
	columns, order := x.listColumns(), slices.Clone(r.random)
	importance := columns[len(columns)-1].estimates
	slices.SortStableFunc(order, func(i, j int) int { return cmp.Compare(importance[j], importance[i]) })
	return order
}

// formatIndexCells formats an index and its interval. An index whose interval includes zero is shown as ~0.
func formatIndexCells(estimate float64, interval []float64) []string {
	switch low, high := interval[0], interval[1]; {
	case high <= negligibleIndex && low >= -negligibleIndex:
		return []string{"0", ""}
	case low <= negligibleIndex:
		return []string{"~0", "up to " + formatFraction(max(high, -low))}
	default:
		return []string{formatFraction(estimate), formatFraction(low) + " to " + formatFraction(high)}
	}
}

func formatFraction(x float64) string {
	if x < 0.001 {
		return fmt.Sprintf("%.1e", x)
	}
	return fmt.Sprintf("%.4f", x)
}

// Report ranks the inputs for each output.
func (r *Result) Report() *report.Report {
	summary := report.New(report.Neutral, "Sensitivity of %s: fractions of the variance, from %d evaluations (n = %d).", r.name, r.Runs, r.N)
	if !r.Converged {
		summary = report.New(report.Bad, "Not converged: an interval is still %s wide, and %v. %s", report.FormatDigits(r.maxWidth, 2), r.stopReason, summary.Title)
	}
	for k, name := range r.Outputs[:min(len(r.Outputs), maxReportOutputs)] {
		switch {
		case r.Constant[k]:
			summary.AddParagraphf("%s is constant, at %s: in these evaluations it has no variance to explain.", name, report.FormatDigits(r.Mean[k], 7))
		case r.noIndices[k]:
			summary.Tone = max(summary.Tone, report.Warning)
			summary.AddParagraphf("%s differs from %s too rarely for its indices to be estimated; raise n.", name, report.FormatDigits(r.Mean[k], 7))
		default:
			summary.Add(r.buildSection(r.Each[k], fmt.Sprintf("%s has mean %s and sd %s", name, formatRelativeToSD(r.Mean[k], r.SD[k]), report.FormatNumber(r.SD[k]))))
		}
	}
	addOmittedNote(summary, len(r.Outputs)-maxReportOutputs, "output")
	varying := slices.Index(r.noIndices, false)
	if varying < 0 {
		return summary
	}
	if slices.Contains(r.noIndices[varying+1:], false) {
		summary.Add(r.buildSection(&r.Indices, "The outputs together, weighted by their variances in their own units"))
	}
	if r.correlated {
		summary.AddParagraphf("The inputs are correlated, so rank them by their Shapley effects, which sum to 1. " +
			"first includes an input's information about the others, and total excludes it. ~0 is indistinguishable from zero.")
	} else {
		summary.AddParagraphf("first is an input's effect alone, and total includes its interactions. ~0 is indistinguishable from zero.")
	}
	addHeavyTailWarning(summary, r.Outputs, r.HeavyTail)
	addModelErrorNote(summary, r.ModelError, r.SD)
	addFailureNote(summary, r.Failed, r.Runs, r.failure,
		"Their base samples are excluded, so the indices describe the region where the model succeeds, and only approximately unless that is a box.")
	if r.Surrogate != nil {
		section := r.Surrogate.Report()
		if summary.Add(section); section.Tone == report.Warning {
			summary.Tone = max(summary.Tone, report.Warning)
		}
	}
	return summary
}

func (r *Result) buildSection(x *Indices, heading string) *report.Report {
	order, columns := r.rankInputs(x), x.listColumns()
	rankingIntervals, verdict := columns[len(columns)-1].intervals, "%s matters most"
	if len(order) > 1 && rankingIntervals.At(order[0], 0) <= rankingIntervals.At(order[1], 1) {
		verdict = "%s comes first, but within the error of the next"
	}
	section, header := report.New(report.Neutral, "%s; "+verdict+".", heading, r.Inputs[order[0]]), []string{"input"}
	for _, c := range columns {
		header = append(header, c.name, "95% interval")
	}
	t := section.AddTable(header...)
	for _, j := range order[:min(len(order), maxReportRows)] {
		row := []string{r.Inputs[j]}
		for _, c := range columns {
			row = append(row, formatIndexCells(c.estimates[j], c.intervals.RawRowView(j))...)
		}
		t.AddRow(row...)
	}
	addOmittedNote(section, len(order)-maxReportRows, "input")
	if x.SecondCI != nil {
		r.addPairTable(section, x)
	}
	return section
}

func (r *Result) addPairTable(section *report.Report, x *Indices) {
	var pairs [][2]int
	n := len(r.Inputs)
	for j := range n {
		for l := j + 1; l < n; l++ {
			if x.SecondCI.At(pairIndex(n, j, l), 0) > 1e-12 {
				pairs = append(pairs, [2]int{j, l})
			}
		}
	}
	if pairs == nil {
		section.AddParagraphf("No pair's interaction is distinguishable from zero.")
		return
	}
	slices.SortStableFunc(pairs, func(a, b [2]int) int { return cmp.Compare(x.Second.At(b[0], b[1]), x.Second.At(a[0], a[1])) })
	t := section.AddTable("pair", "second", "95% interval")
	for _, pair := range pairs[:min(len(pairs), maxReportRows)] {
		j, l := pair[0], pair[1]
		t.AddRow(append([]string{r.Inputs[j] + " and " + r.Inputs[l]}, formatIndexCells(x.Second.At(j, l), x.SecondCI.RawRowView(pairIndex(n, j, l)))...)...)
	}
	addOmittedNote(section, len(pairs)-maxReportRows, "pair")
	if len(pairs) < n*(n-1)/2 {
		section.AddParagraphf("No other pair's interaction is distinguishable from zero.")
	}
}

// Figures draws the indices of each output as bars with their intervals, the most important input first.
// Those of a series are curves along its axis.
func (r *Result) Figures(ctx context.Context) ([]report.Figure, error) {
	if r.axis != nil && slices.Contains(r.noIndices, false) {
		return r.drawIndicesAlongAxis(), ctx.Err()
	}
	var figures []report.Figure
	for k, x := range r.Each {
		if r.noIndices[k] || len(figures) == maxReportRows {
			continue
		}
		order := r.rankInputs(x)[:min(len(r.random), maxReportRows)]
		figure := report.Figure{Title: "Sensitivity of " + r.Outputs[k], YLabel: "fraction of the variance", Categories: table.Gather(r.Inputs, order)}
		for _, c := range x.listColumns() {
			bars := report.Series{Name: c.name, Style: report.Bars}
			for position, j := range order {
				bars.X, bars.Y = append(bars.X, float64(position)), append(bars.Y, c.estimates[j])
				bars.Low, bars.High = append(bars.Low, c.intervals.At(j, 0)), append(bars.High, c.intervals.At(j, 1))
			}
			figure.Series = append(figure.Series, bars)
		}
		figures = append(figures, figure)
	}
	if figures == nil {
		return nil, errors.New("every output is constant or almost constant, so there are no indices to plot")
	}
	return figures, ctx.Err()
}
