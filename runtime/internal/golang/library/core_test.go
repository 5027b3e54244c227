package library

import (
	"go/ast"
	"go/parser"
	"go/token"
	"path"
	"strconv"
	"strings"
	"testing"

	"github.com/wellposed/wellposed/stdlib/value"
)

// A rename of a listed symbol changes its selector in core.go but not its key, which would keep the old name as an alias.
func TestAllowListKeysEqualSymbolNames(t *testing.T) {
	file, err := parser.ParseFile(token.NewFileSet(), "core.go", nil, 0)
	if err != nil {
		t.Fatal(err)
	}
	checkedCount := 0
	for node := range ast.Preorder(file) {
		entry, ok := node.(*ast.KeyValueExpr)
		if !ok {
			continue
		}
		key, ok := entry.Key.(*ast.BasicLit)
		if !ok {
			continue
		}
		for child := range ast.Preorder(entry.Value) {
			if selector, ok := child.(*ast.SelectorExpr); ok {
				checkedCount++
				if key.Value != strconv.Quote(selector.Sel.Name) {
					t.Errorf("key %s refers to %s.%s; expected the same name", key.Value, selector.X, selector.Sel.Name)
				}
			}
		}
	}
	library, symbolCount := New(value.Permissions{Files: true, Programs: true, Network: true}), 0
	for importPath, entry := range corePackages() {
		pkg, err := library.Import(importPath)
		if err != nil || pkg.Name() != path.Base(importPath) {
			t.Fatalf("Import(%q) = %v, %v", importPath, pkg, err)
		}
		for name := range entry.symbols() {
			symbolCount++
			if err := library.Declare(pkg, name); err != nil {
				t.Error(err)
			}
		}
	}
	if checkedCount != symbolCount {
		t.Errorf("checked %d keys; expected %d", checkedCount, symbolCount)
	}
}

func TestUnlistedPackagesAndNamesAreRejected(t *testing.T) {
	library := New(value.Permissions{})
	if _, err := library.Import(CorePrefix + "tape"); err == nil || !strings.Contains(err.Error(), "is not allowed in a script") || !strings.Contains(err.Error(), "posed, problem") {
		t.Errorf("importing tape gave %v; expected an error that lists the allowed packages", err)
	}
	pkg, err := library.Import(CorePrefix + "model")
	if err != nil {
		t.Fatal(err)
	}
	if err := library.Declare(pkg, "BlackBox"); err == nil || !strings.Contains(err.Error(), "model.BlackBox is not available in a script") {
		t.Errorf("declaring model.BlackBox gave %v; expected it to be unavailable", err)
	}
}
