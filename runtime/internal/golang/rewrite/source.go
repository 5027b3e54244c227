package rewrite

import (
	"go/ast"
	"go/types"
	"reflect"
	"slices"

	"github.com/wellposed/wellposed/runtime/internal/golang/machine"
)

// FuncSource is the checked source of a func or of a generic func's instance, from which it can be traced.
type FuncSource struct {
	*Checked
	bindings bindings
	// Signature has the receiver as its first parameter. Its variables are those that Body refers to.
	Signature *types.Signature
	Body      *ast.BlockStmt
	// Captured lists the variables of enclosing funcs that a func literal uses.
	Captured []*types.Var
	// A method value has no Body, but the type of its receiver and the name of its method.
	Receiver types.Type
	Method   string
}

// TypeSource is the checked type of a machine.Class.
type TypeSource struct {
	Checked *Checked
	Type    types.Type
}

// DescribeFunc returns the source of a declared func or method, or nil if it is compiled.
func (c *Checked) DescribeFunc(f *types.Func, typeArguments []types.Type) *FuncSource {
	for _, file := range c.Files {
		for _, declaration := range file.Decls {
			if d, ok := declaration.(*ast.FuncDecl); ok && c.Info.Defs[d.Name] == f.Origin() {
				return &FuncSource{Checked: c, bindings: bindTypeParameters(f.Origin(), typeArguments), Signature: c.flattenSignature(d), Body: d.Body}
			}
		}
	}
	return nil
}

// DescribeLiteral returns the source of a func literal within s, without Captured.
func (s *FuncSource) DescribeLiteral(x *ast.FuncLit) *FuncSource {
	return &FuncSource{Checked: s.Checked, bindings: s.bindings, Signature: s.Info.TypeOf(x).(*types.Signature), Body: x.Body}
}

// Apply substitutes the instance's type arguments in t.
func (s *FuncSource) Apply(t types.Type) types.Type { return s.bindings.apply(t) }

// TypeOf returns the type of an expression in this instance.
func (s *FuncSource) TypeOf(x ast.Expr) types.Type { return s.Apply(s.Info.TypeOf(x)) }

// ResolveName returns the object that a name, a qualified name or a generic instantiation denotes, with its type
// arguments. It returns nil for any other expression, such as a field or a method.
func (s *FuncSource) ResolveName(x ast.Expr) (types.Object, []types.Type) {
	name := s.findIdentifier(x)
	if name == nil || isMember(s.Info.ObjectOf(name)) {
		return nil, nil
	} else if _, isFunc := s.Info.ObjectOf(name).(*types.Func); isFunc {
		return s.Info.ObjectOf(name), s.bindings.applyToList(s.Info.Instances[name].TypeArgs)
	}
	return s.Info.ObjectOf(name), nil
}

// findCapturedVariables returns the local variables that body uses and that are declared before its func.
func (r *rewriter) findCapturedVariables(signature *types.Signature, body *ast.BlockStmt) (captured []*types.Var) {
	own := slices.Concat(slices.Collect(signature.Params().Variables()), slices.Collect(signature.Results().Variables()))
	for n := range ast.Preorder(body) {
		name, _ := n.(*ast.Ident)
		if v, ok := r.Info.Uses[name].(*types.Var); ok && r.locals[v] != "" && v.Pos() < body.Pos() && !slices.Contains(own, v) && !slices.Contains(captured, v) {
			captured = append(captured, v)
		}
	}
	return captured
}

// emitRecordedFunc calls emit, which declares a func value, and emits code that gives the machine a record of that value.
// captures are the variables that source refers to.
func (r *rewriter) emitRecordedFunc(source *FuncSource, t reflect.Type, captures []operand, emit func() string) string {
	// The func keeps its enclosing frame alive, and through this variable its record.
	owner := operand{r.emitVariable(anyType, ""), anyType}
	name := emit()
	in, arguments := []reflect.Type{t}, name
	for _, o := range append([]operand{owner}, captures...) {
		in, arguments = append(in, reflect.PointerTo(r.Erase(o.t))), arguments+", &"+o.text
	}
	record := r.linkHelper(in, nil, func(m *machine.Machine, in []reflect.Value) []reflect.Value {
		in[1].Elem().Set(reflect.ValueOf(m.RecordFunc(in[0], source, in[2:])))
		return nil
	})
	isEnabled := r.linkPointer("recordsFuncs", reflect.TypeFor[bool](), func(m *machine.Machine) reflect.Value { return reflect.ValueOf(&m.RecordsFuncs) })
	r.emitf("if %s { %s(%s) }", isEnabled, record, arguments)
	return name
}
