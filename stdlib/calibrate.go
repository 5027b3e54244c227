package stdlib

import (
	"slices"

	"github.com/wellposed/wellposed/stdlib/calibrate"
	"github.com/wellposed/wellposed/stdlib/problem"
	"github.com/wellposed/wellposed/stdlib/value"
)

func calibrateBuiltins() []*value.Builtin {
	return []*value.Builtin{
		value.Declare(value.Entry{
			Signature: `calibrate(g, data, prior=, start=, y=, noise=, discrepancy=, lambda=, method="bayes", lo=, hi=, chains=, draws=, warmup=, failed="stop", seed=, group=, output_column=, censored_below=, censored_above=)`,
			Doc: "Estimates the fixed parameters of a simulator g from observations, allowing if asked for a discrepancy between " +
				"them. Give a prior, or a start for a flat one. y names the columns of observations, and noise is estimated if left " +
				"out. discrepancy is a kernel such as matern(2.5), and lambda is the noise's variance over the discrepancy's; it " +
				`and the kernel's length are estimated if left out. method is "bayes", "ml" (maximum likelihood, without a discrepancy), "koh" (Kennedy and O'Hagan's penalized ` +
				`estimate) or "l2" (minimum L2 distance to the kriged observations). A posterior that reaches values at which g fails is an ` +
				`error, unless failed="drop". noise, output_column and the censoring limits are as for problem, and group separates the series of ` +
				`correlated_noise. Fields: coef, se, coef_ci, cov, noise, noise_parameters, loglik, lambda, length, ` +
				`amplitude, residuals, converged, and for "bayes" those of mcmc. predict gives bands from the result.`,
			Example: "model spring(k; load) = load / k\n" +
				"data = table(load=[1, 2, 3, 4], y=[0.52, 0.98, 1.55, 1.96])\n" +
				"calibrate(spring, data, prior=joint(k=lognormal(mean=3, sd=2)), noise=0.05)",
		}, calibrateModel),
	}
}

func calibrateModel(c *value.Call) (*calibrate.Result, error) {
	chains, data := chainArgs(c), c.Table("data")
	options := calibrate.Options{
		Method: calibrate.Method(c.Choice("method", "bayes", "ml", "koh", "l2")),
		Prior:  c.Distribution("prior"), Start: c.FiniteVector("start"), Lo: c.Vector("lo"), Hi: c.Vector("hi"),
		ObservationColumns: c.Texts("y"), Noise: noiseArg(c, "noise"),
		Discrepancy: kernelArg(c, "discrepancy"), Lambda: lambdaArg(c),
		Chains: chains.Chains, Draws: chains.Draws, Warmup: chains.Warmup,
		DropFailed: shouldDropFailed(c),
		Group:      c.Text("group"), OutputColumn: c.Text("output_column"),
		CensoredBelow: unpackLimits(c, "censored_below"), CensoredAbove: unpackLimits(c, "censored_above"),
	}
	if options.Settings = c.FixedSeedSettings(); options.Method == calibrate.Bayes {
		options.Settings = c.Settings()
	}
	typical := options.Start
	if typical == nil && options.Prior == nil {
		c.Reject("prior", "give the parameters a prior=, or a start= for a flat prior")
	} else if typical == nil {
		typical = value.ComputeMedians(options.Prior)
	}
	auxiliary := problem.Spec{Noise: options.Noise, Group: options.Group, OutputColumn: options.OutputColumn, CensoredBelow: options.CensoredBelow, CensoredAbove: options.CensoredAbove}
	g := c.Model("g", value.UseWith(typical, data, slices.Concat(options.ObservationColumns, auxiliary.ListAuxiliaryColumns())...))
	return calibrate.Calibrate(c.Context, g, data, options)
}
