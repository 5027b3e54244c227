package num

import (
	"math"
	"slices"
)

// Quantile returns the p-quantile of sorted values, interpolating linearly as R and NumPy do by default.
func Quantile(sorted []float64, p float64) float64 {
	integer, fraction := math.Modf(p * float64(len(sorted)-1))
	i := int(integer)
	if fraction == 0 || sorted[i] == sorted[i+1] {
		return sorted[i]
	}
	return sorted[i]*(1-fraction) + sorted[i+1]*fraction
}

// SortedCopy returns an ascending copy.
func SortedCopy(values []float64) []float64 {
	sorted := slices.Clone(values)
	slices.Sort(sorted)
	return sorted
}

// QuantilesInPlace returns the quantiles of values at levels, by partial sorting. values must not contain NaN.
func QuantilesInPlace(values, levels []float64) []float64 {
	var ranks []int
	for _, level := range levels {
		rank := int(level * float64(len(values)-1))
		ranks = append(ranks, rank, min(rank+1, len(values)-1))
	}
	slices.Sort(ranks)
	selectRanks(values, 0, ranks, maxPartitionDepth)
	quantiles := make([]float64, len(levels))
	for i, level := range levels {
		quantiles[i] = Quantile(values, level)
	}
	return quantiles
}

// SelectInPlace returns the order statistic of the given zero-based rank, by partial sorting. values must not contain NaN.
func SelectInPlace(values []float64, rank int) float64 {
	selectRanks(values, 0, []int{rank}, maxPartitionDepth)
	return values[rank]
}

// maxPartitionDepth is the recursion depth at which introselect falls back to sorting.
const maxPartitionDepth = 64

// selectRanks moves the order statistics of the ascending ranks to their sorted positions, in expected linear time
// (multiple-rank introselect with median-of-three pivots). values[0] has the rank firstRank.
func selectRanks(values []float64, firstRank int, ranks []int, depthLeft int) {
	for ; len(ranks) > 0; depthLeft-- {
		n := len(values)
		if n <= 16 || depthLeft == 0 {
			slices.Sort(values)
			return
		}
		a, b, c := values[n/7], values[n/2], values[n-n/5]
		pivot := max(min(a, b), min(max(a, b), c))
		split := partition(values, pivot)
		tied := split == 0
		if tied { // the pivot is the minimum, so split off the values that equal it
			split = partition(values, math.Nextafter(pivot, math.Inf(1)))
		}
		left, _ := slices.BinarySearch(ranks, firstRank+split)
		if !tied {
			selectRanks(values[:split], firstRank, ranks[:left], depthLeft-1)
		}
		values, firstRank, ranks = values[split:], firstRank+split, ranks[left:]
	}
}

// partition moves the values below pivot to the front and returns their count (branchless Lomuto partition).
func partition(values []float64, pivot float64) (split int) {
	for i, x := range values {
		values[i] = values[split]
		values[split] = x
		below := 0
		if x < pivot {
			below = 1
		}
		split += below
	}
	return split
}
