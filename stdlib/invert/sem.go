package invert

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/optimize"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/report"
	"github.com/wellposed/wellposed/stdlib/stream"
)

// runStochasticEM alternates a Markov update of every X with an M step. Stochastic EM averages its iterates; SAEM
// (annealed) decreases the step size as k^-0.7.
//
// The sampler cannot cross between basins, so it starts from the initial estimate of the highest maximum. It converges
// sublinearly to a variance of 0, so a maximum on the boundary is returned directly.
func (est *estimator) runStochasticEM(initials []initialEstimate, annealed bool, settings stream.Settings) (*fit, error) {
	// With few draws in all, a variance can fall to 0 by chance and stay there.
	const minLanes, burnIn, kept = 256, 200, 1000
	if !est.hasRegularStructure {
		return nil, errors.New(`stochastic EM has no M step for nested inputs, covariance blocks or an input that is held in part; use method="ml"`)
	}
	maximum, err := est.maximizeLikelihood(initials, settings.Seed.Split(2))
	if err != nil || slices.Contains(maximum.isAtBound, true) {
		return maximum, err
	}
	batches, err := est.getBatches((minLanes + len(est.Units) - 1) / len(est.Units))
	if err != nil {
		return nil, err
	}
	theta := est.floorInitialSDs(maximum.initial, minStartSD)
	h, err := est.newLatentSampler(batches, theta, maximum.laplace, settings.Seed.Split(0))
	if err != nil {
		return nil, err
	}
	meter := settings.NewMeter("stochastic EM", burnIn+kept)
	defer meter.Close()
	scratch, sum, random := &arena{}, make([]float64, est.parameterCount()), settings.Seed.Split(1).Rand()
	for step := range burnIn + kept {
		fraction := 1.0
		if annealed && step >= burnIn {
			fraction = math.Pow(float64(step-burnIn+1), -0.7)
		}
		if step%50 == 0 {
			err = h.refitSurrogates(theta, false)
		}
		if err == nil {
			err = h.updateLatent(theta, est.sampleStepSize(random.Float64()), nil)
		}
		if scratch.reset(1); err == nil {
			err = h.runMStep(scratch, theta, fraction)
		}
		if err != nil {
			return nil, err
		}
		if meter.Add(1); step >= burnIn {
			vec.Axpy(sum, 1.0/kept, est.toVector(theta))
		}
	}
	if !annealed {
		theta = est.fromVector(sum)
	}
	return est.compareWithMaximum(theta, maximum)
}

// sampleStepSize maps a uniform draw to a log-uniform random-walk step size for z.
func (est *estimator) sampleStepSize(uniform float64) float64 {
	return 3 * math.Pow(10, -uniform) / math.Sqrt(float64(max(est.r, 1)))
}

// runMStep moves theta by the given fraction of the M step.
func (h *latentSampler) runMStep(scratch *arena, theta *parameters, fraction float64) error {
	est, before := h.est, h.est.cloneParameters(theta)
	mean, moment, n := h.computeScatter(scratch)
	for m := range moment.rows {
		for l := range moment.cols {
			moment.at(m, l)[0] = fraction * (moment.at(m, l)[0]/n + (1-fraction)*mean.cells[m][0]*mean.cells[l][0])
		}
		moment.at(m, m)[0] += 1 - fraction
	}
	mean.multiplyScalar(fraction)
	est.shiftMeans(theta, mean)
	est.projectCovariance(scratch, theta, moment)
	h.restandardize(scratch, before, theta)
	if len(est.meanIndices) == len(est.estimatedZ) && est.noiseCount == 0 {
		return nil
	}
	return h.updateFixedEffectsAndNoise(theta, fraction)
}

// updateFixedEffectsAndNoise is the M step for the noise and, by one Gauss-Newton step on the complete-data likelihood,
// for the inputs without variability.
func (h *latentSampler) updateFixedEffectsAndNoise(theta *parameters, fraction float64) error {
	est := h.est
	fixedEffects := slices.DeleteFunc(slices.Clone(est.meanIndices), func(i int) bool { return est.SD[i] > 0 })
	score, noiseScore, noiseInformation := make([]float64, len(fixedEffects)), make([]float64, est.noiseCount), make([]float64, est.noiseCount*est.noiseCount)
	var information *mat.SymDense
	if len(fixedEffects) > 0 {
		information = mat.NewSymDense(len(fixedEffects), nil)
	}
	for _, p := range h.batches {
		h.reset(p.laneCount())
		m, err := h.evaluateConditional(p.batch, theta, p.current.z, withInformation)
		if err != nil {
			return err
		}
		for a, i := range fixedEffects {
			score[a] += vec.Sum(m.score.cells[i])
			for b, j := range fixedEffects[:a+1] {
				addToEntry(information, a, b, vec.Sum(m.information.at(i, j)))
			}
		}
		for k, cell := range m.noiseScore.cells {
			noiseScore[k] += vec.Sum(cell)
		}
		if est.noiseCount > 0 {
			h.addCompleteNoiseInformation(p.batch, theta.noise, noiseInformation)
		}
	}
	if information != nil {
		step, _ := optimize.ComputeGaussNewtonStep(information, score)
		for a, i := range fixedEffects {
			theta.values[i] += fraction * step[a]
		}
	}
	stepNoiseByEM(theta, noiseInformation, noiseScore, fraction)
	for _, p := range h.batches {
		h.reset(p.laneCount())
		m, err := h.evaluateConditional(p.batch, theta, p.current.z, valueOnly)
		if err != nil {
			return err
		}
		copy(p.current.logLikelihood, m.logLikelihood)
	}
	return nil
}

// stepNoiseByEM moves the noise parameters by a fraction of the scoring step on the complete-data likelihood, which is the
// M step for an sd.
func stepNoiseByEM(theta *parameters, information, score []float64, fraction float64) {
	if len(score) > 0 {
		step, _ := optimize.ComputeGaussNewtonStep(mat.NewSymDense(len(score), information), score)
		vec.Affine(step, step, fraction, 0)
		stepNoise(theta, step, 1)
	}
}

// compareWithMaximum checks the stochastic estimate theta against the maximum, whose standard errors it takes.
func (est *estimator) compareWithMaximum(theta *parameters, result *fit) (*fit, error) {
	const maxDeficit = 0.1
	trial, err := est.integrateLikelihood(theta, result.rule, nil)
	if deficit := result.loglik - trial.value; !(deficit < maxDeficit) && result.isConverged() {
		result.failure = fmt.Sprintf(`the log-likelihood is still %s below its maximum, which method="ml" finds`, report.FormatDigits(deficit, 2))
	}
	result.maximizer, result.theta, result.deficit, result.loglik = result.theta, theta, result.loglik-trial.value, trial.value
	return result, err
}
