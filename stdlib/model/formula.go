package model

import "context"

// Formula is a model with known derivatives that needs no scratch space.
type Formula struct {
	Names Signature
	// IsLinear is true if the outputs are affine in the inputs.
	IsLinear bool
	// Run fills y, and jacobian unless that is nil, as an Evaluator would.
	Run func(x, d, y, jacobian Block)
}

// Signature names the variables.
func (f *Formula) Signature() Signature { return f.Names }

// Traits reports exact derivatives.
func (f *Formula) Traits() Traits { return Traits{Linear: f.IsLinear} }

// NewEvaluator returns an evaluator that calls Run.
func (f *Formula) NewEvaluator() Evaluator { return formulaEvaluator{f} }

type formulaEvaluator struct{ *Formula }

func (e formulaEvaluator) Eval(ctx context.Context, x, d, y Block) error {
	return e.Jacobian(ctx, x, d, y, nil)
}

func (e formulaEvaluator) Jacobian(ctx context.Context, x, d, y, jacobian Block) error {
	e.Run(x, d, y, jacobian)
	return ctx.Err()
}

func (formulaEvaluator) Cause(int) error { return nil }
