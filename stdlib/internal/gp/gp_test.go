package gp

import (
	"math"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/integrate/quad"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat/distmv"

	"github.com/wellposed/wellposed/stdlib/internal/optimize"
	"github.com/wellposed/wellposed/stdlib/internal/testutil"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/parallel"
	"github.com/wellposed/wellposed/stdlib/stream"
)

func TestMaternMatchesBesselIntegral(t *testing.T) {
	for _, nu := range []float64{0.05, 0.5, 0.8, 1, 1.5, 2, 2.5, 3.7, 10.5, 12} {
		k := testutil.Must(NewMatern(nu, nil))
		for _, r := range []float64{1e-8, 1e-3, 0.1, 1, 4} {
			z := math.Sqrt(2*nu) * r
			logGamma, _ := math.Lgamma(nu)
			integrand := func(u float64) float64 {
				return math.Exp(nu*math.Log(z/2)-logGamma-z*math.Cosh(u)) * 2 * math.Cosh(nu*u)
			}
			testutil.AssertClose(t, k.String(), k.ComputeCorrelation(r), quad.Fixed(integrand, 0, 28, 600, nil, 0), 1e-12)
		}
		testutil.AssertClose(t, "at 0", k.ComputeCorrelation(0), 1, 0)
		testutil.AssertClose(t, "far away", k.ComputeCorrelation(1e200), 0, 1e-25)
	}
	for _, nu := range []float64{1e9, 1e14, math.Inf(1)} {
		testutil.AssertClose(t, "the smooth limit", testutil.Must(NewMatern(nu, nil)).ComputeCorrelation(1.3), math.Exp(-1.3*1.3/2), 1e-14+1/nu)
	}
	testutil.AssertClose(t, "the rough limit", testutil.Must(NewMatern(1e-200, nil)).ComputeCorrelation(1), 0, 1e-20)
}

// simulateData returns n noisy observations of a smooth function of two variables, with the second one as the trend.
func simulateData(n int) Data {
	x, y, generator := model.NewBlock(2, n), make([]float64, n), stream.Seed(1).Generator()
	generator.Uniform(x[0])
	generator.Uniform(x[1])
	generator.Normal(y)
	for i := range y {
		y[i] = math.Sin(7*x[0][i]) + x[1][i] + 0.1*y[i]
	}
	return Data{X: x, Y: y, Trend: x[1:]}
}

func TestDevianceGradientMatchesFiniteDifferences(t *testing.T) {
	for _, nu := range []float64{0.5, 0.7, 2.5, 3, math.Inf(1)} {
		kernel := testutil.Must(NewMatern(nu, nil))
		l := newProfileLikelihood(parallel.Pool{}, kernel, nil, simulateData(30))
		v, actual, expected := []float64{-1, 0.3, -4}, make([]float64, 3), make([]float64, 3)
		testutil.Must(l.computeDeviance(v, actual))
		testutil.Must(optimize.WithDifferences(func(v []float64) (float64, error) { return l.computeDeviance(v, nil) })(v, expected))
		for j := range v {
			testutil.AssertClose(t, kernel.String(), actual[j], expected[j], 1e-7)
		}
	}
}

// With the prior beta ~ N(m, sd^2) as an auxiliary observation, y is normal with mean F m and covariance
// amplitude^2 (K + nugget) + sd^2 F F'.
func TestDevianceWithPriorMatchesMarginalDensity(t *testing.T) {
	const n, amplitude, priorMean, priorSD = 12, 0.7, 0.4, 1.5
	data, kernel := simulateData(n), testutil.Must(NewMatern(1.5, []float64{0.3}))
	data.Auxiliary = model.Block{{amplitude / priorSD}, {amplitude * priorMean / priorSD}}
	nugget, trend, cov := floats.Span(make([]float64, n), 0.01, 0.2), data.Trend[0], mat.NewSymDense(n, nil)
	for i := range n {
		for j := range i + 1 {
			correlation := kernel.ComputeCorrelation(floats.Distance(data.X.Point(nil, i), data.X.Point(nil, j), 2) / 0.3)
			cov.SetSym(i, j, amplitude*amplitude*correlation+priorSD*priorSD*trend[i]*trend[j])
		}
		cov.SetSym(i, i, cov.At(i, i)+amplitude*amplitude*nugget[i])
	}
	normal, _ := distmv.NewNormal(floats.ScaleTo(make([]float64, n), priorMean, trend), cov, nil)
	// The deviance omits the normalizing constants of the observations and of the prior.
	expected := -2*normal.LogProb(data.Y) - n*math.Log(2*math.Pi) - 2*math.Log(priorSD)
	testutil.AssertClose(t, "deviance", testutil.Must(Condition(parallel.Pool{}, kernel, nugget, data)).ComputeDeviance(amplitude), expected, 1e-10)
}
