package stdlib

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"path/filepath"
	"strings"

	"github.com/wellposed/wellposed/stdlib/internal/plot"
	"github.com/wellposed/wellposed/stdlib/report"
	"github.com/wellposed/wellposed/stdlib/table"
	"github.com/wellposed/wellposed/stdlib/value"
)

func pageBuiltins() []*value.Builtin {
	return []*value.Builtin{
		value.Declare(value.Entry{
			Signature: "report(file, results..., title=, heading=result...)",
			Doc: "Writes one self-contained HTML page with the results and their figures, the script, the seed and the " +
				"version. A string becomes a paragraph, and a result given by name stands under that heading.",
			Example: `report("study.html", "What we expect of friction.", Friction=normal(30, sd=3), title="The mill")`,
		}, writeReport),
	}
}

func writeReport(c *value.Call) (value.Nothing, error) {
	path, results := c.Path("file"), c.VariadicArgs()
	extension := filepath.Ext(path)
	if !strings.EqualFold(extension, ".html") && !strings.EqualFold(extension, ".htm") {
		c.Reject("file", "file must end in .html")
	}
	if len(results.Values) == 0 {
		return value.Nothing{}, errors.New("give the results to report after the file")
	}
	page := report.Page{
		Title:   cmp.Or(c.Text("title"), strings.TrimSuffix(filepath.Base(path), extension)),
		Version: c.Version, Seed: uint64(c.Seed()), Script: c.Script(),
	}
	for i, v := range results.Values {
		section, err := buildPageSection(c, v)
		if err != nil {
			return value.Nothing{}, c.VariadicErrorf(i, "%w", err)
		}
		section.Heading = strings.ReplaceAll(results.Name(i), "_", " ")
		page.Sections = append(page.Sections, section)
	}
	c.Check("file", table.Replace(path, func(w *bufio.Writer) error { return page.WriteHTML(w) }))
	return value.Nothing{}, nil
}

func buildPageSection(c *value.Call, v any) (section report.Section, err error) {
	switch v := v.(type) {
	case string:
		section.Prose = v
	case report.Reporter:
		section.Report = v.Report()
	default:
		section.Fixed = value.Brief(v)
	}
	figures, err := collectFigures(c, v)
	for i := 0; i < min(len(figures), maxFileFigures) && err == nil; i++ {
		figure := figures[i]
		picture := report.Picture{Caption: cmp.Or(figure.Title, figure.YLabel+" against "+figure.XLabel)}
		if err = c.Context.Err(); c.Painter == nil {
			picture.Text = plot.RenderText(figure, report.Screen{})
		} else if err == nil {
			var svg bytes.Buffer
			err = c.Painter.Paint(&svg, "svg", figures[i:i+1])
			picture.SVG = svg.Bytes()
		}
		section.Pictures = append(section.Pictures, picture)
	}
	return section, err
}
