package calibrate

import (
	"context"
	"math"
	"slices"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/observation"
)

// needsGeneralLikelihood reports whether the likelihood is more than a weighted sum of squares with one unknown scale for
// each output, the form that least squares and a discrepancy need.
func needsGeneralLikelihood(models observation.Set) bool {
	_, isSerial := models.Correlation.(*observation.Serial)
	return isSerial || slices.ContainsFunc(models.Outputs, func(m observation.Model) bool {
		parameters := m.Parameters()
		isPlainScale := len(parameters) == 1 && m.Traits() == observation.Traits{} && parameters[0].Lo == 0 && math.IsInf(parameters[0].Hi, 1)
		return m.Traits().IsNonGaussian || len(parameters) > 0 && !isPlainScale
	})
}

// bindSerialCorrelation gives each output with correlated noise the predecessor of each of its observations.
func (c *calibrator) bindSerialCorrelation(serial *observation.Serial) {
	for _, o := range c.outputs {
		o.previous, o.gaps = slices.Repeat([]int{-1}, len(o.y)), make([]float64, len(o.y))
	}
	for _, unit := range c.problem.Units {
		previous, gaps := serial.FindPredecessors(unit.Observations)
		for i, index := range unit.Observations {
			o := c.outputs[index.Output]
			position, _ := slices.BinarySearch(o.rows, index.Row)
			if o.gaps[position] = gaps[i]; previous[i] >= 0 {
				o.previous[position], _ = slices.BinarySearch(o.rows, unit.Observations[previous[i]].Row)
			}
		}
	}
	for _, o := range c.outputs {
		if slices.Max(append([]int{-1}, o.previous...)) < 0 {
			o.previous, o.gaps = nil, nil
		}
	}
}

// likelihoodEvaluator is one goroutine's scratch space for the log-likelihood under any noise model. Its argument is a
// point: the simulator's parameters, followed by those of the noise on their unconstrained scale.
type likelihoodEvaluator struct {
	*residualEvaluator
	// Each column has an element for every observation of every output.
	logLikelihoods, scores, scratch []float64
	// innovations holds the normal scores of the observations, decorrelated, after computeInnovations.
	innovations, normalScores, rho, rhoDerivatives []float64
	parameterScores                                model.Block
}

func (c *calibrator) newLikelihoodEvaluator() *likelihoodEvaluator {
	columns := model.NewBlock(7+len(c.noiseParameters), c.observationCount)
	return &likelihoodEvaluator{c.newResidualEvaluator(), columns[0], columns[1], columns[2], columns[3], columns[4], columns[5], columns[6], columns[7:]}
}

// addLogLikelihood returns the log-likelihood at point, and adds its gradient to gradient unless that is nil. The result
// is NaN where the simulator fails, and -Inf where its prediction gives the observations no density.
func (e *likelihoodEvaluator) addLogLikelihood(ctx context.Context, point, gradient []float64) (sum float64, err error) {
	p := len(e.names)
	if e.problem.Noise.Law != nil { // a known covariance, so a sum of squares
		columns, err := e.computeWhitened(ctx, point[:p], gradient != nil)
		for j, column := range columns[1:] {
			gradient[j] -= vec.Dot(columns[0], column)
		}
		return e.logNormalizer - vec.Dot(columns[0], columns[0])/2, err
	}
	columns, err := e.computeResiduals(ctx, point[:p], gradient != nil)
	if err != nil || !vec.Finite(columns[0]) {
		return math.NaN(), err
	}
	clear(e.logLikelihoods)
	parts, offset := e.problem.ObservationModels.SplitParameters(point[p:]), p
	for k, o := range e.outputs {
		terms := observation.Terms{LogLikelihood: o.segment(e.logLikelihoods)}
		if gradient != nil {
			terms.Score, terms.ParameterScore = o.segment(e.scores), e.parameterScores[:len(parts[k])].Slice(o.offset, o.offset+len(o.y))
		}
		predicted := e.gatherPredictions(o, o.segment(e.scratch))
		o.likelihood.AddLogLikelihood(terms, predicted, parts[k], &e.workspace)
		sum += vec.Sum(terms.LogLikelihood)
		for a, column := range terms.ParameterScore {
			gradient[offset+a] += vec.Sum(column)
		}
		if o.previous != nil {
			sum += e.addSerialTerms(o, terms, predicted, parts, gradient, offset)
		}
		for j, column := range columns[1:] {
			gradient[j] -= vec.Dot(terms.Score, o.segment(column))
		}
		offset += len(parts[k])
	}
	if !num.IsFinite(sum) {
		sum = math.Inf(-1)
	}
	return sum, nil
}

// computeInnovations sets the output's segments of normalScores and innovations, and of rho if its noise is correlated.
func (e *likelihoodEvaluator) computeInnovations(o *output, predicted []float64, parts [][]float64) {
	z, innovations, rho := o.segment(e.normalScores), o.segment(e.innovations), o.segment(e.rho)
	o.likelihood.ComputeNormalScores(z, predicted, parts[o.index], &e.workspace)
	if copy(innovations, z); o.previous == nil {
		return
	}
	e.problem.ObservationModels.Correlation.(*observation.Serial).ComputeCoefficients(rho, o.segment(e.rhoDerivatives), o.index, o.gaps, parts[len(e.outputs)])
	for i, j := range o.previous {
		if j >= 0 {
			innovations[i] = (z[i] - rho[i]*z[j]) / math.Sqrt(1-rho[i]*rho[i])
		}
	}
}

// addSerialTerms returns the log density of the output's Gaussian copula, the sum of (z^2 - innovation^2 - ln(1 - rho^2))/2.
// Unless gradient is nil, it adds the derivatives to terms.Score and to gradient, in which the output's noise parameters
// begin at offset.
func (e *likelihoodEvaluator) addSerialTerms(o *output, terms observation.Terms, predicted []float64, parts [][]float64, gradient []float64, offset int) (sum float64) {
	e.computeInnovations(o, predicted, parts)
	z, innovations, rho, rhoDerivatives := o.segment(e.normalScores), o.segment(e.innovations), o.segment(e.rho), o.segment(e.rhoDerivatives)
	byZ, byLength := terms.LogLikelihood, 0.0 // that column has been summed
	clear(byZ)
	for i, j := range o.previous {
		if j < 0 {
			continue
		}
		variance := 1 - rho[i]*rho[i]
		weighted := innovations[i] / math.Sqrt(variance)
		sum += (z[i]*z[i] - innovations[i]*innovations[i] - math.Log(variance)) / 2
		byZ[i], byZ[j] = byZ[i]+z[i]-weighted, byZ[j]+rho[i]*weighted
		byLength += (weighted*z[j] + rho[i]*(1-innovations[i]*innovations[i])/variance) * rhoDerivatives[i]
	}
	if gradient == nil {
		return sum
	}
	if index := e.problem.ObservationModels.Correlation.(*observation.Serial).ParameterIndex(o.index); index >= 0 {
		gradient[len(gradient)-len(parts[len(e.outputs)])+index] += byLength
	}
	sd := rho
	o.likelihood.ComputeEquivalentSD(sd, predicted, parts[o.index])
	vec.Div(sd, byZ, sd)
	vec.Sub(terms.Score, terms.Score, sd)
	o.likelihood.(observation.Gaussian).ComputeLogSDDerivatives(nil, terms.ParameterScore, predicted, parts[o.index], &e.workspace)
	vec.Mul(byZ, byZ, z)
	for a, column := range terms.ParameterScore {
		gradient[offset+a] -= vec.Dot(byZ, column)
	}
	return sum
}

// computeNoiseSD returns the sd of the normal distribution that has the same central 95% as the noise of o, without its
// censoring, at each of rows. For Gaussian noise it is the sd; unlike that, it exists for heavy tails.
func (o *output) computeNoiseSD(rows []int, predicted, parameters []float64) []float64 {
	likelihood, bounds := observation.Censor(o.noise, nil, nil).Bind(observation.Data{Rows: rows}), model.NewBlock(2, len(rows))
	likelihood.Sample(bounds[0], predicted, []float64{-dist.Z95}, parameters)
	likelihood.Sample(bounds[1], predicted, []float64{dist.Z95}, parameters)
	vec.SubMul(bounds[0], bounds[1], bounds[0], []float64{0.5 / dist.Z95})
	return bounds[0]
}
