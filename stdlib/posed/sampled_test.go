package posed

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/wellposed/wellposed/stdlib/internal/testutil"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/problem"
)

func square(x float64) float64 { return x * x }

func newElementwiseModel(p int, f func(float64) float64) model.Model {
	return newBlackBox(p, 0, p, func(x, _, y []float64) {
		for j := range y {
			y[j] = f(x[j])
		}
	})
}

// The ratios and margins of one input are by quadrature, and the other cases reduce to those or to a linear model.
// Each tolerance is about five standard errors.
func TestExactFisherMatchesQuadrature(t *testing.T) {
	repeated := mergeGroups(problem.Spec{Model: newScalarModel(math.Exp), Law: newNormals(0, 0.5), Noise: newNoise(0.6 * math.Sqrt(5)), Data: newColumnTable("d", 1, 1, 1, 1, 1)})
	hidden := newBlackBox(2, 0, 2, func(x, _, y []float64) { y[0], y[1] = math.Exp(x[0]), 100*math.Sin(2*x[0])+x[1] })
	for name, c := range map[string]struct {
		spec          problem.Spec
		verdict       string
		ratio, margin float64
		tol           float64
	}{
		"square":              {problem.Spec{Model: newScalarModel(square), Law: newNormals(0, 1), Noise: newNoise(0.5)}, WellPosed, 0.9231152541, 6.3091908093, 0.01},
		"exponential":         {problem.Spec{Model: newScalarModel(math.Exp), Law: newNormals(0, 0.5), Noise: newNoise(0.6)}, IllPosed, 0.1732926425, 0.7766239058, 0.01},
		"sine":                {problem.Spec{Model: newScalarModel(math.Sin), Law: newNormals(0, 1), Noise: newNoise(0.8)}, IllPosed, 0.0631777251, 0.5645436599, 0.018},
		"five observations":   {repeated, IllPosed, 0.1732926425, 0.7766239058, 0.015},
		"unequal noise":       {problem.Spec{Model: newElementwiseModel(3, math.Exp), Law: newNormals(0, 0.5, 0, 0.5, 0, 0.5), Noise: newNoise(6e-7, 0.6, 0.06)}, IllPosed, 0.1732926425, 0.7766239058, 0.015},
		"hidden by curvature": {problem.Spec{Model: hidden, Law: newNormals(0, 0.5, 0, 1), Noise: newNoise(1e-6, 0.5)}, WellPosed, 0.64, 2, 0.02},
	} {
		if testing.Short() && c.spec.Law.Dim() > 1 {
			continue
		}
		r := testutil.Must(Fisher(t.Context(), newProblem(c.spec), Options{}))
		if r.Verdict != c.verdict || r.Method != Exact {
			t.Errorf("%s: %s by the %s method", name, r.Verdict, r.Method)
		}
		testutil.AssertClose(t, name+": the ratio", r.Ratio, c.ratio, c.tol)
		testutil.AssertClose(t, name+": the log margin", math.Log(r.Margin), math.Log(c.margin), 4*c.tol)
	}
}

func TestSamplingALinearModelGivesItsClosedForm(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 8))
	sizes := [][2]int{{2, 2}, {3, 1}, {4, 12}, {10, 3}, {2, 7}, {6, 6}}
	if testing.Short() {
		sizes = sizes[:1]
	}
	for _, size := range sizes {
		p, q := size[0], size[1]
		entries := make([]float64, p*q)
		for i := range entries {
			entries[i] = random.NormFloat64()
		}
		spec := problem.Spec{Model: newMatrixModel(q, p, entries...), Law: newNormals(slices.Repeat([]float64{1, 1}, p)...), Noise: newNoise(1), Family: "scale"}
		spec.Noise = newNoise(testutil.Must(Fisher(t.Context(), newProblem(spec), Options{Method: Linear})).Margin / 1.5)
		closed, sampled := testutil.Must(Check(t.Context(), newProblem(spec), Options{})), testutil.Must(Check(t.Context(), newProblem(spec), Options{Method: Exact}))
		testutil.AssertClose(t, "the Fisher margin", sampled.Fisher.Margin, 1.5, 0.08)
		testutil.AssertClose(t, "the Sobol margin", sampled.Sobol.Margin, closed.Sobol.Margin, 0.005*closed.Sobol.Margin)
		testutil.AssertClose(t, "the entropy margin", sampled.Entropy.Margin, closed.Entropy.Margin, 0.02*closed.Entropy.Margin)
	}
}

func TestMinWeightCanLeaveVerdictUndecided(t *testing.T) {
	r := testutil.Must(Fisher(t.Context(), newProblem(problem.Spec{Model: newScalarModel(math.Sin), Law: newNormals(0, 1.5), Noise: newNoise(1)}), Options{}))
	if r.Verdict != Undecided {
		t.Errorf("the verdict is %s", r.Verdict)
	}
	testutil.AssertClose(t, "the ratio", r.Ratio, 0.3388536847, 0.02)
	testutil.AssertClose(t, "the weak direction's weight", r.Weights[1], 0.0099998952, 0.004)
}

func TestSobolAndEntropyMatchClosedForms(t *testing.T) {
	for name, c := range map[string]struct {
		g                     model.Model
		sd                    float64
		variance, entropy, kl float64
	}{
		"square":      {newScalarModel(square), 1, 2, 0.7837571105, normalEntropy + math.Ln2/2 - 0.7837571105},
		"exponential": {newScalarModel(math.Exp), 0.5, math.Exp(0.5) - math.Exp(0.25), normalEntropy - math.Ln2, 0.1888014058},
	} {
		r := testutil.Must(Check(t.Context(), newProblem(problem.Spec{Model: c.g, Law: newNormals(0, c.sd), Noise: newNoise(0.25)}), Options{}))
		testutil.AssertClose(t, name+": Sobol", r.Sobol.Margin, 4*math.Sqrt(c.variance), 0.01)
		testutil.AssertClose(t, name+": log entropy margin", math.Log(r.Entropy.Margin), c.entropy+math.Log(4)-normalEntropy, 0.03)
		testutil.AssertClose(t, name+": divergence", r.KL.Divergence, c.kl, 0.03)
	}
}

func TestClippingHasNoEntropy(t *testing.T) {
	turned := newBlackBox(2, 0, 2, func(x, _, y []float64) { y[0], y[1] = max(x[0], 0)+x[1], x[1] })
	for _, spec := range []problem.Spec{
		{Model: newScalarModel(func(x float64) float64 { return max(x, 0) }), Law: newNormals(2, 1), Noise: newNoise(0.1)},
		{Model: turned, Law: newNormals(1.5, 1, 0, 1), Noise: newNoise(0.1)},
	} {
		if r := testutil.Must(Entropy(t.Context(), newProblem(spec), Options{})); !r.Degenerate || r.Margin != 0 {
			t.Errorf("the margin is %v", r.Margin)
		}
	}
}

func TestPeriodicModelIsNotInjective(t *testing.T) {
	// The derivative is 1 everywhere, but the output is uniform whatever the distribution.
	p := newProblem(problem.Spec{Model: newScalarModel(func(x float64) float64 { return x - math.Floor(x) }), Law: newNormals(0.5, 2), Noise: newNoise(0.01)})
	if r := testutil.Must(Fisher(t.Context(), p, Options{})); r.Verdict != IllPosed {
		t.Errorf("%s, with margin %v", r.Verdict, r.Margin)
	}
	testutil.AssertClose(t, "log entropy margin", math.Log(testutil.Must(Entropy(t.Context(), p, Options{})).Margin), math.Log(100)-normalEntropy, 0.03)
}

func TestNeighborsMatchBruteForce(t *testing.T) {
	var search kdTree
	testutil.AssertClose(t, "the worked example", search.estimateEntropy(t.Context(), model.Block{{0, 1, 3, 7, 12, 20}}, make([]float64, 6)), 3.5378589974, 1e-7)
	points, logs := (&worker{}).drawNormals(3, 300, 1), make([]float64, 300)
	search.estimateEntropy(t.Context(), points, logs)
	for i, actual := range logs {
		var distances []float64
		for other := range slices.Chunk(search.points, 3) {
			distances = append(distances, square(other[0]-search.points[3*i])+square(other[1]-search.points[3*i+1])+square(other[2]-search.points[3*i+2]))
		}
		slices.Sort(distances)
		testutil.AssertClose(t, "a log squared distance", actual, math.Log(distances[neighborRank]), 1e-12)
	}
}

func TestStratifiedSamplingOfManyRows(t *testing.T) {
	// One row in a thousand holds most of the variance.
	jacobians := makeGrid(1000, 0.9, 1.1)
	jacobians[417] = 100
	g := newBlackBox(1, 1, 1, func(x, d, y []float64) { y[0] = d[0] * x[0] })
	p := newProblem(problem.Spec{Model: g, Law: newNormals(0, 1), Noise: newNoise(1), Data: newColumnTable("d", jacobians...)})
	expected := testutil.Must(Sobol(t.Context(), p, Options{Method: Linear})).Margin
	testutil.AssertClose(t, "the sampled margin", testutil.Must(Sobol(t.Context(), p, Options{})).Margin, expected, 0.01*expected)
}
