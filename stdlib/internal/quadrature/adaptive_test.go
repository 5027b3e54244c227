package quadrature

import (
	"math"
	"testing"

	"github.com/wellposed/wellposed/stdlib/internal/testutil"
)

func TestIntegrateNormalMatchesClosedForms(t *testing.T) {
	testutil.AssertClose(t, "E[exp(Z)]", IntegrateNormal(math.Exp), math.Exp(0.5), 1e-12)
	testutil.AssertClose(t, "E[|Z|]", IntegrateNormal(math.Abs), math.Sqrt(2/math.Pi), 1e-12)
	if actual := IntegrateNormal(func(z float64) float64 { return math.Exp(z * z / 2) }); !math.IsInf(actual, 1) {
		t.Errorf("E[exp(Z^2/2)] = %v, expected +Inf", actual)
	}
}

func TestIntegrateTailInBothDirections(t *testing.T) {
	density := func(x float64) float64 { return math.Exp(-math.Abs(x)) }
	testutil.AssertClose(t, "upper tail", IntegrateTail(density, 2, math.Inf(1), 1), math.Exp(-2), 1e-12)
	testutil.AssertClose(t, "lower interval", IntegrateTail(density, -2, -5, 1), math.Exp(-2)-math.Exp(-5), 1e-12)
}

func TestHermiteCovarianceMatchesLognormal(t *testing.T) {
	series := ExpandHermite(math.Exp)
	testutil.AssertClose(t, "Cov(exp(U), exp(V))", series.Covariance(series, 0.6), math.E*math.Expm1(0.6), 1e-10)
}
