package table

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

// truncateForDetection returns the complete lines in the first MiB of text.
func truncateForDetection(text string) string {
	const maxPrefixSize = 1 << 20
	if len(text) <= maxPrefixSize {
		return text
	} else if end := strings.LastIndexByte(text[:maxPrefixSize], '\n'); end > 0 {
		return text[:end]
	}
	return text[:maxPrefixSize]
}

// detectSeparator scores each candidate separator on the first rows of text, by the bytes in numeric cells and then by
// the rows of the modal width, and returns the best. It returns an error if single spaces may or may not separate cells.
func detectSeparator(text string, skip []int) (rune, error) {
	text = truncateForDetection(text)
	best, bestScore, bestHasHeader := oneColumn, []int{0, 0, 0}, false
	for _, separator := range []rune{'\t', ';', '|', ',', wideWhitespace, whitespace} {
		if separator < 0 && bestHasHeader && best > '\t' && bestScore[0] > 0 {
			break // the spaces only pad the cells
		}
		sample := sampleRows(filterRows(splitRows(text, separator), skip))
		width := findModalWidth(sample)
		if width < 2 {
			continue
		}
		score, hasHeader := scoreSample(sample, width, separator)
		// Without a header of that width, "1,5" is more likely one number, and "Gauge 1" one label.
		isSingleColumn := !hasHeader && (separator == ',' && width <= 3 || separator < 0) && isOneColumn(text, skip, separator)
		if !isSingleColumn && (separator > 0 || score[0] > 0) && slices.Compare(score, bestScore) > 0 {
			best, bestScore, bestHasHeader = separator, score, hasHeader
		}
	}
	if best == oneColumn {
		return resolveSpacesInOneColumn(text, skip)
	}
	return best, nil
}

// scoreSample returns the score of detectSeparator, and whether the sample has a header of that width or needs none. A space
// inside a number counts against whitespace-separated columns, so that only a header makes it a thousands separator there.
func scoreSample(sample []record, width int, separator rune) (score []int, hasHeader bool) {
	score, hasHeader = []int{0, 0, 0}, !slices.ContainsFunc(sample[0].cells, isTextCell)
	for _, row := range sample {
		isComment := hasCommentPrefix(row)
		if separator < 0 && isCommentMarker(row.cells[0]) {
			row.cells = row.cells[1:]
		}
		if len(row.cells) != width {
			continue
		}
		numericBytes := 0
		for _, cell := range row.cells {
			if IsNumber(cell) {
				spaceCount := strings.Count(cell, " ")
				if numericBytes += len(cell) - spaceCount; separator < 0 {
					score[2] -= spaceCount
				}
			}
		}
		if hasHeader = hasHeader || numericBytes == 0; !isComment || numericBytes == 0 {
			score[0], score[1] = score[0]+numericBytes, score[1]+1
		}
	}
	return score, hasHeader
}

// isOneColumn reports whether text, which has no header under separator, parses as a single named column.
func isOneColumn(text string, skip []int, separator rune) bool {
	numberCount, textCount := 0, 0
	for _, row := range sampleRows(filterRows(splitRows(text, oneColumn), skip)) {
		if IsNumber(row.cells[0]) {
			numberCount++
		} else if isTextCell(row.cells[0]) && (separator > 0 || !hasCommentPrefix(row)) {
			if textCount++; strings.ContainsRune(row.cells[0], separator) {
				return false
			}
		}
	}
	if numberCount > 0 {
		return numberCount >= textCount-1
	}
	return separator == whitespace && len(sampleRows(filterRows(splitRows(text, whitespace), skip))[0].cells) == 1
}

// resolveSpacesInOneColumn returns the separator of a text that parses as one column. If every data line also splits into
// the same number of fields, those are columns, unless the line above could be the header of one column too.
func resolveSpacesInOneColumn(text string, skip []int) (rune, error) {
	const remedy = `; specify sep=" " for %d columns, or sep=";" for one`
	sample := slices.DeleteFunc(sampleRows(filterRows(splitRows(text, whitespace), skip)), hasCommentPrefix)
	isNumeric := func(row record) bool { return !slices.ContainsFunc(row.cells, isTextCell) }
	first := slices.IndexFunc(sample, isNumeric)
	data := sample[min(1, len(sample)):]
	if first >= 0 {
		data = sample[first:]
	}
	if len(data) == 0 {
		return oneColumn, nil
	}
	width := len(data[0].cells)
	if width < 2 || slices.ContainsFunc(data, func(row record) bool { return len(row.cells) != width }) {
		return oneColumn, nil
	}
	switch line := strings.Join(data[0].cells, " "); {
	case data[0].startsWithQuote, first == 0, first > 0 && data[0].line > sample[first-1].line+1:
		return whitespace, nil
	case first > 0:
		return 0, fmt.Errorf("%s, which may be one number or several"+remedy, cellExample{data[0].line, line}, width)
	case len(sample[0].cells) != width:
		return oneColumn, nil
	case len(sampleRows(filterRows(splitRows(text, wideWhitespace), skip))[0].cells) == width:
		return whitespace, nil
	default:
		return 0, fmt.Errorf("%s, which may be one label or several"+remedy, cellExample{data[0].line, line}, width)
	}
}

// parseSeparator parses the sep option: one character, " " for any whitespace, or "" (returned as 0) to detect it.
func parseSeparator(option string) (rune, error) {
	r, size := utf8.DecodeRuneInString(option)
	switch {
	case option == "":
		return 0, nil
	case option == " ":
		return whitespace, nil
	case option == `\t`:
		return '\t', nil
	case size < len(option) || r == utf8.RuneError || strings.ContainsRune("\"\r\n\x00", r):
		return 0, fmt.Errorf(`sep is %q; expected one character other than a quote, or " " for any whitespace`, option)
	}
	return r, nil
}
