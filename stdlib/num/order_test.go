package num

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestQuantile(t *testing.T) {
	values := []float64{8, 1, 4, 2}
	sorted := SortedCopy(values)
	for p, expected := range map[float64]float64{0: 1, 0.25: 1.75, 0.5: 3, 0.75: 5, 1: 8} {
		if actual := Quantile(sorted, p); actual != expected || values[0] != 8 {
			t.Errorf("the %v quantile is %v; expected %v", p, actual, expected)
		}
	}
	if single, infinite := Quantile([]float64{7}, 0.3), Quantile([]float64{1, math.Inf(1), math.Inf(1)}, 0.7); single != 7 || !math.IsInf(infinite, 1) {
		t.Errorf("the quantiles are %v and %v; expected 7 and +Inf", single, infinite)
	}
}

func TestSelectionAgreesWithSorting(t *testing.T) {
	random, levels := rand.New(rand.NewPCG(1, 2)), []float64{0.5, 0, 1, 0.025, 0.975, 0.5}
	for _, n := range []int{1, 2, 17, 100, 5001} {
		for shape, generate := range []func(i int) float64{
			func(int) float64 { return random.NormFloat64() },
			func(int) float64 { return float64(random.IntN(3)) },
			func(i int) float64 { return float64(-i) },
			func(i int) float64 { return float64(min(i, n-i)) },
			func(i int) float64 { return []float64{math.Inf(1), 0, math.Inf(-1), math.Inf(1), 5e-324}[i%5] },
		} {
			values := make([]float64, n)
			for i := range values {
				values[i] = generate(i)
			}
			sorted, rank := SortedCopy(values), random.IntN(n)
			if actual := SelectInPlace(slices.Clone(values), rank); actual != sorted[rank] {
				t.Errorf("shape %d: value %d of %d is %v; expected %v", shape, rank, n, actual, sorted[rank])
			}
			for i, actual := range QuantilesInPlace(values, levels) {
				if expected := Quantile(sorted, levels[i]); actual != expected {
					t.Errorf("shape %d: the %v quantile of %d is %v; expected %v", shape, levels[i], n, actual, expected)
				}
			}
		}
	}
}
