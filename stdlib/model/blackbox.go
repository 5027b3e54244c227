package model

import "context"

// Runner is the part of an Evaluator that a black box provides.
type Runner interface {
	Eval(ctx context.Context, x, d, y Block) error
	Cause(i int) error
}

// BlackBox returns a model whose Jacobians come from finite differences. traits.BlackBox gives the reason, and
// newRunner returns scratch space for one goroutine.
func BlackBox(signature Signature, traits Traits, newRunner func() Runner) Model {
	return &blackBox{signature: signature, traits: traits, newRunner: newRunner}
}

// WithScale sets the typical variation of each input of a black box, such as its sd, which determines the
// finite-difference step; a scale of 0 leaves the step relative to the input's value. Other models are returned unchanged.
func WithScale(m Model, scale []float64) Model {
	if m.Traits().BlackBox == "" {
		return m
	}
	return &blackBox{m.Signature(), m.Traits(), func() Runner { return m.NewEvaluator() }, scale, m, nil}
}

// WithCovariatesAsInputs returns a black box that takes the covariates of m as extra inputs, and so has their derivatives.
func WithCovariatesAsInputs(m Model) Model {
	signature, traits := m.Signature(), m.Traits()
	p := len(signature.Inputs)
	signature.Inputs, signature.Covariates = append(signature.Inputs[:p:p], signature.Covariates...), nil
	if traits.Linear = false; traits.BlackBox == "" {
		traits.BlackBox = "a covariate of " + signature.Name + " depends on an input"
	}
	return &blackBox{signature, traits, func() Runner { return covariateInputRunner{m.NewEvaluator(), p} }, nil, m, nil}
}

type covariateInputRunner struct {
	Evaluator
	inputCount int
}

func (r covariateInputRunner) Eval(ctx context.Context, x, _, y Block) error {
	return r.Evaluator.Eval(ctx, x[:r.inputCount], x[r.inputCount:], y)
}

type blackBox struct {
	signature  Signature
	traits     Traits
	newRunner  func() Runner
	scale      []float64
	inner      Model                          // nil unless this wraps another model
	roundInput func(j int, x float64) float64 // nil unless set by WithRounding
}

func (m *blackBox) Signature() Signature              { return m.signature }
func (m *blackBox) Traits() Traits                    { return m.traits }
func (m *blackBox) CheckBudget(evaluations int) error { return CheckBudget(m.inner, evaluations) }

func (m *blackBox) NewEvaluator() Evaluator {
	return &differenceEvaluator{Runner: m.newRunner(), model: m}
}
