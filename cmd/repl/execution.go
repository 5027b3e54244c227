package main

import (
	"errors"
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"slices"
	"strings"

	"github.com/wellposed/wellposed/lang"
	"github.com/wellposed/wellposed/runtime"
	"github.com/wellposed/wellposed/stdlib"
)

// execution is an entry that was run, and its outcome.
type execution struct {
	code           string
	isGo, hasValue bool
	err            error
}

// splitAtFailure splits a failed entry into the completed statements and the remainder. isEffectFree reports that the
// remainder certainly changed neither a variable nor the random stream.
func (e execution) splitAtFailure() (completed, remainder string, isEffectFree bool) {
	if e.isGo {
		return "", e.code, isSingleDeclaration(e.code)
	}
	statements, err := parseCode(e.code)
	if err != nil {
		return "", e.code, true
	}
	located, ok := errors.AsType[*runtime.Error](e.err)
	if !ok { // an unreadable script file, or an interruption between two statements
		return "", e.code, !isInterruption(e.err)
	}
	outermost := located.Span
	if n := len(located.Callers); n > 0 {
		outermost = located.Callers[n-1]
	}
	if outermost.Source.Text != e.code {
		return "", e.code, false
	}
	completed = findCompletePrefix(e.code, outermost.Start)
	before, _ := parseCode(completed)
	isEffectFree = len(before) < len(statements) && failedWithoutSideEffects(statements[len(before)], located)
	return strings.TrimRight(completed, ";\n"), e.code[len(completed):], isEffectFree
}

// failedWithoutSideEffects reports whether a statement cannot have changed any state before it failed.
func failedWithoutSideEffects(failed lang.Statement, failure *runtime.Error) bool {
	if len(failure.Callers) > 0 { // it failed inside a model, a func or an included file
		return false
	}
	mayHaveEffects := func(e *lang.Expr) bool { return mayHaveSideEffects(e, failure) }
	switch s := failed.(type) {
	case *lang.Assign:
		return len(s.Targets) == 1 && !mayHaveEffects(s.Targets[0]) && !mayHaveEffects(s.Value)
	case *lang.ExprStatement:
		return !mayHaveEffects(s.Value)
	case *lang.Assert:
		return !mayHaveEffects(s.Condition) && !mayHaveEffects(s.Message)
	case *lang.Include:
		return errors.Is(failure, fs.ErrNotExist)
	case *lang.Model, *lang.Function:
		return true
	case *lang.Go:
		return isSingleDeclaration(s.Code.Text())
	}
	return false
}

// mayHaveSideEffects reports whether an expression may have started a call that draws random numbers or runs the user's Go.
func mayHaveSideEffects(e *lang.Expr, failure *runtime.Error) bool {
	if e == nil {
		return false
	}
	if slices.ContainsFunc(e.Args, func(arg *lang.Expr) bool { return mayHaveSideEffects(arg, failure) }) {
		return true
	}
	if builtin := stdlib.Lookup(e.Text); e.Kind != lang.Call || builtin != nil && builtin.Pure {
		return false
	}
	return !hasUnknownName(e, failure)
}

// hasUnknownName reports whether failure is an unknown name within e, in which case e was never called.
func hasUnknownName(e *lang.Expr, failure *runtime.Error) bool {
	return e.Span.Start == failure.Span.Start && strings.HasPrefix(failure.Err.Error(), "unknown name") ||
		slices.ContainsFunc(e.Args, func(arg *lang.Expr) bool { return hasUnknownName(arg, failure) })
}

// isSingleDeclaration reports whether Go code is one import, func or type declaration, which takes effect atomically.
func isSingleDeclaration(code string) bool {
	file, err := parser.ParseFile(token.NewFileSet(), "", "package p\n"+code, parser.SkipObjectResolution)
	if err != nil || len(file.Decls) != 1 {
		return false
	}
	group, isGroup := file.Decls[0].(*ast.GenDecl)
	return !isGroup || group.Tok == token.IMPORT || group.Tok == token.TYPE
}
