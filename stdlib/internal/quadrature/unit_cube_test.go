package quadrature

import (
	"math"
	"testing"

	"github.com/wellposed/wellposed/stdlib/internal/testutil"
)

func TestUnitCubeRuleIntegratesAnExponential(t *testing.T) {
	for dim, tolerance := range map[int]float64{1: 1e-13, 2: 1e-13, 3: 1e-3} {
		nodes, weights, err := NewUnitCubeRule(dim)
		var actual float64
		for i, weight := range testutil.Must(weights, err) {
			for _, column := range nodes {
				weight *= math.Exp(column[i])
			}
			actual += weight
		}
		testutil.AssertClose(t, "the mean of exp(sum x)", actual, math.Pow(math.E-1, float64(dim)), tolerance)
	}
}
