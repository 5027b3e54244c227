package value

import (
	"fmt"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/linalg"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/parallel"
	"github.com/wellposed/wellposed/stdlib/tape"
)

// Reduce folds the elements of a non-empty array with an associative operation. The reduction is pairwise, so rounding
// error grows as log(n), and a change of one symbol affects only log(n) nodes.
func Reduce(op tape.Op, a Array) (any, error) {
	if a.Trace != nil && op == tape.Add {
		if sum, ok := a.Trace.CompressSquares(a.Nodes); ok {
			return a.Trace.Symbol(sum, false), a.Trace.Err()
		}
	}
	if a.Trace != nil {
		return a.Trace.Symbol(reduceNodes(a.Trace, op, a.Nodes), false), a.Trace.Err()
	}
	values, scratch := a.Numbers, make([]float64, (a.Len()+1)/2)
	for len(values) > 1 {
		half, remaining := len(values)/2, (len(values)+1)/2
		scratch[remaining-1] = values[remaining-1]
		op.Run(scratch[:half], values[:half], values[remaining:])
		values = scratch[:remaining]
	}
	return values[0], nil
}

func reduceNodes(trace *Trace, op tape.Op, nodes []tape.Node) tape.Node {
	if len(nodes) == 1 {
		return nodes[0]
	}
	half := len(nodes) / 2
	return trace.Apply(op, reduceNodes(trace, op, nodes[:half]), reduceNodes(trace, op, nodes[half:]))
}

// Transpose returns a matrix with rows and columns exchanged.
func (a Array) Transpose() Array {
	a.Size, a.Numbers, a.Nodes = Size{2, a.Cols, a.Rows}, transpose(a.Numbers, a.Size), transpose(a.Nodes, a.Size)
	return a
}

func transpose[T any](elements []T, size Size) []T {
	if len(elements) == 0 {
		return nil
	}
	const tileRows = 32 // rows of a cache block
	transposed := make([]T, len(elements))
	for first := 0; first < size.Rows; first += tileRows {
		for j := range size.Cols {
			for i := first; i < min(first+tileRows, size.Rows); i++ {
				transposed[j*size.Rows+i] = elements[i*size.Cols+j]
			}
		}
	}
	return transposed
}

// Dot returns the matrix product. A vector is a row on the left and a column on the right.
func Dot(pool parallel.Pool, a, b Array) (Array, error) {
	left := a.Size
	if a.Rank == 1 {
		left.Rows, left.Cols = 1, a.Rows
	}
	if a.Rank == 0 || b.Rank == 0 || left.Cols != b.Rows || a.Len() == 0 || b.Len() == 0 {
		return Array{}, fmt.Errorf("cannot multiply %s by %s", a.describeKind(), b.describeKind())
	}
	product := Array{Size: Size{a.Rank + b.Rank - 2, left.Rows, b.Cols}}
	if product.Rank == 1 {
		product.Size = VectorOf(product.Len())
	}
	if err := num.CheckSize(product.Rows, product.Cols); err != nil {
		return Array{}, err
	}
	if a.Trace != nil || b.Trace != nil {
		return traceProduct(product, a, b, left)
	}
	if b.Rank == 1 {
		for row := range slices.Chunk(a.Numbers, left.Cols) {
			product.Numbers = append(product.Numbers, vec.Dot(row, b.Numbers))
		}
		return product, nil
	}
	dense, err := linalg.Mul(pool, mat.NewDense(left.Rows, left.Cols, a.Numbers), mat.NewDense(b.Rows, b.Cols, b.Numbers))
	if err != nil {
		return Array{}, err
	}
	elements, _ := ArrayOf(dense)
	product.Numbers = elements.Numbers
	return product, nil
}

// traceProduct records a matrix product on the operands' tape. left is the size of a, with a vector as one row.
func traceProduct(product, a, b Array, left Size) (Array, error) {
	if product.Trace = a.Trace; a.Trace == nil {
		product.Trace = b.Trace
	}
	trace := product.Trace
	switch {
	case a.Trace == nil && b.Rank == 1:
		product.Nodes = trace.MultiplyConstant(a.Numbers, b.Nodes)
		return product, trace.Err()
	case b.Trace == nil && a.Rank == 1:
		product.Nodes = trace.MultiplyConstant(b.Transpose().Numbers, a.Nodes)
		return product, trace.Err()
	}
	columns := b.Transpose().ToNodes(trace)
	for row := range slices.Chunk(a.ToNodes(trace), left.Cols) {
		for column := range slices.Chunk(columns, left.Cols) {
			if product.Nodes = append(product.Nodes, trace.LinearCombination(row, column)); trace.Err() != nil {
				return Array{}, trace.Err()
			}
		}
	}
	return product, nil
}
