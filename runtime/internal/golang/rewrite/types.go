package rewrite

import (
	"go/types"
	"slices"
)

// ScriptPackage is the path of the package in which a script's Go is checked.
const ScriptPackage = "main"

var (
	anyType   = types.Universe.Lookup("any").Type()
	errorType = types.Universe.Lookup("error").Type()
	boolType  = types.Typ[types.Bool]
	intType   = types.Typ[types.Int]
)

// formatTypeName formats t as it is written in the script.
func formatTypeName(t types.Type) string {
	return types.TypeString(t, func(p *types.Package) string {
		if p.Path() == ScriptPackage {
			return ""
		}
		return p.Name()
	})
}

func isBasicKind(t types.Type, kinds types.BasicInfo) bool {
	basic, ok := t.Underlying().(*types.Basic)
	return ok && basic.Info()&kinds != 0
}

func isMap(t types.Type) bool {
	_, ok := t.Underlying().(*types.Map)
	return ok
}

func isNil(t types.Type) bool { return t == types.Typ[types.UntypedNil] }

// pointee returns the element type of a pointer type, and any other type unchanged.
func pointee(t types.Type) types.Type {
	if pointer, ok := t.Underlying().(*types.Pointer); ok {
		return pointer.Elem()
	}
	return t
}

func listTypes(tuple *types.Tuple) []types.Type {
	list := make([]types.Type, tuple.Len())
	for i := range list {
		list[i] = tuple.At(i).Type()
	}
	return list
}

// holdsReference reports whether a value of type t can refer to mutable storage.
func holdsReference(t types.Type) bool {
	switch t := t.Underlying().(type) {
	case *types.Basic:
		return false
	case *types.Array:
		return holdsReference(t.Elem())
	case *types.Tuple:
		return slices.ContainsFunc(listTypes(t), holdsReference)
	case *types.Struct:
		for field := range t.Fields() {
			if holdsReference(field.Type()) {
				return true
			}
		}
		return false
	}
	return true
}

// elementType returns the element type of a slice or array type.
func elementType(t types.Type) types.Type {
	return t.Underlying().(interface{ Elem() types.Type }).Elem()
}
