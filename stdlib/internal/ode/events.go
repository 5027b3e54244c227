package ode

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/report"
	"github.com/wellposed/wellposed/stdlib/tape"
)

// EventColumns returns the names of the event table's columns, in the order of Options.Events.
//
// A row adds amount to a state at time: at once, or at a constant rate if duration is above 0. It occurs count times,
// interval apart; an infinite count means without end or, if interval is 0, once. A row whose count is 0 is ignored, whatever its other values.
func EventColumns() []string {
	return []string{"time", "amount", "state", "duration", "interval", "count"}
}

const (
	timeColumn = iota
	amountColumn
	stateColumn
	durationColumn
	intervalColumn
	countColumn
	eventColumnCount
)

// eventTable is the events of one solution.
type eventTable struct {
	key      []float64 // t0 and the arguments of Options.Events
	rowCount int
	values   []float64
	jacobian []float64    // of values with respect to the inputs of Options.Events, row-major; nil without sensitivities
	firsts   []occurrence // of each row, latest first
	failure  error
}

func (t *eventTable) get(column, row int) float64 { return t.values[column*t.rowCount+row] }

// validateRow returns an error that names the row and the column of an invalid value.
func (t *eventTable) validateRow(row, stateCount int) error {
	reject := func(column int, expected string) error {
		return fmt.Errorf("row %d of events (counted from 0): %s is %s; expected %s", row, EventColumns()[column], report.FormatDigits(t.get(column, row), -1), expected)
	}
	state, duration, interval, count := t.get(stateColumn, row), t.get(durationColumn, row), t.get(intervalColumn, row), t.get(countColumn, row)
	switch {
	case count == 0:
		return nil
	case !(count > 0 && count == math.Floor(count)):
		return reject(countColumn, "a whole number of occurrences")
	case !num.IsFinite(t.get(timeColumn, row)):
		return reject(timeColumn, "a finite number")
	case !num.IsFinite(t.get(amountColumn, row)):
		return reject(amountColumn, "a finite number")
	case !(state >= 0 && state < float64(stateCount) && state == math.Floor(state)):
		return reject(stateColumn, fmt.Sprintf("the index of a state, from 0 to %d", stateCount-1))
	case !(duration >= 0 && num.IsFinite(duration)):
		return reject(durationColumn, "0 for a bolus, or a finite positive number for an infusion")
	case !(interval >= 0 && num.IsFinite(interval)):
		return reject(intervalColumn, "a finite number that is not negative")
	case count > 1 && interval == 0 && !math.IsInf(count, 1):
		return reject(intervalColumn, "a positive number, since count is above 1")
	}
	return nil
}

// inspectEvents validates the values of an event table that are constants, and returns the states that it may infuse.
func inspectEvents(events *tape.Program, stateCount int) (infusedStates []int, err error) {
	names := events.Signature()
	b := tape.NewBuilder(len(names.Inputs), len(names.Covariates))
	nodes := b.Call(events, b.Inputs(), b.Covariates())
	table, isInfused := &eventTable{rowCount: len(nodes) / eventColumnCount}, make([]bool, stateCount)
	// A value that is known only at run time is replaced by one that is valid in any row.
	placeholders := [eventColumnCount]float64{durationColumn: 1, intervalColumn: 1}
	for i, node := range nodes {
		value, isConstant := b.Value(node)
		if !isConstant {
			value = placeholders[i/table.rowCount]
		}
		table.values = append(table.values, value)
	}
	for row := range table.rowCount {
		if err := table.validateRow(row, stateCount); err != nil {
			return nil, err
		}
		state, isConstant := b.Value(nodes[stateColumn*table.rowCount+row])
		for i := 0; i < stateCount && table.get(durationColumn, row) > 0; i++ {
			isInfused[i] = isInfused[i] || !isConstant || state == float64(i)
		}
	}
	for i, infused := range isInfused {
		if infused {
			infusedStates = append(infusedStates, i)
		}
	}
	return infusedStates, b.Err()
}

// occurrence is the start of one repetition of a row, or the end of its infusion.
type occurrence struct {
	time       float64 // since t0
	row        int
	repetition float64
	isEnd      bool
}

func compareLatestFirst(a, b occurrence) int {
	return cmp.Or(cmp.Compare(b.time, a.time), cmp.Compare(b.row, a.row))
}

// schedule is a lane's position in its event table.
type schedule struct {
	table        *eventTable
	pending      []occurrence // the next of each row and the ends of running infusions, latest first
	runningRows  []int
	appliedCount int
}

func (c *schedule) rewind() {
	if c.pending, c.runningRows, c.appliedCount = c.pending[:0], c.runningRows[:0], 0; c.table != nil {
		c.pending = append(c.pending, c.table.firsts...)
	}
}

func (c *schedule) getNextTime() float64 {
	if len(c.pending) == 0 {
		return math.Inf(1)
	}
	return c.pending[len(c.pending)-1].time
}

func (c *schedule) insert(o occurrence) {
	index, _ := slices.BinarySearchFunc(c.pending, o, compareLatestFirst)
	c.pending = slices.Insert(c.pending, index, o)
}

// eventWorkspace is a solver's storage for evaluating event tables.
type eventWorkspace struct {
	eventEvaluator model.Evaluator
	eventKey       []float64
	lastTable      *eventTable // which the next lane shares if its key is the same
}

// loadEvents gives a lane its event table, and returns the error of an invalid one.
func (s *solver) loadEvents(ctx context.Context, l *lane) error {
	if s.Events == nil {
		return nil
	}
	s.eventKey = s.operands[s.initialTimeOperand():].Point(s.eventKey[:0], l.point)
	if s.lastTable == nil || !slices.Equal(s.lastTable.key, s.eventKey) {
		table, err := s.evaluateEventTable(ctx, slices.Clone(s.eventKey))
		if err != nil {
			s.err = err
			return err
		}
		s.lastTable = table
	}
	l.schedule.table = s.lastTable
	return s.lastTable.failure
}

func (s *solver) evaluateEventTable(ctx context.Context, key []float64) (_ *eventTable, err error) {
	if s.eventEvaluator == nil {
		s.eventEvaluator = s.Events.NewEvaluator()
	}
	names, t0 := s.Events.Signature(), key[0]
	t := &eventTable{key: key, rowCount: len(names.Outputs) / eventColumnCount, values: make([]float64, len(names.Outputs))}
	x, d := model.BroadcastPoint(key[1:1+len(names.Inputs)]), model.BroadcastPoint(key[1+len(names.Inputs):])
	if s.jacobian != nil && len(x) > 0 {
		t.jacobian = make([]float64, len(t.values)*len(x))
		err = s.eventEvaluator.Jacobian(ctx, x, d, model.BroadcastPoint(t.values), model.BroadcastPoint(t.jacobian))
	} else {
		err = s.eventEvaluator.Eval(ctx, x, d, model.BroadcastPoint(t.values))
	}
	for row := 0; row < t.rowCount && err == nil && t.failure == nil; row++ {
		time := t.get(timeColumn, row)
		switch t.failure = t.validateRow(row, s.stateCount); {
		case t.failure != nil || t.get(countColumn, row) == 0:
		case time < t0:
			t.failure = fmt.Errorf("row %d of events (counted from 0): time is %s; expected none before t0 = %s", row, report.FormatDigits(time, -1), report.FormatDigits(t0, -1))
		default:
			t.firsts = append(t.firsts, occurrence{time: time - t0, row: row})
		}
	}
	slices.SortFunc(t.firsts, compareLatestFirst)
	return t, err
}

// getEventDerivative returns the derivative of a value in the event table with respect to the parameter of sensitivity column c.
func (s *solver) getEventDerivative(t *eventTable, column, row, c int) float64 {
	inputCount := len(t.jacobian) / len(t.values)
	if j := s.parameters[c] - s.firstEventOperand(); j >= 0 && j < inputCount {
		return t.jacobian[(column*t.rowCount+row)*inputCount+j]
	}
	return 0
}

// applyEvents applies to s.current the occurrences that are due at the lane's origin.
func (s *solver) applyEvents(ctx context.Context, l *lane) {
	c, t := &l.schedule, l.schedule.table
	for ; c.getNextTime() <= l.origin && c.appliedCount <= maxStopCount && s.err == nil; c.appliedCount++ {
		o := c.pending[len(c.pending)-1]
		c.pending = c.pending[:len(c.pending)-1]
		l.remainingSteps += stepsPerStop
		isShifted := false
		for k := range s.timeShifts {
			if s.timeShifts[k] = s.getEventDerivative(t, timeColumn, o.row, k) + o.repetition*s.getEventDerivative(t, intervalColumn, o.row, k); o.isEnd {
				s.timeShifts[k] += s.getEventDerivative(t, durationColumn, o.row, k)
			}
			isShifted = isShifted || s.timeShifts[k] != 0
		}
		if isShifted {
			copy(s.ratesBefore, s.evaluate(ctx, s.pointRates))
		}
		s.applyOccurrence(c, o)
		if s.resetModes(ctx); isShifted {
			s.applyJumpCondition(ctx, s.ratesBefore, s.timeShifts)
		}
	}
}

func (s *solver) applyOccurrence(c *schedule, o occurrence) {
	t := c.table
	if !o.isEnd && o.repetition+1 < t.get(countColumn, o.row) && t.get(intervalColumn, o.row) > 0 {
		time := t.get(timeColumn, o.row) - s.current[s.t0] + (o.repetition+1)*t.get(intervalColumn, o.row)
		c.insert(occurrence{time: time, row: o.row, repetition: o.repetition + 1})
	}
	switch end := o.time + t.get(durationColumn, o.row); {
	case o.isEnd:
		index := slices.Index(c.runningRows, o.row)
		c.runningRows = slices.Delete(c.runningRows, index, index+1)
		s.sumInfusions(c)
	case end-o.time > minInfusionFraction*o.time:
		c.insert(occurrence{time: end, row: o.row, repetition: o.repetition, isEnd: true})
		c.runningRows = append(c.runningRows, o.row)
		s.sumInfusions(c)
	default:
		state := int(t.get(stateColumn, o.row))
		s.current[state] += t.get(amountColumn, o.row)
		for k := range s.parameters {
			s.current[(k+1)*s.stateCount+state] += s.getEventDerivative(t, amountColumn, o.row, k)
		}
	}
}

// minInfusionFraction is the duration, as a fraction of the time since t0, below which an infusion is applied as a bolus.
// The rounding of its end time would otherwise change its amount by over 1e-6.
const minInfusionFraction = 1e-10

// sumInfusions sets the infusion rates in s.current from the running rows. Summing afresh leaves no rounding residue
// when an infusion ends.
func (s *solver) sumInfusions(c *schedule) {
	rates, t := sliceOf(s.current, s.infusions), c.table
	clear(rates)
	for _, row := range c.runningRows {
		index, _ := slices.BinarySearch(s.infusedStates, int(t.get(stateColumn, row)))
		duration := t.get(durationColumn, row)
		rate := t.get(amountColumn, row) / duration
		rates[index] += rate
		for k := range s.parameters {
			rates[(k+1)*len(s.infusedStates)+index] += (s.getEventDerivative(t, amountColumn, row, k) - rate*s.getEventDerivative(t, durationColumn, row, k)) / duration
		}
	}
}
