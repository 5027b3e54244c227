// Package report describes a result as data, which text, HTML and plots all render.
package report

import "fmt"

// Reporter is a result that can be printed.
type Reporter interface {
	Report() *Report
}

// Report is a headline and the blocks below it. Every string in it is plain text.
type Report struct {
	Title  string // one sentence; a convergence failure is stated first
	Tone   Tone
	Blocks []Block
}

// Tone is the severity of a headline or series, which selects its color.
type Tone int

// The tones.
const (
	Neutral Tone = iota
	Good
	Warning
	Bad
)

// Block is a Paragraph, a List, a *Table or a nested *Report.
type Block interface{ block() }

// Paragraph is text that is word-wrapped.
type Paragraph string

// List is a heading, which may be empty, and its items.
type List struct {
	Heading string
	Items   []string
}

// Table is a header and rows of cells. Columns of numbers are aligned right.
type Table struct {
	Header []string
	Rows   [][]string
}

func (Paragraph) block() {}
func (List) block()      {}
func (*Table) block()    {}
func (*Report) block()   {}

// New starts a report with a formatted headline.
func New(tone Tone, format string, args ...any) *Report {
	return &Report{Title: fmt.Sprintf(format, args...), Tone: tone}
}

// AddParagraphf adds a formatted paragraph.
func (r *Report) AddParagraphf(format string, args ...any) {
	r.Add(Paragraph(fmt.Sprintf(format, args...)))
}

// Add appends blocks.
func (r *Report) Add(blocks ...Block) { r.Blocks = append(r.Blocks, blocks...) }

// AddTable adds an empty table and returns it.
func (r *Report) AddTable(header ...string) *Table {
	t := &Table{Header: header}
	r.Add(t)
	return t
}

// AddRow appends cells.
func (t *Table) AddRow(cells ...string) { t.Rows = append(t.Rows, cells) }
