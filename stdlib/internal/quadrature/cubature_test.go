package quadrature

import (
	"math"
	"testing"

	"github.com/wellposed/wellposed/stdlib/internal/testutil"
	"github.com/wellposed/wellposed/stdlib/parallel"
	"github.com/wellposed/wellposed/stdlib/stream"
)

func TestCubaturesAreExactForCubicPolynomials(t *testing.T) {
	const dim = 3
	var seed stream.Seed
	axisNodes, axisWeights := GaussHermite(4)
	for name, c := range map[string]Cubature{
		"spherical-radial": NewSphericalRadialCubature(dim),
		"product":          NewProductCubature(dim, axisNodes, axisWeights),
		"Sobol":            testutil.Must(NewSobolCubature(parallel.Pool{}, dim, 32, 5, seed)),
	} {
		for set := range c.SetCount {
			var actual float64
			for i, logWeight := range c.LogWeights {
				index := i*c.SetCount + set
				x, y, z := c.Nodes[0][index], c.Nodes[1][index], c.Nodes[2][index]
				actual += math.Exp(logWeight) * (1 + x + 2*y*y + 4*z*z + x*z + x*x*y + z*z*z)
			}
			testutil.AssertClose(t, name, actual, 7, 1e-12)
		}
	}
}
