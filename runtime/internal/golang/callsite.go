package golang

import (
	"context"
	"go/ast"
	"go/constant"
	"go/token"
	"go/types"
	"reflect"
	"slices"
	"strconv"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/runtime/internal/golang/library"
	"github.com/wellposed/wellposed/runtime/internal/golang/rewrite"
	"github.com/wellposed/wellposed/stdlib"
	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/value"
)

// callSite is one call of a builtin or a model. The result type can depend on the argument types, as in sqrt(2) and
// sqrt(v), so each call site has its own stub func.
type callSite struct {
	name   string
	callee any
	call   *ast.CallExpr
	result reflect.Type
	fixed  bool // the result type does not depend on the arguments
}

// scriptModel is a model written in the scripting language.
type scriptModel interface {
	ResultRank(env *value.Env, vectors []bool) int
	Reads(name string) bool
}

func (c *checker) addCallSite(name *ast.Ident, call *ast.CallExpr, outer ast.Node) {
	s := &callSite{name: name.Name, call: call, result: reflect.TypeFor[float64]()}
	v, builtin := c.unit.variables[name.Name], stdlib.Lookup(name.Name)
	switch {
	case v != nil && v.isScriptCallable():
		s.callee = v.scriptValue
	case v != nil && (v.isCallable() || v.erased.Kind() == reflect.Func), builtin == nil,
		types.Universe.Lookup(name.Name) != nil && name.Name != "print",
		slices.ContainsFunc(c.unit.parts, func(p part) bool { return p.kind == typeKind && p.name == name.Name }):
		return
	default:
		s.callee = builtin
	}
	if b, ok := s.callee.(*value.Builtin); ok && (b.Returns != reflect.TypeFor[any]() && b.Returns != reflect.TypeFor[value.Array]()) {
		s.result, s.fixed = b.Returns, true
	}
	switch outer.(type) {
	case *ast.TypeAssertExpr, *ast.ExprStmt:
		if s.result != reflect.TypeFor[value.Nothing]() {
			s.result, s.fixed = reflect.TypeFor[any](), true
		}
	}
	name.Name += rewrite.NameMarker + strconv.Itoa(len(c.sites))
	c.sites = append(c.sites, s)
}

func (s *callSite) buildSignature(l *library.Library) *types.Signature {
	arguments := types.NewTuple(types.NewParam(token.NoPos, nil, "", l.ConvertType(reflect.TypeFor[[]any]())))
	var results *types.Tuple
	if s.result != reflect.TypeFor[value.Nothing]() {
		results = types.NewTuple(types.NewParam(token.NoPos, nil, "", l.ConvertType(s.result)))
	}
	return types.NewSignatureType(nil, nil, nil, arguments, results, true)
}

// inferResultTypes updates each call site's result type from the latest pass, and reports whether any changed.
func (c *checker) inferResultTypes(env *value.Env) (changed bool) {
	for _, s := range c.sites {
		unknown := func(x ast.Expr) bool { return c.Info.TypeOf(x) == nil || c.Info.TypeOf(x) == types.Typ[types.Invalid] }
		if s.fixed || slices.ContainsFunc(s.call.Args, unknown) {
			continue
		}
		result := c.inferResultType(env, s)
		changed, s.result = changed || result != s.result, result
	}
	return changed
}

// probeKey is the context key that marks a model whose result type is being inferred, to detect recursion through Go.
type probeKey struct{ model scriptModel }

func (c *checker) inferResultType(env *value.Env, s *callSite) reflect.Type {
	var rank int
	switch callee := s.callee.(type) {
	case *value.Builtin:
		return c.probeBuiltin(env, callee, s.call)
	case model.Model:
		rank = min(len(callee.Signature().Outputs)-1, 1)
	case scriptModel:
		inner, vectors := *env, make([]bool, len(s.call.Args))
		if env.Context.Value(probeKey{callee}) != nil {
			inner.Depth = value.MaxDepth // infer from the model's source alone
		}
		inner.Context = context.WithValue(env.Context, probeKey{callee}, true)
		for i, x := range s.call.Args {
			_, vectors[i] = c.Info.TypeOf(x).Underlying().(*types.Slice)
		}
		rank = callee.ResultRank(&inner, vectors)
	default:
		return reflect.TypeFor[any]()
	}
	return []reflect.Type{reflect.TypeFor[float64](), reflect.TypeFor[[]float64](), reflect.TypeFor[*mat.Dense]()}[rank]
}

// probeBuiltin infers a builtin's result type by calling it on small sample values of the argument types, so that no table
// of result types has to be maintained.
func (c *checker) probeBuiltin(env *value.Env, b *value.Builtin, call *ast.CallExpr) reflect.Type {
	inner := *env
	inner.InModel = true // rejects a builtin with side effects
	for _, number := range []float64{2, 0.5} {
		var args value.Args
		for _, x := range call.Args {
			if t := c.Info.TypeOf(x); c.Library.CompiledType(t) != reflect.TypeFor[value.Named]() {
				args.Values = append(args.Values, c.newSampleValue(t, c.Info.Types[x].Value, number))
			}
		}
		if call.Ellipsis.IsValid() || slices.ContainsFunc(args.Values, func(v any) bool { return v == nil }) {
			break
		}
		if result, err := b.Call(&inner, args); err == nil && result != nil {
			return reflect.TypeOf(result)
		}
	}
	return reflect.TypeFor[any]()
}

// newSampleValue returns a script value of Go type t, or nil.
func (c *checker) newSampleValue(t types.Type, exact constant.Value, number float64) any {
	matrix := mat.NewDense(2, 2, []float64{2, 1, 1, 2})
	switch t := t.Underlying().(type) {
	case *types.Basic:
		switch {
		case t.Info()&types.IsNumeric != 0:
			return number
		case t.Info()&types.IsBoolean != 0:
			return true
		case exact != nil:
			return constant.StringVal(exact)
		}
		return "text"
	case *types.Pointer:
		switch c.Library.CompiledType(types.Unalias(t.Elem())) {
		case reflect.TypeFor[mat.Dense](), reflect.TypeFor[mat.SymDense]():
			return matrix
		case reflect.TypeFor[mat.VecDense]():
			return []float64{number / 2, number}
		case reflect.TypeFor[dist.Law]():
			normal, _ := dist.Normal(0, 1)
			return dist.Of(normal)
		}
	case *types.Slice, *types.Array:
		switch c.newSampleValue(t.(interface{ Elem() types.Type }).Elem(), nil, number).(type) {
		case float64:
			return []float64{number / 2, number}
		case bool:
			return []bool{true, false}
		case []float64:
			return matrix
		}
	}
	return nil
}
