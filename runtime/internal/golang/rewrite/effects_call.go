package rewrite

import (
	"go/ast"
	"go/types"
	"reflect"
	"slices"
	"strings"

	"github.com/wellposed/wellposed/runtime/internal/golang/library"
)

// analyzeFuncValue records that f is used as a value.
func (a *analysis) analyzeFuncValue(f *types.Func) *region {
	if f.Pkg() == a.Package {
		a.HasClosures = true
		return mergeRegions(a.indirect, a.mergeSignature(f.Origin().Signature()))
	}
	if effect := a.recordEffect(f); effect != library.ReadsOnly && (holdsReference(f.Signature().Params()) || isMember(f)) {
		a.indirect.markWritten()
	}
	return a.indirect
}

func (a *analysis) recordEffect(f *types.Func) library.Effect {
	if f.Pkg() == nil {
		return library.WritesArguments // a method of a compiled interface
	}
	effect := library.ClassifyEffect(f.Pkg().Path(), f.Name(), isMember(f))
	a.PerformsIO = a.PerformsIO || effect == library.PerformsIO
	for v := range f.Signature().Params().Variables() {
		_, isCallback := v.Type().Underlying().(*types.Signature)
		a.PerformsIO = a.PerformsIO || isCallback && strings.HasPrefix(f.Pkg().Path(), library.CorePrefix)
	}
	return effect
}

func (a *analysis) analyzeCall(x *ast.CallExpr) (all *region) {
	arguments := make([]*region, len(x.Args))
	for i, argument := range x.Args {
		arguments[i] = a.analyzeExpression(argument)
	}
	if a.Info.Types[x.Fun].IsType() {
		return arguments[0]
	}
	switch callee := a.findObject(x.Fun).(type) {
	case *types.Builtin:
		return a.analyzeBuiltinCall(callee.Name(), x, arguments)
	case *types.Func:
		if _, copies := a.ScriptCalls[callee]; copies {
			return &region{}
		}
		if isMember(callee) && callee.Name() == "Rand" && types.IsInterface(callee.Signature().Recv().Type()) {
			a.PerformsIO = true // it may be a distribution of gonum's, which draws from the script's stream
		}
		if callee.Pkg() != nil && library.IsSourcePackage(callee.Pkg().Path()) {
			return a.analyzeSourceCall(callee, x, arguments)
		} else if !a.hasSource(callee) {
			return a.analyzeCompiledCall(callee, x, arguments)
		}
		if s := callee.Origin().Signature(); !isMember(callee) && len(x.Args) == s.Params().Len() {
			for i, argument := range arguments {
				mergeRegions(a.referentRegion(s.Params().At(i)), argument)
			}
			return a.mergeResults(s)
		}
	}
	return mergeRegions(append(arguments, a.indirect, a.analyzeExpression(x.Fun))...)
}

func (a *analysis) analyzeCompiledCall(callee *types.Func, x *ast.CallExpr, arguments []*region) *region {
	if selector, ok := ast.Unparen(x.Fun).(*ast.SelectorExpr); ok && isMember(callee) {
		receiver, _ := a.findStorage(selector.X)
		if a.recordEffect(callee) == library.WritesReceiver {
			receiver.markWritten()
			return nil
		}
		if a.isAccessor(callee) {
			mergeRegions(arguments...).markWritten()
			receiver.markWritten()
			a.accessorResults[selector] = &region{}
			return a.accessorResults[selector]
		}
		if arguments = append(arguments, receiver); types.IsInterface(a.Info.TypeOf(selector.X)) {
			arguments = append(arguments, a.indirect)
		}
	}
	effect := a.recordEffect(callee)
	prints := callee.Pkg() != nil && callee.Pkg().Path() == "fmt" && !strings.Contains(strings.ToLower(callee.Name()), "scan") && callee.Name()[0] != 'F'
	if prints || effect == library.ReadsOnly && !holdsReference(a.Info.TypeOf(x)) {
		return &region{}
	}
	all := mergeRegions(append(arguments, &region{})...)
	if effect != library.ReadsOnly {
		all.markWritten()
	}
	return all
}

// isAccessor reports whether method reads an immutable value and returns no other. Its results are copied unless they are
// only read, so they alias nothing in either case.
func (a *analysis) isAccessor(method *types.Func) bool {
	isImmutable := func(t types.Type) bool {
		compiled := a.Library.CompiledType(types.Unalias(pointee(t)))
		return compiled != nil && (library.IsImmutable(compiled) || library.IsImmutable(reflect.PointerTo(compiled)))
	}
	receiver := method.Signature().Recv().Type()
	return !types.IsInterface(receiver) && isImmutable(receiver) && !slices.ContainsFunc(listTypes(method.Signature().Results()), isImmutable)
}

// analyzeSourceCall summarizes each call of a source package separately; analyzing its source would merge all call sites.
func (a *analysis) analyzeSourceCall(callee *types.Func, x *ast.CallExpr, arguments []*region) *region {
	if isMember(callee) { // of package sync
		receiver, _ := a.findStorage(ast.Unparen(x.Fun).(*ast.SelectorExpr).X)
		mergeRegions(append(arguments, receiver)...).markWritten()
		return nil
	}
	if slices.Contains(strings.Fields("Sort SortFunc SortStableFunc Reverse Insert Delete DeleteFunc Compact Copy"), callee.Name()) {
		arguments[0].markWritten()
	}
	if len(arguments) > 0 && !slices.Contains(strings.Fields("Insert Delete DeleteFunc Compact All Backward Values"), callee.Name()) {
		if slice, ok := a.Info.TypeOf(x.Args[0]).Underlying().(*types.Slice); ok && !holdsReference(slice.Elem()) {
			return &region{}
		}
	}
	return mergeRegions(append(arguments, &region{})...)
}

func (a *analysis) analyzeBuiltinCall(name string, x *ast.CallExpr, arguments []*region) *region {
	switch name {
	case "append", "copy":
		arguments[0].markWritten()
		if slice, ok := a.Info.TypeOf(x.Args[0]).Underlying().(*types.Slice); ok && !holdsReference(slice.Elem()) {
			return arguments[0]
		}
	case "clear", "delete":
		arguments[0].markWritten()
	case "panic", "recover":
		return mergeRegions(append(arguments, a.indirect)...)
	case "println":
		a.PerformsIO = true
		return nil
	}
	return mergeRegions(append(arguments, &region{})...)
}
