package rewrite

import (
	"go/ast"
	"go/token"
	"go/types"
	"reflect"
	"strings"

	"github.com/wellposed/wellposed/runtime/internal/golang/machine"
)

func (r *rewriter) lowerOperand(x ast.Expr) operand {
	return operand{r.lowerExpression(x), r.typeOf(x)}
}

// lowerOperands lowers a list of expressions, each of which may have any number of values.
func (r *rewriter) lowerOperands(list []ast.Expr) (all []operand) {
	for _, x := range list {
		tuple, ok := r.typeOf(x).(*types.Tuple)
		if !ok {
			all = append(all, r.lowerOperand(x))
			continue
		}
		texts := r.evaluated[x]
		if texts == nil {
			texts = r.lowerTuple(ast.Unparen(x), tuple)
		}
		for i := range tuple.Len() {
			all = append(all, operand{texts[i], tuple.At(i).Type()})
		}
	}
	return all
}

func (r *rewriter) lowerTuple(x ast.Expr, t *types.Tuple) []string {
	switch x := x.(type) {
	case *ast.CallExpr:
		return r.lowerCall(x)
	case *ast.IndexExpr:
		base := r.lowerOperand(x.X)
		return r.emitMapLookup(base, r.convertMapKey(base, r.lowerOperand(x.Index)))
	case *ast.TypeAssertExpr:
		return r.emitTypeAssertion(r.lowerOperand(x.X), t.At(0).Type(), false)
	}
	r.rejectf(x, concurrencyMessage)
	return nil
}

// lowerExpression emits the calls in x in evaluation order, and returns call-free text for its value.
func (r *rewriter) lowerExpression(x ast.Expr) string {
	if temporaries := r.evaluated[x]; temporaries != nil {
		return temporaries[0]
	}
	if value := r.Info.Types[x].Value; value != nil {
		return r.lowerConstant(value, r.typeOf(x))
	}
	if object := r.findObject(x); object != nil && !isMember(object) {
		return r.lowerName(x, object)
	}
	switch x := x.(type) {
	case *ast.ParenExpr:
		return r.lowerExpression(x.X)
	case *ast.FuncLit:
		return r.lowerFunc(r.Info.TypeOf(x).(*types.Signature), x.Body, nil)
	case *ast.CompositeLit:
		return r.lowerComposite(x)
	case *ast.CallExpr:
		return r.lowerCall(x)[0]
	case *ast.UnaryExpr:
		return r.lowerUnary(x)
	case *ast.BinaryExpr:
		return r.lowerBinary(x)
	case *ast.StarExpr:
		pointer := r.lowerOperand(x.X)
		r.recordPositionOnce(x.Pos())
		return dereference(pointer).text
	case *ast.IndexExpr:
		base, index := r.lowerOperand(x.X), r.lowerOperand(x.Index)
		if r.recordPositionOnce(x.Pos()); isMap(base.t) {
			return r.emitMapLookup(base, r.convertMapKey(base, index))[0]
		}
		if r.Info.Types[x.X].Value != nil {
			base = r.copyToTemporary(base)
		}
		return dereference(base).text + "[" + index.text + "]"
	case *ast.SliceExpr:
		return r.lowerSlice(x)
	case *ast.SelectorExpr:
		return r.lowerSelector(x)
	case *ast.TypeAssertExpr:
		subject := r.lowerOperand(x.X)
		r.recordPosition(x.Pos())
		return r.emitTypeAssertion(subject, r.typeOf(x), true)[0]
	}
	r.rejectf(x, "%s cannot run in a script", types.ExprString(x))
	return ""
}

// findObject returns the object that an identifier, a selector or a generic instantiation denotes, or nil.
func (c *Checked) findObject(x ast.Expr) types.Object { return c.Info.ObjectOf(c.findIdentifier(x)) }

func (c *Checked) findIdentifier(x ast.Expr) *ast.Ident {
	var generic ast.Expr
	switch x := ast.Unparen(x).(type) {
	case *ast.Ident:
		return x
	case *ast.SelectorExpr:
		return x.Sel
	case *ast.IndexExpr:
		generic = x.X
	case *ast.IndexListExpr:
		generic = x.X
	}
	if selector, ok := generic.(*ast.SelectorExpr); ok {
		generic = selector.Sel
	}
	if name, ok := generic.(*ast.Ident); ok && c.Info.Instances[name].Type != nil {
		return name
	}
	return nil
}

func isMember(object types.Object) bool {
	switch object := object.(type) {
	case *types.Var:
		return object.IsField()
	case *types.Func:
		return object.Signature().Recv() != nil
	}
	return false
}

func (r *rewriter) lowerName(x ast.Expr, object types.Object) string {
	if key, ok := r.Cells[object]; ok {
		t := r.Erase(object.Type())
		return r.linkPointer(object, t, func(m *machine.Machine) reflect.Value { return m.Script.CellPointer(key, t) })
	}
	if name, ok := r.locals[object]; ok {
		return name
	}
	switch object := object.(type) {
	case *types.Nil:
		if t := r.typeOf(x); !isNil(t) {
			return r.emitVariable(t, "")
		}
		return "nil"
	case *types.Func:
		if !r.hasSource(object) {
			return r.emitVariable(object.Type(), r.linkLibraryFunc(object))
		}
		return r.instantiate(object, r.bindings.applyToList(r.Info.Instances[r.findIdentifier(x)].TypeArgs))
	}
	symbol := r.Library.LinkSymbol(object)
	return r.emitHelperValue(object.Type(), func(m *machine.Machine, _ []reflect.Value) reflect.Value { return symbol(m) })
}

func (r *rewriter) lowerSlice(x *ast.SliceExpr) string {
	base := r.lowerOperand(x.X)
	if r.Info.Types[x.X].Value != nil {
		base = r.copyToTemporary(base)
	}
	bounds := make([]string, 2, 3)
	if x.Slice3 {
		bounds = bounds[:3]
	}
	for i, bound := range []ast.Expr{x.Low, x.High, x.Max} {
		if bound != nil {
			bounds[i] = r.lowerExpression(bound)
		}
	}
	r.recordPosition(x.Pos())
	return r.emitVariable(r.typeOf(x), dereference(base).text+"["+strings.Join(bounds, ":")+"]")
}

func (r *rewriter) lowerUnary(x *ast.UnaryExpr) string {
	switch x.Op {
	case token.AND:
		if selector, ok := ast.Unparen(x.X).(*ast.SelectorExpr); ok && r.Info.Selections[selector] == nil {
			r.rejectf(x, "a script cannot take the address of %s, which every interpreter shares", types.ExprString(selector))
		}
		return r.takeAddress(r.lowerOperand(x.X)).text
	case token.NOT:
		return r.lowerBoolean(x)
	case token.ARROW:
		r.rejectf(x, concurrencyMessage)
	}
	o := r.lowerOperand(x.X)
	if x.Op == token.ADD {
		return o.text
	}
	return r.emitVariable(o.t, x.Op.String()+r.copyToTemporary(o).text)
}

func (r *rewriter) takeAddress(o operand) operand {
	return r.copyToTemporary(operand{"&" + o.text, types.NewPointer(o.t)})
}
