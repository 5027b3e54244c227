package emulate

import (
	"context"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/wellposed/wellposed/stdlib/internal/linalg"
	"github.com/wellposed/wellposed/stdlib/regress"
	"github.com/wellposed/wellposed/stdlib/report"
	"github.com/wellposed/wellposed/stdlib/table"
)

// maxReportRows limits the outputs and the outliers that a report lists.
const maxReportRows = 20

// accuracySummary is the leave-one-out accuracy of one output, or of a series pooled.
type accuracySummary struct {
	name                     string
	outputs                  []int
	rmse, modelError, spread float64
}

func (s accuracySummary) computeQ2() float64 { return 1 - s.rmse/s.spread*s.rmse/s.spread }

// summarizeAccuracy returns a summary for each output or, if they were reduced to principal components, each series.
func (e *Emulator) summarizeAccuracy() (summaries []accuracySummary) {
	names, groups := e.signature.Outputs, groupOutputs(e.signature.Outputs)
	if len(names) <= maxSeparateOutputs {
		groups = nil
		for k := range names {
			groups = append(groups, []int{k})
		}
	}
	for _, outputs := range groups {
		pool := func(values []float64) float64 {
			return linalg.Norm(table.Gather(values, outputs)) / math.Sqrt(float64(len(outputs)))
		}
		name := names[outputs[0]]
		if len(outputs) > 1 {
			name += " to " + names[outputs[len(outputs)-1]]
		}
		summaries = append(summaries, accuracySummary{name, outputs, pool(e.RMSE), pool(e.ModelError), pool(e.valueSDs)})
	}
	return summaries
}

// Report gives the accuracy of each output or series, and the ranges of the training set.
func (e *Emulator) Report() *report.Report {
	r, summaries := report.New(report.Good, "%v, from %s", e.signature, report.FormatCount(e.Runs, "run")), e.summarizeAccuracy()
	if slices.ContainsFunc(summaries, func(s accuracySummary) bool { return s.spread > 0 && s.computeQ2() < 0.9 }) {
		r.Title, r.Tone = "poor fit: "+r.Title+", has a Q2 below 0.9; give it more runs", report.Warning
	}
	e.addOutlierWarning(r)
	accuracy := r.AddTable("output", "Q2", "leave-one-out error", "transform")
	for _, s := range summaries[:min(len(summaries), maxReportRows)] {
		q2 := "constant"
		if s.spread > 0 {
			q2 = fmt.Sprintf("%.6f", math.Floor(s.computeQ2()*1e6)/1e6)
		}
		accuracy.AddRow(s.name, q2, report.FormatNumber(s.rmse), e.transforms[s.outputs[0]].String())
	}
	ranges := r.AddTable("variable", "runs from", "to")
	for j, name := range e.Variables() {
		ranges.AddRow(name, report.FormatDigits(e.ranges[j].min, 5), report.FormatDigits(e.ranges[j].max, 5))
	}
	if len(e.values) > maxSeparateOutputs {
		r.AddParagraphf("The %d outputs are reduced to %s; the rest count as error.", len(e.values), report.FormatCount(e.ComponentCount, "principal component"))
	}
	for _, s := range summaries[:min(len(summaries), maxReportRows)] {
		if s.modelError > extrapolationRatio*s.rmse && s.modelError > s.spread/1000 {
			r.AddParagraphf("The runs are few, or do not cover the input distribution, so the error of %s is taken to be %s.", s.name, report.FormatNumber(s.modelError))
		}
	}
	if e.Failed > 0 {
		r.AddParagraphf("Excluded: %s that failed. The emulator gives values there too.", report.FormatCount(e.Failed, "more run"))
	}
	if e.stopNote != "" {
		r.AddParagraphf("%s", e.stopNote)
	}
	return r
}

func (e *Emulator) addOutlierWarning(r *report.Report) {
	if len(e.Outliers) == 0 {
		return
	}
	r.Tone = report.Warning
	r.AddParagraphf("Far apart from the rest: %s. If such values mark a failure, as a sentinel does, remove those runs or make them missing.",
		report.FormatCount(len(e.Outliers), "run"))
	columns := e.Table.Columns()
	columns = columns[:min(len(columns), len(e.ranges)+maxSeparateOutputs/2)]
	t := r.AddTable(append([]string{"row"}, e.Table.Names()[:len(columns)]...)...)
	for _, row := range e.Outliers[:min(len(e.Outliers), maxReportRows)] {
		cells := []string{fmt.Sprint(row)}
		for _, column := range columns {
			cells = append(cells, report.FormatNumber(column.Numbers[row]))
		}
		t.AddRow(cells...)
	}
}

// Figures plots the leave-one-out predictions against the training values. A series gets its range and its error along the axis instead.
func (e *Emulator) Figures(context.Context) (figures []report.Figure, _ error) {
	if !e.signature.HasAxis() {
		summaries := e.summarizeAccuracy()
		for _, s := range summaries[:min(len(summaries), maxReportRows)] {
			values, predictions := slices.Concat(table.Gather(e.values, s.outputs)...), slices.Concat(table.Gather(e.looPredictions, s.outputs)...)
			figures = append(figures, regress.NewAgreementFigure("Leave-one-out predictions of "+s.name, s.name, values, predictions))
		}
		return figures, nil
	}
	axis := e.signature.Axis
	for s, name := range axis.Series {
		lo, hi := s*len(axis.Points), (s+1)*len(axis.Points)
		band, median := report.Series{Name: "range of the runs", Style: report.Band, X: axis.Points}, report.Series{Name: "median", X: axis.Points}
		for _, values := range e.values[lo:hi] {
			band.Low, band.High, median.Y = append(band.Low, floats.Min(values)), append(band.High, floats.Max(values)), append(median.Y, computeMedian(values))
		}
		figures = append(figures,
			report.Figure{Title: "Runs of " + name, XLabel: axis.Name, YLabel: name, Series: []report.Series{band, median}},
			report.Figure{Title: "Leave-one-out error of " + name, XLabel: axis.Name, YLabel: "root mean square", Series: []report.Series{{X: axis.Points, Y: e.RMSE[lo:hi]}}})
	}
	return figures, nil
}
