package rewrite

import (
	"errors"
	"go/ast"
	"go/token"
	"go/types"
	"reflect"
	"slices"

	"github.com/wellposed/wellposed/runtime/internal/golang/library"
	"github.com/wellposed/wellposed/runtime/internal/golang/machine"
)

func (r *rewriter) lowerSelector(x *ast.SelectorExpr) string {
	switch r.Info.Selections[x].Kind() {
	case types.MethodExpr:
		return r.lowerMethodExpression(r.typeOf(x.X), x.Sel.Name).text
	case types.FieldVal:
		base := r.lowerOperand(x.X)
		if r.Info.Selections[x].Indirect() {
			r.recordPositionOnce(x.Pos())
		}
		return r.lowerField(base, x).text
	}
	base := r.lowerOperand(x.X)
	r.recordPosition(x.Pos())
	f, receiver := r.lowerMethod(base, x.Sel.Name, false)
	if receiver == nil {
		return f
	}
	boundReceiver, signature := r.copyToTemporary(*receiver), r.typeOf(x).(*types.Signature)
	source := &FuncSource{Checked: r.Checked, Receiver: boundReceiver.t, Method: x.Sel.Name}
	return r.emitRecordedFunc(source, r.Erase(signature), []operand{boundReceiver}, func() string {
		return r.emitClosure(r.eraseAll(signature.Params()), r.eraseAll(signature.Results()), func(parameters []string) []string {
			return r.emitCall(f, append([]string{boundReceiver.text}, parameters...), listTypes(signature.Results()))
		})
	})
}

// resolveMember follows embedded fields to the operand that owns the named member. Compiled types do their own promotion.
func (r *rewriter) resolveMember(base operand, name string) (owner operand, member types.Object, index int) {
	member, path, _ := types.LookupFieldOrMethod(base.t, true, r.Package, name)
	for ; len(path) > 1 && r.Library.CompiledType(types.Unalias(pointee(base.t))) == nil; path = path[1:] {
		base = r.selectField(base, path[0])
	}
	return base, member, path[0]
}

func (r *rewriter) lowerField(base operand, x *ast.SelectorExpr) operand {
	owner, member, index := r.resolveMember(base, x.Sel.Name)
	if owner = dereference(owner); r.Library.CompiledType(types.Unalias(owner.t)) != nil {
		return operand{owner.text + "." + x.Sel.Name, member.Type()}
	}
	return r.selectField(owner, index)
}

// selectField selects field i of a struct or of a pointer to one.
func (r *rewriter) selectField(base operand, i int) operand {
	base = dereference(base)
	s := base.t.Underlying().(*types.Struct)
	field := operand{base.text + "." + exportFieldName(s, i), s.Field(i).Type()}
	placeholder := r.findPlaceholder(s, i)
	if placeholder == nil || r.Library.CompiledType(types.Unalias(base.t)) != nil {
		return field
	}
	actual, address := r.Erase(field.t), r.newName("v")
	r.emitf("var %s %s = &%s", address, r.formatType(reflect.PointerTo(placeholder)), field.text)
	cast := r.linkHelper([]reflect.Type{reflect.PointerTo(placeholder)}, []reflect.Type{reflect.PointerTo(actual)},
		func(_ *machine.Machine, in []reflect.Value) []reflect.Value {
			return []reflect.Value{reflect.NewAt(actual, in[0].UnsafePointer())}
		})
	pointer := types.NewPointer(field.t)
	return dereference(operand{r.emitCall(cast, []string{address}, []types.Type{pointer})[0], pointer})
}

// lowerMethod returns the func for a method of base, and the receiver to pass first unless the func is already bound.
// If readOnly is set, its results need no defensive copy.
func (r *rewriter) lowerMethod(base operand, name string, readOnly bool) (string, *operand) {
	owner, member, _ := r.resolveMember(base, name)
	method := member.(*types.Func)
	if types.IsInterface(owner.t) {
		return r.lowerInterfaceMethod(owner, method), nil
	}
	receiverType := types.Unalias(pointee(owner.t))
	_, isPointer := owner.t.Underlying().(*types.Pointer)
	_, needsPointer := method.Signature().Recv().Type().Underlying().(*types.Pointer)
	compiled := r.Library.CompiledType(receiverType)
	if compiled != nil {
		_, byValue := compiled.MethodByName(name)
		needsPointer = !byValue
	}
	if !needsPointer {
		owner = dereference(owner)
	} else if !isPointer {
		owner = r.takeAddress(owner)
	}
	if compiled == nil {
		return r.instantiate(method, slices.Collect(receiverType.(*types.Named).TypeArgs().Types())), &owner
	}
	found, _ := r.Erase(owner.t).MethodByName(name)
	guarded := library.GuardFunc(compiled.PkgPath(), name, found.Func)
	return r.linkCompiledFunc(compiled.PkgPath(), name, found.Type, func(m *machine.Machine) reflect.Value {
		if readOnly {
			return guarded(m)
		}
		return isolateCoreFunc(compiled.PkgPath(), guarded(m))
	}), &owner
}

func (r *rewriter) lowerInterfaceMethod(base operand, method *types.Func) string {
	name := method.Name()
	signature := types.NewSignatureType(nil, nil, nil, method.Signature().Params(), method.Signature().Results(), false)
	return r.emitHelperValue(r.bindings.apply(signature), func(m *machine.Machine, in []reflect.Value) reflect.Value {
		v := in[0].Interface()
		if v == nil {
			panic(errors.New("runtime error: invalid memory address or nil pointer dereference"))
		}
		return bindInterfaceMethod(m, v, name)
	}, base)
}

// lowerMethodExpression returns a method as a func whose first parameter is a receiver of type t.
func (r *rewriter) lowerMethodExpression(t types.Type, name string) operand {
	member, _, _ := types.LookupFieldOrMethod(t, false, r.Package, name)
	s := member.(*types.Func).Signature()
	parameters := types.NewTuple(slices.Insert(slices.Collect(s.Params().Variables()), 0, types.NewParam(token.NoPos, nil, "", t))...)
	text := r.emitClosure(r.eraseAll(parameters), r.eraseAll(s.Results()), func(arguments []string) []string {
		f, receiver := r.lowerMethod(operand{arguments[0], t}, name, false)
		if arguments = arguments[1:]; receiver != nil {
			arguments = append([]string{receiver.text}, arguments...)
		}
		return r.emitCall(f, arguments, listTypes(s.Results()))
	})
	return operand{text, types.NewSignatureType(nil, nil, nil, parameters, s.Results(), false)}
}
