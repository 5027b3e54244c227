package stdlib

import (
	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/problem"
	"github.com/wellposed/wellposed/stdlib/value"
)

func problemBuiltins() []*value.Builtin {
	return []*value.Builtin{
		value.Declare(value.Entry{
			Signature: "problem(g, X, noise, data=, group=, family=, outputs=, output_column=, censored_below=, censored_above=)",
			Doc: "The inverse problem Y = g(X, d) + noise, where X is the distribution of the hidden input. g is a model, a Go func " +
				"or a matrix H. noise is an sd, a vector with one for each output, normal(0, cov=S), a column's name, " +
				"unknown(start), a noise model such as combined_noise(...), or a list with one of these for each output. data holds the covariates d, and rows with one value in the " +
				`column group share one X. family ("scale", "diagonal" or "full") says what is unknown in the covariance ` +
				"of X; by default it follows from how X is written. outputs keeps only those named. output_column names the " +
				"column that says which output each row observes, in long-format data. An observation at or past censored_below or " +
				"censored_above (a number, a column's name, or a list with one for each output) is known only to be so, as is a cell such as <0.1.",
			Example: "model line(a, b; d) = a + b * d\n" +
				"problem(line, joint(a=normal(0, sd=1), b=normal(2, sd=0.5)), noise=0.8, data=table(d=[0, 1, 2]))",
		}, newProblem),
		value.Declare(value.Entry{
			Signature: "evaluate(g, points, d=)",
			Doc: "The outputs of g at each row of points, as a matrix with a row for each point and NaN where an evaluation fails. " +
				"d gives the covariates: a vector for all points, or a matrix or table with a row for each.",
			Example: "model area(w, h) = w * h\nevaluate(area, [[2, 3], [4, 5]])",
			Pure:    true,
		}, func(c *value.Call) (*mat.Dense, error) {
			m, points, d := pointsArg(c, "points")
			return model.EvaluateRows(c.NewPool(), m, points, d)
		}),
		value.Declare(value.Entry{
			Signature: "jacobian(g, x, d=)",
			Doc: "The derivatives of g at x: a matrix with a row for each output and a column for each input, or one such " +
				"matrix for each row if x is a matrix. They are exact unless g is a black box.",
			Example: "model area(w, h) = w * h\njacobian(area, [2, 3])",
			Pure:    true,
		}, jacobian),
	}
}

func newProblem(c *value.Call) (*problem.Problem, error) {
	spec := problem.Spec{
		Law:     c.Distribution("X"),
		Noise:   noiseArg(c, "noise"),
		Data:    c.Table("data"),
		Group:   c.Text("group"),
		Outputs: c.Texts("outputs"),

		OutputColumn:  c.Text("output_column"),
		CensoredBelow: unpackLimits(c, "censored_below"),
		CensoredAbove: unpackLimits(c, "censored_above"),
	}
	spec.Family, spec.Blocks = parseCovarianceFamily(c)
	spec.Model = c.Model("g", value.UseWith(value.ComputeMedians(spec.Law), spec.Data, spec.ListAuxiliaryColumns()...))
	if spec.Data == nil && spec.Group != "" { // groups of rows mean that the data to come are in long format
		spec.Model = model.InterpolateSeries(spec.Model, nil)
	}
	return problem.New(c.Context, spec)
}

// pointsArg unpacks g, its points and d. A vector is one point, or a value for each point if g has one input.
func pointsArg(c *value.Call, name string) (model.Model, *mat.Dense, model.Block) {
	a := c.Array(name)
	if a.Trace != nil {
		c.RejectKind(name, "a matrix")
	}
	if a.Len() == 0 {
		c.Reject(name, "%s is empty", name)
	}
	if a.Rank < 2 {
		a.Rows, a.Cols = 1, a.Rows
	}
	m, d := unpackModelAndCovariates(c, a.Numbers[:a.Cols])
	if a.Rank == 1 && len(m.Signature().Inputs) == 1 {
		a.Rows, a.Cols = a.Cols, 1
	}
	return m, mat.NewDense(a.Rows, a.Cols, a.Numbers), d
}

func jacobian(c *value.Call) (any, error) {
	m, points, d := pointsArg(c, "x")
	jacobians, err := model.EvaluateJacobians(c.NewPool(), m, points, d)
	if err != nil {
		return nil, err
	}
	stack := &value.Stack{Rows: len(m.Signature().Outputs), Cols: len(m.Signature().Inputs), Data: jacobians.RawMatrix().Data}
	if _, several := c.Any("x").(*mat.Dense); several || stack.Len() > 1 {
		return stack, nil
	}
	return stack.At(0), nil
}
