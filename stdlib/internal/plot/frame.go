package plot

import (
	"math"
	"slices"

	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/report"
)

// frame holds the scales of a figure and the geometry of its grouped bars.
type frame struct {
	x, y          *scale
	transposed    bool
	limitBarWidth bool // a bar covers at most an eighth of the axis
	// the number of series that are drawn side by side
	barCount     int
	groupSpacing float64 // the distance between adjacent bars of one series
}

func isNotBand(s report.Series) bool { return s.Style != report.Band }

func isReferenceLine(s report.Series) bool {
	return s.Style == report.HorizontalLine || s.Style == report.VerticalLine
}

func (f *frame) isGrouped(s report.Series) bool {
	return s.Style == report.Bars || f.transposed && s.Style == report.Points
}

// fitScales fits the scales to the figure's series. It returns them with histograms binned and a nil X set to the indices.
func (f *frame) fitScales(figure report.Figure) []report.Series {
	series, hasBaseline, margin := slices.Clone(figure.Series), false, 0.0
	f.groupSpacing = math.Inf(1)
	for i := range series {
		s := &series[i]
		if s.Style == report.Histogram {
			s.X, s.Y = computeHistogram(s.X, f.x)
		} else if s.X == nil && !isReferenceLine(*s) {
			s.X = num.Arange(max(len(s.Y), len(s.Low)))
		}
		if s.Style != report.HorizontalLine {
			f.x.extendRange(s.X...)
		}
		if s.Style != report.VerticalLine {
			f.y.extendRange(slices.Concat(s.Y, s.Low, s.High)...)
		}
		if f.isGrouped(*s) {
			f.barCount++
			f.groupSpacing = min(f.groupSpacing, findMinSpacing(s.X))
		}
		if hasBaseline = hasBaseline || s.Style == report.Bars || s.Style == report.Histogram; s.Style != report.Line && s.Style != report.Band {
			margin = 0.03
		}
	}
	if f.transposed || math.IsInf(f.groupSpacing, 1) {
		f.groupSpacing = 1
	}
	if hasBaseline {
		f.y.extendRange(0)
	}
	yMargin := 0.05
	if slices.ContainsFunc(series, func(s report.Series) bool { return s.Style == report.Band && s.Tone != report.Neutral }) {
		margin, yMargin = 0, 0 // verdict regions fill the axes
	}
	f.y.addMargin(yMargin, hasBaseline)
	if f.transposed {
		f.x.lo, f.x.hi = -0.5, float64(max(len(figure.Categories), 1))-0.5
		return series
	}
	if f.barCount > 0 && !f.x.log {
		f.x.lo, f.x.hi = f.x.lo-f.groupSpacing/2, f.x.hi+f.groupSpacing/2
	}
	f.x.addMargin(margin, false)
	return series
}

func findMinSpacing(x []float64) float64 {
	sorted, minSpacing := slices.Sorted(slices.Values(x)), math.Inf(1)
	for i := 1; i < len(sorted); i++ {
		if spacing := sorted[i] - sorted[i-1]; spacing > 0 {
			minSpacing = min(minSpacing, spacing)
		}
	}
	return minSpacing
}

// computeHistogram returns bin edges that are uniform on the axis, and the density in each bin. The number of bins
// follows the Rice rule, up to 60.
func computeHistogram(values []float64, axis *scale) (edges, density []float64) {
	dataRange, n := newScale(axis.log), 0
	for _, v := range values {
		if dataRange.isPlottable(v) {
			dataRange.extendRange(v)
			n++
		}
	}
	if n == 0 {
		return nil, nil
	}
	dataRange.addMargin(0, false)
	bins := min(60, int(math.Ceil(2*math.Cbrt(float64(n)))))
	for i := range bins + 1 {
		fraction := float64(i) / float64(bins)
		if edges = append(edges, dataRange.lo*(1-fraction)+dataRange.hi*fraction); axis.log {
			edges[i] = math.Pow(10, edges[i])
		}
	}
	density = make([]float64, bins)
	for _, v := range values {
		if dataRange.isPlottable(v) {
			i := min(bins-1, int(dataRange.normalize(v)*float64(bins)))
			density[i] += 1 / (float64(n) * (edges[i+1] - edges[i]))
		}
	}
	return edges, density
}
