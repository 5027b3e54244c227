package eval

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/wellposed/wellposed/lang"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/value"
)

// describeTraceError returns the line at which tracing failed, and the cause.
func describeTraceError(err error) string {
	var located *lang.Error
	if !errors.As(err, &located) {
		return err.Error()
	}
	line, _ := located.Span.Position()
	return fmt.Sprintf("on line %d, %v", line, located.Err)
}

// newBlackBox wraps a frozen copy of the model as a function that interprets the body at each point. It evaluates the
// body once, at x and d, to count the outputs. traceErr is the error with which tracing failed.
func (l layout) newBlackBox(env *value.Env, x, d []float64, traceErr error) (_ model.Model, err error) {
	if l.Model, err = l.freeze(env); err != nil {
		return nil, err
	}
	results, err := l.interpretBody(env, x, d)
	switch {
	case isFatal(err) || env.Context.Err() != nil:
		return nil, err
	case err != nil && !errors.Is(traceErr, value.ErrSymbolic): // the body fails on numbers as it does on symbols
		return nil, traceErr
	case err != nil: // it may still succeed at other points
		results = slices.Repeat([]any{0.0}, len(l.outputs))
	}
	if l.signature.Outputs = l.outputNames(results); len(l.signature.Outputs) == 0 {
		return nil, lang.Errorf(l.name, "the model returns no numbers")
	}
	return l.wrapBlackBox(env, describeTraceError(traceErr)), nil
}

func (l layout) interpretBody(env *value.Env, x, d []float64) ([]any, error) {
	arguments, err := l.decodeArguments(x, d)
	if err != nil {
		return nil, err
	}
	f, err := l.newFrame(env)
	if err != nil {
		return nil, err
	}
	return l.runBody(f, arguments)
}

// wrapBlackBox returns the black box of a frozen model whose outputs are known. reason explains why tracing failed.
func (l layout) wrapBlackBox(env *value.Env, reason string) model.Model {
	signature, depth, session := l.signature, env.Depth, env.Session
	return model.Func(signature, reason, func(ctx context.Context, x, d, y []float64) error {
		results, err := l.interpretBody(&value.Env{Context: ctx, Depth: depth, Session: session}, x, d)
		if isFatal(err) {
			return model.Fatal(err)
		} else if err != nil {
			return err
		}
		outputs, err := flattenValues(results)
		if err == nil && outputs.Len() != len(y) {
			return model.NewOutputCountError(signature.Name, outputs.Len(), len(y))
		}
		copy(y, outputs.Numbers)
		return err
	})
}

// isFatal reports whether an error is a defect of the model, and not a failure at one point.
func isFatal(err error) bool {
	return model.IsFatal(err) || errors.Is(err, value.ErrTooDeep) || errors.Is(err, errUnknownName)
}

func valuesOrOnes(values []float64, n int) []float64 {
	if len(values) == n {
		return values
	}
	return slices.Repeat([]float64{1}, n)
}
