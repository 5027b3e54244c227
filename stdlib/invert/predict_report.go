package invert

import (
	"context"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/report"
	"github.com/wellposed/wellposed/stdlib/table"
)

func (p *Prediction) describeSubject() string {
	if p.given != nil {
		return p.Output + " for the given group"
	}
	return p.Output + " over the population"
}

// listCovariates returns the columns of the rows that the model reads.
func (p *Prediction) listCovariates() (columns []table.Column) {
	for _, name := range p.fit.ModelSignature().Covariates {
		if column, err := p.at.Column(name); err == nil {
			columns = append(columns, column)
		}
	}
	return columns
}

// Report lists the rows and the predictions.
func (p *Prediction) Report() *report.Report {
	const maxRows = 20
	out := report.New(report.Neutral, "prediction of %s, at %s", p.describeSubject(), report.FormatCount(len(p.Mean), "point"))
	if p.fit.FitRejected {
		out.Tone = report.Warning
		out.AddParagraphf("The observations reject the fit on which this rests.")
	}
	columns := p.listCovariates()
	for f, name := range []string{"mean", "sd", "median", "low", "high", "observed low", "observed high"} {
		if values := *p.listFields()[f]; values != nil {
			columns = append(columns, table.Column{Name: name, Numbers: values})
		}
	}
	t := out.AddTable()
	for _, column := range columns {
		t.Header = append(t.Header, column.Name)
	}
	for row := range min(len(p.Mean), maxRows) {
		var cells []string
		for _, column := range columns {
			if cells = append(cells, column.Label(row)); !column.IsText() {
				cells[len(cells)-1] = report.FormatDigits(column.Numbers[row], 5)
			}
		}
		t.AddRow(cells...)
	}
	if len(p.Mean) > maxRows {
		t.AddRow(slices.Repeat([]string{"..."}, len(columns))...)
	}
	return out
}

// Figures draws the prediction and its bands along the one covariate that varies, or else by row.
func (p *Prediction) Figures(context.Context) ([]report.Figure, error) {
	figure := report.Figure{Title: "Prediction of " + p.describeSubject(), XLabel: "row", YLabel: p.Output}
	varying := slices.DeleteFunc(p.listCovariates(), func(c table.Column) bool { return c.IsText() || slices.Min(c.Numbers) == slices.Max(c.Numbers) })
	if len(varying) != 1 {
		figure.Series = []report.Series{{Name: "median, 95%", Style: report.Points, X: num.Arange(len(p.Mean)), Y: p.Median, Low: p.Low, High: p.High}}
		return []report.Figure{figure}, nil
	}
	x, order := slices.Clone(varying[0].Numbers), make([]int, len(p.Mean))
	floats.Argsort(x, order)
	if figure.XLabel = varying[0].Name; p.ObservedLow != nil {
		figure.Series = []report.Series{{Name: "95% of observations", Style: report.Band, X: x, Low: table.Gather(p.ObservedLow, order), High: table.Gather(p.ObservedHigh, order)}}
	}
	figure.Series = append(figure.Series,
		report.Series{Name: "95% of the model's values", Style: report.Band, X: x, Low: table.Gather(p.Low, order), High: table.Gather(p.High, order)},
		report.Series{Name: "mean", Style: report.Line, X: x, Y: table.Gather(p.Mean, order)})
	if source := p.fit.est.Source; p.given != nil && source.OutputColumn == "" {
		positions, errX := p.given.Numbers(figure.XLabel)
		observations, errY := p.given.Numbers(source.GetObservationColumn(p.index))
		if errX == nil && errY == nil {
			figure.Series = append(figure.Series, report.Series{Name: "observations", Style: report.Points, X: positions, Y: observations})
		}
	}
	return []report.Figure{figure}, nil
}

// Report has a section for each output.
func (p *Predictions) Report() *report.Report {
	out := report.New(report.Neutral, "prediction of %s", report.FormatCount(len(p.Outputs), "output"))
	for _, output := range p.Outputs {
		out.Add(output.Report())
	}
	return out
}

// Figures returns a figure for each output.
func (p *Predictions) Figures(ctx context.Context) (figures []report.Figure, err error) {
	for _, output := range p.Outputs {
		outputFigures, err := output.Figures(ctx)
		if err != nil {
			return nil, err
		}
		figures = append(figures, outputFigures...)
	}
	return figures, nil
}
