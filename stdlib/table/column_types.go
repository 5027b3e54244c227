package table

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/text/unicode/norm"
)

// cellExample is the first cell of some kind in a column, for error messages. Its line is 0 if there is none.
type cellExample struct {
	line int
	cell string
}

func (w *cellExample) recordFirst(line int, cell string) {
	if w.line == 0 {
		*w = cellExample{line, cell}
	}
}

func (w cellExample) exists() bool { return w.line > 0 }

func (w cellExample) String() string { return fmt.Sprintf("line %d holds %.40q", w.line, w.cell) }

// columnProfile holds the statistics from the first pass over a column, which determine how the second pass converts it.
type columnProfile struct {
	numberCount, textCount         int
	text, code                     cellExample
	onlyPoint, onlyComma           cellExample  // cells that are numbers under only one decimal mark
	ambiguousPoint, ambiguousComma cellExample  // cells such as 1.234 and 1,234, whose value depends on the decimal mark
	fractional                     bool         // some number has characters other than digits
	hasTrailingZeros               bool         // some cell is like 1.10
	times                          *timeColumn  // set if the column is converted from dates or times
	mark                           decimalMarks // set by chooseDecimalMark
}

func (s *columnProfile) addCell(row record, j int, options *ReadOptions) {
	cell := row.cells[j]
	if row.isStoredNumber(j) {
		s.numberCount++
		return
	}
	syntax := classifyNumber(cell)
	if syntax.marks &= options.allowedMarks(); syntax.marks == 0 {
		if !options.isMissing(cell) {
			s.textCount++
			s.text.recordFirst(row.line, cell)
		}
		return
	}
	s.numberCount, s.fractional = s.numberCount+1, s.fractional || !syntax.digitsOnly
	s.hasTrailingZeros = s.hasTrailingZeros || countTrailingZeros(cell) > 0
	switch {
	case syntax.digitsOnly && isCode(cell):
		s.code.recordFirst(row.line, cell)
	case options.Decimal != "":
	case syntax.marks == decimalPoint:
		s.onlyPoint.recordFirst(row.line, cell)
	case syntax.marks == decimalComma:
		s.onlyComma.recordFirst(row.line, cell)
	case syntax.ambiguousMark == '.':
		s.ambiguousPoint.recordFirst(row.line, cell)
	case syntax.ambiguousMark == ',':
		s.ambiguousComma.recordFirst(row.line, cell)
	}
}

// explainTextType returns the reason why the column is not numeric, or "" if it is.
func (s *columnProfile) explainTextType(requireNumbers bool) string {
	switch {
	case s.text.exists():
		return s.text.String()
	case s.onlyPoint.exists() && s.onlyComma.exists():
		return fmt.Sprintf("%s but %s, with another decimal mark", s.onlyPoint, s.onlyComma)
	case s.code.exists() && !s.fractional && !requireNumbers:
		return s.code.String() + ", which would lose digits as a number"
	}
	return ""
}

// provenMarks returns the decimal marks that the column's unambiguous cells use.
func (s *columnProfile) provenMarks() (proved decimalMarks) {
	if s.onlyPoint.exists() {
		proved |= decimalPoint
	}
	if s.onlyComma.exists() {
		proved |= decimalComma
	}
	return proved
}

// chooseDecimalMark sets s.mark from, in order of priority, the option, the column's own cells and the marks proven by
// the rest of the file. Other columns may be labels that only look numeric, so they make 1,234 a thousands group only
// if the separator is consistent with that. It returns an error if a cell remains ambiguous.
func (s *columnProfile) chooseDecimalMark(option, fileMarks decimalMarks, separator rune) error {
	for _, s.mark = range []decimalMarks{option, s.provenMarks()} {
		if s.mark == decimalPoint || s.mark == decimalComma {
			return nil
		}
	}
	ambiguous := s.ambiguousComma
	switch s.mark = decimalPoint; {
	case fileMarks == decimalComma && (separator == ';' || !s.ambiguousPoint.exists()):
		s.mark = decimalComma
		return nil
	case fileMarks == decimalPoint && separator == ',':
		return nil
	case ambiguous.exists():
	case s.ambiguousPoint.exists() && (fileMarks&decimalComma != 0 || fileMarks == 0 && separator == ';'):
		ambiguous = s.ambiguousPoint
	default:
		return nil
	}
	withPoint, _ := parseNumber(ambiguous.cell, decimalPoint)
	withComma, _ := parseNumber(ambiguous.cell, decimalComma)
	return fmt.Errorf(`%s, which is %v with decimal="." and %v with decimal=","; specify decimal=`, ambiguous, withPoint, withComma)
}

// appendCell converts cell j of row and appends it to c.
func (s *columnProfile) appendCell(c *Column, row record, j int, options *ReadOptions) error {
	cell := ""
	if j < len(row.cells) {
		cell = row.cells[j]
	}
	if c.IsText() {
		if slices.Contains(options.Missing, cell) || options.Missing == nil && (cell == "NA" || cell == "#N/A") {
			cell = ""
		}
		c.Labels = append(c.Labels, cloneNormalized(cell))
		return nil
	}
	mark := s.mark
	if row.isStoredNumber(j) {
		mark = decimalPoint
	}
	x, err := math.NaN(), error(nil)
	if s.times != nil {
		if !options.isMissing(cell) {
			x = s.times.convertToSeconds(cell) / cmp.Or(options.TimeUnit, time.Second).Seconds()
		}
	} else if cell != "" && (isDigit(cell[0]) && options.Missing == nil || !options.isMissing(cell)) {
		x, err = parseNumber(cell, mark)
	}
	if err != nil {
		return fmt.Errorf("%s, which is too large for a 64-bit float", cellExample{row.line, cell})
	}
	if slices.Contains(options.Sentinels, x) {
		x = math.NaN()
	}
	if c.Numbers = append(c.Numbers, x); s.hasTrailingZeros && s.times == nil {
		c.trailingZeros = append(c.trailingZeros, countTrailingZeros(cell))
	}
	return nil
}

// hasDistinctSpellings reports whether c has equal numbers that differ in their trailing zeros, such as 1.1 and 1.10.
func (c Column) hasDistinctSpellings() bool {
	padded := map[float64]uint8{}
	for i, count := range c.trailingZeros {
		if count > 0 {
			padded[c.Numbers[i]] = count
		}
	}
	for i, count := range c.trailingZeros {
		if other, found := padded[c.Numbers[i]]; found && other != count {
			return true
		}
	}
	return false
}

// cloneNormalized returns a copy of cell in Unicode NFC, which does not retain the file's buffer.
func cloneNormalized(cell string) string { return strings.Clone(norm.NFC.String(cell)) }

// parseCodes converts digit-only labels such as 007 to numbers. It reports false if any label has another character.
func parseCodes(labels []string) ([]float64, bool) {
	numbers := make([]float64, len(labels))
	for i, label := range labels {
		if countLeadingDigits(label) < len(label) {
			return nil, false
		}
		var err error
		if numbers[i], err = strconv.ParseFloat(label, 64); err != nil {
			numbers[i] = math.NaN()
		}
	}
	return numbers, true
}
