package golang

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"

	"github.com/wellposed/wellposed/lang"
	"github.com/wellposed/wellposed/runtime/internal/golang/machine"
	"github.com/wellposed/wellposed/runtime/internal/golang/symbolic"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/tape"
	"github.com/wellposed/wellposed/stdlib/value"
)

// traceModel returns the func's tape after verifying it against the func itself, or else the reason why there is none.
func (r *boundFunc) traceModel(env *value.Env, f modelAdapter, use value.Use) (m model.Model, reason string, err error) {
	if r.findRecord == nil {
		return nil, r.blackBoxReason, nil
	} else if env.Context.Value(r) != nil {
		return nil, "it calls itself through a model", nil
	}
	inner := *env
	inner.Context, inner.InModel, inner.Tracing = context.WithValue(env.Context, r, true), true, true
	trace := value.NewTrace(len(f.Inputs), len(f.Covariates))
	result, err := r.executeSymbolically(&inner, f, trace)
	var program *tape.Program
	if f.Outputs = r.outputNames(len(result.Outputs)); err == nil {
		program, err = r.compileTrace(env, f, trace, result)
	}
	if err == nil && program.Traits().BlackBox == "" { // a tape that calls a black box may be expensive or have side effects
		inner.Tracing = false
		var verified []*point
		if verified, err = r.verifyTape(&inner, f, program, use); err == nil && result.MayDivert {
			err = checkNotAllDiverted(env.Context, f, trace, result.Diverted, verified)
		}
	}
	if err != nil {
		return nil, describeTraceError(err), env.Context.Err()
	}
	return program, "", nil
}

func (r *boundFunc) executeSymbolically(env *value.Env, f modelAdapter, trace *value.Trace) (result symbolic.Result, err error) {
	err = r.withCaller(env, func(c caller) error {
		record := r.findRecord(c.machine)
		if record == nil {
			return symbolic.Untraceable(r.blackBoxReason)
		}
		arguments, err := f.buildArguments(c, &point{x: symbolic.EncodeArguments(trace.Inputs()), d: symbolic.EncodeArguments(trace.Covariates())})
		if err != nil {
			return err
		}
		c.machine.Depth = env.Depth
		result, err = symbolic.Trace(symbolic.Environment{Trace: trace, Machine: c.machine, LibraryLock: r.libraryLock}, record, arguments)
		return err
	})
	if err == nil && len(result.Outputs) == 0 {
		err = errors.New("it returns no numbers")
	}
	return result, err
}

// compileTrace compiles a traced func. The interpreter evaluates the points at which it panics or returns an error.
func (r *boundFunc) compileTrace(env *value.Env, f modelAdapter, trace *value.Trace, result symbolic.Result) (*tape.Program, error) {
	outputs := result.Outputs
	if result.MayDivert {
		outputs = trace.Divert(result.Diverted, r.newBlackBox(env, f, "it is interpreted"), outputs)
	} else {
		for k, n := range outputs { // Diverted is 0, or NaN where a loop does not end
			outputs[k] = trace.Apply(tape.Add, n, result.Diverted)
		}
	}
	program, err := trace.Compile(f.Signature, outputs)
	if err == nil && (program.HasDeepDecisions() || result.MaySelectPoint && !program.HasStepCheck()) {
		return program.WithStepCheck()
	}
	return program, err
}

func describeTraceError(err error) string {
	var reason symbolic.Untraceable
	var located *lang.Error
	switch {
	case errors.As(err, &reason):
		return string(reason)
	case errors.As(err, &located):
		return located.Err.Error()
	}
	return err.Error()
}

const (
	// tapeTolerance is the largest accepted difference between a tape and its func, relative to the output's magnitude. The
	// kernels differ from package math in the last bits, which cancellation amplifies; a tracing bug is far larger.
	tapeTolerance = 1e-7
	// maxVerifiedSteps bounds the iterations and calls that the interpreter spends on a test point, where a loop may be endless.
	maxVerifiedSteps = 50_000
)

// verifyTape compares m with the func at those test points where the func succeeds, and returns them.
func (r *boundFunc) verifyTape(env *value.Env, f modelAdapter, m model.Model, use value.Use) (verified []*point, err error) {
	var expected [][]float64
	err = r.withCaller(env, func(c caller) error {
		defer c.machine.LimitSteps(0)
		for i, at := range generateTestPoints(f, use) {
			c.machine.LimitSteps(maxVerifiedSteps)
			if y, err := f.evaluate(c, &point{x: slices.Clone(at.x), d: slices.Clone(at.d)}, nil); err == nil {
				verified, expected = append(verified, at), append(expected, y)
			} else if i == 0 && errors.Is(err, machine.ErrStepLimit) {
				break
			}
		}
		return env.Context.Err()
	})
	magnitude := make([]float64, len(f.Outputs))
	for i, y := range expected {
		if len(y) != len(magnitude) {
			return nil, errTapeMismatch
		}
		for k := range y {
			if i < 3 && num.IsFinite(y[k]) { // near the typical point
				magnitude[k] = max(magnitude[k], math.Abs(y[k]))
			}
		}
	}
	for i, y := range expected {
		actual, err := model.EvaluatePoint(env.Context, m, verified[i].x, verified[i].d)
		if err != nil && (env.Context.Err() != nil || !slices.ContainsFunc(y, math.IsNaN)) {
			return nil, err
		}
		for k := range actual {
			if (num.IsFinite(y[k]) || num.IsFinite(actual[k])) && !(math.Abs(actual[k]-y[k]) <= tapeTolerance*max(magnitude[k], min(math.Abs(y[k]), math.MaxFloat64))) {
				return nil, errTapeMismatch
			}
		}
	}
	return verified, err
}

const errTapeMismatch = symbolic.Untraceable("its tape did not agree with it")

// checkNotAllDiverted rejects a tape that leaves to the interpreter most of the points at which the func succeeds.
func checkNotAllDiverted(ctx context.Context, f modelAdapter, trace *value.Trace, diverted tape.Node, points []*point) error {
	f.Outputs = []string{"diverted"}
	m, err := trace.Compile(f.Signature, []tape.Node{diverted})
	if err != nil {
		return err
	}
	count := 0
	for _, at := range points {
		if y, err := model.EvaluatePoint(ctx, m, at.x, at.d); err == nil && y[0] == 1 {
			count++
		}
	}
	if 2*count > len(points) {
		return symbolic.Untraceable("at typical inputs it overflows an integer, recovers from a panic or uses a slice that may be nil")
	}
	return nil
}

// generateTestPoints returns the typical point and four perturbations of it, by up to 0.1, 0.1, 1 and 3 times its magnitude.
func generateTestPoints(f modelAdapter, use value.Use) (points []*point) {
	const inverseGoldenRatio = 0.6180339887498949 // its multiples modulo 1 form a low-discrepancy sequence that avoids special values
	for trial, radius := range []float64{0, 0.1, 0.1, 1, 3} {
		perturb := func(typical []float64, n, phase int) (numbers []float64) {
			if len(typical) != n {
				typical = slices.Repeat([]float64{1}, n)
			}
			for j, x := range typical {
				_, fraction := math.Modf(inverseGoldenRatio * float64(phase+trial+7*j))
				numbers = append(numbers, x+radius*(2*fraction-1)*cmp.Or(x, 1))
			}
			return numbers
		}
		points = append(points, &point{x: perturb(use.X, len(f.Inputs), 1), d: perturb(use.D, len(f.Covariates), 4)})
	}
	return points
}
