package invert

import (
	"math"

	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/observation"
)

// worker is one goroutine's scratch space: one arena as wide as a batch's lanes, and one as wide as its rows.
type worker struct {
	arena
	est       *estimator
	evaluator model.Evaluator
	rows      arena
	one, zero []float64
	// predicted and jacobian hold the last model evaluation, in rows.
	predicted, jacobian batchedMatrix
	workspace           observation.Workspace
	// usesAnchors is true if the worker may read and write its batches' anchors.
	usesAnchors bool
	squareCells model.Block // the result of selectRandomRows
}

func (est *estimator) newWorker() *worker {
	return &worker{est: est, evaluator: est.g.NewEvaluator(), one: []float64{1}, zero: []float64{0}}
}

// derivativeOrder selects the derivatives of a conditionalLikelihood.
type derivativeOrder int

const (
	valueOnly derivativeOrder = iota
	withNoiseScore
	withScore
	withInformation
)

// conditionalLikelihood is the log-likelihood of each lane's observations given its u. Where the model fails it is -Inf,
// and its derivatives are 0.
type conditionalLikelihood struct {
	all           batchedMatrix // every cell below
	logLikelihood []float64
	// score is the gradient in u, and noiseScore that in the noise parameters.
	score, noiseScore batchedMatrix
	// information is the Fisher information on u (the Gauss-Newton Hessian).
	information batchedMatrix
}

func (est *estimator) newConditionalLikelihood(a *arena, order derivativeOrder) conditionalLikelihood {
	noiseEnd := 1 + est.noiseCount
	ends := [...]int{1, noiseEnd, noiseEnd + est.p, noiseEnd + est.p + est.p*est.p}
	m := conditionalLikelihood{all: a.allocZeros(ends[order], 1)}
	cells := m.all.cells
	if m.logLikelihood = cells[0]; order >= withNoiseScore {
		m.noiseScore = wrapMatrix(est.noiseCount, 1, cells[1:noiseEnd])
	}
	if order >= withScore {
		m.score = wrapMatrix(est.p, 1, cells[noiseEnd:ends[withScore]])
	}
	if order == withInformation {
		m.information = wrapMatrix(est.p, est.p, cells[ends[withScore]:])
	}
	return m
}

// evaluateModel sets predicted, and jacobian if order needs it, at u = mean + factor z.
func (w *worker) evaluateModel(b *batch, theta *parameters, z batchedMatrix, order derivativeOrder) error {
	est, top := w.est, w.top
	defer func() { w.top = top }()
	w.rows.reset(b.rows)
	u := b.broadcastToRows(&w.rows, w.multiplyAdd(theta.mean, theta.factor, z))
	if w.predicted, w.jacobian = w.rows.allocMatrix(est.q, 1), (batchedMatrix{}); order < withScore {
		return w.evaluator.Eval(est.ctx(), u.cells, b.d, w.predicted.cells)
	}
	w.jacobian = w.rows.allocMatrix(est.q, est.p)
	err := w.evaluator.Jacobian(est.ctx(), u.cells, b.d, w.predicted.cells, w.jacobian.cells)
	for k, mask := range b.observedMask {
		for j := 0; mask != nil && j < est.p; j++ {
			// The model may be NaN at a missing observation, which a weight of 0 would not cancel.
			vec.Select(w.jacobian.at(k, j), mask, w.jacobian.at(k, j), w.zero)
		}
	}
	return err
}

// evaluateConditional evaluates the model and the conditional likelihood at u = mean + factor z.
func (w *worker) evaluateConditional(b *batch, theta *parameters, z batchedMatrix, order derivativeOrder) (conditionalLikelihood, error) {
	m := w.est.newConditionalLikelihood(&w.arena, order)
	err := w.evaluateModel(b, theta, z, order)
	if err == nil {
		w.sumRowLikelihoods(b, theta.noise, m, order)
	}
	return m, err
}

// sumRowLikelihoods fills m, which must be zero, from the last model evaluation.
func (w *worker) sumRowLikelihoods(b *batch, noise []float64, m conditionalLikelihood, order derivativeOrder) {
	if b.rowEnds == nil {
		w.addRowLikelihoods(b, noise, m)
	} else {
		byRow := w.est.newConditionalLikelihood(&w.rows, order)
		w.addRowLikelihoods(b, noise, byRow)
		b.sumRowsIntoLanes(m.all.cells, byRow.all.cells)
	}
	m.information.copyLowerToUpper()
	if b.likelihoods == nil {
		vec.Affine(m.logLikelihood, m.logLikelihood, -0.5, 0)
		vec.Add(m.logLikelihood, m.logLikelihood, b.logConstants[0])
	}
	m.markFailures()
}

func (m conditionalLikelihood) markFailures() {
	if m.all.cells.Finite() {
		return
	}
	for lane, x := range m.logLikelihood {
		if m.all.cells.FiniteAt(lane) {
			continue
		}
		for _, cell := range m.all.cells[1:] {
			cell[lane] = 0
		}
		if !num.IsFinite(x) {
			m.logLikelihood[lane] = math.Inf(-1)
		}
	}
}
