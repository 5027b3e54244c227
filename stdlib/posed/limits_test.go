package posed

import (
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/internal/modeltest"
	"github.com/wellposed/wellposed/stdlib/internal/testutil"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/problem"
	"github.com/wellposed/wellposed/stdlib/tape"
)

// The margins are by quadrature, and the entropy margin of exp(k x) is k over the noise.
func TestOutputsSpanningManyOrders(t *testing.T) {
	steep := func(x float64) float64 { return math.Exp(15 * x) }
	for name, c := range map[string]struct {
		g     model.Model
		noise float64
	}{
		"rising":               {newScalarModel(steep), 1e-3},
		"falling":              {newScalarModel(func(x float64) float64 { return -steep(-x) }), 1e3},
		"beside an idle input": {newBlackBox(2, 0, 1, func(x, _, y []float64) { y[0] = steep(x[0]) }), 1e3},
	} {
		distribution := newNormals(slices.Repeat([]float64{0, 1}, len(c.g.Signature().Inputs))...)
		r := testutil.Must(Fisher(t.Context(), newProblem(problem.Spec{Model: c.g, Law: distribution, Noise: newNoise(c.noise)}), Options{}))
		if (r.Verdict == WellPosed) != (c.noise < 1) || r.Verdict == Undecided {
			t.Errorf("%s: %s", name, r.Verdict)
		}
		testutil.AssertClose(t, name+": the log margin", math.Log(r.Margin*c.noise), math.Log(13.88), 0.4)
	}
	p := newProblem(problem.Spec{Model: newScalarModel(steep), Law: newNormals(0, 1), Noise: newNoise(1)})
	testutil.AssertClose(t, "the entropy margin", testutil.Must(Entropy(t.Context(), p, Options{})).Margin, 15, 1)
	// The true margin is 5e57, from draws far beyond any sample.
	if r := testutil.Must(Sobol(t.Context(), newProblem(problem.Spec{Model: newScalarModel(steep), Law: newNormals(0, 1), Noise: newNoise(1e40)}), Options{})); r.Verdict == IllPosed {
		t.Errorf("Sobol says ill-posed, with margin %v", r.Margin)
	}
}

// Independent parts have the margin of each alone, which is known by quadrature, however they are rotated.
func TestManyDirectionsGiveNoWrongVerdict(t *testing.T) {
	if testing.Short() {
		t.Skip("it samples six inputs")
	}
	const p, margin = 6, 1.03
	for name, c := range map[string]struct {
		part  func(float64) float64
		noise float64
	}{
		"exponentials": {func(x float64) float64 { return math.Exp(x / 2) }, 0.6 * 0.7766239058},
		"squares":      {square, 0.5 * 6.3091908093},
	} {
		reflected := newBlackBox(p, 0, p, func(x, _, y []float64) {
			sum := 0.0
			for j := range y {
				y[j] = c.part(x[j])
				sum += y[j]
			}
			for j := range y {
				y[j] -= 2 * sum / p
			}
		})
		r := testutil.Must(Fisher(t.Context(), newProblem(problem.Spec{Model: reflected, Law: newNormals(slices.Repeat([]float64{0, 1}, p)...), Noise: newNoise(c.noise / margin)}), Options{}))
		if r.Verdict == IllPosed {
			t.Errorf("%s: ill-posed, with margin %v", name, r.Margin)
		}
		testutil.AssertClose(t, name+": the margin", r.Margin, margin, min(2*r.SE, 0.1))
	}
}

func TestHeavyTailsInSeveralOutputs(t *testing.T) {
	turned := func(k float64) model.Model {
		return newBlackBox(2, 0, 2, func(x, _, y []float64) {
			a, b := math.Exp(k*x[0]), math.Exp(k*x[1])
			y[0], y[1] = 0.6*a+0.8*b, 0.8*a-0.6*b
		})
	}
	// By quadrature the margins at a noise of 1 are 1.362 and 13.88.
	for k, noise := range map[float64]float64{3: 1.362 / 1.1, 15: 13.88 * 2} {
		r := testutil.Must(Check(t.Context(), newProblem(problem.Spec{Model: turned(k), Law: newNormals(0, 1, 0, 1), Noise: newNoise(noise)}), Options{}))
		if isWellPosed := k == 3; r.Fisher.Verdict != Undecided && (r.Fisher.Verdict == WellPosed) != isWellPosed {
			t.Errorf("exp(%v x): %s, with margin %v", k, r.Fisher.Verdict, r.Fisher.Margin)
		}
	}
}

func TestEmulatorErrorDoesNotCauseIllPosed(t *testing.T) {
	for _, c := range []struct {
		own, noise float64
		verdict    string
	}{{2, 0.5, Undecided}, {2, 1.5, IllPosed}, {0.1, 0.4, WellPosed}} {
		p := newProblem(problem.Spec{Model: modeltest.AddConstantError(newMatrixModel(1, 1, 1), c.own), Law: newNormals(0, 1), Noise: newNoise(c.noise)})
		r := testutil.Must(Check(t.Context(), p, Options{}))
		for _, actual := range []string{r.Verdict, r.Sobol.Verdict, r.Entropy.Verdict, r.KL.Verdict, testutil.Must(Fisher(t.Context(), p, Options{})).Verdict, testutil.Must(Sobol(t.Context(), p, Options{})).Verdict} {
			if actual != c.verdict {
				t.Errorf("%+v: a verdict is %s", c, actual)
			}
		}
		testutil.AssertClose(t, "the margin", r.Fisher.Margin, 1/math.Hypot(c.own, c.noise), 1e-9)
		if c.verdict == Undecided && !strings.Contains(r.Advice[0], "more runs") {
			t.Errorf("the advice is %q", r.Advice)
		}
	}
}

func TestEmulatorErrorDoesNotCauseWellPosed(t *testing.T) {
	// Each passes with the error counted as noise. With a derivative three errors less, only the last does.
	for _, c := range []struct {
		own, noise float64
		verdict    string
	}{{0.5, 0.01, Undecided}, {0.1, 0.8, Undecided}, {0.01, 0.8, WellPosed}} {
		p := newProblem(problem.Spec{Model: modeltest.AddConstantError(newMatrixModel(1, 1, 1), c.own), Law: newNormals(0, 1), Noise: newNoise(c.noise)})
		r := testutil.Must(Check(t.Context(), p, Options{}))
		if r.Fisher.Margin < 1.2 || r.Verdict != c.verdict || testutil.Must(Fisher(t.Context(), p, Options{})).Verdict != c.verdict {
			t.Errorf("%+v: %s, with a margin of %v", c, r.Verdict, r.Fisher.Margin)
		}
	}
}

func roundToSixDigits(x float64) float64 {
	return testutil.Must(strconv.ParseFloat(strconv.FormatFloat(x, 'g', 6, 64), 64))
}

type programModel struct{ model.Model }

func (programModel) Traits() model.Traits {
	return model.Traits{BlackBox: "a test", Expensive: true, Precision: 1e-7}
}

func TestOutputRoundingDoesNotIncreaseRank(t *testing.T) {
	for name, c := range map[string]struct {
		f    func(a, b, d float64) float64
		rank int
	}{
		"sum":      {func(a, b, d float64) float64 { return (a + 2*b) * d }, 1},
		"product":  {func(a, b, d float64) float64 { return math.Exp(a * b * d / 5) }, 1},
		"offset":   {func(a, b, d float64) float64 { return 20 + square(a+b)*d }, 1},
		"distinct": {func(a, b, d float64) float64 { return a + b*d }, 2},
	} {
		g := programModel{newBlackBox(2, 1, 1, func(x, d, y []float64) { y[0] = roundToSixDigits(c.f(x[0], x[1], d[0])) })}
		for _, sdScale := range []float64{0.3, 0.003} {
			spec := problem.Spec{Model: g, Law: newNormals(1.2345, sdScale, 2.7183, 1.7*sdScale), Noise: newNoise(0.001), Data: newColumnTable("d", 1.1, 2.3, 3.7)}
			if r := testutil.Must(Identifiable(t.Context(), newProblem(spec), Options{})); r.Rank != c.rank {
				t.Errorf("%s with sd %v: rank %d", name, sdScale, r.Rank)
			}
			if r := testutil.Must(Fisher(t.Context(), newProblem(mergeGroups(spec)), Options{Method: Linear})); len(r.SNR) != c.rank {
				t.Errorf("%s with sd %v: the ratios of a group are %v", name, sdScale, r.SNR)
			}
		}
	}
}

// Each input is observed with a signal-to-noise ratio of 0.5 and of 16. The covariance keeps (1/9 + 256/289)/2 of its
// information, which passes, but the weakest observation alone would fail.
func TestLowerBoundDoesNotCauseIllPosed(t *testing.T) {
	const p = 46
	b := tape.NewBuilder(p, 1)
	outputs := slices.Clone(b.Inputs())
	for j, x := range outputs {
		outputs[j] = b.Apply(tape.Mul, x, b.Covariates()[0])
	}
	g := testutil.Must(b.Compile(newBlackBox(p, 1, p, nil).Signature(), outputs))
	spec := problem.Spec{Model: g, Law: newNormals(slices.Repeat([]float64{0, 1}, p)...), Noise: newNoise(1), Data: newColumnTable("d", math.Sqrt(0.5), 4), Family: dist.Full}
	if r := testutil.Must(KL(t.Context(), newProblem(spec), Options{})); r.Verdict == IllPosed || !r.AtLeast {
		t.Errorf("%s, with margin %v", r.Verdict, r.Margin)
	}
}
