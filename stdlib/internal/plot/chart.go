// Package plot lays out figures as shapes and ticks for the image formats, and renders them as terminal text.
package plot

import (
	"cmp"
	"slices"
	"strings"
	"unicode"

	"github.com/wellposed/wellposed/stdlib/report"
)

// Point is a position in a chart, from 0 to 1 rightwards and upwards.
type Point struct{ X, Y float64 }

// Chart is a figure laid out in the unit square.
type Chart struct {
	Title  string
	X, Y   Axis
	Layers []Layer
}

// Layer is the shapes of one series.
type Layer struct {
	Name  string
	Style report.Style
	Tone  report.Tone
	// ColorIndex is an index into the palette. It is -1 if Tone selects the color, and for a neutral reference line.
	ColorIndex int
	// Inner marks a band that lies within another of the same color.
	Inner bool
	// Areas are filled regions, each a sequence of vertical slices.
	Areas    [][]Slice
	Paths    [][]Point
	Markers  []Point
	Whiskers [][2]Point
}

// Slice is the extent of an area at one x.
type Slice struct{ X, Low, High float64 }

// resolution is the number of distinguishable positions along an axis, for downsampling long series.
const resolution = 600

// LayOut lays out a figure for an image. Values that are not finite, or not positive on a log scale, leave gaps.
// A figure with categories is transposed, so that their names are horizontal.
func LayOut(figure report.Figure) Chart { return buildChart(figure, 6, true) }

func buildChart(figure report.Figure, tickCount int, limitBarWidth bool) Chart {
	f := frame{x: newScale(figure.LogX && figure.Categories == nil), y: newScale(figure.LogY), transposed: figure.Categories != nil, limitBarWidth: limitBarWidth}
	series := f.fitScales(figure)
	chart := Chart{
		Title: sanitizeText(figure.Title),
		X:     Axis{Label: sanitizeText(figure.XLabel), Ticks: f.x.computeTicks(tickCount)},
		Y:     Axis{Label: sanitizeText(figure.YLabel), Ticks: f.y.computeTicks(tickCount)},
	}
	if f.x.allIntegers && f.x.hi > f.x.lo+1 && !f.x.log { // integer data get no fractional ticks
		chart.X.Ticks = slices.DeleteFunc(chart.X.Ticks, func(t Tick) bool { return strings.Contains(t.Label, ".") && !strings.Contains(t.Label, "e") })
	}
	if f.transposed {
		chart.X, chart.Y = chart.Y, Axis{Label: chart.X.Label, Named: true}
		for i, name := range figure.Categories {
			chart.Y.Ticks = append(chart.Y.Ticks, Tick{1 - f.x.normalize(float64(i)), report.Truncate(sanitizeText(name), 32)})
		}
	}
	color, barIndex := 0, 0
	for i, s := range series {
		layer := Layer{Name: sanitizeText(s.Name), Style: s.Style, Tone: s.Tone, ColorIndex: -1}
		if s.Tone == report.Neutral && !isReferenceLine(s) {
			// A band has the color of the line that follows it.
			layer.ColorIndex = color
			if next := slices.IndexFunc(series[i:], isNotBand); next <= 0 || series[i+next].Style != report.Line {
				color++
			}
		}
		if i > 0 && s.Style == report.Band && !isNotBand(series[i-1]) && layer.ColorIndex >= 0 && layer.ColorIndex == chart.Layers[i-1].ColorIndex {
			layer.Inner = true
		}
		if f.addSeries(&layer, s, barIndex); f.isGrouped(s) {
			barIndex++
		}
		chart.Layers = append(chart.Layers, layer)
	}
	slices.SortStableFunc(chart.Layers, func(a, b Layer) int { return cmp.Compare(min(len(b.Areas), 1), min(len(a.Areas), 1)) })
	return chart
}

// sanitizeText replaces non-printing characters, which could control a terminal or corrupt a file, and limits the length.
func sanitizeText(text string) string {
	return report.Truncate(strings.Map(func(r rune) rune {
		if !unicode.IsGraphic(r) {
			return ' '
		}
		return r
	}, text), 200)
}
