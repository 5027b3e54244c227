package value

import (
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/report"
	"github.com/wellposed/wellposed/stdlib/table"
)

const (
	displayDigits = 10
	// Brief shows at most briefLength elements of a vector or list, and briefRows rows of a matrix.
	briefLength, briefRows = 100, 20
)

// Format returns a value as print shows it: in full, with numbers to 10 significant digits.
func Format(v any) string { return formatter{}.format(v) }

// Brief is Format with the middle of a long vector, matrix, list or table elided.
func Brief(v any) string { return formatter{briefLength, briefRows}.format(v) }

type formatter struct{ maxLength, maxRows int } // 0 for no limit

func (f formatter) format(v any) string {
	switch v := v.(type) {
	case nil:
		return "nothing"
	case float64:
		return report.FormatDigits(v, displayDigits)
	case string:
		return v
	case []float64:
		return f.formatSequence(len(v), func(i int) string { return f.format(v[i]) })
	case []bool:
		return f.formatSequence(len(v), func(i int) string { return strconv.FormatBool(v[i]) })
	case *mat.Dense:
		rows, cols := v.Dims()
		return f.formatMatrix(Size{2, rows, cols}, func(i, j int) any { return v.At(i, j) })
	case *MatrixMask:
		return f.formatMatrix(v.array.Size, func(i, j int) any { return v.array.Element(i*v.array.Cols + j) })
	case *Stack:
		return strings.Join(formatElided(v.Len(), f.maxRows/4, func(i int) string { return f.format(v.At(i)) }), "\n\n")
	case List:
		return f.formatList(v)
	case *table.Table:
		if f.maxRows == 0 {
			return v.String()
		}
		return v.Report().String()
	case report.Reporter:
		return v.Report().String()
	case fmt.Stringer:
		return v.String()
	case model.Model:
		return "model " + v.Signature().String()
	}
	names := FieldNames(v)
	if names == nil {
		return f.formatGoValue(v)
	}
	for i, name := range names {
		content, _ := Field(v, name)
		names[i] += ": " + strings.ReplaceAll(f.format(content), "\n", "\n  ")
	}
	return strings.Join(names, "\n")
}

// formatGoValue formats a Go value that has no script type. An address would differ from run to run, so a pointer is shown
// as its target, and a func or a channel as its type.
func (f formatter) formatGoValue(v any) string {
	switch r := reflect.ValueOf(v); {
	case isPlainPointer(r):
		return f.format(FromGo(r.Elem().Interface()))
	case r.Kind() == reflect.Func || r.Kind() == reflect.Chan:
		return r.Type().String()
	}
	return fmt.Sprintf("%+v", v)
}

// formatElided formats n items. If n exceeds a positive limit, "..." replaces those in the middle.
func formatElided(n, limit int, item func(i int) string) (words []string) {
	for i := 0; i < n; i++ {
		if limit > 0 && n > limit && i == limit/2 {
			words, i = append(words, "..."), n-limit/4
		}
		words = append(words, item(i))
	}
	return words
}

func (f formatter) formatSequence(n int, item func(i int) string) string {
	text := "[" + strings.Join(formatElided(n, f.maxLength, item), ", ") + "]"
	if f.maxLength > 0 && n > f.maxLength {
		text += fmt.Sprintf(" (%d values)", n)
	}
	return text
}

// formatList formats a list on one line, or a list of sentences, such as advice, with a line for each.
func (f formatter) formatList(list List) string {
	if texts, ok := Texts(list); ok && slices.ContainsFunc(texts, func(s string) bool { return strings.Count(s, " ") > 5 }) {
		return (&report.Report{Blocks: []report.Block{report.List{Items: texts}}}).String()
	}
	return f.formatSequence(len(list), func(i int) string {
		if text, ok := list[i].(string); ok {
			return strconv.Quote(text)
		}
		return f.format(list[i])
	})
}

func (f formatter) formatMatrix(size Size, at func(i, j int) any) string {
	rows, cols := size.Rows, size.Cols
	var cells [][]string
	var widths []int
	lines := formatElided(rows, f.maxRows, func(i int) string {
		row := formatElided(cols, f.maxRows/2, func(j int) string { return f.format(at(i, j)) })
		if cells = append(cells, row); widths == nil {
			widths = make([]int, len(row))
		}
		for j, cell := range row {
			widths[j] = max(widths[j], len(cell))
		}
		return ""
	})
	for i, line := range lines {
		if line == "" {
			for j, cell := range cells[0] {
				cells[0][j] = strings.Repeat(" ", widths[j]-len(cell)) + cell
			}
			lines[i], cells = "["+strings.Join(cells[0], ", ")+"]", cells[1:]
		}
	}
	text := "[" + strings.Join(lines, ",\n ") + "]"
	if f.maxRows > 0 && (rows > f.maxRows || cols > f.maxRows/2) {
		text += fmt.Sprintf(" (%d x %d)", rows, cols)
	}
	return text
}
