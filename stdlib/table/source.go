package table

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/stream"
)

// source is a file split into rows. It is read in two passes, one to profile the columns and one to convert them, so
// that only labels are retained as text.
type source struct {
	rows      rowSeq
	separator rune
	lineCount int
}

func (s source) readTable(ctx context.Context, options *ReadOptions) (*Table, error) {
	first := sampleRows(s.rows)
	if len(first) == 0 {
		for _, err := range s.rows {
			return nil, err
		}
	}
	l, err := detectLayout(first, s.separator, options.Header)
	if err != nil {
		return nil, err
	}
	return s.readWithLayout(ctx, l, options)
}

func (s source) readWithLayout(ctx context.Context, l *layout, options *ReadOptions) (*Table, error) {
	meter := options.NewMeter("read", 2*s.lineCount)
	defer meter.Close()
	profiles, rowCount, err := s.profileColumns(ctx, l, options, meter)
	if err != nil {
		return nil, err
	}
	columns, cellIndices, err := s.allocateColumns(l, profiles, rowCount, options)
	if err != nil {
		return nil, err
	}
	if err := s.profileTimes(ctx, l, profiles, options); err != nil {
		return nil, err
	}
	err = s.forEachDataRow(ctx, l, meter, func(row record) error {
		for k, j := range cellIndices {
			if err := profiles[j].appendCell(&columns[k], row, j, options); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	for k, c := range columns {
		if !c.hasDistinctSpellings() {
			columns[k].trailingZeros = nil
		}
	}
	return New(columns...)
}

// profileTimes is a further pass for each column of dates or times that is to be converted, which determines its format.
func (s source) profileTimes(ctx context.Context, l *layout, profiles []columnProfile, options *ReadOptions) error {
	for j, profile := range profiles {
		if profile.times == nil {
			continue
		}
		err := s.forEachDataRow(ctx, l, stream.Settings{}.NewMeter("read", s.lineCount), func(row record) error {
			if j >= len(row.cells) || options.isMissing(row.cells[j]) {
				return nil
			}
			return profile.times.addCell(cellExample{row.line, row.cells[j]})
		})
		if err = cmp.Or(err, profile.times.checkUnambiguous()); err != nil {
			return fmt.Errorf("numbers: %w", err)
		}
	}
	return nil
}

// forEachDataRow calls visit for each row that l includes. It polls ctx and reports progress every 2^14 cells.
func (s source) forEachDataRow(ctx context.Context, l *layout, meter *stream.Meter, visit func(record) error) error {
	lines, cells := 0, 0
	for row, err := range s.rows {
		if err == nil && l.includesRow(row) {
			err = visit(row)
		}
		if lines, cells = lines+1, cells+len(row.cells); err == nil && cells > 1<<14 {
			meter.Add(lines)
			lines, cells, err = 0, 0, ctx.Err()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// profileColumns is the first pass: it validates the row widths, and profiles each column.
func (s source) profileColumns(ctx context.Context, l *layout, options *ReadOptions, meter *stream.Meter) (profiles []columnProfile, rowCount int, err error) {
	profiles = make([]columnProfile, l.columnCount())
	var summary cellExample
	err = s.forEachDataRow(ctx, l, meter, func(row record) error {
		if err := l.checkWidth(row); err != nil {
			return err
		}
		for j := range min(len(row.cells), len(profiles)) {
			profiles[j].addCell(row, j, options)
		}
		if label, found := findSummaryLabel(row); found && rowCount > 0 {
			summary.recordFirst(row.line, label)
		}
		rowCount++
		return num.CheckSize(rowCount, len(profiles))
	})
	if err == nil && summary.exists() && options.Skip == nil && slices.Contains(l.numeric, true) {
		err = fmt.Errorf("%s, so it may be a summary row; omit it with skip=%d, or keep it with skip=[]", summary, summary.line)
	}
	return profiles, rowCount, err
}

// allocateColumns returns the empty columns, each of its final type, and the index of each one's cell in a row.
func (s source) allocateColumns(l *layout, profiles []columnProfile, rowCount int, options *ReadOptions) (columns []Column, cellIndices []int, err error) {
	var fileMarks decimalMarks
	for j := range profiles {
		name := "column" + strconv.Itoa(j+1)
		if j < len(l.names) && l.names[j] != "" {
			name = l.names[j]
		} else if profiles[j].numberCount+profiles[j].textCount == 0 {
			continue
		}
		if columns, cellIndices = append(columns, Column{Name: name}), append(cellIndices, j); profiles[j].explainTextType(false) == "" {
			fileMarks |= profiles[j].provenMarks()
		}
	}
	named, err := New(columns...)
	if err != nil {
		return nil, nil, fmt.Errorf("line %d: %w", l.header.line, err)
	}
	labels, err := named.resolveNames(options.Labels)
	if err != nil {
		return nil, nil, fmt.Errorf("labels: %w", err)
	}
	numbers, err := named.resolveNames(options.Numbers)
	if err != nil {
		return nil, nil, fmt.Errorf("numbers: %w", err)
	}
	for k, j := range cellIndices {
		c, profile := &columns[k], &profiles[j]
		switch c.WhyText = profile.explainTextType(numbers[c.Name]); {
		case numbers[c.Name] && isTime(profile.text.cell):
			c.Numbers, c.WhyText, profile.times = make([]float64, 0, rowCount), "", &timeColumn{}
			continue
		case numbers[c.Name] && c.WhyText != "":
			return nil, nil, fmt.Errorf("column %q must be numbers, but %s", c.Name, c.WhyText)
		case labels[c.Name] || c.WhyText != "":
			if c.Labels = make([]string, 0, rowCount); isTime(profile.text.cell) {
				c.WhyText += fmt.Sprintf("; read converts dates and times with numbers=%q", c.Name)
			}
		default:
			c.Numbers = make([]float64, 0, rowCount)
			if err := profile.chooseDecimalMark(options.allowedMarks(), fileMarks, s.separator); err != nil {
				return nil, nil, fmt.Errorf("column %q: %w", c.Name, err)
			}
		}
		mixed := profile.text.exists() || profile.provenMarks() == eitherMark
		if mixed && profile.numberCount >= profile.textCount && !labels[c.Name] && options.Warn != nil {
			options.Warn(fmt.Sprintf("column %q is read as text: %s", c.Name, c.WhyText))
		}
	}
	return columns, cellIndices, nil
}

// resolveNames returns the set of exact names of the columns that Column matches to names.
func (t *Table) resolveNames(names []string) (map[string]bool, error) {
	exact := map[string]bool{}
	for _, name := range names {
		c, err := t.Column(name)
		if err != nil {
			return nil, err
		}
		exact[c.Name] = true
	}
	return exact, nil
}
