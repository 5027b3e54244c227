package quadrature

import (
	"math"
	"slices"

	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/parallel"
	"github.com/wellposed/wellposed/stdlib/stream"
)

// Cubature is a rule for an expectation under N(0, I), in one or more sets of nodes that share their weights.
type Cubature struct {
	// Nodes has a column for each dimension. Node i of set s is at index i*SetCount + s.
	Nodes      [][]float64
	LogWeights []float64
	SetCount   int
}

// Len is the number of nodes in one set.
func (c Cubature) Len() int { return len(c.LogWeights) }

func newEqualWeightCubature(dim, nodeCount, setCount int) Cubature {
	c := Cubature{make([][]float64, dim), slices.Repeat([]float64{-math.Log(float64(nodeCount))}, nodeCount), setCount}
	for j := range c.Nodes {
		c.Nodes[j] = make([]float64, nodeCount*setCount)
	}
	return c
}

// NewSphericalRadialCubature returns the rule with nodes at ±sqrt(dim) on each axis, which is exact for polynomials of
// degree 3. For dim 0 it has one node.
func NewSphericalRadialCubature(dim int) Cubature {
	c := newEqualWeightCubature(dim, max(1, 2*dim), 1)
	for j, column := range c.Nodes {
		column[2*j], column[2*j+1] = math.Sqrt(float64(dim)), -math.Sqrt(float64(dim))
	}
	return c
}

// NewProductCubature returns the tensor product of a one-dimensional rule over dim axes.
func NewProductCubature(dim int, axisNodes, axisWeights []float64) Cubature {
	nodes, weights := TensorProduct(dim, axisNodes, axisWeights)
	vec.Log(weights, weights)
	return Cubature{nodes, weights, 1}
}

// NewSobolCubature returns setCount independently scrambled sets of nodeCount Sobol' nodes, each exact for polynomials
// of degree 3. nodeCount must be even and at least 2*dim.
func NewSobolCubature(pool parallel.Pool, dim, nodeCount, setCount int, seed stream.Seed) (Cubature, error) {
	c := newEqualWeightCubature(dim, nodeCount, setCount)
	return c, pool.ForEach(setCount, func(_, set int) error {
		nodes := slices.Collect(slices.Chunk(make([]float64, dim*nodeCount), nodeCount))
		err := stream.NormalNodes(pool.Context(), nodes, seed.Split(set))
		for j, column := range nodes {
			for i, x := range column {
				c.Nodes[j][i*setCount+set] = x
			}
		}
		return err
	})
}
