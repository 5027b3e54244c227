// Package golang runs the Go in a script, and turns the Go funcs of the script and of the host into callables and models.
//
// yaegi holds no state between statements. A declaration is stored as source text, and a variable in the script's scope.
// To run a statement or call a func, the current versions of its transitive dependencies are collected, type-checked
// with go/types, rewritten and loaded. The program is cached until a dependency or the type of a variable changes.
package golang

import (
	"errors"
	"go/ast"
	"go/token"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"sync"

	"github.com/wellposed/wellposed/lang"
	"github.com/wellposed/wellposed/runtime/internal/golang/library"
	"github.com/wellposed/wellposed/stdlib/value"
)

// Scope holds the script's variables. Their values are immutable.
type Scope interface {
	Lookup(name string) (any, bool)
	Assign(name string, v any)
	Names() []string
}

// Session is the Go state of one interpreter.
type Session struct {
	scope     Scope
	constants map[string]float64 // the script's predefined numbers
	names     namespace
	variables map[string]*variable
	// layouts maps an erased struct type to its script-declared type, for values that return from the scripting language.
	layouts map[reflect.Type]*goType
	parsed  map[lang.Span][]*fragment
	// mainRunner runs the statements, and the funcs that have side effects.
	mainRunner *runner

	libraryMutex sync.Mutex // guards library
	library      *library.Library
}

// namespace holds the declarations that are not also script variables.
type namespace struct {
	imports map[string]string // import paths, by package name
	types   map[string]*fragment
	methods map[string][]*fragment // by receiver type name
	// pending holds the funcs of the declaration group that is being checked.
	pending map[string]*Func
}

// New returns a session without declarations.
func New(scope Scope, constants map[string]float64, permissions value.Permissions) *Session {
	s := &Session{
		scope: scope, constants: constants, library: library.New(permissions), variables: map[string]*variable{},
		layouts: map[reflect.Type]*goType{}, parsed: map[lang.Span][]*fragment{},
		names: namespace{imports: map[string]string{}, types: map[string]*fragment{}, methods: map[string][]*fragment{}},
	}
	s.mainRunner = newRunner(s)
	s.mainRunner.machine.RecordsFuncs = true // only its func values outlive an execution
	return s
}

// Run runs declarations and statements in order, and returns the value of the last if that is an expression.
func (s *Session) Run(env *value.Env, code lang.Span) (last any, err error) {
	fragments, err := s.parseCached(code)
	for len(fragments) > 0 && err == nil {
		n := 1
		switch p := fragments[0]; p.kind {
		case importKind:
			err = s.importPackages(p)
		case programKind:
			err = s.runWholeProgram(env, p)
		case initKind:
			err = s.runInitializers(env, p.code, fragments[:1], "")
		case statementsKind, expressionKind, definitionKind:
			last, err = s.execute(env, p)
		default:
			for n < len(fragments) && slices.Contains([]fragmentKind{functionKind, methodKind, typeKind}, fragments[n].kind) {
				n++
			}
			err = s.declare(env, fragments[:n])
		}
		fragments = fragments[n:]
	}
	return last, err
}

// maxCachedStatements limits the parse cache, which lets the next iteration of a script loop reuse its programs.
const maxCachedStatements = 256

func (s *Session) parseCached(code lang.Span) ([]*fragment, error) {
	if fragments, ok := s.parsed[code]; ok {
		return fragments, nil
	}
	for old := range s.parsed {
		if old.Source != code.Source || len(s.parsed) > maxCachedStatements {
			delete(s.parsed, old)
		}
	}
	fragments, err := parseFragments(code)
	if err == nil {
		s.parsed[code] = fragments
	}
	return fragments, err
}

func (s *Session) importPackages(p *fragment) error {
	file, err := p.parse(token.NewFileSet())
	if err != nil {
		return err
	}
	s.libraryMutex.Lock()
	defer s.libraryMutex.Unlock()
	importPaths := maps.Clone(s.names.imports)
	for _, spec := range file.Imports {
		span := p.spanBetween(file, spec.Pos(), spec.End())
		path, _ := strconv.Unquote(spec.Path.Value)
		pkg, err := s.library.Import(path)
		if err != nil {
			return &lang.Error{Span: span, Err: err}
		}
		name := spec.Name
		if name == nil {
			name = ast.NewIdent(pkg.Name())
		} else if name.Name == "." {
			return lang.Errorf(span, "a script cannot import with a dot; write %s.Name", pkg.Name())
		}
		importPaths[name.Name] = path
	}
	s.names.imports = importPaths
	return nil
}

// declare checks a group of adjacent funcs, methods and types, and replaces the old declarations only if all are valid.
func (s *Session) declare(env *value.Env, fragments []*fragment) error {
	old := s.names
	s.addDeclarations(fragments)
	for _, p := range fragments {
		if err := s.vetDeclaration(env, p); err != nil {
			s.names = old
			return err
		}
	}
	for _, p := range fragments {
		s.warnStaleClosures(env, p, old)
	}
	s.assignPendingFuncs()
	return nil
}

// addDeclarations adds types and methods to a copy of the namespace, and makes the funcs pending.
func (s *Session) addDeclarations(fragments []*fragment) {
	s.names.types, s.names.methods, s.names.pending = maps.Clone(s.names.types), maps.Clone(s.names.methods), map[string]*Func{}
	for _, p := range fragments {
		switch p.kind {
		case typeKind:
			s.names.types[p.name] = p
			delete(s.names.pending, p.name)
		case methodKind:
			others := slices.DeleteFunc(slices.Clone(s.names.methods[p.receiver]), func(m *fragment) bool { return m.name == p.name })
			s.names.methods[p.receiver] = append(others, p)
		default:
			s.names.pending[p.name] = &Func{session: s, fragment: p}
			delete(s.names.types, p.name)
		}
	}
}

func (s *Session) assignPendingFuncs() {
	for name, f := range s.names.pending {
		s.scope.Assign(name, f)
	}
	s.names.pending = nil
}

// execute runs a statement, and assigns the variables and constants that it defines.
func (s *Session) execute(env *value.Env, p *fragment) (last any, err error) {
	u := s.collectUnit(p)
	program, err := s.compile(env, u, true)
	if err != nil {
		return nil, err
	}
	err = s.mainRunner.runProgram(env, program, view{session: s}, func(entry reflect.Value) error {
		results, err := s.mainRunner.machine.Call(entry, nil)
		if err != nil {
			return err
		}
		if p.kind == expressionKind && len(results) == 1 {
			last = s.mainRunner.toScript(results[0], program.results[0].variadic)
		}
		s.mainRunner.defineVariables(program, results)
		return nil
	})
	if err != nil {
		return nil, locateError(p.code, err)
	}
	for name, constant := range program.constants {
		s.setVariable(name, constant)
	}
	return last, nil
}

// locateError attaches span to err, unless err already has a position.
func locateError(span lang.Span, err error) error {
	if err == nil || errors.As(err, new(*lang.Error)) {
		return err
	}
	return &lang.Error{Span: span, Err: err}
}
