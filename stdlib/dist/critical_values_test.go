package dist

import (
	"math"
	"testing"
)

func TestStudentQuantile975(t *testing.T) {
	// Student's quantile has a closed form for 1 and 2 degrees of freedom.
	normal := math.Sqrt2 * math.Erfinv(0.95)
	for dof, expected := range map[float64]float64{
		1: math.Tan(0.475 * math.Pi), 2: 0.95 / math.Sqrt(2*0.975*0.025), 1e15: normal, 0: normal, math.Inf(1): normal,
	} {
		if actual := StudentQuantile975(dof); !(math.Abs(actual-expected) < 1e-12*expected) {
			t.Errorf("StudentQuantile975(%v) = %v, expected %v", dof, actual, expected)
		}
	}
}
