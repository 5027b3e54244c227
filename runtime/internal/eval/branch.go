package eval

import (
	"context"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"

	"github.com/wellposed/wellposed/lang"
	"github.com/wellposed/wellposed/stdlib/tape"
	"github.com/wellposed/wellposed/stdlib/value"
)

// runSpeculatively traces code that a numeric evaluation reaches only where condition holds; run is given the branch's
// id. An error there shows only that the model cannot be traced.
func runSpeculatively(trace *value.Trace, condition tape.Node, run func(branchID int) error) error {
	if trace == nil {
		return run(0)
	}
	id := trace.PushBranch(condition)
	defer trace.PopBranch(id)
	return wrapSpeculativeError(run(id))
}

// wrapSpeculativeError converts an error in speculatively traced code to ErrSymbolic, unless it is independent of the branch.
func wrapSpeculativeError(err error) error {
	for _, unconditional := range []error{nil, value.ErrSymbolic, errUnknownName, tape.ErrTooLong, context.Canceled, context.DeadlineExceeded} {
		if errors.Is(err, unconditional) {
			return err
		}
	}
	var located *lang.Error
	if !errors.As(err, &located) {
		return fmt.Errorf("a branch that fails (%v) %w", err, value.ErrSymbolic) //nolint:errorlint // the cause may never occur
	}
	return lang.Errorf(located.Span, "whether a failing line is reached (%v) %w", located.Err, value.ErrSymbolic)
}

// runBranch runs then or otherwise for a bool, and traces both for a *Symbol.
func (f *frame) runBranch(span lang.Span, condition any, then, otherwise statement) error {
	switch condition {
	case true:
		return then(f)
	case false:
		return otherwise(f)
	}
	return f.traceBranches(span, condition.(*value.Symbol), then, otherwise)
}

// traceBranches performs if-conversion: it traces both branches of a symbolic condition, and sets each local to a
// select between its two values.
func (f *frame) traceBranches(span lang.Span, condition *value.Symbol, then, otherwise statement) error {
	t, earlier := condition.Trace, f.jumps
	err := runSpeculatively(t, condition.Node, func(branchID int) (err error) {
		if len(earlier) > 0 {
			defer t.EnterBranch(func() tape.Node { return earlier.recordNoneTaken(t) })()
		}
		var states [2]branchState
		before := f.shareLocals()
		for i, branch := range [...]statement{then, otherwise} {
			if f.branchState = (branchState{locals: slices.Clone(before)}); i == 1 {
				t.NegateBranch(branchID)
			}
			if err := branch(f); err != nil {
				return err
			}
			if err := f.recordJump(t); err != nil {
				return attachSpan(span, err)
			}
			states[i] = f.branchState
		}
		if f.branchState, err = mergeStates(condition, states[0], states[1]); err == nil {
			f.jumps, err = earlier.concatenate(t, f.jumps)
		}
		return attachSpan(span, err)
	})
	f.speculateAfterJumps(t)
	return err
}

// shareLocals returns the locals, which may then be copied.
func (s *branchState) shareLocals() []cell {
	for i := range s.locals {
		s.locals[i].share()
	}
	return s.locals
}

// mergeStates returns the select between the states at the ends of two branches, whose jumps have been recorded.
func mergeStates(condition *value.Symbol, then, otherwise branchState) (merged branchState, err error) {
	switch {
	case then.exit != running:
		merged = otherwise
	case otherwise.exit != running:
		merged = then
	default:
		merged = otherwise
		for i, c := range otherwise.locals {
			merged.locals[i].set(selectLocal(condition, then.locals[i].value, c.value), false)
		}
	}
	merged.jumps, err = selectJumps(condition, then.jumps, otherwise.jumps)
	return merged, err
}

// selectLocal returns condition ? a : b for a local's values in two branches, or indeterminate if their sizes differ.
func selectLocal(condition *value.Symbol, a, b any) any {
	if areIdentical(a, b) {
		return a
	} else if merged, ok := value.Merge(condition, a, b); ok {
		return merged
	}
	return indeterminate{}
}

// areIdentical reports whether a and b are the same scalar or share the same storage. It does not compare elements.
func areIdentical(a, b any) bool {
	switch a := a.(type) {
	case nil, bool, *value.Array:
		return a == b
	case float64:
		x, ok := b.(float64)
		return ok && math.Float64bits(a) == math.Float64bits(x)
	case *value.Symbol:
		symbol, ok := b.(*value.Symbol)
		return ok && *a == *symbol
	case []float64:
		return isSameSlice(a, b)
	case []bool:
		return isSameSlice(a, b)
	case value.List:
		return isSameSlice(a, b)
	}
	return reflect.ValueOf(a).Comparable() && a == b
}

func isSameSlice[S ~[]E, E any](a S, other any) bool {
	b, ok := other.(S)
	return ok && len(a) == len(b) && (len(a) == 0 || &a[0] == &b[0])
}
