package lang

import (
	"errors"
	"slices"
	"strings"

	"github.com/expr-lang/expr/conf"
	"github.com/expr-lang/expr/file"
	exprparser "github.com/expr-lang/expr/parser"
)

// skeletonBuilder rewrites an expression as a skeleton for expr's parser, in which every identifier and literal is the
// identifier v. expr thus supplies the grammar and precedence, but its reserved words, builtins, comments and integer
// type never apply. Two forms that it lacks are rewritten: f(c=4) becomes f(c, 4), and m[i, j] becomes m[i][j].
type skeletonBuilder struct {
	skeleton     strings.Builder
	tokens       []skeletonToken
	openBrackets []openBracket
}

// skeletonToken is a source token and its byte offset in the skeleton.
type skeletonToken struct {
	token
	offset  int
	depth   int  // number of enclosing brackets
	isLabel bool // the token is the name of a named argument
}

type bracketRole uint8

const (
	plainBracket bracketRole = iota
	callBracket
	indexBracket
)

type openBracket struct {
	token
	role bracketRole
}

func (b *skeletonBuilder) emit(t token, text string, isLabel bool) {
	b.tokens = append(b.tokens, skeletonToken{t, b.skeleton.Len(), len(b.openBrackets), isLabel})
	b.skeleton.WriteString(text)
	b.skeleton.WriteByte(' ')
}

func (b *skeletonBuilder) findToken(location file.Location) skeletonToken {
	i, found := slices.BinarySearchFunc(b.tokens, location.From, func(p skeletonToken, offset int) int { return p.offset - offset })
	if !found {
		i = max(i-1, 0)
	}
	return b.tokens[i]
}

// findDepth returns the number of brackets that enclose the token at span.
func (b *skeletonBuilder) findDepth(span Span) int {
	i, _ := slices.BinarySearchFunc(b.tokens, span.Start, func(p skeletonToken, start int) int { return p.start - start })
	return b.tokens[i].depth
}

func (b *skeletonBuilder) innermostBracket() openBracket {
	if len(b.openBrackets) == 0 {
		return openBracket{}
	}
	return b.openBrackets[len(b.openBrackets)-1]
}

// parseExpression parses one expression, and does not consume the token that terminates it.
func (p *parser) parseExpression() (*Expr, error) {
	p.skeleton.Reset()
	p.tokens, p.openBrackets = p.tokens[:0], p.openBrackets[:0]
	stop, err := p.buildSkeleton()
	if err != nil {
		return nil, err
	}
	p.emit(stop, "", false)
	tree, err := exprparser.ParseWithConfig(p.skeleton.String(), &conf.Config{})
	if located := (*file.Error)(nil); errors.As(err, &located) {
		return nil, p.translateError(located, stop)
	} else if err != nil {
		return nil, p.errorf(stop, "%w", err)
	}
	return p.convertNode(tree.Node, 0)
}

// translateError converts an error of expr's parser to one with a source position. stop is the terminating token.
func (p *parser) translateError(err *file.Error, stop token) error {
	t := p.findToken(err.Location).token
	switch {
	case strings.Contains(err.Message, "nesting"):
		return p.errorf(t, "%w", ErrTooNested)
	case strings.Contains(err.Message, "EOF"), strings.Contains(err.Message, "end of expression"):
		return p.errorf(stop, "incomplete expression; a conditional is written c ? a : b")
	}
	return p.errorf(t, "unexpected %s", t.text)
}

// buildSkeleton scans one expression into the skeleton, and returns the terminating token. It reports most syntax
// errors, since it tracks whether an operand or an operator is expected next.
func (p *parser) buildSkeleton() (stop token, err error) {
	var previous token
	afterValue := false
	for {
		before := p.offset
		t, err := p.next()
		if err != nil {
			return t, err
		}
		started := len(p.tokens) > 0
		isLabel := t.kind == nameToken && p.innermostBracket().role == callBracket &&
			(previous.is("(") || previous.is(",")) && p.peek().is("=")
		switch {
		case t.kind == newlineToken && (len(p.openBrackets) > 0 || started && !afterValue):
			continue
		case len(p.openBrackets) == 0 && endsExpression(t):
			p.offset = before
			return t, p.checkComplete(t, previous, afterValue)
		case endsStatement(t) || t.is("{"):
			return t, p.newUnclosedError(p.innermostBracket(), t)
		case t.kind != symbolToken && (isLabel || previous.is(".") || !isWordOperator(t)):
			if err := p.emitOperand(t, previous, afterValue, isLabel); err != nil {
				return t, err
			}
			if afterValue = !isLabel; isLabel {
				t, _ = p.next()
				p.emit(t, ",", false)
			}
		default:
			if err := p.emitPunctuation(t, previous, afterValue); err != nil {
				return t, err
			}
			afterValue = t.is(")") || t.is("]")
		}
		previous = t
	}
}

func isWordOperator(t token) bool { return t.is("and") || t.is("or") || t.is("not") }

func endsExpression(t token) bool {
	return endsStatement(t) || isAssignment(t) || t.is(",") || t.is("{") || t.is(")") || t.is("]")
}

func (p *parser) checkComplete(stop, previous token, afterValue bool) error {
	switch {
	case afterValue:
		return nil
	case stop.kind == endToken:
		return p.errorf(stop, "expected a value: %w", ErrIncomplete)
	case len(p.tokens) > 0:
		return p.errorf(stop, "expected a value after %s", previous.text)
	case stop.kind == newlineToken:
		return p.errorf(stop, "expected a value")
	}
	return p.errorf(stop, "expected a value before %s", stop.text)
}

func (p *parser) newUnclosedError(bracket openBracket, t token) error {
	switch {
	case t.kind == endToken:
		return p.errorf(bracket.token, "this %s is never closed: %w", bracket.text, ErrIncomplete)
	case t.is(";") && bracket.is("["):
		return p.errorf(t, "unexpected ; in brackets: write a matrix as [[1, 2], [3, 4]]")
	case t.is(";") && bracket.role == callBracket:
		return p.errorf(t, "unexpected ; in a call: inputs and covariates are both separated by commas")
	}
	return p.errorf(bracket.token, "this %s is not closed before %s", bracket.text, t.text)
}

func (p *parser) emitOperand(t, previous token, afterValue, isLabel bool) error {
	switch {
	case afterValue && p.hasNewlineBetween(previous, t):
		return p.errorf(t, "unexpected %s: a comma or a closing bracket is missing before it", t.text)
	case afterValue && previous.kind == numberToken && t.kind == nameToken && !isReserved(t.text):
		return p.errorf(t, "%s", describeNumberSuffix(previous, t))
	case afterValue:
		return p.errorf(t, "unexpected %s: an operator or a comma is missing before it", t.text)
	case previous.is(".") && t.kind != nameToken:
		return p.errorf(t, `expected a field's name after the dot; for any other name, write t["name"]`)
	case isReserved(t.text) && !isLabel && !previous.is(".") && !t.is("true") && !t.is("false"):
		return p.errorf(t, "%s is a keyword, so it cannot be a variable", t.text)
	}
	p.emit(t, "v", isLabel)
	return nil
}

func (p *parser) hasNewlineBetween(a, b token) bool {
	return strings.Contains(p.source.Text[a.end:b.start], "\n")
}

func (p *parser) emitPunctuation(t, previous token, afterValue bool) error {
	text, inner := t.text, p.innermostBracket()
	switch {
	case previous.is("."):
		return p.errorf(t, "unexpected %s after a dot; operators already work element by element", t.text)
	case t.is("(") && afterValue && previous.kind != nameToken:
		return p.errorf(t, "unexpected (: an operator or a comma is missing before it")
	case t.is("(") || t.is("["):
		role := plainBracket
		if afterValue && t.is("(") {
			role = callBracket
		} else if afterValue {
			role = indexBracket
		}
		if p.openBrackets = append(p.openBrackets, openBracket{t, role}); p.depth+len(p.openBrackets) > MaxNesting {
			return p.errorf(t, "%w", ErrTooNested)
		}
	case previous.is("=") && (t.is(")") || t.is(",")):
		return p.errorf(t, "expected a value after =")
	case t.is(")") || t.is("]"):
		if t.is(")") != inner.is("(") {
			return p.errorf(t, "this %s does not close the %s before it", t.text, inner.text)
		}
		p.openBrackets = p.openBrackets[:len(p.openBrackets)-1]
	case t.is(",") && inner.role == indexBracket:
		p.emit(t, "]", false)
		text = "["
	case t.is("="):
		return p.errorf(t, "unexpected =; write == to compare, and name=value only for an argument")
	case isAssignment(t) || t.is(":="):
		return p.errorf(t, "unexpected %s inside an expression", t.text)
	}
	p.emit(t, text, false)
	return nil
}
