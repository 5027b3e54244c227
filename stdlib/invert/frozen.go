package invert

import (
	"math"
	"slices"

	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/observation"
)

// frozenLikelihood is the Gaussian likelihood whose sd is another's equivalent sd at fixed predictions.
type frozenLikelihood struct {
	observation.Likelihood
	y, predicted []float64
}

// ComputeEquivalentSD ignores the predictions that it is given.
func (l frozenLikelihood) ComputeEquivalentSD(dst, _, parameters []float64) {
	l.Likelihood.ComputeEquivalentSD(dst, l.predicted, parameters)
}

// computeLogSDDerivatives returns the derivative of the log of sd in each parameter, by forward differences.
func (l frozenLikelihood) computeLogSDDerivatives(sd, parameters []float64) [][]float64 {
	const step = 1e-7
	derivatives := make([][]float64, len(parameters))
	for a := range parameters {
		shifted := slices.Clone(parameters)
		shifted[a] += step
		derivatives[a] = make([]float64, len(sd))
		l.ComputeEquivalentSD(derivatives[a], nil, shifted)
		for i, x := range sd {
			derivatives[a][i] = math.Log(derivatives[a][i]/x) / step
		}
	}
	return derivatives
}

// AddLogLikelihood fills every field of out but CrossWeight, which the estimator does not use.
func (l frozenLikelihood) AddLogLikelihood(out observation.Terms, predicted, parameters []float64, _ *observation.Workspace) {
	sd := make([]float64, len(l.y))
	l.ComputeEquivalentSD(sd, nil, parameters)
	var derivatives [][]float64
	if out.ParameterScore != nil || out.ParameterWeight != nil {
		derivatives = l.computeLogSDDerivatives(sd, parameters)
	}
	for _, column := range slices.Concat([][]float64{out.Score, out.Weight}, out.ParameterScore, out.ParameterWeight) {
		clear(column)
	}
	for i, y := range l.y {
		if math.IsNaN(y) {
			continue
		}
		z := (y - predicted[i]) / sd[i]
		if out.LogLikelihood[i] -= z*z/2 + math.Log(sd[i]) + num.LogSqrtTwoPi; out.Score != nil {
			out.Score[i] = z / sd[i]
		}
		if out.Weight != nil {
			out.Weight[i] = 1 / (sd[i] * sd[i])
		}
		for a, column := range out.ParameterScore {
			column[i] = (z*z - 1) * derivatives[a][i]
		}
		for a, column := range out.ParameterWeight {
			column[i] = 2 * derivatives[a/len(parameters)][i] * derivatives[a%len(parameters)][i]
		}
	}
}
