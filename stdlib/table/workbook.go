package table

import (
	"context"
	"errors"
	"io"
)

// Workbook reads and writes .xlsx files. It is an interface so that linking the implementation is optional for a host.
type Workbook interface {
	// Read returns the cells of the named sheet, or of the only sheet with data if sheet is empty.
	Read(ctx context.Context, file *io.SectionReader, sheet string) (*Grid, error)
	Write(ctx context.Context, w io.Writer, t *Table) error
}

var errNoWorkbook = errors.New("workbooks are not available: the host has not set Options.Workbook")
