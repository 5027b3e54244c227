package picture

import (
	"image/color"

	gplot "gonum.org/v1/plot"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

	"github.com/wellposed/wellposed/stdlib/internal/plot"
	"github.com/wellposed/wellposed/stdlib/report"
)

// rgb is an opaque color written as 0xRRGGBB.
type rgb uint32

const (
	textColor rgb = 0x22272e
	axisColor rgb = 0x6a737d
	gridColor rgb = 0xe6e9ed
)

func (c rgb) RGBA() (r, g, b, a uint32) { return c.withOpacity(1).RGBA() }

func (c rgb) withOpacity(opacity float64) color.NRGBA {
	return color.NRGBA{R: uint8(c >> 16), G: uint8(c >> 8), B: uint8(c), A: uint8(255 * opacity)}
}

// chooseColor returns the layer's color. The palette starts with the colorblind-safe colors of Okabe and Ito.
func chooseColor(layer plot.Layer) rgb {
	if layer.ColorIndex < 0 {
		return map[report.Tone]rgb{report.Neutral: axisColor, report.Good: 0x009e73, report.Warning: 0xe69f00, report.Bad: 0xd0402b}[layer.Tone]
	}
	palette := []rgb{0x0072b2, 0xe69f00, 0x009e73, 0xcc79a7, 0x56b4e9, 0xd55e00, 0x333333, 0x7b52ab, 0x8c6d31, 0x9bb825, 0x999999, 0x8e1b4c}
	return palette[layer.ColorIndex%len(palette)]
}

// chartPlotter implements gonum's Plotter: it draws a chart's gridlines and layers inside the axes.
type chartPlotter plot.Chart

func (s chartPlotter) Plot(c draw.Canvas, _ *gplot.Plot) {
	rule := draw.LineStyle{Color: gridColor, Width: 0.5}
	for _, tick := range s.X.Ticks {
		c.StrokeLine2(rule, c.X(tick.At), c.Min.Y, c.X(tick.At), c.Max.Y)
	}
	for _, tick := range s.Y.Ticks {
		c.StrokeLine2(rule, c.Min.X, c.Y(tick.At), c.Max.X, c.Y(tick.At))
	}
	for _, layer := range s.Layers {
		drawLayer(c, layer)
	}
}

func toCanvasPoints(c draw.Canvas, points ...plot.Point) []vg.Point {
	mapped := make([]vg.Point, len(points))
	for i, p := range points {
		mapped[i] = vg.Point{X: c.X(p.X), Y: c.Y(p.Y)}
	}
	return mapped
}

func drawLayer(c draw.Canvas, layer plot.Layer) {
	layerColor := chooseColor(layer)
	opacity := map[report.Style]float64{report.Band: 0.22, report.Histogram: 0.55, report.Bars: 0.6}[layer.Style]
	for _, area := range layer.Areas {
		outline := make([]plot.Point, 2*len(area))
		for i, slice := range area {
			outline[i], outline[len(outline)-1-i] = plot.Point{X: slice.X, Y: slice.Low}, plot.Point{X: slice.X, Y: slice.High}
		}
		c.FillPolygon(layerColor.withOpacity(opacity), toCanvasPoints(c, outline...))
	}
	for _, path := range layer.Paths {
		stroke := draw.LineStyle{Color: layerColor, Width: 1.5}
		if layer.Style != report.Line {
			stroke.Width, stroke.Dashes = 1, []vg.Length{4, 3}
		} else if isOscillatory(path) {
			stroke.Color, stroke.Width = layerColor.withOpacity(0.65), 0.5
		}
		c.StrokeLines(stroke, toCanvasPoints(c, path...))
	}
	whisker := draw.LineStyle{Color: layerColor, Width: 1}
	if layer.Style == report.Bars {
		whisker.Color = textColor
	}
	for _, ends := range layer.Whiskers {
		tips, capOffset := toCanvasPoints(c, ends[:]...), vg.Point{X: 2}
		if ends[0].Y == ends[1].Y {
			capOffset = vg.Point{Y: 2}
		}
		c.StrokeLines(whisker, tips, []vg.Point{tips[0].Sub(capOffset), tips[0].Add(capOffset)}, []vg.Point{tips[1].Sub(capOffset), tips[1].Add(capOffset)})
	}
	marker := draw.GlyphStyle{Color: layerColor, Radius: 2.6, Shape: draw.CircleGlyph{}}
	if len(layer.Markers) > 200 {
		marker.Color, marker.Radius = layerColor.withOpacity(0.55), 1.4
	}
	for _, p := range toCanvasPoints(c, layer.Markers...) {
		c.DrawGlyphNoClip(marker, p)
	}
}

// isOscillatory reports whether a path, such as an MCMC trace, has so much total variation that it needs a thin line.
func isOscillatory(path []plot.Point) bool {
	totalRise := 0.0
	for i := 1; i < len(path); i++ {
		totalRise += max(path[i].Y-path[i-1].Y, 0)
	}
	return totalRise > 10
}

func drawSwatch(c draw.Canvas, layer plot.Layer) {
	sample := plot.Layer{Style: layer.Style, Tone: layer.Tone, ColorIndex: layer.ColorIndex}
	switch layer.Style {
	case report.Points:
		sample.Markers = []plot.Point{{X: 0.5, Y: 0.5}}
	case report.Line, report.HorizontalLine, report.VerticalLine:
		sample.Paths = [][]plot.Point{{{X: 0, Y: 0.5}, {X: 1, Y: 0.5}}}
	default:
		sample.Areas = [][]plot.Slice{{{X: 0, High: 1}, {X: 1, High: 1}}}
	}
	if layer.Inner { // drawn twice, to match its appearance over the outer band
		drawLayer(c, sample)
	}
	drawLayer(c, sample)
}
