package rewrite

import (
	"go/ast"
	"go/token"
	"go/types"
	"reflect"
	"slices"
	"strconv"

	"github.com/wellposed/wellposed/runtime/internal/golang/machine"
)

// lowerCall lowers a call or a conversion, and returns its results.
func (r *rewriter) lowerCall(x *ast.CallExpr) []string {
	if r.Info.Types[x.Fun].IsType() {
		return []string{r.emitConversion(r.lowerOperand(x.Args[0]), r.typeOf(x.Fun))}
	}
	callee := r.findObject(x.Fun)
	if builtin, ok := callee.(*types.Builtin); ok {
		return r.lowerBuiltin(builtin.Name(), x)
	}
	if name, ok := r.ScriptCalls[callee]; ok {
		return r.lowerScriptCall(name, x)
	}
	f, receiver := r.lowerCallee(x.Fun)
	var arguments []string
	var receiverTypes []reflect.Type
	if receiver != nil {
		arguments, receiverTypes = []string{receiver.text}, []reflect.Type{r.Erase(receiver.t)}
	}
	signature := r.typeOf(x.Fun).Underlying().(*types.Signature)
	operands, parameterTypes := r.lowerOperands(x.Args), listTypes(signature.Params())
	if last := len(parameterTypes) - 1; signature.Variadic() && !x.Ellipsis.IsValid() {
		operands = append(operands[:last:last], r.packVariadic(parameterTypes[last], operands[last:]))
	}
	for i, o := range operands {
		arguments = append(arguments, r.emitConversion(o, parameterTypes[i]))
	}
	if callee == nil || callee.Pkg() == nil || callee.Pkg().Path() != "math" {
		r.recordPosition(x.Pos())
		defer func() {
			r.recordedPos = token.NoPos
			r.emitPoll()
		}()
	}
	if r.isLeafOrCompiled(callee) {
		return r.emitCall(f, arguments, listTypes(signature.Results()))
	}
	erased := reflect.FuncOf(slices.Concat(receiverTypes, r.eraseAll(signature.Params())), r.eraseAll(signature.Results()), false)
	return r.emitNestedCall(f, erased, arguments, listTypes(signature.Results()))
}

// lowerCallee returns the func to call, and its receiver if that is passed as the first argument.
func (r *rewriter) lowerCallee(x ast.Expr) (f string, receiver *operand) {
	if r.evaluated[x] != nil {
		return r.lowerExpression(x), nil
	}
	selector, _ := ast.Unparen(x).(*ast.SelectorExpr)
	if selection := r.Info.Selections[selector]; selection != nil && selection.Kind() == types.MethodVal {
		base := r.lowerOperand(selector.X)
		r.recordPositionOnce(x.Pos())
		return r.lowerMethod(base, selector.Sel.Name, r.effects.ReadOnlyResults[selector])
	}
	if function, ok := r.findObject(x).(*types.Func); ok && !isMember(function) && !r.hasSource(function) {
		return r.linkLibraryFunc(function), nil
	} else if ok {
		return r.lowerExpression(x), nil
	}
	return r.copyToTemporary(r.lowerOperand(x)).text, nil
}

// packVariadic collects variadic arguments in a slice of type t.
func (r *rewriter) packVariadic(t types.Type, elements []operand) operand {
	if len(elements) == 0 {
		return operand{r.emitVariable(t, ""), t}
	}
	size := operand{strconv.Itoa(len(elements)), intType}
	packed := r.makeSlice(t, size, size)
	for i, o := range elements {
		r.emitf("%s[%d] = %s", packed, i, r.emitConversion(o, t.Underlying().(*types.Slice).Elem()))
	}
	return operand{packed, t}
}

// scriptCallDepth is what a call into the scripting language adds to the call depth. Each level of a recursion through a model
// loads an interpreter of its own, so that an infinite one must reach the limit sooner.
const scriptCallDepth = 15

// lowerScriptCall lowers a call of a builtin or a model of the scripting language.
func (r *rewriter) lowerScriptCall(name string, x *ast.CallExpr) []string {
	var arguments []operand
	for _, argument := range x.Args {
		if f, ok := r.findObject(argument).(*types.Func); ok && r.declarations[f] != nil && !isMember(f) && f.Signature().TypeParams() == nil {
			named := reflect.ValueOf(machine.FuncName(f.Name()))
			arguments = append(arguments, operand{r.emitHelperValue(anyType, func(*machine.Machine, []reflect.Value) reflect.Value { return named }), anyType})
		} else {
			arguments = append(arguments, r.lowerOperands([]ast.Expr{argument})...)
		}
	}
	if !x.Ellipsis.IsValid() {
		arguments = []operand{r.packVariadic(types.NewSlice(anyType), arguments)}
	}
	results := listTypes(r.typeOf(x.Fun).(*types.Signature).Results())
	var result reflect.Type
	if len(results) > 0 {
		result = r.Erase(results[0])
	}
	r.recordPosition(x.Pos())
	defer func() { r.recordedPos = token.NoPos }()
	return r.emitHelperCall(results, arguments, func(m *machine.Machine, in []reflect.Value) []reflect.Value {
		m.Depth += scriptCallDepth
		out, err := m.Script.CallScript(name, in[0].Interface().([]any), result)
		m.Depth -= scriptCallDepth
		if err != nil {
			machine.Abort(err)
		}
		return []reflect.Value{out}[:len(results)]
	})
}
