package value

import (
	"fmt"
	"slices"

	"github.com/wellposed/wellposed/stdlib/report"
	"github.com/wellposed/wellposed/stdlib/table"
)

// SymbolicTable is a table with a column that depends on a model's arguments.
type SymbolicTable struct {
	header   *table.Table // has the columns' names and no rows
	columns  []any        // a vector or a list of labels for each name
	rowCount int
	trace    *Trace
}

// KindName describes the value as Kind does.
func (t *SymbolicTable) KindName() string { return "a table" }

// NewTable returns the table with the named columns, which may be symbolic. A single value fills its column. An error
// in one column is an *ArgError with the column's index.
func NewTable(names []string, columns []any) (any, error) {
	if slices.ContainsFunc(columns, isSubset) {
		return applyToSubsets(columns, func(padded []any) (any, error) { return NewTable(names, padded) })
	}
	rowCount := 1
	for _, v := range columns {
		if n, ok := Len(v); ok && n != 1 {
			rowCount = n
			break
		}
	}
	if trace := FindTrace(columns...); trace != nil {
		return trace.newTable(names, columns, rowCount)
	}
	converted := make([]table.Column, len(columns))
	for j, v := range columns {
		var err error
		if converted[j], err = ColumnOf(names[j], v, rowCount); err != nil {
			return nil, &ArgError{j, err}
		}
	}
	return table.New(converted...)
}

func (t *Trace) newTable(names []string, columns []any, rowCount int) (_ *SymbolicTable, err error) {
	t.HasSymbolicCollections = true
	result, header := &SymbolicTable{rowCount: rowCount, trace: t}, make([]table.Column, len(names))
	for j, v := range columns {
		a, isNumeric := ArrayOf(v)
		if ok := isNumeric; !ok {
			if a, ok = t.encodeText(v); !ok {
				return nil, &ArgError{j, newColumnKindError(names[j], v)}
			}
		}
		switch {
		case a.Cols != 1:
			return nil, &ArgError{j, newColumnKindError(names[j], v)}
		case a.IsBroadcast():
			a.Numbers, a.Nodes = slices.Repeat(a.Numbers, rowCount), slices.Repeat(a.Nodes, rowCount)
		case a.Rows != rowCount:
			return nil, &ArgError{j, fmt.Errorf("column %q has %s; expected %d", names[j], report.FormatCount(a.Rows, "row"), rowCount)}
		}
		a.Size, a.IsBoolean, header[j].Name = VectorOf(rowCount), false, names[j]
		if v = a.Value(); !isNumeric {
			v = &SymbolicText{Array{Size: a.Size, Nodes: a.ToNodes(t), Trace: t}}
		}
		result.columns = append(result.columns, v)
	}
	result.header, err = table.New(header...)
	return result, err
}

func (t *SymbolicTable) getColumn(name string) (any, error) {
	column, err := t.header.Column(name)
	if err != nil {
		return nil, err
	}
	return t.columns[slices.Index(t.header.Names(), column.Name)], nil
}

// ColumnNames returns the names of a table's columns, and whether v is a table, which may be symbolic.
func ColumnNames(v any) ([]string, bool) {
	switch v := v.(type) {
	case *table.Table:
		return v.Names(), true
	case *SymbolicTable:
		return v.header.Names(), true
	case *Subset:
		return ColumnNames(v.Padded)
	}
	return nil, false
}

// mapColumns returns the table of the results of transform on each column of the table v.
func mapColumns(v any, transform func(column any) (any, error)) (any, error) {
	names, _ := ColumnNames(v)
	columns := make([]any, len(names))
	for j, name := range names {
		column, err := Field(v, name)
		if err == nil {
			columns[j], err = transform(column)
		}
		if err != nil {
			return nil, err
		}
	}
	return NewTable(names, columns)
}

// selectColumns returns the table of the named columns of v, in that order.
func selectColumns(v any, names []string) (any, error) {
	if t, ok := v.(*table.Table); ok {
		columns := make([]table.Column, len(names))
		for j, name := range names {
			var err error
			if columns[j], err = t.Column(name); err != nil {
				return nil, err
			}
		}
		return table.New(columns...)
	}
	columns := make([]any, len(names))
	for j, name := range names {
		var err error
		if columns[j], err = Field(v, name); err != nil {
			return nil, err
		}
	}
	return NewTable(names, columns)
}

// storeSymbolicColumn is storeField where the table v or the column x is symbolic.
func storeSymbolicColumn(v any, name string, x any) (any, error) {
	names, _ := ColumnNames(v)
	if !slices.Contains(names, name) {
		names = append(names, name)
	}
	columns := make([]any, len(names))
	for j := range names {
		if columns[j] = x; names[j] != name {
			columns[j], _ = Field(v, names[j])
		}
	}
	result, err := NewTable(names, columns)
	if inColumn, ok := err.(*ArgError); ok { //nolint:errorlint // NewTable returns it unwrapped
		err = inColumn.Err
	}
	return result, err
}
