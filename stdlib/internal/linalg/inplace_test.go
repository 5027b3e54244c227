package linalg

import (
	"math"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/parallel"
)

func TestInPlaceVariantsAreBitIdentical(t *testing.T) {
	for _, n := range []int{3, 20, 70} {
		a := mat.NewSymDense(n, nil)
		for i := range n {
			for j := range i + 1 {
				a.SetSym(i, j, math.Exp(float64(j-i)/5))
			}
		}
		b := mat.DenseCopyOf(a)
		lower, _ := Cholesky(parallel.Pool{}, a)
		expected, _ := SolveLower(parallel.Pool{}, lower, b)
		if actual, err := CholeskyInPlace(parallel.Pool{}, a); err != nil || !mat.Equal(actual, lower) {
			t.Errorf("the factor of order %d differs: %v", n, err)
		}
		if actual, err := SolveLowerInPlace(parallel.Pool{}, lower, b); err != nil || !mat.Equal(actual, expected) {
			t.Errorf("the solution of order %d differs: %v", n, err)
		}
	}
}
