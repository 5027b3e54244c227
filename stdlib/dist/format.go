package dist

import (
	"context"
	"fmt"
	"math"
	"strings"

	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/report"
)

// maxDisplayed is the maximum number of variables or components that are formatted, tabulated or plotted.
const maxDisplayed = 24

// String formats the distribution on one line, in approximately the script syntax.
func (l *Law) String() string {
	if l.Dim() == 1 && l.names == nil {
		return l.marginals[0].String()
	}
	var arguments []string
	for j, name := range l.Labels()[:min(l.Dim(), maxDisplayed)] {
		arguments = append(arguments, name+"="+l.marginals[j].String())
	}
	if l.Dim() > maxDisplayed {
		arguments = append(arguments, fmt.Sprintf("%d more", l.Dim()-maxDisplayed))
	}
	if l.corr != nil {
		arguments = append(arguments, "corr="+l.formatCorrelations())
	}
	return "joint(" + strings.Join(arguments, ", ") + ")"
}

func (l *Law) formatCorrelations() string {
	if l.Dim() > 6 {
		return fmt.Sprintf("a %d x %d matrix", l.Dim(), l.Dim())
	}
	corr, rows := num.AsDense(l.corr), make([]string, l.Dim())
	for i := range rows {
		rows[i] = "[" + report.FormatNumbers(corr.RawRowView(i)) + "]"
	}
	return "[" + strings.Join(rows, ", ") + "]"
}

// Report formats a univariate distribution as its constructor call, and a multivariate one as a table.
func (l *Law) Report() *report.Report {
	if l.Dim() == 1 && l.names == nil {
		return report.New(report.Neutral, "%v", l)
	}
	r := report.New(report.Neutral, "A distribution of %s, in the %s family.", report.FormatCount(l.Dim(), "variable"), l.family)
	t := r.AddTable("variable", "mean", "sd", "distribution")
	for j, name := range l.Labels()[:min(l.Dim(), maxDisplayed)] {
		t.AddRow(name, report.FormatNumber(l.marginals[j].Mean()), report.FormatNumber(computeSD(l.marginals[j])), l.marginals[j].String())
	}
	if l.Dim() > maxDisplayed {
		r.AddParagraphf("There are %d more.", l.Dim()-maxDisplayed)
	}
	switch {
	case l.corr == nil:
	case l.IsGaussian():
		r.AddParagraphf("Correlations: %s.", l.formatCorrelations())
	default:
		r.AddParagraphf("Correlations of the Gaussian copula: %s.", l.formatCorrelations())
	}
	return r
}

// Figures plots the density of each random variable.
func (l *Law) Figures(ctx context.Context) ([]report.Figure, error) {
	var figures []report.Figure
	random, labels := l.Random(), l.Labels()
	if len(random) == 0 {
		return nil, fmt.Errorf("%v is constant, so it has no density to plot", l)
	}
	for _, j := range random[:min(len(random), maxDisplayed)] {
		figures = append(figures, report.Figure{
			Title: l.marginals[j].String(), XLabel: labels[j], YLabel: "density", Series: []report.Series{tabulateDensity(l.marginals[j])},
		})
	}
	return figures, ctx.Err()
}

// tabulateDensity evaluates the density of m on a uniform grid between its 0.05% and 99.95% quantiles.
func tabulateDensity(m Marginal) (curve report.Series) {
	const intervalCount = 400
	// The range extends at most two widths beyond the central 90% interval, so that a heavy tail does not dominate the plot.
	margin := 2 * (m.Quantile(0.95) - m.Quantile(0.05))
	lo, hi := max(m.Quantile(0.0005), m.Quantile(0.05)-margin), min(m.UpperQuantile(0.0005), m.Quantile(0.95)+margin)
	for i := range intervalCount + 1 {
		x := lo + (hi-lo)*float64(i)/intervalCount
		if y := math.Exp(m.LogPDF(x)); num.IsFinite(y) {
			curve.X, curve.Y = append(curve.X, x), append(curve.Y, y)
		}
	}
	return curve
}
