package relational

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/table"
)

// FindColumns returns the named columns of t, which must be distinct.
func FindColumns(t *table.Table, names []string) (columns []table.Column, err error) {
	columns = make([]table.Column, len(names))
	for j, name := range names {
		if columns[j], err = t.Column(name); err != nil {
			return nil, err
		} else if containsColumn(columns[:j], columns[j].Name) {
			return nil, fmt.Errorf("column %q is given twice", columns[j].Name)
		}
	}
	return columns, nil
}

func containsColumn(columns []table.Column, name string) bool {
	return slices.ContainsFunc(columns, func(c table.Column) bool { return c.Name == name })
}

func isMissing(c table.Column, row int) bool {
	return c.IsText() && c.Labels[row] == "" || !c.IsText() && math.IsNaN(c.Numbers[row])
}

// appendKey appends bytes that are equal for two rows exactly if their values in keys are. Missing values are equal.
func appendKey(key []byte, keys []table.Column, row int) []byte {
	for _, c := range keys {
		switch {
		case c.IsText():
			key = append(binary.AppendUvarint(key, uint64(len(c.Labels[row]))), c.Labels[row]...)
		case isMissing(c, row):
			key = binary.LittleEndian.AppendUint64(key, math.MaxUint64)
		default:
			key = binary.LittleEndian.AppendUint64(key, math.Float64bits(c.Numbers[row]+0)) // adding 0 turns -0 into 0
		}
	}
	return key
}

// Groups partitions rows by their values in some columns. The groups are in order of first appearance.
type Groups struct {
	// FirstRows has the first row of each group, and OfRow the group of each row.
	FirstRows, OfRow []int
	byKey            map[string]int
}

// GroupRows groups rowCount rows by the key columns.
func GroupRows(keys []table.Column, rowCount int) Groups {
	g := Groups{OfRow: make([]int, rowCount), byKey: map[string]int{}}
	var key []byte
	for row := range rowCount {
		key = appendKey(key[:0], keys, row)
		group, exists := g.byKey[string(key)]
		if !exists {
			group, g.byKey[string(key)], g.FirstRows = len(g.FirstRows), len(g.FirstRows), append(g.FirstRows, row)
		}
		g.OfRow[row] = group
	}
	return g
}

func (g Groups) listMembers() [][]int {
	members := make([][]int, len(g.FirstRows))
	for row, group := range g.OfRow {
		members[group] = append(members[group], row)
	}
	return members
}

// noRow stands for a row of missing values.
const noRow = -1

func gatherColumn(c table.Column, rows []int) table.Column {
	gathered := table.Column{Name: c.Name, WhyText: c.WhyText}
	if c.IsText() {
		gathered.Labels = gatherCells(c.Labels, rows, "")
	} else {
		gathered.Numbers = gatherCells(c.Numbers, rows, math.NaN())
	}
	return gathered
}

func gatherCells[T any](cells []T, rows []int, missing T) []T {
	gathered := make([]T, len(rows))
	for i, row := range rows {
		if gathered[i] = missing; row != noRow {
			gathered[i] = cells[row]
		}
	}
	return gathered
}

// Statistic reduces the values of one group to a number.
type Statistic func(values []float64) (float64, error)

// Aggregate returns a row for each group of t: its keys, the statistic of each other numeric column, and each text column
// that has one value within every group.
func Aggregate(t *table.Table, keys []table.Column, statistic Statistic) (*table.Table, error) {
	groups := GroupRows(keys, t.Len())
	members := groups.listMembers()
	var columns []table.Column
	for _, key := range keys {
		columns = append(columns, gatherColumn(key, groups.FirstRows))
	}
	for _, c := range t.Columns() {
		switch result := gatherColumn(c, groups.FirstRows); {
		case containsColumn(keys, c.Name):
		case c.IsText():
			if slices.Equal(c.Labels, table.Gather(result.Labels, groups.OfRow)) {
				columns = append(columns, result)
			}
		default:
			for group, rows := range members {
				var err error
				if result.Numbers[group], err = statistic(table.Gather(c.Numbers, rows)); err != nil {
					return nil, fmt.Errorf("column %q, in the group of row %d: %w", c.Name, rows[0], err)
				}
			}
			columns = append(columns, result)
		}
	}
	return table.New(columns...)
}

// Pivot returns a row for each group of the index columns, and a column for each value of names, which holds values. A
// cell with no row is missing. statistic combines the rows of a cell; if it is nil, a cell may have only one.
func Pivot(index []table.Column, names, values table.Column, statistic Statistic) (_ *table.Table, err error) {
	rowCount := names.Len()
	rowGroups, nameGroups := GroupRows(index, rowCount), GroupRows([]table.Column{names}, rowCount)
	if err := num.CheckSize(len(rowGroups.FirstRows), len(nameGroups.FirstRows)); err != nil {
		return nil, err
	}
	cellMembers := GroupRows(append(slices.Clip(index), names), rowCount).listMembers()
	sources := make([][]int, len(nameGroups.FirstRows)) // the row of values that fills each cell
	for j := range sources {
		sources[j] = slices.Repeat([]int{noRow}, len(rowGroups.FirstRows))
	}
	if statistic != nil {
		if values.Numbers, err = values.AsNumbers(); err != nil {
			return nil, err
		}
		values = table.Column{Numbers: slices.Clone(values.Numbers)}
	}
	for _, rows := range cellMembers {
		first := rows[0]
		if sources[nameGroups.OfRow[first]][rowGroups.OfRow[first]] = first; isMissing(names, first) {
			return nil, fmt.Errorf("column %q is missing at index %d, so it names no column", names.Name, first)
		} else if statistic == nil && len(rows) > 1 {
			return nil, fmt.Errorf("rows %d and %d belong to the same cell; combine them with a function, as in f=mean", first, rows[1])
		} else if statistic != nil {
			if values.Numbers[first], err = statistic(table.Gather(values.Numbers, rows)); err != nil {
				return nil, fmt.Errorf("in the cell of row %d: %w", first, err)
			}
		}
	}
	var columns []table.Column
	for _, key := range index {
		columns = append(columns, gatherColumn(key, rowGroups.FirstRows))
	}
	for j, rows := range sources {
		values.Name = names.Label(nameGroups.FirstRows[j])
		columns = append(columns, gatherColumn(values, rows))
	}
	return table.New(columns...)
}
