package stdlib

import (
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/report"
	"github.com/wellposed/wellposed/stdlib/table"
	"github.com/wellposed/wellposed/stdlib/value"
)

func distributionBuiltins() []*value.Builtin {
	return []*value.Builtin{
		value.Declare(value.Entry{
			Signature: "joint(name=law..., corr=)",
			Doc: "The joint distribution of named inputs, which are matched to a model's by name. A number fixes an input, and " +
				"unknown(start) is one without variability, to be estimated. corr is the correlation matrix of a Gaussian " +
				"copula, in the order written; it may leave out the inputs that do not vary.",
			Example: "joint(Ks=normal(30, sd=3), Zv=uniform(49, 51), corr=[[1, 0.3], [0.3, 1]])",
			Pure:    true,
		}, newJointDistribution),
		value.Declare(value.Entry{
			Signature: "sample(law, n=1, seed=)",
			Doc: "n independent draws: a vector for a univariate distribution, else a matrix with a row for each draw and the " +
				"variables in the distribution's order. Without n it is one draw: a number, or a vector.",
			Example: "mean(sample(uniform(0, 1), 1000))",
		}, sampleDistribution),
		value.Declare(value.Entry{
			Signature: "logpdf(law, x)",
			Doc: "The log density, which is -inf outside the support. A univariate distribution is evaluated elementwise. " +
				"For a multivariate one, x is one point, or a matrix or table with a row for each point. In a model, x and the distribution's " +
				"parameters may depend on the inputs.",
			Example: "logpdf(normal(0, sd=1), [0, 1])",
			Pure:    true,
		}, evaluateLogPDF),
		value.Declare(value.Entry{
			Signature: "cdf(law, x)",
			Doc: "The probability of a value up to x. It takes x as logpdf does; several variables must be independent, " +
				"and the result is then the probability that none exceeds its value.",
			Example: "cdf(normal(0, sd=1), 1.96)",
			Pure:    true,
		}, func(c *value.Call) (any, error) {
			m, err := c.Distribution("law").Distribution()
			c.Check("law", err)
			return evaluateAtPoints(c, m)
		}),
	}
}

func newJointDistribution(c *value.Call) (*dist.Law, error) {
	args := c.VariadicArgs()
	distributions := make([]*dist.Law, len(args.Values))
	for i, v := range args.Values {
		name := args.Names[i]
		fixed, isArray := value.ArrayOf(v)
		distribution, isDistribution := v.(*dist.Law)
		switch {
		case slices.Contains(args.Names[:i], name):
			return nil, c.VariadicErrorf(i, "%s is given twice", name)
		case isDistribution:
			distributions[i] = distribution
		case value.IsSymbolic(v):
			return nil, c.VariadicErrorf(i, "%s %w", name, value.ErrSymbolic)
		case !isArray || fixed.Rank == 2 || fixed.Len() == 0:
			return nil, c.VariadicErrorf(i, "%s must be a distribution, a number or unknown(start), not %s", name, value.Kind(v))
		case slices.ContainsFunc(fixed.Numbers, func(x float64) bool { return !num.IsFinite(x) }):
			return nil, c.VariadicErrorf(i, "%s is %s; it must be finite", name, report.FormatNumbers(fixed.Numbers))
		default:
			distributions[i] = dist.Fixed(fixed.Numbers)
		}
	}
	if !c.Has("corr") {
		return dist.Joint(c.NewPool(), args.Names, distributions, nil)
	}
	distribution, err := dist.Joint(c.NewPool(), args.Names, distributions, c.Matrix("corr"))
	c.Check("corr", err)
	return distribution, nil
}

func sampleDistribution(c *value.Call) (any, error) {
	distribution := c.Distribution("law")
	points, err := distribution.Sample(c.Context, c.Count("n"), c.Settings())
	switch {
	case err != nil:
		return nil, err
	case distribution.Dim() == 1 && !c.Has("n"):
		return points.At(0, 0), nil
	case distribution.Dim() == 1 || !c.Has("n"):
		return points.RawMatrix().Data, nil
	}
	return points, nil
}

func evaluateLogPDF(c *value.Call) (any, error) {
	if counts, isDiscrete := c.Any("law").(*countDistribution); isDiscrete {
		return counts.evaluateLogPDF(c)
	}
	distribution, symbolic := c.Any("law").(*value.SymbolicDistribution)
	if x, _ := value.ArrayOf(c.Any("x")); !symbolic && x.Trace != nil {
		distribution = value.TraceNormal(x.Trace, c.Distribution("law"))
	}
	if distribution == nil {
		return evaluateAtPoints(c, c.Distribution("law").LogDensity())
	}
	x, result := unpackEvaluationPoints(c, model.NumberedNames("x", len(distribution.Parameters)))
	for point := range slices.Chunk(x.ToNodes(distribution.Trace), len(distribution.Parameters)) {
		result.Nodes = append(result.Nodes, distribution.LogPDF(point))
	}
	result.Trace = distribution.Trace
	return result.Value(), distribution.Trace.Err()
}

// evaluateAtPoints evaluates m, a density or CDF, at each point of the argument x, which may be symbolic.
func evaluateAtPoints(c *value.Call, m model.Model) (any, error) {
	x, result := unpackEvaluationPoints(c, m.Signature().Inputs)
	p := len(m.Signature().Inputs)
	for point := range slices.Chunk(x.Nodes, p) {
		result.Nodes = append(result.Nodes, x.Trace.Call(m, point, nil)...)
	}
	if x.Trace != nil {
		return result.Value(), x.Trace.Err()
	}
	if x.Len() == 0 {
		return []float64{}, nil
	}
	values, err := model.EvaluateRows(c.NewPool(), m, mat.NewDense(result.Len(), p, x.Numbers), nil)
	if err != nil {
		return nil, err
	}
	result.Numbers = values.RawMatrix().Data
	return result.Value(), nil
}

// unpackEvaluationPoints unpacks the argument x for a distribution with the named variables. result has the shape of
// the output, and no values.
func unpackEvaluationPoints(c *value.Call, names []string) (x, result value.Array) {
	if t, isTable := c.Any("x").(*table.Table); isTable {
		x = value.Array{Size: value.Size{Rank: min(len(names), 2), Rows: t.Len(), Cols: len(names)}, Numbers: make([]float64, t.Len()*len(names))}
		vec.Interleave(x.Numbers, unpackColumnsWithMissing(c, "x", t, names), t.Len())
	} else {
		x = c.Array("x")
	}
	switch result.Trace = x.Trace; {
	case len(names) == 1:
		result.Size = x.Size
	case x.Rank == 1 && x.Rows == len(names):
		result.Size = value.Size{Rows: 1, Cols: 1}
	case x.Rank == 2 && x.Cols == len(names):
		result.Size = value.VectorOf(x.Rows)
	default:
		c.Reject("x", "the distribution has %d variables, so x must be a vector of %[1]d or a matrix with %[1]d columns, not %s", len(names), value.Kind(c.Any("x")))
	}
	return x, result
}
