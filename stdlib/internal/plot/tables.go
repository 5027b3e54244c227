package plot

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/report"
	"github.com/wellposed/wellposed/stdlib/table"
)

// Choice selects the columns of a table to plot. The zero value plots each numeric column against the first column, or
// the histogram of a single one.
type Choice struct {
	X  string
	Y  []string // the named columns share one figure
	By string   // a series for each of this column's values
	// Kind is "points", "line", "bars" or "histogram". By default, points are joined if x is strictly monotonic.
	Kind string
}

const maxGroups, maxCategories = 100, 100

// Table returns the figures of a table.
func Table(t *table.Table, choice Choice) ([]report.Figure, error) {
	if t.Len() == 0 {
		return nil, errors.New("there is nothing to draw: the table has no rows")
	}
	by, groups, err := groupRows(t, choice.By)
	if err != nil {
		return nil, err
	}
	x, ys, err := chooseColumns(t, &choice, by)
	if err != nil {
		return nil, err
	}
	template := report.Figure{XLabel: x.Name}
	positions := x.Numbers
	if x.IsText() {
		if template.Categories, positions = encodeLevels(x); len(template.Categories) > maxCategories {
			_, cause := x.AsNumbers()
			return nil, fmt.Errorf("x has %d distinct labels, above the limit of %d: %w", len(template.Categories), maxCategories,
				cmp.Or(cause, errors.New("read it with numbers=")))
		}
	}
	var figures []report.Figure
	shared := len(choice.Y) > 1 && by == ""
	for _, y := range ys {
		if !shared || figures == nil {
			figures = append(figures, template)
		}
		figure, label := &figures[len(figures)-1], y.Name
		if shared {
			groups[0].name, label = y.Name, ""
		}
		if figure.YLabel = label; choice.Kind == "histogram" {
			figure.XLabel, figure.YLabel = label, "density"
		}
		for _, g := range groups {
			figure.Series = append(figure.Series, g.newSeries(positions, y.Numbers, choice.Kind, x.IsText()))
		}
	}
	return figures, nil
}

func chooseColumns(t *table.Table, choice *Choice, by string) (x table.Column, ys []table.Column, err error) {
	for _, name := range choice.Y {
		y, err := getNumericColumn(t, name)
		if err != nil {
			return x, nil, err
		}
		ys = append(ys, y)
	}
	others := slices.DeleteFunc(slices.Clone(t.Columns()), func(c table.Column) bool {
		return c.Name == by || slices.ContainsFunc(ys, func(y table.Column) bool { return y.Name == c.Name })
	})
	numeric := slices.DeleteFunc(slices.Clone(others), table.Column.IsText)
	switch {
	case choice.X != "" && choice.Kind == "histogram":
		x, err = getNumericColumn(t, choice.X)
		return table.Column{}, append(ys, x), err
	case choice.X != "":
		if x, err = t.Column(choice.X); err != nil {
			return x, nil, err
		}
	case choice.Kind == "histogram":
	case len(numeric)+min(len(ys), 1) > 1:
		x = numeric[0]
	case len(others) > len(numeric):
		x = others[slices.IndexFunc(others, table.Column.IsText)]
	case choice.Kind == "":
		choice.Kind = "histogram"
	default:
		x = table.Column{Name: "row", Numbers: num.Arange(t.Len())}
	}
	if ys == nil {
		ys = slices.DeleteFunc(numeric, func(c table.Column) bool { return c.Name == x.Name })
	}
	if len(ys) == 0 && choice.X != "" && choice.Kind == "" {
		choice.Kind = "histogram"
		return chooseColumns(t, choice, by)
	}
	if len(ys) == 0 {
		return x, nil, errors.New("the table has no column of numbers to draw")
	}
	return x, ys, nil
}

func getNumericColumn(t *table.Table, name string) (table.Column, error) {
	c, err := t.Column(name)
	if err != nil {
		return c, err
	}
	numbers, err := c.AsNumbers()
	return table.Column{Name: c.Name, Numbers: numbers}, err
}

// encodeLevels returns the distinct values of c in order of first appearance, and each row's index among them.
func encodeLevels(c table.Column) (names []string, levelIndices []float64) {
	index := map[string]int{}
	for i := range c.Len() {
		label := cmp.Or(c.Label(i), "missing")
		if _, known := index[label]; !known {
			index[label], names = len(names), append(names, label)
		}
		levelIndices = append(levelIndices, float64(index[label]))
	}
	return names, levelIndices
}

type group struct {
	name string
	rows []int // nil for all
}

func groupRows(t *table.Table, by string) (column string, groups []group, err error) {
	if by == "" {
		return "", []group{{}}, nil
	}
	c, err := t.Column(by)
	if err != nil {
		return "", nil, err
	}
	names, levelIndices := encodeLevels(c)
	if len(names) > maxGroups {
		return "", nil, fmt.Errorf("by=%q makes %d groups, above the limit of %d", by, len(names), maxGroups)
	}
	for _, name := range names {
		if !c.IsText() {
			name = c.Name + " " + name
		}
		groups = append(groups, group{name: name})
	}
	for i, level := range levelIndices {
		groups[int(level)].rows = append(groups[int(level)].rows, i)
	}
	return c.Name, groups, nil
}

func (g group) newSeries(x, y []float64, kind string, categories bool) report.Series {
	if g.rows != nil {
		if y = table.Gather(y, g.rows); x != nil {
			x = table.Gather(x, g.rows)
		}
	}
	s := report.Series{Name: g.name, Style: report.Points, X: x, Y: y}
	switch {
	case kind == "histogram":
		s.Style, s.X, s.Y = report.Histogram, y, nil
	case kind == "bars":
		s.Style = report.Bars
	case kind == "line", kind == "" && !categories && isMonotonic(x) && (len(x) >= 30 || g.rows != nil):
		s.Style = report.Line
	}
	return s
}

// isMonotonic reports whether x is strictly increasing or strictly decreasing.
func isMonotonic(x []float64) bool {
	for i := 1; i < len(x); i++ {
		if !((x[i]-x[i-1])*(x[1]-x[0]) > 0) {
			return false
		}
	}
	return true
}
