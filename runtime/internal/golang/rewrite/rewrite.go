// Package rewrite lowers type-checked Go to the small subset that yaegi executes correctly.
//
// yaegi has bugs in constant evaluation, typing, control flow and its assignment optimizations, so the subset avoids
// them all: constants are folded and typed, each call result and tuple element has its own temporary, control flow is
// gotos, script-declared types are erased to their layouts, methods and generic instances are plain funcs, and
// interfaces, maps and deferred calls are compiled helpers. Cancellation polls and limit checks are inserted.
package rewrite

import (
	"fmt"
	"go/ast"
	"go/token"
	"go/types"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"github.com/wellposed/wellposed/lang"
	"github.com/wellposed/wellposed/runtime/internal/golang/library"
	"github.com/wellposed/wellposed/runtime/internal/golang/machine"
)

// Checked is Go that go/types has accepted. Its package-level variables are the script's.
type Checked struct {
	Package *types.Package
	Files   []*ast.File
	Info    *types.Info
	Library *library.Library
	Span    func(token.Pos) lang.Span
	// Entry is the program's entry func. If Yields is not empty, Entry returns their values after its last statement.
	Entry  *ast.FuncDecl
	Yields []ast.Expr
	// Cells maps each script variable to the key of its storage.
	Cells map[types.Object]string
	// ScriptCalls maps each func(...any) stub to the name of the builtin or model that it calls.
	ScriptCalls map[types.Object]string
}

// hasSource reports whether f is rewritten from source rather than linked.
func (c *Checked) hasSource(f *types.Func) bool {
	return f.Pkg() == c.Package || f.Pkg() != nil && library.IsSourcePackage(f.Pkg().Path())
}

type rewriter struct {
	*Checked
	*Eraser
	effects              Effects
	links                []machine.Link
	nameCount, stepCount int
	// prologue declares what all funcs share, and epilogue registers the methods of classes once the funcs exist.
	prologue, epilogue strings.Builder
	out                *strings.Builder
	memoized           map[any]string // the generated names of links, cells and instances
	declarations       map[types.Object]*ast.FuncDecl
	pending            []func()
	locals             map[types.Object]string
	evaluated          map[ast.Expr][]string // the temporaries that hold the operands of deferred calls
	structDisplays     map[structDisplayKey]displayFunc
	bindings           bindings
	function           *function
	statementPos       token.Pos // position of the statement being rewritten
	recordedPos        token.Pos // the value that Machine.Position is known to have here, if any
}

// Rewrite lowers checked to a program.
func Rewrite(checked *Checked, effects Effects) (program *machine.Program, err error) {
	r := &rewriter{
		Checked: checked, Eraser: NewEraser(checked.Library), out: &strings.Builder{}, statementPos: checked.Entry.Pos(),
		memoized: map[any]string{}, declarations: map[types.Object]*ast.FuncDecl{}, locals: map[types.Object]string{},
		evaluated: map[ast.Expr][]string{}, effects: effects, structDisplays: map[structDisplayKey]displayFunc{},
	}
	defer func() {
		cause := recover()
		if cause == nil {
			return
		}
		text, isUnsupported := cause.(unsupported)
		if !isUnsupported {
			text = unsupported(fmt.Sprintf("the interpreter cannot run this valid Go; simplify the code (%v)", cause))
		}
		span := r.Span(r.statementPos)
		if span.Source == nil {
			span = r.Span(r.Entry.Pos())
		}
		err = lang.Errorf(span, "%s", StripMarkers(string(text)))
	}()
	for _, file := range checked.Files {
		for _, declaration := range file.Decls {
			if f, ok := declaration.(*ast.FuncDecl); ok {
				r.declarations[r.Info.Defs[f.Name]] = f
			}
		}
	}
	entry := r.instantiate(r.Info.Defs[r.Entry.Name].(*types.Func), nil)
	for ; len(r.pending) > 0; r.pending = r.pending[1:] {
		r.pending[0]()
	}
	setEntry := r.linkHelper([]reflect.Type{r.Erase(r.flattenSignature(r.Entry))}, nil, func(m *machine.Machine, in []reflect.Value) []reflect.Value {
		m.SetEntry(in[0])
		return nil
	})
	text := fmt.Sprintf("package script\nimport \"h\"\nfunc Load() {\n%s%s%s%s(%s)\n}\n", &r.prologue, r.out, &r.epilogue, setEntry, entry)
	return &machine.Program{Text: text, Links: r.links}, nil
}

// NameMarker is part of every identifier that is added to a script's Go. It is a letter that users do not type.
const NameMarker = "ᐧ"

var markerPattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(NameMarker + "[0-9]*") })

// StripMarkers restores the script's own identifiers in a message about checked Go.
func StripMarkers(text string) string { return markerPattern().ReplaceAllString(text, "") }

// unsupported is the panic value for valid Go that a script cannot run.
type unsupported string

func (r *rewriter) rejectf(node ast.Node, format string, args ...any) {
	r.statementPos = node.Pos()
	panic(unsupported(fmt.Sprintf(format, args...)))
}

// maxSteps limits the emitted statements, to bound the time and memory of yaegi's compilation, which cannot be interrupted.
const maxSteps = 100_000

func (r *rewriter) emitf(format string, args ...any) {
	if r.stepCount++; r.stepCount > maxSteps {
		panic(unsupported("this Go, with all that it calls, is past the limit of 100,000 steps; give it to the interpreter as a compiled func or a program"))
	}
	fmt.Fprintf(r.out, format+"\n", args...)
}

// newName returns a unique identifier, so that yaegi never has to resolve shadowing.
func (r *rewriter) newName(prefix string) string {
	r.nameCount++
	return prefix + strconv.Itoa(r.nameCount)
}

// emitVariable declares a new variable of type t, initialized to text, or to zero if text is empty, and returns its name.
func (r *rewriter) emitVariable(t types.Type, text string) string {
	name := r.newName("v")
	if text == "" {
		r.emitf("var %s %s", name, r.formatType(r.Erase(t)))
	} else {
		r.emitf("var %s %s = %s", name, r.formatType(r.Erase(t)), text)
	}
	return name
}

// memoize returns the name for key, calling create on first use.
func (r *rewriter) memoize(key any, create func() string) string {
	if _, ok := r.memoized[key]; !ok {
		r.memoized[key] = create()
	}
	return r.memoized[key]
}

// operand is a typed expression in the generated code that contains no call.
type operand struct {
	text string
	t    types.Type
}
