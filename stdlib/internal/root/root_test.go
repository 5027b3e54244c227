package root

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/wellposed/wellposed/stdlib/internal/testutil"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/tape"
)

// newScalarSolution returns the root of residual(x, a) as a model of the start and a.
func newScalarSolution(residual func(b *tape.Builder, x, a tape.Node) tape.Node) model.Model {
	b := tape.NewBuilder(1, 1)
	signature := model.Signature{Name: "f", Inputs: []string{"x"}, Covariates: []string{"a"}, Outputs: []string{"y"}}
	f := testutil.Must(b.Compile(signature, []tape.Node{residual(b, b.Inputs()[0], b.Covariates()[0])}))
	return testutil.Must(New(f, Options{UnknownCount: 1, Operands: []float64{0, math.Inf(-1), math.Inf(1), 0}, Inputs: []int{0, 3}}))
}

func newInverse(op tape.Op) model.Model {
	return newScalarSolution(func(b *tape.Builder, x, a tape.Node) tape.Node { return b.Apply(tape.Sub, b.Apply(op, x), a) })
}

// drawPoints returns starts of either sign from 1e-6 to 1e6, and values of a from 0 to 1.
func drawPoints(count int) model.Block {
	random, x := rand.New(rand.NewPCG(1, 2)), model.NewBlock(2, count)
	for i := range count {
		x[0][i], x[1][i] = math.Copysign(math.Pow(10, 12*random.Float64()-6), random.NormFloat64()), random.Float64()
	}
	return x
}

func TestInverseFunctionsFromRandomStarts(t *testing.T) {
	for op, inverse := range map[tape.Op]func(a float64) (x, slope float64){
		tape.Exp:  func(a float64) (float64, float64) { return math.Log(a), 1 / a },
		tape.Log:  func(a float64) (float64, float64) { return math.Exp(a), math.Exp(a) },
		tape.Sqrt: func(a float64) (float64, float64) { return a * a, 2 * a },
		tape.Tanh: func(a float64) (float64, float64) { return math.Atanh(a), 1 / (1 - a*a) },
		tape.Atan: func(a float64) (float64, float64) { return math.Tan(a), 1 + math.Pow(math.Tan(a), 2) },
		tape.Sinh: func(a float64) (float64, float64) { return math.Asinh(a), 1 / math.Hypot(1, a) },
	} {
		t.Run(op.String(), func(t *testing.T) {
			x, y, jacobian := drawPoints(1000), model.NewBlock(1, 1000), model.NewBlock(2, 1000)
			evaluator := newInverse(op).NewEvaluator()
			if err := evaluator.Jacobian(t.Context(), x, nil, y, jacobian); err != nil {
				t.Fatal(err)
			}
			for i, a := range x[1] {
				expected, slope := inverse(a)
				if !(math.Abs(y[0][i]/expected-1) < 1e-11 && math.Abs(jacobian[1][i]/slope-1) < 1e-8 && jacobian[0][i] == 0) {
					t.Fatalf("from %v with a = %v: root %v with slope %v (%v); expected %v and %v", x[0][i], a, y[0][i], jacobian[1][i], evaluator.Cause(i), expected, slope)
				}
			}
		})
	}
}

func TestNoFalseRootsFromRandomStarts(t *testing.T) {
	for name, residual := range map[string]func(b *tape.Builder, x, a tape.Node) tape.Node{
		"pole":        func(b *tape.Builder, x, a tape.Node) tape.Node { return b.Apply(tape.Div, a, b.Apply(tape.Sub, x, a)) },
		"exponential": func(b *tape.Builder, x, a tape.Node) tape.Node { return b.Apply(tape.Exp, b.Apply(tape.Mul, x, a)) },
		"tanh": func(b *tape.Builder, x, _ tape.Node) tape.Node {
			return b.Apply(tape.Sub, b.Apply(tape.Tanh, x), b.Const(1))
		},
		"saturation": func(b *tape.Builder, x, a tape.Node) tape.Node {
			return b.Apply(tape.Sub, b.Apply(tape.Div, x, b.Apply(tape.Add, x, a)), b.Const(1))
		},
		"hyperbola": func(b *tape.Builder, x, a tape.Node) tape.Node {
			return b.Apply(tape.Sub, b.Apply(tape.Sqrt, b.Apply(tape.Add, b.Apply(tape.Mul, x, x), a)), x)
		},
		"jump": func(b *tape.Builder, x, a tape.Node) tape.Node {
			return b.Apply(tape.Add, b.Apply(tape.Sub, x, a), b.Apply(tape.Sub, b.Apply(tape.Less, a, x), b.Const(0.5)))
		},
		"small jump": func(b *tape.Builder, x, a tape.Node) tape.Node {
			return b.Apply(tape.Sub, b.Apply(tape.Add, b.Apply(tape.Mul, x, b.Const(1e8)), b.Apply(tape.Less, b.Const(1e-8), x)), b.Apply(tape.Add, a, b.Const(1)))
		},
		"near miss": func(b *tape.Builder, x, a tape.Node) tape.Node {
			return b.Apply(tape.Add, b.Apply(tape.Pow, b.Apply(tape.Sub, x, a), b.Const(2)), b.Const(1e-12))
		},
	} {
		t.Run(name, func(t *testing.T) {
			x, y := drawPoints(1000), model.NewBlock(1, 1000)
			evaluator := newScalarSolution(residual).NewEvaluator()
			if err := evaluator.Eval(t.Context(), x, nil, y); err != nil {
				t.Fatal(err)
			}
			if i := slices.IndexFunc(y[0], func(root float64) bool { return !math.IsNaN(root) }); i >= 0 {
				t.Errorf("from %v with a = %v, the result is %v; expected a failure", x[0][i], x[1][i], y[0][i])
			} else if evaluator.Cause(0) == nil {
				t.Error("a failure has no cause")
			}
		})
	}
}

func BenchmarkScalarRoots(b *testing.B) {
	x, y := drawPoints(model.BlockSize), model.NewBlock(1, model.BlockSize)
	x[0] = []float64{0}
	evaluator := newInverse(tape.Sinh).NewEvaluator()
	for b.Loop() {
		if err := evaluator.Eval(b.Context(), x, nil, y); err != nil {
			b.Fatal(err)
		}
	}
}
