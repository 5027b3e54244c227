// Package picture draws figures as PNG, SVG or PDF through gonum/plot. Only a host that passes Painter{} links that library.
package picture

import (
	"bytes"
	"errors"
	"fmt"
	"image/color"
	"io"
	"math"
	"strings"

	gplot "gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/text"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgimg"
	"gonum.org/v1/plot/vg/vgpdf"
	"gonum.org/v1/plot/vg/vgsvg"

	"github.com/wellposed/wellposed/stdlib/internal/plot"
	"github.com/wellposed/wellposed/stdlib/report"
)

// Painter implements report.Painter.
type Painter struct{}

// The size of one figure, and the space around it, in points.
const (
	panelWidth, panelHeight vg.Length = 420, 290
	padding                 vg.Length = 10
)

// Paint draws the figures in a grid.
func (Painter) Paint(w io.Writer, format string, figures []report.Figure) error {
	if len(figures) == 0 {
		return errors.New("there is nothing to draw: figures is empty")
	}
	columns := min(len(figures), 2)
	if len(figures) > 16 {
		columns = 4
	}
	charts, height := make([]plot.Chart, len(figures)), panelHeight
	for i, figure := range figures {
		if charts[i] = plot.LayOut(figure); charts[i].Y.Named {
			height = max(height, min(100+12*vg.Length(len(charts[i].Y.Ticks)), 1300))
		}
	}
	tiles := draw.Tiles{Cols: columns, Rows: (len(figures) + columns - 1) / columns}
	canvas, err := newCanvas(format, panelWidth*vg.Length(tiles.Cols), height*vg.Length(tiles.Rows))
	if err != nil {
		return err
	}
	page := draw.New(canvas)
	page.SetColor(color.White)
	page.Fill(page.Path())
	for i, chart := range charts {
		drawChart(draw.Crop(tiles.At(page, i%columns, i/columns), padding, -1.6*padding, padding, -padding), chart)
	}
	var file bytes.Buffer
	if _, err := canvas.WriteTo(&file); err != nil {
		return err
	}
	data := file.Bytes()
	if format == "svg" { // Arial is a metric-compatible fallback for viewers without Liberation Sans
		data = bytes.ReplaceAll(data, []byte(`"font-family:Liberation Sans;`), []byte(`"font-family:Liberation Sans,Arial,Helvetica,sans-serif;`))
	}
	_, err = w.Write(data)
	return err
}

func newCanvas(format string, width, height vg.Length) (vg.CanvasWriterTo, error) {
	switch format {
	case "png":
		const maxPixels = 12e6
		dpi := min(160, int(math.Sqrt(maxPixels/float64(width*height))*float64(vg.Inch)))
		return vgimg.PngCanvas{Canvas: vgimg.NewWith(vgimg.UseWH(width, height), vgimg.UseDPI(dpi))}, nil
	case "svg":
		return vgsvg.New(width, height), nil
	case "pdf":
		return pdfCanvas{vgpdf.New(width, height)}, nil
	}
	return nil, fmt.Errorf("format is %q; expected png, svg or pdf", format)
}

func newTextStyle(size vg.Length) text.Style {
	return text.Style{Color: textColor, Font: font.Font{Typeface: "Liberation", Variant: "Sans", Size: size}, Handler: gplot.DefaultTextHandler}
}

func drawChart(c draw.Canvas, chart plot.Chart) {
	c.Max.Y -= drawTitle(c, chart.Title)
	c.Max.Y -= drawLegend(c, chart.Layers)
	p := gplot.New()
	p.BackgroundColor = nil
	p.Add(chartPlotter(chart))
	configureAxis(&p.X, chart.X, c.Size().X)
	configureAxis(&p.Y, chart.Y, c.Size().Y)
	p.Draw(c)
}

func configureAxis(axis *gplot.Axis, from plot.Axis, length vg.Length) {
	ticks := make(gplot.ConstantTicks, len(from.Ticks))
	for i, tick := range from.Ticks {
		ticks[i] = gplot.Tick{Value: tick.At, Label: tick.Label}
	}
	axis.Min, axis.Max, axis.Padding, axis.Tick.Marker, axis.Tick.Length = 0, 1, 0, ticks, 3
	axis.Color, axis.Tick.Color = axisColor, axisColor
	axis.Label.TextStyle.Font, axis.Label.TextStyle.Color, axis.Label.Padding = newTextStyle(10).Font, textColor, 4
	axis.Tick.Label.Font, axis.Tick.Label.Color = newTextStyle(9).Font, textColor
	axis.Label.Text = strings.Join(wrapText(from.Label, newTextStyle(10), length-40), "\n")
}

func wrapText(sentence string, style text.Style, width vg.Length) (lines []string) {
	for word := range strings.FieldsSeq(sentence) {
		if n := len(lines); n > 0 && style.Width(lines[n-1]+" "+word) <= width {
			lines[n-1] += " " + word
		} else {
			lines = append(lines, word)
		}
	}
	return lines
}

// drawTitle draws title at the top of c, and returns the height used.
func drawTitle(c draw.Canvas, title string) (height vg.Length) {
	style := newTextStyle(12)
	style.YAlign = draw.YTop
	for _, line := range wrapText(title, style, c.Size().X) {
		c.FillText(style, vg.Point{X: c.Min.X, Y: c.Max.Y - height}, line)
		height += 15
	}
	return height + 3
}

// drawLegend draws the layers' names in rows above the axes, and returns the height used.
func drawLegend(c draw.Canvas, layers []plot.Layer) (height vg.Length) {
	const swatchWidth, lineHeight, maxLines = 16, 13, 4
	style, x := newTextStyle(9), c.Max.X
	style.YAlign = draw.YCenter
	for _, layer := range layers {
		if layer.Name == "" {
			continue
		}
		width := swatchWidth + 4 + style.Width(layer.Name)
		if x+width > c.Max.X {
			if height == maxLines*lineHeight {
				c.FillText(style, vg.Point{X: x - 6, Y: c.Max.Y - height + lineHeight/2}, "…")
				break
			}
			x, height = c.Min.X, height+lineHeight
		}
		y := c.Max.Y - height + lineHeight/2
		drawSwatch(draw.Canvas{Canvas: c.Canvas, Rectangle: vg.Rectangle{Min: vg.Point{X: x, Y: y - 4}, Max: vg.Point{X: x + swatchWidth, Y: y + 4}}}, layer)
		c.FillText(style, vg.Point{X: x + swatchWidth + 4, Y: y}, layer.Name)
		x += width + 12
	}
	return height + 4
}
