package model

import (
	"context"
	"math"

	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/num"
)

// computeStep returns the central-difference step for input j at the value x. It balances the truncation error against
// precision, the relative error of the outputs.
func (m *blackBox) computeStep(j int, x, precision float64) float64 {
	magnitude := math.Abs(x)
	if m.scale != nil && m.scale[j] > 0 {
		// The outputs' error is relative to the value, while the truncation error is relative to the scale.
		return math.Cbrt(precision*max(magnitude/m.scale[j], 1)) * m.scale[j]
	}
	if magnitude < 1e-290 {
		magnitude = 1
	}
	return math.Cbrt(precision) * magnitude
}

// maxProbeValues bounds the values passed to a model in one call, which would grow as the square of its input count.
const maxProbeValues = 1 << 21

// nestedPrecisionKey is the context key of a *float64 during the evaluation of probes. A model at any depth whose
// arithmetic hides the digits that a program printed raises it to their relative precision.
type nestedPrecisionKey struct{}

// differenceEvaluator computes a black box's Jacobians by central differences.
type differenceEvaluator struct {
	Runner
	model *blackBox
	// Each point has a stencil of 2p+1 probes: the point itself, then each input decreased and increased. x and d hold
	// the chunkSize probes that are evaluated in one call, y the outputs of a whole batch, and yChunk a view of y.
	x, d, y, yChunk Block
	chunkSize       int
	// perturbed holds, for each probe, the value of the input that it perturbs.
	perturbed     []float64
	probeCauses   map[int]error
	causes        map[int]error
	afterJacobian bool // the last call was Jacobian
	// errorBounds has an entry for each point and output, if the model is an external program.
	errorBounds [][]float64
}

func (e *differenceEvaluator) Eval(ctx context.Context, x, d, y Block) error {
	e.afterJacobian = false
	return e.Runner.Eval(ctx, x, d, y)
}

func (e *differenceEvaluator) Cause(i int) error {
	if e.afterJacobian {
		return e.causes[i]
	}
	return e.Runner.Cause(i)
}

func (e *differenceEvaluator) Jacobian(ctx context.Context, x, d, y, jacobian Block) error {
	p, n := len(x), len(y[0])
	stencilSize := 2*p + 1
	batchSize := min(n, max(1, 4*BlockSize/stencilSize))
	if e.y == nil || cap(e.y[0]) < batchSize*stencilSize {
		chunkSize := min(batchSize*stencilSize, max(1, maxProbeValues/(p+len(d)+1)))
		e.x, e.d, e.y = NewBlock(p, chunkSize), NewBlock(len(d), chunkSize), NewBlock(len(y), batchSize*stencilSize)
		e.yChunk, e.perturbed, e.chunkSize = make(Block, len(y)), make([]float64, batchSize*stencilSize), chunkSize
	}
	e.afterJacobian, e.causes, e.errorBounds = true, map[int]error{}, nil
	precision := max(e.model.traits.Precision, num.Epsilon)
	for lo := 0; lo < n; lo += batchSize {
		count := min(batchSize, n-lo)
		probeContext, nestedPrecision := ctx, 0.0
		if e.model.traits.Expensive {
			probeContext = context.WithValue(ctx, nestedPrecisionKey{}, &nestedPrecision)
		}
		if err := e.evaluateStencils(probeContext, x, d, lo, count, precision); err != nil {
			return err
		}
		if e.model.traits.Expensive {
			outputPrecision := max(estimatePrintedPrecision(e.y), nestedPrecision)
			if outputPrecision > precision {
				if err := e.evaluateStencils(ctx, x, d, lo, count, outputPrecision); err != nil {
					return err
				}
			}
			for i := range count {
				e.appendErrorBounds(i*stencilSize, outputPrecision, nestedPrecision)
			}
		}
		for i := range count {
			e.differenceStencil(i*stencilSize, lo+i, x, y, jacobian)
		}
	}
	return nil
}

// evaluateStencils evaluates the stencils of count points from index lo, with steps for the given precision.
func (e *differenceEvaluator) evaluateStencils(ctx context.Context, x, d Block, lo, count int, precision float64) error {
	stencilSize := 2*len(x) + 1
	for j, column := range x {
		for i := range count {
			probe, center := i*stencilSize+2*j+1, column[min(lo+i, len(column)-1)]
			e.perturbed[probe], e.perturbed[probe+1] = e.perturbInput(j, center, e.model.computeStep(j, center, precision))
		}
	}
	e.y.Resize(count * stencilSize)
	e.probeCauses = nil
	for first := 0; first < count*stencilSize; first += e.chunkSize {
		end := min(first+e.chunkSize, count*stencilSize)
		fillProbes(e.x, x, lo*stencilSize+first, end-first, stencilSize)
		fillProbes(e.d, d, lo*stencilSize+first, end-first, stencilSize)
		for probe := first; probe < end; probe++ {
			if offset := probe % stencilSize; offset > 0 {
				e.x[(offset-1)/2][probe-first] = e.perturbed[probe]
			}
		}
		if err := e.evaluateProbes(ctx, first, end); err != nil {
			return err
		}
	}
	return nil
}

func (e *differenceEvaluator) evaluateProbes(ctx context.Context, first, end int) error {
	for k, column := range e.y {
		e.yChunk[k] = column[first:end]
	}
	if err := e.Runner.Eval(ctx, e.x, e.d, e.yChunk); err != nil || e.yChunk.Finite() {
		return err
	}
	if e.probeCauses == nil {
		e.probeCauses = map[int]error{}
	}
	for probe := first; probe < end; probe++ {
		e.probeCauses[probe] = e.Runner.Cause(probe - first)
	}
	return nil
}

// perturbInput returns values of input j about h below and above x, rounded as the model receives them. It doubles h
// while rounding makes x + h equal to x.
func (e *differenceEvaluator) perturbInput(j int, x, h float64) (low, high float64) {
	center := e.RoundInput(j, x)
	for ; ; h *= 2 {
		high = e.RoundInput(j, center+h)
		if high != center || h == 0 || !num.IsFinite(h+center) {
			break
		}
	}
	if high != center+h {
		h = high - center
	}
	return e.RoundInput(j, center-h), high
}

// fillProbes sets dst to the unperturbed values of n probes from index first.
func fillProbes(dst, src Block, first, n, stencilSize int) {
	dst.Resize(n)
	for j, column := range src {
		for probe := first; probe < first+n; {
			point := probe / stencilSize
			end := min((point+1)*stencilSize, first+n)
			vec.Fill(dst[j][probe-first:end-first], column[min(point, len(column)-1)])
			probe = end
		}
	}
}

// differenceStencil computes the outputs and Jacobian of point i from the stencil whose first probe is center. If one
// side failed, it uses a one-sided difference.
func (e *differenceEvaluator) differenceStencil(center, i int, x, y, jacobian Block) {
	p := len(x)
	for k, values := range e.y {
		y[k][i] = values[center]
		for j, column := range x {
			low, high := center+2*j+1, center+2*j+2
			if !num.IsFinite(values[low]) {
				low, e.perturbed[center] = center, e.RoundInput(j, column[min(i, len(column)-1)])
			} else if !num.IsFinite(values[high]) {
				high, e.perturbed[center] = center, e.RoundInput(j, column[min(i, len(column)-1)])
			}
			jacobian[k*p+j][i] = (values[high] - values[low]) / (e.perturbed[high] - e.perturbed[low])
		}
	}
	if !y.FiniteAt(i) || !jacobian.FiniteAt(i) {
		for probe := center; probe <= center+2*p && e.causes[i] == nil; probe++ {
			e.causes[i] = e.probeCauses[probe]
		}
	}
}
