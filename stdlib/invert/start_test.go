package invert

import (
	"math"
	"strings"
	"testing"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/internal/linalg"
	"github.com/wellposed/wellposed/stdlib/internal/testutil"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/problem"
	"github.com/wellposed/wellposed/stdlib/tape"
)

// Proportional noise has a false maximum where the model has the wrong sign, and a plateau where it is far too large.
func TestProportionalNoiseFromAnyStart(t *testing.T) {
	data := simulateData(newIdentityModel(), newNormals(dist.Scale, 4, 0.6), []float64{0.2}, nil, 20, 1, 1)
	loglik := newGridLikelihood(newIdentityModel(), testutil.Must(data.Numbers("y")), func(value float64) float64 { return 0.05 * math.Abs(value) })
	for _, start := range []float64{-50, 1e5} {
		for _, method := range []Method{ML, SEM} {
			spec := problem.Spec{Model: newIdentityModel(), Law: newNormals(dist.Scale, start, 1), Noise: problem.Noise{Share: []float64{0.05}}, Data: data}
			r := solveConverged(t, spec, Options{Method: method})
			assertMaximum(t, func(x []float64) float64 { return loglik(x[0], x[1]) }, []float64{4, 0.6},
				[]float64{r.Mean[0], r.SD[0]}, []float64{0.13, 0.1}, r.Loglik, 0.03)
		}
	}
}

func TestProportionalNoiseOfACurveFromTheWrongSign(t *testing.T) {
	g := compileModel([]string{"a", "b"}, []string{"d"}, []string{"y"}, func(b *tape.Builder, x, d []tape.Node) []tape.Node {
		return []tape.Node{b.Apply(tape.Mul, x[0], b.Apply(tape.Exp, b.Apply(tape.Mul, x[1], d[0])))}
	})
	truth := newNormals(dist.Diagonal, 5, 1, -0.3, 0.1)
	spec := problem.Spec{Model: g, Law: truth, Noise: problem.Noise{Share: []float64{0.05}}, Data: simulateData(g, truth, []float64{0.15}, []float64{0, 1, 2}, 60, 1, 1)}
	expected := solveConverged(t, spec, Options{})
	spec.Law = newNormals(dist.Diagonal, -50, 1, 1, 1)
	testutil.AssertClose(t, "log-likelihood", solveConverged(t, spec, Options{}).Loglik, expected.Loglik, 0.01)
}

func TestNoiseGuessedInOtherUnits(t *testing.T) {
	const unit = 1e10
	data := simulateData(newLineModel(), newNormals(dist.Diagonal, unit, unit, unit, unit), []float64{0.3 * unit}, []float64{0, 1, 2}, 20, 3, 1)
	spec := problem.Spec{Model: newLineModel(), Law: newNormals(dist.Diagonal, 0, unit, 0, unit), Noise: unknownNoise(unit), Data: data.Rows(append(listIndices(30), 31, 34, 37)), Group: "unit"}
	expected := solveConverged(t, spec, Options{})
	spec.Noise = unknownNoise(1)
	actual := solveConverged(t, spec, Options{})
	testutil.AssertClose(t, "log-likelihood", actual.Loglik, expected.Loglik, 1e-8)
	testutil.AssertClose(t, "noise", actual.Noise[0], expected.Noise[0], 1e-6*unit)
}

func TestEveryMethodReportsAlternativeOptimum(t *testing.T) {
	g := newUnaryModel(func(b *tape.Builder, x tape.Node) tape.Node { return b.Apply(tape.Mul, x, x) })
	data := simulateData(g, newNormals(dist.Scale, 2, 0.3), []float64{0.3}, nil, 20, 1, 1)
	spec := problem.Spec{Model: g, Law: newNormals(dist.Scale, 0.5, 2), Noise: knownNoise(0.3), Data: data}
	for _, opts := range []Options{{}, {Method: ECME}, {Method: SAEM}, {Method: Bayes}, {Constraint: Fisher, Margin: 8}} {
		warnings := strings.Join(testutil.Must(trySolve(spec, opts)).listWarnings(), " ")
		if !strings.Contains(warnings, "Another distribution fits about as well, with mean -") {
			t.Errorf("%s %s warns: %s", opts.Method, opts.Constraint, warnings)
		}
	}
}

// Twelve rows observe a wide input and four a narrow one. Widening the first is a local maximum; the second is the global one.
func TestSobolConstraintFindsTheHighestMaximum(t *testing.T) {
	const margin = 20
	g := testutil.Must(model.NewMatrix(linalg.Identity(2)))
	data := simulateData(g, newNormals(dist.Diagonal, 1, 3, 2, 0.5), []float64{1, 1}, nil, 16, 1, 1)
	wide, narrow := testutil.Must(data.Numbers("y0")), testutil.Must(data.Numbers("y1"))
	vec.Fill(wide[12:], math.NaN())
	vec.Fill(narrow[:12], math.NaN())
	loglik := func(y []float64, signal float64) float64 {
		n := float64(len(y))
		return -(n*math.Log(2*math.Pi*(1+signal/n)) + sumSquaredDeviations(y)/(1+signal/n)) / 2
	}
	best := math.Inf(-1)
	for fraction := 0.0; fraction < 1; fraction += 1e-5 {
		best = max(best, loglik(wide[:12], 16*margin*margin*fraction)+loglik(narrow[12:], 16*margin*margin*(1-fraction)))
	}
	r := solveConverged(t, problem.Spec{Model: g, Law: newNormals(dist.Diagonal, 0, 1, 0, 1), Noise: knownNoise(1), Data: data}, Options{Constraint: Sobol, Margin: margin})
	testutil.AssertClose(t, "log-likelihood", r.Loglik, best, 1e-5)
}

func TestIllConditionedPosteriorReportsNonConvergence(t *testing.T) {
	data := simulateData(newLineModel(), newNormals(dist.Diagonal, 1, 1, 2, 0.5), []float64{0}, []float64{0, 1, 2}, 30, 1, 1)
	r, err := trySolve(problem.Spec{Model: newLineModel(), Law: newNormals(dist.Diagonal, 0, 1, 0, 1), Noise: knownNoise(3e-8), Data: data}, Options{Method: Bayes, Draws: 2000})
	if err == nil && r.Converged {
		t.Errorf("it converged, with a log-likelihood of %v", r.Loglik)
	}
}

func TestTiedFitsAreRankedByConvergenceThenDistanceFromStart(t *testing.T) {
	spec := problem.Spec{Model: newIdentityModel(), Law: newNormals(dist.Scale, 1, 1), Noise: knownNoise(1), Data: newSixRowTable()}
	est := solveConverged(t, spec, Options{}).est
	newFit := func(mean, loglik float64, failure string) *fit {
		return &fit{theta: est.fromVector([]float64{mean, 1}), loglik: loglik, failure: failure}
	}
	for name, c := range map[string]struct{ better, worse *fit }{
		"nearer, with the longer message":  {newFit(2, -10, "a long failure message"), newFit(-2, -10, "short")},
		"nearer, with the shorter message": {newFit(2, -10, "short"), newFit(-2, -10, "a long failure message")},
		"nearer, within the tie tolerance": {newFit(2, -10.001, ""), newFit(-2, -10, "")},
		"converged but farther":            {newFit(-2, -10, ""), newFit(2, -10, "short")},
		"higher but not converged":         {newFit(-2, -9, "short"), newFit(2, -10, "")},
	} {
		if !est.isBetterFit(c.better, c.worse) || est.isBetterFit(c.worse, c.better) {
			t.Errorf("%s: expected that fit to rank strictly first", name)
		}
	}
}
