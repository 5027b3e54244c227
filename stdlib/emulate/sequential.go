package emulate

import (
	"context"
	"fmt"
	"math"
	"slices"
	"sort"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/internal/linalg"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/report"
	"github.com/wellposed/wellposed/stdlib/stream"
	"github.com/wellposed/wellposed/stdlib/table"
)

// CandidateCount is the number of points among which each batch of runs is selected.
const CandidateCount = 512

// maxDefaultRuns limits a design whose size the user has not given.
const maxDefaultRuns = 500

// Assessment is the result of using an emulator.
type Assessment struct {
	// IsAccurate is true if its error no longer matters.
	IsAccurate bool
	// Focus has CandidateCount points of the inputs over which to reduce the error. If nil, they follow the design's distribution.
	Focus model.Block
}

// FromModelSequentially is FromModel with options.Runs as a budget, which is by default that of g, up to 500. It starts
// from a Latin hypercube of ten runs for each variable, and adds batches of runs where they most reduce the error, until
// assess finds the emulator accurate. Once an assessment has succeeded, a later failure ends the design instead of
// discarding it: the result is the last emulator that was assessed, and its report gives the cause.
func FromModelSequentially(ctx context.Context, g model.Model, distribution *dist.Law, options Options, assess func(*Emulator) (Assessment, error)) (*Emulator, error) {
	const minInitialRuns, minBatchSize = 20, 4
	if options.Runs == 0 {
		options.Runs = max(1, sort.Search(maxDefaultRuns, func(runs int) bool { return model.CheckBudget(g, runs+1) != nil }))
	}
	d, err := newDesigner(ctx, g, distribution, options)
	if err != nil {
		return nil, err
	}
	budget := d.Runs
	d.Runs = min(budget, max(min(max(runsPerVariable*d.variableCount, minInitialRuns), budget*2/3), 2*d.variableCount+minBatchSize))
	e, err := d.fitLatinHypercube(ctx)
	if err != nil {
		return nil, err
	}
	assessment, err := assess(e)
	if err != nil {
		return nil, fmt.Errorf("on an emulator of the first %d of %d runs: %w", d.counter.Evaluations, budget, err)
	}
	for !assessment.IsAccurate && d.counter.Evaluations < budget {
		next, err := d.addRuns(ctx, e, assessment.Focus, min(max(d.counter.Evaluations/3, minBatchSize), CandidateCount/4, budget-d.counter.Evaluations))
		if err == nil {
			assessment, err = assess(next)
		}
		if err != nil {
			e.stopNote = fmt.Sprintf("No more runs were added, because %v.", err)
			return e, ctx.Err()
		}
		e = next
	}
	if e.stopNote = "Runs were added until the error was within the tolerance."; !assessment.IsAccurate {
		e.stopNote = fmt.Sprintf("The limit of %s was reached before the error was within the tolerance.", report.FormatCount(budget, "run"))
	}
	return e, nil
}

// NewErrorTolerance returns an assessment that accepts a ModelError of at most tolerance times the sd of each output or series.
func NewErrorTolerance(tolerance float64) func(*Emulator) (Assessment, error) {
	return func(e *Emulator) (Assessment, error) {
		isInaccurate := func(s accuracySummary) bool { return s.spread > 0 && s.modelError > tolerance*s.spread }
		return Assessment{IsAccurate: !slices.ContainsFunc(e.summarizeAccuracy(), isInaccurate)}, nil
	}
}

// DescribeDesign returns a sentence or two on an emulator that a method built in place of a program.
func (e *Emulator) DescribeDesign() string {
	text := fmt.Sprintf("The program was replaced by an emulator of %s, in the field emulator. %s", report.FormatCount(e.Runs, "run"), e.stopNote)
	if e.Failed > 0 {
		text += fmt.Sprintf(" Excluded: %s that failed.", report.FormatCount(e.Failed, "more run"))
	}
	if len(e.Outliers) > 0 {
		text += fmt.Sprintf(" Its report names %s far apart from the rest.", report.FormatCount(len(e.Outliers), "run"))
	}
	return text
}

// Substitute is FromModelSequentially for a method that would otherwise evaluate the program g at options.Rows.
// assess receives a model with the signature of g. An unknown input of distribution is varied over its bounds or, if
// they are infinite, by half its value. The emulator extrapolates freely,
// since runs are then added there.
func Substitute(ctx context.Context, g model.Model, distribution *dist.Law, options Options, assess func(model.Model) (Assessment, error)) (*Emulator, error) {
	adapt := func(m model.Model) model.Model { return m }
	if long, isLong := g.(*model.Interpolated); isLong {
		last := len(options.Rows) - 1
		positions := options.Rows[last]
		g, options.Rows, adapt = long.Source, options.Rows[:last], func(m model.Model) model.Model { return model.InterpolateSeries(m, positions) }
	}
	if marginals := slices.Clone(distribution.Marginals()); slices.ContainsFunc(marginals, isUnknown) {
		for j, marginal := range marginals {
			if isUnknown(marginal) {
				var err error
				if marginals[j], err = coverUnknown(marginal.(dist.Point)); err != nil {
					return nil, err
				}
			}
		}
		distribution = dist.Independent(dist.Diagonal, marginals...)
	}
	options.allowsExtrapolation = true
	return FromModelSequentially(ctx, g, distribution, options, func(e *Emulator) (Assessment, error) { return assess(adapt(e)) })
}

func isUnknown(marginal dist.Marginal) bool {
	point, isPoint := marginal.(dist.Point)
	return isPoint && point.Unknown
}

// coverUnknown returns a uniform distribution over the plausible values of an unknown input.
func coverUnknown(point dist.Point) (dist.Marginal, error) {
	limits, halfWidth := point.Range(), math.Abs(point.Value)/2
	if halfWidth == 0 {
		halfWidth = 1
	}
	if !math.IsInf(limits.Hi-limits.Lo, 0) {
		return dist.Uniform(limits.Lo, limits.Hi)
	}
	return dist.Uniform(max(limits.Lo, point.Value-halfWidth), min(limits.Hi, point.Value+halfWidth))
}

// addRuns evaluates the model at the count candidates that most reduce the error of e over focus, and fits a new emulator.
func (d *designer) addRuns(ctx context.Context, e *Emulator, focus model.Block, count int) (*Emulator, error) {
	options := d.Options
	options.Runs, options.Seed = CandidateCount, options.Seed.Split(d.counter.Evaluations)
	x, covariates, err := buildDesign(options.NewPool(ctx), d.distribution, options)
	if err != nil {
		return nil, err
	}
	for _, j := range d.distribution.Random() {
		if focus != nil && vec.Finite(focus[j]) {
			x[j] = focus[j]
		}
	}
	selected, err := e.selectCandidates(ctx, slices.Concat(x, covariates), count, options.Settings)
	if err != nil {
		return nil, err
	}
	if len(selected) == 0 {
		return nil, fmt.Errorf("none of %d candidates would reduce the error", CandidateCount)
	}
	return d.evaluateAndFit(ctx, x.Gather(selected), covariates.Gather(selected))
}

// selectCandidates greedily selects up to count of the candidates, each the one whose evaluation most reduces the
// variance of the error summed over them all (Cohn's criterion), given those selected before it.
func (e *Emulator) selectCandidates(ctx context.Context, candidates model.Block, count int, settings stream.Settings) (selected []int, err error) {
	errs, err := e.sampleComponentErrors(ctx, table.Gather(candidates, e.varying), settings)
	if err != nil {
		return nil, err
	}
	sample := model.BlockToMatrix(errs)
	covariance, err := linalg.Mul(settings.NewPool(ctx), sample, sample.T())
	if err != nil {
		return nil, err
	}
	rows := model.BlockFromMatrix(covariance)
	gains, minVariance := make([]float64, len(rows)), 1e-12*covariance.Trace()
	for range count {
		for i, row := range rows {
			if gains[i] = 0; row[i] > minVariance {
				gains[i] = vec.Dot(row, row) / row[i]
			}
		}
		best := floats.MaxIdx(gains)
		if gains[best] == 0 {
			break
		}
		pivot := slices.Clone(rows[best])
		for i, row := range rows {
			vec.Axpy(row, -pivot[i]/pivot[best], pivot)
		}
		selected = append(selected, best)
	}
	return selected, nil
}

// sampleComponentErrors returns draws of each component's error at points, in units of the sd of the outputs that it affects.
func (e *Emulator) sampleComponentErrors(ctx context.Context, points model.Block, settings stream.Settings) (model.Block, error) {
	const totalDraws, minDraws = 1024, 64
	drawCount, summaries := max(totalDraws/len(e.components), minDraws), e.summarizeAccuracy()
	errs := model.NewBlock(len(e.components)*drawCount, len(points[0]))
	return errs, settings.NewPool(ctx).ForEach(len(e.components), func(_, c int) error {
		o, weight := e.components[c], 0.0
		for _, s := range summaries {
			if transform := e.transforms[s.outputs[0]]; transform.kind != identityTransform {
				s.spread = math.Sqrt(stat.PopVariance(transform.apply(e.values[s.outputs[0]]), nil))
			}
			if s.spread > 0 {
				weight = math.Hypot(weight, linalg.Norm(table.Gather(e.errorLoadings[c], s.outputs))/s.spread/math.Sqrt(float64(len(s.outputs))))
			}
		}
		transformed, evaluator := o.transformPoints(points), o.kriging.NewMeanEvaluator()
		for i, column := range errs[c*drawCount : (c+1)*drawCount] {
			path, err := o.sampleError(settings.Seed.Split(c).Split(i))
			if err != nil {
				return err
			}
			evaluator.Rebind(path)
			for lo := 0; lo < len(column); lo += model.BlockSize {
				hi := min(lo+model.BlockSize, len(column))
				evaluator.Eval(transformed.Slice(lo, hi), column[lo:hi], nil)
			}
			for j, value := range column {
				if column[j] = weight * value; math.IsNaN(value) {
					column[j] = 0
				}
			}
		}
		return nil
	})
}
