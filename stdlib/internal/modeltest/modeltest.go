// Package modeltest provides models for tests.
package modeltest

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/tape"
)

// AddConstantError returns m as a model.Approximate whose error is the same at all points and outputs: -sd or +sd.
func AddConstantError(m model.Model, sd float64) model.Model { return constantError{m, sd} }

type constantError struct {
	model.Model
	sd float64
}

func (m constantError) Realize(index int) (model.Model, error) {
	signature := m.Signature()
	b := tape.NewBuilder(len(signature.Inputs), len(signature.Covariates))
	outputs := b.Call(m.Model, b.Inputs(), b.Covariates())
	for k, output := range outputs {
		outputs[k] = b.Apply(tape.Add, output, b.Const(float64(1-index%2*2)*m.sd))
	}
	return b.Compile(signature, outputs)
}

// ComputeErrorSD returns the root mean square error of each output of m at one point.
func ComputeErrorSD(ctx context.Context, m model.Model, x, d []float64) ([]float64, error) {
	sd, err := model.ComputeErrorSD(ctx, m, model.BroadcastPoint(x), model.BroadcastPoint(d), 1)
	return sd.Point(nil, 0), err
}

// Program is an expensive model with a budget, which counts its evaluations.
type Program struct {
	model.Model
	budget          int
	evaluationCount atomic.Int64
}

// NewProgram returns the program that evaluates f, and fails fatally beyond budget evaluations.
func NewProgram(signature model.Signature, budget int, f func(x, d, y []float64)) *Program {
	p := &Program{budget: budget}
	p.Model = model.Func(signature, "a program", func(_ context.Context, x, d, y []float64) error {
		if err := p.CheckBudget(1); err != nil {
			return model.Fatal(err)
		}
		p.evaluationCount.Add(1)
		f(x, d, y)
		return nil
	})
	return p
}

// Traits reports an expensive black box.
func (p *Program) Traits() model.Traits { return model.Traits{BlackBox: "a program", Expensive: true} }

// CheckBudget implements model.Budgeted.
func (p *Program) CheckBudget(evaluations int) error {
	if remaining := p.budget - int(p.evaluationCount.Load()); evaluations > remaining {
		return fmt.Errorf("%d evaluations exceed the remaining budget of %d", evaluations, remaining)
	}
	return nil
}
