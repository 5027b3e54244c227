package tape

import (
	"context"
	"math"
	"slices"

	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
)

// Divert returns outputs, except at the points where condition is 1, which m evaluates instead. m has the Builder's
// inputs and covariates, and runs only at those points. It handles what a tape cannot express, such as an error with its
// message, so its traits are not the program's.
func (b *Builder) Divert(condition Node, m model.Model, outputs []Node) []Node {
	diverted := b.Call(&divertedModel{m, b.inputs}, append(b.Inputs(), condition), b.Covariates())
	merged := make([]Node, len(outputs))
	for k, n := range outputs {
		merged[k] = b.Apply(Select, condition, diverted[k], n)
	}
	return merged
}

// divertedModel takes the inputs of target, the condition, and the covariates. Its outputs are 0 unless the condition is 1.
type divertedModel struct {
	target         model.Model
	conditionIndex int
}

func (m *divertedModel) Signature() model.Signature {
	signature := m.target.Signature()
	signature.Inputs = slices.Insert(slices.Clone(signature.Inputs), m.conditionIndex, "condition")
	return signature
}

func (m *divertedModel) Traits() model.Traits { return model.Traits{} }

func (m *divertedModel) promoteCovariates() model.Model {
	return &divertedModel{model.WithCovariatesAsInputs(m.target), m.conditionIndex}
}

func (m *divertedModel) NewEvaluator() model.Evaluator { return &divertedEvaluator{divertedModel: m} }

type divertedEvaluator struct {
	*divertedModel
	targetEvaluator model.Evaluator
	points          []int // the diverted points of the last block
}

func (e *divertedEvaluator) Eval(ctx context.Context, x, d, y model.Block) error {
	return e.Jacobian(ctx, x, d, y, nil)
}

func (e *divertedEvaluator) Jacobian(ctx context.Context, x, d, y, jacobian model.Block) (err error) {
	for _, block := range [...]model.Block{y, jacobian} {
		for _, column := range block {
			clear(column)
		}
	}
	condition := x[e.conditionIndex]
	if e.points = e.points[:0]; vec.Sum(condition) == 0 {
		return nil
	}
	for i := range y[0] {
		if condition[min(i, len(condition)-1)] == 1 {
			e.points = append(e.points, i)
		}
	}
	if len(e.points) == 0 {
		return nil
	}
	if e.targetEvaluator == nil {
		e.targetEvaluator = e.target.NewEvaluator()
	}
	if meter, _ := ctx.Value(iterationMeterKey{}).(*iterationMeter); meter != nil && meter.limit > 0 {
		// These are probes of the step check. One that has left the domain must not abort the call.
		for _, column := range y {
			vec.Fill(column, math.NaN())
		}
		e.points = e.points[:0]
		return nil
	}
	// The target has neither the condition nor the derivatives with respect to it.
	destinations := slices.Clone(y)
	for column, values := range jacobian {
		if column%len(x) != e.conditionIndex {
			destinations = append(destinations, values)
		}
	}
	x, d = slices.Delete(x.Gather(e.points), e.conditionIndex, e.conditionIndex+1), d.Gather(e.points)
	results := model.NewBlock(len(destinations), len(e.points))
	if len(results) == len(y) {
		err = e.targetEvaluator.Eval(ctx, x, d, results)
	} else {
		err = e.targetEvaluator.Jacobian(ctx, x, d, results[:len(y)], results[len(y):])
	}
	for column, values := range destinations {
		for index, i := range e.points {
			values[i] = results[column][index]
		}
	}
	return err
}

func (e *divertedEvaluator) Cause(i int) error {
	if index, isDiverted := slices.BinarySearch(e.points, i); isDiverted {
		return e.targetEvaluator.Cause(index)
	}
	return nil
}
