package eval

import (
	"errors"
	"slices"

	"github.com/wellposed/wellposed/stdlib/tape"
	"github.com/wellposed/wellposed/stdlib/value"
)

// exit is where control is being transferred to. Statements are skipped until it is running again.
type exit int

const (
	running exit = iota
	// recordedExit means that every point has taken one of the recorded jumps.
	recordedExit
	returnExit
	// firstLoopExit is the break of an outermost loop. Its continue follows, and then those of each nested loop.
	firstLoopExit
)

// getLoopExits returns the exits of a loop that depth other loops enclose.
func getLoopExits(depth int) (breakExit, continueExit exit) {
	return firstLoopExit + exit(2*depth), firstLoopExit + exit(2*depth+1)
}

// jump is a return, a break or a continue under a symbolic condition.
type jump struct {
	exit  exit
	taken tape.Node
	// values is the results of a return, and otherwise the values of the locals.
	values []any
}

// jumpList has at most one jump for each exit, and a point takes at most one of them. It is immutable.
type jumpList []jump

func (jumps jumpList) find(target exit) (jump, bool) {
	if i := slices.IndexFunc(jumps, func(j jump) bool { return j.exit == target }); i >= 0 {
		return jumps[i], true
	}
	return jump{}, false
}

func (jumps jumpList) recordNoneTaken(t *value.Trace) tape.Node {
	none := t.Const(1)
	for _, j := range jumps {
		none = t.And(none, t.Not(j.taken))
	}
	return none
}

// concatenate returns the jumps of code that runs later only at the points that have taken none of these.
func (jumps jumpList) concatenate(t *value.Trace, later jumpList) (jumpList, error) {
	if len(jumps) == 0 {
		return later, nil
	}
	all, isReached := slices.Clone(jumps), jumps.recordNoneTaken(t)
	for _, j := range later {
		i := slices.IndexFunc(jumps, func(earlier jump) bool { return earlier.exit == j.exit })
		if i < 0 {
			all = append(all, jump{j.exit, t.And(isReached, j.taken), j.values})
			continue
		}
		values, err := selectValues(t.Symbol(jumps[i].taken, true), jumps[i], j)
		if err != nil {
			return nil, err
		}
		all[i] = jump{j.exit, t.Apply(tape.Select, isReached, j.taken, jumps[i].taken), values}
	}
	return all, nil
}

// selectJumps merges the jumps of the two branches of a condition.
func selectJumps(condition *value.Symbol, then, otherwise jumpList) (merged jumpList, err error) {
	t := condition.Trace
	for _, j := range slices.Concat(then, otherwise) {
		if _, isMerged := merged.find(j.exit); isMerged {
			continue
		}
		a, isInThen := then.find(j.exit)
		b, isInOtherwise := otherwise.find(j.exit)
		switch {
		case !isInThen:
			a.taken = t.Const(0)
		case !isInOtherwise:
			b.taken = t.Const(0)
		default:
			if j.values, err = selectValues(condition, a, b); err != nil {
				return nil, err
			}
		}
		if j.taken = condition.Node; a.taken != t.Const(1) || b.taken != t.Const(0) {
			j.taken = t.Apply(tape.Select, condition.Node, a.taken, b.taken)
		}
		merged = append(merged, j)
	}
	return merged, nil
}

var errReturnsDiffer = errors.New("the model's returns differ in the number or size of their values")

// selectValues selects between the values of two jumps to one exit.
func selectValues(condition *value.Symbol, a, b jump) ([]any, error) {
	if len(a.values) != len(b.values) {
		return nil, errReturnsDiffer
	}
	selected := make([]any, len(a.values))
	for i := range selected {
		if selected[i] = selectLocal(condition, a.values[i], b.values[i]); a.exit == returnExit && selected[i] == (indeterminate{}) {
			return nil, errReturnsDiffer
		}
	}
	return selected, nil
}

// recordJump adds the transfer that is in progress, if there is one, to the jumps.
func (s *branchState) recordJump(t *value.Trace) (err error) {
	if s.exit == running || s.exit == recordedExit {
		return nil
	}
	values := s.results
	if s.exit != returnExit {
		values = make([]any, len(s.locals))
		for i := range values {
			values[i] = s.locals[i].share()
		}
	}
	s.jumps, err = s.jumps.concatenate(t, jumpList{{s.exit, t.Const(1), values}})
	s.exit = recordedExit
	return err
}

// resumeAt continues with the points that have jumped to target, and with those that are still running.
func (f *frame) resumeAt(target exit) error {
	if _, exists := f.jumps.find(target); !exists {
		if f.exit == target {
			f.exit = running
		}
		return nil
	}
	if err := f.recordJump(f.trace); err != nil {
		return err
	}
	j, _ := f.jumps.find(target)
	for i, v := range j.values {
		if f.exit == running {
			v = selectLocal(f.trace.Symbol(j.taken, true), v, f.locals[i].value)
		}
		f.locals[i].set(v, false)
	}
	f.exit, f.jumps = running, slices.DeleteFunc(slices.Clone(f.jumps), func(j jump) bool { return j.exit == target })
	return nil
}

// speculateAfterJumps makes the rest of the body speculative once some points may have jumped.
func (f *frame) speculateAfterJumps(t *value.Trace) {
	if len(f.jumps) > 0 && f.endSpeculation == nil {
		f.trace, f.endSpeculation = t, t.EnterBranch(func() tape.Node { return f.jumps.recordNoneTaken(t) })
	}
}
