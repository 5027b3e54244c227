package problem

import (
	"fmt"
	"math"
	"slices"

	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/report"
)

// Limit is a censoring limit: the column that holds it for each row, or else Value. An infinite value or a missing cell
// censors nothing.
type Limit struct {
	Value  float64
	Column string
}

// The sides on which an observation can be censored.
const (
	below int8 = -1
	above int8 = 1
)

// readLimits sets lowerLimits and upperLimits, and replaces each censored observation in Observed by its limit.
func (p *Problem) readLimits() (err error) {
	if p.lowerLimits, err = p.readLimitsOnSide("censored_below", p.CensoredBelow, below); err != nil {
		return err
	}
	if p.upperLimits, err = p.readLimitsOnSide("censored_above", p.CensoredAbove, above); err != nil {
		return err
	}
	for k, observed := range p.Observed {
		if p.lowerLimits[k] == nil && p.upperLimits[k] == nil {
			continue
		}
		if p.Noise.Law != nil || p.Noise.Outputs[k].Kind == CorrelatedNoise {
			return fmt.Errorf("%s is censored and its noise is correlated; censoring needs independent noise", p.OutputLabel(k))
		}
		p.Observed[k] = slices.Clone(observed)
		for _, row := range p.ListObservedRows(k) {
			lower, upper := p.getLimits(Observation{Row: row, Output: k})
			if !(lower < upper) {
				return fmt.Errorf("the censoring limits of %s at index %d are %s and %s; expected censored_below to be less than censored_above",
					p.OutputLabel(k), row, report.FormatNumber(lower), report.FormatNumber(upper))
			}
			if observed != nil {
				p.Observed[k][row] = min(max(observed[row], lower), upper)
			}
		}
	}
	return nil
}

// readLimitsOnSide returns, for each output, the limit of each row, or nil if it has none on that side.
func (p *Problem) readLimitsOnSide(name string, limits []Limit, side int8) (block model.Block, err error) {
	none := Limit{Value: math.Inf(int(side))}
	if limits == nil {
		limits = []Limit{none}
	}
	if limits, err = broadcastToOutputs(name, limits, p.keptOutputs, len(p.Model.Signature().Outputs)); err != nil {
		return nil, err
	}
	block = make(model.Block, len(p.Outputs))
	for k, limit := range limits {
		hasCells := p.cellSides != nil && slices.Contains(p.cellSides[k], side)
		if limit == none && !hasCells {
			continue
		}
		block[k] = slices.Repeat([]float64{limit.Value}, p.Rows)
		if limit.Column != "" {
			values, err := p.Data.Numbers(limit.Column)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", name, err)
			}
			for row, value := range values {
				if block[k][row] = value; math.IsNaN(value) {
					block[k][row] = none.Value
				}
			}
		}
		if hasCells {
			p.mergeCellLimits(block[k], k, side, limit == none)
		}
		if !slices.ContainsFunc(block[k], func(x float64) bool { return x != none.Value }) {
			block[k] = nil
		}
	}
	return block, nil
}

// mergeCellLimits widens limits to the bounds in an output's cells. If extendsToAllRows is set, and the cells agree on
// one bound that no exact observation passes, it is the instrument's limit and applies to every row. That changes no
// likelihood, but simulated data are then censored as the real ones are.
func (p *Problem) mergeCellLimits(limits []float64, output int, side int8, extendsToAllRows bool) {
	sign, common, rows := float64(side), math.NaN(), p.ListObservedRows(output)
	observed, sides := p.Observed[output], p.cellSides[output]
	for _, row := range rows {
		if sides[row] == side {
			limits[row] = sign * min(sign*limits[row], sign*observed[row])
			extendsToAllRows, common = extendsToAllRows && (math.IsNaN(common) || common == observed[row]), observed[row]
		}
	}
	contradicts := func(row int) bool { return sides[row] != side && sign*observed[row] >= sign*common }
	if extendsToAllRows && num.IsFinite(common) && !slices.ContainsFunc(rows, contradicts) {
		for row := range limits {
			limits[row] = common
		}
	}
}

func (p *Problem) getLimits(o Observation) (lower, upper float64) {
	lower, upper = math.Inf(-1), math.Inf(1)
	if column := getColumn(p.lowerLimits, o.Output); column != nil {
		lower = column[o.Row]
	}
	if column := getColumn(p.upperLimits, o.Output); column != nil {
		upper = column[o.Row]
	}
	return lower, upper
}

// findCensoredSide returns the side on which the value y of an observation is censored, or 0.
func (p *Problem) findCensoredSide(o Observation, y float64) int8 {
	switch lower, upper := p.getLimits(o); {
	case y <= lower:
		return below
	case y >= upper:
		return above
	}
	return 0
}

// GetCensoredSide returns -1 if an observation is known only to be at or below its value in Observed, 1 if at or above,
// and otherwise 0.
func (p *Problem) GetCensoredSide(o Observation) int8 {
	if p.Observed[o.Output] == nil {
		return 0
	}
	return p.findCensoredSide(o, p.Observed[o.Output][o.Row])
}

// describeCensoring returns a clause for Summary, or "" if nothing can be censored.
func (p *Problem) describeCensoring() string {
	if !p.ObservationModels.Traits().IsCensored {
		return ""
	}
	if !slices.ContainsFunc(p.Observed, func(column []float64) bool { return column != nil }) {
		return ", with censoring"
	}
	count := 0
	for _, unit := range p.Units {
		for _, o := range unit.Observations {
			if p.GetCensoredSide(o) != 0 {
				count++
			}
		}
	}
	return ", with " + report.FormatCount(count, "censored observation")
}
