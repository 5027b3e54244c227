package emulate

import (
	"context"
	"math"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/internal/testutil"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/parallel"
	"github.com/wellposed/wellposed/stdlib/stream"
	"github.com/wellposed/wellposed/stdlib/table"
)

// newSeriesModel returns a damped oscillation at outputCount times, as a function of 4 inputs.
func newSeriesModel(outputCount int) (model.Model, *dist.Law) {
	signature := model.Signature{Name: "g", Inputs: model.NumberedNames("x", 4), Outputs: model.ElementNames("y", outputCount)}
	g := model.Func(signature, "a test", func(_ context.Context, x, _, y []float64) error {
		for k := range y {
			t := float64(k) / float64(outputCount)
			y[k] = (1+x[0])*math.Exp(-(1+2*x[1])*t)*math.Cos((6+4*x[2])*t) + x[3]*t
		}
		return nil
	})
	return g, newUnitCube(4)
}

func newUnitCube(dim int) *dist.Law {
	return dist.Independent(dist.Diagonal, slices.Repeat([]dist.Marginal{testutil.Must(dist.Uniform(0, 1))}, dim)...)
}

// computeHeldOutError returns the root mean square error of e over all outputs at 200 random points.
func computeHeldOutError(ctx context.Context, e, g model.Model, distribution *dist.Law) float64 {
	points := testutil.Must(distribution.Sample(ctx, 200, stream.Settings{Seed: 5}))
	errs := testutil.Must(model.EvaluateRows(parallel.Pool{}, e, points, nil)).RawMatrix().Data
	floats.Sub(errs, testutil.Must(model.EvaluateRows(parallel.Pool{}, g, points, nil)).RawMatrix().Data)
	return computeRMS(errs)
}

func TestRealizationsHaveTheKrigingVarianceAndNearbyErrorsAgree(t *testing.T) {
	g, distribution := newScalarModel(2, func(x []float64) float64 { return math.Sin(x[0]) * math.Cos(x[1]/2) })
	e := testutil.Must(FromModel(t.Context(), g, distribution, Options{Runs: 30}))
	at := model.Block{{0.3, 0.301, -2, 5}, {0.1, 0.1, 2.5, 0}}
	prediction, values := testutil.Must(e.Predict(t.Context(), at, stream.Settings{}))[0], model.NewBlock(4, 2000)
	for index := range values[0] {
		for i, y := range testutil.Must(model.EvaluateRows(parallel.Pool{}, testutil.Must(e.Realize(index)), model.BlockToMatrix(at), nil)).RawMatrix().Data {
			values[i][index] = y
		}
	}
	for i, column := range values {
		if mean, sd := stat.MeanStdDev(column, nil); math.Abs(sd/prediction.SD[i]-1) > 0.1 || math.Abs(mean-prediction.Mean[i]) > sd/10 {
			t.Errorf("point %d: realizations have mean %v and sd %v; expected %v and %v", i, mean, sd, prediction.Mean[i], prediction.SD[i])
		}
	}
	if correlation := stat.Correlation(values[0], values[1], nil); correlation < 0.99 || prediction.SD[3] < 10*prediction.SD[0] {
		t.Errorf("the correlation of nearby errors is %v, and the sds are %v", correlation, prediction.SD)
	}
}

func TestPrincipalComponentsStateTheirErrorAndHaveExactDerivatives(t *testing.T) {
	g, distribution := newSeriesModel(120)
	e := testutil.Must(FromModel(t.Context(), g, distribution, Options{Runs: 40}))
	actual := computeHeldOutError(t.Context(), e, g, distribution)
	if ratio := computeRMS(e.ModelError) / actual; e.ComponentCount > 12 || actual > 0.02 || ratio < 0.5 || ratio > 3 {
		t.Errorf("%d components have the error %v, and state %v times that", e.ComponentCount, actual, ratio)
	}
	const step = 1e-4
	points := mat.NewDense(3, 4, []float64{0.3, 0.4, 0.5, 0.6, 0.3, 0.4, 0.5 + step, 0.6, 0.3, 0.4, 0.5 - step, 0.6})
	for _, m := range []model.Model{e, testutil.Must(e.Realize(3))} {
		y, jacobians := testutil.Must(model.EvaluateRows(parallel.Pool{}, m, points, nil)), testutil.Must(model.EvaluateJacobians(parallel.Pool{}, m, points, nil))
		testutil.AssertClose(t, "a derivative", jacobians.At(0, 50*4+2), (y.At(1, 50)-y.At(2, 50))/(2*step), 1e-4)
	}
}

func TestAHeavyTailIsTransformed(t *testing.T) {
	g, _ := newScalarModel(2, func(x []float64) float64 { return math.Exp(x[0] + x[1]) })
	distribution := dist.Independent(dist.Diagonal, slices.Repeat([]dist.Marginal{testutil.Must(dist.Normal(0, 1))}, 2)...)
	e := testutil.Must(FromModel(t.Context(), g, distribution, Options{Runs: 20}))
	jacobian := testutil.Must(model.EvaluateJacobians(parallel.Pool{}, e, mat.NewDense(1, 2, []float64{3, 3}), nil))
	if testutil.AssertClose(t, "the relative derivative", jacobian.At(0, 0)/math.Exp(6), 1, 1e-6); len(e.Outliers) > 0 {
		t.Errorf("outliers is %v; expected none", e.Outliers)
	}
}

func TestSentinelsAreNamed(t *testing.T) {
	x, y := floats.Span(make([]float64, 30), 0, 1), make([]float64, 30)
	for i := range x {
		y[i] = 600 + 80*math.Sin(3*x[i])
	}
	y[7], y[21] = -1, -1
	signature := model.Signature{Name: "g", Inputs: []string{"x"}, Outputs: []string{"y"}}
	e := testutil.Must(FromRuns(t.Context(), signature, model.Block{x}, model.Block{y}, nil, stream.Settings{}))
	if !slices.Equal(e.Outliers, []int{7, 21}) || !strings.Contains(e.Report().String(), "sentinel") {
		t.Errorf("outliers is %v; expected 7 and 21 in\n%v", e.Outliers, e.Report())
	}
}

func TestGroupedEmulatorSwitchesOnItsLevel(t *testing.T) {
	x := slices.Repeat(floats.Span(make([]float64, 8), 0, 1), 2)
	y, labels := slices.Clone(x), slices.Concat(slices.Repeat([]string{"a"}, 8), slices.Repeat([]string{"b"}, 8))
	floats.Scale(-3, y[8:])
	signature := model.Signature{Name: "g", Inputs: []string{"x"}, Outputs: []string{"y"}}
	g := testutil.Must(FromGroupedRuns(t.Context(), signature, model.Block{x}, model.Block{y}, table.Column{Name: "experiment", Labels: labels}, nil, stream.Settings{}))
	points, coding := mat.NewDense(2, 1, []float64{0.4, 0.4}), g.Signature().Text
	actual := testutil.Must(model.EvaluateRows(parallel.Pool{}, g, points, model.Block{coding.Encode("b", "a")}))
	testutil.AssertAllClose(t, "y", actual.RawMatrix().Data, []float64{-1.2, 0.4}, 1e-9)
	_, err := model.EvaluateRows(parallel.Pool{}, g, points, model.Block{coding.Encode("c")})
	testutil.AssertErrorContains(t, err, "no runs of experiment c")
}

func TestAddedRunsReduceTheErrorOverTheFocus(t *testing.T) {
	g, _ := newScalarModel(2, func(x []float64) float64 { return math.Sin(9*x[0]) * math.Cos(7*x[1]) })
	corner := dist.Independent(dist.Diagonal, slices.Repeat([]dist.Marginal{testutil.Must(dist.Uniform(0.1, 0.3))}, 2)...)
	focus := model.BlockFromMatrix(testutil.Must(corner.Sample(t.Context(), CandidateCount, stream.Settings{})))
	sequential := testutil.Must(FromModelSequentially(t.Context(), g, newUnitCube(2), Options{Runs: 40}, func(*Emulator) (Assessment, error) { return Assessment{Focus: focus}, nil }))
	fixed := testutil.Must(FromModel(t.Context(), g, newUnitCube(2), Options{Runs: 40}))
	if actual, limit := computeHeldOutError(t.Context(), sequential, g, corner), computeHeldOutError(t.Context(), fixed, g, corner)/10; sequential.Runs != 40 || actual > limit {
		t.Errorf("%d runs have the error %v; expected 40 and at most %v", sequential.Runs, actual, limit)
	}
}

func benchmarkFit(b *testing.B, g model.Model, distribution *dist.Law, runs int) {
	var e *Emulator
	for b.Loop() {
		e = testutil.Must(FromModel(b.Context(), g, distribution, Options{Runs: runs}))
	}
	b.ReportMetric(computeHeldOutError(b.Context(), e, g, distribution), "held-out-rmse")
}

func BenchmarkFit50InputsOf500Runs(b *testing.B) {
	g, _ := newScalarModel(50, func(x []float64) float64 {
		sum := 2 * x[0] * x[1]
		for j, value := range x {
			sum += math.Sin(3*value+float64(j)) / float64(1+j)
		}
		return sum
	})
	benchmarkFit(b, g, newUnitCube(50), 500)
}

func BenchmarkFit1000OutputsOf100Runs(b *testing.B) {
	g, distribution := newSeriesModel(1000)
	benchmarkFit(b, g, distribution, 100)
}
