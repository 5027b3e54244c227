package report

import (
	"strings"
	"testing"
)

func TestPageEscapesUserText(t *testing.T) {
	const text = `"><script>x</script>`
	inner := &Report{Title: text, Blocks: []Block{Paragraph(text), List{text, []string{text}}, &Table{[]string{text}, [][]string{{text}}}}}
	page := Page{Title: text, Version: text, Script: text, Seed: 42, Sections: []Section{{
		Heading: text, Prose: text, Fixed: text, Report: &Report{Title: text, Tone: Bad, Blocks: []Block{inner}},
		Pictures: []Picture{{Caption: text, SVG: []byte(text)}, {Text: text}},
	}}}
	var html strings.Builder
	if err := page.WriteHTML(&html); err != nil {
		t.Fatal(err)
	}
	actual := html.String()
	if n := strings.Count(actual, "&lt;script&gt;x"); n != 16 || strings.Contains(actual, "<script") || !strings.Contains(actual, "seed 42") {
		t.Errorf("the text is escaped %d times, expected 16, in\n%s", n, actual)
	}
}
