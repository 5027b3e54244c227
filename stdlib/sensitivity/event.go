package sensitivity

import (
	"fmt"
	"math"
	"slices"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/report"
)

// hasEvent reports whether a probability is requested.
func (o *PropagateOptions) hasEvent() bool { return o.Above != nil || o.Below != nil }

// expandThresholds repeats Above and Below until each has a value for every output, and validates them.
func (o *PropagateOptions) expandThresholds(outputCount int) error {
	for k, thresholds := range []*[]float64{&o.Above, &o.Below} {
		switch name, count := [...]string{"above", "below"}[k], len(*thresholds); {
		case *thresholds == nil:
		case count != 1 && count != outputCount:
			return fmt.Errorf("%s has %s for %s", name, report.FormatCount(count, "value"), report.FormatCount(outputCount, "output"))
		case slices.ContainsFunc(*thresholds, math.IsNaN):
			return fmt.Errorf("%s is %s; expected no NaN", name, report.FormatNumbers(*thresholds))
		default:
			*thresholds = slices.Repeat(*thresholds, outputCount/count)
		}
	}
	for k := range outputCount {
		if e := newEvent(o.Above, o.Below, k); e.below > e.above {
			return fmt.Errorf("below is %s and above is %s; expected below to be the smaller, since the probability is that of leaving the range between them",
				report.FormatNumber(e.below), report.FormatNumber(e.above))
		}
	}
	return nil
}

// event is that an output is above one threshold or below another. Either may be infinite.
type event struct{ above, below float64 }

func newEvent(above, below []float64, output int) event {
	e := event{math.Inf(1), math.Inf(-1)}
	if above != nil {
		e.above = above[output]
	}
	if below != nil {
		e.below = below[output]
	}
	return e
}

func (e event) isImpossible() bool { return math.IsInf(e.above, 1) && math.IsInf(e.below, -1) }

// computeExcess returns how far y is inside the event, which is positive just if the event occurs.
func (e event) computeExcess(y float64) float64 { return max(y-e.above, e.below-y) }

func (e event) describe(name string) string {
	var parts []string
	if !math.IsInf(e.below, -1) {
		parts = append(parts, name+" < "+report.FormatDigits(e.below, 12))
	}
	if !math.IsInf(e.above, 1) {
		parts = append(parts, name+" > "+report.FormatDigits(e.above, 12))
	}
	return report.JoinWords(parts, "or")
}

// computeWilsonBound returns the lower (side -1) or upper (side 1) end of Wilson's 95% score interval, with the
// continuity correction that preserves its coverage when few or none of n trials succeed.
func computeWilsonBound(successes, n, side float64) float64 {
	const z = dist.Z95
	k := successes + side/2
	if k < 0 || k > n {
		return successes / n
	}
	return (k + z*z/2 + side*z*math.Sqrt(k*(n-k)/n+z*z/4)) / (n + z*z)
}
