package observation

import (
	"cmp"
	"fmt"
	"math"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/report"
)

// Parameter is an estimated parameter of a Model or a Correlation.
type Parameter struct {
	Name string
	// Start is the start value, on the unconstrained scale.
	Start float64
	// Range converts between that scale and the user's units. Unless the user gave bounds, the scale is the logarithm.
	dist.Range
	// IsScale is set if the parameter scales with the noise, as an sd does and an exponent does not.
	IsScale bool

	prior priorDensity // nil for a scale's
}

// Coefficient is a number in a noise model: known or estimated, and constant or one for each level of a column.
type Coefficient struct {
	// Value is the number, or its start value.
	Value       float64
	IsEstimated bool
	// Lo and Hi bound an estimate. A Hi of 0 selects the model's default.
	Lo, Hi float64
	// By names the column for each of whose levels there is a separate number.
	By string
	// LevelValues replaces Value for the levels that it holds.
	LevelValues map[string]float64
	// Levels lists the levels of By that the design has, and RowLevels has the index among them of each design row.
	Levels    []string
	RowLevels []int
}

// Known returns a coefficient that is not estimated.
func Known(value float64) Coefficient { return Coefficient{Value: value} }

// Unknown returns a coefficient that is estimated, from start.
func Unknown(start float64) Coefficient { return Coefficient{Value: start, IsEstimated: true} }

// Values returns the value for each level, or else the one value.
func (c Coefficient) Values() []float64 {
	values := make([]float64, max(1, len(c.Levels)))
	for level := range values {
		values[level] = c.Value
	}
	for level, label := range c.Levels {
		if value, ok := c.LevelValues[label]; ok {
			values[level] = value
		}
	}
	return values
}

// IsZero reports whether the coefficient is known to be 0.
func (c Coefficient) IsZero() bool { return c.Value == 0 && !c.IsEstimated && c.LevelValues == nil }

// String formats the coefficient as a script writes it.
func (c Coefficient) String() string {
	text := report.FormatNumber(c.Value)
	if c.LevelValues != nil {
		text = "[" + report.FormatNumbers(c.Values()) + "]"
	}
	if !c.IsEstimated {
		return text
	}
	if c.Lo != 0 {
		text += ", lo=" + report.FormatNumber(c.Lo)
	}
	if c.Hi != 0 && !math.IsInf(c.Hi, 1) {
		text += ", hi=" + report.FormatNumber(c.Hi)
	}
	if c.By != "" {
		text += fmt.Sprintf(", by=%q", c.By)
	}
	return "unknown(" + text + ")"
}

// coefficientSlot is a Coefficient within a model.
type coefficientSlot struct {
	values    []float64 // one for each level
	rowLevels []int     // nil if there is one level
	// parameters has one element for each level, or is nil if the coefficient is known. offset is the index of the
	// first among the model's parameters.
	parameters []Parameter
	offset     int
}

// coefficientList holds the coefficients of a model, and their parameters in the same order.
type coefficientList struct {
	slots      []coefficientSlot
	parameters []Parameter
}

// minStart keeps the start of an estimate that is at its lower bound finite. The square of its exponential is positive.
const minStart = -300

// appendCoefficient adds c to the list. template has the name, IsScale, the prior and the default Hi of its parameters.
func (l *coefficientList) appendCoefficient(c Coefficient, template Parameter) {
	slot := coefficientSlot{values: c.Values(), offset: len(l.parameters)}
	if len(slot.values) > 1 {
		slot.rowLevels = c.RowLevels
	}
	for level := 0; c.IsEstimated && level < len(slot.values); level++ {
		parameter := template
		parameter.Lo, parameter.Hi = c.Lo, cmp.Or(c.Hi, template.Hi, math.Inf(1))
		if parameter.Start = max(parameter.Unconstrain(slot.values[level]), minStart); len(c.Levels) > 0 {
			parameter.Name += "[" + c.Levels[level] + "]"
		}
		slot.parameters = append(slot.parameters, parameter)
	}
	l.slots, l.parameters = append(l.slots, slot), append(l.parameters, slot.parameters...)
}

// Parameters lists the parameters that are estimated.
func (l *coefficientList) Parameters() []Parameter { return l.parameters }

// computeValue returns the coefficient at one level, given the model's parameters.
func (s *coefficientSlot) computeValue(level int, parameters []float64) float64 {
	if s.parameters == nil || parameters == nil {
		return s.values[level]
	}
	return s.parameters[level].Constrain(parameters[s.offset+level])
}

// computeLogDerivative returns d ln coefficient / d parameter at one level of an estimated coefficient.
func (s *coefficientSlot) computeLogDerivative(level int, parameters []float64) float64 {
	parameter := &s.parameters[level]
	if parameter.Lo == 0 && math.IsInf(parameter.Hi, 1) {
		return 1
	}
	t := parameter.Start
	if parameters != nil {
		t = parameters[s.offset+level]
	}
	return parameter.Derivative(t) / parameter.Constrain(t)
}

func (s *coefficientSlot) getLevel(row int) int {
	if s.rowLevels == nil {
		return 0
	}
	return s.rowLevels[row]
}
