package rewrite

import (
	"fmt"
	"go/types"
	"reflect"
	"strconv"
	"strings"

	"github.com/wellposed/wellposed/runtime/internal/golang/machine"
)

func (r *rewriter) addLink(link machine.Link) string {
	r.links = append(r.links, link)
	return "h.L" + strconv.Itoa(len(r.links)-1)
}

// linkMachineFunc links, once for each key, a func that is created for each machine.
func (r *rewriter) linkMachineFunc(key string, f func(*machine.Machine) any) string {
	return r.memoize(key, func() string {
		return r.addLink(func(m *machine.Machine) reflect.Value { return reflect.ValueOf(f(m)) })
	})
}

// linkHelper links f as a func with parameter types in and result types out.
func (r *rewriter) linkHelper(in, out []reflect.Type, f func(*machine.Machine, []reflect.Value) []reflect.Value) string {
	t := reflect.FuncOf(in, out, false)
	return r.addLink(func(m *machine.Machine) reflect.Value {
		return reflect.MakeFunc(t, func(in []reflect.Value) []reflect.Value { return f(m, in) })
	})
}

// emitHelperCall emits a call of compiled helper f on operands, and returns the variables that hold its results.
func (r *rewriter) emitHelperCall(results []types.Type, operands []operand, f func(*machine.Machine, []reflect.Value) []reflect.Value) []string {
	var in, out []reflect.Type
	var arguments []string
	for _, o := range operands {
		in, arguments = append(in, r.Erase(o.t)), append(arguments, o.text)
	}
	for _, t := range results {
		out = append(out, r.Erase(t))
	}
	return r.emitCall(r.linkHelper(in, out, f), arguments, results)
}

// emitHelperValue is emitHelperCall for one result. f may return any type that is assignable to result.
func (r *rewriter) emitHelperValue(result types.Type, f func(*machine.Machine, []reflect.Value) reflect.Value, operands ...operand) string {
	return r.emitHelperCall([]types.Type{result}, operands, func(m *machine.Machine, in []reflect.Value) []reflect.Value {
		return []reflect.Value{f(m, in)}
	})[0]
}

// emitHelperStatement is emitHelperCall for no result.
func (r *rewriter) emitHelperStatement(f func(*machine.Machine, []reflect.Value), operands ...operand) {
	r.emitHelperCall(nil, operands, func(m *machine.Machine, in []reflect.Value) []reflect.Value {
		f(m, in)
		return nil
	})
}

// emitCall emits a call of f as a separate statement, and returns the variables that hold its results.
func (r *rewriter) emitCall(f string, arguments []string, results []types.Type) []string {
	call := f + "(" + strings.Join(arguments, ", ") + ")"
	names := make([]string, len(results))
	switch len(results) {
	case 0:
		r.emitf("%s", call)
	case 1:
		names[0] = r.emitVariable(results[0], call)
	default:
		for i := range names {
			names[i] = r.newName("v")
		}
		r.emitf("%s := %s", strings.Join(names, ", "), call)
	}
	return names
}

// linkPointer declares in the prologue a pointer to machine or script state, and returns its dereference. yaegi would
// treat a directly linked variable as a constant.
func (r *rewriter) linkPointer(key any, t reflect.Type, link machine.Link) string {
	return r.memoize(key, func() string {
		name := r.newName("p")
		fmt.Fprintf(&r.prologue, "var %s %s = %s\n", name, r.formatType(reflect.PointerTo(t)), r.addLink(link))
		return "(*" + name + ")"
	})
}

// formatType returns the source text of an erased type.
func (r *rewriter) formatType(t reflect.Type) string {
	switch {
	case t.PkgPath() != "" || t.Kind() == reflect.Interface:
	case t.Name() != "":
		return t.Name()
	case t.Kind() == reflect.Pointer:
		return "*" + r.formatType(t.Elem())
	case t.Kind() == reflect.Slice:
		return "[]" + r.formatType(t.Elem())
	case t.Kind() == reflect.Array:
		return fmt.Sprintf("[%d]%s", t.Len(), r.formatType(t.Elem()))
	case t.Kind() == reflect.Func:
		var in, out []string
		for parameter := range t.Ins() {
			in = append(in, r.formatType(parameter))
		}
		for result := range t.Outs() {
			out = append(out, r.formatType(result))
		}
		return "func(" + strings.Join(in, ", ") + ")" + formatResultList(out)
	}
	return r.memoize(t, func() string {
		return r.addLink(func(*machine.Machine) reflect.Value { return reflect.Zero(reflect.PointerTo(t)) })
	})
}

func formatResultList(results []string) string {
	if len(results) == 0 {
		return ""
	}
	return " (" + strings.Join(results, ", ") + ")"
}
