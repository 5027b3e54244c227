package mcmc

import (
	"math"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/internal/testutil"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/parallel"
	"github.com/wellposed/wellposed/stdlib/stream"
)

func newNormal(mean, sd float64) *dist.Law { return dist.Of(testutil.Must(dist.Normal(mean, sd))) }

func TestPMCFindsMomentsAndEvidence(t *testing.T) {
	for name, c := range map[string]struct {
		target             Target
		start              Start
		mean, sd, evidence float64
	}{
		"student": {newDifferentiableTarget(1, newStudentLogPosterior(-4, -1, 0, 2, 6)), Start{Law: newNormal(0, 5)}, 0.0425173244, math.Sqrt(1.0215592309), -14.3333274804},
		"banana":  {newBlackBoxTarget(2, banana), Start{Point: []float64{1, 1}}, 0, 2, math.Log(4 * math.Pi)},
		"narrow":  {OfLaw(newNormal(7, 1e-9)), Start{Law: newNormal(0, 1)}, 7, 1e-9, 0},
		"bounded": {OfLaw(dist.Of(testutil.Must(dist.Uniform(1, 3)))), Start{Law: newNormal(0, 4)}, 2, 1 / math.Sqrt(3), 0},
	} {
		r := testutil.Must(PMC(t.Context(), c.target, c.start, PMCOptions{N: 4000}))
		testutil.AssertClose(t, name+" mean", r.Mean[0], c.mean, 6*c.sd/math.Sqrt(r.ESS))
		testutil.AssertClose(t, name+" sd", r.SD[0], c.sd, 8*c.sd/math.Sqrt(r.ESS))
		testutil.AssertClose(t, name+" evidence", r.LogEvidence, c.evidence, 4*r.LogEvidenceSE)
		if !r.Converged || r.ESS < 500 {
			t.Errorf("%s: %v", name, r.Report())
		}
	}
}

func TestVariationalMatchesKnownOptima(t *testing.T) {
	r := testutil.Must(Variational(t.Context(), newBlackBoxTarget(1, newStudentLogPosterior(-4, -1, 0, 2, 6)), Start{Point: []float64{1}}, stream.Settings{}))
	testutil.AssertClose(t, "mean", r.Mean[0], 0.0375983820, 1e-4)
	testutil.AssertClose(t, "variance", r.Cov.At(0, 0), 0.9668447987, 1e-4)
	testutil.AssertClose(t, "bound", r.ELBO, -14.3431492081, 1e-5)

	// For the density exp(s - exp(s)) the best distribution is N(-1/2, 1), and the walk's steps are independent.
	for _, p := range []int{1, 2, 3, 6} {
		target, _, _ := newSkewedWalkTarget(p)
		r := testutil.Must(Variational(t.Context(), target, Start{Point: make([]float64, p)}, stream.Settings{}))
		tol := 1e-4
		if p > 3 {
			tol = 0.02 // Sobol' points
		}
		testutil.AssertClose(t, "last mean", r.Mean[p-1]/float64(p), -0.5, tol)
		testutil.AssertClose(t, "last variance", r.Cov.At(p-1, p-1)/float64(p), 1, tol)
		testutil.AssertClose(t, "covariance", r.Cov.At(0, p-1), 1, tol)
		testutil.AssertClose(t, "bound", r.ELBO/float64(p), num.LogSqrtTwoPi-1, tol)
		if !r.Converged {
			t.Error(r.Report())
		}
	}
}

func TestVariationalRejectsBoundedDensity(t *testing.T) {
	_, err := Variational(t.Context(), newDifferentiableTarget(1, func(x []float64) float64 { return math.Log(x[0]) - x[0] }), Start{Point: []float64{1}}, stream.Settings{})
	if err == nil || !strings.Contains(err.Error(), "positive everywhere") {
		t.Errorf("got %v", err)
	}
}

// newLinearModel multiplies one input by each entry.
func newLinearModel(entries ...float64) model.Model {
	return testutil.Must(model.NewMatrix(mat.NewDense(len(entries), 1, entries)))
}

func newAutoregressiveSystem(observations ...float64) System {
	unit := newNormal(0, 1)
	return System{Step: newLinearModel(0.9), Observe: newLinearModel(1), Initial: unit, Process: unit, Noise: unit, Observations: model.Block{observations}}
}

func TestFilterMatchesKalman(t *testing.T) {
	observations := []float64{1, 0.5, math.NaN(), -0.3, 2, 3, math.NaN(), 1}
	r := testutil.Must(Filter(t.Context(), newAutoregressiveSystem(observations...), FilterOptions{N: 50000}))
	mean, variance, loglik := 0.0, 1.0, 0.0
	for i, y := range observations {
		if mean, variance = 0.9*mean, 0.81*variance+1; !math.IsNaN(y) {
			loglik += testutil.Must(dist.Normal(mean, math.Sqrt(variance+1))).LogPDF(y)
			mean, variance = mean+variance/(variance+1)*(y-mean), variance/(variance+1)
		}
		testutil.AssertClose(t, "mean", r.Mean.At(i, 0), mean, 0.03)
		testutil.AssertClose(t, "sd", r.SD.At(i, 0), math.Sqrt(variance), 0.02)
	}
	testutil.AssertClose(t, "loglik", r.LogLik, loglik, 0.05)
}

func TestFilterWithCorrelatedNoise(t *testing.T) {
	system := newAutoregressiveSystem()
	system.Step, system.Process, system.Observe = newLinearModel(1), nil, newLinearModel(1, 1)
	system.Noise = testutil.Must(dist.Gaussian(parallel.Pool{}, []float64{0, 0}, mat.NewDense(2, 2, []float64{1, 0.5, 0.5, 1})))
	system.Observations = model.Block{{1, math.NaN()}, {2, 0.5}}
	r := testutil.Must(Filter(t.Context(), system, FilterOptions{N: 50000}))
	// The pair is worth one observation of 1.5 with variance 0.75.
	precision := 1 + 1/0.75 + 1
	testutil.AssertClose(t, "mean", r.Mean.At(1, 0), (1.5/0.75+0.5)/precision, 0.015)
	testutil.AssertClose(t, "sd", r.SD.At(1, 0), 1/math.Sqrt(precision), 0.01)
}

func TestFilterReportsWeightDegeneracy(t *testing.T) {
	if r := testutil.Must(Filter(t.Context(), newAutoregressiveSystem(0, 30, 0), FilterOptions{})); r.Converged {
		t.Errorf("an outlier: %v", r.Report())
	}
	// A constant that observations drag slowly out of its prior keeps even weights, but runs out of distinct values.
	system := newAutoregressiveSystem(make([]float64, 400)...)
	system.Step, system.Process, system.Initial, system.Noise = newLinearModel(1), nil, newNormal(6, 1), newNormal(0, 5)
	if r := testutil.Must(Filter(t.Context(), system, FilterOptions{N: 2000})); r.Converged {
		t.Errorf("an undisturbed state: %v", r.Report())
	}
}

func TestFilterReportsPathDegeneracy(t *testing.T) {
	system := newAutoregressiveSystem(make([]float64, 400)...)
	system.Step, system.Initial, system.Noise = newLinearModel(1), newNormal(6, 1), newNormal(0, 5)
	for _, process := range []float64{1e-9, 1e-4, 1e-2, 0.3} {
		system.Process = newNormal(0, process)
		mean, variance := 6.0, 1.0
		for range 400 {
			variance += process * process
			mean, variance = mean*25/(variance+25), variance*25/(variance+25)
		}
		r := testutil.Must(Filter(t.Context(), system, FilterOptions{N: 2000}))
		if right := math.Abs(r.Mean.At(399, 0)-mean) < 0.3*math.Sqrt(variance); r.Converged != right {
			t.Errorf("process %v, Kalman's mean %v: %v", process, mean, r.Report())
		}
	}
}

func TestPMCReachesHeavyTails(t *testing.T) {
	r := testutil.Must(PMC(t.Context(), newBlackBoxTarget(1, func(x []float64) float64 { return -math.Log1p(x[0] * x[0]) }), Start{Point: []float64{0}}, PMCOptions{}))
	if testutil.AssertClose(t, "evidence of a Cauchy density", r.LogEvidence, math.Log(math.Pi), 4*r.LogEvidenceSE); !r.Converged {
		t.Error(r.Report())
	}
}

func TestPMCReportsImproperDensity(t *testing.T) {
	for name, f := range map[string]func(x []float64) float64{
		"endless modes": func(x []float64) float64 { return 30 * math.Cos(x[0]) },
		"a floor":       func(x []float64) float64 { return math.Log(math.Exp(-x[0]*x[0]/2) + 1e-2) },
	} {
		if r := testutil.Must(PMC(t.Context(), newBlackBoxTarget(1, f), Start{Point: []float64{0.1}}, PMCOptions{})); r.Converged {
			t.Errorf("%s: %v", name, r.Report())
		}
	}
}

func TestTailIndexOfParetoWeights(t *testing.T) {
	weights := make([]float64, 1000)
	for i := range weights {
		weights[i] = math.Pow(float64(i)+0.5, -0.8)
	}
	testutil.AssertClose(t, "k", estimateTailIndex(slices.Sorted(slices.Values(weights)), 30), 0.8, 0.01)
}
