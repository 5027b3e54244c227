package model

import (
	"context"
	"sync/atomic"
)

// OpaqueCost is the number of operations assumed for one evaluation of a function whose code is not visible.
const OpaqueCost = 100

// countingContext is the context of an evaluation whose operations are counted.
type countingContext struct {
	context.Context
	count atomic.Int64
}

// CountOperations adds count to the total if ctx belongs to MeasureCost. Evaluators call it for the work that they do
// themselves, so that loops and solver steps count as often as they run.
func CountOperations(ctx context.Context, count int) {
	if counter, ok := ctx.(*countingContext); ok {
		counter.count.Add(int64(count))
	}
}

// EstimateCost evaluates m at one point and returns the number of operations that it took, which is repeatable. An
// expensive model is not evaluated: its limit is its budget of evaluations.
func EstimateCost(ctx context.Context, m Model, x, d []float64) (float64, error) {
	if matrix, ok := m.(*Matrix); ok {
		return float64(len(x) * len(matrix.Offset)), nil
	}
	if m.Traits().Expensive {
		return OpaqueCost, nil
	}
	outputs := NewBlock(len(m.Signature().Outputs), 1)
	cost, err := MeasureCost(ctx, m.NewEvaluator(), BroadcastPoint(x), BroadcastPoint(d), outputs)
	return cost + float64(len(outputs)), err
}

// MeasureCost calls e.Eval and returns the number of operations that it took.
func MeasureCost(ctx context.Context, e Evaluator, x, d, y Block) (float64, error) {
	counter := &countingContext{Context: ctx}
	err := e.Eval(counter, x, d, y)
	return float64(counter.count.Load()), err
}
