package table

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/wellposed/wellposed/stdlib/report"
)

// layout describes the position of the header and the data among a file's rows.
type layout struct {
	names         []string // "" for a column without one
	header        record   // the header row; its line is 0 if there is none
	firstDataLine int      // the first line that may hold data
	width         int      // the modal number of cells per row
	numeric       []bool   // the columns whose first cells are mostly numbers
	separator     rune
	// dataOnly is set for JSON records, which contain no comment or header rows.
	dataOnly bool
}

// detectLayout locates the header, below any title lines, in a sample of the file's first rows.
func detectLayout(sample []record, separator rune, header Header) (*layout, error) {
	if len(sample) == 0 {
		return nil, errors.New("the file is empty")
	}
	l := &layout{width: findModalWidth(sample), separator: separator}
	l.detectNumericColumns(sample)
	firstDataRow := slices.IndexFunc(sample, l.isDataRow)
	preamble := sample
	if firstDataRow >= 0 {
		preamble = sample[:firstDataRow]
	}
	candidates := l.findHeaderCandidates(preamble)
	switch {
	case header != NoHeader && len(sample) > 1 && l.hasRowNames(sample):
		row := sample[0]
		row.cells = slices.Insert(row.cells, 0, "")
		l.setHeader(row)
	case header == NoHeader:
		l.firstDataLine = sample[0].line
	case len(candidates) > 0:
		return l, l.chooseHeader(candidates, firstDataRow >= 0)
	case l.useCommentAsHeader(preamble):
	case firstDataRow >= 0 && findEmptyCorner(sample[firstDataRow:]) >= 0:
		return l, l.useNumericHeader(sample[firstDataRow:], header)
	case header == HasHeader || firstDataRow < 0:
		index := slices.IndexFunc(sample, func(row record) bool { return 2*row.countNonEmpty() > l.width })
		l.setHeader(sample[max(index, 0)])
	default:
		return l, l.startWithoutHeader(preamble, sample[firstDataRow])
	}
	return l, nil
}

// hasRowNames reports whether the header lacks a cell for a first column of row names, as R's write.table saves it. A decimal
// comma or a space in a label also adds a cell, so the names must be quoted, or count the rows, or be labels before a tab.
func (l *layout) hasRowNames(sample []record) bool {
	header, rows := sample[0], sample[1:]
	if len(header.cells) != l.width-1 || hasCommentPrefix(header) || rows[0].line > header.line+1 ||
		slices.ContainsFunc(rows, func(row record) bool { return len(row.cells) != l.width }) {
		return false
	}
	if header.startsWithQuote && !slices.ContainsFunc(rows, func(row record) bool { return !row.startsWithQuote }) {
		return l.separator < 0 || l.isDataRow(rows[0]) && (l.separator != ',' || l.numeric[0])
	}
	return l.width > 2 && l.isDataRow(rows[0]) && (l.separator != ',' && len(rows) > 1 && countsRows(rows, 0) || l.separator == '\t' && !l.numeric[0])
}

// countsRows reports whether column j of rows holds consecutive integers from 0 or from 1.
func countsRows(rows []record, j int) bool {
	start := 1
	if rows[0].cells[j] == "0" {
		start = 0
	}
	for i, row := range rows {
		if row.cells[j] != strconv.Itoa(start+i) {
			return false
		}
	}
	return true
}

// findEmptyCorner returns the index of the first used column if it is empty in the first of rows alone, and otherwise -1.
func findEmptyCorner(rows []record) int {
	if len(rows) < 2 {
		return -1
	}
	j := slices.IndexFunc(rows[1].cells, func(cell string) bool { return cell != "" })
	if j < 0 || j >= len(rows[0].cells) || cmp.Or(rows[0].cells[:j+1]...) != "" ||
		slices.ContainsFunc(rows[1:], func(row record) bool { return j >= len(row.cells) || row.cells[j] == "" }) {
		return -1
	}
	return j
}

// useNumericHeader takes a first row such as ",400,500" as the header, if the column below its empty cell holds row names.
func (l *layout) useNumericHeader(rows []record, header Header) error {
	if j := findEmptyCorner(rows); header != HasHeader && l.numeric[j] && !countsRows(rows[1:], j) {
		return newAmbiguousHeaderError(rows[0])
	}
	l.setHeader(rows[0])
	return nil
}

func newAmbiguousHeaderError(row record) error {
	return fmt.Errorf("line %d could be a header with numeric names or the first data row; specify header=true or header=false, or skip= it", row.line)
}

// detectNumericColumns sets l.numeric by majority vote among the full-width rows that contain a number.
func (l *layout) detectNumericColumns(sample []record) {
	votes := make([]int, l.width)
	hasNumber := make([]bool, l.width)
	for _, row := range sample {
		if len(row.cells) != l.width || hasCommentPrefix(row) || !slices.ContainsFunc(row.cells, IsNumber) {
			continue
		}
		for j, cell := range row.cells {
			if IsNumber(cell) {
				votes[j], hasNumber[j] = votes[j]+1, true
			} else if isTextCell(cell) {
				votes[j]--
			}
		}
	}
	for j := range votes {
		l.numeric = append(l.numeric, hasNumber[j] && votes[j] >= 0)
	}
}

// countCells returns the counts of numeric and text cells that row has in the numeric columns.
func (l *layout) countCells(row record) (numbers, textCount int) {
	for j, cell := range row.cells[:min(len(row.cells), l.width)] {
		switch {
		case !l.numeric[j]:
		case IsNumber(cell):
			numbers++
		case isTextCell(cell):
			textCount++
		}
	}
	return numbers, textCount
}

func (l *layout) isDataRow(row record) bool {
	numbers, textCount := l.countCells(row)
	return len(row.cells) == l.width && numbers > 0 && textCount == 0 && !l.isComment(row)
}

// isComment distinguishes a comment from a data row whose first label begins with a comment marker.
func (l *layout) isComment(row record) bool {
	if !hasCommentPrefix(row) {
		return false
	}
	word, _, _ := strings.Cut(row.cells[0], " ")
	return len(row.cells) != l.width || isCommentMarker(word) && (l.numeric[0] || l.width > 1 && (l.separator < 0 || row.countNonEmpty() == 1))
}

// findHeaderCandidates returns the text rows in preamble with the most non-empty cells. A title has fewer than a header.
func (l *layout) findHeaderCandidates(preamble []record) (candidates []record) {
	for _, row := range preamble {
		numbers, textCount := l.countCells(row)
		switch n := row.countNonEmpty(); {
		case l.isComment(row), isHorizontalRule(row) && len(candidates) > 0, numbers > 0 && (textCount == 0 || len(candidates) > 0 && n <= candidates[0].countNonEmpty()):
		case textCount == 0 && len(candidates) > 0 && slices.Contains(l.numeric, true): // a row of missing values
		case n == 1 && l.width > 2, len(row.cells) < l.width-1, n == 1 && len(row.cells) < l.width && l.numeric[0]:
		case row.trimmedWidth() > l.width && len(candidates) > 0:
		case len(candidates) == 0 || n > candidates[0].countNonEmpty() || candidates[0].trimmedWidth() > l.width:
			candidates = []record{row}
		case n == candidates[0].countNonEmpty():
			candidates = append(candidates, row)
		}
	}
	return candidates
}

func (l *layout) chooseHeader(candidates []record, hasNumbers bool) error {
	for i := len(candidates) - 1; i > 0 && hasNumbers; i-- {
		if candidates[i].line > candidates[i-1].line+1 { // a blank line ends a title
			candidates = candidates[i:]
			break
		}
	}
	l.setHeader(candidates[0])
	if len(candidates) == 1 || !hasNumbers {
		return nil
	}
	next := candidates[1]
	isUnbracketed := func(cell string) bool { return cell != "" && !strings.ContainsAny(cell[:1], "[(") }
	if !slices.ContainsFunc(next.cells, isUnbracketed) { // units, as in [m] or (m/s)
		l.firstDataLine = next.line + 1
		return nil
	}
	if _, textCount := l.countCells(next); textCount > 1 && !slices.Equal(next.cells, l.header.cells) {
		return fmt.Errorf("lines %d and %d both look like a header; if one is a title or holds units, omit it with skip=%[1]d or skip=%[2]d",
			l.header.line, next.line)
	}
	return nil
}

// useCommentAsHeader takes the column names from a final comment such as "# x y", as NumPy and gnuplot write them.
// It reports whether it did. A % in a file without other comments stays part of the name, as in "% yield".
func (l *layout) useCommentAsHeader(preamble []record) bool {
	if len(preamble) == 0 || !hasCommentPrefix(preamble[len(preamble)-1]) {
		return false
	}
	row := preamble[len(preamble)-1]
	row.cells = slices.Clone(row.cells)
	if first := row.cells[0]; l.separator < 0 && isCommentMarker(first) {
		row.cells = row.cells[1:]
	} else if first[0] != '%' || len(preamble) > 1 && hasCommentPrefix(preamble[len(preamble)-2]) {
		row.cells[0] = trimCell(strings.TrimLeft(first, first[:1]))
	}
	if len(row.cells) != l.width || slices.ContainsFunc(row.cells, IsNumber) {
		return false
	}
	l.setHeader(row)
	return true
}

// startWithoutHeader starts the data at firstRow, unless that row or preamble could contain a header.
func (l *layout) startWithoutHeader(preamble []record, firstRow record) error {
	for _, row := range preamble {
		if row.countNonEmpty() > 1 && !hasCommentPrefix(row) {
			l.setHeader(row)
			return l.newWidthError(firstRow)
		}
	}
	if l.firstDataLine = firstRow.line; slices.ContainsFunc(firstRow.cells, isTextCell) {
		return newAmbiguousHeaderError(firstRow)
	}
	return nil
}

func (l *layout) setHeader(row record) {
	l.header, l.firstDataLine = row, row.line+1
	for _, cell := range row.cells {
		l.names = append(l.names, cloneNormalized(strings.Join(strings.Fields(cell), " ")))
	}
}

// columnCount returns the number of cells that are read from each row.
func (l *layout) columnCount() int {
	if l.header.line == 0 {
		return l.width
	}
	return len(l.names)
}

// includesRow reports whether row is data: not part of the preamble, a comment, or a header repeated by concatenating files.
func (l *layout) includesRow(row record) bool {
	if l.dataOnly {
		return true
	}
	if row.trimmedWidth() == 0 { // a quoted empty cell
		return l.width == 1 && row.line >= l.firstDataLine
	}
	repeated := slices.Equal(row.cells, l.header.cells) && slices.Contains(l.numeric, true) && !l.isDataRow(row)
	return row.line >= l.firstDataLine && !repeated && !l.isComment(row) && (row.line > l.firstDataLine || !isHorizontalRule(row))
}

// isHorizontalRule reports whether row has only dashes, as under a header that is underlined or has no units.
func isHorizontalRule(row record) bool {
	return !slices.ContainsFunc(row.cells, func(cell string) bool { return strings.Trim(cell, "-=_") != "" })
}

// checkWidth rejects a row whose cell count does not match the header. Trailing empty cells are accepted, unless a
// decimal comma could have shifted the other cells.
func (l *layout) checkWidth(row record) error {
	n, minWidth := len(row.cells), l.header.trimmedWidth()
	if l.header.line == 0 {
		minWidth = l.width
	}
	if n < minWidth || row.trimmedWidth() > l.columnCount() || l.separator == ',' && n > max(l.width, l.columnCount()) {
		return l.newWidthError(row)
	}
	return nil
}

func (l *layout) newWidthError(row record) error {
	reference, hint := fmt.Sprintf("the header on line %d has", l.header.line), "complete the row, or omit it with skip=%d"
	if l.header.line == 0 {
		reference = "the other rows have"
	}
	if len(row.cells) > l.columnCount() {
		hint = "check for a decimal comma or an unquoted separator in a label, or omit the row with skip=%d"
	}
	return fmt.Errorf("line %d has %s, but %s %d; "+hint, row.line, report.FormatCount(len(row.cells), "cell"), reference, l.columnCount(), row.line)
}

// findSummaryLabel detects a spreadsheet's total or average row, which would otherwise be read as an observation.
func findSummaryLabel(row record) (label string, found bool) {
	label = cmp.Or(row.cells...)
	switch strings.ToLower(strings.TrimSuffix(label, ":")) {
	case "total", "totals", "grand total", "subtotal", "sum", "mean", "average":
		return label, true
	}
	return "", false
}
