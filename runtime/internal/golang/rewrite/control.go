package rewrite

import (
	"fmt"
	"go/ast"
	"go/constant"
	"go/token"
	"go/types"
	"slices"
)

// branchTargets holds the labels to which break, continue and fallthrough jump in a loop or a switch.
type branchTargets struct {
	label                                       types.Object // the statement's label in the source, if any
	breakLabel, continueLabel, fallthroughLabel string
}

func (r *rewriter) lowerStatements(list []ast.Stmt) {
	for _, s := range list {
		r.lowerStatement(s, nil)
	}
}

func (r *rewriter) lowerStatement(s ast.Stmt, label types.Object) {
	if s == nil {
		return
	}
	r.statementPos, r.recordedPos = s.Pos(), token.NoPos
	switch s := s.(type) {
	case *ast.EmptyStmt:
	case *ast.BlockStmt:
		r.lowerStatements(s.List)
	case *ast.ExprStmt:
		r.lowerOperands([]ast.Expr{s.X})
	case *ast.DeclStmt:
		r.lowerDeclaration(s.Decl.(*ast.GenDecl))
	case *ast.AssignStmt:
		r.lowerAssignment(s)
	case *ast.IncDecStmt:
		op := map[token.Token]token.Token{token.INC: token.ADD, token.DEC: token.SUB}[s.Tok]
		r.lowerCompoundAssignment(s.X, op, func() operand { return operand{r.lowerConstant(constant.MakeInt64(1), r.typeOf(s.X)), r.typeOf(s.X)} })
	case *ast.ReturnStmt:
		r.lowerReturn(s)
	case *ast.DeferStmt:
		r.lowerDefer(s)
	case *ast.LabeledStmt:
		if s.Label.Name != "_" { // nothing can jump to a blank label, and there may be several
			r.emitLabel(r.resolveLabel(r.Info.Defs[s.Label]))
		}
		r.lowerStatement(s.Stmt, r.Info.Defs[s.Label])
	case *ast.BranchStmt:
		r.lowerBranch(s)
	case *ast.IfStmt:
		r.lowerIf(s)
	case *ast.ForStmt:
		r.lowerBreakable(label, func(targets *branchTargets) { r.lowerFor(s, targets) })
	case *ast.RangeStmt:
		r.lowerBreakable(label, func(targets *branchTargets) { r.lowerRange(s, targets) })
	case *ast.SwitchStmt:
		r.lowerBreakable(label, func(targets *branchTargets) { r.lowerSwitch(s, targets) })
	case *ast.TypeSwitchStmt:
		r.lowerBreakable(label, func(targets *branchTargets) { r.lowerTypeSwitch(s, targets) })
	default:
		r.rejectf(s, concurrencyMessage)
	}
}

// emitLabel emits a goto target, where the recorded source position becomes unknown.
func (r *rewriter) emitLabel(name string) {
	r.emitf("%s: {}", name)
	r.recordedPos = token.NoPos
}

func (r *rewriter) resolveLabel(label types.Object) string {
	if r.function.labels[label] == "" {
		r.function.labels[label] = r.newName("L")
	}
	return r.function.labels[label]
}

func (r *rewriter) lowerBreakable(label types.Object, lower func(*branchTargets)) {
	f, targets := r.function, &branchTargets{label: label, breakLabel: r.newName("L")}
	f.branchTargets = append(f.branchTargets, targets)
	lower(targets)
	f.branchTargets = f.branchTargets[:len(f.branchTargets)-1]
	r.emitLabel(targets.breakLabel)
}

func (r *rewriter) lowerBranch(s *ast.BranchStmt) {
	if s.Tok == token.GOTO {
		r.emitPoll()
		r.emitf("goto %s", r.resolveLabel(r.Info.Uses[s.Label]))
		return
	}
	for _, targets := range slices.Backward(r.function.branchTargets) {
		target := map[token.Token]string{token.BREAK: targets.breakLabel, token.CONTINUE: targets.continueLabel, token.FALLTHROUGH: targets.fallthroughLabel}[s.Tok]
		if target != "" && (s.Label == nil || targets.label == r.Info.Uses[s.Label]) {
			r.emitf("goto %s", target)
			return
		}
	}
}

// lowerCondition emits short-circuit code that jumps to label if condition equals expected.
func (r *rewriter) lowerCondition(condition ast.Expr, expected bool, label string) {
	condition = ast.Unparen(condition)
	if r.Info.Types[condition].Value == nil && r.evaluated[condition] == nil {
		switch x := condition.(type) {
		case *ast.UnaryExpr:
			if x.Op == token.NOT {
				r.lowerCondition(x.X, !expected, label)
				return
			}
		case *ast.BinaryExpr:
			if x.Op != token.LAND && x.Op != token.LOR {
				r.emitJumpIf(r.lowerComparison(x), expected, label)
			} else if shortCircuitValue := x.Op == token.LOR; shortCircuitValue == expected {
				r.lowerCondition(x.X, expected, label)
				r.lowerCondition(x.Y, expected, label)
			} else {
				skipLabel := r.newName("L")
				r.lowerCondition(x.X, shortCircuitValue, skipLabel)
				r.lowerCondition(x.Y, expected, label)
				r.emitLabel(skipLabel)
			}
			return
		}
	}
	r.emitJumpIf(r.emitVariable(r.typeOf(condition), r.lowerExpression(condition)), expected, label)
}

// emitJumpIf jumps to label if condition, a bool variable or a comparison, equals expected.
func (r *rewriter) emitJumpIf(condition string, expected bool, label string) {
	if expected {
		r.emitf("if %s { goto %s }", condition, label)
	} else {
		r.emitf("if %s {} else { goto %s }", condition, label)
	}
}

func (r *rewriter) lowerIf(s *ast.IfStmt) {
	elseLabel, endLabel := r.newName("L"), r.newName("L")
	r.lowerStatement(s.Init, nil)
	r.lowerCondition(s.Cond, false, elseLabel)
	r.lowerStatements(s.Body.List)
	if s.Else == nil {
		r.emitLabel(elseLabel)
		return
	}
	r.emitf("goto %s", endLabel)
	r.emitLabel(elseLabel)
	r.lowerStatement(s.Else, nil)
	r.emitLabel(endLabel)
}

// emitLoop emits a loop. begin starts each iteration and may jump out of it; advance is the target of continue.
func (r *rewriter) emitLoop(targets *branchTargets, begin func(), body *ast.BlockStmt, advance func()) {
	top := r.newName("L")
	targets.continueLabel = r.newName("L")
	r.emitLabel(top)
	r.emitPoll()
	begin()
	r.lowerStatements(body.List)
	r.emitLabel(targets.continueLabel)
	advance()
	r.emitf("goto %s", top)
}

func (r *rewriter) lowerFor(s *ast.ForStmt, targets *branchTargets) {
	r.lowerStatement(s.Init, nil)
	test := func() {
		if s.Cond != nil {
			r.statementPos = s.Cond.Pos()
			r.lowerCondition(s.Cond, false, targets.breakLabel)
		}
	}
	captured := r.findCapturedLoopVariables(s)
	if len(captured) == 0 {
		r.emitLoop(targets, test, s.Body, func() { r.lowerStatement(s.Post, nil) })
		return
	}
	// Per-iteration variables (Go 1.22): redeclare them from the previous iteration's values before the post statement.
	carried, pastFirstIteration := make([]string, len(captured)), r.emitVariable(boolType, "")
	for i, v := range captured {
		carried[i] = r.emitVariable(r.bindings.apply(v.Type()), r.locals[v])
	}
	r.emitLoop(targets, func() {
		for i, v := range captured {
			r.locals[v] = r.emitVariable(r.bindings.apply(v.Type()), carried[i])
		}
		skipPost := r.newName("L")
		r.emitJumpIf(pastFirstIteration, false, skipPost)
		r.lowerStatement(s.Post, nil)
		r.emitLabel(skipPost)
		test()
	}, s.Body, func() {
		for i, v := range captured {
			r.emitf("%s = %s", carried[i], r.locals[v])
		}
		r.emitf("%s = true", pastFirstIteration)
	})
}

// findCapturedLoopVariables returns the variables that a loop declares, if any may outlive its iteration.
func (r *rewriter) findCapturedLoopVariables(s *ast.ForStmt) (variables []types.Object) {
	init, ok := s.Init.(*ast.AssignStmt)
	if !ok || init.Tok != token.DEFINE {
		return nil
	}
	captured := false
	for _, x := range init.Lhs {
		if v := r.Info.Defs[x.(*ast.Ident)]; v != nil && v.Name() != "_" {
			_, isBasic := v.Type().(*types.Basic)
			variables, captured = append(variables, v), captured || !isBasic
		}
	}
	for n := range ast.Preorder(s) {
		_, closure := n.(*ast.FuncLit)
		unary, _ := n.(*ast.UnaryExpr)
		captured = captured || closure || unary != nil && unary.Op == token.AND
	}
	if !captured {
		return nil
	}
	return variables
}

// lowerClauses lowers a switch body. test jumps to label if a case expression matches, and enter begins a clause.
func (r *rewriter) lowerClauses(body *ast.BlockStmt, targets *branchTargets, test func(x ast.Expr, label string), enter func(*ast.CaseClause)) {
	labels, defaultLabel := make([]string, len(body.List)+1), targets.breakLabel
	for i, s := range body.List {
		labels[i] = r.newName("L")
		if s.(*ast.CaseClause).List == nil {
			defaultLabel = labels[i]
		}
		for _, x := range s.(*ast.CaseClause).List {
			r.statementPos = x.Pos()
			test(x, labels[i])
		}
	}
	r.emitf("goto %s", defaultLabel)
	for i, s := range body.List {
		r.emitLabel(labels[i])
		targets.fallthroughLabel = labels[i+1]
		enter(s.(*ast.CaseClause))
		r.lowerStatements(s.(*ast.CaseClause).Body)
		r.emitf("goto %s", targets.breakLabel)
	}
}

func (r *rewriter) lowerSwitch(s *ast.SwitchStmt, targets *branchTargets) {
	r.lowerStatement(s.Init, nil)
	test := func(x ast.Expr, label string) { r.lowerCondition(x, true, label) }
	if s.Tag != nil {
		tag := r.copyToTemporary(r.lowerOperand(s.Tag))
		test = func(x ast.Expr, label string) {
			r.emitJumpIf(r.emitComparison(token.EQL, tag, r.lowerOperand(x)), true, label)
		}
	}
	r.lowerClauses(s.Body, targets, test, func(*ast.CaseClause) {})
}

func (r *rewriter) lowerTypeSwitch(s *ast.TypeSwitchStmt, targets *branchTargets) {
	r.lowerStatement(s.Init, nil)
	var guard ast.Expr
	switch assign := s.Assign.(type) {
	case *ast.AssignStmt:
		guard = assign.Rhs[0]
	case *ast.ExprStmt:
		guard = assign.X
	}
	subject := r.copyToTemporary(r.lowerOperand(ast.Unparen(guard).(*ast.TypeAssertExpr).X))
	r.lowerClauses(s.Body, targets, func(x ast.Expr, label string) {
		if r.Info.Types[x].IsNil() {
			r.emitJumpIf(r.emitNilTest(subject), true, label)
		} else {
			r.emitJumpIf(r.emitTypeAssertion(subject, r.typeOf(x), false)[1], true, label)
		}
	}, func(clause *ast.CaseClause) {
		if v := r.Info.Implicits[clause]; v != nil {
			t, text := r.bindings.apply(v.Type()), subject.text
			if !types.Identical(t, subject.t) {
				text = r.emitTypeAssertion(subject, t, true)[0]
			}
			r.locals[v] = r.emitVariable(t, text)
		}
	})
}

// emitCountedLoop emits a loop with a private counter over [0, n).
func (r *rewriter) emitCountedLoop(targets *branchTargets, n operand, body *ast.BlockStmt, begin func(counter string)) {
	counter := r.emitVariable(n.t, "")
	r.emitLoop(targets, func() {
		r.emitJumpIf(fmt.Sprintf("%s < %s", counter, n.text), false, targets.breakLabel)
		begin(counter)
	}, body, func() { r.emitf("%s++", counter) })
}
