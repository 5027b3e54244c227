package table

import (
	"slices"

	"github.com/wellposed/wellposed/stdlib/num"
)

// Grid is a sparse matrix of the cells of a sheet or a JSON file, which may be set in any order. Its memory is
// proportional to the number of cells set. The zero value is empty.
type Grid struct {
	rows                [][]gridCell
	width, nonEmptyRows int // nonEmptyRows counts the rows with at least one cell
}

type gridCell struct {
	text     string
	column   int32
	isNumber bool
}

// Set stores a cell at a zero-based row and column. If isNumber, text must use a decimal point. It returns an error
// once the non-empty rows times the width exceed num.MaxSize.
func (g *Grid) Set(row, column int, text string, isNumber bool) error {
	for len(g.rows) <= row {
		g.rows = append(g.rows, nil)
	}
	if g.rows[row] == nil {
		g.nonEmptyRows++
	}
	g.rows[row], g.width = append(g.rows[row], gridCell{trimCell(text), int32(column), isNumber}), max(g.width, column+1)
	return num.CheckSize(g.nonEmptyRows, g.width)
}

// FillDown copies the cell at row top into each row through bottom that contains a number, which expands a merged
// group label. A merged header spans no numeric rows, so it is not copied.
func (g *Grid) FillDown(top, bottom, column int) {
	if top >= len(g.rows) {
		return
	}
	index := slices.IndexFunc(g.rows[top], func(c gridCell) bool { return int(c.column) == column })
	for i := top + 1; index >= 0 && i <= min(bottom, len(g.rows)-1); i++ {
		if slices.ContainsFunc(g.rows[i], func(c gridCell) bool { return c.isNumber }) {
			g.rows[i] = append(g.rows[i], g.rows[top][index])
		}
	}
}

// newSource returns the rows, padded to the full width, except for the one-based lines in skip.
func (g *Grid) newSource(skip []int, keepEmpty bool) source {
	skip = slices.Sorted(slices.Values(skip))
	all := func(yield func(record, error) bool) {
		row := record{cells: make([]string, g.width), storedAsNumber: make([]bool, g.width)}
		for i, cells := range g.rows {
			if _, skipped := slices.BinarySearch(skip, i+1); skipped || cells == nil {
				continue
			}
			clear(row.cells)
			clear(row.storedAsNumber)
			for _, c := range cells {
				row.cells[c.column], row.storedAsNumber[c.column] = c.text, c.isNumber
			}
			if row.line = i + 1; (keepEmpty || row.trimmedWidth() > 0) && !yield(row, nil) {
				return
			}
		}
	}
	return source{rows: all, lineCount: len(g.rows)}
}
