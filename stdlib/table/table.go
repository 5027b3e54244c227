// Package table holds named columns of numbers or labels, and reads and writes them as files.
package table

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"unicode"

	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/report"
)

// Column is a name with either numbers (NaN if missing) or labels ("" if missing).
type Column struct {
	Name    string
	Numbers []float64
	Labels  []string
	// WhyText describes the first non-numeric cell of a column read from a file, for the error from AsNumbers.
	WhyText string
	// trailingZeros has an element for each row if the file spelled equal numbers differently, as 1.1 and 1.10.
	trailingZeros []uint8
}

// IsText reports whether the column holds labels.
func (c Column) IsText() bool { return c.Labels != nil }

// Len is the number of rows.
func (c Column) Len() int { return len(c.Numbers) + len(c.Labels) }

// Label returns row i as text, with every digit of a number, or "" if it is missing.
func (c Column) Label(i int) string {
	switch {
	case c.IsText():
		return c.Labels[i]
	case math.IsNaN(c.Numbers[i]):
		return ""
	}
	return c.appendTrailingZeros(report.FormatDigits(c.Numbers[i], -1), i)
}

// appendTrailingZeros restores the file's spelling of number, the text of row i, so that 1.1 and 1.10 are distinct labels.
func (c Column) appendTrailingZeros(number string, i int) string {
	if i >= len(c.trailingZeros) || !strings.Contains(number, ".") || strings.Contains(number, "e") {
		return number
	}
	return number + strings.Repeat("0", int(c.trailingZeros[i]))
}

// AsNumbers returns the numbers, or an error if the column holds text other than digits such as 007.
func (c Column) AsNumbers() ([]float64, error) {
	if !c.IsText() {
		return c.Numbers, nil
	}
	if numbers, ok := parseCodes(c.Labels); ok {
		return numbers, nil
	}
	if c.WhyText != "" {
		return nil, fmt.Errorf("column %q holds text, not numbers: %s", c.Name, c.WhyText)
	}
	return nil, fmt.Errorf("column %q holds text, not numbers", c.Name)
}

// Table is a list of equal-length columns with distinct names. It is immutable: callers must not modify the slices
// that they pass to it or receive from it.
type Table struct {
	columns       []Column
	caption       string
	captionValues map[string]float64
}

// Captioned returns the table with a caption, which is printed below it, and the named values that the caption states.
// Derived tables inherit neither.
func (t *Table) Captioned(caption string, values map[string]float64) *Table {
	return &Table{t.columns, caption, values}
}

// Stated returns the named value of the caption, and whether it exists.
func (t *Table) Stated(name string) (float64, bool) {
	if t == nil {
		return 0, false
	}
	x, ok := t.captionValues[name]
	return x, ok
}

// New returns a table of the columns.
func New(columns ...Column) (*Table, error) {
	seen := make(map[string]bool, len(columns))
	for _, c := range columns {
		if first := columns[0]; c.Len() != first.Len() {
			return nil, fmt.Errorf("column %q has %s, but %q has %d", c.Name, report.FormatCount(c.Len(), "row"), first.Name, first.Len())
		}
		if seen[c.Name] {
			return nil, fmt.Errorf("two columns are named %q", c.Name)
		}
		seen[c.Name] = true
	}
	t := &Table{columns: columns}
	return t, num.CheckSize(t.Len(), len(columns))
}

// Len is the number of rows. A nil table has none.
func (t *Table) Len() int {
	if len(t.Columns()) == 0 {
		return 0
	}
	return t.columns[0].Len()
}

// Columns returns the columns in order.
func (t *Table) Columns() []Column {
	if t == nil {
		return nil
	}
	return t.columns
}

// Names returns the names of the columns in order.
func (t *Table) Names() []string {
	names := make([]string, len(t.Columns()))
	for j, c := range t.Columns() {
		names[j] = c.Name
	}
	return names
}

// ErrNoColumn is wrapped by the error for a name that matches no column.
var ErrNoColumn = errors.New("the table has no column")

// Column finds a column by its exact name, or else ignoring case, spaces, underscores and a leading comment marker.
func (t *Table) Column(name string) (Column, error) {
	if j := t.findColumnIndex(name); j >= 0 {
		return t.columns[j], nil
	}
	var matches []string
	for _, c := range t.Columns() {
		if Fold(c.Name) == Fold(name) {
			matches = append(matches, c.Name)
		}
	}
	if matches == nil {
		matches = slices.DeleteFunc(t.Names(), func(marked string) bool {
			return name == "" || Fold(strings.TrimLeft(marked, commentMarkers)) != Fold(name)
		})
	}
	switch len(matches) {
	case 0:
		return Column{}, fmt.Errorf("%w %q%s", ErrNoColumn, name, report.SuggestOrList(name, t.Names()))
	case 1:
		return t.Column(matches[0])
	}
	return Column{}, fmt.Errorf("%q matches the column %s; give its exact name", name, report.JoinWords(matches, "or"))
}

func (t *Table) findColumnIndex(name string) int {
	return slices.IndexFunc(t.Columns(), func(c Column) bool { return c.Name == name })
}

// Fold normalizes name for matching: it converts to lower case and removes whitespace and underscores.
func Fold(name string) string {
	return strings.Map(func(r rune) rune {
		if r == '_' || unicode.IsSpace(r) {
			return -1
		}
		return unicode.ToLower(r)
	}, name)
}

// Numbers returns the numbers of the column that Column finds.
func (t *Table) Numbers(name string) ([]float64, error) {
	c, err := t.Column(name)
	if err != nil {
		return nil, err
	}
	return c.AsNumbers()
}

// With returns a table in which c replaces the column with exactly its name, or is appended if there is none.
func (t *Table) With(c Column) (*Table, error) {
	columns := slices.Clone(t.Columns())
	if j := t.findColumnIndex(c.Name); j >= 0 {
		columns[j] = c
	} else {
		columns = append(columns, c)
	}
	return New(columns...)
}

// Rows returns a table of the given rows, which may repeat.
func (t *Table) Rows(rows []int) *Table {
	columns := slices.Clone(t.Columns())
	for j, c := range columns {
		if c.IsText() {
			columns[j].Labels = Gather(c.Labels, rows)
		} else {
			columns[j].Numbers = Gather(c.Numbers, rows)
		}
		if c.trailingZeros != nil {
			columns[j].trailingZeros = Gather(c.getTrailingZeros(), rows)
		}
	}
	return &Table{columns: columns}
}

// getTrailingZeros returns a copy of trailingZeros with one element for each row.
func (c Column) getTrailingZeros() []uint8 {
	counts := make([]uint8, c.Len())
	copy(counts, c.trailingZeros)
	return counts
}

// Gather returns the elements of values at indices.
func Gather[T any](values []T, indices []int) []T {
	gathered := make([]T, len(indices))
	for i, index := range indices {
		gathered[i] = values[index]
	}
	return gathered
}

// Report formats the table, eliding the middle rows of a long one.
func (t *Table) Report() *report.Report { return t.buildReport(15, 5) }

// String formats every row.
func (t *Table) String() string { return t.buildReport(t.Len(), 0).String() }

func (t *Table) buildReport(head, tail int) *report.Report {
	r := report.New(report.Neutral, "table of %s and %s", report.FormatCount(t.Len(), "row"), report.FormatCount(len(t.Columns()), "column"))
	output := r.AddTable(t.Names()...)
	for i := 0; i < t.Len(); i++ {
		if i == head && t.Len() > head+tail+1 {
			output.AddRow(slices.Repeat([]string{"..."}, len(t.columns))...)
			i = t.Len() - tail
		}
		cells := make([]string, len(t.columns))
		for j, c := range t.columns {
			if cells[j] = c.Label(i); !c.IsText() {
				cells[j] = report.FormatDigits(c.Numbers[i], 7)
			}
		}
		output.AddRow(cells...)
	}
	if t != nil && t.caption != "" {
		r.AddParagraphf("%s", t.caption)
	}
	return r
}
