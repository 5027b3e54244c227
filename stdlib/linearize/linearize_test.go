package linearize

import (
	"context"
	"math"
	"strings"
	"sync/atomic"
	"testing"

	"gonum.org/v1/gonum/floats"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/internal/information"
	"github.com/wellposed/wellposed/stdlib/internal/testutil"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/parallel"
	"github.com/wellposed/wellposed/stdlib/problem"
	"github.com/wellposed/wellposed/stdlib/table"
)

// newProblem returns a problem with p normal inputs of mean 0, a covariate that is 1 and then 2, and q outputs.
func newProblem(t *testing.T, p, q int, inputSD, noise float64, f func(x []float64, d float64, y []float64)) *problem.Problem {
	names := model.Signature{Name: "g", Inputs: model.NumberedNames("x", p), Covariates: []string{"d"}, Outputs: model.NumberedNames("y", q)}
	parts := make([]dist.Marginal, p)
	for j := range parts {
		parts[j] = testutil.Must(dist.Normal(0, inputSD))
	}
	return testutil.Must(problem.New(t.Context(), problem.Spec{
		Model: model.Func(names, "a test", func(_ context.Context, x, d, y []float64) error { f(x, d[0], y); return nil }),
		Law:   dist.Independent(dist.Scale, parts...), Noise: problem.Noise{SD: []float64{noise}},
		Data: testutil.Must(table.New(table.Column{Name: "d", Numbers: []float64{1, 2}})),
	}))
}

func TestEachMethodOnAnExponential(t *testing.T) {
	p := newProblem(t, 1, 1, 0.5, 0.6, func(x []float64, _ float64, y []float64) { y[0] = math.Exp(x[0]) })
	mean, variance := math.Exp(0.125), math.Exp(0.5)-math.Exp(0.25)
	for method, expected := range map[Method][]float64{ // derivative, offset and error, from the lognormal's moments
		Taylor:      {1, 1, 0.0658501380 / variance},
		MeanSquare:  {mean, mean, 0.0436894998 / variance},
		KL:          {2 * math.Sqrt(variance), mean, 2 - mean/math.Sqrt(variance)},
		Best:        {1.2426562132, 1.2426562132 * (1 - 0.2172511960), 1.1 * 0.0658501380 / variance},
		Constrained: {1.212, mean, 0.12405924258},
	} {
		r := testutil.Must(Fit(t.Context(), p, Options{Method: method}))
		if actual := []float64{r.H.At(0, 0), r.Offset[0], r.Error}; !floats.EqualApprox(actual, expected, 0.003) || math.Abs(r.Margin-actual[0]/1.2) > 1e-3 {
			t.Errorf("%s gives %v and margin %v, expected %v", method, actual, r.Margin, expected)
		}
		if _, err := r.AsProblem(); (err != nil) != (method == Best || method == Constrained) {
			t.Errorf("%s as a problem: %v", method, err)
		}
		if text := r.Report().String(); !strings.Contains(text, "offset") || len(testutil.Must(r.Figures(t.Context()))) != 1 {
			t.Error(text)
		}
	}
}

func TestKLRotatesTowardsMeanJacobian(t *testing.T) {
	p := newProblem(t, 2, 2, 1, 1, func(x []float64, _ float64, y []float64) { y[0], y[1] = x[0]+x[1]*x[1], x[0]+x[1] })
	r := testutil.Must(Fit(t.Context(), p, Options{Method: KL}))
	if actual := append(r.H.RawRowView(0)[:2:2], r.H.RawRowView(1)...); r.Tie || !floats.EqualApprox(actual, []float64{1.6989970008, -0.3367628118, 0.8173405134, 1.1541033252}, 0.005) {
		t.Errorf("H is %v", actual)
	}
	if !testutil.Must(Fit(t.Context(), newProblem(t, 1, 1, 1, 1, func(x []float64, _ float64, y []float64) { y[0] = x[0] * x[0] }), Options{Method: KL})).Tie {
		t.Error("either sign suits a square, but no tie is reported")
	}
}

func TestSamplingErrorAddsNoRank(t *testing.T) {
	p := newProblem(t, 2, 2, 0.5, 0.1, func(x []float64, _ float64, y []float64) { y[0], y[1] = math.Sin(x[0]+x[1]), math.Tanh(3*(x[0]+x[1])) })
	if r := testutil.Must(Fit(t.Context(), p, Options{Method: MeanSquare})); r.Margin < 5 {
		t.Errorf("the margin is %v", r.Margin)
	}
}

func TestLinearizationFitsNewRows(t *testing.T) {
	p := newProblem(t, 1, 1, 0.3, 0.1, func(x []float64, d float64, y []float64) { y[0] = math.Exp(d * x[0]) })
	r := testutil.Must(Fit(t.Context(), p, Options{Method: MeanSquare}))
	line := testutil.Must(r.AsProblem())
	own := testutil.Must(testutil.Must(information.Linearize(parallel.Pool{}, line, line.Mean)).ComputeFisherMargin(parallel.Pool{}, line.Factor, information.DefaultC))
	if math.Abs(own-r.Margin) > 1e-6 {
		t.Errorf("the margin is %v, but %v as a problem", r.Margin, own)
	}
	actual, mean := testutil.Must(model.EvaluatePoint(t.Context(), line.Model, []float64{0.5}, []float64{3}))[0], math.Exp(9*0.09/2)
	if expected := mean + 3*mean*0.5; math.Abs(actual-expected) > 0.01 {
		t.Errorf("at a new row the line gives %v, expected %v", actual, expected)
	}
}

func TestTaylorAtNewRowDrawsNoSample(t *testing.T) {
	var evaluations atomic.Int64
	p := newProblem(t, 1, 1, 0.3, 0.1, func(x []float64, d float64, y []float64) { evaluations.Add(1); y[0] = math.Exp(d * x[0]) })
	line := testutil.Must(testutil.Must(Fit(t.Context(), p, Options{})).AsProblem())
	evaluations.Store(0)
	if actual := testutil.Must(model.EvaluatePoint(t.Context(), line.Model, []float64{0.5}, []float64{3}))[0]; math.Abs(actual-2.5) > 1e-6 || evaluations.Load() > 10 {
		t.Errorf("the line gives %v after %d evaluations, want 2.5", actual, evaluations.Load())
	}
}
