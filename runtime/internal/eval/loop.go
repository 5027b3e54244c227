package eval

import (
	"errors"
	"math"
	"slices"

	"github.com/wellposed/wellposed/lang"
	"github.com/wellposed/wellposed/stdlib/tape"
	"github.com/wellposed/wellposed/stdlib/value"
)

// loop is a compiled for or while statement.
type loop struct {
	span                    lang.Span
	breakExit, continueExit exit
	assignedSlots           []int // the locals that an iteration may assign
}

// iteration runs a loop's test and body for an index.
type iteration func(f *frame, index loopIndex) error

// loopIndex counts iterations from 0: number, or symbol in the body of a recorded loop. It saves boxing each number.
type loopIndex struct {
	number float64
	symbol any
}

func (i loopIndex) getValue() any {
	if i.symbol != nil {
		return i.symbol
	}
	return i.number
}

// unknownCount is the iteration count of a loop that ends by a test.
const unknownCount = math.MaxInt

// compileLoopBody returns the loop, and its body. variable is that of a for statement.
func (c *compiler) compileLoopBody(span lang.Span, body []lang.Statement, variable ...lang.Span) (*loop, statement) {
	l := &loop{span: span}
	l.breakExit, l.continueExit = getLoopExits(c.loopDepth)
	if c.model != nil {
		for _, name := range appendAssignedNames(variable, body) {
			l.assignedSlots = append(l.assignedSlots, c.model.locals[name.Text()])
		}
		l.assignedSlots = slices.Compact(slices.Sorted(slices.Values(l.assignedSlots)))
	}
	c.loopDepth++
	defer func() { c.loopDepth-- }()
	return l, c.compileBlock(body)
}

func (c *compiler) compileJump(s *lang.Jump) statement {
	target, continueExit := getLoopExits(c.loopDepth - 1)
	if s.IsContinue {
		target = continueExit
	}
	return func(f *frame) error { f.exit = target; return nil }
}

// exitLoop is the statement that a loop runs when its test fails.
func (l *loop) exitLoop(f *frame) error { f.exit = l.breakExit; return nil }

func (c *compiler) compileWhile(s *lang.While) statement {
	test, span := c.compileExpression(s.Condition), s.Condition.FirstSpan()
	l, body := c.compileLoopBody(s.Span, s.Body)
	exitLoop := l.exitLoop
	return func(f *frame) error {
		return l.run(f, unknownCount, func(f *frame, _ loopIndex) error {
			condition, err := evaluateCondition(f, test, span)
			if err != nil {
				return err
			}
			return f.runBranch(span, condition, body, exitLoop)
		})
	}
}

// sequence is the value that a for statement iterates over.
type sequence struct {
	count   int
	getItem func(index loopIndex) (any, error)
	// hasItem is nil if every index below count has an item. Otherwise a false result skips the index or, if count is
	// unknownCount, ends the loop.
	hasItem func(index loopIndex) (any, error)
}

func (c *compiler) compileSequence(e *lang.Expr) func(f *frame) (sequence, error) {
	if e.Kind == lang.Binary && e.Text == ".." { // the range is not materialized, so a long loop takes no memory
		bounds := c.compileExpressions(e.Args)
		return func(f *frame) (sequence, error) {
			v, err := evaluateAll(f, bounds)
			if err != nil {
				return sequence{}, err
			}
			items, err := newRangeSequence(v[0], v[1])
			return items, attachSpan(e.Span, err)
		}
	}
	operand := c.compileExpression(e)
	return func(f *frame) (sequence, error) {
		v, err := operand(f)
		padded := value.Unpad(v)
		count, ok := value.Len(padded)
		if err == nil && !ok {
			err = lang.Errorf(e.FirstSpan(), "for iterates over a range such as 1..5, a vector, a list, or the rows of a matrix or table, not %s", value.Kind(v))
		}
		items := sequence{count: count, getItem: func(index loopIndex) (any, error) { return value.Index(padded, index.getValue()) }}
		if rows, isSubset := v.(*value.Subset); isSubset {
			mask := &value.Array{Size: value.VectorOf(count), Nodes: rows.IsPresent, Trace: rows.Trace, IsBoolean: true}
			items.hasItem = func(index loopIndex) (any, error) { return value.Index(mask, index.getValue()) }
		}
		return items, err
	}
}

func newRangeSequence(from, to any) (sequence, error) {
	trace := value.FindTrace(from, to)
	if trace == nil {
		first, count, err := value.UnpackRange(from, to)
		return sequence{count: count, getItem: func(index loopIndex) (any, error) {
			if index.symbol == nil {
				return first + index.number, nil
			}
			return value.Apply(tape.Add, index.symbol, first)
		}}, err
	}
	from, to, err := trace.CheckRange(from, to)
	getItem := func(index loopIndex) (any, error) { return value.Apply(tape.Add, from, index.getValue()) }
	return sequence{unknownCount, getItem, func(index loopIndex) (any, error) {
		item, err := getItem(index)
		if err != nil {
			return nil, err
		}
		return value.Compare("<=", item, to, true)
	}}, err
}

func (c *compiler) compileFor(s *lang.For) statement {
	defer c.truncateAssigned(len(c.assignedLocals))
	evaluateSequence := c.compileSequence(s.Iterable)
	v := c.resolveAssigned(s.Name)
	l, body := c.compileLoopBody(s.Name, s.Body, s.Name)
	return func(f *frame) error {
		items, err := evaluateSequence(f)
		if err != nil {
			return err
		}
		visit := func(f *frame, index loopIndex) error {
			item, err := items.getItem(index)
			if err != nil {
				return attachSpan(s.Name, err)
			}
			v.targetCell(f).set(item, false)
			return body(f)
		}
		if items.hasItem == nil {
			return l.run(f, items.count, visit)
		}
		otherwise := func(*frame) error { return nil }
		if items.count == unknownCount {
			otherwise = l.exitLoop
		}
		return l.run(f, items.count, func(f *frame, index loopIndex) error {
			hasItem, err := items.hasItem(index)
			if err != nil {
				return attachSpan(s.Name, err)
			}
			return f.runBranch(s.Name, hasItem, func(f *frame) error { return visit(f, index) }, otherwise)
		})
	}
}

var errEndlessLoop = errors.New("the loop exceeds the limit of 10 million iterations in a model")

// run executes up to count iterations. During tracing that unrolls the loop, until an unroller decides to record the rest.
func (l *loop) run(f *frame, count int, iterate iteration) error {
	u := newUnroller(f, l, count)
	for i := 0; i < count && f.exit == running; i++ {
		if err := f.env.Context.Err(); err != nil {
			return attachSpan(l.span, err)
		} else if count == unknownCount && i == tape.DefaultMaxIterations && f.env.InModel {
			return attachSpan(l.span, errEndlessLoop)
		}
		if u == nil && f.trace != nil { // a symbol that was inside a list has caused a jump
			u = newUnroller(f, l, count)
			u.jumpsAtEntry = nil
		}
		if u != nil {
			if isRecorded, err := u.tryRecording(f, i, iterate); err != nil {
				return err
			} else if isRecorded {
				break
			}
		}
		if err := iterate(f, loopIndex{number: float64(i)}); err != nil {
			return err
		}
		if err := f.resumeAt(l.continueExit); err != nil {
			return attachSpan(l.span, err)
		}
	}
	return attachSpan(l.span, f.resumeAt(l.breakExit))
}
