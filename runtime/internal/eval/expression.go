package eval

import (
	"github.com/expr-lang/expr/ast"
	exprcompiler "github.com/expr-lang/expr/compiler"
	"github.com/expr-lang/expr/conf"
	"github.com/expr-lang/expr/parser"

	"github.com/wellposed/wellposed/lang"
	"github.com/wellposed/wellposed/stdlib/tape"
	"github.com/wellposed/wellposed/stdlib/value"
)

// expression is a compiled expression.
type expression func(f *frame) (any, error)

// lowering translates one expression to expr's syntax tree. Every operator becomes a function call, since expr's own
// operators support neither vectors nor symbols, and its integers overflow.
type lowering struct {
	*compiler
	// discardedCall is the call whose result is unused, and which may therefore return no value.
	discardedCall *lang.Expr
}

func (c *compiler) compileExpression(e *lang.Expr) expression {
	return (&lowering{compiler: c}).compile(e)
}

// compileExprStatement is compileExpression for a statement, which may be a call that returns no value.
func (c *compiler) compileExprStatement(e *lang.Expr) expression {
	return (&lowering{compiler: c, discardedCall: e}).compile(e)
}

func (l *lowering) compile(e *lang.Expr) expression {
	if e.Kind == lang.Name {
		v := l.resolveVariable(e.Span)
		return func(f *frame) (any, error) { return v.read(f, retainAccess) }
	}
	node := l.lower(e)
	if constant, ok := node.(*ast.ConstantNode); ok {
		return func(*frame) (any, error) { return constant.Value, nil }
	}
	program, err := exprcompiler.Compile(&parser.Tree{Node: node}, &conf.Config{})
	return func(f *frame) (any, error) {
		if err != nil {
			return nil, attachSpan(e.Span, err)
		}
		return f.runProgram(program, e.Span)
	}
}

func (l *lowering) lowerAll(list []*lang.Expr) []ast.Node {
	nodes := make([]ast.Node, len(list))
	for i, e := range list {
		nodes[i] = l.lower(e)
	}
	return nodes
}

func (l *lowering) lower(e *lang.Expr) ast.Node {
	if e == nil {
		return &ast.NilNode{}
	}
	switch e.Kind {
	case lang.Literal:
		return &ast.ConstantNode{Value: e.Value}
	case lang.Name:
		return l.lowerOperand(e, retainAccess)
	case lang.Unary:
		return l.lowerUnary(e)
	case lang.Binary:
		return l.lowerBinary(e)
	case lang.Chain:
		return l.lowerChain(e)
	case lang.Conditional:
		return l.lowerConditional(e, l.compileExpression(e.Args[1]), l.compileExpression(e.Args[2]))
	case lang.Call:
		return l.lowerCall(e)
	case lang.Field:
		selector := &value.FieldSelector{Name: e.Text}
		return newCallNode(func(v any) any { return errorSpan(e.Span).unwrapResult(selector.Select(v)) }, l.lower(e.Args[0]))
	case lang.Index:
		return l.lowerIndex(e)
	case lang.Slice:
		return newCallNode(func(from, to any) any { return value.Slice{From: from, To: to} }, l.lowerAll(e.Args)...)
	default:
		return l.lowerBracket(e)
	}
}

// lowerBracket constant-folds a bracket literal if it can, since one may be a long list of data.
func (l *lowering) lowerBracket(e *lang.Expr) ast.Node {
	items := l.lowerAll(e.Args)
	values := make([]any, 0, len(items))
	for _, item := range items {
		if constant, ok := item.(*ast.ConstantNode); ok {
			values = append(values, constant.Value)
		}
	}
	if len(values) == len(items) {
		if v, err := value.Bracket(values); err == nil {
			return &ast.ConstantNode{Value: v}
		}
	}
	return newCallNode(func(v ...any) any { return errorSpan(e.Span).unwrapResult(value.Bracket(v)) }, items...)
}

// lowerOperand lowers an operand, and reads it with the given access mode if it is a variable.
func (l *lowering) lowerOperand(e *lang.Expr, mode accessMode) ast.Node {
	if e.Kind != lang.Name {
		return l.lower(e)
	}
	v := l.resolveVariable(e.Span)
	return newCallNode(func(f any) any { return unwrapResult(v.read(f.(*frame), mode)) }, newFrameNode())
}

func (l *lowering) lowerIndex(e *lang.Expr) ast.Node {
	base, mode := e.Args[0], indexAccess
	var field *value.FieldSelector
	if base.Kind == lang.Field {
		base, mode, field = base.Args[0], borrowAccess, &value.FieldSelector{Name: base.Text}
	}
	operands := append([]ast.Node{l.lowerOperand(base, mode)}, l.lowerAll(e.Args[1:])...)
	if len(operands) == 2 {
		return newCallNode(func(v, i any) any { return errorSpan(e.Span).unwrapResult(applyIndex(v, field, i)) }, operands...)
	}
	return newCallNode(func(v ...any) any { return errorSpan(e.Span).unwrapResult(applyIndex(v[0], field, v[1:]...)) }, operands...)
}

func applyIndex(v any, field *value.FieldSelector, indices ...any) (any, error) {
	if field != nil {
		return value.IndexField(v, field, indices)
	}
	return value.Index(v, indices...)
}

func (l *lowering) lowerUnary(e *lang.Expr) ast.Node {
	operand := l.lower(e.Args[0])
	switch e.Text {
	case "not":
		return newCallNode(func(v any) any { return errorSpan(e.Span).unwrapResult(value.Not(v)) }, operand)
	case "+":
		return newCallNode(func(v any) any { return errorSpan(e.Span).unwrapResult(value.Apply(tape.Mul, v, 1.0)) }, operand)
	}
	if x, ok := e.Args[0].Value.(float64); ok && x != 0 { // expr would merge the constants 0 and -0
		return &ast.ConstantNode{Value: -x}
	}
	return newCallNode(func(v any) any { return errorSpan(e.Span).unwrapResult(value.Apply(tape.Neg, v)) }, operand)
}

func (l *lowering) lowerBinary(e *lang.Expr) ast.Node {
	operator := value.LookupOperator(e.Text)
	switch {
	case e.Text == "and" || e.Text == "or":
		return l.lowerLogical(e)
	case e.Text == "..":
		operator = value.NewRange
	case operator == nil:
		return l.lowerComparison(e)
	}
	return newCallNode(func(a, b any) any { return errorSpan(e.Span).unwrapResult(operator(a, b)) }, l.lowerAll(e.Args)...)
}

func (l *lowering) lowerCall(e *lang.Expr) ast.Node {
	callee := l.resolveVariable(e.Span)
	var names []string
	for _, label := range e.Labels {
		if names = append(names, ""); label.Source != nil {
			names[len(names)-1] = label.Text()
		}
	}
	isDiscarded := e == l.discardedCall
	call := func(f *frame, values ...any) any {
		function, err := callee.resolveCallee(f)
		if err != nil {
			return errorSpan(e.Span).unwrapResult(nil, err)
		}
		result, err := function.Call(f.env, value.Args{Values: values, Names: names})
		switch {
		case err != nil:
			return errorSpan(findErrorSpan(e, err)).unwrapResult(nil, err)
		case result == nil && !isDiscarded:
			return unwrapResult(nil, lang.Errorf(e.Span, "%s returns no value", e.Text))
		}
		return result
	}
	if len(e.Args) != 1 || names != nil {
		return newCallNode(func(v ...any) any { return call(v[0].(*frame), v[1:]...) }, append([]ast.Node{newFrameNode()}, l.lowerAll(e.Args)...)...)
	}
	mode := retainAccess
	if e.Text == "len" {
		mode = borrowAccess
	}
	return newCallNode(func(currentFrame, x any) any {
		f := currentFrame.(*frame)
		if b := callee.builtin; b != nil && b.Unary != nil && callee.sourceCell(f).value == nil {
			if result, err := value.Apply(*b.Unary, x); err == nil { // on an error, the full call below formats the message
				return result
			}
		}
		return call(f, x)
	}, newFrameNode(), l.lowerOperand(e.Args[0], mode))
}

// findErrorSpan returns the span of the argument that err is attributed to, or else that of the call.
func findErrorSpan(call *lang.Expr, err error) lang.Span {
	if named, ok := err.(*value.CallError); ok { //nolint:errorlint // a more deeply wrapped ArgError belongs to another call
		err = named.Err
	}
	argument, ok := err.(*value.ArgError) //nolint:errorlint // likewise
	switch {
	case !ok || argument.Index >= len(call.Args):
		return call.Span
	case call.Labels != nil && call.Labels[argument.Index].Source != nil:
		return call.Labels[argument.Index]
	}
	return call.Args[argument.Index].FirstSpan()
}
