package stdlib

import (
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/problem"
	"github.com/wellposed/wellposed/stdlib/regress"
	"github.com/wellposed/wellposed/stdlib/table"
	"github.com/wellposed/wellposed/stdlib/value"
)

// shouldDropFailed reports whether the argument failed is "drop".
func shouldDropFailed(c *value.Call) bool { return c.Choice("failed", "stop", "drop") == "drop" }

// unpackModelAndCovariates unpacks the model g, to be evaluated near x, and its covariates d: a table, a matrix or a single row.
func unpackModelAndCovariates(c *value.Call, x []float64) (model.Model, model.Block) {
	switch d := c.Any("d").(type) {
	case *table.Table:
		m := c.Model("g", value.UseWith(x, d))
		rows, err := problem.ReadCovariates(m.Signature(), d)
		c.Check("d", err)
		return m, rows
	case *mat.Dense:
		return c.Model("g", value.UseAt(x, c.Matrix("d").RawRowView(0))), model.BlockFromMatrix(d)
	}
	return c.Model("g", value.UseAt(x, c.Vector("d"))), model.BroadcastPoint(c.Vector("d"))
}

// newUseForDistribution returns the Use of a model near x whose covariates follow a distribution.
func newUseForDistribution(x []float64, covariates *dist.Law) value.Use {
	use := value.UseAt(x, value.ComputeMedians(covariates))
	if covariates.Names() != nil {
		use.Covariates = covariates.Names()
	}
	return use
}

// unpackFiniteColumns unpacks the given columns of the table argument name. They must be finite.
func unpackFiniteColumns(c *value.Call, name string, columns []string) model.Block {
	block, err := problem.ReadCovariates(model.Signature{Covariates: columns}, c.Table(name))
	c.Check(name, err)
	return block
}

// unpackColumnsWithMissing returns the given columns of t, in which NaN is a missing value. An error points at parameter.
func unpackColumnsWithMissing(c *value.Call, parameter string, t *table.Table, columns []string) (block model.Block) {
	for _, column := range columns {
		numbers, err := t.Numbers(column)
		c.Check(parameter, err)
		block = append(block, numbers)
	}
	return block
}

// regressionData is input points and an observation at each, with column names if they came from a table.
type regressionData struct {
	X      model.Block
	Y      []float64
	Names  []string
	Output string
}

// regressionArgs unpacks the points in the argument name, and y. If the points are a table, y may name its column of
// observations.
func regressionArgs(c *value.Call, name string) (data regressionData) {
	t, isTable := c.Any(name).(*table.Table)
	if _, named := c.Any("y").(string); named && isTable {
		column, err := t.Column(c.Text("y"))
		c.Check("y", err)
		data.Y, err = column.AsNumbers()
		c.Check("y", err)
		data.Output = column.Name
	} else {
		data.Y = c.FiniteVector("y")
	}
	data.X, data.Names = variablesArg(c, name, data.Output)
	return data
}

// variablesArg unpacks the columns of a vector, a matrix or a table, other than the column except. Only a table's have names.
func variablesArg(c *value.Call, name, except string) (columns model.Block, names []string) {
	switch v := c.Any(name).(type) {
	case *table.Table:
		names = slices.DeleteFunc(v.Names(), func(column string) bool { return column == except })
		if len(names) == 0 || v.Len() == 0 {
			c.Reject(name, "%s is empty", name)
		}
		return unpackFiniteColumns(c, name, names), names
	case *mat.Dense:
		return model.BlockFromMatrix(c.Matrix(name)), nil
	case float64, []float64:
		return model.Block{c.FiniteVector(name)}, nil
	}
	c.RejectKind(name, "a vector, a matrix or a table")
	return nil, nil
}

// columnsArg is variablesArg for a data set, which cannot be a single number.
func columnsArg(c *value.Call, name string) (data regressionData) {
	if _, isNumber := c.Any(name).(float64); isNumber {
		c.RejectKind(name, "a vector, a matrix or a table")
	}
	data.X, data.Names = variablesArg(c, name, "")
	return data
}

func (d regressionData) buildOptions(c *value.Call) regress.LinearOptions {
	return regress.LinearOptions{Settings: c.FixedSeedSettings(), Names: d.Names, Output: d.Output}
}
