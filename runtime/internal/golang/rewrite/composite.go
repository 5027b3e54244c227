package rewrite

import (
	"go/ast"
	"go/constant"
	"go/types"
	"reflect"
	"strconv"

	"github.com/wellposed/wellposed/runtime/internal/golang/machine"
)

// lowerComposite builds a literal element by element in a new variable. yaegi would reuse the previous iteration's storage.
func (r *rewriter) lowerComposite(x *ast.CompositeLit) string {
	t := r.typeOf(x)
	if _, elided := t.Underlying().(*types.Pointer); elided {
		return r.emitVariable(t, "&"+r.buildComposite(x, pointee(t)))
	}
	if construct := r.foldLiteral(x, t); construct != nil {
		return r.emitHelperValue(t, func(*machine.Machine, []reflect.Value) reflect.Value { return construct() })
	}
	return r.buildComposite(x, t)
}

func (r *rewriter) buildComposite(x *ast.CompositeLit, t types.Type) string {
	keys, values := make([]ast.Expr, len(x.Elts)), make([]operand, len(x.Elts))
	mapKeys := make([]operand, len(x.Elts))
	for i, element := range x.Elts {
		if pair, ok := element.(*ast.KeyValueExpr); ok {
			if keys[i], element = pair.Key, pair.Value; isMap(t) {
				mapKeys[i] = r.lowerOperand(pair.Key)
			}
		}
		values[i] = r.lowerOperand(element)
	}
	switch underlying := t.Underlying().(type) {
	case *types.Struct:
		result := operand{r.emitVariable(t, ""), t}
		for i, v := range values {
			if keys[i] != nil {
				_, path, _ := types.LookupFieldOrMethod(underlying, false, r.Package, keys[i].(*ast.Ident).Name)
				i = path[0]
			}
			if underlying.Field(i).Name() != "_" {
				text := r.emitConversion(v, underlying.Field(i).Type())
				r.emitf("%s = %s", r.selectField(result, i).text, text)
			}
		}
		return result.text
	case *types.Map:
		result := operand{r.makeMap(t), t}
		for i, v := range values {
			r.emitMapStore(result, r.convertMapKey(result, mapKeys[i]), r.emitConversion(v, underlying.Elem()))
		}
		return result.text
	}
	positions, next, length := make([]int, len(values)), 0, 0
	for i, key := range keys {
		if key != nil {
			position, _ := constant.Int64Val(constant.ToInt(r.Info.Types[key].Value))
			next = int(position)
		}
		positions[i], next, length = next, next+1, max(length, next+1)
	}
	var result string
	if _, array := t.Underlying().(*types.Array); array {
		result = r.emitVariable(t, "")
	} else {
		size := operand{strconv.Itoa(length), intType}
		result = r.makeSlice(t, size, size)
	}
	for i, v := range values {
		r.emitf("%s[%d] = %s", result, positions[i], r.emitConversion(v, elementType(t)))
	}
	return result
}

// foldLiteral returns a constructor for a constant, or for nested slices and arrays of constants, and otherwise nil.
// A large data literal then costs yaegi no compilation time.
func (r *rewriter) foldLiteral(x ast.Expr, t types.Type) func() reflect.Value {
	if exact := r.Info.Types[x].Value; exact != nil && !types.IsInterface(t) {
		value := RoundConstant(exact, r.Erase(t))
		return func() reflect.Value { return value }
	}
	literal, ok := x.(*ast.CompositeLit)
	if !ok || !types.Identical(r.typeOf(x), t) {
		return nil
	}
	erased := r.Erase(t)
	if erased.Kind() != reflect.Slice && erased.Kind() != reflect.Array {
		return nil
	}
	elements := make([]func() reflect.Value, len(literal.Elts))
	for i, element := range literal.Elts {
		if elements[i] = r.foldLiteral(element, elementType(t)); elements[i] == nil {
			return nil
		}
	}
	return func() reflect.Value {
		list := reflect.New(erased).Elem()
		if erased.Kind() == reflect.Slice {
			list.Set(reflect.MakeSlice(erased, len(elements), len(elements)))
		}
		for i, element := range elements {
			list.Index(i).Set(element())
		}
		return list
	}
}
