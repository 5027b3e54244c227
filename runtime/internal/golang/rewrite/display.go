package rewrite

import (
	"fmt"
	"go/types"
	"reflect"

	"github.com/wellposed/wellposed/runtime/internal/golang/machine"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/value"
)

// displayFunc converts an erased value to one that package fmt prints like the original.
type displayFunc func(*machine.Machine, reflect.Value) any

// displayedKey is a map key that package fmt sorts by its original value, and prints in its displayed form.
type displayedKey struct {
	original  any
	displayed *any
}

func (k displayedKey) Format(state fmt.State, verb rune) {
	fmt.Fprintf(state, fmt.FormatString(state, verb), *k.displayed)
}

func displayUnchanged(_ *machine.Machine, v reflect.Value) any { return v.Interface() }

// newDisplay returns the displayFunc of a top-level value. fmt follows a pointer only at the top level.
func (r *rewriter) newDisplay(t types.Type) displayFunc {
	if _, isStruct := pointee(t).Underlying().(*types.Struct); !isStruct || pointee(t) == t {
		return r.newCompositeDisplay(t, true)
	}
	parts := r.newCompositeDisplay(pointee(t), true)
	return func(m *machine.Machine, v reflect.Value) any {
		if v.IsNil() {
			return v.Interface()
		}
		converted := reflect.ValueOf(parts(m, v.Elem()))
		pointer := reflect.New(converted.Type())
		pointer.Elem().Set(converted)
		return pointer.Interface()
	}
}

// newElementDisplay uses an element's String or Error method where fmt would: never behind an unexported field.
func (r *rewriter) newElementDisplay(t types.Type, exported bool) displayFunc {
	methods := types.NewMethodSet(t)
	if !exported || types.IsInterface(t) || !r.IsLossy(t) || methods.Lookup(nil, "String") == nil && methods.Lookup(nil, "Error") == nil {
		return r.newCompositeDisplay(t, exported)
	}
	class := r.registerClass(t)
	return func(m *machine.Machine, v reflect.Value) any {
		return machine.Box{Class: class(m), Value: v.Interface()}
	}
}

func (r *rewriter) newCompositeDisplay(t types.Type, exported bool) displayFunc {
	if !r.IsLossy(t) {
		return displayUnchanged
	}
	switch underlying := t.Underlying().(type) {
	case *types.Slice, *types.Array:
		if element := elementType(underlying); r.IsLossy(element) {
			display := r.newElementDisplay(element, exported)
			return func(m *machine.Machine, v reflect.Value) any {
				converted := make([]any, v.Len())
				for i := range converted {
					converted[i] = display(m, v.Index(i))
				}
				return converted
			}
		}
	case *types.Map:
		displayKey, display := r.newElementDisplay(underlying.Key(), exported), r.newElementDisplay(underlying.Elem(), exported)
		return func(m *machine.Machine, v reflect.Value) any {
			converted := map[displayedKey]any{}
			for key, element := range v.Seq2() {
				converted[displayedKey{key.Interface(), new(displayKey(m, key))}] = display(m, element)
			}
			if !exported { // fmt calls no Format method behind an unexported field
				plain := map[any]any{}
				for key, element := range converted {
					plain[key.original] = element
				}
				return plain
			}
			return converted
		}
	case *types.Struct:
		return r.newStructDisplay(underlying, exported)
	}
	return displayUnchanged
}

type structDisplayKey struct {
	t        *types.Struct
	exported bool
}

// newStructDisplay memoizes its result before it visits the fields, which may refer back to s.
func (r *rewriter) newStructDisplay(s *types.Struct, exported bool) displayFunc {
	key := structDisplayKey{s, exported}
	if known := r.structDisplays[key]; known != nil {
		return known
	}
	fields, displays := make([]reflect.StructField, s.NumFields()), make([]displayFunc, s.NumFields())
	for i := range fields {
		if fields[i] = (reflect.StructField{Name: s.Field(i).Name(), Type: reflect.TypeFor[any]()}); !s.Field(i).Exported() {
			fields[i].PkgPath = ScriptPackage
		}
	}
	named := reflect.StructOf(fields)
	r.structDisplays[key] = func(m *machine.Machine, v reflect.Value) any {
		converted := make([]any, len(displays)+1) // same layout as the struct, whose unexported fields reflection cannot set
		for i, display := range displays {
			converted[i] = display(m, v.Field(i))
		}
		return reflect.NewAt(named, reflect.ValueOf(converted).UnsafePointer()).Elem().Interface()
	}
	for i := range fields {
		field := s.Field(i)
		if displays[i] = r.newElementDisplay(field.Type(), exported && field.Exported()); r.findPlaceholder(s, i) != nil {
			displays[i] = newPlaceholderDisplay(r.Erase(field.Type()), displays[i])
		}
	}
	return r.structDisplays[key]
}

// newPlaceholderDisplay applies display to a placeholder field, cast to its actual type. machine.CheckAcyclic cannot see
// behind a placeholder, so each one counts toward the call depth.
func newPlaceholderDisplay(actual reflect.Type, display displayFunc) displayFunc {
	return func(m *machine.Machine, v reflect.Value) any {
		defer func(depth int) { m.Depth = depth }(m.Depth)
		if m.Depth++; m.Depth > value.MaxDepth {
			m.Stop(model.Fatal(machine.ErrCyclicValue))
		}
		if m.IsStopping() {
			return nil
		}
		pointer := reflect.New(v.Type())
		pointer.Elem().Set(v)
		return display(m, reflect.NewAt(actual, pointer.UnsafePointer()).Elem())
	}
}
