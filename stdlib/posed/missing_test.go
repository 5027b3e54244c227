package posed

import (
	"math"
	"testing"

	"github.com/wellposed/wellposed/stdlib/internal/testutil"
	"github.com/wellposed/wellposed/stdlib/problem"
	"github.com/wellposed/wellposed/stdlib/stream"
	"github.com/wellposed/wellposed/stdlib/table"
)

// Every observation that is made has a signal of 10 times its noise, so that is the margin.
func TestMissingObservationsAreIgnored(t *testing.T) {
	none := math.NaN()
	data := func(columns map[string][]float64) *table.Table {
		rows := newColumnTable("d", 0, 1)
		for name, values := range columns {
			rows = testutil.Must(rows.With(table.Column{Name: name, Numbers: values}))
		}
		return rows
	}
	two := func(f func(x, d float64) float64) problem.Spec {
		return problem.Spec{Model: newBlackBox(1, 1, 2, func(x, d, y []float64) { y[0], y[1] = x[0], f(x[0], d[0]) })}
	}
	alternate := map[string][]float64{"y0": {1, none}, "y1": {none, 1}, "s0": {0.1, none}, "s1": {none, 0.1}}
	product, quotient := func(x, d float64) float64 { return x * d }, func(x, d float64) float64 { return x / d }
	for name, c := range map[string]struct {
		spec    problem.Spec
		noise   problem.Noise
		columns map[string][]float64
	}{
		"an empty first row":        {two(quotient), newNoise(0.1), map[string][]float64{"y0": {none, 1}, "y1": {none, none}}},
		"no sd in the table":        {two(product), problem.Noise{Columns: []string{"s0", "s1"}}, alternate},
		"a fraction of 0":           {two(product), problem.Noise{Share: []float64{0.01}}, alternate},
		"an output that is not set": {two(quotient), newNoise(0.1), alternate},
	} {
		c.spec.Law, c.spec.Noise, c.spec.Data, c.spec.ObservationColumns = newNormals(10, 1), c.noise, data(c.columns), []string{"y0", "y1"}
		p := newProblem(c.spec)
		r, err := Check(t.Context(), p, Options{})
		if err != nil {
			t.Errorf("%s: %v", name, err)
			continue
		}
		for _, margin := range []float64{r.Fisher.Margin, r.Sobol.Margin, r.Entropy.Margin, r.KL.Margin} {
			testutil.AssertClose(t, name+": a margin", margin, 10, 0.05)
		}
		testutil.AssertClose(t, name+": the first derivative", r.KL.H.At(0, 0), 1, 1e-3)
		if _, err := r.Figures(t.Context()); err != nil {
			t.Errorf("%s: %v", name, err)
		}
		if _, err := p.Simulate(t.Context(), 10, stream.Settings{}); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}
