package linalg

import (
	"math"
	"math/rand/v2"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
)

func TestOrthogonalizeRowsMatchesGonumSVD(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 200 {
		n, width := 1+random.IntN(MaxJacobiRows), 1+random.IntN(14)
		a := mat.NewDense(n, width, nil)
		a.Apply(func(int, int, float64) float64 { return random.NormFloat64() }, a)
		var svd mat.SVD
		svd.Factorize(a, mat.SVDNone)
		if err := OrthogonalizeRows(a.RawMatrix().Data, width, width); err != nil {
			t.Fatal(err)
		}
		for i, expected := range append(svd.Values(nil), make([]float64, n)...)[:n] {
			if actual := floats.Norm(a.RawRowView(i), 2); !(math.Abs(actual-expected) < 1e-12) {
				t.Errorf("row %d of a %d x %d matrix has length %v; expected %v", i, n, width, actual, expected)
			}
		}
	}
}
