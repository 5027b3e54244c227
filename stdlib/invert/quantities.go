package invert

import (
	"math"
	"slices"

	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/problem"
	"github.com/wellposed/wellposed/stdlib/table"
)

// quantity is a reported function of the parameters. element is the element of u that holds a mean or a shape parameter.
type quantity struct {
	problem.Parameter
	element int
}

// evaluateQuantity returns q at theta, which must be in the original basis.
func (est *estimator) evaluateQuantity(q quantity, theta *parameters) float64 {
	switch q.Kind {
	case problem.SDParameter:
		return theta.sd(q.Input)
	case problem.CorrelationParameter:
		return min(max(vec.Dot(theta.factorRow(q.Input), theta.factorRow(q.Other))/theta.sd(q.Input)/theta.sd(q.Other), -1), 1)
	case problem.NoiseParameter:
		return est.noiseLayout.parameters[q.Index].Constrain(theta.noise[q.Index])
	}
	return est.Ranges[q.element].Constrain(theta.values[q.element])
}

// findParameterIndex returns the index of the element of the parameter vector that determines q. For an sd it is that of
// the diagonal entry in its row, and for a correlation that of its own entry.
func (est *estimator) findParameterIndex(q quantity) int {
	other := q.Input
	switch q.Kind {
	case problem.NoiseParameter:
		return est.parameterCount() - est.noiseCount + q.Index
	case problem.MeanParameter, problem.ShapeParameter:
		return slices.Index(est.meanIndices, q.element)
	case problem.CorrelationParameter:
		other = q.Other
	}
	return len(est.meanIndices) + slices.IndexFunc(est.covParameters, func(d covarianceParameter) bool {
		return slices.ContainsFunc(d.cov, func(e sparseEntry) bool { return e.row == q.Input && e.col == other })
	})
}

// Estimate is a parameter with its estimate in Value, its standard error and its 95% interval.
type Estimate struct {
	problem.Parameter
	SE, Low, High float64
	// IsAtBound is true at the boundary of the parameter's range, where it has no standard error.
	IsAtBound bool
}

// Estimates returns the rows of Parameters. The caller must not modify them.
func (r *Result) Estimates() []Estimate { return r.estimates }

// listEstimates returns each quantity at theta, without a standard error or an interval.
func (est *estimator) listEstimates(theta *parameters) []Estimate {
	estimates, original := make([]Estimate, len(est.quantities)), est.toOriginalBasis(theta)
	for i, q := range est.quantities {
		estimates[i] = Estimate{Parameter: q.Parameter, SE: math.NaN(), Low: math.NaN(), High: math.NaN()}
		estimates[i].Value = est.evaluateQuantity(q, original)
	}
	return estimates
}

func buildParameterTable(estimates []Estimate) (*table.Table, error) {
	columns := []table.Column{{Name: "name"}, {Name: "value"}, {Name: "se"}, {Name: "low"}, {Name: "high"}}
	for _, e := range estimates {
		columns[0].Labels = append(columns[0].Labels, e.Name)
		for c, x := range [...]float64{e.Value, e.SE, e.Low, e.High} {
			columns[1+c].Numbers = append(columns[1+c].Numbers, x)
		}
	}
	return table.New(columns...)
}
