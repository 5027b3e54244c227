package golang

import (
	"go/parser"
	"go/scanner"
	"go/token"

	"github.com/wellposed/wellposed/lang"
)

// splitTopLevel splits code at the semicolons and line ends between top-level declarations and statements.
func splitTopLevel(code lang.Span) (chunks []lang.Span, firstTokens []token.Token, err error) {
	var tokens scanner.Scanner
	file := token.NewFileSet().AddFile("", -1, code.End-code.Start)
	tokens.Init(file, []byte(code.Text()), nil, 0)
	start, depth, inHeader, previous := -1, 0, false, token.ILLEGAL
	for {
		position, kind, literal := tokens.Scan()
		offset := code.Start + file.Offset(position)
		switch {
		case kind == token.EOF || kind == token.SEMICOLON && depth <= 0 && (!inHeader || literal == "\n" || previous == token.RBRACE && isValidStatement(code.Source.Text[start:offset])):
			if start >= 0 {
				chunks = append(chunks, lang.Span{Source: code.Source, Start: start, End: offset})
			}
			if start, inHeader = -1, false; kind == token.EOF {
				return chunks, firstTokens, nil
			}
			continue
		case kind == token.LPAREN || kind == token.LBRACK || kind == token.LBRACE:
			if depth++; depth > lang.MaxNesting {
				return nil, nil, lang.Errorf(lang.Span{Source: code.Source, Start: offset, End: offset}, "%w", lang.ErrTooNested)
			}
		case kind == token.RPAREN || kind == token.RBRACK || kind == token.RBRACE:
			if depth--; depth < 0 {
				return nil, nil, lang.Errorf(lang.Span{Source: code.Source, Start: offset, End: offset}, "unexpected %s without a matching opening bracket", kind)
			}
		}
		if start < 0 {
			start, firstTokens = offset, append(firstTokens, kind)
		}
		inHeader, previous = inHeader || depth == 0 && (kind == token.FOR || kind == token.IF || kind == token.SWITCH), kind
	}
}

func isValidStatement(statement string) bool {
	_, err := parser.ParseExpr("func() {" + statement + "}")
	return err == nil
}

// IsIncomplete reports whether code ends in the middle of a statement.
func IsIncomplete(code string) bool {
	var tokens scanner.Scanner
	unclosed := false
	tokens.Init(token.NewFileSet().AddFile("", -1, len(code)+1), []byte(code+"\n"), func(_ token.Position, message string) {
		unclosed = unclosed || message == "raw string literal not terminated" || message == "comment not terminated"
	}, 0)
	for depth, previous := 0, token.SEMICOLON; ; {
		_, kind, _ := tokens.Scan()
		switch kind {
		case token.EOF:
			return unclosed || depth > 0 || previous != token.SEMICOLON && previous != token.ILLEGAL
		case token.LPAREN, token.LBRACK, token.LBRACE:
			depth++
		case token.RPAREN, token.RBRACK, token.RBRACE:
			if depth--; depth < 0 {
				return false
			}
		}
		previous = kind
	}
}
