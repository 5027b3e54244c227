package eval

import (
	"errors"
	"reflect"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/vm"

	"github.com/wellposed/wellposed/lang"
	"github.com/wellposed/wellposed/stdlib/value"
)

func (f *frame) runProgram(program *vm.Program, span lang.Span) (any, error) {
	if f.vmDepth == len(f.vms) {
		f.vms = append(f.vms, &vm.VM{})
	}
	f.vmDepth++
	v, err := f.vms[f.vmDepth-1].Run(program, f)
	f.vmDepth--
	if err == nil {
		return v, nil
	}
	if located := (*lang.Error)(nil); errors.As(err, &located) {
		return nil, located
	}
	return nil, lang.Errorf(span, "%w: %w", value.ErrInternal, err)
}

// vmStep is a function type that expr's VM calls without reflection, and with one or two operands without allocating.
// These types have no error result, so a step panics with its error, and the VM recovers and returns it.
type vmStep interface {
	func(any) any | func(any, any) any | func(...any) any
}

// newCallNode returns a node that calls step on the operands.
func newCallNode[S vmStep](step S, operands ...ast.Node) ast.Node {
	callee := &ast.ConstantNode{Value: step}
	callee.SetType(reflect.TypeFor[S]())
	return &ast.CallNode{Callee: callee, Arguments: operands}
}

// unwrapResult returns v, or aborts the expression with err, which must already have a position.
func unwrapResult(v any, err error) any {
	if err != nil {
		panic(err)
	}
	return v
}

// errorSpan is the position of a step's errors.
type errorSpan lang.Span

// unwrapResult returns v, or aborts the expression with err at this position.
func (span errorSpan) unwrapResult(v any, err error) any {
	if err != nil {
		panic(attachSpan(lang.Span(span), err))
	}
	return v
}

// newFrameNode returns the operand that evaluates to the current frame.
func newFrameNode() ast.Node { return &ast.IdentifierNode{Value: "$env"} }
