package main

import (
	"fmt"
	"slices"
	"strings"
)

const neonLanes = 2

// neonFile collects the NEON kernels and their Go declarations.
type neonFile struct {
	neonAssembler
	stubs []string
}

// assembleNEON returns the assembly of the NEON kernels, and the declaration of each.
func assembleNEON() (text string, stubs []string) {
	f := &neonFile{neonAssembler: neonAssembler{constants: new([]uint64)}}
	for _, k := range listElementwiseKernels() {
		f.emitElementwise(k)
	}
	for _, r := range listReductions() {
		f.emitReduction(r)
	}
	f.emitUniform()
	f.emitBoxMuller()
	f.emitMulTile()
	f.emitCountBelow()
	if f.isOverflowed {
		panic("a NEON kernel needs more than 32 registers")
	}
	f.lines = append(f.lines, "")
	for i, bits := range *f.constants {
		f.lines = append(f.lines, fmt.Sprintf("DATA constants<>+%d(SB)/8, $%#016x\nDATA constants<>+%d(SB)/8, $%#016[2]x", 16*i, bits, 16*i+8))
	}
	return fmt.Sprintf("%s\n//go:build !purego\n\n#include \"textflag.h\"\n%s\nGLOBL constants<>(SB), RODATA|NOPTR, $%d\n",
		header, strings.Join(f.lines, "\n"), 16*len(*f.constants)), f.stubs
}

// beginFunction starts a kernel, and loads its parameters, each written as a name and a type, into R0, R1 and so on.
// It returns the operand of the result.
func (f *neonFile) beginFunction(name, resultType string, parameters ...string) (result string) {
	size := 8 * len(parameters)
	result = fmt.Sprintf("ret+%d(FP)", size)
	if resultType != "" {
		size += 8
	}
	f.stubs = append(f.stubs, fmt.Sprintf("func %sNEON(%s) %s", name, strings.Join(parameters, ", "), resultType))
	f.lines, f.inUse = append(f.lines, fmt.Sprintf("\nTEXT ·%sNEON(SB), NOSPLIT, $0-%d", name, size)), [32]bool{}
	for k, parameter := range parameters {
		f.writeLine("MOVD %s+%d(FP), R%d", strings.Fields(parameter)[0], 8*k, k)
	}
	f.writeLine("MOVD $constants<>(SB), R%d", constantBase)
	return result
}

// emitLoop runs body while the counter in a general register is at least step, and subtracts step each time.
func (f *neonFile) emitLoop(counter, step int, body func()) {
	top, end := f.newLabel("loop"), f.newLabel("end")
	f.writeLine("CMP $%d, R%d", step, counter)
	f.writeLine("BLT %s", end)
	f.bindLabel(top)
	body()
	f.writeLine("SUB $%d, R%d", step, counter)
	f.writeLine("CMP $%d, R%d", step, counter)
	f.writeLine("BGE %s", top)
	f.bindLabel(end)
}

func (f *neonFile) advancePointers(elementCount int, pointers ...int) {
	for _, pointer := range pointers {
		f.writeLine("ADD $%d, R%d", 8*elementCount, pointer)
	}
}

// emitUnrolled runs emit with the most interleaved copies of p that the registers allow.
func (f *neonFile) emitUnrolled(p neonProgram, emit func(unroll int)) {
	for unroll := maxUnroll; !f.withPinnedConstants(p, func() { emit(unroll) }); unroll /= 2 {
		if unroll == 1 {
			panic("a NEON kernel needs more than 32 registers")
		}
	}
}

func declarePointers(names []string) (parameters []string) {
	for _, name := range names {
		parameters = append(parameters, name+" *float64")
	}
	return parameters
}

// emitElementwise emits a loop for each pattern of broadcast operands. It covers whole vectors from index i, and returns
// where it stopped: at an odd last element, or at a vector that needs the slow path.
func (f *neonFile) emitElementwise(k kernel) {
	names, p := operandNames(k.arity), lowerToNEON(k.graph)
	result := f.beginFunction(k.name, "int", append(declarePointers(append([]string{"dst"}, names...)), "n int", "pattern int", "i int")...)
	n, pattern, remaining, done := k.arity+1, k.arity+2, k.arity+3, f.newLabel("done")
	for bits := range 1<<k.arity - 1 {
		next, pointers, pinned := f.newLabel("pattern"), []int{0}, map[string][]neonRegister{}
		f.writeLine("CMP $%d, R%d", bits, pattern)
		f.writeLine("BNE %s", next)
		for j, name := range names {
			if bits>>j&1 == 1 {
				pinned[name] = []neonRegister{f.broadcast(j + 1)}
			} else {
				pointers = append(pointers, j+1)
			}
		}
		for _, pointer := range pointers {
			f.writeLine("ADD R%d<<3, R%d", remaining, pointer)
		}
		f.writeLine("SUB R%d, R%d, R%[1]d", remaining, n)
		f.emitUnrolled(p, func(widest int) {
			for _, unroll := range slices.Compact([]int{widest, 1}) {
				exit := f.newLabel("exit")
				f.emitLoop(remaining, unroll*neonLanes, func() {
					savedInUse := f.inUse
					f.store(f.emitProgram(p, neonBinding{unroll: unroll, pinned: pinned, slowPath: exit, load: func(name string) []neonRegister {
						return f.load(unroll, 1+slices.Index(names, name), 0)
					}})[0], 0, 0)
					f.advancePointers(unroll*neonLanes, pointers...)
					f.inUse = savedInUse
				})
				f.bindLabel(exit)
			}
		})
		f.writeLine("B %s", done)
		f.bindLabel(next)
		f.inUse = [32]bool{}
	}
	f.bindLabel(done)
	f.writeLine("SUB R%d, R%d", remaining, n)
	f.writeLine("MOVD R%d, %s", n, result)
	f.writeLine("RET")
}

// emitReduction emits a reduction of the first n elements, rounded down to a multiple of 8.
func (f *neonFile) emitReduction(r reduction) {
	names, p := operandNames(r.arity), lowerToNEON(newGraph(r.step))
	result := f.beginFunction(r.name, "float64", append(declarePointers(names), "n int")...)
	totals := f.allocateZeros(maxUnroll)
	f.withPinnedConstants(p, func() {
		f.emitLoop(r.arity, maxUnroll*neonLanes, func() {
			f.assign(totals, f.emitProgram(p, neonBinding{unroll: maxUnroll, pinned: map[string][]neonRegister{"total": totals}, load: func(name string) []neonRegister {
				return f.load(maxUnroll, slices.Index(names, name), 0)
			}})[0])
			f.advancePointers(maxUnroll*neonLanes, []int{0, 1}[:r.arity]...)
		})
	})
	merge := func(a, b []neonRegister) []neonRegister {
		return f.emitProgram(lowerToNEON(newGraph(r.merge(input("a"), input("b")))), neonBinding{unroll: len(a), pinned: map[string][]neonRegister{"a": a, "b": b}})[0]
	}
	for len(totals) > 1 {
		totals = merge(totals[:len(totals)/2], totals[len(totals)/2:])
	}
	swapped := f.allocate(1)
	f.emit(lookupNEON("EXT"), swapped[0], totals[0], totals[0])
	f.writeLine("FMOVD F%d, %s", merge(totals, swapped)[0], result)
	f.writeLine("RET")
}

// emitUniform emits a kernel that fills a multiple of streamCount elements, with one stream per lane.
func (f *neonFile) emitUniform() {
	const parts = streamCount / neonLanes
	f.beginFunction("uniform", "", "dst *float64", "n int", fmt.Sprintf("state *[4][%d]uint64", streamCount))
	p, words := lowerToNEON(xoshiro()), f.load(4*parts, 2, 0)
	f.emitUnrolled(p, func(unroll int) {
		f.emitLoop(1, streamCount, func() {
			for part := 0; part < parts; part += unroll {
				pinned := map[string][]neonRegister{}
				for word := range 4 {
					pinned[fmt.Sprint("s", word)] = words[word*parts+part:][:unroll]
				}
				results := f.emitProgram(p, neonBinding{unroll: unroll, pinned: pinned})
				f.store(results[0], 0, part*neonLanes)
				f.release(results[0]...)
				for word, next := range results[1:] {
					f.assign(pinned[fmt.Sprint("s", word)], next)
				}
			}
			f.advancePointers(streamCount, 0)
		})
	})
	f.store(words, 2, 0)
	f.writeLine("RET")
}

// emitBoxMuller emits an in-place transform of batches of normalBatchSize elements, pairing the two halves of each.
func (f *neonFile) emitBoxMuller() {
	const half = normalBatchSize / 2
	f.beginFunction("boxMuller", "", "dst *float64", "n int")
	p := lowerToNEON(boxMuller())
	f.emitUnrolled(p, func(unroll int) {
		f.emitLoop(1, normalBatchSize, func() {
			f.writeLine("MOVD $%d, R2", half)
			f.emitLoop(2, unroll*neonLanes, func() {
				for k, result := range f.emitProgram(p, neonBinding{unroll: unroll, load: func(name string) []neonRegister {
					return f.load(unroll, 0, half*slices.Index(operandNames(2), name))
				}}) {
					f.store(result, 0, k*half)
				}
				f.advancePointers(unroll*neonLanes, 0)
			})
			f.advancePointers(half, 0)
		})
	})
	f.writeLine("RET")
}

// emitMulTile emits the GEMM microkernel, which adds scale * A B to a tile. The registers hold all its rows and 6 columns.
func (f *neonFile) emitMulTile() {
	const width = tileVectors * neonLanes
	f.beginFunction("mulTile", "", "c *float64", "stride int", "a *float64", "b *float64", "depth int", "scale *float64")
	const columnCounter, depthCounter, pointerA, pointerB, row = 6, 7, 8, 10, 11
	scale := f.broadcast(5)
	f.writeLine("MOVD $%d, R%d", tileCols, columnCounter)
	f.emitLoop(columnCounter, width, func() {
		sums := f.allocateZeros(tileRows * tileVectors)
		for _, copied := range [][2]int{{4, depthCounter}, {2, pointerA}, {3, pointerB}, {0, row}} {
			f.writeLine("MOVD R%d, R%d", copied[0], copied[1])
		}
		f.emitLoop(depthCounter, 1, func() {
			left, right := f.load(tileRows/neonLanes, pointerA, 0), f.load(tileVectors, pointerB, 0)
			for k, sum := range sums {
				i := k / tileVectors
				f.emit(lookupNEON(fmt.Sprintf("FMLA[%d]", i%neonLanes)), sum, right[k%tileVectors], left[i/neonLanes])
			}
			f.advancePointers(tileRows, pointerA)
			f.advancePointers(tileCols, pointerB)
			f.release(slices.Concat(left, right)...)
		})
		for rowSums := range slices.Chunk(sums, tileVectors) {
			entries := f.load(tileVectors, row, 0)
			for j, entry := range entries {
				f.emit(lookupNEON("FMLA"), entry, rowSums[j], scale)
			}
			f.store(entries, row, 0)
			f.release(entries...)
			f.writeLine("ADD R1<<3, R%d", row)
		}
		f.advancePointers(width, 0, 3)
	})
	f.writeLine("RET")
}

// emitCountBelow emits a loop of sturmStep over all rows, for the first n shifts, rounded down to a multiple of 8.
func (f *neonFile) emitCountBelow() {
	f.beginFunction("countBelow", "", "counts *uint64", "shifts *float64", "n int", "q *float64", "e *float64", "rows int")
	const pointerQ, pointerE, rowCounter = 6, 7, 8
	p := lowerToNEON(sturmStep())
	f.withPinnedConstants(p, func() {
		f.emitLoop(2, maxUnroll*neonLanes, func() {
			shifts, carries, counts := f.load(maxUnroll, 1, 0), f.allocate(maxUnroll), f.allocateZeros(maxUnroll)
			for k, carry := range carries {
				f.emit(lookupNEON("FNEG"), carry, shifts[k])
			}
			for k, pointer := range []int{pointerQ, pointerE, rowCounter} {
				f.writeLine("MOVD R%d, R%d", 3+k, pointer)
			}
			f.emitLoop(rowCounter, 1, func() {
				results := f.emitProgram(p, neonBinding{
					unroll: maxUnroll, pinned: map[string][]neonRegister{"shift": shifts, "carry": carries, "count": counts},
					load: func(name string) []neonRegister {
						return []neonRegister{f.broadcast(map[string]int{"q": pointerQ, "e": pointerE}[name])}
					},
				})
				f.assign(slices.Concat(carries, counts), slices.Concat(results...))
				f.advancePointers(1, pointerQ, pointerE)
			})
			f.store(counts, 0, 0)
			f.advancePointers(maxUnroll*neonLanes, 0, 1)
		})
	})
	f.writeLine("RET")
}
