package golang

import (
	"errors"
	"go/ast"
	"go/parser"
	"go/scanner"
	"go/token"
	"slices"

	"github.com/wellposed/wellposed/lang"
	"github.com/wellposed/wellposed/runtime/internal/golang/rewrite"
)

// fragment is one declaration or statement of a script's Go. It is parsed again for each program that includes it.
type fragment struct {
	code lang.Span
	// prefix and suffix complete the code to a Go source file.
	prefix, suffix string
	kind           fragmentKind
	// name is the declared name, and receiver is the name of a method's receiver type.
	name, receiver string
	uses           []nameUse
	// program caches the latest program with this fragment as its entry.
	program *program
	// captured is true if a closure or an interface value that outlives its statement may still call this fragment.
	captured bool
}

type fragmentKind int

const (
	statementsKind fragmentKind = iota
	expressionKind
	definitionKind // of variables or constants
	functionKind
	methodKind
	typeKind
	importKind
	initKind    // func init()
	programKind // a package clause and the declarations that follow it
)

const (
	filePrefix = "package main;"
	// entryName names the func that wraps a statement.
	entryName = rewrite.NameMarker + "entry"
)

func (p *fragment) parse(files *token.FileSet) (*ast.File, error) {
	text := p.prefix + p.code.Text() + p.suffix
	file, err := parser.ParseFile(files, "", text, 0)
	var list scanner.ErrorList
	if errors.As(err, &list) {
		first := slices.MinFunc(list, func(a, b *scanner.Error) int { return a.Pos.Offset - b.Pos.Offset })
		return nil, lang.Errorf(p.spanAt(first.Pos.Offset), "%s", first.Msg)
	}
	return file, err
}

// spanAt maps a byte offset in the fragment's file to an empty span in the script.
func (p *fragment) spanAt(offset int) lang.Span {
	position := min(max(p.code.Start+offset-len(p.prefix), p.code.Start), p.code.End)
	return lang.Span{Source: p.code.Source, Start: position, End: position}
}

// spanBetween maps two positions in the fragment's file to a span in the script.
func (p *fragment) spanBetween(file *ast.File, from, to token.Pos) lang.Span {
	return lang.Span{Source: p.code.Source, Start: p.spanAt(int(from - file.FileStart)).Start, End: p.spanAt(int(to - file.FileStart)).Start}
}

// parseFragments splits code into fragments. Adjacent statements that define nothing form one, so that they share labels.
func parseFragments(code lang.Span) (fragments []*fragment, err error) {
	chunks, firstTokens, err := splitTopLevel(code)
	if err != nil {
		return nil, err
	}
	for i := 0; i < len(chunks); i++ {
		chunk, first := chunks[i], firstTokens[i]
		if first == token.PACKAGE {
			i += countProgramChunks(firstTokens[i:]) - 1
			chunk.End = chunks[i].End
		}
		found, err := classifyChunk(chunk, first)
		if err != nil {
			return nil, err
		}
		for _, p := range found {
			if p.kind == expressionKind && i < len(chunks)-1 {
				p.kind = statementsKind
			}
			if last := len(fragments) - 1; last >= 0 && p.kind == statementsKind && fragments[last].kind == statementsKind {
				fragments[last].code.End = p.code.End
			} else {
				fragments = append(fragments, p)
			}
		}
	}
	for _, p := range fragments {
		if err := p.collectUses(); err != nil {
			return nil, err
		}
	}
	return fragments, nil
}

// classifyChunk returns the fragments of one declaration or statement.
func classifyChunk(chunk lang.Span, first token.Token) ([]*fragment, error) {
	declaration := &fragment{code: chunk, prefix: filePrefix, kind: functionKind}
	statement := &fragment{code: chunk, prefix: filePrefix + "func " + entryName + "() {", suffix: "\n}"}
	switch first {
	case token.PACKAGE:
		return []*fragment{{code: chunk, kind: programKind}}, nil
	case token.IMPORT:
		declaration.kind = importKind
		return []*fragment{declaration}, nil
	case token.FUNC, token.TYPE:
		file, err := declaration.parse(token.NewFileSet())
		if err == nil {
			return splitDeclaration(declaration, file), nil
		} else if first == token.TYPE || !isValidStatement(chunk.Text()) {
			return nil, err
		}
	}
	file, err := statement.parse(token.NewFileSet())
	if err != nil {
		return nil, err
	}
	var names, values []ast.Expr
	switch s := file.Decls[0].(*ast.FuncDecl).Body.List[0].(type) {
	case *ast.ExprStmt:
		statement.kind = expressionKind
	case *ast.AssignStmt:
		if s.Tok == token.DEFINE {
			statement.kind, names, values = definitionKind, s.Lhs, s.Rhs
		}
	case *ast.DeclStmt:
		statement.kind = definitionKind
		if d := s.Decl.(*ast.GenDecl); d.Tok == token.VAR && len(d.Specs) > 1 {
			var fragments []*fragment
			for _, spec := range d.Specs {
				fragments = append(fragments, &fragment{code: statement.spanBetween(file, spec.Pos(), spec.End()), prefix: statement.prefix + "var ", suffix: statement.suffix, kind: definitionKind})
			}
			return fragments, nil
		}
	}
	if len(names) == 1 && len(values) == 1 {
		// Treat f := func... as a func declaration, so that it can be traced.
		name, named := names[0].(*ast.Ident)
		if literal, ok := values[0].(*ast.FuncLit); ok && named && name.Name != "_" && !containsIdentifier(literal, name.Name) {
			code := statement.spanBetween(file, literal.Type.Params.Pos(), literal.End())
			return []*fragment{{code: code, prefix: filePrefix + "func " + name.Name, kind: functionKind, name: name.Name}}, nil
		}
	}
	return []*fragment{statement}, nil
}

func containsIdentifier(root ast.Node, name string) bool {
	for n := range ast.Preorder(root) {
		if identifier, ok := n.(*ast.Ident); ok && identifier.Name == name {
			return true
		}
	}
	return false
}

// splitDeclaration returns the fragments of a file that holds one func or type declaration.
func splitDeclaration(p *fragment, file *ast.File) (fragments []*fragment) {
	f, ok := file.Decls[0].(*ast.FuncDecl)
	if !ok {
		for _, spec := range file.Decls[0].(*ast.GenDecl).Specs {
			code := p.spanBetween(file, spec.Pos(), spec.End())
			fragments = append(fragments, &fragment{code: code, prefix: filePrefix + "type ", kind: typeKind, name: spec.(*ast.TypeSpec).Name.Name})
		}
		return fragments
	}
	if p.name = f.Name.Name; isInitFunc(f) {
		p.kind = initKind
	} else if f.Recv != nil {
		p.kind = methodKind
		for _, field := range f.Recv.List {
			for n := range ast.Preorder(field.Type) {
				if identifier, ok := n.(*ast.Ident); ok && p.receiver == "" {
					p.receiver = identifier.Name
				}
			}
		}
	}
	return []*fragment{p}
}
