package invert

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/linalg"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/observation"
	"github.com/wellposed/wellposed/stdlib/parallel"
)

// noiseStep is the step of central differences in an unconstrained noise parameter.
const noiseStep = 1e-5

// noiseSensitivity is the dependence of a batch's whitened Jacobian on each noise parameter, at the lanes' modes. It
// comes from differences of the Fisher weights, so it serves any observation model, as the Gaussian noise that has the
// same information. For a parameter that is the log of a constant sd, logSD is 1 and jacobian the whitened Jacobian.
type noiseSensitivity struct {
	// logSD is the derivative of each observation's log equivalent sd. Its cell is nil for an output without the parameter.
	logSD batchedMatrix
	// jacobian is minus the derivative of the whitened Jacobian, by rows of the batch, with nil cells likewise.
	jacobian batchedMatrix
	// information is minus half the derivative of each lane's information on u.
	information batchedMatrix
}

// computeNoiseSensitivities returns the sensitivity to each noise parameter. It is valid until the next model evaluation.
func (w *worker) computeNoiseSensitivities(b *batch, theta *parameters, mode conditionalMode) ([]noiseSensitivity, error) {
	est, rows := w.est, &w.rows
	if est.noiseCount == 0 {
		return nil, nil
	}
	if !mode.isLastEvaluated {
		if _, err := w.evaluateNearAnchor(b, theta, mode.z); err != nil {
			return nil, err
		}
	}
	whitened, weights := rows.allocMatrix(est.q, est.p), rows.allocMatrix(est.q, 1)
	for k := range est.q {
		w.whitenJacobian(b, theta.noise, k, whitened.sliceRow(k), weights.cells[k])
	}
	all, shifted := make([]noiseSensitivity, est.noiseCount), slices.Clone(theta.noise)
	for a := range all {
		s := noiseSensitivity{wrapMatrix(est.q, 1, make(model.Block, est.q)), wrapMatrix(est.q, est.p, make(model.Block, est.q*est.p)), w.allocMatrix(est.p, est.p)}
		for k := range est.q {
			if !est.noiseLayout.affectsOutput(a, k) {
				continue
			}
			below := rows.allocMatrix(est.p+1, 1) // the whitened Jacobian, then the weight
			above := rows.allocMatrix(est.p+1, 1)
			for side, dst := range [...]batchedMatrix{below, above} {
				shifted[a] = theta.noise[a] + float64(2*side-1)*noiseStep
				w.whitenJacobian(b, shifted, k, dst.cells[:est.p], dst.cells[est.p])
			}
			below.addScaled(-1, above)
			below.multiplyScalar(0.5 / noiseStep)
			copy(s.jacobian.sliceRow(k), below.cells)
			s.logSD.cells[k], rows.top = below.cells[est.p], rows.top-est.p-1
			vec.Div(s.logSD.cells[k], s.logSD.cells[k], weights.cells[k])
			vec.Select(s.logSD.cells[k], weights.cells[k], s.logSD.cells[k], w.zero)
		}
		shifted[a], all[a] = theta.noise[a], s
		w.sumSymmetricProduct(b, s.information, whitened.transpose(), s.jacobian)
	}
	return all, nil
}

// whitenJacobian sets weight to the reciprocal equivalent sd of output k at the last evaluation's predictions, and dst
// to the whitened gradient of that output.
func (w *worker) whitenJacobian(b *batch, noise []float64, k int, dst model.Block, weight []float64) {
	if b.isSerial(k) {
		w.whitenSerially(b, noise, k, dst, w.jacobian.sliceRow(k), weight)
		return
	}
	terms := observation.Terms{LogLikelihood: dst[0], Score: w.rows.allocColumn(), Weight: weight} // only Weight is used
	b.likelihoods[k].AddLogLikelihood(terms, w.predicted.cells[k], w.est.noiseLayout.selectOutput(noise, k), &w.workspace)
	w.rows.top--
	vec.Sqrt(weight, weight)
	for j, derivative := range w.jacobian.sliceRow(k) {
		vec.Mul(dst[j], derivative, weight)
	}
}

// sumSymmetricProduct sets each lane of dst to the symmetric part of x y, summed over its rows.
func (w *worker) sumSymmetricProduct(b *batch, dst, x, y batchedMatrix) {
	product := w.rows.allocMatrix(1, 1).cells
	for i := range dst.rows {
		for j := range i + 1 {
			sumProducts(product[0], nil, x, y, i, j, 0, x.cols)
			sumProducts(product[0], product[0], x, y, j, i, 0, x.cols)
			vec.Affine(product[0], product[0], 0.5, 0)
			if b.rowEnds == nil {
				copy(dst.at(i, j), product[0])
			} else {
				b.sumRowsIntoLanes(dst.cells[i*dst.cols+j:], product)
			}
		}
	}
	w.rows.top--
	dst.copyLowerToUpper()
}

// sumCells returns the sum over all cells and lanes of g.
func sumCells(g batchedMatrix) (sum float64) {
	for _, cell := range g.cells {
		if cell != nil {
			sum += vec.Sum(cell)
		}
	}
	return sum
}

// sumCellProducts returns the Frobenius product of x and y, summed over the lanes.
func sumCellProducts(x, y batchedMatrix) (sum float64) {
	for i := range x.rows {
		for j := range x.cols {
			if x.at(i, j) != nil && y.at(i, j) != nil {
				sum += vec.Dot(x.at(i, j), y.at(i, j))
			}
		}
	}
	return sum
}

// addNoiseInformation accumulates the expected information on the noise parameters with X integrated out, for the
// equivalent Gaussian noise, in marginal. covRoot' covRoot is each lane's posterior covariance of u.
func (w *worker) addNoiseInformation(b *batch, all []noiseSensitivity, covRoot batchedMatrix, marginal *mat.SymDense) {
	byRow := b.broadcastToRows(&w.rows, covRoot).transpose()
	projected, explained := make([]batchedMatrix, len(all)), make([]batchedMatrix, len(all))
	for a, s := range all {
		projected[a], explained[a] = w.rows.multiply(s.jacobian, byRow), w.multiply(w.multiply(covRoot, s.information), covRoot.transpose())
		for c, other := range all[:a+1] {
			addToEntry(marginal, a, c, 2*sumCellProducts(s.logSD, other.logSD)-4*sumCellProducts(projected[a], projected[c])+2*sumCellProducts(explained[a], explained[c]))
		}
	}
}

// addCompleteNoiseInformation accumulates the expected information on the noise parameters given X, at the last
// evaluation's predictions, in the row-major matrix complete.
func (w *worker) addCompleteNoiseInformation(b *batch, noise, complete []float64) {
	est, top := w.est, w.rows.top
	for k, likelihood := range b.likelihoods {
		if b.isSerial(k) {
			w.addSerialInformation(b, noise, k, complete)
			continue
		}
		first, count := est.noiseLayout.offsets[k], len(est.noiseLayout.selectOutput(noise, k))
		terms := observation.Terms{LogLikelihood: w.rows.allocColumn(), ParameterWeight: w.rows.allocMatrix(count, count).cells}
		likelihood.AddLogLikelihood(terms, w.predicted.cells[k], est.noiseLayout.selectOutput(noise, k), &w.workspace)
		for i, column := range terms.ParameterWeight {
			complete[(first+i/count)*est.noiseCount+first+i%count] += vec.Sum(column)
		}
		w.rows.top = top
	}
}

// addPositivePart adds to dst the positive semidefinite part of the symmetric matrix a.
func addPositivePart(dst, a *mat.SymDense) {
	values, vectors, err := linalg.Eigen(parallel.Pool{}, a)
	for j := 0; err == nil && j < len(values); j++ {
		dst.SymRankOne(dst, math.Max(0, values[j]), vectors.ColView(j))
	}
}
