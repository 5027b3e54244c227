package plot

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/wellposed/wellposed/stdlib/report"
)

type cell struct {
	glyph rune
	style report.ANSIStyle
}

// grid is the character raster inside the axes. A Braille character holds 2 x 4 dots.
type grid struct {
	rows, columns int
	color         bool
	cells         []cell
}

const braille = '⠀'

func (g *grid) column(x float64) int { return min(g.columns-1, max(0, int(x*float64(g.columns)))) }
func (g *grid) row(y float64) int    { return min(g.rows-1, max(0, int((1-y)*float64(g.rows)))) }
func (g *grid) cellAt(p Point) *cell { return &g.cells[g.row(p.Y)*g.columns+g.column(p.X)] }

func (g *grid) setDot(p Point, style report.ANSIStyle) {
	bits := [2][4]rune{{0x01, 0x02, 0x04, 0x40}, {0x08, 0x10, 0x20, 0x80}}
	dotColumn := min(1, int(2*(p.X*float64(g.columns)-float64(g.column(p.X)))))
	dotRow := min(3, int(4*((1-p.Y)*float64(g.rows)-float64(g.row(p.Y)))))
	c := g.cellAt(p)
	if c.glyph&^0xff != braille {
		c.glyph = braille
	}
	c.glyph, c.style = c.glyph|bits[max(dotColumn, 0)][max(dotRow, 0)], style
}

// rasterizeSegment visits points from a to b, at least one for each Braille dot that the segment crosses.
func (g *grid) rasterizeSegment(a, b Point, visit func(Point)) {
	steps := math.Ceil(max(math.Abs(b.X-a.X)*float64(2*g.columns), math.Abs(b.Y-a.Y)*float64(4*g.rows), 1))
	for i := 0.0; i <= steps; i++ {
		visit(Point{a.X + (b.X-a.X)*i/steps, a.Y + (b.Y-a.Y)*i/steps})
	}
}

// fillArea sets the cells whose centers lie in area, or the nearest row where area is thinner than one cell.
func (g *grid) fillArea(area []Slice, brush cell, seriesStyle report.Style) {
	for k := 1; k < len(area); k++ {
		a, b := area[k-1], area[k]
		for column := g.column(min(a.X, b.X)); column <= g.column(max(a.X, b.X)); column++ {
			fraction := ((float64(column)+0.5)/float64(g.columns) - a.X) / (b.X - a.X)
			if !(0 <= fraction && fraction <= 1) {
				continue
			}
			low, high := a.Low+fraction*(b.Low-a.Low), a.High+fraction*(b.High-a.High)
			half := min(0.5/float64(g.rows), (high-low)/2)
			if high <= low && seriesStyle == report.Band {
				continue
			}
			for row := g.row(high - half); row <= g.row(low+half); row++ {
				g.cells[row*g.columns+column] = brush
			}
			if seriesStyle != report.Band && high > low && low == 0 { // a partial block resolves the top to an eighth of a cell
				top := high * float64(g.rows)
				eighths := max(0, min(7, int(8*(top-math.Floor(top))-0.5)))
				g.cells[g.row(high)*g.columns+column] = cell{'▁' + rune(eighths), brush.style}
			}
		}
	}
}

// drawLayers draws the chart's layers, and returns the legend. Without color, each series has a distinct glyph.
func (g *grid) drawLayers(chart Chart) (legend []legendEntry) {
	palette := []report.ANSIStyle{report.Blue, report.Yellow, report.Green, report.Magenta, report.Cyan, report.Red}
	styleCounts := map[report.Style]int{}
	layers := slices.Clone(chart.Layers)
	slices.SortStableFunc(layers, func(a, b Layer) int { return cmp.Compare(getZOrder(a), getZOrder(b)) })
	for _, layer := range layers {
		brush := cell{g.chooseGlyph(layer, styleCounts), layer.Tone.Style()}
		if layer.ColorIndex >= 0 {
			brush.style = palette[layer.ColorIndex%len(palette)]
		}
		for _, area := range layer.Areas {
			if chart.Y.Named { // one row, whatever the bar's thickness
				middle := (area[0].Low + area[0].High) / 2
				area = []Slice{{area[0].X, middle, middle}, {area[1].X, middle, middle}}
			}
			g.fillArea(area, brush, layer.Style)
		}
		for _, whisker := range layer.Whiskers {
			g.rasterizeSegment(whisker[0], whisker[1], func(p Point) {
				if c := g.cellAt(p); layer.Style != report.Bars || c.glyph == 0 {
					*c = cell{chooseByOrientation(whisker[0], whisker[1], '─', '│'), brush.style}
				}
			})
		}
		for _, path := range layer.Paths {
			for k := 1; k < len(path); k++ {
				g.rasterizeSegment(path[k-1], path[k], func(p Point) {
					// Overlapping lines alternate by column.
					if c := g.cellAt(p); layer.Style != report.Line || c.glyph&^0xff != braille || c.style == brush.style || g.column(p.X)%2 == 0 {
						g.drawPoint(p, brush)
					}
				})
			}
		}
		for _, p := range layer.Markers {
			g.drawPoint(p, brush)
		}
		if layer.Name != "" {
			legend = append(legend, legendEntry{brush, layer.Name})
		}
	}
	return legend
}

func (g *grid) drawPoint(p Point, brush cell) {
	if brush.glyph&^0xff == braille {
		g.setDot(p, brush.style)
	} else {
		*g.cellAt(p) = brush
	}
}

// getZOrder orders layers from back to front, because a character hides those under it.
func getZOrder(layer Layer) int {
	return slices.Index([]report.Style{report.Band, report.Histogram, report.Bars, report.HorizontalLine, report.VerticalLine, report.Line, report.Points}, layer.Style)
}

func chooseByOrientation(a, b Point, horizontal, vertical rune) rune {
	if a.X == b.X && a.Y != b.Y {
		return vertical
	}
	return horizontal
}

func (g *grid) chooseGlyph(layer Layer, styleCounts map[report.Style]int) rune {
	kind, glyphs := layer.Style, "█▒▓░"
	switch kind {
	case report.HorizontalLine, report.VerticalLine:
		if len(layer.Paths) == 0 {
			return '╌'
		}
		return chooseByOrientation(layer.Paths[0][0], layer.Paths[0][1], '╌', '╎')
	case report.Band:
		glyphs = "░·▒:"
	case report.Line:
		if glyphs = "⠒*+~^="; g.color || layer.Name == "" {
			return '⠒'
		}
	case report.Points:
		if glyphs = "•○×◆△□"; len(layer.Markers) > 300 && (g.color || styleCounts[kind] == 0) {
			glyphs = "⠂"
		}
	}
	choices := []rune(glyphs)
	styleCounts[kind]++
	return choices[(styleCounts[kind]-1)%len(choices)]
}

func (g *grid) renderRow(row int, screen report.Screen) string {
	cells := g.cells[row*g.columns : (row+1)*g.columns]
	for len(cells) > 0 && cells[len(cells)-1].glyph == 0 {
		cells = cells[:len(cells)-1]
	}
	var line, span strings.Builder
	for i, c := range cells {
		if span.WriteRune(cmp.Or(c.glyph, ' ')); i+1 == len(cells) || cells[i+1].style != c.style {
			line.WriteString(screen.ApplyStyle(c.style, span.String()))
			span.Reset()
		}
	}
	return line.String()
}
