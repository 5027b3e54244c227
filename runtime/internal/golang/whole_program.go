package golang

import (
	"go/ast"
	"go/token"
	"go/types"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/wellposed/wellposed/lang"
	"github.com/wellposed/wellposed/runtime/internal/golang/library"
	"github.com/wellposed/wellposed/runtime/internal/golang/rewrite"
	"github.com/wellposed/wellposed/stdlib/value"
)

// ExitError ends a script that has called os.Exit or log.Fatal.
type ExitError = library.ExitError

// runWholeProgram runs a Go source file, p. It type-checks the file on its own, adds its declarations to the script, and
// then runs its variable initializers in dependency order, its init funcs and main, as one statement.
func (s *Session) runWholeProgram(env *value.Env, p *fragment) error {
	if err := s.importPackages(p); err != nil {
		return err
	}
	file, err := p.parse(token.NewFileSet())
	if err != nil {
		return err
	}
	isCommand := file.Name.Name == "main"
	s.names.imports = maps.Clone(s.names.imports)
	maps.DeleteFunc(s.names.imports, func(name, _ string) bool { return file.Scope.Lookup(name) != nil })
	c, err := s.checkUnit(env, &unit{parts: []part{{fragment: p, imports: s.names.imports}}})
	if err == nil {
		err = c.firstError()
	}
	if err != nil {
		return err
	}
	declarations, steps, err := c.splitWholeProgram(p)
	if err != nil {
		return err
	}
	if err := s.defineGlobals(env, c); err != nil {
		return err
	}
	for _, d := range declarations {
		if d.kind == typeKind {
			delete(s.names.methods, d.name)
		}
	}
	s.addDeclarations(declarations)
	s.assignPendingFuncs()
	if _, hasMain := c.Package.Scope().Lookup("main").(*types.Func); isCommand && hasMain {
		*s.mainRunner.machine.Process() = library.Process{}
		return s.runInitializers(env, p.spanAt(0), steps, "main()")
	}
	return s.runInitializers(env, p.spanAt(0), steps, "")
}

// splitWholeProgram returns the funcs, methods and types of the checked file p, and its initialization steps in order, each
// as a func without parameters.
func (c *checker) splitWholeProgram(p *fragment) (declarations, steps []*fragment, err error) {
	file := c.Files[0]
	for _, initializer := range c.Info.InitOrder {
		if c.Info.Types[initializer.Rhs].IsNil() {
			continue
		}
		var names []string
		for _, v := range initializer.Lhs {
			names = append(names, v.Name())
		}
		steps = append(steps, &fragment{
			code: p.spanBetween(file, initializer.Rhs.Pos(), initializer.Rhs.End()), kind: functionKind, name: "init",
			prefix: filePrefix + "func init() {" + strings.Join(names, ",") + "=", suffix: "\n}",
		})
	}
	chunks, firstTokens, err := splitTopLevel(p.code)
	for i := 0; i < len(chunks) && err == nil; i++ {
		if firstTokens[i] != token.FUNC && firstTokens[i] != token.TYPE {
			continue
		}
		var found []*fragment
		found, err = parseFragments(chunks[i])
		for _, d := range found {
			if d.kind == initKind {
				steps = append(steps, d)
			} else {
				declarations = append(declarations, d)
			}
		}
	}
	return declarations, steps, err
}

// defineGlobals assigns the package-level constants of a checked file to the script, and zero values to its variables.
func (s *Session) defineGlobals(env *value.Env, c *checker) error {
	eraser, scope := rewrite.NewEraser(c.Library), c.Package.Scope()
	var objects []types.Object
	var globalTypes []*goType
	for _, name := range scope.Names() {
		switch object := scope.Lookup(name).(type) {
		case *types.Const, *types.Var:
			if err := eraser.CheckType(object.Type()); err != nil {
				return &lang.Error{Span: c.spanAt(object.Pos()), Err: err}
			}
			objects, globalTypes = append(objects, object), append(globalTypes, c.persistType(eraser, object.Type()))
		}
	}
	return s.mainRunner.runProgram(env, &program{}, view{session: s}, func(reflect.Value) error {
		for i, object := range objects {
			name, t := object.Name(), globalTypes[i]
			if constant, ok := object.(*types.Const); ok {
				s.setVariable(name, &variable{scriptValue: convertConstant(constant.Val()), goType: t, constant: constant.Val()})
				delete(s.names.types, name)
			} else {
				s.mainRunner.defineVariables(&program{definedNames: []string{name}, results: []*goType{t}}, []reflect.Value{reflect.Zero(t.erased)})
			}
		}
		return nil
	})
}

// runInitializers calls each of steps, funcs that the script cannot name, and then runs the statement last. An error
// without a position is reported at span.
func (s *Session) runInitializers(env *value.Env, span lang.Span, steps []*fragment, last string) error {
	var calls strings.Builder
	s.names.pending = map[string]*Func{}
	defer func() { s.names.pending = nil }()
	for i, step := range steps {
		if step.uses == nil {
			if err := step.collectUses(); err != nil {
				return err
			}
		}
		name := "init" + rewrite.NameMarker + strconv.Itoa(i)
		s.names.pending[name] = &Func{session: s, fragment: step}
		calls.WriteString(name + "();")
	}
	span.End = span.Start
	entry := &fragment{code: span, prefix: filePrefix + "func " + entryName + "() {" + calls.String() + last, suffix: "\n}"}
	if err := entry.collectUses(); err != nil {
		return err
	}
	_, err := s.execute(env, entry)
	return err
}

// isInitFunc reports whether f is a func that Go runs during initialization.
func isInitFunc(f *ast.FuncDecl) bool {
	return f.Name.Name == "init" && f.Recv == nil && f.Type.Params.NumFields() == 0 && f.Type.Results == nil
}

// countProgramChunks returns the length of the package clause and the declarations that follow it, given the first token
// of each chunk.
func countProgramChunks(firstTokens []token.Token) int {
	n := 1
	for n < len(firstTokens) && slices.Contains([]token.Token{token.IMPORT, token.CONST, token.VAR, token.TYPE, token.FUNC}, firstTokens[n]) {
		n++
	}
	return n
}
