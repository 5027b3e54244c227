package optimize

import (
	"errors"
	"math"
	"testing"

	"github.com/wellposed/wellposed/stdlib/internal/testutil"
	"github.com/wellposed/wellposed/stdlib/model"
)

func computeRosenbrockResiduals(x, residuals []float64, jacobian model.Block) error {
	residuals[0], residuals[1] = 10*(x[1]-x[0]*x[0]), 1-x[0]
	if jacobian != nil {
		jacobian[0][0], jacobian[0][1], jacobian[1][0], jacobian[1][1] = -20*x[0], -1, 10, 0
	}
	return nil
}

func TestLeastSquaresFindsRosenbrockMinimum(t *testing.T) {
	for _, c := range []struct {
		hi, expected []float64
	}{{nil, []float64{1, 1}}, {[]float64{0.5, math.Inf(1)}, []float64{0.5, 0.25}}} {
		s := testutil.Must(MinimizeLeastSquares(t.Context(), computeRosenbrockResiduals, 2, []float64{-1.2, 1}, LeastSquaresOptions{Hi: c.hi}))
		testutil.AssertClose(t, "x0", s.X[0], c.expected[0], 1e-12)
		testutil.AssertClose(t, "x1", s.X[1], c.expected[1], 1e-12)
		if !s.Converged || s.IsAtBound[0] != (c.hi != nil) || s.IsAtBound[1] {
			t.Errorf("Converged is %v and IsAtBound is %v for hi = %v", s.Converged, s.IsAtBound, c.hi)
		}
	}
}

func TestLeastSquaresStopsEarlyWithoutConverging(t *testing.T) {
	for name, options := range map[string]LeastSquaresOptions{
		"MaxIterations": {MaxIterations: 1},
		"ShouldStop":    {ShouldStop: func(_, lastDecrease, _ float64) bool { return !math.IsInf(lastDecrease, 1) }},
	} {
		s := testutil.Must(MinimizeLeastSquares(t.Context(), computeRosenbrockResiduals, 2, []float64{-1.2, 1}, options))
		if s.Iterations != 1 || s.Converged {
			t.Errorf("%s: Iterations is %d and Converged is %v; expected 1 and false", name, s.Iterations, s.Converged)
		}
	}
}

func TestLeastSquaresRejectsInfeasibleStart(t *testing.T) {
	_, err := MinimizeLeastSquares(t.Context(), computeRosenbrockResiduals, 2, []float64{1e200, 1}, LeastSquaresOptions{})
	if !errors.Is(err, ErrInfeasibleStart) {
		t.Errorf("the error is %v; expected ErrInfeasibleStart", err)
	}
}
