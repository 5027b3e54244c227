package rewrite

import (
	"fmt"
	"go/token"
	"go/types"
	"reflect"
	"slices"
	"unsafe"

	"github.com/wellposed/wellposed/runtime/internal/golang/library"
)

// Eraser maps a checked type to the reflect.Type that holds its values. A script-declared type is erased to its
// structural layout, so that its values can pass between programs.
type Eraser struct {
	library *library.Library
	erased  map[types.Type]reflect.Type
}

// NewEraser returns an Eraser for types that were checked against the library.
func NewEraser(l *library.Library) *Eraser { return &Eraser{l, map[types.Type]reflect.Type{}} }

// Erase returns the erased type of t. It panics with unsupported for a type that a script cannot use.
func (e *Eraser) Erase(t types.Type) reflect.Type {
	t = types.Default(types.Unalias(t))
	if compiled := e.library.CompiledType(t); compiled != nil {
		return compiled
	}
	if known, seen := e.erased[t]; seen && known == nil {
		panic(unsupported(fmt.Sprintf("the type %s contains itself, which a script supports only through a struct's field", formatTypeName(t))))
	} else if seen {
		return known
	}
	e.erased[t] = nil
	e.erased[t] = e.buildLayout(t)
	return e.erased[t]
}

// CheckType returns an error if a script cannot use type t.
func (e *Eraser) CheckType(t types.Type) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%v", cause)
		}
	}()
	e.Erase(t)
	return nil
}

func (e *Eraser) buildLayout(t types.Type) reflect.Type {
	if t == errorType {
		return reflect.TypeFor[error]()
	}
	switch t := t.Underlying().(type) {
	case *types.Basic:
		return reflect.TypeOf(map[types.BasicKind]any{
			types.Bool: false, types.String: "", types.Int: 0, types.Int8: int8(0), types.Int16: int16(0), types.Int32: int32(0),
			types.Int64: int64(0), types.Uint: uint(0), types.Uint8: uint8(0), types.Uint16: uint16(0), types.Uint32: uint32(0),
			types.Uint64: uint64(0), types.Uintptr: uintptr(0), types.Float32: float32(0), types.Float64: 0.0,
			types.Complex64: complex64(0), types.Complex128: 0i, types.UnsafePointer: unsafe.Pointer(nil),
		}[t.Kind()])
	case *types.Pointer:
		return reflect.PointerTo(e.Erase(t.Elem()))
	case *types.Slice:
		return reflect.SliceOf(e.Erase(t.Elem()))
	case *types.Array:
		rejectOversized(checkLength(int(t.Len()), e.Erase(t.Elem())))
		return reflect.ArrayOf(int(t.Len()), e.Erase(t.Elem()))
	case *types.Map:
		return reflect.MapOf(e.Erase(t.Key()), e.Erase(t.Elem()))
	case *types.Interface:
		return reflect.TypeFor[any]()
	case *types.Signature:
		return reflect.FuncOf(e.eraseAll(t.Params()), e.eraseAll(t.Results()), false)
	case *types.Struct:
		fields := make([]reflect.StructField, t.NumFields())
		for i := range fields {
			fields[i] = reflect.StructField{Name: exportFieldName(t, i), Type: e.findPlaceholder(t, i)}
			if fields[i].Type == nil {
				fields[i].Type, fields[i].Tag = e.Erase(t.Field(i).Type()), reflect.StructTag(fmt.Sprintf("json:%q", t.Field(i).Name()))
			} else {
				fields[i].Tag = e.tagPlaceholder(t.Field(i).Type())
			}
		}
		layout := reflect.StructOf(fields)
		rejectOversized(checkLength(1, layout))
		return layout
	}
	panic(unsupported(concurrencyMessage))
}

const concurrencyMessage = "goroutines and channels cannot run in a script; a model's evaluations already run in parallel"

func (e *Eraser) eraseAll(tuple *types.Tuple) (erased []reflect.Type) {
	for v := range tuple.Variables() {
		erased = append(erased, e.Erase(v.Type()))
	}
	return erased
}

// exportFieldName returns an exported name for field i, so that reflection can set it.
func exportFieldName(s *types.Struct, i int) string {
	if name := s.Field(i).Name(); token.IsExported(name) {
		return name
	}
	return fmt.Sprintf("X%d_%s", i, s.Field(i).Name())
}

// findPlaceholder returns nil for an ordinary field. Reflection cannot build a recursive type, so a field that refers back
// to its struct gets an opaque placeholder type with the same memory layout, and is accessed through a cast.
func (e *Eraser) findPlaceholder(s *types.Struct, i int) reflect.Type {
	if !e.containsType(s.Field(i).Type(), func(t types.Type) bool { return types.Identical(t, s) }) {
		return nil
	}
	return buildOpaqueLayout(s.Field(i).Type())
}

// tagPlaceholder returns a tag that lists the types behind a placeholder, so that redefining one changes the erased struct.
func (e *Eraser) tagPlaceholder(t types.Type) reflect.StructTag {
	text := formatTypeName(t)
	e.containsType(t, func(t types.Type) bool {
		if _, named := t.(*types.Named); named && e.library.CompiledType(t) == nil {
			text += "; " + formatTypeName(t.Underlying())
		}
		return false
	})
	return reflect.StructTag(fmt.Sprintf("placeholder:%q", text))
}

func buildOpaqueLayout(t types.Type) reflect.Type {
	switch t := t.Underlying().(type) {
	case *types.Slice:
		return reflect.TypeFor[struct {
			Data     unsafe.Pointer
			Len, Cap int
		}]()
	case *types.Array:
		if element := buildOpaqueLayout(t.Elem()); element != nil {
			rejectOversized(checkLength(int(t.Len()), element))
			return reflect.ArrayOf(int(t.Len()), element)
		}
		return nil
	case *types.Struct:
		return nil // one of its own fields breaks the cycle
	}
	return reflect.TypeFor[unsafe.Pointer]()
}

// containsType reports whether t, or any type in its layout, satisfies matches.
func (e *Eraser) containsType(t types.Type, matches func(types.Type) bool) bool {
	seen := map[types.Type]bool{}
	var visit func(types.Type) bool
	visit = func(t types.Type) bool {
		if t = types.Unalias(t); seen[t] {
			return false
		}
		if seen[t] = true; matches(t) {
			return true
		}
		switch t := t.(type) {
		case *types.Named:
			return e.library.CompiledType(t) == nil && visit(t.Underlying())
		case *types.Map:
			return visit(t.Key()) || visit(t.Elem())
		case interface{ Elem() types.Type }:
			return visit(t.Elem())
		case *types.Signature:
			return slices.ContainsFunc(listTypes(t.Params()), visit) || slices.ContainsFunc(listTypes(t.Results()), visit)
		case *types.Struct:
			for field := range t.Fields() {
				if visit(field.Type()) {
					return true
				}
			}
		}
		return false
	}
	return visit(t)
}

// IsLossy reports whether erasing t loses information, as it does for script-declared types.
func (e *Eraser) IsLossy(t types.Type) bool {
	return e.containsType(t, func(t types.Type) bool {
		if methods, ok := t.(*types.Interface); ok {
			return methods.NumMethods() > 0 && methods != errorType.Underlying()
		}
		if s, ok := t.(*types.Struct); ok {
			for i := range s.NumFields() {
				if !s.Field(i).Exported() || s.Field(i).Embedded() || s.Tag(i) != "" {
					return true
				}
			}
		}
		_, named := t.(*types.Named)
		return named && t != errorType && e.library.CompiledType(t) == nil
	})
}

// IsMachineBound reports whether a value of type t may hold code or recursive links of the machine that created it, and so
// cannot be copied to another machine.
func (e *Eraser) IsMachineBound(t types.Type) bool {
	return e.containsType(t, func(t types.Type) bool {
		switch t := t.(type) {
		case *types.Signature, *types.Interface:
			return true
		case *types.Struct:
			for i := range t.NumFields() {
				if e.findPlaceholder(t, i) != nil {
					return true
				}
			}
		}
		return false
	})
}
