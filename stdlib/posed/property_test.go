package posed

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/internal/testutil"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/problem"
	"github.com/wellposed/wellposed/stdlib/tape"
)

// newRandomSpec has up to maxSize inputs, outputs and rows. Output k is f(a_k'x exp(-b_k d)), where f is one of links.
func newRandomSpec(random *rand.Rand, maxSize int, links ...func(b *tape.Builder, x tape.Node) tape.Node) problem.Spec {
	p, q := 1+random.IntN(maxSize), 1+random.IntN(maxSize)
	b := tape.NewBuilder(p, 1)
	var outputs []tape.Node
	var sds, parameters []float64
	for range q {
		sum := b.Const(0)
		for _, x := range b.Inputs() {
			decay := b.Apply(tape.Exp, b.Apply(tape.Mul, b.Covariates()[0], b.Const(-2*random.Float64())))
			sum = b.Apply(tape.Add, sum, b.Apply(tape.Mul, b.Apply(tape.Mul, x, decay), b.Const(random.NormFloat64())))
		}
		outputs, sds = append(outputs, links[random.IntN(len(links))](b, sum)), append(sds, math.Exp(random.NormFloat64()))
	}
	for range p {
		parameters = append(parameters, random.NormFloat64()/2, 0.3+random.Float64()/2)
	}
	signature := model.Signature{Name: "g", Inputs: model.NumberedNames("x", p), Covariates: []string{"d"}, Outputs: model.NumberedNames("y", q)}
	return problem.Spec{
		Model: testutil.Must(b.Compile(signature, outputs)), Law: newNormals(parameters...), Noise: newNoise(sds...),
		Data: newColumnTable("d", makeGrid(4, 0, 3)[:1+random.IntN(maxSize)]...), Family: []dist.Family{dist.Scale, dist.Diagonal, dist.Full}[random.IntN(3)],
	}
}

func computeFisherAt(t *testing.T, spec problem.Spec, factors ...float64) *FisherResult {
	p := testutil.Must(Remedy{Noise: factors}.Apply(t.Context(), newProblem(spec)))
	return testutil.Must(Fisher(t.Context(), p, Options{}))
}

// assertMonotoneFlip checks the verdict on both sides of the margin, at the given relative distance plus the margin's
// own error, and after each noise in turn is lowered.
func assertMonotoneFlip(t *testing.T, random *rand.Rand, spec problem.Spec, distance float64) {
	t.Helper()
	q := len(spec.Noise.SD)
	r := computeFisherAt(t, spec, slices.Repeat([]float64{1}, q)...)
	factor := 1 + distance + 2*studentQuantile*r.SE/r.Margin
	passing := slices.Repeat([]float64{r.Margin / factor}, q)
	below, above := computeFisherAt(t, spec, passing...), computeFisherAt(t, spec, slices.Repeat([]float64{r.Margin * factor}, q)...)
	// Only a direction under the floor on the weights may leave the verdict undecided.
	isBelowFloor := slices.ContainsFunc(below.Weights, func(weight float64) bool { return weight > minSensitivityWeight && weight < 2*minWeight })
	if below.Verdict != WellPosed && (below.Verdict != Undecided || !isBelowFloor) || above.Verdict != IllPosed {
		t.Errorf("margin %v (se %v): %s below it and %s above it", r.Margin, r.SE, below.Verdict, above.Verdict)
	}
	for k := range q {
		lowered := slices.Clone(passing)
		if lowered[k] *= math.Pow(100, -random.Float64()); computeFisherAt(t, spec, lowered...).Verdict == IllPosed {
			t.Errorf("noise factors %v pass, but %v are ill-posed", passing, lowered)
		}
	}
}

func TestLinearVerdictIsMonotoneAndFlipsAtTheMargin(t *testing.T) {
	random := rand.New(rand.NewPCG(14, 1))
	for range 200 {
		assertMonotoneFlip(t, random, newRandomSpec(random, 4, func(_ *tape.Builder, x tape.Node) tape.Node { return x }), 1e-6)
	}
}

func TestNonlinearVerdictIsMonotoneAndFlipsAtTheMargin(t *testing.T) {
	random, trialCount := rand.New(rand.NewPCG(14, 2)), 8
	if testing.Short() {
		trialCount = 2
	}
	var links []func(*tape.Builder, tape.Node) tape.Node
	for _, op := range []tape.Op{tape.Exp, tape.Sin, tape.Tanh} {
		links = append(links, func(b *tape.Builder, x tape.Node) tape.Node { return b.Apply(op, x) })
	}
	for range trialCount {
		assertMonotoneFlip(t, random, newRandomSpec(random, 2, links...), 0.15) // a sampled verdict is undecided nearer its margin
	}
}
