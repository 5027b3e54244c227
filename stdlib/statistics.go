package stdlib

import (
	"math"
	"slices"
	"unicode/utf8"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/internal/linalg"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/report"
	"github.com/wellposed/wellposed/stdlib/table"
	"github.com/wellposed/wellposed/stdlib/tape"
	"github.com/wellposed/wellposed/stdlib/value"
)

func statisticBuiltins() []*value.Builtin {
	return []*value.Builtin{
		value.Declare(value.Entry{
			Signature: "len(x)",
			Doc:       "The length of a vector, a list or a string, or the rows of a matrix or a table.",
			Example:   "len([4, 5, 6])",
			Pure:      true,
		}, func(c *value.Call) (any, error) {
			if rows, ok := c.Any("x").(*value.Subset); ok {
				return rows.Trace.Symbol(rows.Count(), false), nil
			}
			n, ok := value.Len(c.Any("x"))
			if text, isText := c.Any("x").(string); isText {
				n = utf8.RuneCountInString(text)
			} else if !ok {
				c.RejectKind("x", "a vector, a list, a matrix, a table or a string")
			}
			return float64(n), nil
		}),
		declareReduction("sum(x)", "The sum of all the elements. True counts as 1.", "sum([1, 2, 3] > 1)", tape.Add, 0),
		declareReduction("prod(x)", "The product of all the elements.", "prod(1..5)", tape.Mul, 1),
		declareQuantifier("all(mask)", "Whether every element of a mask is true.", "all([1, 2] > 0)", tape.Min, true),
		declareQuantifier("any(mask)", "Whether some element of a mask is true.", "any([1, 2] > 1)", tape.Max, false),
		declareMoment("mean", "The mean", 1, (*dist.Law).Mean, value.Mean),
		declareMoment("sd", "The standard deviation (divisor n - 1)", 2, (*dist.Law).SD, func(a value.Array) (any, error) {
			variance, err := value.Variance(a)
			if err != nil {
				return nil, err
			}
			return value.Apply(tape.Sqrt, variance)
		}),
		declareMoment("variance", "The variance (divisor n - 1)", 2, (*dist.Law).Variance, value.Variance),
		value.Declare(value.Entry{
			Signature: "cov(x, y=)",
			Doc: "The covariance matrix of a distribution, or of the columns of a matrix or a table (divisor n - 1). " +
				"For two vectors, or a univariate distribution, it is a number.",
			Example: "cov([[1, 2], [2, 1], [3, 6]])",
			Pure:    true,
		}, func(c *value.Call) (any, error) { return computeCovariance(c, false) }),
		value.Declare(value.Entry{
			Signature: "cor(x, y=)",
			Doc:       "Like cov, for Pearson's correlations.",
			Example:   "cor([1, 2, 3], [2, 1, 6])",
			Pure:      true,
		}, func(c *value.Call) (any, error) { return computeCovariance(c, true) }),
		value.Declare(value.Entry{
			Signature: "quantile(x, p)",
			Doc: "The p-quantile of a distribution, of a vector, or of each column of a matrix or a table. Between two values it " +
				"interpolates, as R and NumPy do. For a vector p there is a row for each.",
			Example: "quantile([1, 2, 3, 4], 0.5)\nquantile(normal(0, sd=1), [0.025, 0.975])",
			Pure:    true,
		}, runQuantile),
	}
}

// unpackPaddedArray is Call.Array, but also accepts a Subset, whose absent rows it sets to filler.
func unpackPaddedArray(c *value.Call, name string, filler float64) value.Array {
	if rows, ok := c.Any(name).(*value.Subset); ok {
		if a, ok := rows.Fill(filler); ok {
			return a
		}
	}
	return c.Array(name)
}

func declareReduction(signature, doc, example string, op tape.Op, empty float64) *value.Builtin {
	return declarePure(signature, doc, example, func(c *value.Call) (any, error) {
		if a := unpackPaddedArray(c, "x", empty); a.Len() > 0 {
			return value.Reduce(op, a)
		}
		return empty, nil
	})
}

func declareQuantifier(signature, doc, example string, op tape.Op, empty bool) *value.Builtin {
	return declarePure(signature, doc, example, func(c *value.Call) (any, error) {
		filler := 0.0
		if empty {
			filler = 1
		}
		a := unpackPaddedArray(c, "mask", filler)
		if a.Len() == 0 {
			return empty, nil
		}
		c.Check("mask", value.CheckBoolean(a.Value()))
		extremum, err := value.Reduce(op, a)
		if err != nil {
			return nil, err
		}
		return value.Compare("==", extremum, 1.0, false)
	})
}

// sampleArg unpacks a vector, a matrix or a numeric table with at least minRows rows.
func sampleArg(c *value.Call, name string, minRows int) value.Array {
	a, ok := value.ArrayOf(c.Any(name))
	if t, isTable := c.Any(name).(*table.Table); isTable {
		a = value.Array{Size: value.Size{Rank: 2, Rows: len(t.Columns()), Cols: t.Len()}}
		for _, column := range t.Columns() {
			numbers, err := column.AsNumbers()
			c.Check(name, err)
			a.Numbers = append(a.Numbers, numbers...)
		}
		a = a.Transpose()
	} else if !ok {
		c.RejectKind(name, "a vector, a matrix, a table or a distribution")
	}
	if a.IsBoolean = false; a.Rows < minRows {
		c.Reject(name, "%s has %s, and at least %d are needed", name, report.FormatCount(a.Rows, "value"), minRows)
	}
	return a
}

// numberIfOne returns a vector of length 1 as a number, and any other as it is.
func numberIfOne(values []float64) any {
	if len(values) == 1 {
		return values[0]
	}
	return values
}

func declareMoment(name, doc string, minRows int, ofDistribution func(*dist.Law) []float64, ofSample func(value.Array) (any, error)) *value.Builtin {
	return value.Declare(value.Entry{
		Signature: name + "(x)",
		Doc:       doc + " of a vector, of each column of a matrix or a table, or of a distribution. It is NaN if a value is missing.",
		Example:   name + "([1, 2, 6])\n" + name + "(uniform(0, 1))",
		Pure:      true,
	}, func(c *value.Call) (any, error) {
		if distribution, ok := c.Any("x").(*dist.Law); ok {
			return numberIfOne(ofDistribution(distribution)), nil
		}
		if rows, ok := c.Any("x").(*value.Subset); ok && name == "mean" {
			return rows.ComputeMean()
		}
		return value.ApplyByColumn(sampleArg(c, "x", minRows), ofSample)
	})
}

// computeCovariance implements cov and, if normalize is set, cor.
func computeCovariance(c *value.Call, normalize bool) (any, error) {
	var cov *mat.Dense
	distribution, isDistribution := c.Any("x").(*dist.Law)
	if isDistribution && !c.Has("y") {
		c.Check("x", num.CheckSize(distribution.Dim(), distribution.Dim()))
		cov = mat.DenseCopyOf(distribution.Cov())
	} else {
		var err error
		if cov, err = linalg.Covariance(c.NewPool(), pairedArg(c)); err != nil {
			return nil, err
		}
	}
	if normalize {
		cov = linalg.Correlation(cov)
	}
	if _, isMatrix := c.Any("x").(*mat.Dense); c.Has("y") || !isMatrix && len(cov.RawRowView(0)) == 1 {
		return cov.At(0, len(cov.RawRowView(0))-1), nil
	}
	return cov, nil
}

// pairedArg unpacks x, or the matrix with the columns x and y.
func pairedArg(c *value.Call) *mat.Dense {
	if !c.Has("y") {
		a := sampleArg(c, "x", 2)
		if a.Trace != nil {
			c.RejectKind("x", "a matrix")
		}
		return a.Dense()
	}
	x, y := c.Vector("x"), c.Vector("y")
	if len(x) != len(y) || len(x) < 2 {
		c.Reject("y", "x has %s and y has %d; they need the same number, and at least 2", report.FormatCount(len(x), "value"), len(y))
	}
	return mat.DenseCopyOf(mat.NewDense(2, len(x), slices.Concat(x, y)).T())
}

func runQuantile(c *value.Call) (any, error) {
	levels := c.FiniteVector("p")
	if slices.Min(levels) < 0 || slices.Max(levels) > 1 {
		c.Reject("p", "p is %s; it must lie between 0 and 1", report.FormatNumbers(levels))
	}
	var (
		columns        model.Block // of each variable's quantiles
		isMultivariate bool
		err            error
	)
	if distribution, ok := c.Any("x").(*dist.Law); ok {
		columns, err = distribution.Quantiles(c.NewPool(), levels)
		isMultivariate = distribution.Dim() > 1
	} else {
		sample := sampleArg(c, "x", 1)
		columns, err = computeSampleQuantiles(c, sample, levels)
		isMultivariate = sample.Rank == 2
	}
	switch isScalarLevel := c.Array("p").Rank == 0; {
	case err != nil:
		return nil, err
	case isScalarLevel && isMultivariate:
		return columns.Point(nil, 0), nil
	case isScalarLevel:
		return columns[0][0], nil
	case isMultivariate:
		return model.BlockToMatrix(columns), nil
	}
	return columns[0], nil
}

func computeSampleQuantiles(c *value.Call, a value.Array, levels []float64) (model.Block, error) {
	if a.Trace != nil {
		c.RejectKind("x", "a vector")
	}
	if err := num.CheckSize(len(levels), len(a.Numbers)/a.Rows); err != nil {
		return nil, err
	}
	columns := slices.Collect(slices.Chunk(a.Transpose().Numbers, a.Rows))
	return columns, c.NewPool().ForEach(len(columns), func(_, j int) error {
		if slices.ContainsFunc(columns[j], math.IsNaN) {
			columns[j] = slices.Repeat([]float64{math.NaN()}, len(levels))
		} else {
			columns[j] = num.QuantilesInPlace(columns[j], levels)
		}
		return nil
	})
}
