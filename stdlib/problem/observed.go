package problem

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/report"
	"github.com/wellposed/wellposed/stdlib/table"
)

// defaultValueColumn holds the observations of long-format data, unless another column is named.
const defaultValueColumn = "y"

// ReadObservations returns the named columns of data, in which NaN is a missing observation.
func ReadObservations(data *table.Table, names []string) (model.Block, error) {
	block := make(model.Block, len(names))
	for k, name := range names {
		values, sides, err := readObservationColumn(data, name)
		if err != nil {
			return nil, err
		}
		if row := slices.IndexFunc(sides, func(side int8) bool { return side != 0 }); row >= 0 {
			return nil, fmt.Errorf("the observation of %s at index %d is %s; censored observations need invert or calibrate", name, row, table.FormatBound(values[row], sides[row]))
		}
		block[k] = values
	}
	return block, nil
}

// readObservationColumn is table.Column.AsBoundedNumbers for the named column, whose values must not be infinite.
func readObservationColumn(data *table.Table, name string) (values []float64, sides []int8, err error) {
	column, err := data.Column(name)
	if errors.Is(err, table.ErrNoColumn) {
		return nil, nil, fmt.Errorf("%w (y= names the columns that hold the observations)", err)
	} else if err != nil {
		return nil, nil, err
	}
	if values, sides, err = column.AsBoundedNumbers(); err != nil {
		return nil, nil, err
	}
	if row := slices.IndexFunc(values, func(x float64) bool { return math.IsInf(x, 0) }); row >= 0 {
		return nil, nil, fmt.Errorf("the observation of %s at index %d is infinite", name, row)
	}
	return values, sides, nil
}

// ListAuxiliaryColumns returns the columns of Data that the problem reads, other than covariates and observations.
func (s Spec) ListAuxiliaryColumns() []string {
	columns := s.Noise.ListColumns()
	for _, limit := range slices.Concat(s.CensoredBelow, s.CensoredAbove, []Limit{{Column: s.Group}, {Column: s.OutputColumn}}) {
		if limit.Column != "" {
			columns = append(columns, limit.Column)
		}
	}
	return columns
}

// GetObservationColumn returns the name of the column that holds the observations of an output.
func (p *Problem) GetObservationColumn(output int) string {
	switch {
	case p.OutputColumn != "" && (p.ObservationColumns == nil || slices.Equal(p.ObservationColumns, p.Outputs)):
		return defaultValueColumn
	case p.ObservationColumns == nil:
		return p.Outputs[output]
	}
	return p.ObservationColumns[min(output, len(p.ObservationColumns)-1)]
}

func (p *Problem) isObserved(o Observation) bool {
	observed := p.Observed[o.Output]
	return (observed == nil || !math.IsNaN(observed[o.Row])) && (p.rowOutputs == nil || p.rowOutputs[o.Row] == o.Output)
}

// findObserved sets Observed, cellSides and rowOutputs.
func (p *Problem) findObserved() error {
	isLongFormat, isNamed := p.OutputColumn != "", p.ObservationColumns != nil
	switch count := len(p.ObservationColumns); {
	case isNamed && isLongFormat && count != 1 && !slices.Equal(p.ObservationColumns, p.Outputs):
		return fmt.Errorf("y names %s; with output_column, expected the one column of values", report.FormatCount(count, "column"))
	case isNamed && !isLongFormat && count != len(p.Outputs):
		return fmt.Errorf("y names %s for %s (%s)", report.FormatCount(count, "column"), report.FormatCount(len(p.Outputs), "output"), report.JoinWords(p.Outputs, "and"))
	}
	p.cellSides = make([][]int8, len(p.Outputs))
	for k := range p.Outputs {
		values, sides, err := readObservationColumn(p.Data, p.GetObservationColumn(k))
		if isNamed && err != nil {
			return err
		}
		// A column that is wholly empty belongs to a planned design, whose outputs all count as observed.
		if isNamed || slices.ContainsFunc(values, num.IsFinite) {
			p.Observed[k], p.cellSides[k] = values, sides
		}
		if isLongFormat {
			return p.splitLongFormat()
		}
	}
	return nil
}

// splitLongFormat distributes the one column of values, which is that of the first output, over the outputs.
func (p *Problem) splitLongFormat() error {
	values, sides := p.Observed[0], p.cellSides[0]
	labels, err := p.Data.Column(p.OutputColumn)
	if err != nil {
		return fmt.Errorf("output_column: %w", err)
	}
	if err := num.CheckSize(p.Rows, len(p.Outputs)); err != nil {
		return err
	}
	names, outputs := p.Model.Signature().Outputs, map[string]int{}
	p.rowOutputs = make([]int, p.Rows)
	for row := range p.Rows {
		label := labels.Label(row)
		output, isSeen := outputs[label]
		if !isSeen {
			output = findOutput(names, label)
			outputs[label] = output
		}
		if output < 0 && (values == nil || !math.IsNaN(values[row])) {
			return fmt.Errorf("output_column: column %q is %q at index %d; expected the name of an output (%s), or its number counted from 1", labels.Name, label, row, report.JoinWords(names, "or"))
		}
		p.rowOutputs[row] = slices.Index(p.keptOutputs, output)
	}
	for k := 0; values != nil && k < len(p.Outputs); k++ {
		p.Observed[k], p.cellSides[k] = slices.Clone(values), sides
		for row, output := range p.rowOutputs {
			if output != k {
				p.Observed[k][row] = math.NaN()
			}
		}
	}
	return nil
}

// findOutput returns the index of the output that label names, as a column's name is matched, or numbers from 1; or else -1.
func findOutput(names []string, label string) int {
	if index := slices.Index(names, label); index >= 0 {
		return index
	}
	if number, err := strconv.Atoi(label); err == nil && 1 <= number && number <= len(names) {
		return number - 1
	}
	return slices.IndexFunc(names, func(name string) bool { return table.Fold(name) == table.Fold(label) })
}

// selectOutputRows returns the rows of a simulated table that observe an output.
func (p *Problem) selectOutputRows(simulated *table.Table, output int) *table.Table {
	labels, err := simulated.Column(p.OutputColumn)
	if p.OutputColumn == "" || err != nil {
		return simulated
	}
	var rows []int
	for row := range simulated.Len() {
		if findOutput(p.Model.Signature().Outputs, labels.Label(row)) == p.keptOutputs[output] {
			rows = append(rows, row)
		}
	}
	return simulated.Rows(rows)
}
