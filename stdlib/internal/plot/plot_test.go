package plot

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/report"
	"github.com/wellposed/wellposed/stdlib/table"
)

func newFigure(series ...report.Series) report.Figure { return report.Figure{Series: series} }

func TestPointAlignsWithItsTicks(t *testing.T) {
	for _, log := range []bool{false, true} {
		figure := newFigure(report.Series{Style: report.Points, X: []float64{1, 10, 30}, Y: []float64{0.003, 0.1, 0.31}})
		figure.LogX, figure.LogY = log, log
		chart := LayOut(figure)
		p := chart.Layers[0].Markers[1]
		if !slices.Contains(chart.X.Ticks, Tick{p.X, "10"}) || !slices.Contains(chart.Y.Ticks, Tick{p.Y, "0.1"}) {
			t.Errorf("log %v: the point is at %v, among %v and %v", log, p, chart.X.Ticks, chart.Y.Ticks)
		}
	}
}

func TestTicksDistinguishCloseValues(t *testing.T) {
	var labels []string
	for _, tick := range (&scale{lo: 1e9 + 0.05, hi: 1e9 + 0.35}).computeTicks(3) {
		labels = append(labels, tick.Label)
	}
	if actual := fmt.Sprint(labels); actual != "[1000000000.1 1000000000.2 1000000000.3]" {
		t.Error(actual)
	}
}

func TestHistogramIsADensity(t *testing.T) {
	edges, density := computeHistogram(append(num.Arange(1000), math.NaN()), newScale(false))
	for _, d := range density {
		if math.Abs(d*999-1) > 1e-9 || edges[0] != 0 || edges[len(edges)-1] != 999 {
			t.Fatalf("uniform values gave %v between %v", density, edges)
		}
	}
}

func TestDownsamplingPreservesSpikeAndGap(t *testing.T) {
	y := make([]float64, 200_000)
	y[77_777], y[150_000] = 1, math.NaN()
	chart := LayOut(newFigure(report.Series{Y: y}, report.Series{Style: report.Points, Y: y}))
	paths, markers := chart.Layers[0].Paths, chart.Layers[1].Markers
	isSpike := func(p Point) bool { return p.Y > 0.9 }
	if len(paths) != 2 || len(paths[0]) > 3*resolution || !slices.ContainsFunc(paths[0], isSpike) {
		t.Errorf("actual %d paths, the first of %d points", len(paths), len(paths[0]))
	}
	if len(markers) > resolution || !slices.ContainsFunc(markers, isSpike) {
		t.Errorf("actual %d markers", len(markers))
	}
}

func TestBarsInTheTerminal(t *testing.T) {
	figure := newFigure(report.Series{Style: report.Bars, Y: []float64{4, 1}})
	figure.Categories, figure.Title = []string{"Ks", "Zv"}, "Shares\x1b[2J"
	expected := "Shares [2J\n" +
		"Ks ┤█████████████████████████████████\n" +
		"Zv ┤████████\n" +
		"   └┬───────┬───────┬────────┬───────┬─\n" +
		"    0       1       2        3       4"
	if actual := RenderText(figure, report.Screen{Width: 40}); actual != expected {
		t.Errorf("actual\n%s\nexpected\n%s", actual, expected)
	}
}

func TestAnyFigureFitsTheScreen(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	edgeCases := []float64{0, 1, -1, 1 + 1e-15, 0.5, 1e-320, 1e300, math.MaxFloat64, -math.MaxFloat64, math.NaN(), math.Inf(1), math.Inf(-1)}
	drawValues := func() (v []float64) {
		for range random.IntN(4) {
			v = append(v, edgeCases[random.IntN(len(edgeCases))])
		}
		return v
	}
	for range 3000 {
		figure := report.Figure{LogX: random.IntN(3) == 0, LogY: random.IntN(3) == 0}
		if random.IntN(4) == 0 {
			figure.Categories = []string{"a", "b"}[:random.IntN(3)]
		}
		for range random.IntN(3) {
			figure.Series = append(figure.Series, report.Series{Style: report.Style(random.IntN(7)), X: drawValues(), Y: drawValues(), Low: drawValues(), High: drawValues()})
		}
		if shapes := fmt.Sprint(LayOut(figure)); strings.Contains(shapes, "NaN") || strings.Contains(shapes, "Inf") {
			t.Fatalf("%+v gave %s", figure, shapes)
		}
		for line := range strings.Lines(RenderText(figure, report.Screen{Width: 40})) {
			if utf8.RuneCountInString(line) > 40 {
				t.Fatalf("%+v gave the line %q", figure, line)
			}
		}
	}
}

func TestColumnSelection(t *testing.T) {
	gauges, _ := table.New(
		table.Column{Name: "site", Labels: []string{"mill", "weir", "mill"}},
		table.Column{Name: "Q", Numbers: []float64{1, 2, 3}},
		table.Column{Name: "level", Numbers: []float64{7, 8, 9}})
	for expected, choice := range map[string]Choice{
		"Q, level: [1 2 3] [7 8 9]":                    {},
		"Q, level: mill[1 3] [7 9]weir[2] [8]":         {By: "site"},
		"site, Q: [0 1 0] [1 2 3]":                     {X: "site", Y: []string{"q"}},
		"site, : Q[0 1 0] [1 2 3]level[0 1 0] [7 8 9]": {Y: []string{"Q", "level"}},
		"level, density: [7 8 9] []":                   {X: "level", Kind: "histogram"},
		`column "site" holds text, not numbers`:        {Y: []string{"site"}},
	} {
		figures, err := Table(gauges, choice)
		actual := fmt.Sprint(err)
		for _, f := range figures {
			actual = fmt.Sprintf("%s, %s: ", f.XLabel, f.YLabel)
			for _, s := range f.Series {
				actual += fmt.Sprint(s.Name, s.X, s.Y)
			}
		}
		if actual != expected {
			t.Errorf("%+v: actual %s, expected %s", choice, actual, expected)
		}
	}
}
