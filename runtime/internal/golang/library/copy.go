package library

import (
	"reflect"
	"slices"
	"strings"
	"unsafe"

	"gonum.org/v1/gonum/mat"
)

// DeepCopy returns a copy of v that shares no memory that Go in a script could assign to. It does not copy funcs, errors
// or the unexported state of compiled types other than matrices; Isolate protects that of the core's values.
func DeepCopy(v reflect.Value) reflect.Value { return (&copier{}).copy(v) }

type copier struct {
	// copies memoizes copied objects, which preserves aliasing and avoids copying one twice.
	copies map[objectID]reflect.Value
	flat   map[reflect.Type]bool // whether a struct type holds only numbers and strings
	depth  int
}

// objectID identifies the target of a pointer, a slice or a map.
type objectID struct {
	t       reflect.Type
	address unsafe.Pointer
	length  int
}

// maxCopyDepth bounds the recursion on a cyclic value.
const maxCopyDepth = 1000

func (c *copier) copy(v reflect.Value) reflect.Value {
	result := reflect.New(v.Type()).Elem()
	result.Set(v)
	if c.depth++; c.depth <= maxCopyDepth {
		c.unshare(result)
	}
	c.depth--
	return result
}

func (c *copier) unshare(v reflect.Value) {
	switch t := v.Type(); t.Kind() {
	case reflect.Slice:
		if !v.IsNil() {
			clone := reflect.MakeSlice(t, v.Len(), v.Len())
			reflect.Copy(clone, v)
			v.Set(clone)
		}
		fallthrough
	case reflect.Array:
		for i, hasReferences := 0, c.mayHoldReference(t.Elem()); hasReferences && i < v.Len(); i++ {
			c.unshare(v.Index(i))
		}
	case reflect.Struct:
		unshareMatrix(v.Addr().Interface())
		for i, accessible := 0, t.Name() == "" || isCoreType(t); accessible && i < v.NumField(); i++ {
			if field := v.Field(i); field.CanSet() {
				c.unshare(field)
			} else if t.Field(i).Anonymous { // an unexported embedded struct may have exported fields
				c.unshare(reflect.NewAt(field.Type(), field.Addr().UnsafePointer()).Elem())
			}
		}
	case reflect.Map:
		if !v.IsNil() {
			entries := reflect.MakeMapWithSize(t, v.Len())
			for key, element := range v.Seq2() {
				entries.SetMapIndex(key, c.copy(element))
			}
			v.Set(entries)
		}
	case reflect.Pointer:
		if !v.IsNil() && isDataPointer(t) {
			v.Set(c.memoize(objectID{t, v.UnsafePointer(), 0}, func() reflect.Value { return c.copy(v.Elem()).Addr() }))
		}
	case reflect.Interface:
		if !v.IsNil() && t != reflect.TypeFor[error]() {
			v.Set(c.copyDynamicValue(v.Elem()))
		}
	}
}

// copyDynamicValue copies the dynamic value of an interface. Memoization prevents exponential time on lists that share
// their elements.
func (c *copier) copyDynamicValue(v reflect.Value) reflect.Value {
	if t := v.Type(); !MayHoldReference(t) {
		return v
	} else if (t.Kind() == reflect.Slice || t.Kind() == reflect.Map) && MayHoldReference(t.Elem()) {
		return c.memoize(objectID{t, v.UnsafePointer(), v.Len()}, func() reflect.Value { return c.copy(v) })
	}
	return c.copy(v)
}

func (c *copier) memoize(original objectID, create func() reflect.Value) reflect.Value {
	if c.copies == nil {
		c.copies = map[objectID]reflect.Value{}
	}
	if _, seen := c.copies[original]; !seen {
		c.copies[original] = create()
	}
	return c.copies[original]
}

// mayHoldReference is MayHoldReference that also inspects a struct's fields, so that a slice of flat structs is not traversed.
func (c *copier) mayHoldReference(t reflect.Type) bool {
	if t.Kind() != reflect.Struct {
		return MayHoldReference(t)
	}
	flat, known := c.flat[t]
	if !known {
		flat = !slices.ContainsFunc(slices.Collect(t.Fields()), func(field reflect.StructField) bool { return MayHoldReference(field.Type) })
		if c.flat == nil {
			c.flat = map[reflect.Type]bool{}
		}
		c.flat[t] = flat
	}
	return !flat
}

// MayHoldReference reports whether t is anything other than a number, a boolean or a string.
func MayHoldReference(t reflect.Type) bool {
	return t.Kind() >= reflect.Array && t.Kind() != reflect.String
}

func isCoreType(t reflect.Type) bool { return strings.HasPrefix(t.PkgPath(), CorePrefix) }

// isDataPointer reports whether a pointer type refers to plain data, rather than to an object with identity, such as a
// file or a cache.
func isDataPointer(pointer reflect.Type) bool {
	t := pointer.Elem()
	switch {
	case t.PkgPath() == "" || pointer.Implements(reflect.TypeFor[mat.Matrix]()) || isReporter(pointer):
		return true
	case !isCoreType(t) || t.Kind() != reflect.Struct:
		return isCoreType(t)
	}
	unexported := slices.DeleteFunc(slices.Collect(t.Fields()), reflect.StructField.IsExported)
	return len(unexported) == 0 || len(unexported) < t.NumField() && !IsImmutable(pointer) // a model may count its evaluations
}

func unshareMatrix(m any) {
	switch m := m.(type) {
	case *mat.Dense:
		raw := m.RawMatrix()
		raw.Data = slices.Clone(raw.Data)
		m.SetRawMatrix(raw)
	case *mat.VecDense:
		raw := m.RawVector()
		raw.Data = slices.Clone(raw.Data)
		m.SetRawVector(raw)
	case *mat.SymDense:
		if raw := m.RawSymmetric(); !m.IsEmpty() {
			raw.Data = slices.Clone(raw.Data)
			m.SetRawSymmetric(raw)
		}
	case *mat.TriDense:
		raw := m.RawTriangular()
		raw.Data = slices.Clone(raw.Data)
		m.SetRawTriangular(raw)
	}
}
