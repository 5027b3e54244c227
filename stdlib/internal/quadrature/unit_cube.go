package quadrature

import (
	"slices"

	"gonum.org/v1/gonum/integrate/quad"

	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/stream"
)

// NewUnitCubeRule returns nodes, with a column for each of dim axes, and weights for the mean of a smooth function over
// the unit cube: a Gauss-Legendre product rule in one or two dimensions, and scrambled Sobol' points in more.
func NewUnitCubeRule(dim int) (nodes [][]float64, weights []float64, err error) {
	const sobolNodeCount = 4096
	if axisNodeCount := map[int]int{1: 96, 2: 40}[dim]; axisNodeCount > 0 {
		axisNodes, axisWeights := make([]float64, axisNodeCount), make([]float64, axisNodeCount)
		quad.Legendre{}.FixedLocations(axisNodes, axisWeights, 0, 1)
		nodes, weights = TensorProduct(dim, axisNodes, axisWeights)
		return nodes, weights, nil
	}
	sobol, err := stream.NewSobol(dim, sobolNodeCount)
	if err != nil {
		return nil, nil, err
	}
	nodes = slices.Collect(slices.Chunk(vec.Make(dim*sobolNodeCount), sobolNodeCount))
	sobol.Scramble(0, nil).Fill(nodes, 0)
	return nodes, slices.Repeat([]float64{1.0 / sobolNodeCount}, sobolNodeCount), nil
}
