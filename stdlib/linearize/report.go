package linearize

import (
	"context"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/problem"
	"github.com/wellposed/wellposed/stdlib/report"
)

func (m Method) describe() string {
	switch m {
	case MeanSquare:
		return "with the least mean squared error"
	case KL:
		return "nearest in Kullback-Leibler divergence"
	case Best:
		return "at the point that favours the Fisher margin most"
	case Constrained:
		return "with the least mean squared error among well-posed ones"
	}
	return "from Taylor's formula"
}

// Report shows the first row's linear model and how well it fits.
func (r *Result) Report() *report.Report {
	p := r.linearModel.problem
	out := report.New(report.Neutral, "The linear model %s, for %s.", r.Method.describe(), p.Latent.Signature().Name)
	r.Tabulate(out)
	if r.Method == Taylor || r.Method == Best {
		out.AddParagraphf("It touches the model at %s = %s.", report.JoinWords(p.Labels(), "and"), report.FormatNumbers(r.At))
	}
	switch {
	case math.IsNaN(r.Error):
		out.AddParagraphf("Its Fisher margin is %s. Measuring its error would pass the model's budget.", report.FormatNumber(r.Margin))
	case len(p.Random) > 0:
		out.AddParagraphf("Its squared error is %s%% of the outputs' variance, and its Fisher margin is %s.", report.FormatDigits(100*r.Error, 3), report.FormatNumber(r.Margin))
	}
	if r.Method.isOptimistic() {
		out.Tone = report.Warning
		out.AddParagraphf("This model overstates the signal. It shows how near a well-posed linear model lies, and says nothing of whether the true one is well-posed.")
	}
	if r.Failed > 0 {
		out.AddParagraphf("%s failed and were left out.", report.FormatCount(r.Failed, "model evaluation"))
	}
	out.AddParagraphf("%s", p.Summary())
	return out
}

// Tabulate adds the first row's offset and H to a report.
func (r *Result) Tabulate(out *report.Report) {
	const limit = 10
	p := r.linearModel.problem
	inputs, outputs := p.Labels()[:min(limit, len(p.Mean))], p.Outputs[:min(2*limit, len(p.Outputs))]
	table := out.AddTable(slices.Concat([]string{"output", "offset"}, inputs)...)
	for k, name := range outputs {
		cells := []string{name, report.FormatNumber(r.Offset[k])}
		for j := range inputs {
			cells = append(cells, report.FormatNumber(r.H.At(k, j)))
		}
		table.AddRow(cells...)
	}
	if len(inputs) < len(p.Mean) || len(outputs) < len(p.Outputs) {
		out.AddParagraphf("The field H has all %d x %d coefficients.", len(p.Outputs), len(p.Mean))
	}
	if len(r.PerUnit.Tangents) > 1 || len(r.PerUnit.Tangents[0].Rows) > 1 {
		out.AddParagraphf("These are the first row's; each row has its own.")
	}
	if r.Tie {
		out.AddParagraphf("The choice is a tie: a reflected H lies as near.")
	}
}

// Figures draws the first row's model beside its linearisation: each of the first outputs along the input that moves
// it most, over three sds either way.
func (r *Result) Figures(ctx context.Context) ([]report.Figure, error) {
	p := r.linearModel.problem
	n := 121
	if p.Latent.Traits().Expensive {
		n = 9
	}
	var figures []report.Figure
	for k, name := range p.Outputs[:min(4, len(p.Outputs))] {
		derivatives := r.H.RawRowView(k)
		j, span := findDominantInput(p, derivatives)
		u, y, linear := model.BroadcastPoint(slices.Clone(p.Mean)), model.NewBlock(len(p.Outputs), n), make([]float64, n)
		u[j] = floats.Span(make([]float64, n), p.Mean[j]-span, p.Mean[j]+span)
		if err := model.CheckBudget(p.Latent, n); err != nil {
			return nil, err
		}
		if err := p.Latent.NewEvaluator().Eval(ctx, u, model.BroadcastPoint(p.Covariates.Point(nil, r.linearModel.getFirstRow())), y); err != nil {
			return nil, err
		}
		vec.Affine(linear, u[j], derivatives[j], r.Offset[k]+vec.Dot(derivatives, p.Mean)-derivatives[j]*p.Mean[j])
		figures = append(figures, report.Figure{
			Title: fmt.Sprintf("%s and its linearisation", name), XLabel: p.Labels()[j], YLabel: name,
			Series: []report.Series{
				{Name: "model", X: u[j], Y: y[k]},
				{Name: string(r.Method), X: u[j], Y: linear},
				{Style: report.VerticalLine, X: []float64{p.Mean[j]}},
			},
		})
	}
	return figures, nil
}

func findDominantInput(p *problem.Problem, derivatives []float64) (input int, span float64) {
	if len(p.Random) == 0 {
		return 0, max(math.Abs(p.Mean[0])/4, 1e-3)
	}
	input = p.Random[0]
	for _, j := range p.Random {
		if math.Abs(derivatives[j])*p.SD[j] > math.Abs(derivatives[input])*p.SD[input] {
			input = j
		}
	}
	return input, 3 * p.SD[input]
}
