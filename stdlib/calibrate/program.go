package calibrate

import (
	"cmp"
	"context"
	"slices"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/emulate"
	"github.com/wellposed/wellposed/stdlib/model"
)

// exceedsBudget reports whether the simulator is a program whose budget is too small for the method to evaluate it directly.
func (c *calibrator) exceedsBudget() bool {
	const searchIterations, defaultChains, defaultDraws, defaultWarmup = 30, 4, 5000, 1000
	evaluations := searchIterations * (2*len(c.names) + 1)
	if c.Method == Bayes {
		evaluations += cmp.Or(c.Chains, defaultChains) * (cmp.Or(c.Draws, defaultDraws) + cmp.Or(c.Warmup, defaultWarmup))
	}
	return c.simulator.Traits().Expensive && model.CheckBudget(c.simulator, evaluations*c.distinctRowCount) != nil
}

// calibrateOnEmulator calibrates an emulator of the program, and adds runs over the posterior until the emulator's error
// is negligible or the budget is spent. options are those that the caller gave.
func (c *calibrator) calibrateOnEmulator(ctx context.Context, options Options) (*Result, error) {
	const maxInflation, focusWidth = 1.05, 1.5
	marginals := slices.Clone(c.problem.Law.Marginals())
	for j, input := range c.problem.Free {
		marginals[input] = dist.Point{Value: c.start[j], Unknown: true, IsBounded: true, Lo: c.lo[j], Hi: c.hi[j]}
		if a := slices.Index(c.priorIndices, j); a >= 0 && c.prior.Marginals()[a].Quantile(0) >= c.lo[j] && c.prior.Marginals()[a].Quantile(1) <= c.hi[j] {
			marginals[input] = c.prior.Marginals()[a]
		}
	}
	var result *Result
	design := emulate.Options{Settings: c.Settings, Rows: c.problem.Covariates, DropFailed: true}
	design.Seed = 0 // the same first runs every time, so that the program's cache answers them
	e, err := emulate.Substitute(ctx, c.problem.Model, dist.Independent(dist.Diagonal, marginals...), design, func(g model.Model) (emulate.Assessment, error) {
		r, err := Calibrate(ctx, g, c.problem.Data, options)
		if err != nil {
			return emulate.Assessment{}, err
		}
		result = r
		points, err := r.calibrator.sampleAround(c.NewPool(ctx), &pointEstimate{theta: r.Coef, se: r.SE, cov: r.Cov}, emulate.CandidateCount, focusWidth)
		assessment := emulate.Assessment{Focus: model.NewBlock(len(marginals), len(points))}
		for i, theta := range points {
			for j, x := range c.problem.Inputs(theta) {
				assessment.Focus[j][i] = x
			}
		}
		inflation := r.calibrator.errorInflation
		assessment.IsAccurate = inflation != nil && slices.Max(inflation) < maxInflation
		return assessment, err
	})
	if result == nil || ctx.Err() != nil {
		return nil, cmp.Or(err, ctx.Err())
	}
	result.Emulator = e
	return result, nil
}
