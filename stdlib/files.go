package stdlib

import (
	"bufio"
	"fmt"
	"math"
	"path/filepath"
	"strings"
	"time"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/report"
	"github.com/wellposed/wellposed/stdlib/table"
	"github.com/wellposed/wellposed/stdlib/value"
)

func fileBuiltins() []*value.Builtin {
	return []*value.Builtin{
		value.Declare(value.Entry{
			Signature: "read(path, sep=, decimal=, sheet=, header=, skip=, missing=, labels=, numbers=, time_unit=)",
			Doc: "The table in a CSV, TSV, xlsx or JSON file, or in columns split by white space. A missing cell is NaN, and a " +
				"column of text is a list of labels. A file as people save it needs no options, and where it is ambiguous the " +
				`error names the one to give: sep (" " for white space), decimal ("." or ","), sheet, header (true or false) or ` +
				"skip (lines to leave out, from 1). missing lists the strings or numbers that denote a missing value. labels names " +
				"columns to keep as text, and numbers those that must be numbers. It converts dates (counted from 1970) and " +
				`clock times to time_unit: "s" (the default), "min", "h" or "d".`,
			Example: "write(\"gauges.csv\", table(Q=[500, 1000], level=[51.5, -999]))\nread(\"gauges.csv\", missing=-999)",
		}, readTable),
		value.Declare(value.Entry{
			Signature: "write(path, x)",
			Doc: "Writes a table, a vector or a matrix as .csv, .tsv, .txt, .dat, .xlsx or .json, with every digit. " +
				"A result goes to .json as its fields, or to .txt as its report, and a string is written as it is. " +
				"An existing file is replaced atomically.",
			Example: `write("gauges.csv", table(Q=[500, 1000], level=[51.5, 52.25]))`,
		}, writeValue),
	}
}

func readTable(c *value.Call) (*table.Table, error) {
	options := table.ReadOptions{
		Settings:  c.FixedSeedSettings(),
		Separator: c.Text("sep"),
		Decimal:   c.Choice("decimal", ".", ","),
		Sheet:     c.Text("sheet"),
		Labels:    c.Texts("labels"),
		Numbers:   c.Texts("numbers"),
		TimeUnit:  map[string]time.Duration{"min": time.Minute, "h": time.Hour, "d": 24 * time.Hour}[c.Choice("time_unit", "s", "min", "h", "d")],
		Workbook:  c.Workbook,
		Warn: func(message string) {
			fmt.Fprintf(c.Stderr, "warning: %s: %s; correct the cell, or give missing= or labels=\n", c.Text("path"), message)
		},
	}
	if c.Has("header") {
		if options.Header = table.NoHeader; c.Bool("header") {
			options.Header = table.HasHeader
		}
	}
	if c.Has("skip") {
		options.Skip = []int{}
	}
	for _, line := range c.Vector("skip") {
		if line != math.Trunc(line) || line < 1 || line > table.MaxFileSize {
			c.Reject("skip", "skip holds %s; expected line numbers, counted from 1", report.FormatNumber(line))
		}
		options.Skip = append(options.Skip, int(line))
	}
	options.Missing, options.Sentinels = unpackMissingMarkers(c)
	t, err := table.ReadFile(c.Context, c.Path("path"), options)
	c.Check("path", err)
	return t, nil
}

// unpackMissingMarkers unpacks the argument missing, a list that may mix strings and numbers.
func unpackMissingMarkers(c *value.Call) (tokens []string, sentinels []float64) {
	if tokens, ok := value.Texts(c.Any("missing")); ok {
		return tokens, nil
	}
	list, ok := c.Any("missing").(value.List)
	if !ok {
		return nil, c.Vector("missing")
	}
	for _, item := range list {
		switch item := item.(type) {
		case string:
			tokens = append(tokens, item)
		case float64:
			sentinels = append(sentinels, item)
		default:
			c.RejectKind("missing", "strings or numbers")
		}
	}
	return tokens, sentinels
}

func writeValue(c *value.Call) (value.Nothing, error) {
	path, x := c.Path("path"), c.Any("x")
	if t := convertToTable(x); t != nil {
		c.Check("path", table.WriteFile(c.Context, path, t, c.Workbook))
		return value.Nothing{}, nil
	}
	text, isText := x.(string)
	result, isResult := x.(report.Reporter)
	switch extension := strings.ToLower(filepath.Ext(path)); {
	case isText:
	case extension == ".json":
		text = value.JSON(x) + "\n"
	case isResult && (extension == ".txt" || extension == ".md"):
		text = result.Report().String() + "\n"
	case isResult:
		c.Reject("path", "a result is written as .json or .txt; for a table, write one of its fields, and for a page use report")
	default:
		c.RejectKind("x", "a table, a vector, a matrix, a result or a string")
	}
	c.Check("path", table.Replace(path, func(w *bufio.Writer) error {
		_, err := w.WriteString(text)
		return err
	}))
	return value.Nothing{}, nil
}

// convertToTable converts a vector to the column "value" and a matrix to column1, column2 and so on. It returns nil for other values.
func convertToTable(x any) *table.Table {
	var columns []table.Column
	switch x := x.(type) {
	case *table.Table:
		return x
	case *mat.Dense:
		for j := range x.RawMatrix().Cols {
			columns = append(columns, table.Column{Name: fmt.Sprint("column", j+1), Numbers: mat.Col(nil, j, x)})
		}
	case float64, []float64, []bool, value.List:
		column, err := value.ColumnOf("value", x, 1)
		if err != nil {
			return nil
		}
		columns = append(columns, column)
	default:
		return nil
	}
	t, _ := table.New(columns...)
	return t
}
