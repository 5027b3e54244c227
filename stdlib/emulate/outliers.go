package emulate

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
)

// findOutliers returns the distinct points at which a leading component is an outlier, in increasing order.
func (e *Emulator) findOutliers() (points []int) {
	components := e.components
	if len(e.values) > maxSeparateOutputs { // later principal components are concentrated on a few runs by their nature
		components = components[:min(len(components), 2)]
	}
	for _, o := range components {
		points = slices.Concat(points, o.findOutliers(1), o.findOutliers(-1))
	}
	slices.Sort(points)
	return slices.Compact(points)
}

// findOutliers returns the points with the lowest values times sign, if they are at most a fifth of all, the gap
// between them and the rest is comparable to the range of the rest, and the process does not predict them.
func (o *componentProcess) findOutliers(sign float64) []int {
	const minPointCount, minGapFraction, minErrorFraction = 10, 0.75, 0.25
	n := len(o.values)
	sorted, order := floats.ScaleTo(make([]float64, n), sign, o.values), make([]int, n)
	floats.Argsort(sorted, order)
	predictions := floats.SubTo(make([]float64, n), o.transformed, o.looErrors)
	o.transform.invertInPlace(predictions, nil, nil)
	for count := n / 5; count > 0 && n >= minPointCount; count-- {
		gap := sorted[count] - sorted[count-1]
		isUnpredicted := func(i int) bool { return math.Abs(predictions[i]-o.values[i]) > minErrorFraction*gap }
		if gap > minGapFraction*(sorted[n-1]-sorted[count]) && slices.ContainsFunc(order[:count], isUnpredicted) {
			return order[:count]
		}
	}
	return nil
}
