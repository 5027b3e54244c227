package model_test

import (
	"context"
	"errors"
	"math"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/parallel"
)

func newScalarModel(f func(float64) (float64, error)) model.Model {
	return model.Func(model.Signature{Name: "g", Inputs: []string{"x"}, Outputs: []string{"y"}}, "a test",
		func(_ context.Context, x, _, y []float64) (err error) { y[0], err = f(x[0]); return err })
}

func TestFiniteDifferenceStepFollowsInputScale(t *testing.T) {
	for _, c := range []struct {
		name                   string
		f                      func(float64) float64
		x, scale, expected, by float64
	}{
		{"a huge value", func(x float64) float64 { return x * x }, 1e9, 0, 2e9, 1e-9},
		{"a tiny value", math.Log, 1e-12, 0, 1e12, 1e-9},
		{"zero", math.Exp, 0, 0, 1, 1e-9},
		{"zero, with a tiny scale", func(x float64) float64 { return math.Sin(1e9 * x) }, 0, 1e-9, 1e9, 1e-9},
		{"a scale far below the value", func(x float64) float64 { return math.Sin(x - 1e8) }, 1e8, 1, 1, 1e-5},
		{"the edge of the domain", func(x float64) float64 { return x + 0*math.Sqrt(x-1) }, 1, 0, 1, 1e-9},
	} {
		m := model.WithScale(newScalarModel(func(x float64) (float64, error) { return c.f(x), nil }), []float64{c.scale})
		derivative, err := model.EvaluateJacobians(parallel.Pool{}, m, mat.NewDense(1, 1, []float64{c.x}), nil)
		if err != nil || !(math.Abs(derivative.At(0, 0)/c.expected-1) < c.by) {
			t.Errorf("%s: the derivative is %v, %v; expected %v", c.name, derivative, err, c.expected)
		}
	}
}

func TestFailureGivesNaNAndPanicAbortsCall(t *testing.T) {
	errDomain := errors.New("x is negative")
	m := newScalarModel(func(x float64) (float64, error) {
		if x > 10 {
			panic("x is above 10")
		} else if x < 0 {
			return 0, errDomain
		}
		return x, nil
	})
	x, y, e := model.Block{{1, -0.25, 2}}, model.NewBlock(1, 3), m.NewEvaluator()
	var counter model.FailureCounter
	if err := e.Eval(t.Context(), x, nil, y); err != nil || counter.AddBlock(m, e, x, nil, y) != 1 {
		t.Fatalf("the outputs are %v and the error %v; expected one failure and no error", y, err)
	}
	if err := counter.Err(false); !errors.Is(err, errDomain) || !strings.Contains(err.Error(), "x = -0.25") || counter.Err(true) != nil {
		t.Errorf("the counter's error is %v; expected errDomain at x = -0.25", err)
	}
	if counter.Merge(model.FailureCounter{Evaluations: 997}); counter.Err(false) != nil {
		t.Error("one failure in 1,000 is allowed")
	}
	if _, err := model.EvaluatePoint(t.Context(), m, []float64{11}, nil); err == nil || !strings.Contains(err.Error(), "x is above 10") {
		t.Errorf("the error is %v; expected the panic's message", err)
	}
}

func TestEvaluateRowsMatchesMatrixProduct(t *testing.T) {
	h, points := mat.NewDense(2, 3, []float64{1, 2, 0, 0, -1, 4}), mat.NewDense(1000, 3, nil)
	points.Apply(func(i, j int, _ float64) float64 { return float64(i - 7*j) }, points)
	m, err := model.NewMatrix(h)
	if err != nil {
		t.Fatal(err)
	}
	var expected mat.Dense
	expected.Mul(points, h.T())
	if actual, err := model.EvaluateRows(parallel.NewPool(t.Context(), 3), m, points, nil); err != nil || !mat.Equal(actual, &expected) {
		t.Errorf("the values differ from the product: %v", err)
	}
}

// With 1,500 inputs the stencil of one point is evaluated in several chunks.
func TestFiniteDifferencesWithManyInputs(t *testing.T) {
	const p = 1500
	errDomain := errors.New("too high")
	m := model.Func(model.Signature{Inputs: model.ElementNames("x", p), Covariates: []string{"d"}, Outputs: []string{"y"}}, "a test",
		func(_ context.Context, x, d, y []float64) error {
			if x[p-1] > 1 {
				return errDomain
			}
			y[0] = 0
			for j, value := range x {
				y[0] += d[0] * float64(j) * (value - 1)
			}
			return nil
		})
	x, y, jacobian, e := model.BroadcastPoint(slices.Repeat([]float64{1}, p)), model.NewBlock(1, 3), model.NewBlock(p, 3), m.NewEvaluator()
	x[p-1] = []float64{1, 1, 2}
	if err := e.Jacobian(t.Context(), x, model.Block{{2, 3, 4}}, y, jacobian); err != nil || !errors.Is(e.Cause(2), errDomain) {
		t.Fatal(err, e.Cause(2))
	}
	for j, derivatives := range jacobian {
		if expected := float64(j); !(math.Abs(derivatives[0]-2*expected) < 1e-9 && math.Abs(derivatives[1]-3*expected) < 1e-9) {
			t.Fatalf("the derivatives with respect to input %d are %v; expected 2 and 3 times that index", j, derivatives)
		}
	}
}

// twoDecimalRunner is a Runner whose inputs are rounded to two decimals.
type twoDecimalRunner struct{ model.Runner }

func (twoDecimalRunner) RoundInput(_ int, x float64) float64 { return math.Round(100*x) / 100 }

func TestOneSidedDifferencesUseRoundedInput(t *testing.T) {
	m := model.BlackBox(model.Signature{Inputs: []string{"x"}, Outputs: []string{"y"}}, model.Traits{BlackBox: "a test"}, func() model.Runner {
		return twoDecimalRunner{model.PointRunner("g", func(_ context.Context, x, _, y []float64) error {
			rounded := twoDecimalRunner{}.RoundInput(0, x[0])
			if y[0] = 3 * rounded; rounded < 1 || rounded > 2 {
				return errors.New("out of range")
			}
			return nil
		})}
	})
	points := mat.NewDense(4, 1, []float64{0.996, 1.004, 1.504, 2.004})
	derivatives, err := model.EvaluateJacobians(parallel.Pool{}, m, points, nil)
	if err != nil || !mat.EqualApprox(derivatives, mat.NewDense(4, 1, []float64{3, 3, 3, 3}), 1e-12) {
		t.Errorf("the derivatives are %v, %v; expected 3 at each point", derivatives, err)
	}
}
