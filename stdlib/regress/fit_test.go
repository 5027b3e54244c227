package regress

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"

	"github.com/wellposed/wellposed/stdlib/internal/testutil"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/stream"
	"github.com/wellposed/wellposed/stdlib/table"
)

// compileCurve compiles formulas of the inputs and x, whose outputs are y, or y0, y1 and so on.
func compileCurve(inputs []string, formulas ...string) model.Model {
	return compileFormulas(model.Signature{Name: "g", Inputs: inputs, Covariates: []string{"x"}, Outputs: model.NumberedNames("y", len(formulas))}, formulas...)
}

// simulateTable simulates a table from a curve, at n values of x from 0 to 5.
func simulateTable(g model.Model, truth []float64, n int, seed stream.Seed, noise ...float64) *table.Table {
	x, y := floats.Span(make([]float64, n), 0, 5), model.NewBlock(len(noise), n)
	testutil.Must(0, g.NewEvaluator().Eval(context.Background(), model.BroadcastPoint(truth), model.Block{x}, y))
	columns, random := []table.Column{{Name: "x", Numbers: x}}, seed.Rand()
	for k, name := range g.Signature().Outputs {
		for i := range n {
			y[k][i] += noise[k] * random.NormFloat64()
		}
		columns = append(columns, table.Column{Name: name, Numbers: y[k]})
	}
	return testutil.Must(table.New(columns...))
}

func wrapAsBlackBox(g model.Model) model.Model {
	return model.BlackBox(g.Signature(), model.Traits{BlackBox: "wrapped by a test"}, func() model.Runner { return g.NewEvaluator() })
}

var inputNames = []string{"a", "b", "c"}

func TestFitOfALinearModelIsLeastSquares(t *testing.T) {
	g := compileCurve(inputNames, "a + b*x + c*x^2")
	data := simulateTable(g, []float64{1, -2, 0}, 3000, 1, 0.3)
	x, y := testutil.Must(data.Numbers("x")), testutil.Must(data.Numbers("y"))
	y[0] = math.NaN()
	a := model.Block{slices.Repeat([]float64{1}, len(x)), x, floats.MulTo(make([]float64, len(x)), x, x)}
	for _, sd := range []model.Block{nil, {{0.5}}, {x}} {
		var rest []float64
		if sd != nil {
			rest = sd.Slice(1, len(x))[0]
		}
		l := testutil.Must(FitLinear(t.Context(), a.Slice(1, len(x)), y[1:], rest, LinearOptions{}))
		for _, m := range []model.Model{g, wrapAsBlackBox(g)} {
			f := testutil.Must(Fit(t.Context(), m, data, FitOptions{SD: sd}))
			assertAllApprox(t, "estimates", slices.Concat(f.Coef, f.SE, []float64{f.RSS}), slices.Concat(l.Coef, l.SE, []float64{l.RSS}), 1e-7)
			actual, expected := predictAt(f, []float64{7}), predictAt(l, []float64{1}, []float64{7}, []float64{49})
			assertAllApprox(t, "prediction", slices.Concat(actual.Mean, actual.SD, actual.ObservedSD), slices.Concat(expected.Mean, expected.SD, expected.ObservedSD), 1e-7)
			if figures := testutil.Must(f.Figures(t.Context())); len(figures) != 2 || len(figures[1].Series[0].Y) != len(x)-1 {
				t.Errorf("%d figures", len(figures))
			}
		}
	}
}

func TestFitAtABoundIsTheFitWithThatParameterFixed(t *testing.T) {
	g := compileCurve(inputNames, "a*exp(-b*x) + c")
	data, inf := simulateTable(g, []float64{3, 0.7, 0}, 40, 2, 0.05), math.Inf(1)
	expected := testutil.Must(Fit(t.Context(), compileCurve(inputNames[:2], "a*exp(-b*x) + 0.2"), data, FitOptions{}))
	bounded := testutil.Must(Fit(t.Context(), g, data, FitOptions{Lo: []float64{0, 0, 0.2}}))
	fixed := testutil.Must(Fit(t.Context(), g, data, FitOptions{Lo: []float64{0, 0, 0.2}, Hi: []float64{inf, inf, 0.2}}))
	assertAllApprox(t, "bounded", bounded.Coef, append(expected.Coef, 0.2), 1e-10)
	assertAllApprox(t, "fixed", fixed.SE, append(expected.SE, 0), 1e-10)
	if !bounded.Converged || !slices.Equal(bounded.AtBound, []bool{false, false, true}) {
		t.Errorf("converged %v, at bound %v", bounded.Converged, bounded.AtBound)
	}
}

func TestFitRecoversExactData(t *testing.T) {
	for _, c := range []struct {
		formula      string
		truth, start []float64
	}{
		{"a*exp(-b*x) + c", []float64{3, 0.7, 0}, []float64{0, 0, 0}},
		{"a*exp(-b*x) + c", []float64{3, 0.7, 1e9}, []float64{1, 1, 1}},
		{"a*exp(-1000*b*x) + c", []float64{3, 0.0007, 1}, nil},
		{"exp(-a*x) + exp(-b*x) + c", []float64{0.5, 4, 1}, nil}, // a and b start equal
	} {
		g := compileCurve(inputNames, c.formula)
		f, err := Fit(t.Context(), g, simulateTable(g, c.truth, 50, 1, 0), FitOptions{Start: c.start})
		if err != nil || !f.Converged {
			t.Fatalf("%s: %v, or not converged", c.formula, err)
		}
		assertAllApprox(t, c.formula, num.SortedCopy(f.Coef), num.SortedCopy(c.truth), 1e-6)
	}
}

func TestFitNamesUnidentifiableParameters(t *testing.T) {
	data := simulateTable(compileCurve(inputNames[:1], "a*x"), []float64{2}, 20, 3, 0.1)
	for formula, message := range map[string]string{
		"a*b*x + c":               "cannot separate a and b:",
		"a + 1000*b*x + c*x/1000": "cannot separate b and c:",
		"a*exp(b*x + c)":          "cannot separate a and c:",
		"a + c*x":                 "cannot identify b:",
	} {
		g := compileCurve(inputNames, formula)
		for _, m := range []model.Model{g, wrapAsBlackBox(g)} {
			_, err := Fit(t.Context(), m, data, FitOptions{})
			testutil.AssertErrorContains(t, err, message)
		}
	}
	level := testutil.Must(table.New(table.Column{Name: "x", Numbers: []float64{-1, 0, 1}}, table.Column{Name: "y", Numbers: []float64{1, 0, 1}}))
	_, err := Fit(t.Context(), compileCurve(inputNames[:1], "x/a"), level, FitOptions{})
	testutil.AssertErrorContains(t, err, "cannot identify a:") // the minimum is at infinity
	_, err = Fit(t.Context(), compileCurve(inputNames[:1], "3 + sqrt(a)"), level, FitOptions{Lo: []float64{0}})
	testutil.AssertErrorContains(t, err, "a reaches its bound of 0")
	_, err = Fit(t.Context(), compileCurve(inputNames[:1], "sqrt(x - a)"), level, FitOptions{})
	testutil.AssertErrorContains(t, err, "not finite at a = 1, x = -1")
}

func TestFitErrorsMatchSamplingSDUnderUnequalNoise(t *testing.T) {
	const repeats = 400
	g := compileCurve(inputNames[:2], "a*x", "a + b")
	coef, se := model.NewBlock(2, repeats), model.NewBlock(2, repeats)
	for i := range repeats {
		f := testutil.Must(Fit(t.Context(), g, simulateTable(g, []float64{1, 2}, 30, stream.Seed(i), 0.1, 2), FitOptions{}))
		for j := range coef {
			coef[j][i], se[j][i] = f.Coef[j], f.SE[j]
		}
	}
	for j := range coef { // the sd of 400 values is known to 3.5%
		testutil.AssertClose(t, "se over the sampling sd", stat.Mean(se[j], nil)/stat.StdDev(coef[j], nil), 1, 0.11)
	}
}

func TestOutputsThatShareNoParameterAreFittedAsIfAlone(t *testing.T) {
	g, one := compileCurve([]string{"a", "b", "c", "d"}, "a*exp(-b*x)", "c*exp(-d*x)"), compileCurve(inputNames[:2], "a*exp(-b*x)")
	for _, unit := range []float64{1, 1e-6, 1e-15, 1e-40} {
		start := []float64{1e5, 0.2, unit, 0.2}
		data := simulateTable(g, []float64{1e5, 0.3, 3 * unit, 0.5}, 7, 5, 1e3, 0.01*unit)
		var expected []float64
		for k, output := range g.Signature().Outputs {
			alone := testutil.Must(Fit(t.Context(), one, data, FitOptions{Start: start[2*k : 2*k+2], ObservationColumns: []string{output}}))
			expected = append(expected, alone.Coef[0], alone.Coef[1], alone.SE[0], alone.SE[1], alone.Sigma)
		}
		for _, m := range []model.Model{g, wrapAsBlackBox(g)} {
			f := testutil.Must(Fit(t.Context(), m, data, FitOptions{Start: start}))
			actual := slices.Concat(f.Coef[:2], f.SE[:2], f.Noise[:1], f.Coef[2:], f.SE[2:], f.Noise[1:])
			if correctDigits := countCorrectDigits(actual, expected, 16); !(correctDigits > 3) || !f.Converged {
				t.Errorf("in units of %g: actual %v, expected %v", unit, actual, expected)
			}
		}
	}
}

func TestFitDoesNotDependOnUnits(t *testing.T) {
	g := compileCurve(inputNames[:2], "a*exp(-b*x)")
	data := simulateTable(g, []float64{3, 0.7}, 20, 4, 0.05)
	expected := testutil.Must(Fit(t.Context(), g, data, FitOptions{Start: []float64{1, 1}}))
	for _, unit := range []float64{1e-200, 1e200} {
		y := table.Column{Name: "y", Numbers: floats.ScaleTo(make([]float64, 20), unit, testutil.Must(data.Numbers("y")))}
		f := testutil.Must(Fit(t.Context(), g, testutil.Must(data.With(y)), FitOptions{Start: []float64{unit, 1}}))
		assertAllApprox(t, "estimates", []float64{f.Coef[0] / unit, f.Coef[1], f.SE[1]}, append(expected.Coef, expected.SE[1]), 1e-10)
	}
}

// Swapping the rates and multiplying the volume c by b/a leaves the curve unchanged.
func TestFitReportsSwappedRates(t *testing.T) {
	g := compileCurve(inputNames, "a / (c*(a - b)) * (exp(-b*x) - exp(-a*x))")
	for _, rowCount := range []int{20, 3000} {
		data := simulateTable(g, []float64{2, 0.5, 3}, rowCount, 1, 1e-3)
		for _, m := range []model.Model{g, wrapAsBlackBox(g)} {
			f := testutil.Must(Fit(t.Context(), m, data, FitOptions{Start: []float64{1.5, 0.3, 2}, Lo: []float64{0}}))
			if len(f.alternatives) != 1 || !strings.Contains(fmt.Sprint(f.Report()), "more than one answer") {
				t.Fatalf("%d rows: the alternative minima are %v; expected one, in the report:\n%v", rowCount, f.alternatives, f.Report())
			}
			a, b, c := f.Coef[0], f.Coef[1], f.Coef[2]
			testutil.AssertAllClose(t, "estimate", f.Coef, []float64{2, 0.5, 3}, 4*slices.Max(f.SE))
			testutil.AssertAllClose(t, "swapped rates", f.alternatives[0].X, []float64{b, a, c * b / a}, 0.1*slices.Max(f.SE))
			bounded := testutil.Must(Fit(t.Context(), m, data, FitOptions{Start: f.Coef, Lo: []float64{1, 0, 0}, Hi: []float64{9, 1, 9}}))
			if strings.Contains(fmt.Sprint(bounded.Report()), "more than one answer") {
				t.Errorf("%d rows: the alternative minima are %v; expected none within the bounds", rowCount, bounded.alternatives)
			}
		}
	}
}

// The amplitudes differ, so only one order of the rates fits. The other order is a local minimum.
func TestFitLeavesLocalMinimumWithSwappedRates(t *testing.T) {
	g := compileCurve(inputNames[:2], "exp(-a*x) + 1.5*exp(-b*x)")
	for _, rowCount := range []int{7, 3000} {
		f := testutil.Must(Fit(t.Context(), g, simulateTable(g, []float64{3, 0.3}, rowCount, 1, 1e-4), FitOptions{Start: []float64{0.2, 2}}))
		testutil.AssertAllClose(t, "rates", f.Coef, []float64{3, 0.3}, 0.01)
		if !f.hasLeftLocalMinimum || !f.Converged {
			t.Errorf("%d rows: expected a converged fit from another start:\n%v", rowCount, f.Report())
		}
	}
}

func TestFitWithoutStartSkipsSingularGuess(t *testing.T) {
	g := compileCurve(inputNames[:2], "a / (a - b) * (exp(-b*x) - exp(-a*x))")
	f := testutil.Must(Fit(t.Context(), g, simulateTable(g, []float64{1.2, 0.1}, 10, 1, 0), FitOptions{}))
	testutil.AssertAllClose(t, "rates", f.Coef, []float64{1.2, 0.1}, 1e-9)
}

func TestFitStopsOnCancellation(t *testing.T) {
	g := compileCurve(inputNames, "a*exp(-b*x) + c")
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Fit(ctx, g, simulateTable(g, []float64{3, 0.7, 0}, 40, 2, 0.05), FitOptions{}); !errors.Is(err, context.Canceled) {
		t.Errorf("the error is %v", err)
	}
}

// BenchmarkFit20Rows is dominated by the search for alternative minima.
func BenchmarkFit20Rows(b *testing.B) {
	g := compileCurve(inputNames, "a*exp(-b*x) + c")
	data := simulateTable(g, []float64{3, 0.7, 0}, 20, 2, 0.05)
	for b.Loop() {
		testutil.AssertClose(b, "rate", testutil.Must(Fit(b.Context(), g, data, FitOptions{Start: []float64{1, 1, 1}})).Coef[1], 0.7, 0.1)
	}
}

func BenchmarkFit100000Rows(b *testing.B) {
	g := compileCurve(inputNames, "a*exp(-b*x) + c")
	data := simulateTable(g, []float64{3, 0.7, 0}, 100_000, 2, 0.05)
	for b.Loop() {
		testutil.AssertClose(b, "rate", testutil.Must(Fit(b.Context(), g, data, FitOptions{})).Coef[1], 0.7, 0.002)
	}
}
