package rewrite

import (
	"go/ast"
	"go/token"
	"go/types"
)

func (r *rewriter) lowerDeclaration(d *ast.GenDecl) {
	for _, spec := range d.Specs {
		if _, ok := spec.(*ast.TypeSpec); ok && len(r.bindings) > 0 {
			r.rejectf(spec, "a generic func cannot declare a type in a script; declare it outside")
		}
		if d.Tok != token.VAR {
			continue
		}
		spec := spec.(*ast.ValueSpec)
		var names []ast.Expr
		for _, name := range spec.Names {
			if names = append(names, name); spec.Values == nil {
				r.locals[r.Info.Defs[name]] = r.emitVariable(r.typeOf(name), "")
			}
		}
		if spec.Values != nil {
			r.emitAssignment(names, true, func() []operand { return r.lowerOperands(spec.Values) })
		}
	}
}

func (r *rewriter) lowerAssignment(s *ast.AssignStmt) {
	if s.Tok == token.ASSIGN || s.Tok == token.DEFINE {
		r.emitAssignment(s.Lhs, s.Tok == token.DEFINE, func() []operand { return r.lowerOperands(s.Rhs) })
		return
	}
	r.lowerCompoundAssignment(s.Lhs[0], s.Tok-token.ADD_ASSIGN+token.ADD, func() operand { return r.lowerOperand(s.Rhs[0]) })
}

// target is the left side of an assignment.
type target struct {
	t     types.Type // nil for the blank identifier
	read  func() string
	write func(text string)
}

// emitAssignment evaluates the operands of the targets, then the values, and only then assigns, as Go specifies.
func (r *rewriter) emitAssignment(left []ast.Expr, define bool, right func() []operand) {
	targets, captures := make([]target, len(left)), make([]func(), 0, len(left))
	for i, x := range left {
		var capture func(operand) *operand
		if len(left) > 1 {
			// Like gc, read the variables of a target after the calls on the right side.
			capture = func(o operand) *operand {
				captures = append(captures, func() { o = r.copyToTemporary(o) })
				return &o
			}
		}
		targets[i] = r.lowerTarget(x, define, capture)
	}
	values := right()
	for _, capture := range captures {
		capture()
	}
	for i, destination := range targets {
		if destination.t != nil {
			values[i] = operand{r.emitConversion(values[i], destination.t), destination.t}
		}
		if len(left) > 1 || destination.t == nil {
			values[i] = r.copyToTemporary(values[i])
		}
	}
	for i, destination := range targets {
		if destination.t != nil {
			destination.write(values[i].text)
		}
	}
}

// lowerTarget prepares an assignment to x. capture, if not nil, snapshots the operands of x before any assignment is made.
func (r *rewriter) lowerTarget(x ast.Expr, define bool, capture func(operand) *operand) target {
	x = ast.Unparen(x)
	if name, ok := x.(*ast.Ident); ok && name.Name == "_" {
		return target{}
	} else if v := r.Info.Defs[name]; ok && define && v != nil {
		return target{t: r.typeOf(x), write: func(text string) { r.locals[v] = r.emitVariable(r.typeOf(x), text) }}
	}
	if selector, ok := x.(*ast.SelectorExpr); ok && r.Info.Selections[selector] == nil {
		r.rejectf(x, "a script cannot change %s, which every interpreter shares", types.ExprString(x))
	}
	if capture == nil {
		capture = func(o operand) *operand { return &o }
	}
	if index, ok := x.(*ast.IndexExpr); ok && isMap(r.typeOf(index.X)) {
		base := capture(r.lowerOperand(index.X))
		key := capture(r.convertMapKey(*base, r.lowerOperand(index.Index)))
		return target{
			t:     base.t.Underlying().(*types.Map).Elem(),
			read:  func() string { return r.emitMapLookup(*base, *key)[0] },
			write: func(text string) { r.recordPosition(x.Pos()); r.emitMapStore(*base, *key, text) },
		}
	}
	location := r.lowerLocation(x, capture)
	return target{r.typeOf(x), location, func(text string) {
		if _, isIdentifier := x.(*ast.Ident); !isIdentifier {
			r.recordPositionOnce(x.Pos())
		}
		r.emitf("%s = %s", location(), text)
	}}
}

// lowerLocation returns a func that formats addressable expression x as an lvalue.
func (r *rewriter) lowerLocation(x ast.Expr, capture func(operand) *operand) func() string {
	// lowerBase lowers the array, slice or struct that contains x.
	lowerBase := func(container ast.Expr) func() operand {
		switch t := r.typeOf(container); t.Underlying().(type) {
		case *types.Array, *types.Struct:
			if r.Info.Types[container].Addressable() {
				location := r.lowerLocation(container, capture)
				return func() operand { return operand{location(), t} }
			}
		}
		captured := capture(r.lowerOperand(container))
		return func() operand { return *captured }
	}
	switch x := ast.Unparen(x).(type) {
	case *ast.IndexExpr:
		container, index := lowerBase(x.X), capture(r.lowerOperand(x.Index))
		return func() string { return dereference(container()).text + "[" + index.text + "]" }
	case *ast.StarExpr:
		pointer := lowerBase(x.X)
		return func() string { return dereference(pointer()).text }
	case *ast.SelectorExpr:
		if r.Info.Selections[x] != nil {
			container := lowerBase(x.X)
			return func() string { return r.lowerField(container(), x).text }
		}
	}
	text := r.lowerExpression(x)
	return func() string { return text }
}

// lowerCompoundAssignment lowers x op= y.
func (r *rewriter) lowerCompoundAssignment(x ast.Expr, op token.Token, y func() operand) {
	destination := r.lowerTarget(x, false, nil)
	right := y()
	if _, isIdentifier := x.(*ast.Ident); !isIdentifier {
		r.recordPositionOnce(x.Pos())
	}
	destination.write(r.emitArithmetic(op, operand{destination.read(), destination.t}, right))
}

// lowerValues lowers a list of expressions, or one multi-valued one, to temporaries, so that assigning one cannot change another.
func (r *rewriter) lowerValues(list []ast.Expr, expected []types.Type) []string {
	texts := make([]string, len(expected))
	for i, o := range r.lowerOperands(list) {
		if texts[i] = r.emitConversion(o, expected[i]); len(expected) > 1 {
			texts[i] = r.emitVariable(expected[i], texts[i])
		}
	}
	return texts
}

// copyToTemporary copies an operand to a new variable.
func (r *rewriter) copyToTemporary(o operand) operand {
	if isNil(o.t) {
		return o
	}
	return operand{r.emitVariable(o.t, o.text), types.Default(o.t)}
}

// dereference dereferences a pointer operand, and returns any other unchanged.
func dereference(o operand) operand {
	if _, ok := o.t.Underlying().(*types.Pointer); ok {
		return operand{"(*" + o.text + ")", pointee(o.t)}
	}
	return o
}
