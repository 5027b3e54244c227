package dist

import (
	"math"
	"testing"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distmv"

	"github.com/wellposed/wellposed/stdlib/internal/testutil"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/parallel"
	"github.com/wellposed/wellposed/stdlib/stream"
)

func newBivariate(a, b Marginal, rho float64) *Law {
	return testutil.Must(Joint(parallel.Pool{}, []string{"a", "b"}, []*Law{Of(a), Of(b)}, mat.NewDense(2, 2, []float64{1, rho, rho, 1})))
}

func TestCopulaCovarianceMatchesClosedForms(t *testing.T) {
	unitUniform, skewed := testutil.Must(Uniform(0, 1)), testutil.Must(Lognormal(0.3, 0.8))
	for _, rho := range []float64{-0.99, -0.3, 0.6} {
		testutil.AssertClose(t, "two uniforms", newBivariate(unitUniform, unitUniform, rho).Cov().At(0, 1), math.Asin(rho/2)/(2*math.Pi), 1e-10)
		testutil.AssertClose(t, "a normal and a uniform", newBivariate(newStandardNormal(), unitUniform, rho).Cov().At(0, 1), rho/(2*math.SqrtPi), 1e-10)
		testutil.AssertClose(t, "a normal and a lognormal", newBivariate(newStandardNormal(), skewed, rho).Cov().At(0, 1), rho*0.8*skewed.Mean(), 1e-10)
		testutil.AssertClose(t, "two lognormals", newBivariate(skewed, skewed, rho).Cov().At(0, 1), newBivariate(skewed, testutil.Must(Truncate(skewed, 1e-30, inf)), rho).Cov().At(0, 1), 1e-8)
	}
}

func TestGaussiansAgreeWithGonum(t *testing.T) {
	means := [][]float64{{1, 2, 3}, {0, 2.5, 1}}
	covs := []*mat.SymDense{
		mat.NewSymDense(3, []float64{4, 2, 0.5, 2, 3, 1.5, 0.5, 1.5, 2}), mat.NewSymDense(3, []float64{1, -0.3, 0, -0.3, 2, 1, 0, 1, 5}),
	}
	a, b := testutil.Must(Gaussian(parallel.Pool{}, means[0], covs[0])), testutil.Must(Gaussian(parallel.Pool{}, means[1], covs[1]))
	first, _ := distmv.NewNormal(means[0], covs[0], nil)
	second, _ := distmv.NewNormal(means[1], covs[1], nil)
	testutil.AssertClose(t, "log density", a.LogPDF(means[1], nil), first.LogProb(means[1]), 1e-12)
	testutil.AssertClose(t, "as a model", testutil.Must(model.EvaluatePoint(t.Context(), a.LogDensity(), means[1], nil))[0], first.LogProb(means[1]), 1e-12)
	testutil.AssertClose(t, "entropy", a.Entropy(), first.Entropy(), 1e-12)
	testutil.AssertClose(t, "KL", testutil.Must(KL(a, b)), distmv.KullbackLeibler{}.DistNormal(first, second), 1e-12)
	if !mat.EqualApprox(a.Cov(), covs[0], 1e-14) {
		t.Errorf("Cov = %v", a.Cov())
	}
}

func TestUnivariateKLMatchesClosedForms(t *testing.T) {
	kl := func(a, b Marginal) float64 { return testutil.Must(KL(Of(a), Of(b))) }
	testutil.AssertClose(t, "exponentials", kl(testutil.Must(Gamma(1, 2)), testutil.Must(Weibull(1, 3))), math.Log(6)+1.0/6-1, 1e-9)
	testutil.AssertClose(t, "uniform in normal", kl(testutil.Must(Uniform(0, 1)), newStandardNormal()), math.Log(2*math.Pi)/2+1.0/6, 1e-9)
	testutil.AssertClose(t, "uniform in triangle", kl(testutil.Must(Uniform(0, 1)), testutil.Must(Triangular(0, 0.3, 1))), 1-math.Ln2, 1e-8)
	testutil.AssertClose(t, "half of a normal", kl(testutil.Must(Truncate(newStandardNormal(), 0, inf)), newStandardNormal()), math.Ln2, 1e-9)
	testutil.AssertClose(t, "a wider support", kl(newStandardNormal(), testutil.Must(Uniform(-99, 99))), inf, 0)
	testutil.AssertClose(t, "Cauchy in normal", kl(testutil.Must(Student(1, 0, 1)), newStandardNormal()), inf, 0)
	disjoint := testutil.Must(Mixture([]float64{1, 1}, []Marginal{testutil.Must(Uniform(0, 1)), testutil.Must(Uniform(2, 3))}))
	testutil.AssertClose(t, "a gap in the support", kl(testutil.Must(Uniform(0, 3)), disjoint), inf, 0)
	testutil.AssertClose(t, "across the gap", kl(disjoint, testutil.Must(Uniform(0, 3))), math.Log(1.5), 1e-9)
}

// In floating point, -1 plus the width of [-1, 0.1] is more than 0.1.
func TestUniformQuantilesStayWithinBounds(t *testing.T) {
	for _, lo := range []float64{-1, -0.3, -0.7, -9} {
		marginal, x := testutil.Must(Uniform(lo, 0.1)), []float64{-40, 40}
		testutil.AssertClose(t, "upper bound", marginal.Quantile(1), 0.1, 0)
		testutil.AssertClose(t, "lower bound", marginal.UpperQuantile(1), lo, 0)
		testutil.AssertClose(t, "uniform in triangle", testutil.Must(KL(Of(marginal), Of(testutil.Must(Triangular(lo, 0, 0.1))))), 1-math.Ln2, 1e-8)
		if FromScores(marginal, x, x); x[0] < lo || x[1] > 0.1 {
			t.Errorf("%v has quantiles %v outside its support", marginal, x)
		}
	}
}

func TestCopulaMomentsMatchMonteCarlo(t *testing.T) {
	a, b := newBivariate(testutil.Must(Gamma(3, 2)), newBimodal(), 0.7), newBivariate(testutil.Must(Lognormal(0.2, 0.6)), testutil.Must(Student(8, 0, 2)), -0.2)
	const n = 1 << 15
	x := testutil.Must(a.Sample(t.Context(), n, stream.Settings{Seed: 1, Workers: 1}))
	if !mat.Equal(x, testutil.Must(a.Sample(t.Context(), n, stream.Settings{Seed: 1, Workers: 3}))) {
		t.Error("the sample depends on the number of workers")
	}
	assertWithin4SE := func(label string, expected float64, f func(point []float64) float64) {
		values := make([]float64, n)
		for i := range values {
			values[i] = f(x.RawRowView(i))
		}
		mean, sd := stat.MeanStdDev(values, nil)
		testutil.AssertClose(t, label, expected, mean, 4*sd/math.Sqrt(n))
	}
	mean := a.Mean()
	assertWithin4SE("cov", a.Cov().At(0, 1), func(p []float64) float64 { return (p[0] - mean[0]) * (p[1] - mean[1]) })
	assertWithin4SE("entropy", a.Entropy(), func(p []float64) float64 { return -a.LogPDF(p, nil) })
	assertWithin4SE("KL", testutil.Must(KL(a, b)), func(p []float64) float64 { return a.LogPDF(p, nil) - b.LogPDF(p, nil) })
}

func TestJacobiansMatchFiniteDifferences(t *testing.T) {
	skewed, point := testutil.Must(Weibull(2, 3)), []float64{1.5, 0.4}
	for _, m := range []model.Model{
		newBivariate(testutil.Must(Normal(1, 2)), testutil.Must(Normal(0, 0.3)), 0.6).LogDensity(), newBivariate(newStandardNormal(), newStandardNormal(), 0).LogDensity(),
		newBivariate(skewed, newBimodal(), 0.6).LogDensity(), testutil.Must(newBivariate(skewed, newBimodal(), 0).Distribution()), LinkOf(newBimodal()).Model(),
	} {
		p := len(m.Signature().Inputs)
		blackBox := model.BlackBox(m.Signature(), model.Traits{BlackBox: "hidden"}, func() model.Runner { return m.NewEvaluator() })
		points := mat.NewDense(1, p, point[:p])
		actual, expected := testutil.Must(model.EvaluateJacobians(parallel.Pool{}, m, points, nil)), testutil.Must(model.EvaluateJacobians(parallel.Pool{}, blackBox, points, nil))
		if !mat.EqualApprox(actual, expected, 1e-7) {
			t.Errorf("%s has the Jacobian %v, expected %v", m.Signature().Name, actual.RawRowView(0), expected.RawRowView(0))
		}
	}
}

func BenchmarkFromScores(b *testing.B) {
	m, z, x := testutil.Must(Gamma(3, 2)), make([]float64, model.BlockSize), make([]float64, model.BlockSize)
	stream.Seed(1).Generator().Normal(z)
	for b.Loop() {
		FromScores(m, x, z)
	}
	if math.Abs(m.CDF(x[0])-Phi(z[0])) > 1e-10 {
		b.Errorf("the score %v gives %v", z[0], x[0])
	}
}
