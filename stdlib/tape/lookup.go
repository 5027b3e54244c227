package tape

import (
	"context"
	"fmt"
	"math"

	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/report"
)

// Table is a vector of constants that a tape indexes at run time. It is recorded as a call of a model from the index to
// the value.
type Table struct {
	values []float64
	cause  error // replaces the error for an invalid index, if it is not nil
}

// NewTable returns a table of values, which the caller must not modify afterwards.
func NewTable(values []float64) *Table { return &Table{values: values} }

// Lookup records table[index], which takes constant time and has the derivative 0. An index that is not an integer
// within the table gives NaN.
func (b *Builder) Lookup(table *Table, index Node) Node {
	if x, ok := b.Value(index); ok && table.contains(x) {
		return b.Const(table.values[int(x)])
	}
	if b.nodes[index].degree == affine { // the same value, classified as nonlinear
		index = b.Apply(Select, index, index, b.Const(0))
	}
	return b.Call(table, []Node{index}, nil)[0]
}

// Require returns value where condition is true. Elsewhere it gives NaN, and cause is the reason for the failure.
func (b *Builder) Require(condition, value Node, cause error) Node {
	return b.Apply(Add, value, b.Lookup(&Table{[]float64{0}, cause}, b.Apply(Select, condition, b.Const(0), b.Const(1))))
}

// Search records a binary search of count ascending knots, and returns the index of the last one that is not above x,
// or 0 if all are. It consists of comparisons, so an ODE solver locates each change of the index as a switch.
func (b *Builder) Search(count int, getKnot func(index Node) Node, x Node) Node {
	index := b.Const(0)
	for ; count > 1; count -= count / 2 {
		middle := b.Apply(Add, index, b.Const(float64(count/2)))
		index = b.Apply(Select, b.Apply(LessEqual, getKnot(middle), x), middle, index)
	}
	return index
}

func (t *Table) contains(index float64) bool {
	return index >= 0 && index < float64(len(t.values)) && index == float64(int(index))
}

// Signature names the index and the value.
func (t *Table) Signature() model.Signature {
	return model.Signature{Name: "lookup", Inputs: []string{"index"}, Outputs: []string{"value"}}
}

// Traits declares the table linear, since its second derivatives are 0. Lookup keeps that from the calling program.
func (t *Table) Traits() model.Traits { return model.Traits{Linear: true} }

// NewEvaluator returns scratch space for one goroutine.
func (t *Table) NewEvaluator() model.Evaluator { return &tableEvaluator{Table: t} }

type tableEvaluator struct {
	*Table
	indices []float64 // of the last block
}

func (e *tableEvaluator) Eval(_ context.Context, x, _, y model.Block) error {
	e.indices = x[0]
	for i := range y[0] {
		if index := e.indices[min(i, len(e.indices)-1)]; e.contains(index) {
			y[0][i] = e.values[int(index)]
		} else {
			y[0][i] = math.NaN()
		}
	}
	return nil
}

func (e *tableEvaluator) Jacobian(ctx context.Context, x, d, y, jacobian model.Block) error {
	clear(jacobian[0])
	return e.Eval(ctx, x, d, y)
}

func (e *tableEvaluator) Cause(i int) error {
	switch index := e.indices[min(i, len(e.indices)-1)]; {
	case e.contains(index) || math.IsNaN(index):
		return nil
	case e.cause != nil:
		return e.cause
	default:
		return &indexError{index, len(e.values)}
	}
}

// indexError is formatted on demand, since most invalid indices occur in branches that are not taken.
type indexError struct {
	index  float64
	length int
}

func (e *indexError) Error() string {
	if e.index != math.Trunc(e.index) {
		return fmt.Sprintf("the index %s is not an integer", report.FormatDigits(e.index, -1))
	}
	return fmt.Sprintf("the index %s is out of range for a length of %d; indices start at 0", report.FormatDigits(e.index, -1), e.length)
}
