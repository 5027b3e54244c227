package mcmc

import (
	"errors"
	"math"
	"slices"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
)

// coordinate is one input's mixture prior and its likelihood, which may be nil.
type coordinate struct {
	logWeights []float64
	components []dist.Marginal
	likelihood dist.Marginal
}

func (t Target) buildCoordinates() ([]coordinate, error) {
	if t.prior == nil {
		return nil, errors.New(`"gibbs" needs a distribution, such as a mixture, and not a log density`)
	}
	coordinates := make([]coordinate, t.prior.Dim())
	for j, part := range t.prior.Marginals() {
		weights, components := dist.Components(part)
		coordinates[j] = coordinate{logWeights: slices.Clone(weights), components: components}
		if vec.Log(coordinates[j].logWeights, weights); t.likelihood != nil {
			coordinates[j].likelihood = t.likelihood.Marginals()[j]
		}
	}
	for _, distribution := range []*dist.Law{t.prior, t.likelihood} {
		if distribution == nil {
			continue
		}
		if corr, _ := distribution.Corr(); corr != nil {
			return nil, errors.New(`"gibbs" needs distributions whose variables are independent`)
		}
	}
	return coordinates, nil
}

// gibbs draws each input's component given its value, and then its value given the component (Diebolt and Robert).
// The second draw is exact if the component and the likelihood are normal; otherwise it is a draw of the component,
// accepted by the likelihood.
type gibbs struct {
	*chainState
	coordinates      []coordinate
	componentWeights []float64
}

func (g *gibbs) step(int) {
	for j, c := range g.coordinates {
		g.componentWeights = g.componentWeights[:0]
		for k, component := range c.components {
			g.componentWeights = append(g.componentWeights, c.logWeights[k]+component.LogPDF(g.z[j]))
		}
		normalizeLogWeights(g.componentWeights)
		x, logAcceptance := g.propose(c.components[max(0, g.categorical(g.componentWeights))], c.likelihood, g.z[j])
		if g.proposed++; x >= g.lo[j] && x <= g.hi[j] && g.bernoulli(logAcceptance) {
			g.z[j] = x
			g.accepted++
		}
	}
	if g.jumper != nil {
		g.logp = g.logDensity(g.z)
	}
}

func (g *gibbs) propose(component, likelihood dist.Marginal, from float64) (x, logAcceptance float64) {
	if likelihood == nil {
		return component.Quantile(g.uniform()), 0
	}
	prior, measurement := dist.LinkOf(component), dist.LinkOf(likelihood)
	if !prior.IsIdentity() || !measurement.IsIdentity() {
		x = component.Quantile(g.uniform())
		return x, likelihood.LogPDF(x) - likelihood.LogPDF(from)
	}
	pull := prior.SD / math.Hypot(prior.SD, measurement.SD)
	return prior.Mean + pull*pull*(measurement.Mean-prior.Mean) + pull*measurement.SD*g.normals(1)[0], 0
}
