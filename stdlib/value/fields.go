package value

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/wellposed/wellposed/stdlib/report"
	"github.com/wellposed/wellposed/stdlib/table"
)

// field is a struct's field that has a json tag.
type field struct {
	owner reflect.Type
	name  string
	index []int
}

// listFields lists the fields of v, with those of its embedded structs.
func listFields(v any) (fields []field) {
	r := reflect.Indirect(reflect.ValueOf(v))
	if r.Kind() != reflect.Struct {
		return nil
	}
	for _, f := range reflect.VisibleFields(r.Type()) {
		if name, _, _ := strings.Cut(f.Tag.Get("json"), ","); name != "" && name != "-" && f.IsExported() {
			fields = append(fields, field{reflect.TypeOf(v), name, f.Index})
		}
	}
	return fields
}

// isPlainPointer reports whether r points to anything but a struct, as an optional number does. Such a pointer stands for its target.
func isPlainPointer(r reflect.Value) bool {
	return r.Kind() == reflect.Pointer && !r.IsNil() && !slices.Contains([]reflect.Kind{reflect.Struct, reflect.Pointer, reflect.Interface}, r.Elem().Kind())
}

// getValue returns the field of v as a script value, or nil if it is unset: a nil pointer or a nil vector.
func (f *field) getValue(v any) any {
	content, err := reflect.Indirect(reflect.ValueOf(v)).FieldByIndexErr(f.index)
	if err != nil {
		return nil
	}
	if isPlainPointer(content) {
		content = content.Elem()
	}
	x := content.Interface()
	if vector, ok := x.([]float64); ok && vector == nil {
		return nil
	}
	return FromGo(x)
}

// FieldNames returns the fields that v has: a table's columns, or a result's fields.
func FieldNames(v any) []string {
	if t, ok := v.(*table.Table); ok {
		return t.Names()
	}
	var names []string
	for _, f := range listFields(v) {
		if f.getValue(v) != nil {
			names = append(names, f.name)
		}
	}
	return names
}

// Field returns v.name.
func Field(v any, name string) (any, error) { return (&FieldSelector{Name: name}).Select(v) }

// FieldSelector is one .name in a script. It has an inline cache of the last type, since a loop usually sees only one.
type FieldSelector struct {
	Name   string
	cached atomic.Pointer[field]
}

// Select returns the field of v.
func (s *FieldSelector) Select(v any) (any, error) {
	if t, ok := v.(*table.Table); ok {
		column, err := t.Column(s.Name)
		if x, stated := t.Stated(s.Name); stated && err != nil {
			return x, nil //nolint:nilerr // the error only says that no column has this name
		}
		if column.IsText() {
			return FromGo(column.Labels), err
		}
		return column.Numbers, err
	}
	switch v := v.(type) {
	case *SymbolicTable:
		return v.getColumn(s.Name)
	case *Subset:
		return v.wrap(s.Select(v.Padded))
	}
	f := s.cached.Load()
	if f == nil || f.owner != reflect.TypeOf(v) {
		fields := listFields(v)
		index := slices.IndexFunc(fields, func(f field) bool { return f.name == s.Name })
		if index < 0 {
			return nil, fmt.Errorf("%s has no field %s%s", Kind(v), s.Name, report.SuggestOrList(s.Name, FieldNames(v)))
		}
		f = &fields[index]
		s.cached.Store(f)
	}
	if content := f.getValue(v); content != nil {
		return content, nil
	}
	return nil, fmt.Errorf("this result has no %s: it comes with another method or option", s.Name)
}
