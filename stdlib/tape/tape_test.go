package tape_test

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/modeltest"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/tape"
)

// term is a formula on a tape, with an independent reference implementation in Go.
type term struct {
	node      tape.Node
	reference func(x []float64) float64
}

// testOp wraps an operation so that it is finite and smooth for any operands, except at the kinks of a branch.
type testOp struct {
	build     func(b *tape.Builder, u, v, w tape.Node) tape.Node
	reference func(u, v, w float64) float64
}

func listTestOps() []testOp {
	bound := func(b *tape.Builder, u tape.Node) tape.Node { // into (0.1, 0.9)
		return b.Apply(tape.Add, b.Const(0.5), b.Apply(tape.Mul, b.Const(0.4), b.Apply(tape.Sin, u)))
	}
	bounded := func(u float64) float64 { return 0.5 + 0.4*math.Sin(u) }
	lgamma := func(x float64) float64 { y, _ := math.Lgamma(x); return y }
	var all []testOp
	for _, unary := range []struct {
		op tape.Op
		f  func(float64) float64
	}{
		{tape.Neg, func(x float64) float64 { return -x }}, {tape.Abs, math.Abs}, {tape.Sqrt, math.Sqrt},
		{tape.Exp, math.Exp}, {tape.Expm1, math.Expm1}, {tape.Log, math.Log}, {tape.Log1p, math.Log1p},
		{tape.Log10, math.Log10}, {tape.Cos, math.Cos}, {tape.Tan, math.Tan}, {tape.Asin, math.Asin},
		{tape.Acos, math.Acos}, {tape.Atan, math.Atan}, {tape.Sinh, math.Sinh}, {tape.Cosh, math.Cosh},
		{tape.Tanh, math.Tanh}, {tape.Erf, math.Erf}, {tape.Lgamma, lgamma}, {tape.Floor, math.Floor},
		{tape.Ceil, math.Ceil}, {tape.NormalCDF, func(x float64) float64 { return (1 + math.Erf(x/math.Sqrt2)) / 2 }},
	} {
		all = append(all, testOp{
			func(b *tape.Builder, u, _, _ tape.Node) tape.Node { return b.Apply(unary.op, bound(b, u)) },
			func(u, _, _ float64) float64 { return unary.f(bounded(u)) },
		})
	}
	for _, binary := range []struct {
		op tape.Op
		f  func(u, v float64) float64
	}{{tape.Div, func(u, v float64) float64 { return u / v }}, {tape.Pow, math.Pow}, {tape.Atan2, math.Atan2}, {tape.Mod, math.Mod}} {
		all = append(all, testOp{
			func(b *tape.Builder, u, v, _ tape.Node) tape.Node {
				return b.Apply(binary.op, bound(b, u), b.Apply(tape.Add, bound(b, v), b.Const(0.01)))
			},
			func(u, v, _ float64) float64 { return binary.f(bounded(u), bounded(v)+0.01) },
		})
	}
	for _, c := range []float64{-3, 0, 0.5, 0.6, 1, 2, 5, 11} {
		all = append(all, testOp{
			func(b *tape.Builder, u, _, _ tape.Node) tape.Node {
				return b.Apply(tape.Pow, b.Apply(tape.Add, bound(b, u), b.Const(0.4)), b.Const(c))
			},
			func(u, _, _ float64) float64 { return math.Pow(bounded(u)+0.4, c) },
		})
	}
	wrap := func(op tape.Op, f func(u, v float64) float64) testOp {
		return testOp{
			func(b *tape.Builder, u, v, _ tape.Node) tape.Node { return b.Apply(op, u, v) },
			func(u, v, _ float64) float64 { return f(u, v) },
		}
	}
	common := []testOp{
		wrap(tape.Add, func(u, v float64) float64 { return u + v }),
		wrap(tape.Sub, func(u, v float64) float64 { return u - v }),
		wrap(tape.Mul, func(u, v float64) float64 { return u * v }),
		{
			func(b *tape.Builder, u, _, _ tape.Node) tape.Node { return b.Apply(tape.Neg, u) },
			func(u, _, _ float64) float64 { return -u },
		},
	}
	branches := []testOp{wrap(tape.Min, math.Min), wrap(tape.Max, math.Max), {
		// The square root is NaN only where it is not selected.
		func(b *tape.Builder, u, v, w tape.Node) tape.Node {
			root := b.Apply(tape.Sqrt, b.Apply(tape.Sub, u, b.Const(0.1)))
			return b.Apply(tape.Select, b.Apply(tape.Less, b.Const(0.3), u), b.Apply(tape.Mul, root, v), w)
		},
		func(u, v, w float64) float64 {
			if u > 0.3 {
				return math.Sqrt(u-0.1) * v
			}
			return w
		},
	}}
	return slices.Concat(all, slices.Repeat(common, 10), slices.Repeat(branches, 4))
}

func newRandomProgram(t *testing.T, r *rand.Rand, p, c, q int) (*tape.Program, []term) {
	t.Helper()
	b, ops := tape.NewBuilder(p, c), listTestOps()
	var terms []term
	for j, node := range append(b.Inputs(), b.Covariates()...) {
		terms = append(terms, term{node, func(x []float64) float64 { return x[j] }})
	}
	for _, constant := range []float64{0, 1, -1, 2, 0.7} {
		terms = append(terms, term{b.Const(constant), func([]float64) float64 { return constant }})
	}
	for range 14 {
		f, u, v, w := ops[r.IntN(len(ops))], terms[r.IntN(len(terms))], terms[r.IntN(len(terms))], terms[r.IntN(len(terms))]
		terms = append(terms, term{f.build(b, u.node, v.node, w.node), func(x []float64) float64 {
			return f.reference(u.reference(x), v.reference(x), w.reference(x))
		}})
	}
	outputs := terms[len(terms)-q:]
	nodes := make([]tape.Node, q)
	for k, output := range outputs {
		nodes[k] = output.node
	}
	return compileProgram(t, b, nodes...), outputs
}

func compileProgram(t testing.TB, b *tape.Builder, outputs ...tape.Node) *tape.Program {
	t.Helper()
	program, err := b.Compile(model.Signature{
		Name: "g", Inputs: model.ElementNames("x", len(b.Inputs())), Covariates: model.ElementNames("d", len(b.Covariates())),
		Outputs: model.ElementNames("y", len(outputs)),
	}, outputs)
	if err != nil {
		t.Fatal(err)
	}
	return program
}

// newRandomBlock returns standard normal columns, of which about a third are shared.
func newRandomBlock(r *rand.Rand, columns, n int) model.Block {
	block := model.NewBlock(columns, n)
	for j := range block {
		for i := range block[j] {
			block[j][i] = r.NormFloat64()
		}
		if r.IntN(3) == 0 {
			block[j] = block[j][:1]
		}
	}
	return block
}

func TestIncrementalInlinerMatchesCall(t *testing.T) {
	r := rand.New(rand.NewPCG(5, 6))
	for trial := range 100 {
		program, _ := newRandomProgram(t, r, 3, 1, 2)
		b := tape.NewBuilder(4, 0)
		inline, choices, arguments := b.NewIncrementalInliner(program), append(b.Inputs(), b.Const(0), b.Const(2)), b.Inputs()
		for range 10 {
			if actual, expected := inline(arguments), b.Call(program, arguments[:3], arguments[3:]); !slices.Equal(actual, expected) {
				t.Fatalf("trial %d: the nodes are %v; expected %v", trial, actual, expected)
			}
			arguments[r.IntN(4)] = choices[r.IntN(len(choices))]
		}
	}
}

func isClose(actual, expected, tolerance float64) bool {
	return math.Abs(actual-expected) <= tolerance*(1+math.Abs(expected))
}

func TestTapeMatchesReferenceAndFiniteDifferences(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	compared := 0
	for trial := range 400 {
		p, c, q, n := 1+r.IntN(4), r.IntN(3), 1+r.IntN(4), []int{1, 7, 64, 700}[trial%4]
		program, outputs := newRandomProgram(t, r, p, c, q)
		x, d := newRandomBlock(r, p, n), newRandomBlock(r, c, n)
		y, yFromJacobian, jacobian := model.NewBlock(q, n), model.NewBlock(q, n), model.NewBlock(q*p, n)
		e := program.NewEvaluator()
		if err := errors.Join(e.Eval(t.Context(), x, d, y), e.Jacobian(t.Context(), x, d, yFromJacobian, jacobian)); err != nil {
			t.Fatal(err)
		}
		for _, i := range []int{0, n / 2, n - 1} {
			point := d.Point(x.Point(nil, i), i)
			for k, output := range outputs {
				if expected := output.reference(point); !isClose(y[k][i], expected, 1e-11) || yFromJacobian[k][i] != y[k][i] {
					t.Fatalf("trial %d: output %d is %v from Eval and %v from Jacobian; expected %v", trial, k, y[k][i], yFromJacobian[k][i], expected)
				}
				for j := range p {
					expected, smooth := computeCentralDifference(output.reference, point, j)
					if actual := jacobian[k*p+j][i]; smooth && !isClose(actual, expected, 1e-5) {
						t.Fatalf("trial %d: derivative [%d, %d] is %v; expected %v", trial, k, j, actual, expected)
					} else if smooth && expected != 0 {
						compared++
					}
				}
			}
		}
	}
	if compared < 1000 {
		t.Errorf("%d nonzero derivatives were compared; expected at least 1000", compared)
	}
}

// computeCentralDifference differentiates f with respect to x[j], and reports whether the one-sided differences agree.
func computeCentralDifference(f func([]float64) float64, x []float64, j int) (float64, bool) {
	const h = 1e-6
	perturbed := slices.Clone(x)
	perturbed[j] = x[j] + h
	forward := (f(perturbed) - f(x)) / h
	perturbed[j] = x[j] - h
	backward := (f(x) - f(perturbed)) / h
	return (forward + backward) / 2, isClose(forward, backward, 1e-3)
}

func evaluateJacobian(t *testing.T, m model.Model, x ...float64) []float64 {
	t.Helper()
	q := len(m.Signature().Outputs)
	derivatives := make([]float64, q*len(x))
	if err := m.NewEvaluator().Jacobian(t.Context(), model.BroadcastPoint(x), nil, model.NewBlock(q, 1), model.BroadcastPoint(derivatives)); err != nil {
		t.Fatal(err)
	}
	return derivatives
}

func TestClippedRootHasZeroDerivativeInBothModes(t *testing.T) {
	for inputs := 1; inputs <= 2; inputs++ { // forward, then reverse
		b := tape.NewBuilder(inputs, 0)
		clipped := b.Apply(tape.Max, b.Inputs()[0], b.Const(0))
		program := compileProgram(t, b, b.Apply(tape.Pow, b.Apply(tape.Mul, clipped, b.Const(3)), b.Const(0.6)))
		if actual := evaluateJacobian(t, program, slices.Repeat([]float64{-1}, inputs)...)[0]; actual != 0 {
			t.Errorf("with %d inputs the derivative is %v; expected 0", inputs, actual)
		}
	}
}

func TestComparisonPropagatesNaN(t *testing.T) {
	b := tape.NewBuilder(1, 0)
	condition := b.Apply(tape.Less, b.Apply(tape.Log, b.Inputs()[0]), b.Const(0))
	y, err := model.EvaluatePoint(t.Context(), compileProgram(t, b, b.Apply(tape.Select, condition, b.Const(1), b.Const(2))), []float64{-1}, nil)
	if err != nil || !math.IsNaN(y[0]) {
		t.Errorf("the result is %v, %v; expected NaN", y, err)
	}
}

func TestLinearityAndCommonSubexpressions(t *testing.T) {
	b := tape.NewBuilder(2, 1)
	u, v, d := b.Inputs()[0], b.Inputs()[1], b.Covariates()[0]
	line := b.Apply(tape.Add, b.Apply(tape.Div, u, b.Apply(tape.Exp, d)), b.Apply(tape.Mul, d, v))
	if !compileProgram(t, b, line).Traits().Linear || compileProgram(t, b, line, b.Apply(tape.Mul, u, v)).Traits().Linear {
		t.Error("u/exp(d) + d v is linear, and u v is not")
	}
	before := b.Len()
	if copied := b.Call(compileProgram(t, b, line), b.Inputs(), b.Covariates()); copied[0] != line || b.Len() != before {
		t.Errorf("a copy on the same arguments added %d nodes", b.Len()-before)
	}
}

func TestCallsApplyChainRuleAndReportCauses(t *testing.T) {
	errDomain := errors.New("a is negative")
	inner := model.Func(model.Signature{Name: "f", Inputs: []string{"a"}, Covariates: []string{"d"}, Outputs: []string{"u", "v"}}, "a test",
		func(_ context.Context, x, d, y []float64) error {
			if y[0], y[1] = x[0]*x[0]*d[0], d[0]; x[0] < 0 {
				return errDomain
			}
			return nil
		})
	b := tape.NewBuilder(2, 0)
	x := b.Inputs()
	results := b.Call(inner, x[:1], []tape.Node{b.Apply(tape.Exp, x[1])})      // its covariate depends on an input
	program := compileProgram(t, b, b.Apply(tape.Mul, results[0], results[1])) // a^2 exp(2 b)
	if actual := evaluateJacobian(t, program, 3, 0.5); !isClose(actual[0], 6*math.E, 1e-8) || !isClose(actual[1], 18*math.E, 1e-8) || program.Traits().BlackBox == "" {
		t.Errorf("the derivatives are %v, by %v; expected 6e and 18e by finite differences", actual, program.Traits().DescribeDerivatives())
	}
	points, y, e := model.NewBlock(2, 1000), model.NewBlock(1, 1000), program.NewEvaluator()
	points[0][900] = -1
	if err := e.Eval(t.Context(), points, nil, y); err != nil || !errors.Is(e.Cause(900), errDomain) || e.Cause(899) != nil || !math.IsNaN(y[0][900]) {
		t.Errorf("the error is %v, the value %v and the cause %v; expected nil, NaN and errDomain", err, y[0][900], e.Cause(900))
	}
}

// Each sweep has different active arguments in each call. With more inputs than outputs the sweeps use reverse mode.
func TestDerivativesThroughRepeatedMatrixCalls(t *testing.T) {
	h, err := model.NewMatrix(mat.NewDense(2, 2, []float64{1, 2, 3, 5}))
	if err != nil {
		t.Fatal(err)
	}
	b := tape.NewBuilder(3, 0)
	x := b.Inputs()
	first := b.Call(h, x[:2], nil)
	second := b.Call(h, []tape.Node{x[2], first[1]}, nil)
	for _, c := range []struct {
		outputs  []tape.Node
		expected []float64
	}{
		{first, []float64{1, 2, 0, 3, 5, 0}},
		{second, []float64{6, 10, 1, 15, 25, 3}},
		{append(first, x[2]), []float64{1, 2, 0, 3, 5, 0, 0, 0, 1}},
		{append(second, first[0]), []float64{6, 10, 1, 15, 25, 3, 1, 2, 0}},
	} {
		if actual := evaluateJacobian(t, compileProgram(t, b, c.outputs...), 1, 1, 1); !slices.Equal(actual, c.expected) {
			t.Errorf("the Jacobian is %v; expected %v", actual, c.expected)
		}
	}
}

func TestDuplicatesMergeWhenAnOperandHasManyUsers(t *testing.T) {
	b := tape.NewBuilder(500, 0)
	products := func() (nodes []tape.Node) {
		for _, x := range b.Inputs() {
			nodes = append(nodes, b.Apply(tape.Mul, x, b.Inputs()[499]))
		}
		return nodes
	}
	if !slices.Equal(products(), products()) || b.Len() != 1000 {
		t.Errorf("500 inputs and their products, recorded twice, are %d nodes; expected 1000", b.Len())
	}
}

func TestCacheVariantIsKeyed(t *testing.T) {
	b := tape.NewBuilder(1, 0)
	program, errBuild := compileProgram(t, b, b.Inputs()...), errors.New("broken")
	build := func() (*tape.Program, error) { return compileProgram(t, b, b.Inputs()...), nil }
	first, _ := tape.CacheVariant(program, "a", build)
	second, _ := tape.CacheVariant(program, "a", build)
	_, err := tape.CacheVariant(program, "b", func() (*tape.Program, error) { return nil, errBuild })
	if other, _ := tape.CacheVariant(program, "b", build); first != second || !errors.Is(err, errBuild) || other == nil || other == first {
		t.Errorf("the results are %p, %p, %v and %p; expected one program twice, errBuild and another program", first, second, err, other)
	}
}

func TestHoistPreservesValuesAndDerivatives(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 4))
	for trial := range 100 {
		program, _ := newRandomProgram(t, r, 2, 2, 3)
		x, d := newRandomBlock(r, 2, 20), newRandomBlock(r, 2, 20)
		hoisted, columns, err := tape.HoistCovariates(t.Context(), program, d)
		if err != nil {
			t.Fatal(err)
		}
		expected, actual := model.NewBlock(9, 20), model.NewBlock(9, 20)
		if err := errors.Join(program.NewEvaluator().Jacobian(t.Context(), x, d, expected[:3], expected[3:]),
			hoisted.NewEvaluator().Jacobian(t.Context(), x, columns, actual[:3], actual[3:])); err != nil {
			t.Fatal(err)
		}
		if !slices.EqualFunc(slices.Concat(actual...), slices.Concat(expected...), func(a, b float64) bool { return isClose(a, b, 1e-12) }) {
			t.Fatalf("trial %d: hoisting changed the result", trial)
		}
	}
}

func TestErrorSDPropagatesToOutputs(t *testing.T) {
	identity := model.Func(model.Signature{Name: "e", Inputs: []string{"a"}, Outputs: []string{"y"}}, "a test",
		func(_ context.Context, x, _, y []float64) error { y[0] = x[0]; return nil })
	b := tape.NewBuilder(1, 0)
	y := b.Call(modeltest.AddConstantError(identity, 0.1), b.Inputs(), nil)[0]
	sd, err := modeltest.ComputeErrorSD(t.Context(), compileProgram(t, b, b.Apply(tape.Mul, y, y), b.Inputs()[0]), []float64{3}, nil)
	if err != nil || !isClose(sd[0], math.Hypot(2*3*0.1, 0.1*0.1), 1e-12) || sd[1] != 0 {
		t.Errorf("ErrorSD returned %v, %v; expected hypot(0.6, 0.01) and 0", sd, err)
	}
}

func TestCanceledContextStopsEvaluation(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	b := tape.NewBuilder(1, 0)
	if _, err := model.EvaluatePoint(ctx, compileProgram(t, b, b.Apply(tape.Exp, b.Inputs()[0])), []float64{1}, nil); !errors.Is(err, context.Canceled) {
		t.Errorf("the error is %v; expected context.Canceled", err)
	}
}

func TestEvaluationDoesNotAllocate(t *testing.T) {
	r := rand.New(rand.NewPCG(5, 6))
	program, _ := newRandomProgram(t, r, 3, 1, 2)
	x, d, y, e := newRandomBlock(r, 3, 1000), newRandomBlock(r, 1, 1000), model.NewBlock(2, 1000), program.NewEvaluator()
	if allocations := testing.AllocsPerRun(5, func() { _ = e.Eval(context.Background(), x, d, y) }); allocations > 0 {
		t.Errorf("%v allocations per block; expected 0", allocations)
	}
}

// A dense Jacobian of a long model is too long to unroll. Here y_k = (k+1) s^n, where s is the mean of x and n = 4001.
// The last output is a square root whose infinite derivative must not reach the other rows.
func TestLongJacobianIsEvaluatedPerDirection(t *testing.T) {
	for _, size := range [][2]int{{200, 150}, {150, 200}} {
		p, q := size[0], size[1]
		b := tape.NewBuilder(p, 0)
		s := b.LinearCombination(slices.Repeat([]tape.Node{b.Const(1 / float64(p))}, p), b.Inputs())
		s = b.Apply(tape.Exp, b.Apply(tape.Log, b.Apply(tape.Mul, s, b.Apply(tape.Div, b.Inputs()[0], b.Inputs()[0]))))
		power := s
		for range 4000 {
			power = b.Apply(tape.Mul, power, s)
		}
		outputs := make([]tape.Node, q)
		for k := range outputs {
			outputs[k] = b.Apply(tape.Mul, power, b.Const(float64(k+1)))
		}
		outputs[q-1] = b.Apply(tape.Sqrt, b.Apply(tape.Sub, b.Inputs()[1], b.Const(1)))
		derivatives := evaluateJacobian(t, compileProgram(t, b, outputs...), slices.Repeat([]float64{1}, p)...)
		for i, actual := range derivatives[:(q-1)*p] {
			if expected := float64(i/p+1) * 4001 / float64(p); !isClose(actual, expected, 1e-9) {
				t.Fatalf("%d x %d: entry %d is %v; expected %v", q, p, i, actual, expected)
			}
		}
		if last := derivatives[(q-1)*p:]; last[0] != 0 || !math.IsInf(last[1], 1) {
			t.Errorf("%d x %d: the square root's derivatives begin %v; expected 0 and +Inf", q, p, last[:2])
		}
	}
}

func TestCallJacobianReportsItsLimit(t *testing.T) {
	if testing.Short() {
		t.Skip("it records 5 million operations")
	}
	b := tape.NewBuilder(300, 0)
	outputs := []tape.Node{b.LinearCombination(b.Inputs(), b.Inputs())}
	for range 20_000 {
		outputs = append(outputs, b.Apply(tape.Sin, outputs[len(outputs)-1]))
	}
	_, _, err := b.CallJacobian(t.Context(), compileProgram(t, b, outputs[len(outputs)-300:]...), b.Inputs())
	if err == nil || !strings.Contains(err.Error(), "Jacobian is past the limit of 5 million") {
		t.Errorf("the error is %v; expected one that names the limit", err)
	}
}
