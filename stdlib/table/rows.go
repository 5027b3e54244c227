package table

import (
	"iter"
	"slices"
	"strings"
)

// record is a line of a file or a row of a sheet.
type record struct {
	line  int // counted from 1
	cells []string
	// storedAsNumber, if not nil, marks the cells that the file stores as numbers. Their text uses a decimal point.
	storedAsNumber  []bool
	startsWithQuote bool
}

func (r record) isStoredNumber(j int) bool { return j < len(r.storedAsNumber) && r.storedAsNumber[j] }

// countNonEmpty returns the number of non-empty cells.
func (r record) countNonEmpty() (n int) {
	for _, cell := range r.cells {
		if cell != "" {
			n++
		}
	}
	return n
}

// trimmedWidth returns the number of cells through the last non-empty one.
func (r record) trimmedWidth() int {
	n := len(r.cells)
	for n > 0 && r.cells[n-1] == "" {
		n--
	}
	return n
}

// rowSeq is a restartable iterator over a file's rows. A row's cells are valid until the next row is yielded.
type rowSeq = iter.Seq2[record, error]

// filterRows omits empty rows and the lines in skip, which must be sorted. A line with only "" is a missing cell, and is kept.
func filterRows(all rowSeq, skip []int) rowSeq {
	return func(yield func(record, error) bool) {
		for row, err := range all {
			if _, skipped := slices.BinarySearch(skip, row.line); err == nil && (skipped || row.trimmedWidth() == 0 && (len(row.cells) != 1 || !row.startsWithQuote)) {
				continue
			}
			if !yield(row, err) {
				return
			}
		}
	}
}

// sampleRows returns copies of the first rows. It stops at an error, which the full pass reports.
func sampleRows(all rowSeq) (first []record) {
	const maxRows, maxCells = 400, 1 << 18
	cellCount := 0
	for row, err := range all {
		if err != nil || len(first) == maxRows || cellCount > maxCells && len(first) > 10 {
			break
		}
		row.cells, row.storedAsNumber, cellCount = slices.Clone(row.cells), slices.Clone(row.storedAsNumber), cellCount+len(row.cells)
		first = append(first, row)
	}
	return first
}

// IsNumber reports whether a cell is a number under either decimal mark.
func IsNumber(cell string) bool { return classifyNumber(cell).marks != 0 }

func isTextCell(cell string) bool { return !IsNumber(cell) && !isMissingToken(cell) }
func hasCommentPrefix(row record) bool {
	return row.cells[0] != "" && strings.IndexByte(commentMarkers, row.cells[0][0]) >= 0 && !isMissingToken(row.cells[0])
}

const commentMarkers = "#%!"

func isCommentMarker(cell string) bool { return cell != "" && strings.Trim(cell, commentMarkers) == "" }

// findModalWidth returns the most frequent cell count. A row that contains a number has three votes, a comment has
// none, and a tie goes to the later row.
func findModalWidth(sample []record) (width int) {
	votes := map[int]int{}
	for _, row := range sample {
		n := len(row.cells)
		switch {
		case hasCommentPrefix(row):
		case slices.ContainsFunc(row.cells, IsNumber):
			votes[n] += 3
		default:
			votes[n]++
		}
		if votes[n] >= votes[width] {
			width = n
		}
	}
	return width
}
