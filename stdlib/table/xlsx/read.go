// Package xlsx reads and writes Excel workbooks through excelize. Only a host that passes Workbook{} links that library.
package xlsx

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/xuri/excelize/v2"

	"github.com/wellposed/wellposed/stdlib/report"
	"github.com/wellposed/wellposed/stdlib/table"
)

// Workbook implements table.Workbook.
type Workbook struct{}

// Read returns a sheet's stored values, ignoring display formats. A date or time becomes ISO 8601 text, a formula
// yields its cached value, and a vertically merged label is repeated in each row.
func (Workbook) Read(ctx context.Context, file *io.SectionReader, name string) (*table.Grid, error) {
	type readResult struct {
		grid *table.Grid
		err  error
	}
	// excelize parses a sheet in one uninterruptible call, so after cancellation the goroutine runs to completion.
	done := make(chan readResult, 1)
	go func() {
		var result readResult
		defer func() {
			if cause := recover(); cause != nil {
				result = readResult{err: fmt.Errorf("the workbook is damaged: %v", cause)}
			}
			done <- result
		}()
		result.grid, result.err = readSheet(ctx, file, name)
	}()
	select {
	case result := <-done:
		return result.grid, result.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func readSheet(ctx context.Context, r io.Reader, name string) (*table.Grid, error) {
	file, err := excelize.OpenReader(r, excelize.Options{
		RawCellValue: true, UnzipSizeLimit: table.MaxFileSize, UnzipXMLSizeLimit: table.MaxFileSize,
	})
	if err != nil {
		return nil, fmt.Errorf("the file cannot be opened as an .xlsx workbook within the limit of 1 GiB uncompressed: %w", err)
	}
	defer func() { _ = file.Close() }()
	s := sheet{file: file, formatKinds: map[int]formatKind{}}
	if s.name, err = chooseSheet(file, name); err != nil {
		return nil, err
	}
	properties, err := file.GetWorkbookProps()
	calculation, calculationErr := file.GetCalcProps()
	if err = errors.Join(err, calculationErr); err != nil {
		return nil, err
	}
	s.recalculatesOnLoad = calculation.FullCalcOnLoad != nil && *calculation.FullCalcOnLoad
	s.uses1904Epoch = properties.Date1904 != nil && *properties.Date1904
	return s.readGrid(ctx)
}

func chooseSheet(file *excelize.File, name string) (string, error) {
	names := file.GetSheetList()
	if name != "" {
		if i := slices.IndexFunc(names, func(sheet string) bool { return strings.EqualFold(sheet, name) }); i >= 0 {
			return names[i], nil
		}
		return "", fmt.Errorf("no sheet is named %q%s", name, report.SuggestOrList(name, names))
	}
	if len(names) > 1 {
		names = findDataSheets(file, names)
	}
	switch len(names) {
	case 0:
		return "", errors.New("the workbook has no visible sheet with data")
	case 1:
		return names[0], nil
	}
	return "", fmt.Errorf("the sheets %s hold data; choose one, as in sheet=%q", report.JoinWords(names, "and"), names[0])
}

// findDataSheets returns the visible sheets that contain numbers or, if there are none, those that contain text.
func findDataSheets(file *excelize.File, names []string) []string {
	var withNumbers, withText []string
	for _, name := range names {
		if visible, _ := file.GetSheetVisible(name); !visible {
			continue
		}
		if hasText, hasNumbers := scanSheet(file, name); hasNumbers {
			withNumbers = append(withNumbers, name)
		} else if hasText {
			withText = append(withText, name)
		}
	}
	if withNumbers == nil {
		return withText
	}
	return withNumbers
}

func scanSheet(file *excelize.File, sheet string) (hasText, hasNumbers bool) {
	rows, err := file.Rows(sheet)
	if err != nil {
		return false, false
	}
	defer func() { _ = rows.Close() }()
	for !hasNumbers && rows.Next() {
		cells, _ := rows.Columns()
		hasText, hasNumbers = hasText || len(cells) > 0, slices.ContainsFunc(cells, table.IsNumber)
	}
	return hasText, hasNumbers
}
