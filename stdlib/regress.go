package stdlib

import (
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/regress"
	"github.com/wellposed/wellposed/stdlib/table"
	"github.com/wellposed/wellposed/stdlib/value"
)

func regressBuiltins() []*value.Builtin {
	return []*value.Builtin{
		value.Declare(value.Entry{
			Signature: "fit(g, data, start=, y=, lo=, hi=, sd=)",
			Doc: "Nonlinear least squares: the inputs of g that minimize the squared residuals of the table's observations. start is a " +
				"vector or joint(name=value, ...), and without it starts around 1 are tried. y names the columns of observations, or is their vector. " +
				"lo and hi are bounds, and " +
				"equal ones fix an input. sd is the known noise: a number, one for each output, or a column's name. Inputs that " +
				"the data cannot identify are an error, and the report names any other minimum that fits as well. " +
				"Fields: coef, se, cov, coef_ci, sigma, rss, dof, chi2 (with sd), noise, " +
				"fitted, residuals, at_bound, iterations, converged.",
			Example: "model decay(a, k; t) = a * exp(-k * t)\n" +
				"fit(decay, table(t=[0.5, 1, 2, 3, 4], y=[1.43, 0.98, 0.51, 0.23, 0.13]), start=[1, 1])",
		}, fitModel),
		value.Declare(value.Entry{
			Signature: "lsq(A, y, sd=)",
			Doc: "The least-squares solution of A coef = y, with no intercept added. A is a matrix, or a table in which y may " +
				"name a column. sd is the known noise, one number or one for each row; else it is estimated. Fields: coef, se, " +
				"cov, coef_ci, sigma, rss, dof, chi2 (with sd), cond, fitted, residuals.",
			Example: "lsq(columns(ones(4), [0, 1, 2, 3]), [1.1, 2.9, 5.2, 6.8])",
		}, func(c *value.Call) (*regress.Linear, error) {
			data := regressionArgs(c, "A")
			return regress.FitLinear(c.Context, data.X, data.Y, c.FiniteVector("sd"), data.buildOptions(c))
		}),
		value.Declare(value.Entry{
			Signature: "ridge(A, y, lambda=)",
			Doc: "The coef that minimizes |y - A coef|^2 + lambda |coef|^2. Every column is penalized, without scaling. Without " +
				"lambda, generalized cross-validation chooses it. Fields: coef, lambda, gcv, parameters (the effective " +
				"number), rss, fitted, residuals.",
			Example: "x = linspace(0, 1, 7)\nridge(columns(x, x^2, x^3), [0.1, 0.4, 0.9, 1, 0.8, 0.6, 0.1])",
		}, func(c *value.Call) (*regress.Damped, error) {
			data := regressionArgs(c, "A")
			return regress.FitRidge(c.Context, data.X, data.Y, lambdaArg(c), data.buildOptions(c))
		}),
		value.Declare(value.Entry{
			Signature: "perturbation(A, b, db)",
			Doc: "How far the solution of the square system A x = b moves when b moves by db. Fields: x, dx, bound " +
				"(cond |x| |db| / |b|), worst (the largest |dx| for an error of that norm), amplification (|dx| / |db|), cond.",
			Example: "perturbation([[1, 1], [1, 1.01]], [2, 2.01], [0, 0.01])",
		}, func(c *value.Call) (*regress.Perturbation, error) {
			data := columnsArg(c, "A")
			return regress.ComputePerturbation(c.Context, data.X, c.FiniteVector("b"), c.FiniteVector("db"), data.buildOptions(c))
		}),
		value.Declare(value.Entry{
			Signature: "collinearity(A)",
			Doc: "How nearly dependent the columns of a matrix or table are. Fields: vif (each column's variance inflation " +
				"factor, NaN for a constant one), cond (the condition number with columns of unit norm).",
			Example: "x = linspace(0, 1, 11)\ncollinearity(columns(x, x^2, x^3))",
		}, func(c *value.Call) (*regress.Collinearity, error) {
			data := columnsArg(c, "A")
			return regress.ComputeCollinearity(c.Context, data.X, data.buildOptions(c))
		}),
		value.Declare(value.Entry{
			Signature: "pca(A, scale=false)",
			Doc: "The principal components of the centered columns of a matrix or table. scale=true first divides each by its " +
				"sd. Fields: scores and loadings (a column for each component), variances, shares, mean.",
			Example: "pca([[12, 11], [11, 12], [8, 9], [9, 8]])",
		}, func(c *value.Call) (*regress.Components, error) {
			data := columnsArg(c, "A")
			return regress.ComputePrincipalComponents(c.Context, data.X, c.Bool("scale"), data.buildOptions(c))
		}),
		value.Declare(value.Entry{
			Signature: "legendre(x, degree)",
			Doc: "The Legendre polynomials up to a degree, shifted and scaled to be orthonormal on [0, 1]: a matrix with a " +
				"row for each x. As a basis for lsq they are far better conditioned than powers.",
			Example: "legendre([0, 0.3, 1], 2)",
			Pure:    true,
		}, func(c *value.Call) (*mat.Dense, error) {
			return regress.EvaluateLegendre(c.FiniteVector("x"), c.Integer("degree", 0))
		}),
	}
}

func fitModel(c *value.Call) (*regress.Fitted, error) {
	data := c.Table("data")
	options := regress.FitOptions{Settings: c.FixedSeedSettings(), Lo: c.Vector("lo"), Hi: c.Vector("hi")}
	observations, isVector := c.Any("y").([]float64)
	if !isVector {
		options.ObservationColumns = c.Texts("y")
	}
	named, byName := c.Any("start").(*dist.Law)
	if byName {
		options.Start = value.ComputeMedians(named)
	} else {
		options.Start = c.FiniteVector("start")
	}
	sdColumns, _ := value.Texts(c.Any("sd"))
	g := c.Model("g", value.UseWith(options.Start, data, slices.Concat(options.ObservationColumns, sdColumns)...))
	if byName {
		arranged, err := named.Arrange(c.NewPool(), g.Signature())
		c.Check("start", err)
		options.Start = value.ComputeMedians(arranged)
	}
	options.SD = unpackColumnsWithMissing(c, "sd", data, sdColumns)
	outputs := len(g.Signature().Outputs)
	if isVector {
		if outputs > 1 {
			c.RejectKind("y", "the names of columns, one for each output")
		}
		var err error
		data, err = data.With(table.Column{Name: g.Signature().Outputs[0], Numbers: observations})
		c.Check("y", err)
	}
	if options.SD == nil && c.Has("sd") {
		if sd := c.FiniteVector("sd"); outputs == 1 {
			options.SD = model.Block{sd}
		} else {
			options.SD = model.BroadcastPoint(sd)
		}
	}
	if len(options.SD) == 1 {
		options.SD = slices.Repeat(options.SD, outputs)
	}
	return regress.Fit(c.Context, g, data, options)
}
