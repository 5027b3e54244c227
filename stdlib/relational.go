package stdlib

import (
	"errors"
	"fmt"
	"slices"

	"github.com/wellposed/wellposed/stdlib/table"
	"github.com/wellposed/wellposed/stdlib/table/relational"
	"github.com/wellposed/wellposed/stdlib/value"
)

func relationalBuiltins() []*value.Builtin {
	const sites = `t = table(site=["b", "a", "b"], day=[1, 1, 2], y=[3, 1, 5])` + "\n"
	return []*value.Builtin{
		declarePure("column_names(t)", `The names of a table's columns, as a list. t[["a", "b"]] selects columns by such a list.`,
			"column_names(table(x=[1, 2], y=[3, 4]))", func(c *value.Call) ([]string, error) {
				names, isTable := value.ColumnNames(c.Any("t"))
				if !isTable {
					c.RejectKind("t", "a table")
				}
				return names, nil
			}),
		declarePure("sort(x, by=, descending=false)", "A vector or a list of labels in ascending order, or the rows of a table in the order of the "+
			"column or columns by. Equal rows keep their order, and a missing value is the least.",
			sites+`sort([3, 1, 2])`+"\n"+`sort(t, by=["site", "y"], descending=true)`, sortValues),
		declarePure("unique(x)", "The distinct elements of a vector or a list of labels, or the distinct rows of a table, in order of first appearance.",
			"unique([3, 1, 3, 2])", func(c *value.Call) (any, error) {
				t := unpackAsTable(c, "x")
				return restoreKind(c.Any("x"), t.Rows(relational.GroupRows(t.Columns(), t.Len()).FirstRows))
			}),
		declarePure(`join_tables(a, b, by=, how="left")`, "Each row of a beside each row of b that has the same values in the columns by, which by default "+
			`are those that both have. A row of a without a match gets missing values; how="inner" drops it, and "outer" keeps those of b too. `+
			"A column of b whose name is taken gets the suffix _2.",
			sites+`join_tables(t, table(site=["a", "b"], depth=[10, 20]), by="site")`, joinTables),
		declarePure("aggregate(t, f, by=)", "A row for each group of rows that agree in the columns by, in order of first appearance. It has f, a "+
			"function from a vector to a number, of each other numeric column, and any text column that is constant within the groups.",
			sites+`aggregate(t, mean, by="site")`, func(c *value.Call) (*table.Table, error) {
				t := c.Table("t")
				return relational.Aggregate(t, unpackKeyColumns(c, t, "by"), unpackStatistic(c))
			}),
		declarePure("pivot_table(t, index, columns, values, f=)", "A long table made wide: a row for each value of the column or columns index, and a "+
			"column for each value of the column columns, filled from the column values. If several rows belong to one cell, the function f must combine them.",
			sites+`pivot_table(t, index="day", columns="site", values="y")`, pivotTable),
	}
}

// unpackAsTable returns a table argument, or a table whose one column is a vector or a list of labels.
func unpackAsTable(c *value.Call, name string) *table.Table {
	if t, isTable := c.Any(name).(*table.Table); isTable {
		return t
	}
	column, err := value.ColumnOf(name, c.Any(name), 1)
	if size, _ := value.SizeOf(c.Any(name)); err != nil || size.Rank == 2 && size.Len() > 0 || c.Any(name) == true || c.Any(name) == false {
		c.RejectKind(name, "a vector, a list of labels or a table")
	}
	t, err := table.New(column)
	c.Check(name, err)
	return t
}

// restoreKind is the inverse of unpackAsTable for a result that has the kind of argument.
func restoreKind(argument any, result *table.Table) (any, error) {
	if _, isTable := argument.(*table.Table); isTable {
		return result, nil
	}
	return value.Field(result, result.Names()[0])
}

// unpackKeyColumns returns the columns of t that the argument name lists.
func unpackKeyColumns(c *value.Call, t *table.Table, name string) []table.Column {
	columns, err := relational.FindColumns(t, c.Texts(name))
	if c.Check(name, err); c.Has(name) && len(columns) == 0 {
		c.Reject(name, "%s is empty; expected the name of a column, or a list of them", name)
	}
	return columns
}

// unpackStatistic returns the function f, or nil if it is absent.
func unpackStatistic(c *value.Call) relational.Statistic {
	f := value.AsCallable(c.Any("f"))
	if !c.Has("f") {
		return nil
	} else if f == nil {
		c.RejectKind("f", "a function, such as mean")
	}
	return func(values []float64) (float64, error) {
		result, err := f.Call(c.Env, value.Args{Values: []any{values}})
		a, isArray := value.ArrayOf(result)
		switch {
		case err != nil || c.Context.Err() != nil:
			return 0, errors.Join(err, c.Context.Err())
		case !isArray || a.Len() != 1:
			return 0, fmt.Errorf("f returned %s; expected a number", value.Kind(result))
		}
		return a.Numbers[0], nil
	}
}

func sortValues(c *value.Call) (any, error) {
	t, isDescending := unpackAsTable(c, "x"), c.Bool("descending")
	_, isTable := c.Any("x").(*table.Table)
	keys := t.Columns()
	switch {
	case c.Has("by") && !isTable:
		c.Reject("by", "by names the columns of a table, but x is %s", value.Kind(c.Any("x")))
	case c.Has("by"):
		keys = unpackKeyColumns(c, t, "by")
	case len(keys) == 0:
		return t, nil
	case !isTable && !keys[0].IsText():
		sorted, err := relational.SortNumbers(c.Context, keys[0].Numbers)
		if isDescending {
			slices.Reverse(sorted)
		}
		return sorted, err
	}
	rows, err := relational.SortRows(c.Context, keys, isDescending)
	if err != nil {
		return nil, err
	}
	return restoreKind(c.Any("x"), t.Rows(rows))
}

func joinTables(c *value.Call) (*table.Table, error) {
	a, b, by := c.Table("a"), c.Table("b"), c.Texts("by")
	kind := relational.JoinKind(c.Choice("how", string(relational.LeftJoin), string(relational.InnerJoin), string(relational.OuterJoin)))
	if !c.Has("by") {
		by = slices.DeleteFunc(a.Names(), func(name string) bool { return !slices.Contains(b.Names(), name) })
	}
	if len(by) == 0 {
		c.Reject("by", "there is no column to join by; give by= the name of one that both tables have")
	}
	return relational.Join(a, b, by, kind)
}

func pivotTable(c *value.Call) (*table.Table, error) {
	t := c.Table("t")
	names, err := t.Column(c.Text("columns"))
	c.Check("columns", err)
	values, err := t.Column(c.Text("values"))
	c.Check("values", err)
	return relational.Pivot(unpackKeyColumns(c, t, "index"), names, values, unpackStatistic(c))
}
