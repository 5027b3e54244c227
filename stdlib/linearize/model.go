package linearize

import (
	"context"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/parallel"
	"github.com/wellposed/wellposed/stdlib/problem"
	"github.com/wellposed/wellposed/stdlib/tape"
)

// This file implements model.Model for linearModel, and builds the linearized problem.

func (l *linearModel) Signature() model.Signature {
	s := l.problem.Latent.Signature()
	s.Name += " (linearised)"
	return s
}

func (l *linearModel) Traits() model.Traits {
	inner := l.problem.Latent.Traits()
	return model.Traits{Linear: true, BlackBox: inner.BlackBox, Precision: inner.Precision, ContainsODE: inner.ContainsODE}
}

// Realize adds to the linear model the error of a realization of the model that it linearizes.
func (l *linearModel) Realize(index int) (model.Model, error) {
	realization, err := model.Realize(l.problem.Latent, index)
	if realization == nil {
		return nil, err
	}
	signature := l.Signature()
	b := tape.NewBuilder(len(signature.Inputs), len(signature.Covariates))
	call := func(m model.Model) []tape.Node { return b.Call(m, b.Inputs(), b.Covariates()) }
	outputs, realized, mean := call(struct{ model.Model }{l}), call(realization), call(struct{ model.Model }{l.problem.Latent})
	for k := range outputs {
		outputs[k] = b.Apply(tape.Add, outputs[k], b.Apply(tape.Sub, realized[k], mean[k]))
	}
	return b.Compile(signature, outputs)
}

func (l *linearModel) NewEvaluator() model.Evaluator { return affineEvaluator{l} }

type affineEvaluator struct{ *linearModel }

func (e affineEvaluator) Cause(int) error { return nil }

func (e affineEvaluator) Eval(ctx context.Context, u, d, y model.Block) error {
	return e.Jacobian(ctx, u, d, y, nil)
}

func (e affineEvaluator) Jacobian(ctx context.Context, u, d, y, jacobian model.Block) (err error) {
	var point, row, last []float64
	var current affineMap
	for i := range y[0] {
		if row = d.Point(row[:0], i); i == 0 || !slices.Equal(row, last) {
			if current, err = e.getMap(ctx, row); err != nil {
				return err
			}
			last = append(last[:0], row...)
		}
		point = u.Point(point[:0], i)
		for k, offset := range current.offset {
			derivatives := current.h.RawRowView(k)
			y[k][i] = offset + vec.Dot(derivatives, point)
			for j := 0; jacobian != nil && j < len(derivatives); j++ {
				jacobian[k*len(derivatives)+j][i] = derivatives[j]
			}
		}
	}
	return ctx.Err()
}

func (l *linearModel) newProblem() (*problem.Problem, error) {
	p := l.problem
	distributions := make([]*dist.Law, len(p.Mean))
	for j, mean := range p.Mean {
		distributions[j] = dist.Of(dist.Link{Mean: mean, SD: p.SD[j]}.Marginal())
	}
	var corr mat.Matrix
	if all, _ := p.Law.Corr(); all != nil {
		var free mat.SymDense
		free.SubsetSym(all, p.Free)
		corr = &free
	}
	spec := p.Spec
	var err error
	if spec.Law, err = dist.Joint(parallel.Pool{}, p.Labels(), distributions, corr); err != nil {
		return nil, err
	}
	spec.Model = l
	return problem.New(context.Background(), spec)
}
