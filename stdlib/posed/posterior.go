package posed

import (
	"math"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/linalg"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/linearize"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
)

// The posterior mean of a unit's score is an importance-weighted mean over the pool wherever that has enough effective
// points. For a narrower posterior it is a mean along a Markov chain. The chain starts at the input that generated the
// observations, which is an exact posterior draw, so it needs no warm-up. Halfway, it may jump to a point of the pool
// (conditional importance sampling), which crosses between narrow modes.

const (
	// A half of the pool needs effectivePointsFactor p^2 effective points for p inputs, up to maxEffectivePoints.
	// Quasi-random points need fewer in fewer dimensions. The relative bias is at most about their reciprocal.
	effectivePointsFactor, maxEffectivePoints = 2, 24
	// maxLogWeight bounds the magnitude of a log weight, so that the weight's square is a normal floating-point number.
	maxLogWeight = 300
	// A chain is cut into chainBlockCount blocks. Blocks on either side of the jump and at least fineBlockGap apart count
	// as independent, and those exactly coarseBlockGap apart give the coarse estimate.
	chainBlockCount, fineBlockGap, coarseBlockGap = 8, 3, 2
	// targetAcceptance is the optimal acceptance rate of a one-dimensional Metropolis step, and optimalStep its size in
	// posterior sds (Gelman, Roberts and Gilks, 1996).
	targetAcceptance, optimalStep = 0.44, 2.4
)

// estimateObserved returns the information in observations whose noise is given by newNoise.
func (e *fisherEstimator) estimateObserved(newNoise noiseFactory) (informationEstimate, error) {
	return e.sumOverStrata("Fisher information", func(w *worker, c stratum) (scoreMeans, error) {
		c.Linearization = &e.linearization.Tangents[c.unit] // a cached plan may have another checker's noise
		sample, noise := &e.samples[c.index], newNoise(c.Linearization)
		predicted := noise.transform(w.cloneBlock(sample.units.outputs))
		observed, logLikelihoods := noise.simulate(w.cloneBlock(sample.noiseScores), predicted), w.Zeros(e.plan.n)
		noise.bind(observed)(logLikelihoods, predicted)
		halves, narrow, jumps := e.averageOverPool(w, c, noise, observed, logLikelihoods)
		if len(narrow) == 0 {
			return scoreMeans{[][2]model.Block{halves}, [][2]model.Block{halves}}, e.ctx.Err()
		}
		blocks, err := e.runChains(w, c, noise, sample.units.z.Gather(narrow), observed.Gather(narrow), jumps)
		if err != nil {
			return scoreMeans{}, err
		}
		merge := func(poolMeans, chainMeans model.Block) model.Block {
			merged := w.cloneBlock(poolMeans)
			for j, column := range chainMeans {
				for i, unit := range narrow {
					merged[j][unit] = column[i]
				}
			}
			return merged
		}
		var means scoreMeans
		var firsts, seconds [chainBlockCount]model.Block
		for b, block := range blocks {
			firsts[b], seconds[b] = merge(halves[0], block), merge(halves[1], block)
			for earlier := range b {
				if pair := [2]model.Block{firsts[earlier], seconds[b]}; b-earlier >= fineBlockGap && earlier < chainBlockCount/2 && b >= chainBlockCount/2 {
					means.fine = append(means.fine, pair)
				} else if b-earlier == coarseBlockGap {
					means.coarse = append(means.coarse, pair)
				}
			}
		}
		return means, nil
	})
}

// poolJump is a draw from the pool, in proportion to one unit's importance weights.
type poolJump struct {
	index int
	// logLikelihood is that of the point drawn, and logTotal the log of the sum of the weights.
	logLikelihood, logTotal float64
}

// drawJump draws from weights, which are the pool's own times the likelihood over exp(reference).
func drawJump(weights, poolWeights []float64, reference, uniform float64) poolJump {
	total, index := vec.Sum(weights), 0
	if !(total > math.Exp(-maxLogWeight/2) && num.IsFinite(total)) {
		return poolJump{logTotal: math.Inf(-1)}
	}
	for remaining := uniform*total - weights[0]; remaining > 0 && index < len(weights)-1; remaining -= weights[index] {
		index++
	}
	return poolJump{index, reference + math.Log(weights[index]/poolWeights[index]), reference + math.Log(total)}
}

// applyJumps moves each chain to its pool point, with the probability that leaves its posterior invariant.
func applyJumps(z model.Block, logLikelihoods []float64, pool weightedPoints, jumps []poolJump, uniforms []float64) {
	weights := computeImportanceWeights(z, poolWideFraction)
	for i, jump := range jumps {
		if uniforms[i]*(1+weights[i]*math.Exp(logLikelihoods[i]-jump.logTotal)) < 1 {
			for j, column := range z {
				column[i] = pool.z[j][jump.index]
			}
			logLikelihoods[i] = jump.logLikelihood
		}
	}
}

// averageOverPool returns each unit's posterior mean score from each half of the pool, and the indices of the units for
// which a half has too few effective points, with a jump for each. references holds each unit's log-likelihood at its own input.
func (e *fisherEstimator) averageOverPool(w *worker, c stratum, noise unitNoise, observed model.Block, references []float64) (halves [2]model.Block, narrow []int, jumps []poolJump) {
	sample, uniforms := &e.samples[c.index], w.Column(e.plan.n)
	c.seed.Split(jumpStream).Generator().Uniform(uniforms)
	predicted, scores := noise.transform(w.cloneBlock(sample.pool.outputs)), computeScores(sample.pool.z, e.problem.Family, &w.Arena)
	halves = [2]model.Block{w.ZeroBlock(e.scoreCount, e.plan.n), w.ZeroBlock(e.scoreCount, e.plan.n)}
	weights, point, halfSize := w.Column(e.poolSize), make([]float64, len(observed)), e.poolSize/2
	pointBlock, minEffective := model.BroadcastPoint(point), float64(min(effectivePointsFactor*len(sample.pool.z)*len(sample.pool.z), maxEffectivePoints))
	for i := 0; i < e.plan.n && e.ctx.Err() == nil; i++ {
		if sample.units.weights[i] == 0 || !num.IsFinite(references[i]) {
			continue
		}
		observed.Point(point[:0], i)
		vec.Fill(weights, -references[i])
		noise.bind(pointBlock)(weights, predicted)
		replaceNaN(weights)
		vec.Max(weights, weights, []float64{-maxLogWeight})
		vec.Exp(weights, weights)
		vec.Mul(weights, weights, sample.pool.weights)
		for h, means := range halves {
			part := weights[h*halfSize:][:halfSize]
			total := vec.Sum(part)
			if !(total > math.Exp(-maxLogWeight/2) && total*total > minEffective*vec.Dot(part, part)) {
				narrow, jumps = append(narrow, i), append(jumps, drawJump(weights, sample.pool.weights, references[i], uniforms[i]))
				break
			}
			for j, score := range scores {
				means[j][i] = vec.Dot(part, score[h*halfSize:][:halfSize]) / total
			}
		}
	}
	return halves, narrow, jumps
}

// replaceNaN gives a likelihood of 0 to each point at which it is undefined.
func replaceNaN(logLikelihoods []float64) {
	if !math.IsNaN(vec.Sum(logLikelihoods)) {
		return
	}
	for i, value := range logLikelihoods {
		if math.IsNaN(value) {
			logLikelihoods[i] = math.Inf(-1)
		}
	}
}

// chainMove is a proposal along a unit vector: a random-walk step of that size or, if isRedraw, a new draw of that
// component from the prior, which crosses between modes.
type chainMove struct {
	direction []float64
	step      float64
	isRedraw  bool
}

// buildChainMoves returns a redraw of each input, and an adaptive step along each principal axis of the linearized
// posterior. An axis with less signal than noise is redrawn too.
func (e *fisherEstimator) buildChainMoves(c stratum, noiseFactor float64) ([]chainMove, error) {
	p, serial := len(e.problem.Random), e.pool.Serial()
	signal, err := linearize.ComputeSignal(serial, e.problem, c.Linearization)
	if err != nil {
		return nil, err
	}
	gram := mat.NewSymDense(p, nil)
	gram.SymOuterK(1, signal.T())
	snr, axes, err := linalg.Eigen(serial, gram)
	if err != nil {
		return nil, err
	}
	var moves []chainMove
	for j, coordinate := 0, linalg.Identity(p); j < p; j++ {
		step := optimalStep / math.Sqrt(1+max(snr[j], 0)/(noiseFactor*noiseFactor))
		moves = append(moves, chainMove{coordinate.RawRowView(j), 1, true}, chainMove{mat.Col(nil, j, axes), step, false})
		if snr[j] < noiseFactor*noiseFactor && p > 1 { // the posterior is near the prior along this axis
			moves = append(moves, chainMove{mat.Col(nil, j, axes), 1, true})
		}
	}
	return moves, nil
}

// runChains runs one Metropolis chain from each point of z, all in lockstep, and returns their mean scores in each block.
func (e *fisherEstimator) runChains(w *worker, c stratum, noise unitNoise, z, observed model.Block, jumps []poolJump) (blocks [chainBlockCount]model.Block, err error) {
	moves, err := e.buildChainMoves(c, noise.getFactor())
	if err != nil {
		return blocks, err
	}
	n, generator, addLogLikelihood := len(z[0]), c.seed.Split(chainStream).Generator(), noise.bind(observed)
	proposal, outputs := w.Block(len(z), n), w.Block(len(observed), n)
	current, proposed, accepted := w.Column(n), w.Column(n), w.Column(n)
	components, shifts, draws := w.Column(n), w.Column(n), w.Column(n)
	evaluate := func(dst []float64, z model.Block) error {
		err := w.EvaluateUncentered(e.ctx, c.Unit, z, outputs)
		clear(dst)
		addLogLikelihood(dst, noise.transform(outputs))
		replaceNaN(dst)
		return err
	}
	if err := evaluate(current, z); err != nil {
		return blocks, err
	}
	for b := range blocks {
		blocks[b] = w.ZeroBlock(e.scoreCount, n)
	}
	scratch, blockLength := linearize.NewArena(e.scoreCount, n), e.sweepCount/chainBlockCount
	for sweep := range e.sweepCount {
		if sweep == e.sweepCount/2 {
			generator.Uniform(draws)
			applyJumps(z, current, e.samples[c.index].pool, jumps, draws)
		}
		for m, move := range moves {
			vec.Combine(components, z, move.direction)
			generator.Normal(shifts)
			if vec.Affine(shifts, shifts, move.step, 0); move.isRedraw {
				vec.Sub(shifts, shifts, components)
			}
			for j, column := range proposal {
				vec.MulAdd(column, shifts, move.direction[j:j+1], z[j])
			}
			if err := evaluate(proposed, proposal); err != nil {
				return blocks, err
			}
			generator.Uniform(draws)
			vec.Log(draws, draws)
			if vec.Add(draws, draws, current); !move.isRedraw { // the log prior falls by shift (component + shift/2)
				vec.Axpy(components, 0.5, shifts)
				vec.MulAdd(draws, shifts, components, draws)
			}
			vec.Less(accepted, draws, proposed)
			vec.Select(current, accepted, proposed, current)
			for j, column := range z {
				vec.Select(column, accepted, proposal[j], column)
			}
			if !move.isRedraw { // the rate over all chains barely depends on any one, so each stays stationary
				moves[m].step = min(optimalStep, move.step*math.Exp(vec.Sum(accepted)/float64(n)-targetAcceptance))
			}
		}
		scratch.Reset()
		for j, score := range computeScores(z, e.problem.Family, scratch) {
			vec.Axpy(blocks[sweep/blockLength][j], 1/float64(blockLength), score)
		}
	}
	return blocks, nil
}

func (w *worker) cloneBlock(from model.Block) model.Block {
	clone := w.Block(len(from), len(from[0]))
	for j, column := range from {
		copy(clone[j], column)
	}
	return clone
}
