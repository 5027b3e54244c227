package rewrite

import (
	"go/ast"
	"go/types"
	"slices"
)

// bindings maps type parameters to the type arguments of the generic instance being rewritten.
type bindings map[*types.TypeParam]types.Type

// typeOf returns the type of an expression in the current instance.
func (r *rewriter) typeOf(x ast.Expr) types.Type { return r.bindings.apply(r.Info.TypeOf(x)) }

func (b bindings) apply(t types.Type) types.Type {
	if len(b) == 0 {
		return t
	}
	switch t := types.Unalias(t).(type) {
	case *types.TypeParam:
		return b[t]
	case *types.Pointer:
		return types.NewPointer(b.apply(t.Elem()))
	case *types.Slice:
		return types.NewSlice(b.apply(t.Elem()))
	case *types.Array:
		return types.NewArray(b.apply(t.Elem()), t.Len())
	case *types.Map:
		return types.NewMap(b.apply(t.Key()), b.apply(t.Elem()))
	case *types.Tuple:
		return b.applyToTuple(t)
	case *types.Signature:
		return types.NewSignatureType(nil, nil, nil, b.applyToTuple(t.Params()), b.applyToTuple(t.Results()), t.Variadic())
	case *types.Struct:
		var fields []*types.Var
		for f := range t.Fields() {
			fields = append(fields, types.NewField(f.Pos(), f.Pkg(), f.Name(), b.apply(f.Type()), f.Embedded()))
		}
		return types.NewStruct(fields, nil)
	case *types.Named:
		if t.TypeArgs().Len() == 0 {
			return t
		}
		instance, err := types.Instantiate(nil, t.Origin(), b.applyToList(t.TypeArgs()), false)
		if err != nil {
			panic(err)
		}
		return instance
	}
	return t
}

func (b bindings) applyToTuple(tuple *types.Tuple) *types.Tuple {
	var variables []*types.Var
	for v := range tuple.Variables() {
		variables = append(variables, types.NewParam(v.Pos(), v.Pkg(), v.Name(), b.apply(v.Type())))
	}
	return types.NewTuple(variables...)
}

func (b bindings) applyToList(list *types.TypeList) []types.Type {
	applied := slices.Collect(list.Types())
	for i, t := range applied {
		applied[i] = b.apply(t)
	}
	return applied
}

// bindTypeParameters pairs the type parameters of f, or of its receiver, with arguments.
func bindTypeParameters(f *types.Func, arguments []types.Type) bindings {
	parameters := f.Signature().TypeParams()
	if parameters.Len() == 0 {
		parameters = f.Signature().RecvTypeParams()
	}
	b := bindings{}
	for i, argument := range arguments {
		b[parameters.At(i)] = argument
	}
	return b
}
