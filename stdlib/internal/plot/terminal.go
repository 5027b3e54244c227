package plot

import (
	"cmp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/wellposed/wellposed/stdlib/report"
)

// RenderText renders a figure as text that fits screen, without a final newline.
func RenderText(figure report.Figure, screen report.Screen) string {
	width := min(max(cmp.Or(screen.Width, 80), 40), 110) - 1
	chart := buildChart(figure, 5, false)
	rows := min(max(cmp.Or(screen.Height, 24)-9, 7), 17)
	if chart.Y.Named {
		barCount := 0
		for _, layer := range chart.Layers {
			if layer.Style == report.Bars || layer.Style == report.Points {
				barCount++
			}
		}
		rows = min(max(len(chart.Y.Ticks), 1)*max(barCount, 1), 200)
	}
	labels, margin := make([]string, rows), 0
	g := &grid{rows: rows, color: screen.Colour}
	for _, tick := range chart.Y.Ticks {
		label := report.Truncate(tick.Label, width/3)
		labels[g.row(tick.At+1e-9)], margin = label, max(margin, utf8.RuneCountInString(label))
	}
	g.columns = width - margin - 2
	g.cells = make([]cell, g.rows*g.columns)
	legend := g.drawLayers(chart)

	var lines []string
	if chart.Title != "" {
		lines = append(lines, screen.ApplyStyle(report.Bold, chart.Title))
	}
	if chart.Y.Label != "" {
		lines = append(lines, chart.Y.Label)
	}
	for i, label := range labels {
		edge := " ┤"
		if label == "" {
			edge = " │"
		}
		lines = append(lines, repeatSpace(margin-utf8.RuneCountInString(label))+label+edge+g.renderRow(i, screen))
	}
	rule, numbers := g.renderXAxis(chart.X.Ticks, margin+2)
	lines = append(lines, repeatSpace(margin+1)+"└"+rule, numbers)
	if label := chart.X.Label; label != "" {
		lines = append(lines, repeatSpace(margin+2+(g.columns-utf8.RuneCountInString(label))/2)+label)
	}
	return strings.Join(append(lines, renderLegend(legend, width, screen)...), "\n")
}

func repeatSpace(n int) string { return strings.Repeat(" ", max(n, 0)) }

// renderXAxis returns the horizontal axis line, and the line of those tick labels that do not overlap.
func (g *grid) renderXAxis(ticks []Tick, indent int) (rule, labels string) {
	marks := slices.Repeat([]rune{'─'}, g.columns)
	for _, tick := range ticks {
		column := g.column(tick.At)
		start := min(max(0, indent+column-len(tick.Label)/2), indent+g.columns-len(tick.Label))
		if labels == "" || start > len(labels) {
			marks[column], labels = '┬', labels+repeatSpace(start-len(labels))+tick.Label
		}
	}
	return string(marks), labels
}

type legendEntry struct {
	cell
	name string
}

func renderLegend(entries []legendEntry, width int, screen report.Screen) (lines []string) {
	used := width
	for _, e := range entries {
		n := utf8.RuneCountInString(e.name) + 4
		if used += n; used > width {
			lines, used = append(lines, ""), n
		}
		lines[len(lines)-1] += "  " + screen.ApplyStyle(e.style, string(e.glyph)) + " " + e.name
	}
	return lines
}
