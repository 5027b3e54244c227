package posed

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/internal/information"
	"github.com/wellposed/wellposed/stdlib/internal/testutil"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/parallel"
	"github.com/wellposed/wellposed/stdlib/problem"
	"github.com/wellposed/wellposed/stdlib/report"
	"github.com/wellposed/wellposed/stdlib/stream"
)

func collectStatistics(r *Result) []float64 {
	return []float64{r.Fisher.Margin, r.Fisher.Ratio, r.Sobol.Margin, r.Entropy.Margin, r.KL.Margin, r.KL.Divergence, r.Hadamard.Cond, r.Hadamard.Inflation}
}

func TestVerdictsDoNotDependOnUnits(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for _, sdScale := range []float64{0.3, 1.6} { // the tangent is trusted, and is not
		expected := testutil.Must(Check(t.Context(), newProblem(newFloodSpec(getMetricUnits(), sdScale, [2]float64{0.1, 0.05}, 500, 2000)), Options{}))
		for trial := 0; trial < 1 || trial < 2 && !testing.Short(); trial++ {
			var units [4]float64
			for i := range units {
				units[i] = math.Pow(10, 24*random.Float64()-12)
			}
			actual := testutil.Must(Check(t.Context(), newProblem(newFloodSpec(units, sdScale, [2]float64{0.1, 0.05}, 500, 2000)), Options{}))
			if actual.Verdict != expected.Verdict || actual.Fisher.Method != expected.Fisher.Method {
				t.Errorf("in units %v: %s, but %s in metric ones", units, actual.Verdict, expected.Verdict)
			}
			for i, x := range collectStatistics(actual) {
				testutil.AssertClose(t, fmt.Sprint("figure ", i), x, collectStatistics(expected)[i], 1e-5*x)
			}
		}
	}
}

func TestOneSeedGivesTheSameBitsOnAnyNumberOfWorkers(t *testing.T) {
	p := newProblem(newFloodSpec(getMetricUnits(), 1.6, [2]float64{0.1, 0.05}, makeGrid(40, 500, 2000)...))
	alone := testutil.Must(Check(t.Context(), p, Options{Settings: stream.Settings{Workers: 1}}))
	many := Options{Settings: stream.Settings{Workers: 7}}
	if together := testutil.Must(Check(t.Context(), p, many)); !slices.Equal(collectStatistics(alone), collectStatistics(together)) {
		t.Errorf("one worker gives %v, seven give %v", collectStatistics(alone), collectStatistics(together))
	}
	separately := []float64{testutil.Must(Fisher(t.Context(), p, many)).Margin, testutil.Must(Sobol(t.Context(), p, many)).Margin, testutil.Must(KL(t.Context(), p, many)).Divergence}
	if !slices.Equal(separately, []float64{alone.Fisher.Margin, alone.Sobol.Margin, alone.KL.Divergence}) {
		t.Errorf("the single checks give %v, but Check gives %v", separately, collectStatistics(alone))
	}
}

func TestBlazereBousquetConditions(t *testing.T) {
	conditions := func(g model.Model, distribution *dist.Law, noise problem.Noise) information.Conditions {
		return *testutil.Must(Fisher(t.Context(), newProblem(problem.Spec{Model: g, Law: distribution, Noise: noise}), Options{})).Conditions
	}
	// Paired by eigenvector the sum of (11) is 0.608, which passes; paired in sorted order it would fail.
	if k := conditions(newMatrixModel(2, 2, 2, 0, 0, 1), newNormals(0, 1, 0, 1), newNoise(math.Sqrt(1.25), math.Sqrt(5))); !k.Eq11 || k.White || k.Eq18 {
		t.Errorf("commuting matrices: %+v", k)
	}
	if k := conditions(newMatrixModel(2, 2, 9, 1, 0, 9), newNormals(0, 1, 0, 1), newNoise(1, 2)); k.Commute || !k.Eq14 || !k.Eq20 {
		t.Errorf("matrices that do not commute: %+v", k)
	}
	if k := conditions(newMatrixModel(1, 1, 1), newNormals(0, 1), newNoise(1)); k.Eq13 || k.Eq14 || k.Eq17 || !k.Equal {
		t.Errorf("a tie: %+v", k)
	}
	if k := conditions(newMatrixModel(1, 2, 1, 0), newNormals(0, 2, 0, 0.1), newNoise(1)); !k.Eq18 || k.Eq20 {
		t.Errorf("a small variance that plays no part: %+v", k)
	}
	if k := conditions(newMatrixModel(2, 1, 3, 3), newNormals(0, 1), newNoise(1)); k.Apply {
		t.Errorf("more outputs than inputs: %+v", k)
	}
}

func TestZeroOrInfiniteDerivativeAtMeanIsWellPosed(t *testing.T) {
	for name, f := range map[string]func(float64) float64{"cube root": math.Cbrt, "steps": math.Round} {
		if r := testutil.Must(Check(t.Context(), newProblem(problem.Spec{Model: newScalarModel(f), Law: newNormals(0, 3), Noise: newNoise(0.1)}), Options{})); r.Verdict != WellPosed {
			t.Errorf("%s: %s", name, r.Verdict)
		}
	}
}

func TestStepFunctionIsNotIdentifiable(t *testing.T) {
	p := newProblem(problem.Spec{Model: newScalarModel(func(x float64) float64 { return math.Copysign(1, x) }), Law: newNormals(0.2, 1), Noise: newNoise(0.1)})
	if r := testutil.Must(Check(t.Context(), p, Options{})); r.Verdict != NotIdentifiable {
		t.Error(r.Verdict)
	}
}

func TestHeavyTailDoesNotMaskInformation(t *testing.T) {
	// The observations give x where it is above 0 and censor it below, which keeps well over a quarter of the information.
	r := testutil.Must(Fisher(t.Context(), newProblem(problem.Spec{Model: newScalarModel(math.Exp), Law: newNormals(0, 30), Noise: newNoise(1)}), Options{}))
	if r.Verdict != WellPosed {
		t.Errorf("%s, with ratio %v", r.Verdict, r.Ratio)
	}
}

func TestCheckWithoutRandomInputs(t *testing.T) {
	distribution := dist.Independent(dist.Diagonal, dist.Point{Value: 1, Unknown: true})
	p := newProblem(problem.Spec{Model: newScalarModel(math.Exp), Law: distribution, Noise: newNoise(0.5)})
	r := testutil.Must(Check(t.Context(), p, Options{}))
	testutil.AssertClose(t, "se", r.Identifiable.SE[0], 0.5/math.E, 1e-8)
	if vanished := testutil.Must(Check(t.Context(), p, Options{Vanished: []string{"x"}})); r.Verdict != WellPosed || vanished.Verdict != IllPosed {
		t.Errorf("%s, and %s once a variance has vanished", r.Verdict, vanished.Verdict)
	}
}

func TestEveryResultReportsAndDraws(t *testing.T) {
	correlated := testutil.Must(dist.Gaussian(parallel.Pool{}, []float64{0, 0}, newMatrixModel(2, 2, 1, 0.5, 0.5, 1).(*model.Matrix).H))
	for _, spec := range []problem.Spec{
		newFloodSpec(getMetricUnits(), 1, [2]float64{0.1, 0.05}, 500, 1000),
		{Model: newMatrixModel(1, 2, 0, 0), Law: correlated, Noise: newNoise(1)},
		{Model: newScalarModel(math.Exp), Law: dist.Of(dist.Point{Unknown: true}), Noise: newNoise(1)},
	} {
		r := testutil.Must(Check(t.Context(), newProblem(spec), Options{}))
		if !strings.Contains(r.Report().Title, r.Verdict) {
			t.Errorf("the headline is %q for the verdict %s", r.Report().Title, r.Verdict)
		}
		for _, part := range []report.Reporter{r, r.Fisher, r.Sobol, r.Entropy, r.KL, r.Hadamard, r.Identifiable} {
			text, drawn := part.Report().String(), testutil.Must(part.(report.FigureProvider).Figures(t.Context()))
			if strings.Contains(text, "NaN") || strings.Contains(text, "%!") || !strings.Contains(text, "family") || len(drawn) == 0 {
				t.Errorf("%d figures, and the report\n%s", len(drawn), text)
			}
		}
	}
}
