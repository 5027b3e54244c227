package stdlib

import (
	"math"
	"slices"
	"strings"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/gaussian"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/problem"
	"github.com/wellposed/wellposed/stdlib/report"
	"github.com/wellposed/wellposed/stdlib/table"
	"github.com/wellposed/wellposed/stdlib/value"
)

func gaussianBuiltins() []*value.Builtin {
	const exampleSetup = "X = normal([0, 0, 0], cov=[[4, 2, 0.5], [2, 3, 1.5], [0.5, 1.5, 2]])\n"
	return []*value.Builtin{
		value.Declare(value.Entry{
			Signature: "marginal(law, which)",
			Doc:       "The joint distribution of some of a distribution's variables, given by index or by name, in that order.",
			Example:   exampleSetup + "marginal(X, [0, 2])",
			Pure:      true,
		}, func(c *value.Call) (*dist.Law, error) {
			marginal, err := gaussian.Marginal(c.NewPool(), c.Distribution("law"), unpackVariableIndices(c, "which"))
			c.Check("which", err)
			return marginal, nil
		}),
		value.Declare(value.Entry{
			Signature: "conditional(law, given, values)",
			Doc: "The distribution of the other variables, once those given, by index or by name, have the values. It is exact for " +
				"a normal distribution, and for any marginals joined by corr.",
			Example: exampleSetup + "conditional(X, [1, 2], [1, 2])",
			Pure:    true,
		}, func(c *value.Call) (*dist.Law, error) {
			return gaussian.Conditional(c.NewPool(), c.Distribution("law"), unpackVariableIndices(c, "given"), c.FiniteVector("values"))
		}),
		value.Declare(value.Entry{
			Signature: "partialcor(x)",
			Doc: "The matrix of correlations that are left between each pair of variables once the linear effect of the " +
				"others is removed. x is a distribution, a square covariance matrix, or a table or taller matrix of observations, which " +
				"may have missing values.",
			Example: exampleSetup + "partialcor(X)",
		}, computePartialCorrelations),
		value.Declare(value.Entry{
			Signature: "predictive(prior, noise, data=)",
			Doc: "The distribution of the next observation of a quantity that has a normal prior. noise is the observations' sd, or " +
				"normal(0, cov=S). data holds the observations so far: a vector, or for several variables a matrix or table.",
			Example: "predictive(normal(1, sd=2), noise=1, data=[1, 2, 4])",
		}, newPredictiveDistribution),
		value.Declare(value.Entry{
			Signature: "em(table)",
			Doc: "The maximum-likelihood normal distribution of the columns of a table or matrix, whose values may be missing in any " +
				"pattern. Fields: mean, sd, cov, law, filled (the table with each missing value at its conditional mean), loglik, " +
				"iterations, converged.",
			Example: "na = 0 / 0\nem(table(a=[1, 2, 3, 4, 5, na], b=[2, 1, 5, 4, na, 0]))",
		}, func(c *value.Call) (*gaussian.Estimate, error) { return estimateByEM(c, "table") }),
	}
}

// unpackVariableIndices unpacks the argument name, which selects variables of the argument law by index or by name.
// The name of a vector selects all its elements.
func unpackVariableIndices(c *value.Call, name string) (indices []int) {
	labels := c.Distribution("law").Labels()
	if names, ok := value.Texts(c.Any(name)); ok {
		for _, requested := range names {
			before := len(indices)
			for j, label := range labels {
				if label == requested || strings.HasPrefix(label, requested+"[") {
					indices = append(indices, j)
				}
			}
			if len(indices) == before {
				c.Reject(name, "the distribution has no variable %q%s", requested, report.SuggestOrList(requested, labels))
			}
		}
		return indices
	}
	if a, ok := value.ArrayOf(c.Any(name)); !ok || a.IsBoolean {
		c.RejectKind(name, "indices or names")
	}
	for _, index := range c.FiniteVector(name) {
		if index != math.Trunc(index) || index < 0 || index >= float64(len(labels)) {
			c.Reject(name, "index %s is out of range: it must be a whole number from 0 to %d", report.FormatDigits(index, -1), len(labels)-1)
		}
		indices = append(indices, int(index))
	}
	return indices
}

// unpackIncompleteColumns unpacks a vector, a matrix or a table in which NaN is a missing value. Only a table's columns have names.
func unpackIncompleteColumns(c *value.Call, name string) (columns model.Block, names []string) {
	switch v := c.Any(name).(type) {
	case *table.Table:
		columns, err := problem.ReadObservations(v, v.Names())
		c.Check(name, err)
		return columns, v.Names()
	case *mat.Dense:
		if v.IsEmpty() {
			c.Reject(name, "%s is empty", name)
		}
		return model.BlockFromMatrix(v), nil
	case float64, []float64:
		return model.Block{c.Vector(name)}, nil
	}
	c.RejectKind(name, "a table, a matrix or a vector")
	return nil, nil
}

func estimateByEM(c *value.Call, name string) (*gaussian.Estimate, error) {
	columns, names := unpackIncompleteColumns(c, name)
	return gaussian.EM(c.Context, columns, gaussian.Options{Settings: c.FixedSeedSettings(), Names: names})
}

func computePartialCorrelations(c *value.Call) (*mat.Dense, error) {
	switch x := c.Any("x").(type) {
	case *dist.Law:
		c.Check("x", num.CheckSize(x.Dim(), x.Dim()))
		return gaussian.PartialCorrelations(c.NewPool(), x.Cov())
	case *mat.Dense:
		if rows, cols := x.Dims(); rows == cols {
			return gaussian.PartialCorrelations(c.NewPool(), c.Matrix("x"))
		}
	case *table.Table:
	default:
		c.RejectKind("x", "a distribution, a table or a matrix")
	}
	estimate, err := estimateByEM(c, "x")
	if err != nil {
		return nil, err
	}
	if !estimate.Converged {
		c.Reject("x", "x has so many missing values that the EM estimate of its covariance did not converge")
	}
	return gaussian.PartialCorrelations(c.NewPool(), estimate.Cov)
}

func newPredictiveDistribution(c *value.Call) (*dist.Law, error) {
	prior := c.Distribution("prior")
	noise, isDistribution := c.Any("noise").(*dist.Law)
	if !isDistribution {
		var marginals []dist.Marginal
		for _, sd := range c.FiniteVector("noise") {
			marginal, err := dist.Normal(0, sd)
			c.Check("noise", err)
			marginals = append(marginals, marginal)
		}
		noise = dist.Independent(dist.Diagonal, marginals...)
	}
	if noise.Dim() == 1 {
		noise = dist.Independent(dist.Scale, slices.Repeat(noise.Marginals(), prior.Dim())...)
	}
	var data model.Block
	if t, ok := c.Any("data").(*table.Table); ok && prior.Names() != nil {
		data = unpackColumnsWithMissing(c, "data", t, prior.Names())
	} else if point, ok := c.Any("data").([]float64); ok && prior.Dim() > 1 {
		data = model.BroadcastPoint(point)
	} else if c.Has("data") {
		data, _ = unpackIncompleteColumns(c, "data")
	}
	return gaussian.Predictive(c.NewPool(), prior, noise, data)
}
