package report

import (
	"cmp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

const maxLineWidth = 100

// String renders the report as plain text, without a final newline.
func (r *Report) String() string { return r.Text(Screen{}) }

// Text renders the report wrapped to the width of screen, with each headline in the color of its tone.
func (r *Report) Text(screen Screen) string {
	text := &textWriter{Screen: screen}
	r.writeText(text, "")
	return strings.TrimRight(text.String(), "\n")
}

type textWriter struct {
	strings.Builder
	Screen
}

// writeLine writes line with its control characters replaced by spaces, which prevents escape sequence injection.
func (text *textWriter) writeLine(style ANSIStyle, line string) {
	text.WriteString(text.ApplyStyle(style, strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, line)) + "\n")
}

func (r *Report) writeText(text *textWriter, indent string) {
	if r.Title != "" {
		style := r.Tone.Style()
		if indent == "" {
			style = ANSIStyle(strings.TrimSuffix(string(Bold+";"+style), ";"))
		}
		writeWrapped(text, style, r.Title, indent, indent)
		indent += "  "
	}
	for _, block := range r.Blocks {
		switch b := block.(type) {
		case Paragraph:
			writeWrapped(text, "", string(b), indent, indent)
		case List:
			if b.Heading != "" && len(b.Items) > 0 {
				writeWrapped(text, "", b.Heading, indent, indent)
			}
			for _, item := range b.Items {
				writeWrapped(text, "", item, indent+"- ", indent+"  ")
			}
		case *Table:
			b.writeText(text, indent)
		case *Report:
			b.writeText(text, indent)
		}
	}
}

// writeWrapped word-wraps paragraph, with firstPrefix before its first line and nextPrefix before the others.
func writeWrapped(text *textWriter, style ANSIStyle, paragraph, firstPrefix, nextPrefix string) {
	width := min(cmp.Or(text.Width, maxLineWidth), maxLineWidth)
	line, empty := firstPrefix, true
	for word := range strings.FieldsSeq(paragraph) {
		switch {
		case empty:
			line, empty = line+word, false
		case utf8.RuneCountInString(line)+1+utf8.RuneCountInString(word) > width:
			text.writeLine(style, line)
			line = nextPrefix + word
		default:
			line += " " + word
		}
	}
	text.writeLine(style, line)
}

// isNumericColumn reports whether most of a column's cells are numbers.
func (t *Table) isNumericColumn(column int) bool {
	balance := 0
	for _, row := range t.Rows {
		if column >= len(row) || row[column] == "" {
			continue
		}
		if _, err := strconv.ParseFloat(row[column], 64); err == nil {
			balance++
		} else {
			balance--
		}
	}
	return balance > 0
}

func (t *Table) writeText(text *textWriter, indent string) {
	rows := t.Rows
	if len(t.Header) > 0 {
		rows = append([][]string{t.Header}, rows...)
	}
	var widths []int
	var alignRight []bool
	for _, row := range rows {
		for j, cell := range row {
			if j == len(widths) {
				widths, alignRight = append(widths, 0), append(alignRight, t.isNumericColumn(j))
			}
			widths[j] = max(widths[j], utf8.RuneCountInString(cell))
		}
	}
	for _, row := range rows {
		cells := make([]string, len(row))
		for j, cell := range row {
			padding := strings.Repeat(" ", widths[j]-utf8.RuneCountInString(cell))
			if cells[j] = cell + padding; alignRight[j] {
				cells[j] = padding + cell
			}
		}
		line := strings.TrimRight(indent+strings.Join(cells, "  "), " ")
		if last := len(row) - 1; text.Width > 0 && utf8.RuneCountInString(line) > text.Width && last > 0 && !alignRight[last] {
			// The terminal could break the line inside a number, so the last cell is wrapped within its column.
			const minWrapWidth = 16
			prefix := indent + strings.Join(cells[:last], "  ") + "  "
			if n := utf8.RuneCountInString(prefix); n+minWrapWidth <= min(text.Width, maxLineWidth) {
				writeWrapped(text, "", row[last], prefix, strings.Repeat(" ", n))
				continue
			}
		}
		text.writeLine("", line)
	}
}
