package calibrate

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/wellposed/wellposed/stdlib/internal/gp"
	"github.com/wellposed/wellposed/stdlib/internal/linalg"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/observation"
	"github.com/wellposed/wellposed/stdlib/parallel"
	"github.com/wellposed/wellposed/stdlib/problem"
)

// output holds the observations of one output of the simulator, and their covariance around it: scale^2 diag(sd^2), or
// scale^2 L L' with a discrepancy. A column of residuals holds the observations of all outputs, one output after another.
type output struct {
	index  int // among the simulator's outputs
	name   string
	offset int // of its observations in a column of residuals
	// rows lists the rows of the table that have an observation. distinctIndices holds their indices among the distinct
	// rows of covariates, and is nil if those are 0, 1, 2, ...
	rows, distinctIndices []int
	x                     model.Block
	y                     []float64

	noise      observation.Model
	likelihood observation.Likelihood
	// previous and gaps have the predecessor of each observation and the distance from it, if the noise is serially correlated.
	previous []int
	gaps     []float64
	// sd is the noise's standard deviation where the prediction equals the observation, and weights is 1/sd. Both are 1
	// if the scale is estimated. They are not used if isSDVariable: the sd then follows the simulator's prediction.
	sd, weights  []float64
	isSDVariable bool
	// scale is 1 if the noise is known and there is no discrepancy. With a discrepancy, it is its amplitude.
	scale            float64
	isScaleEstimated bool

	// discrepancy holds L, the Cholesky factor of K + lambda diag(sd^2) / mean(sd^2). It is nil until one is fitted.
	discrepancy *gp.Covariance
	lambda      float64
	// components is a sample of the hyperparameters, over which the likelihood is averaged. It is nil if they are fixed.
	components []discrepancyComponent
	// level is the constant mean of the process under L2, and levelVariance its variance over the amplitude's square.
	level, levelVariance float64
}

// segment returns the output's part of a column of residuals.
func (o *output) segment(column []float64) []float64 { return column[o.offset : o.offset+len(o.y)] }

// gather returns the values at the output's observations, given those at the distinct rows. It may use buffer.
func (o *output) gather(buffer, values []float64) []float64 {
	if o.distinctIndices == nil {
		return values
	}
	for i, index := range o.distinctIndices {
		buffer[i] = values[index]
	}
	return buffer
}

// bindNoise binds the observation model of p, which includes an emulator's error, and resets the covariance.
// An estimated noise absorbs that error instead.
func (o *output) bindNoise(p *problem.Problem, isGeneral bool) error {
	o.likelihood = p.BindObservations(o.index, o.rows)
	o.sd, o.weights = slices.Repeat([]float64{1}, len(o.y)), make([]float64, len(o.y))
	if isGeneral {
		o.setWorkingWeights(o.y, nil)
	} else if !o.isScaleEstimated {
		o.likelihood.ComputeEquivalentSD(o.sd, o.y, nil)
	}
	if i := slices.Index(o.sd, 0); i >= 0 && !o.isSDVariable {
		return p.NewZeroSDError(o.getIndex(i))
	}
	vec.Div(o.weights, []float64{1}, o.sd)
	o.resetCovariance()
	return nil
}

// setWorkingWeights sets sd and weights from the equivalent sd at the predictions. An sd of 0 is replaced by the mean.
func (o *output) setWorkingWeights(predicted, parameters []float64) {
	o.likelihood.ComputeEquivalentSD(o.sd, predicted, parameters)
	vec.Select(o.sd, o.sd, o.sd, []float64{cmp.Or(vec.Sum(o.sd)/float64(len(o.sd)), 1)})
	vec.Div(o.weights, []float64{1}, o.sd)
}

// getIndex identifies observation i of the output in the problem.
func (o *output) getIndex(i int) problem.Observation {
	return problem.Observation{Row: o.rows[i], Output: o.index}
}

// hasEstimatedScale reports whether any parameter that scales the noise is estimated.
func (o *output) hasEstimatedScale() bool {
	return slices.ContainsFunc(o.noise.Parameters(), func(p observation.Parameter) bool { return p.IsScale })
}

// whiten multiplies v by the inverse Cholesky factor of the covariance, without the scale.
func (o *output) whiten(v []float64) {
	if o.discrepancy == nil {
		vec.Mul(v, v, o.weights)
		return
	}
	linalg.ForwardSubstituteInPlace(o.discrepancy.Factor, v)
}

// standardizeObservations sets dst to the observations in the units of the standardized residuals.
func (o *output) standardizeObservations(dst []float64) {
	vec.Affine(dst, o.y, 1/o.scale, 0)
	if o.whiten(dst); o.isSDVariable {
		vec.Select(dst, o.sd, dst, []float64{0}) // an observation of 0 has an sd of 0
	}
}

// resetCovariance discards what was estimated from residuals: the discrepancy, and an unknown scale.
func (o *output) resetCovariance() {
	if o.discrepancy, o.components, o.scale = nil, nil, 1; o.isScaleEstimated {
		o.scale = cmp.Or(slices.Max(o.y)-slices.Min(o.y), math.Abs(o.y[0]), 1) / 10
	}
}

// setDiscrepancy gives the output a Gaussian process, and the scale that follows if its noise is known.
func (o *output) setDiscrepancy(pool parallel.Pool, kernel gp.Matern, lambda float64) (err error) {
	if o.discrepancy, err = kernel.FactorCovariance(pool, o.x, o.computeNuggets(lambda)); err != nil {
		return o.explainFactorizationError(err)
	}
	if o.lambda = lambda; !o.isScaleEstimated {
		o.scale = o.computeKnownAmplitude(lambda)
	}
	return nil
}

func (o *output) explainFactorizationError(err error) error {
	if errors.Is(err, linalg.ErrNotPositiveDefinite) {
		return fmt.Errorf("the discrepancy of %s needs a larger lambda or a shorter length: %w", o.name, err)
	}
	return err
}

// computeNuggets returns each observation's noise variance over the discrepancy's variance, given their mean, lambda.
func (o *output) computeNuggets(lambda float64) []float64 {
	nuggets, minNugget, meanVariance := make([]float64, len(o.sd)), gp.MinNugget(len(o.y)), o.computeMeanVariance()
	for i, sd := range o.sd {
		nuggets[i] = max(lambda*sd*sd/meanVariance, minNugget)
	}
	return nuggets
}

// computeKnownAmplitude returns the discrepancy's sd that lambda implies if the noise is known.
func (o *output) computeKnownAmplitude(lambda float64) float64 {
	return math.Sqrt(o.computeMeanVariance() / lambda)
}

// computeMeanVariance returns the mean of sd^2.
func (o *output) computeMeanVariance() float64 { return vec.Dot(o.sd, o.sd) / float64(len(o.sd)) }

// computeNoiseRatio returns the noise's sd over the scale.
func (o *output) computeNoiseRatio() float64 {
	if o.discrepancy != nil {
		return math.Sqrt(o.lambda)
	}
	return math.Sqrt(o.computeMeanVariance())
}

// estimateScale sets the scale from whitened residuals, to which parameterCount parameters were fitted. It reports whether
// they are only rounding error.
func (o *output) estimateScale(whitened []float64, parameterCount float64) (isExact bool) {
	scale := math.Sqrt(vec.Dot(whitened, whitened) / (float64(len(whitened)) - parameterCount))
	minScale := o.estimateRoundingError() / max(1, o.computeNoiseRatio())
	o.scale = max(scale, minScale)
	return scale <= minScale
}

// estimateRoundingError returns the magnitude of a residual that rounding alone can cause.
func (o *output) estimateRoundingError() float64 {
	return 100 * num.Epsilon * cmp.Or(vec.MaxAbs(o.y), 1)
}

// hasReplicates reports whether two observations have the same covariates.
func (o *output) hasReplicates() bool {
	distinctRows, _ := o.x.Distinct(len(o.y))
	return len(distinctRows) < len(o.y)
}

// computeNoiseVariance returns the variance of a new observation whose true value has the given mean square.
// scaleVariance is the mean of scale^2. Noise that is given by row has no such variance, and gives its mean over the rows.
func (o *output) computeNoiseVariance(scaleVariance, meanSquare float64) float64 {
	switch {
	case o.isScaleEstimated:
		return scaleVariance * o.computeNoiseRatio() * o.computeNoiseRatio()
	case o.noise.Traits().DependsOnRow:
		return o.computeMeanVariance()
	}
	sd := o.noise.EquivalentSD(0, math.Sqrt(meanSquare), nil)
	return sd * sd
}
