package mcmc

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/parallel"
)

// normalizeLogWeights turns log weights into weights that sum to 1, and returns the log of what they summed to.
func normalizeLogWeights(weights []float64) float64 {
	top := slices.Max(weights)
	if top == logZero() {
		return top
	}
	vec.Affine(weights, weights, 1, -top)
	vec.Exp(weights, weights)
	sum := vec.Sum(weights)
	vec.Affine(weights, weights, 1/sum, 0)
	return top + math.Log(sum)
}

// resampleSystematic fills chosen with indices by systematic resampling. weights sums to 1, and offset is in (0, 1).
func resampleSystematic(chosen []int, weights []float64, offset float64) {
	last := len(weights) - 1
	for last > 0 && weights[last] == 0 {
		last--
	}
	i, reached, spacing := 0, weights[0], 1/float64(len(chosen))
	for k := range chosen {
		for pointer := (float64(k) + offset) * spacing; reached < pointer && i < last; reached += weights[i] {
			i++
		}
		chosen[k] = i
	}
}

// computeMoments returns the mean, sd and covariance of points. weights, which sum to 1, may be nil for equal ones.
func computeMoments(pool parallel.Pool, points model.Block, weights []float64) (mean, sd []float64, cov *mat.Dense, err error) {
	p, n := len(points), len(points[0])
	if weights == nil {
		weights = []float64{1 / float64(n)}
	}
	heaviest := floats.MaxIdx(weights) // a point of no weight may lie too far out to measure from
	roots := make([]float64, len(weights))
	vec.Sqrt(roots, weights)
	// Each column is centred and brought to order one, so that no square overflows or cancels.
	mean, sd, scale, centered := make([]float64, p), make([]float64, p), make([]float64, p), model.NewBlock(p, n)
	for j, column := range points {
		vec.SubMul(centered[j], column, column[heaviest:heaviest+1], weights)
		mean[j] = column[heaviest] + vec.Sum(centered[j])
		vec.SubMul(centered[j], column, mean[j:j+1], roots)
		if scale[j] = vec.MaxAbs(centered[j]); scale[j] > 0 {
			vec.Div(centered[j], centered[j], scale[j:j+1])
		}
	}
	unbias := 1.0
	if len(weights) == 1 && n > 1 {
		unbias = float64(n) / float64(n-1)
	}
	cov = mat.NewDense(p, p, nil)
	err = pool.ForEach(p, func(_, i int) error {
		for j := range i + 1 {
			product := unbias * vec.Dot(centered[i], centered[j])
			cov.Set(i, j, product*scale[i]*scale[j])
			cov.Set(j, i, cov.At(i, j))
			if i == j {
				sd[i] = math.Sqrt(product) * scale[i]
			}
		}
		return nil
	})
	return mean, sd, cov, err
}
