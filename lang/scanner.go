package lang

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

type tokenKind uint8

const (
	endToken tokenKind = iota
	newlineToken
	nameToken
	numberToken
	stringToken
	symbolToken
)

type token struct {
	kind       tokenKind
	start, end int
	text       string
}

func (t token) is(symbol string) bool { return t.text == symbol && t.kind != stringToken }

// symbols lists the operators and delimiters, two-character ones first, so that the first match is the longest.
var symbols = [...]string{
	"**", "..", "==", "!=", "<=", ">=", "&&", "||", "+=", "-=", "*=", "/=", ":=",
	"+", "-", "*", "/", "^", "<", ">", "!", "?", ":", "=", ",", ";", ".", "(", ")", "[", "]", "{", "}",
}

type scanner struct {
	source *Source
	offset int
}

func (s *scanner) span(t token) Span { return Span{s.source, t.start, t.end} }

func (s *scanner) errorf(t token, format string, args ...any) error {
	return Errorf(s.span(t), format, args...)
}

func (s *scanner) consume(kind tokenKind, length int) token {
	s.offset += length
	return token{kind, s.offset - length, s.offset, s.source.Text[s.offset-length : s.offset]}
}

func (s *scanner) skipSpaceAndComment() {
	text := s.source.Text
	rest := strings.TrimLeftFunc(text[s.offset:], func(r rune) bool { return r != '\n' && unicode.IsSpace(r) || r == '\ufeff' })
	if strings.HasPrefix(rest, "#") {
		rest = rest[lineLength(rest):]
	}
	if s.offset = len(text) - len(rest); strings.HasPrefix(rest, "//") || strings.HasPrefix(rest, "/*") {
		s.offset = skipGoComments(text, s.offset)
	}
}

func lineLength(text string) int {
	line, _, _ := strings.Cut(text, "\n")
	return len(line)
}

func (s *scanner) next() (token, error) {
	s.skipSpaceAndComment()
	rest := s.source.Text[s.offset:]
	r, size := utf8.DecodeRuneInString(rest)
	switch {
	case rest == "":
		return s.consume(endToken, 0), nil
	case r == '\n':
		return s.consume(newlineToken, 1), nil
	case isNameStart(r):
		return s.consume(nameToken, len(rest)-len(strings.TrimLeftFunc(rest, isNamePart))), nil
	case isDigit(rest, 0), r == '.' && isDigit(rest, 1):
		return s.consume(numberToken, scanNumberLength(rest)), nil
	case r == '"' || r == '\'' || r == '`':
		return s.scanString(rest)
	case strings.HasPrefix(rest, "//"), strings.HasPrefix(rest, "/*"):
		return token{}, s.errorf(s.consume(symbolToken, 2), "%s is neither a comment nor a division here: start a comment with #, and write floor(a / b) to round down", rest[:2])
	}
	for _, symbol := range &symbols {
		if rest[0] == symbol[0] && strings.HasPrefix(rest, symbol) {
			return s.consume(symbolToken, len(symbol)), nil
		}
	}
	return token{}, s.errorf(s.consume(symbolToken, size), "unexpected character %s%s", strconv.QuoteRune(r), getCharacterHint(r))
}

// peek returns the next token without consuming it, or an endToken on a scan error.
func (s *scanner) peek() token {
	ahead := *s
	t, _ := ahead.next()
	return t
}

func getCharacterHint(r rune) string {
	switch r {
	case '%':
		return "; write mod(a, b) for a remainder"
	case '&', '|':
		return "; write and, or"
	case '@':
		return "; write dot(A, B) for a matrix product"
	case '−', '–', '—':
		return "; use the ASCII - for a minus"
	case '×', '·':
		return "; a product is *"
	case '²', '³':
		return "; a power is ^"
	case '“', '”', '‘', '’':
		return `; use ASCII quotes for a string, "like this"`
	case utf8.RuneError, 0:
		return "; save the script as UTF-8"
	}
	return ""
}

// describeNumberSuffix returns the error message for an identifier directly after a number: an implicit product, or
// another language's numeric literal.
func describeNumberSuffix(number, name token) string {
	literal, letters := number.text+name.text, strings.TrimRight(name.text, "0123456789")
	n, err := strconv.ParseUint(literal, 0, 64)
	switch {
	case number.end != name.start:
	case name.text[0] == '_':
		return "an underscore in a number must be between two digits, as in 1_000"
	case err == nil:
		return fmt.Sprintf("numbers are written in decimal: %s is %d", literal, n)
	case number.text == "0" && strings.ContainsAny(name.text[:1], "xXbBoO"):
		return "numbers are written in decimal"
	case strings.EqualFold(name.text, "e"), strings.EqualFold(letters, "d"):
		return fmt.Sprintf("an exponent is e and digits, as in %se-3, and a product is %[1]s*%s", number.text, name.text)
	}
	return fmt.Sprintf("implicit multiplication is not supported: write %s*%s", number.text, name.text)
}

func isNameStart(r rune) bool { return r == '_' || unicode.IsLetter(r) }

func isNamePart(r rune) bool {
	return isNameStart(r) || unicode.IsDigit(r) || unicode.Is(unicode.Mn, r)
}

// IsName reports whether a script can use name for a variable.
func IsName(name string) bool {
	s := scanner{source: &Source{Text: name}}
	t := s.peek()
	return t.kind == nameToken && t.text == name && !isReserved(name)
}

func isDigit(text string, i int) bool { return i < len(text) && '0' <= text[i] && text[i] <= '9' }

func scanNumberLength(text string) (n int) {
	skipDigits := func() {
		for isDigit(text, n) || n > 0 && isDigit(text, n-1) && strings.HasPrefix(text[n:], "_") && isDigit(text, n+1) {
			n++
		}
	}
	if skipDigits(); strings.HasPrefix(text[n:], ".") && !strings.HasPrefix(text[n:], "..") {
		n++
		skipDigits()
	}
	if n+1 < len(text) && (text[n] == 'e' || text[n] == 'E') {
		exponent := n + 1
		if text[exponent] == '+' || text[exponent] == '-' {
			exponent++
		}
		if isDigit(text, exponent) {
			n = exponent
			skipDigits()
		}
	}
	return n
}

func (s *scanner) scanString(rest string) (token, error) {
	quote := rest[0]
	for i := 1; i < len(rest); i++ {
		switch {
		case rest[i] == quote:
			return s.consume(stringToken, i+1), nil
		case quote == '`':
		case rest[i] == '\n':
			i = len(rest)
		case rest[i] == '\\':
			i++
		}
	}
	switch opening := s.consume(stringToken, 1); quote {
	case '`':
		return token{}, s.errorf(opening, "this string is never closed: %w", ErrIncomplete)
	case '\'':
		return token{}, s.errorf(opening, "this string is not closed on its line; for a transpose, write transpose(A)")
	default:
		return token{}, s.errorf(opening, "this string is not closed on its line")
	}
}

func unquote(literal string) (string, error) {
	quote, rest := literal[0], literal[1:len(literal)-1]
	if quote == '`' {
		return strings.ReplaceAll(rest, "\r\n", "\n"), nil
	}
	var text strings.Builder
	for rest != "" {
		if strings.HasPrefix(rest, `\'`) || strings.HasPrefix(rest, `\"`) { // either quote may be escaped in either string
			text.WriteByte(rest[1])
			rest = rest[2:]
			continue
		}
		r, _, tail, err := strconv.UnquoteChar(rest, quote)
		if err != nil {
			return "", errors.New(`this string has an unknown escape; write \\ for a backslash, or / in a path`)
		}
		text.WriteRune(r)
		rest = tail
	}
	return text.String(), nil
}
