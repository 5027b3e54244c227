package ode

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/report"
	"github.com/wellposed/wellposed/stdlib/tape"
)

// laneMemoryBudget bounds the numbers that a solver's lanes hold, dense factors included.
const laneMemoryBudget = 1 << 24

// job is one block to solve. jacobian is nil if only values are needed.
type job struct {
	operands, y, jacobian model.Block
	causes                map[int]error
}

func (j job) getOperand(operand, point int) float64 {
	column := j.operands[operand]
	return column[min(point, len(column)-1)]
}

// solver is one goroutine's workspace for a system.
type solver struct {
	*system
	job
	usedStates [][]int // for each output time

	capacity                               int
	explicitSet, implicitSet               *laneSet
	denseStepEvaluator, plainStepEvaluator model.Evaluator
	probeEvaluator, resolutionEvaluator    model.Evaluator
	measures                               model.Block
	radau                                  *radauWorkspace
	lanePool                               []*lane
	laneIndices                            map[string]int // by the operands that determine a solution

	// current holds one lane's persistent variables while it is between segments, and pointRates evaluates z' there.
	current, sample, magnitudes []float64
	pointRates                  *pointEvaluator
	guardWorkspace
	eventWorkspace
	// err is the first error of a pointEvaluator. It ends the whole call.
	err error
}

func newSolver(sys *system, usedStates [][]int) *solver {
	s := &solver{
		system: sys, usedStates: usedStates, probeEvaluator: sys.probedRates.NewEvaluator(),
		denseStepEvaluator: sys.denseStep.NewEvaluator(), plainStepEvaluator: sys.plainStep.NewEvaluator(),
		current: make([]float64, sys.persistentEnd), sample: make([]float64, sys.size), magnitudes: make([]float64, sys.size),
		laneIndices: map[string]int{},
	}
	s.pointRates = newPointEvaluator(sys.rates, s.current[:sys.pointEnd])
	if sys.resolution != nil {
		s.resolutionEvaluator = sys.resolution.NewEvaluator()
	}
	s.initializeGuardWorkspace()
	return s
}

// pointEvaluator evaluates a tape at one point, whose storage is fixed.
type pointEvaluator struct {
	evaluator      model.Evaluator
	point, outputs model.Block
	values         []float64
}

func newPointEvaluator(program *tape.Program, point []float64) *pointEvaluator {
	values := make([]float64, len(program.Signature().Outputs))
	return &pointEvaluator{program.NewEvaluator(), model.BroadcastPoint(point), model.BroadcastPoint(values), values}
}

// evaluate returns e's outputs, which its next evaluation overwrites.
func (s *solver) evaluate(ctx context.Context, e *pointEvaluator) []float64 {
	if s.err == nil {
		s.err = e.evaluator.Eval(ctx, nil, e.point, e.outputs)
	}
	return e.values
}

func (s *solver) solve(ctx context.Context, j job) error {
	s.job, s.err = j, nil
	for _, block := range [...]model.Block{j.y, j.jacobian} {
		for _, column := range block {
			clear(column)
		}
	}
	lanes := s.groupPoints()
	laneSize := 2*s.variableCount + 4*s.stateCount*s.stateCount
	if capacity := min(len(lanes), model.BlockSize, max(minLaneCount, laneMemoryBudget/laneSize)); capacity > s.capacity {
		s.capacity, s.explicitSet, s.implicitSet, s.radau = capacity, newLaneSet(s.system, capacity), nil, nil
		if s.resolution != nil {
			s.measures = model.NewBlock(len(s.resolution.Signature().Outputs), capacity)
		}
		s.stepMargins = make([]float64, capacity)
	}
	for batch := range slices.Chunk(lanes, max(s.capacity, 1)) {
		if err := s.solveBatch(ctx, batch); err != nil {
			s.capacity = 0 // the lane sets are not empty
			return err
		}
	}
	return nil
}

func (s *solver) solveBatch(ctx context.Context, lanes []*lane) error {
	for _, l := range lanes {
		slices.SortStableFunc(l.targets, func(a, b target) int { return cmp.Compare(a.time, b.time) })
		l.span = l.targets[len(l.targets)-1].time
		if cause := s.loadEvents(ctx, l); cause != nil {
			s.failTargets(l.targets, cause)
		} else {
			s.startPass(ctx, l)
		}
	}
	for s.err == nil && len(s.explicitSet.lanes) > 0 {
		err := s.integrate(ctx, s.explicitSet)
		if err == nil && s.implicitSet != nil {
			err = s.integrate(ctx, s.implicitSet)
		}
		s.err = cmp.Or(s.err, err)
	}
	return s.err
}

// groupPoints returns a lane for each distinct solution in the block, and fails the points whose operands are invalid.
func (s *solver) groupPoints() []*lane {
	clear(s.laneIndices)
	var key []byte
	solutionOperands := slices.Concat(s.operands[:s.firstTimeOperand()], s.operands[s.initialTimeOperand():])
	// Points that are not adjacent can share a solution only if their times differ.
	timesVary := slices.ContainsFunc(s.operands[s.firstTimeOperand():s.initialTimeOperand()], func(column []float64) bool { return len(column) > 1 })
	laneCount := 0
	var l *lane
	for point := range s.y[0] {
		if err := s.validatePoint(point); err != nil {
			s.failPoint(point, err)
			continue
		}
		if l == nil || slices.ContainsFunc(solutionOperands, func(column []float64) bool { return len(column) > 1 && column[point] != column[l.point] }) {
			index, exists := laneCount, false
			if timesVary {
				key = solutionOperands.AppendKey(key[:0], point)
				if index, exists = s.laneIndices[string(key)]; !exists {
					index, s.laneIndices[string(key)] = laneCount, laneCount
				}
			}
			if index == len(s.lanePool) {
				s.lanePool = append(s.lanePool, &lane{})
			}
			if l = s.lanePool[index]; !exists {
				*l = lane{point: point, targets: l.targets[:0], schedule: schedule{pending: l.schedule.pending}, radau: l.radau}
				laneCount++
			}
		}
		t0 := s.getOperand(s.initialTimeOperand(), point)
		for k := range s.TimeCount {
			l.targets = append(l.targets, target{time: s.getOperand(s.firstTimeOperand()+k, point) - t0, point: point, timeIndex: k})
		}
	}
	return s.lanePool[:laneCount]
}

func (s *solver) validatePoint(point int) error {
	t0 := s.getOperand(s.initialTimeOperand(), point)
	if !num.IsFinite(t0) {
		return fmt.Errorf("t0 is %v; expected a finite number", t0)
	}
	for i := range s.stateCount {
		if y0 := s.getOperand(i, point); !num.IsFinite(y0) {
			return fmt.Errorf("y0[%d] is %v; expected a finite number", i, y0)
		}
	}
	for k := range s.TimeCount {
		if time := s.getOperand(s.firstTimeOperand()+k, point); !num.IsFinite(time - t0) {
			return fmt.Errorf("times[%d] is %v; expected a finite number", k, time)
		} else if time < t0 {
			return fmt.Errorf("the time %s is before t0 = %s", report.FormatDigits(time, -1), report.FormatDigits(t0, -1))
		}
	}
	return nil
}

func (s *solver) failPoint(point int, cause error) {
	s.causes[point] = cause
	for _, block := range [...]model.Block{s.y, s.jacobian} {
		for _, column := range block {
			column[point] = math.NaN()
		}
	}
}

func (s *solver) failTargets(targets []target, cause error) {
	for _, t := range targets {
		if s.causes[t.point] == nil {
			s.failPoint(t.point, cause)
		}
	}
}

// errStepLimit marks the failures that a tighter tolerance cannot cure.
var errStepLimit = errors.New("the solver passed its limit")

// describeCurrent returns the time and the states in s.current, for an error message.
func (s *solver) describeCurrent(l *lane) string {
	return fmt.Sprintf("t = %s, where y = %s", s.formatTime(l, l.origin+l.elapsed), report.FormatNumbers(s.current[:s.stateCount]))
}

// formatTime formats a time since t0 as the user's time, with six significant digits of the part after t0.
func (s *solver) formatTime(l *lane, time float64) string {
	t0, digits := s.getOperand(s.initialTimeOperand(), l.point), 6
	if math.Abs(t0) > l.span && l.span > 0 {
		digits = min(17, digits+int(math.Log10(math.Abs(t0)/l.span)))
	}
	return report.FormatDigits(t0+time, digits)
}
