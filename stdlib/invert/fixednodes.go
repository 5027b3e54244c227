package invert

import (
	"math"
	"slices"

	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
)

// fixedNodes holds quadrature nodes that stay at fixed values of u, with the model's predictions there. The likelihood
// and its exact gradient in the means, the covariance and the noise then need no further model evaluation. That is
// accurate while the parameters stay near those to which the nodes were adapted.
type fixedNodes struct {
	nodeCount, copies int
	// batches is indexed by each batch's first unit.
	batches map[int]*nodeBatch
	// anchorMean is the mean of u from which the offsets are measured.
	anchorMean []float64
}

// nodeBatch holds one batch's nodes. noise is the parameter vector at which their likelihoods were last computed.
type nodeBatch struct {
	nodes []nodeColumn
	noise []float64
}

// nodeColumn is one node for each lane.
type nodeColumn struct {
	// offset holds the random elements of u minus anchorMean, and predicted the outputs by row, if the noise is estimated.
	offset, predicted batchedMatrix
	// logWeight is the log quadrature weight for an integral over u.
	logWeight []float64
	conditionalLikelihood
}

// unitComponents holds the mixture components of every unit, as rows of the unit's index: z, root and logScale for each.
type unitComponents [][]float64

func (est *estimator) countComponentValues() int { return est.r + est.r*est.r + 1 }

// findUnitComponents runs the mode search once for each unit.
func (est *estimator) findUnitComponents(theta *parameters, rule *integrationRule, warmStart model.Block) (unitComponents, error) {
	all := make(unitComponents, len(est.Units))
	_, err := est.sumOverBatches(1, 0, func(w *worker, b *batch, _ []float64) error {
		components, err := w.findComponents(b, theta, rule, warmStart)
		for _, c := range components {
			cells := slices.Concat(c.z.cells, c.root.cells, model.Block{c.logScale})
			for lane := range b.units {
				if c.logScale[lane] > math.Inf(-1) {
					all[b.first+lane] = cells.Point(all[b.first+lane], lane)
				}
			}
		}
		return err
	})
	return all, err
}

// loadComponents gathers the components of b's units into its lanes.
func (w *worker) loadComponents(b *batch, all unitComponents) (components []gaussianComponent) {
	r := w.est.r
	size := w.est.countComponentValues()
	for offset := 0; slices.ContainsFunc(all[b.first:b.first+b.units], func(unit []float64) bool { return len(unit) > offset }); offset += size {
		cells := w.allocZeros(size, 1).cells
		c := gaussianComponent{conditionalMode{z: wrapMatrix(r, 1, cells[:r]), root: wrapMatrix(r, r, cells[r:size-1])}, cells[size-1]}
		for lane := range b.laneCount() {
			if unit := all[b.first+lane%b.units]; len(unit) > offset {
				for i, cell := range cells {
					cell[lane] = unit[offset+i]
				}
				continue
			}
			c.logScale[lane] = math.Inf(-1)
			for j := range r {
				c.root.at(j, j)[lane] = 1
			}
		}
		components = append(components, c)
	}
	return components
}

// covarianceInflation widens a matched Gaussian, since importance weights are bounded only if the proposal has the heavier tails.
const covarianceInflation = 2

// isUnderdispersed reports whether a unit's posterior, as matched gives it, extends well beyond the first of its components
// in some direction. The excess second moment is measured along that component's whitened axes.
func (est *estimator) isUnderdispersed(components, matched []float64) bool {
	const maxSecondMoment = 1.3
	scratch, r := &arena{width: 1}, est.r
	view := func(values []float64) (center, root batchedMatrix) {
		cells := model.BroadcastPoint(values[:r+r*r])
		return wrapMatrix(r, 1, cells[:r]), wrapMatrix(r, r, cells[r:])
	}
	if len(components) == 0 {
		return true
	}
	center, root := view(components)
	mean, matchedRoot := view(matched)
	spread := scratch.clone(root)
	for i := range r {
		for j := range i {
			spread.at(j, i)[0] = 0
		}
	}
	scratch.solveLower(matchedRoot, spread)
	for j, offset := range scratch.whiten(root, mean, center).cells {
		secondMoment := offset[0] * offset[0]
		for i := range r {
			secondMoment += spread.at(i, j)[0] * spread.at(i, j)[0] / covarianceInflation
		}
		if secondMoment > maxSecondMoment {
			return true
		}
	}
	return false
}

// matchMoments returns for each unit the Gaussian with the mean of its posterior at theta, and an inflated covariance,
// as the nodes give them. That covers a skewed posterior, or one with a kink, which the curvature at a mode does not.
// A unit whose nodes determine no covariance gets no component.
func (est *estimator) matchMoments(theta *parameters, fixed *fixedNodes) (unitComponents, error) {
	all := make(unitComponents, len(est.Units))
	_, err := est.sumOverBatches(fixed.copies, 0, func(w *worker, b *batch, _ []float64) error {
		m := w.sumFixedNodes(b, theta, fixed, false)
		for _, cell := range slices.Concat(m.z.cells, m.zByZ.cells) {
			b.sumOverCopies(cell)
		}
		negated, identity := w.clone(m.z), w.allocIdentity(est.r)
		negated.multiplyScalar(-1)
		m.zByZ.addProduct(m.z, negated.transpose())
		m.zByZ.multiplyScalar(covarianceInflation)
		w.factorCholesky(m.zByZ)
		root := w.solveCholesky(m.zByZ, identity)
		w.factorCholesky(root)
		cells := slices.Concat(m.z.cells, root.cells, model.Block{w.logDet(root)})
		for lane := range b.units {
			if cells.FiniteAt(lane) {
				all[b.first+lane] = cells.Point(nil, lane)
			}
		}
		return nil
	})
	return all, err
}

// chooseComponents returns the components to which rule is adapted at theta: one for each mode and, for a quasi-random
// rule, another that matches the moments given by the previous nodes, if there are any and they show the need.
func (est *estimator) chooseComponents(theta *parameters, rule *integrationRule, previous *fixedNodes, warmStart model.Block) (unitComponents, error) {
	all, err := est.findUnitComponents(theta, rule, warmStart)
	// The nodes must be many enough to estimate a covariance.
	if err != nil || !rule.isQuasiRandom || previous == nil || previous.nodeCount < est.r*est.r {
		return all, err
	}
	matched, err := est.matchMoments(theta, previous)
	for unit, component := range matched {
		if rule.coversPrior || component != nil && est.isUnderdispersed(all[unit], component) {
			all[unit] = append(all[unit], component...)
		}
	}
	return all, err
}

// drawFixedNodes adapts rule to the components all, at theta, and evaluates the model at its nodes.
func (est *estimator) drawFixedNodes(theta *parameters, rule *integrationRule, all unitComponents) (*fixedNodes, error) {
	// The copies fill two batches, and divide the nodes as evenly as possible.
	steps := (rule.Len()*len(est.Units) + 2*model.BlockSize - 1) / (2 * model.BlockSize)
	fixed := &fixedNodes{nodeCount: rule.Len(), copies: (rule.Len() + steps - 1) / steps, batches: map[int]*nodeBatch{}, anchorMean: slices.Clone(theta.means())}
	if est.isCostly && rule.isQuasiRandom { // one unit fills a batch, so that only those with further components pay for them
		fixed.copies = min(rule.Len(), model.BlockSize)
	}
	batches, err := est.getBatches(fixed.copies)
	if err != nil {
		return nil, err
	}
	for _, b := range batches {
		fixed.batches[b.first] = &nodeBatch{}
	}
	logDet := est.sumLogDiagonal(theta)
	_, err = est.sumOverBatches(fixed.copies, 0, func(w *worker, b *batch, _ []float64) error {
		lanes, rows := &arena{width: b.laneCount()}, &arena{width: b.rows}
		return w.visitNodes(b, theta, rule, w.loadComponents(b, all), func(z batchedMatrix, logWeight []float64) error {
			if err := w.evaluateModel(b, theta, z, valueOnly); err != nil {
				return err
			}
			node := nodeColumn{offset: lanes.multiply(w.selectRandomRows(theta), z), logWeight: lanes.allocColumn(), conditionalLikelihood: est.newConditionalLikelihood(lanes, withNoiseScore)}
			if est.noiseCount > 0 {
				node.predicted = rows.clone(w.predicted)
			} else {
				w.sumRowLikelihoods(b, nil, node.conditionalLikelihood, withNoiseScore)
			}
			vec.Affine(node.logWeight, logWeight, 1, logDet)
			fixed.batches[b.first].nodes = append(fixed.batches[b.first].nodes, node)
			return nil
		})
	})
	return fixed, err
}

// sumLogDiagonal returns the log of the absolute determinant of the factor.
func (est *estimator) sumLogDiagonal(theta *parameters) (sum float64) {
	for a, i := range est.Random {
		sum += math.Log(math.Abs(theta.factorRow(i)[a]))
	}
	return sum
}

// updateLikelihoods computes each node's conditional likelihood at noise, unless it is cached.
func (w *worker) updateLikelihoods(b *batch, stored *nodeBatch, noise []float64) {
	if slices.Equal(stored.noise, noise) {
		return
	}
	stored.noise = slices.Clone(noise)
	for _, node := range stored.nodes {
		w.rows.reset(b.rows)
		w.predicted, w.jacobian = node.predicted, batchedMatrix{}
		for _, cell := range node.all.cells {
			clear(cell)
		}
		w.sumRowLikelihoods(b, noise, node.conditionalLikelihood, withNoiseScore)
	}
}

// sumFixedNodes returns the posterior moments of z at theta. If isBlockDiagonal is true, it omits the products of
// elements that are independent.
func (w *worker) sumFixedNodes(b *batch, theta *parameters, fixed *fixedNodes, isBlockDiagonal bool) moments {
	stored, square, shift := fixed.batches[b.first], w.selectRandomRows(theta), w.allocMatrix(w.est.r, 1)
	w.updateLikelihoods(b, stored, theta.noise)
	for a, i := range w.est.Random {
		vec.Fill(shift.cells[a], fixed.anchorMean[i]-theta.values[i])
	}
	m := w.newMoments(0)
	m.isBlockDiagonal = isBlockDiagonal
	for _, node := range stored.nodes {
		top, z := w.top, w.allocMatrix(w.est.r, 1)
		for a, cell := range z.cells {
			vec.Add(cell, node.offset.cells[a], shift.cells[a])
		}
		w.solveLower(square, z)
		m.addNode(w, node.logWeight, z, node.conditionalLikelihood)
		w.top = top
	}
	m.normalize(w, b)
	return m
}

// integrateFixedNodes is integrateLikelihood for fixed nodes. Its gradient is the exact derivative of its value.
func (est *estimator) integrateFixedNodes(theta *parameters, fixed *fixedNodes, units *effects) (likelihood, error) {
	isBlockDiagonal := est.hasBlockDiagonalFactor()
	sums, err := est.sumOverBatches(fixed.copies, 1+est.parameterCount(), func(w *worker, b *batch, sums []float64) error {
		m := w.sumFixedNodes(b, theta, fixed, isBlockDiagonal)
		sums[0] += m.logLikelihood - float64(b.units)*est.sumLogDiagonal(theta)
		w.addDirectGradient(theta, m, w.allocZeros(est.p, 1), w.allocZeros(est.p, est.r), sums[1:])
		if units != nil {
			w.storeEffects(b, theta, m, units)
		}
		return nil
	})
	if err != nil {
		return likelihood{}, err
	}
	return likelihood{value: sums[0], gradient: sums[1:], direct: sums[1:]}, nil
}
