package golang

import (
	"errors"
	"fmt"
	"go/ast"
	"go/token"
	"go/types"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/wellposed/wellposed/lang"
	"github.com/wellposed/wellposed/runtime/internal/golang/library"
	"github.com/wellposed/wellposed/runtime/internal/golang/rewrite"
	"github.com/wellposed/wellposed/stdlib"
	"github.com/wellposed/wellposed/stdlib/report"
	"github.com/wellposed/wellposed/stdlib/value"
)

// checker type-checks a unit with go/types.
type checker struct {
	*rewrite.Checked
	session *Session
	unit    *unit
	files   *token.FileSet
	sites   []*callSite
	// importErrors holds the errors about names in imported packages; typeErrors adds those of the latest pass.
	importErrors, typeErrors []typeError
}

// typeError is an error in one of a unit's parts.
type typeError struct {
	partIndex int
	position  token.Pos
	err       error
}

// maxCheckPasses bounds the fixed-point iteration that infers the result types of builtin calls.
const maxCheckPasses = 30

func (s *Session) checkUnit(env *value.Env, u *unit) (*checker, error) {
	c := &checker{Checked: &rewrite.Checked{Library: s.library}, session: s, unit: u, files: token.NewFileSet()}
	c.Span = c.spanAt
	for _, p := range u.parts {
		file, err := p.parse(c.files)
		if err != nil {
			return nil, err
		}
		c.Files = append(c.Files, file)
		c.prepareFile(p, file)
	}
	c.Entry, _ = c.Files[0].Decls[len(c.Files[0].Decls)-1].(*ast.FuncDecl)
	for range maxCheckPasses {
		if c.runPass(); !c.inferResultTypes(env) {
			break
		}
	}
	return c, env.Context.Err()
}

func (c *checker) findPartIndex(position token.Pos) int {
	return max(slices.IndexFunc(c.Files, func(f *ast.File) bool { return f.FileStart <= position && position <= f.FileEnd }), 0)
}

func (c *checker) spanAt(position token.Pos) lang.Span {
	i := c.findPartIndex(position)
	if i >= len(c.unit.parts) {
		return lang.Span{}
	}
	return c.unit.parts[i].spanAt(int(position - c.Files[i].FileStart))
}

// prepareFile renames the file's declaration to its alias, adds its imports, and gives each script call a unique name.
func (c *checker) prepareFile(p part, file *ast.File) {
	c.session.libraryMutex.Lock()
	defer c.session.libraryMutex.Unlock()
	imported := &ast.GenDecl{Tok: token.IMPORT}
	visitFreeIdentifiers(file, func(name *ast.Ident, stack []ast.Node) {
		switch parent := stack[len(stack)-1].(type) {
		case *ast.SelectorExpr:
			path, ok := p.imports[name.Name]
			if !ok {
				return
			}
			if path == "flag" && parent.Sel.Name == "Usage" { // a script may assign to this field, but to no package variable
				parent.X = &ast.SelectorExpr{X: name, Sel: &ast.Ident{NamePos: name.Pos(), Name: "CommandLine"}}
				parent = parent.X.(*ast.SelectorExpr)
			}
			pkg, err := c.Library.Import(path)
			if err == nil {
				err = c.Library.Declare(pkg, parent.Sel.Name)
			}
			if err != nil {
				c.importErrors = append(c.importErrors, typeError{len(c.Files) - 1, parent.Pos(), err})
			}
			// A marked name cannot collide with a variable or a builtin.
			name.Name = rewrite.NameMarker + name.Name
			if !slices.ContainsFunc(imported.Specs, func(s ast.Spec) bool { return s.(*ast.ImportSpec).Name.Name == name.Name }) {
				literal := &ast.BasicLit{ValuePos: name.Pos(), Kind: token.STRING, Value: strconv.Quote(path)}
				imported.Specs = append(imported.Specs, &ast.ImportSpec{Name: &ast.Ident{NamePos: name.Pos(), Name: name.Name}, Path: literal})
			}
		case *ast.CallExpr:
			if parent.Fun == name && p.kind != programKind {
				c.addCallSite(name, parent, stack[len(stack)-2])
			}
		}
	})
	if p.kind != programKind {
		renameDeclaration(p, file.Decls[0])
	}
	file.Decls = slices.DeleteFunc(file.Decls, func(d ast.Decl) bool { group, ok := d.(*ast.GenDecl); return ok && group.Tok == token.IMPORT })
	file.Decls = slices.Insert(file.Decls, 0, ast.Decl(imported))
	file.Name.Name = "script"
}

func renameDeclaration(p part, declaration ast.Decl) {
	switch d := declaration.(type) {
	case *ast.FuncDecl:
		if p.kind == functionKind || p.kind == initKind {
			d.Name.Name = escapeFuncName(p.alias)
		}
	case *ast.GenDecl:
		if spec, ok := d.Specs[0].(*ast.ValueSpec); ok {
			spec.Names[0].Name = p.alias
		}
	}
}

// escapeFuncName replaces the func names that go/types treats specially.
func escapeFuncName(name string) string {
	if name == "init" || name == "_" {
		return entryName
	}
	return name
}

func (c *checker) runPass() {
	c.session.libraryMutex.Lock()
	defer c.session.libraryMutex.Unlock()
	c.Package = types.NewPackage(rewrite.ScriptPackage, "script")
	c.Cells, c.ScriptCalls, c.typeErrors = map[types.Object]string{}, map[types.Object]string{}, slices.Clone(c.importErrors)
	c.Info = &types.Info{
		Types: map[ast.Expr]types.TypeAndValue{}, Defs: map[*ast.Ident]types.Object{}, Uses: map[*ast.Ident]types.Object{},
		Implicits: map[ast.Node]types.Object{}, Selections: map[*ast.SelectorExpr]*types.Selection{}, Instances: map[*ast.Ident]types.Instance{},
	}
	if c.unit.parts[0].kind != programKind {
		c.declareNames()
	}
	importer, partCount := c.Library.NewImporter(c.files, c.Info), len(c.unit.parts)
	configuration := types.Config{Importer: importer, Error: func(err error) {
		var e types.Error
		if errors.As(err, &e) && !c.isUnusedError(e) {
			c.typeErrors = append(c.typeErrors, typeError{c.findPartIndex(e.Pos), e.Pos, errors.New(rewrite.StripMarkers(e.Msg))})
		}
	}}
	_ = types.NewChecker(&configuration, c.files, c.Package, c.Info).Files(c.Files[:partCount]) // the errors are collected in typeErrors
	c.Files = append(c.Files[:partCount], importer.Files...)
	c.Package.SetName("main")
	for name, v := range c.unit.variables {
		if object, ok := c.Package.Scope().Lookup(name).(*types.Var); ok {
			c.Cells[object] = cellKey(name, v.goType)
		}
	}
}

// isUnusedError reports whether e is about an unused variable, import or value, which a script allows.
func (c *checker) isUnusedError(e types.Error) bool {
	if strings.HasSuffix(e.Msg, "is not used") && c.unit.parts[0].kind == expressionKind {
		return e.Pos == ast.Unparen(c.Entry.Body.List[0].(*ast.ExprStmt).X).Pos() || e.Pos == c.Entry.Body.List[0].Pos()
	}
	return strings.HasPrefix(e.Msg, "declared and not used") || strings.Contains(e.Msg, "imported") && strings.HasSuffix(e.Msg, "not used")
}

func (c *checker) declareNames() {
	scope := c.Package.Scope()
	for name, v := range c.unit.variables {
		if _, declared := v.scriptValue.(*Func); declared || v.source != nil {
			continue
		}
		t := v.checked
		if host, ok := v.scriptValue.(*HostFunc); ok {
			t = c.Library.ConvertType(host.scriptType)
		} else if t == nil {
			t = c.Library.ConvertType(v.erased)
		}
		if v.constant != nil {
			scope.Insert(types.NewConst(token.NoPos, c.Package, name, t, v.constant))
		} else {
			scope.Insert(types.NewVar(token.NoPos, c.Package, name, t))
		}
	}
	if !slices.ContainsFunc(c.unit.parts, func(p part) bool { return p.alias == "Named" }) {
		scope.Insert(types.NewTypeName(token.NoPos, c.Package, "Named", c.Library.ConvertType(reflect.TypeFor[value.Named]())))
	}
	for _, s := range c.sites {
		f := types.NewFunc(token.NoPos, c.Package, s.call.Fun.(*ast.Ident).Name, s.buildSignature(c.Library))
		scope.Insert(f)
		c.ScriptCalls[f] = s.name
	}
}

// firstError returns the earliest type error, which is in the entry if that has one.
func (c *checker) firstError() error {
	if len(c.typeErrors) == 0 {
		return nil
	}
	f := slices.MinFunc(c.typeErrors, func(a, b typeError) int { return int(a.position - b.position) })
	if name, ok := strings.CutPrefix(f.err.Error(), "undefined: "); ok && token.IsIdentifier(name) {
		return lang.Errorf(c.spanAt(f.position), "%w%s", f.err, c.session.suggestName(name))
	}
	return &lang.Error{Span: c.spanAt(f.position), Err: f.err}
}

func (s *Session) suggestName(name string) string {
	for _, path := range library.ListImportPaths() {
		if path == name || strings.HasSuffix(path, "/"+name) {
			return fmt.Sprintf("; is import %q missing?", path)
		}
	}
	if stdlib.Lookup(name) != nil {
		return "; Go can call that builtin, but not use it as a value"
	}
	return report.Suggest(name, slices.Concat(s.scope.Names(), stdlib.Names()))
}
