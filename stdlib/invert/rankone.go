package invert

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/internal/linalg"
	"github.com/wellposed/wellposed/stdlib/internal/optimize"
	"github.com/wellposed/wellposed/stdlib/parallel"
	"github.com/wellposed/wellposed/stdlib/table"
)

// generateRankOneStarts returns the most likely parameters that reach the Sobol margin by a rank-one update of the
// covariance of from. Any direction can reach that margin, and each may lead to a different local maximum.
func (est *estimator) generateRankOneStarts(from *parameters, l laplaceApproximation, j *marginEvaluator) ([]*parameters, error) {
	const maxKept = 8
	if j.sense != Sobol || len(est.covParameters) == 1 || !est.hasRegularStructure {
		return nil, nil
	}
	margin, err := j.computeMargin(from)
	if err != nil || margin >= j.minMargin {
		return nil, err
	}
	signal, err := j.computeSignalMatrix(from)
	if err != nil {
		return nil, err
	}
	evaluateDirection := func(_ int, v []float64, _ []initialEstimate) (initialEstimate, bool, error) {
		scratch, theta := &arena{width: 1}, est.cloneParameters(from)
		w, moment := scratch.allocMatrix(len(v), 1), scratch.allocZeros(len(v), len(v))
		direction := mat.NewVecDense(len(v), v)
		length := math.Sqrt((j.minMargin*j.minMargin - margin*margin) / mat.Inner(direction, signal, direction))
		for m, x := range v {
			w.cells[m][0], moment.at(m, m)[0] = length*x, 1
		}
		scratch.solveLower(est.extractFactorBlock(scratch, theta), w)
		if moment.addProduct(w, w.transpose()); !est.projectCovariance(scratch, theta, moment) {
			return initialEstimate{}, false, nil
		}
		laplace, err := est.computeLaplace(theta, nil)
		return initialEstimate{theta, laplace}, true, err
	}
	candidates, err := optimize.Multistart[[]float64, initialEstimate]{
		Pool: est.workerPool, Search: evaluateDirection, IsBetter: isMoreLikely, MaxOptima: maxKept,
		IsSame: func(_, _ initialEstimate) bool { return false }, // nearby starts may still reach different maxima
	}.Run(est.listRankOneDirections(signal, l))
	var starts []*parameters
	for _, candidate := range candidates.Kept {
		starts = append(starts, candidate.theta)
	}
	return starts, err
}

// computeSignalMatrix returns the matrix A for which the squared Sobol margin grows by v' A v when v v' is added to the
// estimated covariance, in the entries that the family uses.
func (j *marginEvaluator) computeSignalMatrix(from *parameters) (*mat.SymDense, error) {
	est := j.est
	random := table.Gather(est.Random, est.estimatedZ)
	var failure error
	squaredMargin := func(inputs ...int) float64 {
		theta := est.cloneParameters(from)
		est.scaleFactor(theta, 0)
		for _, i := range inputs {
			theta.factorRow(i)[est.estimatedZ[0]] = from.sd(i)
		}
		margin, err := j.computeMargin(theta)
		failure = cmp.Or(failure, err)
		return margin * margin
	}
	a, held, diagonal := mat.NewSymDense(len(random), nil), squaredMargin(), make([]float64, len(random))
	for m, i := range random {
		diagonal[m] = squaredMargin(i) - held
		a.SetSym(m, m, diagonal[m]/from.sd(i)/from.sd(i))
		for l := 0; l < m && est.Family == dist.Full; l++ {
			a.SetSym(m, l, (squaredMargin(i, random[l])-held-diagonal[m]-diagonal[l])/2/from.sd(i)/from.sd(random[l]))
		}
	}
	return a, failure
}

// listRankOneDirections returns each estimated input's axis and, in the full family, the generalized eigenvectors of
// signal against the information on the means.
func (est *estimator) listRankOneDirections(signal *mat.SymDense, l laplaceApproximation) (all [][]float64) {
	k, m := len(est.estimatedZ), len(est.meanIndices)
	for a := range k {
		all = append(all, make([]float64, k))
		all[a][a] = 1
	}
	if est.Family != dist.Full {
		return all
	}
	root, inverseRoot := l.factorPseudoInverse(0, m), mat.NewDense(k, m, nil)
	for b, a := range est.estimatedZ {
		inverseRoot.SetRow(b, root.RawRowView(slices.Index(est.meanIndices, est.Random[a])))
	}
	var gain mat.Dense
	gain.Product(inverseRoot.T(), signal, inverseRoot)
	_, vectors, err := linalg.Eigen(parallel.Pool{}, mat.NewSymDense(m, gain.RawMatrix().Data))
	for a := 0; err == nil && a < k; a++ {
		all = append(all, multiplyVector(inverseRoot, mat.Col(nil, a, vectors)))
	}
	return all
}
