package stdlib

import (
	"context"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/internal/information"
	"github.com/wellposed/wellposed/stdlib/invert"
	"github.com/wellposed/wellposed/stdlib/invert/recovery"
	"github.com/wellposed/wellposed/stdlib/linearize"
	"github.com/wellposed/wellposed/stdlib/posed"
	"github.com/wellposed/wellposed/stdlib/problem"
	"github.com/wellposed/wellposed/stdlib/table"
	"github.com/wellposed/wellposed/stdlib/value"
)

const (
	lineExample = "model line(a, b; d) = a + b * d\n" +
		"p = problem(line, normal([0, 0], sd=[1, 0.5]), noise=0.8, data=table(d=[0, 1, 2]))\n"
	growthExample = "model growth(x) = exp(x)\np = problem(growth, normal(0, sd=0.5), noise=0.4)\n"
)

func verdictBuiltins() []*value.Builtin {
	return []*value.Builtin{
		value.Declare(value.Entry{
			Signature: "check(p, c=4, method=, seed=, precision=0.3)",
			Doc: `What the study will pin down, whether noise limits it, and what to change. The verdict is the first that applies of ` +
				`"ill-posed" (in the Fisher sense), "not identifiable", "ill-conditioned", "undecided" and "well-posed". ` +
				"parameters has the standard error to expect for each parameter that invert estimates; the study is estimable if every relative_se is within precision. " +
				"c and method are as for fisher. Fields: verdict, parameters, estimable, required_units, shrinkage, hadamard, identifiable, sobol, entropy, fisher, kl, advice.",
			Example: lineExample + "check(p)",
		}, func(c *value.Call) (*posed.Result, error) {
			options := parseFisherOptions(c)
			options.Precision = c.Positive("precision")
			return posed.Check(c.Context, unpackNoisyProblem(c), options)
		}),
		value.Declare(value.Entry{
			Signature: "fisher(p, c=4, method=, seed=)",
			Doc: "Whether the observations keep over 1/c of the information that noise-free ones would give on the inputs' mean and covariance. " +
				`The margin is the factor on the noise sd at which the verdict flips. method="linear" uses the model's linearisation and "exact" ` +
				"samples the model; by default the linearisation is used only where it can be trusted. " +
				"Fields: verdict, margin, se, method, snr, ratio, mean_ratio, cov_ratio, conditions, linear_margin, weights, failed, notes.",
			Example: growthExample + "fisher(p)",
		}, func(c *value.Call) (*posed.FisherResult, error) {
			return posed.Fisher(c.Context, unpackNoisyProblem(c), parseFisherOptions(c))
		}),
		value.Declare(value.Entry{
			Signature: "sobol(p, method=, seed=)",
			Doc: `Whether the inputs cause more of an observation's variance than the noise does. A nonlinear model is sampled unless method="linear". ` +
				"For each input's fraction, see sensitivity. Fields: verdict, margin, se, method, signal, noise, by_output, weakest, failed, notes.",
			Example: growthExample + "sobol(p)",
		}, func(c *value.Call) (*posed.SobolResult, error) {
			return posed.Sobol(c.Context, unpackNoisyProblem(c), parseVerdictOptions(c))
		}),
		value.Declare(value.Entry{
			Signature: "entropy(p, method=, seed=)",
			Doc: `Whether the signal's entropy exceeds the noise's. A nonlinear model is sampled unless method="linear". ` +
				"Fields: verdict, margin, se, method, degenerate, failed, notes. Given a distribution, it returns that distribution's entropy in nats.",
			Example: growthExample + "entropy(p)\nentropy(normal(0, sd=2))",
		}, computeEntropy),
		value.Declare(value.Entry{
			Signature: "kl(p, other=, c=4, seed=)",
			Doc: "The linear model nearest the problem's in Kullback-Leibler divergence, how far it is, and its Fisher verdict. " +
				"Fields: verdict, margin, divergence, se (of the divergence), H, offset. Given two distributions, it returns the divergence of the first from the other, in nats.",
			Example: growthExample + "kl(p)\nkl(normal(0, sd=1), normal(1, sd=2))",
		}, computeKL),
		value.Declare(value.Entry{
			Signature: "identifiable(p, method=, seed=)",
			Doc: "Whether the design determines the inputs' mean and covariance, and the noise if that is unknown. blind has a row for each change " +
				"of the mean that no observation sees, and se and sd_se the standard errors to expect. alternatives lists other distributions that give the same " +
				"observations, such as reflections and permutations; unique is true if none was found. Fields: verdict, rank, mean, covariance, noise, blind, se, sd_se, unique, alternatives.",
			Example: "model sum(a, b) = a + 2 * b\nidentifiable(problem(sum, normal([0, 0], sd=1), noise=1))",
		}, wrapStructuralCheck(posed.Identifiable)),
		value.Declare(value.Entry{
			Signature: "hadamard(p, method=, seed=)",
			Doc: "Whether small errors in the observations stay small in the estimate. cond is the condition number of the scaled Jacobian, and inflation the worst " +
				"factor on a standard error compared with seeing the inputs themselves; neither may exceed 30. The inflation is sampled from the true model where " +
				"the linearisation cannot be trusted. Fields: verdict, method, cond, inflation.",
			Example: lineExample + "hadamard(p)",
		}, wrapStructuralCheck(posed.Hadamard)),
		value.Declare(value.Entry{
			Signature: `linearize(p, method="taylor", at=, c=4, seed=)`,
			Doc: `A linear model offset + H x for each row of the problem. "taylor" is the tangent at the mean or at the point at, "mse" has the least squared error, ` +
				`and "kl" has the outputs' own covariance; each is a problem itself. "best" and "constrained" show how near a well-posed linear model lies, ` +
				"and checks and solvers reject them. x and at are the Gaussians behind the inputs, such as log ka. Fields: H and offset (the first row's), " +
				"error (as a fraction of the variance), at, margin.",
			Example: growthExample + `linearize(p, method="mse")`,
		}, func(c *value.Call) (*linearize.Result, error) {
			return linearize.Fit(c.Context, unpackNoisyProblem(c), linearize.Options{
				Settings: c.FixedSeedSettings(), At: c.FiniteVector("at"), C: parseFisherConstant(c),
				Method: linearize.Method(c.Choice("method", "taylor", "mse", "kl", "best", "constrained")),
			})
		}),
		value.Declare(value.Entry{
			Signature: `simulate_recovery(p, replicates=200, method="ml", seed=)`,
			Doc: "Simulates the study of p that many times and inverts each, to confirm what check promises. method is as for invert. parameters has the columns name, value, " +
				"bias, rmse, coverage (of the 95% intervals), at_boundary (a fraction) and expected_se; failed counts the fits that did not converge, which are left out. " +
				"Fields: parameters, estimates, failed, replicates, method.",
			Example: "model g(x; d) = d * x\nsimulate_recovery(problem(g, normal(2, sd=1), noise=0.5, data=table(d=linspace(1, 2, 30))), replicates=50)",
		}, func(c *value.Call) (*recovery.Result, error) {
			return recovery.Simulate(c.Context, c.Problem("p"), recovery.Options{
				Settings: c.FixedSeedSettings(), Replicates: c.Integer("replicates", 2), Method: invert.Method(c.Choice("method", "ml", "laplace", "ecme", "sem", "saem", "bayes")),
			})
		}),
		value.Declare(value.Entry{
			Signature: "design(p, candidates, n, seed=, within=false)",
			Doc: "The n rows of the table candidates, repeats allowed, that determine every parameter best (D-optimal, on the model's linearisation). " +
				"If candidates has the problem's group column, n groups are chosen. With within=true the n rows form one group, such as the sampling times of " +
				"each subject. Its field gain, which is printed below it, compares it with the problem's own design.",
			Example: lineExample + "design(p, table(d=linspace(-2, 2, 9)), 4)",
		}, func(c *value.Call) (*table.Table, error) {
			choose := posed.Design
			if c.Bool("within") {
				choose = posed.DesignWithinGroup
			}
			plan, err := choose(c.Context, unpackNoisyProblem(c), c.Table("candidates"), c.Count("n"), c.FixedSeedSettings())
			if err != nil {
				return nil, err
			}
			return plan.Rows, nil
		}),
	}
}

func parseVerdictOptions(c *value.Call) posed.Options {
	return posed.Options{Settings: c.FixedSeedSettings(), Method: c.Choice("method", posed.Linear, posed.Exact)}
}

func parseFisherConstant(c *value.Call) float64 {
	c.Check("c", information.CheckC(c.Number("c")))
	return c.Number("c")
}

func parseFisherOptions(c *value.Call) posed.Options {
	options := parseVerdictOptions(c)
	options.C = parseFisherConstant(c)
	return options
}

func wrapStructuralCheck[T any](check func(context.Context, *problem.Problem, posed.Options) (T, error)) func(*value.Call) (T, error) {
	return func(c *value.Call) (T, error) {
		return check(c.Context, unpackNoisyProblem(c), parseVerdictOptions(c))
	}
}

func computeEntropy(c *value.Call) (any, error) {
	distribution, ok := c.Any("p").(*dist.Law)
	if !ok {
		return posed.Entropy(c.Context, parseProblemArgument(c), parseVerdictOptions(c))
	}
	if c.Has("method") {
		c.Reject("method", "method goes with a problem, not with a distribution")
	}
	return distribution.Entropy(), nil
}

func computeKL(c *value.Call) (any, error) {
	distribution, ok := c.Any("p").(*dist.Law)
	if ok != c.Has("other") {
		c.Reject("p", "give one problem, or two distributions")
	}
	if ok {
		return dist.KL(distribution, c.Distribution("other"))
	}
	return posed.KL(c.Context, parseProblemArgument(c), posed.Options{Settings: c.FixedSeedSettings(), C: parseFisherConstant(c)})
}

func parseProblemArgument(c *value.Call) *problem.Problem {
	value.As[problem.Source](c, "p", "a problem or a distribution")
	return unpackNoisyProblem(c)
}
