package golang

import (
	"go/ast"
	"go/token"
	"slices"

	"github.com/wellposed/wellposed/lang"
)

// nameUse records how a fragment uses a free identifier. A use as a type counts as called: in both positions, a script
// variable named max or error does not shadow Go's predeclared name.
type nameUse struct {
	name                   string
	called, selected, bare bool
}

// maxSyntaxDepth limits the depth of a syntax tree. A sum of n terms has depth n.
const maxSyntaxDepth = 5000

// collectUses fills p.uses, and rejects too deep a syntax tree and statements that are valid only in a func.
func (p *fragment) collectUses() error {
	file, err := p.parse(token.NewFileSet())
	if err != nil {
		return err
	}
	ast.PreorderStack(file, nil, func(n ast.Node, stack []ast.Node) bool {
		_, returns := n.(*ast.ReturnStmt)
		_, defers := n.(*ast.DeferStmt)
		span := p.spanBetween(file, n.Pos(), n.Pos())
		if len(stack) > maxSyntaxDepth {
			err = lang.Errorf(span, "the expression is past the limit of %d operators deep; split it", maxSyntaxDepth)
		} else if (returns || defers) && p.kind == statementsKind && !slices.ContainsFunc(stack, func(n ast.Node) bool { _, ok := n.(*ast.FuncLit); return ok }) {
			err = lang.Errorf(span, "return and defer are allowed only inside a func")
		}
		return err == nil
	})
	if err != nil {
		return err
	}
	indices := map[string]int{}
	visitFreeIdentifiers(file, func(name *ast.Ident, stack []ast.Node) {
		if _, seen := indices[name.Name]; !seen {
			indices[name.Name], p.uses = len(p.uses), append(p.uses, nameUse{name: name.Name})
		}
		u, parent := &p.uses[indices[name.Name]], stack[len(stack)-1]
		if call, ok := parent.(*ast.CallExpr); ok && call.Fun == name || isTypePosition(parent, name) {
			u.called = true
		} else if _, ok := parent.(*ast.SelectorExpr); ok {
			u.selected = true
		} else {
			u.bare = true
		}
	})
	return nil
}

// isTypePosition reports whether name is in a position of parent where only a type is valid.
func isTypePosition(parent ast.Node, name ast.Expr) bool {
	switch parent := parent.(type) {
	case *ast.Field, *ast.MapType, *ast.Ellipsis, *ast.TypeSpec:
		return true
	case *ast.ArrayType:
		return parent.Elt == name
	case *ast.ValueSpec:
		return parent.Type == name
	case *ast.TypeAssertExpr:
		return parent.Type == name
	}
	return false
}

// visitFreeIdentifiers visits the identifiers that no func in file declares, and that may therefore refer to the script.
// The keys of struct literals are included.
func visitFreeIdentifiers(file *ast.File, visit func(name *ast.Ident, stack []ast.Node)) {
	ast.PreorderStack(file, nil, func(n ast.Node, stack []ast.Node) bool {
		name, ok := n.(*ast.Ident)
		if !ok || name.Name == "_" || name.Name == entryName {
			return true
		}
		switch parent := stack[len(stack)-1].(type) {
		case *ast.File, *ast.FuncDecl, *ast.ImportSpec:
			return true
		case *ast.SelectorExpr:
			if parent.Sel == name {
				return true
			}
		}
		// Use the parser's scope resolution, because go/types cannot run until these names are declared.
		if name.Obj == nil || name.Obj == file.Scope.Lookup(name.Name) {
			visit(name, stack)
		}
		return true
	})
}
