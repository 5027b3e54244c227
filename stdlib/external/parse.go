package external

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/report"
)

var (
	// fortranNumber has the exponent letters D and Q, or no letter before an exponent of three digits.
	fortranNumber = regexp.MustCompile(`^([-+]?(?:\d+\.?\d*|\.\d+))(?:[dDqQ]([-+]?\d+)|([-+]\d{3}))$`)
	// embeddedNumber matches a number in running text, or what a program prints in place of one.
	embeddedNumber = regexp.MustCompile(`(?i)[-+]?(?:\d*\.\d+[-+]\d{3}\b|(?:\d+\.?\d*|\.\d+)(?:[edq][-+]?\d+|#\w+)?|\b(?:nanq?|inf|infinity)\b)|\*\*+`)
)

// parseOutputs returns the outputs in text: those after the markers if there are any, and otherwise those of plain
// numbers or of a table with a header.
func (r *runSpec) parseOutputs(text string) ([]float64, error) {
	if r.Markers != nil {
		return r.parseMarkedOutputs(text)
	}
	rows, err := parseNumberRows(text)
	if err == nil {
		return r.arrangeNumbers(rows)
	}
	outputs, tableErr := parseTable(text, r.Outputs, r.Axis)
	if errors.Is(tableErr, errNoHeader) {
		return nil, fmt.Errorf("%w, and no table has a column for %s (markers= reads a listing)", err, report.JoinWords(r.Outputs, "and"))
	}
	return outputs, tableErr
}

// parseNumber parses a finite number as C or Fortran prints it.
func parseNumber(token string) (float64, error) {
	x, err := strconv.ParseFloat(token, 64)
	if err != nil {
		x, err = strconv.ParseFloat(fortranNumber.ReplaceAllString(token, "${1}e$2$3"), 64)
	}
	switch {
	case strings.Contains(token, "**"):
		return 0, fmt.Errorf("it printed %.40s: a number was too wide for its format", token)
	case err != nil || !num.IsFinite(x):
		return 0, fmt.Errorf("it printed %.40q where a finite number was expected", token)
	}
	return x, nil
}

// isNumberLike reports whether token is a number, or what a program prints in place of one.
func isNumberLike(token string) bool {
	return token != "" && embeddedNumber.FindString(token) == token
}

func isNumberSeparator(r rune) bool {
	return unicode.IsSpace(r) || r == ',' || r == ';' || r == '\ufeff'
}

// parseNumberRows returns the numbers on each line that is not blank, in a text that has nothing else.
func parseNumberRows(text string) (rows [][]float64, _ error) {
	for line := range strings.Lines(text) {
		var row []float64
		for token := range strings.FieldsFuncSeq(line, isNumberSeparator) {
			x, err := parseNumber(token)
			if err != nil {
				return nil, err
			}
			row = append(row, x)
		}
		if row != nil {
			rows = append(rows, row)
		}
	}
	return rows, nil
}

// arrangeNumbers returns plain numbers in the order of the outputs. Series may be columns, optionally after one for
// the axis, or lines.
func (r *runSpec) arrangeNumbers(rows [][]float64) ([]float64, error) {
	numbers, outputCount := slices.Concat(rows...), len(r.signature.Outputs)
	hasWidth := func(width int) bool {
		return len(rows) > 0 && !slices.ContainsFunc(rows, func(row []float64) bool { return len(row) != width })
	}
	switch seriesCount := len(r.Outputs); {
	case r.Axis == nil, seriesCount == 1 && len(numbers) == outputCount && !hasWidth(2):
	case hasWidth(seriesCount) && len(numbers) == outputCount && seriesCount > 1:
		return slices.Concat(transposeRows(rows)...), nil
	case hasWidth(len(r.Axis.Points)) && len(numbers) == outputCount:
	case hasWidth(seriesCount + 1):
		columns := transposeRows(rows)
		return resampleColumns(columns[0], columns[1:], r.Axis)
	default:
		return nil, fmt.Errorf("it gave %s on %s; expected %v, with a column or a line for each series",
			report.FormatCount(len(numbers), "number"), report.FormatCount(len(rows), "line"), r.Axis)
	}
	if len(numbers) != outputCount {
		return nil, fmt.Errorf("it gave %s for %s", report.FormatCount(len(numbers), "number"), report.FormatCount(outputCount, "output"))
	}
	return numbers, nil
}

func transposeRows(rows [][]float64) [][]float64 {
	columns := make([][]float64, len(rows[0]))
	for _, row := range rows {
		for j, x := range row {
			columns[j] = append(columns[j], x)
		}
	}
	return columns
}

// findMarker returns the offset of the first occurrence of marker from an offset on, or -1. It skips those within
// another name: "T =" in "DT =", and "ZONE 1" in "ZONE 12".
func findMarker(text, marker string, offset int) int {
	first, _ := utf8.DecodeRuneInString(marker)
	last, _ := utf8.DecodeLastRuneInString(marker)
	for ; ; offset++ {
		index := strings.Index(text[offset:], marker)
		if index < 0 {
			return -1
		}
		offset += index
		previous, _ := utf8.DecodeLastRuneInString(text[:offset])
		next, _ := utf8.DecodeRuneInString(text[offset+len(marker):])
		isSuffix := unicode.IsLetter(first) && (unicode.IsLetter(previous) || previous == '_')
		isPrefix := unicode.IsDigit(next) && (unicode.IsLetter(last) || unicode.IsDigit(last))
		if !isSuffix && !isPrefix {
			return offset
		}
	}
}

// splitAfterMarker returns the text from the end of each occurrence of marker to the next occurrence.
func splitAfterMarker(text, marker string) (sections []string) {
	for start := findMarker(text, marker, 0); start >= 0; {
		end := start + len(marker)
		if start = findMarker(text, marker, end); start < 0 {
			return append(sections, text[end:])
		}
		sections = append(sections, text[end:start])
	}
	return nil
}

func (r *runSpec) parseMarkedOutputs(text string) (outputs []float64, _ error) {
	for k, marker := range r.Markers {
		sections := splitAfterMarker(text, marker)
		if len(sections) == 0 {
			return nil, fmt.Errorf("the marker %q of %s is not in its output", marker, r.Outputs[k])
		}
		values, err := r.parseMarkedOutput(sections, r.Outputs[k])
		if err != nil {
			return nil, fmt.Errorf("after the marker %q of %s: %w", marker, r.Outputs[k], err)
		}
		outputs = append(outputs, values...)
	}
	return outputs, nil
}

// parseMarkedOutput returns one output from the text after each occurrence of its marker. A scalar is the first number
// after the last. A series has an occurrence for each point, or else follows the last as a table or as plain numbers.
func (r *runSpec) parseMarkedOutput(sections []string, name string) (values []float64, _ error) {
	last := sections[len(sections)-1:]
	if r.Axis == nil {
		sections = last
	} else if len(sections) != len(r.Axis.Points) {
		return r.parseMarkedSeries(last[0], name, len(sections))
	}
	for _, section := range sections {
		start, end, err := r.findFirstNumber(section)
		if err != nil {
			return nil, err
		}
		x, err := parseNumber(section[start:end])
		if err != nil {
			return nil, err
		}
		values = append(values, x)
	}
	return values, nil
}

func (r *runSpec) parseMarkedSeries(section, name string, occurrenceCount int) (values []float64, _ error) {
	end := len(section)
	for _, marker := range r.Markers { // another marker's table may have the same header
		if index := findMarker(section[:end], marker, 0); index >= 0 {
			end = index
		}
	}
	section = section[:end]
	if values, err := parseTable(section, []string{name}, r.Axis); !errors.Is(err, errNoHeader) {
		return values, err
	}
	start, _, err := r.findFirstNumber(section)
	if err != nil {
		return nil, err
	}
	for token := range strings.FieldsFuncSeq(section[start:], isNumberSeparator) {
		x, err := parseNumber(token)
		if err != nil {
			break
		}
		values = append(values, x)
	}
	if len(values) != len(r.Axis.Points) {
		return nil, fmt.Errorf("it occurs %s, and the last is followed by %s; expected one for each of the %d values of %s",
			report.FormatCount(occurrenceCount, "time"), report.FormatCount(len(values), "number"), len(r.Axis.Points), r.Axis.Name)
	}
	return values, nil
}

// findFirstNumber returns the span of the first number in text that is not part of a name or a unit, as in CO2 or m^2.
// It is an error if that number belongs to another marker, or if its extent is ambiguous.
func (r *runSpec) findFirstNumber(text string) (start, end int, _ error) {
	for {
		span := embeddedNumber.FindStringIndex(text[end:])
		if span == nil {
			return 0, 0, errors.New("there is no number")
		}
		start, end = end+span[0], end+span[1]
		previous, _ := utf8.DecodeLastRuneInString(text[:start])
		if unicode.IsLetter(previous) || previous == '_' || previous == '^' {
			continue
		}
		for _, marker := range r.Markers {
			if index := findMarker(text, marker, 0); index >= 0 && index < end {
				return 0, 0, fmt.Errorf("there is no number before the marker %q", marker)
			}
		}
		isAfterLeader := (previous == '.' || previous == '-') && rune(text[start]) == previous // as in ....5 or ----5
		hasMoreDigits := end+1 < len(text) && unicode.IsDigit(rune(text[end+1])) &&            // as in 1,5 or 1.0-200.5
			(text[end] == '.' || text[end] == ',' && !strings.Contains(text[start:end], "."))
		if isAfterLeader || hasMoreDigits {
			return 0, 0, fmt.Errorf("the number in %q is ambiguous", strings.TrimSpace(text[max(start-3, 0):min(end+4, len(text))]))
		}
		return start, end, nil
	}
}
