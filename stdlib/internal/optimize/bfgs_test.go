package optimize

import (
	"context"
	"errors"
	"math"
	"testing"

	"gonum.org/v1/gonum/floats"
)

func evaluateRosenbrock(x, gradient []float64) (float64, error) {
	valley, offset := x[1]-x[0]*x[0], 1-x[0]
	if gradient != nil {
		gradient[0], gradient[1] = -400*valley*x[0]-2*offset, 200*valley
	}
	return 100*valley*valley + offset*offset, nil
}

func TestMinimize(t *testing.T) {
	// The barrier is NaN below 0, where the first step lands.
	barrier := WithDifferences(func(x []float64) (float64, error) { return 10*x[0] - math.Log(x[0]), nil })
	quadratic := WithDifferences(func(x []float64) (sum float64, _ error) {
		for i := range x {
			sum += math.Pow(10, float64(i)) * (x[i] - float64(i)) * (x[i] - float64(i))
		}
		return sum, nil
	})
	for name, c := range map[string]struct {
		f               Objective
		start, expected []float64
	}{
		"Rosenbrock":         {evaluateRosenbrock, []float64{-1.2, 1}, []float64{1, 1}},
		"at the answer":      {evaluateRosenbrock, []float64{1, 1}, []float64{1, 1}},
		"a barrier":          {barrier, []float64{0.5}, []float64{0.1}},
		"a narrow quadratic": {quadratic, make([]float64, 5), []float64{0, 1, 2, 3, 4}},
	} {
		actual, err := Minimize(t.Context(), c.f, c.start, 1e-8)
		if err != nil || !actual.Converged || !floats.EqualApprox(actual.X, c.expected, 1e-7) {
			t.Errorf("%s: actual %+v and %v, expected %v", name, actual, err, c.expected)
		}
	}
}

func TestMinimizeReportsNonConvergence(t *testing.T) {
	linear := func(x, gradient []float64) (float64, error) { gradient[0] = 1; return x[0], nil }
	if actual, err := Minimize(t.Context(), linear, []float64{0}, 1e-8); err != nil || actual.Converged {
		t.Errorf("an unbounded objective gave %+v and %v", actual, err)
	}
	if _, err := Minimize(t.Context(), evaluateRosenbrock, []float64{math.NaN(), 0}, 1e-8); err == nil {
		t.Error("a start at NaN gave no error")
	}
	errObjective := errors.New("errObjective")
	if _, err := Minimize(t.Context(), func(_, _ []float64) (float64, error) { return 0, errObjective }, []float64{0}, 1e-8); !errors.Is(err, errObjective) {
		t.Errorf("actual %v, expected the objective's error", err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Minimize(ctx, evaluateRosenbrock, []float64{0, 0}, 1e-8); !errors.Is(err, context.Canceled) {
		t.Errorf("actual %v, expected a cancellation", err)
	}
}
