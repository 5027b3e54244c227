package value

import (
	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/tape"
)

// Mean returns the mean of a non-empty array's elements.
func Mean(a Array) (any, error) {
	sum, err := Reduce(tape.Add, a)
	if err != nil {
		return nil, err
	}
	return Apply(tape.Div, sum, float64(a.Len()))
}

// Variance returns the sample variance of an array's elements (divisor n - 1), by the two-pass algorithm.
func Variance(a Array) (any, error) {
	mean, err := Mean(a)
	if err != nil {
		return nil, err
	}
	centered, err := applyToArrays(tape.Sub, []any{a.Value(), mean})
	if err != nil {
		return nil, err
	}
	squares, err := SumOfSquares(centered)
	if err != nil {
		return nil, err
	}
	return Apply(tape.Div, squares, float64(a.Len()-1))
}

// SumOfSquares returns the sum of the squared elements of a non-empty array.
func SumOfSquares(a Array) (any, error) {
	squares, err := applyToArrays(tape.Mul, []any{a.Value(), a.Value()})
	if err != nil {
		return nil, err
	}
	return Reduce(tape.Add, squares)
}

// ApplyByColumn applies a statistic to a vector, or to each column of a matrix.
func ApplyByColumn(a Array, statistic func(Array) (any, error)) (any, error) {
	if a.Rank < 2 {
		return statistic(a)
	}
	columns, results := a.Transpose(), make([]any, a.Cols)
	for j := range results {
		column := Array{Size: VectorOf(a.Rows), Trace: a.Trace}
		if a.Trace != nil {
			column.Nodes = columns.Nodes[j*a.Rows : (j+1)*a.Rows]
		} else {
			column.Numbers = columns.Numbers[j*a.Rows : (j+1)*a.Rows]
		}
		var err error
		if results[j], err = statistic(column); err != nil {
			return nil, err
		}
	}
	return Bracket(results)
}

// Dense returns the numbers of a non-empty array as a matrix, in which a vector is one column.
func (a Array) Dense() *mat.Dense { return mat.NewDense(a.Rows, a.Cols, a.Numbers) }
