package rewrite

import (
	"go/ast"
	"go/token"
	"go/types"
	"reflect"
	"strconv"
	"unicode/utf8"

	"github.com/wellposed/wellposed/runtime/internal/golang/machine"
)

func (r *rewriter) lowerRange(s *ast.RangeStmt, branches *branchTargets) {
	t := r.typeOf(s.X)
	assignVariables := func(values ...operand) {
		var targets []ast.Expr
		for _, x := range []ast.Expr{s.Key, s.Value} {
			if x != nil {
				targets = append(targets, x)
			}
		}
		r.emitAssignment(targets, s.Tok == token.DEFINE, func() []operand { return values[:len(targets)] })
	}
	if _, ok := t.Underlying().(*types.Signature); ok {
		r.lowerRangeOverFunc(s, assignVariables)
		return
	}
	collection := r.lowerOperand(s.X)
	if array, ok := pointee(t).Underlying().(*types.Array); ok {
		if s.Value != nil {
			collection = r.copyToTemporary(collection) // range iterates over a copy of an array
		}
		r.emitCountedLoop(branches, operand{strconv.FormatInt(array.Len(), 10), intType}, s.Body, func(i string) {
			assignVariables(operand{i, intType}, operand{dereference(collection).text + "[" + i + "]", array.Elem()})
		})
		return
	}
	collection = r.copyToTemporary(collection)
	switch underlying := t.Underlying().(type) {
	case *types.Slice:
		r.emitCountedLoop(branches, r.copyToTemporary(operand{"len(" + collection.text + ")", intType}), s.Body, func(i string) {
			assignVariables(operand{i, intType}, operand{collection.text + "[" + i + "]", underlying.Elem()})
		})
	case *types.Map:
		keys := r.emitHelperValue(types.NewSlice(underlying.Key()), sortMapKeys, collection)
		r.emitCountedLoop(branches, operand{"len(" + keys + ")", intType}, s.Body, func(i string) {
			key := r.copyToTemporary(operand{keys + "[" + i + "]", underlying.Key()})
			found := r.emitMapLookup(collection, key)
			r.emitJumpIf(found[1], false, branches.continueLabel)
			assignVariables(key, operand{found[0], underlying.Elem()})
		})
	case *types.Basic:
		if underlying.Info()&types.IsString == 0 {
			r.emitCountedLoop(branches, collection, s.Body, func(i string) { assignVariables(operand{i, collection.t}) })
			return
		}
		offset, runeType := r.emitVariable(intType, ""), types.Typ[types.Rune]
		var decoded []string
		r.emitLoop(branches, func() {
			r.emitJumpIf(offset+" < len("+collection.text+")", false, branches.breakLabel)
			decoded = r.emitHelperCall([]types.Type{runeType, intType}, []operand{collection, {offset, intType}}, decodeRune)
			assignVariables(operand{offset, intType}, operand{decoded[0], runeType})
		}, s.Body, func() { r.emitf("%s = %s + %s", offset, offset, decoded[1]) })
	}
}

func decodeRune(_ *machine.Machine, in []reflect.Value) []reflect.Value {
	char, size := utf8.DecodeRuneInString(in[0].String()[in[1].Int():])
	return []reflect.Value{reflect.ValueOf(char), reflect.ValueOf(size)}
}
