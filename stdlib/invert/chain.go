package invert

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/optimize"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/stream"
)

// chain is a Metropolis-within-Gibbs sampler of the parameters and every unit's X. Each sweep updates the X, then
// interweaves a non-centered update of the parameters (which mixes when the noise dominates) with a centered one (which
// mixes when the signal does).
type chain struct {
	*latentSampler
	prior *parameterPrior
	// constraint is nil for an unrestricted posterior; margin is the margin at theta.
	constraint *marginEvaluator
	margin     float64
	// theta is the current state and logPrior its log prior density; proposed and previous are scratch space.
	theta, proposed, previous *parameters
	logPrior                  float64
	proposal                  *adaptiveProposal
	scalarRNG                 *rand.Rand
	scratch                   *arena
	x, y                      []float64
	// sweeps counts from the start, and tuneAt lists the warm-up sweeps after which the proposal is refitted.
	sweeps int
	tuneAt []int
	// These enable, in every sweep, moves that otherwise run only in every eighth.
	alwaysProposeFromPrior, alwaysRandomWalk bool
	record                                   *chainRecord
	// reliesOnCentered is true if there are too many parameters for a random walk to help, and the centered updates mix well.
	reliesOnCentered bool
	// noiseRoot is a square root of the covariance of the noise parameters given every X, or nil if there are none.
	noiseRoot *mat.Dense
	// collapsed is nil unless X is integrated out.
	collapsed *collapsedState
}

// occasionalMovePeriod is the number of sweeps between the moves that a chain seldom needs.
const occasionalMovePeriod = 8

// toUnconstrained writes theta to x in unconstrained coordinates: the log of each diagonal entry of the Cholesky factor,
// and the other entries divided by their row's diagonal (as relative ones are already). Scaling the factor is then a translation.
func (est *estimator) toUnconstrained(x []float64, theta *parameters) {
	_, covValues, _ := est.splitParameters(est.pack(x, theta))
	diagonal := 1.0
	for a := len(covValues) - 1; a >= 0; a-- {
		if est.isDiagonal(est.covParameters[a]) {
			diagonal, covValues[a] = covValues[a], math.Log(covValues[a])
		} else if !est.covParameters[a].isRelative {
			covValues[a] /= diagonal
		}
	}
}

// fromUnconstrained is the inverse of toUnconstrained. It overwrites x.
func (est *estimator) fromUnconstrained(theta *parameters, x []float64) {
	_, covValues, _ := est.splitParameters(x)
	diagonal := 1.0
	for a := len(covValues) - 1; a >= 0; a-- {
		if est.isDiagonal(est.covParameters[a]) {
			diagonal = math.Exp(covValues[a])
			covValues[a] = 1
		}
		if !est.covParameters[a].isRelative {
			covValues[a] *= diagonal
		}
	}
	est.unpack(theta, x)
}

func (est *estimator) newChain(from initialEstimate, prior *parameterPrior, constraint *marginEvaluator, warmup int, seed stream.Seed) (*chain, error) {
	c := &chain{
		prior: prior, theta: est.newParameters(), proposed: est.newParameters(), previous: est.newParameters(), scalarRNG: seed.Rand(), scratch: &arena{width: 1},
		x: make([]float64, est.parameterCount()), y: make([]float64, est.parameterCount()), alwaysProposeFromPrior: !est.isLinearGaussian(),
		tuneAt: []int{warmup / 8, warmup / 4, warmup / 2, warmup},
	}
	if constraint != nil {
		own := *constraint
		own.pool, c.constraint = est.workerPool.Serial(), &own
	}
	const maxRandomWalkParameters = 12
	c.reliesOnCentered = est.parameterCount() > maxRandomWalkParameters && constraint == nil && !prior.hasUserDistributions && est.canMixGivenLatent(from)
	c.alwaysRandomWalk = !c.reliesOnCentered
	if m := est.noiseCount; m > 0 {
		information := mat.NewSymDense(m, slices.Clone(from.completeInformation))
		for a := range m {
			addToEntry(information, a, a, 1) // bounds the step along a parameter that has no information
		}
		c.noiseRoot = optimize.FactorPseudoInverse(information)
	}
	if constraint == nil && est.shouldCollapse(from) {
		c.collapsed = &collapsedState{stepSize: 0.5}
	}
	scales := est.computeParameterScales(from.theta, from.laplaceApproximation)
	center, combined := prior.combineWithLikelihood(est.floorSDs(from.theta, scales, 1), from.laplaceApproximation, scales)
	c.proposal = est.newProposal(center, combined, scales)
	// Starts are overdispersed relative to the posterior, as R-hat requires.
	for width := 2.0; width > 1e-3; width /= 2 {
		est.toUnconstrained(c.x, center)
		c.proposal.addGaussianStep(c.x, width, c.scalarRNG)
		est.fromUnconstrained(c.theta, c.x)
		ok, err := c.initialize(est, from.laplaceApproximation, seed)
		if err != nil || ok {
			return c, err
		}
	}
	return nil, errors.New("no start was found at which the prior, the constraint and the likelihood are all positive")
}

// initialize moves theta into the support of the prior and the constraint, and reports whether its density is positive.
func (c *chain) initialize(est *estimator, l laplaceApproximation, seed stream.Seed) (ok bool, err error) {
	if c.theta = c.prior.moveIntoSupport(c.theta); c.constraint != nil {
		if c.margin, err = c.constraint.computeMargin(c.theta); err == nil && c.margin <= c.constraint.minMargin {
			if c.theta, err = c.constraint.scaleToMargin(c.theta, 1.05*c.constraint.minMargin); err == nil {
				c.margin, err = c.constraint.computeMargin(c.theta)
			}
		}
		if err != nil {
			return false, err
		}
	}
	if c.logPrior = c.prior.logDensity(c.scratch, c.theta); !num.IsFinite(c.logPrior) {
		return false, nil
	}
	if c.latentSampler, err = est.newLatentSampler(est.batches[1], c.theta, l, seed); errors.Is(err, errNoStart) {
		return false, nil
	}
	return true, err
}

// step is an mcmc.Step.
func (c *chain) step(_ context.Context, draw []float64) error {
	sweep := (*chain).stepWithLatent
	if c.collapsed != nil {
		sweep = (*chain).stepCollapsed
	}
	if err := sweep(c); err != nil {
		return err
	}
	if c.sweeps++; draw != nil {
		return c.record.addDraw(c, draw)
	}
	return c.adaptProposal()
}

// stepWithLatent takes one sweep over the X and the parameters.
func (c *chain) stepWithLatent() error {
	est, stepSize, isPeriodicSweep := c.est, 0.0, c.sweeps%occasionalMovePeriod == 0
	if c.scratch.reset(1); c.alwaysProposeFromPrior || isPeriodicSweep && !est.isLinearGaussian() {
		stepSize = est.sampleStepSize(c.scalarRNG.Float64())
	}
	if err := c.updateLatentAndProposeIndependently(stepSize); err != nil {
		return err
	}
	for walk := 0; walk < c.countRandomWalkSteps(isPeriodicSweep); walk++ {
		if err := c.stepRandomWalk(); err != nil {
			return err
		}
	}
	if c.alwaysRandomWalk {
		if err := c.updateCoordinate(); err != nil {
			return err
		}
	}
	if (c.alwaysRandomWalk || c.reliesOnCentered) && est.noiseCount > 0 {
		if err := c.updateNoiseCentered(); err != nil {
			return err
		}
	}
	return c.updateCentered()
}

func (c *chain) countRandomWalkSteps(isPeriodicSweep bool) int {
	switch est := c.est; {
	case c.alwaysRandomWalk && (len(est.meanIndices) > len(est.estimatedZ) || !est.hasRegularStructure):
		// No other update moves an input without variability, or a structure without a centered update.
		return 1 + est.parameterCount()/3
	case c.alwaysRandomWalk && est.noiseCount > 0:
		return 1 + min(est.parameterCount()/3, est.noiseCount)
	case c.alwaysRandomWalk || isPeriodicSweep:
		return 1
	}
	return 0
}

// adaptProposal records a warm-up draw, and at each of tuneAt refits the proposal and the surrogates.
func (c *chain) adaptProposal() error {
	c.est.toUnconstrained(c.x, c.theta)
	c.proposal.recordDraw(c.x)
	if len(c.tuneAt) == 0 || c.sweeps < c.tuneAt[0] {
		return nil
	}
	c.tuneAt = c.tuneAt[1:]
	c.alwaysRandomWalk, c.alwaysProposeFromPrior = c.proposal.refit() < 0.4 && !c.reliesOnCentered, c.acceptCount < 0.85*c.proposalCount
	c.proposalCount, c.acceptCount = 0, 0
	copy(c.x, c.proposal.mean)
	c.est.fromUnconstrained(c.proposed, c.x)
	return c.refitSurrogates(c.proposed, false)
}

// updateLatentAndProposeIndependently updates the X and, once the proposal is fitted, takes an independence
// Metropolis-Hastings step in the parameters within the same pass over the data.
func (c *chain) updateLatentAndProposeIndependently(stepSize float64) error {
	if !c.proposal.isFitted || c.reliesOnCentered {
		return c.updateLatent(c.theta, stepSize, nil)
	}
	logProposalRatio := c.drawIndependentProposal()
	c.est.fromUnconstrained(c.proposed, c.x)
	logPrior, isFeasible := c.evaluateProposedPrior()
	if !isFeasible {
		c.proposal.recordIndependenceStep(false)
		return c.updateLatent(c.theta, stepSize, nil)
	}
	if err := c.updateLatent(c.theta, stepSize, c.proposed); err != nil {
		return err
	}
	moved, err := c.acceptOrRejectNonCentered(logPrior, logProposalRatio, math.NaN())
	c.proposal.recordIndependenceStep(moved)
	return err
}

// drawIndependentProposal sets x to a draw from the proposal, and returns the log of its density at theta over that at x.
func (c *chain) drawIndependentProposal() float64 {
	c.est.toUnconstrained(c.x, c.theta)
	logDensity := c.proposal.student.LogPDF(c.x, c.y)
	c.proposal.sampleIndependent(c.x, c.scalarRNG)
	return logDensity - c.proposal.student.LogPDF(c.x, c.y)
}

// stepRandomWalk takes a random-walk Metropolis step. Under a constraint, half the steps preserve the margin, since a
// posterior concentrated at the constraint's boundary is a thin shell.
func (c *chain) stepRandomWalk() error {
	c.est.toUnconstrained(c.x, c.theta)
	c.proposal.addGaussianStep(c.x, c.proposal.width*math.Exp(c.scalarRNG.Float64()-0.5), c.scalarRNG)
	c.est.fromUnconstrained(c.proposed, c.x)
	margin := math.NaN()
	if c.constraint != nil && c.constraint.isHomogeneous() && c.scalarRNG.IntN(2) == 0 {
		by, err := c.constraint.findScale(c.proposed, c.margin)
		if err != nil || !num.IsFinite(by) {
			return err
		}
		c.est.scaleFactor(c.proposed, by)
		margin = c.margin
	}
	moved, err := c.updateNonCentered(margin)
	if len(c.tuneAt) > 0 {
		c.proposal.adaptWidth(moved)
	}
	return err
}

// updateCoordinate proposes a step in one parameter, log-uniform in scale over four decades. It finds scales that the
// proposal has not adapted to, such as that of a tight prior.
func (c *chain) updateCoordinate() error {
	c.est.toUnconstrained(c.x, c.theta)
	i := c.scalarRNG.IntN(len(c.x))
	c.x[i] += c.proposal.root.At(i, i) * math.Pow(10, 1-4*c.scalarRNG.Float64()) * c.scalarRNG.NormFloat64()
	c.est.fromUnconstrained(c.proposed, c.x)
	_, err := c.updateNonCentered(math.NaN())
	return err
}

// updateNonCentered accepts or rejects proposed, drawn from a symmetric kernel, with the whitened latent variables
// fixed. margin is the margin at proposed, or NaN if it has not been computed.
func (c *chain) updateNonCentered(margin float64) (moved bool, err error) {
	logPrior, isFeasible := c.evaluateProposedPrior()
	if !isFeasible {
		return false, nil
	}
	if err := c.proposeParameters(c.proposed); err != nil {
		return false, err
	}
	return c.acceptOrRejectNonCentered(logPrior, 0, margin)
}

func (c *chain) evaluateProposedPrior() (logPrior float64, isFeasible bool) {
	logPrior = c.prior.logDensity(c.scratch, c.proposed)
	return logPrior, num.IsFinite(logPrior) && vec.Finite(c.proposed.values)
}

func (c *chain) acceptOrRejectNonCentered(logPrior, logProposalRatio, margin float64) (moved bool, err error) {
	if moved, err = c.acceptOrReject(c.logDensityRatio()+logProposalRatio+logPrior-c.logPrior, margin); moved {
		c.logPrior = logPrior
		c.acceptProposal()
	}
	return moved, err
}

// acceptOrReject makes proposed current if it passes the Metropolis test and then the more expensive constraint.
func (c *chain) acceptOrReject(logRatio, margin float64) (moved bool, err error) {
	if !(logRatio >= 0 || -c.scalarRNG.ExpFloat64() < logRatio) {
		return false, nil
	}
	if c.constraint != nil {
		if math.IsNaN(margin) {
			margin, err = c.constraint.computeMargin(c.proposed)
		}
		if err != nil || !(margin > c.constraint.minMargin) {
			return false, err
		}
	}
	c.theta, c.proposed, c.margin = c.proposed, c.theta, margin
	return true, nil
}
