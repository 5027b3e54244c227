package stdlib

import (
	"slices"

	"github.com/wellposed/wellposed/stdlib/calibrate"
	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/emulate"
	"github.com/wellposed/wellposed/stdlib/mcmc"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/sensitivity"
	"github.com/wellposed/wellposed/stdlib/table"
	"github.com/wellposed/wellposed/stdlib/value"
)

func exploreBuiltins() []*value.Builtin {
	return []*value.Builtin{
		value.Declare(value.Entry{
			Signature: `propagate(g, X, n=, d=, above=, quantiles=, method="qmc", failed="stop", seed=, below=)`,
			Doc: "The distribution of g's outputs when its inputs follow X: mean, sd, cov, se, mean_ci, quantiles (a row for each " +
				"output, a column for each of levels), quantile_ci, evaluations, heavy_tail, runs and failed. X is a distribution, or a " +
				"result of invert, calibrate or mcmc. n is 65,536 by default. d gives the covariates: numbers, a distribution, or a " +
				"table, for each of whose rows the outputs are then given. above and below are thresholds, one or one for each " +
				`output, and add probability and probability_ci. quantiles lists the levels. method is "qmc" (scrambled Sobol' ` +
				`points), "mc", or for a rare event "subset" or "form", with n as the budget. failed="drop" allows more than ` +
				"0.1% of the evaluations to fail.",
			Example: "model load(w, h) = w * h\npropagate(load, normal([2, 3], sd=0.2), above=8)",
		}, propagate),
		value.Declare(value.Entry{
			Signature: `sensitivity(g, X, n=, d=, tol=, order=1, shapley=false, failed="stop", seed=, y=)`,
			Doc: "The fraction of the variance of g that each input explains: the Sobol' indices first and total, with first_ci and " +
				"total_ci. order=2 adds second, and correlated inputs or shapley=true add shapley. With several outputs these are " +
				"fractions of the summed variance; by_output.first, .total and .shapley have a column for each output, and each[k] " +
				"has everything for output k. n is the base sample's size, 16,384 by default; tol grows it until no interval is " +
				"wider. d and failed are as for propagate, and a random covariate gets indices too. Also inputs, constant, " +
				"heavy_tail, runs, failed and converged. g may be a table of runs, with y naming its outputs (by default all but the " +
				"inputs): the indices are then those of an emulator, whose error the intervals include.",
			Example: "model load(w, h) = w * h^2\nsensitivity(load, normal([2, 3], sd=0.2))",
		}, analyzeSensitivity),
		value.Declare(value.Entry{
			Signature: "simulate(p, n=, seed=)",
			Doc: "A table of synthetic measurements for a problem, or for a result of invert at its estimates: n rows, or n groups if it has them, cycling through its data. " +
				"Each gets a new X, and each observation new noise. Without n, it is the data once.",
			Example: "model g(x; d) = d * x\nsimulate(problem(g, normal(2, sd=0.5), noise=0.1, data=table(d=[1, 4])), n=4)",
		}, func(c *value.Call) (*table.Table, error) {
			return unpackProblemOrFit(c, "p").Simulate(c.Context, c.Count("n"), c.Settings())
		}),
	}
}

func propagate(c *value.Call) (*sensitivity.Propagation, error) {
	o := sensitivity.PropagateOptions{
		Method: sensitivity.Method(c.Choice("method", "qmc", "mc", "subset", "form")),
		Above:  c.Vector("above"), Below: c.Vector("below"), Levels: c.FiniteVector("quantiles"),
	}
	draws, distribution := unpackPosterior(c)
	m, sampling := unpackSamplingArguments(c, distribution)
	o.Sampling = sampling
	if rows, isTable := c.Any("d").(*table.Table); isTable && rows.Len() > 1 { // a threshold for each output serves every row
		for _, thresholds := range []*[]float64{&o.Above, &o.Below} {
			if len(*thresholds)*rows.Len() == len(m.Signature().Outputs) {
				*thresholds = slices.Repeat(*thresholds, rows.Len())
			}
		}
	}
	if estimate, ok := c.Any("X").(sensitivity.Estimate); ok {
		return sensitivity.PropagateEstimate(c.Context, m, estimate, o)
	}
	if draws != nil {
		return sensitivity.PropagateDraws(c.Context, m, *draws, o)
	}
	return sensitivity.Propagate(c.Context, m, distribution, o)
}

// unpackPosterior unpacks X for propagate. A posterior gives its draws and a distribution fixed at their mean, and a
// calibration without draws its normal approximation.
func unpackPosterior(c *value.Call) (*sensitivity.Draws, *dist.Law) {
	switch x := c.Any("X").(type) {
	case *calibrate.Result:
		if x.Result != nil {
			return convertDraws(x.Draws, x.Names, x.Converged), dist.Fixed(x.Coef)
		}
		approximation, err := x.NormalApproximation(c.NewPool())
		c.Check("X", err)
		return nil, approximation
	case *mcmc.Result:
		return convertDraws(x.Draws, x.Names, x.Converged), dist.Fixed(x.Mean)
	}
	return nil, unpackFittedDistribution(c)
}

// convertDraws takes the first columns of a table of draws, one for each name.
func convertDraws(t *table.Table, names []string, converged bool) *sensitivity.Draws {
	draws := &sensitivity.Draws{Names: names, Converged: converged}
	for _, column := range t.Columns()[:len(names)] {
		draws.Columns = append(draws.Columns, column.Numbers)
	}
	return draws
}

// unpackFittedDistribution unpacks X, which is a distribution or an estimate of one.
func unpackFittedDistribution(c *value.Call) *dist.Law {
	if estimate, ok := c.Any("X").(sensitivity.Estimate); ok {
		return estimate.FittedLaw()
	}
	return c.Distribution("X")
}

func analyzeSensitivity(c *value.Call) (*sensitivity.Result, error) {
	order := c.Count("order")
	if order > 2 {
		c.Reject("order", "order is %d; expected 1 or 2 (total covers the interactions of every order)", order)
	}
	o := sensitivity.Options{Tol: c.Positive("tol"), Second: order == 2, Shapley: c.Bool("shapley")}
	distribution := unpackFittedDistribution(c)
	runs, isTable := c.Any("g").(*table.Table)
	if !isTable {
		if c.Has("y") {
			c.Reject("y", "y names columns, so it goes only with a table of runs")
		}
		m, sampling := unpackSamplingArguments(c, distribution)
		o.Sampling = sampling
		return sensitivity.Analyze(c.Context, m, distribution, o)
	}
	if c.Has("d") {
		c.Reject("d", "d goes only with a model; add the covariates of the runs to X, or use emulate(runs, X, d=)")
	}
	signature, points, values := unpackRuns(c, runs, model.Signature{Name: "the emulated runs", Inputs: distribution.Names(), Outputs: c.Texts("y")}, distribution, nil)
	e, err := emulate.FromRuns(c.Context, signature, points, values, distribution, c.FixedSeedSettings())
	if err != nil {
		return nil, err
	}
	o.Sampling = sensitivity.Sampling{Settings: c.Settings(), N: c.Count("n"), Drop: shouldDropFailed(c)}
	r, err := sensitivity.Analyze(c.Context, e, distribution, o)
	if err == nil {
		r.Surrogate = e
	}
	return r, err
}

// unpackSamplingArguments unpacks g, n, d, failed and seed, for inputs that follow a distribution.
func unpackSamplingArguments(c *value.Call, distribution *dist.Law) (model.Model, sensitivity.Sampling) {
	s := sensitivity.Sampling{Settings: c.Settings(), N: c.Count("n"), Drop: shouldDropFailed(c)}
	use := value.UseAt(value.ComputeMedians(distribution), nil)
	switch d := c.Any("d").(type) {
	case nil:
	case *table.Table:
		if d.Len() == 0 {
			c.Reject("d", "d has no rows; expected at least one")
		}
		m, rows := unpackModelAndCovariates(c, use.X)
		if d.Len() > 1 {
			return sensitivity.StackRows(m, rows, d.Len()), s
		}
		if len(rows) > 0 {
			s.Covariates = dist.Fixed(rows.Point(nil, 0))
		}
		return m, s
	case *dist.Law:
		s.Covariates, use = d, newUseForDistribution(use.X, d)
	case float64, []float64:
		s.Covariates, use = dist.Fixed(c.FiniteVector("d")), value.UseAt(use.X, c.Vector("d"))
	default:
		c.RejectKind("d", "a number, a vector, a distribution or a table")
	}
	return c.Model("g", use), s
}
