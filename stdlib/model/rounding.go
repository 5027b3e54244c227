package model

import (
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/wellposed/wellposed/stdlib/internal/vec"
)

// Rounder is a Runner whose inputs are rounded before it receives them, as by a fixed-width format.
type Rounder interface {
	// RoundInput returns the value that the model receives when input j is x.
	RoundInput(j int, x float64) float64
}

// WithRounding sets the input rounding of a black box from WithScale, for a Rounder that is nested inside it.
func WithRounding(m Model, roundInput func(j int, x float64) float64) Model {
	box, ok := m.(*blackBox)
	if !ok {
		return m
	}
	rounded := *box
	rounded.roundInput = roundInput
	return &rounded
}

// RoundInput applies the rounding of the wrapped model.
func (e *differenceEvaluator) RoundInput(j int, x float64) float64 {
	if e.model.roundInput != nil {
		return e.model.roundInput(j, x)
	}
	if r, ok := e.Runner.(Rounder); ok {
		return r.RoundInput(j, x)
	}
	return x
}

// JacobianErrorBounder is an evaluator whose derivatives are finite differences of printed numbers.
type JacobianErrorBounder interface {
	// JacobianErrorBound bounds the error in each derivative of one output at point i of the last Jacobian.
	// It is nil if there is no such bound.
	JacobianErrorBound(i, output int) []float64
}

func (e *differenceEvaluator) JacobianErrorBound(i, output int) []float64 {
	if index := i*len(e.y) + output; e.afterJacobian && index < len(e.errorBounds) {
		return e.errorBounds[index]
	}
	return nil
}

// appendErrorBounds records the error bounds of the stencil whose first probe is center: one unit in the last printed
// digit, plus the truncation error of a step that was chosen for precision. See nestedPrecisionKey for nestedPrecision.
func (e *differenceEvaluator) appendErrorBounds(center int, precision, nestedPrecision float64) {
	for _, column := range e.y {
		values := column[center : center+2*len(e.x)+1]
		var bounds []float64
		if valueRange := slices.Max(values) - slices.Min(values); vec.Finite(values) && valueRange > 0 {
			bound := max(findDecimalResolution(values), nestedPrecision*vec.MaxAbs(values)/2) + valueRange*math.Pow(precision, 2.0/3)
			for j := range e.x {
				bounds = append(bounds, bound/(e.perturbed[center+2*j+2]-e.perturbed[center+2*j+1]))
			}
		}
		e.errorBounds = append(e.errorBounds, bounds)
	}
}

// findDecimalResolution returns the value of one unit in the least significant decimal digit among values.
func findDecimalResolution(values []float64) float64 {
	resolution := math.Inf(1)
	for _, value := range values {
		if digits, exponent := countDecimalDigits(value); value != 0 {
			resolution = min(resolution, math.Pow10(exponent+1-digits))
		}
	}
	return resolution
}

// countDecimalDigits returns the number of significant digits in the shortest decimal form of a finite value, and its
// decimal exponent.
func countDecimalDigits(value float64) (digits, exponent int) {
	mantissa, power, _ := strings.Cut(strconv.FormatFloat(math.Abs(value), 'e', -1, 64), "e")
	exponent, _ = strconv.Atoi(power)
	return max(len(mantissa)-1, 1), exponent
}

// estimatePrintedPrecision returns the relative rounding error of the output that a program prints with the fewest
// digits, at most 1e-3. An output that never changed may be a true constant, and counts only if none changed.
func estimatePrintedPrecision(y Block) (coarsest float64) {
	const maxPrecision = 1e-3
	for _, column := range y {
		if !vec.Finite(column) || slices.Min(column) == slices.Max(column) {
			continue
		}
		digits := 0
		for _, value := range column {
			valueDigits, _ := countDecimalDigits(value)
			digits = max(digits, valueDigits)
		}
		coarsest = max(coarsest, math.Pow10(1-digits))
	}
	if coarsest == 0 && y.Finite() {
		return maxPrecision
	}
	return min(coarsest, maxPrecision)
}
