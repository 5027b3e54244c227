package table

import (
	"bufio"
	"cmp"
	"encoding/csv"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode"
)

// Separators that are not one character.
const (
	oneColumn      rune = -iota - 1
	whitespace          // any run of whitespace
	wideWhitespace      // a tab, or two or more spaces
)

// splitRows splits text into rows of trimmed cells.
func splitRows(text string, separator rune) rowSeq {
	if separator == whitespace || separator == wideWhitespace {
		return splitWhitespace(text, separator == wideWhitespace)
	}
	if separator == oneColumn {
		separator = '\x1f'
	}
	return splitDelimited(text, separator)
}

// splitDelimited slices lines without quotes in place, and passes only the others to encoding/csv. That package copies
// each line, and the garbage collector lets the copies accumulate to the size of the text.
func splitDelimited(text string, separator rune) rowSeq {
	return func(yield func(record, error) bool) {
		buffered := bufio.NewReader(strings.NewReader(text))
		csvReader, delimiter := newCSVReader(buffered, separator, true), string(separator)
		var cells []string
		for rest, line := text, 1; rest != ""; {
			raw := rest[:cmp.Or(strings.IndexByte(rest, '\n')+1, len(rest))]
			row := record{line: line, startsWithQuote: raw[0] == '"'}
			if strings.Contains(raw, `"`) {
				var err error
				if row.cells, raw, err = readQuoted(csvReader, rest); err != nil {
					yield(record{}, fmt.Errorf("line %d has a quote that is not closed at the end of its cell", line))
					return
				}
				line += strings.Count(raw, "\n")
			} else {
				cells = appendCells(cells[:0], raw, delimiter)
				row.cells, line = cells, line+1
				_, _ = buffered.Discard(len(raw)) // keeps csvReader at the same offset
			}
			for j, cell := range row.cells {
				row.cells[j] = unescapeFormula(trimCell(cell))
			}
			if rest = rest[len(raw):]; !yield(row, nil) {
				return
			}
		}
	}
}

func appendCells(cells []string, line, separator string) []string {
	for more := true; more; {
		var cell string
		cell, line, more = strings.Cut(line, separator)
		cells = append(cells, cell)
	}
	return cells
}

func newCSVReader(r io.Reader, separator rune, lazy bool) *csv.Reader {
	reader := csv.NewReader(r)
	reader.Comma, reader.FieldsPerRecord, reader.ReuseRecord = separator, -1, true
	reader.LazyQuotes, reader.TrimLeadingSpace = lazy, !unicode.IsSpace(separator)
	return reader
}

// readQuoted returns the next record and the prefix of rest, the reader's remaining text, that it consumed.
func readQuoted(reader *csv.Reader, rest string) (cells []string, raw string, err error) {
	from := reader.InputOffset()
	cells, err = reader.Read()
	raw = rest[:reader.InputOffset()-from]
	// Lazy quotes accept an inch mark, but an unclosed quote would consume later rows, so a multiline record is reparsed strictly.
	if err == nil && slices.ContainsFunc(cells, func(cell string) bool { return strings.Contains(cell, "\n") }) {
		_, err = newCSVReader(strings.NewReader(raw), reader.Comma, false).Read()
	}
	return cells, raw, err
}

func splitWhitespace(text string, wide bool) rowSeq {
	return func(yield func(record, error) bool) {
		var row record
		for line := range strings.Lines(text) {
			row.line, row.cells, row.startsWithQuote = row.line+1, appendFields(row.cells[:0], line, wide), line[0] == '"'
			if !yield(row, nil) {
				return
			}
		}
	}
}

// appendFields appends the whitespace-separated fields of line. A non-breaking space separates fields only in a line that
// has no ordinary space and is not one number.
func appendFields(cells []string, line string, wide bool) []string {
	line = trimCell(line)
	if !strings.ContainsAny(line, " \t") && strings.ContainsFunc(line, unicode.IsSpace) && !IsNumber(line) {
		line = strings.Map(func(r rune) rune {
			if unicode.IsSpace(r) {
				return ' '
			}
			return r
		}, line)
	}
	for ; line != ""; line = strings.TrimLeftFunc(line, unicode.IsSpace) {
		var cell string
		cell, line = cutField(line, wide)
		cells = append(cells, trimCell(cell))
	}
	return cells
}

func cutField(line string, wide bool) (field, rest string) {
	if line[0] == '"' {
		if quoted, rest, closed := strings.Cut(line[1:], `"`); closed {
			return quoted, rest
		}
	}
	for i := range len(line) {
		if line[i] == '\t' || line[i] == ' ' && (!wide || i+1 < len(line) && line[i+1] <= ' ') {
			return line[:i], line[i:]
		}
	}
	return line, ""
}
