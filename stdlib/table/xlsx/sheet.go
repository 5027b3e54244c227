package xlsx

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/xuri/excelize/v2"

	"github.com/wellposed/wellposed/stdlib/table"
)

type sheet struct {
	file          *excelize.File
	name          string
	uses1904Epoch bool
	// recalculatesOnLoad is set by programs that cannot evaluate formulas, and may store 0 as the value of each.
	recalculatesOnLoad bool
	formatKinds        map[int]formatKind // cache, keyed by style ID
	hasCachedValues    func() bool
}

func (s *sheet) readGrid(ctx context.Context) (*table.Grid, error) {
	rows, err := s.file.GetRows(s.name)
	merged, parseErr := s.file.GetMergeCells(s.name, true)
	if err = cmp.Or(err, parseErr); err != nil {
		return nil, fmt.Errorf("the workbook is damaged: %w", err)
	}
	if len(merged) > 0 { // otherwise excelize searches every merged range on each cell lookup
		err = s.file.UnmergeCell(s.name, "A1", "XFD1048576")
	}
	s.hasCachedValues = sync.OnceValue(func() bool { return s.hasFormulaValue(rows) })
	grid := &table.Grid{}
	for i := 0; i < len(rows) && err == nil; i++ {
		err = cmp.Or(ctx.Err(), s.addRow(grid, i, rows[i]))
	}
	for _, area := range merged {
		left, top, parseErr := excelize.CellNameToCoordinates(area.GetStartAxis())
		if _, bottom, _ := excelize.CellNameToCoordinates(area.GetEndAxis()); parseErr == nil {
			grid.FillDown(top-1, bottom-1, left-1)
		}
	}
	return grid, err
}

func (s *sheet) addRow(grid *table.Grid, i int, cells []string) error {
	for j, raw := range cells {
		address, _ := excelize.CoordinatesToCellName(j+1, i+1)
		text, isNumber, err := s.readCell(address, s.unescapeFormulaText(address, raw))
		if err != nil {
			return fmt.Errorf("cell %s: %w", address, err)
		}
		if text == "" {
			continue
		}
		if err := grid.Set(i, j, text, isNumber); err != nil {
			return err
		}
	}
	return nil
}

func (s *sheet) readCell(address, raw string) (text string, isNumber bool, err error) {
	if raw != "" && !strings.ContainsAny(raw[:1], "0123456789-.") {
		return raw, false, nil
	}
	kind, err := s.file.GetCellType(s.name, address)
	if err != nil {
		return "", false, err
	}
	if raw == "" {
		if formula, _ := s.file.GetCellFormula(s.name, address); formula != "" && (kind != excelize.CellTypeFormula || s.lacksCachedNumber(address)) {
			return "", false, newMissingValueError(formula)
		}
		return "", false, nil
	}
	x, parseErr := strconv.ParseFloat(raw, 64)
	if parseErr == nil && x == 0 && s.recalculatesOnLoad {
		if formula, _ := s.file.GetCellFormula(s.name, address); formula != "" && !s.evaluatesToZero(address) {
			return "", false, newMissingValueError(formula)
		}
	}
	switch {
	case kind == excelize.CellTypeBool:
		return strings.ToUpper(strconv.FormatBool(x != 0)), false, nil
	case parseErr == nil && (kind == excelize.CellTypeNumber || kind == excelize.CellTypeUnset):
		if format := s.getFormatKind(address); format != numberFormat {
			return s.formatSerial(x, format), false, nil
		}
		return raw, true, nil
	}
	return raw, false, nil
}

func newMissingValueError(formula string) error {
	return fmt.Errorf("the formula =%s was saved without its value; open the workbook in a spreadsheet, recalculate it and save it", formula)
}

func (s *sheet) evaluatesToZero(address string) bool {
	computed, err := s.file.CalcCellValue(s.name, address, excelize.Options{RawCellValue: true})
	return err == nil && (computed == "0" || computed == "FALSE")
}

// characterEscape matches the form in which a workbook stores a character that XML cannot hold, such as _x000D_.
var characterEscape = regexp.MustCompile(`_x[0-9A-Fa-f]{4}_`)

// unescapeFormulaText decodes the text result of a formula. excelize decodes only the other kinds of text.
func (s *sheet) unescapeFormulaText(address, raw string) string {
	if !strings.Contains(raw, "_x") {
		return raw
	} else if kind, _ := s.file.GetCellType(s.name, address); kind != excelize.CellTypeFormula {
		return raw
	}
	return characterEscape.ReplaceAllStringFunc(raw, func(escape string) string {
		code, _ := strconv.ParseUint(escape[2:6], 16, 16)
		return string(rune(code))
	})
}

// lacksCachedNumber distinguishes a formula without a cached value from one whose value is empty text; excelize reads
// both as "". It assumes that a program caches the values of all its formulas or of none.
func (s *sheet) lacksCachedNumber(address string) bool {
	if s.hasCachedValues() {
		return false
	}
	computed, err := s.file.CalcCellValue(s.name, address, excelize.Options{RawCellValue: true})
	return err == nil && table.IsNumber(computed)
}

func (s *sheet) hasFormulaValue(rows [][]string) bool {
	for i, cells := range rows {
		for j, raw := range cells {
			address, _ := excelize.CoordinatesToCellName(j+1, i+1)
			if formula, _ := s.file.GetCellFormula(s.name, address); formula != "" && raw != "" {
				return true
			}
		}
	}
	return false
}

// formatLiterals matches the parts of a number format that are literal text, a color or a locale.
var formatLiterals = regexp.MustCompile(`"[^"]*"|[\\_*].|\[[^\]hms][^\]]*\]|\[magenta\]|general`)

// formatKind is what a number format displays.
type formatKind int

const (
	numberFormat formatKind = iota
	dateFormat
	clockFormat    // a time of day
	durationFormat // elapsed time, such as [h]:mm:ss
)

func (s *sheet) getFormatKind(address string) formatKind {
	id, _ := s.file.GetCellStyle(s.name, address)
	if _, known := s.formatKinds[id]; !known {
		s.formatKinds[id] = numberFormat
		if style, err := s.file.GetStyle(id); err == nil {
			s.formatKinds[id] = classifyFormat(style)
		}
	}
	return s.formatKinds[id]
}

func classifyFormat(style *excelize.Style) formatKind {
	code, n := "", style.NumFmt
	if style.CustomNumFmt != nil {
		code, n = formatLiterals.ReplaceAllString(strings.ToLower(*style.CustomNumFmt), ""), 0
	}
	switch {
	case n == 46 || strings.Contains(code, "["):
		return durationFormat
	case 18 <= n && n <= 21 || n == 45 || n == 47 || strings.ContainsAny(code, "hs") && !strings.ContainsAny(code, "yd"):
		return clockFormat
	case 14 <= n && n <= 22 || 27 <= n && n <= 36 || 50 <= n && n <= 58 || strings.ContainsAny(code, "ymd"):
		return dateFormat
	}
	return numberFormat
}

// formatSerial converts a serial day number to an ISO 8601 date and time, or to hours, minutes and seconds.
func (s *sheet) formatSerial(days float64, kind formatKind) string {
	const (
		firstValidDay = 61                     // Excel's 1900 calendar is wrong before this serial day, so a smaller number is a duration
		lastValidDay  = 2958465                // 9999-12-31
		resolution    = 100 * time.Microsecond // a serial number with 15 digits has an error of up to 5 microseconds
	)
	if math.Abs(days) > lastValidDay {
		return fmt.Sprint(days, " days")
	}
	epoch := time.Date(1899, 12, 30, 0, 0, 0, 0, time.UTC)
	if s.uses1904Epoch {
		epoch = time.Date(1904, 1, 1, 0, 0, 0, 0, time.UTC)
	}
	wholeDays, fraction := math.Modf(math.Abs(days))
	timeOfDay := time.Duration(fraction * float64(24*time.Hour)).Round(resolution)
	timestamp := epoch.AddDate(0, 0, int(wholeDays)).Add(timeOfDay)
	if kind != durationFormat && (days >= firstValidDay || days >= 0 && kind == dateFormat && s.uses1904Epoch) {
		return strings.TrimSuffix(timestamp.Format(time.DateTime+".9999"), " 00:00:00")
	}
	duration := fmt.Sprintf("%02d", 24*int(wholeDays)+int(timeOfDay.Hours())) + timestamp.Format(":04:05.9999")
	if days < 0 {
		return "-" + duration
	}
	return duration
}
