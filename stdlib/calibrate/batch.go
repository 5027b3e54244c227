package calibrate

import (
	"context"
	"slices"

	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
)

const (
	// batchPointCount is the number of points in a batch, enough to fill the solver's SIMD lanes.
	batchPointCount = 32
	// maxBatchRows limits the distinct rows. With more, the solver's time goes to its output times, which share no work.
	maxBatchRows = 256
	// maxBatchCostRatio limits the operations of a point in a batch, relative to those of a point alone.
	maxBatchCostRatio = 1.5
)

// batchEvaluator evaluates a simulator that solves an ODE at several points of the parameters in one call. The rows of one
// point share a solution, so alone they would use one of the solver's lanes. Eval returns the prefetched predictions.
type batchEvaluator struct {
	model.Evaluator
	calibrator *calibrator
	// isMeasured is true once the costs have been compared. tiled is nil unless batches are worthwhile.
	isMeasured bool
	tiled      model.Evaluator
	// Each point takes distinctRowCount consecutive elements of these columns.
	inputs, covariates, predicted model.Block
	// current is the part of predicted that the next Eval returns, or nil. isValid is false if the batch had an error.
	current model.Block
	isValid bool
}

// prefetch prepares the next Eval for point index of the pointCount in x. It must be called for each index in order.
func (b *batchEvaluator) prefetch(ctx context.Context, x model.Block, index, pointCount int) {
	if pointCount > 1 && !b.isMeasured {
		b.compareCosts(ctx, x)
	}
	if b.discard(); b.tiled == nil || pointCount == 1 {
		return
	}
	offset := index % batchPointCount
	if offset == 0 {
		_, err := b.evaluateBatch(ctx, x, index, min(batchPointCount, pointCount-index))
		b.isValid = err == nil
	}
	// A failure is evaluated again alone, which gives its cause or its error.
	rowCount := b.calibrator.distinctRowCount
	if current := b.predicted.Slice(offset*rowCount, (offset+1)*rowCount); b.isValid && current.Finite() {
		b.current = current
	}
}

// discard drops a prefetched prediction that was not used.
func (b *batchEvaluator) discard() { b.current = nil }

// compareCosts enables batches, unless they repeat for each row much of what the rows of a point alone would share.
func (b *batchEvaluator) compareCosts(ctx context.Context, x model.Block) {
	c := b.calibrator
	b.isMeasured = true
	if traits := c.hoisted.Traits(); !traits.ContainsODE || traits.Expensive || c.distinctRowCount > maxBatchRows {
		return
	}
	size := batchPointCount * c.distinctRowCount
	b.tiled, b.inputs, b.predicted = c.hoisted.NewEvaluator(), model.NewBlock(len(c.names), size), model.NewBlock(len(c.outputs), size)
	for _, column := range c.hoistedCovariates {
		if len(column) > 1 {
			column = slices.Repeat(column, batchPointCount)
		}
		b.covariates = append(b.covariates, column)
	}
	point := model.BroadcastPoint(x[:len(c.names)].Point(nil, 0))
	singleCost, singleErr := model.MeasureCost(ctx, b.Evaluator, point, c.hoistedCovariates, model.NewBlock(len(c.outputs), c.distinctRowCount))
	if batchCost, err := b.evaluateBatch(ctx, x, 0, 1); singleErr != nil || err != nil || batchCost > maxBatchCostRatio*singleCost {
		b.tiled, b.inputs, b.covariates, b.predicted = nil, nil, nil, nil
	}
}

// evaluateBatch fills predicted for count points of x from index first, and returns the number of operations.
func (b *batchEvaluator) evaluateBatch(ctx context.Context, x model.Block, first, count int) (cost float64, err error) {
	rowCount := b.calibrator.distinctRowCount
	for j, column := range b.inputs {
		for i := range count {
			vec.Fill(column[i*rowCount:(i+1)*rowCount], x[j][min(first+i, len(x[j])-1)])
		}
	}
	size := count * rowCount
	return model.MeasureCost(ctx, b.tiled, b.inputs.Slice(0, size), b.covariates.Slice(0, size), b.predicted.Slice(0, size))
}

func (b *batchEvaluator) Eval(ctx context.Context, x, d, y model.Block) error {
	if b.current == nil {
		return b.Evaluator.Eval(ctx, x, d, y)
	}
	for k, column := range b.current {
		copy(y[k], column)
	}
	b.discard()
	return nil
}
