package calibrate

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/internal/testutil"
	"github.com/wellposed/wellposed/stdlib/problem"
	"github.com/wellposed/wellposed/stdlib/tape"
)

// The simulator is theta x where theta is positive and fails elsewhere, so the posterior is a truncated normal.
func TestPosteriorTruncatedByFailedEvaluations(t *testing.T) {
	g := compileModel([]string{"theta"}, []string{"y"}, func(b *tape.Builder, theta []tape.Node, x tape.Node) []tape.Node {
		root := b.Apply(tape.Sqrt, theta[0])
		return []tape.Node{b.Apply(tape.Mul, b.Apply(tape.Mul, root, x), root)}
	})
	calibrate := func(y float64, options Options) (*Result, error) {
		options.Prior, options.Noise.SD, options.Start = dist.Of(dist.Link{SD: 1}.Marginal()), []float64{1}, []float64{1}
		return Calibrate(t.Context(), g, newTable([]float64{1}, []float64{y}), options)
	}
	if _, err := calibrate(0, Options{}); err == nil || !strings.Contains(err.Error(), "failed at theta = -") || !strings.Contains(err.Error(), "g is not finite") {
		t.Errorf("the error is %v; expected an error that shows a failed evaluation", err)
	}
	for _, options := range []Options{{DropFailed: true}, {Lo: []float64{0}}} {
		testutil.AssertClose(t, "mean of the half normal", testutil.Must(calibrate(0, options)).Coef[0], 1/math.Sqrt(math.Pi), 0.03)
	}
	testutil.AssertClose(t, "mean far from the failures", testutil.Must(calibrate(6, Options{})).Coef[0], 3, 0.05)
}

// The second output is observed over half of the range, and the last row, which has no observation, lies far outside it.
func TestMissingObservationIsOmitted(t *testing.T) {
	g := compileModel([]string{"a", "b"}, []string{"y", "z"}, func(b *tape.Builder, theta []tape.Node, x tape.Node) []tape.Node {
		return []tape.Node{b.Apply(tape.Mul, theta[0], x), b.Apply(tape.Mul, theta[1], x)}
	})
	columns := simulateTable(2, 24).Columns()
	x, y, nan := columns[0].Numbers, columns[1].Numbers, []float64{math.NaN()}
	data := newTable(slices.Concat(x, []float64{5}), slices.Concat(y, nan), slices.Concat(y[:12], slices.Repeat(nan, 13)))
	for _, method := range []Method{KOH, L2} {
		both := testutil.Must(Calibrate(t.Context(), g, data, Options{Method: method, Start: []float64{1, 1}}))
		for j, n := range []int{24, 12} {
			alone := testutil.Must(Calibrate(t.Context(), newLineModel(), newTable(x[:n], y[:n]), Options{Method: method, Start: []float64{1}}))
			testutil.AssertClose(t, string(method)+" estimate", both.Coef[j], alone.Coef[0], 0.01*alone.SE[0])
			testutil.AssertClose(t, string(method)+" se", both.SE[j], alone.SE[0], 0.01*alone.SE[0])
		}
		if figures := testutil.Must(both.Figures(t.Context())); slices.Max(figures[1].Series[0].X) > x[11]+1e-12 {
			t.Errorf("%s: the band of z goes beyond its observations", method)
		}
	}
}

func TestBoundInFarTailOfPrior(t *testing.T) {
	options := Options{Prior: dist.Of(testutil.Must(dist.Normal(0, 1))), Lo: []float64{10}, Noise: problem.Noise{SD: []float64{1}}}
	r := testutil.Must(Calibrate(t.Context(), newLineModel(), newTable([]float64{10}, []float64{120}), options))
	testutil.AssertClose(t, "mean", r.Coef[0], 1200.0/101, 4*r.MCSE[0])
}
