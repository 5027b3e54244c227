package golang

import (
	"fmt"
	"go/ast"
	"go/types"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/wellposed/wellposed/lang"
	"github.com/wellposed/wellposed/runtime/internal/golang/machine"
	"github.com/wellposed/wellposed/runtime/internal/golang/rewrite"
	"github.com/wellposed/wellposed/stdlib/value"
)

// program is a type-checked and rewritten unit.
type program struct {
	dependencies []dependency
	code         *machine.Program
	record       *machine.FuncRecord // of the entry
	signature    signature
	results      []*goType
	// definedNames names the variables that receive the results, and constants holds the constants that a statement declares.
	definedNames []string
	constants    map[string]*variable
	accesses     []access
	// calleeNames holds the builtins and models that it calls, and argumentNames the argument expressions of those calls.
	calleeNames, argumentNames []string
	// serialReason says why the program must run on the session's main runner. It is empty if any runner can run it.
	// effectReason is the same if the reason is a side effect, which rules out tracing.
	serialReason, effectReason string
	// machineBound is true if it may run code of earlier programs, and hasClosures if later programs may run its code.
	machineBound, hasClosures bool
	writesArguments           bool

	// mainEntry is its entry func on the main runner, and idleRunners is the pool of other runners that have loaded it.
	mainEntry   reflect.Value
	mutex       sync.Mutex
	idleRunners []*runner
}

// access describes how a program uses a script variable.
type access struct {
	name string
	*goType
	written, aliased, escaping bool
}

// compile returns the program for u, reusing the entry's cached one if its dependencies are unchanged.
func (s *Session) compile(env *value.Env, u *unit, warn bool) (*program, error) {
	entry := u.parts[0].fragment
	if u.matchesProgram(entry.program) {
		return entry.program, nil
	}
	c, err := s.checkUnit(env, u)
	if err == nil {
		err = c.firstError()
	}
	if err != nil {
		return nil, err
	}
	if c.Entry.Type.TypeParams != nil {
		return nil, fmt.Errorf("%s is generic, so only Go can call it", entry.name)
	}
	if warn && entry.program == nil {
		c.warnIntegerDivision(env)
	}
	built, err := c.buildProgram()
	if err == nil {
		entry.program = built
	}
	return built, err
}

func (c *checker) buildProgram() (p *program, err error) {
	s := c.session
	s.libraryMutex.Lock()
	defer s.libraryMutex.Unlock()
	p = &program{dependencies: c.unit.dependencies, constants: map[string]*variable{}}
	constants := c.findYields(p)
	checked, effects := c.Checked, rewrite.AnalyzeEffects(c.Checked)
	if p.code, err = rewrite.Rewrite(checked, effects); err != nil {
		return nil, err
	}
	p.record = &machine.FuncRecord{Source: checked.DescribeFunc(c.Info.Defs[c.Entry.Name].(*types.Func), nil)}
	eraser := rewrite.NewEraser(c.Library)
	declared := c.Info.Defs[c.Entry.Name].(*types.Func).Signature()
	p.signature = newSignature(c.unit.parts[0].name, declared, eraser.Erase(declared))
	for v := range declared.Results().Variables() {
		p.results = append(p.results, c.persistType(eraser, v.Type()))
	}
	for _, x := range c.Yields {
		p.results = append(p.results, c.persistType(eraser, types.Default(c.Info.TypeOf(x))))
	}
	for _, object := range constants {
		p.constants[object.Name()] = &variable{scriptValue: convertConstant(object.Val()), goType: c.persistType(eraser, object.Type()), constant: object.Val()}
	}
	for v := range declared.Params().Variables() {
		p.machineBound = p.machineBound || eraser.IsMachineBound(v.Type())
	}
	return p, c.findAccesses(p, effects, eraser)
}

// findYields makes a statement return the variables that it defines, or its value. It returns the constants that it defines.
func (c *checker) findYields(p *program) (constants []*types.Const) {
	var names []*ast.Ident
	switch kind := c.unit.parts[0].kind; kind {
	case expressionKind:
		x := c.Entry.Body.List[0].(*ast.ExprStmt).X
		if _, isTuple := c.Info.TypeOf(x).(*types.Tuple); !isTuple && !c.Info.Types[x].IsNil() {
			c.Yields, c.Entry.Body.List = []ast.Expr{x}, nil
		}
	case definitionKind:
		if assignment, ok := c.Entry.Body.List[0].(*ast.AssignStmt); ok {
			for _, x := range assignment.Lhs {
				names = append(names, x.(*ast.Ident))
			}
			break
		}
		for _, spec := range c.Entry.Body.List[0].(*ast.DeclStmt).Decl.(*ast.GenDecl).Specs {
			names = append(names, spec.(*ast.ValueSpec).Names...)
		}
	}
	for _, name := range names {
		if constant, ok := c.Info.Defs[name].(*types.Const); ok && name.Name != "_" {
			constants = append(constants, constant)
		} else if name.Name != "_" {
			c.Yields, p.definedNames = append(c.Yields, name), append(p.definedNames, name.Name)
		}
	}
	return constants
}

func (c *checker) findAccesses(p *program, effects rewrite.Effects, eraser *rewrite.Eraser) error {
	p.hasClosures, p.writesArguments = effects.HasClosures, effects.WritesArguments
	for object := range c.Cells {
		v := c.unit.variables[object.Name()]
		if v.source != nil && eraser.Erase(object.Type()) != v.erased {
			return lang.Errorf(c.spanAt(c.Entry.Pos()), "%s has an earlier definition of its type, %s; declare it again", object.Name(), v.source.code.Text())
		}
		_, host := v.scriptValue.(*HostFunc)
		a := access{object.Name(), v.goType, effects.Written[object] && !host && !v.isScriptCallable(), effects.Aliased[object], effects.Escaping[object]}
		p.accesses, p.machineBound = append(p.accesses, a), p.machineBound || v.machineBound
	}
	for _, s := range c.sites {
		p.calleeNames = append(p.calleeNames, s.name)
		for _, x := range s.call.Args {
			p.argumentNames = append(p.argumentNames, types.ExprString(ast.Unparen(x)))
		}
	}
	slices.SortFunc(p.accesses, func(a, b access) int { return strings.Compare(a.name, b.name) })
	if slices.ContainsFunc(p.results, func(t *goType) bool { return t.machineBound && t.erased != errorType }) {
		p.machineBound = true
	}
	written := slices.IndexFunc(p.accesses, func(a access) bool { return a.written })
	switch {
	case written >= 0 && !p.machineBound: // otherwise the analysis assumes the worst, and a trace finds the actual writes
		p.effectReason = "it may change " + p.accesses[written].name
	case effects.PerformsIO || slices.ContainsFunc(c.sites, func(s *callSite) bool { b, ok := s.callee.(*value.Builtin); return ok && !b.Pure }):
		p.effectReason = "it may print, sample or use files"
	}
	if p.serialReason = p.effectReason; p.machineBound {
		p.serialReason = "it uses funcs, interfaces or linked structs from outside itself"
	}
	return nil
}
