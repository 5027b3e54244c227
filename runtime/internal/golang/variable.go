package golang

import (
	"go/constant"
	"reflect"
	"unsafe"
)

// variable is an immutable version of a script variable, with its representation in both languages.
type variable struct {
	scriptValue any
	*goType
	// goValue is the Go value, unless it can be derived from scriptValue. It preserves an int64 that a float64 would round.
	goValue  reflect.Value
	constant constant.Value
}

// isIdentical compares the type and data words of two interface values, in constant time.
func isIdentical(a, b any) bool {
	return *(*[2]unsafe.Pointer)(unsafe.Pointer(&a)) == *(*[2]unsafe.Pointer)(unsafe.Pointer(&b))
}

// lookupVariable returns the current version of a script variable, or nil.
func (s *Session) lookupVariable(name string) *variable {
	v, ok := s.scope.Lookup(name)
	if pending := s.names.pending[name]; pending != nil {
		v, ok = pending, true
	}
	old := s.variables[name]
	if !ok {
		x, predefined := s.constants[name]
		if old == nil && predefined {
			s.variables[name] = &variable{scriptValue: x, goType: s.typeOf(x)}
			return s.variables[name]
		} else if predefined && old.scriptValue == any(x) {
			return old
		}
		return nil
	}
	if old != nil && isIdentical(old.scriptValue, v) {
		return old
	}
	updated := &variable{scriptValue: v, goType: s.typeOf(v)}
	if old != nil && old.constant == nil && old.goValue.IsValid() && old.erased.Kind() != reflect.Func && old.erased.Kind() != reflect.Float32 {
		// After var n int, the script assignment n = 3 keeps n an int for the funcs that use it.
		if goValue, err := toGo(v, old.erased); err == nil && (old.erased.Kind() != reflect.Interface || old.erased.NumMethod() == 0) {
			updated.goType, updated.goValue = old.goType, goValue
		}
	}
	s.variables[name] = updated
	return updated
}

func (s *Session) setVariable(name string, v *variable) {
	s.variables[name] = v
	s.scope.Assign(name, v.scriptValue)
}

// view resolves the variables of an execution: from its snapshot if they were frozen, and otherwise from the session.
type view struct {
	session  *Session
	snapshot map[string]*variable
}

func (v view) lookupVariable(name string) *variable {
	if frozen, ok := v.snapshot[name]; ok {
		return frozen
	}
	return v.session.lookupVariable(name)
}
