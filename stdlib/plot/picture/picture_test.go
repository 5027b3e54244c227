package picture

import (
	"bytes"
	"encoding/xml"
	"image/png"
	"slices"
	"testing"

	"rsc.io/pdf"

	"github.com/wellposed/wellposed/stdlib/report"
)

func renderFigures(t *testing.T, format string, figures ...report.Figure) *bytes.Reader {
	t.Helper()
	var file bytes.Buffer
	if err := (Painter{}).Paint(&file, format, figures); err != nil {
		t.Fatal(err)
	}
	return bytes.NewReader(file.Bytes())
}

func TestPNGPreservesLineOrientation(t *testing.T) {
	picture, err := png.Decode(renderFigures(t, "png", report.Figure{Series: []report.Series{{Y: []float64{0, 1}, Tone: report.Bad}}}))
	if err != nil {
		t.Fatal(err)
	}
	size := picture.Bounds().Size()
	findRedRow := func(x int) int {
		for y := range size.Y {
			if r, g, _, _ := picture.At(x, y).RGBA(); r > 2*g {
				return y
			}
		}
		return -1
	}
	if left, right := findRedRow(size.X/5), findRedRow(4*size.X/5); left < size.Y/2 || right < 0 || right > size.Y/2 {
		t.Errorf("the line is at the rows %d and %d of %d", left, right, size.Y)
	}
}

func TestSVGEscapesUserText(t *testing.T) {
	const title = `</text><script>σ & "x"`
	var svg struct {
		Texts []string `xml:"g>text"`
	}
	if err := xml.NewDecoder(renderFigures(t, "svg", report.Figure{Title: title})).Decode(&svg); err != nil || !slices.Contains(svg.Texts, title) {
		t.Errorf("actual %q, %v", svg.Texts, err)
	}
}

func TestPDFEncodesOnlyASCIIAsText(t *testing.T) {
	file := renderFigures(t, "pdf", report.Figure{Title: "level", XLabel: "débit σ"})
	document, err := pdf.NewReader(file, file.Size())
	if err != nil {
		t.Fatal(err)
	}
	text := ""
	for _, piece := range document.Page(1).Content().Text {
		text += piece.S
	}
	if !bytes.Contains([]byte(text), []byte("level")) || bytes.Contains([]byte(text), []byte("bit")) {
		t.Errorf("the text is %q, though only ASCII should be set as text", text)
	}
}
