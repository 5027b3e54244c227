package report

import (
	"context"
	"io"
)

// FigureProvider is a result that can be plotted. Its first figure is the main one.
type FigureProvider interface {
	Figures(ctx context.Context) ([]Figure, error)
}

// Figure is a plot with one pair of axes.
type Figure struct {
	Title, XLabel, YLabel string
	LogX, LogY            bool
	// Categories, if set, names the positions 0, 1, ... of the x axis.
	Categories []string
	Series     []Series
}

// Style specifies how a series is drawn.
type Style int

// The styles.
const (
	Line           Style = iota
	Points               // Low and High, if set, are error bars
	Bars                 // with error bars as for Points; several Bars series are drawn side by side
	Band                 // the area between Low and High
	Histogram            // of the values X
	HorizontalLine       // a dashed horizontal line at Y[0]
	VerticalLine         // a dashed vertical line at X[0]
)

// Series is one data series of a figure. It appears in the legend if it has a Name.
type Series struct {
	Name            string
	Style           Style
	Tone            Tone // Neutral selects the next color of the palette
	X, Y, Low, High []float64
}

// Painter renders figures as one image in the format "png", "svg" or "pdf".
type Painter interface {
	Paint(w io.Writer, format string, figures []Figure) error
}
