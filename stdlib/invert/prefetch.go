package invert

import (
	"iter"

	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
)

// prefetcher holds the batch that a sweep visits next, or nil. Its columns are prefetched in stages while the current
// batch is processed, so that the cost per row stays constant when the data exceed the CPU cache.
type prefetcher struct{ *latentBatch }

// maxCachedBatches is the number of batches that fit in the CPU cache together.
const maxCachedBatches = 64

// iterateBatches yields each batch with a prefetcher for the next. Above maxCachedBatches, successive sweeps alternate
// direction, so that each starts with the batches that are still cached.
func (h *latentSampler) iterateBatches() iter.Seq2[*latentBatch, prefetcher] {
	return func(yield func(*latentBatch, prefetcher) bool) {
		n, index, step := len(h.batches), 0, 1
		if h.isReversed = n > maxCachedBatches && !h.isReversed; h.isReversed {
			index, step = n-1, -1
		}
		for remaining := n; remaining > 0; remaining, index = remaining-1, index+step {
			var upcoming prefetcher
			if n > maxCachedBatches && remaining > 1 {
				upcoming.latentBatch = h.batches[index+step]
			}
			if !yield(h.batches[index], upcoming) {
				return
			}
		}
	}
}

func (a prefetcher) prefetchSurrogate() {
	if a.latentBatch != nil {
		prefetchBlocks(a.information.cells, a.score.cells)
	}
}

// prefetchState prefetches the proposed state if proposed is true, and otherwise the current one.
func (a prefetcher) prefetchState(proposed bool) {
	if a.latentBatch == nil {
		return
	}
	state := &a.current
	if proposed {
		state = &a.proposed
	}
	prefetchBlocks(a.whitened.cells, state.z.cells, model.Block{state.logLikelihood})
}

func (a prefetcher) prefetchZ() {
	if a.latentBatch != nil {
		prefetchBlocks(a.current.z.cells)
	}
}

func (a prefetcher) prefetchObservations() {
	if a.latentBatch != nil {
		prefetchBlocks(a.d, a.y, a.weights, a.logConstants)
	}
}

func prefetchBlocks(blocks ...model.Block) {
	const cacheLine = 8 // float64 values
	for _, block := range blocks {
		for _, column := range block {
			vec.Prefetch(&column[0], cacheLine, len(column)/cacheLine)
		}
	}
}
