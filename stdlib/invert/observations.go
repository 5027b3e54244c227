package invert

import (
	"math"
	"slices"

	"github.com/wellposed/wellposed/stdlib/internal/linalg"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/observation"
	"github.com/wellposed/wellposed/stdlib/problem"
	"github.com/wellposed/wellposed/stdlib/table"
)

// boundObservations holds the observations of a batch's rows. If their errors are Gaussian with a fixed covariance, the
// likelihood is a weighted sum of squares: the fast path. Otherwise likelihoods is set, and the fields after it are not.
type boundObservations struct {
	// observedMask has a column for each output, 0 where an observation is missing; the column is nil if none is.
	observedMask model.Block
	likelihoods  []observation.Likelihood
	// predecessors is set, with likelihoods and y, if the noise is correlated between rows.
	predecessors []predecessors
	// y has each output's observations, and weights their reciprocal sds.
	y, weights model.Block
	// whitener replaces weights if the outputs are correlated. It is a q x q matrix for each row.
	whitener batchedMatrix
	// logConstants is the log normalizing constant of each lane, as a block of one column.
	logConstants model.Block
}

// bindObservations sets the boundObservations of b, whose data rows are rows.
func (est *estimator) bindObservations(b *batch, rows []int) (err error) {
	b.observedMask = make(model.Block, est.q)
	y, likelihoods := make(model.Block, est.q), make([]observation.Likelihood, est.q)
	for k := range est.q {
		y[k], likelihoods[k] = table.Gather(est.Observed[k], rows), est.BindObservations(k, rows)
		if est.frozenPredictions != nil && est.ObservationModels.Outputs[k].Traits() != (observation.Traits{}) {
			likelihoods[k] = frozenLikelihood{likelihoods[k], y[k], est.frozenPredictions[k : k+1].Gather(rows)[0]}
		}
		if slices.ContainsFunc(y[k], math.IsNaN) {
			b.observedMask[k] = make([]float64, len(rows))
			for i, value := range y[k] {
				if !math.IsNaN(value) {
					b.observedMask[k][i] = 1
				}
			}
		}
	}
	if serial := est.noiseLayout.serial; serial != nil {
		b.y, b.likelihoods = y, likelihoods
		b.predecessors, err = est.findPredecessors(b, serial)
		return err
	}
	rowConstants := make([]float64, len(rows))
	if est.ObservationModels.Correlation != nil {
		if b.whitener, err = est.buildRowWhiteners(rows, rowConstants); err != nil {
			return err
		}
	} else {
		for _, likelihood := range likelihoods {
			weights, logConstants := est.computeFixedWeights(likelihood)
			if weights == nil {
				b.likelihoods, b.weights = likelihoods, nil
				return nil
			}
			b.weights = append(b.weights, collapseConstant(weights))
			vec.Add(rowConstants, rowConstants, logConstants)
		}
	}
	laneConstants := rowConstants
	if b.rowEnds != nil {
		laneConstants = make([]float64, b.laneCount())
		b.sumRowsIntoLanes(model.Block{laneConstants}, model.Block{rowConstants})
	}
	b.y, b.logConstants = y, model.Block{collapseConstant(laneConstants)}
	return nil
}

// computeFixedWeights is observation.Gaussian.ConstantWeights, extended to a frozenLikelihood. It returns nil if the
// weights are not fixed.
func (est *estimator) computeFixedWeights(likelihood observation.Likelihood) (weights, logConstants []float64) {
	if frozen, ok := likelihood.(frozenLikelihood); ok && est.noiseCount == 0 {
		sd := make([]float64, len(frozen.y))
		frozen.ComputeEquivalentSD(sd, nil, nil)
		likelihood = observation.NewPerRow(sd).Bind(observation.Data{Y: frozen.y})
	}
	if gaussian, ok := likelihood.(observation.Gaussian); ok {
		return gaussian.ConstantWeights()
	}
	return nil, nil
}

// buildRowWhiteners returns the whitening matrix of each of rows, with zeros for missing outputs, and sets logConstants
// to each row's log normalizing constant.
func (est *estimator) buildRowWhiteners(rows []int, logConstants []float64) (batchedMatrix, error) {
	whiteners := wrapMatrix(est.q, est.q, model.NewBlock(est.q*est.q, len(rows)))
	for i, row := range rows {
		var indices []observation.Index
		for k, y := range est.Observed {
			if !math.IsNaN(y[row]) {
				indices = append(indices, observation.Index{Row: row, Output: k})
			}
		}
		if indices == nil {
			continue
		}
		whitener, err := est.NewWhitener(problem.Unit{Observations: indices}, nil)
		if err != nil {
			return whiteners, err
		}
		matrix, err := whitener.Multiply(est.workerPool.Serial(), linalg.Identity(len(indices)))
		if err != nil {
			return whiteners, err
		}
		for m, to := range indices {
			for n, from := range indices {
				whiteners.at(to.Output, from.Output)[i] = matrix.At(m, n)
			}
		}
		logConstants[i] = whitener.LogDet() - float64(len(indices))*num.LogSqrtTwoPi
	}
	return whiteners, nil
}

// addRowLikelihoods accumulates each row's terms in m, from the last model evaluation. On the fast path,
// m.logLikelihood receives the weighted sum of squares instead.
func (w *worker) addRowLikelihoods(b *batch, noise []float64, m conditionalLikelihood) {
	if b.likelihoods == nil {
		w.addWeightedSquares(b, w.predicted, w.jacobian, m)
		return
	}
	layout, terms := w.est.noiseLayout, observation.Terms{LogLikelihood: m.logLikelihood}
	if m.score.cells != nil {
		terms.Score = w.rows.allocColumn()
	}
	if m.information.cells != nil {
		terms.Weight = w.rows.allocColumn()
	}
	for k, likelihood := range b.likelihoods {
		if b.isSerial(k) {
			w.addSerialLikelihood(b, noise, k, m)
			continue
		}
		if m.noiseScore.rows > 0 {
			terms.ParameterScore = m.noiseScore.cells[layout.offsets[k]:layout.offsets[k+1]]
		}
		likelihood.AddLogLikelihood(terms, w.predicted.cells[k], layout.selectOutput(noise, k), &w.workspace)
		if m.score.cells != nil {
			w.addOutputDerivatives(m, w.jacobian.sliceRow(k), terms.Score, terms.Weight)
		}
	}
}

// addWeightedSquares is the fast path of addRowLikelihoods.
func (w *worker) addWeightedSquares(b *batch, predicted, jacobian batchedMatrix, m conditionalLikelihood) {
	a := &w.rows
	residuals := a.allocMatrix(w.est.q, 1)
	for k, residual := range residuals.cells {
		if vec.Sub(residual, b.y[k], predicted.cells[k]); b.observedMask[k] != nil {
			vec.Select(residual, b.observedMask[k], residual, w.zero)
		}
	}
	if b.weights == nil {
		if residuals = a.multiply(b.whitener, residuals); jacobian.cols > 0 {
			jacobian = a.multiply(b.whitener, jacobian)
		}
	}
	for k, residual := range residuals.cells {
		weight := w.one
		if b.weights != nil {
			weight = b.weights[k]
		}
		vec.Mul(residual, residual, weight)
		vec.MulAdd(m.logLikelihood, residual, residual, m.logLikelihood)
		if jacobian.cols > 0 {
			top := a.top
			score, fisherWeight := a.allocColumn(), a.allocColumn()[:len(weight)]
			vec.Mul(score, residual, weight)
			vec.Mul(fisherWeight, weight, weight)
			w.addOutputDerivatives(m, jacobian.sliceRow(k), score, fisherWeight)
			a.top = top
		}
	}
}

// addOutputDerivatives applies the chain rule to one output's score and Fisher weight in its prediction, and adds the
// results to m.score and to the lower triangle of m.information.
func (w *worker) addOutputDerivatives(m conditionalLikelihood, gradient model.Block, score, fisherWeight []float64) {
	top := w.rows.top
	weighted := w.rows.allocColumn()
	for i, derivative := range gradient {
		vec.MulAdd(m.score.cells[i], score, derivative, m.score.cells[i])
		if m.information.cells == nil {
			continue
		}
		vec.Mul(weighted, fisherWeight, derivative)
		for j, other := range gradient[:i+1] {
			vec.MulAdd(m.information.at(i, j), weighted, other, m.information.at(i, j))
		}
	}
	w.rows.top = top
}
