package invert

import (
	"context"
	"errors"
	"math"
	"slices"
	"strconv"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/problem"
	"github.com/wellposed/wellposed/stdlib/report"
)

const (
	// maxFigures limits the outputs, and the inputs, that get their own figures; maxFigurePoints the points in each.
	maxFigures      = 4
	maxFigurePoints = 2000
	// maxAxisLabels is the largest number of groups that are labeled on an axis.
	maxAxisLabels = 30
)

// Figures returns the posteriors and traces after Bayes, then the observations against the fit, the residuals, each
// group's estimate, the diagnostics, and after Bayes the pairs of parameters with their prior.
func (r *Result) Figures(ctx context.Context) ([]report.Figure, error) {
	if r.Fitted == nil {
		return nil, errors.New("the fit stopped early, so it has no fitted values to plot")
	}
	var figures []report.Figure
	for k := range min(r.est.q, maxFigures) {
		figures = append(figures, r.buildFitFigures(k)...)
	}
	for _, i := range r.est.Source.Random[:min(len(r.est.Source.Random), maxFigures)] {
		figures = append(figures, r.buildEffectFigure(i))
	}
	diagnostics, err := r.buildDiagnosticFigures(ctx)
	if figures = append(figures, diagnostics...); err != nil || r.sample == nil {
		return figures, err
	}
	chains, err := r.sample.Figures(ctx)
	return slices.Concat(chains, figures, r.buildPairFigures()), err
}

func (r *Result) buildFitFigures(k int) []report.Figure {
	est, name := r.est, r.est.OutputLabel(k)
	var fitted, observations, residuals []float64
	low, high, count, thinning := math.Inf(1), math.Inf(-1), 0, 1+int(est.observationCounts[k])/maxFigurePoints
	for row, observed := range est.Observed[k] {
		value := r.Fitted.At(row, k)
		if math.IsNaN(observed - value) {
			continue
		}
		if count++; (count-1)%thinning != 0 {
			continue
		}
		sd := est.computeTotalSD(problem.Observation{Row: row, Output: k}, value, r.theta.noise)
		fitted, observations, residuals = append(fitted, value), append(observations, observed), append(residuals, (observed-value)/sd)
		low, high = min(low, value), max(high, value)
	}
	if fitted == nil {
		return nil
	}
	return []report.Figure{
		{Title: "Observations of " + name + " against the fit", XLabel: "fitted " + name, YLabel: name, Series: []report.Series{
			{Style: report.Points, X: fitted, Y: observations},
			{Style: report.Line, X: []float64{low, high}, Y: []float64{low, high}},
		}},
		{Title: "Residuals of " + name, XLabel: "fitted " + name, YLabel: "residual / noise sd", Series: []report.Series{
			{Style: report.Points, X: fitted, Y: residuals},
			{Style: report.HorizontalLine, Y: []float64{0}},
		}},
	}
}

func (r *Result) buildEffectFigure(i int) report.Figure {
	est, points := r.est, report.Series{Style: report.Points}
	figure := report.Figure{XLabel: r.Groups.Names()[0], YLabel: r.Names[i]}
	figure.Title = r.Names[i] + " in each " + figure.XLabel + ", with 95% intervals"
	for unit := 0; unit < len(est.Units); unit += 1 + len(est.Units)/maxFigurePoints {
		mean, halfWidth := r.Effects.At(unit, i), dist.Z95*r.EffectsSD.At(unit, i)
		points.X, points.Y = append(points.X, float64(unit)), append(points.Y, mean)
		points.Low, points.High = append(points.Low, mean-halfWidth), append(points.High, mean+halfWidth)
		if label := est.Units[unit].Label; len(est.Units) <= maxAxisLabels {
			if label == "" {
				label = strconv.Itoa(est.Units[unit].Rows[0])
			}
			figure.Categories = append(figure.Categories, label)
		}
	}
	figure.Series = []report.Series{points, {Name: "mean", Style: report.HorizontalLine, Y: r.Mean[i : i+1]}}
	return figure
}
