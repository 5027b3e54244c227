package table

import (
	"fmt"
	"math"
	"slices"
)

// Append returns a table with the rows of more after those of t. Columns are matched as by Column, and each must be in both.
func (t *Table) Append(more *Table) (*Table, error) {
	if len(t.Columns()) == 0 {
		return more, nil
	}
	columns, added := slices.Clone(t.columns), map[string]bool{}
	for _, extra := range more.Columns() {
		c, err := t.Column(extra.Name)
		if err == nil && added[c.Name] {
			err = fmt.Errorf("column %q is given twice", c.Name)
		}
		if err == nil {
			added[c.Name] = true
			columns[t.findColumnIndex(c.Name)], err = c.concatenate(extra)
		}
		if err != nil {
			return nil, err
		}
	}
	for _, c := range columns {
		if !added[c.Name] {
			return nil, fmt.Errorf("the new rows have no %q; every column needs a value", c.Name)
		}
	}
	return New(columns...)
}

// concatenate joins two columns of the same kind. A column with only missing values takes the kind of the other.
func (c Column) concatenate(extra Column) (Column, error) {
	switch {
	case c.IsText() == extra.IsText():
	case c.isAllMissing():
		c = newMissingColumn(extra, c.Name, c.Len())
	case extra.isAllMissing():
		extra = newMissingColumn(c, c.Name, extra.Len())
	case c.IsText():
		return c, fmt.Errorf("column %q holds text, but the new rows hold numbers", c.Name)
	default:
		return c, fmt.Errorf("column %q holds numbers, but the new rows hold text", c.Name)
	}
	if c.trailingZeros != nil || extra.trailingZeros != nil {
		c.trailingZeros = append(c.getTrailingZeros(), extra.getTrailingZeros()...)
	}
	if c.IsText() {
		c.Labels = append(slices.Clip(c.Labels), extra.Labels...)
	} else {
		c.Numbers = append(slices.Clip(c.Numbers), extra.Numbers...)
	}
	return c, nil
}

func (c Column) isAllMissing() bool {
	for i := range c.Len() {
		if c.Label(i) != "" {
			return false
		}
	}
	return true
}

func newMissingColumn(template Column, name string, rowCount int) Column {
	if template.IsText() {
		return Column{Name: name, Labels: make([]string, rowCount)}
	}
	return Column{Name: name, Numbers: slices.Repeat([]float64{math.NaN()}, rowCount)}
}
