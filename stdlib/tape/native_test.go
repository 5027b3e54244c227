package tape

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/wellposed/wellposed/stdlib/internal/testutil"
	"github.com/wellposed/wellposed/stdlib/model"
)

func newNumberedSignature(inputs, outputs int) model.Signature {
	return model.Signature{Name: "f", Inputs: model.NumberedNames("x", inputs), Outputs: model.NumberedNames("y", outputs)}
}

// assertNativeMatchesKernels compares machine code at every number of points with the interpreter on the longer block x.
func assertNativeMatchesKernels(t *testing.T, c *code, x model.Block) {
	t.Helper()
	total := len(x[0])
	expected, r := model.NewBlock(len(c.outputs), total), runner{code: c}
	if err := r.run(t.Context(), x, nil, expected, nil); err != nil {
		t.Fatal(err)
	}
	for i := range c.native {
		c.native[i].runCount.Store(interpretedRunCount)
	}
	for n := 1; n <= maxNativePoints; n++ {
		for lo := 0; lo+n <= total; lo += n {
			actual := model.NewBlock(len(c.outputs), n)
			if err := r.run(t.Context(), x.Slice(lo, lo+n), nil, actual, nil); err != nil {
				t.Fatal(err)
			}
			for k, column := range actual {
				for i, u := range column {
					if v := expected[k][lo+i]; math.Float64bits(u) != math.Float64bits(v) && (!math.IsNaN(u) || !math.IsNaN(v)) {
						t.Fatalf("%d points, output %d (%v) at %v: got %v, expected %v", n, k, c.nodes[c.outputs[k]].op, x.Point(nil, lo+i), u, v)
					}
				}
			}
		}
	}
	for i, f := range r.nativeFrames {
		if f == nil && isNativeSupported() {
			t.Fatalf("width index %d was not compiled", i)
		}
	}
}

func TestNativeOperationsOnSpecialValues(t *testing.T) {
	values := []float64{0, math.Copysign(0, -1), 1, -2.5, 0.3, 5e-324, 1e308, math.Inf(1), math.Inf(-1), math.NaN()}
	x := make(model.Block, 3)
	for i := range 1000 {
		for j, index := range [...]int{i % 10, i / 10 % 10, i / 100} {
			x[j] = append(x[j], values[index])
		}
	}
	b := NewBuilder(3, 0)
	var outputs []Node
	for op := Add; op < opCount; op++ {
		if op != opPolygamma && op != opDigamma {
			outputs = append(outputs, b.Apply(op, b.Inputs()[:op.Arity()]...))
		}
	}
	assertNativeMatchesKernels(t, b.extractCode(outputs), x)
}

func TestNativeRandomPrograms(t *testing.T) {
	ops := []Op{Add, Sub, Mul, Add, Sub, Mul, Div, Min, Max, Less, Select, Neg, Abs, Floor, Sin, Tanh, Atan2, IsTrue}
	callee := &model.Formula{Names: newNumberedSignature(2, 2), Run: func(x, _, y, _ model.Block) {
		Add.Run(y[0], x[0], x[1])
		Mul.Run(y[1], x[0], x[1])
	}}
	for seed := range uint64(40) {
		random, b := rand.New(rand.NewPCG(seed, 1)), NewBuilder(5, 0)
		nodes := append(b.Inputs(), b.Const(0.7), b.Const(-3))
		pickNode := func() Node { return nodes[len(nodes)-1-random.IntN(min(len(nodes), 8+4*int(seed)))] }
		outputs := []Node{nodes[0], nodes[5]}
		for range 400 {
			op := ops[random.IntN(len(ops)-4*int(seed%2))]
			nodes = append(nodes, b.Apply(op, []Node{pickNode(), pickNode(), pickNode()}[:op.Arity()]...))
			if random.IntN(10) == 0 {
				outputs, nodes = append(outputs, pickNode()), append(nodes, nodes[random.IntN(7)])
			}
			if seed%4 == 0 && random.IntN(50) == 0 {
				nodes = append(nodes, b.Call(callee, []Node{pickNode(), pickNode()}, nil)...)
			}
		}
		assertNativeMatchesKernels(t, b.extractCode(outputs), newNormalBlock(random, 5, 33))
	}
}

func newNormalBlock(random *rand.Rand, columns, n int) model.Block {
	x := model.NewBlock(columns, n)
	for _, column := range x {
		for i := range column {
			column[i] = random.NormFloat64()
		}
	}
	return x
}

// BenchmarkRecursionGradient differentiates the likelihood of a variance recursion of 200 steps.
func BenchmarkRecursionGradient(bench *testing.B) {
	random, b := rand.New(rand.NewPCG(1, 1)), NewBuilder(4, 0)
	x, variance, total := b.Inputs(), b.Const(0.25), b.Const(0)
	for range 200 {
		y := b.Const(random.NormFloat64())
		total = b.plus(total, NormalWithVarianceDensity(b, y, []Node{x[0], variance}))
		variance = b.plus(x[1], b.LinearCombination(x[2:], []Node{b.square(b.minus(y, x[0])), variance}))
	}
	benchmarkGradient(bench, b, total)
}

func benchmarkGradient(bench *testing.B, b *Builder, output Node) {
	e := testutil.Must(b.Compile(newNumberedSignature(b.inputs, 1), []Node{output})).NewEvaluator()
	for _, n := range []int{1, 4, 8, 16, 17, 256} {
		bench.Run(fmt.Sprint("points=", n), func(bench *testing.B) {
			x, y, jacobian := model.NewBlock(b.inputs, n), model.NewBlock(1, n), model.NewBlock(b.inputs, n)
			for _, column := range x {
				Add.Run(column, column, []float64{0.3})
			}
			for bench.Loop() {
				if err := e.Jacobian(bench.Context(), x, nil, y, jacobian); err != nil {
					bench.Fatal(err)
				}
			}
		})
	}
}
