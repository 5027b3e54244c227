package plot

import (
	"math"
	"slices"

	"github.com/wellposed/wellposed/stdlib/report"
)

func (f *frame) projectPoint(x, y float64) Point {
	if f.transposed {
		return Point{f.y.normalize(y), 1 - f.x.normalize(x)}
	}
	return Point{f.x.normalize(x), f.y.normalize(y)}
}

func (f *frame) isPlottable(s report.Series, i int) bool {
	return i < len(s.Y) && f.x.isPlottable(s.X[i]) && f.y.isPlottable(s.Y[i])
}

func (f *frame) hasInterval(s report.Series, i int) bool {
	return i < len(s.Low) && i < len(s.High) && f.x.isPlottable(s.X[i]) && !math.IsNaN(s.Low[i]) && !math.IsNaN(s.High[i])
}

// addSeries converts s to shapes in layer. barIndex is its position among the grouped series.
func (f *frame) addSeries(layer *Layer, s report.Series, barIndex int) {
	inf := math.Inf(1)
	switch s.Style {
	case report.HorizontalLine:
		if len(s.Y) > 0 && f.y.isPlottable(s.Y[0]) {
			layer.Paths = [][]Point{{f.projectPoint(-inf, s.Y[0]), f.projectPoint(inf, s.Y[0])}}
		}
	case report.VerticalLine:
		if len(s.X) > 0 && f.x.isPlottable(s.X[0]) {
			layer.Paths = [][]Point{{f.projectPoint(s.X[0], -inf), f.projectPoint(s.X[0], inf)}}
		}
	case report.Histogram:
		forEachSpan(len(s.Y), func(i int) bool { return s.Y[i] > 0 }, func(from, to int) {
			var steps []Slice
			for i := from; i < to; i++ {
				steps = append(steps, f.newRectangle(s.X[i], s.X[i+1], s.Y[i])...)
			}
			layer.Areas = append(layer.Areas, steps)
		})
	case report.Band:
		f.addBand(layer, s)
	case report.Line:
		f.addLine(layer, s)
	default:
		f.addMarks(layer, s, barIndex)
	}
}

func (f *frame) newRectangle(left, right, height float64) []Slice {
	a, b := f.projectPoint(left, 0), f.projectPoint(right, height)
	low, high := min(a.Y, b.Y), max(a.Y, b.Y)
	return []Slice{{min(a.X, b.X), low, high}, {max(a.X, b.X), low, high}}
}

// forEachSpan calls visit for each maximal range [from, to) of indices below n that satisfy predicate.
func forEachSpan(n int, predicate func(int) bool, visit func(from, to int)) {
	for from := 0; from < n; from++ {
		to := from
		for to < n && predicate(to) {
			to++
		}
		if to > from {
			visit(from, to)
		}
		from = to
	}
}

func (f *frame) addBand(layer *Layer, s report.Series) {
	if f.transposed {
		f.addMarks(layer, s, 0)
		return
	}
	forEachSpan(len(s.X), func(i int) bool { return f.hasInterval(s, i) }, func(from, to int) {
		var area []Slice
		for i := from; i < to; i++ {
			next := Slice{f.x.normalize(s.X[i]), f.y.normalize(s.Low[i]), f.y.normalize(s.High[i])}
			if n := len(area); to-from > 2*resolution && n > 0 && math.Abs(next.X-area[n-1].X) < 1.0/resolution {
				area[n-1].Low, area[n-1].High = min(area[n-1].Low, next.Low), max(area[n-1].High, next.High)
			} else {
				area = append(area, next)
			}
		}
		layer.Areas = append(layer.Areas, area)
	})
}

func (f *frame) addLine(layer *Layer, s report.Series) {
	forEachSpan(len(s.X), func(i int) bool { return f.isPlottable(s, i) }, func(from, to int) {
		path := make([]Point, 0, to-from)
		for i := from; i < to; i++ {
			path = append(path, f.projectPoint(s.X[i], s.Y[i]))
		}
		if len(path) == 1 {
			layer.Markers = append(layer.Markers, path[0])
		} else {
			layer.Paths = append(layer.Paths, downsamplePath(path))
		}
	})
}

// downsamplePath applies min-max decimation to a long path, which preserves its spikes.
func downsamplePath(path []Point) (kept []Point) {
	if len(path) <= 2*resolution {
		return path
	}
	for from := 0; from < len(path); {
		to, lowest, highest := from, from, from
		for ; to < len(path) && math.Abs(path[to].X-path[from].X) < 1.0/resolution; to++ {
			if path[to].Y < path[lowest].Y {
				lowest = to
			} else if path[to].Y > path[highest].Y {
				highest = to
			}
		}
		kept, from = append(kept, path[min(lowest, highest)], path[max(lowest, highest)]), to
	}
	return append(slices.Compact(kept), path[len(path)-1])
}

// addMarks adds points or bars, with their error bars. In a long series, one of each set of overlapping points is kept.
func (f *frame) addMarks(layer *Layer, s report.Series, barIndex int) {
	const gridSize = resolution / 3
	width, offset := 0.8*f.groupSpacing/float64(max(f.barCount, 1)), 0.0
	if f.limitBarWidth && !f.x.log {
		width = min(width, (f.x.hi-f.x.lo)/8)
	}
	if f.isGrouped(s) {
		offset = (float64(barIndex) - float64(f.barCount-1)/2) * width
	}
	occupied := map[[2]int]bool{}
	for i, x := range s.X {
		if x += offset; s.Style != report.Bars && f.isPlottable(s, i) {
			p := f.projectPoint(x, s.Y[i])
			cell := [2]int{int(p.X * gridSize), int(p.Y * gridSize)}
			if occupied[cell] && len(s.X) > 2*resolution {
				continue
			}
			occupied[cell], layer.Markers = true, append(layer.Markers, p)
		} else if s.Style == report.Bars && i < len(s.Y) && f.x.isPlottable(x) && !math.IsNaN(s.Y[i]) {
			layer.Areas = append(layer.Areas, f.newRectangle(x-width/2, x+width/2, s.Y[i]))
		}
		if f.hasInterval(s, i) {
			layer.Whiskers = append(layer.Whiskers, [2]Point{f.projectPoint(x, s.Low[i]), f.projectPoint(x, s.High[i])})
		}
	}
}
