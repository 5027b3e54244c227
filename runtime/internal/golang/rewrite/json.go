package rewrite

import (
	"fmt"
	"go/types"
	"reflect"
	"slices"
)

// buildJSONView returns a type with the memory layout of t's erasure, and the field tags and embedding of t itself, so that
// package json can work on a value in place. It returns an error for a type whose encoding such a view cannot reproduce.
func (e *Eraser) buildJSONView(t types.Type) (reflect.Type, error) {
	if !e.IsLossy(t) || types.IsInterface(t) {
		return e.Erase(t), nil
	}
	for method := range types.NewMethodSet(types.NewPointer(t)).Methods() {
		if name := method.Obj().Name(); slices.Contains([]string{"MarshalJSON", "UnmarshalJSON", "MarshalText", "UnmarshalText"}, name) {
			return nil, fmt.Errorf("in a script, package json cannot call the method %s of %s; convert the value to a type without it", name, formatTypeName(t))
		}
	}
	if s, ok := t.Underlying().(*types.Struct); ok {
		return e.buildJSONStruct(s, formatTypeName(t))
	}
	container, ok := t.Underlying().(interface{ Elem() types.Type })
	if !ok {
		return e.Erase(t), nil
	}
	element, err := e.buildJSONView(container.Elem())
	if err != nil {
		return nil, err
	}
	switch container := container.(type) {
	case *types.Pointer:
		return reflect.PointerTo(element), nil
	case *types.Array:
		return reflect.ArrayOf(int(container.Len()), element), nil
	case *types.Map:
		_, err := e.buildJSONView(container.Key())
		return reflect.MapOf(e.Erase(container.Key()), element), err
	}
	return reflect.SliceOf(element), nil
}

func (e *Eraser) buildJSONStruct(s *types.Struct, name string) (view reflect.Type, err error) {
	fields := slices.Collect(e.Erase(s).Fields())
	for i := range fields {
		field, tag := s.Field(i), reflect.StructTag(s.Tag(i))
		_, isStruct := pointee(field.Type()).Underlying().(*types.Struct)
		isFlattened := field.Embedded() && isStruct
		switch fields[i].Tag = tag; {
		case !field.Exported() && !isFlattened || tag.Get("json") == "-":
			fields[i].Tag = `json:"-"`
			continue
		case e.findPlaceholder(s, i) != nil:
			return nil, fmt.Errorf("in a script, package json cannot handle %s, whose field %s refers to its own type; use map[string]any", name, field.Name())
		case isFlattened && !e.IsLossy(field.Type()):
			return nil, fmt.Errorf("in a script, package json cannot handle %s, which embeds the compiled type %s; give that field a name", name, field.Name())
		}
		if fields[i].Type, err = e.buildJSONView(field.Type()); err != nil {
			return nil, err
		}
		fields[i].Anonymous = isFlattened
	}
	return reflect.StructOf(fields), nil
}
