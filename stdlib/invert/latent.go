package invert

import (
	"math"

	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/stream"
)

// latentSampler holds every unit's z and updates it by Metropolis-Hastings, one batch at a time. It is not safe for
// concurrent use.
//
// Each unit has a Gaussian surrogate of its likelihood. Times the distribution of X, that approximates the unit's
// posterior at any parameters. The approximation only generates proposals: acceptance uses the true model.
type latentSampler struct {
	*worker
	batches []*latentBatch
	random  *vec.Generator
	// anchor is where the surrogates were fitted. The shifts adapt them to the current and the proposed parameters.
	anchor                      *parameters
	currentShift, proposedShift surrogateShift
	// logDensity is the joint log density of the whitened z and the observations, given the current parameters.
	logDensity, proposedLogDensity float64
	// proposalCount and acceptCount count the independence proposals from the approximate posteriors.
	proposalCount, acceptCount float64
	isReversed                 bool // the direction of the last sweep
}

// latentBatch is the sampler's state for one batch.
type latentBatch struct {
	*batch
	current, proposed latentState
	// whitened is z standardized by its approximate posterior.
	whitened batchedMatrix
	// The surrogate log-likelihood is score' x - x' information x / 2, where x is u minus the anchor's mean.
	score, information batchedMatrix
	// modeSum is the sum of x at two of the unit's modes, and isMultimodal is true if any unit has two.
	modeSum      batchedMatrix
	isMultimodal bool
}

type latentState struct {
	z             batchedMatrix
	logLikelihood []float64
}

func (est *estimator) newLatentSampler(batches []*batch, theta *parameters, l laplaceApproximation, seed stream.Seed) (*latentSampler, error) {
	h := &latentSampler{worker: est.newWorker(), random: seed.Generator(), anchor: est.newParameters(), currentShift: est.newSurrogateShift(l.logSDTraces), proposedShift: est.newSurrogateShift(l.logSDTraces)}
	for _, b := range batches {
		// One contiguous allocation, which streams well when the data exceed the cache.
		storage := &arena{width: b.laneCount(), columns: model.NewBlock(3*est.r+2+est.p*(est.p+5)/2, b.laneCount())}
		h.batches = append(h.batches, &latentBatch{
			batch: b, current: latentState{storage.allocZeros(est.r, 1), storage.allocColumn()}, proposed: latentState{storage.allocZeros(est.r, 1), storage.allocColumn()},
			whitened: storage.allocZeros(est.r, 1), score: storage.allocMatrix(est.p, 1), information: storage.allocSymmetric(est.p), modeSum: storage.allocMatrix(est.p, 1),
		})
	}
	return h, h.refitSurrogates(theta, true)
}

// refitSurrogates fits each unit's surrogate at its mode given theta. If restart is true, z is moved to that mode.
func (h *latentSampler) refitSurrogates(theta *parameters, restart bool) error {
	copy(h.anchor.values, theta.values)
	for _, p := range h.batches {
		h.reset(p.laneCount())
		components, err := h.findComponents(p.batch, theta, &integrationRule{searchesModes: !h.est.isLinearGaussian()}, nil)
		if err != nil {
			return err
		}
		primary, other := components[0], h.clone(components[0].z)
		for _, b := range components[1:] {
			used := h.allocColumn()
			vec.Less(used, []float64{math.Inf(-1)}, b.logScale)
			other.selectLanes(used, b.z)
		}
		other.addScaled(1, primary.z)
		p.modeSum.copyFrom(h.multiply(theta.factor, other))
		p.isMultimodal = len(components) > 1
		p.information.copyFrom(primary.information)
		p.score.copyFrom(h.multiplyAdd(primary.score, primary.information, h.multiply(theta.factor, primary.z)))
		if restart {
			if !vec.Finite(primary.logLikelihood) {
				return errNoStart
			}
			p.current.z.copyFrom(primary.z)
			copy(p.current.logLikelihood, primary.logLikelihood)
		}
	}
	return nil
}

// surrogateShift adapts the surrogates from the anchor to other parameters. Estimated noise rescales all by one ratio.
type surrogateShift struct {
	scaled *parameters
	offset batchedMatrix
	ratio  float64
	// varianceFractions has the fraction of the noise's variance that each noise parameter scales, on average.
	varianceFractions []float64
}

func (est *estimator) newSurrogateShift(logSDTraces []float64) surrogateShift {
	fractions := make([]float64, est.noiseCount)
	for a, parameter := range est.noiseLayout.parameters {
		if parameter.IsScale {
			fractions[a] = max(0, logSDTraces[a]/vec.Sum(est.observationCounts))
		}
	}
	return surrogateShift{scaled: est.newParameters(), offset: (&arena{width: 1}).allocMatrix(est.p, 1), varianceFractions: fractions}
}

func (a *surrogateShift) set(anchor, theta *parameters) {
	variance := max(0, 1-vec.Sum(a.varianceFractions))
	for k, x := range theta.noise {
		variance += a.varianceFractions[k] * math.Exp(2*(x-anchor.noise[k]))
	}
	a.ratio = 1 / math.Sqrt(variance)
	vec.Affine(a.scaled.values, theta.values, a.ratio, 0)
	for i, cell := range a.offset.cells {
		cell[0] = anchor.values[i] - theta.values[i]
	}
}

// approximatePosterior returns the Cholesky factor of the precision, and the mean, of each z under its surrogate.
func (h *latentSampler) approximatePosterior(p *latentBatch, a *surrogateShift) (root, center batchedMatrix) {
	root = h.factorPrecision(a.scaled, p.information)
	center = h.multiply(a.scaled.factor.transpose(), h.multiplyAdd(p.score, p.information, a.offset))
	h.solveLower(root, center)
	h.solveLowerTransposed(root, center)
	if h.est.noiseCount > 0 {
		center.multiplyScalar(a.ratio)
	}
	return root, center
}

func (h *latentSampler) sampleNormals() batchedMatrix {
	g := h.allocMatrix(h.est.r, 1)
	for _, cell := range g.cells {
		h.random.Normal(cell)
	}
	return g
}

// updateLatent proposes each z from its approximate posterior. If stepSize is positive it also proposes from the
// distribution of X, which reaches other modes, and takes a random-walk step of stepSize posterior sds, which escapes
// heavy tails. Unless next is nil it also does the work of proposeParameters(next), while each batch is cached.
func (h *latentSampler) updateLatent(theta *parameters, stepSize float64, next *parameters) error {
	h.currentShift.set(h.anchor, theta)
	if h.logDensity, h.proposedLogDensity = 0, 0; next != nil {
		h.proposedShift.set(h.anchor, next)
	}
	for p, upcoming := range h.iterateBatches() {
		h.reset(p.laneCount())
		upcoming.prefetchSurrogate()
		root, center := h.approximatePosterior(p, &h.currentShift)
		upcoming.prefetchState(false)
		if p.isMultimodal {
			if err := h.proposeReflection(p, theta); err != nil {
				return err
			}
		}
		if stepSize > 0 {
			if err := h.proposePriorAndRandomWalk(p, theta, root, stepSize); err != nil {
				return err
			}
		}
		whitened, proposal := h.whiten(root, p.current.z, center), h.sampleNormals()
		upcoming.prefetchObservations()
		z := h.unwhiten(root, proposal, center)
		logCorrection := h.computeHalfNormDifference(z, p.current.z)
		vec.Sub(logCorrection, logCorrection, h.computeHalfNormDifference(proposal, whitened))
		accepted, err := h.acceptLanes(p, theta, z, logCorrection)
		if err != nil {
			return err
		}
		whitened.selectLanes(accepted, proposal)
		p.whitened.copyFrom(whitened)
		h.proposalCount, h.acceptCount = h.proposalCount+float64(len(accepted)), h.acceptCount+vec.Sum(accepted)
		if h.logDensity += h.computeLogDensity(p.current, root); next != nil && num.IsFinite(h.proposedLogDensity) {
			upcoming.prefetchState(true)
			if err := h.transportBatch(p, next, prefetcher{}); err != nil {
				return err
			}
		}
	}
	return nil
}

// proposeReflection proposes the reflection of each X through the midpoint of its two modes.
func (h *latentSampler) proposeReflection(p *latentBatch, theta *parameters) error {
	z := h.allocMatrix(h.est.r, 1)
	for a, i := range h.est.Random {
		vec.Affine(z.cells[a], p.modeSum.cells[i], 1, 2*h.currentShift.offset.cells[i][0])
	}
	h.solveLower(h.selectRandomRows(theta), z)
	z.addScaled(-1, p.current.z)
	_, err := h.acceptLanes(p, theta, z, h.computeHalfNormDifference(z, p.current.z))
	return err
}

func (h *latentSampler) proposePriorAndRandomWalk(p *latentBatch, theta *parameters, root batchedMatrix, stepSize float64) error {
	if _, err := h.acceptLanes(p, theta, h.sampleNormals(), h.allocZeros(1, 1).cells[0]); err != nil {
		return err
	}
	step := h.sampleNormals()
	step.multiplyScalar(stepSize)
	z := h.unwhiten(root, step, p.current.z)
	_, err := h.acceptLanes(p, theta, z, h.computeHalfNormDifference(z, p.current.z))
	return err
}

// computeHalfNormDifference returns (|a|^2 - |b|^2) / 2.
func (h *latentSampler) computeHalfNormDifference(a, b batchedMatrix) []float64 {
	difference := h.dot(a, a)
	vec.Sub(difference, difference, h.dot(b, b))
	vec.Affine(difference, difference, 0.5, 0)
	return difference
}

// acceptLanes applies the Metropolis test to each lane, moving it to z if its log-likelihood increases by more than
// logCorrection plus the log of a uniform draw. It returns 1 for the lanes that moved, and overwrites logCorrection.
func (h *latentSampler) acceptLanes(p *latentBatch, theta *parameters, z batchedMatrix, logCorrection []float64) ([]float64, error) {
	trial, err := h.evaluateConditional(p.batch, theta, z, valueOnly)
	if err != nil {
		return nil, err
	}
	accepted := h.allocColumn()
	h.random.Uniform(accepted)
	vec.Log(accepted, accepted)
	vec.Add(logCorrection, logCorrection, accepted)
	vec.Add(logCorrection, logCorrection, p.current.logLikelihood)
	if vec.Less(accepted, logCorrection, trial.logLikelihood); !vec.Finite(accepted) {
		for lane, x := range accepted {
			if math.IsNaN(x) {
				accepted[lane] = 0
			}
		}
	}
	p.current.z.selectLanes(accepted, z)
	vec.Select(p.current.logLikelihood, accepted, trial.logLikelihood, p.current.logLikelihood)
	return accepted, nil
}

func (h *latentSampler) computeLogDensity(state latentState, root batchedMatrix) float64 {
	sum := vec.Sum(state.logLikelihood) - vec.Sum(h.logDet(root))
	for _, cell := range state.z.cells {
		sum -= vec.Dot(cell, cell) / 2
	}
	return sum
}

// proposeParameters computes the proposed state at theta, with every whitened z fixed: a non-centered move.
func (h *latentSampler) proposeParameters(theta *parameters) error {
	h.proposedShift.set(h.anchor, theta)
	h.proposedLogDensity = 0
	for p, upcoming := range h.iterateBatches() {
		if err := h.transportBatch(p, theta, upcoming); err != nil || !num.IsFinite(h.proposedLogDensity) {
			return err
		}
	}
	return nil
}

func (h *latentSampler) transportBatch(p *latentBatch, theta *parameters, upcoming prefetcher) error {
	h.reset(p.laneCount())
	upcoming.prefetchSurrogate()
	root, center := h.approximatePosterior(p, &h.proposedShift)
	upcoming.prefetchState(true)
	p.proposed.z.copyFrom(h.unwhiten(root, p.whitened, center))
	upcoming.prefetchObservations()
	trial, err := h.evaluateConditional(p.batch, theta, p.proposed.z, valueOnly)
	if err == nil {
		copy(p.proposed.logLikelihood, trial.logLikelihood)
		h.proposedLogDensity += h.computeLogDensity(p.proposed, root)
	}
	return err
}

// logDensityRatio is the log ratio of the proposed density to the current one. For a linear model it is the ratio of
// marginal likelihoods, whether signal or noise dominates.
func (h *latentSampler) logDensityRatio() float64 {
	if !num.IsFinite(h.proposedLogDensity) {
		return math.Inf(-1)
	}
	return h.proposedLogDensity - h.logDensity
}

// acceptProposal makes the proposed state current.
func (h *latentSampler) acceptProposal() {
	h.logDensity = h.proposedLogDensity
	for _, p := range h.batches {
		p.current, p.proposed = p.proposed, p.current
	}
}

// computeScatter returns the mean and the scatter matrix of the estimated elements of z, and the number of lanes.
func (h *latentSampler) computeScatter(scratch *arena) (mean, squares batchedMatrix, n float64) {
	varied := h.est.estimatedZ
	mean, squares = scratch.allocZeros(len(varied), 1), scratch.allocZeros(len(varied), len(varied))
	for p, upcoming := range h.iterateBatches() {
		upcoming.prefetchZ()
		n += float64(p.laneCount())
		for m, a := range varied {
			mean.cells[m][0] += vec.Sum(p.current.z.cells[a])
			for l, b := range varied[:m+1] {
				squares.at(m, l)[0] += vec.Dot(p.current.z.cells[a], p.current.z.cells[b])
			}
		}
	}
	for m, cell := range mean.cells {
		cell[0] /= n
		for l := range m + 1 {
			squares.at(m, l)[0] -= n * cell[0] * mean.cells[l][0]
			squares.at(l, m)[0] = squares.at(m, l)[0]
		}
	}
	return mean, squares, n
}

// restandardize transforms each z so that its X is unchanged when the parameters from are replaced by to.
func (h *latentSampler) restandardize(scratch *arena, from, to *parameters) {
	est := h.est
	factor, transform, shift := est.extractFactorBlock(scratch, to), est.extractFactorBlock(scratch, from), scratch.allocMatrix(len(est.estimatedZ), 1)
	for m, a := range est.estimatedZ {
		shift.cells[m][0] = from.values[est.Random[a]] - to.values[est.Random[a]]
	}
	scratch.solveLower(factor, transform)
	scratch.solveLower(factor, shift)
	for p, upcoming := range h.iterateBatches() {
		upcoming.prefetchZ()
		for m := len(est.estimatedZ) - 1; m >= 0; m-- {
			z := p.current.z.cells[est.estimatedZ[m]]
			vec.MulAdd(z, z, transform.at(m, m), shift.cells[m])
			for l, b := range est.estimatedZ[:m] {
				if weight := transform.at(m, l)[0]; weight != 0 {
					vec.Axpy(z, weight, p.current.z.cells[b])
				}
			}
		}
	}
}

// shiftMeans adds the Cholesky factor times offset to the estimated means.
func (est *estimator) shiftMeans(theta *parameters, offset batchedMatrix) {
	for _, a := range est.estimatedZ {
		for m, b := range est.estimatedZ {
			theta.values[est.Random[a]] += theta.factorRow(est.Random[a])[b] * offset.cells[m][0]
		}
	}
}
