package vec

import (
	"math"
	"slices"
	"testing"
)

// Integers make every sum exact, on either side of maxInlineLength.
func TestRowsOfEveryLength(t *testing.T) {
	counting := make([]float64, 3*maxInlineLength)
	for i := range counting {
		counting[i] = float64(i + 1)
	}
	for n := range len(counting) {
		if actual, expected := RowDot(counting[:n], counting), float64(n*(n+1)*(2*n+1)/6); actual != expected {
			t.Errorf("the first %d squares add up to %v; expected %v", n, actual, expected)
		}
		row := slices.Clone(counting)
		if RowAxpy(row[:n], -1, counting); MaxAbs(row[:n]) != 0 || !slices.Equal(row[n:], counting[n:]) {
			t.Errorf("subtracting the first %d elements leaves %v", n, row)
		}
	}
}

func TestCombineSkipsZeroWeights(t *testing.T) {
	sum := []float64{7, 7}
	if Combine(sum, [][]float64{{1, 2}, {math.NaN(), 0}, {10, 20}}, []float64{3, 0, -1}); !slices.Equal(sum, []float64{-7, -14}) {
		t.Errorf("the sum is %v", sum)
	}
}
