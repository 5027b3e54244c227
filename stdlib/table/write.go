package table

import (
	"bufio"
	"context"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strings"
)

// WriteFile writes the table in the format that the path's extension names: .xlsx, .json, tabs for .tsv, .txt and .dat,
// and otherwise CSV. Numbers read back with the same bits. workbook may be nil unless the format is .xlsx.
func WriteFile(ctx context.Context, path string, t *Table, workbook Workbook) error {
	if len(t.Columns()) == 0 {
		return errors.New("the table has no columns")
	}
	return Replace(path, func(w *bufio.Writer) error {
		switch extension := strings.ToLower(filepath.Ext(path)); extension {
		case ".xlsx":
			if workbook == nil {
				return errNoWorkbook
			}
			return workbook.Write(ctx, w, t)
		case ".json":
			return writeJSON(ctx, w, t)
		case ".tsv", ".tab", ".txt", ".dat":
			return writeText(ctx, w, t, '\t')
		case ".csv", "":
			return writeText(ctx, w, t, ',')
		default:
			return fmt.Errorf("a table cannot be written as %s; use .csv, .tsv, .txt, .dat, .xlsx or .json", extension)
		}
	})
}

// formatCell formats row i for a file, as "" if it is missing.
func (c Column) formatCell(i int) string {
	switch {
	case c.IsText():
		return escapeFormula(c.Labels[i])
	case math.IsNaN(c.Numbers[i]):
		return ""
	}
	return c.appendTrailingZeros(formatExact(c.Numbers[i]), i)
}

func writeText(ctx context.Context, w *bufio.Writer, t *Table, separator rune) error {
	cells := t.Names()
	for j, name := range cells {
		cells[j] = escapeFormula(name)
	}
	writer := csv.NewWriter(w)
	writer.Comma = separator
	err := writer.Write(cells)
	for i := 0; i < t.Len() && err == nil; i++ {
		for j, c := range t.columns {
			cells[j] = c.formatCell(i)
		}
		if slices.Max(cells) == "" { // an empty row would not read back
			cells[0] = "NA"
		}
		if err = ctx.Err(); err == nil {
			err = writer.Write(cells)
		}
	}
	writer.Flush()
	return err
}

// writeJSON writes an object of columns, where NaN is null and the infinities are "inf" and "-inf".
func writeJSON(ctx context.Context, w *bufio.Writer, t *Table) error {
	quote := func(text string) []byte {
		encoded, _ := json.Marshal(text)
		return encoded
	}
	fmt.Fprint(w, "{")
	for j, c := range t.Columns() {
		if j > 0 {
			fmt.Fprint(w, ",")
		}
		fmt.Fprintf(w, "\n  %s: [", quote(c.Name))
		for i := range c.Len() {
			cell := c.formatCell(i)
			switch {
			case cell == "":
				cell = "null"
			case c.IsText() || math.IsInf(c.Numbers[i], 0):
				cell = string(quote(c.Label(i)))
			}
			if i > 0 {
				cell = ", " + cell
			}
			if _, err := w.WriteString(cell); err != nil || ctx.Err() != nil {
				return errors.Join(err, ctx.Err())
			}
		}
		fmt.Fprint(w, "]")
	}
	_, err := w.WriteString("\n}\n")
	return err
}
