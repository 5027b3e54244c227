package posed

import (
	"math"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/information"
	"github.com/wellposed/wellposed/stdlib/internal/linalg"
	"github.com/wellposed/wellposed/stdlib/parallel"
)

const (
	// The Fisher condition is tested in directions where noise-free observations retain minWeight of the information in X;
	// without a floor the ratio cannot be estimated. If minSensitivityWeight changes the verdict, it is Undecided.
	minWeight, minSensitivityWeight = 0.02, 0.005
	// significance is the number of standard errors by which an eigenvalue must exceed a threshold.
	significance = 2
	// minRelativeBias covers the bias of a ratio that the coarse estimates do not reveal, such as that of self-normalized
	// importance sampling.
	minRelativeBias = 0.015
)

// batchEstimates holds each batch's estimate of an information matrix.
type batchEstimates [batchCount]*mat.Dense

func (e batchEstimates) computeMean() *mat.Dense {
	sum := mat.DenseCopyOf(e[0])
	for _, batch := range e[1:] {
		sum.Add(sum, batch)
	}
	sum.Scale(1.0/batchCount, sum)
	return sum
}

func asSymmetric(a *mat.Dense) *mat.SymDense {
	return mat.NewSymDense(a.RawMatrix().Rows, a.RawMatrix().Data)
}

// project returns the estimates in the coordinates of a basis.
func (e batchEstimates) project(basis *mat.Dense) (reduced batchEstimates, err error) {
	for b, batch := range e {
		half, err := linalg.Mul(parallel.Pool{}, batch, basis)
		if err != nil {
			return reduced, err
		}
		if reduced[b], err = linalg.Mul(parallel.Pool{}, basis.T(), half); err != nil {
			return reduced, err
		}
	}
	return reduced, nil
}

// computeAlong returns the mean of v' e v over the batches, and its standard error.
func (e batchEstimates) computeAlong(v mat.Vector) (mean, se float64) {
	var values [batchCount]float64
	for b, batch := range e {
		values[b] = mat.Inner(v, batch, v)
	}
	return computeMeanAndSE(values[:])
}

// signalDirections is the eigendecomposition of the noise-free information.
type signalDirections struct {
	weights []float64
	// tested and extended are whitening bases for the weights above minWeight and above minSensitivityWeight. A basis
	// is nil if it adds no direction.
	tested, extended *mat.Dense
}

// findDirections decomposes the mean of the estimates. Eigenvalues within sampling error count as 0.
func (e batchEstimates) findDirections() (d signalDirections, err error) {
	weights, vectors, err := linalg.Eigen(parallel.Pool{}, asSymmetric(e.computeMean()))
	if err != nil {
		return d, err
	}
	testedCount, extendedCount := 0, 0
	for j, weight := range weights {
		if extendedCount < j || weight <= minSensitivityWeight {
			break
		}
		// The largest eigenvalue of an n x n matrix of errors is about sqrt(2 n) of their sds.
		if _, se := e.computeAlong(vectors.ColView(j)); weight > (math.Sqrt(2*float64(len(weights)))+significance)*se {
			if extendedCount++; testedCount == j && weight > minWeight+significance*se {
				testedCount++
			}
		}
	}
	if testedCount > 0 {
		d.tested = information.BuildWhiteningBasis(weights[:testedCount], vectors)
	}
	if extendedCount > testedCount {
		d.extended = information.BuildWhiteningBasis(weights[:extendedCount], vectors)
	}
	for _, weight := range weights {
		d.weights = append(d.weights, min(max(weight, 0), 1))
	}
	return d, nil
}

// ratioEstimate is the least generalized eigenvalue of two information matrices, with its jackknife standard error
// and an estimate of the magnitude of its bias.
type ratioEstimate struct{ ratio, se, bias float64 }

func (c ratioEstimate) clampRatio() float64 { return min(max(c.ratio, 0), 1) }

// computeVerdict tests the ratio against 1/constant.
func (c ratioEstimate) computeVerdict(constant float64) string {
	halfWidth := studentQuantile*c.se + c.bias
	return classifyInterval(c.ratio-halfWidth-1/constant, c.ratio+halfWidth-1/constant)
}

// estimateRatio returns the ratio on the span of basis. Its bias includes the change from each coarse estimate.
func estimateRatio(observed, signal informationEstimate, basis *mat.Dense) (ratioEstimate, error) {
	c, err := jackknifeRatio(observed.fine, signal.fine, basis)
	if err != nil {
		return c, err
	}
	c.bias += minRelativeBias * math.Abs(c.ratio)
	for _, pair := range [][2]batchEstimates{{observed.coarse, signal.fine}, {observed.fine, signal.coarse}} {
		coarse, err := jackknifeRatio(pair[0], pair[1], basis)
		if err != nil {
			return c, err
		}
		c.bias += math.Abs(coarse.ratio - c.ratio)
	}
	return c, nil
}

func jackknifeRatio(observed, signal batchEstimates, basis *mat.Dense) (c ratioEstimate, err error) {
	if observed, err = observed.project(basis); err != nil {
		return c, err
	}
	if signal, err = signal.project(basis); err != nil {
		return c, err
	}
	all := [2]*mat.Dense{observed.computeMean(), signal.computeMean()}
	if c.ratio, err = computeMinRatio(all[0], all[1]); err != nil {
		return c, err
	}
	var without [batchCount]float64
	for b := range without {
		var rest [2]mat.Dense
		for k, batch := range []*mat.Dense{observed[b], signal[b]} {
			rest[k].Scale(-1.0/batchCount, batch)
			rest[k].Add(&rest[k], all[k])
		}
		if without[b], err = computeMinRatio(&rest[0], &rest[1]); err != nil {
			return c, err
		}
	}
	mean, se := computeMeanAndSE(without[:])
	c.se, c.bias = (batchCount-1)*se, (batchCount-1)*math.Abs(mean-c.ratio)
	return c, nil
}

// computeMinRatio returns the least x' a x / x' b x, for b positive definite.
func computeMinRatio(a, b *mat.Dense) (float64, error) {
	var serial parallel.Pool
	factor, err := linalg.Cholesky(serial, asSymmetric(b))
	if err != nil {
		return 0, err
	}
	half, err := linalg.SolveLower(serial, factor, a)
	if err != nil {
		return 0, err
	}
	whole, err := linalg.SolveLower(serial, factor, half.T())
	if err != nil {
		return 0, err
	}
	values, err := linalg.Eigenvalues(parallel.Pool{}, asSymmetric(mat.DenseCopyOf(whole)))
	if err != nil {
		return 0, err
	}
	return values[len(values)-1], nil
}

// computeBlockRatio returns the ratio for scores lo to hi-1, or NaN if the signal has no information on them.
func computeBlockRatio(observed, signal batchEstimates, lo, hi int) float64 {
	for b := range signal {
		observed[b], signal[b] = mat.DenseCopyOf(observed[b].Slice(lo, hi, lo, hi)), mat.DenseCopyOf(signal[b].Slice(lo, hi, lo, hi))
	}
	if directions, err := signal.findDirections(); err == nil && directions.tested != nil {
		if c, err := jackknifeRatio(observed, signal, directions.tested); err == nil {
			return c.clampRatio()
		}
	}
	return math.NaN()
}
