package table

import (
	"math"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// decimalMarks is the set of decimal marks under which a cell is a number.
type decimalMarks uint8

const (
	decimalPoint decimalMarks = 1 << iota
	decimalComma
	eitherMark = decimalPoint | decimalComma
)

// numberSyntax describes how a cell parses as a number. marks is empty if it is not a number.
type numberSyntax struct {
	marks         decimalMarks
	digitsOnly    bool // no sign, decimal mark or exponent
	ambiguousMark byte // the '.' or ',' that makes 1.234 or 1,234 depend on the decimal mark, or 0
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

func countLeadingDigits(s string) (n int) {
	for n < len(s) && isDigit(s[n]) {
		n++
	}
	return n
}

func cutSign(s string) string {
	if s == "" || isDigit(s[0]) {
		return s
	}
	if sign, size := utf8.DecodeRuneInString(s); strings.ContainsRune("+-−–", sign) {
		return s[size:]
	}
	return s
}

func isInfinity(s string) bool {
	return strings.EqualFold(s, "inf") || strings.EqualFold(s, "infinity") || s == "∞"
}

func classifyNumber(cell string) numberSyntax {
	s := cutSign(cell)
	n := countLeadingDigits(s)
	switch {
	case s == "":
		return numberSyntax{}
	case n == len(s):
		return numberSyntax{marks: eitherMark, digitsOnly: len(s) == len(cell)}
	case n == 0 && isInfinity(s):
		return numberSyntax{marks: eitherMark}
	}
	var syntax numberSyntax
	if matchesNumber(s, n, '.') {
		syntax.marks |= decimalPoint
	}
	if matchesNumber(s, n, ',') {
		syntax.marks |= decimalComma
	}
	if syntax.marks == eitherMark && (s[n] == '.' || s[n] == ',') {
		syntax.ambiguousMark = s[n]
	}
	return syntax
}

// matchesNumber reports whether s, which has no sign and starts with n digits, is a number with the given decimal mark.
func matchesNumber(s string, n int, mark byte) bool {
	rest := s[n:]
	if 1 <= n && n <= 3 && s[0] != '0' {
		if after := cutThousandsGroups(rest, mark); len(after) < len(rest) {
			return after == "" || after[0] == mark && countLeadingDigits(after[1:]) == len(after)-1
		}
	}
	hasMark := rest != "" && rest[0] == mark
	if hasMark {
		fraction := countLeadingDigits(rest[1:])
		if fraction == 0 && mark == ',' {
			return false
		}
		n, rest = n+fraction, rest[1+fraction:]
	}
	if n == 0 || rest == "" {
		return n > 0
	}
	if hasMark && n > 3 && countLeadingDigits(s) <= 1 && isBareExponent(rest) {
		return true
	}
	// Fortran writes 1.5D+03. Without the mark, 1D3 is more likely a label.
	if letter := rest[0] | ' '; letter != 'e' && (letter != 'd' || !hasMark) {
		return false
	}
	exponent := cutSign(rest[1:])
	return exponent != "" && countLeadingDigits(exponent) == len(exponent)
}

// isBareExponent reports whether s is a sign and three digits, before which Fortran omits the E, as in 0.1234-100.
func isBareExponent(s string) bool {
	return len(s) == 4 && (s[0] == '-' || s[0] == '+') && '1' <= s[1] && s[1] <= '3' && countLeadingDigits(s[1:]) == 3
}

// cutThousandsGroups removes the groups of thousands at the start of s.
func cutThousandsGroups(s string, mark byte) string {
	separator, size := utf8.DecodeRuneInString(s)
	if separator == rune(mark) || !strings.ContainsRune(".,' \u00a0\u2009\u202f’", separator) {
		return s
	}
	for lead := s[:size]; strings.HasPrefix(s, lead) && countLeadingDigits(s[size:]) == 3; {
		s = s[size+3:]
	}
	return s
}

// parseNumber converts a cell that is a number under mark. It fails only on overflow.
func parseNumber(cell string, mark decimalMarks) (float64, error) {
	if mark == decimalPoint {
		if x, err := strconv.ParseFloat(cell, 64); err == nil {
			return x, nil
		}
	}
	if end := len(cell) - 4; end > 0 && isDigit(cell[end-1]) && isBareExponent(cell[end:]) {
		cell = cell[:end] + "e" + cell[end:]
	}
	normalized := make([]byte, 0, 32)
	for _, r := range cell {
		switch {
		case r == '.' && mark == decimalPoint, r == ',' && mark == decimalComma:
			normalized = append(normalized, '.')
		case r == '-', r == '−', r == '–':
			normalized = append(normalized, '-')
		case r == '∞':
			normalized = append(normalized, "inf"...)
		case r == 'd', r == 'D':
			normalized = append(normalized, 'e')
		case r < utf8.RuneSelf && (unicode.IsDigit(r) || unicode.IsLetter(r)):
			normalized = append(normalized, byte(r))
		}
	}
	return strconv.ParseFloat(string(normalized), 64)
}

// countTrailingZeros returns the number of zeros that end a non-zero fraction: 1 for 1.10, and 0 for 1.0 or 10.
func countTrailingZeros(cell string) uint8 {
	trimmed := strings.TrimRight(cell, "0")
	if len(trimmed) == len(cell) {
		return 0
	}
	whole := countLeadingDigits(trimmed)
	if fraction := trimmed[whole:]; len(fraction) < 2 || fraction[0] != '.' || countLeadingDigits(fraction[1:]) < len(fraction)-1 {
		return 0
	}
	return uint8(min(len(cell)-len(trimmed), math.MaxUint8))
}

// isCode reports whether digits would not round-trip through a float64, as for 007 or a long serial number.
func isCode(digits string) bool {
	if len(digits) <= 15 {
		return len(digits) > 1 && digits[0] == '0'
	}
	x, err := strconv.ParseFloat(digits, 64)
	return err != nil || strconv.FormatFloat(x, 'f', -1, 64) != digits
}

// isMissingToken reports whether cell is one of the default strings for a missing number.
func isMissingToken(cell string) bool {
	if len(cell) > len("missing") {
		return false
	}
	switch strings.ToLower(cell) {
	case "", "na", "n/a", "n.a.", "nan", "-nan", "null", "none", "missing", "#n/a", "#nv", "<na>", `\n`, "-", "--", "–", "—", ".", "?":
		return true
	}
	return false
}

// trimCell removes the whitespace, byte-order marks and zero-width spaces around cell.
func trimCell(cell string) string {
	if n := len(cell); n == 0 || isGraphic(cell[0]) && isGraphic(cell[n-1]) {
		return cell
	}
	return strings.TrimFunc(cell, func(r rune) bool { return unicode.IsSpace(r) || r == '\ufeff' || r == '\u200b' })
}

func isGraphic(c byte) bool { return ' ' < c && c < utf8.RuneSelf }

// formatExact formats x with the fewest digits that parse back to the same bits.
func formatExact(x float64) string {
	if size := math.Abs(x); size == 0 || size >= 1e-4 && size < 1e15 {
		return strconv.FormatFloat(x, 'f', -1, 64)
	}
	return strings.TrimPrefix(strconv.FormatFloat(x, 'e', -1, 64), "+")
}

// startsFormula reports whether a spreadsheet would evaluate text as a formula, ignoring leading apostrophes and whitespace.
func startsFormula(text string) bool {
	text = strings.TrimLeft(text, "' \t\r\n")
	return text != "" && strings.IndexByte("=+-@", text[0]) >= 0
}

// escapeFormula prefixes an apostrophe to text that a spreadsheet would evaluate, which prevents CSV injection.
func escapeFormula(text string) string {
	if startsFormula(text) {
		return "'" + text
	}
	return text
}

// unescapeFormula inverts escapeFormula.
func unescapeFormula(cell string) string {
	if strings.HasPrefix(cell, "'") && startsFormula(cell) {
		return cell[1:]
	}
	return cell
}
