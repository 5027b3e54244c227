package invert

import (
	"math"

	"github.com/wellposed/wellposed/stdlib/internal/vec"
)

// moments holds posterior expectations. Each copy of a unit holds the terms of its own nodes, whose total weight is mass.
type moments struct {
	logLikelihood        float64
	mass                 []float64
	z, score, noiseScore batchedMatrix
	zByZ, scoreByZ       batchedMatrix
	// maxLogWeight is the largest log weight so far, to which the sums are relative: a streaming log-sum-exp.
	maxLogWeight []float64
	// isBlockDiagonal is true if only the entries of zByZ within the blocks of the covariance are computed.
	isBlockDiagonal bool
}

// newMoments returns empty sums. scoreSize is the length of u, or 0 if the nodes have no score in u.
func (w *worker) newMoments(scoreSize int) moments {
	est := w.est
	m := moments{
		mass: w.allocZeros(1, 1).cells[0], z: w.allocZeros(est.r, 1), score: w.allocZeros(scoreSize, 1), noiseScore: w.allocZeros(est.noiseCount, 1),
		zByZ: w.allocZeros(est.r, est.r), scoreByZ: w.allocZeros(scoreSize, est.r), maxLogWeight: w.allocColumn(),
	}
	vec.Fill(m.maxLogWeight, -math.MaxFloat64)
	return m
}

// hasBlockDiagonalFactor reports whether the factor is zero outside the blocks whose correlations are estimated.
func (est *estimator) hasBlockDiagonalFactor() bool {
	for a := range est.r {
		for b, x := range est.Factor.RawRowView(a)[:a] {
			if x != 0 && est.blocks[a] != est.blocks[b] {
				return false
			}
		}
	}
	return true
}

// visitProducts calls visit with the indices of each computed entry in the lower triangle of zByZ.
func (m moments) visitProducts(blocks []int, visit func(i, j int)) {
	for i, block := range blocks {
		for j := range i + 1 {
			if !m.isBlockDiagonal || blocks[j] == block {
				visit(i, j)
			}
		}
	}
}

func (m moments) scale(blocks []int, by []float64) {
	vec.Mul(m.mass, m.mass, by)
	for _, g := range [...]batchedMatrix{m.z, m.score, m.noiseScore, m.scoreByZ} {
		g.scaleLanes(by)
	}
	m.visitProducts(blocks, func(i, j int) { vec.Mul(m.zByZ.at(i, j), m.zByZ.at(i, j), by) })
}

// addNode adds the node z, given its log weight for an integral over z and its conditional likelihood.
func (m moments) addNode(w *worker, logWeight []float64, z batchedMatrix, conditional conditionalLikelihood) {
	weight, rescale := w.addLogPrior(conditional.logLikelihood, z), w.allocColumn()
	vec.Add(weight, weight, logWeight)
	copy(rescale, m.maxLogWeight)
	vec.Max(m.maxLogWeight, m.maxLogWeight, weight)
	vec.Sub(weight, weight, m.maxLogWeight)
	vec.Exp(weight, weight)
	if vec.Sub(rescale, rescale, m.maxLogWeight); vec.MaxAbs(rescale) != 0 {
		vec.Exp(rescale, rescale)
		m.scale(w.est.blocks, rescale)
	}
	vec.Add(m.mass, m.mass, weight)
	weighted := w.allocMatrix(z.rows, 1)
	for j, cell := range weighted.cells {
		vec.Mul(cell, z.cells[j], weight)
	}
	m.z.addScaled(1, weighted)
	m.visitProducts(w.est.blocks, func(i, j int) { vec.MulAdd(m.zByZ.at(i, j), z.cells[i], weighted.cells[j], m.zByZ.at(i, j)) })
	m.scoreByZ.addProduct(conditional.score, weighted.transpose())
	for i, cell := range m.score.cells {
		vec.MulAdd(cell, weight, conditional.score.cells[i], cell)
	}
	for a, cell := range m.noiseScore.cells {
		vec.MulAdd(cell, weight, conditional.noiseScore.cells[a], cell)
	}
}

// normalize rescales the copies to a common maximum, divides by each unit's total weight, and sets logLikelihood.
func (m *moments) normalize(w *worker, b *batch) {
	unitMax, rescale, total := w.allocColumn(), w.allocColumn(), w.allocColumn()
	copy(unitMax, m.maxLogWeight)
	for lane, x := range m.maxLogWeight {
		unitMax[lane%b.units] = max(unitMax[lane%b.units], x)
	}
	for lane, x := range m.maxLogWeight {
		rescale[lane] = x - unitMax[lane%b.units]
	}
	vec.Exp(rescale, rescale)
	vec.Mul(total, m.mass, rescale)
	b.sumOverCopies(total)
	vec.Div(rescale, rescale, total)
	m.scale(w.est.blocks, rescale)
	m.zByZ.copyLowerToUpper()
	vec.Log(total, total)
	m.logLikelihood = vec.Sum(total[:b.units]) + vec.Sum(unitMax[:b.units])
}

// computeExcess returns the expectation of z z' - I.
func (m moments) computeExcess(w *worker) batchedMatrix {
	excess := w.clone(m.zByZ)
	for j := range excess.rows {
		vec.Sub(excess.at(j, j), excess.at(j, j), m.mass)
	}
	return excess
}
