package sensitivity

import (
	"context"
	"errors"
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/internal/testutil"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/parallel"
	"github.com/wellposed/wellposed/stdlib/stream"
	"github.com/wellposed/wellposed/stdlib/tape"
)

func newSampling(n, seed int) Sampling {
	return Sampling{N: n, Settings: stream.Settings{Seed: stream.Seed(seed)}}
}

func newSignature(p, q int) model.Signature {
	return model.Signature{Name: "g", Inputs: model.NumberedNames("x", p), Outputs: model.NumberedNames("y", q)}
}

// formula writes arithmetic on a tape.
type formula struct{ *tape.Builder }

func (f formula) fold(op tape.Op, terms []tape.Node) tape.Node {
	for _, term := range terms[1:] {
		terms[0] = f.Apply(op, terms[0], term)
	}
	return terms[0]
}

func (f formula) add(terms ...tape.Node) tape.Node     { return f.fold(tape.Add, terms) }
func (f formula) mul(terms ...tape.Node) tape.Node     { return f.fold(tape.Mul, terms) }
func (f formula) pow(u tape.Node, c float64) tape.Node { return f.Apply(tape.Pow, u, f.Const(c)) }

func newTracedModel(p int, body func(f formula, x []tape.Node) []tape.Node) model.Model {
	f := formula{tape.NewBuilder(p, 0)}
	outputs := body(f, f.Inputs())
	return testutil.Must(f.Compile(newSignature(p, len(outputs)), outputs))
}

func newBlackBox(p int, g func(x []float64) float64) model.Model {
	return model.Func(newSignature(p, 1), "a test's function", func(_ context.Context, x, _, y []float64) error { y[0] = g(x); return nil })
}

func newLinearModel(q int, h ...float64) model.Model {
	return testutil.Must(model.NewMatrix(mat.NewDense(q, len(h)/q, h)))
}

func newIID(p int, m dist.Marginal) *dist.Law {
	return dist.Independent(dist.Scale, slices.Repeat([]dist.Marginal{m}, p)...)
}

func newUnitCube(p int) *dist.Law       { return newIID(p, testutil.Must(dist.Uniform(0, 1))) }
func newStandardNormal(p int) *dist.Law { return newIID(p, testutil.Must(dist.Normal(0, 1))) }

func newGaussian(p int, cov ...float64) *dist.Law {
	return testutil.Must(dist.Gaussian(parallel.Pool{}, make([]float64, p), mat.NewDense(p, p, cov)))
}

func newIshigami() (model.Model, *dist.Law) {
	return newTracedModel(3, func(f formula, x []tape.Node) []tape.Node {
		sine := f.Apply(tape.Sin, x[0])
		return []tape.Node{f.add(sine, f.mul(f.Const(7), f.pow(f.Apply(tape.Sin, x[1]), 2)), f.mul(f.Const(0.1), f.pow(x[2], 4), sine))}
	}), newIID(3, testutil.Must(dist.Uniform(-math.Pi, math.Pi)))
}

// computeIshigamiIndices returns the closed forms of the first-order indices of x0 and x1, and the second-order one of (x0, x2).
func computeIshigamiIndices() (s0, s1, s02 float64) {
	b := 0.1 * math.Pow(math.Pi, 4)
	s0, s1, s02 = (1+b/5)*(1+b/5)/2, 49.0/8, b*b*8/225
	return s0 / (s0 + s1 + s02), s1 / (s0 + s1 + s02), s02 / (s0 + s1 + s02)
}

// newGFunction returns Sobol's g function with the coefficients j/2, and its total indices.
func newGFunction(p int) (m model.Model, total []float64) {
	product := 1.0
	for j := range p {
		part := 1 / (3 * math.Pow(1+float64(j)/2, 2))
		product, total = product*(1+part), append(total, part/(1+part))
	}
	for j := range total {
		total[j] *= product / (product - 1)
	}
	return newTracedModel(p, func(f formula, x []tape.Node) []tape.Node {
		for j := range x {
			tent, a := f.Apply(tape.Abs, f.add(f.mul(f.Const(4), x[j]), f.Const(-2))), float64(j)/2
			x[j] = f.Apply(tape.Div, f.add(tent, f.Const(a)), f.Const(1+a))
		}
		return []tape.Node{f.mul(x...)}
	}), total
}

// budgetedModel is an expensive model with a budget.
type budgetedModel struct {
	model.Model
	remaining func() int
}

func (budgetedModel) Traits() model.Traits {
	return model.Traits{BlackBox: "a program", Expensive: true}
}

func (r budgetedModel) CheckBudget(runs int) error {
	if runs > r.remaining() {
		return errBudget
	}
	return nil
}

var errBudget = errors.New("the budget is spent")
