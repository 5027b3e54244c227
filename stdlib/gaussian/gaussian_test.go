package gaussian

import (
	"math"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distmv"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/internal/testutil"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/parallel"
	"github.com/wellposed/wellposed/stdlib/stream"
	"github.com/wellposed/wellposed/stdlib/table"
)

func assertApproxEqual(t *testing.T, label string, tolerance float64, actual []float64, expected ...float64) {
	t.Helper()
	if !floats.EqualApprox(actual, expected, tolerance) {
		t.Errorf("%s = %v, expected %v", label, actual, expected)
	}
}

func flattenMatrix(a mat.Matrix) []float64 { return mat.DenseCopyOf(a).RawMatrix().Data }

func newTrivariateNormal() *dist.Law {
	return testutil.Must(dist.Gaussian(parallel.Pool{}, []float64{1, -2, 3}, mat.NewDense(3, 3, []float64{4, 2, 0.5, 2, 3, 1.5, 0.5, 1.5, 2})))
}

func TestConditionalDensityIsJointOverMarginal(t *testing.T) {
	corr, _ := newTrivariateNormal().Corr()
	skewed := testutil.Must(dist.Joint(parallel.Pool{}, []string{"a", "b", "c"}, []*dist.Law{
		dist.Of(testutil.Must(dist.Lognormal(0, 0.5))), dist.Of(testutil.Must(dist.Uniform(0, 2))), dist.Of(testutil.Must(dist.Normal(1, 3))),
	}, corr))
	x := []float64{0.7, 1.6, 2.5}
	for _, distribution := range []*dist.Law{newTrivariateNormal(), skewed} {
		for _, given := range [][]int{{0}, {1}, {2, 0}, {1, 2}} {
			values, remaining := table.Gather(x, given), testutil.Must(complementIndices(distribution, given))
			actual := testutil.Must(Conditional(parallel.Pool{}, distribution, given, values)).LogPDF(table.Gather(x, remaining), nil)
			assertApproxEqual(t, "log density", 1e-10, []float64{actual}, distribution.LogPDF(x, nil)-testutil.Must(Marginal(parallel.Pool{}, distribution, given)).LogPDF(values, nil))
		}
	}
	if _, err := Conditional(parallel.Pool{}, skewed, []int{1}, []float64{3}); err == nil {
		t.Error("a value outside the support was accepted")
	}
}

func TestPartialCorrelationEqualsConditionalCorrelation(t *testing.T) {
	distribution := newTrivariateNormal()
	corr, _ := testutil.Must(Conditional(parallel.Pool{}, distribution, []int{2}, []float64{5})).Corr()
	assertApproxEqual(t, "partial correlation", 1e-10, testutil.Must(PartialCorrelations(parallel.Pool{}, distribution.Cov())).RawRowView(0)[:2], 1, corr.At(0, 1))
}

func TestPredictiveMatchesConditionedJointDistribution(t *testing.T) {
	prior, noise := newTrivariateNormal(), testutil.Must(dist.Gaussian(parallel.Pool{}, make([]float64, 3), mat.NewDense(3, 3, []float64{1, 0.4, 0, 0.4, 2, 0, 0, 0, 3})))
	joint := mat.NewDense(9, 9, nil)
	joint.Apply(func(i, j int, _ float64) float64 {
		if i/3 == j/3 {
			return prior.Cov().At(i%3, j%3) + noise.Cov().At(i%3, j%3)
		}
		return prior.Cov().At(i%3, j%3)
	}, joint)
	all := testutil.Must(dist.Gaussian(parallel.Pool{}, slices.Repeat(prior.Mean(), 3), joint))
	expected := testutil.Must(Marginal(parallel.Pool{}, testutil.Must(Conditional(parallel.Pool{}, all, []int{0, 1, 2, 4, 5}, []float64{1, 2, 3, 5, 6})), []int{1, 2, 3}))
	actual := testutil.Must(Predictive(parallel.Pool{}, prior, noise, model.Block{{1, math.NaN()}, {2, 5}, {3, 6}}))
	assertApproxEqual(t, "mean", 1e-10, actual.Mean(), expected.Mean()...)
	assertApproxEqual(t, "cov", 1e-10, flattenMatrix(actual.Cov()), flattenMatrix(expected.Cov())...)
}

func TestEMMatchesAndersonClosedForm(t *testing.T) {
	data := model.NewBlock(3, 60)
	newTrivariateNormal().Draw(stream.Seed(1).Generator(), data)
	x, y := data[0], data[1]
	intercept, slope := stat.LinearRegression(x[:8], y[:8], nil, false)
	residualVariance := stat.PopVariance(floats.AddScaledTo(make([]float64, 8), y[:8], -slope, x[:8]), nil)
	for i := 8; i < len(y); i++ { // this many missing values slow EM, so that a naive stopping rule would stop early
		y[i] = math.NaN()
	}
	mean, variance := stat.PopMeanVariance(x, nil)
	e := testutil.Must(EM(t.Context(), data[:2], Options{}))
	assertApproxEqual(t, "mean", 1e-9, e.Mean, mean, intercept+slope*mean)
	assertApproxEqual(t, "cov", 1e-9, flattenMatrix(e.Cov), variance, slope*variance, slope*variance, residualVariance+slope*slope*variance)
	assertApproxEqual(t, "filled", 1e-9, e.Filled.Columns()[1].Numbers[7:9], y[7], intercept+slope*x[8])
}

func TestEMMaximizesLikelihoodForAnyPattern(t *testing.T) {
	data, random := model.NewBlock(3, 80), stream.Seed(2).Rand()
	newTrivariateNormal().Draw(stream.Seed(2).Generator(), data)
	for range 100 {
		data[random.IntN(3)][random.IntN(80)] = math.NaN()
	}
	logLik := func(mean []float64, cov *mat.SymDense) (sum float64) {
		distribution, _ := distmv.NewNormal(mean, cov, nil)
		for i := range 80 {
			if observed := slices.DeleteFunc([]int{0, 1, 2}, func(j int) bool { return math.IsNaN(data[j][i]) }); len(observed) > 0 {
				marginal, _ := distribution.MarginalNormal(observed, nil)
				sum += marginal.LogProb(table.Gather(data.Point(nil, i), observed))
			}
		}
		return sum
	}
	e := testutil.Must(EM(t.Context(), data, Options{}))
	assertApproxEqual(t, "loglik", 1e-12, []float64{e.LogLik}, logLik(e.Mean, e.Cov))
	for range 20 {
		mean, cov, i, j := slices.Clone(e.Mean), mat.NewSymDense(3, flattenMatrix(e.Cov)), random.IntN(3), random.IntN(3)
		mean[i] += 1e-4 * random.NormFloat64()
		cov.SetSym(i, j, cov.At(i, j)+1e-4*random.NormFloat64())
		if !e.Converged || logLik(mean, cov) >= e.LogLik {
			t.Fatalf("converged %v, but a neighbour has the log likelihood %v", e.Converged, logLik(mean, cov))
		}
	}
}

// Murray's data (1977) have a saddle point at zero correlation, and maxima at variances of 8/3 and a correlation of ±1/2.
func TestEMEscapesSaddlePoint(t *testing.T) {
	missing := math.NaN()
	e := testutil.Must(EM(t.Context(), model.Block{
		{1, 1, -1, -1, 2, 2, -2, -2, missing, missing, missing, missing},
		{1, -1, 1, -1, missing, missing, missing, missing, 2, 2, -2, -2},
	}, Options{}))
	assertApproxEqual(t, "cov", 1e-8, []float64{e.Cov.At(0, 0), math.Abs(e.Cov.At(0, 1))}, 8.0/3, 4.0/3)
}

func TestPredictiveMatchesTheNoiseByName(t *testing.T) {
	newBivariate := func(names []string, first, second float64) *dist.Law {
		return testutil.Must(dist.Joint(parallel.Pool{}, names, []*dist.Law{dist.Of(testutil.Must(dist.Normal(0, first))), dist.Of(testutil.Must(dist.Normal(0, second)))}, nil))
	}
	next := testutil.Must(Predictive(parallel.Pool{}, newBivariate([]string{"a", "b"}, 3, 5), newBivariate([]string{"b", "a"}, 12, 4), nil))
	assertApproxEqual(t, "sd", 1e-12, next.SD(), 5, 13)
}

func TestEMRejectsUnidentifiableCovariance(t *testing.T) {
	missing := math.NaN()
	for expected, data := range map[string]model.Block{
		"no row has both x0 and x1": {{1, 2, 4, missing, missing}, {missing, missing, missing, 1, 2}},
		"x1 has no two values":      {{1, 2, 3}, {5, 5, missing}},
		"singular":                  {{1, 2, 3, 4}, {2, 4, 6, 8}},
		"has no maximum":            {{1, 2, 3, 4, 7}, {2, 5, missing, missing, missing}},
		"infinite at index 1":       {{1, math.Inf(1), 3}},
	} {
		if _, err := EM(t.Context(), data, Options{}); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("error is %v, expected it to contain %q", err, expected)
		}
	}
}
