package tape

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/wellposed/wellposed/stdlib/internal/testutil"
	"github.com/wellposed/wellposed/stdlib/model"
)

func TestEncloseContainsEveryValue(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 8))
	for _, op := range []Op{Add, Sub, Mul, Div, Pow, Min, Max, Neg, Abs, Floor, Sqrt, Exp, Log, Sin, Cos, Tan, Acos, Atan, Cosh, Tanh, Erf, Lgamma} {
		b := NewBuilder(0, 4)
		v := b.Covariates()
		node := b.Apply(op, v[:op.Arity()]...)
		bound := b.Enclose([]Node{node}, map[Node]Interval{v[0]: {v[0], v[2]}, v[1]: {v[1], v[3]}})[node]
		program := testutil.Must(b.Compile(model.Signature{Covariates: make([]string, 4), Outputs: make([]string, 2)}, []Node{bound.Lo, bound.Hi}))
		for range 200 {
			x, y, width := 4*random.NormFloat64(), 4*random.NormFloat64(), 4*random.Float64()
			if op == Lgamma {
				x = math.Abs(x)
			}
			bounds := testutil.Must(model.EvaluatePoint(t.Context(), program, nil, []float64{x, y, x + width, y + width}))
			for range 20 {
				operands := []float64{x + width*random.Float64(), y + width*random.Float64()}[:op.Arity()]
				if value := op.Value(operands...); value < bounds[0] || value > bounds[1] {
					t.Fatalf("%v%v is %v; expected it within %v", op, operands, value, bounds)
				}
			}
		}
	}
}

func TestExtractChoosesTheFewerInputs(t *testing.T) {
	b := NewBuilder(3, 1)
	x := b.Inputs()
	sum := b.Apply(Add, b.Apply(Add, x[0], x[1]), x[2])
	shifted := []Node{b.Apply(Add, x[0], b.Const(1)), b.Apply(Add, x[0], b.Covariates()[0])}
	for _, c := range []struct {
		outputs     []Node
		d, expected []float64
	}{{[]Node{sum, sum}, nil, []float64{5, 5}}, {shifted, []float64{2}, []float64{6, 7}}} {
		program, inputs, _, err := b.Extract("part", c.outputs)
		if err != nil || len(inputs) != 1 {
			t.Fatalf("the inputs are %v, with the error %v; expected one", inputs, err)
		}
		testutil.AssertAllClose(t, "the outputs", testutil.Must(model.EvaluatePoint(t.Context(), program, []float64{5}, c.d)), c.expected, 0)
	}
}
