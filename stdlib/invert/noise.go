package invert

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/observation"
	"github.com/wellposed/wellposed/stdlib/problem"
)

// noiseLayout caches the properties of the observation models on which the estimator branches.
type noiseLayout struct {
	observation.Traits
	parameters []observation.Parameter
	// offsets has the index in parameters at which each output's begin, and then the one at which the correlation's do.
	offsets []int
	// serial is the correlation if that is between rows, and otherwise nil.
	serial *observation.Serial
}

func newNoiseLayout(p *problem.Problem) noiseLayout {
	models := p.ObservationModels
	layout := noiseLayout{Traits: models.Traits(), parameters: models.Parameters(), offsets: []int{0}}
	layout.serial, _ = models.Correlation.(*observation.Serial)
	for k, output := range models.Outputs {
		layout.offsets = append(layout.offsets, layout.offsets[k]+len(output.Parameters()))
	}
	return layout
}

// selectOutput returns the part of the noise parameters that belongs to output k.
func (l noiseLayout) selectOutput(noise []float64, k int) []float64 {
	return noise[l.offsets[k]:l.offsets[k+1]]
}

// selectCorrelation returns the part of the noise parameters that belongs to the correlation.
func (l noiseLayout) selectCorrelation(noise []float64) []float64 {
	return noise[l.offsets[len(l.offsets)-1]:]
}

// affectsOutput reports whether the likelihood of output k may depend on noise parameter a.
func (l noiseLayout) affectsOutput(a, k int) bool {
	return l.offsets[k] <= a && a < l.offsets[k+1] || a >= l.offsets[len(l.offsets)-1]
}

// findOutput returns the output to which noise parameter a belongs, or the number of outputs if it is the correlation's.
func (l noiseLayout) findOutput(a int) int {
	k, _ := slices.BinarySearch(l.offsets, a+1)
	return k - 1
}

// stepNoise applies a scoring step to the noise parameters, raised to the power length. For the log of an sd that is the
// step in the variance, which is exact for a regression; it is bounded, so that any parameter stays finite.
func stepNoise(theta *parameters, step []float64, length float64) {
	for a := range theta.noise {
		theta.noise[a] += math.Log(boundVarianceFactor(1+2*step[a])) * length / 2
	}
}

// boundVarianceFactor limits the factor by which one step may change a variance.
func boundVarianceFactor(factor float64) float64 { return min(max(factor, 1e-2), 1e8) }

// hasPredictionDependentNoise reports whether the likelihood's noise varies with the prediction, and is not frozen.
func (est *estimator) hasPredictionDependentNoise() bool {
	return est.noiseLayout.DependsOnPrediction && est.frozenPredictions == nil
}

// isLinearGaussian reports whether each unit's likelihood is Gaussian in u.
func (est *estimator) isLinearGaussian() bool {
	return est.g.Traits().Linear && (est.frozenPredictions != nil || !est.noiseLayout.IsNonGaussian && !est.noiseLayout.DependsOnPrediction)
}

// computeTotalSD returns the equivalent sd of an observation, with the model's own error, at the estimated parameters noise.
func (est *estimator) computeTotalSD(o observation.Index, predicted float64, noise []float64) float64 {
	sd := est.ObservationModels.Outputs[o.Output].EquivalentSD(o.Row, predicted, est.noiseLayout.selectOutput(noise, o.Output))
	return math.Hypot(sd, est.ModelErrorSD(o))
}

// computeRMSNoise returns each output's root mean square measurement sd at the predictions fitted.
func (est *estimator) computeRMSNoise(fitted *mat.Dense, noise []float64) []float64 {
	rms := make([]float64, est.q)
	for _, unit := range est.Units {
		for _, o := range unit.Observations {
			sd := est.ObservationModels.Outputs[o.Output].EquivalentSD(o.Row, fitted.At(o.Row, o.Output), est.noiseLayout.selectOutput(noise, o.Output))
			rms[o.Output] += sd * sd
		}
	}
	vec.Div(rms, rms, est.observationCounts)
	vec.Sqrt(rms, rms)
	for k, output := range est.ObservationModels.Outputs {
		if output.Traits() == (observation.Traits{}) { // exact, and defined even without observations
			rms[k] = output.EquivalentSD(0, 0, est.noiseLayout.selectOutput(noise, k))
		}
	}
	return rms
}
