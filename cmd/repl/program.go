package main

import (
	"go/parser"
	"go/scanner"
	"go/token"
	"strings"
)

// isOpenProgram reports whether entry is the start of a Go source file to which more declarations may be added. A func may
// follow main, so the program ends only with a paste that contains main, or with two empty lines, which gofmt never writes.
func isOpenProgram(entry string, isPasted bool) bool {
	text := strings.TrimSpace(entry)
	if !strings.HasPrefix(text, "package ") && !strings.HasPrefix(text, "//") && !strings.HasPrefix(text, "/*") {
		return false
	}
	file, err := parser.ParseFile(token.NewFileSet(), "", entry, 0)
	if err != nil {
		return endsInComments(entry)
	}
	return !strings.HasSuffix(entry, "\n\n") && (!isPasted || file.Scope.Lookup("main") == nil)
}

// endsInComments reports whether entry has only Go comments, or ends inside one.
func endsInComments(entry string) bool {
	var tokens scanner.Scanner
	isUnterminated, tokenCount := false, 0
	tokens.Init(token.NewFileSet().AddFile("", -1, len(entry)), []byte(entry), func(_ token.Position, message string) {
		isUnterminated = isUnterminated || message == "comment not terminated"
	}, 0)
	for _, kind, _ := tokens.Scan(); kind != token.EOF; _, kind, _ = tokens.Scan() {
		tokenCount++
	}
	return isUnterminated || tokenCount == 0 && !strings.HasSuffix(entry, "\n\n")
}
