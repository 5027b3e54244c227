package sensitivity

import (
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
)

// varianceSums accumulates the pick-freeze estimators over base samples.
type varianceSums struct {
	model.FailureCounter
	// count is the number of base samples without a failed evaluation.
	count   float64
	outputs []outputSums
}

// outputSums holds one output's standardized sums.
type outputSums struct {
	// sum, squares and maxDeviation are over A and B together.
	sum, squares, maxDeviation float64
	// all is the concatenation of first, total, shapley and second. Each element estimates its partial variance times
	// the count. second has the pairs (0, 1), (0, 2), ... (1, 2), ...
	all, first, total, shapley, second []float64
}

func (d *design) sumsPerOutput() int {
	return (2+indicator(d.shapley))*d.p + indicator(d.second)*d.p*(d.p-1)/2
}

func (d *design) newVarianceSums() *varianceSums {
	p, sums := d.p, &varianceSums{outputs: make([]outputSums, d.outputs)}
	for k := range sums.outputs {
		all, end := make([]float64, d.sumsPerOutput()), (2+indicator(d.shapley))*p
		sums.outputs[k] = outputSums{all: all, first: all[:p], total: all[p : 2*p], shapley: all[2*p : end], second: all[end:]}
	}
	return sums
}

func (s *varianceSums) add(other *varianceSums) {
	s.Merge(other.FailureCounter)
	s.count += other.count
	for k, from := range other.outputs {
		to := &s.outputs[k]
		to.sum, to.squares, to.maxDeviation = to.sum+from.sum, to.squares+from.squares, max(to.maxDeviation, from.maxDeviation)
		vec.Add(to.all, to.all, from.all)
	}
}

// sumWorker computes the varianceSums of segments.
type sumWorker struct {
	*pickFreezer
	source       sampleSource
	evaluator    *spaceEvaluator
	fused        model.Evaluator
	permutations permutationSchedule
	order        []int // the permutation of this block
	// y has a column for each evaluation and output; centered has A's and B's standardized values of one output.
	y, centered model.Block
	part        *varianceSums
}

func (d *design) newSumWorker(s *blockSampler) *sumWorker {
	buffers := d.acquireScratch(s.block)
	return &sumWorker{
		pickFreezer: d.newPickFreezer(buffers.samples, s.block), source: sampleSource{blockSampler: s, points: buffers.points, replicate: -1}, evaluator: d.newEvaluator(),
		fused: buffers.fused, y: buffers.y, centered: model.NewBlock(2, s.block),
	}
}

func (w *sumWorker) processSegment(seg segment) (*varianceSums, error) {
	w.part = w.newVarianceSums()
	return w.part, w.source.forEachBlock(seg, func(lo, count int) error { return w.processBlock(seg.replicate, lo, count) })
}

func (w *sumWorker) processBlock(replicate, lo, count int) error {
	w.sampleBase(&w.source, lo, count)
	w.y.Resize(count)
	w.centered.Resize(count)
	if w.usesPermutations() {
		w.order = w.permutations.selectPermutation(w.source.blockSampler, w.p, replicate, lo/w.source.block)
	}
	failedBefore := w.part.Failed
	if err := w.evaluateBlock(); err != nil || !w.source.ensureInitialized(w.y[:w.outputs]) {
		return err
	}
	if w.part.Failed > failedBefore {
		count -= w.maskFailed()
	}
	w.part.count += float64(count)
	for k := range w.outputs {
		w.addShapley(k)
		w.addSobol(k)
	}
	return nil
}

func (w *sumWorker) evaluateBlock() error {
	if w.model.Traits().Expensive {
		return w.evaluateBatch()
	}
	done := false
	if w.fused != nil {
		y := w.y[:w.pairCount*w.outputs]
		if err := w.fused.Eval(w.source.pool.Context(), w.samples, nil, y); err != nil {
			return err
		}
		// After a failure the block is repeated without fusion, to find the failing point and its cause.
		if done = y.Finite(); done {
			w.part.Evaluations += w.pairCount * len(y[0])
		}
	}
	if !done {
		if err := w.forEachPair(w.evaluatePoints); err != nil {
			return err
		}
	}
	return w.forEachSubset(w.order, w.evaluatePoints)
}

func (w *sumWorker) evaluatePoints(evaluation int, points model.Block) error {
	_, err := w.evaluator.evaluate(w.source.pool, points, w.y[evaluation*w.outputs:(evaluation+1)*w.outputs], &w.part.FailureCounter)
	return err
}

// evaluateBatch passes all the evaluations of a block to an expensive model in one call, so that it can batch them.
func (w *sumWorker) evaluateBatch() error {
	count := len(w.y[0])
	x, y := model.NewBlock(w.p, w.evaluationCount*count), model.NewBlock(w.outputs, w.evaluationCount*count)
	stack := func(evaluation int, points model.Block) error {
		for j, column := range points {
			copy(x[j][evaluation*count:], column)
		}
		return w.source.pool.Context().Err()
	}
	if err := w.forEachPair(stack); err != nil {
		return err
	}
	if err := w.forEachSubset(w.order, stack); err != nil {
		return err
	}
	_, err := w.evaluator.evaluate(w.source.pool, x, y, &w.part.FailureCounter)
	for i, column := range w.y {
		copy(column, y[i%w.outputs][i/w.outputs*count:])
	}
	return err
}

// maskFailed makes each base sample with a failed evaluation contribute 0 to every sum, and returns their number.
func (w *sumWorker) maskFailed() (maskedCount int) {
	for i := range w.y[0] {
		if !w.y.FiniteAt(i) {
			for index, column := range w.y {
				column[i] = w.source.shift[index%w.outputs]
			}
			maskedCount++
		}
	}
	return maskedCount
}

// addSobol accumulates Saltelli's centered estimator of the first-order variances, Jansen's estimator of the total
// variances, and the analogous estimator for pairs. It overwrites the evaluations with their differences from A or B.
func (w *sumWorker) addSobol(k int) {
	sums, scale := &w.part.outputs[k], w.source.scale[k:k+1]
	getColumn := func(evaluation int) []float64 { return w.y[evaluation*w.outputs+k] }
	subtract := func(evaluation, from int) []float64 {
		vec.SubMul(getColumn(evaluation), getColumn(evaluation), getColumn(from), scale)
		return getColumn(evaluation)
	}
	for evaluation, column := range w.centered {
		w.source.standardize(column, getColumn(evaluation), k)
		sums.sum += vec.Sum(column)
		sums.squares += vec.Dot(column, column)
		sums.maxDeviation = max(sums.maxDeviation, vec.MaxAbs(column))
	}
	for j := range w.p {
		difference := subtract(w.resampledIndex(j), indexA)
		sums.total[j] += vec.Dot(difference, difference) / 2
		if w.twoWay {
			sums.first[j] += vec.Dot(w.centered[indexA], subtract(w.frozenIndex(j), indexB))
		} else {
			sums.first[j] += vec.Dot(w.centered[indexB], difference)
		}
	}
	for j, pair := 0, 0; w.second && j < w.p; j++ {
		for l := j + 1; l < w.p; l, pair = l+1, pair+1 {
			sums.second[pair] += (vec.Dot(getColumn(w.frozenIndex(j)), getColumn(w.resampledIndex(l))) + vec.Dot(getColumn(w.frozenIndex(l)), getColumn(w.resampledIndex(j)))) / 2
		}
	}
}
