package regress

import (
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/report"
	"github.com/wellposed/wellposed/stdlib/table"
)

// addColumnTable adds a table of the columns that are not nil, which elides the middle rows if it is long.
func addColumnTable(r *report.Report, columns []namedColumn) {
	var kept []table.Column
	for i, c := range columns {
		for slices.ContainsFunc(columns[i+1:], func(later namedColumn) bool { return later.name == c.name }) {
			c.name += "'"
		}
		if c.values != nil {
			kept = append(kept, table.Column{Name: c.name, Numbers: c.values})
		}
	}
	if t, err := table.New(kept...); err == nil {
		r.Add(t.Report().Blocks...)
	}
}

// computeInterval returns the 95% interval around each mean.
func (p *Prediction) computeInterval(mean, sd []float64) (low, high []float64) {
	quantile := dist.StudentQuantile975(float64(p.Freedom))
	return floats.AddScaledTo(make([]float64, len(mean)), mean, -quantile, sd), floats.AddScaledTo(make([]float64, len(mean)), mean, quantile, sd)
}

// BuildBandSeries returns the mean and its 95% bands as series along x, which has a value for each point.
func (p *Prediction) BuildBandSeries(x []float64) (series []report.Series) {
	x, order := slices.Clone(x), make([]int, len(x))
	floats.Argsort(x, order)
	mean := table.Gather(p.Mean, order)
	for _, band := range []namedColumn{{"95% of observations", p.ObservedSD}, {"95% for the mean", p.SD}} {
		if band.values != nil {
			low, high := p.computeInterval(mean, table.Gather(band.values, order))
			series = append(series, report.Series{Name: band.name, Style: report.Band, X: x, Low: low, High: high})
		}
	}
	return append(series, report.Series{Name: "mean", Style: report.Line, X: x, Y: mean})
}

// buildGrid returns evenly spaced points across the range of one variable.
func buildGrid(x []float64) model.Block {
	return model.Block{floats.Span(make([]float64, 201), slices.Min(x), slices.Max(x))}
}

// newCurveFigure draws observations over a prediction along one variable.
func newCurveFigure(title string, curve *Prediction, x, y []float64) report.Figure {
	observations := report.Series{Name: "observations", Style: report.Points, X: x, Y: y}
	return report.Figure{Title: title, XLabel: curve.Variables[0], YLabel: curve.Output, Series: append(curve.BuildBandSeries(curve.At[0]), observations)}
}

// NewAgreementFigure draws the predictions against the observations, with the identity line.
func NewAgreementFigure(title, output string, observations, predicted []float64) report.Figure {
	endpoints := []float64{slices.Min(observations), slices.Max(observations)}
	return report.Figure{Title: title, XLabel: output, YLabel: "predicted " + output, Series: []report.Series{
		{Style: report.Line, X: endpoints, Y: endpoints},
		{Style: report.Points, X: observations, Y: predicted},
	}}
}

func newResidualFigure(output, xLabel string, x, residuals []float64) report.Figure {
	return report.Figure{Title: "Residuals of " + output, XLabel: xLabel, YLabel: "observed - fitted", Series: []report.Series{
		{Style: report.Points, X: x, Y: residuals},
		{Style: report.HorizontalLine, Y: []float64{0}},
	}}
}
