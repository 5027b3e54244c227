package relational

import (
	"fmt"
	"slices"

	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/table"
)

// JoinKind says which rows without a match a join keeps.
type JoinKind string

// The kinds of join.
const (
	InnerJoin JoinKind = "inner" // none
	LeftJoin  JoinKind = "left"  // those of the first table
	OuterJoin JoinKind = "outer" // those of both
)

// Join pairs each row of a, in order, with each row of b that has the same values in the columns by. A missing key matches
// nothing. A column of b whose name a has too gets the suffix _2.
func Join(a, b *table.Table, by []string, kind JoinKind) (*table.Table, error) {
	leftKeys, err := FindColumns(a, by)
	if err != nil {
		return nil, fmt.Errorf("in a, %w", err)
	}
	rightKeys, err := FindColumns(b, by)
	if err != nil {
		return nil, fmt.Errorf("in b, %w", err)
	}
	for j := range by {
		if err := reconcileKeys(&leftKeys[j], &rightKeys[j]); err != nil {
			return nil, err
		}
	}
	leftRows, rightRows, err := matchRows(leftKeys, rightKeys, kind, len(a.Columns())+len(b.Columns())-len(by))
	if err != nil {
		return nil, err
	}
	var columns []table.Column
	for _, c := range a.Columns() {
		j := slices.IndexFunc(leftKeys, func(key table.Column) bool { return key.Name == c.Name })
		if j >= 0 && kind == OuterJoin {
			columns = append(columns, coalesce(gatherColumn(leftKeys[j], leftRows), gatherColumn(rightKeys[j], rightRows), leftRows))
		} else {
			columns = append(columns, gatherColumn(c, leftRows))
		}
	}
	for _, c := range b.Columns() {
		if containsColumn(rightKeys, c.Name) {
			continue
		}
		for containsColumn(columns, c.Name) {
			c.Name += "_2"
		}
		columns = append(columns, gatherColumn(c, rightRows))
	}
	return table.New(columns...)
}

// reconcileKeys gives two key columns one type. Beside numbers, labels such as 007 are read as numbers.
func reconcileKeys(left, right *table.Column) error {
	if left.IsText() == right.IsText() {
		return nil
	}
	text, other := left, right
	if right.IsText() {
		text, other = right, left
	}
	numbers, err := text.AsNumbers()
	switch {
	case err == nil:
		*text = table.Column{Name: text.Name, Numbers: numbers}
	case other.Len() == 0:
		other.Labels = []string{}
	default:
		return fmt.Errorf("the key %q holds numbers in one table; in the other, %w", left.Name, err)
	}
	return nil
}

// matchRows returns the row of each table, or noRow, for each row of the join, which has columnCount columns.
func matchRows(leftKeys, rightKeys []table.Column, kind JoinKind, columnCount int) (leftRows, rightRows []int, err error) {
	groups := GroupRows(rightKeys, rightKeys[0].Len())
	members, isMatched := groups.listMembers(), make([]bool, len(groups.FirstRows))
	matches, rowCount, unmatched := make([][]int, leftKeys[0].Len()), 0, []int{noRow}
	var key []byte
	for row := range matches {
		key = appendKey(key[:0], leftKeys, row)
		if group, exists := groups.byKey[string(key)]; exists && !slices.ContainsFunc(leftKeys, func(c table.Column) bool { return isMissing(c, row) }) {
			matches[row], isMatched[group] = members[group], true
		} else if kind != InnerJoin {
			matches[row] = unmatched
		}
		rowCount += len(matches[row])
	}
	if err := num.CheckSize(rowCount, columnCount); err != nil {
		return nil, nil, err
	}
	for row, partners := range matches {
		for _, partner := range partners {
			leftRows, rightRows = append(leftRows, row), append(rightRows, partner)
		}
	}
	for row, group := range groups.OfRow {
		if kind == OuterJoin && !isMatched[group] {
			leftRows, rightRows = append(leftRows, noRow), append(rightRows, row)
		}
	}
	return leftRows, rightRows, nil
}

// coalesce fills the cells of left whose source is noRow from right.
func coalesce(left, right table.Column, sources []int) table.Column {
	for i, source := range sources {
		if source == noRow && left.IsText() {
			left.Labels[i] = right.Labels[i]
		} else if source == noRow {
			left.Numbers[i] = right.Numbers[i]
		}
	}
	return left
}
