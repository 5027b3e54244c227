package stdlib

import (
	"errors"
	"fmt"
	"reflect"

	"github.com/wellposed/wellposed/stdlib/table"
	"github.com/wellposed/wellposed/stdlib/value"
)

func tableBuiltins() []*value.Builtin {
	return []*value.Builtin{
		declareTable(value.Entry{
			Signature: "table(name=vector...)",
			Doc: "A table with a column for each name: a vector, a list of labels, or one value for every row. " +
				`t.name and t["any name"] give a column, t[mask] some rows, and len(t) their number.`,
			Example: `table(site=["mill", "weir"], Q=[500, 1000], gauge=1)`,
			Pure:    true,
		}, newTable),
		value.Declare(value.Entry{
			Signature: "append(t, more=, name=value...)",
			Doc: "The table t with rows added: a value or a vector for each of its columns, or the rows of the table more. " +
				"If t is a vector or a list, more is added at its end.",
			Example: "t = table(Q=[500, 1000], level=[51.5, 52.25])\nappend(t, Q=2000, level=53.4)",
			Pure:    true,
		}, appendRows),
	}
}

// declareTable declares a builtin that returns a *table.Table, or a symbolic table during tracing.
func declareTable(entry value.Entry, run func(*value.Call) (any, error)) *value.Builtin {
	b := value.Declare(entry, run)
	b.Returns = reflect.TypeFor[*table.Table]()
	return b
}

// newTable makes a table of the named arguments. A single value fills its column.
func newTable(c *value.Call) (any, error) {
	args := c.VariadicArgs()
	t, err := value.NewTable(args.Names, args.Values)
	if inColumn := (*value.ArgError)(nil); errors.As(err, &inColumn) {
		return nil, c.VariadicErrorf(inColumn.Index, "%w", inColumn.Err)
	}
	return t, err
}

func appendRows(c *value.Call) (any, error) {
	named := len(c.VariadicArgs().Values) > 0
	if named == c.Has("more") {
		return nil, errors.New("give what to add either by position or as name=value")
	}
	t, isTable := c.Any("t").(*table.Table)
	switch {
	case isTable && named:
		more, err := newTable(c)
		if err != nil {
			return nil, err
		}
		rows, isNumeric := more.(*table.Table)
		if !isNumeric {
			return nil, fmt.Errorf("a new row %w", value.ErrSymbolic)
		}
		return c.AppendBuffer.AppendToTable(t, rows)
	case isTable:
		return c.AppendBuffer.AppendToTable(t, c.Table("more"))
	case named:
		c.RejectKind("t", "a table")
	}
	if list, ok := c.Any("t").(value.List); ok {
		return c.AppendBuffer.AppendToList(list, c.Any("more"))
	}
	start, ok := value.ArrayOf(c.Any("t"))
	if !ok || start.Rank != 1 {
		c.RejectKind("t", "a table, a vector or a list")
	}
	end, ok := value.ArrayOf(c.Any("more"))
	if !ok && start.Len() == 0 {
		return value.NewList(c.Any("more"))
	}
	if !ok || end.Rank == 2 {
		c.RejectKind("more", "a number or a vector")
	}
	return c.AppendBuffer.AppendToVector(start, end)
}
