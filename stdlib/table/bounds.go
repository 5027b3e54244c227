package table

import (
	"fmt"
	"math"
	"slices"
	"strings"
)

// cutBound removes a leading inequality sign from cell. side is -1 for a "less than" sign, 1 for "greater than", else 0.
func cutBound(cell string) (number string, side int8) {
	for i, sign := range []string{"<=", ">=", "<", ">", "≤", "≥"} {
		if rest, found := strings.CutPrefix(cell, sign); found && !isMissingToken(cell) {
			return trimCell(rest), int8(2*(i%2) - 1)
		}
	}
	return cell, 0
}

// AsBoundedNumbers is AsNumbers for a column that may have cells such as <0.1 and >=50. It returns the number in each
// cell, and its side: -1 if the value is below that number, 1 if above, and otherwise 0. sides is nil if no cell has one.
func (c Column) AsBoundedNumbers() (numbers []float64, sides []int8, err error) {
	if !slices.ContainsFunc(c.Labels, func(cell string) bool { _, side := cutBound(trimCell(cell)); return side != 0 }) {
		numbers, err = c.AsNumbers()
		return numbers, nil, err
	}
	cells, sides, marks := make([]string, c.Len()), make([]int8, c.Len()), eitherMark
	for i, label := range c.Labels {
		if cells[i], sides[i] = cutBound(trimCell(label)); sides[i] == 0 && isMissingToken(cells[i]) {
			cells[i] = ""
		} else if marks &= classifyNumber(cells[i]).marks; marks == 0 {
			return nil, nil, fmt.Errorf("column %q holds %.40q at index %d; expected a number or a bound such as <0.1, with one decimal mark throughout", c.Name, label, i)
		}
	}
	mark := decimalPoint
	if marks == decimalComma {
		mark = decimalComma
	}
	numbers = slices.Repeat([]float64{math.NaN()}, c.Len())
	for i, cell := range cells {
		if cell == "" {
			continue
		}
		if marks == eitherMark && classifyNumber(cell).ambiguousMark == ',' {
			return nil, nil, fmt.Errorf("column %q holds %q at index %d, whose comma may be a decimal mark or a thousands separator", c.Name, c.Labels[i], i)
		}
		if numbers[i], err = parseNumber(cell, mark); err != nil {
			return nil, nil, fmt.Errorf("column %q holds %.40q at index %d, which is too large", c.Name, c.Labels[i], i)
		}
	}
	return numbers, sides, nil
}

// FormatBound returns the cell that AsBoundedNumbers reads as x and side. NaN gives an empty cell.
func FormatBound(x float64, side int8) string {
	if math.IsNaN(x) {
		return ""
	}
	return [...]string{"<", "", ">"}[side+1] + formatExact(x)
}
