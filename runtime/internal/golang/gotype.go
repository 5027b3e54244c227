package golang

import (
	"go/types"
	"reflect"

	"github.com/wellposed/wellposed/lang"
	"github.com/wellposed/wellposed/runtime/internal/golang/rewrite"
	"github.com/wellposed/wellposed/stdlib/value"
)

// goType is the type of a variable, in a form that outlives the program that declared it.
type goType struct {
	erased reflect.Type
	// checked is nil if the type equals the erased one, or if it refers to a script-declared type and so is stored as source.
	checked types.Type
	source  *fragment
	imports map[string]string // the imports that source needs
	// key is equal for two goTypes only if they are the same type.
	key                    string
	machineBound, variadic bool
}

// typeOf returns the Go type of a value of the scripting language.
func (s *Session) typeOf(v any) *goType {
	t := reflect.TypeOf(v)
	switch v := v.(type) {
	case *HostFunc:
		return &goType{erased: v.erasedType, key: "host " + v.scriptType.String()}
	case *Closure:
		t = v.f.Type()
	case typedNil:
		t = v.goType()
	}
	if value.AsCallable(v) != nil && t.Kind() != reflect.Func {
		return &goType{erased: reflect.TypeFor[any](), key: "callable"}
	}
	if known := s.layouts[t]; known != nil {
		return known
	}
	return &goType{erased: t, key: formatTypeKey(t), machineBound: t.Kind() == reflect.Func}
}

// formatTypeKey returns the key of a type that erasure leaves unchanged.
func formatTypeKey(t reflect.Type) string {
	if t.Kind() == reflect.Pointer {
		return "*" + formatTypeKey(t.Elem())
	}
	return t.PkgPath() + " " + t.String()
}

// persistType converts a checked type to a goType.
func (c *checker) persistType(eraser *rewrite.Eraser, t types.Type) *goType {
	persisted := &goType{erased: eraser.Erase(t), machineBound: eraser.IsMachineBound(t)}
	if signature, ok := t.Underlying().(*types.Signature); ok {
		persisted.variadic = signature.Variadic()
	}
	if !eraser.IsLossy(t) {
		if persisted.checked, persisted.key = t, types.TypeString(t, nil); types.Identical(t, c.Library.ConvertType(persisted.erased)) {
			persisted.key = formatTypeKey(persisted.erased)
		}
		return persisted
	}
	persisted.imports = map[string]string{}
	text := types.TypeString(types.Unalias(t), func(pkg *types.Package) string {
		if pkg == c.Package {
			return ""
		}
		persisted.imports[pkg.Name()] = pkg.Path()
		return pkg.Name()
	})
	source := &lang.Source{Name: "the type of a variable", Text: text}
	persisted.source, persisted.key = &fragment{code: lang.Span{Source: source, End: len(text)}, prefix: filePrefix + "var _ "}, text+" "+persisted.erased.String()
	_ = persisted.source.collectUses() // text that go/types printed is valid
	if base := persisted.erased; base.Kind() == reflect.Struct || base.Kind() == reflect.Pointer && base.Elem().Kind() == reflect.Struct {
		c.session.layouts[base] = persisted
	}
	return persisted
}
