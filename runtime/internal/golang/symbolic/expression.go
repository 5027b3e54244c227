package symbolic

import (
	"go/ast"
	"go/token"
	"go/types"
	"reflect"

	"github.com/wellposed/wellposed/runtime/internal/golang/rewrite"
	"github.com/wellposed/wellposed/stdlib/tape"
)

// operand is a value with its static type.
type operand struct {
	value datum
	t     types.Type
}

func (t *tracer) evaluateOperand(x ast.Expr) operand {
	return operand{t.evaluate(x), t.frame.TypeOf(x)}
}

// evaluateAs evaluates x for an assignment to a variable of the given type.
func (t *tracer) evaluateAs(x ast.Expr, to types.Type) datum {
	return t.convert(t.evaluate(x), t.frame.TypeOf(x), to)
}

// evaluateOperands evaluates a list of expressions, each of which may have any number of values.
func (t *tracer) evaluateOperands(list []ast.Expr) (operands []operand) {
	for _, x := range list {
		tuple, ok := t.frame.TypeOf(x).(*types.Tuple)
		if !ok {
			operands = append(operands, t.evaluateOperand(x))
			continue
		}
		var values []datum
		switch x := ast.Unparen(x).(type) {
		case *ast.CallExpr:
			values = t.prepareCall(x)()
		case *ast.IndexExpr:
			values = t.lookupKey(t.evaluate(x.X), x)
		case *ast.TypeAssertExpr:
			values = t.assertType(t.evaluate(x.X), tuple.At(0).Type())
		}
		for i, v := range values {
			operands = append(operands, operand{v, tuple.At(i).Type()})
		}
	}
	return operands
}

func (t *tracer) evaluate(x ast.Expr) datum {
	if known, ok := t.constants[x]; ok {
		return known
	} else if typed := t.frame.Info.Types[x]; typed.Value != nil {
		of := types.Default(t.frame.Apply(typed.Type))
		v := t.importValue(imported{rewrite.RoundConstant(typed.Value, t.erase(t.frame.Checked, of)), of, t.frame.Checked, true})
		if _, isBasic := typed.Type.(*types.Basic); isBasic { // the same in every generic instance
			t.constants[x] = v
		}
		return v
	}
	if name, isName := x.(*ast.Ident); isName {
		if c := t.frame.locals[t.frame.Info.Uses[name]]; c != nil {
			return t.load(c)
		}
	}
	switch object, typeArguments := t.frame.ResolveName(x); object := object.(type) {
	case *types.Nil:
		return null{}
	case *types.Func:
		return t.newNamedFunc(t.frame.Checked, object, typeArguments)
	case *types.Var:
		return t.load(t.locateVariable(object))
	}
	switch x := x.(type) {
	case *ast.ParenExpr:
		return t.evaluate(x.X)
	case *ast.FuncLit:
		return t.newClosure(x)
	case *ast.CompositeLit:
		return t.evaluateComposite(x, t.frame.TypeOf(x))
	case *ast.CallExpr:
		return t.prepareCall(x)()[0]
	case *ast.UnaryExpr:
		return t.evaluateUnary(x)
	case *ast.BinaryExpr:
		return t.evaluateBinary(x)
	case *ast.SliceExpr:
		return t.evaluateSlice(x)
	case *ast.TypeAssertExpr:
		results := t.assertType(t.evaluate(x.X), t.frame.TypeOf(x))
		t.divertIf(t.negate(results[1]))
		return results[0]
	case *ast.SelectorExpr:
		if selection := t.frame.Info.Selections[x]; selection.Kind() == types.MethodVal {
			return t.bindMethod(t.locate(x.X), t.frame.TypeOf(x.X), t.frame.Checked, x.Sel.Name)
		} else if selection.Kind() == types.MethodExpr {
			return t.newMethodExpression(t.frame.TypeOf(x.X), x.Sel.Name)
		}
	}
	return t.load(t.locate(x))
}

// locate returns the cell that x denotes, or a temporary one if x is not addressable.
func (t *tracer) locate(x ast.Expr) *cell {
	x = ast.Unparen(x)
	object, _ := t.frame.ResolveName(x)
	if variable, ok := object.(*types.Var); ok {
		return t.locateVariable(variable)
	}
	switch x := x.(type) {
	case *ast.StarExpr:
		return t.dereference(t.evaluate(x.X))
	case *ast.SelectorExpr:
		if selection := t.frame.Info.Selections[x]; selection != nil && selection.Kind() == types.FieldVal {
			field, _ := t.followFields(t.locate(x.X), t.frame.TypeOf(x.X), t.frame.Checked, selection.Index())
			return field
		}
	case *ast.IndexExpr:
		if object != nil {
			break
		}
		switch of := t.frame.TypeOf(x.X); of.Underlying().(type) {
		case *types.Map:
			return t.newCell(t.lookupKey(t.evaluate(x.X), x)[0])
		case *types.Basic:
			s, i := require[text](t.evaluate(x.X), "indexes"), require[integer](t.evaluate(x.Index), "indexes a string with")
			t.divertIf(boolean(i < 0 || int(i) >= len(s)))
			return t.newCell(integer(s[i]))
		default:
			return t.getElement(t.locateElements(x.X, of), t.evaluate(x.Index))
		}
	}
	return t.newCell(t.evaluate(x))
}

// locateElements returns the cells of x, which is a slice, an array or a pointer to an array.
func (t *tracer) locateElements(x ast.Expr, of types.Type) []*cell {
	array, isArray := pointee(of).Underlying().(*types.Array)
	switch {
	case !isArray:
		return t.listElements(t.evaluate(x))
	case isPointer(of):
		return t.listFields(t.dereference(t.evaluate(x)), int(array.Len()))
	}
	return t.listFields(t.locate(x), int(array.Len()))
}

// locateVariable returns the cell of a local variable, or a read-only copy of a variable of the script or of a package.
func (t *tracer) locateVariable(v *types.Var) *cell {
	if c := t.frame.locals[v]; c != nil {
		return c
	}
	if checked := t.frame.Checked; t.variables[v] == nil {
		var storage reflect.Value
		if key, ok := checked.Cells[v]; ok {
			storage = t.Machine.Script.CellPointer(key, t.erase(checked, v.Type())).Elem()
		} else {
			storage = t.linkSymbol(checked, v)
		}
		t.variables[v] = newImportedCell(imported{storage, v.Type(), checked, true})
	}
	return t.variables[v]
}

// followFields selects the fields with the given indices in turn, through any pointers.
func (t *tracer) followFields(c *cell, of types.Type, checked *rewrite.Checked, indices []int) (*cell, types.Type) {
	for _, i := range indices {
		if isPointer(of) {
			c, of = t.dereference(t.peek(c)), pointee(of)
		}
		field := of.Underlying().(*types.Struct).Field(i)
		if t.isCompiled(checked, of) {
			owner := reflect.Indirect(require[*native](t.peek(c), "selects from").value)
			c = newImportedCell(imported{owner.FieldByName(field.Name()), field.Type(), checked, true})
		} else {
			c = t.getField(c, i)
		}
		of = field.Type()
	}
	return c, of
}

func (t *tracer) evaluateUnary(x *ast.UnaryExpr) datum {
	if x.Op == token.AND {
		return t.takeAddress(t.locate(x.X))
	}
	v, of := t.evaluate(x.X), t.frame.TypeOf(x)
	switch {
	case x.Op == token.ADD:
		return v
	case x.Op == token.NOT:
		return t.negate(v)
	case x.Op == token.XOR:
		return t.applyBinary(token.SUB, wrapInteger(-1, toBasic(of)), v, of)
	case toBasic(of).Info()&types.IsInteger != 0:
		return t.applyBinary(token.SUB, integer(0), v, of)
	case is[complexNumber](v):
		return -v.(complexNumber)
	case is[float](v):
		return -v.(float)
	}
	return t.compute(tape.Neg, v)
}

func (t *tracer) takeAddress(c *cell) datum {
	if compiled, ok := c.content.(*native); ok && compiled.value.Kind() == reflect.Struct && compiled.value.CanAddr() {
		return &native{compiled.value.Addr()}
	}
	return pointer{c}
}

func (t *tracer) evaluateBinary(x *ast.BinaryExpr) datum {
	if x.Op == token.LAND || x.Op == token.LOR {
		left := t.evaluate(x.X)
		needsRight := left
		if x.Op == token.LOR {
			needsRight = t.negate(left)
		}
		result := t.newCell(boolean(x.Op == token.LOR))
		t.branch(needsRight, func() { t.store(result, t.evaluate(x.Y)) }, nil)
		t.requireLivePath()
		return result.content
	}
	var a, b operand
	if _, isName := x.X.(*ast.Ident); isName { // like the interpreter, read a variable after the calls to its right
		b, a = t.evaluateOperand(x.Y), t.evaluateOperand(x.X)
	} else {
		a, b = t.evaluateOperand(x.X), t.evaluateOperand(x.Y)
	}
	if x.Op.Precedence() == token.EQL.Precedence() {
		return t.compareOperands(x.Op, a, b)
	}
	return t.applyBinary(x.Op, a.value, b.value, t.frame.TypeOf(x))
}

func (t *tracer) compareOperands(op token.Token, a, b operand) datum {
	if types.IsInterface(b.t) {
		a = operand{t.convert(a.value, a.t, b.t), b.t}
	} else if types.IsInterface(a.t) {
		b.value = t.convert(b.value, b.t, a.t)
	}
	return t.compareTyped(op, a.value, b.value, a.t)
}

func (t *tracer) evaluateSlice(x *ast.SliceExpr) datum {
	evaluateBounds := func(length, capacity int) (low, high, limit int) {
		bounds := [3]int{0, length, capacity}
		for i, bound := range [...]ast.Expr{x.Low, x.High, x.Max} {
			if bound != nil {
				bounds[i] = int(require[integer](t.evaluate(bound), "slices at"))
			}
		}
		t.divertIf(boolean(bounds[0] < 0 || bounds[0] > bounds[1] || bounds[1] > bounds[2] || bounds[2] > capacity))
		return bounds[0], bounds[1], bounds[2]
	}
	of := t.frame.TypeOf(x.X)
	if toBasic(of) != nil {
		s := require[text](t.evaluate(x.X), "slices")
		low, high, _ := evaluateBounds(len(s), len(s))
		return s[low:high]
	}
	cells := t.locateElements(x.X, of)
	low, high, limit := evaluateBounds(len(cells), cap(cells))
	if cells == nil {
		return null{}
	}
	return slice(cells[low:high:limit])
}

func (t *tracer) evaluateComposite(x *ast.CompositeLit, of types.Type) datum {
	splitElement := func(element ast.Expr) (key, content ast.Expr) {
		if pair, ok := element.(*ast.KeyValueExpr); ok {
			return pair.Key, pair.Value
		}
		return nil, element
	}
	switch underlying := of.Underlying().(type) {
	case *types.Pointer: // &T is elided
		return pointer{t.newCell(t.evaluateComposite(x, underlying.Elem()))}
	case *types.Map:
		m := t.newMapping()
		for _, element := range x.Elts {
			key, content := splitElement(element)
			t.storeEntry(m, t.evaluateAs(key, underlying.Key()), t.evaluateAs(content, underlying.Elem()))
		}
		return m
	case *types.Struct:
		fields := t.newZero(of).(aggregate)
		for i, element := range x.Elts {
			key, content := splitElement(element)
			if key != nil {
				_, indices, _ := types.LookupFieldOrMethod(underlying, false, t.frame.Info.Uses[key.(*ast.Ident)].Pkg(), key.(*ast.Ident).Name)
				i = indices[0]
			}
			t.store(fields[i], t.evaluateAs(content, underlying.Field(i).Type()))
		}
		return fields
	}
	elementType := of.Underlying().(interface{ Elem() types.Type }).Elem()
	values, next, length := map[int]datum{}, 0, 0
	for _, element := range x.Elts {
		key, content := splitElement(element)
		if key != nil {
			next = int(t.evaluateAs(key, types.Typ[types.Int]).(integer))
		}
		values[next], length = t.evaluateAs(content, elementType), max(length, next+1)
		next++
	}
	array, isArray := of.Underlying().(*types.Array)
	if isArray {
		length = int(array.Len())
	}
	cells := t.newCells(length, func(i int) datum {
		if v, ok := values[i]; ok {
			return v
		}
		return t.newZero(elementType)
	})
	if isArray {
		return aggregate(cells)
	}
	return slice(cells)
}

// assertType returns the value and the success flag of subject.(to).
func (t *tracer) assertType(subject datum, to types.Type) []datum {
	target, isInterface := to.Underlying().(*types.Interface)
	switch subject := subject.(type) {
	case null:
		return []datum{t.newZero(to), boolean(false)}
	case boxed:
		if subject.checked != t.frame.Checked && toBasic(subject.t) != subject.t {
			break // its type is not comparable with this program's
		} else if isInterface && types.Implements(subject.t, target) {
			return []datum{subject, boolean(true)}
		} else if types.Identical(subject.t, to) {
			return []datum{t.copyValue(subject.content), boolean(true)}
		}
		return []datum{t.newZero(to), boolean(false)}
	case *native:
		if isInterface && target.Empty() {
			return []datum{subject, boolean(true)}
		} else if isInterface {
			break
		} else if checked := t.frame.Checked; t.isLossy(checked, to) || subject.value.Type() != t.erase(checked, to) {
			return []datum{t.newZero(to), boolean(false)}
		}
		return []datum{t.importValue(imported{subject.value, to, t.frame.Checked, true}), boolean(true)}
	}
	rejectValue(subject, "asserts the type of")
	return nil
}
