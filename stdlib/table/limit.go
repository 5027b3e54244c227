package table

import (
	"errors"
	"strings"
	"unicode/utf8"

	"github.com/wellposed/wellposed/stdlib/num"
)

// MaxFileSize is the maximum size of a table's file, in bytes.
const MaxFileSize = 1 << 30

// ErrTooLarge is returned for a file larger than MaxFileSize.
var ErrTooLarge = errors.New("the file exceeds the limit of 1 GiB for a table")

var errTooManyCells = errors.New("the file exceeds the limit of 2^27 (134,217,728) cells in one table")

// checkCellCount rejects a text with more than num.MaxSize cells without parsing it. The count is lineCount plus the
// number of unquoted separators.
func checkCellCount(text string, separator rune, lineCount int) error {
	maxSeparators, separators := num.MaxSize-lineCount, 0
	switch {
	case len(text) <= maxSeparators, separator == oneColumn:
	case separator < 0:
		separators = countWhitespaceRuns(text, separator == wideWhitespace, maxSeparators)
	default:
		separators = strings.Count(text, string(separator))
		if separators > maxSeparators && strings.Contains(text, `"`) {
			separators = countUnquoted(text, separator, maxSeparators)
		}
	}
	if separators > maxSeparators {
		return errTooManyCells
	}
	return nil
}

// countUnquoted counts the separators outside quotes, stopping at limit + 1. It returns 0 for a non-ASCII separator.
func countUnquoted(text string, separator rune, limit int) (n int) {
	quoted := false
	for i := 0; i < len(text) && n <= limit && separator < utf8.RuneSelf; i++ {
		switch c := text[i]; {
		case c == '"':
			quoted = !quoted
		case rune(c) == separator && !quoted:
			n++
		}
	}
	return n
}

// countWhitespaceRuns counts the whitespace separators between cells, stopping at limit + 1.
func countWhitespaceRuns(text string, wide bool, limit int) (n int) {
	quoted, inLine, runWidth := false, false, 0
	for i := 0; i < len(text) && n <= limit; i++ {
		switch c := text[i]; {
		case c == '\n':
			quoted, inLine = false, false
		case c == '\t', c == ' ' && !wide:
			runWidth += 2
		case c <= ' ':
			runWidth++
		default:
			if runWidth >= 2 && inLine && !quoted {
				n++
			}
			quoted, inLine, runWidth = quoted != (c == '"'), true, 0
		}
	}
	return n
}
