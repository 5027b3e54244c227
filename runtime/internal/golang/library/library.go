// Package library is the compiled code that Go in a script can use: the importable packages, subject to the host's
// permissions, and their go/types representation. It is built by reflection, so no toolchain is needed.
package library

//go:generate go run ./generate

import (
	"fmt"
	"go/constant"
	"go/token"
	"go/types"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/wellposed/wellposed/stdlib/report"
	"github.com/wellposed/wellposed/stdlib/value"
)

// CorePrefix is the import path prefix of this module's numerical packages.
const CorePrefix = "github.com/wellposed/wellposed/stdlib/"

// symbols maps the names of a package to its funcs, or to one of the wrapper types below.
type symbols map[string]any

type (
	variable        struct{ pointer any }
	typeName        struct{ nilPointer any }
	typedConstant   struct{ value any }
	untypedConstant struct {
		literal string
		isFloat bool
	}
)

type packageEntry struct {
	name     string
	required requirements
	symbols  func() symbols
}

var packageEntries = sync.OnceValue(func() map[string]packageEntry {
	all := commonPackages()
	maps.Copy(all, corePackages())
	for _, path := range sourcePaths() {
		all[path] = packageEntry{name: path, symbols: func() symbols { return nil }}
	}
	return all
})

// ListImportPaths returns the allowed import paths, sorted.
func ListImportPaths() []string { return slices.Sorted(maps.Keys(packageEntries())) }

// Library is one interpreter's view of the packages. It is not safe for concurrent use.
type Library struct {
	permissions value.Permissions
	packages    map[string]*types.Package
	symbols     map[string]symbols
	types       map[reflect.Type]types.Type
	compiled    map[types.Type]reflect.Type
}

// New returns a library restricted to the given permissions.
func New(permissions value.Permissions) *Library {
	return &Library{
		permissions: permissions, packages: map[string]*types.Package{}, symbols: map[string]symbols{},
		types: map[reflect.Type]types.Type{}, compiled: map[types.Type]reflect.Type{},
	}
}

// Import returns the package at path. Its scope holds only the names that have been passed to Declare.
func (l *Library) Import(path string) (*types.Package, error) {
	entry, ok := packageEntries()[path]
	if !ok {
		return nil, newImportError(path)
	}
	if err := l.checkImportPermissions(path); err != nil {
		return nil, fmt.Errorf("import %q: %w", path, err)
	}
	if l.symbols[path] == nil {
		l.symbols[path] = entry.symbols()
	}
	return l.internPackage(path, entry.name), nil
}

func newImportError(path string) error {
	var commonPaths, coreNames []string
	for _, allowed := range ListImportPaths() {
		if strings.HasSuffix(allowed, "/"+path) {
			return fmt.Errorf("package %q cannot be imported; did you mean %q?", path, allowed)
		}
		if name, ok := strings.CutPrefix(allowed, CorePrefix); ok {
			coreNames = append(coreNames, name)
		} else {
			commonPaths = append(commonPaths, allowed)
		}
	}
	return fmt.Errorf("package %q is not allowed in a script, which may import %s, and under %s: %s",
		path, strings.Join(commonPaths, ", "), CorePrefix, strings.Join(coreNames, ", "))
}

func (l *Library) internPackage(path, name string) *types.Package {
	if l.packages[path] == nil {
		l.packages[path] = types.NewPackage(path, name)
		l.packages[path].MarkComplete()
	}
	return l.packages[path]
}

// Declare adds name to the scope of an imported package. Converting names lazily keeps an import fast.
func (l *Library) Declare(pkg *types.Package, name string) error {
	if IsSourcePackage(pkg.Path()) {
		return nil
	}
	symbol, ok := l.symbols[pkg.Path()][name]
	if !ok {
		names := slices.Sorted(maps.Keys(l.symbols[pkg.Path()]))
		return fmt.Errorf("undefined: %s.%s is not available in a script%s", pkg.Name(), name, report.Suggest(name, names))
	}
	if pkg.Scope().Lookup(name) != nil {
		return nil
	}
	if bind := findBinding(pkg.Path(), name, symbol); bind != nil {
		symbol = bind(nil)
	}
	var object types.Object
	switch symbol := symbol.(type) {
	case variable:
		object = types.NewVar(token.NoPos, pkg, name, l.ConvertType(reflect.TypeOf(symbol.pointer).Elem()))
	case typeName:
		object = types.NewTypeName(token.NoPos, pkg, name, l.ConvertType(reflect.TypeOf(symbol.nilPointer).Elem()))
	case typedConstant:
		object = types.NewConst(token.NoPos, pkg, name, l.ConvertType(reflect.TypeOf(symbol.value)), makeConstant(reflect.ValueOf(symbol.value)))
	case untypedConstant:
		exact := symbol.parse()
		kinds := map[constant.Kind]types.BasicKind{constant.Int: types.UntypedInt, constant.Float: types.UntypedFloat, constant.String: types.UntypedString}
		object = types.NewConst(token.NoPos, pkg, name, types.Typ[kinds[exact.Kind()]], exact)
	default:
		if err := l.checkFuncPermissions(pkg.Path(), name); err != nil {
			return fmt.Errorf("%s.%s: %w", pkg.Name(), name, err)
		}
		object = types.NewFunc(token.NoPos, pkg, name, l.convertSignature(nil, reflect.TypeOf(symbol), 0))
	}
	pkg.Scope().Insert(object)
	return nil
}

// LinkSymbol returns a func that supplies a declared func, or the value of a declared variable, to a running program.
func (l *Library) LinkSymbol(object types.Object) func(Host) reflect.Value {
	path := object.Pkg().Path()
	symbol := l.symbols[path][object.Name()]
	bind := findBinding(path, object.Name(), symbol)
	return func(host Host) reflect.Value {
		bound := symbol
		if bind != nil {
			bound = bind(host)
		}
		if v, ok := bound.(variable); ok {
			return reflect.ValueOf(v.pointer).Elem()
		}
		return reflect.ValueOf(bound)
	}
}

// newUntypedConstant returns the table entry of an untyped integer or string constant.
func newUntypedConstant[T int | string](value T) untypedConstant {
	return untypedConstant{literal: fmt.Sprintf("%#v", value)}
}

func (c untypedConstant) parse() constant.Value {
	if strings.HasPrefix(c.literal, `"`) {
		return constant.MakeFromLiteral(c.literal, token.STRING, 0)
	}
	if !c.isFloat {
		return constant.MakeFromLiteral(c.literal, token.INT, 0)
	}
	numerator, denominator, isFraction := strings.Cut(c.literal, "/")
	exact := constant.MakeFromLiteral(numerator, token.FLOAT, 0)
	if isFraction {
		exact = constant.BinaryOp(exact, token.QUO, constant.MakeFromLiteral(denominator, token.FLOAT, 0))
	}
	return constant.ToFloat(exact)
}

func makeConstant(v reflect.Value) constant.Value {
	switch {
	case v.CanInt():
		return constant.MakeInt64(v.Int())
	case v.CanUint():
		return constant.MakeUint64(v.Uint())
	case v.CanFloat():
		return constant.MakeFloat64(v.Float())
	case v.Kind() == reflect.Bool:
		return constant.MakeBool(v.Bool())
	}
	return constant.MakeString(v.String())
}
