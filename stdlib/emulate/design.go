package emulate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/parallel"
	"github.com/wellposed/wellposed/stdlib/report"
	"github.com/wellposed/wellposed/stdlib/stream"
	"github.com/wellposed/wellposed/stdlib/table"
)

// Options configures FromModel. The zero value works for a model without covariates.
type Options struct {
	stream.Settings
	// Runs is the number of training evaluations: by default 20 for each variable, clamped to [50, 500].
	Runs int
	// Rows holds the covariates at which the emulator will be used. Half of the design is at its rows, and half between
	// them. CovariateDistribution is the alternative, for covariates that fill a region.
	Rows                  model.Block
	CovariateDistribution *dist.Law
	// DropFailed excludes failed evaluations, which are otherwise an error.
	DropFailed bool

	allowsExtrapolation bool
}

// FromModel evaluates g on a maximin Latin hypercube over the distribution of its inputs, and fits an emulator.
func FromModel(ctx context.Context, g model.Model, distribution *dist.Law, options Options) (*Emulator, error) {
	d, err := newDesigner(ctx, g, distribution, options)
	if err != nil {
		return nil, err
	}
	return d.fitLatinHypercube(ctx)
}

// SampleDesign returns a maximin Latin hypercube of n points from a distribution, with a column for each variable.
func SampleDesign(ctx context.Context, distribution *dist.Law, n int, settings stream.Settings) (*table.Table, error) {
	if j := slices.IndexFunc(distribution.Marginals(), isUnknown); j >= 0 {
		return nil, newUnknownInputError(distribution.Labels()[j])
	}
	x, err := sampleLatinHypercube(settings.NewPool(ctx), distribution.Dim(), n, settings.Seed)
	if err != nil {
		return nil, err
	}
	distribution.FromUniform(x)
	columns := make([]table.Column, len(x))
	for j, name := range distribution.Labels() {
		columns[j] = table.Column{Name: name, Numbers: x[j]}
	}
	return table.New(columns...)
}

func newUnknownInputError(name string) error {
	return fmt.Errorf("%s is unknown, so the design would not vary it; give it a distribution that covers its plausible values", name)
}

// designer accumulates the evaluations of a model.
type designer struct {
	Options
	g             model.Model
	distribution  *dist.Law
	variableCount int
	// points and values hold the evaluations that succeeded.
	points, values model.Block
	counter        model.FailureCounter
}

func newDesigner(ctx context.Context, g model.Model, distribution *dist.Law, options Options) (_ *designer, err error) {
	pool, signature := options.NewPool(ctx), g.Signature()
	d := &designer{Options: options, g: g, points: make(model.Block, len(signature.Inputs)+len(signature.Covariates)), values: make(model.Block, len(signature.Outputs))}
	if d.distribution, err = distribution.Arrange(pool, signature); err != nil {
		return nil, err
	}
	if d.variableCount, err = d.applyDefaults(pool, signature, d.distribution); err != nil {
		return nil, err
	}
	return d, cmp.Or(model.CheckBudget(g, d.Runs), checkRunCount(d.Runs, d.variableCount), num.CheckSize(d.Runs, len(d.values)))
}

func (d *designer) fitLatinHypercube(ctx context.Context) (*Emulator, error) {
	x, covariates, err := buildDesign(d.NewPool(ctx), d.distribution, d.Options)
	if err != nil {
		return nil, err
	}
	return d.evaluateAndFit(ctx, x, covariates)
}

// evaluateAndFit evaluates the model at more points, in one batch, and fits an emulator to all its evaluations.
func (d *designer) evaluateAndFit(ctx context.Context, x, covariates model.Block) (*Emulator, error) {
	y, evaluator := model.NewBlock(len(d.values), len(x[0])), d.g.NewEvaluator()
	if err := evaluator.Eval(ctx, x, covariates, y); err != nil {
		return nil, err
	}
	d.counter.AddBlock(d.g, evaluator, x, covariates, y)
	if err := d.counter.Err(d.DropFailed); err != nil {
		return nil, err
	}
	points, y := selectSuccessful(slices.Concat(x, covariates), y)
	for _, pair := range [...][2]model.Block{{d.points, points}, {d.values, y}} {
		for j, column := range pair[1] {
			pair[0][j] = slices.Concat(pair[0][j], column)
		}
	}
	signature := d.g.Signature()
	signature.Name, signature.Inputs = "emulated "+signature.Name, d.distribution.Names()
	e, err := trainEmulator(ctx, signature, d.distribution, d.points, d.values, d.Settings)
	if err != nil {
		return nil, err
	}
	e.Failed, e.extrapolatesFreely = d.counter.Failed, d.allowsExtrapolation
	return e, nil
}

// selectSuccessful returns the evaluations whose outputs are all finite.
func selectSuccessful(points, values model.Block) (keptPoints, keptValues model.Block) {
	kept := listFinitePoints(values)
	return points.Gather(kept), values.Gather(kept)
}

// applyDefaults validates the options, and returns the number of variables that the design varies.
func (o *Options) applyDefaults(t parallel.Pool, s model.Signature, distribution *dist.Law) (variables int, err error) {
	variables = len(distribution.Random())
	switch {
	case o.CovariateDistribution != nil:
		if o.CovariateDistribution, err = o.CovariateDistribution.Arrange(t, model.Signature{Name: "d", Inputs: s.Covariates}); err != nil {
			return 0, err
		}
		variables += len(o.CovariateDistribution.Random())
	case o.Rows == nil && len(s.Covariates) > 0:
		return 0, fmt.Errorf("%s needs values of %s: give d=table(%s=[...]), or a distribution", s.Name, report.JoinWords(s.Covariates, "and"), s.Covariates[0])
	case len(o.Rows) != len(s.Covariates):
		return 0, fmt.Errorf("%s has %s, but d has %d", s.Name, report.FormatCount(len(s.Covariates), "covariate"), len(o.Rows))
	}
	for j, column := range o.Rows {
		if len(column) == 0 || len(column) != len(o.Rows[0]) || !vec.Finite(column) {
			return 0, fmt.Errorf("covariate %s needs a finite value in each row of d", s.Covariates[j])
		}
		if slices.Min(column) != slices.Max(column) {
			variables++
		}
	}
	if j := slices.IndexFunc(distribution.Marginals(), isUnknown); j >= 0 {
		return 0, newUnknownInputError(distribution.Names()[j])
	}
	if variables == 0 {
		return 0, errors.New("no input or covariate varies, so there is nothing to emulate")
	}
	o.Runs = cmp.Or(o.Runs, min(max(50, 20*variables), maxDefaultRuns))
	return variables, nil
}

// buildDesign returns the inputs and covariates of the training evaluations.
func buildDesign(t parallel.Pool, distribution *dist.Law, options Options) (x, d model.Block, err error) {
	extra := min(1, len(options.Rows))
	if options.CovariateDistribution != nil {
		extra = options.CovariateDistribution.Dim()
	}
	unit, err := sampleLatinHypercube(t, distribution.Dim()+extra, options.Runs, options.Seed)
	if err != nil {
		return nil, nil, err
	}
	x, d = unit[:distribution.Dim()], unit[distribution.Dim():]
	extendIntoTails(x)
	distribution.FromUniform(x)
	if options.CovariateDistribution != nil {
		options.CovariateDistribution.FromUniform(d)
	} else if extra > 0 {
		d = interpolateRows(options.Rows, d[0])
	}
	return x, d, nil
}

// sampleLatinHypercube returns n points of a maximin Latin hypercube in the unit cube: the ranks of scrambled Sobol'
// points, from the scrambling with the largest minimum distance. Each value is the midpoint of its stratum.
func sampleLatinHypercube(t parallel.Pool, dim, n int, seed stream.Seed) (model.Block, error) {
	if err := num.CheckSize(dim, n); err != nil {
		return nil, err
	}
	sobol, err := stream.NewSobol(dim, n)
	if err != nil {
		return nil, err
	}
	candidates := make([]model.Block, min(max(2e7/(n*n*dim), 1), 32))
	minDistances := make([]float64, len(candidates))
	err = t.ForEach(len(candidates), func(_, c int) error {
		points, order := model.NewBlock(dim, n), make([]int, n)
		sobol.Scramble(seed.Split(c), nil).Fill(points, 0)
		for _, column := range points {
			floats.Argsort(column, order)
			for rank, i := range order {
				column[i] = (float64(rank) + 0.5) / float64(n)
			}
		}
		if candidates[c] = points; len(candidates) > 1 {
			minDistances[c] = computeMinSquaredDistance(points)
		}
		return nil
	})
	return candidates[floats.MaxIdx(minDistances)], err
}

// computeTailProbability returns the probability beyond the outermost of n design points. The tails can hold much of
// the variance, but the design stays out of the last 0.1%, in which a model is allowed to fail.
func computeTailProbability(n int) float64 { return min(max(1/float64(n*n), 1e-3), 0.5/float64(n)) }

// extendIntoTails moves the minimum and maximum of each column of a Latin hypercube outward within their strata.
func extendIntoTails(unit model.Block) {
	for _, column := range unit {
		minIndex, maxIndex, tail := floats.MinIdx(column), floats.MaxIdx(column), computeTailProbability(len(column))
		column[minIndex], column[maxIndex] = tail, 1-tail
	}
}

// computeWeights returns each point's weight in a mean over distribution, which may be nil: 1, or less far in a tail.
func computeWeights(points model.Block, distribution *dist.Law) []float64 {
	n := len(points[0])
	weights := slices.Repeat([]float64{1}, n)
	if distribution == nil {
		return weights
	}
	for _, j := range distribution.Random() {
		for i, x := range points[j] {
			below := distribution.Marginals()[j].CDF(x)
			weights[i] = min(weights[i], 2*float64(n)*max(min(below, 1-below), computeTailProbability(n)))
		}
	}
	return weights
}

func computeMinSquaredDistance(points model.Block) float64 {
	rows, minDistance := model.BlockToMatrix(points), math.Inf(1)
	for i := range points[0] {
		for j := range i {
			minDistance = min(minDistance, vec.SquaredDistance(rows.RawRowView(i), rows.RawRowView(j)))
		}
	}
	return minDistance
}

// interpolateRows maps numbers in (0, 1) to covariates. The interval is split into equal parts that alternate between
// a distinct row, in sorted order, and the line segment to the next. A covariate that is only 0 or 1 is not interpolated.
func interpolateRows(rows model.Block, unit []float64) model.Block {
	distinct := make([][]float64, len(rows[0]))
	for i := range distinct {
		distinct[i] = rows.Point(nil, i)
	}
	slices.SortFunc(distinct, slices.Compare)
	distinct = slices.CompactFunc(distinct, slices.Equal)
	d := model.NewBlock(len(rows), len(unit))
	for j, column := range d {
		isBinary := !slices.ContainsFunc(rows[j], func(x float64) bool { return x != 0 && x != 1 })
		for i, u := range unit {
			part, fraction := math.Modf(u * float64(2*len(distinct)-1))
			from := int(part) / 2
			if column[i] = distinct[from][j]; int(part)%2 == 1 && !isBinary {
				column[i] += fraction * (distinct[from+1][j] - column[i])
			}
		}
	}
	return d
}
