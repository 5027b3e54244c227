package invert

import (
	"github.com/wellposed/wellposed/stdlib/internal/vec"
)

// maxAnchorDistance is the squared distance, in posterior sds, within which a linearization replaces a costly model in
// the search for a mode. The search only supplies a start and quadrature nodes, so its error does not reach the estimate.
const maxAnchorDistance = 0.05

// anchor is a batch's most recent evaluation of a costly model: each lane's u, and the predictions and Jacobian by row.
type anchor struct {
	u, predicted, jacobian batchedMatrix
}

// evaluateNearAnchor is evaluateConditional with information, for a mode search. While every lane is near the batch's
// anchor it uses the linearization there, and otherwise it evaluates the model and moves the anchor.
func (w *worker) evaluateNearAnchor(b *batch, theta *parameters, z batchedMatrix) (conditionalLikelihood, error) {
	est := w.est
	// Differences of the information, which the exact Laplace gradient takes, need the model itself.
	if !w.usesAnchors || b.copies > 1 || est.usesLaplace || est.mayScaleHeldInput() {
		return w.evaluateConditional(b, theta, z, withInformation)
	}
	top, u := w.top, w.multiplyAdd(theta.mean, theta.factor, z)
	if b.anchor != nil {
		offset := w.clone(u)
		offset.addScaled(-1, b.anchor.u)
		m := w.extrapolate(b, theta, offset)
		if w.computeMaxDistance(theta, offset, m.information) < maxAnchorDistance && vec.Finite(m.logLikelihood) {
			return m, nil
		}
	}
	kept := (&arena{width: b.laneCount()}).clone(u)
	w.top = top
	m, err := w.evaluateConditional(b, theta, z, withInformation)
	rows := &arena{width: b.rows}
	b.anchor = &anchor{kept, rows.clone(w.predicted), rows.clone(w.jacobian)}
	return m, err
}

// extrapolate returns the conditional likelihood of the model linearized at b's anchor, at the given offset from it.
func (w *worker) extrapolate(b *batch, theta *parameters, offset batchedMatrix) conditionalLikelihood {
	m := w.est.newConditionalLikelihood(&w.arena, withInformation)
	w.rows.reset(b.rows)
	w.predicted, w.jacobian = w.rows.multiplyAdd(b.anchor.predicted, b.anchor.jacobian, b.broadcastToRows(&w.rows, offset)), b.anchor.jacobian
	w.sumRowLikelihoods(b, theta.noise, m, withInformation)
	return m
}

// computeMaxDistance returns the largest squared length of offset, a change of u, under a lane's posterior precision.
func (w *worker) computeMaxDistance(theta *parameters, offset, information batchedMatrix) float64 {
	distance, change := w.dot(offset, w.multiply(information, offset)), w.allocColumn()
	for _, i := range w.est.Random {
		vec.Affine(change, offset.cells[i], 1/max(theta.sd(i), w.est.SD[i]/4), 0) // a vanishing sd must not force evaluations
		vec.MulAdd(distance, change, change, distance)
	}
	return vec.MaxAbs(distance)
}
