package table

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"golang.org/x/text/unicode/norm"
)

// jsonPrefixSize is the number of leading bytes that are examined to detect JSON.
const jsonPrefixSize = 1 << 12

var jsonStart = regexp.MustCompile(`^\s*(\{\s*["}]|\[\s*[-\d"\[\]{n][^\n]*[\[\]{},]\s*(\n|$)|\[\s*(\n|\]))`)

func looksLikeJSON(text string) bool {
	last := strings.TrimSpace(text[max(0, len(text)-64):])
	head := text[:min(len(text), jsonPrefixSize)]
	return jsonStart.MatchString(head) || strings.HasPrefix(head, "[") && (strings.HasSuffix(last, "]") || strings.HasPrefix(head, "[{"))
}

// jsonPreamble matches the comments or the Markdown fence that may have been copied along with JSON.
var jsonPreamble = regexp.MustCompile("^(\\s*(//|```).*\n)+")

// rejectWrappedJSON returns an error for JSON after a jsonPreamble, which would otherwise parse as a column of labels.
func rejectWrappedJSON(text string) error {
	if preamble := jsonPreamble.FindString(text[:min(len(text), jsonPrefixSize)]); preamble != "" && looksLikeJSON(text[len(preamble):]) {
		return fmt.Errorf("JSON follows line %d, but JSON allows no comments or code fences; remove them", strings.Count(preamble, "\n"))
	}
	return nil
}

var errNestedCell = errors.New("a cell holds an array or an object; expected a number, a string or null")

// jsonReader collects the cells of a JSON file from its token stream, which preserves the order of object keys.
type jsonReader struct {
	*json.Decoder
	ctx           context.Context
	names         []string
	columnIndices map[string]int
	grid          Grid
}

// parseJSON reads an array of records, JSON Lines, an object of columns, or an array of rows or numbers.
// Errors from column conversion report the record number as the line.
func parseJSON(ctx context.Context, text string, options *ReadOptions) (*Table, error) {
	if err := checkCellCount(text, ',', 1); err != nil {
		return nil, err
	}
	text = replaceNonFinite(text)
	reader := &jsonReader{Decoder: json.NewDecoder(strings.NewReader(text)), ctx: ctx, columnIndices: map[string]int{}}
	reader.UseNumber()
	read := reader.readDocument
	if keyedJSONStart.MatchString(text[:min(len(text), jsonPrefixSize)]) {
		read = reader.readKeyedDocument
	}
	if err := read(); err != nil {
		if errors.Is(err, io.EOF) {
			err = io.ErrUnexpectedEOF
		}
		return nil, fmt.Errorf("JSON, line %d: %w", 1+strings.Count(text[:reader.InputOffset()], "\n"), err)
	}
	if len(reader.names) == 0 {
		return reader.grid.newSource(options.Skip, false).readTable(ctx, options)
	}
	l := &layout{names: reader.names, header: record{line: -1}, width: len(reader.names), dataOnly: true}
	return reader.grid.newSource(options.Skip, true).readWithLayout(ctx, l, options)
}

func (reader *jsonReader) readDocument() error {
	for {
		switch opening, err := reader.Token(); {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case opening == json.Delim('['):
			if err := reader.forEachItem(reader.readElement); err != nil {
				return err
			}
		case opening == json.Delim('{'):
			if err := reader.readObject(true); err != nil {
				return err
			}
		default:
			return errors.New("expected an array of records or an object of columns")
		}
	}
}

// forEachItem calls visit with the first token of each item, and consumes the closing delimiter.
func (reader *jsonReader) forEachItem(visit func(json.Token) error) error {
	for reader.More() {
		token, err := reader.Token()
		if err == nil {
			err = visit(token)
		}
		if err != nil {
			return err
		}
	}
	_, err := reader.Token()
	return err
}

func (reader *jsonReader) readElement(token json.Token) error {
	i, j := len(reader.grid.rows), -1
	switch token {
	case json.Delim('{'):
		return reader.readObject(false)
	case json.Delim('['):
		err := reader.forEachItem(func(cell json.Token) error { j++; return reader.setCell(i, j, cell) })
		if err == nil && i > 0 && j+1 != len(reader.grid.rows[0]) {
			err = fmt.Errorf("row %d has %d cells, but the first has %d", i+1, j+1, len(reader.grid.rows[0]))
		}
		return err
	}
	return reader.setCell(i, 0, token)
}

// readObject reads one record or, if topLevel, an object of columns or a wrapper around an array of records.
func (reader *jsonReader) readObject(topLevel bool) error {
	start, length, seen := len(reader.grid.rows), -1, map[string]bool{}
	return reader.forEachItem(func(key json.Token) error {
		name, _ := key.(string)
		if name = norm.NFC.String(trimCell(name)); seen[name] {
			return fmt.Errorf("two columns are named %q", name)
		}
		seen[name] = true
		token, err := reader.Token()
		n := 1
		switch {
		case err != nil:
		case topLevel && token == json.Delim('['):
			n, err = reader.readColumn(name, start)
		default:
			err = reader.setCell(start, reader.internColumn(name), token)
		}
		if err == nil && length >= 0 && n != length {
			err = fmt.Errorf("%q has %d values, but the previous key has %d", name, n, length)
		}
		length = n
		return err
	})
}

func (reader *jsonReader) readColumn(name string, start int) (n int, err error) {
	if !reader.More() {
		reader.internColumn(name)
	}
	err = reader.forEachItem(func(token json.Token) error {
		if n++; token == json.Delim('{') {
			return reader.readObject(false)
		}
		return reader.setCell(start+n-1, reader.internColumn(name), token)
	})
	return n, err
}

// internColumn returns the index of the named column, which it adds if it is new.
func (reader *jsonReader) internColumn(name string) int {
	j, known := reader.columnIndices[name]
	if !known {
		j, reader.names = len(reader.names), append(reader.names, name)
		reader.columnIndices[name], reader.grid.width = j, max(reader.grid.width, j+1)
	}
	return j
}

func (reader *jsonReader) setCell(i, j int, token json.Token) error {
	text, isNumber := "", false
	switch v := token.(type) {
	case json.Delim:
		return errNestedCell
	case json.Number:
		text, isNumber = v.String(), true
	case string:
		text = v
	case bool:
		text = strconv.FormatBool(v)
	}
	return cmp.Or(reader.ctx.Err(), reader.grid.Set(i, j, text, isNumber))
}
