package mcmc

import (
	"math"
	"slices"

	"github.com/wellposed/wellposed/stdlib/internal/proposal"

	"github.com/wellposed/wellposed/stdlib/internal/vec"
)

// mixtureProposal is a mixture of multivariate Student distributions, one on each mode. It belongs to one goroutine.
type mixtureProposal struct {
	modes      []mode
	weights    []float64
	components []proposal.Student
	logWeights []float64
	// responsibilities holds each component's fraction of the density at the last point given to logPDF.
	responsibilities, scratch []float64
}

// newMixtureProposal uses 4 + p degrees of freedom for p inputs: with a fixed number, the radius would vary far more
// than a Gaussian's as p grows.
func newMixtureProposal(modes []mode, fractions []float64) *mixtureProposal {
	return newStudentMixture(modes, fractions, 4+len(modes[0].center))
}

// newStudentMixture spreads a tenth of the weight evenly, since the mass fractions are only estimates.
func newStudentMixture(modes []mode, fractions []float64, dof int) *mixtureProposal {
	p, k := len(modes[0].center), len(modes)
	v := &mixtureProposal{modes: modes, weights: make([]float64, k), responsibilities: slices.Repeat([]float64{1}, k), scratch: make([]float64, p)}
	vec.Affine(v.weights, fractions, 0.9, 0.1/float64(k))
	for i, m := range modes {
		v.components, v.logWeights = append(v.components, proposal.NewStudent(m.center, m.factor, dof)), append(v.logWeights, math.Log(v.weights[i]))
	}
	return v
}

// draw sets z to a variate whose distance from its component's center is multiplied by factor.
func (v *mixtureProposal) draw(z []float64, rng *bufferedRNG, factor float64) {
	component := &v.components[rng.categorical(v.weights)]
	component.Draw(z, rng.normals(component.NormalCount()), factor)
}

func (v *mixtureProposal) logPDF(z []float64) float64 {
	if len(v.modes) == 1 {
		return v.componentLogPDF(0, z)
	}
	for k := range v.responsibilities {
		v.responsibilities[k] = v.componentLogPDF(k, z)
	}
	return normalizeLogWeights(v.responsibilities)
}

func (v *mixtureProposal) componentLogPDF(k int, z []float64) float64 {
	return v.logWeights[k] + v.components[k].LogPDF(z, v.scratch)
}

// maxLogWeight is the log importance weight above which the proposal is too light: 2.5 over the largest at a center.
func (v *mixtureProposal) maxLogWeight(e *evaluator) float64 {
	usual := logZero()
	for _, s := range v.modes {
		usual = max(usual, e.logDensity(s.center)-v.logPDF(s.center))
	}
	return usual + 2.5
}

// computeResponsibilities returns each component's fraction of the density at z, valid until the next call.
func (v *mixtureProposal) computeResponsibilities(z []float64) []float64 {
	if len(v.modes) > 1 {
		v.logPDF(z)
	}
	return v.responsibilities
}

// findComponent returns the component with the greatest responsibility for z.
func (v *mixtureProposal) findComponent(z []float64) int {
	parts := v.computeResponsibilities(z)
	return max(0, slices.Index(parts, slices.Max(parts)))
}
