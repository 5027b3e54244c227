package quadrature

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/integrate/quad"

	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/num"
)

// GaussHermite returns the n Gauss-Hermite nodes and weights for an expectation under N(0, 1).
func GaussHermite(n int) (nodes, weights []float64) {
	nodes, weights = make([]float64, n), make([]float64, n)
	quad.Hermite{}.FixedLocations(nodes, weights, math.Inf(-1), math.Inf(1))
	for i := range nodes {
		nodes[i] *= math.Sqrt2
		weights[i] /= math.SqrtPi
		if n <= 64 {
			continue
		}
		// gonum's large rules have only 12 correct digits, so refine the node by one Newton step.
		if current, previous := evaluateHermite(n, nodes[i]); num.IsFinite(current) {
			nodes[i] -= current / (math.Sqrt(float64(n)) * previous)
			_, previous = evaluateHermite(n, nodes[i])
			weights[i] = 1 / previous / previous / float64(n)
		}
	}
	return nodes, weights
}

// evaluateHermite returns the Hermite polynomials of degrees n and n - 1 at x, orthonormal under N(0, 1).
func evaluateHermite(n int, x float64) (current, previous float64) {
	current = 1
	for k := range n {
		current, previous = (x*current-math.Sqrt(float64(k))*previous)/math.Sqrt(float64(k+1)), current
	}
	return current, previous
}

// NormalMidpoint returns the midpoint rule with n nodes on [-halfWidth, halfWidth], weighted for an expectation under
// N(0, 1). With enough nodes it matches GaussHermite on a smooth integrand, and is far better at a kink or a narrow peak.
func NormalMidpoint(n int, halfWidth float64) (nodes, weights []float64) {
	nodes, weights = make([]float64, n), make([]float64, n)
	spacing := 2 * halfWidth / float64(n)
	for i := range nodes {
		nodes[i] = (float64(i)+0.5)*spacing - halfWidth
		weights[i] = spacing * math.Exp(-nodes[i]*nodes[i]/2-num.LogSqrtTwoPi)
	}
	return nodes, weights
}

// TensorProduct returns the product of dim copies of a one-dimensional rule. nodes has a column per axis, of which the
// first varies fastest.
func TensorProduct(dim int, axisNodes, axisWeights []float64) (nodes [][]float64, weights []float64) {
	weights = []float64{1}
	for range dim {
		n := len(weights)
		for j, column := range nodes {
			nodes[j] = slices.Repeat(column, len(axisNodes))
		}
		column, products := vec.Make(n*len(axisNodes)), vec.Make(n*len(axisNodes))
		for i, x := range axisNodes {
			vec.Fill(column[i*n:(i+1)*n], x)
			vec.Affine(products[i*n:(i+1)*n], weights, axisWeights[i], 0)
		}
		nodes, weights = append(nodes, column), products
	}
	return nodes, weights
}
