package posed

import (
	"math"
	"slices"

	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
)

const dynamicRangeNote = "The outputs span too many orders of magnitude to be sampled together."

func (s *checker) newDynamicRangeFinding(failed int) Finding {
	return Finding{Verdict: Undecided, Margin: math.NaN(), Method: Exact, Failed: failed, Notes: []string{dynamicRangeNote}, checker: s}
}

// anyExceedsDynamicRange applies exceedsDynamicRange to each column of y, as Sampler.Evaluate returns it.
func anyExceedsDynamicRange(c stratum, y model.Block) bool {
	for k, column := range y {
		if exceedsDynamicRange(column, c.Values[k]) {
			return true
		}
	}
	return false
}

// exceedsDynamicRange reports whether column has distinct values too close for the entropy estimator to resolve, as
// exp(15 x) has. Differences at rounding level, as after clipping, are ignored.
func exceedsDynamicRange(column []float64, offset float64) bool {
	const relativeResolution, relativeRounding, minUnresolved = 1e-7, 1e-14, 3
	var subsample [64]float64
	sorted := subsample[:copy(subsample[:], column)]
	slices.Sort(sorted)
	resolution, unresolved := relativeResolution*vec.MaxAbs(column), 0
	for i, x := range sorted[1:] {
		if gap := x - sorted[i]; gap > relativeRounding*max(math.Abs(x), math.Abs(offset)) && gap < resolution {
			unresolved++
		}
	}
	return unresolved >= minUnresolved
}
