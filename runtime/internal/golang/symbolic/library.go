package symbolic

import (
	"cmp"
	"go/ast"
	"go/token"
	"go/types"
	"math/bits"
	"reflect"
	"slices"
	"strings"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/runtime/internal/golang/machine"
	"github.com/wellposed/wellposed/runtime/internal/golang/rewrite"
	"github.com/wellposed/wellposed/stdlib/tape"
	"github.com/wellposed/wellposed/stdlib/value"
)

// newLibraryFunc returns a func of an imported package. name includes the package's.
func (t *tracer) newLibraryFunc(path, name string, signature *types.Signature, checked *rewrite.Checked, link func() reflect.Value) *function {
	return &function{implementation: func(arguments []datum) []datum {
		switch name {
		case "errors.New", "fmt.Errorf":
			return []datum{&opaqueError{}}
		case "fmt.Sprint", "fmt.Sprintf", "fmt.Sprintln": // harmless in the message of an error or a panic
			return []datum{unknown("it calls " + name)}
		case "sort.Float64s":
			t.sortFloats(t.listElements(arguments[0]))
			return nil
		case "sort.SearchFloat64s":
			cells := t.listElements(arguments[0])
			return []datum{t.search(len(cells), func(i datum) datum { return t.compare(token.GEQ, t.load(t.selectElement(cells, i)), arguments[1]) })}
		case "sort.Search":
			predicate := require[*function](arguments[1], "calls")
			return []datum{t.search(int(require[integer](arguments[0], "searches")), func(i datum) datum { return t.call(predicate, []datum{i})[0] })}
		}
		if path == "math" && slices.ContainsFunc(arguments, is[symbol]) {
			if results := t.callMath(strings.TrimPrefix(name, "math."), arguments); results != nil {
				return results
			}
			abortf("it calls %s", name)
		}
		if !slices.Contains([]string{"math", "math/bits", "math/cmplx", "strings"}, path) { // these have no side effects
			abortf("it calls %s", name)
		}
		return t.callCompiled(link(), signature, checked, arguments)
	}}
}

// sortFloats sorts numbers, or else records Batcher's merge exchange network (Knuth, algorithm 5.2.2M).
func (t *tracer) sortFloats(cells []*cell) {
	values := t.loadElements(slice(cells))
	if !slices.ContainsFunc(values, func(v datum) bool { return !is[float](v) }) {
		slices.SortFunc(values, func(a, b datum) int { return cmp.Compare(a.(float), b.(float)) })
	} else {
		for _, v := range values { // min and max would spread a NaN
			t.divertIf(t.compare(token.NEQ, v, v))
		}
		top := 1 << bits.Len(uint(len(values)-1)) / 2
		for p := top; p > 0; p /= 2 {
			for q, r, distance := top, 0, p; q >= p; q, r, distance = q/2, p, q-p {
				for i := range len(values) - distance {
					if a, b := values[i], values[i+distance]; i&p == r {
						values[i], values[i+distance] = t.compute(tape.Min, a, b), t.compute(tape.Max, a, b)
					}
				}
			}
		}
	}
	for i, c := range cells {
		t.store(c, values[i])
	}
}

// search is the binary search of package sort: it returns the first index below count at which isPast is true, or count.
func (t *tracer) search(count int, isPast func(index datum) datum) datum {
	low, high := t.newCell(integer(0)), t.newCell(integer(count))
	toInteger := func(x datum) datum { return t.fromNode(t.toNode(x), integerKind) }
	for ; count > 0; count /= 2 {
		t.branch(t.compare(token.LSS, low.content, high.content), func() {
			middle := toInteger(t.compute(tape.Floor, t.compute(tape.Mul, t.compute(tape.Add, low.content, high.content), float(0.5))))
			t.branch(isPast(middle), func() { t.store(high, middle) }, func() { t.store(low, toInteger(t.compute(tape.Add, middle, float(1)))) })
		}, nil)
		t.requireLivePath()
	}
	return low.content
}

func (t *tracer) callCompiled(f reflect.Value, signature *types.Signature, checked *rewrite.Checked, arguments []datum) []datum {
	f = machine.WrapVariadic(f)
	in := make([]reflect.Value, len(arguments))
	for i, argument := range arguments {
		in[i] = t.exportValue(argument, f.Type().In(i))
	}
	var results []datum
	for i, v := range f.Call(in) {
		results = append(results, t.importValue(imported{v, signature.Results().At(i).Type(), checked, false}))
	}
	return results
}

// newCompiledMethod returns a method of a compiled type. Only the accessors of gonum's matrices can be traced.
func (t *tracer) newCompiledMethod(receiver datum, named *types.Named, name string) *function {
	return &function{implementation: func(arguments []datum) []datum {
		if named.Obj().Pkg().Path() != "gonum.org/v1/gonum/mat" || !slices.Contains([]string{"At", "AtVec", "Dims", "Len"}, name) {
			abortf("it calls %s.%s", types.TypeString(named, (*types.Package).Name), name)
		}
		var rowCount, columnCount int
		var getEntry func(i, j int) datum
		if m, ok := receiver.(*matrix); ok {
			rowCount, columnCount, getEntry = m.Rows, m.Cols, func(i, j int) datum { return t.fromNode(m.Nodes[i*m.Cols+j], floatKind) }
		} else {
			m := require[*native](receiver, "calls a method of").value.Interface().(mat.Matrix)
			rowCount, columnCount = m.Dims()
			getEntry = func(i, j int) datum { return float(m.At(i, j)) }
		}
		switch name {
		case "Dims":
			return []datum{integer(rowCount), integer(columnCount)}
		case "Len":
			return []datum{integer(rowCount * columnCount)}
		case "AtVec":
			arguments = []datum{arguments[0], integer(0)}
		}
		return []datum{t.selectEntry(rowCount, arguments[0], func(i int) datum {
			return t.selectEntry(columnCount, arguments[1], func(j int) datum { return getEntry(i, j) })
		})}
	}}
}

// selectEntry returns getEntry(index), and diverts the points where index is not below count.
func (t *tracer) selectEntry(count int, index datum, getEntry func(int) datum) datum {
	if i, ok := index.(integer); ok {
		t.divertIf(boolean(i < 0 || int(i) >= count))
		return getEntry(int(i))
	}
	return t.load(t.getElement(t.newCells(count, getEntry), index))
}

// prepareScriptCall is prepareCall for a builtin or a model of the scripting language.
func (t *tracer) prepareScriptCall(name string, x *ast.CallExpr) func() []datum {
	var arguments []any
	for _, argument := range x.Args {
		object, _ := t.frame.ResolveName(argument)
		if f, ok := object.(*types.Func); ok && f.Pkg() == t.frame.Package && f.Signature().TypeParams() == nil {
			arguments = append(arguments, machine.FuncName(f.Name()))
		} else if x.Ellipsis.IsValid() {
			for _, v := range t.loadElements(t.evaluate(argument)) {
				arguments = append(arguments, t.exportArgument(v))
			}
		} else {
			for _, o := range t.evaluateOperands([]ast.Expr{argument}) {
				arguments = append(arguments, t.exportArgument(t.convert(o.value, o.t, types.Universe.Lookup("any").Type())))
			}
		}
	}
	checked, results := t.frame.Checked, t.frame.TypeOf(x.Fun).(*types.Signature).Results()
	return func() []datum {
		if results.Len() == 0 {
			abortf("it calls %s", name)
		}
		if t.condition != nil || t.recording != nil || t.MayDivert { // the tape also makes the call at points that do not reach it
			defer t.Trace.EnterBranch(func() tape.Node { return t.and(t.not(t.Diverted), t.recordCondition(t.condition, nil)) })()
		}
		of := results.At(0).Type()
		result, err := t.Machine.Script.CallScript(name, arguments, t.erase(checked, of))
		if err != nil {
			panic(abortTrace{err})
		}
		if array, isSymbolic := reflect.TypeAssert[value.Array](result); isSymbolic {
			return []datum{t.importSymbols(array, of)}
		}
		return []datum{t.importValue(imported{result, of, checked, false})}
	}
}

// exportArgument converts an interface value to an argument of Script.CallScript.
func (t *tracer) exportArgument(v datum) any {
	if box, ok := v.(boxed); ok {
		if array, isSymbolic := t.exportSymbols(box.content); isSymbolic {
			return array.Value()
		} else if m, ok := box.content.(*mapping); ok && t.erase(box.checked, box.t) == reflect.TypeFor[value.Named]() {
			named := value.Named{}
			for _, key := range t.listKeys(m) {
				named[string(key.(text))] = t.exportArgument(t.findEntry(m, key))
			}
			return named
		}
	}
	return t.exportValue(v, reflect.TypeFor[any]()).Interface()
}

// exportSymbols returns a scalar, a vector or a matrix as an array of nodes, and reports whether it holds a symbol.
func (t *tracer) exportSymbols(v datum) (array value.Array, isSymbolic bool) {
	if m, ok := v.(*matrix); ok {
		return m.Array, true
	}
	array, scalars := value.Array{Size: value.Size{Rows: 1, Cols: 1}, Trace: t.Trace}, []datum{v}
	isSequence := func(v datum) bool { return is[slice](v) || is[aggregate](v) }
	if v = t.assumePresent(v); isSequence(v) {
		scalars = t.loadElements(v)
		array.Size = value.VectorOf(len(scalars))
	}
	if len(scalars) > 0 && isSequence(scalars[0]) {
		rows := mapValues(scalars, t.loadElements)
		if slices.ContainsFunc(rows, func(row []datum) bool { return len(row) != len(rows[0]) }) {
			return array, false
		}
		array.Size, scalars = value.Size{Rank: 2, Rows: len(rows), Cols: len(rows[0])}, slices.Concat(rows...)
	}
	if !slices.ContainsFunc(scalars, is[symbol]) {
		return array, false
	}
	array.Nodes, array.IsBoolean = mapValues(scalars, t.toNode), getKind(scalars[0]) == booleanKind
	return array, true
}

// importSymbols converts the symbolic result of a script call to the given type.
func (t *tracer) importSymbols(array value.Array, to types.Type) datum {
	kind, elementType := floatKind, types.Typ[types.Float64]
	if array.IsBoolean {
		kind, elementType = booleanKind, types.Typ[types.Bool]
	}
	var v datum
	var of types.Type
	switch _, isSlice := to.Underlying().(*types.Slice); {
	case array.Rank == 2 && isPointer(to):
		return &matrix{array}
	case array.Rank == 2:
		v, of = &matrix{array}, t.convertType(reflect.TypeFor[*mat.Dense]())
	case array.Rank == 0 || len(array.Nodes) == 1 && !isSlice && !types.IsInterface(to):
		v, of = t.fromNode(array.Nodes[0], kind), elementType
	default:
		v, of = slice(t.newCells(len(array.Nodes), func(i int) datum { return t.fromNode(array.Nodes[i], kind) })), types.NewSlice(elementType)
	}
	if !types.AssignableTo(of, to) {
		abortf("a builtin or a model returns a %s where a %s is expected", of, to)
	}
	return t.convert(v, of, to)
}
