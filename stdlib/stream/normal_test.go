package stream

import (
	"math"
	"testing"

	"github.com/wellposed/wellposed/stdlib/internal/vec"
)

func TestNormalNodesHaveExactMoments(t *testing.T) {
	const n = 64
	columns := make([][]float64, 5)
	for j := range columns {
		columns[j] = make([]float64, n)
	}
	if err := NormalNodes(t.Context(), columns, 3); err != nil {
		t.Fatal(err)
	}
	for j, column := range columns {
		for k, other := range columns {
			expected := 0.0
			if j == k {
				expected = 1
			}
			if mean, cov := vec.Sum(column)/n, vec.Dot(column, other)/n; !(math.Abs(mean) < 1e-14 && math.Abs(cov-expected) < 1e-14) {
				t.Errorf("columns %d and %d: mean %v, covariance %v", j, k, mean, cov)
			}
		}
	}
}
