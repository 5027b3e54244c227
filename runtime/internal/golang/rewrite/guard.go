package rewrite

import (
	"fmt"
	"go/token"
	"reflect"

	"github.com/wellposed/wellposed/runtime/internal/golang/machine"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
)

// recordPosition emits an update of Machine.Position, before an operation that can fail.
func (r *rewriter) recordPosition(position token.Pos) {
	if r.recordedPos == position || !position.IsValid() {
		return
	}
	r.recordedPos = position
	span := r.Span(position)
	if span.Source == nil { // in package slices: report the caller's position instead
		return
	}
	current := r.linkPointer("position", reflect.TypeOf(&span), func(m *machine.Machine) reflect.Value { return reflect.ValueOf(&m.Position) })
	r.emitf("%s = %s", current, r.addLink(func(*machine.Machine) reflect.Value { return reflect.ValueOf(&span) }))
}

// recordPositionOnce is recordPosition for cheap operations, which share the position of the first in their statement.
func (r *rewriter) recordPositionOnce(position token.Pos) {
	if r.recordedPos < r.statementPos {
		r.recordPosition(position)
	}
}

// emitAbortIf emits code that aborts execution with err if condition is true.
func (r *rewriter) emitAbortIf(condition string, err error) {
	span := r.Span(r.statementPos)
	r.emitf("if %s { %s() }", condition, r.addLink(func(m *machine.Machine) reflect.Value { return reflect.ValueOf(func() { m.RequestAbort(&span, err) }) }))
	r.emitPoll()
}

// emitPoll emits a check that aborts execution if it was canceled or exceeded a limit.
func (r *rewriter) emitPoll() {
	interrupt := r.memoize("interrupt", func() string {
		link := r.addLink(func(m *machine.Machine) reflect.Value { return reflect.ValueOf(m.Interrupt) })
		fmt.Fprintf(&r.prologue, "var interrupt %s = %s\n", r.formatType(reflect.TypeFor[chan struct{}]()), link)
		return "interrupt"
	})
	span, mayReturn := r.Span(r.statementPos), r.function.countsDepth
	poll := r.addLink(func(m *machine.Machine) reflect.Value {
		return reflect.ValueOf(func() bool { return m.Poll(&span, mayReturn) })
	})
	if mayReturn {
		r.emitf("if len(%s) != 0 { if %s() { goto %s } }", interrupt, poll, r.function.exitLabel)
	} else {
		r.emitf("if len(%s) != 0 { %s() }", interrupt, poll)
	}
}

func (r *rewriter) linkDepth() string {
	return r.linkPointer("depth", reflect.TypeFor[int](), func(m *machine.Machine) reflect.Value { return reflect.ValueOf(&m.Depth) })
}

// emitDepthIncrement increments the call depth, and returns a func that emits the code to restore it.
func (r *rewriter) emitDepthIncrement() (emitRestore func()) {
	saved := r.emitVariable(intType, r.linkDepth())
	r.emitf("%s = %s + 1", r.linkDepth(), saved)
	return func() { r.emitf("%s = %s", r.linkDepth(), saved) }
}

// checkLength returns an error if n values of type t take more memory than num.MaxSize float64s.
func checkLength(n int, t reflect.Type) error {
	if size := int(t.Size()); size < 8 {
		return num.CheckSize(n / (8 / max(size, 1)))
	}
	return num.CheckSize(n, int(t.Size()+7)/8)
}

func rejectOversized(err error) {
	if err != nil {
		panic(unsupported(err.Error()))
	}
}

func checkCapacity(n int, slice reflect.Type) {
	if err := checkLength(n, slice.Elem()); err != nil {
		machine.Abort(model.Fatal(err))
	}
}
