package report

import (
	_ "embed" // the page's template
	"encoding/base64"
	"html/template"
	"io"
	"sync"
)

// Page is an HTML report: results, with the version, script and seed that reproduce them. Every string is plain text.
type Page struct {
	Title, Version, Script string
	Seed                   uint64
	Sections               []Section
}

// Section is one value on a page: a report, a paragraph or preformatted text, and its pictures.
type Section struct {
	Heading      string
	Report       *Report
	Prose, Fixed string
	Pictures     []Picture
}

// Picture is a figure rendered as SVG or, if SVG is nil, as text.
type Picture struct {
	Caption string
	SVG     []byte
	Text    string
}

//go:embed page.html
var pageSource string

var pageTemplate = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("page").Funcs(template.FuncMap{
		"tone": func(t Tone) string { return [...]string{"neutral", "good", "doubtful", "bad"}[t] },
		"kind": getBlockKind,
		"numeric": func(t *Table) map[int]bool {
			columns := map[int]bool{}
			for j := 0; len(t.Rows) > 0 && j < max(len(t.Header), len(t.Rows[0])); j++ {
				columns[j] = t.isNumericColumn(j)
			}
			return columns
		},
		// In an img element, an SVG can neither run scripts nor load resources.
		"image": func(svg []byte) template.URL {
			return template.URL("data:image/svg+xml;base64," + base64.StdEncoding.EncodeToString(svg))
		},
	}).Parse(pageSource))
})

func getBlockKind(b Block) string {
	switch b.(type) {
	case List:
		return "list"
	case *Table:
		return "table"
	case *Report:
		return "report"
	}
	return "paragraph"
}

// WriteHTML writes the page as a self-contained HTML document without scripts.
func (p *Page) WriteHTML(w io.Writer) error { return pageTemplate().Execute(w, p) }
