package dist

import (
	"math"
	"strings"
	"testing"

	"gonum.org/v1/gonum/integrate/quad"

	"github.com/wellposed/wellposed/stdlib/internal/testutil"
)

var inf = math.Inf(1)

func newStandardNormal() Marginal { return testutil.Must(Normal(0, 1)) }

func newBimodal() Marginal {
	return testutil.Must(Mixture([]float64{3, 7}, []Marginal{testutil.Must(Normal(-2, 1)), testutil.Must(Normal(2, 1))}))
}

func newTestMarginals() []Marginal {
	if testing.Short() {
		return []Marginal{testutil.Must(Triangular(1, 2, 5)), testutil.Must(Gumbel(1013, 558)), testutil.Must(Weibull(1.5, 2)), testutil.Must(Gamma(3, 2)), newBimodal()}
	}
	return []Marginal{
		testutil.Must(Normal(3, 2)), testutil.Must(Lognormal(0.5, 0.4)), testutil.Must(Uniform(-1, 3)),
		testutil.Must(Triangular(1, 2, 5)), testutil.Must(Triangular(0, 0, 1)), testutil.Must(Triangular(-1, 0, 0)),
		testutil.Must(Gumbel(1013, 558)), testutil.Must(Weibull(1.5, 2)), testutil.Must(Weibull(0.7, 1e-9)), testutil.Must(Weibull(2000, 1)),
		testutil.Must(Gamma(3, 2)), testutil.Must(Gamma(0.3, 1e6)), testutil.Must(Gamma(1, 1)), testutil.Must(Gamma(1e6, 1)),
		testutil.Must(Beta(2, 5)), testutil.Must(Beta(0.5, 3)), testutil.Must(Beta(1, 1)), testutil.Must(Beta(3, 1e6)), testutil.Must(Beta(1e6, 1e6)),
		testutil.Must(Exponential(3)), testutil.Must(Loguniform(1e-3, 50)), testutil.Must(Loguniform(100, 101)), testutil.Must(BetaBetween(2, 5, -3, 7)),
		testutil.Must(Student(9, 1, 2)), testutil.Must(Student(9e4, 0, 1)), testutil.Must(Student(1e5, 0, 1)), testutil.Must(Student(1e300, 0, 1)),
		testutil.Must(Truncate(testutil.Must(Normal(30, 8)), 15, inf)), testutil.Must(Truncate(testutil.Must(Gumbel(1013, 558)), 500, 3000)),
		testutil.Must(Truncate(newStandardNormal(), 9, inf)), testutil.Must(Truncate(newStandardNormal(), -inf, -50)), testutil.Must(Truncate(newStandardNormal(), 40, 40.01)),
		testutil.Must(Truncate(newStandardNormal(), 0, 1e-12)), testutil.Must(Truncate(newStandardNormal(), 0, inf)), testutil.Must(Truncate(testutil.Must(Gamma(3, 1)), 900, inf)),
		testutil.Must(Truncate(testutil.Must(Gamma(3, 1)), -5, 2)), testutil.Must(Truncate(newBimodal(), -3, 2)), newBimodal(),
		testutil.Must(Mixture([]float64{1, 1}, []Marginal{testutil.Must(Gamma(4, 1)), testutil.Must(Lognormal(2, 0.3))})),
		Link{Mean: 0.4, SD: 0.6, Base: testutil.Must(Triangular(1, 2, 5))}.Marginal(),
	}
}

// integrateDensity integrates f times the density of m up to the normal score maxScore, by Gauss-Legendre panels
// between quantiles.
func integrateDensity(m Marginal, maxScore float64, f func(x float64) float64) (sum float64) {
	for z := -7.5; z < maxScore; z += 1.0 / 16 {
		if lo, hi := quantileAtScore(m, z), quantileAtScore(m, z+1.0/16); lo < hi {
			sum += quad.Fixed(func(x float64) float64 {
				if density := math.Exp(m.LogPDF(x)); density > 0 {
					return f(x) * density
				}
				return 0
			}, lo, hi, 12, nil, 0)
		}
	}
	return sum
}

func TestMomentsAndProbabilitiesAgreeWithTheDensity(t *testing.T) {
	for _, m := range newTestMarginals() {
		t.Run(m.String(), func(t *testing.T) {
			// The triangular density has a kink inside a panel, which leaves a quadrature error of about 1e-6.
			const tolerance = 3e-6
			sd, center := math.Sqrt(m.Variance()), m.Quantile(0.5)
			testutil.AssertClose(t, "mass", integrateDensity(m, 7.5, func(float64) float64 { return 1 }), 1, tolerance)
			testutil.AssertClose(t, "mass below the quantile", integrateDensity(m, 0.5, func(float64) float64 { return 1 }), Phi(0.5), tolerance)
			testutil.AssertClose(t, "mean", m.Mean(), center+integrateDensity(m, 7.5, func(x float64) float64 { return x - center }), tolerance*sd)
			testutil.AssertClose(t, "variance", m.Variance(), integrateDensity(m, 7.5, func(x float64) float64 { return math.Pow(x-m.Mean(), 2) }), tolerance*sd*sd)
			testutil.AssertClose(t, "entropy", m.Entropy()-math.Log(sd), -integrateDensity(m, 7.5, func(x float64) float64 { return m.LogPDF(x) + math.Log(sd) }), tolerance)
			x := m.Quantile(0.6)
			testutil.AssertClose(t, "score", m.Score(x), (m.LogPDF(x+1e-4*sd)-m.LogPDF(x-1e-4*sd))/(2e-4*sd), 1e-4/sd)
		})
	}
}

func TestQuantilesInvertBothTails(t *testing.T) {
	for _, m := range newTestMarginals() {
		t.Run(m.String(), func(t *testing.T) {
			for _, p := range []float64{1e-30, 1e-12, 1e-4, 0.2, 0.5, 0.9} {
				// The accuracy of the probability is limited by the floating-point resolution of x.
				resolution := func(x float64) float64 { return 4e-15 * max(math.Abs(x), 1e-300) }
				x, y := m.Quantile(p), m.UpperQuantile(p)
				if m.CDF(x-resolution(x)) > p*(1+1e-7) || m.CDF(x+resolution(x)) < p*(1-1e-7) {
					t.Errorf("CDF(Quantile(%g) = %v) = %g", p, x, m.CDF(x))
				}
				if m.Survival(y+resolution(y)) > p*(1+1e-7) || m.Survival(y-resolution(y)) < p*(1-1e-7) {
					t.Errorf("Survival(UpperQuantile(%g) = %v) = %g", p, y, m.Survival(y))
				}
			}
			testutil.AssertClose(t, "CDF(-inf)", m.CDF(-inf), 0, 0)
			testutil.AssertClose(t, "CDF(inf)", m.CDF(inf), 1, 1e-15)
			testutil.AssertClose(t, "LogPDF(-inf)", m.LogPDF(-inf), -inf, 0)
			testutil.AssertClose(t, "LogPDF(inf)", m.LogPDF(inf), -inf, 0)
			if nan := math.NaN(); !math.IsNaN(m.LogPDF(nan)) || !math.IsNaN(m.CDF(nan)) || !math.IsNaN(m.Quantile(nan)) {
				t.Errorf("NaN gives %v, %v and %v", m.LogPDF(nan), m.CDF(nan), m.Quantile(nan))
			}
			testutil.AssertClose(t, "top of the support", m.Quantile(1), m.UpperQuantile(0), 0)
		})
	}
}

func TestVectorizedQuantilesMatchScalar(t *testing.T) {
	disjoint := testutil.Must(Mixture([]float64{1, 2}, []Marginal{testutil.Must(Uniform(0, 1)), testutil.Must(Normal(50, 0.1))}))
	for _, m := range append(newTestMarginals(), disjoint, testutil.Must(Student(0.5, 0, 1)), testutil.Must(Beta(0.05, 0.05)), testutil.Must(Gamma(0.001, 0.001))) {
		t.Run(m.String(), func(t *testing.T) {
			var z, p []float64
			for score := -9.0; score < 9; score += 0.0371 {
				z = append(z, score)
			}
			for u := 0.0005; u < 1; u += 0.00731 {
				p = append(p, u)
			}
			x, interquartileRange := make([]float64, len(z)), m.Quantile(0.75)-m.Quantile(0.25)
			FromScores(m, x, z)
			for i, actual := range x {
				expected := quantileAtScore(m, z[i])
				testutil.AssertClose(t, "FromScores", actual, expected, 1e-9*(interquartileRange+math.Abs(expected-m.Quantile(0.5)))+1e-14*math.Abs(expected))
				if actual < m.Quantile(0) || actual > m.Quantile(1) {
					t.Errorf("score %v gives %v, outside the support", z[i], actual)
				}
			}
			Quantiles(m, x[:len(p)], p)
			for i, u := range p {
				testutil.AssertClose(t, "Quantiles", x[i], m.Quantile(u), 1e-9*(interquartileRange+math.Abs(x[i])))
			}
		})
	}
}

func TestTailTruncationMatchesMillsSeries(t *testing.T) {
	bounds := []float64{30, 40, 300, 5000}
	if testing.Short() {
		bounds = bounds[:1]
	}
	for _, a := range bounds {
		m, s := testutil.Must(Truncate(newStandardNormal(), a, inf)), 1/(a*a)
		excess := (1 - 2*s + 10*s*s - 74*s*s*s) / a
		testutil.AssertClose(t, "mean excess", m.Mean()-a, excess, 1e-7*excess)
		testutil.AssertClose(t, "variance", m.Variance(), s*(1-6*s+50*s*s), 1e-6*s)
		testutil.AssertClose(t, "density at the edge", m.LogPDF(a), math.Log(a+excess), 1e-8)
	}
}

func TestHeavyTailsHaveNoMoments(t *testing.T) {
	newHalfStudent := func(dof float64) Marginal { return testutil.Must(Truncate(testutil.Must(Student(dof, 0, 1)), 0, inf)) }
	testutil.AssertClose(t, "half-Cauchy mean", newHalfStudent(1).Mean(), inf, 0)
	testutil.AssertClose(t, "mean with 2 degrees", newHalfStudent(2).Mean(), math.Sqrt2, 1e-8)
	testutil.AssertClose(t, "variance with 2 degrees", newHalfStudent(2).Variance(), inf, 0)
	testutil.AssertClose(t, "variance with 3 degrees", newHalfStudent(3).Variance(), 3-12/(math.Pi*math.Pi), 1e-8)
	testutil.AssertClose(t, "Cauchy quantile", testutil.Must(Student(1, 0, 1)).UpperQuantile(1e-200), 1e200/math.Pi, 1e188)
}

func TestErrorNamesInvalidParameter(t *testing.T) {
	extractError := func(_ Marginal, err error) error { return err }
	for expected, err := range map[string]error{
		"sd is -2.5":       extractError(Normal(0, -2.5)),
		"var is 0":         extractError(NormalWithVariance(0, 0)),
		"sdlog is 0":       extractError(Lognormal(0, 0)),
		"lo must be below": extractError(Uniform(2, 2)),
		"mode is 9":        extractError(Triangular(0, 9, 1)),
		"scale is -1":      extractError(Gumbel(0, -1)),
		"shape is 0":       extractError(Weibull(0, 1)),
		"rate is NaN":      extractError(Gamma(1, math.NaN())),
		"b is -3":          extractError(Beta(1, -3)),
		"limit of 1e6":     extractError(Beta(1e9, 1)),
		"limit of 1e-6":    extractError(Student(5e-324, 0, 1)),
		"dof is 0":         extractError(Student(0, 0, 1)),
		"no probability":   extractError(Truncate(testutil.Must(Uniform(0, 1)), 2, 3)),
		"lo = 1e+200":      extractError(Truncate(newStandardNormal(), 1e200, inf)),
		"is constant":      extractError(Truncate(Point{Value: 1}, 0, 2)),
		"negative":         extractError(Mixture([]float64{-1, 2}, []Marginal{newStandardNormal(), newStandardNormal()})),
		"sum of the":       extractError(Mixture([]float64{0}, []Marginal{newStandardNormal()})),
	} {
		if err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("error is %v, expected it to contain %q", err, expected)
		}
	}
}
