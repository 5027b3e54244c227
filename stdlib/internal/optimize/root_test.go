package optimize

import (
	"math"
	"testing"

	"github.com/wellposed/wellposed/stdlib/num"
)

func TestFindRoot(t *testing.T) {
	for name, c := range map[string]struct {
		f                func(float64) float64
		lo, hi, expected float64
	}{
		"smooth":          {math.Cos, 0, 3, math.Pi / 2},
		"reversed ends":   {math.Cos, 3, 0, math.Pi / 2},
		"flat":            {func(x float64) float64 { return math.Pow(x-1, 9) }, -4, 30, 1},
		"steep":           {func(x float64) float64 { return math.Exp(x) - 2 }, -50, 700, math.Ln2},
		"a jump":          {func(x float64) float64 { return math.Copysign(1, x-0.3) }, 0, 1000, 0.3},
		"an infinite end": {math.Log, 0, 5, 1},
		"at the low end":  {math.Sin, 0, 1, 0},
		"at the high end": {math.Sin, -1, 0, 0},
	} {
		callCount := 0
		actual := FindRoot(func(x float64) float64 { callCount++; return c.f(x) }, c.lo, c.hi, 1e-12)
		// Bisection needs 50 steps here, and FindRoot bisects at least once in six.
		if !(math.Abs(actual-c.expected) <= 1e-12) || callCount > 300 {
			t.Errorf("%s: actual %v after %d callCount, expected %v", name, actual, callCount, c.expected)
		}
	}
	if actual := FindRoot(func(x float64) float64 { return x*x - 2 }, 0, 2, 0); math.Abs(actual-math.Sqrt2) > num.Epsilon {
		t.Errorf("with no tolerance: actual %v", actual)
	}
}
