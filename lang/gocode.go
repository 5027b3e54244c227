package lang

import (
	"bytes"
	goparser "go/parser"
	goscanner "go/scanner"
	gotoken "go/token"
	"regexp"
	"strings"
	"sync"
)

// goCode is the parser's state for extracting Go statements.
type goCode struct {
	text       []byte // the script, with spaces over the # comments found so far in Go code
	blanked    bool
	statements []*Go
}

func (p *parser) startsGo(first, second token) bool {
	if first.kind != nameToken {
		return false
	}
	ahead := p.scanner
	switch first.text {
	case "import", "func", "type", "const", "var":
		return true
	case "package":
		return second.kind == nameToken && !isReserved(second.text)
	case "go":
		if second.is("{") || second.kind == nameToken {
			return true
		}
	case "for", "if":
		t, _ := ahead.next()
		for !endsStatement(t) && !t.is("{") && !t.is(":=") {
			t, _ = ahead.next()
		}
		return t.is(":=")
	}
	t, _ := ahead.next()
	for t.is(",") {
		if t, _ = ahead.next(); t.kind != nameToken {
			return false
		}
		t, _ = ahead.next()
	}
	return t.is(":=")
}

func (p *parser) parseGoStatement(first, second token) (Statement, error) {
	if isAssignment(second) {
		return nil, p.errorf(first, "a statement that starts with %s is Go, so a variable needs another name", first.text)
	}
	if p.definition != "" {
		return nil, p.errorf(first, "a %s's body cannot contain Go: assign with =, or write a func and call it", p.definition)
	}
	if p.text == nil {
		p.text = []byte(p.source.Text)
	}
	start, block := first.start, first.is("go") && second.is("{")
	if block {
		start = second.start
	}
	end, err := p.findGoEnd(start, first.is("for") || first.is("if"), block)
	if err != nil {
		return nil, err
	}
	for first.is("package") { // a whole program extends over the declarations that follow
		offset, keyword := findGoKeyword(p.source.Text, end)
		if keyword == gotoken.ILLEGAL || keyword == gotoken.PACKAGE {
			end += len(trailingCommentPattern().FindString(p.source.Text[end:]))
			break
		}
		if end, err = p.findGoEnd(offset, false, false); err != nil {
			return nil, err
		}
	}
	if p.offset = end; block {
		start, end = start+1, end-1
	}
	statement := &Go{Span{p.source, start, end}}
	p.statements = append(p.statements, statement)
	return statement, nil
}

// trailingCommentPattern matches the Go comments after the last declaration of a whole program.
var trailingCommentPattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^(\s*(//.*|/\*(?s:.*?)\*/))*`) })

// findGoKeyword skips white space, semicolons and Go comments from offset start. If a package clause or a declaration follows,
// it returns its offset and keyword, and otherwise gotoken.ILLEGAL.
func findGoKeyword(text string, start int) (int, gotoken.Token) {
	for rest := text[start:]; ; {
		rest = strings.TrimLeft(rest, " \t\r\n;")
		switch {
		case strings.HasPrefix(rest, "//"):
			rest = rest[lineLength(rest):]
		case strings.HasPrefix(rest, "/*"):
			_, rest, _ = strings.Cut(rest[2:], "*/")
		default:
			switch keyword := gotoken.Lookup(rest[:len(rest)-len(strings.TrimLeftFunc(rest, isNamePart))]); keyword {
			case gotoken.PACKAGE, gotoken.IMPORT, gotoken.CONST, gotoken.VAR, gotoken.TYPE, gotoken.FUNC:
				return len(text) - len(rest), keyword
			}
			return start, gotoken.ILLEGAL
		}
	}
}

// skipGoComments returns the offset after the Go comments at start, if they begin a line and precede a Go declaration.
// Otherwise it returns start.
func skipGoComments(text string, start int) int {
	if before := strings.TrimRight(text[:start], " \t\ufeff"); before != "" && !strings.HasSuffix(before, "\n") {
		return start
	}
	offset, _ := findGoKeyword(text, start)
	return offset
}

// findGoEnd returns the byte offset at which the Go statement at start ends. If hasHeader is set (for, if), a semicolon
// may separate the header's clauses. If isBlock is set, the statement ends at the brace that matches its first.
func (p *parser) findGoEnd(start int, hasHeader, isBlock bool) (end int, err error) {
	tokens := goScanner{code: &p.goCode}
	tokens.restart(start)
	var open []token
	for previous := gotoken.ILLEGAL; ; {
		offset, kind, literal := tokens.next()
		current := token{symbolToken, offset, min(offset+1, len(p.text)), kind.String()}
		switch kind {
		case gotoken.EOF:
			if len(open) > 0 {
				current = open[len(open)-1]
				return 0, p.errorf(current, "this %s is never closed: %w", current.text, ErrIncomplete)
			}
			return 0, p.errorf(current, "incomplete Go statement: %w", ErrIncomplete)
		case gotoken.LPAREN, gotoken.LBRACK, gotoken.LBRACE:
			if open = append(open, current); p.depth+len(open) > MaxNesting {
				return 0, p.errorf(current, "%w", ErrTooNested)
			}
		case gotoken.RPAREN, gotoken.RBRACK, gotoken.RBRACE:
			if len(open) == 0 {
				return offset, nil
			}
			if open = open[:len(open)-1]; isBlock && len(open) == 0 {
				return offset + 1, nil
			}
		case gotoken.STRING:
			if literal[0] == '`' && strings.Count(literal, "`") < 2 {
				return 0, p.errorf(current, "this string is never closed: %w", ErrIncomplete)
			}
		case gotoken.SEMICOLON:
			if len(open) == 0 && (!hasHeader || literal == "\n" || previous == gotoken.RBRACE && isGoStatement(p.text[start:offset])) {
				return offset, nil
			}
		}
		previous = kind
	}
}

func isGoStatement(code []byte) bool {
	_, err := goparser.ParseExpr("func() {" + string(code) + "}")
	return err == nil
}

// goScanner wraps go/scanner to skip # comments, which it overwrites with spaces in code.text.
type goScanner struct {
	code       *goCode
	scanner    goscanner.Scanner
	file       *gotoken.File
	base, last int // byte offsets of the scanner's start and of its last token; last is -1 after a newline
}

func (g *goScanner) restart(at int) {
	g.base, g.file = at, gotoken.NewFileSet().AddFile("", -1, len(g.code.text)-at)
	g.scanner.Init(g.file, g.code.text[at:], nil, 0)
}

func (g *goScanner) next() (at int, kind gotoken.Token, literal string) {
	for {
		position, kind, literal := g.scanner.Scan()
		at = g.base + g.file.Offset(position)
		if kind != gotoken.ILLEGAL || literal != "#" {
			if kind != gotoken.SEMICOLON || literal != "\n" {
				g.last = at
			} else {
				g.last = -1
			}
			return at, kind, literal
		}
		comment, _, _ := bytes.Cut(g.code.text[at:], []byte("\n"))
		copy(comment, bytes.Repeat([]byte(" "), len(comment)))
		g.code.blanked = true
		if g.last < 0 {
			g.restart(at)
			continue
		}
		g.restart(g.last) // the previous token decides whether the newline inserts a semicolon
		g.scanner.Scan()
	}
}

// blankGoComments points every Go statement at the copy of the source that has no # comments.
func (p *parser) blankGoComments() {
	if !p.blanked {
		return
	}
	source := &Source{p.source.Name, string(p.text)}
	for _, statement := range p.statements {
		statement.Code.Source = source
	}
}
