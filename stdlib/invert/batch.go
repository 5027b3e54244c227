package invert

import (
	"slices"

	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/table"
)

// batch holds consecutive units as SIMD lanes, replicated copies times, with their data rows stored by column.
// Only anchor changes, and only in sumOverBatches, which gives a batch to one worker at a time.
type batch struct {
	first, units, copies int
	// rowEnds is the exclusive end of each lane's rows. It is nil if every lane has one row.
	rowEnds []int
	rows    int
	d       model.Block
	boundObservations
	anchor *anchor
}

func (b *batch) laneCount() int { return b.units * b.copies }

// minSolverLanes is the fewest lanes for which an ODE solver's call is worth a task of its own.
const minSolverLanes = 16

// getBatches returns the batches in which each unit occupies copies lanes. They are built once and cached.
func (est *estimator) getBatches(copies int) ([]*batch, error) {
	if batches, ok := est.batches[copies]; ok {
		return batches, nil
	}
	// A worker's scratch columns should stay in cache.
	lanes := max(8, min(model.BlockSize, 1<<17/(est.p*(est.p+est.q))))
	if est.r > maxProductDimension { // each lane then needs enough work to justify two batches, however few the lanes
		lanes = max(64, min(lanes, (len(est.Units)+1)/2*copies))
	}
	maxRows := 4 * lanes
	if est.g.Traits().ContainsODE { // the solver's work depends on the lanes, and hardly on their rows
		lanes, maxRows = min(model.BlockSize, max(minSolverLanes, (len(est.Units)+1)/2*copies)), 64*lanes
	}
	var batches []*batch
	for first := 0; first < len(est.Units); {
		last, rows := first+1, len(est.Units[first].Rows)
		for ; last < len(est.Units) && (last+1-first)*copies <= lanes && rows*copies < maxRows; last++ {
			rows += len(est.Units[last].Rows)
		}
		batches, first = append(batches, &batch{first: first, units: last - first, copies: copies}), last
	}
	if err := est.workerPool.ForEach(len(batches), func(_, i int) error { return est.fillBatch(batches[i]) }); err != nil {
		return nil, err
	}
	est.batches[copies] = batches
	return batches, nil
}

func (est *estimator) fillBatch(b *batch) error {
	var rows []int
	for lane := range b.laneCount() {
		rows = append(rows, est.Units[b.first+lane%b.units].Rows...)
		b.rowEnds = append(b.rowEnds, len(rows))
	}
	if b.rows = len(rows); b.rows == b.laneCount() {
		b.rowEnds = nil
	}
	for _, column := range est.d {
		if len(column) > 1 {
			column = table.Gather(column, rows)
		}
		b.d = append(b.d, column)
	}
	return est.bindObservations(b, rows)
}

// collapseConstant returns a constant column as a single broadcast value, which saves memory traffic.
func collapseConstant(column []float64) []float64 {
	if slices.Min(column) == slices.Max(column) {
		return []float64{column[0]}
	}
	return column
}

// broadcastToRows repeats each lane's values for each of its rows.
func (b *batch) broadcastToRows(rows *arena, lanes batchedMatrix) batchedMatrix {
	if b.rowEnds == nil {
		return lanes
	}
	g := rows.allocMatrix(lanes.rows, lanes.cols)
	for c, cell := range g.cells {
		i := 0
		for lane, rowEnd := range b.rowEnds {
			for x := lanes.cells[c][lane]; i < rowEnd; i++ {
				cell[i] = x
			}
		}
	}
	return g
}

// sumRowsIntoLanes sets each lane to the sum over its rows.
func (b *batch) sumRowsIntoLanes(lanes, rows model.Block) {
	for c, cell := range rows {
		i := 0
		for lane, rowEnd := range b.rowEnds {
			var sum float64
			for ; i < rowEnd; i++ {
				sum += cell[i]
			}
			lanes[c][lane] = sum
		}
	}
}

// sumOverCopies sets every copy of a unit in column to the sum over that unit's copies.
func (b *batch) sumOverCopies(column []float64) {
	total := column[:b.units]
	for c := 1; c < b.copies; c++ {
		vec.Add(total, total, column[c*b.units:(c+1)*b.units])
	}
	for c := 1; c < b.copies; c++ {
		copy(column[c*b.units:], total)
	}
}

// sumOverBatches runs task on each batch in parallel and returns the size sums that it accumulates. The order of
// summation does not depend on the number of workers.
func (est *estimator) sumOverBatches(copies, size int, task func(w *worker, b *batch, sums []float64) error) ([]float64, error) {
	batches, err := est.getBatches(copies)
	if err != nil {
		return nil, err
	}
	parts := min(len(batches), 64)
	sums := make([]float64, parts*size)
	err = est.workerPool.ForEach(parts, func(id, part int) error {
		if est.workers[id] == nil {
			est.workers[id] = est.newWorker()
			est.workers[id].usesAnchors = est.isCostly
		}
		for _, b := range batches[part*len(batches)/parts : (part+1)*len(batches)/parts] {
			est.workers[id].reset(b.laneCount())
			if err := task(est.workers[id], b, sums[part*size:(part+1)*size]); err != nil {
				return err
			}
		}
		return nil
	})
	for part := 1; part < parts; part++ {
		vec.Add(sums[:size], sums[:size], sums[part*size:(part+1)*size])
	}
	est.meter.Add(0)
	return sums[:size:size], err
}
