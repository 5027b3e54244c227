package gp

import (
	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/linalg"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/parallel"
)

// Predictor is one goroutine's scratch space for the conditional mean and variance of a Process.
type Predictor struct {
	process      *Process
	rows         *rowEvaluator
	correlations []float64
}

// NewPredictor returns scratch space for up to maxPoints points at a time.
func (p *Process) NewPredictor(maxPoints int) *Predictor {
	return &Predictor{p, p.Kernel.newRowEvaluator(), vec.Make(len(p.Weights) * maxPoints)}
}

// Predict fills the universal kriging mean and variance at the points at, where the trend has the given columns.
// A point costs n^2 operations for n observations.
func (s *Predictor) Predict(pool parallel.Pool, at, trend model.Block, mean, variance []float64) error {
	p, n := s.process, len(s.process.Weights)
	at = p.metric.scalePoints(at)
	correlations := mat.NewDense(n, len(mean), s.correlations[:n*len(mean)])
	clear(mean)
	for i, weight := range p.Weights {
		s.rows.fillRow(correlations.RawRowView(i), nil, p.scaledX, i, at, 0)
		vec.Axpy(mean, weight, correlations.RawRowView(i))
	}
	for j, column := range trend {
		vec.Axpy(mean, p.Beta[j], column)
	}
	whitened, err := linalg.SolveLowerInPlace(pool, p.Factor, correlations)
	if err != nil {
		return err
	}
	FillConditionalVariance(variance, whitened)
	// The error of beta adds |R^-T f - Q' L^-1 k|^2, for the trend f and the correlations k at a point.
	trendError := vec.Make(len(variance))
	for a, q := range p.basis {
		clear(trendError)
		for j, weight := range p.inverseR[a] {
			vec.Axpy(trendError, weight, trend[j])
		}
		for i, weight := range q {
			vec.Axpy(trendError, -weight, whitened.RawRowView(i))
		}
		vec.MulAdd(variance, trendError, trendError, variance)
	}
	vec.Max(variance, variance, []float64{0})
	return nil
}

// KernelSum is one goroutine's scratch space for the conditional mean of a Process without its trend, sum_i w_i k(x_i, x).
// A point costs O(n) and no allocation, and its result does not depend on the other points of the block.
type KernelSum struct {
	// Length has the length scale of each variable.
	Length []float64
	// ScaledPoints holds the points of the last Eval, as offsets from the first observation's point in units of Length.
	ScaledPoints model.Block

	process                                        *Process
	squaredDistances, values, derivatives, scratch []float64
}

// NewKernelSum returns scratch space.
func (p *Process) NewKernelSum() *KernelSum {
	size := max(len(p.Weights), rowChunkSize)
	return &KernelSum{p.metric.length, model.NewBlock(len(p.scaledX), model.BlockSize), p, vec.Make(size), vec.Make(size), vec.Make(size), vec.Make(size)}
}

// Rebind makes s evaluate p, which has the same number of variables as its process.
func (s *KernelSum) Rebind(p *Process) {
	if len(p.Weights) > len(s.values) {
		*s = *p.NewKernelSum()
	}
	s.Length, s.process = p.metric.length, p
}

// Eval fills sum at up to model.BlockSize points, whose columns may be broadcast. gradient has a column for each of the
// leading variables, or none, and receives the derivatives with respect to ScaledPoints.
func (s *KernelSum) Eval(at model.Block, sum []float64, gradient model.Block) {
	p, n := s.process, len(s.process.Weights)
	s.ScaledPoints.Resize(len(sum))
	p.metric.scaleInto(s.ScaledPoints, at)
	// Several points share each evaluation of the profile, so that a small design still fills the SIMD vectors.
	tileSize := len(s.squaredDistances) / n
	for lo := 0; lo < len(sum); lo += tileSize {
		count := min(tileSize, len(sum)-lo)
		for i := range count {
			fillSquaredDistances(s.squaredDistances[i*n:(i+1)*n], s.scratch, s.ScaledPoints, lo+i, p.scaledX, 0)
		}
		var derivatives []float64
		if len(gradient) > 0 {
			derivatives = s.derivatives[:count*n]
		}
		p.Kernel.profile.evaluate(s.values[:count*n], derivatives, s.squaredDistances[:count*n], s.scratch[:count*n])
		for i := range count {
			sum[lo+i] = vec.Dot(p.Weights, s.values[i*n:(i+1)*n])
			for j, column := range gradient {
				vec.SubMul(s.scratch[:n], p.scaledX[j], s.ScaledPoints[j][lo+i:][:1], derivatives[i*n:(i+1)*n])
				column[lo+i] = vec.Dot(p.Weights, s.scratch[:n])
			}
		}
	}
	for i := 0; p.features != nil && i < len(sum); i++ {
		p.features.add(s.ScaledPoints, i, sum, gradient, s.values, s.scratch)
	}
}
