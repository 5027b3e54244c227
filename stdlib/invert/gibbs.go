package invert

import (
	"math"

	"gonum.org/v1/gonum/stat/distuv"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/num"
)

// updateCentered draws the mean and then the covariance given every X. Under the conjugate prior these are Gibbs steps;
// under any other they are Metropolis-Hastings proposals from the conditional under a flat prior.
func (c *chain) updateCentered() error {
	if len(c.est.estimatedZ) == 0 || !c.est.hasRegularStructure {
		return nil
	}
	before := c.previous
	copy(before.values, c.theta.values)
	mean, squares, n := c.computeScatter(c.scratch)
	if err := c.updateMean(mean, n); err != nil {
		return err
	}
	weighted := c.scratch.clone(mean)
	weighted.multiplyScalar(n)
	squares.addProduct(weighted, mean.transpose())
	if err := c.updateCov(squares, n); err != nil {
		return err
	}
	if c.constraint != nil {
		if err := c.updateCovScale(squares, n); err != nil {
			return err
		}
	}
	c.restandardize(c.scratch, before, c.theta)
	c.logPrior = c.prior.logDensity(c.scratch, c.theta)
	return nil
}

// updateNoiseCentered takes a random-walk Metropolis step in the noise parameters, given every X.
func (c *chain) updateNoiseCentered() error {
	normals := c.proposal.sampleNormals(c.est.noiseCount, c.scalarRNG)
	copy(c.proposed.values, c.theta.values)
	for a := range normals {
		c.proposed.noise[a] += 2.4 / math.Sqrt(float64(len(normals))) * vec.Dot(c.noiseRoot.RawRowView(a), normals)
	}
	logPrior, isFeasible := c.evaluateProposedPrior()
	if !isFeasible {
		return nil
	}
	logRatio := logPrior - c.logPrior
	for _, p := range c.batches {
		c.reset(p.laneCount())
		m, err := c.evaluateConditional(p.batch, c.proposed, p.current.z, valueOnly)
		if err != nil {
			return err
		}
		copy(p.proposed.logLikelihood, m.logLikelihood)
		logRatio += vec.Sum(m.logLikelihood) - vec.Sum(p.current.logLikelihood)
	}
	moved, err := c.acceptOrReject(logRatio, math.NaN())
	if moved {
		c.logPrior = logPrior
		for _, p := range c.batches {
			copy(p.current.logLikelihood, p.proposed.logLikelihood)
		}
	}
	return err
}

// computeLogPriorRatio returns the log ratio of the prior to the one that the conditional draws assume.
func (c *chain) computeLogPriorRatio(theta *parameters) float64 {
	if c.prior.weight > 0 {
		return 0
	}
	return c.prior.logDensity(c.scratch, theta) - c.est.computeLogDetFactor(theta)
}

// updateMean draws the population mean given mean, the average of n values of z, and recenters mean if it moves.
func (c *chain) updateMean(mean batchedMatrix, n float64) error {
	weight, shift := c.prior.weight, c.scratch.allocZeros(mean.rows, 1)
	if weight > 0 {
		shift, _ = c.prior.whitenHyperparameters(c.scratch, c.theta)
	}
	for m, cell := range shift.cells {
		cell[0] = (weight*cell[0]+n*mean.cells[m][0])/(weight+n) + c.scalarRNG.NormFloat64()/math.Sqrt(weight+n)
	}
	copy(c.proposed.values, c.theta.values)
	c.est.shiftMeans(c.proposed, shift)
	margin := math.NaN()
	if c.est.isLinearGaussian() {
		margin = c.margin
	}
	moved, err := c.acceptOrReject(c.computeLogPriorRatio(c.proposed)-c.computeLogPriorRatio(c.theta), margin)
	if moved {
		mean.addScaled(-1, shift)
	}
	return err
}

// updateCov draws the covariance given squares, the sum of z z', and transforms squares to the new factor.
func (c *chain) updateCov(squares batchedMatrix, n float64) error {
	est, scratch := c.est, c.scratch
	k, inputs := squares.rows, 1.0
	if est.Family == dist.Scale {
		inputs = float64(k)
	}
	scale, dof := scratch.clone(squares), inputs*n-1
	if c.prior.weight > 0 {
		offset, root := c.prior.whitenHyperparameters(scratch, c.theta)
		offset.multiplyScalar(math.Sqrt(c.prior.weight))
		root.multiplyScalar(1 / math.Sqrt(inputs))
		scale.addProduct(offset, offset.transpose())
		scale.addProduct(root, root.transpose())
		dof = c.prior.dof + inputs*(n+1)
	}
	if dof <= 0 || est.Family == dist.Full && dof <= float64(k-1) {
		return nil
	}
	moment := c.sampleInverseWishart(scale, dof)
	copy(c.proposed.values, c.theta.values)
	if !est.projectCovariance(scratch, c.proposed, moment) {
		return nil
	}
	moved, err := c.acceptOrReject(c.computeLogPriorRatio(c.proposed)-c.computeLogPriorRatio(c.theta), math.NaN())
	if moved {
		scratch.solveLower(moment, squares)
		scratch.solveLower(moment, squares.transpose())
	}
	return err
}

// sampleInverseWishart draws a covariance in the family, by the Bartlett decomposition if it is full. It overwrites scale.
func (c *chain) sampleInverseWishart(scale batchedMatrix, dof float64) batchedMatrix {
	chiSquare := func(dof float64) float64 { return distuv.ChiSquared{K: dof, Src: c.scalarRNG}.Rand() }
	switch k := scale.rows; c.est.Family {
	case dist.Scale:
		scale.multiplyScalar(float64(k) / chiSquare(dof))
	case dist.Diagonal:
		for m := range k {
			scale.at(m, m)[0] /= chiSquare(dof)
		}
	default:
		bartlett := c.scratch.allocMatrix(k, k)
		c.scratch.factorCholesky(scale)
		for m := range k {
			bartlett.at(m, m)[0] = math.Sqrt(chiSquare(dof - float64(m)))
			for l := range m {
				bartlett.at(m, l)[0], scale.at(l, m)[0] = c.scalarRNG.NormFloat64(), 0
			}
		}
		c.scratch.solveLower(bartlett, scale.transpose())
		return c.scratch.multiply(scale, scale.transpose())
	}
	return scale
}

// updateCovScale takes Metropolis steps of log-uniform size in the overall scale of the covariance. It keeps the chain
// mixing when the constraint rejects every draw of updateCov.
func (c *chain) updateCovScale(squares batchedMatrix, n float64) error {
	const steps = 4
	count, trace := n*float64(squares.rows), 0.0
	for m := range squares.rows {
		trace += squares.at(m, m)[0]
	}
	logPrior := c.prior.logDensity(c.scratch, c.theta)
	for range steps {
		factor := math.Exp(c.scalarRNG.NormFloat64() * math.Pow(30, -c.scalarRNG.Float64()) * 2 / math.Sqrt(count))
		copy(c.proposed.values, c.theta.values)
		c.est.scaleFactor(c.proposed, factor)
		nextPrior, margin := c.prior.logDensity(c.scratch, c.proposed), math.NaN()
		if !num.IsFinite(nextPrior) {
			continue
		}
		if c.constraint.isHomogeneous() {
			margin = c.margin * factor
		}
		moved, err := c.acceptOrReject(nextPrior-logPrior-count*math.Log(factor)-trace*(1/(factor*factor)-1)/2, margin)
		if err != nil {
			return err
		}
		if moved {
			logPrior, trace = nextPrior, trace/(factor*factor)
		}
	}
	return nil
}
