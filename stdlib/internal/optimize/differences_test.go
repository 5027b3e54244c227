package optimize

import (
	"math"
	"testing"

	"github.com/wellposed/wellposed/stdlib/internal/testutil"
)

func TestComputeHessianMatchesClosedForm(t *testing.T) {
	halfPlane := func(x, gradient []float64) (float64, error) {
		if x[0] > 1 {
			return math.Inf(1), nil
		}
		return evaluateRosenbrock(x, gradient)
	}
	for name, c := range map[string]struct {
		f         Objective
		scheme    DifferenceScheme
		tolerance float64
	}{"central": {evaluateRosenbrock, Central, 1e-6}, "forward": {evaluateRosenbrock, Forward, 0.02}, "at a boundary": {halfPlane, Central, 0.02}} {
		h := testutil.Must(ComputeHessian(c.f, []float64{1, 1}, 1e-5, c.scheme))
		testutil.AssertAllClose(t, name, []float64{h.At(0, 0), h.At(0, 1), h.At(1, 1)}, []float64{802, -400, 200}, c.tolerance)
	}
}
