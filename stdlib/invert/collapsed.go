package invert

import (
	"math"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/num"
)

// collapsedState is the state of a chain for a linear Gaussian model, in which X is integrated out exactly. Each sweep
// takes an independence step and, unless those mix well alone, a Hamiltonian step preconditioned by the same proposal.
type collapsedState struct {
	// logPosterior is that of the chain's theta. gradient is its gradient in the unconstrained coordinates, or nil.
	logPosterior float64
	gradient     []float64
	// stepSize is the leapfrog step, in posterior sds, and stepCount counts its adaptations.
	stepSize, stepCount float64
}

// shouldCollapse reports whether an unrestricted chain that starts from the given estimate should integrate X out. With a
// known noise the non-centered updates are already exact in the marginal likelihood, and suffice for a few parameters.
func (est *estimator) shouldCollapse(from initialEstimate) bool {
	const maxNonCenteredParameters = 5
	hasExactUpdates := est.noiseCount == 0 && est.parameterCount() <= maxNonCenteredParameters
	return est.isLinearGaussian() && from.conditionEstimate < maxCondition && !hasExactUpdates && !est.canMixGivenLatent(from)
}

// canMixGivenLatent reports whether the updates given every X, which cost less than integrating X out, mix well near the
// estimate from. Their autocorrelation time is about twice the ratio of a parameter's variance to its variance given X.
func (est *estimator) canMixGivenLatent(from initialEstimate) bool {
	const maxVarianceRatio = 3
	if !est.hasRegularStructure || est.hasEstimatedFixedEffects() || est.Family == dist.Scale {
		return false
	}
	first, n, unitCount := len(est.meanIndices), est.parameterCount(), float64(len(est.Units))
	if first == n {
		return false
	}
	root := from.factorPseudoInverse(first, n)
	for a := range n - first {
		var complete float64
		if k := a - len(est.covParameters); k >= 0 {
			complete = from.completeInformation[k*est.noiseCount+k]
		} else if d := est.covParameters[a]; est.isDiagonal(d) {
			// Correlations raise this above the information on the variance itself, which errs towards integrating X out.
			complete = unitCount / 2 / math.Pow(est.getDiagonalEntry(from.theta, d.factor[0].row), 4)
		}
		if ratio := complete * vec.Dot(root.RawRowView(a), root.RawRowView(a)); !(ratio < maxVarianceRatio) {
			return false
		}
	}
	return true
}

// evaluateCollapsed sets proposed to the unconstrained point x and returns its log posterior, which is -Inf outside the
// support. It fills gradient unless that is nil.
func (c *chain) evaluateCollapsed(x, gradient []float64) (float64, error) {
	est := c.est
	logPrior := c.evaluatePriorAt(x)
	if clear(gradient); !num.IsFinite(logPrior) {
		return math.Inf(-1), nil
	}
	logPosterior := logPrior
	for _, p := range c.batches {
		c.reset(p.laneCount())
		mode, err := c.runBatchedLevenbergMarquardt(p.batch, c.proposed, c.allocZeros(est.r, 1))
		if err == nil && gradient != nil {
			err = c.addLaplaceGradient(p.batch, c.proposed, mode, gradient)
		}
		if err != nil {
			return 0, err
		}
		logPosterior += c.sumLaplaceValues(mode)
	}
	if gradient != nil {
		est.convertGradientToUnconstrained(gradient, c.proposed)
		c.addPriorGradient(gradient, x, logPrior)
	}
	if !num.IsFinite(logPosterior) || !vec.Finite(gradient) {
		return math.Inf(-1), nil
	}
	return logPosterior, nil
}

// evaluatePriorAt sets proposed to the unconstrained point x, and returns its log prior density.
func (c *chain) evaluatePriorAt(x []float64) float64 {
	copy(c.y, x)
	c.est.fromUnconstrained(c.proposed, c.y)
	if logPrior, isFeasible := c.evaluateProposedPrior(); isFeasible {
		return logPrior
	}
	return math.Inf(-1)
}

// addPriorGradient adds forward differences of the log prior at x. Their error affects the acceptance rate only.
func (c *chain) addPriorGradient(gradient, x []float64, logPrior float64) {
	for i, center := range x {
		x[i] += 1e-4 * c.proposal.root.At(i, i)
		if derivative := (c.evaluatePriorAt(x) - logPrior) / (x[i] - center); num.IsFinite(derivative) {
			gradient[i] += derivative
		}
		x[i] = center
	}
	c.evaluatePriorAt(x)
}

// convertGradientToUnconstrained applies the chain rule from the parameter vector to the coordinates of toUnconstrained.
func (est *estimator) convertGradientToUnconstrained(gradient []float64, theta *parameters) {
	_, covGradient, _ := est.splitParameters(gradient)
	_, covValues, _ := est.splitParameters(est.toVector(theta))
	var rowSum float64
	for a, d := range est.covParameters {
		if d.isRelative {
			continue
		}
		if rowSum += covGradient[a] * covValues[a]; est.isDiagonal(d) {
			covGradient[a], rowSum = rowSum, 0
		} else {
			covGradient[a] *= est.getDiagonalEntry(theta, d.factor[0].row)
		}
	}
}

// stepCollapsed takes one sweep with X integrated out.
func (c *chain) stepCollapsed() error {
	if c.scratch.reset(1); c.proposal.isFitted {
		logProposalRatio := c.drawIndependentProposal()
		logPosterior, err := c.evaluateCollapsed(c.x, nil)
		if err != nil {
			return err
		}
		moved, _ := c.acceptOrReject(logPosterior-c.collapsed.logPosterior+logProposalRatio, math.NaN())
		if c.proposal.recordIndependenceStep(moved); moved {
			c.collapsed.logPosterior, c.collapsed.gradient = logPosterior, nil
		}
	}
	if !c.alwaysRandomWalk && c.sweeps%occasionalMovePeriod != 0 {
		return nil
	}
	return c.stepHamiltonian()
}

// stepHamiltonian takes a Hamiltonian Monte Carlo step, whose random duration is near a quarter period of a Gaussian
// with the proposal's covariance. During warm-up it adapts the step size by Robbins-Monro.
func (c *chain) stepHamiltonian() (err error) {
	const maxLeapfrogSteps, targetAcceptance = 32, 0.8
	state, x := c.collapsed, c.x
	gradient, momentum := make([]float64, len(x)), append([]float64{}, c.proposal.sampleNormals(len(x), c.scalarRNG)...)
	if c.est.toUnconstrained(x, c.theta); state.gradient == nil {
		state.gradient = make([]float64, len(x))
		if state.logPosterior, err = c.evaluateCollapsed(x, state.gradient); err != nil {
			return err
		}
	}
	copy(gradient, state.gradient)
	// The jitter lets the chain enter regions that are narrower than the one to which the step size has adapted.
	stepSize, logPosterior := state.stepSize*math.Exp(0.3-c.scalarRNG.ExpFloat64()/2), state.logPosterior
	initialEnergy := vec.Dot(momentum, momentum)/2 - logPosterior
	for range int(min(math.Ceil((1+c.scalarRNG.Float64())/stepSize), maxLeapfrogSteps)) {
		vec.Axpy(momentum, stepSize/2, multiplyVector(c.proposal.root.T(), gradient))
		c.proposal.factor.Unwhiten(x, x, stepSize, momentum)
		if logPosterior, err = c.evaluateCollapsed(x, gradient); err != nil || math.IsInf(logPosterior, -1) {
			break
		}
		vec.Axpy(momentum, stepSize/2, multiplyVector(c.proposal.root.T(), gradient))
	}
	logRatio := initialEnergy - (vec.Dot(momentum, momentum)/2 - logPosterior)
	if moved, _ := c.acceptOrReject(logRatio, math.NaN()); moved {
		state.logPosterior, state.gradient = logPosterior, gradient
	}
	if len(c.tuneAt) > 0 && !math.IsNaN(logRatio) {
		state.stepCount = min(state.stepCount+1, 100)
		state.stepSize = min(1.5, state.stepSize*math.Exp((math.Exp(min(logRatio, 0))-targetAcceptance)*2/math.Sqrt(state.stepCount)))
	}
	return err
}

// sampleLatentExactly draws every X from its conditional distribution, which is its surrogate's.
func (c *chain) sampleLatentExactly() error {
	if err := c.refitSurrogates(c.theta, true); err != nil {
		return err
	}
	return c.updateLatent(c.theta, 0, nil)
}
