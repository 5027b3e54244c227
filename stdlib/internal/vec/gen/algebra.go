package main

import (
	"slices"

	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// These mirror the constants of package vec's tile.go.
const (
	tileRows, tileCols = 8, 24
	bandRows           = 4
)

const (
	tileVectors = 3 // vectors across the part of a tile that the registers hold
	tileUnroll  = 4
	// tilePrefetchRows is how far ahead in B the AVX2 kernel prefetches.
	tilePrefetchRows = 8
)

// emitMulTile emits the GEMM microkernel, which adds scale * A B to a tile whose rows lie stride apart. AVX-512 holds the
// whole tile in its registers, and AVX2 a quarter.
func (a *assembler) emitMulTile() {
	a.beginFunction("mulTile", "func(c *float64, stride int, a, b *float64, depth int, scale float64)")
	stride, depth := a.loadParam("stride"), a.loadParam("depth")
	row := a.loadParam("c")
	for range tileRows {
		for _, column := range []int{0, 8, 16, tileCols - 1} {
			a.PREFETCHT0(element(row, nil, column))
		}
		a.LEAQ(element(row, stride, 0), row)
	}
	height := a.registers / (tileVectors + 1)
	for left := 0; left < tileCols; left += tileVectors * a.lanes {
		row := a.loadParam("c")
		for top := 0; top < tileRows; top += height {
			sums := a.emitSubtileProduct(depth, top, left, height)
			scale := a.broadcast(resolveAddress(a.Param("scale")))
			for i := range sums {
				for j, sum := range sums[i] {
					entry := element(row, nil, left+j*a.lanes)
					a.VFMADD213PD(entry, a.register(scale), a.register(sum))
					a.store(sum, entry, false)
				}
				a.LEAQ(element(row, stride, 0), row)
			}
			a.release(scale)
		}
	}
	a.emitReturn()
}

func (a *assembler) emitSubtileProduct(depth reg.Register, top, left, height int) [][tileVectors]vector {
	sums := make([][tileVectors]vector, height)
	for i := range sums {
		for j := range tileVectors {
			sums[i][j] = a.allocateZero()
		}
	}
	columnOfA, rowOfB, k := a.loadParam("a"), a.loadParam("b"), a.newCounter()
	for _, steps := range []int{tileUnroll, 1} {
		a.emitLoop(k, depth, steps, func() {
			for step := range steps {
				if top == 0 && height < tileRows { // later subtiles find these lines in L1
					a.PREFETCHT0(element(rowOfB, nil, (step+tilePrefetchRows)*tileCols+left+tileVectors*a.lanes-1))
					if left == 0 {
						a.PREFETCHT0(element(rowOfB, nil, (step+tilePrefetchRows)*tileCols))
					}
				}
				var right [tileVectors]vector
				for j := range right {
					right[j] = a.load(element(rowOfB, nil, step*tileCols+left+j*a.lanes), false)
				}
				for i := range sums {
					factor := a.broadcast(element(columnOfA, nil, step*tileRows+top+i))
					for j, sum := range sums[i] {
						a.emit("VFMADD231PD", right[j], factor, sum)
					}
					a.release(factor)
				}
				a.release(right[:]...)
			}
			a.ADDQ(operand.I32(int32(8*steps*tileRows)), columnOfA)
			a.ADDQ(operand.I32(int32(8*steps*tileCols)), rowOfB)
		})
	}
	return sums
}

// emitSolveTile emits forward substitution through a packed tile, with a triangle that is packed by columns.
func (a *assembler) emitSolveTile() {
	a.beginFunction("solveTile", "func(x, lower *float64)")
	x, lower, j, width := a.loadParam("x"), a.loadParam("lower"), a.newCounter(), a.GP64()
	a.MOVQ(operand.I32(tileCols), width)
	a.emitLoop(j, width, a.lanes, func() {
		var rows []vector
		for i := range tileRows {
			rows = append(rows, a.load(element(x, j, i*tileCols), false))
		}
		for k, solved := range rows {
			for i := k; i < tileRows; i++ {
				factor := a.broadcast(element(lower, nil, k*tileRows+i))
				if i == k {
					a.emit("VDIVPD", factor, solved, solved)
				} else {
					a.emit("VFNMADD231PD", factor, solved, rows[i])
				}
				a.release(factor)
			}
			a.store(solved, element(x, j, k*tileCols), false)
		}
	})
	a.emitReturn()
}

// emitBand emits a kernel that subtracts factors[i] * direction from each of bandRows rows of n elements, a multiple of
// the lane count. In the same pass it sets short to the new rows' dot products with long if dots is set, and otherwise
// adds their combination with the weights short to long.
func (a *assembler) emitBand(name string, dots bool) {
	a.beginFunction(name, "func(rows *float64, stride, n int, factors, direction, short, long *float64)")
	rows, stride, n := []reg.Register{a.loadParam("rows")}, a.loadParam("stride"), a.loadParam("n")
	pointers, j := a.loadParams([]string{"factors", "direction", "short", "long"}), a.newCounter()
	var factors, short []vector
	for i := range bandRows {
		if i > 0 {
			rows = append(rows, a.GP64())
			a.LEAQ(element(rows[i-1], stride, 0), rows[i])
		}
		factors = append(factors, a.broadcast(element(pointers["factors"], nil, i)))
		if dots {
			short = append(short, a.allocateZero())
		} else {
			short = append(short, a.broadcast(element(pointers["short"], nil, i)))
		}
	}
	a.emitLoop(j, n, a.lanes, func() {
		direction, long := a.load(element(pointers["direction"], j, 0), false), a.load(element(pointers["long"], j, 0), false)
		var entries []vector
		for _, row := range rows {
			entries = append(entries, a.load(element(row, j, 0), false))
		}
		for i, entry := range entries {
			a.emit("VFNMADD231PD", direction, factors[i], entry)
			if dots {
				a.emit("VFMADD231PD", long, entry, short[i])
			} else {
				a.emit("VFMADD231PD", short[i], entry, long)
			}
			a.store(entry, element(rows[i], j, 0), false)
		}
		if !dots {
			a.store(long, element(pointers["long"], j, 0), false)
		}
		a.release(direction, long)
	})
	for i := 0; dots && i < bandRows; i++ {
		a.reduceLanes(add, short[i])
		a.storeFirstLane(short[i], element(pointers["short"], nil, i))
	}
	a.emitReturn()
}

// emitRotate emits the Givens rotation a, b = cos*a + sin*b, cos*b - sin*a.
func (a *assembler) emitRotate() {
	a.beginFunction("rotate", "func(a, b *float64, n int, cos, sin float64)")
	names := operandNames(2)
	pointers, n, i := a.loadParams(names), a.loadParam("n"), a.newCounter()
	pinned := map[string][]vector{}
	for _, name := range []string{"cos", "sin"} {
		pinned[name] = slices.Repeat([]vector{a.broadcast(resolveAddress(a.Param(name)))}, maxUnroll)
	}
	x, y, cos, sin := input("a"), input("b"), input("cos"), input("sin")
	rotated := graph{results: []*node{fma(cos, x, mul(sin, y)), fms(cos, y, mul(sin, x))}}
	a.emitVectorLoop(i, n, func(a *assembler, b binding) {
		b.pinned = pinned
		b.load = func(name string, copyIndex int) vector {
			return a.load(element(pointers[name], i, copyIndex*a.lanes), b.masked)
		}
		for j, result := range a.emitGraph(rotated, b) {
			for copyIndex, v := range result {
				a.store(v, element(pointers[names[j]], i, copyIndex*a.lanes), b.masked)
			}
		}
	})
	a.emitReturn()
}

// emitCopyBlock emits a copy of rows of n elements between matrices with different strides.
func (a *assembler) emitCopyBlock() {
	a.beginFunction("copyBlock", "func(dst *float64, dstStride int, src *float64, srcStride, rows, n int)")
	p, row := a.loadParams([]string{"dst", "dstStride", "src", "srcStride", "rows", "n"}), a.newCounter()
	a.emitLoop(row, p["rows"], 1, func() {
		i := a.newCounter()
		a.emitVectorLoop(i, p["n"], func(a *assembler, b binding) {
			for copyIndex := range b.unroll {
				a.store(a.load(element(p["src"], i, copyIndex*a.lanes), b.masked), element(p["dst"], i, copyIndex*a.lanes), b.masked)
			}
		})
		a.LEAQ(element(p["dst"], p["dstStride"], 0), p["dst"])
		a.LEAQ(element(p["src"], p["srcStride"], 0), p["src"])
	})
	a.emitReturn()
}

// emitPrefetch emits a prefetch into L2 of count cache lines, stride elements apart.
func (a *assembler) emitPrefetch() {
	a.beginFunction("prefetch", "func(x *float64, stride, count int)")
	x, stride := a.loadParam("x"), a.loadParam("stride")
	a.emitLoop(a.newCounter(), a.loadParam("count"), 1, func() {
		a.PREFETCHT1(element(x, nil, 0))
		a.LEAQ(element(x, stride, 0), x)
	})
	a.emitReturn()
}
