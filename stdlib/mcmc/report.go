package mcmc

import (
	"context"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/report"
)

// Headline starts a report on what was sampled, such as "Posterior of a and b". A failure to converge comes first.
func (p *Posterior) Headline(subject string) *report.Report {
	size := fmt.Sprintf("%s of %s", report.FormatCount(p.Chains, "chain"), report.FormatCount(p.Draws.Len()/p.Chains, "draw"))
	r := report.New(report.Good, "%s: %s, converged.", subject, size)
	if !p.Converged {
		r = report.New(report.Bad, "The chains have not converged: %s.", p.Reason)
		r.AddParagraphf("%s: %s. Do not rely on these figures.", subject, size)
	}
	var heavy []string
	for j, isHeavy := range p.HeavyTail {
		if isHeavy {
			heavy = append(heavy, p.Names[j])
		}
	}
	if len(heavy) > maxPlotted {
		heavy = append(heavy[:maxPlotted-1], fmt.Sprintf("%d others", len(heavy)-maxPlotted+1))
	}
	if heavy != nil {
		r.AddParagraphf("The tail of %s is too heavy for a mean and an sd: use the quantiles.", report.JoinWords(heavy, "and"))
	}
	return r
}

// Table returns the estimates and diagnostics as a block for a report. Quantiles come first if any tail is heavy.
func (p *Posterior) Table() *report.Table {
	header, hasHeavyTail := []string{"", "mean", "sd", "2.5%", "97.5%", "mcse", "ess", "rhat"}, slices.Contains(p.HeavyTail, true)
	if hasHeavyTail {
		header = []string{"", "median", "2.5%", "97.5%", "mean", "sd", "mcse", "ess", "rhat"}
	}
	t := &report.Table{Header: header}
	fillRows(t, len(p.Names), func(j int) []string {
		lower, upper := p.Interval.At(j, 0), p.Interval.At(j, 1)
		spread := min(p.SD[j], upper-lower)
		moments := []string{FormatEstimate(p.Mean[j], spread), report.FormatNumber(p.SD[j])}
		interval := []string{FormatEstimate(lower, spread), FormatEstimate(upper, spread)}
		diagnostics := []string{report.FormatDigits(p.MCSE[j], 2), fmt.Sprintf("%.0f", p.ESS[j]), fmt.Sprintf("%.3f", p.RHat[j])}
		if !(p.RHat[j] < 10) {
			diagnostics[2] = report.FormatNumber(p.RHat[j])
		}
		if !hasHeavyTail {
			return slices.Concat([]string{p.Names[j]}, moments, interval, diagnostics)
		}
		if p.HeavyTail[j] {
			moments, diagnostics[0] = []string{"-", "-"}, "-"
		}
		return slices.Concat([]string{p.Names[j], FormatEstimate(p.Median[j], spread)}, interval, moments, diagnostics)
	})
	return t
}

// FormatEstimate formats x with enough digits to show a change of a tenth of sd, and at least four.
func FormatEstimate(x, sd float64) string {
	if ratio := math.Abs(x) / sd; num.IsFinite(ratio) && ratio > 100 {
		return report.FormatDigits(x, min(17, int(math.Log10(ratio))+3))
	}
	return report.FormatNumber(x)
}

// fillRows adds n rows to a table, cutting the middle out of a long one.
func fillRows(t *report.Table, n int, row func(j int) []string) {
	const head, tail = 20, 5
	for j := 0; j < n; j++ {
		if j == head && n > head+tail+1 {
			t.AddRow("...")
			j = n - tail
		}
		t.AddRow(row(j)...)
	}
}

// Report gives the headline and the table.
func (p *Posterior) Report() *report.Report {
	r := p.Headline("Posterior")
	r.Add(p.Table())
	return r
}

// maxPlotted is the number of quantities that get figures of their own.
const maxPlotted = 6

// Figures draws a histogram and a trace of each quantity. Of many, it draws every interval, then the worst mixed.
func (p *Posterior) Figures(context.Context) ([]report.Figure, error) {
	var figures []report.Figure
	shown := make([]int, len(p.Names))
	for j := range shown {
		shown[j] = j
	}
	if len(shown) > maxPlotted {
		figures = append(figures, p.plotIntervals())
		slices.SortStableFunc(shown, func(a, b int) int { return int(p.ESS[a]) - int(p.ESS[b]) })
		shown = shown[:2]
	}
	columns := p.Columns()
	for _, j := range shown {
		figures = append(figures, plotHistogram(p.Names[j], columns[j], p.Mean[j]), p.plotTrace(p.Names[j], columns[j]))
	}
	return figures, nil
}

func plotHistogram(name string, draws []float64, mean float64) report.Figure {
	return report.Figure{
		Title: "Posterior of " + name, XLabel: name, YLabel: "density",
		Series: []report.Series{{Style: report.Histogram, X: draws}, {Name: "mean", Style: report.VerticalLine, X: []float64{mean}}},
	}
}

func (p *Posterior) plotIntervals() report.Figure {
	at := num.Arange(len(p.Names))
	return report.Figure{
		Title: fmt.Sprintf("Posterior of %s to %s", p.Names[0], p.Names[len(at)-1]), XLabel: "position", YLabel: "value",
		Series: []report.Series{
			{Name: "95% interval", Style: report.Band, X: at, Low: mat.Col(nil, 0, p.Interval), High: mat.Col(nil, 1, p.Interval)},
			{Name: "mean", X: at, Y: p.Mean},
		},
	}
}

func (p *Posterior) plotTrace(name string, draws []float64) report.Figure {
	const maxPoints, maxLines = 500, 8
	length := len(draws) / p.Chains
	figure := report.Figure{Title: "Trace of " + name, XLabel: "draw", YLabel: name}
	for c := range min(p.Chains, maxLines) {
		line := report.Series{Name: fmt.Sprintf("chain %d", c)}
		for i := 0; i < length; i += (length + maxPoints - 1) / maxPoints {
			line.X, line.Y = append(line.X, float64(i)), append(line.Y, draws[c*length+i])
		}
		figure.Series = append(figure.Series, line)
	}
	return figure
}

func buildMomentTable(names []string, mean, sd []float64) *report.Table {
	t := &report.Table{Header: []string{"", "mean", "sd"}}
	fillRows(t, len(names), func(j int) []string {
		return []string{names[j], FormatEstimate(mean[j], sd[j]), report.FormatNumber(sd[j])}
	})
	return t
}
