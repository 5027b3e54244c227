package problem

import (
	"context"
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/linalg"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/observation"
	"github.com/wellposed/wellposed/stdlib/parallel"
	"github.com/wellposed/wellposed/stdlib/report"
	"github.com/wellposed/wellposed/stdlib/table"
)

// maxNoiseLevels limits the levels of unknown(start, by=), since a fit's cost grows with their square.
const maxNoiseLevels = 100

// ListObservedRows returns the rows at which an output is observed, in ascending order.
func (p *Problem) ListObservedRows(output int) (rows []int) {
	for row := range p.Rows {
		if p.isObserved(Observation{Row: row, Output: output}) {
			rows = append(rows, row)
		}
	}
	return rows
}

// readNoiseColumns reads and validates the columns that the noise names, and the observations against its support.
func (p *Problem) readNoiseColumns() (err error) {
	p.noiseColumns = make(model.Block, len(p.Outputs))
	for k, noise := range p.Noise.Outputs {
		if noise.listColumns() == nil && noise.Kind != LognormalNoise {
			continue
		}
		rows := p.ListObservedRows(k)
		if noise.Kind == ColumnNoise || noise.Kind == CorrelatedNoise {
			if p.noiseColumns[k], err = p.Data.Numbers(noise.Column); err != nil {
				return fmt.Errorf("noise: %w", err)
			}
		}
		for _, row := range rows {
			if err := p.checkNoiseAt(Observation{Row: row, Output: k}); err != nil {
				return err
			}
		}
		for c := range noise.Coefficients {
			if err := p.readLevels(&noise.Coefficients[c], rows); err != nil {
				return fmt.Errorf("noise: %w", err)
			}
		}
	}
	return p.checkDistinctPositions()
}

func (p *Problem) checkNoiseAt(o Observation) error {
	switch noise, column := &p.Noise.Outputs[o.Output], p.noiseColumns[o.Output]; {
	case noise.Kind == ColumnNoise && !(column[o.Row] > 0 && num.IsFinite(column[o.Row])):
		return fmt.Errorf("noise: column %q is %s at index %d; an sd must be positive and finite", noise.Column, report.FormatNumber(column[o.Row]), o.Row)
	case noise.Kind == CorrelatedNoise && !num.IsFinite(column[o.Row]):
		return fmt.Errorf("noise: column %q is missing or not finite at index %d", noise.Column, o.Row)
	case noise.Kind == LognormalNoise && p.Observed[o.Output] != nil && p.Observed[o.Output][o.Row] <= 0:
		return fmt.Errorf("the observation of %s at index %d is %s, but lognormal noise gives positive values only; if it is below a limit of detection, give that limit as censored_below",
			p.OutputLabel(o.Output), o.Row, report.FormatNumber(p.Observed[o.Output][o.Row]))
	}
	return nil
}

// readLevels sets the levels of a coefficient, in the order in which they first occur among rows.
func (p *Problem) readLevels(c *observation.Coefficient, rows []int) error {
	if c.By == "" {
		return nil
	}
	column, err := p.Data.Column(c.By)
	if err != nil {
		return err
	}
	indices := map[string]int{}
	c.Levels, c.RowLevels = nil, make([]int, p.Rows)
	for _, row := range rows {
		label := column.Label(row)
		if label == "" {
			return fmt.Errorf("column %q is missing at index %d", column.Name, row)
		}
		if _, isSeen := indices[label]; !isSeen {
			if _, hasValue := c.LevelValues[label]; c.LevelValues != nil && !hasValue {
				return fmt.Errorf("column %q is %q at index %d, a value for which the noise was not estimated", column.Name, label, row)
			}
			if len(indices) == maxNoiseLevels {
				return fmt.Errorf("column %q has more than %d values, the limit for by=", column.Name, maxNoiseLevels)
			}
			indices[label], c.Levels = len(c.Levels), append(c.Levels, label)
		}
		c.RowLevels[row] = indices[label]
	}
	return nil
}

// checkDistinctPositions rejects two observations of a series at one position, whose errors would be equal.
func (p *Problem) checkDistinctPositions() error {
	serial := p.buildSerialCorrelation()
	for i := 0; serial != nil && i < len(p.Units); i++ {
		observations := p.Units[i].Observations
		previous, gaps := serial.FindPredecessors(observations)
		if j := slices.Index(gaps, 0); j >= 0 {
			o := observations[j]
			return fmt.Errorf("noise: column %q is %s at both index %d and index %d of one group, where correlated_noise would be identical; average those rows",
				p.Noise.Outputs[o.Output].Column, report.FormatNumber(p.noiseColumns[o.Output][o.Row]), observations[previous[j]].Row, o.Row)
		}
	}
	return nil
}

// buildSerialCorrelation returns nil unless some output has correlated noise.
func (p *Problem) buildSerialCorrelation() *observation.Serial {
	if !p.Noise.isSerial() {
		return nil
	}
	lengths, positions := make([]observation.Coefficient, len(p.Outputs)), make([][]float64, len(p.Outputs))
	for k, noise := range p.Noise.Outputs {
		if lengths[k] = observation.Known(1); noise.Kind == CorrelatedNoise {
			lengths[k], positions[k] = noise.Coefficients[1], getColumn(p.noiseColumns, k)
		}
	}
	return observation.NewSerial(lengths, positions)
}

// getColumn returns column k of a block, or nil if the block is.
func getColumn(block model.Block, k int) []float64 {
	if block == nil {
		return nil
	}
	return block[k]
}

// buildObservationModels translates Noise and the censoring limits into ObservationModels.
func (p *Problem) buildObservationModels() {
	models := observation.Set{Outputs: make([]observation.Model, len(p.Outputs))}
	for k, noise := range p.Noise.Outputs {
		models.Outputs[k] = noise.buildModel(getColumn(p.noiseColumns, k))
		if lower, upper := getColumn(p.lowerLimits, k), getColumn(p.upperLimits, k); lower != nil || upper != nil {
			models.Outputs[k] = observation.Censor(models.Outputs[k], lower, upper)
		}
	}
	if p.Noise.Law != nil {
		models.Correlation = observation.NewOutputCorrelation(p.Noise.Law.Corr())
	} else if serial := p.buildSerialCorrelation(); serial != nil {
		models.Correlation = serial
	}
	p.ObservationModels = models
}

// BuildNoiseModelsAt returns each output's observation model, without censoring, for new observations at the rows of data,
// or at one row if it is nil. An element is nil if its noise needs a column that data lacks.
func (p *Problem) BuildNoiseModelsAt(data *table.Table) ([]observation.Model, error) {
	models := make([]observation.Model, len(p.Outputs))
	for k, noise := range p.Noise.cloneCoefficients().Outputs {
		if noise.Kind == CorrelatedNoise {
			noise = NewGaussianNoise(noise.Coefficients[0])
		}
		if slices.ContainsFunc(noise.listColumns(), func(name string) bool { _, err := data.Column(name); return err != nil }) {
			continue
		}
		single := Problem{Spec: Spec{Data: data, Outputs: p.Outputs[k : k+1], Noise: Noise{Outputs: []OutputNoise{noise}}}}
		single.Design = Design{Rows: max(1, data.Len()), Observed: make(model.Block, 1)}
		if err := single.readNoiseColumns(); err != nil {
			return nil, err
		}
		models[k] = noise.buildModel(single.noiseColumns[0])
	}
	return models, nil
}

// appendNoiseKey appends to key whatever the noise of an observation takes from its row.
func (p *Problem) appendNoiseKey(key []byte, o Observation) []byte {
	for _, block := range [...]model.Block{p.noiseColumns, p.lowerLimits, p.upperLimits} {
		if column := getColumn(block, o.Output); column != nil {
			key = binary.LittleEndian.AppendUint64(key, math.Float64bits(column[o.Row]))
		}
	}
	coefficients := p.Noise.Outputs[o.Output].Coefficients
	for c := range coefficients {
		if levels := coefficients[c].RowLevels; levels != nil {
			key = binary.AppendUvarint(key, uint64(levels[o.Row]))
		}
	}
	return key
}

// zeroNoiseRatio is the sd that stands for a noise of 0, relative to the least sd that X gives the output. The likelihood
// differs from its limit by the square of this ratio, and a mode search loses as many of its 16 digits.
const zeroNoiseRatio = 1e-5

// regularizeZeroNoise replaces each noise of 0 in ObservationModels by a negligible one. The observations have a density
// only if, in each unit, the Jacobian of those without noise with respect to the random inputs has full row rank;
// otherwise it sets likelihoodError.
func (p *Problem) regularizeZeroNoise(ctx context.Context) error {
	if !slices.ContainsFunc(p.Noise.Outputs, OutputNoise.IsZero) || p.Rows == 0 {
		return nil
	}
	signalSD, err := p.computeNoiseFreeSignal(parallel.NewPool(ctx, 1))
	if p.likelihoodError = err; err != nil {
		return ctx.Err()
	}
	for k, noise := range p.Noise.Outputs {
		if noise.IsZero() {
			p.ObservationModels.Outputs[k] = observation.NewConstant(zeroNoiseRatio * min(signalSD[k], math.MaxFloat32))
		}
	}
	return nil
}

// computeNoiseFreeSignal returns the least linearized sd of each output that has a noise of 0, over its observations.
func (p *Problem) computeNoiseFreeSignal(pool parallel.Pool) ([]float64, error) {
	for k, noise := range p.Noise.Outputs {
		if noise.IsZero() && (len(p.Random) == 0 || p.ObservationModels.Outputs[k].Traits().IsCensored) {
			return nil, fmt.Errorf("the noise of %s is 0; it must be positive if no input is random, or if the output is censored", p.Outputs[k])
		}
	}
	unitNoise := *p
	unitNoise.ObservationModels = observation.Set{Outputs: slices.Repeat([]observation.Model{observation.NewConstant(1)}, len(p.Outputs))}
	q, err := unitNoise.Parameterize()
	if err != nil {
		return nil, err
	}
	units, err := q.FindDistinctUnits()
	if err != nil {
		return nil, err
	}
	linearizations, err := q.Linearize(pool, units, q.Mean)
	if err != nil {
		return nil, err
	}
	signalSD := slices.Repeat([]float64{math.Inf(1)}, len(p.Outputs))
	for _, linearization := range linearizations {
		var directions []float64 // a row of unit length for each observation without noise
		for i, o := range linearization.Observations {
			if !p.Noise.Outputs[o.Output].IsZero() {
				continue
			}
			row := make([]float64, len(q.Random))
			for a, j := range q.Random {
				row[a] = linearization.H.At(i, j) * q.SD[j]
			}
			norm := linalg.Norm(row)
			for _, x := range row {
				directions = append(directions, x/max(norm, math.SmallestNonzeroFloat64))
			}
			signalSD[o.Output] = min(signalSD[o.Output], norm)
		}
		count := len(directions) / len(q.Random)
		if count == 0 {
			continue
		}
		values, err := linalg.SingularValues(pool, mat.NewDense(count, len(q.Random), directions))
		if err != nil {
			return nil, err
		}
		if rank := linalg.NumericalRank(values, count); rank < count {
			return nil, fmt.Errorf("noise is 0 for %s that share the X of index %d, but X varies them in %s only, so they have no likelihood; the noise must be positive",
				report.FormatCount(count, "observation"), linearization.Rows[0], report.FormatCount(rank, "direction"))
		}
	}
	return signalSD, nil
}
