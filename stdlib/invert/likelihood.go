package invert

import (
	"math"

	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
)

// likelihood is the marginal log-likelihood at a point, and its gradient in the parameters.
type likelihood struct {
	value    float64
	gradient []float64
	// direct is the gradient by the score-function estimator, which differentiates the density of X and not the model. It
	// stays valid for a discontinuous model, but diverges as a variance nears 0.
	direct []float64
	// isMultimodal is true if the rule found several modes in some unit's posterior.
	isMultimodal bool
}

// effects is the posterior mean and sd of each unit's u.
type effects struct{ mean, sd model.Block }

func (est *estimator) newEffects() *effects {
	return &effects{model.NewBlock(est.p, len(est.Units)), model.NewBlock(est.p, len(est.Units))}
}

// integrateLikelihood computes the marginal likelihood by adaptive quadrature with the given rule, and fills units unless
// it is nil.
func (est *estimator) integrateLikelihood(theta *parameters, rule *integrationRule, units *effects) (likelihood, error) {
	if rule.fixed != nil {
		return est.integrateFixedNodes(theta, rule.fixed, units)
	}
	// Few units would leave SIMD lanes empty, so each is replicated and its copies divide the nodes.
	copies := max(1, min(model.BlockSize/len(est.Units), 4*model.BlockSize/est.Rows, rule.Len()/16))
	// For a large rule, more copies make enough batches for several workers. Each copy repeats the mode search.
	copies *= max(1, min(rule.Len()/(128*copies*max(1, est.r)), 4*model.BlockSize/(copies*len(est.Units)), len(est.Units)/2))
	if est.g.Traits().ContainsODE {
		copies = max(1, min(model.BlockSize/len(est.Units), rule.Len()/8))
	}
	n := est.parameterCount()
	sums, err := est.sumOverBatches(copies, 2+2*n, func(w *worker, b *batch, sums []float64) error {
		components, err := w.findComponents(b, theta, rule, rule.warmStart)
		if err != nil {
			return err
		}
		var m moments
		if rule.isLaplace {
			mode := components[0].conditionalMode
			if m.logLikelihood, err = w.sumLaplaceValues(mode), w.addLaplaceGradient(b, theta, mode, sums[1:1+n]); units != nil {
				m = w.computeLaplaceMoments(mode)
			}
		} else if m, err = w.sumNodes(b, theta, rule, components); err == nil {
			w.addGradients(theta, components[0].conditionalMode, m, sums[1:1+n], sums[1+n:1+2*n])
		}
		if err != nil {
			return err
		}
		sums[0] += m.logLikelihood
		if len(components) > 2 || len(components) == 2 && !rule.coversPrior {
			sums[1+2*n]++
		}
		if units != nil {
			w.storeEffects(b, theta, m, units)
		}
		return nil
	})
	if err != nil {
		return likelihood{}, err
	}
	return likelihood{sums[0], sums[1 : 1+n], sums[1+n : 1+2*n], sums[1+2*n] > 0}, nil
}

// gaussianComponent is one Gaussian of the mixture to which the quadrature nodes are adapted.
type gaussianComponent struct {
	conditionalMode
	// logScale is the log density at its center, up to a constant; -Inf in lanes that do not use it.
	logScale []float64
}

// findComponents returns a component for each mode of each lane, starting with the one nearest the mean, and then the
// distribution of X itself if rule.coversPrior is set. The lanes' multistart runs in lockstep, from both ends of each axis.
func (w *worker) findComponents(b *batch, theta *parameters, rule *integrationRule, warmStart model.Block) ([]gaussianComponent, error) {
	const startDistance, maxAxes, maxLogOdds, minSquaredDistance = 2, 4, 14, 1
	first, err := w.runBatchedLevenbergMarquardt(b, theta, w.loadStart(b, theta, warmStart))
	if err != nil {
		return nil, err
	}
	components := []gaussianComponent{{first, w.logDet(first.root)}}
	for try := 0; rule.searchesModes && try < 2*min(w.est.r, maxAxes); try++ {
		top, z := w.top, w.allocZeros(w.est.r, 1)
		for j := try / 2; j < z.rows; j += maxAxes {
			vec.Fill(z.cells[j], startDistance*float64(1-try%2*2))
		}
		found, err := w.runBatchedLevenbergMarquardt(b, theta, z)
		if err != nil {
			return nil, err
		}
		next := gaussianComponent{found, w.logDet(found.root)}
		for _, old := range components {
			offset := w.whiten(found.root, old.z, found.z)
			for lane, distance := range w.dot(offset, offset) {
				logOdds := found.logPosterior[lane] - next.logScale[lane] - old.logPosterior[lane] + old.logScale[lane]
				if old.logScale[lane] > math.Inf(-1) && !(distance > minSquaredDistance && logOdds > -maxLogOdds) {
					next.logScale[lane] = math.Inf(-1)
				}
			}
		}
		if next.isUsed() {
			components = append(components, next)
		} else {
			w.top = top
		}
	}
	if rule.coversPrior {
		prior := conditionalMode{z: w.allocZeros(w.est.r, 1), root: w.allocIdentity(w.est.r)}
		components = append(components, gaussianComponent{prior, w.allocZeros(1, 1).cells[0]})
	}
	return components, nil
}

func (b gaussianComponent) isUsed() bool {
	for _, x := range b.logScale {
		if x > math.Inf(-1) {
			return true
		}
	}
	return false
}

// visitNodes applies the rule to every component, and calls visit with each node z and its log weight for an integral
// over z. The weight divides by the sum of the components' densities (the balance heuristic of multiple importance sampling).
func (w *worker) visitNodes(b *batch, theta *parameters, rule *integrationRule, components []gaussianComponent, visit func(z batchedMatrix, logWeight []float64) error) error {
	node, logWeight := w.allocMatrix(w.est.r, 1), w.allocColumn()
	var ridge ridge
	if rule.followsRidge {
		ridge = w.findRidge(theta, components)
	}
	for index, component := range components {
		for step, top := 0, w.top; step*b.copies < rule.Len(); step, w.top = step+1, top {
			rule.loadNodes(b, step, node, logWeight)
			z := w.unwhiten(component.root, node, component.z)
			if rule.followsRidge && index == 0 {
				if err := w.projectOntoRidge(b, theta, ridge, node, z, logWeight); err != nil {
					return err
				}
			}
			vec.Sub(logWeight, logWeight, w.computeLogMixtureDensity(components, index, node, z))
			if err := visit(z, logWeight); err != nil {
				return err
			}
		}
	}
	return nil
}

// sumNodes returns the posterior moments under the rule.
func (w *worker) sumNodes(b *batch, theta *parameters, rule *integrationRule, components []gaussianComponent) (moments, error) {
	m := w.newMoments(w.est.p)
	err := w.visitNodes(b, theta, rule, components, func(z batchedMatrix, logWeight []float64) error {
		conditional, err := w.evaluateConditional(b, theta, z, withScore)
		if err == nil {
			m.addNode(w, logWeight, z, conditional)
		}
		return err
	})
	m.normalize(w, b)
	return m, err
}

// computeLogMixtureDensity returns the log of the sum of the components' densities at z, which is the image of node under
// components[index]. It is +Inf in the lanes that do not use that component.
func (w *worker) computeLogMixtureDensity(components []gaussianComponent, index int, node, z batchedMatrix) []float64 {
	logDensity := w.addLogPrior(components[index].logScale, node)
	if len(components) == 1 {
		return logDensity
	}
	sum := w.allocColumn()
	vec.Fill(sum, 1)
	for i, other := range components {
		if i != index {
			ratio := w.addLogPrior(other.logScale, w.whiten(other.root, z, other.z))
			vec.Sub(ratio, ratio, logDensity)
			vec.Exp(ratio, ratio)
			vec.Add(sum, sum, ratio)
		}
	}
	vec.Log(sum, sum)
	vec.Add(logDensity, logDensity, sum)
	for lane, x := range components[index].logScale {
		if math.IsInf(x, -1) {
			logDensity[lane] = math.Inf(1)
		}
	}
	return logDensity
}

// addGradients accumulates both gradient estimators from the moments. The posterior's score has mean 0, so it serves as a
// control variate, with the coefficient that removes all quadrature error for a linear model.
func (w *worker) addGradients(theta *parameters, first conditionalMode, m moments, gradient, direct []float64) {
	est := w.est
	complement, gain := w.computeGain(theta, first)
	meanGradient, factorGradient := w.multiply(complement, m.score), w.multiply(complement, m.scoreByZ)
	meanGradient.addProduct(gain, m.z)
	factorGradient.addProduct(gain, m.computeExcess(w))
	est.addGradient(gradient, theta, meanGradient, factorGradient, m.noiseScore)
	w.addDirectGradient(theta, m, meanGradient, factorGradient, direct)
}

// addDirectGradient accumulates the score-function estimator. It overwrites the rows of meanGradient and factorGradient
// that belong to random elements of u, and uses the others.
func (w *worker) addDirectGradient(theta *parameters, m moments, meanGradient, factorGradient batchedMatrix, direct []float64) {
	square, z, excess := w.selectRandomRows(theta), w.clone(m.z), m.computeExcess(w)
	w.solveLowerTransposed(square, z)
	w.solveLowerTransposed(square, excess)
	for a, i := range w.est.Random {
		copy(meanGradient.cells[i], z.cells[a])
		for c := range w.est.r {
			copy(factorGradient.at(i, c), excess.at(a, c))
		}
	}
	w.est.addGradient(direct, theta, meanGradient, factorGradient, m.noiseScore)
}

// addGradient accumulates the gradient in the parameter vector, given each lane's gradients in the mean, the factor and the noise.
func (est *estimator) addGradient(gradient []float64, theta *parameters, meanGradient, factorGradient, noiseGradient batchedMatrix) {
	means, covValues, noises := est.splitParameters(gradient)
	for a, i := range est.meanIndices {
		means[a] += vec.Sum(meanGradient.cells[i])
	}
	for a, d := range est.covParameters {
		derivative := sumAlongDirection(d.factor, factorGradient)
		if e := d.factor[0]; d.isRelative { // the row is renormalized, which removes the radial component
			row := theta.factorRow(e.row)
			for c, x := range row {
				derivative -= x * row[e.col] / (est.SD[e.row] * est.SD[e.row]) * vec.Sum(factorGradient.at(e.row, c))
			}
			derivative *= est.getDiagonalEntry(theta, e.row)
		}
		covValues[a] += derivative
	}
	for k, cell := range noiseGradient.cells {
		noises[k] += vec.Sum(cell)
	}
}

// sumAlongDirection returns the Frobenius product of the sparse matrix direction with g, summed over the lanes.
func sumAlongDirection(direction []sparseEntry, g batchedMatrix) (sum float64) {
	for _, e := range direction {
		sum += e.weight * vec.Sum(g.at(e.row, e.col))
	}
	return sum
}

func (w *worker) storeEffects(b *batch, theta *parameters, m moments, units *effects) {
	theta = w.est.toOriginalBasis(theta)
	shift, square := w.multiply(theta.factor, m.z), w.multiply(w.multiply(theta.factor, m.zByZ), theta.factor.transpose())
	for i, cell := range shift.cells {
		b.sumOverCopies(cell)
		b.sumOverCopies(square.at(i, i))
		for lane, x := range cell[:b.units] {
			units.mean[i][b.first+lane] = theta.values[i] + x
			units.sd[i][b.first+lane] = math.Sqrt(max(0, square.at(i, i)[lane]-x*x))
		}
	}
}
