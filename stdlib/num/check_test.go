package num

import (
	"math"
	"strings"
	"testing"

	"gonum.org/v1/gonum/mat"
)

func TestSymmetrize(t *testing.T) {
	actual, err := Symmetrize(mat.NewDense(2, 2, []float64{1e12, 1, 1 + 0x1p-50, 1e-12}))
	if err != nil || actual.At(0, 1) != 1+0x1p-51 {
		t.Errorf("the result is %v, %v; expected the mean of the two off-diagonal entries", actual, err)
	}
	for expected, a := range map[string]*mat.Dense{
		"not symmetric: entry [0, 1]": mat.NewDense(2, 2, []float64{1e-20, 1e-21, 2e-21, 1e-20}),
		"must be square":              mat.NewDense(1, 2, nil),
		"[1, 0] is NaN":               mat.NewDense(2, 2, []float64{1, 0, math.NaN(), 1}),
		"empty":                       {},
	} {
		if _, err := Symmetrize(a); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("the error is %v; expected %q", err, expected)
		}
	}
}
