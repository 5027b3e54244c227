package optimize

import (
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/testutil"
)

// The first two parameters differ in scale by 1e10, and the third has no information.
func TestGaussNewtonStepIgnoresUnitsAndNullSpace(t *testing.T) {
	information := mat.NewSymDense(3, []float64{2, 1e10, 0, 1e10, 2e20, 0, 0, 0, 0})
	step, squaredDecrement := ComputeGaussNewtonStep(information, []float64{4, 5e10, 0})
	testutil.AssertClose(t, "step[0]", step[0], 1, 1e-12)
	testutil.AssertClose(t, "step[1]", step[1], 2e-10, 1e-22)
	testutil.AssertClose(t, "step[2]", step[2], 0, 1e-12)
	testutil.AssertClose(t, "squared decrement", squaredDecrement, 14, 1e-11)
}
