package eval

import (
	"errors"
	"math"
	"slices"

	"github.com/expr-lang/expr/ast"

	"github.com/wellposed/wellposed/lang"
	"github.com/wellposed/wellposed/stdlib/tape"
	"github.com/wellposed/wellposed/stdlib/value"
)

// lowerConditional lowers a conditional on e's first operand. The two branches are evaluated lazily.
func (l *lowering) lowerConditional(e *lang.Expr, then, otherwise expression) ast.Node {
	return newCallNode(func(f, condition any) any {
		return unwrapResult(f.(*frame).evaluateConditional(e.Span, condition, then, otherwise))
	}, newFrameNode(), l.lower(e.Args[0]))
}

func newBooleanConstant(result bool) expression {
	return func(*frame) (any, error) { return result, nil }
}

// lowerLogical lowers "a and b" as a ? b : false, and "a or b" as a ? true : b.
func (l *lowering) lowerLogical(e *lang.Expr) ast.Node {
	second := l.compileExpression(e.Args[1])
	checked := func(f *frame) (any, error) {
		v, err := second(f)
		if err != nil {
			return nil, err
		}
		return v, attachSpan(e.Args[1].FirstSpan(), value.CheckBoolean(v))
	}
	if e.Text == "or" {
		return l.lowerConditional(e, newBooleanConstant(true), checked)
	}
	return l.lowerConditional(e, checked, newBooleanConstant(false))
}

// nanOperands is the operands of a comparison with NaN in a model. They are passed on to the frame, which knows whether
// the NaN is masked.
type nanOperands [2]any

func (l *lowering) lowerComparison(e *lang.Expr) ast.Node {
	mayBeInModel := l.model != nil
	compared := newCallNode(func(a, b any) any {
		result, err := value.Compare(e.Text, a, b, mayBeInModel)
		if errors.Is(err, value.ErrNaNComparison) {
			return nanOperands{a, b}
		}
		return errorSpan(e.Span).unwrapResult(result, err)
	}, l.lowerAll(e.Args)...)
	if !mayBeInModel {
		return compared
	}
	return newCallNode(func(f, result any) any {
		if operands, ok := result.(nanOperands); ok {
			return unwrapResult(f.(*frame).compare(e.Span, operands[0], operands[1]))
		}
		return result
	}, newFrameNode(), compared)
}

// lowerChain lowers a < b < c as a < b and b < c, but evaluates b only once, since it may be a random draw.
func (l *lowering) lowerChain(e *lang.Expr) ast.Node {
	rest, constantFalse := l.compileExpressions(e.Args[1:]), newBooleanConstant(false)
	var compareFrom func(f *frame, left any, i int) (any, error)
	compareFrom = func(f *frame, left any, i int) (any, error) {
		right, err := rest[i](f)
		if err != nil {
			return nil, err
		}
		result, err := f.compare(e.Labels[i], left, right)
		if err != nil || i == len(rest)-1 {
			return result, err
		}
		return f.evaluateConditional(e.Labels[i+1], result, func(f *frame) (any, error) { return compareFrom(f, right, i+1) }, constantFalse)
	}
	return newCallNode(func(f, first any) any { return unwrapResult(compareFrom(f.(*frame), first, 0)) }, newFrameNode(), l.lower(e.Args[0]))
}

// compare applies a comparison. In a model, a NaN operand is an error unless an enclosing condition masks its element.
func (f *frame) compare(operator lang.Span, a, b any) (any, error) {
	result, err := value.Compare(operator.Text(), a, b, f.env.InModel)
	if errors.Is(err, value.ErrNaNComparison) && f.isEveryNaNMasked(a, b) {
		result, err = value.Compare(operator.Text(), a, b, false)
	}
	return result, attachSpan(operator, err)
}

// evaluateConditional evaluates c ? a : b. It short-circuits only on a bool; a mask or a symbol evaluates both branches.
func (f *frame) evaluateConditional(span lang.Span, condition any, then, otherwise expression) (any, error) {
	if result, ok := condition.(bool); ok {
		if result {
			return then(f)
		}
		return otherwise(f)
	}
	if err := value.CheckBoolean(condition); err != nil {
		return nil, attachSpan(span, err)
	}
	trace := value.FindTrace(condition)
	var mask value.Array
	var node tape.Node // of a single condition; every point reaches both branches of a longer mask
	symbol, isSingle := condition.(*value.Symbol)
	if isSingle {
		node = symbol.Node
	} else if mask, _ = value.ArrayOf(value.Unpad(condition)); trace != nil {
		if node, isSingle = trace.Const(1), mask.Len() == 1; isSingle {
			node = mask.ToNodes(trace)[0]
		}
	}
	var selected any
	depth := len(f.maskedBranches)
	f.maskedBranches = append(f.maskedBranches, maskedBranch{mask.Numbers, 1})
	defer func() { f.maskedBranches = f.maskedBranches[:depth] }()
	err := runSpeculatively(trace, node, func(branchID int) error {
		a, err := then(f)
		if err != nil {
			return err
		}
		if f.maskedBranches[depth].activeValue = 0; isSingle {
			trace.NegateBranch(branchID)
		}
		b, err := otherwise(f)
		if err != nil {
			return err
		}
		if symbol != nil {
			var ok bool
			if selected, ok = value.Merge(symbol, a, b); !ok {
				return lang.Errorf(span, "one branch is %s and the other %s; expected equal sizes", value.Kind(a), value.Kind(b))
			}
			return nil
		}
		selected, err = value.Select(condition, a, b)
		return attachSpan(span, err)
	})
	return selected, err
}

// maskedBranch is one branch of a condition on a mask. Its elements are used where mask equals activeValue.
type maskedBranch struct {
	mask        []float64
	activeValue float64
}

// isEveryNaNMasked reports whether each NaN in the operands is at an element that an enclosing condition discards.
func (f *frame) isEveryNaNMasked(operands ...any) bool {
	for _, operand := range operands {
		a, _ := value.ArrayOf(operand)
		for i, x := range a.Numbers {
			discards := func(branch maskedBranch) bool {
				return len(branch.mask) == a.Len() && branch.mask[i] != branch.activeValue
			}
			if math.IsNaN(x) && !slices.ContainsFunc(f.maskedBranches, discards) {
				return false
			}
		}
	}
	return true
}
