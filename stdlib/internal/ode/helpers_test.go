package ode_test

import (
	"math"
	"slices"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/ode"
	"github.com/wellposed/wellposed/stdlib/internal/testutil"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/parallel"
	"github.com/wellposed/wellposed/stdlib/tape"
)

// formula writes right-hand sides briefly.
type formula struct{ *tape.Builder }

func (f formula) mul(factors ...tape.Node) tape.Node {
	if len(factors) == 1 {
		return factors[0]
	}
	return f.Apply(tape.Mul, factors[0], f.mul(factors[1:]...))
}
func (f formula) sub(a, b tape.Node) tape.Node { return f.Apply(tape.Sub, a, b) }
func (f formula) neg(a tape.Node) tape.Node    { return f.Apply(tape.Neg, a) }

type rightHandSide func(f formula, y []tape.Node, t tape.Node, args []tape.Node) []tape.Node

func newSignature(stateCount, argCount int) model.Signature {
	return model.Signature{Name: "f", Inputs: model.ElementNames("y", stateCount), Covariates: model.ElementNames("d", 1+argCount), Outputs: model.ElementNames("f", stateCount)}
}

// newSolution returns a model whose inputs are all the operands: y0, args, times, t0 and those of the events.
func newSolution(stateCount, argCount int, options ode.Options, record rightHandSide) model.Model {
	b := tape.NewBuilder(stateCount, 1+argCount)
	f := testutil.Must(b.Compile(newSignature(stateCount, argCount), record(formula{b}, b.Inputs(), b.Covariates()[0], b.Covariates()[1:])))
	options.TimeCount = max(options.TimeCount, 1)
	operandCount := stateCount + argCount + options.TimeCount + 1
	if options.Events != nil {
		operandCount += len(options.Events.Signature().Inputs)
	}
	for i := range operandCount {
		options.Inputs = append(options.Inputs, i)
	}
	return testutil.Must(ode.New(f, options))
}

// assertSolution compares the outputs, and the first entries of the Jacobian, within a relative tolerance.
func assertSolution(t *testing.T, m model.Model, operands, values, derivatives []float64, tolerance float64) {
	t.Helper()
	actual, err := model.EvaluatePoint(t.Context(), m, operands, nil)
	if err != nil {
		t.Fatal(err)
	}
	if derivatives != nil {
		jacobian := testutil.Must(model.EvaluateJacobians(parallel.Pool{}, m, mat.NewDense(1, len(operands), operands), nil))
		actual = append(actual, jacobian.RawRowView(0)[:len(derivatives)]...)
	}
	expected := slices.Concat(values, derivatives)
	if !slices.EqualFunc(actual, expected, func(a, b float64) bool { return math.Abs(a-b) <= tolerance*math.Abs(b) }) {
		t.Errorf("at %v:\n  actual %v\nexpected %v", operands, actual, expected)
	}
}
