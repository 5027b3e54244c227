package eval

import (
	"context"
	"slices"

	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/tape"
	"github.com/wellposed/wellposed/stdlib/value"
)

// specialize returns a model that fixes as few covariates as it can, or nil unless the body can be traced with all of
// them fixed at each of the sample rows.
func (l layout) specialize(env *value.Env, samples [][]float64) (_ model.Model, err error) {
	if l.Model, err = l.freeze(env); err != nil {
		return nil, err
	}
	isFixed := l.fixAllCovariates()
	var program *tape.Program
	canTrace := func() bool {
		return !slices.ContainsFunc(samples, func(d []float64) bool {
			traced, _, err := l.traceBody(env, isFixed, d)
			if err == nil {
				program = traced
			}
			return err != nil
		})
	}
	samples = slices.DeleteFunc(slices.Clone(samples), func(d []float64) bool { // rows at which every evaluation fails
		_, trace, err := l.traceBody(env, isFixed, d)
		return err != nil && !mayNeedValues(err, trace)
	})
	if len(samples) == 0 || !canTrace() {
		return nil, env.Context.Err()
	}
	for i := l.inputCount; i < len(isFixed); i++ {
		if isFixed[i] = false; !slices.Contains(isFixed, true) || !canTrace() {
			isFixed[i] = true
		}
	}
	l.signature.Outputs = program.Signature().Outputs
	return l.newSpecialization(env, isFixed, program.Traits()), env.Context.Err()
}

func (l layout) fixAllCovariates() []bool {
	return append(make([]bool, l.inputCount), slices.Repeat([]bool{true}, len(l.sizes)-l.inputCount)...)
}

// newSpecialization returns a model that traces the body of a frozen model once for each distinct value of the covariate
// parameters in isFixed.
func (l layout) newSpecialization(env *value.Env, isFixed []bool, traits model.Traits) model.Model {
	var keyColumns []int
	column := 0
	for i := l.inputCount; i < len(isFixed); i++ {
		for range l.sizes[i].Len() {
			if isFixed[i] {
				keyColumns = append(keyColumns, column)
			}
			column++
		}
	}
	base := value.Env{Depth: env.Depth, Session: env.Session}
	return value.NewSpecialization(l.signature, traits, keyColumns, func(ctx context.Context, d []float64) (model.Model, error) {
		env := base
		env.Context = ctx
		program, trace, err := l.traceBody(&env, isFixed, d)
		switch {
		case len(keyColumns) < len(d) && mayNeedValues(err, trace): // the samples did not take this path
			return l.newSpecialization(&env, l.fixAllCovariates(), traits), nil
		case mayNeedValues(err, trace):
			return l.wrapBlackBox(&env, describeTraceError(err)), nil
		case isFatal(err):
			return nil, model.Fatal(err)
		}
		return program, err
	})
}
