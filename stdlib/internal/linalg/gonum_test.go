package linalg

import (
	"fmt"
	"math"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/testutil"
	"github.com/wellposed/wellposed/stdlib/parallel"
)

// decompositionCase is one decomposition by this package and by gonum. Each function returns the same scalar result.
type decompositionCase struct {
	name          string
	linalg, gonum func() float64
}

func listDecompositionCases(n int) []decompositionCase {
	var serial parallel.Pool
	a, rhs := mat.DenseCopyOf(newRandomMatrix(n, n)), newRandomMatrix(n, 1)
	var symmetric mat.SymDense
	symmetric.SymOuterK(1, a)
	return []decompositionCase{
		{"Eigen", func() float64 {
			values, _, err := Eigen(serial, &symmetric)
			return testutil.Must(values, err)[0]
		}, func() float64 {
			var eigen mat.EigenSym
			eigen.Factorize(&symmetric, true)
			return eigen.RawValues()[n-1]
		}},
		{"Solve", func() float64 {
			return testutil.Must(Solve(serial, a, rhs)).At(0, 0)
		}, func() float64 {
			var x mat.Dense
			return testutil.Must(&x, x.Solve(a, rhs)).At(0, 0)
		}},
		{"SVD", func() float64 {
			_, values, _, err := SVD(serial, a)
			return testutil.Must(values, err)[0]
		}, func() float64 {
			var svd mat.SVD
			svd.Factorize(a, mat.SVDThin)
			return svd.Values(nil)[0]
		}},
		{"SingularValues", func() float64 {
			return testutil.Must(SingularValues(serial, a))[0]
		}, func() float64 {
			var svd mat.SVD
			svd.Factorize(a, mat.SVDNone)
			return svd.Values(nil)[0]
		}},
	}
}

// BenchmarkAgainstGonum compares the decompositions with gonum's. Run it with -cpu 1, since gonum's products are parallel.
func BenchmarkAgainstGonum(b *testing.B) {
	for _, n := range []int{4, 20, 100, 400} {
		for _, c := range listDecompositionCases(n) {
			run := func(implementation string, decompose, reference func() float64) {
				b.Run(fmt.Sprintf("%s/%d/%s", c.name, n, implementation), func(b *testing.B) {
					expected := reference()
					for b.Loop() {
						if actual := decompose(); !(math.Abs(actual/expected-1) < 1e-8) {
							b.Fatalf("the result is %v; expected %v", actual, expected)
						}
					}
				})
			}
			run("linalg", c.linalg, c.gonum)
			run("gonum", c.gonum, c.linalg)
		}
	}
}
