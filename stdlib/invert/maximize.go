package invert

import (
	"cmp"
	"errors"
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/linalg"
	"github.com/wellposed/wellposed/stdlib/internal/optimize"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/stream"
)

// fit is the outcome of a likelihood method.
type fit struct {
	theta  *parameters
	loglik float64
	rule   *integrationRule
	// failure is the reason for non-convergence, as a clause. It is empty after convergence.
	failure string
	// cov is the covariance of the parameters. isAtBound marks those on their boundary, which have no standard error.
	cov       *mat.Dense
	isAtBound []bool
	// maximizer is the point at which cov was computed, if that is not theta, and deficit its log-likelihood less loglik.
	maximizer *parameters
	deficit   float64
	// laplace holds the expected information there.
	laplace laplaceApproximation
	// initial is the estimate from which the search started.
	initial initialEstimate
	// alternative is another maximum that the data do not rule out, or nil.
	alternative *fit
	// constrained is true on the boundary of an active constraint.
	constrained bool
}

// selectMaximizer returns the maximum of the likelihood, which theta only approximates after stochastic EM.
func (f *fit) selectMaximizer() *parameters { return cmp.Or(f.maximizer, f.theta) }

// selectMaximum returns the log-likelihood at selectMaximizer.
func (f *fit) selectMaximum() float64 { return f.loglik + f.deficit }

func (f *fit) isConverged() bool { return f.failure == "" }

// optimizer maximizes the marginal likelihood over v, where the parameters are origin + preconditioner v, so that v is in
// standard errors.
type optimizer struct {
	*estimator
	origin, scales []float64
	preconditioner *mat.Dense
	laplace        laplaceApproximation
	// rule is the quadrature rule in use, and finer the one that estimates its error.
	rule, finer    *integrationRule
	remainingRules schedule
	// hessianRule is an earlier quasi-Monte Carlo rule that is accurate enough for the Hessian, or nil.
	hessianRule *integrationRule
	// isDiscontinuous is set once the two gradient estimators show that the model has jumps.
	isDiscontinuous bool
	// quadratureError is the difference between the two rules, in standard errors.
	quadratureError float64
}

// newOptimizer returns an optimizer at theta. The first mode searches start from warmStart, which may be nil.
func (est *estimator) newOptimizer(theta *parameters, warmStart model.Block, seed stream.Seed) (*optimizer, error) {
	c := &optimizer{estimator: est, laplace: laplaceApproximation{modes: warmStart}, remainingRules: est.buildQuadratureSchedule(seed)}
	return c, cmp.Or(c.refineRule(), c.refineRule(), c.recenter(theta))
}

// refineRule advances along the quadrature schedule. At its end, finer equals rule.
func (c *optimizer) refineRule() (err error) {
	if c.rule = c.finer; len(c.remainingRules) > 0 {
		c.finer, err = c.remainingRules[0]()
		c.remainingRules = c.remainingRules[1:]
	}
	return err
}

// recenter puts v = 0 at theta and recomputes the preconditioner.
func (c *optimizer) recenter(theta *parameters) (err error) {
	if c.laplace, err = c.computeLaplace(theta, c.laplace.modes); err != nil {
		return err
	}
	c.checkpoint.record(theta, c.laplace.value, true)
	c.origin, c.scales = c.toVector(theta), c.computeParameterScales(theta, c.laplace)
	c.preconditioner = linalg.Diagonal(c.scales)
	// A bounded mean on a plateau keeps its own axis, so that it can be fixed at its bound.
	coupled := slices.DeleteFunc(listIndices(len(c.meanIndices)), func(a int) bool { return c.isBounded(a) && c.laplace.information.At(a, a) < 1 })
	if len(coupled) == 0 {
		return nil
	}
	var information mat.SymDense
	information.SubsetSym(c.laplace.information, coupled)
	if root := optimize.FactorPseudoInverse(&information); mat.Norm(root.ColView(len(coupled)-1), 2) > 0 {
		for m, a := range coupled {
			for l, b := range coupled {
				c.preconditioner.Set(a, b, root.At(m, l))
			}
		}
	}
	return nil
}

func (c *optimizer) parametersAt(v []float64) *parameters {
	x := multiplyVector(c.preconditioner, v)
	vec.Add(x, x, c.origin)
	return c.fromVector(x)
}

func (c *optimizer) originParameters() *parameters { return c.fromVector(c.origin) }

func (c *optimizer) evaluate(theta *parameters, rule *integrationRule) (likelihood, error) {
	rule.warmStart = c.laplace.modes
	l, err := c.integrateLikelihood(theta, rule, nil)
	if c.isDiscontinuous {
		l.gradient = l.direct
	}
	if err == nil && !vec.Finite(l.gradient) || math.IsNaN(l.value) {
		l.value = math.Inf(-1)
	}
	return l, err
}

// evaluateScaled returns the log-likelihood at v, and its gradient in v.
func (c *optimizer) evaluateScaled(v []float64, rule *integrationRule) (float64, []float64, error) {
	l, err := c.evaluate(c.parametersAt(v), rule)
	if err != nil {
		return 0, nil, err
	}
	return l.value, multiplyVector(c.preconditioner.T(), l.gradient), nil
}

var errStalled = errors.New("stalled")

// runBFGS maximizes f from v = 0 and returns the best point. A rule's gradient is not exactly the derivative of its
// value, so it also stops after maxStalled evaluations without an improvement.
func (c *optimizer) runBFGS(maxStalled int, tol float64, f func(v []float64) (float64, []float64, error)) ([]float64, float64, error) {
	best, bestValue, stalled := make([]float64, c.parameterCount()), math.Inf(-1), 0
	_, err := optimize.Minimize(c.ctx(), func(v, gradient []float64) (float64, error) {
		value, ascent, err := f(v)
		if err != nil {
			return 0, err
		}
		if stalled++; value > bestValue+tol*tol {
			stalled = 0
		}
		if value > bestValue {
			bestValue = value
			copy(best, v)
		}
		if stalled > maxStalled || !num.IsFinite(bestValue) {
			return 0, errStalled
		}
		vec.Neg(gradient, ascent)
		return -value, nil
	}, best, tol)
	if errors.Is(err, errStalled) {
		err = nil
	}
	return best, bestValue, err
}

// hermiteTolerance is the largest difference between two Gauss-Hermite rules for a cheap model, in standard errors.
const hermiteTolerance = 0.004

// checkQuadrature sets quadratureError by comparing the two rules at the origin. It reports whether the search must
// continue, with a finer rule or the other gradient estimator.
func (c *optimizer) checkQuadrature() (shouldContinue bool, err error) {
	const maxEvaluations = 1 << 25
	if c.quadratureError = 0; c.finer == c.rule {
		return false, nil
	}
	coarse, err := c.evaluate(c.originParameters(), c.rule)
	if err != nil {
		return false, err
	}
	fine, err := c.evaluate(c.originParameters(), c.finer)
	if err != nil {
		return false, err
	}
	tolerance, discontinuityThreshold := hermiteTolerance, 0.02
	switch {
	case c.finer.isQuasiRandom && c.finer.coversPrior:
		tolerance, discontinuityThreshold = 0.03, 0.2
	case c.finer.isQuasiRandom || c.isCostly:
		tolerance, discontinuityThreshold = maxQuadratureError, 0.2 // the finer rule, which gives the result, has about a third of this error
	case c.finer.followsRidge && c.rule.followsRidge:
		tolerance = 0.06 // on a thin ridge, the later rules are less accurate
	case c.finer.coversPrior:
		tolerance = 0.015
	}
	c.quadratureError = max(c.compareGradients(coarse.gradient, fine.gradient), math.Abs(coarse.value-fine.value)/math.Sqrt(float64(len(c.Units))))
	// The two gradient estimators differ if the rule is too coarse or, failing that, if the model is discontinuous.
	if discrepancy := c.compareGradients(fine.gradient, fine.direct); discrepancy > discontinuityThreshold && c.areSDsAwayFromZero() {
		if c.finer.coversPrior && c.quadratureError < discrepancy/2 {
			c.isDiscontinuous = true
			return true, nil
		}
		if !c.finer.isQuasiRandom {
			c.quadratureError = max(c.quadratureError, discrepancy)
		}
	}
	if math.IsNaN(c.quadratureError) {
		c.quadratureError = math.Inf(1)
	}
	if c.hessianRule == nil && c.rule.isQuasiRandom && !fine.isMultimodal && c.quadratureError < 0.04*math.Sqrt(float64(len(c.Units))) {
		c.hessianRule = c.rule
	}
	if shouldContinue = c.quadratureError >= tolerance && len(c.remainingRules) > 0 && c.Rows*c.finer.Len() <= maxEvaluations; shouldContinue {
		err = c.refineRule()
	}
	// The search for further modes is expensive with many inputs. If there are none, only the finer rule repeats it.
	if c.rule.isQuasiRandom && c.rule != c.finer {
		c.rule.searchesModes = fine.isMultimodal
	}
	return shouldContinue, err
}

// selectRule refines the rule until it is accurate at the origin.
func (c *optimizer) selectRule() error {
	const maxRefinements = 16
	for range maxRefinements {
		if shouldContinue, err := c.checkQuadrature(); err != nil || !shouldContinue {
			return err
		}
	}
	return nil
}

// compareGradients returns the largest difference between two gradients, in standard errors.
func (c *optimizer) compareGradients(a, b []float64) float64 {
	difference := make([]float64, len(a))
	vec.Sub(difference, a, b)
	return vec.MaxAbs(multiplyVector(c.preconditioner.T(), difference))
}

func (c *optimizer) areSDsAwayFromZero() bool {
	for a, d := range c.covParameters {
		if i := len(c.meanIndices) + a; c.isDiagonal(d) && math.Abs(c.origin[i]) < c.scales[i] {
			return false
		}
	}
	return true
}

// maximizeFrom finds a local maximum of the true likelihood. It tries fixed nodes, which need the fewest model
// evaluations, and otherwise runs BFGS with rule refinement and then Newton's method, on nodes that follow the parameters.
func (est *estimator) maximizeFrom(from initialEstimate, seed stream.Seed) (*fit, error) {
	const maxRounds = 16
	c, err := est.newOptimizer(est.floorInitialSDs(from, minStartSD), from.modes, seed)
	if err == nil && c.canFixNodes() {
		var result *fit
		if result, err = c.maximizeOnFixedNodes(seed); result != nil || err != nil {
			return result, err
		}
		c, err = est.newOptimizer(est.floorInitialSDs(from, minStartSD), from.modes, seed)
	}
	for round := 0; err == nil; round++ {
		var shouldContinue bool
		if shouldContinue, err = c.runRound(); err != nil || shouldContinue && round < maxRounds {
			continue
		}
		result, restart, err := c.refineByNewton()
		if err != nil || restart == nil || round >= maxRounds {
			return result, err
		}
		if err := c.recenter(restart); err != nil {
			return nil, err
		}
	}
	return nil, err
}

// runRound runs BFGS with the current rule, then checks that rule at the optimum.
func (c *optimizer) runRound() (shouldContinue bool, err error) {
	maxStalled, tol := 8, 1e-3
	if c.rule.isQuasiRandom || c.isCostly {
		maxStalled, tol = 4, 0.02
	}
	v, _, err := c.runBFGS(maxStalled, tol, func(v []float64) (float64, []float64, error) { return c.evaluateScaled(v, c.rule) })
	if err != nil {
		return false, err
	}
	if err := c.recenter(c.parametersAt(v)); err != nil {
		return false, err
	}
	return c.checkQuadrature()
}

// tieTolerance is the difference of log-likelihoods below which two maxima are tied.
const tieTolerance = 5e-3

// maximizeLikelihood runs maximizeFrom from each initial estimate and returns the best fit by isBetterFit. Its
// alternative is the best other converged maximum within maxDeficit of its log-likelihood.
func (est *estimator) maximizeLikelihood(initials []initialEstimate, seed stream.Seed) (*fit, error) {
	const maxDeficit = 2
	isSameBasin := func(a, b *fit) bool {
		return est.isSameOptimum(initialEstimate{a.theta, a.laplace}, initialEstimate{b.theta, b.laplace})
	}
	optima, err := optimize.Multistart[initialEstimate, *fit]{
		Pool: est.workerPool,
		Search: func(_ int, initial initialEstimate, _ []*fit) (*fit, bool, error) {
			result, err := est.maximizeFrom(initial, seed)
			if err == nil {
				result.initial = initial
			}
			return result, err == nil, err
		},
		IsBetter: est.isBetterFit,
		// A search that has not converged must not displace a converged alternative.
		IsSame:     func(a, b *fit) bool { return a.isConverged() == b.isConverged() && isSameBasin(a, b) },
		IsRelevant: func(other, best *fit) bool { return other.loglik > best.loglik-maxDeficit },
	}.Run(initials)
	if err != nil {
		return nil, err
	}
	best, others := optima.Kept[0], optima.Kept[1:]
	if i := slices.IndexFunc(others, func(other *fit) bool { return other.isConverged() && !isSameBasin(best, other) }); i >= 0 {
		best.alternative = others[i]
	}
	return best, nil
}

// isBetterFit ranks fits by log-likelihood. Among tied ones, such as the symmetric modes of a model, it prefers one that
// has converged, and then the one nearest the problem's distribution.
func (est *estimator) isBetterFit(a, b *fit) bool {
	switch {
	case math.Abs(a.loglik-b.loglik) > tieTolerance:
		return a.loglik > b.loglik
	case a.isConverged() != b.isConverged():
		return a.isConverged()
	}
	return est.computeDistanceFromStart(a.theta) < est.computeDistanceFromStart(b.theta)
}

// computeDistanceFromStart returns the standardized distance of theta's mean from the problem's.
func (est *estimator) computeDistanceFromStart(theta *parameters) (distance float64) {
	for _, i := range est.meanIndices {
		distance = math.Hypot(distance, (theta.values[i]-est.Mean[i])/cmp.Or(est.SD[i], math.Abs(est.Mean[i]), 1))
	}
	return distance
}
