package problem_test

import (
	"context"
	"math"
	"testing"

	"gonum.org/v1/gonum/stat"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/problem"
	"github.com/wellposed/wellposed/stdlib/report"
	"github.com/wellposed/wellposed/stdlib/table"
)

func TestFiguresShowSimulatedObservations(t *testing.T) {
	figuresAt := func(d ...float64) []report.Figure {
		signature := model.Signature{Name: "g", Inputs: []string{"x"}, Covariates: []string{"d"}, Outputs: []string{"y"}}
		g := model.Func(signature, "a test's function", func(_ context.Context, x, d, y []float64) error {
			y[0] = math.Sqrt(d[0]) * x[0]
			return nil
		})
		x, _ := dist.Normal(2, 0.3)
		data, _ := table.New(table.Column{Name: "d", Numbers: d})
		p, err := problem.New(t.Context(), problem.Spec{Model: g, Law: dist.Of(x), Noise: problem.Noise{SD: []float64{0.4}}, Data: data})
		if err != nil {
			t.Fatal(err)
		}
		figures, err := p.Figures(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		return figures
	}
	// The observations are N(2, 0.5^2). The bounds are four standard errors of 1000 of them.
	if mean, sd := stat.MeanStdDev(figuresAt(1)[0].Series[0].X, nil); math.Abs(mean-2) > 0.064 || math.Abs(sd-0.5) > 0.045 {
		t.Errorf("the histogram has the mean %v and the sd %v", mean, sd)
	}
	if actual := figuresAt(1, 4); len(actual) != 2 || actual[0].XLabel != "d" || actual[0].YLabel != "y" || actual[1].YLabel != "density" {
		t.Errorf("with a covariate that varies: got %d figures, the first of %s against %s", len(actual), actual[0].YLabel, actual[0].XLabel)
	}
	if actual := figuresAt(-1); len(actual) != 1 || actual[0].XLabel != "x" {
		t.Errorf("with a model that fails: got %d figures", len(actual))
	}
}
