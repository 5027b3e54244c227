package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

func operandNames(arity int) []string { return []string{"a", "b", "c"}[:arity] }

func (a *assembler) loadParams(names []string) map[string]reg.Register {
	pointers := map[string]reg.Register{}
	for _, name := range names {
		pointers[name] = a.loadParam(name)
	}
	return pointers
}

// emitVectorLoop covers the elements from i to n: an unrolled loop, a single-vector loop, and a masked tail. A body that
// needs the slow path jumps to binding.slowPath, and the loop ends with i at that vector.
func (a *assembler) emitVectorLoop(i, n reg.Register, body func(a *assembler, b binding)) {
	single, done := a.newLabel("single"), a.newLabel("end")
	unrolledBody := func(a *assembler, unroll int) { body(a, binding{unroll: unroll, slowPath: single}) }
	if unroll := a.selectUnroll(unrolledBody, maxUnroll, 3, 2); unroll > 1 {
		a.emitLoop(i, n, unroll*a.lanes, func() { unrolledBody(a, unroll) })
	}
	a.bindLabel(single)
	a.emitLoop(i, n, a.lanes, func() { body(a, binding{unroll: 1, slowPath: done}) })
	remaining := a.GP64()
	a.MOVQ(n, remaining)
	a.SUBQ(i, remaining)
	a.JE(done)
	savedInUse := slices.Clone(a.inUse)
	a.reserveTailMask()
	a.setTailMask(remaining)
	body(a, binding{unroll: 1, masked: true, slowPath: done})
	a.MOVQ(n, i)
	clear(a.inUse)
	copy(a.inUse, savedInUse)
	a.bindLabel(done)
}

// emitElementwise emits a loop for each pattern of broadcast operands, where bit j stands for operand j. The Go caller
// handles the case that all are broadcast. A kernel with a slow path starts at index i, and returns where it stopped.
func (a *assembler) emitElementwise(k kernel) {
	names, resumes := operandNames(k.arity), len(k.graph.slowPaths) > 0
	signature := fmt.Sprintf("func(dst, %s *float64, n int", strings.Join(names, ", "))
	if k.arity > 1 {
		signature += ", pattern int"
	}
	if resumes {
		a.beginFunction(k.name, signature+", i int) int")
	} else {
		a.beginFunction(k.name, signature+")")
	}
	dst, pointers, n := a.loadParam("dst"), a.loadParams(names), a.loadParam("n")
	var i reg.Register
	if resumes {
		i = a.loadParam("i")
	} else {
		i = a.newCounter()
	}
	entries := make([]operand.LabelRef, 1<<k.arity-1)
	if k.arity > 1 {
		pattern := a.loadParam("pattern")
		for p := range entries {
			entries[p] = a.newLabel("pattern")
			a.CMPQ(pattern, operand.I8(p))
			a.JE(entries[p])
		}
	}
	for p, entry := range entries {
		if entry != "" {
			a.bindLabel(entry)
		}
		a.inUse = nil
		pinned := map[string][]vector{}
		for j, name := range names {
			if p>>j&1 == 1 {
				pinned[name] = slices.Repeat([]vector{a.broadcast(element(pointers[name], nil, 0))}, maxUnroll)
			}
		}
		a.emitVectorLoop(i, n, func(a *assembler, b binding) {
			b.pinned = map[string][]vector{}
			for name, copies := range pinned {
				b.pinned[name] = copies[:b.unroll]
			}
			b.load = func(name string, copyIndex int) vector {
				return a.load(element(pointers[name], i, copyIndex*a.lanes), b.masked)
			}
			for copyIndex, v := range a.emitGraph(k.graph, b)[0] {
				a.store(v, element(dst, i, copyIndex*a.lanes), b.masked)
			}
		})
		if resumes {
			a.Store(i, a.ReturnIndex(0))
		}
		a.emitReturn()
	}
}

func (a *assembler) emitFill() {
	a.beginFunction("fill", "func(dst *float64, n int, x float64)")
	dst, n, i, x := a.loadParam("dst"), a.loadParam("n"), a.newCounter(), a.broadcast(resolveAddress(a.Param("x")))
	a.emitVectorLoop(i, n, func(a *assembler, b binding) {
		for copyIndex := range b.unroll {
			a.store(x, element(dst, i, copyIndex*a.lanes), b.masked)
		}
		a.inUse[x] = true
	})
	a.emitReturn()
}

func (a *assembler) emitReduction(r reduction) {
	names := operandNames(r.arity)
	a.beginFunction(r.name, fmt.Sprintf("func(%s *float64, n int) float64", strings.Join(names, ", ")))
	pointers, n, i := a.loadParams(names), a.loadParam("n"), a.newCounter()
	var totals []vector
	for range maxUnroll {
		totals = append(totals, a.allocateZero())
	}
	a.emitVectorLoop(i, n, func(a *assembler, b binding) {
		for copyIndex, total := range totals[:b.unroll] {
			a.assign(a.emitGraph(newGraph(r.step), binding{unroll: 1, load: func(name string, _ int) vector {
				if name == "total" {
					return total
				}
				return a.load(element(pointers[name], i, copyIndex*a.lanes), b.masked)
			}})[0], []vector{total})
			a.inUse[total] = true
		}
	})
	for gap := maxUnroll / 2; gap > 0; gap /= 2 {
		for copyIndex := range gap {
			a.emitMerge(r.merge, totals[copyIndex+gap], totals[copyIndex])
		}
	}
	a.reduceLanes(r.merge, totals[0])
	a.storeFirstLane(totals[0], resolveAddress(a.ReturnIndex(0)))
	a.emitReturn()
}

// These mirror the constants of package vec's random.go.
const (
	streamCount     = 8
	normalBatchSize = 64
)

// emitUniform emits a kernel that fills a multiple of streamCount elements, with one stream per lane.
func (a *assembler) emitUniform() {
	a.beginFunction("uniform", fmt.Sprintf("func(dst *float64, n int, state *[4][%d]uint64)", streamCount))
	dst, n, state, i := a.loadParam("dst"), a.loadParam("n"), a.loadParam("state"), a.newCounter()
	eachWord := func(f func(part, word int, address operand.Mem)) {
		for part := range streamCount / a.lanes {
			for word := range 4 {
				f(part, word, element(state, nil, word*streamCount+part*a.lanes))
			}
		}
	}
	words := make([][4]vector, streamCount/a.lanes)
	eachWord(func(part, word int, address operand.Mem) { words[part][word] = a.load(address, false) })
	a.emitLoop(i, n, streamCount, func() {
		for part, s := range words {
			results := a.emitGraph(xoshiro(), binding{unroll: 1, pinned: map[string][]vector{"s0": s[:1], "s1": s[1:2], "s2": s[2:3], "s3": s[3:]}})
			a.store(results[0][0], element(dst, i, part*a.lanes), false)
			a.assign(slices.Concat(results[1:]...), s[:])
		}
	})
	eachWord(func(part, word int, address operand.Mem) { a.store(words[part][word], address, false) })
	a.emitReturn()
}

// emitBoxMuller emits an in-place transform of batches of normalBatchSize elements, pairing the two halves of each.
func (a *assembler) emitBoxMuller() {
	a.beginFunction("boxMuller", "func(dst *float64, n int)")
	dst, n, i, middle := a.loadParam("dst"), a.loadParam("n"), a.newCounter(), a.GP64()
	offsets := map[string]int{"a": 0, "b": normalBatchSize / 2}
	body := func(a *assembler, unroll int) {
		load := func(name string, copyIndex int) vector {
			return a.load(element(dst, i, offsets[name]+copyIndex*a.lanes), false)
		}
		for half, result := range a.emitGraph(boxMuller(), binding{unroll: unroll, load: load}) {
			for copyIndex, v := range result {
				a.store(v, element(dst, i, half*normalBatchSize/2+copyIndex*a.lanes), false)
			}
		}
	}
	unroll := a.selectUnroll(body, maxUnroll, 2)
	a.emitLoop(i, n, normalBatchSize/2, func() {
		a.LEAQ(operand.Mem{Base: i, Disp: normalBatchSize / 2}, middle)
		a.emitLoop(i, middle, unroll*a.lanes, func() { body(a, unroll) })
	})
	a.emitReturn()
}

// emitTranspose emits a copy between count <= lanes columns of n elements, and n rows that lie stride apart; n is a
// multiple of the lane count. Missing columns alias the first.
func (a *assembler) emitTranspose(name string, toRows bool) {
	a.beginFunction(name, "func(rows *float64, stride int, columns *[]float64, count, n int)")
	rows, stride, count := a.loadParam("rows"), a.loadParam("stride"), a.loadParam("count")
	headers := a.loadParam("columns")
	columns := []reg.Register{a.GP64()}
	a.MOVQ(element(headers, nil, 0), columns[0])
	for j := 1; j < a.lanes; j++ {
		column, missing := a.GP64(), a.newLabel("missing")
		a.MOVQ(columns[0], column)
		a.CMPQ(count, operand.I8(j))
		a.JLE(missing)
		a.MOVQ(element(headers, nil, 3*j), column)
		a.bindLabel(missing)
		columns = append(columns, column)
	}
	a.reserveTailMask()
	a.setTailMask(count)
	narrow := a.newLabel("narrow")
	a.CMPQ(count, operand.I8(a.lanes))
	a.JL(narrow)
	for _, masked := range []bool{false, true} {
		if masked {
			a.bindLabel(narrow)
		}
		i := a.newCounter()
		a.emitLoop(i, a.loadParam("n"), a.lanes, func() {
			nextRow := func() { a.LEAQ(element(rows, stride, 0), rows) }
			var square []vector
			for _, column := range columns {
				if toRows {
					square = append(square, a.load(element(column, i, 0), false))
				} else {
					square = append(square, a.load(element(rows, nil, 0), masked))
					nextRow()
				}
			}
			square = a.transpose(square)
			for j := range square {
				if last := a.lanes - 1 - j; toRows {
					a.store(square[j], element(rows, nil, 0), masked)
					nextRow()
				} else { // in reverse, so that the first column overwrites the missing ones that alias it
					a.store(square[last], element(columns[last], i, 0), false)
				}
			}
		})
		a.emitReturn()
	}
}
