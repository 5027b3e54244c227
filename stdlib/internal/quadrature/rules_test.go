package quadrature

import (
	"math"
	"testing"
)

func TestProductOfMidpointRules(t *testing.T) {
	axisNodes, axisWeights := NormalMidpoint(40, 9)
	nodes, weights := TensorProduct(3, axisNodes, axisWeights)
	var mean float64
	for i, weight := range weights {
		mean += weight * math.Exp(nodes[0][i]-nodes[1][i]/2) * nodes[2][i] * nodes[2][i]
	}
	// E exp(a z) = exp(a^2 / 2), and E z^2 = 1.
	if expected := math.Exp(0.5 + 0.125); len(weights) != 40*40*40 || !(math.Abs(mean-expected) < 1e-11) {
		t.Errorf("%d nodes give %v; expected %v", len(weights), mean, expected)
	}
}

func TestGaussHermiteIntegratesMoments(t *testing.T) {
	for _, n := range []int{1, 2, 5, 20, 64, 200, 250, 1000} {
		nodes, weights := GaussHermite(n)
		for power, expected := 0.0, 1.0; power < float64(min(2*n, 20)); power, expected = power+2, expected*(power+1) {
			var even, odd float64
			for i, x := range nodes {
				even, odd = even+weights[i]*math.Pow(x, power), odd+weights[i]*math.Pow(x, power+1)
			}
			if !(math.Abs(even/expected-1) < 1e-13 && math.Abs(odd/expected) < 1e-13) {
				t.Errorf("%d nodes: moments %v and %v are %v and %v; expected %v and 0", n, power, power+1, even, odd, expected)
			}
		}
	}
}
