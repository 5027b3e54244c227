package symbolic

import (
	"go/ast"
	"go/types"
	"maps"
	"reflect"
	"slices"

	"github.com/wellposed/wellposed/runtime/internal/golang/machine"
	"github.com/wellposed/wellposed/runtime/internal/golang/rewrite"
	"github.com/wellposed/wellposed/stdlib/value"
)

// maxMaskedRecursions bounds the recursive calls that an input decides on. The tape would evaluate them all at every point.
const maxMaskedRecursions = 256

// function is a func value. It has a source, or else is computed by implementation.
type function struct {
	source         *rewrite.FuncSource
	captured       map[types.Object]*cell
	receiver       datum // passed first, if it is not nil
	implementation func(arguments []datum) []datum
}

func (f *function) listParameterTypes() []types.Type {
	parameters := listTypes(f.source.Apply(f.source.Signature.Params()).(*types.Tuple))
	if f.receiver != nil {
		return parameters[1:]
	}
	return parameters
}

func listTypes(tuple *types.Tuple) (list []types.Type) {
	for v := range tuple.Variables() {
		list = append(list, v.Type())
	}
	return list
}

// frame is one invocation of a func.
type frame struct {
	*rewrite.FuncSource
	caller        *frame
	depth         int
	locals        map[types.Object]*cell
	results       []*cell
	resultTypes   []types.Type
	exit          *join
	recording     *recording // at its start
	labels        map[types.Object]*join
	branchTargets []*branchTargets
	deferred      []func() []datum
}

// prepareCall evaluates the func and the arguments of a call or a conversion, and returns a func that completes it.
func (t *tracer) prepareCall(x *ast.CallExpr) func() []datum {
	if t.frame.Info.Types[x.Fun].IsType() {
		return func() []datum { return []datum{t.evaluateAs(x.Args[0], t.frame.TypeOf(x.Fun))} }
	}
	callee, _ := t.frame.ResolveName(x.Fun)
	if builtin, ok := callee.(*types.Builtin); ok {
		return t.prepareBuiltin(builtin.Name(), x)
	} else if name, ok := t.frame.ScriptCalls[callee]; ok {
		return t.prepareScriptCall(name, x)
	}
	f, signature := t.assumePresent(t.evaluate(x.Fun)), t.frame.TypeOf(x.Fun).Underlying().(*types.Signature)
	operands, parameters := t.evaluateOperands(x.Args), listTypes(signature.Params())
	if last := len(parameters) - 1; signature.Variadic() && !x.Ellipsis.IsValid() {
		operands = append(operands[:last:last], operand{t.packVariadic(operands[last:], parameters[last]), parameters[last]})
	}
	arguments := make([]datum, len(operands))
	for i, o := range operands {
		arguments[i] = t.convert(o.value, o.t, parameters[i])
	}
	return func() []datum {
		t.divertIf(boolean(is[null](f)))
		return t.call(require[*function](f, "calls"), arguments)
	}
}

// packVariadic collects variadic arguments in a slice of the given type.
func (t *tracer) packVariadic(elements []operand, of types.Type) datum {
	if len(elements) == 0 {
		return null{}
	}
	elementType := of.Underlying().(*types.Slice).Elem()
	return slice(t.newCells(len(elements), func(i int) datum { return t.convert(elements[i].value, elements[i].t, elementType) }))
}

func (t *tracer) call(f *function, arguments []datum) []datum {
	if f.receiver != nil {
		arguments = slices.Insert(slices.Clone(arguments), 0, f.receiver)
	}
	if f.source == nil {
		return f.implementation(arguments)
	}
	t.enterFrame(f, arguments)
	callee := t.frame
	t.run(func() { t.executeList(f.source.Body.List) })
	t.closeJoin(callee.exit)
	for _, deferred := range slices.Backward(callee.deferred) {
		t.run(func() { deferred() })
	}
	t.frame = callee.caller
	t.requireLivePath()
	results := make([]datum, len(callee.results))
	for i, c := range callee.results {
		results[i] = t.load(c)
	}
	return results
}

func (t *tracer) enterFrame(f *function, arguments []datum) {
	t.poll()
	callee := &frame{FuncSource: f.source, caller: t.frame, locals: map[types.Object]*cell{}, labels: map[types.Object]*join{}, recording: t.recording}
	for outer := t.frame; outer != nil; outer = outer.caller {
		if callee.depth++; outer.Body == callee.Body {
			if callee.depth += outer.depth; outer.exit.entry != t.condition && outer.recording == t.recording {
				t.recursionCount++
			}
			break
		}
	}
	if t.recursionCount > maxMaskedRecursions {
		abortf("the depth of a recursion depends on an input")
	} else if callee.depth > value.MaxDepth {
		panic(abortTrace{value.ErrTooDeep})
	}
	t.frame = callee
	maps.Copy(callee.locals, f.captured)
	for i, argument := range arguments {
		callee.locals[f.source.Signature.Params().At(i)] = t.newCell(argument)
	}
	for v := range f.source.Signature.Results().Variables() {
		result := t.newCell(t.newZero(callee.Apply(v.Type())))
		result.isFallibleResult = f.source.Signature.Results().Len() > 1
		callee.locals[v], callee.results, callee.resultTypes = result, append(callee.results, result), append(callee.resultTypes, callee.Apply(v.Type()))
	}
	callee.exit = t.openJoin()
}

func (t *tracer) newClosure(x *ast.FuncLit) *function {
	return &function{source: t.frame.DescribeLiteral(x), captured: maps.Clone(t.frame.locals)}
}

// newNamedFunc returns a declared func or method, or one of an imported package.
func (t *tracer) newNamedFunc(checked *rewrite.Checked, f *types.Func, typeArguments []types.Type) *function {
	source := t.sources[f]
	if source == nil {
		if source = checked.DescribeFunc(f, typeArguments); len(typeArguments) == 0 {
			t.sources[f] = source
		}
	}
	if source != nil {
		return &function{source: source}
	}
	return t.newLibraryFunc(f.Pkg().Path(), f.Pkg().Name()+"."+f.Name(), f.Signature(), checked, func() reflect.Value { return t.linkSymbol(checked, f) })
}

// bindMethod returns the named method of the value in c.
func (t *tracer) bindMethod(c *cell, of types.Type, checked *rewrite.Checked, name string) *function {
	member, indices, _ := types.LookupFieldOrMethod(of, true, checked.Package, name)
	method := member.(*types.Func)
	if !t.isCompiled(checked, pointee(of)) { // a compiled type does its own promotion
		c, of = t.followFields(c, of, checked, indices[:len(indices)-1])
	}
	if types.IsInterface(of) {
		content := t.assumePresent(t.peek(c))
		t.divertIf(boolean(is[null](content)))
		if box, ok := content.(boxed); ok {
			return t.bindMethod(t.newCell(box.content), box.t, box.checked, name)
		}
		abortf("it calls the method %s of a compiled value", name)
	}
	_, needsPointer := method.Signature().Recv().Type().Underlying().(*types.Pointer)
	if isPointer(of) && !needsPointer {
		c = t.dereference(t.peek(c))
	}
	receiver := t.load(c)
	if needsPointer && !isPointer(of) {
		receiver = t.takeAddress(c)
	}
	named := types.Unalias(pointee(of)).(*types.Named)
	if t.isCompiled(checked, named) {
		return t.newCompiledMethod(receiver, named, name)
	}
	f := t.newNamedFunc(checked, method, slices.Collect(named.TypeArgs().Types()))
	f.receiver = receiver
	return f
}

// newMethodExpression returns a method as a func whose first argument is the receiver.
func (t *tracer) newMethodExpression(of types.Type, name string) *function {
	checked := t.frame.Checked
	return &function{implementation: func(arguments []datum) []datum {
		return t.call(t.bindMethod(t.newCell(arguments[0]), of, checked, name), arguments[1:])
	}}
}

// importFunc returns a func that the interpreter has created, with read-only copies of the variables that it captures.
func (t *tracer) importFunc(record *machine.FuncRecord) *function {
	source := record.Source.(*rewrite.FuncSource)
	f := &function{source: source, captured: map[types.Object]*cell{}}
	for i, v := range source.Captured {
		f.captured[v] = newImportedCell(imported{record.Captures[i].Elem(), source.Apply(v.Type()), source.Checked, true})
	}
	if source.Receiver != nil {
		receiver := newImportedCell(imported{record.Captures[0].Elem(), source.Receiver, source.Checked, true})
		return t.bindMethod(receiver, source.Receiver, source.Checked, source.Method)
	}
	return f
}
