package symbolic

import (
	"errors"
	"fmt"
	"go/ast"
	"go/token"
	"go/types"
	"maps"
	"math"
	"slices"

	"github.com/wellposed/wellposed/stdlib/tape"
)

// An unrolled loop has concrete indices, reverse-mode and second derivatives, and branches that the ODE solver can see. So
// a loop becomes a tape.Loop only when unrolling would waste work or not end.
const (
	// maxUnrolledOperations is the size above which a loop of at least minLoopIterations is not unrolled.
	maxUnrolledOperations, minLoopIterations = 100_000, 16
	// maxShortLoop is the number of remaining iterations that are unrolled even if an input can end the loop earlier.
	maxShortLoop = 4
	// maxSearchLength is the same for a search, a loop that indexes by its counter or whose end depends on no other state.
	maxSearchLength = 1024
	// maxUnboundedUnrolling is how often a loop without a known bound is unrolled in the hope that it can then be recorded.
	maxUnboundedUnrolling = 16
	// maxConcreteIterations is the length at which a loop without a known bound is recorded, since it may be endless.
	maxConcreteIterations = 1 << 18
)

const errSearch = Untraceable("a loop indexes a long slice by its counter, and is too long to unroll")

// loopParts describes a loop: while test() { body(); advance() }, where continue jumps to advance, which may be nil.
type loopParts struct {
	test          func() datum
	body, advance func()
}

func (t *tracer) executeLoop(s ast.Stmt, label types.Object, parts loopParts) {
	t.executeBreakable(label, func(targets *branchTargets) { t.iterate(s, targets, parts) })
}

// iterate unrolls a loop until it ends or its remainder is recorded as a tape.Loop.
func (t *tracer) iterate(s ast.Stmt, targets *branchTargets, parts loopParts) {
	// The gap in the loop's comparison, as between i and n, shrinks by a constant if the loop has a fixed bound.
	gap, remaining := math.NaN(), math.Inf(1)
	test := func() {
		t.lastGap = math.NaN()
		condition := parts.test()
		if remaining = math.Inf(1); t.lastGap < gap {
			remaining = math.Ceil(t.lastGap / (gap - t.lastGap))
		}
		gap = t.lastGap
		t.branch(condition, nil, func() { t.jump(targets.exit) })
	}
	executeIteration := func() {
		targets.next = t.openJoin()
		t.run(parts.body)
		t.closeJoin(targets.next)
		t.run(parts.advance)
		t.run(test)
	}
	test()
	firstNode, firstIteration, maskedCount := t.Trace.Len(), 0, 0
	for iteration := 0; !t.isDead; iteration++ {
		t.poll()
		isMasked := t.condition != targets.exit.entry // some points have left the loop
		r := planRecording(iteration, maskedCount, isMasked, remaining, float64(t.Trace.Len()-firstNode)/float64(max(iteration-firstIteration, 1)))
		if r != nil {
			savedGap, savedRemaining := gap, remaining
			r.name = fmt.Sprint("the loop at ", t.frame.Span(s.Pos()))
			err := t.recordLoop(r, executeIteration)
			if err == nil {
				return
			}
			gap, remaining, firstNode, firstIteration = savedGap, savedRemaining, t.Trace.Len(), iteration
			isHopeless := math.IsInf(remaining, 1) && (maskedCount >= maxUnboundedUnrolling && !errors.Is(err, errSearch) || iteration > tape.DefaultMaxIterations)
			if isHopeless || maskedCount > 2*maxSearchLength {
				panic(abortTrace{err})
			}
		}
		if isMasked {
			maskedCount++
		}
		executeIteration()
	}
}

// planRecording decides whether to try to record a loop before an iteration, and how. A failed attempt is repeated when the
// count of iterations has doubled. maskedCount counts those that not all points took, remaining may be +Inf, and
// operationCount is the mean size of an unrolled iteration.
func planRecording(iteration, maskedCount int, isMasked bool, remaining, operationCount float64) *recording {
	isPowerOfTwo := func(n int) bool { return n&(n-1) == 0 }
	total := float64(iteration) + remaining
	if math.IsInf(remaining, 1) {
		total = float64(2 * iteration)
	}
	isLong := total*operationCount > maxUnrolledOperations && min(remaining, total) >= minLoopIterations
	r := &recording{maxTableLength: minLoopIterations + int(operationCount)} // a store by index costs an operation per element
	if total*operationCount > tape.MaxOperations/2 {
		r.maxTableLength += 4 * maxSearchLength
	}
	switch {
	case isMasked && isPowerOfTwo(maskedCount) && remaining > maxShortLoop:
		if !isLong && maskedCount < maxSearchLength {
			r.maxTableLength, r.rejectsSearch = 0, remaining <= maxSearchLength
		}
	case isMasked || iteration == 0 || !isPowerOfTwo(iteration):
		return nil
	case isLong && !math.IsInf(remaining, 1):
		r.maxIterations = int(min(2*remaining, math.MaxInt32))
	case !isLong && (iteration < maxConcreteIterations || !math.IsInf(remaining, 1)):
		return nil
	}
	return r
}

// recording is an attempt to record the remainder of a loop as a tape.Loop.
type recording struct {
	name          string
	maxIterations int
	// maxTableLength is the longest slice of symbols that may be indexed by a counter, at the cost of selecting among them.
	// If it is 0, not even constants may be.
	maxTableLength int
	// rejectsSearch fails the attempt if the loop's end depends on no state but counters.
	rejectsSearch bool

	// exit collects the paths that leave the loop, and exitCode holds the index in exitTargets of where each goes.
	exit        *join
	exitCode    *cell
	exitTargets []*join
}

// checkCounterIndex fails the current recording if index is a counter, and selecting among length values is too costly.
func (t *tracer) checkCounterIndex(index tape.Node, length int) {
	if t.recording != nil && t.getProperties(index)&counter != 0 && length > t.recording.maxTableLength {
		panic(abortTrace{errSearch})
	}
}

// redirectExit returns the join that stands for target, which lies outside the loop being recorded.
func (t *tracer) redirectExit(target *join) *join {
	r := t.recording
	if !slices.Contains(r.exitTargets, target) {
		r.exitTargets = append(r.exitTargets, target)
	}
	t.write(r.exitCode, integer(slices.Index(r.exitTargets, target)))
	return r.exit
}

// recordLoop records the remaining iterations, and sends the paths that leave the loop to their targets. If that is not
// possible, it restores the state and returns the reason.
func (t *tracer) recordLoop(r *recording, executeIteration func()) error {
	before, entry := t.saveCheckpoint(), t.suspend()
	if before.recording != nil {
		r.maxTableLength = min(r.maxTableLength, before.recording.maxTableLength)
	}
	state := &loopState{entryBirth: entry.birth, byCell: map[*cell]*carriedCell{}}
	var exitCode datum
	err := catchUntraceable(func() {
		// Each pass may find more cells that the loop changes. The last one finds none.
		for {
			l, changes, isStable := t.traceIteration(r, state, executeIteration)
			if isStable {
				l.Enter = t.recordCondition(entry.condition, nil)
				if before.mayDivert {
					l.Enter = t.and(l.Enter, t.not(before.diverted))
				}
				exitCode = t.finishLoop(r, l, changes)
				return
			}
			t.restoreCheckpoint(before, entry)
			entry = t.suspend()
		}
	})
	if err != nil {
		t.restoreCheckpoint(before, entry)
		return err
	}
	t.discard(entry)
	t.recording, t.condition, t.Diverted = before.recording, entry.condition, t.or(before.diverted, t.Diverted)
	for i, target := range r.exitTargets {
		if i == len(r.exitTargets)-1 {
			t.jump(target)
		} else if !t.isDead {
			t.branch(t.compare(token.LEQ, exitCode, integer(i)), func() { t.jump(target) }, nil)
		}
	}
	t.isDead = true
	return nil
}

// traceIteration executes one iteration on loop variables. If state is stable, it continues on the paths that leave the
// loop, and returns the loop without Enter and Results, and the cells that it may have changed.
func (t *tracer) traceIteration(r *recording, state *loopState, executeIteration func()) (l tape.Loop, changes loopChanges, isStable bool) {
	changes = loopChanges{firstNode: tape.Node(t.Trace.Len()), entryBirth: state.entryBirth}
	l = tape.Loop{Name: r.name, MaxIterations: r.maxIterations}
	t.generalizeState(state, &l)
	t.condition, t.Diverted, t.recording = nil, t.Trace.Const(0), r
	r.exit, r.exitCode, r.exitTargets = t.openJoin(), t.newCell(null{}), nil
	head := t.suspend()
	executeIteration()
	if t.isDead {
		abortf("a loop cannot be recorded") // it ends in this iteration, which is then unrolled
	}
	t.discard(head)
	if !t.collectNextState(state, head, &l) {
		return l, changes, false
	}
	l.Repeat = t.and(t.not(t.Diverted), t.recordCondition(t.condition, nil))
	if r.rejectsSearch && t.getProperties(l.Repeat)&fromState == 0 {
		panic(abortTrace{errSearch})
	}
	t.isDead = true
	t.closeJoin(r.exit)
	changes.cells = slices.Concat(state.listCells(), slices.DeleteFunc(head.order, func(c *cell) bool { return c.birth > state.entryBirth }))
	return l, changes, true
}

// finishLoop records l, and replaces each symbol that the last iteration leaves in memory by a result of the loop. It
// returns the exit code. t.Diverted becomes a result too, and so is NaN where the loop does not end.
func (t *tracer) finishLoop(r *recording, l tape.Loop, changes loopChanges) (exitCode datum) {
	l.Results = []tape.Node{t.Diverted}
	indices := map[tape.Node]int{}
	if changes.cells = append(changes.cells, r.exitCode); t.isDead {
		changes.cells = nil
	}
	t.replaceSymbols(changes, func(s symbol) datum {
		if _, seen := indices[s.node]; !seen {
			indices[s.node], l.Results = len(l.Results), append(l.Results, s.node)
		}
		return s
	})
	results := t.Trace.RecordLoop(l)
	t.replaceSymbols(changes, func(s symbol) datum {
		result := results[indices[s.node]]
		t.addProperties(result, t.getProperties(s.node)&fromLogarithm|fromState)
		return t.fromCallResult(result, s.kind)
	})
	t.Diverted = t.apply(tape.Floor, results[0])
	return r.exitCode.content
}

// checkpoint is the part of a tracer, other than memory, that a failed attempt to record a loop must restore.
type checkpoint struct {
	frame        *frame
	frameContent frame
	recording    *recording
	suspended    []*path
	joinCount    int
	diverted     tape.Node
	mayDivert    bool
}

func (t *tracer) saveCheckpoint() checkpoint {
	c := checkpoint{t.frame, *t.frame, t.recording, slices.Clone(t.suspended), len(t.joins), t.Diverted, t.MayDivert}
	c.frameContent.locals, c.frameContent.labels = maps.Clone(t.frame.locals), maps.Clone(t.frame.labels)
	return c
}

// restoreCheckpoint returns to c, with the memory and the condition of entry.
func (t *tracer) restoreCheckpoint(c checkpoint, entry *path) {
	t.frame, t.recording, t.suspended, t.joins = c.frame, c.recording, slices.Clone(c.suspended), t.joins[:c.joinCount]
	t.Diverted, t.MayDivert = c.diverted, c.mayDivert
	*t.frame = c.frameContent
	t.frame.locals, t.frame.labels = maps.Clone(t.frame.locals), maps.Clone(t.frame.labels)
	t.resume(entry)
}

// catchUntraceable returns the reason with which execute ends the trace. Other errors, such as cancellation, pass through.
func catchUntraceable(execute func()) (err error) {
	defer func() {
		cause := recover()
		if aborted, ok := cause.(abortTrace); ok && errors.As(aborted.err, new(Untraceable)) {
			err = aborted.err
		} else if cause != nil {
			panic(cause)
		}
	}()
	execute()
	return nil
}
