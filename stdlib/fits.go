package stdlib

import (
	"github.com/wellposed/wellposed/stdlib/invert"
	"github.com/wellposed/wellposed/stdlib/problem"
	"github.com/wellposed/wellposed/stdlib/table"
	"github.com/wellposed/wellposed/stdlib/value"
)

// fitBuiltins declares what takes a result of invert.
func fitBuiltins() []*value.Builtin {
	const setup = "model g(a, b; d) = a + b * d\n" +
		"t = table(id=[1, 1, 2, 2, 3, 3, 4, 4], d=[0, 1, 0, 1, 0, 1, 0, 1], y=[0.3, 1.9, 1.1, 1.6, 2.8, 4.5, -1, 2])\n" +
		`r = invert(problem(g, normal([0, 1], sd=[1, 1]), noise=0.3, data=t, group="id"))` + "\n"
	return []*value.Builtin{
		value.Declare(value.Entry{
			Signature: "compare_fits(r0, r1)",
			Doc: "The likelihood-ratio test between two results of invert on the same observations, of which the one with fewer " +
				"parameters is a special case of the other. It allows for a variance or a noise component that the smaller fit holds " +
				"at 0. Fields: statistic dof p_value boundary_count aic bic.",
			Example: setup + `compare_fits(invert(problem(g, joint(a=normal(0, sd=1), b=unknown(1)), noise=0.3, data=t, group="id")), r)`,
		}, func(c *value.Call) (*invert.Comparison, error) {
			return invert.Compare(unpackFit(c, "r0"), unpackFit(c, "r1"))
		}),
		value.Declare(value.Entry{
			Signature: "profile_likelihood(r, parameters=, level=0.95)",
			Doc: "Confidence intervals for a result of invert from the profile of its likelihood, which suit skewed parameters and " +
				"variances near 0. parameters names some rows of r.parameters. Fields: parameters (name, value, se, low, high), " +
				"points (name, value, deviance), level and converged.",
			Example: setup + `profile_likelihood(r, parameters="sd b")`,
		}, func(c *value.Call) (*invert.ProfileResult, error) {
			options := invert.ProfileOptions{Settings: c.FixedSeedSettings(), Names: c.Texts("parameters"), Level: c.Positive("level")}
			return unpackFit(c, "r").ProfileLikelihood(c.Context, options)
		}),
	}
}

func unpackFit(c *value.Call, name string) *invert.Result {
	return value.As[*invert.Result](c, name, "a result of invert")
}

// unpackProblemOrFit unpacks a problem, or the fitted problem of a result of invert.
func unpackProblemOrFit(c *value.Call, name string) *problem.Problem {
	r, isFit := c.Any(name).(*invert.Result)
	if !isFit {
		return c.Problem(name)
	}
	p, err := r.GetExactProblem(c.Context)
	c.Check(name, err)
	return p
}

// predictFromFit is predict for a result of invert.
func predictFromFit(c *value.Call, r *invert.Result) (any, error) {
	at, isTable := c.Any("at").(*table.Table)
	if covariates := r.ModelSignature().Covariates; !isTable {
		var columns []table.Column
		for j, values := range unpackPoints(c, covariates) {
			columns = append(columns, table.Column{Name: covariates[j], Numbers: values})
		}
		var err error
		at, err = table.New(columns...)
		c.Check("at", err)
	} else if at.Len() == 0 && len(covariates) > 0 {
		c.Reject("at", "at has no rows")
	}
	outputs, err := r.Predict(c.Context, at, c.Table("given"), c.FixedSeedSettings())
	switch {
	case err != nil:
		return nil, err
	case len(outputs) == 1:
		return outputs[0], nil
	}
	return invert.JoinPredictions(outputs), nil
}
