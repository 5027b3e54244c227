package invert

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
)

// parameters is a value of the mean of u, the Cholesky factor of its covariance, and the noise. The matrices' cells are
// broadcast columns; those of factor are nil at structural zeros.
type parameters struct {
	mean, factor batchedMatrix
	// values backs both: the mean, the factor row by row, and then the unconstrained noise parameters.
	values, noise []float64
}

// newParameters returns the problem's starting values.
func (est *estimator) newParameters() *parameters {
	values := make([]float64, est.p+est.p*est.r+est.noiseCount)
	cells := model.BroadcastPoint(values)
	theta := &parameters{wrapMatrix(est.p, 1, cells[:est.p]), wrapMatrix(est.p, est.r, cells[est.p:est.p+est.p*est.r]), values, values[est.p+est.p*est.r:]}
	copy(values, est.Mean)
	for a, parameter := range est.noiseLayout.parameters {
		theta.noise[a] = parameter.Start
	}
	used := make([]bool, est.p*est.r)
	for _, d := range est.covParameters {
		for _, e := range d.factor {
			used[e.row*est.r+e.col] = true
		}
	}
	for a, i := range est.Random {
		copy(values[est.p+i*est.r:], est.Factor.RawRowView(a))
	}
	for i, free := range used {
		if !free && values[est.p+i] == 0 {
			theta.factor.cells[i] = nil
		}
	}
	return theta
}

func (est *estimator) cloneParameters(theta *parameters) *parameters {
	other := est.newParameters()
	copy(other.values, theta.values)
	return other
}

// factorRow returns a mutable view of row i of the factor.
func (theta *parameters) factorRow(i int) []float64 {
	p, r := theta.factor.rows, theta.factor.cols
	return theta.values[p+i*r : p+(i+1)*r]
}

func (theta *parameters) means() []float64 { return theta.values[:theta.factor.rows] }

func (theta *parameters) sd(i int) (length float64) {
	for _, x := range theta.factorRow(i) {
		length = math.Hypot(length, x)
	}
	return length
}

func (theta *parameters) listSDs() []float64 {
	sds := make([]float64, theta.factor.rows)
	for i := range sds {
		sds[i] = theta.sd(i)
	}
	return sds
}

func (theta *parameters) computeCov() *mat.SymDense {
	cov := mat.NewSymDense(theta.factor.rows, nil)
	if p, r := theta.factor.rows, theta.factor.cols; r > 0 {
		cov.SymOuterK(1, mat.NewDense(p, r, theta.values[p:p+p*r]))
	}
	return cov
}

// pack writes the estimated parameters of theta to x, and returns x.
func (est *estimator) pack(x []float64, theta *parameters) []float64 {
	means, covValues, noises := est.splitParameters(x)
	for a, i := range est.meanIndices {
		means[a] = theta.values[i]
	}
	for a, d := range est.covParameters {
		e := d.factor[0]
		if covValues[a] = theta.factorRow(e.row)[e.col] / e.weight; d.isRelative {
			covValues[a] /= est.getDiagonalEntry(theta, e.row)
		}
	}
	copy(noises, theta.noise)
	return x
}

// unpack is the inverse of pack.
func (est *estimator) unpack(theta *parameters, x []float64) *parameters {
	means, covValues, noises := est.splitParameters(x)
	for a, i := range est.meanIndices {
		theta.values[i] = means[a]
	}
	for a, d := range est.covParameters {
		for _, e := range d.factor {
			theta.factorRow(e.row)[e.col] = covValues[a] * e.weight
		}
	}
	for _, a := range est.heldSDZ {
		theta.factorRow(est.Random[a])[a] = 1
	}
	est.restoreHeldSDs(theta)
	copy(theta.noise, noises)
	return theta
}

// getDiagonalEntry returns the diagonal entry of the factor in the row of element i of u.
func (est *estimator) getDiagonalEntry(theta *parameters, i int) float64 {
	return theta.factorRow(i)[slices.Index(est.Random, i)]
}

// restoreHeldSDs rescales the rows of the factor whose sd is held, which preserves the correlations.
func (est *estimator) restoreHeldSDs(theta *parameters) {
	for _, a := range est.heldSDZ {
		i := est.Random[a]
		vec.Affine(theta.factorRow(i), theta.factorRow(i), est.SD[i]/theta.sd(i), 0)
	}
}

// selectRandomRows returns a view of the factor without the rows of the elements that do not vary, which is square.
func (w *worker) selectRandomRows(theta *parameters) batchedMatrix {
	if w.est.r == w.est.p {
		return theta.factor
	}
	w.squareCells = w.squareCells[:0]
	for _, i := range w.est.Random {
		w.squareCells = append(w.squareCells, theta.factor.sliceRow(i)...)
	}
	return wrapMatrix(w.est.r, w.est.r, w.squareCells)
}

func (est *estimator) toVector(theta *parameters) []float64 {
	return est.pack(make([]float64, est.parameterCount()), theta)
}

func (est *estimator) fromVector(x []float64) *parameters { return est.unpack(est.newParameters(), x) }

// scaleFactor multiplies the estimated sds by multiplier.
func (est *estimator) scaleFactor(theta *parameters, multiplier float64) {
	for _, a := range est.freeSDZ {
		row := theta.factorRow(est.Random[a])
		for b := range row {
			row[b] *= multiplier
		}
	}
}

// extractFactorBlock copies the estimated block of the factor into a square matrix of one lane.
func (est *estimator) extractFactorBlock(scratch *arena, theta *parameters) batchedMatrix {
	g := scratch.allocMatrix(len(est.estimatedZ), len(est.estimatedZ))
	for m, a := range est.estimatedZ {
		for n, b := range est.estimatedZ {
			g.at(m, n)[0] = theta.factorRow(est.Random[a])[b]
		}
	}
	return g
}

// setFactorBlock is the inverse of extractFactorBlock. It reads only the entries that the family has.
func (est *estimator) setFactorBlock(theta *parameters, g batchedMatrix) {
	for m, a := range est.estimatedZ {
		for n, b := range est.estimatedZ {
			if cell := theta.factor.at(est.Random[a], b); cell != nil {
				cell[0] = g.at(m, n)[0]
			}
		}
	}
}

// projectCovariance sets the estimated covariance to the projection of L moment L' onto the family, where L is its
// factor. It overwrites moment, and reports whether the result is positive definite.
func (est *estimator) projectCovariance(scratch *arena, theta *parameters, moment batchedMatrix) bool {
	for m, a := range est.estimatedZ {
		for n, b := range est.estimatedZ[:m] {
			if moment.at(n, m)[0] = 0; est.blocks[a] != est.blocks[b] {
				moment.at(m, n)[0] = 0
			}
		}
	}
	for _, d := range est.covParameters {
		if len(d.factor) > 1 {
			est.averageSharedVariances(d, moment)
		}
	}
	scratch.factorCholesky(moment)
	factor := scratch.multiply(est.extractFactorBlock(scratch, theta), moment)
	if !factor.cells.Finite() {
		return false
	}
	est.setFactorBlock(theta, factor)
	est.restoreHeldSDs(theta)
	return true
}

// averageSharedVariances replaces the diagonal entries of moment that share the scale d by their mean.
func (est *estimator) averageSharedVariances(d covarianceParameter, moment batchedMatrix) {
	var sum, count float64
	for pass := range 2 {
		for _, e := range d.factor {
			if e.row != est.Random[e.col] {
				continue
			}
			if m, _ := slices.BinarySearch(est.estimatedZ, e.col); pass == 0 {
				sum, count = sum+moment.at(m, m)[0], count+1
			} else {
				moment.at(m, m)[0] = sum / count
			}
		}
	}
}
