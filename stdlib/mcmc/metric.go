package mcmc

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/wellposed/wellposed/stdlib/internal/proposal"
)

// metricWindow holds a few consecutive points of a chain and the gradients there, in row-major order.
type metricWindow struct {
	points, gradients []float64
	evaluationCount   int // of the trajectories that led to them
}

const (
	metricWindowLength = 16
	// maxTrajectoryCost is the mean number of gradients in a trajectory above which the early warm-up replaces the metric.
	maxTrajectoryCost = 24
)

// adaptMetric records the chain's point after a trajectory of the early warm-up, and refits the nearest mode if
// trajectories are long. The Hessian at a mode can be far from the scale of the mass, as in the neck of a funnel.
func (a *adaptive) adaptMetric(evaluationCount int) {
	w := &a.metricWindow
	if a.logDensityAndGradient(a.z, a.next) == logZero() {
		return
	}
	w.points, w.gradients, w.evaluationCount = append(w.points, a.z...), append(w.gradients, a.next...), w.evaluationCount+evaluationCount
	if len(w.points) < metricWindowLength*a.dim {
		return
	}
	k := a.envelope.findComponent(a.z)
	isOneMode := true
	for z := range slices.Chunk(w.points, a.dim) {
		isOneMode = isOneMode && a.envelope.findComponent(z) == k
	}
	if isOneMode && w.evaluationCount > maxTrajectoryCost*metricWindowLength {
		modes := slices.Clone(a.envelope.modes)
		modes[k], a.window.draws[k] = modes[k].fitToGradients(w.points, w.gradients), nil
		a.setProposal(newMixtureProposal(modes, a.envelope.weights))
		a.nuts.resetStepSize()
	}
	*w = metricWindow{}
}

// fitToGradients moves a mode to the mean of points, and rescales either its own axes or those of the coordinates,
// whichever leaves the smaller Fisher divergence.
func (s mode) fitToGradients(points, gradients []float64) mode {
	p := len(s.center)
	s.center = make([]float64, p)
	for z := range slices.Chunk(points, p) {
		axpy(s.center, float64(p)/float64(len(points)), z)
	}
	smallest := math.Inf(1)
	for _, f := range []proposal.Factor{s.factor, proposal.NewDiagonalFactor(s.factor.SD())} {
		if scaled, divergence := scaleByGradients(f, s.center, points, gradients); divergence < smallest {
			s.factor, smallest = scaled, divergence
		}
	}
	return s
}

// scaleByGradients scales each axis of f by sqrt(sd(point) / sd(gradient)), which minimizes the Fisher divergence from
// a standard normal distribution. For independent Gaussian axes it is exact, however little the chain has moved.
func scaleByGradients(f proposal.Factor, center, points, gradients []float64) (_ proposal.Factor, divergence float64) {
	p := len(center)
	n := len(points) / p
	u, g, scales := mat.NewDense(n, p, nil), mat.NewDense(n, p, nil), make([]float64, p)
	for i := range n {
		f.Whiten(u.RawRowView(i), points[i*p:], center)
		f.WhitenGradient(g.RawRowView(i), gradients[i*p:])
	}
	for j := range scales {
		pointSD, gradientSD := stat.StdDev(mat.Col(nil, j, u), nil), stat.StdDev(mat.Col(nil, j, g), nil)
		if scales[j], divergence = math.Sqrt(pointSD/gradientSD), divergence+pointSD*gradientSD; !(scales[j] > 1e-12 && scales[j] < 1e12) {
			return f, math.Inf(1)
		}
	}
	return f.ScaleAxes(scales), divergence
}
