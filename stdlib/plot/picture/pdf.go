package picture

import (
	"strings"
	"unicode"

	"golang.org/x/image/font/sfnt"
	"golang.org/x/image/math/fixed"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/vgpdf"
)

// pdfCanvas draws text beyond ASCII as outlines, since vgpdf would write its UTF-8 bytes as Windows-1252.
type pdfCanvas struct{ *vgpdf.Canvas }

func (c pdfCanvas) FillString(face font.Face, at vg.Point, text string) {
	if !strings.ContainsFunc(text, func(r rune) bool { return r > unicode.MaxASCII }) {
		c.Canvas.FillString(face, at, text)
		return
	}
	em := fixed.I(int(face.Face.UnitsPerEm()))
	unit := face.Font.Size / vg.Length(em)
	point := func(p fixed.Point26_6) vg.Point {
		return vg.Point{X: at.X + unit*vg.Length(p.X), Y: at.Y - unit*vg.Length(p.Y)}
	}
	for _, r := range text {
		glyph, _ := face.Face.GlyphIndex(nil, r) // glyph 0 is the font's placeholder for a missing character
		segments, _ := face.Face.LoadGlyph(nil, glyph, em, nil)
		var outline vg.Path
		var last vg.Point
		for _, s := range segments {
			next := point(s.Args[0])
			switch s.Op {
			case sfnt.SegmentOpMoveTo:
				outline.Move(next)
			case sfnt.SegmentOpQuadTo: // PDF has only cubic curves
				control := next.Scale(2)
				next = point(s.Args[1])
				outline.CubeTo(last.Add(control).Scale(1.0/3), next.Add(control).Scale(1.0/3), next)
			default:
				outline.Line(next)
			}
			last = next
		}
		if len(outline) > 0 {
			c.Fill(outline)
		}
		at.X += face.Width(string(r))
	}
}
