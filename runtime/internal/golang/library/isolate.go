package library

import (
	"reflect"
	"slices"

	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/report"
)

// isReporter reports whether t is a pointer to a table, a distribution, a problem or a result.
func isReporter(t reflect.Type) bool {
	return t.Kind() == reflect.Pointer && isCoreType(t.Elem()) && t.Implements(reflect.TypeFor[report.Reporter]())
}

// IsImmutable reports whether t is an immutable type of the core, whose values may therefore share storage.
func IsImmutable(t reflect.Type) bool {
	isCore := isCoreType(t) || t.Kind() == reflect.Pointer && isCoreType(t.Elem())
	return isCore && (isReporter(t) || t.Implements(reflect.TypeFor[model.Model]()))
}

// Isolate wraps f, a non-variadic func of the core, with defensive copies, so that a script cannot reach the storage of an
// immutable value. A constructor receives copies of its arguments, and an accessor returns copies.
// A method takes its receiver first.
func Isolate(f reflect.Value) reflect.Value {
	return wrapWithCopies(f, slices.ContainsFunc(slices.Collect(f.Type().Ins()), IsImmutable))
}

// IsolateMethod is Isolate for a method that is bound to its receiver, which may be of any type.
func IsolateMethod(receiver any, method reflect.Value) reflect.Value {
	if !IsImmutable(reflect.TypeOf(receiver)) {
		return method
	}
	return wrapWithCopies(method, true)
}

func wrapWithCopies(f reflect.Value, isAccessor bool) reflect.Value {
	results := slices.Collect(f.Type().Outs())
	isConstructor := slices.ContainsFunc(results, IsImmutable)
	if isAccessor = isAccessor && slices.ContainsFunc(results, MayHoldReference); !isConstructor && !isAccessor {
		return f
	}
	return reflect.MakeFunc(f.Type(), func(in []reflect.Value) []reflect.Value {
		if isConstructor {
			DeepCopyAll(in)
		}
		out := f.Call(in)
		if isAccessor {
			DeepCopyAll(out)
		}
		return out
	})
}

// DeepCopyAll replaces each of values by its DeepCopy.
func DeepCopyAll(values []reflect.Value) {
	for i, v := range values {
		if MayHoldReference(v.Type()) {
			values[i] = DeepCopy(v)
		}
	}
}
