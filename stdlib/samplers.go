package stdlib

import (
	"slices"
	"strings"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/mcmc"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/problem"
	"github.com/wellposed/wellposed/stdlib/table"
	"github.com/wellposed/wellposed/stdlib/value"
)

func samplerBuiltins() []*value.Builtin {
	return []*value.Builtin{
		value.Declare(value.Entry{
			Signature: `mcmc(logdensity, start, method="adaptive", chains=4, draws=5000, warmup=, step=, lo=, hi=, jump=, likelihood=, ordered=, simplex=, failed="stop", seed=)`,
			Doc: "Markov chains on a log density, known up to a constant, or on a distribution. start is a point, a row for each chain, " +
				`or a law. The default method needs no tuning; the others are "metropolis", "haario", "scam", "grand" and, for a ` +
				`mixture, "gibbs". draws and warmup are for each chain; without draws, chains go on while too few are effective. ` +
				"step is the sd of a proposal. lo and hi bound the inputs, and may be models of them. ordered and simplex name inputs that increase, or " +
				`that are positive and sum to 1. failed="drop" gives density 0 to points where the model fails. ` +
				"jump is a model that is its own inverse and leads from one mode to another. likelihood, such as " +
				"normal(observation, sd=), multiplies the density. Fields: mean, sd, cov, median, interval, draws (a table with a " +
				"column for each input and chain), ess, tail_ess, rhat, mcse, heavy_tail, acceptance, modes, divergences, failed, converged, reason.",
			Example: "model banana(a, b) = -a^2 / 2 - (b - a^2 / 4)^2 / 2\nmcmc(banana, [0, 0], draws=2000)",
		}, sampleChains),
		value.Declare(value.Entry{
			Signature: `pmc(logdensity, start, n=10000, rounds=5, lo=, hi=, ordered=, simplex=, failed="stop", seed=)`,
			Doc: "Population Monte Carlo: n weighted particles, resampled and moved for some rounds, which also estimate the " +
				"density's integral. start is a distribution or a point, and the options are those of mcmc. Fields: mean, sd, cov, draws, weights, ess, logevidence, " +
				"logevidence_se, failed, converged.",
			Example: "model wells(x) = -(x^2 - 4)^2 / 2\npmc(wells, normal(0, sd=3), n=2000)",
		}, func(c *value.Call) (*mcmc.Population, error) {
			target, start := unpackTargetAndStart(c)
			unpackConstraints(c, &target, start)
			return mcmc.PMC(c.Context, target, start, mcmc.PMCOptions{Settings: c.Settings(), N: c.Count("n"), Rounds: c.Count("rounds"), DropFailed: shouldDropFailed(c)})
		}),
		value.Declare(value.Entry{
			Signature: "variational(logdensity, start, seed=)",
			Doc: "The normal distribution nearest to a density, about the mode that start leads to. It is quick, but understates the " +
				"spread and covers one mode. Fields: mean, sd, cov, law, elbo (a lower bound on the log of the integral), modes, converged.",
			Example: "model skewed(x) = 3 * x - exp(x)\nvariational(skewed, [0])",
		}, func(c *value.Call) (*mcmc.Approximation, error) {
			target, start := unpackTargetAndStart(c)
			return mcmc.Variational(c.Context, target, start, c.FixedSeedSettings())
		}),
		value.Declare(value.Entry{
			Signature: "particlefilter(step, observe, X0, y, process=0, noise=, n=10000, seed=)",
			Doc: "Follows a hidden state through the observations y. The state starts with the distribution X0; at each time it becomes " +
				"step(x) + process, and observe(x) + noise is observed. process and noise are each an sd, a vector of them or a distribution. " +
				"y is a vector, a matrix with a row for each time, or a table, which may also hold the models' covariates; NaN " +
				"is a missing observation. Fields: mean and sd (a row for each time), ess, loglik, failed, converged.",
			Example: "model drift(x) = 0.9 * x\nmodel sensor(x) = x\n" +
				"particlefilter(drift, sensor, normal(0, sd=1), [1, 0.5, -0.3], process=1, noise=1)",
		}, particleFilter),
	}
}

// unpackTargetAndStart unpacks logdensity and start.
func unpackTargetAndStart(c *value.Call) (target mcmc.Target, start mcmc.Start) {
	switch c.Any("start").(type) {
	case *dist.Law:
		start.Law = c.Distribution("start")
	case *mat.Dense:
		start.Rows = c.Matrix("start")
	case float64, []float64:
		start.Point = c.FiniteVector("start")
	default:
		c.RejectKind("start", "a point, a matrix with a row for each chain, or a distribution")
	}
	switch given := c.Any("logdensity").(type) {
	case *dist.Law:
		return mcmc.OfLaw(given), start
	case model.Model, value.Modeler, *value.Builtin:
	default:
		c.RejectKind("logdensity", "a model, a Go func or a distribution")
	}
	return mcmc.Target{LogDensity: c.Model("logdensity", value.Use{X: start.TypicalPoint()})}, start
}

// unpackConstraints unpacks lo, hi, ordered and simplex into target.
func unpackConstraints(c *value.Call, target *mcmc.Target, start mcmc.Start) {
	unpackBound := func(name string) ([]float64, model.Model) {
		switch c.Any(name).(type) {
		case model.Model, value.Modeler:
			return nil, c.Model(name, value.Use{X: start.TypicalPoint()})
		}
		return c.Vector(name), nil
	}
	target.Lo, target.LoModel = unpackBound("lo")
	target.Hi, target.HiModel = unpackBound("hi")
	inputs := target.LogDensity.Signature().Inputs
	target.Ordered, target.Simplex = unpackInputGroups(c, "ordered", inputs), unpackInputGroups(c, "simplex", inputs)
}

// unpackInputGroups returns the indices of each vector input that a parameter names. Its scalar inputs form one more group.
func unpackInputGroups(c *value.Call, parameter string, inputs []string) (groups [][]int) {
	var scalars []int
	for _, name := range c.Texts(parameter) {
		var elements []int
		for j, input := range inputs {
			if strings.HasPrefix(input, name+"[") {
				elements = append(elements, j)
			}
		}
		if j := slices.Index(inputs, name); j >= 0 {
			scalars = append(scalars, j)
		} else if groups = append(groups, elements); elements == nil {
			c.Reject(parameter, "%s names %q, which is not an input of the log density", parameter, name)
		}
	}
	if scalars != nil {
		groups = append(groups, scalars)
	}
	return groups
}

// chainArgs unpacks chains, draws and warmup.
func chainArgs(c *value.Call) (options mcmc.Options) {
	if options.Warmup = c.Integer("warmup", 0); c.Has("draws") {
		options.Draws = c.Count("draws")
	}
	if c.Has("chains") {
		options.Chains = c.Count("chains")
	}
	if c.Has("warmup") && options.Warmup == 0 {
		options.Warmup = mcmc.NoWarmup
	}
	return options
}

func sampleChains(c *value.Call) (*mcmc.Result, error) {
	target, start := unpackTargetAndStart(c)
	if unpackConstraints(c, &target, start); c.Has("likelihood") {
		var err error
		target, err = target.WithLikelihood(c.NewPool(), c.Distribution("likelihood"))
		c.Check("likelihood", err)
	}
	options := chainArgs(c)
	options.Method = mcmc.Method(c.Choice("method", "adaptive", "metropolis", "haario", "scam", "grand", "gibbs"))
	options.Settings, options.Step, options.Jump = c.Settings(), c.FiniteVector("step"), c.Model("jump", value.Use{X: start.TypicalPoint()})
	options.DropFailed = shouldDropFailed(c)
	return mcmc.Sample(c.Context, target, start, options)
}

func particleFilter(c *value.Call) (*mcmc.Track, error) {
	if !c.Has("noise") {
		c.Reject("noise", "noise is missing: give the sd of an observation's error, as in noise=0.1")
	}
	system := mcmc.System{Initial: c.Distribution("X0"), Process: unpackDisturbance(c, "process"), Noise: unpackDisturbance(c, "noise")}
	system.Data, _ = c.Any("y").(*table.Table)
	use := value.UseWith(value.ComputeMedians(system.Initial), system.Data)
	system.Step, system.Observe = c.Model("step", use), c.Model("observe", use)
	switch y := c.Any("y").(type) {
	case *table.Table:
		var err error
		system.Observations, err = problem.ReadObservations(y, system.Observe.Signature().Outputs)
		c.Check("y", err)
	case *mat.Dense:
		if !y.IsEmpty() {
			system.Observations = model.BlockFromMatrix(y)
		}
	case float64, []float64:
		system.Observations = model.Block{c.Vector("y")}
	default:
		c.RejectKind("y", "a vector, a matrix with a row for each time, or a table")
	}
	return mcmc.Filter(c.Context, system, mcmc.FilterOptions{Settings: c.Settings(), N: c.Count("n")})
}

// unpackDisturbance unpacks an added disturbance: its distribution, or the sd of each variable, which may be 0.
func unpackDisturbance(c *value.Call, name string) *dist.Law {
	if distribution, ok := c.Any(name).(*dist.Law); ok {
		if slices.ContainsFunc(distribution.Marginals(), func(m dist.Marginal) bool { point, _ := m.(dist.Point); return point.Unknown }) {
			c.Reject(name, "%s must be known; to estimate it, compare loglik between values", name)
		}
		return distribution
	}
	var parts []dist.Marginal
	for _, sd := range c.FiniteVector(name) {
		part, err := dist.Normal(0, sd)
		if sd == 0 {
			part, err = dist.Point{}, nil
		}
		c.Check(name, err)
		parts = append(parts, part)
	}
	return dist.Independent(dist.Diagonal, parts...)
}
