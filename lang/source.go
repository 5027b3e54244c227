// Package lang parses a script into statements. It has its own scanner and statement parser, and uses expr's parser
// for expressions. Go statements are extracted as source text, which the runtime type-checks.
package lang

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Source is a script and the name under which errors cite it.
type Source struct {
	Name, Text string
}

// Span is a range of bytes in a Source.
type Span struct {
	Source     *Source
	Start, End int
}

// Text returns the source text of the span.
func (s Span) Text() string { return s.Source.Text[s.Start:s.End] }

// Position returns the line and column of the span's start, counted from 1 and in characters.
func (s Span) Position() (line, column int) {
	before := s.Source.Text[:s.Start]
	return strings.Count(before, "\n") + 1, utf8.RuneCountInString(before[strings.LastIndexByte(before, '\n')+1:]) + 1
}

func (s Span) String() string {
	line, column := s.Position()
	return fmt.Sprintf("%s:%d:%d", s.Source.Name, line, column)
}

// Error is an error with its position in a script.
type Error struct {
	Span Span
	Err  error
	// Callers is the stack of enclosing calls and includes, innermost first.
	Callers []Span
}

// Errorf returns an *Error with a formatted cause.
func Errorf(span Span, format string, args ...any) error {
	return &Error{Span: span, Err: fmt.Errorf(format, args...)}
}

// ErrIncomplete is wrapped by the error for a script that more lines could complete.
var ErrIncomplete = errors.New("unexpected end of input")

func (e *Error) Error() string { return e.Span.String() + ": " + e.Err.Error() }
func (e *Error) Unwrap() error { return e.Err }

// Render returns the position and the cause, the source line with a caret under the position, and the callers.
func (e *Error) Render() string {
	const contextWidth = 70 // characters kept on each side of the position in a long line
	text := e.Span.Source.Text
	start := strings.LastIndexByte(text[:e.Span.Start], '\n') + 1
	rest, _, _ := strings.Cut(text[e.Span.Start:], "\n")
	before, after := []rune(text[start:e.Span.Start]), []rune(strings.TrimRight(rest, "\r"))
	if len(before) > 2*contextWidth {
		before = append([]rune("..."), before[len(before)-contextWidth:]...)
	}
	if len(after) > 2*contextWidth {
		after = append(after[:contextWidth], []rune("...")...)
	}
	indent := strings.Map(func(r rune) rune {
		switch {
		case r == '\t':
			return r
		case unicode.Is(unicode.Mn, r):
			return -1
		case unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Hangul):
			return '\u3000' // a full-width space
		}
		return ' '
	}, string(before))
	line := strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\t' {
			return unicode.ReplacementChar
		}
		return r
	}, string(before)+string(after))
	rendered := fmt.Sprintf("%v\n    %s\n    %s^", e, line, indent)
	for _, caller := range e.Callers {
		rendered += "\n  reached from " + caller.String()
	}
	return rendered
}
