package symbolic

import (
	"go/ast"
	"go/token"
	"go/types"
	"slices"
)

// branchTargets holds where break and continue jump in a loop or a switch.
type branchTargets struct {
	label      types.Object // the statement's label, if any
	exit, next *join        // next is nil in a switch
}

// executeList executes a block.
func (t *tracer) executeList(list []ast.Stmt) {
	if slices.ContainsFunc(list, isLabeled) {
		t.executeLabeled(list)
		return
	}
	for i := 0; i < len(list) && !t.isDead; i++ {
		t.execute(list[i], nil)
	}
}

func isLabeled(s ast.Stmt) bool { _, ok := s.(*ast.LabeledStmt); return ok }

// executeLabeled executes a block with labels. It splits the block at the last label: the statements before it form a
// region that a goto may leave forward, and those from it on are a loop if they jump back to it.
func (t *tracer) executeLabeled(list []ast.Stmt) {
	last := len(list) - 1
	for !isLabeled(list[last]) {
		last--
	}
	labeled := list[last].(*ast.LabeledStmt)
	label, start := t.frame.Info.Defs[labeled.Label], t.openJoin()
	t.frame.labels[label] = start
	t.run(func() { t.executeList(list[:last]) })
	t.closeJoin(start)
	delete(t.frame.labels, label)
	executeSuffix := func() {
		t.execute(labeled.Stmt, label)
		t.executeList(list[last+1:])
	}
	if t.isDead || !t.containsGoto(list[last:], label) {
		t.run(executeSuffix)
		return
	}
	targets := &branchTargets{exit: t.openJoin()}
	t.run(func() {
		t.iterate(labeled, targets, loopParts{test: func() datum { return boolean(true) }, body: func() {
			t.frame.labels[label] = targets.next
			executeSuffix()
			t.jump(targets.exit)
		}})
	})
	delete(t.frame.labels, label)
	t.closeJoin(targets.exit)
}

func (t *tracer) containsGoto(list []ast.Stmt, label types.Object) bool {
	for n := range ast.Preorder(&ast.BlockStmt{List: list}) {
		if s, ok := n.(*ast.BranchStmt); ok && s.Tok == token.GOTO && t.frame.Info.Uses[s.Label] == label {
			return true
		}
	}
	return false
}

func (t *tracer) execute(s ast.Stmt, label types.Object) {
	switch s := s.(type) {
	case nil, *ast.EmptyStmt:
	case *ast.BlockStmt:
		t.executeList(s.List)
	case *ast.ExprStmt:
		t.evaluateOperands([]ast.Expr{s.X})
	case *ast.DeclStmt:
		t.executeDeclaration(s.Decl.(*ast.GenDecl))
	case *ast.AssignStmt:
		if s.Tok == token.ASSIGN || s.Tok == token.DEFINE {
			t.assign(s.Lhs, func() []operand { return t.evaluateOperands(s.Rhs) })
		} else {
			t.update(s.Lhs[0], s.Tok-token.ADD_ASSIGN+token.ADD, func() datum { return t.evaluate(s.Rhs[0]) })
		}
	case *ast.IncDecStmt:
		t.update(s.X, s.Tok-token.INC+token.ADD, func() datum { return t.convert(integer(1), types.Typ[types.Int], t.frame.TypeOf(s.X)) })
	case *ast.ReturnStmt:
		for i, o := range t.evaluateOperands(s.Results) {
			t.store(t.frame.results[i], t.convert(o.value, o.t, t.frame.resultTypes[i]))
		}
		t.jump(t.frame.exit)
	case *ast.DeferStmt:
		if t.condition != t.frame.exit.entry || t.recording != t.frame.recording {
			abortf("whether it defers a call depends on an input")
		}
		t.frame.deferred = append(t.frame.deferred, t.prepareCall(s.Call))
	case *ast.BranchStmt:
		t.executeBranch(s)
	case *ast.IfStmt:
		t.execute(s.Init, nil)
		t.branch(t.evaluate(s.Cond), func() { t.executeList(s.Body.List) }, func() { t.execute(s.Else, nil) })
	case *ast.ForStmt:
		t.executeFor(s, label)
	case *ast.RangeStmt:
		t.executeRange(s, label)
	case *ast.SwitchStmt:
		t.executeSwitch(s, label)
	case *ast.TypeSwitchStmt:
		t.executeTypeSwitch(s, label)
	default:
		abortf("it uses goroutines or channels, or has several labels on one statement")
	}
}

func (t *tracer) executeDeclaration(d *ast.GenDecl) {
	for _, spec := range d.Specs {
		if d.Tok != token.VAR {
			return
		}
		spec := spec.(*ast.ValueSpec)
		var names []ast.Expr
		for _, name := range spec.Names {
			if names = append(names, name); spec.Values == nil {
				t.frame.locals[t.frame.Info.Defs[name]] = t.newCell(t.newZero(t.frame.TypeOf(name)))
			}
		}
		if spec.Values != nil {
			t.assign(names, func() []operand { return t.evaluateOperands(spec.Values) })
		}
	}
}

// prepareTarget evaluates the operands of an assignment's left side, and returns funcs that read and write it.
func (t *tracer) prepareTarget(x ast.Expr) (read func() datum, write func(datum)) {
	switch x := ast.Unparen(x).(type) {
	case *ast.Ident:
		if variable := t.frame.Info.Defs[x]; variable != nil {
			return nil, func(v datum) { t.frame.locals[variable] = t.newCell(v) }
		}
	case *ast.IndexExpr:
		if of, isMap := t.frame.TypeOf(x.X).Underlying().(*types.Map); isMap {
			container, key := t.evaluate(x.X), t.evaluateAs(x.Index, of.Key())
			return func() datum {
				if v := t.findEntry(container, key); v != nil {
					return v
				}
				return t.newZero(of.Elem())
			}, func(v datum) { t.storeEntry(container, key, v) }
		}
	}
	c := t.locate(x)
	return func() datum { return t.load(c) }, func(v datum) { t.store(c, v) }
}

// assign evaluates the operands of the targets, then the values, and only then assigns, as Go specifies.
func (t *tracer) assign(targets []ast.Expr, evaluateValues func() []operand) {
	writes := make([]func(datum), len(targets))
	for i, x := range targets {
		if name, ok := ast.Unparen(x).(*ast.Ident); x != nil && (!ok || name.Name != "_") {
			_, writes[i] = t.prepareTarget(x)
		}
	}
	for i, o := range evaluateValues() {
		if writes[i] != nil {
			writes[i](t.convert(o.value, o.t, t.frame.TypeOf(targets[i])))
		}
	}
}

// update executes x op= y.
func (t *tracer) update(x ast.Expr, op token.Token, evaluateY func() datum) {
	read, write := t.prepareTarget(x)
	y := evaluateY()
	write(t.applyBinary(op, read(), y, t.frame.TypeOf(x)))
}

func (t *tracer) executeBranch(s *ast.BranchStmt) {
	label := t.frame.Info.Uses[s.Label]
	switch s.Tok {
	case token.FALLTHROUGH: // executeClauses continues with the next clause
		return
	case token.GOTO:
		if t.frame.labels[label] == nil {
			abortf("it jumps back across a label with goto")
		}
		t.jump(t.frame.labels[label])
		return
	}
	for _, targets := range slices.Backward(t.frame.branchTargets) {
		target := targets.exit
		if s.Tok == token.CONTINUE {
			target = targets.next
		}
		if target != nil && (label == nil || label == targets.label) {
			t.jump(target)
			return
		}
	}
}

// executeBreakable executes a loop or a switch.
func (t *tracer) executeBreakable(label types.Object, execute func(*branchTargets)) {
	f, targets := t.frame, &branchTargets{label: label, exit: t.openJoin()}
	count := len(f.branchTargets)
	f.branchTargets = append(f.branchTargets, targets)
	t.run(func() { execute(targets) })
	f.branchTargets = f.branchTargets[:count]
	t.closeJoin(targets.exit)
}

// executeClauses executes a switch body. matches tests a case expression, and enter begins a clause.
func (t *tracer) executeClauses(body *ast.BlockStmt, label types.Object, matches func(ast.Expr) datum, enter func(*ast.CaseClause)) {
	t.executeBreakable(label, func(targets *branchTargets) {
		starts, unmatched := make([]*join, len(body.List)), targets.exit
		for i, clause := range slices.Backward(body.List) {
			if starts[i] = t.openJoin(); clause.(*ast.CaseClause).List == nil {
				unmatched = starts[i]
			}
		}
		for i, clause := range body.List {
			for _, x := range clause.(*ast.CaseClause).List {
				t.run(func() { t.branch(matches(x), func() { t.jump(starts[i]) }, nil) })
			}
		}
		t.jump(unmatched)
		for i, s := range body.List {
			clause := s.(*ast.CaseClause)
			t.closeJoin(starts[i])
			t.run(func() { enter(clause); t.executeList(clause.Body) })
			if !endsWithFallthrough(clause) {
				t.jump(targets.exit)
			}
		}
	})
}

func endsWithFallthrough(clause *ast.CaseClause) bool {
	if len(clause.Body) == 0 {
		return false
	}
	last, ok := clause.Body[len(clause.Body)-1].(*ast.BranchStmt)
	return ok && last.Tok == token.FALLTHROUGH
}

func (t *tracer) executeSwitch(s *ast.SwitchStmt, label types.Object) {
	t.execute(s.Init, nil)
	matches := t.evaluate
	if s.Tag != nil {
		tag := t.evaluateOperand(s.Tag)
		matches = func(x ast.Expr) datum { return t.compareOperands(token.EQL, tag, t.evaluateOperand(x)) }
	}
	t.executeClauses(s.Body, label, matches, func(*ast.CaseClause) {})
}

func (t *tracer) executeTypeSwitch(s *ast.TypeSwitchStmt, label types.Object) {
	t.execute(s.Init, nil)
	var guard ast.Expr
	switch assignment := s.Assign.(type) {
	case *ast.AssignStmt:
		guard = assignment.Rhs[0]
	case *ast.ExprStmt:
		guard = assignment.X
	}
	subject := t.evaluateOperand(ast.Unparen(guard).(*ast.TypeAssertExpr).X)
	t.executeClauses(s.Body, label, func(x ast.Expr) datum {
		if t.frame.Info.Types[x].IsNil() {
			return t.isNil(subject.value)
		}
		return t.assertType(subject.value, t.frame.TypeOf(x))[1]
	}, func(clause *ast.CaseClause) {
		if variable := t.frame.Info.Implicits[clause]; variable != nil {
			v := subject.value
			if of := t.frame.Apply(variable.Type()); !types.Identical(of, subject.t) {
				v = t.assertType(v, of)[0]
			}
			t.frame.locals[variable] = t.newCell(v)
		}
	})
}
