package problem

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/observation"
	"github.com/wellposed/wellposed/stdlib/report"
	"github.com/wellposed/wellposed/stdlib/table"
)

// Design says which outputs are observed, and at which covariates.
type Design struct {
	// Rows is 0 if the problem needs a table and has none yet.
	Rows int
	// Covariates has a column for each of the model's, with a value for each row.
	Covariates model.Block
	// Observed has the observations of each output, or nil for an output that has no column. NaN is a missing observation.
	Observed model.Block
	// Units has the rows or groups with at least one observation, in the order of their first rows.
	Units []Unit

	// rowOutputs has the output that each row of long-format data observes, or -1 for one that is not kept.
	rowOutputs []int
	// noiseColumns has, for each output, the column that its noise names, or nil.
	noiseColumns model.Block
	// lowerLimits and upperLimits have, for each output, nil or the censoring limit of each row.
	lowerLimits, upperLimits model.Block
	// cellSides has, for each output, nil or the side of each of its cells such as <0.1: -1 for below, 1 for above.
	cellSides [][]int8
}

// Unit is the rows that share one X: a group, or a single row.
type Unit struct {
	Label string // the group's value; empty without groups
	Rows  []int
	// Observations is the unit's stack: the observations that are made, by row and then by output.
	Observations []Observation
	// Count is the number of identical units for which this one stands.
	Count int
}

// Observation is one output at one row.
type Observation = observation.Index

// ByRow yields the observations of each row that has any, and the index of its first one in the stack.
func (u Unit) ByRow() iter.Seq2[int, []Observation] {
	return func(yield func(int, []Observation) bool) {
		for start, end := 0, 0; start < len(u.Observations); start = end {
			for end < len(u.Observations) && u.Observations[end].Row == u.Observations[start].Row {
				end++
			}
			if !yield(start, u.Observations[start:end]) {
				return
			}
		}
	}
}

// ReadsGroupColumn reports whether the group column of Data is also a covariate, so that its values must not be changed.
func (s Spec) ReadsGroupColumn() bool {
	if s.Group == "" || s.Data == nil {
		return false
	}
	group, err := s.Data.Column(s.Group)
	return err == nil && slices.ContainsFunc(s.Model.Signature().Covariates, func(name string) bool {
		column, err := s.Data.Column(name)
		return err == nil && column.Name == group.Name
	})
}

// ReadCovariates returns the columns of data that a model's covariates name. A missing column or cell is an error.
func ReadCovariates(signature model.Signature, data *table.Table) (model.Block, error) {
	block, taken := make(model.Block, len(signature.Covariates)), map[string]string{}
	for j, name := range signature.Covariates {
		column, err := findCovariateColumn(data, name, signature.Covariates)
		if err == nil && signature.Text.IsText(name) {
			block[j], err = readTextColumn(column, signature.Text)
		} else if err == nil {
			block[j], err = readFiniteColumn(column)
		}
		if other, ok := taken[column.Name]; ok && err == nil {
			err = fmt.Errorf("the table has no column of that name, and %q belongs to %s", column.Name, other)
		}
		if err != nil {
			return nil, fmt.Errorf("covariate %s: %w", name, err)
		}
		taken[column.Name] = name
	}
	return block, nil
}

func readTextColumn(column table.Column, coding *model.TextCoding) ([]float64, error) {
	if !column.IsText() && column.Len() > 0 {
		return nil, fmt.Errorf("the model compares it with text, but column %q holds numbers", column.Name)
	} else if row := slices.Index(column.Labels, ""); row >= 0 {
		return nil, fmt.Errorf("column %q is missing at index %d", column.Name, row)
	}
	return coding.Encode(column.Labels...), nil
}

func readFiniteColumn(column table.Column) ([]float64, error) {
	values, err := column.AsNumbers()
	if row := slices.IndexFunc(values, func(x float64) bool { return !num.IsFinite(x) }); row >= 0 {
		return nil, fmt.Errorf("column %q is missing or not finite at index %d", column.Name, row)
	}
	return values, err
}

func (p *Problem) readDesign() (err error) {
	p.Observed = make(model.Block, len(p.Outputs))
	if p.Data == nil {
		if p.RequireDesign() == nil {
			p.Rows = 1
			err = cmp.Or(p.findUnits(), p.readLimits())
		}
		return err
	}
	if p.Rows = p.Data.Len(); p.Rows == 0 {
		return errors.New("data has no rows")
	}
	if p.Covariates, err = ReadCovariates(p.Model.Signature(), p.Data); err != nil {
		return err
	}
	if err := p.findObserved(); err != nil {
		return err
	}
	if err := p.findUnits(); err != nil {
		return err
	}
	if err := p.readLimits(); err != nil {
		return err
	}
	return p.readNoiseColumns()
}

// RequireDesign returns an error if the problem has no table, but something in it names a column.
func (p *Problem) RequireDesign() error {
	switch s := p.Model.Signature(); {
	case p.Data != nil:
	case len(s.Covariates) > 0:
		return fmt.Errorf("%s needs values of %s: give the problem data=table(%s=[...])", s.Name, report.JoinWords(s.Covariates, "and"), s.Covariates[0])
	case p.Group != "":
		return fmt.Errorf("group names the column %q, but the problem has no data", p.Group)
	case p.Noise.ListColumns() != nil:
		return fmt.Errorf("noise names the column %q, but the problem has no data", p.Noise.ListColumns()[0])
	case p.ListAuxiliaryColumns() != nil:
		return fmt.Errorf("the problem names the column %q, but has no data", p.ListAuxiliaryColumns()[0])
	}
	return nil
}

func (p *Problem) findUnits() error {
	groups, labels, err := p.groupRows()
	if err != nil {
		return err
	}
	if err := num.CheckSize(p.Rows, len(p.Outputs)); err != nil {
		return err
	}
	p.Units = make([]Unit, 0, len(groups))
	observations := make([]Observation, 0, p.Rows*len(p.Outputs))
	for i, rows := range groups {
		start := len(observations)
		for _, row := range rows {
			for k := range p.Observed {
				if p.isObserved(Observation{Row: row, Output: k}) {
					observations = append(observations, Observation{Row: row, Output: k})
				}
			}
		}
		if len(observations) > start {
			p.Units = append(p.Units, Unit{labels[i], rows, slices.Clip(observations[start:]), 1})
		}
	}
	if len(p.Units) == 0 {
		return errors.New("every observation is missing")
	}
	return nil
}

func (p *Problem) groupRows() (groups [][]int, labels []string, err error) {
	if p.Group == "" {
		rows := make([]int, p.Rows)
		groups = make([][]int, p.Rows)
		for row := range rows {
			rows[row], groups[row] = row, rows[row:row+1:row+1]
		}
		switch {
		case !p.Noise.isSerial():
			return groups, make([]string, p.Rows), nil
		case len(p.Random) > 0:
			return nil, nil, errors.New("correlated_noise applies within a group, but each row has its own X; give the problem group=")
		}
		return [][]int{rows}, []string{""}, nil
	}
	column, err := p.Data.Column(p.Group)
	if err != nil {
		return nil, nil, fmt.Errorf("group: %w", err)
	}
	position := map[string]int{}
	for row := range p.Rows {
		label := column.Label(row)
		if label == "" {
			return nil, nil, fmt.Errorf("group: column %q is missing at index %d", column.Name, row)
		}
		if _, seen := position[label]; !seen {
			position[label], groups, labels = len(groups), append(groups, nil), append(labels, label)
		}
		groups[position[label]] = append(groups[position[label]], row)
	}
	return groups, labels, nil
}

// FindDistinctUnits returns one unit for each set that has the same covariates, noise and missing observations, with its Count.
func (p *Problem) FindDistinctUnits() ([]Unit, error) {
	if err := p.RequireDesign(); err != nil || len(p.Units) == 1 {
		return p.Units, err
	}
	var distinct []Unit
	var key []byte
	position := map[string]int{}
	for _, unit := range p.Units {
		key = key[:0]
		for _, row := range unit.ByRow() {
			key = p.Covariates.AppendKey(append(key, 0), row[0].Row)
			for _, r := range row {
				key = p.appendNoiseKey(binary.AppendUvarint(key, uint64(r.Output+1)), r)
			}
		}
		if index, seen := position[string(key)]; seen {
			distinct[index].Count++
		} else {
			position[string(key)], distinct = len(distinct), append(distinct, unit)
		}
	}
	return distinct, nil
}
