package posed

import (
	"math"
	"strings"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/internal/testutil"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/parallel"
	"github.com/wellposed/wellposed/stdlib/problem"
	"github.com/wellposed/wellposed/stdlib/stream"
	"github.com/wellposed/wellposed/stdlib/table"
)

func assertSE(t *testing.T, name string, r *Result, relativeTolerance float64, expected ...float64) {
	t.Helper()
	actual := testutil.Must(r.Parameters.Numbers("se"))
	if len(actual) != len(expected) {
		t.Fatalf("%s: the standard errors are %v; expected %v", name, actual, expected)
	}
	for i, se := range expected {
		testutil.AssertClose(t, name+": "+r.Parameters.Columns()[0].Label(i), actual[i], se, relativeTolerance*se)
	}
}

func TestPrecisionOfOneInput(t *testing.T) {
	spec := problem.Spec{Model: newMatrixModel(1, 1, 1), Law: newNormals(0, 1), Noise: newNoise(0.5), Data: newColumnTable("d", makeGrid(10, 1, 10)...)}
	r := testutil.Must(Check(t.Context(), newProblem(spec), Options{}))
	assertSE(t, "ten rows", r, 1e-12, math.Sqrt(1.25/10), 1.25/math.Sqrt(20))
	testutil.AssertClose(t, "shrinkage", r.Shrinkage[0], 1-math.Sqrt(0.8), 1e-12)
	spec.Data = newColumnTable("d", makeGrid(14, 1, 10)...)
	if enough := testutil.Must(Check(t.Context(), newProblem(spec), Options{})); r.Estimable || r.RequiredUnits != 14 || !enough.Estimable {
		t.Errorf("estimable is %v with 10 rows and %v with 14; %v are required", r.Estimable, enough.Estimable, r.RequiredUnits)
	}
	_, err := Check(t.Context(), newProblem(spec), Options{Precision: -1})
	testutil.AssertErrorContains(t, err, "precision is -1")
}

// The expected values are the asymptotic variances of the one-way random-effects model, for one group of k observations.
func TestPrecisionWithUnknownNoise(t *testing.T) {
	const k, variance, noiseVariance = 4, 9.0, 4.0
	total := noiseVariance + k*variance
	varianceSE, noiseVarianceSE := math.Sqrt(2*(total*total+noiseVariance*noiseVariance/(k-1)))/k, noiseVariance*math.Sqrt(2.0/(k-1))
	spec := mergeGroups(problem.Spec{Model: newMatrixModel(1, 1, 1), Law: newNormals(1, 3), Noise: problem.Noise{SD: []float64{2}, Estimated: true}, Data: newColumnTable("d", 1, 1, 1, 1)})
	for method, tolerance := range map[string]float64{Linear: 1e-7, Exact: 0.02} {
		assertSE(t, method, testutil.Must(Check(t.Context(), newProblem(spec), Options{Method: method})), tolerance, math.Sqrt(total/k), varianceSE/6, noiseVarianceSE/4)
	}
}

func TestPrecisionOfACorrelation(t *testing.T) {
	distribution := testutil.Must(dist.Gaussian(parallel.Pool{}, []float64{0, 0}, mat.NewDense(2, 2, []float64{4, 3.6, 3.6, 9})))
	r := testutil.Must(Check(t.Context(), newProblem(problem.Spec{Model: newMatrixModel(2, 2, 1, 0, 0, 1), Law: distribution, Noise: newNoise(1e-6)}), Options{}))
	assertSE(t, "no noise", r, 1e-9, 2, 3, 2/math.Sqrt2, 3/math.Sqrt2, 1-0.6*0.6)
}

// Without noise, the inverse information of a Gumbel sample is scale^2 (1 + 6 (1 - gamma)^2 / pi^2) and 6 scale^2 / pi^2.
func TestPrecisionOfAFamilysOwnParameters(t *testing.T) {
	const eulerGamma = 0.5772156649015329
	spec := problem.Spec{Model: newMatrixModel(1, 1, 1), Law: dist.Of(testutil.Must(dist.Gumbel(10, 2))), Noise: newNoise(1e-3)}
	r := testutil.Must(Check(t.Context(), newProblem(spec), Options{}))
	assertSE(t, "gumbel", r, 0.02, 2*math.Sqrt(1+6*square((1-eulerGamma)/math.Pi)), 2*math.Sqrt(6)/math.Pi)
}

// With proportional noise of sd 0.05, the log of the observation is the input plus nearly Gaussian noise.
func TestPrecisionFollowsProportionalNoise(t *testing.T) {
	spec := problem.Spec{Model: newScalarModel(math.Exp), Law: newNormals(0, 2), Noise: problem.Noise{Share: []float64{0.05}}}
	assertSE(t, "exp", testutil.Must(Check(t.Context(), newProblem(spec), Options{})), 0.02, 2, 2/math.Sqrt2)
}

// The inflations are by quadrature; the linearization gives 1.01 and 45.4.
func TestInflationFollowsTheTrueModel(t *testing.T) {
	fold := newProblem(problem.Spec{Model: newScalarModel(math.Abs), Law: newNormals(0.1, 1), Noise: newNoise(0.1)})
	if r := testutil.Must(Hadamard(t.Context(), fold, Options{})); r.Verdict != IllPosed || r.Inflation < 643.13/2 || r.Method != Exact {
		t.Errorf("a fold: %s, with inflation %v by the %s method", r.Verdict, r.Inflation, r.Method)
	}
	testutil.AssertClose(t, "linearized", testutil.Must(Hadamard(t.Context(), fold, Options{Method: Linear})).Inflation, 1.01, 1e-6)
	cube := newProblem(problem.Spec{Model: newScalarModel(func(x float64) float64 { return x * x * x }), Law: newNormals(0.1, 1), Noise: newNoise(0.2)})
	testutil.AssertClose(t, "a cube", testutil.Must(Hadamard(t.Context(), cube, Options{})).Inflation, 1.0414, 0.02)
}

// The outputs trace a curve that passes near itself. The margin is by quadrature.
func TestFoldingCurveGetsNoFalsePass(t *testing.T) {
	g := newBlackBox(1, 1, 1, func(x, d, y []float64) { y[0] = math.Sin(x[0] * d[0]) })
	spec := mergeGroups(problem.Spec{Model: g, Law: newNormals(0.7, 0.9), Noise: newNoise(0.55), Data: newColumnTable("d", 0.85, 2.3)})
	r := testutil.Must(Fisher(t.Context(), newProblem(spec), Options{}))
	if testutil.AssertClose(t, "the margin", r.Margin, 0.92337, min(3*r.SE, 0.04)); r.Verdict != IllPosed {
		t.Errorf("the verdict is %s", r.Verdict)
	}
}

func TestWeakRowsFailAndAreNamed(t *testing.T) {
	g := newBlackBox(1, 1, 1, func(x, d, y []float64) { y[0] = x[0] * math.Exp(-d[0]) })
	r := testutil.Must(Check(t.Context(), newProblem(problem.Spec{Model: g, Law: newNormals(0, 1), Noise: newNoise(0.1), Data: newColumnTable("d", makeGrid(11, 0, 10)...)}), Options{}))
	testutil.AssertClose(t, "the margin", r.Fisher.Margin, 0.6398939755, 1e-6)
	for _, expected := range []string{"8 rows with d from 3 to 10", "the margin is 5.107", "the mean of x grows by 4%"} {
		if !strings.Contains(r.Fisher.Notes[0], expected) {
			t.Errorf("the note is %q; expected it to contain %q", r.Fisher.Notes[0], expected)
		}
	}
}

func TestHeadlineNamesOnlyTheNoiseLimitedInput(t *testing.T) {
	spec := problem.Spec{Model: newMatrixModel(2, 2, 3, 0, 0, 0.5), Law: newNormals(0, 1, 0, 1), Noise: newNoise(1), Data: newColumnTable("d", makeGrid(20, 0, 1)...)}
	title := testutil.Must(Check(t.Context(), newProblem(spec), Options{})).Report().Title
	for _, expected := range []string{"pins down the mean and sd of x0 to within 30%, but not the mean and sd of x1", "noise limits what the study says of x1,", "no other was found"} {
		if !strings.Contains(title, expected) {
			t.Errorf("the headline is %q; expected it to contain %q", title, expected)
		}
	}
}

func TestAlternativeDistributions(t *testing.T) {
	exponentials := newBlackBox(2, 1, 1, func(x, d, y []float64) { y[0] = math.Exp(-x[0]*d[0]) + math.Exp(-x[1]*d[0]) })
	for name, c := range map[string]struct {
		g            model.Model
		distribution *dist.Law
		mean, sd     []float64
	}{
		"a reflection off 0":      {newScalarModel(func(x float64) float64 { return square(x - 1) }), newNormals(2, 0.2), []float64{0}, []float64{0.2}},
		"a permutation":           {exponentials, newNormals(0.5, 0.05, 2, 0.3), []float64{2, 0.5}, []float64{0.3, 0.05}},
		"a monotone model":        {newScalarModel(math.Exp), newNormals(1, 0.2), nil, nil},
		"a root of another shape": {newScalarModel(func(x float64) float64 { return x * math.Exp(-x) }), newNormals(0.2, 0.1), nil, nil},
	} {
		spec := mergeGroups(problem.Spec{Model: c.g, Law: c.distribution, Noise: newNoise(0.001), Data: newColumnTable("d", 0.3, 1, 3)})
		r := testutil.Must(Identifiable(t.Context(), newProblem(spec), Options{}))
		if r.Unique != (c.mean == nil) || r.Unique != (len(r.Alternatives) == 0) {
			t.Errorf("%s: unique is %v, with %d alternatives", name, r.Unique, len(r.Alternatives))
		} else if !r.Unique {
			testutil.AssertAllClose(t, name+": mean", r.Alternatives[0].Mean(), c.mean, 1e-5)
			testutil.AssertAllClose(t, name+": sd", r.Alternatives[0].SD(), c.sd, 1e-5)
		}
	}
}

// The means of a line need two distinct rows, and its full covariance three.
func TestDesignIdentifiesTheSpreads(t *testing.T) {
	line := newBlackBox(2, 1, 1, func(x, d, y []float64) { y[0] = x[0] + d[0]*x[1] })
	spec := problem.Spec{Model: line, Law: newNormals(0, 0.1, 0, 0.1), Noise: newNoise(1), Family: dist.Full}
	spec.Data = testutil.Must(Design(t.Context(), newProblem(spec), newColumnTable("d", makeGrid(9, -1, 1)...), 6, stream.Settings{})).Rows
	if r := testutil.Must(Identifiable(t.Context(), newProblem(spec), Options{})); r.Verdict != WellPosed {
		t.Errorf("the rows %v do not identify the covariance", testutil.Must(spec.Data.Numbers("d")))
	}
}

// The criterion is computed independently here, from the inverse covariance of each group's observations.
func TestDesignWithinGroupMatchesExhaustiveSearch(t *testing.T) {
	decay := newBlackBox(2, 1, 1, func(x, d, y []float64) { y[0] = x[0] * math.Exp(-x[1]*d[0]) })
	p, times := newProblem(problem.Spec{Model: decay, Law: newNormals(1, 0.2, 0.5, 0.1), Noise: newNoise(0.1)}), makeGrid(7, 0, 6)
	computeCriterion := func(times []float64) float64 {
		h := mat.NewDense(3, 2, nil)
		for i, time := range times {
			h.SetRow(i, []float64{0.2 * math.Exp(-time/2), -0.1 * time * math.Exp(-time/2)})
		}
		var cov, solved, mean, spread mat.Dense
		cov.Mul(h, h.T())
		cov.Add(&cov, mat.NewDiagDense(3, []float64{0.01, 0.01, 0.01}))
		if err := solved.Solve(&cov, h); err != nil {
			t.Fatal(err)
		}
		mean.Mul(h.T(), &solved)
		spread.MulElem(&mean, &mean)
		return mat.Det(&mean) * mat.Det(&spread)
	}
	best := 0.0
	for i := range 7 * 7 * 7 {
		best = max(best, computeCriterion(table.Gather(times, []int{i % 7, i / 7 % 7, i / 49})))
	}
	rows := testutil.Must(DesignWithinGroup(t.Context(), p, newColumnTable("d", times...), 3, stream.Settings{})).Rows
	testutil.AssertClose(t, "the criterion", computeCriterion(testutil.Must(rows.Numbers("d"))), best, 1e-9*best)
	testutil.AssertAllClose(t, "the group column", testutil.Must(rows.Numbers(defaultGroupColumn)), []float64{1, 1, 1}, 0)
}
