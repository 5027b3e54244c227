package rewrite

import (
	"errors"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/wellposed/wellposed/runtime/internal/golang/library"
	"github.com/wellposed/wellposed/runtime/internal/golang/machine"
	"github.com/wellposed/wellposed/stdlib/model"
)

// adaptToBoxes wraps a compiled func that inspects its arguments by reflection, so that it treats a machine.Box as the value
// inside. f takes its variadic arguments as a slice. Any other func is returned unchanged.
func adaptToBoxes(m *machine.Machine, path, name string, f reflect.Value) reflect.Value {
	t := f.Type()
	hasOperands := t.NumIn() > 0 && t.In(t.NumIn()-1) == reflect.TypeFor[[]any]()
	var adapt func(in []reflect.Value) error
	switch {
	case path == "errors" && name == "As":
		return reflect.ValueOf(assignErrorTarget)
	case path == "fmt" && hasOperands && strings.Contains(strings.ToLower(name), "scan"):
		return unboxArgument(f, t.NumIn()-1)
	case (path == "fmt" || path == "log") && hasOperands:
		adapt = func(in []reflect.Value) error { return adaptPrintOperands(in, strings.HasSuffix(name, "f")) }
	case path == "encoding/json":
		adapt = adaptJSONArguments
	case path == "sort" && strings.HasPrefix(name, "Slice") && t.In(0) == reflect.TypeFor[any]():
		return unboxArgument(f, 0)
	default:
		return f
	}
	return reflect.MakeFunc(t, func(in []reflect.Value) []reflect.Value {
		if err := adapt(in); err != nil {
			m.Abort(model.Fatal(err))
		}
		return f.Call(in)
	})
}

func unboxValue(v any) any {
	if box, boxed := machine.Unbox(v); boxed {
		return box.Value
	}
	return v
}

// unboxArgument returns f with its argument i, an any or a []any, unboxed.
func unboxArgument(f reflect.Value, i int) reflect.Value {
	isList := f.Type().In(i).Kind() == reflect.Slice
	return reflect.MakeFunc(f.Type(), func(in []reflect.Value) []reflect.Value {
		argument := unboxValue(in[i].Interface())
		if isList {
			list := slices.Clone(argument.([]any))
			for k, element := range list {
				list[k] = unboxValue(element)
			}
			argument = list
		}
		in[i] = reflect.ValueOf(argument)
		return f.Call(in)
	})
}

// directivePattern captures the flags, the explicit operand index and the verb of a formatting directive.
var directivePattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?s)%([-+# \d.*]*)(?:\[(\d+)\])?(.)`) })

// adaptPrintOperands rejects a cyclic operand, and handles the cases in which fmt does not consult a Formatter. The operands
// are the last of in, and the format precedes them if hasFormat is set.
func adaptPrintOperands(in []reflect.Value, hasFormat bool) error {
	last := len(in) - 1
	operands := slices.Clone(in[last].Interface().([]any))
	if err := checkPrintable(operands...); err != nil {
		return err
	}
	if hasFormat {
		in[last-1] = reflect.ValueOf(adaptDirectives(in[last-1].String(), operands))
	}
	for i, operand := range operands {
		if box, boxed := operand.(machine.Box); boxed && !hasFormat && len(box.Class.Methods) == 0 {
			if text, isString := box.Value.(string); isString { // Print adds no space beside a string
				operands[i] = text
			}
		}
	}
	in[last] = reflect.ValueOf(operands)
	return nil
}

// adaptDirectives returns format with machine.TypeNameVerb for each %T of a Box, and replaces the operands of %T, %#v and %p.
func adaptDirectives(format string, operands []any) string {
	if !strings.ContainsAny(format, "Tp#") {
		return format
	}
	next, originals := 0, slices.Clone(operands)
	return directivePattern().ReplaceAllStringFunc(format, func(directive string) string {
		parts := directivePattern().FindStringSubmatch(directive)
		flags, verb := parts[1], parts[3]
		if verb == "%" {
			return directive
		}
		i := next + strings.Count(flags, "*")
		if index, err := strconv.Atoi(parts[2]); err == nil {
			i = index - 1
		}
		if next = i + 1; i < 0 || i >= len(operands) {
			return directive
		}
		switch box, boxed := machine.Unbox(originals[i]); {
		case boxed && verb == "p":
			operands[i] = box.Value
		case boxed && verb == "T":
			operands[i] = machine.TypedOperand{Box: box}
			return directive[:len(directive)-1] + string(machine.TypeNameVerb)
		case boxed && verb == "v" && strings.Contains(flags, "#"):
			operands[i] = machine.TypedOperand{Box: box}
		}
		return directive
	})
}

func checkPrintable(operands ...any) error {
	for _, operand := range operands {
		if err := machine.CheckAcyclic(operand, false); err != nil {
			return err
		}
	}
	return nil
}

func adaptJSONArguments(in []reflect.Value) error {
	for i, argument := range in {
		if argument.Type() != reflect.TypeFor[any]() {
			continue
		}
		if err := machine.CheckAcyclic(argument.Interface(), true); err != nil {
			return err
		}
		if box, boxed := machine.Unbox(argument.Interface()); boxed {
			view, err := box.ConvertToJSONView()
			if err != nil {
				return err
			}
			in[i] = reflect.ValueOf(view)
		}
	}
	return nil
}

// assignErrorTarget is errors.As for a target that may point to a script-declared type.
func assignErrorTarget(err error, target any) bool {
	box, boxed := machine.Unbox(target)
	if !boxed || box.Class.AssignPointee == nil {
		return errors.As(err, target)
	}
	if err == nil || box.Class.AssignPointee(box.Value, err) {
		return err != nil
	}
	unwrap := machine.BindMethod(err, "Unwrap")
	if !unwrap.IsValid() {
		return false
	}
	switch unwrap := unwrap.Interface().(type) {
	case func() error:
		return assignErrorTarget(unwrap(), target)
	case func() []error:
		return slices.ContainsFunc(unwrap(), func(inner error) bool { return assignErrorTarget(inner, target) })
	}
	return false
}

// bindInterfaceMethod returns the named method of non-nil interface value v, bound to v. A compiled method gets the same
// guards and adapters as in a static call.
func bindInterfaceMethod(m *machine.Machine, v any, name string) reflect.Value {
	receiver, bound := reflect.ValueOf(v), machine.BindMethod(v, name)
	method, found := receiver.Type().MethodByName(name)
	if _, boxed := machine.Unbox(v); boxed || !found {
		return bound
	}
	path := receiver.Type().PkgPath()
	if receiver.Kind() == reflect.Pointer {
		path = receiver.Type().Elem().PkgPath()
	}
	guarded := adaptToBoxes(m, path, name, machine.WrapVariadic(library.GuardFunc(path, name, method.Func)(m)))
	return library.IsolateMethod(v, reflect.MakeFunc(bound.Type(), func(in []reflect.Value) []reflect.Value {
		return guarded.Call(append([]reflect.Value{receiver}, in...))
	}))
}
