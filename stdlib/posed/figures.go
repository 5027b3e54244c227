package posed

import (
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/wellposed/wellposed/stdlib/linearize"
	"github.com/wellposed/wellposed/stdlib/report"
)

// Figures plots the margins, the verdict's regions over noise sd and input sd, and the model with its linearization.
func (r *Result) Figures(ctx context.Context) ([]report.Figure, error) {
	kl := r.KL.Finding
	kl.SE = 0 // it is the divergence's
	figures := []report.Figure{plotMargins("Margins", []string{"Fisher", "Sobol", "entropy", "KL"}, r.Fisher.Finding, r.Sobol.Finding, r.Entropy.Finding, kl)}
	figures = append(figures, r.Fisher.plotRegions("Fisher")...)
	s := r.checker
	if s.usesSecants || s.isCostly() {
		return figures, nil
	}
	tangent, err := linearize.FitFrom(ctx, s.problem, s.linearization, linearize.Options{Settings: s.Settings})
	if err != nil {
		return nil, err
	}
	beside, err := tangent.Figures(ctx)
	return append(figures, beside...), err
}

func plotMargins(title string, names []string, findings ...Finding) report.Figure {
	figure := report.Figure{Title: title, YLabel: "margin (well-posed above 1)", Categories: names}
	series := report.Series{Style: report.Bars}
	for i, f := range findings {
		if !math.IsNaN(f.Margin) {
			series.X, series.Y = append(series.X, float64(i)), append(series.Y, f.Margin)
			series.Low, series.High = append(series.Low, max(f.Margin-2*f.SE, 0)), append(series.High, f.Margin+2*f.SE)
		}
	}
	figure.Series = []report.Series{series, {Style: report.HorizontalLine, Tone: report.Bad, Y: []float64{1}}}
	return figure
}

// plotRegions plots the verdict as the noise sd and the input sds are scaled. The margin is assumed proportional to the
// input sds, which is exact for a linear model.
func (f *Finding) plotRegions(sense string) []report.Figure {
	if !(f.Margin > 0) {
		return nil
	}
	const n = 33
	title := "Where the " + sense + " verdict holds"
	if !f.checker.problem.Latent.Traits().Linear {
		title += " (input sd scaled linearly)"
	}
	sdFactors, boundary := floats.LogSpan(make([]float64, n), 0.25, 4), make([]float64, n)
	floats.ScaleTo(boundary, f.Margin, sdFactors)
	bottom, top := slices.Repeat([]float64{min(boundary[0], 1) / 2}, n), slices.Repeat([]float64{max(boundary[n-1], 1) * 2}, n)
	return []report.Figure{{
		Title: title, XLabel: "factor on the inputs' sd", YLabel: "factor on the noise sd", LogX: true, LogY: true,
		Series: []report.Series{
			{Name: WellPosed, Style: report.Band, Tone: report.Good, X: sdFactors, Low: bottom, High: boundary},
			{Name: IllPosed, Style: report.Band, Tone: report.Bad, X: sdFactors, Low: boundary, High: top},
			{Name: "margin", X: sdFactors, Y: boundary},
			{Name: "this problem", Style: report.Points, X: []float64{1}, Y: []float64{1}},
		},
	}}
}

func (f *Finding) plotFinding(sense string) []report.Figure {
	return append(f.plotRegions(sense), plotMargins(capitalize(sense)+" margin", []string{sense}, *f))
}

// Figures draws the verdict's regions over noise sd and input sd, and the margin.
func (r *FisherResult) Figures(context.Context) ([]report.Figure, error) {
	return r.plotFinding("Fisher"), nil
}

// Figures draws the verdict's regions over noise sd and input sd, and the margin.
func (r *EntropyResult) Figures(context.Context) ([]report.Figure, error) {
	return r.plotFinding("entropy"), nil
}

// Figures draws each output's margin, and the verdict's regions over noise sd and input sd.
func (r *SobolResult) Figures(context.Context) ([]report.Figure, error) {
	outputs := make([]Finding, len(r.ByOutput))
	for k, margin := range r.ByOutput {
		outputs[k].Margin = margin
	}
	return append([]report.Figure{plotMargins("Sobol margin of each output", r.checker.problem.Outputs, outputs...)}, r.plotRegions("Sobol")...), nil
}

// Figures draws the model beside the nearest linear one.
func (r *KLResult) Figures(ctx context.Context) ([]report.Figure, error) {
	if r.nearest == nil {
		return []report.Figure{plotMargins("KL margin", []string{"KL"}, r.Finding)}, nil
	}
	return r.nearest.Figures(ctx)
}

// Figures draws the condition number and the inflation against their limit.
func (r *HadamardResult) Figures(context.Context) ([]report.Figure, error) {
	return []report.Figure{plotFiniteBars("Conditioning", "factor (stable up to 30)", []string{"condition number", "inflation"}, []float64{r.Cond, r.Inflation}, maxConditioning)}, nil
}

// Figures draws the standard error of each input's mean, against its sd or, if it has none, its size.
func (r *IdentifiableResult) Figures(context.Context) ([]report.Figure, error) {
	p, fractions := r.checker.parameterization.Source, slices.Clone(r.SE)
	for j, sd := range p.SD {
		if sd == 0 {
			sd = math.Abs(p.Mean[j])
		}
		fractions[j] /= sd
	}
	return []report.Figure{plotFiniteBars("Expected error of each mean", "standard error / sd", p.Labels(), fractions, 1)}, nil
}

// plotFiniteBars marks an infinite value in its name, and draws no bar for it.
func plotFiniteBars(title, label string, names []string, values []float64, level float64) report.Figure {
	names, series := slices.Clone(names), report.Series{Style: report.Bars}
	for i, value := range values {
		if math.IsNaN(value) {
			continue
		}
		if math.IsInf(value, 0) {
			names[i], value = names[i]+" (infinite)", 0
		}
		series.X, series.Y = append(series.X, float64(i)), append(series.Y, value)
	}
	return report.Figure{Title: title, YLabel: label, Categories: names, Series: []report.Series{series, {Style: report.HorizontalLine, Y: []float64{level}}}}
}
