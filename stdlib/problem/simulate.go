package problem

import (
	"context"
	"fmt"
	"iter"
	"math"
	"slices"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/observation"
	"github.com/wellposed/wellposed/stdlib/parallel"
	"github.com/wellposed/wellposed/stdlib/stream"
	"github.com/wellposed/wellposed/stdlib/table"
)

// Simulate returns synthetic measurements of n units, which are groups if the problem has them and else rows; n = 0
// gives the design once. It cycles through the design, with a new X for each unit and new noise for each observation.
//
// The table has the columns of Data and one for each output, which replaces any observations that were there. An observation
// that the design lacks is missing. A censored observation is written as its limit. If groups repeat, they are renumbered from 1.
func (p *Problem) Simulate(ctx context.Context, n int, settings stream.Settings) (*table.Table, error) {
	if err := p.RequireDesign(); err != nil {
		return nil, err
	}
	if n <= 0 {
		n = len(p.Units)
	}
	s, err := p.runSimulation(ctx, n, settings)
	if err != nil {
		return nil, err
	}
	return s.buildTable(n)
}

// SimulateReplicates simulates the whole design count times. It returns, for each output, a column for each replicate with
// a value for each row.
func (p *Problem) SimulateReplicates(ctx context.Context, count int, settings stream.Settings) ([]model.Block, error) {
	s, err := p.runSimulation(ctx, count*len(p.Units), settings)
	if err != nil {
		return nil, err
	}
	replicates, length := make([]model.Block, len(p.Outputs)), len(s.rows)/count
	for k, values := range s.observations {
		for replicate := range slices.Chunk(values, length) {
			column := slices.Repeat([]float64{math.NaN()}, p.Rows)
			for index, value := range replicate {
				column[s.rows[index]] = value
			}
			replicates[k] = append(replicates[k], column)
		}
	}
	return replicates, nil
}

func (p *Problem) runSimulation(ctx context.Context, n int, settings stream.Settings) (*simulation, error) {
	s := &simulation{Problem: p, seed: settings.Seed}
	for j := range p.Law.Dim() {
		s.nestedLevels = append(s.nestedLevels, p.NestedLevels(j))
	}
	if n > len(p.Units) && p.ReadsGroupColumn() {
		return nil, fmt.Errorf("n is %d, so the %d groups would repeat under new numbers, but %s reads the group column %s as a covariate; "+
			"group by a copy of that column under another name", n, len(p.Units), p.Model.Signature().Name, p.Group)
	}
	if err := s.allocateRows(n); err != nil {
		return nil, err
	}
	if err := model.CheckBudget(p.Model, len(s.rows)); err != nil {
		return nil, err
	}
	// A task is whole units, and about a block of rows.
	perTask := max(1, model.BlockSize*n/len(s.rows))
	failureCounters, meter := make([]model.FailureCounter, (n+perTask-1)/perTask), settings.NewMeter("simulate", n)
	defer meter.Close()
	err := parallel.ForEachWithScratch(settings.NewPool(ctx), len(failureCounters), p.Model.NewEvaluator, func(e model.Evaluator, task int) error {
		lo, hi := task*perTask, min((task+1)*perTask, n)
		defer meter.Add(hi - lo)
		return s.simulateUnits(ctx, e, lo, hi, &failureCounters[task])
	})
	if err != nil {
		return nil, err
	}
	for _, failures := range failureCounters[1:] {
		failureCounters[0].Merge(failures)
	}
	return s, failureCounters[0].Err(false)
}

type simulation struct {
	*Problem
	seed stream.Seed
	// rows is the row of the design behind each simulated row, and starts is where each unit's begin.
	rows, starts []int
	observations model.Block
	// nestedLevels has NestedLevels for each input.
	nestedLevels [][]int
}

func (s *simulation) unit(i int) Unit { return s.Units[i%len(s.Units)] }

func (s *simulation) allocateRows(n int) error {
	var count float64
	for i, unit := range s.Units {
		count += float64(len(unit.Rows)) * float64((n-i+len(s.Units)-1)/len(s.Units))
	}
	if err := num.CheckSize(int(min(count, 1e18)), len(s.Outputs)+len(s.Data.Columns())); err != nil {
		return err
	}
	s.rows, s.starts = make([]int, 0, int(count)), make([]int, n+1)
	for i := range n {
		s.rows = append(s.rows, s.unit(i).Rows...)
		s.starts[i+1] = len(s.rows)
	}
	s.observations = model.NewBlock(len(s.Outputs), len(s.rows))
	for _, column := range s.observations {
		vec.Fill(column, math.NaN())
	}
	return nil
}

// simulateUnits fills the observations of units lo to hi-1. Those of a failed evaluation stay missing.
func (s *simulation) simulateUnits(ctx context.Context, e model.Evaluator, lo, hi int, failures *model.FailureCounter) error {
	generator, first := s.seed.Split(lo).Generator(), s.starts[lo]
	rows, owners := s.rows[first:s.starts[hi]], []int{}
	for i := lo; i < hi; i++ {
		for range s.unit(i).Rows {
			owners = append(owners, i-lo)
		}
	}
	x, d, y := model.NewBlock(s.Law.Dim(), hi-lo), s.Covariates.Gather(rows), model.NewBlock(len(s.Model.Signature().Outputs), len(rows))
	s.Law.Draw(generator, x)
	x = x.Gather(owners)
	s.drawNestedInputs(generator, x, rows, owners)
	if err := e.Eval(ctx, x, d, y); err != nil {
		return err
	}
	// Each observation replaces its noise, so an output that is not read stays finite and fails no evaluation.
	measured, modelScores := s.drawNoise(generator, len(rows))
	s.correlateWithinUnits(measured, lo, hi)
	sampled := model.NewBlock(len(s.Outputs), len(rows))
	for k, output := range s.ObservationModels.Outputs {
		predicted := y[s.keptOutputs[k]]
		if s.modelErrorSD != nil {
			vec.MulAdd(predicted, table.Gather(s.modelErrorSD[k], rows), modelScores[k], predicted)
		}
		output.Bind(observation.Data{Rows: rows}).Sample(sampled[k], predicted, measured[k], nil)
	}
	for i := lo; i < hi; i++ {
		for index, r := range s.locateObservations(i) {
			observed := sampled[r.Output][index-first]
			if measured[r.Output][index-first] = observed; num.IsFinite(observed) {
				s.observations[r.Output][index] = observed
			}
		}
	}
	failures.AddBlock(s.Model, e, x, d, measured)
	return nil
}

// locateObservations yields the observations of simulated unit i, with the index of each one's simulated row.
func (s *simulation) locateObservations(i int) iter.Seq2[int, Observation] {
	return func(yield func(int, Observation) bool) {
		index := s.starts[i]
		for _, o := range s.unit(i).Observations {
			for s.rows[index] != o.Row {
				index++
			}
			if !yield(index, o) {
				return
			}
		}
	}
}

// correlateWithinUnits gives the scores of units lo to hi-1 their serial correlation, if the noise has one.
func (s *simulation) correlateWithinUnits(scores model.Block, lo, hi int) {
	serial, isSerial := s.ObservationModels.Correlation.(*observation.Serial)
	for i := lo; isSerial && i < hi; i++ {
		var stack []float64
		for index, o := range s.locateObservations(i) {
			stack = append(stack, scores[o.Output][index-s.starts[lo]])
		}
		serial.Correlate(stack, s.unit(i).Observations, nil)
		for index, o := range s.locateObservations(i) {
			scores[o.Output][index-s.starts[lo]], stack = stack[0], stack[1:]
		}
	}
}

// drawNestedInputs replaces each nested input in x by a draw for each level of each unit. rows has the design row of each
// point of x, and owners its unit.
func (s *simulation) drawNestedInputs(generator *vec.Generator, x model.Block, rows, owners []int) {
	for j, levels := range s.nestedLevels {
		if levels == nil {
			continue
		}
		draws, first := make([]float64, len(rows)), 0 // a unit has no more levels than rows
		generator.Normal(draws)
		dist.FromScores(s.Law.Marginals()[j], draws, draws)
		for i, row := range rows {
			if owners[i] != owners[first] {
				first = i
			}
			x[j][i] = draws[first+levels[row]]
		}
	}
}

// drawNoise returns standard normals for the measurements, correlated as they are, and for the model's own error.
func (s *simulation) drawNoise(generator *vec.Generator, rows int) (measurementScores, modelScores model.Block) {
	measurementScores, modelScores = model.NewBlock(len(s.Outputs), rows), model.NewBlock(len(s.Outputs), rows)
	for k := range measurementScores {
		if generator.Normal(measurementScores[k]); s.modelErrorSD != nil {
			generator.Normal(modelScores[k])
		}
		if s.Noise.Outputs[k].IsZero() {
			clear(measurementScores[k])
		}
	}
	if s.Noise.Law != nil {
		s.Noise.Law.Correlate(measurementScores)
	}
	return measurementScores, modelScores
}

func (s *simulation) buildTable(n int) (*table.Table, error) {
	var columns []table.Column
	if s.Data != nil {
		columns = slices.Clone(s.Data.Rows(s.rows).Columns())
	}
	// findColumn finds the column that a name matches, as a solver will.
	findColumn := func(name string) int {
		column, err := s.Data.Column(name)
		if s.Data == nil || err != nil {
			return -1
		}
		return slices.Index(s.Data.Names(), column.Name)
	}
	if s.Group != "" && n > len(s.Units) {
		numbers := make([]float64, len(s.rows))
		for i := range n {
			vec.Fill(numbers[s.starts[i]:s.starts[i+1]], float64(i+1))
		}
		index := findColumn(s.Group)
		columns[index] = table.Column{Name: columns[index].Name, Numbers: numbers}
	}
	needed := map[int]bool{}
	for _, name := range slices.Concat(s.Model.Signature().Covariates, s.ListAuxiliaryColumns()) {
		needed[findColumn(name)] = true
	}
	for _, column := range s.buildObservationColumns() {
		switch name, index := column.Name, findColumn(column.Name); {
		case index >= 0 && needed[index] && columns[index].Name == name:
			return nil, fmt.Errorf("the output %s has the name of a column that the design needs; rename one of them", name)
		case index >= 0 && !needed[index]:
			column.Name = columns[index].Name
			columns[index], needed[index] = column, true
		default:
			columns = append(columns, column)
		}
	}
	return table.New(columns...)
}

// buildObservationColumns returns a column for each output, or the one column of long-format data. Where the design marks
// censoring in its cells, as in <0.1, so does the result.
func (s *simulation) buildObservationColumns() []table.Column {
	columns := make([]table.Column, len(s.Outputs))
	for k := range columns {
		columns[k] = table.Column{Name: s.GetObservationColumn(k), Numbers: s.observations[k]}
	}
	if s.OutputColumn != "" {
		columns = columns[:1]
		for index, row := range s.rows {
			columns[0].Numbers[index] = s.observations[max(s.rowOutputs[row], 0)][index]
		}
	}
	for k, column := range columns {
		if s.cellSides == nil || s.cellSides[k] == nil {
			continue
		}
		labels := make([]string, len(s.rows))
		for index, row := range s.rows {
			o := Observation{Row: row, Output: k}
			if s.OutputColumn != "" {
				o.Output = max(s.rowOutputs[row], 0)
			}
			labels[index] = table.FormatBound(column.Numbers[index], s.findCensoredSide(o, column.Numbers[index]))
		}
		columns[k] = table.Column{Name: column.Name, Labels: labels}
	}
	return columns
}
