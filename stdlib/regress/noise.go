package regress

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/wellposed/wellposed/stdlib/internal/linalg"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/parallel"
)

// upweightSmallOutputs raises the weight of any output whose observations are too small, relative to the norms of all
// residuals and observations, for the optimizer to resolve the parameters that only it determines. It reports whether there
// is one. Such an output remains too small to affect the other parameters.
func (f *Fitted) upweightSmallOutputs(w *weightedResiduals, residualNorm, observationNorm float64) bool {
	if f.options.SD != nil || len(f.observed) == 1 {
		return false
	}
	minNorm := max(1e-4*residualNorm, 1e-10*observationNorm)
	var weights []float64
	for _, observations := range f.observed {
		weight := 1.0
		if norm := linalg.Norm(slices.DeleteFunc(slices.Clone(observations), math.IsNaN)); norm > 0 && norm < minNorm {
			weight = minNorm / norm
		}
		weights = append(weights, slices.Repeat([]float64{weight}, w.rowCount)...)
	}
	if slices.Max(weights) > 1 {
		w.weights = weights
	}
	return w.weights != nil
}

// bartlettLevel is the significance level at which the outputs are given separate noise estimates.
const bartlettLevel = 0.001

// estimateNoise sets Noise to the given sd, or to the pooled estimate unless Bartlett's test rejects equal variances.
// jacobian has a column for each free parameter, and inverseR is the inverse of its QR factor.
func (f *Fitted) estimateNoise(jacobian model.Block, inverseR *mat.Dense) {
	f.Noise = slices.Repeat([]float64{f.Sigma}, len(f.observed))
	for k, sd := range f.options.SD {
		if given := slices.DeleteFunc(slices.Clone(sd), math.IsNaN); len(given) > 0 && computeRange(given) == 0 {
			f.Noise[k] = given[0]
		} else {
			f.Noise[k] = math.NaN()
		}
	}
	if f.options.SD != nil || len(f.observed) == 1 {
		return
	}
	separateSD, sqrtLeverages, rowCount := slices.Clone(f.Noise), propagateSD(inverseR, jacobian), len(f.observed[0])
	var statistic, groupCount float64
	for k, observations := range f.observed {
		// An output's degrees of freedom are its observation count minus the sum of their leverages.
		var degreesOfFreedom float64
		for i, y := range observations {
			if root := sqrtLeverages[k*rowCount+i]; !math.IsNaN(y) {
				degreesOfFreedom += 1 - root*root
			}
		}
		if degreesOfFreedom > 1e-3 {
			separateSD[k] = linalg.Norm(f.Residuals[k*rowCount:(k+1)*rowCount]) / math.Sqrt(degreesOfFreedom)
			statistic, groupCount = statistic+2*degreesOfFreedom*math.Log(f.Sigma/separateSD[k]), groupCount+1
		}
	}
	if groupCount > 1 && statistic > (distuv.ChiSquared{K: groupCount - 1}).Quantile(1-bartlettLevel) {
		f.Noise, f.hasUnequalNoise = separateSD, true
	}
}

// computeSandwichRoot returns a square root of the sandwich estimator (J'J)^-1 J' diag(noise^2) J (J'J)^-1: the covariance
// of a fit whose weights are not the inverse noise. It overwrites jacobian, J.
func (f *Fitted) computeSandwichRoot(pool parallel.Pool, jacobian model.Block, inverseR *mat.Dense, weights []float64) (*mat.Dense, error) {
	rowCount := len(f.observed[0])
	for k, noise := range f.Noise {
		if weights != nil {
			noise *= weights[k*rowCount]
		}
		for _, column := range jacobian {
			segment := column[k*rowCount : (k+1)*rowCount]
			vec.Affine(segment, segment, noise, 0)
		}
	}
	r, err := linalg.ComputeR(pool, jacobian)
	if err != nil {
		return nil, err
	}
	if r, err = linalg.Mul(pool, r, inverseR); err != nil {
		return nil, err
	}
	return linalg.Mul(pool, inverseR, r.T())
}
