package relational

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/wellposed/wellposed/stdlib/table"
)

func drawIntegers(count int) []float64 {
	random, values := rand.New(rand.NewPCG(1, 2)), make([]float64, count)
	for i := range values {
		values[i] = float64(random.IntN(1000))
	}
	return values
}

func TestSortIsStableAcrossRuns(t *testing.T) {
	values := drawIntegers(2*runLength + 17)
	rows, err := SortRows(t.Context(), []table.Column{{Numbers: values}}, false)
	if err != nil || !slices.Equal(table.Gather(values, rows), slices.Sorted(slices.Values(values))) {
		t.Fatalf("the rows are not sorted; error %v", err)
	}
	for i := 1; i < len(rows); i++ {
		if values[rows[i-1]] == values[rows[i]] && rows[i-1] >= rows[i] {
			t.Fatalf("row %d precedes row %d, which has an equal value", rows[i-1], rows[i])
		}
	}
}

func TestSortStopsWithinOneRunOfCancellation(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	comparisonCount := 0
	_, err := mergeSort(ctx, drawIntegers(4*runLength), slices.Sort, func(a, b float64) int {
		cancel()
		comparisonCount++
		return int(a - b)
	})
	if !errors.Is(err, context.Canceled) || comparisonCount > runLength {
		t.Errorf("error %v after %d comparisons; expected cancellation within %d", err, comparisonCount, runLength)
	}
}
