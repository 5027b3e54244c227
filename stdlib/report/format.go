package report

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"
)

// FormatNumber formats x to four significant digits, as reports do.
func FormatNumber(x float64) string { return FormatDigits(x, 4) }

// FormatDigits formats x to the given number of significant digits, or exactly for -1. A value below 1e9 whose integer
// part has more digits is written without an exponent.
func FormatDigits(x float64, digits int) string {
	switch size := math.Abs(x); {
	case math.IsInf(x, 1):
		return "inf"
	case math.IsInf(x, -1):
		return "-inf"
	case x == 0:
		return "0"
	case digits < 0 && size >= 1e-4 && size < 1e15:
		return strconv.FormatFloat(x, 'f', -1, 64)
	case digits > 0 && size < 1e9 && size >= math.Pow10(digits)-0.5:
		return strconv.FormatFloat(x, 'f', 0, 64)
	}
	return strconv.FormatFloat(x, 'g', digits, 64)
}

// FormatNumbers formats a comma-separated list, eliding the middle of a long one.
func FormatNumbers(values []float64) string {
	const head, tail = 8, 2
	if n := len(values); n > head+tail+2 {
		return FormatNumbers(values[:head]) + ", ..., " + FormatNumbers(values[n-tail:])
	}
	words := make([]string, len(values))
	for i, x := range values {
		words[i] = FormatNumber(x)
	}
	return strings.Join(words, ", ")
}

// FormatCount formats n with noun in the singular or plural, as in "1 row" or "3 rows".
func FormatCount(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// JoinWords formats "a, b and c" for the conjunction "and". The tail of a long list is replaced by its count.
func JoinWords(words []string, conjunction string) string {
	const maxWords = 12
	switch n := len(words); {
	case n <= 1:
		return strings.Join(words, "")
	case n > maxWords+1:
		return fmt.Sprintf("%s %s %d more", strings.Join(words[:maxWords], ", "), conjunction, n-maxWords)
	default:
		return strings.Join(words[:n-1], ", ") + " " + conjunction + " " + words[n-1]
	}
}

// Truncate shortens text to at most maxLength characters, ending it with an ellipsis if it was longer.
func Truncate(text string, maxLength int) string {
	if runes := []rune(text); len(runes) > maxLength {
		return string(runes[:maxLength-1]) + "…"
	}
	return text
}

// Suggest returns "; did you mean x?" for the candidate with the smallest case-insensitive Levenshtein distance to name,
// or "" if none is close.
func Suggest(name string, candidates []string) string {
	length := utf8.RuneCountInString(name)
	best, minDistance := "", min(length, length/3+2)
	if length > 100 {
		return ""
	}
	for _, candidate := range candidates {
		distance := levenshtein.ComputeDistance(strings.ToLower(name), strings.ToLower(candidate))
		if distance < minDistance || distance == minDistance && best != "" && candidate < best {
			best, minDistance = candidate, distance
		}
	}
	if best == "" {
		return ""
	}
	return "; did you mean " + best + "?"
}

// SuggestOrList is Suggest, but lists the candidates when none is near.
func SuggestOrList(name string, candidates []string) string {
	if hint := Suggest(name, candidates); hint != "" || len(candidates) == 0 {
		return hint
	}
	if len(candidates) == 1 {
		return "; there is " + candidates[0]
	}
	return "; there are " + JoinWords(candidates, "and")
}
