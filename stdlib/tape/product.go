package tape

import (
	"context"
	"slices"

	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
)

const (
	// A constant matrix is multiplied by one operation if it has at least minProductEntries entries, at least half of
	// them nonzero, and minProductAspect times as many rows as columns. That excludes the square matrix of an ODE.
	minProductEntries = 4096
	minProductAspect  = 2
	// A product is computed in tiles of rows and points that stay in cache.
	productTileRows, productTilePoints = 512, 8
)

// MultiplyConstant returns the product of a row-major matrix and the vector x. A large, dense matrix of data is recorded
// as one operation, whose adjoint is the product with its transpose; any other is expanded into its nonzero terms.
func (b *Builder) MultiplyConstant(matrix []float64, x []Node) []Node {
	rowCount, zeroCount := len(matrix)/len(x), 0
	for _, entry := range matrix {
		if entry == 0 {
			zeroCount++
		}
	}
	if len(matrix) >= minProductEntries && 2*zeroCount <= len(matrix) && rowCount >= minProductAspect*len(x) && len(x) > 1 &&
		vec.Finite(matrix) && !slices.ContainsFunc(x, func(n Node) bool { return !b.DependsOnInput(n) }) {
		columns := model.NewBlock(len(x), rowCount)
		vec.Deinterleave(columns, matrix, rowCount)
		return b.Call(newProduct(columns), x, nil)
	}
	y, weights := make([]Node, rowCount), make([]Node, len(x))
	for i := 0; i < rowCount && b.err == nil; i++ {
		for j := range weights {
			weights[j] = b.Const(matrix[i*len(x)+j])
		}
		y[i] = b.LinearCombination(weights, x)
	}
	return y
}

// product is the called model that multiplies by a constant matrix, or by its transpose. It is vectorized along the
// columns of the matrix, so a point's result does not depend on the other points.
type product struct {
	signature    model.Signature
	columns      model.Block
	isTransposed bool
	transpose    *product
}

func newProduct(columns model.Block) *product {
	x, y := model.NumberedNames("x", len(columns)), model.NumberedNames("y", len(columns[0]))
	m := &product{signature: model.Signature{Name: "dot", Inputs: x, Outputs: y}, columns: columns}
	m.transpose = &product{model.Signature{Name: "dot", Inputs: y, Outputs: x}, columns, true, m}
	return m
}

func (m *product) Signature() model.Signature { return m.signature }
func (m *product) Traits() model.Traits       { return model.Traits{Linear: true} }

func (m *product) NewEvaluator() model.Evaluator {
	return &productEvaluator{m, model.NewBlock(productTilePoints, productTileRows)}
}

// getEntry returns the derivative of output k with respect to input j.
func (m *product) getEntry(k, j int) float64 {
	if m.isTransposed {
		return m.columns[k][j]
	}
	return m.columns[j][k]
}

type productEvaluator struct {
	*product
	tile model.Block // for each point, consecutive elements of the vector that is as long as a column
}

func (e *productEvaluator) Cause(int) error { return nil }

func (e *productEvaluator) Eval(_ context.Context, x, _, y model.Block) error {
	n, rowCount := len(y[0]), len(e.columns[0])
	for lo := 0; lo < rowCount; lo += productTileRows {
		hi := min(lo+productTileRows, rowCount)
		e.tile.Resize(hi - lo)
		for first := 0; first < n; first += productTilePoints {
			if tile := e.tile[:min(productTilePoints, n-first)]; e.isTransposed {
				e.accumulateTransposedTile(tile, x[lo:hi], y, lo, first)
			} else {
				e.multiplyTile(tile, x, y[lo:hi], lo, first)
			}
		}
	}
	return nil
}

// multiplyTile computes y, the outputs from row lo, at the points from first.
func (m *product) multiplyTile(tile, x, y model.Block, lo, first int) {
	for i, sum := range tile {
		for j, column := range m.columns {
			if factor := x[j][min(first+i, len(x[j])-1):][:1]; j == 0 {
				vec.Mul(sum, column[lo:], factor)
			} else {
				vec.MulAdd(sum, column[lo:], factor, sum)
			}
		}
		for k, output := range y {
			output[first+i] = sum[k]
		}
	}
}

// accumulateTransposedTile adds to y the terms of x, the inputs from row lo, at the points from first.
func (m *product) accumulateTransposedTile(tile, x, y model.Block, lo, first int) {
	for i, factors := range tile {
		for k, input := range x {
			factors[k] = input[min(first+i, len(input)-1)]
		}
		for j, column := range m.columns {
			if lo == 0 {
				y[j][first+i] = 0
			}
			y[j][first+i] += vec.Dot(factors, column[lo:])
		}
	}
}

func (e *productEvaluator) Jacobian(ctx context.Context, x, d, y, jacobian model.Block) error {
	for index, column := range jacobian {
		vec.Fill(column, e.getEntry(index/len(x), index%len(x)))
	}
	return e.Eval(ctx, x, d, y)
}

// getProduct returns the product of which n is a result, or nil.
func (g *graph) getProduct(n Node) *product {
	if g.nodes[n].op != opResult {
		return nil
	}
	m, _ := g.callAt(g.nodes[n].operands[0]).model.(*product)
	return m
}

// visitProductEdges is visitEdges for a whole product, given the results that the output reads. The edges start at the
// call node, whose adjoint is 1, and their partials are the product of the transpose and the results' adjoints.
func (d *differentiator) visitProductEdges(results []Node, visit func(n, operand, guard Node, partial func() Node)) {
	callNode, guard := d.nodes[results[0]].operands[0], d.guards[results[0]]
	always, zero, call := d.Const(1), d.Const(0), *d.callAt(callNode)
	for _, n := range results {
		if other := d.guards[n]; other == always {
			guard = always
		} else if other != guard && guard != always {
			guard = d.Apply(Max, guard, other)
		}
	}
	var adjoints []Node
	recordAdjoints := func() {
		seeds := slices.Repeat([]Node{zero}, call.outputs)
		for _, n := range results {
			k := d.nodes[n].operands[1]
			if seeds[k] = d.derivatives[n]; d.guards[n] != guard {
				seeds[k] = d.Apply(Select, d.guards[n], seeds[k], zero)
			}
		}
		adjoints = d.Call(d.getProduct(results[0]).transpose, seeds, nil)
	}
	d.derivatives[callNode] = always
	for j, operand := range call.arguments {
		if d.DependsOnInput(operand) {
			visit(callNode, operand, guard, func() Node {
				if adjoints == nil {
					recordAdjoints()
				}
				return adjoints[j]
			})
		}
	}
}
