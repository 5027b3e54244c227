package mcmc

import (
	"math"

	"github.com/wellposed/wellposed/stdlib/internal/proposal"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
)

// nuts is the multinomial no-U-turn sampler of Betancourt, "A conceptual introduction to Hamiltonian Monte Carlo"
// (2017), with the local step sizes of Bou-Rabee, Carpenter, Kleppe and Liu, "The within-orbit adaptive leapfrog
// no-U-turn sampler" (2025). Momenta and forces are in whitened coordinates.
type nuts struct {
	*chainState
	stepSize stepSizeAdapter
	factor   proposal.Factor
	// diagonal is that of factor, or is empty if factor has other entries.
	diagonal   []float64
	depthLimit int

	ends        [2]phasePoint // the trajectory's two ends
	trial, back phasePoint    // the end of a step, and of the same step reversed
	energy      float64       // at the trajectory's start
	momentumSum []float64     // the sum of its momenta
	// before and first hold, for the current subtree of each depth, the momentum sum before it and its first momentum.
	before, first model.Block
	gradient      []float64

	// The subtree being added has a total weight, and a point drawn from it.
	weight, drawnLogp float64
	drawn             []float64

	// stepCount and acceptanceSum describe the current trajectory's steps before any subdivision.
	stepCount, acceptanceSum float64
}

type phasePoint struct {
	z, momentum, force []float64
	logp, energy       float64
}

const (
	maxTreeDepth = 10
	// earlyTreeDepth limits the cost of trajectories before the metric has adapted.
	earlyTreeDepth = 7
	// maxHalvings limits the subdivision of one step.
	maxHalvings = 10
	// stepEnergyTolerance is the energy error of one step above which it is subdivided.
	stepEnergyTolerance = 1
	// maxEnergyError is the energy error at which a trajectory has diverged.
	maxEnergyError = 1000
)

func newNUTS(w *chainState) *nuts {
	newPoint := func() phasePoint {
		buffers := model.NewBlock(3, w.dim)
		return phasePoint{z: buffers[0], momentum: buffers[1], force: buffers[2]}
	}
	buffers := model.NewBlock(3, w.dim)
	n := &nuts{
		chainState: w,
		ends:       [2]phasePoint{newPoint(), newPoint()}, trial: newPoint(), back: newPoint(),
		momentumSum: buffers[0], gradient: buffers[1], drawn: buffers[2],
		before: model.NewBlock(maxTreeDepth, w.dim), first: model.NewBlock(maxTreeDepth, w.dim),
	}
	n.resetStepSize()
	return n
}

// resetStepSize restarts the adaptation from a step size that suits a standard normal target.
func (n *nuts) resetStepSize() {
	n.stepSize = stepSizeAdapter{size: 0.8 / math.Pow(float64(n.dim), 0.25), targetAcceptance: 0.8}
}

func (n *nuts) stepNUTS(f proposal.Factor, isWarmup bool) {
	if n.logDensityAndGradient(n.z, n.gradient) == logZero() { // a kink or a cusp
		n.stepMetropolis(f, n.stepSize.size)
		return
	}
	copy(n.momentumSum, n.normals(n.dim))
	n.factor, n.energy, n.stepCount, n.acceptanceSum = f, dot(n.momentumSum, n.momentumSum)/2-n.logp, 0, 0
	n.diagonal = f.AppendIfDiagonal(n.diagonal[:0])
	for i := range n.ends {
		end := &n.ends[i]
		copy(end.z, n.z)
		copy(end.momentum, n.momentumSum)
		f.WhitenGradient(end.force, n.gradient)
		end.logp, end.energy = n.logp, n.energy
	}
	// A jittered step size avoids resonance with the target.
	size, weight := n.stepSize.size*(0.75+0.5*n.uniform()), 1.0
	for depth := range n.depthLimit {
		end, step := &n.ends[0], -size
		if n.uniform() < 0.5 {
			end, step = &n.ends[1], size
		}
		if n.weight = 0; !n.buildSubtree(end, step, depth) {
			break
		}
		if n.uniform()*weight < n.weight {
			n.moveTo(n.drawn, n.drawnLogp)
		}
		if weight += n.weight; dot(n.momentumSum, n.ends[0].momentum) <= 0 || dot(n.momentumSum, n.ends[1].momentum) <= 0 {
			break
		}
	}
	n.trajectories++
	n.proposed++
	if n.accepted += n.acceptanceSum / n.stepCount; isWarmup {
		n.stepSize.update(n.acceptanceSum / n.stepCount)
		n.stepSize.size = min(max(n.stepSize.size, 1e-3), 10)
	}
}

// buildSubtree adds 2^depth steps at one end, and reports whether they ended without a U-turn or a rejected step.
func (n *nuts) buildSubtree(end *phasePoint, step float64, depth int) bool {
	if depth == 0 {
		return n.addPoint(end, step)
	}
	sum := n.before[depth]
	copy(sum, n.momentumSum)
	if !n.buildSubtree(end, step, depth-1) {
		return false
	}
	copy(n.first[depth], n.first[depth-1])
	if !n.buildSubtree(end, step, depth-1) {
		return false
	}
	axpy(sum, -1, n.momentumSum) // minus the sum of this subtree's momenta
	return dot(sum, n.first[depth]) < 0 && dot(sum, end.momentum) < 0
}

// addPoint extends the trajectory by one step.
func (n *nuts) addPoint(end *phasePoint, step float64) bool {
	if !n.advanceAdaptively(end, step) {
		return false
	}
	excess := end.energy - n.energy
	if !(excess < maxEnergyError) { // a jump of the density, such as a bound that is written as a very low constant
		return false
	}
	weight := math.Exp(min(-excess, 600))
	if n.weight += weight; n.uniform()*n.weight < weight {
		n.drawnLogp = end.logp
		copy(n.drawn, end.z)
	}
	axpy(n.momentumSum, 1, end.momentum)
	copy(n.first[0], end.momentum)
	return true
}

// advanceAdaptively moves end by the smallest number of leapfrog steps, a power of 2, that integrates step accurately.
// It fails if the reverse step would choose a smaller number, since the move would then not be reversible.
func (n *nuts) advanceAdaptively(end *phasePoint, step float64) bool {
	n.stepCount++
	for halvings := range maxHalvings + 1 {
		outcome := n.integrate(&n.trial, end, step, halvings)
		if outcome == outsideSupport {
			return false
		}
		if change := math.Abs(n.trial.energy - end.energy); halvings == 0 && change < maxEnergyError {
			n.acceptanceSum += math.Exp(-change)
		}
		if outcome == inaccurate {
			continue
		}
		for fewer := halvings - 1; fewer >= 0; fewer-- {
			if n.integrate(&n.back, &n.trial, -step, fewer) != inaccurate {
				return false
			}
		}
		*end, n.trial = n.trial, *end
		return true
	}
	n.divergences++
	return false
}

// integrationOutcome classifies the leapfrog steps between two points. It is accurate in one direction only if it
// is in the other.
type integrationOutcome int

const (
	accurate integrationOutcome = iota
	inaccurate
	outsideSupport
)

// integrate sets to by 2^halvings leapfrog steps from from, of total length step.
func (n *nuts) integrate(to, from *phasePoint, step float64, halvings int) integrationOutcome {
	h := step / float64(int(1)<<halvings)
	copy(to.momentum, from.momentum)
	axpy(to.momentum, h/2, from.force)
	origin := from.z
	for remaining := 1 << halvings; remaining > 0; remaining-- {
		if len(n.diagonal) == 0 {
			n.factor.Unwhiten(to.z, origin, h, to.momentum)
		} else {
			vec.Affine(to.force, to.momentum, h, 0)
			vec.MulAdd(to.z, to.force, n.diagonal, origin)
		}
		if origin, to.logp = to.z, n.logDensityAndGradient(to.z, n.gradient); to.logp == logZero() {
			if to.energy = math.Inf(1); remaining < 1<<halvings && n.err == nil {
				return inaccurate // an unstable integration ends in overflow
			}
			return outsideSupport
		}
		if len(n.diagonal) == 0 {
			n.factor.WhitenGradient(to.force, n.gradient)
		} else {
			vec.Mul(to.force, n.gradient, n.diagonal)
		}
		if remaining > 1 {
			axpy(to.momentum, h, to.force)
		}
		if vec.MaxAbs(to.force)*math.Abs(h) > 1e6 { // unstable; further steps would only reach extreme inputs
			to.energy = math.Inf(1)
			return inaccurate
		}
	}
	axpy(to.momentum, h/2, to.force)
	to.energy = dot(to.momentum, to.momentum)/2 - to.logp
	// For a Gaussian target the energy error equals forceError. An error far above it is due to a jump of the density,
	// which no subdivision removes.
	forceError := h * h / 8 * math.Abs(dot(to.force, to.force)-dot(from.force, from.force))
	if math.Abs(to.energy-from.energy) <= stepEnergyTolerance || forceError <= stepEnergyTolerance/16.0 {
		return accurate
	}
	return inaccurate
}
