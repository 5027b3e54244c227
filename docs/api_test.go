package docs

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

const apiPath = "testdata/api.txt"

// TestPublicAPIIsCurrent pins every exported name and signature of the importable packages, so that a change to one shows
// in the diff of api.txt.
func TestPublicAPIIsCurrent(t *testing.T) {
	actual, err := listAPI(os.DirFS(".."))
	if err != nil {
		t.Fatal(err)
	}
	if *update {
		if err := os.WriteFile(apiPath, []byte(strings.Join(actual, "\n")+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	golden, err := os.ReadFile(apiPath)
	if err != nil {
		t.Fatal(err)
	}
	expected := strings.FieldsFunc(string(golden), func(r rune) bool { return r == '\n' || r == '\r' })
	for _, line := range expected {
		if !slices.Contains(actual, line) {
			t.Errorf("removed from the public API: %s", line)
		}
	}
	for _, line := range actual {
		if !slices.Contains(expected, line) {
			t.Errorf("added to the public API: %s", line)
		}
	}
	if t.Failed() {
		t.Log("if the change is intended, run go generate ./docs")
	}
}

func TestListAPIIncludesOnlyExportedDeclarations(t *testing.T) {
	const source = `package p
const ( First Mode = iota; Second; hidden; Limit = 1 << 4 )
var Default, private Options
type Mode int
type Alias = Mode
type Options struct { A, b float64; *base; Mode }
type base struct { Promoted []int }
func (*base) Close() error { return nil }
type unused struct { Field int }
func (unused) Method() {}
type Reader interface { Read(x, y []float64) (n int, err error); seal() }
func Map[T any](values []T, f func(item T) T, options ...Options) []T { return nil }
func helper() {}`
	actual, err := listAPI(fstest.MapFS{
		"p/p.go":          {Data: []byte(source)},
		"p/p_test.go":     {Data: []byte("package p; func Test() {}")},
		"p/internal/q.go": {Data: []byte("package q; func Q() {}")},
		"cmd/main.go":     {Data: []byte("package main; func Run() {}")},
	})
	expected := []string{
		"p.Alias type = Mode",
		"p.Default var Options",
		"p.First const Mode = iota (index 0)",
		"p.Limit const = 1 << 4",
		"p.Map func[T any]([]T, func(T) T, ...Options) []T",
		"p.Mode type int",
		"p.Options embeds *base",
		"p.Options embeds Mode",
		"p.Options type struct",
		"p.Options.A field float64",
		"p.Reader type interface",
		"p.Reader.Read method ([]float64, []float64) (int, error)",
		"p.Reader.seal method ()",
		"p.Second const Mode = iota (index 1)",
		"p.base type struct",
		"p.base.Close pointer method () error",
		"p.base.Promoted field []int",
	}
	if err != nil || !slices.Equal(actual, expected) {
		t.Errorf("listAPI gave %v and\n%s\nexpected\n%s", err, strings.Join(actual, "\n"), strings.Join(expected, "\n"))
	}
}

// packageAPI maps each top-level name of a package, exported or not, to the lines that describe it and its members.
type packageAPI map[string][]string

// listAPI returns one sorted line for each exported declaration, field and method of the importable packages in root.
// It parses the files of every platform and does not type-check.
func listAPI(root fs.FS) (lines []string, err error) {
	packages := map[string]packageAPI{}
	err = fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		switch base := path.Base(name); {
		case err != nil || name == ".":
			return err
		case entry.IsDir() && (base == "internal" || base == "testdata" || strings.HasPrefix(base, ".")):
			return fs.SkipDir
		case !strings.HasSuffix(base, ".go") || strings.HasSuffix(base, "_test.go"):
			return nil
		}
		source, err := fs.ReadFile(root, name)
		if err != nil {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, source, parser.SkipObjectResolution)
		if err != nil || file.Name.Name == "main" {
			return err
		}
		if packages[path.Dir(name)] == nil {
			packages[path.Dir(name)] = packageAPI{}
		}
		packages[path.Dir(name)].addFile(file)
		return nil
	})
	for directory, api := range packages {
		for _, line := range api.listExported() {
			lines = append(lines, directory+"."+line)
		}
	}
	slices.Sort(lines)
	return slices.Compact(lines), err
}

// listExported returns the lines of the exported names, and of the unexported types whose members they promote by embedding.
func (api packageAPI) listExported() (lines []string) {
	names := slices.DeleteFunc(slices.Collect(maps.Keys(api)), func(name string) bool { return !token.IsExported(name) })
	for i := 0; i < len(names); i++ {
		for _, line := range api[names[i]] {
			lines = append(lines, names[i]+line)
			if embedded, ok := strings.CutPrefix(line, " embeds "); ok && !slices.Contains(names, trimTypeName(embedded)) {
				names = append(names, trimTypeName(embedded))
			}
		}
	}
	return lines
}

// trimTypeName removes the pointer and the type arguments from a receiver or an embedded type.
func trimTypeName(text string) string {
	name, _, _ := strings.Cut(strings.TrimPrefix(text, "*"), "[")
	return name
}

func (api packageAPI) addf(name, format string, args ...any) {
	api[name] = append(api[name], fmt.Sprintf(format, args...))
}

func (api packageAPI) addFile(file *ast.File) {
	for _, declaration := range file.Decls {
		switch declaration := declaration.(type) {
		case *ast.FuncDecl:
			api.addFunc(declaration)
		case *ast.GenDecl:
			var values *ast.ValueSpec // a constant without values repeats the previous type and values
			for index, spec := range declaration.Specs {
				switch spec := spec.(type) {
				case *ast.TypeSpec:
					api.addType(spec)
				case *ast.ValueSpec:
					if declaration.Tok == token.VAR || spec.Values != nil {
						values = spec
					}
					api.addValues(declaration.Tok, spec.Names, values, index)
				}
			}
		}
	}
}

func (api packageAPI) addFunc(f *ast.FuncDecl) {
	if f.Recv == nil {
		api.addf(f.Name.Name, " func%s%s", formatTypeParameters(f.Type.TypeParams), formatSignature(f.Type))
	} else if f.Name.IsExported() {
		receiver, kind := formatType(f.Recv.List[0].Type), "method"
		if strings.HasPrefix(receiver, "*") {
			kind = "pointer method"
		}
		api.addf(trimTypeName(receiver), ".%s %s %s", f.Name, kind, formatSignature(f.Type))
	}
}

// addValues adds constants with their values, and variables with their type if it is explicit. index is the value of iota.
func (api packageAPI) addValues(kind token.Token, names []*ast.Ident, spec *ast.ValueSpec, index int) {
	for i, name := range names {
		text := kind.String()
		if spec.Type != nil {
			text += " " + formatType(spec.Type)
		}
		if kind == token.CONST {
			if text += " = " + types.ExprString(spec.Values[i]); strings.Contains(text, "iota") {
				text += fmt.Sprintf(" (index %d)", index)
			}
		}
		api.addf(name.Name, " %s", text)
	}
}

func (api packageAPI) addType(spec *ast.TypeSpec) {
	name, header := spec.Name.Name, " type"+formatTypeParameters(spec.TypeParams)
	if spec.Assign.IsValid() {
		header += " ="
	}
	var members []*ast.Field
	_, isInterface := spec.Type.(*ast.InterfaceType)
	switch t := spec.Type.(type) {
	case *ast.StructType:
		api.addf(name, "%s struct", header)
		members = t.Fields.List
	case *ast.InterfaceType:
		api.addf(name, "%s interface", header)
		members = t.Methods.List
	default:
		api.addf(name, "%s %s", header, formatType(t))
	}
	for _, member := range members {
		if member.Names == nil {
			api.addf(name, " embeds %s", formatType(member.Type))
		}
		for _, memberName := range member.Names {
			if isInterface { // an unexported method matters too: it prevents implementations in other packages
				api.addf(name, ".%s method %s", memberName, formatSignature(member.Type))
			} else if memberName.IsExported() {
				api.addf(name, ".%s field %s", memberName, formatType(member.Type))
			}
		}
	}
}

func formatTypeParameters(list *ast.FieldList) string {
	if list == nil {
		return ""
	}
	var parameters []string
	for _, field := range list.List {
		for _, name := range field.Names {
			parameters = append(parameters, name.Name+" "+formatType(field.Type))
		}
	}
	return "[" + strings.Join(parameters, ", ") + "]"
}

func formatSignature(t ast.Expr) string { return strings.TrimPrefix(formatType(t), "func") }

// formatType formats t on one line, after deleting from it the names of parameters and results, which are not API.
func formatType(t ast.Expr) string {
	for node := range ast.Preorder(t) {
		if f, ok := node.(*ast.FuncType); ok {
			deleteNames(f.Params)
			deleteNames(f.Results)
		}
	}
	return types.ExprString(t)
}

func deleteNames(list *ast.FieldList) {
	if list == nil {
		return
	}
	var unnamed []*ast.Field
	for _, field := range list.List {
		for range max(len(field.Names), 1) {
			unnamed = append(unnamed, &ast.Field{Type: field.Type})
		}
	}
	list.List = unnamed
}
