// Package relational sorts, groups, joins and pivots tables.
package relational

import (
	"cmp"
	"context"
	"slices"

	"github.com/wellposed/wellposed/stdlib/table"
)

// runLength is the most elements that are sorted or merged between two checks of the context.
const runLength = 1 << 16

// SortNumbers returns an ascending copy of values, with any NaN first.
func SortNumbers(ctx context.Context, values []float64) ([]float64, error) {
	return mergeSort(ctx, slices.Clone(values), slices.Sort, cmp.Compare)
}

// SortRows returns the indices of the rows in the order of the key columns, of which the first is the most significant.
// The sort is stable, and a missing value is the least.
func SortRows(ctx context.Context, keys []table.Column, isDescending bool) ([]int, error) {
	compare := func(a, b int) int {
		for j := range keys {
			var order int
			if key := &keys[j]; key.IsText() {
				order = cmp.Compare(key.Labels[a], key.Labels[b])
			} else {
				order = cmp.Compare(key.Numbers[a], key.Numbers[b])
			}
			if order != 0 && isDescending {
				return -order
			} else if order != 0 {
				return order
			}
		}
		return a - b
	}
	rows := make([]int, keys[0].Len())
	for i := range rows {
		rows[i] = i
	}
	return mergeSort(ctx, rows, func(run []int) { slices.SortFunc(run, compare) }, compare)
}

// mergeSort sorts runs by sortRun and merges them, so that it can be canceled at any length. It overwrites values.
func mergeSort[T any](ctx context.Context, values []T, sortRun func([]T), compare func(a, b T) int) ([]T, error) {
	for run := range slices.Chunk(values, runLength) {
		if sortRun(run); ctx.Err() != nil {
			return nil, ctx.Err()
		}
	}
	var merged []T
	for width := runLength; width < len(values); width *= 2 {
		merged = slices.Grow(merged[:0], len(values))
		for pair := range slices.Chunk(values, 2*width) {
			left, right := pair[:min(width, len(pair))], pair[min(width, len(pair)):]
			for len(left) > 0 && len(right) > 0 {
				if len(merged)%runLength == 0 && ctx.Err() != nil {
					return nil, ctx.Err()
				} else if compare(right[0], left[0]) < 0 {
					merged, right = append(merged, right[0]), right[1:]
				} else {
					merged, left = append(merged, left[0]), left[1:]
				}
			}
			merged = append(append(merged, left...), right...)
		}
		values, merged = merged, values
	}
	return values, nil
}
