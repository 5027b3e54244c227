package invert

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/problem"
	"github.com/wellposed/wellposed/stdlib/report"
	"github.com/wellposed/wellposed/stdlib/table"
)

// findMarginalDensity returns the prior density of a quantity, in the user's units. It returns nil if that is improper or has no
// closed form.
func (b *parameterPrior) findMarginalDensity(q quantity) func(float64) float64 {
	est := b.est
	convert := func(prior scalarPrior, limits dist.Range) func(float64) float64 {
		if prior.Marginal == nil {
			return nil
		}
		return func(x float64) float64 {
			if v := limits.Unconstrain(x); limits.Lo < x && x < limits.Hi {
				return math.Exp(prior.computeLogDensity(v)) / limits.Derivative(v) / prior.computeMass()
			}
			return 0
		}
	}
	switch position := slices.Index(table.Gather(est.Random, est.estimatedZ), q.Input); {
	case q.Kind == problem.NoiseParameter:
		return convert(b.noises[q.Index], est.noiseLayout.parameters[q.Index].Range)
	case est.basis != nil:
		return nil
	case b.weight > 0 && position >= 0 && q.Kind != problem.ShapeParameter:
		return b.findConjugateDensity(q.Kind, position)
	case q.Kind == problem.CorrelationParameter: // the margin of the uniform distribution over correlation matrices
		shape := float64(est.countBlock(slices.Index(est.Random, q.Input))) / 2
		return func(x float64) float64 { return distuv.Beta{Alpha: shape, Beta: shape}.Prob((x+1)/2) / 2 }
	case q.Kind != problem.SDParameter:
		return convert(b.means[slices.Index(est.meanIndices, q.element)], est.Ranges[q.element])
	case slices.Contains(b.sdRows, q.Input):
		return convert(b.sds[slices.Index(b.sdRows, q.Input)], dist.PositiveRange())
	}
	return nil
}

// findConjugateDensity is findMarginalDensity for the normal-inverse-Wishart part, at a position among its inputs.
func (b *parameterPrior) findConjugateDensity(kind problem.ParameterKind, position int) func(float64) float64 {
	dof, scale, count := b.dof, 0.0, len(b.est.estimatedZ)
	if kind == problem.CorrelationParameter || b.est.Family == dist.Scale && count > 1 {
		return nil
	} else if b.est.Family == dist.Full {
		dof -= float64(count - 1)
	}
	for l := range position + 1 {
		scale += b.root.at(position, l)[0] * b.root.at(position, l)[0]
	}
	if kind == problem.MeanParameter {
		return distuv.StudentsT{Mu: b.center.cells[position][0], Sigma: math.Sqrt(scale / b.weight / dof), Nu: dof}.Prob
	}
	return func(sd float64) float64 {
		return 2 * max(sd, 0) * distuv.InverseGamma{Alpha: dof / 2, Beta: scale / 2}.Prob(sd*sd)
	}
}

// buildPairFigures draws the posterior of each of the first parameters with its prior density, and then each pair of them,
// with points from the product of their priors within the same frame.
func (r *Result) buildPairFigures() (figures []report.Figure) {
	const maxParameters, pointCount, gridSize, margin = 4, 600, 200, 0.25
	count, random := min(len(r.estimates), maxParameters), r.opts.Seed.Split(9).Rand()
	posterior, prior := make([][]float64, count), make([][]float64, count)
	for a, draws := range r.sample.Columns()[:count] {
		for i := range min(pointCount, len(draws)) {
			posterior[a] = append(posterior[a], draws[i*len(draws)/min(pointCount, len(draws))])
		}
		density := r.sample.prior.findMarginalDensity(r.est.quantities[a])
		low, high := slices.Min(posterior[a]), slices.Max(posterior[a])
		if density == nil || low == high {
			continue
		}
		grid := floats.Span(make([]float64, gridSize), low-margin*(high-low), high+margin*(high-low))
		densities := make([]float64, gridSize)
		for i, x := range grid {
			densities[i] = density(x)
		}
		if total := vec.Sum(densities); !(total > 0 && num.IsFinite(total)) {
			continue
		}
		for cell := distuv.NewCategorical(densities, random); len(prior[a]) < pointCount; {
			prior[a] = append(prior[a], grid[int(cell.Rand())]+(random.Float64()-0.5)*(grid[1]-grid[0]))
		}
		name := r.estimates[a].Name
		figures = append(figures, report.Figure{Title: "Posterior and prior of " + name, XLabel: name, YLabel: "density", Series: []report.Series{
			{Name: "posterior", Style: report.Histogram, X: draws}, {Name: "prior", Style: report.Line, Tone: report.Warning, X: grid, Y: densities},
		}})
	}
	for a := range count {
		for c := range a {
			figure := report.Figure{Title: r.estimates[a].Name + " against " + r.estimates[c].Name, XLabel: r.estimates[c].Name, YLabel: r.estimates[a].Name}
			if prior[a] != nil && prior[c] != nil {
				figure.Series = []report.Series{{Name: "prior", Style: report.Points, Tone: report.Warning, X: prior[c], Y: prior[a]}}
			}
			figure.Series = append(figure.Series, report.Series{Name: "posterior", Style: report.Points, X: posterior[c], Y: posterior[a]})
			figures = append(figures, figure)
		}
	}
	return figures
}
