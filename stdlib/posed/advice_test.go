package posed

import (
	"math"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/internal/testutil"
	"github.com/wellposed/wellposed/stdlib/parallel"
	"github.com/wellposed/wellposed/stdlib/problem"
	"github.com/wellposed/wellposed/stdlib/stream"
	"github.com/wellposed/wellposed/stdlib/table"
)

func TestFollowingAnyAdviceMakesTheProblemWellPosed(t *testing.T) {
	line := newBlackBox(2, 1, 1, func(x, d, y []float64) { y[0] = x[0] + d[0]*x[1] })
	fading := newBlackBox(1, 1, 1, func(x, d, y []float64) { y[0] = x[0] * math.Exp(-d[0]) })
	lone := func(flows ...float64) problem.Spec {
		spec := newFloodSpec(getMetricUnits(), 1, [2]float64{0.1, 0.05}, flows...)
		spec.Outputs = []string{"level"}
		return spec
	}
	correlated := problem.Noise{Law: testutil.Must(dist.Gaussian(parallel.Pool{}, []float64{0, 0}, mat.NewDense(2, 2, []float64{4, 1, 1, 2})))}
	for name, c := range map[string]struct {
		spec     problem.Spec
		verdict  string
		mentions []string
	}{
		"one noisy output":         {problem.Spec{Model: newMatrixModel(2, 2, 3, 0, 0, 0.5), Law: newNormals(0, 1, 0, 1), Noise: newNoise(1)}, IllPosed, []string{"noise of y1 from sd 1 to 0.47.", "5 times"}},
		"a tie":                    {problem.Spec{Model: newMatrixModel(1, 1, 1), Law: newNormals(0, 1), Noise: newNoise(1)}, IllPosed, []string{"2 times"}},
		"correlated noise":         {problem.Spec{Model: newMatrixModel(2, 2, 1, 1, 0, 1), Law: newNormals(0, 1, 0, 1), Noise: correlated}, IllPosed, nil},
		"proportional noise":       {problem.Spec{Model: newMatrixModel(1, 1, 2), Law: newNormals(10, 1), Noise: problem.Noise{Share: []float64{0.15}}}, IllPosed, []string{"from 15% to 9.5%"}},
		"a noise column":           {problem.Spec{Model: newMatrixModel(1, 1, 1), Law: newNormals(0, 1), Noise: problem.Noise{Columns: []string{"s"}}, Data: newColumnTable("s", 2, 3)}, IllPosed, []string{"column s"}},
		"late, weak observations":  {problem.Spec{Model: fading, Law: newNormals(0, 1), Noise: newNoise(1), Data: newColumnTable("d", makeGrid(11, 0, 10)...)}, IllPosed, []string{"from sd 1 to 0.051."}},
		"a sine":                   {problem.Spec{Model: newScalarModel(math.Sin), Law: newNormals(0, 1), Noise: newNoise(0.8)}, IllPosed, nil},
		"too close to call":        {problem.Spec{Model: newScalarModel(math.Exp), Law: newNormals(0, 0.5), Noise: newNoise(0.466)}, Undecided, nil},
		"a poor speed measurement": {newFloodSpec(getMetricUnits(), 1, [2]float64{0.1, 0.2}, 500, 1000, 2000), IllPosed, []string{"noise of speed from sd 0.2"}},
		"no speed measurement":     {lone(500, 1000, 2000), IllConditioned, []string{"Observe speed too", "vary Q", "fix Ks"}},
		"a sum":                    {problem.Spec{Model: newMatrixModel(1, 2, 1, 2), Law: newNormals(0, 1, 0, 1), Noise: newNoise(1)}, NotIdentifiable, []string{"fix x0 + 2 x1", "Fix x0"}},
		"one covariate":            {problem.Spec{Model: line, Law: newNormals(0, 1, 0, 1), Noise: newNoise(0.1), Data: newColumnTable("d", 0, 0)}, NotIdentifiable, []string{"d = 0.5 and 2"}},
		"a coded covariate":        {problem.Spec{Model: line, Law: newNormals(0, 1, 0, 1), Noise: newNoise(0.01), Data: testutil.Must(table.New(table.Column{Name: "d", Labels: []string{"01", "01"}}))}, NotIdentifiable, []string{"d = 0.5 and 2"}},
		"an unidentified variance": {problem.Spec{Model: line, Law: newNormals(0, 1, 0, 1), Noise: newNoise(0.1), Data: newColumnTable("d", 1, -1)}, NotIdentifiable, []string{`family="scale"`}},
		"unknown noise":            {problem.Spec{Model: newMatrixModel(1, 1, 1), Law: newNormals(0, 2), Noise: problem.Noise{SD: []float64{1}, Estimated: true}}, NotIdentifiable, []string{"twice"}},
	} {
		if testing.Short() && !c.spec.Model.Traits().Linear {
			continue
		}
		p := newProblem(c.spec)
		r := testutil.Must(Check(t.Context(), p, Options{}))
		advice := strings.Join(r.Advice, " ")
		if r.Verdict != c.verdict || len(r.Remedies) == 0 || slices.ContainsFunc(c.mentions, func(text string) bool { return !strings.Contains(advice, text) }) {
			t.Errorf("%s: %s, with the advice %q", name, r.Verdict, advice)
		}
		for _, remedy := range r.Remedies {
			if after := testutil.Must(Check(t.Context(), testutil.Must(remedy.Apply(t.Context(), p)), Options{})); after.Verdict != WellPosed {
				t.Errorf("%s: %s after %+v", name, after.Verdict, remedy)
			}
		}
	}
}

func newPolynomialSpec(terms int) problem.Spec {
	g := newBlackBox(terms, 1, 1, func(x, d, y []float64) {
		y[0] = 0
		for _, coefficient := range x {
			y[0] = y[0]*d[0] + coefficient
		}
	})
	return problem.Spec{Model: g, Law: dist.Independent(dist.Diagonal, slices.Repeat([]dist.Marginal{dist.Point{Value: 1, Unknown: true}}, terms)...), Noise: newNoise(1)}
}

func TestDesignFindsTheKnownOptimum(t *testing.T) {
	// A cubic's D-optimal design has equal weights at -1, 1 and the roots of the third Legendre polynomial's derivative.
	for _, n := range []int{4, 8, 4000} {
		chosen := testutil.Must(testutil.Must(Design(t.Context(), newProblem(newPolynomialSpec(4)), newColumnTable("d", makeGrid(201, -1, 1)...), n, stream.Settings{})).Rows.Numbers("d"))
		for i, expected := range []float64{-1, -1 / math.Sqrt(5), 1 / math.Sqrt(5), 1} {
			testutil.AssertClose(t, "a block's first row", chosen[i*n/4], expected, 0.011)
			testutil.AssertClose(t, "a block's last row", chosen[(i+1)*n/4-1], expected, 0.011)
		}
	}
}

func TestDesignStatesItsGain(t *testing.T) {
	spec := newPolynomialSpec(2)
	spec.Data = newColumnTable("d", -0.5, 0.5, -0.5, 0.5)
	plan := testutil.Must(Design(t.Context(), newProblem(spec), newColumnTable("d", makeGrid(9, -1, 1)...), 2, stream.Settings{}))
	testutil.AssertClose(t, "the gain", plan.Gain, 2, 1e-8) // the determinants per row are 1 and 1/4
	if text := plan.Rows.Report().String(); !strings.Contains(text, "gain of 2") {
		t.Error(text)
	}
	for n, candidates := range map[int]*table.Table{1: newColumnTable("d", 0, 1), 3: newColumnTable("d", 1, 1)} {
		if _, err := Design(t.Context(), newProblem(spec), candidates, n, stream.Settings{}); err == nil || !strings.Contains(err.Error(), "identif") {
			t.Errorf("for %d rows the error is %v", n, err)
		}
	}
}

func TestDesignChoosesWholeGroups(t *testing.T) {
	spec := newPolynomialSpec(2)
	spec.Group = "unit"
	candidates := testutil.Must(newColumnTable("d", 0, 0.1, -1, 1).With(table.Column{Name: "unit", Labels: []string{"a", "a", "b", "b"}}))
	rows := testutil.Must(Design(t.Context(), newProblem(spec), candidates, 2, stream.Settings{})).Rows
	if d, units := testutil.Must(rows.Numbers("d")), testutil.Must(rows.Numbers("unit")); !slices.Equal(d, []float64{-1, 1, -1, 1}) || !slices.Equal(units, []float64{1, 1, 2, 2}) {
		t.Errorf("rows %v in groups %v", d, units)
	}
}
