package regress

import (
	"context"
	"math"
	"slices"
	"testing"

	"github.com/wellposed/wellposed/stdlib/internal/testutil"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/parallel"
	"github.com/wellposed/wellposed/stdlib/stream"
)

func drawUniformPoints(seed stream.Seed, variables, n int) model.Block {
	x, g := model.NewBlock(variables, n), seed.Generator()
	for _, column := range x {
		g.Uniform(column)
	}
	return x
}

func predictAt(p Predictor, at ...[]float64) *Prediction {
	return testutil.Must(p.Predict(context.Background(), at, stream.Settings{}))[0]
}

func TestKrigingReproducesTuoAndWu(t *testing.T) {
	x, y := model.Block{{0, 0.25, 0.5, 0.75, 1}}, []float64{0.1, 0.4, 0.5, 1.1, 1.9}
	kernel := testutil.Must(NewMatern(2.5, []float64{1 / math.Sqrt2}))
	k := testutil.Must(Krige(t.Context(), x, y, KrigingOptions{Kernel: kernel, Lambda: new(0.0)}))
	testutil.AssertClose(t, "norm2", k.Norm2, 7.5246261689, 1e-8)
	testutil.AssertClose(t, "mean", predictAt(k, []float64{0.6}).Mean[0], 0.6636309509, 1e-9)
	k = testutil.Must(Krige(t.Context(), x, y, KrigingOptions{Kernel: kernel, Lambda: new(0.1)}))
	testutil.AssertClose(t, "variance", math.Pow(predictAt(k, []float64{0.6}).SD[0]/k.Amplitude, 2), 0.0468264243, 1e-9)
}

func simulateResponse(x model.Block, noise float64) []float64 {
	y, random := make([]float64, len(x[0])), stream.Seed(5).Rand()
	for i := range y {
		y[i] = math.Sin(7*x[0][i]) + x[1][i] + noise*random.NormFloat64()
	}
	return y
}

func TestLeaveOneOutMatchesRefitting(t *testing.T) {
	x := drawUniformPoints(2, 2, 20)
	y := simulateResponse(x, 0.05)
	for _, trend := range []Trend{ZeroTrend, ConstantTrend, LinearTrend} {
		options := KrigingOptions{Kernel: testutil.Must(NewMatern(1.5, []float64{0.3, 2})), Lambda: new(0.01), Trend: trend}
		all := testutil.Must(Krige(t.Context(), x, y, options))
		residuals, sd, err := all.ComputeLeaveOneOut(parallel.Pool{})
		rest := testutil.Must(Krige(t.Context(), x.Slice(1, 20), y[1:], options))
		p := predictAt(rest, x.Slice(0, 1)...)
		testutil.AssertClose(t, "error", testutil.Must(residuals, err)[0], y[0]-p.Mean[0], 1e-10)
		testutil.AssertClose(t, "sd", sd[0]/all.Amplitude, p.ObservedSD[0]/rest.Amplitude, 1e-10)
	}
}

func TestKrigingEstimatesTheNoiseInAnyUnits(t *testing.T) {
	x := drawUniformPoints(3, 2, 100)
	y := simulateResponse(x, 0.1)
	k := testutil.Must(Krige(t.Context(), x, y, KrigingOptions{}))
	testutil.AssertClose(t, "noise", k.Noise, 0.1, 0.025) // three standard errors
	for i := range y {
		x[0][i], y[i] = 1e9+1e6*x[0][i], 1e-12*y[i]
	}
	scaled := testutil.Must(Krige(t.Context(), x, y, KrigingOptions{}))
	testutil.AssertClose(t, "scaled noise", scaled.Noise*1e12, k.Noise, 1e-4)
	testutil.AssertClose(t, "scaled length", scaled.Length[0]/1e6/k.Length[0], 1, 0.01)
	if !k.Converged || k.Length[1] < 3*k.Length[0] {
		t.Errorf("converged %v, with lengths %v", k.Converged, k.Length)
	}
}

func TestKrigingRejectsConflictingReplicates(t *testing.T) {
	x := model.Block{{0, 0.5, 0.5, 1}}
	options := KrigingOptions{Kernel: testutil.Must(NewMatern(2.5, []float64{1})), Lambda: new(0.0)}
	_, err := Krige(t.Context(), x, []float64{0, 1, 2, 0}, options)
	testutil.AssertErrorContains(t, err, "coincide")
	testutil.AssertClose(t, "a replicate", predictAt(testutil.Must(Krige(t.Context(), x, []float64{0, 1, 1, 0}, options)), x[0]).Mean[1], 1, 1e-9)
}

// sampleSine returns n evenly spaced points from 0 to 1, and offset + sin(6 x) at each.
func sampleSine(n int, offset float64) (x, y []float64) {
	x = buildPowers(n, 1)[1]
	for _, at := range x {
		y = append(y, offset+math.Sin(6*at))
	}
	return x, y
}

func TestDuplicatesOfExactObservationsChangeNothing(t *testing.T) {
	x, y := sampleSine(8, 0)
	for _, lambda := range []*float64{nil, new(0.0)} {
		once := testutil.Must(Krige(t.Context(), model.Block{x}, y, KrigingOptions{Lambda: lambda}))
		thrice := testutil.Must(Krige(t.Context(), model.Block{slices.Repeat(x, 3)}, slices.Repeat(y, 3), KrigingOptions{Lambda: lambda}))
		actual, expected := predictAt(thrice, []float64{0.2}), predictAt(once, []float64{0.2})
		assertAllApprox(t, "mean and sd", append(actual.Mean, actual.SD...), append(expected.Mean, expected.SD...), 0)
		if residuals, _, err := thrice.ComputeLeaveOneOut(parallel.Pool{}); len(residuals) != 24 || residuals[9] != residuals[1] {
			t.Errorf("the leave-one-out errors are %v: %v", residuals, err)
		}
	}
}

func TestKrigingRejectsOrAbsorbsLargeOffset(t *testing.T) {
	x, y := sampleSine(20, 1e9)
	_, err := Krige(t.Context(), model.Block{x}, y, KrigingOptions{})
	testutil.AssertErrorContains(t, err, `trend="constant"`)
	k := testutil.Must(Krige(t.Context(), model.Block{x}, y, KrigingOptions{Trend: ConstantTrend}))
	testutil.AssertClose(t, "mean", predictAt(k, []float64{0.21}).Mean[0], 1e9+math.Sin(1.26), 1e-3)
	options := KrigingOptions{Kernel: testutil.Must(NewMatern(2.5, []float64{1})), Lambda: new(0.0)}
	_, err = Krige(t.Context(), model.Block{{0, 0.5, 0.5, 1}}, []float64{1e5, 1e5 + 1, 1e5 + 2, 1e5}, options)
	testutil.AssertErrorContains(t, err, "coincide")
}

func TestKrigingFindsTheLengthWithinClustersFarApart(t *testing.T) {
	x, y := sampleSine(30, 0)
	for _, at := range x[:30] {
		x, y = append(x, 1e6+at), append(y, math.Cos(6*at))
	}
	k := testutil.Must(Krige(t.Context(), model.Block{x}, y, KrigingOptions{}))
	assertAllApprox(t, "mean", predictAt(k, []float64{0.21, 1e6 + 0.21}).Mean, []float64{math.Sin(1.26), math.Cos(1.26)}, 1e-3)
}

func TestKrigingFindsShortLengthAlongOneVariable(t *testing.T) {
	for seed := range stream.Seed(4) {
		x, y := drawUniformPoints(seed, 5, 60), make([]float64, 60)
		for i := range y {
			y[i] = math.Sin(25*x[2][i]) + 0.1*x[1][i]
		}
		k := testutil.Must(Krige(t.Context(), x, y, KrigingOptions{}))
		testutil.AssertClose(t, "mean", predictAt(k, model.BroadcastPoint(slices.Repeat([]float64{0.45}, 5))...).Mean[0], math.Sin(25*0.45)+0.045, 0.05)
	}
}

func TestKrigingOfManyPointsFindsTheNoiseByBlocks(t *testing.T) {
	if testing.Short() {
		t.Skip("slow without the vector kernels")
	}
	x := drawUniformPoints(4, 2, 600)
	k := testutil.Must(Krige(t.Context(), x, simulateResponse(x, 0.1), KrigingOptions{Trend: ConstantTrend}))
	testutil.AssertClose(t, "noise", k.Noise, 0.1, 0.009) // three standard errors
	at := drawUniformPoints(5, 2, 500)
	p := predictAt(k, at...)
	var squares float64
	for i, truth := range simulateResponse(at, 0) {
		z := (p.Mean[i] - truth) / p.SD[i]
		squares += z * z / 500
	}
	testutil.AssertClose(t, "the mean square of the standardized errors", squares, 1, 0.7) // they have about 20 degrees of freedom
	one := testutil.Must(k.Predict(t.Context(), at, stream.Settings{Workers: 1}))[0]
	assertAllApprox(t, "sd on one worker", one.SD, p.SD, 0)
}

func TestMeanEvaluatorMatchesPredictAndItsDifferences(t *testing.T) {
	const h = 1e-6
	x := drawUniformPoints(6, 2, 25)
	for _, trend := range []Trend{ZeroTrend, ConstantTrend, LinearTrend} {
		k := testutil.Must(Krige(t.Context(), x, simulateResponse(x, 0), KrigingOptions{Kernel: testutil.Must(NewMatern(2.5, []float64{0.3, 0.8})), Lambda: new(1e-6), Trend: trend}))
		mean, gradient := make([]float64, 1), model.NewBlock(2, 1)
		k.NewMeanEvaluator().Eval(model.Block{{0.4}, {1.3}}, mean, gradient)
		p := predictAt(k, []float64{0.4, 0.4 + h, 0.4 - h, 0.4, 0.4}, []float64{1.3, 1.3, 1.3, 1.3 + h, 1.3 - h}).Mean
		assertAllApprox(t, "mean and gradient", gradient.Point(mean, 0), []float64{p[0], (p[1] - p[2]) / (2 * h), (p[3] - p[4]) / (2 * h)}, 1e-6)
	}
}

func BenchmarkKriging2000(b *testing.B) {
	x, at := drawUniformPoints(1, 3, 2000), drawUniformPoints(2, 3, 2000)
	y, expected := simulateResponse(x, 0), simulateResponse(at, 0)[0]
	options := KrigingOptions{Kernel: testutil.Must(NewMatern(2.5, []float64{0.5})), Lambda: new(1e-4)}
	for b.Loop() {
		testutil.AssertClose(b, "mean", predictAt(testutil.Must(Krige(b.Context(), x, y, options)), at...).Mean[0], expected, 0.02)
	}
}

func TestEstimatedKernelMaximizesTheLikelihood(t *testing.T) {
	for seed := range stream.Seed(8) {
		x := drawUniformPoints(seed, 2, 40)
		y := simulateResponse(x, 0.01*math.Pow(1.7, float64(seed)))
		k, random := testutil.Must(Krige(t.Context(), x, y, KrigingOptions{})), seed.Rand()
		for try := range 40 {
			perturb := func(v float64) float64 { return v * math.Exp([]float64{0.05, 2}[try%2]*random.NormFloat64()) }
			options := KrigingOptions{Kernel: &Matern{k.Kernel.WithLength([]float64{perturb(k.Length[0]), perturb(k.Length[1])})}, Lambda: new(perturb(k.Lambda))}
			if other := testutil.Must(Krige(t.Context(), x, y, options)); other.LogLik > k.LogLik+0.005 {
				t.Errorf("%v has the log likelihood %v, but %v has %v", k.Kernel, k.LogLik, other.Kernel, other.LogLik)
			}
		}
	}
}
