package invert

import (
	"cmp"
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/problem"
	"github.com/wellposed/wellposed/stdlib/report"
	"github.com/wellposed/wellposed/stdlib/stream"
	"github.com/wellposed/wellposed/stdlib/table"
)

// buildDiagnosticFigures returns, for each output, the QQ plot of its marginal residuals and its visual predictive check,
// and then the fits of the first groups.
func (r *Result) buildDiagnosticFigures(ctx context.Context) (figures []report.Figure, err error) {
	if r.MarginalResiduals == nil {
		return nil, nil
	}
	axis, replicates := r.selectAxis(), r.simulateReplicates(ctx)
	for k := range min(r.est.q, maxFigures) {
		rows := r.est.Source.ListObservedRows(k)
		if len(rows) == 0 {
			continue
		}
		if figures = append(figures, r.buildQQFigure(k)); replicates != nil {
			figures = append(figures, r.buildPredictiveCheck(k, rows, axis, replicates[k]))
		}
	}
	if r.est.Group != "" && axis >= 0 {
		figures = append(figures, r.buildIndividualFigures(ctx, axis)...)
	}
	return figures, ctx.Err()
}

// selectAxis returns the index of the numeric covariate with the most distinct values within the first groups, or else
// overall. It is -1 if none varies.
func (r *Result) selectAxis() int {
	const maxUnits = 100
	p, axis, best := r.est.Source, -1, [2]int{0, 1}
	countDistinct := func(values []float64) int { return len(slices.Compact(num.SortedCopy(values))) }
	for j, name := range p.Model.Signature().Covariates {
		if column, err := p.Data.Column(name); err != nil || column.IsText() {
			continue
		}
		counts := [2]int{0, countDistinct(p.Covariates[j])}
		for _, unit := range p.Units[:min(len(p.Units), maxUnits)] {
			counts[0] += countDistinct(table.Gather(p.Covariates[j], unit.Rows)) - 1
		}
		if slices.Compare(counts[:], best[:]) > 0 {
			axis, best = j, counts
		}
	}
	return axis
}

// listPlottedRanks returns at most about maxFigurePoints of the ranks 0 to n-1, including all the extreme ones.
func listPlottedRanks(n int) (ranks []int) {
	for rank := 0; rank < n; rank += 1 + 4*min(rank, n-1-rank)*n/(maxFigurePoints*maxFigurePoints/2+n*maxFigurePoints/2) {
		ranks = append(ranks, rank)
	}
	return ranks
}

func (r *Result) buildQQFigure(k int) report.Figure {
	residuals := slices.DeleteFunc(mat.Col(nil, k, r.MarginalResiduals), math.IsNaN)
	slices.Sort(residuals)
	n := float64(len(residuals))
	points, band := report.Series{Style: report.Points}, report.Series{Name: "95% for each point", Style: report.Band}
	for _, rank := range listPlottedRanks(len(residuals)) {
		// The CDF of an order statistic has a beta distribution.
		order := distuv.Beta{Alpha: float64(rank + 1), Beta: n - float64(rank)}
		points.X, points.Y = append(points.X, dist.PhiInverse((float64(rank)+0.625)/(n+0.25))), append(points.Y, residuals[rank])
		band.Low, band.High = append(band.Low, dist.PhiInverse(order.Quantile(0.025))), append(band.High, dist.PhiInverse(order.Quantile(0.975)))
	}
	band.X = points.X
	return report.Figure{
		Title: "Marginal residuals of " + r.est.OutputLabel(k), XLabel: "normal quantile", YLabel: "marginal residual",
		Series: []report.Series{band, {Style: report.Line, X: points.X, Y: points.X}, points},
	}
}

// simulateReplicates returns, for each output, a column for each of some replicates of the study, with a value for each
// data row. It returns nil if the model is too slow for that, or fails.
func (r *Result) simulateReplicates(ctx context.Context) []model.Block {
	const minReplicates, maxReplicates, maxValues = 40, 400, 4_000_000
	count := min(maxReplicates, maxValues/(r.est.Rows*r.est.q))
	p, err := r.GetExactProblem(ctx)
	if err != nil || count < minReplicates || p.Model.Traits().Expensive {
		return nil
	}
	replicates, _ := p.SimulateReplicates(ctx, count, stream.Settings{Seed: r.opts.Seed.Split(8), Workers: r.opts.Workers})
	return replicates
}

// splitIntoBins sorts rows by position, and splits them into about binCount bins, which never separate equal positions.
func splitIntoBins(rows []int, positions []float64, binCount int) (bins [][]int) {
	rows = slices.Clone(rows)
	slices.SortStableFunc(rows, func(a, b int) int { return cmp.Compare(positions[a], positions[b]) })
	size := max(1, len(rows)/binCount)
	for len(rows) > 0 {
		end := min(size, len(rows))
		for end < len(rows) && (positions[rows[end]] == positions[rows[end-1]] || len(rows)-end < size/2) {
			end++
		}
		bins, rows = append(bins, rows[:end]), rows[end:]
	}
	return bins
}

// buildPredictiveCheck compares quantiles of the observations, in bins of the covariate axis, with their distribution over
// the replicates. Without such a covariate it compares the quantiles of all observations.
func (r *Result) buildPredictiveCheck(k int, rows []int, axis int, replicates model.Block) report.Figure {
	const maxBins, minBinSize = 12, 10
	p := r.est.Source
	figure := report.Figure{Title: "Visual predictive check of " + p.OutputLabel(k), YLabel: p.OutputLabel(k)}
	computeQuantile := func(values []float64, level float64) float64 {
		if values = slices.DeleteFunc(values, math.IsNaN); len(values) == 0 {
			return math.NaN()
		}
		return num.QuantilesInPlace(values, []float64{level})[0]
	}
	appendPoint := func(band, line *report.Series, x float64, bin []int, level float64) {
		simulated := make([]float64, len(replicates))
		for i, replicate := range replicates {
			simulated[i] = computeQuantile(table.Gather(replicate, bin), level)
		}
		band.X, band.Low, band.High = append(band.X, x), append(band.Low, computeQuantile(slices.Clone(simulated), 0.025)), append(band.High, computeQuantile(simulated, 0.975))
		line.X, line.Y = band.X, append(line.Y, computeQuantile(table.Gather(p.Observed[k], bin), level))
	}
	var bins [][]int
	if axis >= 0 {
		bins = splitIntoBins(rows, p.Covariates[axis], min(maxBins, max(2, len(rows)/minBinSize)))
	}
	if len(bins) < 2 {
		band, line := report.Series{Name: "95% of simulations", Style: report.Band}, report.Series{Name: "observed", Style: report.Points}
		for _, level := range []float64{0.01, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99} {
			appendPoint(&band, &line, level, rows, level)
		}
		figure.XLabel, figure.Series = "quantile level", []report.Series{band, line}
		return figure
	}
	positions, lines := p.Covariates[axis], []report.Series{}
	for _, level := range []float64{0.1, 0.5, 0.9} {
		band, line := report.Series{Style: report.Band, Tone: report.Good}, report.Series{Style: report.Line, Tone: report.Bad}
		for _, bin := range bins {
			appendPoint(&band, &line, positions[bin[len(bin)/2]], bin, level)
		}
		if level == 0.5 {
			band.Name, band.Tone, line.Name = "simulated median", report.Warning, "observed"
		} else if level < 0.5 {
			band.Name = "simulated 10% and 90%"
		}
		figure.Series, lines = append(figure.Series, band), append(lines, line)
	}
	var shown []int
	for i := 0; i < len(rows); i += 1 + len(rows)/maxFigurePoints {
		shown = append(shown, rows[i])
	}
	figure.XLabel = p.Model.Signature().Covariates[axis]
	figure.Series = slices.Concat(figure.Series, []report.Series{{Style: report.Points, X: table.Gather(positions, shown), Y: table.Gather(p.Observed[k], shown)}}, lines)
	return figure
}

// buildIndividualFigures draws the observations of each of the first groups with the model at that group's estimate, and
// at the mean of the latent Gaussians.
func (r *Result) buildIndividualFigures(ctx context.Context, axis int) (figures []report.Figure) {
	const maxIndividuals = 12
	p := r.est.Source
	for i := 0; i < len(p.Units) && len(figures) < maxIndividuals; i++ {
		for k := range min(r.est.q, maxFigures) {
			var rows []int
			for _, o := range p.Units[i].Observations {
				if o.Output == k {
					rows = append(rows, o.Row)
				}
			}
			slices.SortStableFunc(rows, func(a, b int) int { return cmp.Compare(p.Covariates[axis][a], p.Covariates[axis][b]) })
			if len(rows) > 1 && len(rows) <= maxFigurePoints && p.Covariates[axis][rows[0]] < p.Covariates[axis][rows[len(rows)-1]] {
				figures = append(figures, r.buildIndividualFigure(ctx, i, k, axis, rows))
			}
		}
	}
	return figures
}

func (r *Result) buildIndividualFigure(ctx context.Context, unit, k, axis int, rows []int) report.Figure {
	p := r.est.Source
	x := table.Gather(p.Covariates[axis], rows)
	typical, individual := report.Series{Name: "typical", X: x}, report.Series{Name: "this group", X: x}
	observed, censored := report.Series{Style: report.Points}, report.Series{Name: "censored", Style: report.Points, Tone: report.Warning}
	for i, row := range rows {
		typical.Y, individual.Y = append(typical.Y, r.typical.At(row, k)), append(individual.Y, r.Fitted.At(row, k))
		points := &observed
		if p.GetCensoredSide(problem.Observation{Row: row, Output: k}) != 0 {
			points = &censored
		}
		points.X, points.Y = append(points.X, x[i]), append(points.Y, p.Observed[k][row])
	}
	if grid, curves := r.evaluateCurves(ctx, unit, k, axis, rows); curves != nil {
		typical.X, typical.Y, individual.X, individual.Y = grid, curves[0], grid, curves[1]
	}
	return report.Figure{
		Title: "Fit of " + p.Group + " " + p.Units[unit].Label, XLabel: p.Model.Signature().Covariates[axis], YLabel: p.OutputLabel(k),
		Series: slices.DeleteFunc([]report.Series{individual, typical, observed, censored}, func(s report.Series) bool { return s.X == nil }),
	}
}

// evaluateCurves returns a fine grid over the sorted rows' range of the covariate axis, and the typical and the unit's own
// values of output k there. It returns nil unless nothing else varies between those rows.
func (r *Result) evaluateCurves(ctx context.Context, unit, k, axis int, rows []int) (grid []float64, curves model.Block) {
	const gridSize = 120
	p := r.est.Source
	d := p.Covariates.Gather(rows)
	for j, column := range d {
		if j != axis && slices.Min(column) < slices.Max(column) || p.HasNestedInputs() || p.Model.Traits().Expensive {
			return nil, nil
		}
		if j == axis {
			grid = floats.Span(make([]float64, gridSize), column[0], column[len(column)-1])
		}
		d[j] = column[:1]
	}
	d[axis] = grid
	signature, inputs := p.Model.Signature(), r.Law.Quantile(0.5)
	for range 2 {
		y := model.NewBlock(len(signature.Outputs), gridSize)
		if err := p.Model.NewEvaluator().Eval(ctx, model.BroadcastPoint(inputs), d, y); err != nil || !y.Finite() {
			return nil, nil
		}
		curves = append(curves, y[slices.Index(signature.Outputs, p.Outputs[k])])
		for i, j := range p.Free {
			inputs[j] = r.Groups.Columns()[1+i].Numbers[unit]
		}
	}
	return grid, curves
}
