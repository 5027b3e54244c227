package stdlib

import (
	"math"

	"github.com/wellposed/wellposed/stdlib/invert"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/problem"
	"github.com/wellposed/wellposed/stdlib/regress"
	"github.com/wellposed/wellposed/stdlib/table"
	"github.com/wellposed/wellposed/stdlib/value"
)

func krigingBuiltins() []*value.Builtin {
	return []*value.Builtin{
		value.Declare(value.Entry{
			Signature: "matern(nu, gamma=, length=)",
			Doc: "The Matern correlation of smoothness nu, for kriging or a discrepancy. nu is any positive number; inf gives " +
				"the squared exponential. Give the usual length or Tuo and Wu's gamma = 1 / (sqrt(2) length), as one number or " +
				"one for each variable; with neither, a length is estimated for each variable.",
			Example: "matern(2.5, length=0.3)",
		}, newMatern),
		value.Declare(value.Entry{
			Signature: `kriging(x, y, kernel=, lambda=, trend="zero")`,
			Doc: "A Gaussian process through the observations y, for predict. x is a vector, a matrix with a row for each point, " +
				"or a table, in which y may name a column. lambda is the noise's variance over the process's, and 0 " +
				"interpolates. If left out, it and the lengths of the kernel, by default matern(2.5), are estimated. trend " +
				`is the prior mean: "zero", "constant" or "linear". Fields: norm2 (the squared native norm), amplitude, noise, ` +
				"lambda, length, kernel, loglik, converged.",
			Example: "x = linspace(0, 1, 9)\nkriging(x, sin(6 * x), lambda=0)",
		}, fitKriging),
		value.Declare(value.Entry{
			Signature: "predict(result, at, given=)",
			Doc: "What a result of emulate, kriging, fit, lsq, ridge or calibrate predicts at new points. at is a table, a matrix with a row " +
				"for each point, or a vector: one point, or the values of a single variable. Fields: mean, sd (the " +
				"parameters' uncertainty included), observed_sd (with a new observation's noise) and, after calibrate, " +
				"discrepancy. Each is a vector, or a matrix with a column for each of several outputs. A result of invert predicts " +
				"over the population or, with the rows of one group as given, for that group. Its fields are mean, sd, median, " +
				"low and high (the central 95% of the model's values), and observed_low and observed_high (that of new observations).",
			Example: "x = linspace(0, 1, 9)\npredict(kriging(x, sin(6 * x), lambda=0), [0.3, 0.7])",
		}, predictAtPoints),
	}
}

func newMatern(c *value.Call) (*regress.Matern, error) {
	length := c.FiniteVector("length")
	if length != nil && c.Has("gamma") {
		c.Reject("gamma", "both gamma and length are given; expected at most one")
	}
	for _, gamma := range c.FiniteVector("gamma") {
		if gamma <= 0 {
			c.Reject("gamma", "gamma is %v; expected a positive number", gamma)
		}
		length = append(length, 1/(math.Sqrt2*gamma))
	}
	return regress.NewMatern(c.Number("nu"), length)
}

// kernelArg unpacks a kernel. It is nil if the argument is absent.
func kernelArg(c *value.Call, name string) *regress.Matern {
	return value.As[*regress.Matern](c, name, "a kernel, such as matern(2.5)")
}

// lambdaArg unpacks lambda, which is nil if it is to be estimated.
func lambdaArg(c *value.Call) *float64 {
	if !c.Has("lambda") {
		return nil
	}
	return new(c.Finite("lambda"))
}

func fitKriging(c *value.Call) (*regress.Kriging, error) {
	options := regress.KrigingOptions{
		Settings: c.FixedSeedSettings(),
		Kernel:   kernelArg(c, "kernel"),
		Lambda:   lambdaArg(c),
		Trend:    regress.Trend(c.Choice("trend", "zero", "constant", "linear")),
	}
	data := regressionArgs(c, "x")
	options.Names, options.Output = data.Names, data.Output
	return regress.Krige(c.Context, data.X, data.Y, options)
}

func predictAtPoints(c *value.Call) (any, error) {
	if fit, isFit := c.Any("result").(*invert.Result); isFit {
		return predictFromFit(c, fit)
	}
	result := value.As[regress.Predictor](c, "result", "a result of kriging, fit, lsq, ridge, calibrate or invert")
	if c.Has("given") {
		c.Reject("given", "given applies to a result of invert only")
	}
	variables := result.Variables()
	var at model.Block
	if rows, isTable := c.Any("at").(*table.Table); isTable {
		if rows.Len() == 0 && len(variables) > 0 {
			c.Reject("at", "at has no rows")
		}
		signature := model.Signature{Covariates: variables}
		if fitted, hasModel := result.(interface{ ModelSignature() model.Signature }); hasModel {
			signature = fitted.ModelSignature()
		}
		var err error
		at, err = problem.ReadCovariates(signature, rows)
		c.Check("at", err)
	} else {
		at = unpackPoints(c, variables)
	}
	outputs, err := result.Predict(c.Context, at, c.FixedSeedSettings())
	switch {
	case err != nil:
		return nil, err
	case len(outputs) == 1:
		return outputs[0], nil
	}
	return regress.JoinPredictions(outputs), nil
}

// unpackPoints unpacks at, a matrix or a vector, as a column for each of variables.
func unpackPoints(c *value.Call, variables []string) (at model.Block) {
	if point, isVector := c.Any("at").([]float64); !isVector {
		at, _ = variablesArg(c, "at", "")
	} else if len(point)+len(variables) > 0 {
		if at = (model.Block{c.FiniteVector("at")}); len(variables) != 1 {
			at = model.BroadcastPoint(point)
		}
	}
	c.Check("at", regress.CheckPoints(at, variables))
	return at
}
