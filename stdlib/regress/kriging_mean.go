package regress

import (
	"github.com/wellposed/wellposed/stdlib/internal/gp"
	"github.com/wellposed/wellposed/stdlib/internal/linalg"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
)

// MeanEvaluator is one goroutine's scratch space for repeated evaluation of a Kriging's mean and its gradient.
// A point costs O(n) and no allocation, and its result does not depend on the other points of the block.
type MeanEvaluator struct {
	kriging   *Kriging
	kernelSum *gp.KernelSum
}

// NewMeanEvaluator returns scratch space.
func (k *Kriging) NewMeanEvaluator() *MeanEvaluator {
	return &MeanEvaluator{k, k.process.NewKernelSum()}
}

// Rebind makes e evaluate k, which has the same number of variables as its Kriging.
func (e *MeanEvaluator) Rebind(k *Kriging) {
	e.kriging = k
	e.kernelSum.Rebind(k.process)
}

// Eval fills mean at up to model.BlockSize points, whose columns may be broadcast. gradient has a column to fill for each
// of the leading variables, or none.
func (e *MeanEvaluator) Eval(at model.Block, mean []float64, gradient model.Block) {
	e.kernelSum.Eval(at, mean, gradient)
	k := e.kriging
	getBeta := func(j int) float64 {
		if j < len(k.process.Beta) {
			return k.process.Beta[j]
		}
		return 0
	}
	for j, length := range e.kernelSum.Length {
		if getBeta(j+1) != 0 {
			vec.Axpy(mean, getBeta(j+1)*length, e.kernelSum.ScaledPoints[j])
		}
		if j < len(gradient) {
			vec.Affine(gradient[j], gradient[j], k.yScale/length, k.yScale*getBeta(j+1))
		}
	}
	vec.Affine(mean, mean, k.yScale, k.yOffset+k.yScale*getBeta(0))
}

// EstimateRoundingError returns the absolute rounding error of the mean. A smooth kernel has large weights that nearly cancel.
func (k *Kriging) EstimateRoundingError() float64 {
	return num.Epsilon * k.yScale * linalg.Norm(k.process.Weights)
}
