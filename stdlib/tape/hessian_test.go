package tape_test

import (
	"context"
	"math"
	"math/rand/v2"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/testutil"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/tape"
)

// compileJacobian returns the program whose outputs are the Jacobian of p, and whose inputs are all of p's arguments.
func compileJacobian(t *testing.T, p *tape.Program) *tape.Program {
	t.Helper()
	b := tape.NewBuilder(len(p.Signature().Inputs)+len(p.Signature().Covariates), 0)
	_, jacobian, err := b.CallJacobian(t.Context(), p, b.Inputs())
	if err != nil {
		t.Fatal(err)
	}
	return compileProgram(t, b, jacobian...)
}

func TestHigherDerivativesOfLgamma(t *testing.T) {
	b := tape.NewBuilder(1, 0)
	first := compileJacobian(t, compileProgram(t, b, b.Apply(tape.Lgamma, b.Inputs()[0])))
	testutil.AssertClose(t, "lgamma''(2)", evaluateJacobian(t, first, 2)[0], math.Pi*math.Pi/6-1, 1e-15)
	testutil.AssertClose(t, "lgamma'''(1)", evaluateJacobian(t, compileJacobian(t, first), 1)[0], -2*1.2020569031595942854, 1e-14)
}

func TestSecondDerivativesMatchFiniteDifferences(t *testing.T) {
	r := rand.New(rand.NewPCG(7, 8))
	compared := 0
	for trial := range 1500 {
		p := 1 + r.IntN(3)
		program, _ := newRandomProgram(t, r, p, 0, 1+r.IntN(4))
		x := newRandomBlock(r, p, 1).Point(nil, 0)
		for i, actual := range evaluateJacobian(t, compileJacobian(t, program), x...) {
			entry := func(x []float64) float64 { return evaluateJacobian(t, program, x...)[i/p] }
			if expected, smooth := computeCentralDifference(entry, x, i%p); smooth && !isClose(actual, expected, 1e-5) {
				t.Fatalf("trial %d: second derivative %d is %v; expected %v", trial, i, actual, expected)
			} else if smooth && expected != 0 {
				compared++
			}
		}
	}
	if compared < 1000 {
		t.Errorf("%d nonzero second derivatives were compared; expected at least 1000", compared)
	}
}

// At these points the first derivative is given by a limit, whose own derivative is not the second derivative.
func TestSecondDerivativesAtRemovableSingularities(t *testing.T) {
	b := tape.NewBuilder(2, 0)
	u, v := b.Inputs()[0], b.Inputs()[1]
	power := compileJacobian(t, compileProgram(t, b, b.Apply(tape.Pow, u, v)))
	testutil.AssertAllClose(t, "the Hessian of u^v at (2, 0)", evaluateJacobian(t, power, 2, 0), []float64{0, 0.5, 0.5, math.Ln2 * math.Ln2}, 1e-15)

	b = tape.NewBuilder(1, 0)
	x := b.Inputs()[0]
	for _, c := range []struct {
		name        string
		output      tape.Node
		x, expected float64
	}{
		{"x^2.5", b.Apply(tape.Pow, x, b.Const(2.5)), 0, 0},
		{"sqrt(max(x, 0))", b.Apply(tape.Sqrt, b.Apply(tape.Max, x, b.Const(0))), -1, 0},
		{"sqrt(max(1 + x^2, 0))", b.Apply(tape.Sqrt, b.Apply(tape.Max, b.Apply(tape.Add, b.Apply(tape.Mul, x, x), b.Const(1)), b.Const(0))), 0, 1},
	} {
		actual := evaluateJacobian(t, compileJacobian(t, compileProgram(t, b, c.output)), c.x)[0]
		testutil.AssertClose(t, "the second derivative of "+c.name, actual, c.expected, 1e-15)
	}
}

func TestSecondDerivativesThroughCalls(t *testing.T) {
	b := tape.NewBuilder(1, 0)
	y := b.Call(testutil.Must(model.NewMatrix(mat.NewDense(1, 1, []float64{3}))), b.Inputs(), nil)[0]
	testutil.AssertClose(t, "the second derivative of (3x)^2", evaluateJacobian(t, compileJacobian(t, compileProgram(t, b, b.Apply(tape.Mul, y, y))), 5)[0], 18, 0)

	square := model.Func(model.Signature{Name: "square", Inputs: []string{"x"}, Outputs: []string{"y"}}, "a test",
		func(_ context.Context, x, _, y []float64) error { y[0] = x[0] * x[0]; return nil })
	first := compileJacobian(t, compileProgram(t, b, b.Call(square, b.Inputs(), nil)...))
	err := first.NewEvaluator().Jacobian(t.Context(), model.Block{{1}}, nil, model.NewBlock(1, 1), model.NewBlock(1, 1))
	testutil.AssertErrorContains(t, err, "second derivatives of square are not available")
}

func TestCallJacobianWhenACalledModelsCovariateBecomesAnInput(t *testing.T) {
	callee := model.Func(model.Signature{Name: "f", Inputs: []string{"x"}, Covariates: []string{"d"}, Outputs: []string{"u", "v"}}, "a test",
		func(_ context.Context, x, d, y []float64) error { y[0], y[1] = x[0]*d[0], 7*x[0]; return nil })
	b := tape.NewBuilder(1, 1)
	first := compileJacobian(t, compileProgram(t, b, b.Call(callee, b.Inputs(), b.Covariates())...))
	testutil.AssertAllClose(t, "the Jacobian", testutil.Must(model.EvaluatePoint(t.Context(), first, []float64{2, 3}, nil)), []float64{3, 7}, 1e-8)
}

func TestThirdDerivativeOfTanhAtZero(t *testing.T) {
	b := tape.NewBuilder(1, 0)
	second := compileJacobian(t, compileJacobian(t, compileProgram(t, b, b.Apply(tape.Tanh, b.Inputs()[0]))))
	testutil.AssertClose(t, "the third derivative", evaluateJacobian(t, second, 0)[0], -2, 1e-15)
}
