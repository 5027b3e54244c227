package table

import (
	"regexp"
	"slices"
	"strings"
)

var fieldPattern = regexp.MustCompile(`\S+`)

// findTouchingColumns returns the rows of fixed-width numeric output in which some columns have no space between them, or
// nil if text is not such output. A label such as 1.5-2.5 looks the same, so splitting needs evidence: it must equalize
// the widths of the rows, or match the header, or separate numbers with exponents.
func findTouchingColumns(text string, skip []int) rowSeq {
	prefix := truncateForDetection(text)
	fieldEnds := findFieldEnds(prefix)
	before := sampleRows(filterRows(splitRows(prefix, whitespace), skip))
	after := sampleRows(filterRows(splitTouchingColumns(prefix, fieldEnds), skip))
	width, hasSplit, hasEvidence := findModalWidth(after), false, false
	for i, row := range after[:min(len(before), len(after))] {
		if len(row.cells) > len(before[i].cells) {
			hasSplit, hasEvidence = true, hasEvidence || strings.ContainsAny(strings.Join(row.cells, ""), "eEdD") && !slices.ContainsFunc(row.cells, isTextCell)
		} else if isCommentMarker(row.cells[0]) {
			hasEvidence = hasEvidence || len(row.cells)-1 == width
		} else {
			hasEvidence = hasEvidence || len(row.cells) == width
		}
	}
	if !hasSplit || !hasEvidence {
		return nil
	}
	return splitTouchingColumns(text, fieldEnds)
}

// findFieldEnds returns the end offsets of the fields of the first all-numeric line with the most fields.
func findFieldEnds(text string) (ends []int) {
	for line := range strings.Lines(text[:min(len(text), 1<<16)]) {
		if fields := strings.Fields(line); len(fields) > len(ends) && !slices.ContainsFunc(fields, isTextCell) {
			ends = ends[:0]
			for _, field := range fieldPattern.FindAllStringIndex(line, -1) {
				ends = append(ends, field[1])
			}
		}
	}
	return ends
}

// splitTouchingColumns splits a line at fieldEnds if that gives more numbers, and otherwise at white space and at signs.
func splitTouchingColumns(text string, fieldEnds []int) rowSeq {
	return func(yield func(record, error) bool) {
		var row record
		var fields []string
		for line := range strings.Lines(text) {
			fields, row.line, row.cells = appendFields(fields[:0], line, false), row.line+1, row.cells[:0]
			if len(fields) < len(fieldEnds) {
				row.cells = appendFixedWidthNumbers(row.cells, line, fieldEnds)
			}
			if len(row.cells) == 0 {
				for _, field := range fields {
					row.cells = appendSignedNumbers(row.cells, field)
				}
			}
			if !yield(row, nil) {
				return
			}
		}
	}
}

// appendFixedWidthNumbers appends the fields of line, if it ends with the last one and each is a number.
func appendFixedWidthNumbers(cells []string, line string, fieldEnds []int) []string {
	if len(strings.TrimRight(line, " \r\n")) != fieldEnds[len(fieldEnds)-1] {
		return cells
	}
	extended, start := cells, 0
	for _, end := range fieldEnds {
		cell := strings.TrimLeft(line[start:end], " ")
		if !IsNumber(cell) || strings.Contains(cell, " ") {
			return cells
		}
		extended, start = append(extended, cell), end
	}
	return extended
}

// appendSignedNumbers appends the numbers that touch in field, or else field itself.
func appendSignedNumbers(cells []string, field string) []string {
	if IsNumber(field) {
		return append(cells, field)
	}
	extended, start := cells, 0
	for end := 1; end <= len(field); end++ {
		if end < len(field) && !startsSignedDecimal(field[end-1:]) {
			continue
		}
		if number := field[start:end]; !IsNumber(number) || !strings.Contains(number, ".") {
			return append(cells, field)
		}
		extended, start = append(extended, field[start:end]), end
	}
	return extended
}

// startsSignedDecimal reports whether s is the last character of a number, a sign, and digits with a decimal point. An
// exponent has no decimal point.
func startsSignedDecimal(s string) bool {
	return (isDigit(s[0]) || s[0] == '.') && (s[1] == '-' || s[1] == '+') && strings.HasPrefix(s[2+countLeadingDigits(s[2:]):], ".")
}
