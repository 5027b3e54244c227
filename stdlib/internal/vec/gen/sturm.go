package main

// sturmStep is one row of the differential stationary qd transform: it gives the next carry, and the count of negative
// pivots. A nonzero pivot is at least half an ulp of the carry, so the clamp acts only on a zero pivot.
func sturmStep() graph {
	carry := input("carry")
	pivot := add(carry, input("q"))
	count := addWords(input("count"), shiftRight(pivot, 63))
	ratio := maxPD(div(carry, pivot), number(-0x1p54))
	return graph{results: []*node{fms(ratio, input("e"), input("shift")), count}}
}

// emitCountBelow emits a loop of sturmStep over all rows, with one shift per lane.
func (a *assembler) emitCountBelow() {
	a.beginFunction("countBelow", "func(counts *uint64, shifts *float64, n int, q, e *float64, rows int)")
	p, i := a.loadParams([]string{"counts", "shifts", "n", "q", "e", "rows"}), a.newCounter()
	a.emitVectorLoop(i, p["n"], func(a *assembler, b binding) {
		var shifts, carries, counts []vector
		for copyIndex := range b.unroll {
			shifts, carries, counts = append(shifts, a.load(element(p["shifts"], i, copyIndex*a.lanes), b.masked)), append(carries, a.allocateZero()), append(counts, a.allocateZero())
			a.emit("VSUBPD", shifts[copyIndex], carries[copyIndex], carries[copyIndex])
		}
		row := a.newCounter()
		a.emitLoop(row, p["rows"], 1, func() {
			for copyIndex := range b.unroll {
				results := a.emitGraph(sturmStep(), binding{
					unroll: 1, pinned: map[string][]vector{"shift": shifts[copyIndex:][:1], "carry": carries[copyIndex:][:1], "count": counts[copyIndex:][:1]},
					load: func(name string, _ int) vector { return a.broadcast(element(p[name], row, 0)) },
				})
				a.assign([]vector{results[0][0], results[1][0]}, []vector{carries[copyIndex], counts[copyIndex]})
			}
		})
		for copyIndex, count := range counts {
			a.store(count, element(p["counts"], i, copyIndex*a.lanes), b.masked)
			a.release(shifts[copyIndex], carries[copyIndex])
		}
	})
	a.emitReturn()
}
