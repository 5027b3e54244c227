package rewrite

import (
	"fmt"
	"go/ast"
	"go/token"
	"go/types"
	"reflect"
	"slices"
	"strings"

	"github.com/wellposed/wellposed/runtime/internal/golang/machine"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/value"
)

// function is the func being rewritten.
type function struct {
	results       []operand // separate variables, because yaegi aliases named results with the caller's
	exitLabel     string    // the label of its single return statement
	deferred      string    // the name of its *machine.Deferred, if it has a defer statement
	countsDepth   bool      // it increments the call depth, and polls after each call that it makes
	labels        map[types.Object]string
	branchTargets []*branchTargets // of the enclosing loops and switches
}

// instantiate returns the variable that holds a declared func or method with the given type arguments, and queues its body
// for rewriting. yaegi loses the sign of -0 in a call of a declared func, but not in a call through a variable.
func (r *rewriter) instantiate(f *types.Func, arguments []types.Type) string {
	f = f.Origin()
	type key struct {
		f         *types.Func
		arguments string
	}
	var identities []string
	for _, t := range arguments {
		identities = append(identities, r.formatIdentity(t))
	}
	return r.memoize(key{f, strings.Join(identities, ";")}, func() string {
		name, declaration, b := r.newName("f"), r.declarations[f], bindTypeParameters(f, arguments)
		if declaration.Body == nil {
			r.rejectf(declaration, "missing function body")
		}
		fmt.Fprintf(&r.prologue, "var %s %s\n", name, r.formatType(r.Erase(b.apply(r.flattenSignature(declaration)))))
		r.pending = append(r.pending, func() {
			r.bindings, r.statementPos = b, declaration.Pos()
			var yields []ast.Expr
			if declaration == r.Entry {
				yields = r.Yields
			}
			r.emitf("%s = %s", name, r.lowerFunc(r.flattenSignature(declaration), declaration.Body, yields))
		})
		return name
	})
}

// flattenSignature returns a declaration's signature with the receiver as first parameter and the entry's Yields as results.
func (c *Checked) flattenSignature(declaration *ast.FuncDecl) *types.Signature {
	s := c.Info.Defs[declaration.Name].(*types.Func).Signature()
	parameters, results := slices.Collect(s.Params().Variables()), slices.Collect(s.Results().Variables())
	if s.Recv() != nil {
		parameters = slices.Insert(parameters, 0, s.Recv())
	}
	if declaration == c.Entry {
		for _, x := range c.Yields {
			results = append(results, types.NewParam(token.NoPos, nil, "", types.Default(c.Info.TypeOf(x))))
		}
	}
	return types.NewSignatureType(nil, nil, nil, types.NewTuple(parameters...), types.NewTuple(results...), s.Variadic())
}

// emitClosure declares a variable that holds a func literal. body emits its statements and returns its results.
func (r *rewriter) emitClosure(in, out []reflect.Type, body func(parameters []string) []string) string {
	name, parameters, list, results := r.newName("v"), make([]string, len(in)), make([]string, len(in)), make([]string, len(out))
	for i, t := range in {
		parameters[i] = r.newName("v")
		list[i] = parameters[i] + " " + r.formatType(t)
	}
	for i, t := range out {
		results[i] = r.formatType(t)
	}
	r.emitf("var %s %s = func(%s)%s {", name, r.formatType(reflect.FuncOf(in, out, false)), strings.Join(list, ", "), formatResultList(results))
	r.recordedPos = token.NoPos
	r.emitf("return %s\n}", strings.Join(body(parameters), ", "))
	r.recordedPos = token.NoPos
	return name
}

// lowerFunc lowers a function body, and returns the variable that holds the func.
func (r *rewriter) lowerFunc(signature *types.Signature, body *ast.BlockStmt, yields []ast.Expr) string {
	source := &FuncSource{Checked: r.Checked, bindings: r.bindings, Signature: signature, Body: body, Captured: r.findCapturedVariables(signature, body)}
	captures := make([]operand, len(source.Captured))
	for i, v := range source.Captured {
		captures[i] = operand{r.locals[v], r.bindings.apply(v.Type())}
	}
	return r.emitRecordedFunc(source, r.Erase(r.bindings.apply(signature)), captures, func() string { return r.emitFunc(signature, body, yields) })
}

func (r *rewriter) emitFunc(signature *types.Signature, body *ast.BlockStmt, yields []ast.Expr) string {
	outer, outerPos := r.function, r.statementPos
	defer func() { r.function, r.statementPos = outer, outerPos }()
	erased := r.Erase(r.bindings.apply(signature))
	return r.emitClosure(slices.Collect(erased.Ins()), slices.Collect(erased.Outs()), func(parameters []string) (results []string) {
		f := &function{exitLabel: r.newName("L"), labels: map[types.Object]string{}}
		r.function = f
		for i, name := range parameters {
			r.locals[signature.Params().At(i)] = name
		}
		for v := range signature.Results().Variables() {
			t := r.bindings.apply(v.Type())
			r.locals[v] = r.emitVariable(t, "")
			f.results, results = append(f.results, operand{r.locals[v], t}), append(results, r.locals[v])
		}
		calls, defers := r.scanBody(body)
		f.countsDepth = calls || slices.ContainsFunc(yields, func(x ast.Expr) bool { calls, _ := r.scanBody(x); return calls })
		if f.countsDepth {
			defer r.emitDepthIncrement()()
		}
		lowerBody := func() {
			if f.countsDepth {
				r.emitAbortIf(fmt.Sprintf("%s > %d", r.linkDepth(), value.MaxDepth+1), model.Fatal(value.ErrTooDeep))
			} else if outer != nil || signature.Params().Len() > 0 && signature.Params().At(0).Kind() == types.RecvVar {
				r.emitPoll() // compiled code may call a closure or a method in a long loop
			}
			r.lowerStatements(body.List)
			for i, x := range yields {
				r.emitf("%s = %s", results[i], r.lowerExpression(x))
			}
			r.emitLabel(f.exitLabel)
		}
		if !defers {
			lowerBody()
			return results
		}
		guarded := r.emitClosure([]reflect.Type{reflect.TypeFor[*machine.Deferred]()}, nil, func(parameters []string) []string {
			f.deferred = parameters[0]
			lowerBody()
			return nil
		})
		r.emitf("%s(%s)", r.linkMachineFunc("guard", func(m *machine.Machine) any { return m.RunWithDefers }), guarded)
		return results
	})
}

// scanBody reports whether body has a call that could re-enter it, and whether it has a defer statement.
func (r *rewriter) scanBody(body ast.Node) (calls, defers bool) {
	ast.Inspect(body, func(n ast.Node) bool {
		switch n := n.(type) {
		case *ast.FuncLit:
			return false
		case *ast.DeferStmt:
			calls, defers = true, true
		case *ast.CallExpr:
			switch callee := r.findObject(n.Fun).(type) {
			case *types.Builtin:
				calls = calls || callee.Name() == "recover" || strings.HasPrefix(callee.Name(), "print")
			case *types.Func:
				calls = calls || callee.Pkg() == nil || callee.Pkg().Path() != "math"
			default:
				calls = calls || !r.Info.Types[n.Fun].IsType()
			}
		}
		return true
	})
	return calls, defers
}

func (r *rewriter) lowerReturn(s *ast.ReturnStmt) {
	if len(s.Results) > 0 {
		var expected []types.Type
		for _, result := range r.function.results {
			expected = append(expected, result.t)
		}
		values := r.lowerValues(s.Results, expected)
		for i, result := range r.function.results {
			r.emitf("%s = %s", result.text, values[i])
		}
	}
	r.emitf("goto %s", r.function.exitLabel)
}

// lowerDefer evaluates the func and its arguments immediately, and wraps the call in a closure.
func (r *rewriter) lowerDefer(s *ast.DeferStmt) {
	immediate := s.Call.Args
	switch callee := r.findObject(s.Call.Fun).(type) {
	case *types.Builtin:
	case *types.Func:
		if callee.Signature().Recv() != nil {
			immediate = append([]ast.Expr{s.Call.Fun}, immediate...)
		}
	default:
		immediate = append([]ast.Expr{s.Call.Fun}, immediate...)
	}
	for _, x := range immediate {
		if r.Info.Types[x].Value == nil && !r.Info.Types[x].IsNil() {
			var temporaries []string
			for _, o := range r.lowerOperands([]ast.Expr{x}) {
				temporaries = append(temporaries, r.emitVariable(o.t, o.text))
			}
			r.evaluated[x] = temporaries
			defer delete(r.evaluated, x)
		}
	}
	call := r.emitClosure(nil, nil, func([]string) []string {
		outer := r.function
		r.function = &function{}
		r.lowerCall(s.Call)
		r.function = outer
		return nil
	})
	r.emitf("%s(%s, %s)", r.linkMachineFunc("defer", func(*machine.Machine) any { return (*machine.Deferred).Add }), r.function.deferred, call)
}
