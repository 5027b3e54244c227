package golang

import (
	"context"
	"reflect"
	"slices"

	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/value"
)

// specialize returns a model that traces the func once for each distinct value of as few covariates as it can, for a func
// that needs their values, as make([]float64, int(d[0])) does. It returns nil if fixing them all is not enough.
func (r *boundFunc) specialize(env *value.Env, f modelAdapter, use value.Use) (model.Model, error) {
	keyColumns := make([]int, len(f.Covariates))
	for j := range keyColumns {
		keyColumns[j] = j
	}
	sample, _, err := r.traceModel(env, f.fixCovariates(keyColumns, use.D), use)
	if sample == nil {
		return nil, err
	}
	for j := range f.Covariates {
		fewer := slices.DeleteFunc(slices.Clone(keyColumns), func(column int) bool { return column == j })
		if m, _, err := r.traceModel(env, f.fixCovariates(fewer, use.D), use); err != nil {
			return nil, err
		} else if m != nil {
			keyColumns = fewer
		}
	}
	f.Signature = sample.Signature()
	base := value.Env{Dir: env.Dir, Depth: env.Depth, Session: new(*env.Session)}
	return value.NewSpecialization(f.Signature, sample.Traits(), keyColumns, func(ctx context.Context, d []float64) (model.Model, error) {
		env := base
		env.Context = ctx
		m, reason, err := r.traceModel(&env, f.fixCovariates(keyColumns, d), value.Use{X: use.X, D: d})
		if m == nil {
			m = r.newBlackBox(&env, f, reason)
		}
		return m, err
	}), nil
}

// fixCovariates returns f with the covariates at columns replaced by their values in d.
func (f modelAdapter) fixCovariates(columns []int, d []float64) modelAdapter {
	buildArguments := f.buildArguments
	f.buildArguments = func(c caller, at *point) ([]reflect.Value, error) {
		fixed := &point{x: at.x, d: slices.Clone(at.d)}
		for _, j := range columns {
			fixed.d[j] = d[j]
		}
		return buildArguments(c, fixed)
	}
	return f
}
