package problem

import (
	"context"
	"slices"

	"github.com/wellposed/wellposed/stdlib/internal/plot"
	"github.com/wellposed/wellposed/stdlib/report"
	"github.com/wellposed/wellposed/stdlib/stream"
)

// Figures draws the observations to expect of each output, and then the distribution of each input. A problem that has no design yet,
// or whose model is expensive or fails, has only the distributions.
func (p *Problem) Figures(ctx context.Context) ([]report.Figure, error) {
	figures := p.plotObservations(ctx)
	if len(p.Random) == 0 {
		return figures, ctx.Err()
	}
	distributions, err := p.Law.Figures(ctx)
	return append(figures, distributions...), err
}

// plotObservations draws simulated observations against the first covariate that varies, or else as a histogram.
func (p *Problem) plotObservations(ctx context.Context) (figures []report.Figure) {
	if p.Rows == 0 || p.Model.Traits().Expensive {
		return nil
	}
	const maxRows, maxObservations, maxOutputs = 1000, 1_000_000, 20
	rows := min(maxRows, maxObservations/len(p.Outputs))
	simulated, err := p.Simulate(ctx, len(p.Units)*max(1, rows/p.Rows), stream.Settings{Workers: 1})
	if err != nil {
		return nil
	}
	choice := plot.Choice{Kind: "histogram"}
	if j := slices.IndexFunc(p.Covariates, func(d []float64) bool { return slices.Min(d) < slices.Max(d) }); j >= 0 {
		choice = plot.Choice{Kind: "points", X: p.Model.Signature().Covariates[j]}
	}
	for k, name := range p.Outputs[:min(len(p.Outputs), maxOutputs)] {
		choice.Y = []string{p.GetObservationColumn(k)}
		drawn, _ := plot.Table(p.selectOutputRows(simulated, k), choice)
		for _, figure := range drawn {
			figure.Title = "Simulated observations of " + name
			figures = append(figures, figure)
		}
	}
	return figures
}
