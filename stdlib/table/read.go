package table

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/wellposed/wellposed/stdlib/stream"
)

// Header specifies whether a file has a header row.
type Header int

// The header modes.
const (
	FindHeader Header = iota
	HasHeader
	NoHeader // the columns are column1, column2 and so on
)

// ReadOptions resolves ambiguities in a file. The zero value detects the format of text and JSON files.
type ReadOptions struct {
	stream.Settings
	Separator string // one character, or " " for any white space
	Decimal   string // "." or ","
	Sheet     string
	Header    Header
	Skip      []int         // one-based lines to omit; if not nil, a row labelled Total is read as data
	Missing   []string      // if not nil, the only strings that denote a missing value
	Sentinels []float64     // numbers that denote a missing value, such as -999
	Labels    []string      // columns to keep as text
	Numbers   []string      // columns that must be numbers, or dates and times, which are converted
	TimeUnit  time.Duration // the unit of converted dates and times; 0 means seconds
	Workbook  Workbook
	// Warn, if not nil, is called for each mostly numeric column that is read as text.
	Warn func(message string)
}

func (o *ReadOptions) allowedMarks() decimalMarks {
	switch o.Decimal {
	case ".":
		return decimalPoint
	case ",":
		return decimalComma
	}
	return eitherMark
}

func (o *ReadOptions) isMissing(cell string) bool {
	if o.Missing == nil {
		return isMissingToken(cell)
	}
	return cell == "" || slices.Contains(o.Missing, cell)
}

// ReadFile reads a table from delimited text, whitespace-separated columns, JSON or a workbook, detected by content.
// An ambiguous number or a row of the wrong length is an error that names its line.
func ReadFile(ctx context.Context, path string, options ReadOptions) (*Table, error) {
	content, err := loadFile(ctx, path)
	if err != nil {
		return nil, wrapFileError(path, err)
	}
	t, err := parseContent(ctx, content, &options)
	if err != nil {
		return nil, wrapFileError(filepath.Base(path), err)
	}
	return t, nil
}

// Parse is ReadFile for a file's content.
func Parse(ctx context.Context, data []byte, options ReadOptions) (*Table, error) {
	if len(data) > MaxFileSize {
		return nil, ErrTooLarge
	}
	return parseContent(ctx, string(data), &options)
}

func parseContent(ctx context.Context, content string, options *ReadOptions) (*Table, error) {
	separator, err := parseSeparator(options.Separator)
	switch {
	case err != nil:
		return nil, err
	case options.Decimal != "" && options.allowedMarks() == eitherMark:
		return nil, fmt.Errorf(`decimal is %q; expected "." or ","`, options.Decimal)
	case strings.HasPrefix(content, "PK\x03\x04"):
		return parseWorkbook(ctx, content, options)
	case strings.HasPrefix(content, "\xd0\xcf\x11\xe0"):
		return nil, errors.New("the file is a legacy .xls workbook or is password-protected; save it as plain .xlsx or as CSV")
	case options.Sheet != "":
		return nil, fmt.Errorf("sheet is %q, but the file is not a workbook", options.Sheet)
	}
	text, err := decodeText(content)
	if err != nil {
		return nil, err
	}
	if separator == 0 && looksLikeJSON(text) {
		return parseJSON(ctx, text, options)
	}
	if err := rejectWrappedJSON(text); err != nil && separator == 0 {
		return nil, err
	}
	return parseText(ctx, text, separator, options)
}

func parseText(ctx context.Context, text string, separator rune, options *ReadOptions) (*Table, error) {
	// Excel takes the separator from a first line such as sep=;
	if line, _, _ := strings.Cut(text, "\n"); strings.HasPrefix(line, "sep=") {
		if declared, err := parseSeparator(strings.TrimSuffix(line[len("sep="):], "\r")); err == nil {
			if text = text[len(line):]; separator == 0 {
				separator = declared
			}
		}
	}
	skip := slices.Sorted(slices.Values(options.Skip))
	if separator == 0 {
		var err error
		if separator, err = detectSeparator(text, skip); err != nil {
			return nil, err
		}
	}
	rows := splitRows(text, separator)
	if separator < 0 {
		if separated := findTouchingColumns(text, skip); separated != nil {
			rows, separator = separated, whitespace
		}
	}
	lineCount := strings.Count(text, "\n")
	if err := checkCellCount(text, separator, lineCount); err != nil {
		return nil, err
	}
	return source{filterRows(rows, skip), separator, lineCount + 1}.readTable(ctx, options)
}

func parseWorkbook(ctx context.Context, content string, options *ReadOptions) (*Table, error) {
	if options.Workbook == nil {
		return nil, errNoWorkbook
	}
	sheet, err := options.Workbook.Read(ctx, io.NewSectionReader(strings.NewReader(content), 0, int64(len(content))), options.Sheet)
	if err != nil {
		return nil, err
	}
	return sheet.newSource(options.Skip, false).readTable(ctx, options)
}
