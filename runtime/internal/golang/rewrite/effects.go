package rewrite

import (
	"go/ast"
	"go/token"
	"go/types"
)

// Effects is a conservative summary of a program's side effects.
type Effects struct {
	// Written holds the script variables that may be modified, directly or through a reference.
	Written map[types.Object]bool
	// Aliased holds the script variables that may share storage with another, or with a result of the entry.
	Aliased map[types.Object]bool
	// Escaping holds the script variables whose storage a closure or a method may pass to a later program.
	Escaping map[types.Object]bool
	// PerformsIO is true if the program may print, draw random numbers or use files.
	PerformsIO bool
	// HasClosures is true if the program creates func values or has methods, which a later program may call.
	HasClosures bool
	// WritesArguments is true if the entry may modify memory that is reachable from its arguments.
	WritesArguments bool
	// ReadOnlyResults holds the accessor calls on immutable values whose results are neither modified nor retained.
	ReadOnlyResults map[*ast.SelectorExpr]bool
}

// analysis is a flow-insensitive, unification-based (Steensgaard-style) alias analysis.
type analysis struct {
	*Checked
	Effects
	regions map[types.Object]*region
	seen    map[ast.Expr]*region
	// indirect is the region of everything that passes through calls of func values and interface methods.
	indirect *region
	// accessorResults holds the region of the results of each accessor call on an immutable value.
	accessorResults map[*ast.SelectorExpr]*region
}

// AnalyzeEffects computes the side effects of checked.
func AnalyzeEffects(checked *Checked) Effects {
	a := &analysis{Checked: checked, regions: map[types.Object]*region{}, seen: map[ast.Expr]*region{}, indirect: &region{}}
	a.Written, a.Aliased, a.Escaping = map[types.Object]bool{}, map[types.Object]bool{}, map[types.Object]bool{}
	a.ReadOnlyResults, a.accessorResults = map[*ast.SelectorExpr]bool{}, map[*ast.SelectorExpr]*region{}
	for _, file := range checked.Files {
		for _, declaration := range file.Decls {
			if f, ok := declaration.(*ast.FuncDecl); ok && f.Body != nil && a.Info.Defs[f.Name].Pkg() == a.Package {
				signature := a.Info.Defs[f.Name].Type().(*types.Signature)
				if a.analyzeBody(f.Body, signature); f.Recv != nil {
					a.HasClosures = true
					mergeRegions(a.indirect, a.mergeSignature(signature))
				}
			}
		}
	}
	entry := a.Info.Defs[a.Entry.Name].(*types.Func).Signature()
	if a.mayRunForeignCode(entry) {
		a.indirect.markWritten()
	}
	a.collectEffects(entry)
	return a.Effects
}

// mayRunForeignCode reports whether the program may pass storage to a func outside it.
func (a *analysis) mayRunForeignCode(entry *types.Signature) bool {
	eraser := NewEraser(a.Library)
	for v := range a.Cells {
		if eraser.IsMachineBound(v.Type()) {
			return true
		}
	}
	for v := range entry.Params().Variables() {
		if eraser.containsType(v.Type(), func(t types.Type) bool { s, ok := t.(*types.Signature); return ok && holdsReference(s.Params()) }) {
			return true
		}
	}
	return false
}

// collectEffects derives the Effects from the merged regions.
func (a *analysis) collectEffects(entry *types.Signature) {
	memberCounts := map[*region]int{} // the number of variables and yields in each region
	for _, x := range a.Yields {
		memberCounts[mergeRegions(a.analyzeExpression(x), &region{})]++
	}
	for v := range a.Cells {
		memberCounts[a.variableRegion(v).findRoot()]++
	}
	for v := range a.Cells {
		root := a.variableRegion(v).findRoot()
		a.Written[v], a.Aliased[v] = a.Written[v] || root.written, memberCounts[root] > 1
		a.Escaping[v] = root == a.indirect.findRoot()
	}
	for v := range entry.Params().Variables() {
		a.WritesArguments = a.WritesArguments || a.variableRegion(v).findRoot().written
	}
	for method, results := range a.accessorResults {
		root := results.findRoot()
		a.ReadOnlyResults[method] = !root.written && memberCounts[root] == 0 && root != a.indirect.findRoot()
	}
}

func (a *analysis) variableRegion(v types.Object) *region {
	if a.regions[v] == nil {
		a.regions[v] = &region{}
	}
	return a.regions[v]
}

// referentRegion returns the region that the value of v refers to, or nil if its type holds no reference.
func (a *analysis) referentRegion(v types.Object) *region {
	if v == nil || !holdsReference(v.Type()) {
		return nil
	}
	return a.variableRegion(v)
}

// mergeSignature merges the regions of a func's receiver, parameters and results.
func (a *analysis) mergeSignature(s *types.Signature) (all *region) {
	if s.Recv() != nil {
		all = a.referentRegion(s.Recv())
	}
	for v := range s.Params().Variables() {
		all = mergeRegions(all, a.referentRegion(v))
	}
	return mergeRegions(all, a.mergeResults(s))
}

func (a *analysis) mergeResults(s *types.Signature) (all *region) {
	for v := range s.Results().Variables() {
		all = mergeRegions(all, a.referentRegion(v))
	}
	return all
}

func (a *analysis) analyzeBody(body *ast.BlockStmt, signature *types.Signature) {
	ast.Inspect(body, func(n ast.Node) bool {
		switch n := n.(type) {
		case *ast.AssignStmt:
			for i, x := range n.Lhs {
				a.analyzeAssignment(x, a.analyzeExpression(n.Rhs[min(i, len(n.Rhs)-1)]))
			}
		case *ast.ValueSpec:
			for i, name := range n.Names {
				if n.Values != nil {
					a.analyzeAssignment(name, a.analyzeExpression(n.Values[min(i, len(n.Values)-1)]))
				}
			}
		case *ast.IncDecStmt:
			a.analyzeAssignment(n.X, nil)
		case *ast.RangeStmt:
			for _, x := range []ast.Expr{n.Key, n.Value} {
				if x != nil {
					a.analyzeAssignment(x, a.analyzeExpression(n.X))
				}
			}
		case *ast.TypeSwitchStmt:
			if guard, ok := n.Assign.(*ast.AssignStmt); ok {
				for _, clause := range n.Body.List {
					mergeRegions(a.referentRegion(a.Info.Implicits[clause]), a.analyzeExpression(guard.Rhs[0]))
				}
			}
		case *ast.ReturnStmt:
			for _, x := range n.Results {
				mergeRegions(a.mergeResults(signature), a.analyzeExpression(x))
			}
		case ast.Expr:
			a.analyzeExpression(n)
			return false
		}
		return true
	})
}

func (a *analysis) analyzeAssignment(x ast.Expr, from *region) {
	storage, variable := a.findStorage(x)
	if variable == nil {
		storage.markWritten()
	}
	a.Written[variable] = true
	if t := a.Info.TypeOf(x); t != nil && holdsReference(t) {
		mergeRegions(storage, from)
	}
}

// findStorage returns the region of an addressable expression, and the variable that directly contains it, if any.
func (a *analysis) findStorage(x ast.Expr) (*region, types.Object) {
	var base ast.Expr
	switch x := ast.Unparen(x).(type) {
	case *ast.Ident:
		if v := a.Info.ObjectOf(x); v != nil {
			return a.variableRegion(v), v
		}
		return nil, nil
	case *ast.IndexExpr:
		if base = x.X; isMap(a.Info.TypeOf(base)) {
			mergeRegions(a.analyzeExpression(base), a.analyzeExpression(x.Index))
		}
		a.analyzeExpression(x.Index)
	case *ast.SelectorExpr:
		if selection := a.Info.Selections[x]; selection == nil || selection.Indirect() {
			return a.analyzeExpression(x.X), nil
		}
		base = x.X
	case *ast.StarExpr:
		return a.analyzeExpression(x.X), nil
	default:
		return a.analyzeExpression(x), nil
	}
	switch a.Info.TypeOf(base).Underlying().(type) {
	case *types.Array, *types.Struct:
		return a.findStorage(base)
	}
	return a.analyzeExpression(base), nil
}

// analyzeExpression records the effects of x, once, and returns the region that its value may refer to.
func (a *analysis) analyzeExpression(x ast.Expr) *region {
	if known, ok := a.seen[x]; ok || x == nil || a.Info.Types[x].IsType() {
		return known
	}
	r := a.visitExpression(x)
	if t := a.Info.TypeOf(x); t != nil && !holdsReference(t) {
		r = nil
	}
	a.seen[x] = r
	return r
}

func (a *analysis) visitExpression(x ast.Expr) (all *region) {
	switch object := a.findObject(x).(type) {
	case *types.Func:
		all = a.analyzeFuncValue(object)
	case *types.Var:
		if !object.IsField() {
			return a.variableRegion(object)
		}
	}
	switch x := x.(type) {
	case *ast.FuncLit:
		signature := a.Info.TypeOf(x).(*types.Signature)
		a.analyzeBody(x.Body, signature)
		a.HasClosures = true
		return mergeRegions(a.indirect, a.mergeSignature(signature))
	case *ast.CallExpr:
		return a.analyzeCall(x)
	case *ast.UnaryExpr:
		if x.Op == token.AND {
			all, _ = a.findStorage(x.X)
		}
	case *ast.SliceExpr:
		all, _ = a.findStorage(x.X)
	case *ast.SelectorExpr:
		if all != nil && a.Info.Selections[x] != nil {
			receiver, _ := a.findStorage(x.X)
			all = mergeRegions(all, receiver)
		}
	}
	ast.Inspect(x, func(n ast.Node) bool {
		if part, ok := n.(ast.Expr); ok && part != x {
			all = mergeRegions(all, a.analyzeExpression(part))
		}
		return n == x
	})
	return all
}
