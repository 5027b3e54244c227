package sensitivity

import (
	"fmt"
	"math"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/report"
)

// getAxis returns the axis of a signature, or nil if its outputs are not series.
func getAxis(signature model.Signature) *model.Axis {
	if !signature.HasAxis() {
		return nil
	}
	return signature.Axis
}

// drawBands draws each series' mean along the axis, with a band between each pair of opposite quantiles.
func (r *Propagation) drawBands() (figures []report.Figure) {
	for s, name := range r.axis.Series {
		lo, hi := s*len(r.axis.Points), (s+1)*len(r.axis.Points)
		figure := report.Figure{Title: fmt.Sprintf("%s, from %d samples", name, r.sampleCount), XLabel: r.axis.Name, YLabel: name}
		formatLevel := func(i int) string { return report.FormatDigits(100*r.Levels[i], 10) + "%" }
		getQuantiles := func(i int) []float64 { return mat.Col(nil, i, r.Quantiles)[lo:hi] }
		for i, j := 0, len(r.Levels)-1; i <= j; i, j = i+1, j-1 {
			series := report.Series{Name: formatLevel(i), X: r.axis.Points, Y: getQuantiles(i)}
			if i < j {
				series = report.Series{Name: formatLevel(i) + " to " + formatLevel(j), Style: report.Band, X: r.axis.Points, Low: getQuantiles(i), High: getQuantiles(j)}
			}
			figure.Series = append(figure.Series, series)
		}
		figure.Series = append(figure.Series, report.Series{Name: "mean", X: r.axis.Points, Y: r.Mean[lo:hi]})
		figures = append(figures, figure)
	}
	return figures
}

// drawIndicesAlongAxis draws, for each series and kind of index, a curve for each of the most important inputs.
func (r *Result) drawIndicesAlongAxis() (figures []report.Figure) {
	const maxCurves = 8
	order := r.rankInputs(&r.Indices)
	for s, name := range r.axis.Series {
		for c, column := range r.listColumns() {
			figure := report.Figure{Title: fmt.Sprintf("Sensitivity of %s: %s", name, column.name), XLabel: r.axis.Name, YLabel: "fraction of the variance"}
			for _, j := range order[:min(len(order), maxCurves)] {
				curve := report.Series{Name: r.Inputs[j]}
				for i, point := range r.axis.Points {
					if estimate := r.Each[s*len(r.axis.Points)+i].listColumns()[c].estimates[j]; !math.IsNaN(estimate) {
						curve.X, curve.Y = append(curve.X, point), append(curve.Y, estimate)
					}
				}
				if curve.X != nil {
					figure.Series = append(figure.Series, curve)
				}
			}
			if figure.Series != nil {
				figures = append(figures, figure)
			}
		}
	}
	return figures
}
