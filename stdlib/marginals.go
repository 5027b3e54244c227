package stdlib

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/report"
	"github.com/wellposed/wellposed/stdlib/tape"
	"github.com/wellposed/wellposed/stdlib/value"
)

func marginalBuiltins() []*value.Builtin {
	return []*value.Builtin{
		declareDistribution(value.Entry{
			Signature: "normal(mean, sd=, var=, cov=)",
			Doc: "The normal distribution, with one of sd, var and cov. The mean may be a vector. One sd for all its variables is " +
				`the family "scale", a vector of them "diagonal", and cov "full".`,
			Example: "normal([30, 50], sd=[3, 0.5])",
		}, newNormalDistribution),
		declareDistribution(value.Entry{
			Signature: "lognormal(meanlog=, sdlog=, mean=, sd=)",
			Doc: "The distribution whose logarithm is normal. Name either meanlog and sdlog, which belong to the logarithm, or mean " +
				"and sd, which belong to the variable itself.",
			Example: "quantile(lognormal(mean=30, sd=7.5), 0.5)",
		}, newLognormalDistribution),
		declareFamily(value.Entry{
			Signature: "uniform(lo, hi)",
			Doc:       "The uniform distribution from lo to hi. Vectors give independent variables, as for every distribution.",
			Example:   "uniform([0, 10], [1, 20])",
		}, newTwoParameterFamily(dist.Uniform, tape.UniformDensity)),
		declareFamily(value.Entry{
			Signature: "triangular(lo, mode, hi)",
			Doc:       "The distribution whose density increases linearly from lo to mode, and decreases linearly to hi.",
			Example:   "mean(triangular(49, 50, 52))",
		}, newThreeParameterFamily(dist.Triangular, nil)),
		declareFamily(value.Entry{
			Signature: "gumbel(loc, scale)",
			Doc:       "The Gumbel distribution of maxima, whose CDF is exp(-exp(-(x - loc) / scale)).",
			Example:   "quantile(gumbel(1013, 558), 0.99)",
		}, newTwoParameterFamily(dist.Gumbel, tape.GumbelDensity)),
		declareFamily(value.Entry{
			Signature: "weibull(shape, scale)",
			Doc:       "The Weibull distribution, whose CDF is 1 - exp(-(x / scale)^shape).",
			Example:   "mean(weibull(1.5, 2))",
		}, newTwoParameterFamily(dist.Weibull, tape.WeibullDensity)),
		declareDistribution(value.Entry{
			Signature: "gamma(shape, rate=, scale=)",
			Doc:       "The gamma distribution. Name either rate or scale, which is 1 / rate.",
			Example:   "mean(gamma(3, rate=2))",
		}, newGammaDistribution),
		declareDistribution(value.Entry{
			Signature: "exponential(rate=, scale=)",
			Doc:       "The exponential distribution, with either a rate or a scale, which is its mean and 1 / rate. An unnamed parameter is the rate.",
			Example:   "mean(exponential(rate=4))",
		}, newExponentialDistribution),
		declareFamily(value.Entry{
			Signature: "loguniform(lo, hi)",
			Doc:       "The distribution from lo to hi, both positive, whose logarithm is uniform.",
			Example:   "quantile(loguniform(0.01, 100), 0.75)",
		}, newTwoParameterFamily(dist.Loguniform, tape.LoguniformDensity)),
		declareDistribution(value.Entry{
			Signature: "beta(a, b, lo=0, hi=1)",
			Doc:       "The beta distribution from lo to hi, whose mean lies a / (a + b) of the way between them.",
			Example:   "sd(beta(2, 5))\nmean(beta(2, 2, lo=10, hi=30))",
		}, newBetaDistribution),
		declareFamily(value.Entry{
			Signature: "student(dof, loc=0, scale=1)",
			Doc:       "Student's t distribution with dof degrees of freedom, scaled and then shifted. Its variance is finite only if dof is above 2.",
			Example:   "quantile(student(15), 0.975)",
		}, newThreeParameterFamily(dist.Student, tape.StudentDensity)),
		value.Declare(value.Entry{
			Signature: "truncate(law, lo=, hi=)",
			Doc:       "The distribution conditioned on lying between lo and hi, of which one may be omitted. It is accurate however far into a tail.",
			Example:   "mean(truncate(normal(30, sd=8), lo=15))",
			Pure:      true,
		}, truncateDistribution),
		value.Declare(value.Entry{
			Signature: "mixture(weights, laws)",
			Doc:       "The mixture of a list of univariate distributions, with probabilities proportional to the weights.",
			Example:   "sd(mixture([0.3, 0.7], [normal(-2, sd=1), normal(2, sd=1)]))",
			Pure:      true,
		}, newMixtureDistribution),
		declareDistribution(value.Entry{
			Signature: "unknown(start, lo=, hi=, by=)",
			Doc: "An input without variability, or a noise parameter, that is to be estimated from the given start. lo and hi bound " +
				"the estimate of an input. by names a column, for each of whose values a noise parameter has its own estimate.",
			Example: "joint(a=normal(0, sd=1), b=unknown(2), fraction=unknown(0.5, lo=0, hi=1))",
		}, newUnknown),
		value.Declare(value.Entry{
			Signature: "nested(law, by=)",
			Doc: "An input that is drawn anew for each value of the column by within a group, such as wafers in lots or the occasions " +
				"of one subject. law is normal or lognormal. invert estimates its sd and holds its mean.",
			Example: `joint(lot=normal(2000, sd=10), wafer=nested(normal(0, sd=5), by="Wafer"))`,
			Pure:    true,
		}, func(c *value.Call) (*dist.Law, error) {
			if !c.Has("by") {
				return nil, errors.New("by is missing; expected the name of the column that labels the levels within a group")
			}
			return c.Distribution("law").Nest(c.Text("by"))
		}),
	}
}

func newUnknown(c *value.Call) (any, error) {
	point := dist.Point{Unknown: true, By: c.Text("by")}
	if point.IsBounded = c.Has("lo") || c.Has("hi"); point.IsBounded {
		point.Lo, point.Hi = math.Inf(-1), math.Inf(1)
	}
	if c.Has("lo") {
		point.Lo = c.Number("lo")
	}
	if c.Has("hi") {
		point.Hi = c.Number("hi")
	}
	return distributionFamily{build: func(start []float64) (dist.Marginal, error) {
		if point.Value = start[0]; point.IsBounded && !(point.Lo < point.Value && point.Value < point.Hi) {
			return nil, fmt.Errorf("start is %v; it must lie strictly between lo and hi, %v and %v", point.Value, report.FormatNumber(point.Lo), report.FormatNumber(point.Hi))
		}
		return point, nil
	}}.newDistribution(c, "start")
}

// requireExactlyOne returns the one argument among names that was given, and rejects the call if there are none or several.
func requireExactlyOne(c *value.Call, names ...string) string {
	given := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !c.Has(name) })
	if len(given) == 0 {
		c.Reject(names[0], "give %s", report.JoinWords(names, "or"))
	}
	if len(given) > 1 {
		c.Reject(given[1], "give just one of %s", report.JoinWords(given, "and"))
	}
	return given[0]
}

func newNormalDistribution(c *value.Call) (any, error) {
	scaleName := requireExactlyOne(c, "sd", "var", "cov")
	if _, isMatrix := c.Any(scaleName).(*mat.Dense); isMatrix && scaleName != "cov" {
		c.Reject(scaleName, "%s must be a number or a vector; name a covariance matrix with cov=", scaleName)
	}
	switch scaleName {
	case "sd":
		return newTwoParameterFamily(dist.Normal, tape.NormalDensity).newDistribution(c, "mean", "sd")
	case "var":
		return newTwoParameterFamily(dist.NormalWithVariance, tape.NormalWithVarianceDensity).newDistribution(c, "mean", "var")
	}
	if distribution, ok := recordMultivariateNormal(c); ok {
		return distribution, nil
	}
	mean, cov := c.FiniteVector("mean"), c.Matrix("cov")
	if len(mean) == 1 {
		mean = slices.Repeat(mean, cov.RawMatrix().Rows)
	}
	distribution, err := dist.Gaussian(c.NewPool(), mean, cov)
	c.Check("cov", err)
	return distribution, nil
}

func newLognormalDistribution(c *value.Call) (any, error) {
	hasOnly := func(a, b, notC, notD string) bool { return c.ByName(a) && c.ByName(b) && !c.Has(notC) && !c.Has(notD) }
	switch {
	case hasOnly("meanlog", "sdlog", "mean", "sd"):
		return newTwoParameterFamily(dist.Lognormal, tape.LognormalDensity).newDistribution(c, "meanlog", "sdlog")
	case hasOnly("mean", "sd", "meanlog", "sdlog"):
		return newTwoParameterFamily(dist.LognormalWithMoments, tape.LognormalWithMomentsDensity).newDistribution(c, "mean", "sd")
	}
	return nil, errors.New("name the parameters: meanlog= and sdlog= for those of the logarithm, or mean= and sd= for those of the variable")
}

func newGammaDistribution(c *value.Call) (any, error) {
	if !c.ByName("rate") && !c.ByName("scale") {
		return nil, errors.New("name the second parameter, rate= or scale=, because both conventions are common")
	}
	if requireExactlyOne(c, "rate", "scale") == "rate" {
		return newTwoParameterFamily(dist.Gamma, tape.GammaDensity).newDistribution(c, "shape", "rate")
	}
	return newTwoParameterFamily(dist.GammaWithScale, tape.GammaWithScaleDensity).newDistribution(c, "shape", "scale")
}

func newExponentialDistribution(c *value.Call) (any, error) {
	name, build, density := requireExactlyOne(c, "rate", "scale"), dist.Exponential, tape.ExponentialDensity
	if name == "scale" {
		build, density = dist.ExponentialWithScale, tape.ExponentialWithScaleDensity
	}
	return distributionFamily{func(v []float64) (dist.Marginal, error) { return build(v[0]) }, density}.newDistribution(c, name)
}

func newBetaDistribution(c *value.Call) (any, error) {
	if !c.Has("lo") && !c.Has("hi") {
		return newTwoParameterFamily(dist.Beta, tape.BetaDensity).newDistribution(c, "a", "b")
	}
	build := func(v []float64) (dist.Marginal, error) { return dist.BetaBetween(v[0], v[1], v[2], v[3]) }
	return distributionFamily{build, tape.BetaBetweenDensity}.newDistribution(c, "a", "b", "lo", "hi")
}

func truncateDistribution(c *value.Call) (*dist.Law, error) {
	distribution, lo, hi := c.Distribution("law"), []float64{math.Inf(-1)}, []float64{math.Inf(1)}
	if !c.Has("lo") && !c.Has("hi") {
		return nil, errors.New("give lo, hi or both")
	}
	if c.Has("lo") {
		lo = c.Vector("lo")
	}
	if c.Has("hi") {
		hi = c.Vector("hi")
	}
	return distribution.Truncated(lo, hi)
}

func newMixtureDistribution(c *value.Call) (*dist.Law, error) {
	var components []dist.Marginal
	for i, item := range value.As[value.List](c, "laws", "a list of distributions") {
		distribution, ok := item.(*dist.Law)
		if value.IsSymbolic(item) {
			c.Reject("laws", "the distribution at index %d %w", i, value.ErrSymbolic)
		}
		if !ok {
			c.Reject("laws", "laws holds %s at index %d; expected a distribution", value.Kind(item), i)
		}
		if distribution.Dim() != 1 {
			c.Reject("laws", "the distribution at index %d has %d variables; expected one", i, distribution.Dim())
		}
		components = append(components, distribution.Marginals()[0])
	}
	mixed, err := dist.Mixture(c.FiniteVector("weights"), components)
	return dist.Of(mixed), err
}
