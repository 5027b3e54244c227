package lang

// Parse returns the statements of a script, or an *Error.
func Parse(source *Source) ([]Statement, error) {
	if len(source.Text) > MaxScript {
		return nil, Errorf(Span{Source: source}, "%w", ErrTooLong)
	}
	p := &parser{scanner: scanner{source: source}}
	statements, err := p.parseStatements()
	if err != nil {
		return nil, err
	}
	if t := p.peek(); t.kind != endToken {
		return nil, p.errorf(t, "unmatched }")
	}
	p.blankGoComments()
	return statements, nil
}

type parser struct {
	scanner
	depth       int
	elseIfDepth int    // total length of the else-if chains being parsed
	definition  string // "model" or "function" inside the body of one
	loopDepth   int    // of the loops within that body, or at the top level
	goCode
	skeletonBuilder
}

func isReserved(name string) bool {
	switch name {
	case "and", "or", "not", "in", "if", "else", "for", "return", "true", "false":
		return true
	}
	return false
}

// parseStatements parses up to a closing brace or the end of the source, and consumes neither.
func (p *parser) parseStatements() (list []Statement, err error) {
	for {
		before := p.offset
		first, err := p.next()
		switch {
		case err != nil:
			return nil, err
		case first.kind == endToken || first.is("}"):
			p.offset = before
			return list, nil
		case first.kind == newlineToken || first.is(";"):
			continue
		}
		statement, err := p.parseStatement(first)
		if err != nil {
			return nil, err
		}
		list = append(list, statement)
		ahead := p.scanner
		if t, err := ahead.next(); err != nil {
			return nil, err
		} else if !endsStatement(t) {
			return nil, p.errorf(t, "unexpected %s after the end of a statement", t.text)
		}
	}
}

func endsStatement(t token) bool {
	return t.kind == endToken || t.kind == newlineToken || t.is(";") || t.is("}")
}

func (p *parser) parseStatement(first token) (Statement, error) {
	second := p.peek()
	if p.startsGo(first, second) {
		return p.parseGoStatement(first, second)
	}
	if first.kind == nameToken && !isAssignment(second) {
		switch first.text {
		case "for":
			return p.parseFor()
		case "if":
			return p.parseIf()
		case "else":
			return nil, p.errorf(first, "else without a matching if")
		case "while":
			if statement, ok, err := p.parseWhile(first, second); ok {
				return statement, err
			}
		case "break", "continue":
			if endsStatement(second) && p.loopDepth == 0 {
				return nil, p.errorf(first, "%s is only allowed in a loop", first.text)
			} else if endsStatement(second) {
				return &Jump{IsContinue: first.text == "continue"}, nil
			}
		case "function":
			if second.kind == nameToken && !isReserved(second.text) {
				return p.parseFunction(first)
			}
		case "return":
			return p.parseReturn(first)
		case "assert":
			return p.parseAssert(first)
		case "include":
			return p.parseInclude(first)
		case "model":
			if second.kind == nameToken && !isReserved(second.text) {
				return p.parseModel(first)
			}
		}
	}
	p.offset = first.start
	return p.parseSimpleStatement()
}

func isAssignment(t token) bool {
	return t.is("=") || t.is("+=") || t.is("-=") || t.is("*=") || t.is("/=")
}

// parseSimpleStatement parses an assignment or an expression statement.
func (p *parser) parseSimpleStatement() (Statement, error) {
	left, err := p.parseExpressionList()
	if err != nil {
		return nil, err
	}
	operator := p.peek()
	if !isAssignment(operator) {
		if len(left) > 1 {
			return nil, Errorf(left[1].FirstSpan(), "a comma does not make a vector: write [a, b], and a decimal as 1.5")
		}
		return &ExprStatement{left[0]}, nil
	}
	for _, target := range left {
		for target.Kind == Field || target.Kind == Index {
			target = target.Args[0]
		}
		if target.Kind == Call {
			return nil, Errorf(target.Span, "cannot assign to a call; to define a model, begin with the word model")
		} else if target.Kind != Name {
			return nil, Errorf(target.Span, "only a variable, an element or a column can be assigned to")
		}
	}
	if len(left) > 1 && !operator.is("=") {
		return nil, p.errorf(operator, "%s takes one target", operator.text)
	}
	p.offset = operator.end
	p.skipNewlines()
	right, err := p.parseExpressionList()
	switch {
	case err != nil:
		return nil, err
	case len(right) == 1:
		return &Assign{left, p.span(operator), right[0]}, nil
	case len(right) != len(left):
		return nil, Errorf(right[1].FirstSpan(), "%d values for %d on the left: write [a, b] for a vector, and a decimal as 1.5", len(right), len(left))
	}
	return &Assign{left, p.span(operator), &Expr{Kind: BracketLiteral, Span: right[0].FirstSpan(), Args: right}}, nil
}

func (p *parser) skipNewlines() {
	for t := p.peek(); t.kind == newlineToken; t = p.peek() {
		p.offset = t.end
	}
}

// accept consumes the next token if it equals text, and reports whether it did.
func (p *parser) accept(text string) bool {
	t := p.peek()
	if t.is(text) {
		p.offset = t.end
	}
	return t.is(text)
}

// expect consumes a token that must equal text or, if text is empty, be a non-reserved identifier. description names
// the expected token in the error.
func (p *parser) expect(text, description string) (token, error) {
	t, err := p.next()
	switch {
	case err != nil:
		return t, err
	case t.kind == endToken:
		return t, p.errorf(t, "expected %s: %w", description, ErrIncomplete)
	case text == "" && isReserved(t.text):
		return t, p.errorf(t, "%s is a keyword, so it cannot be %s", t.text, description)
	case text == "" && t.kind != nameToken, text != "" && !t.is(text):
		return t, p.errorf(t, "expected %s", description)
	}
	return t, nil
}

// parseExpressionList parses comma-separated expressions.
func (p *parser) parseExpressionList() (list []*Expr, err error) {
	for {
		e, err := p.parseExpression()
		if err != nil {
			return nil, err
		}
		if list = append(list, e); !p.accept(",") {
			return list, nil
		}
		p.skipNewlines()
	}
}

func (p *parser) parseBlock() ([]Statement, error) {
	if t := p.peek(); t.is("=") {
		return nil, p.errorf(t, "unexpected =; write == to compare")
	}
	p.skipNewlines()
	opening, err := p.expect("{", "{ to open a block")
	if err != nil {
		return nil, err
	}
	if err := p.incrementDepth(opening); err != nil {
		return nil, err
	}
	body, err := p.parseStatements()
	if p.depth--; err == nil && !p.accept("}") {
		err = p.errorf(opening, "this { is never closed: %w", ErrIncomplete)
	}
	return body, err
}

func (p *parser) incrementDepth(t token) error {
	if p.depth++; p.depth > MaxNesting {
		return p.errorf(t, "%w", ErrTooNested)
	}
	return nil
}

func (p *parser) parseFor() (Statement, error) {
	name, err := p.expect("", "the loop's variable, as in for i in 1..5 { }")
	if err != nil {
		return nil, err
	}
	if _, err := p.expect("in", "in, as in for i in 1..5 { }"); err != nil {
		return nil, err
	}
	loop := &For{Name: p.span(name)}
	if loop.Iterable, err = p.parseExpression(); err != nil {
		return nil, err
	}
	loop.Body, err = p.parseLoopBody()
	return loop, err
}

// parseWhile reports false if the keyword is a variable, as in while[0] = 1.
func (p *parser) parseWhile(keyword, next token) (_ Statement, isLoop bool, err error) {
	if endsStatement(next) || next.is(",") || next.is(".") || next.is("[") && next.start == keyword.end {
		return nil, false, nil
	}
	loop := &While{Span: p.span(keyword)}
	if loop.Condition, err = p.parseExpression(); err == nil {
		loop.Body, err = p.parseLoopBody()
	}
	return loop, true, err
}

func (p *parser) parseLoopBody() ([]Statement, error) {
	p.loopDepth++
	defer func() { p.loopDepth-- }()
	return p.parseBlock()
}

func (p *parser) parseIf() (_ Statement, err error) {
	var statement If
	if statement.Condition, err = p.parseExpression(); err != nil {
		return nil, err
	}
	if statement.Then, err = p.parseBlock(); err != nil {
		return nil, err
	}
	end := p.offset
	if p.skipNewlines(); !p.accept("else") {
		p.offset = end
		return &statement, nil
	}
	next := p.peek()
	if !p.accept("if") {
		statement.Else, err = p.parseBlock()
		return &statement, err
	}
	if p.elseIfDepth++; p.elseIfDepth > maxChainLength {
		return nil, p.errorf(next, "the else-if chain exceeds the limit of 100,000 branches")
	}
	nested, err := p.parseIf()
	p.elseIfDepth--
	statement.Else = []Statement{nested}
	return &statement, err
}

func (p *parser) parseAssert(keyword token) (Statement, error) {
	parts, err := p.parseExpressionList()
	if err != nil {
		return nil, err
	}
	assert := &Assert{Span: Span{p.source, keyword.start, p.offset}, Condition: parts[0]}
	if len(parts) > 2 {
		return nil, Errorf(parts[2].FirstSpan(), `assert takes a condition and a message: assert c, "message"`)
	} else if len(parts) == 2 {
		assert.Message = parts[1]
	}
	return assert, nil
}

func (p *parser) parseInclude(keyword token) (Statement, error) {
	if p.definition != "" {
		return nil, p.errorf(keyword, "a %s cannot include a file", p.definition)
	}
	path, err := p.parseExpression()
	return &Include{path}, err
}
