package gp

import (
	"fmt"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/linalg"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/parallel"
)

// MinNugget is the nugget that keeps the correlation matrix of pointCount points positive definite despite rounding.
func MinNugget(pointCount int) float64 { return 16 * num.Epsilon * float64(pointCount) }

// CheckPointCount returns an error if the correlation matrix of pointCount points exceeds the size limit.
func CheckPointCount(pointCount int) error {
	if err := num.CheckSize(pointCount, pointCount); err != nil {
		return fmt.Errorf("the correlations of %d points: %w", pointCount, err)
	}
	return nil
}

// Covariance is the factored covariance K + diag(nugget) of noisy observations of a process with unit amplitude, where
// K holds the correlations of their points.
type Covariance struct {
	Kernel Matern
	// Factor is the lower Cholesky factor L.
	Factor  *mat.Dense
	metric  metric
	scaledX model.Block // the points in the metric's units
}

// FactorCovariance factors the covariance at the points x. nugget is the noise variance over the process variance: one
// value, or one for each point. The error is linalg.ErrNotPositiveDefinite if rounding makes the matrix singular.
func (k Matern) FactorCovariance(pool parallel.Pool, x model.Block, nugget []float64) (*Covariance, error) {
	m, err := k.newMetric(x)
	if err != nil {
		return nil, err
	}
	n := countPoints(x)
	if err := CheckPointCount(n); err != nil {
		return nil, err
	}
	if x = m.scalePoints(x); !x.Finite() {
		return nil, fmt.Errorf("the distances between the points overflow in units of the length of %v; expected a longer length", k)
	}
	entries := vec.Make(n * n)
	if err := k.forEachRow(pool, n, func(e *rowEvaluator, i int) {
		e.fillRow(entries[i*n+i+1:(i+1)*n], nil, x, i, x, i+1)
		entries[i*n+i] = 1 + nugget[min(i, len(nugget)-1)]
	}); err != nil {
		return nil, err
	}
	factor, err := linalg.CholeskyInPlace(pool, mat.NewSymDense(n, entries))
	if err != nil {
		return nil, err
	}
	return &Covariance{k, factor, m, x}, nil
}

// ComputeWhitenedCorrelations returns L^-1 k(x, at), with a column for each point of at. Its transpose maps whitened
// observations to their conditional mean at those points.
func (c *Covariance) ComputeWhitenedCorrelations(pool parallel.Pool, at model.Block) (*mat.Dense, error) {
	correlations, err := c.Kernel.correlateScaledPoints(pool, c.scaledX, c.metric.scalePoints(at))
	if err != nil {
		return nil, err
	}
	return linalg.SolveLowerInPlace(pool, c.Factor, correlations)
}

// FillConditionalVariance sets dst to 1 minus the sum of squares of each column of whitened, which comes from
// ComputeWhitenedCorrelations: the variance left at each point for a unit amplitude. Rounding can make it negative.
func FillConditionalVariance(dst []float64, whitened *mat.Dense) {
	clear(dst)
	for i := range whitened.RawMatrix().Rows {
		row := whitened.RawRowView(i)
		vec.MulAdd(dst, row, row, dst)
	}
	vec.Affine(dst, dst, -1, 1)
}
