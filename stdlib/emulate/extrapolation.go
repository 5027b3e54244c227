package emulate

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/report"
	"github.com/wellposed/wellposed/stdlib/stream"
)

// extrapolationRatio is the ratio of the predictive sd to the usual error above which a point counts as extrapolation.
const extrapolationRatio = 3

// variableRange is a variable's range in the training set, and the wider range [lo, hi] for which the error is stated.
type variableRange struct{ min, max, lo, hi float64 }

// computeRanges returns the range of each variable. distribution is that of the inputs, or nil.
func computeRanges(points model.Block, distribution *dist.Law) []variableRange {
	ranges := make([]variableRange, len(points))
	for j, column := range points {
		low, high := slices.Min(column), slices.Max(column)
		ranges[j] = variableRange{low, high, low, high}
	}
	if distribution != nil {
		const tail = 1e-9
		highs := distribution.Quantile(1 - tail)
		for j, low := range distribution.Quantile(tail) {
			ranges[j].lo, ranges[j].hi = min(ranges[j].lo, low), max(ranges[j].hi, highs[j])
		}
	}
	return ranges
}

func (v *evaluator) markFailed(i int, y model.Block, cause error) {
	if v.causes == nil {
		v.causes = map[int]error{}
	}
	v.causes[i] = cause
	for _, output := range y {
		output[i] = math.NaN()
	}
}

func (v *evaluator) Cause(i int) error { return v.causes[i] }

// rejectChangedConstant fails the evaluations at which variable j differs from its only training value.
func (v *evaluator) rejectChangedConstant(j int, y model.Block) {
	constant, column := v.ranges[j].min, v.arguments[j]
	var cause error
	for i := range y[0] {
		if math.Abs(column[min(i, len(column)-1)]-constant) <= 1e-12*math.Abs(constant) {
			continue
		}
		if cause == nil {
			cause = fmt.Errorf("it was built only from runs at %s = %s", v.Variables()[j], report.FormatDigits(constant, -1))
		}
		v.markFailed(i, y, cause)
	}
}

// rejectExtrapolation fails the evaluations at which input j is outside its range and a predictive sd is large. The
// mean is then little more than the trend, in which a search would find optima that the model lacks.
func (v *evaluator) rejectExtrapolation(ctx context.Context, j int, y model.Block) error {
	valid, column := v.ranges[j], v.arguments[j]
	var outside []int
	for i := range y[0] {
		if x := column[min(i, len(column)-1)]; (x < valid.lo || x > valid.hi) && y.FiniteAt(i) {
			outside = append(outside, i)
		}
	}
	if outside == nil {
		return nil
	}
	sd, err := v.predictTransformedSD(ctx, v.arguments.Gather(outside), stream.Settings{Workers: 1})
	if err != nil {
		return err
	}
	cause := fmt.Errorf("that is too far from its runs, which have %s from %s to %s; emulate over a wider distribution",
		v.Variables()[j], report.FormatDigits(valid.min, 5), report.FormatDigits(valid.max, 5))
	for k, values := range y.Gather(outside) {
		for s, pointSD := range v.convertSD(k, values, sd[k]) {
			if pointSD > max(extrapolationRatio*v.ModelError[k], v.valueSDs[k]/20) && v.valueSDs[k] > 0 {
				v.markFailed(outside[s], y, cause)
			}
		}
	}
	return nil
}
