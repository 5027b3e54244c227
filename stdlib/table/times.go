package table

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

var (
	// timePattern captures a date, a time of day or a duration, and a zone, each of which is optional.
	timePattern = regexp.MustCompile(`^(\d{1,4}[-/.]\d\d?[-/.]\d{1,4}|\d\d?[- ]\pL{3}[- ]\d{4})?[ T]*(-?\d+:[0-5]\d(?::[0-5]\d(?:[.,]\d+)?)?)? ?((?i)[AP]M)? ?(Z|UTC|[-+]\d\d(?::?\d\d)?)?$`)
	// dateLayouts lists the supported orders of a date's fields.
	dateLayouts = [...]string{"2006-1-2", "2006/1/2", "2006.1.2", "2.1.2006", "2/1/2006", "1/2/2006", "2-1-2006", "1-2-2006", "2 Jan 2006", "2-Jan-2006"}
)

// isTime reports whether cell has the form of a date, a time of day or a duration.
func isTime(cell string) bool {
	parts := timePattern.FindStringSubmatch(cell)
	return parts != nil && parts[1]+parts[2] != ""
}

// timeColumn converts the dates and times of one column to numbers. A date counts from 1970-01-01 UTC.
type timeColumn struct {
	first            cellExample
	hasDate, hasZone bool
	// layouts holds those that fit every date so far. ambiguous is the first date that two of them read differently.
	layouts   []string
	ambiguous cellExample
}

// addCell is the first pass. It returns an error if cell is not a time of the same form as the previous ones.
func (c *timeColumn) addCell(cell cellExample) error {
	if !isTime(cell.cell) {
		return fmt.Errorf("%s, which is not a date or a time", cell)
	}
	parts := timePattern.FindStringSubmatch(cell.cell)
	date, hasZone := parts[1], parts[4] != ""
	if !c.first.exists() {
		c.first, c.hasDate, c.hasZone, c.layouts = cell, date != "", hasZone, slices.Clone(dateLayouts[:])
	} else if c.hasDate != (date != "") || c.hasZone != hasZone {
		return fmt.Errorf("%s and %s; either all or none must have a date, and a time zone", c.first, cell)
	}
	if !c.hasDate {
		return nil
	}
	var days []time.Time
	c.layouts = slices.DeleteFunc(c.layouts, func(layout string) bool {
		day, err := time.Parse(layout, date)
		if err == nil {
			days = append(days, day)
		}
		return err != nil
	})
	if len(days) == 0 {
		return fmt.Errorf("%s, which is not a valid date with a four-digit year, in the same format as the rest", cell)
	} else if len(days) > 1 && !days[0].Equal(days[1]) {
		c.ambiguous.recordFirst(cell.line, cell.cell)
	}
	return nil
}

func (c *timeColumn) checkUnambiguous() error {
	if len(c.layouts) > 1 && c.ambiguous.exists() {
		return fmt.Errorf("%s, in which the day or the month may come first; write dates as 2024-03-01", c.ambiguous)
	}
	return nil
}

// convertToSeconds converts a cell that addCell has accepted.
func (c *timeColumn) convertToSeconds(cell string) float64 {
	parts := timePattern.FindStringSubmatch(cell)
	seconds := parseClock(parts[2])
	if meridiem := strings.ToUpper(parts[3]); meridiem != "" {
		const halfDay = 12 * 3600
		if seconds = math.Mod(seconds, halfDay); meridiem == "PM" {
			seconds += halfDay
		}
	}
	if zone := strings.ReplaceAll(parts[4], ":", ""); strings.ContainsAny(zone, "+-") {
		seconds -= parseClock(zone[:3] + ":" + zone[3:])
	}
	if c.hasDate {
		day, _ := time.Parse(c.layouts[0], parts[1])
		seconds += float64(day.Unix())
	}
	return seconds
}

// parseClock converts signed hours, minutes and optional seconds, separated by colons, to seconds. An empty field is 0.
func parseClock(clock string) (seconds float64) {
	clock, isNegative := strings.CutPrefix(clock, "-")
	for i, field := range strings.Split(strings.Replace(clock, ",", ".", 1), ":") {
		x, _ := strconv.ParseFloat(field, 64)
		seconds += x * [...]float64{3600, 60, 1}[i]
	}
	if isNegative {
		return -seconds
	}
	return seconds
}
