package regress

import (
	"math"
	"math/big"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/integrate/quad"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/wellposed/wellposed/stdlib/internal/linalg"
	"github.com/wellposed/wellposed/stdlib/internal/testutil"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/parallel"
	"github.com/wellposed/wellposed/stdlib/stream"
)

// assertAllApprox is like testutil.AssertAllClose, but the tolerance is absolute or relative, whichever is larger.
func assertAllApprox(t testing.TB, label string, actual, expected []float64, tolerance float64) {
	t.Helper()
	if len(actual) != len(expected) || !floats.EqualApprox(actual, expected, tolerance) {
		t.Errorf("%s = %v, expected %v within %g", label, actual, expected, tolerance)
	}
}

// buildPowers returns x^0 to x^degree at n evenly spaced points of [0, 1].
func buildPowers(n, degree int) model.Block {
	a := model.NewBlock(degree+1, n)
	for j, column := range a {
		for i := range column {
			column[i] = math.Pow(float64(i)/float64(n-1), float64(j))
		}
	}
	return a
}

func TestWilsonsMatrix(t *testing.T) {
	a, b := model.Block{{10, 7, 8, 7}, {7, 5, 6, 5}, {8, 6, 10, 9}, {7, 5, 9, 10}}, []float64{32, 23, 33, 31}
	p := testutil.Must(ComputePerturbation(t.Context(), a, b, []float64{0, -0.1, 0, 0}, LinearOptions{}))
	assertAllApprox(t, "dx", p.DX, []float64{4.1, -6.8, 1.7, -1}, 1e-14)
	assertAllApprox(t, "bounds", []float64{p.Cond, p.Bound, p.Worst}, []float64{2984.0927016758, 9.9428336876, 9.85216977101}, 1e-10)
	l := testutil.Must(FitLinear(t.Context(), a, b, []float64{2}, LinearOptions{}))
	for j, inverse := range []float64{2442, 6694, 423, 149} { // the diagonal of A^-2
		testutil.AssertClose(t, "variance", l.Cov.At(j, j), 4*inverse, 1e-7)
	}
}

// solveExactly solves the normal equations in rational arithmetic.
func solveExactly(a model.Block, y []float64) (coef []float64) {
	system := append(slices.Clone(a), y)
	rows := make([][]*big.Rat, len(a))
	for j := range rows {
		for _, other := range system {
			sum := new(big.Rat)
			for i, x := range a[j] {
				term := new(big.Rat).SetFloat64(x)
				sum.Add(sum, term.Mul(term, new(big.Rat).SetFloat64(other[i])))
			}
			rows[j] = append(rows[j], sum)
		}
	}
	for j, pivot := range rows {
		for i, row := range rows {
			factor := new(big.Rat).Quo(row[j], pivot[j])
			for k := 0; i != j && k < len(row); k++ {
				row[k].Sub(row[k], new(big.Rat).Mul(factor, pivot[k]))
			}
		}
	}
	for j, row := range rows {
		x, _ := new(big.Rat).Quo(row[len(a)], row[j]).Float64()
		coef = append(coef, x)
	}
	return coef
}

func TestLeastSquaresIsAccurateToRoundingWhenIllConditioned(t *testing.T) {
	a, y := buildPowers(30, 12), drawUniformPoints(1, 1, 30)[0]
	l := testutil.Must(FitLinear(t.Context(), a, y, nil, LinearOptions{}))
	if correctDigits := countCorrectDigits(l.Coef, solveExactly(a, y), 16); l.Cond < 1e8 || correctDigits < 13 {
		t.Errorf("%.1f digits at a condition number of %.3g", correctDigits, l.Cond)
	}
}

func TestWeightedLineMatchesItsClosedForm(t *testing.T) {
	const n = 5000 // several blocks of rows
	points := drawUniformPoints(2, 3, n)
	x, y, sd, weights := points[0], points[1], points[2], make([]float64, n)
	for i := range sd {
		sd[i] += 0.5
		weights[i] = 1 / (sd[i] * sd[i])
	}
	intercept, slope := stat.LinearRegression(x, y, weights, false)
	a := model.Block{slices.Repeat([]float64{1}, n), x}
	l := testutil.Must(FitLinear(t.Context(), a, y, sd, LinearOptions{}))
	assertAllApprox(t, "coef", l.Coef, []float64{intercept, slope}, 1e-11)
	testutil.AssertClose(t, "sd at the center", predictAt(l, []float64{1}, []float64{stat.Mean(x, weights)}).SD[0], 1/math.Sqrt(floats.Sum(weights)), 1e-14)
	many := testutil.Must(FitLinear(t.Context(), a, y, sd, LinearOptions{Settings: stream.Settings{Workers: 7}}))
	assertAllApprox(t, "se on other workers", many.SE, l.SE, 0)
	for _, unit := range []float64{1e-170, 1e170} {
		scaled := testutil.Must(FitLinear(t.Context(), model.Block{a[0], floats.ScaleTo(make([]float64, n), unit, x)}, y, sd, LinearOptions{}))
		testutil.AssertClose(t, "se in extreme units", scaled.SE[1]*unit, l.SE[1], 1e-12)
	}
}

func TestDependentColumnsAreNamed(t *testing.T) {
	a := drawUniformPoints(3, 4, 10)
	floats.AddScaledTo(a[3], a[0], 1e-3, a[2])
	options := LinearOptions{Names: []string{"u", "v", "w", "z"}}
	_, err := FitLinear(t.Context(), a, a[1], nil, options)
	testutil.AssertErrorContains(t, err, "u, w and z are linearly dependent")
	c := testutil.Must(ComputeCollinearity(t.Context(), a, options))
	if !math.IsInf(c.Cond, 1) || !math.IsInf(c.VIF[0], 1) {
		t.Errorf("cond %v, vif %v", c.Cond, c.VIF)
	}
	testutil.AssertClose(t, "the free column's inflation", c.VIF[1], testutil.Must(ComputeCollinearity(t.Context(), a[:3], LinearOptions{})).VIF[1], 1e-9)
}

func TestCollinearityOfPowersAndLegendrePolynomials(t *testing.T) {
	c := testutil.Must(ComputeCollinearity(t.Context(), buildPowers(11, 3), LinearOptions{}))
	assertAllApprox(t, "vif", c.VIF[1:], []float64{72.0797720798, 445.7115384616, 185.5947293448}, 1e-10)
	testutil.AssertClose(t, "cond", c.Cond, 73.040688248, 1e-8)
	x, weights := make([]float64, 8), make([]float64, 8)
	quad.Legendre{}.FixedLocations(x, weights, 0, 1)
	basis := testutil.Must(EvaluateLegendre(x, 7))
	var gram mat.Dense
	gram.Product(basis.T(), linalg.Diagonal(weights), basis)
	assertAllApprox(t, "inner products", gram.RawMatrix().Data, linalg.Identity(8).RawMatrix().Data, 1e-13)
}

func TestRidgeChoosesLambdaByCrossValidation(t *testing.T) {
	d := testutil.Must(FitRidge(t.Context(), buildPowers(11, 3), []float64{.1, .2, .7, .7, 1.1, .9, 1, .7, .7, .2, .1}, nil, LinearOptions{}))
	testutil.AssertClose(t, "lambda", d.Lambda, 0.001973719429, 1e-9)
	testutil.AssertClose(t, "gcv", d.GCV, 0.02907839134, 1e-11)
	assertAllApprox(t, "coef", d.Coef, []float64{0.0782161541, 3.0599510400, -2.1488055113, -0.9974749000}, 1e-6)
}

func TestRidgeMatchesTheAugmentedSystem(t *testing.T) {
	const lambda, p = 0.3, 6
	for _, n := range []int{3, 6, 7, 20} {
		a, y := drawUniformPoints(4, p, n), drawUniformPoints(5, 1, n)[0]
		d := testutil.Must(FitRidge(t.Context(), a, y, new(lambda), LinearOptions{}))
		augmented := make(model.Block, p)
		for j := range a {
			augmented[j] = append(slices.Clone(a[j]), make([]float64, p)...)
			augmented[j][n+j] = math.Sqrt(lambda)
		}
		sigma := math.Sqrt(d.RSS / (float64(n) - d.Parameters))
		l := testutil.Must(FitLinear(t.Context(), augmented, append(y, make([]float64, p)...), []float64{sigma}, LinearOptions{}))
		assertAllApprox(t, "coef", d.Coef, l.Coef, 1e-12)
		testutil.AssertClose(t, "rss", d.RSS, floats.Dot(d.Residuals, d.Residuals), 1e-12)
		at := drawUniformPoints(6, p, 2)
		assertAllApprox(t, "sd", predictAt(d, at...).SD, predictAt(l, at...).SD, 1e-12)
	}
}

func TestRidgeKeepsAColumnInSmallUnits(t *testing.T) {
	for _, p := range []int{3, 40} {
		a, y := drawUniformPoints(8, p, 100), drawUniformPoints(9, 1, 100)[0]
		floats.Scale(1e18, a[1])
		floats.Scale(1e9, a[2])
		expected := testutil.Must(FitLinear(t.Context(), a, y, nil, LinearOptions{})).Coef
		if actual := testutil.Must(FitRidge(t.Context(), a, y, new(0.0), LinearOptions{})).Coef; !(countCorrectDigits(actual, expected, 16) > 8) {
			t.Errorf("actual %v, expected %v", actual, expected)
		}
	}
}

func TestRidgeGivesMinimumNormSolutionForDependentColumns(t *testing.T) {
	for _, n := range []int{5, 50, 5000} {
		a, y := drawUniformPoints(10, 3, n), drawUniformPoints(11, 1, n)[0]
		floats.AddScaledTo(a[2], a[0], 0.3, a[1])
		d := testutil.Must(FitRidge(t.Context(), a, y, new(0.0), LinearOptions{}))
		testutil.AssertClose(t, "the null-space component", floats.Dot(d.Coef, []float64{1, 0.3, -1}), 0, 1e-12)
		testutil.AssertClose(t, "rss", d.RSS, testutil.Must(FitLinear(t.Context(), a[:2], y, nil, LinearOptions{})).RSS, 1e-9)
	}
}

func TestPrincipalComponentsDiagonalizeTheCovariance(t *testing.T) {
	for _, n := range []int{3, 40} {
		a := drawUniformPoints(7, 4, n)
		c := testutil.Must(ComputePrincipalComponents(t.Context(), a, false, LinearOptions{}))
		var cov mat.SymDense
		stat.CovarianceMatrix(&cov, model.BlockToMatrix(a), nil)
		values, _, err := linalg.Eigen(parallel.Pool{}, &cov)
		assertAllApprox(t, "variances", c.Variances, testutil.Must(values, err)[:min(n, 4)], 1e-14)
		var back mat.Dense
		back.Mul(c.Scores, c.Loadings.T())
		assertAllApprox(t, "a row rebuilt", floats.AddTo(make([]float64, 4), back.RawRowView(2), c.Mean), a.Point(nil, 2), 1e-14)
		testutil.AssertClose(t, "scaled variances", floats.Sum(testutil.Must(ComputePrincipalComponents(t.Context(), a, true, LinearOptions{})).Variances), 4, 1e-13)
	}
}

func BenchmarkLeastSquares100000By10(b *testing.B) {
	a := drawUniformPoints(1, 10, 100_000)
	for b.Loop() {
		testutil.AssertClose(b, "coef", testutil.Must(FitLinear(b.Context(), a, a[3], nil, LinearOptions{})).Coef[3], 1, 1e-12)
	}
}
