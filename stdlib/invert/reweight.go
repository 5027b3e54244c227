package invert

import (
	"math"

	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/stream"
)

const (
	// maxStoredValues limits the memory of fixed nodes, to 256 MB.
	maxStoredValues = 1 << 25
	// The first rule is adapted again after the estimate moves by maxNodeDrift standard errors, or an sd by the factor maxSDDrift.
	maxNodeDrift, maxSDDrift = 2, 1.5
)

// canFixNodes reports whether the likelihood can be maximized on fixed nodes: each estimated mean must act through the
// density of X and not through the model, and that density must not be degenerate.
func (c *optimizer) canFixNodes() bool {
	return c.r > 0 && !c.isLinearGaussian() && !c.usesLaplace && !c.hasEstimatedFixedEffects() && c.areSDsAwayFromZero()
}

// maximizeOnFixedNodes maximizes the likelihood on the nodes of each rule of a schedule in turn, adapted at the previous
// maximum, until two successive rules agree. It returns nil if they never do, or if a variance approaches 0.
func (c *optimizer) maximizeOnFixedNodes(seed stream.Seed) (*fit, error) {
	const maxRecenterings = 5
	schedule, recenterings, previousValue, previousSize := c.buildFixedNodeSchedule(seed), 0, math.NaN(), 0
	for len(schedule) > 0 && recenterings <= maxRecenterings && c.canFixNodes() {
		rule, err := schedule[0]()
		if err != nil {
			return nil, err
		}
		components, err := c.chooseComponents(c.originParameters(), rule, c.rule.fixed, c.laplace.modes)
		if err != nil {
			return nil, err
		}
		if c.countStoredValues(rule, components) > maxStoredValues {
			return nil, nil
		}
		c.rule, c.finer = nil, nil // releases the previous nodes
		nodes, err := c.drawFixedNodes(c.originParameters(), rule, components)
		if err != nil {
			return nil, err
		}
		c.rule = &integrationRule{name: rule.name, fixed: nodes}
		c.finer = c.rule
		startValue := math.NaN()
		v, value, err := c.runBFGS(8, 1e-3, func(v []float64) (float64, []float64, error) {
			value, gradient, err := c.evaluateScaled(v, c.rule)
			if math.IsNaN(startValue) {
				startValue = value
			}
			return value, gradient, err
		})
		if err != nil || !num.IsFinite(value) {
			return nil, err
		}
		// The gain gives the Mahalanobis length of the move, of which the largest of many components has a fraction.
		theta, drift := c.parametersAt(v), math.Sqrt(2*(value-startValue)/max(1, float64(len(v))/4))
		hasDrifted := drift > maxNodeDrift || c.computeMaxSDRatio(theta, c.originParameters()) > maxSDDrift
		quadratureError := max(drift, math.Abs(value-previousValue)/math.Sqrt(float64(len(c.Units))))
		if err := c.recenter(theta); err != nil {
			return nil, err
		}
		switch {
		case hasDrifted && math.IsNaN(previousValue):
			recenterings++
		case quadratureError < c.fixedNodeTolerance(rule, previousSize) && !hasDrifted:
			result, restart, err := c.refineByNewton()
			if err != nil || restart != nil || !result.isConverged() || !c.areSDsAwayFromZero() {
				return nil, err
			}
			return result, nil
		default:
			schedule, previousValue, previousSize = schedule[1:], value, rule.Len()
		}
	}
	return nil, nil
}

// countStoredValues returns about the number of values that the nodes of rule take, for the given components.
func (est *estimator) countStoredValues(rule *integrationRule, components unitComponents) (count int) {
	for i, unit := range est.Units {
		perNode := est.r + 2 + est.noiseCount
		if est.noiseCount > 0 {
			perNode += len(unit.Rows) * est.q
		}
		count += len(components[i]) / est.countComponentValues() * rule.Len() * perNode
	}
	return count
}

// fixedNodeTolerance is the largest difference, in standard errors, between the maxima on rule and on its predecessor,
// which had previousSize nodes. For quasi-random nodes it leaves rule an error of about maxMonteCarloError, if the
// errors fall no faster than those of random ones. A Gauss-Hermite rule's error is several times below the difference.
func (c *optimizer) fixedNodeTolerance(rule *integrationRule, previousSize int) float64 {
	const maxMonteCarloError = 0.11
	switch {
	case rule.isQuasiRandom:
		return maxMonteCarloError * math.Sqrt(1+float64(rule.Len())/float64(previousSize))
	case c.isCostly:
		return maxQuadratureError
	}
	return hermiteTolerance
}

// computeMaxSDRatio returns the largest factor by which a diagonal entry of the factor differs between a and b.
func (est *estimator) computeMaxSDRatio(a, b *parameters) float64 {
	largest := 1.0
	for j, i := range est.Random {
		ratio := math.Abs(a.factorRow(i)[j] / b.factorRow(i)[j])
		largest = max(largest, ratio, 1/ratio)
	}
	return largest
}
