package recovery

import (
	"context"
	"fmt"
	"math"

	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/report"
)

const (
	// An error confirms its promise if it is within agreementTolerance of it, plus significance times its own
	// relative sampling error.
	agreementTolerance, significance = 0.25, 2
	// maxFigures is the largest number of parameters that are plotted.
	maxFigures = 12
	// normalQuantile is the 97.5% point of the standard normal distribution.
	normalQuantile = 1.959963984540054
)

func formatPercent(fraction float64) string { return fmt.Sprintf("%.0f%%", 100*fraction) }

// Report says whether the simulated errors confirm the promised ones, and lists both.
func (r *Result) Report() *report.Report {
	fitCount := r.Replicates - r.Failed
	tolerance := agreementTolerance + significance/math.Sqrt(2*float64(fitCount))
	var larger, smaller []string
	for _, s := range r.summaries {
		if ratio := s.rmse / s.expectedSE; ratio > 1+tolerance {
			larger = append(larger, s.Name)
		} else if !(ratio > 1/(1+tolerance)) {
			smaller = append(smaller, s.Name)
		}
	}
	out := report.New(report.Good, "In %d simulated studies the errors agree with the standard errors that check promises.", r.Replicates)
	switch {
	case larger != nil:
		out = report.New(report.Warning, "In %d simulated studies the errors exceed those that check promises for %s: plan with the rmse below.", r.Replicates, report.JoinWords(larger, "and"))
	case smaller != nil:
		out = report.New(report.Neutral, "In %d simulated studies the errors are below those that check promises for %s. Each fit starts at the truth, which flatters a parameter that the data barely determine.", r.Replicates, report.JoinWords(smaller, "and"))
	}
	if r.Failed > 0 {
		out.Tone = report.Warning
		out.AddParagraphf("%d of the fits failed and are left out, so the errors may be understated. The first: %s.", r.Failed, r.firstFailure)
	}
	rows := out.AddTable("parameter", "value", "bias", "rmse", "promised se", "coverage", "at boundary")
	for _, s := range r.summaries {
		rows.AddRow(s.Name, report.FormatNumber(s.Value), report.FormatDigits(s.bias, 2), report.FormatDigits(s.rmse, 3), report.FormatDigits(s.expectedSE, 3), formatPercent(s.coverage), formatPercent(s.atBoundary))
	}
	out.AddParagraphf("Coverage is that of the 95%% intervals. Method %s; %s", r.Method, r.problem.Summary())
	return out
}

// Figures draws each parameter's estimates beside its true value and the range that should hold 95% of them.
func (r *Result) Figures(context.Context) (figures []report.Figure, _ error) {
	for _, s := range r.summaries[:min(len(r.summaries), maxFigures)] {
		series := []report.Series{
			{Name: "estimates", Style: report.Histogram, X: s.estimates},
			{Name: "truth", Style: report.VerticalLine, Tone: report.Good, X: []float64{s.Value}},
		}
		if halfWidth := normalQuantile * s.expectedSE; num.IsFinite(halfWidth) {
			series = append(series,
				report.Series{Name: "promised 95% range", Style: report.VerticalLine, Tone: report.Warning, X: []float64{s.Value - halfWidth}},
				report.Series{Style: report.VerticalLine, Tone: report.Warning, X: []float64{s.Value + halfWidth}})
		}
		figures = append(figures, report.Figure{Title: "Recovery of " + s.Name, XLabel: s.Name, Series: series})
	}
	return figures, nil
}
