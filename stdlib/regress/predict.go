package regress

import (
	"context"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/report"
	"github.com/wellposed/wellposed/stdlib/stream"
)

// Predictor is a result that predicts observations at new points.
type Predictor interface {
	// Variables names the columns of a point. A model without covariates has none.
	Variables() []string
	// Predict returns a Prediction for each output. at has a finite column for each variable, all of one length;
	// without variables it stands for one point.
	Predict(ctx context.Context, at model.Block, settings stream.Settings) ([]*Prediction, error)
}

// Prediction is one output at some points.
type Prediction struct {
	Mean []float64 `json:"mean"`
	// SD is the uncertainty of Mean, that of any parameters included.
	SD []float64 `json:"sd"`
	// ObservedSD adds the noise of a new observation. It is nil if that is unknown.
	ObservedSD []float64 `json:"observed_sd"`
	// Discrepancy is the part of Mean that corrects a calibrated model. It is nil for other results.
	Discrepancy []float64 `json:"discrepancy"`

	// Freedom, if not 0, is the degrees of freedom of the estimated noise, so that bands follow Student's t distribution.
	Freedom int
	// Output, Variables and At label reports and figures.
	Output    string
	Variables []string
	At        model.Block
}

type namedColumn struct {
	name   string
	values []float64
}

func (p *Prediction) columns() []namedColumn {
	return []namedColumn{{"mean", p.Mean}, {"sd", p.SD}, {"observed sd", p.ObservedSD}, {"discrepancy", p.Discrepancy}}
}

// Report lists the points and the predictions.
func (p *Prediction) Report() *report.Report {
	r := report.New(report.Neutral, "prediction of %s at %s", p.Output, report.FormatCount(len(p.Mean), "point"))
	var columns []namedColumn
	for j, column := range p.At {
		columns = append(columns, namedColumn{p.Variables[j], column})
	}
	addColumnTable(r, append(columns, p.columns()...))
	return r
}

// Figures draws the prediction and its bands along its variable, or by point if it has several.
func (p *Prediction) Figures(context.Context) ([]report.Figure, error) {
	figure := report.Figure{Title: "Prediction of " + p.Output, XLabel: "point", YLabel: p.Output}
	if len(p.At) == 1 && len(p.Mean) > 1 {
		figure.XLabel, figure.Series = p.Variables[0], p.BuildBandSeries(p.At[0])
		return []report.Figure{figure}, nil
	}
	low, high := p.computeInterval(p.Mean, p.SD)
	figure.Series = []report.Series{{Name: "mean, 95%", Style: report.Points, X: num.Arange(len(p.Mean)), Y: p.Mean, Low: low, High: high}}
	return []report.Figure{figure}, nil
}

// Predictions is several outputs at the same points. Each matrix has a row for each point and a column for each output.
type Predictions struct {
	Mean        *mat.Dense `json:"mean"`
	SD          *mat.Dense `json:"sd"`
	ObservedSD  *mat.Dense `json:"observed_sd"`
	Discrepancy *mat.Dense `json:"discrepancy"`
	Outputs     []*Prediction
}

// JoinPredictions joins the predictions of several outputs.
func JoinPredictions(outputs []*Prediction) *Predictions {
	joined := &Predictions{Outputs: outputs}
	for i, matrix := range []**mat.Dense{&joined.Mean, &joined.SD, &joined.ObservedSD, &joined.Discrepancy} {
		var block model.Block
		for _, p := range outputs {
			if values := p.columns()[i].values; values != nil {
				block = append(block, values)
			}
		}
		if len(block) == len(outputs) {
			*matrix = model.BlockToMatrix(block)
		}
	}
	return joined
}

// Report has a section for each output.
func (p *Predictions) Report() *report.Report {
	r := report.New(report.Neutral, "prediction of %s", report.FormatCount(len(p.Outputs), "output"))
	for _, output := range p.Outputs {
		r.Add(output.Report())
	}
	return r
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
