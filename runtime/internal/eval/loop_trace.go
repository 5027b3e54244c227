package eval

import (
	"errors"
	"fmt"
	"slices"

	"github.com/wellposed/wellposed/lang"
	"github.com/wellposed/wellposed/stdlib/tape"
	"github.com/wellposed/wellposed/stdlib/value"
)

// A loop of known length is unrolled by preference: it then has reverse-mode and second derivatives, and an ODE solver
// sees its switches. These are the exceptions.
const (
	// maxUnrolledAfterExit is the most iterations that are unrolled once a point may have left by a test on an input.
	maxUnrolledAfterExit = 16
	// maxUnrolledOperations is the longest tape that is projected for the unrolled loop.
	maxUnrolledOperations = 2_000_000
	// minMeasuredIterations is the number of iterations from which that length is projected.
	minMeasuredIterations = 32
	// maxRecordingOverhead bounds the operations of a recorded iteration, relative to an unrolled one. A symbolic index
	// makes a store cost as much as its whole vector.
	maxRecordingOverhead = 8
)

// unroller decides when the remaining iterations of a loop are recorded as a tape.Loop.
type unroller struct {
	*loop
	trace        *value.Trace
	count        int
	jumpsAtEntry jumpList
	lenAtEntry   int
	hasFailed    bool
}

// newUnroller returns nil unless the frame is part of a trace.
func newUnroller(f *frame, l *loop, count int) *unroller {
	trace := f.trace
	if trace == nil {
		return nil
	}
	trace.HasLoops = true
	return &unroller{loop: l, trace: trace, count: count, jumpsAtEntry: f.jumps, lenAtEntry: trace.Len()}
}

// tryRecording records the iterations from index on, if that is necessary or cheaper, and reports whether it has.
func (u *unroller) tryRecording(f *frame, index int, iterate iteration) (bool, error) {
	var mayHaveLeft, dependsOnInput bool
	for _, j := range f.jumps {
		if old, existed := u.jumpsAtEntry.find(j.exit); !existed || old.taken != j.taken {
			mayHaveLeft, dependsOnInput = true, dependsOnInput || u.trace.DependsOnInput(j.taken)
		}
	}
	operationCount := float64(u.trace.Len() - u.lenAtEntry)
	perIteration, projected := operationCount/float64(max(index, 1)), 2*operationCount
	if u.count != unknownCount {
		projected = perIteration * float64(u.count)
	}
	isNecessary := mayHaveLeft && u.count == unknownCount
	isCheaper := dependsOnInput && u.count-index > maxUnrolledAfterExit || index >= minMeasuredIterations && projected > maxUnrolledOperations
	if !isNecessary && (!isCheaper || u.hasFailed) {
		return false, nil
	}
	before, maxOperations := f.branchState, tape.MaxOperations
	if !isNecessary {
		maxOperations = int(maxRecordingOverhead*perIteration) + 100
	}
	f.locals = slices.Clone(f.shareLocals())
	err := wrapSpeculativeError(u.recordRemainder(f, index, iterate, maxOperations))
	if !isNecessary && errors.Is(err, value.ErrSymbolic) {
		f.branchState, u.hasFailed = before, true
		return false, nil
	}
	return true, err
}

// recordRemainder traces one iteration on loop variables, and adds the jumps by which the loop ends to the frame.
func (u *unroller) recordRemainder(f *frame, index int, iterate iteration, maxOperations int) error {
	t, earlier, lenBefore := u.trace, f.jumps, u.trace.Len()
	line, _ := u.span.Position()
	counter := t.NewLoopVariable()
	recorded := tape.Loop{
		Name: fmt.Sprintf("the loop at line %d", line), Enter: t.RecordPathCondition(),
		Variables: []tape.Node{counter}, Initial: []tape.Node{t.Const(float64(index))}, Next: []tape.Node{t.Apply(tape.Add, counter, t.Const(1))},
	}
	carried := u.replaceLocalsByVariables(f, &recorded)
	var hasItem any = true
	if u.count != unknownCount {
		hasItem, recorded.MaxIterations = t.Symbol(t.Apply(tape.Less, counter, t.Const(float64(u.count))), true), u.count+1
	}
	f.jumps = nil
	err := runSpeculatively(t, t.Const(1), func(int) error {
		return f.runBranch(u.span, hasItem, func(f *frame) error { return iterate(f, loopIndex{symbol: t.Symbol(counter, false)}) }, u.exitLoop)
	})
	if err == nil {
		err = errors.Join(f.resumeAt(u.continueExit), f.recordJump(t))
	}
	if err != nil {
		return err
	} else if t.Len()-lenBefore > maxOperations {
		return lang.Errorf(u.span, "an index in the loop %w", value.ErrSymbolic)
	} else if len(f.jumps) == 0 {
		return attachSpan(u.span, errEndlessLoop)
	}
	for _, variable := range carried {
		next, ok := value.ArrayOf(f.locals[variable.slot].value)
		if f.exit != running { // no point repeats
			next = variable.Array
		} else if !ok || next.Size != variable.Size && (!next.IsBroadcast() || !variable.IsBroadcast()) {
			return lang.Errorf(u.span, "the size of a variable that the loop changes %w", value.ErrSymbolic)
		}
		recorded.Next = append(recorded.Next, next.ToNodes(t)...)
	}
	recorded.Repeat = f.jumps.recordNoneTaken(t)
	ending, err := u.recordEndingJumps(f.jumps, recorded)
	if err == nil {
		f.exit = recordedExit
		f.jumps, err = earlier.concatenate(t, ending)
	}
	f.speculateAfterJumps(t)
	return attachSpan(u.span, errors.Join(err, t.Err()))
}

// carriedLocal is a local whose value at the start of an iteration is an array of loop variables.
type carriedLocal struct {
	slot int
	value.Array
}

// replaceLocalsByVariables adds loop variables for the arrays that the loop may assign. It makes the other assigned locals
// indeterminate, so that an iteration must set them before it reads them.
func (u *unroller) replaceLocalsByVariables(f *frame, recorded *tape.Loop) (carried []carriedLocal) {
	for _, slot := range u.assignedSlots {
		initial, isArray := value.ArrayOf(f.locals[slot].value)
		if f.locals[slot].set(indeterminate{}, false); !isArray {
			continue
		}
		variables := value.Array{Size: initial.Size, Trace: u.trace, IsBoolean: initial.IsBoolean}
		for range initial.Len() {
			variables.Nodes = append(variables.Nodes, u.trace.NewLoopVariable())
		}
		recorded.Variables, recorded.Initial = append(recorded.Variables, variables.Nodes...), append(recorded.Initial, initial.ToNodes(u.trace)...)
		f.locals[slot].set(variables.Value(), false)
		carried = append(carried, carriedLocal{slot, variables})
	}
	return carried
}

// recordEndingJumps records the loop, and returns the jumps of its last iteration in terms of its results.
func (u *unroller) recordEndingJumps(jumps jumpList, recorded tape.Loop) (jumpList, error) {
	t, ending := u.trace, slices.Clone(jumps)
	type result struct {
		destination *any
		array       value.Array
	}
	var results []result
	for k := range ending {
		j := &ending[k]
		j.values, recorded.Results = slices.Clone(j.values), append(recorded.Results, j.taken)
		for i, v := range j.values {
			switch a, isArray := value.ArrayOf(v); {
			case !value.IsSymbolic(v), j.exit != returnExit && !slices.Contains(u.assignedSlots, i):
			case isArray:
				results = append(results, result{&j.values[i], a})
			case j.exit == returnExit:
				return nil, fmt.Errorf("%s that a loop returns %w", value.Kind(v), value.ErrSymbolic)
			default:
				j.values[i] = indeterminate{}
			}
		}
	}
	for _, r := range results {
		recorded.Results = append(recorded.Results, r.array.Nodes...)
	}
	final := t.RecordLoop(recorded)
	for k := range ending {
		ending[k].taken = t.Apply(tape.Floor, final[k]) // Floor marks a boolean as piecewise constant
	}
	final = final[len(ending):]
	for _, r := range results {
		r.array.Nodes, final = final[:r.array.Len():r.array.Len()], final[r.array.Len():]
		for i := 0; i < r.array.Len() && r.array.IsBoolean; i++ {
			r.array.Nodes[i] = t.Apply(tape.Floor, r.array.Nodes[i])
		}
		*r.destination = r.array.Value()
	}
	return ending, nil
}
