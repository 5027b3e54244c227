package tape

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
)

const (
	// cycleCheckInterval is the number of iterations between two searches for a repeated state. It is a power of 2.
	cycleCheckInterval = 64
	// minPointsToAbort is the number of points of one block that, by all reaching the iteration limit, abort the whole
	// call: every further block would take as long to fail.
	minPointsToAbort = 64
)

// iterationMeter, as a context value under iterationMeterKey, observes and limits the loops of one goroutine.
type iterationMeter struct {
	longest int // the most iterations that a loop has completed
	limit   int // 0 for each loop's own limit
}

type iterationMeterKey struct{}

// loopEvaluator runs a loop's body on the lanes, the points that are still iterating. They occupy the first rows of its
// columns: a finished lane is overwritten by the last one, so an iteration costs only what its lanes need.
type loopEvaluator struct {
	*loopModel
	startEvaluator, bodyEvaluator, tangentEvaluator model.Evaluator
	afterJacobian                                   bool // the last call was Jacobian

	current, next   model.Block // the outputs of start, and those of body
	arguments       model.Block
	points          []int // the point of each lane
	finished, moved []int // scratch lists of lanes
	// checkpoint holds, by point, the control state at the latest iteration that is a power of 2 (Brent's algorithm).
	checkpoint model.Block
	causes     map[int]error
}

func (m *loopModel) NewEvaluator() model.Evaluator {
	return &loopEvaluator{loopModel: m, startEvaluator: m.start.NewEvaluator(), bodyEvaluator: m.body.NewEvaluator()}
}

func (e *loopEvaluator) Cause(i int) error {
	if e.afterJacobian {
		return e.tangentEvaluator.Cause(i)
	}
	return e.causes[i]
}

func (e *loopEvaluator) Jacobian(ctx context.Context, x, d, y, jacobian model.Block) error {
	if e.tangentEvaluator == nil {
		tangent, err := e.getTangentProgram(ctx)
		if err != nil {
			return err
		}
		e.tangentEvaluator = tangent.NewEvaluator()
	}
	e.afterJacobian = true
	return e.tangentEvaluator.Eval(ctx, x, d, slices.Concat(y, jacobian))
}

func (e *loopEvaluator) Eval(ctx context.Context, x, d, y model.Block) error {
	e.afterJacobian, e.causes = false, nil
	if err := e.startLanes(ctx, x, d, y); err != nil {
		return err
	}
	limit := e.maxIterations
	meter, _ := ctx.Value(iterationMeterKey{}).(*iterationMeter)
	if meter != nil && meter.limit > 0 {
		limit = min(limit, meter.limit)
	}
	for iteration := 1; len(e.points) > 0; iteration++ {
		if err := e.bodyEvaluator.Eval(ctx, e.current[:len(e.current)-1], nil, e.next); err != nil {
			return err
		}
		if len(e.body.calls) > 0 && !e.next.Finite() {
			for lane, point := range e.points {
				e.recordCause(point, e.bodyEvaluator.Cause(lane))
			}
		}
		repeat := e.next[e.stateCount]
		if iteration%cycleCheckInterval == 0 {
			e.failCyclingLanes(iteration, len(y[0]))
		}
		if iteration == limit {
			err := fmt.Errorf("%s did not end within %d iterations", e.name, limit)
			if limit == e.maxIterations && len(y[0]) >= minPointsToAbort && vec.Sum(repeat) == float64(len(y[0])) {
				return err
			}
			for lane := range e.points {
				e.failLane(lane, err)
			}
		}
		someFinished := vec.Sum(repeat) != float64(len(repeat))
		if someFinished {
			e.storeResults(repeat, y)
			if meter != nil && slices.Contains(repeat, 0) {
				meter.longest = max(meter.longest, iteration)
			}
		}
		for i := range e.stateCount {
			e.current[i], e.next[i] = e.next[i], e.current[i]
		}
		if someFinished {
			e.removeFinishedLanes(repeat)
		}
	}
	return nil
}

// startLanes creates a lane for each point that enters the loop, and stores the results of the other points.
func (e *loopEvaluator) startLanes(ctx context.Context, x, d, y model.Block) error {
	n := len(y[0])
	if cap(e.points) < n {
		e.current, e.next = model.NewBlock(len(e.start.outputs), n), model.NewBlock(len(e.body.outputs), n)
		e.points, e.finished, e.moved, e.checkpoint = make([]int, n), make([]int, n+1), make([]int, n+1), nil
	}
	e.resizeLanes(n)
	for i := range e.points {
		e.points[i] = i
	}
	e.arguments = append(append(e.arguments[:0], x...), d...)
	if err := e.startEvaluator.Eval(ctx, e.arguments, nil, e.current); err != nil {
		return err
	}
	if enter := e.current[len(e.current)-1]; vec.Sum(enter) != float64(n) {
		for _, column := range y {
			copy(column, enter) // 0 or NaN at the points that skip the loop
		}
		e.finished = listLanes(e.finished, enter, 0, false)
		e.removeFinishedLanes(enter)
	}
	return nil
}

func (e *loopEvaluator) resizeLanes(n int) {
	e.points = e.points[:n]
	e.current.Resize(n)
	e.next.Resize(n)
}

// listLanes overwrites dst with the lanes from index first whose flag is 1 if isSet, and else with the others. It has no
// data-dependent branch, since flags are unpredictable. dst must have capacity for one more than all lanes.
func listLanes(dst []int, flags []float64, first int, isSet bool) []int {
	dst, count := dst[:cap(dst)], 0
	for lane := first; lane < len(flags); lane++ {
		increment := 0
		if (math.Float64bits(flags[lane]) == math.Float64bits(1)) == isSet {
			increment = 1
		}
		dst[count] = lane
		count += increment
	}
	return dst[:count]
}

// storeResults lists the finished lanes, and copies their results to y.
func (e *loopEvaluator) storeResults(repeat []float64, y model.Block) {
	e.finished = listLanes(e.finished, repeat, 0, false)
	points := e.points
	for k, column := range y {
		results := e.next[e.resultColumns[k]]
		for _, lane := range e.finished {
			column[points[lane]] = results[lane]
		}
	}
	if vec.Finite(repeat) {
		return
	}
	for _, lane := range e.finished {
		if math.IsNaN(repeat[lane]) {
			for _, column := range y {
				column[points[lane]] = math.NaN()
			}
		}
	}
}

// removeFinishedLanes fills the rows of e.finished with the last lanes whose flag is 1.
func (e *loopEvaluator) removeFinishedLanes(flags []float64) {
	laneCount := len(e.points) - len(e.finished)
	e.moved = listLanes(e.moved, flags, laneCount, true)
	finished := e.finished[:len(e.moved)]
	for _, column := range e.current[:len(e.current)-1] {
		for i, lane := range e.moved {
			column[finished[i]] = column[lane]
		}
	}
	for i, lane := range e.moved {
		e.points[finished[i]] = e.points[lane]
	}
	e.resizeLanes(laneCount)
}

// failCyclingLanes fails the lanes whose control state equals its checkpoint, since they can never end.
func (e *loopEvaluator) failCyclingLanes(iteration, pointCount int) {
	if e.checkpoint == nil {
		e.checkpoint = model.NewBlock(e.controlCount, max(pointCount, cap(e.points)))
	}
	for lane, point := range e.points {
		isCycling := iteration > cycleCheckInterval
		for i := 0; isCycling && i < e.controlCount; i++ {
			isCycling = math.Float64bits(e.checkpoint[i][point]) == math.Float64bits(e.next[i][lane])
		}
		if isCycling {
			e.failLane(lane, fmt.Errorf("%s never ends: its variables repeat earlier values", e.name))
		}
		if iteration&(iteration-1) == 0 {
			for i, column := range e.checkpoint {
				column[point] = e.next[i][lane]
			}
		}
	}
}

// failLane ends a lane with NaN results, unless it has just finished.
func (e *loopEvaluator) failLane(lane int, cause error) {
	if repeat := e.next[e.stateCount]; repeat[lane] == 1 {
		repeat[lane] = math.NaN()
		e.recordCause(e.points[lane], cause)
	}
}

// recordCause keeps the first cause of each point.
func (e *loopEvaluator) recordCause(point int, cause error) {
	if e.causes == nil {
		e.causes = map[int]error{}
	}
	if e.causes[point] == nil {
		e.causes[point] = cause
	}
}
