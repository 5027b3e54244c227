package emulate

import (
	"context"
	"math"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/internal/modeltest"
	"github.com/wellposed/wellposed/stdlib/internal/testutil"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/parallel"
	"github.com/wellposed/wellposed/stdlib/stream"
)

func computeRMS(values []float64) float64 {
	return floats.Norm(values, 2) / math.Sqrt(float64(len(values)))
}

func newRiverModel() model.Model {
	signature := model.Signature{Name: "river", Inputs: []string{"Ks", "Zv"}, Covariates: []string{"Q"}, Outputs: []string{"level", "speed"}}
	return model.Func(signature, "a test", func(_ context.Context, x, d, y []float64) error {
		depth := math.Pow(d[0]/(x[0]*300*math.Sqrt((55-x[1])/5000)), 0.6)
		y[0], y[1] = x[1]+depth, d[0]/(300*depth)
		return nil
	})
}

func newRiverDistribution() *dist.Law {
	return dist.Independent(dist.Diagonal, testutil.Must(dist.LognormalWithMoments(30, 6)), testutil.Must(dist.Normal(50, 0.5)))
}

func newScalarModel(inputs int, f func(x []float64) float64) (model.Model, *dist.Law) {
	signature := model.Signature{Name: "g", Inputs: model.NumberedNames("x", inputs), Outputs: []string{"y"}}
	g := model.Func(signature, "a test", func(_ context.Context, x, _, y []float64) error { y[0] = f(x); return nil })
	return g, dist.Independent(dist.Diagonal, slices.Repeat([]dist.Marginal{testutil.Must(dist.Uniform(-math.Pi, math.Pi))}, inputs)...)
}

func TestEmulatorMatchesValuesAndDerivatives(t *testing.T) {
	options := Options{Runs: 70, Rows: model.Block{{2000, 500, 1000, 500}}}
	e := testutil.Must(FromModel(t.Context(), newRiverModel(), newRiverDistribution(), options))
	points, d := mat.NewDense(2, 2, []float64{27, 50.3, 35, 49.6}), model.Block{{700, 2000}}
	for _, evaluate := range []func(parallel.Pool, model.Model, *mat.Dense, model.Block) (*mat.Dense, error){model.EvaluateRows, model.EvaluateJacobians} {
		if actual, expected := testutil.Must(evaluate(parallel.Pool{}, e, points, d)), testutil.Must(evaluate(parallel.Pool{}, newRiverModel(), points, d)); !mat.EqualApprox(actual, expected, 1e-3) {
			t.Errorf("got %v, expected %v", actual.RawMatrix().Data, expected.RawMatrix().Data)
		}
	}
	if !e.components[0].isLog[0] {
		t.Error("a power of a lognormal input should be smoother in its logarithm")
	}
	within, beyond := testutil.Must(modeltest.ComputeErrorSD(t.Context(), e, []float64{30, 50}, []float64{1000})), testutil.Must(modeltest.ComputeErrorSD(t.Context(), e, []float64{30, 50}, []float64{5000}))
	if within[0] > e.RMSE[0] || beyond[0] < 100*within[0] {
		t.Errorf("the error is %v among the runs and %v far from them", within, beyond)
	}
	options.Workers = 3
	if again := testutil.Must(FromModel(t.Context(), newRiverModel(), newRiverDistribution(), options)); !slices.Equal(again.RMSE, e.RMSE) {
		t.Errorf("rmse is %v on three workers, and %v otherwise", again.RMSE, e.RMSE)
	}
}

func TestLeaveOneOutErrorIsNearTheTrueError(t *testing.T) {
	g, distribution := newScalarModel(3, func(x []float64) float64 {
		return math.Sin(x[0])*(1+0.1*math.Pow(x[2], 4)) + 3.5*(1-math.Cos(2*x[1]))
	})
	points := testutil.Must(distribution.Sample(t.Context(), 600, stream.Settings{}))
	truth := testutil.Must(model.EvaluateRows(parallel.Pool{}, g, points, nil)).RawMatrix().Data
	for _, runs := range []int{15, 30, 90} {
		e := testutil.Must(FromModel(t.Context(), g, distribution, Options{Runs: runs}))
		errs := testutil.Must(model.EvaluateRows(parallel.Pool{}, e, points, nil)).RawMatrix().Data
		if ratio := e.RMSE[0] / computeRMS(floats.SubTo(errs, errs, truth)); ratio < 0.5 || ratio > 2 {
			t.Errorf("%d runs: the stated error is %.2f times the true one", runs, ratio)
		}
	}
}

func TestATinyDesignDoesNotUnderstateItsError(t *testing.T) {
	g, _ := newScalarModel(3, func(x []float64) float64 { return math.Sin(x[0])*(1+0.1*math.Pow(x[2], 4)) + 3.5*(1-math.Cos(2*x[1])) })
	distribution := dist.Independent(dist.Diagonal, slices.Repeat([]dist.Marginal{testutil.Must(dist.Normal(0, 1))}, 3)...)
	points := testutil.Must(distribution.Sample(t.Context(), 300, stream.Settings{}))
	truth := testutil.Must(model.EvaluateRows(parallel.Pool{}, g, points, nil)).RawMatrix().Data
	for seed := range stream.Seed(12) {
		e := testutil.Must(FromModel(t.Context(), g, distribution, Options{Runs: 6, Settings: stream.Settings{Seed: seed}}))
		errs := testutil.Must(model.EvaluateRows(parallel.Pool{}, e, points, nil)).RawMatrix().Data
		if stated, actual := e.ModelError[0], computeRMS(floats.SubTo(errs, errs, truth)); stated < actual/2 {
			t.Errorf("seed %d: the error is %v, but stated as %v", seed, actual, stated)
		}
	}
}

func TestTheStatedErrorCoversTheTails(t *testing.T) {
	distribution := dist.Of(testutil.Must(dist.Normal(0, 1)))
	points := testutil.Must(distribution.Sample(t.Context(), 20_000, stream.Settings{}))
	for name, f := range map[string]func(x []float64) float64{
		"a fifth power":     func(x []float64) float64 { return x[0] + 0.02*math.Pow(x[0], 5) },
		"a wave":            func(x []float64) float64 { return x[0] + math.Sin(3*x[0]) },
		"a bend at 1 in 70": func(x []float64) float64 { return x[0] + 10*max(x[0]-2.2, 0) },
	} {
		g, _ := newScalarModel(1, f)
		e := testutil.Must(FromModel(t.Context(), g, distribution, Options{Runs: 25}))
		errs := testutil.Must(model.EvaluateRows(parallel.Pool{}, e, points, nil)).RawMatrix().Data
		floats.Sub(errs, testutil.Must(model.EvaluateRows(parallel.Pool{}, g, points, nil)).RawMatrix().Data)
		if stated := e.ModelError[0]; !(computeRMS(errs) < 3*stated) {
			t.Errorf("%s: the error is %v, but stated as %v", name, computeRMS(errs), stated)
		}
	}
}

func TestExtrapolationFailsUnlessPredictiveSDIsSmall(t *testing.T) {
	distribution := dist.Of(testutil.Must(dist.Normal(0, 0.2)))
	level, _ := newScalarModel(1, func(x []float64) float64 { return math.Tanh(x[0]) })
	if y, err := model.EvaluatePoint(t.Context(), testutil.Must(FromModel(t.Context(), level, distribution, Options{})), []float64{4}, nil); err == nil || !strings.Contains(err.Error(), "wider distribution") {
		t.Errorf("got %v and the error %v", y, err)
	}
	line, _ := newScalarModel(1, func(x []float64) float64 { return 1 + 2*x[0] })
	if y := testutil.Must(model.EvaluatePoint(t.Context(), testutil.Must(FromModel(t.Context(), line, distribution, Options{})), []float64{4}, nil)); math.Abs(y[0]-9) > 1e-9 {
		t.Errorf("got %v, expected 9", y)
	}
}

func TestFailedEvaluationsAreAnErrorUnlessDropped(t *testing.T) {
	g, distribution := newScalarModel(1, func(x []float64) float64 { return math.Sqrt(x[0] + math.Pi/2) })
	if _, err := FromModel(t.Context(), g, distribution, Options{Runs: 20}); err == nil || !strings.Contains(err.Error(), "5 of 20") {
		t.Errorf("got %v", err)
	}
	if e := testutil.Must(FromModel(t.Context(), g, distribution, Options{Runs: 20, DropFailed: true})); e.Failed != 5 || e.Runs != 15 {
		t.Errorf("%d runs, %d failed", e.Runs, e.Failed)
	}
}

func TestConstantVariableRejectsOtherValues(t *testing.T) {
	e := testutil.Must(FromModel(t.Context(), newRiverModel(), newRiverDistribution(), Options{Runs: 12, Rows: model.Block{{1000}}}))
	if _, err := model.EvaluatePoint(t.Context(), e, []float64{30, 50}, []float64{900}); err == nil || !strings.Contains(err.Error(), "Q = 1000") {
		t.Errorf("got %v", err)
	}
}

func TestErrorAccountsForDuplicatesAndCoverage(t *testing.T) {
	signature := model.Signature{Name: "g", Inputs: []string{"x"}, Outputs: []string{"y"}}
	x, y := floats.Span(make([]float64, 12), 0, 1), make([]float64, 12)
	for i := range x {
		y[i] = math.Abs(x[i] - 0.42)
	}
	build := func(repeats int, hi float64) *Emulator {
		return testutil.Must(FromRuns(t.Context(), signature, model.Block{slices.Repeat(x, repeats)}, model.Block{slices.Repeat(y, repeats)}, dist.Of(testutil.Must(dist.Uniform(0, hi))), stream.Settings{}))
	}
	once := build(1, 1)
	if twice := build(2, 1); twice.RMSE[0] != once.RMSE[0] {
		t.Errorf("repeating the runs moved the error from %v to %v", once.RMSE, twice.RMSE)
	}
	if wide := build(1, 4).ModelError; wide[0] < 3*once.RMSE[0] {
		t.Errorf("over a distribution that the runs do not cover, the error is only %v", wide)
	}
}

func TestCovariateDesignInterpolatesRows(t *testing.T) {
	d := interpolateRows(model.Block{{4, 2, 4}, {1, 0, 1}}, []float64{0.1, 0.5, 0.9})
	if !slices.Equal(d[0], []float64{2, 3, 4}) || !slices.Equal(d[1], []float64{0, 0, 1}) {
		t.Errorf("got %v", d)
	}
}

func BenchmarkEmulatorOf200Runs(b *testing.B) {
	e := testutil.Must(FromModel(b.Context(), newRiverModel(), newRiverDistribution(), Options{Runs: 200, Rows: model.Block{{500, 2000}}}))
	points, d := testutil.Must(newRiverDistribution().Sample(b.Context(), 100_000, stream.Settings{})), model.Block{{1000}}
	expected := testutil.Must(model.EvaluatePoint(b.Context(), newRiverModel(), points.RawRowView(0), d[0]))
	for b.Loop() {
		if actual := testutil.Must(model.EvaluateRows(parallel.NewPool(b.Context(), 0), e, points, d)).RawRowView(0); !floats.EqualApprox(actual, expected, 1e-3) {
			b.Fatalf("got %v, expected %v", actual, expected)
		}
	}
}
