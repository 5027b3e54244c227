package external

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/report"
	"github.com/wellposed/wellposed/stdlib/table"
)

var (
	errNoHeader = errors.New("no header names the outputs")
	// unitSuffix is a unit in brackets at the end of a column's name.
	unitSuffix = regexp.MustCompile(`\s*(\([^()]*\)|\[[^\[\]]*\])$`)
)

// printedTable is a table within a program's output, which may have any text around it.
type printedTable struct {
	separator string // empty for white space
	width     int
	// indices has the column of each output, and then that of the axis if there is one.
	indices []int
	rows    [][]float64 // the values in those columns
	err     error       // from the first malformed row
}

// parseTable returns the named columns of the last table whose header has them all. Without an axis it returns the last
// row. With one, it joins the pages of a table whose header repeats, and returns the series one after another.
func parseTable(text string, names []string, axis *model.Axis) ([]float64, error) {
	var last, current *printedTable
	for line := range strings.Lines(text) {
		if current != nil && current.readRow(line) {
			continue
		}
		last = joinPages(last, current, len(names))
		current = parseHeader(line, names, axis)
	}
	switch last = joinPages(last, current, len(names)); {
	case last == nil:
		return nil, errNoHeader
	case last.err != nil:
		return nil, last.err
	case axis == nil:
		return last.rows[len(last.rows)-1], nil
	}
	columns := transposeRows(last.rows)
	if len(columns) > len(names) {
		return resampleColumns(columns[len(names)], columns[:len(names)], axis)
	}
	if len(last.rows) != len(axis.Points) {
		return nil, fmt.Errorf("its table has %s; expected %d, or a column for %s", report.FormatCount(len(last.rows), "row"), len(axis.Points), axis.Name)
	}
	return slices.Concat(columns...), nil
}

// joinPages returns next, appended to previous if it continues that table's axis. A header with no rows is no table.
func joinPages(previous, next *printedTable, axisIndex int) *printedTable {
	if next == nil || next.rows == nil && next.err == nil {
		return previous
	}
	hasAxisValues := func(t *printedTable) bool { return t != nil && t.err == nil && len(t.indices) > axisIndex }
	if hasAxisValues(previous) && hasAxisValues(next) && next.rows[0][axisIndex] > previous.rows[len(previous.rows)-1][axisIndex] {
		next.rows = append(previous.rows, next.rows...)
	}
	return next
}

func splitCells(line, separator string) []string {
	if separator == "" {
		return strings.Fields(line)
	}
	cells := strings.Split(strings.TrimSuffix(strings.TrimRight(line, " \r\n"), separator), separator)
	for j, cell := range cells {
		cells[j] = strings.Trim(cell, " \t\"")
	}
	return cells
}

// parseHeader returns the empty table that line starts, or nil unless it has a column for each of names.
func parseHeader(line string, names []string, axis *model.Axis) *printedTable {
	line = strings.TrimPrefix(strings.TrimLeft(line, " "), "#")
	for _, separator := range []string{";", ",", "|", "\t", ""} {
		if !strings.Contains(line, separator) {
			continue
		}
		cells := splitCells(line, separator)
		if separator == "" { // a unit after a space is not a column
			cells = slices.DeleteFunc(cells, func(cell string) bool { return unitSuffix.FindString(cell) == cell })
		}
		t := &printedTable{separator: separator, width: len(cells)}
		for _, name := range names {
			t.indices = append(t.indices, findColumn(cells, name))
		}
		if slices.Contains(t.indices, -1) || len(slices.Compact(slices.Sorted(slices.Values(t.indices)))) < len(names) {
			continue
		}
		if axis != nil {
			if index := findColumn(cells, axis.Name); index >= 0 && !slices.Contains(t.indices, index) {
				t.indices = append(t.indices, index)
			}
		}
		return t
	}
	return nil
}

// findColumn returns the index of the only cell that matches name, or -1. It tries an exact match, then one without a
// unit, and then one by table.Fold.
func findColumn(cells []string, name string) int {
	for _, matches := range []func(cell string) bool{
		func(cell string) bool { return cell == name },
		func(cell string) bool { return stripUnit(cell) == name },
		func(cell string) bool { return table.Fold(stripUnit(cell)) == table.Fold(name) },
	} {
		if index := slices.IndexFunc(cells, matches); index >= 0 {
			if slices.ContainsFunc(cells[index+1:], matches) {
				return -1
			}
			return index
		}
	}
	return -1
}

func stripUnit(cell string) string {
	if !strings.ContainsAny(cell, "([") {
		return cell
	}
	return unitSuffix.ReplaceAllString(cell, "")
}

// readRow adds a line to the table, and reports whether it belongs to it. Blank lines, rules and units do.
func (t *printedTable) readRow(line string) bool {
	cells := splitCells(line, t.separator)
	isUnit := func(cell string) bool { return stripUnit(cell) == "" }
	if strings.Trim(line, "-=+|: \t\r\n") == "" || t.rows == nil && !slices.ContainsFunc(cells, func(cell string) bool { return !isUnit(cell) }) {
		return true
	}
	if len(cells) != t.width {
		// A line of numbers alone is a row that was cut short, or whose fixed-width fields touch.
		isRow := len(cells) > 0 && !slices.ContainsFunc(cells, func(cell string) bool { return embeddedNumber.ReplaceAllString(cell, "") != "" })
		if isRow && t.err == nil && strings.Trim(line, "* \r\n") != "" {
			t.err = fmt.Errorf("the row %.80q has %s; expected %d, as in its header", strings.TrimSpace(line), report.FormatCount(len(cells), "column"), t.width)
		}
		return isRow
	}
	selected := table.Gather(cells, t.indices)
	if !slices.ContainsFunc(selected, isNumberLike) && (t.rows == nil || !isNumberLike(cells[0])) {
		return false
	}
	row := make([]float64, len(selected))
	for j, cell := range selected {
		var err error
		if row[j], err = parseNumber(cell); err != nil && t.err == nil {
			t.err = err
		}
	}
	t.rows = append(t.rows, row)
	return true
}

// positionTolerance is the distance, as a fraction of the adjacent step of the axis, within which a printed position
// is taken to be a rounded point of the axis.
const positionTolerance = 0.01

// resampleColumns returns the series in columns, which a program printed at positions, at the points of axis. A code
// with adaptive steps chooses its own positions, so they are interpolated unless they are those points.
func resampleColumns(positions []float64, columns [][]float64, axis *model.Axis) (outputs []float64, _ error) {
	points := slices.Clone(axis.Points)
	var distinctRows []int // of rows at the same position, the last
	for i, position := range positions {
		if i+1 == len(positions) || positions[i+1] != position {
			distinctRows = append(distinctRows, i)
		}
	}
	printed, err := model.NewAxis(axis.Name, table.Gather(positions, distinctRows), nil)
	if err != nil {
		return nil, fmt.Errorf("in its table, %w", err)
	}
	isNear := func(i int, position float64) bool {
		neighbor := max(i, 1)
		return math.Abs(position-axis.Points[i]) <= positionTolerance*(axis.Points[neighbor]-axis.Points[neighbor-1])
	}
	isOnAxis := len(printed.Points) == len(points)
	for i := 0; isOnAxis && i < len(points); i++ {
		isOnAxis = isNear(i, printed.Points[i])
	}
	if isOnAxis {
		points = printed.Points
	}
	first, last := printed.Points[0], printed.Points[len(printed.Points)-1]
	if end := len(points) - 1; first > points[0] && !isNear(0, first) || last < points[end] && !isNear(end, last) {
		return nil, fmt.Errorf("its table has %s from %s to %s; expected it to cover %s to %s", axis.Name,
			report.FormatDigits(first, 7), report.FormatDigits(last, 7), report.FormatDigits(points[0], 7), report.FormatDigits(points[end], 7))
	}
	for _, column := range columns {
		column = table.Gather(column, distinctRows)
		for _, point := range points {
			outputs = append(outputs, printed.ComputeStencil(point).Apply(column))
		}
	}
	return outputs, nil
}
