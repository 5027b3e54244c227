package xlsx

import (
	"context"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/xuri/excelize/v2"

	"github.com/wellposed/wellposed/stdlib/table"
)

// Write stores the table on one sheet. Labels are stored as strings, so none becomes a formula.
func (Workbook) Write(ctx context.Context, w io.Writer, t *table.Table) error {
	if t.Len() >= excelize.TotalRows || len(t.Columns()) > excelize.MaxColumns {
		return fmt.Errorf("a sheet has a limit of %d rows and %d columns; write CSV instead", excelize.TotalRows-1, excelize.MaxColumns)
	}
	file := excelize.NewFile()
	defer func() { _ = file.Close() }()
	sheet := file.GetSheetName(0)
	names := t.Names()
	for j, name := range names {
		names[j] = escapeText(name)
	}
	err := file.SetSheetRow(sheet, "A1", &names)
	for i := 0; i < t.Len() && err == nil; i++ {
		if err = ctx.Err(); err == nil {
			err = setRow(file, sheet, t, i)
		}
	}
	if err != nil {
		return err
	}
	return file.Write(w)
}

// escapeText escapes the underscore of each "_x", which a reader could take for the start of a characterEscape.
func escapeText(text string) string {
	if !characterEscape.MatchString(text) {
		return text
	}
	return strings.ReplaceAll(text, "_x", "_x005F_x")
}

func setRow(file *excelize.File, sheet string, t *table.Table, i int) (err error) {
	empty := true
	for j, c := range t.Columns() {
		address, _ := excelize.CoordinatesToCellName(j+1, i+2)
		switch label := c.Label(i); {
		case label == "":
			continue
		case utf8.RuneCountInString(label) > excelize.TotalCellChars:
			err = fmt.Errorf("a label in column %q exceeds the limit of %d characters per cell; write CSV instead", c.Name, excelize.TotalCellChars)
		case c.IsText() || math.IsInf(c.Numbers[i], 0):
			err = file.SetCellStr(sheet, address, escapeText(label))
		default: // given a float64, excelize and its stream writer keep only 15 digits
			err = file.SetCellDefault(sheet, address, strconv.FormatFloat(c.Numbers[i], 'G', -1, 64))
		}
		if empty = false; err != nil {
			return err
		}
	}
	if empty { // an empty row would not read back
		return file.SetCellStr(sheet, fmt.Sprint("A", i+2), "NA")
	}
	return nil
}
