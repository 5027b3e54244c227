package machine

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
)

// Class is the run-time descriptor of a type that the script declared, or that refers to one. Rewriting erases such
// types, so an interface value holds a Box that pairs the value with its Class.
type Class struct {
	Name   string
	Source any // a rewrite.TypeSource
	// Methods maps each method name to a func whose first parameter is the receiver.
	Methods map[string]reflect.Value
	// Display converts a value to a form that fmt prints with the original field names and nested String methods.
	Display func(any) any
	// JSONView is a type with the same memory layout that package json treats like the original. If it is nil, JSONError says why.
	JSONView  reflect.Type
	JSONError error
	// AssignPointee, for a pointer type, stores interface value v through pointer if v has the pointee's type, and reports whether it did.
	AssignPointee func(pointer, v any) bool
}

// Class returns the machine's unique Class for a type identity, creating it on first use.
func (m *Machine) Class(identity, name string) *Class {
	if m.classes[identity] == nil {
		m.classes[identity] = &Class{Name: name, Methods: map[string]reflect.Value{}}
	}
	return m.classes[identity]
}

// Box is an interface value whose dynamic type is a Class. Its methods make it implement the compiled interfaces
// that a script-declared type may be used as.
type Box struct {
	Class *Class
	Value any
}

// ErrorBox is a Box whose Class implements error.
type ErrorBox struct{ Box }

// Unbox returns the Box in interface value v, and whether v holds one.
func Unbox(v any) (Box, bool) {
	if e, ok := v.(ErrorBox); ok {
		return e.Box, true
	}
	box, ok := v.(Box)
	return box, ok
}

// BindMethod returns the named method of interface value v, bound to v, or the zero Value if there is none.
func BindMethod(v any, name string) reflect.Value {
	box, boxed := Unbox(v)
	if v == nil {
		return reflect.Value{}
	} else if !boxed {
		return WrapVariadic(reflect.ValueOf(v).MethodByName(name))
	}
	method, ok := box.Class.Methods[name]
	if !ok {
		return reflect.Value{}
	}
	bound := reflect.FuncOf(slices.Collect(method.Type().Ins())[1:], slices.Collect(method.Type().Outs()), false)
	return reflect.MakeFunc(bound, func(in []reflect.Value) []reflect.Value {
		return method.Call(append([]reflect.Value{reflect.ValueOf(box.Value)}, in...))
	})
}

// WrapVariadic returns a func that takes the variadic arguments of f as a slice, like every rewritten func.
func WrapVariadic(f reflect.Value) reflect.Value {
	if !f.IsValid() || !f.Type().IsVariadic() {
		return f
	}
	return reflect.MakeFunc(reflect.FuncOf(slices.Collect(f.Type().Ins()), slices.Collect(f.Type().Outs()), false), f.CallSlice)
}

func lookupMethod[F any](b Box, name string) (F, bool) {
	if method := BindMethod(b, name); method.IsValid() {
		return reflect.TypeAssert[F](method)
	}
	return *new(F), false
}

func requireMethod[F any](b Box, name string) F {
	f, _ := lookupMethod[F](b, name)
	return f
}

func (b Box) Len() int           { return requireMethod[func() int](b, "Len")() }
func (b Box) Less(i, j int) bool { return requireMethod[func(i, j int) bool](b, "Less")(i, j) }
func (b Box) Swap(i, j int)      { requireMethod[func(i, j int)](b, "Swap")(i, j) }
func (b Box) String() string     { return fmt.Sprint(b) }
func (e ErrorBox) Error() string { return requireMethod[func() string](e.Box, "Error")() }

func (b Box) Push(x any)            { requireMethod[func(any)](b, "Push")(x) }
func (b Box) Pop() any              { return requireMethod[func() any](b, "Pop")() }
func (b Box) Set(text string) error { return requireMethod[func(string) error](b, "Set")(text) }
func (b Box) Read(p []byte) (int, error) {
	return requireMethod[func([]byte) (int, error)](b, "Read")(p)
}
func (b Box) Write(p []byte) (int, error) {
	return requireMethod[func([]byte) (int, error)](b, "Write")(p)
}

// ConvertToJSONView returns the value as its class's JSONView. It shares all the storage that the value refers to.
func (b Box) ConvertToJSONView() (any, error) {
	if b.Class.JSONView == nil {
		return nil, b.Class.JSONError
	}
	pointer := reflect.New(reflect.TypeOf(b.Value))
	pointer.Elem().Set(reflect.ValueOf(b.Value))
	return reflect.NewAt(b.Class.JSONView, pointer.UnsafePointer()).Elem().Interface(), nil
}

// MarshalJSON encodes a Box that is nested in another value.
func (b Box) MarshalJSON() ([]byte, error) {
	view, err := b.ConvertToJSONView()
	if err != nil {
		Abort(err)
	}
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false) // the outer encoder applies its own setting
	err = encoder.Encode(view)
	return text.Bytes(), err
}

// Unwrap forwards to the script type's Unwrap() error method, if it has one.
func (e ErrorBox) Unwrap() error {
	if unwrap, ok := lookupMethod[func() error](e.Box, "Unwrap"); ok {
		return unwrap()
	}
	return nil
}

// Is forwards to the script type's Is method, then searches the errors of its Unwrap() []error method.
func (e ErrorBox) Is(target error) bool {
	if is, ok := lookupMethod[func(error) bool](e.Box, "Is"); ok && is(target) {
		return true
	}
	unwrap, ok := lookupMethod[func() []error](e.Box, "Unwrap")
	return ok && errors.Is(errors.Join(unwrap()...), target)
}

// Format prints the value, through its Error or String method where fmt would use that.
func (b Box) Format(state fmt.State, verb rune) {
	for _, name := range []string{"Error", "String"} {
		if text, ok := lookupMethod[func() string](b, name); ok && slices.Contains([]rune("vsqxX"), verb) {
			fmt.Fprintf(state, fmt.FormatString(state, verb), text())
			return
		}
	}
	if !slices.Contains([]rune("vsqxX"), verb) { // the caller's check assumed that methods are called
		if err := checkBoxAcyclic(b); err != nil {
			panic(err) // package fmt prints it
		}
	}
	fmt.Fprintf(state, fmt.FormatString(state, verb), b.Class.Display(b.Value))
}

// FormatTypeName returns the name of the dynamic type of interface value v.
func FormatTypeName(v any) string {
	if box, ok := Unbox(v); ok {
		return box.Class.Name
	} else if v == nil {
		return "nil"
	}
	return reflect.TypeOf(v).String()
}
