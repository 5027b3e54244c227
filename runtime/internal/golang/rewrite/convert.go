package rewrite

import (
	"fmt"
	"go/types"
	"reflect"
	"strings"

	"github.com/wellposed/wellposed/runtime/internal/golang/machine"
)

// emitConversion converts o to a type to which it is assignable or convertible.
func (r *rewriter) emitConversion(o operand, to types.Type) string {
	switch {
	case isNil(o.t):
		return r.emitVariable(to, "")
	case types.IsInterface(to) && !types.IsInterface(o.t):
		return r.emitBox(o, to)
	}
	return r.emitCast(o, to)
}

// emitCast is emitConversion where no boxing is needed.
func (r *rewriter) emitCast(o operand, to types.Type) string {
	from, erased := r.Erase(o.t), r.Erase(to)
	switch {
	case from == erased:
		return o.text
	case from.PkgPath() == "" && erased.PkgPath() == "" && isBasicKind(o.t, types.IsInteger|types.IsFloat) && isBasicKind(to, types.IsInteger|types.IsFloat):
		if isConstant(o) || strings.HasPrefix(o.text, "(") {
			o = r.copyToTemporary(o)
		}
		return r.emitVariable(to, erased.Name()+"("+o.text+")")
	case from.Kind() == reflect.Interface:
		return r.emitHelperValue(to, func(_ *machine.Machine, in []reflect.Value) reflect.Value {
			if in[0].IsNil() {
				return reflect.Zero(erased)
			}
			return in[0].Elem().Convert(erased)
		}, o)
	}
	r.recordPositionOnce(r.statementPos)
	return r.emitHelperValue(to, func(_ *machine.Machine, in []reflect.Value) reflect.Value {
		return in[0].Convert(erased)
	}, o)
}

// emitBox converts a concrete value to an interface type.
func (r *rewriter) emitBox(o operand, to types.Type) string {
	if !r.IsLossy(o.t) {
		return r.emitHelperValue(to, func(_ *machine.Machine, in []reflect.Value) reflect.Value { return in[0] }, o)
	}
	isError := types.Implements(o.t, errorType.Underlying().(*types.Interface))
	wrap := func(box machine.Box) reflect.Value {
		if isError {
			return reflect.ValueOf(machine.ErrorBox{Box: box})
		}
		return reflect.ValueOf(box)
	}
	if !wrap(machine.Box{}).Type().Implements(r.Erase(to)) {
		panic(unsupported(fmt.Sprintf("a script-declared type cannot be used as a %s; only error, fmt.Stringer, sort.Interface, heap.Interface, flag.Value, io.Reader and io.Writer are supported", formatTypeName(to))))
	}
	class := r.registerClass(o.t)
	return r.emitHelperValue(to, func(m *machine.Machine, in []reflect.Value) reflect.Value {
		return wrap(machine.Box{Class: class(m), Value: in[0].Interface()})
	}, o)
}

// formatIdentity returns a key that distinguishes types with equal erasures. It is equal across programs with the same declarations.
func (r *rewriter) formatIdentity(t types.Type) string {
	identity := fmt.Sprint(types.TypeString(types.Unalias(t), nil), " ", r.Erase(t))
	r.containsType(t, func(t types.Type) bool {
		if named, ok := t.(*types.Named); ok && named.Obj().Pkg() == r.Package && named.Obj().Parent() != r.Package.Scope() {
			identity += " " + r.Span(named.Obj().Pos()).String()
		}
		return false
	})
	return identity
}

// registerClass makes the program register the methods of t, and returns a func that finds its class on a machine.
func (r *rewriter) registerClass(t types.Type) func(*machine.Machine) *machine.Class {
	identity, name := r.formatIdentity(t), types.TypeString(t, (*types.Package).Name)
	find := func(m *machine.Machine) *machine.Class { return m.Class(identity, name) }
	r.memoize("class "+identity, func() string {
		r.pending = append(r.pending, func() {
			display, assignPointee := r.newDisplay(t), r.newPointeeAssignment(t)
			jsonView, jsonErr := r.buildJSONView(t)
			fmt.Fprintf(&r.epilogue, "%s()\n", r.addLink(func(m *machine.Machine) reflect.Value {
				return reflect.ValueOf(func() {
					class := find(m)
					class.Source = TypeSource{r.Checked, t}
					class.Display = func(v any) any { return display(m, reflect.ValueOf(v)) }
					if class.JSONView, class.JSONError = jsonView, jsonErr; assignPointee != nil {
						class.AssignPointee = func(pointer, v any) bool { return assignPointee(m, pointer, v) }
					}
				})
			}))
		})
		for selection := range types.NewMethodSet(t).Methods() {
			r.pending = append(r.pending, func() {
				method := selection.Obj().Name()
				f := r.lowerMethodExpression(t, method)
				register := r.linkHelper([]reflect.Type{r.Erase(f.t)}, nil, func(m *machine.Machine, in []reflect.Value) []reflect.Value {
					find(m).Methods[method] = in[0]
					return nil
				})
				fmt.Fprintf(&r.epilogue, "%s(%s)\n", register, f.text)
			})
		}
		return ""
	})
	return find
}

// newPointeeAssignment returns the Class.AssignPointee of t if it is a valid target type of errors.As, and otherwise nil.
func (r *rewriter) newPointeeAssignment(t types.Type) func(m *machine.Machine, pointer, v any) bool {
	target := pointee(t)
	if target == t || !types.IsInterface(target) && !types.Implements(target, errorType.Underlying().(*types.Interface)) {
		return nil
	}
	hasType, isInterface := r.newTypeTest(target), types.IsInterface(target)
	return func(m *machine.Machine, pointer, v any) bool {
		if !hasType(m, v) {
			return false
		} else if !isInterface {
			v = unboxValue(v)
		}
		reflect.ValueOf(pointer).Elem().Set(reflect.ValueOf(v))
		return true
	}
}

// emitTypeAssertion returns the value and the success flag of subject.(t). If mustSucceed is set, a failure panics.
func (r *rewriter) emitTypeAssertion(subject operand, t types.Type, mustSucceed bool) []string {
	erased, name, hasType := r.Erase(t), types.TypeString(t, (*types.Package).Name), r.newTypeTest(t)
	return r.emitHelperCall([]types.Type{t, boolType}, []operand{subject}, func(m *machine.Machine, in []reflect.Value) []reflect.Value {
		v := in[0].Interface()
		if !hasType(m, v) {
			if mustSucceed {
				panic(fmt.Errorf("interface conversion: the value is %s, not %s", machine.FormatTypeName(v), name))
			}
			return []reflect.Value{reflect.Zero(erased), reflect.ValueOf(false)}
		}
		if box, boxed := machine.Unbox(v); boxed && erased.Kind() != reflect.Interface {
			v = box.Value
		}
		return []reflect.Value{reflect.ValueOf(v), reflect.ValueOf(true)}
	})
}

func (r *rewriter) newTypeTest(t types.Type) func(*machine.Machine, any) bool {
	interfaceType, isInterface := t.Underlying().(*types.Interface)
	switch {
	case isInterface:
		signatures := map[string]reflect.Type{}
		for method := range interfaceType.Methods() {
			if method.Exported() || method.Pkg() == r.Package {
				signatures[method.Name()] = r.Erase(r.bindings.apply(method.Type()))
			}
		}
		erased := r.Erase(t)
		return func(_ *machine.Machine, v any) bool {
			for name, signature := range signatures {
				if method := machine.BindMethod(v, name); !method.IsValid() || method.Type() != signature {
					return false
				}
			}
			return v != nil && reflect.TypeOf(v).Implements(erased)
		}
	case r.IsLossy(t):
		class := r.registerClass(t)
		return func(m *machine.Machine, v any) bool {
			box, _ := machine.Unbox(v)
			return box.Class == class(m)
		}
	}
	erased := r.Erase(t)
	return func(_ *machine.Machine, v any) bool { return reflect.TypeOf(v) == erased }
}
