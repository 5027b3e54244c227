package vec

import (
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"
	"unsafe"
)

// newRandomIntegers returns small integers, whose sums and products are exact in any order.
func newRandomIntegers(n int, seed uint64) []float64 {
	random, x := rand.New(rand.NewPCG(seed, uint64(n))), make([]float64, n)
	for i := range x {
		x[i] = float64(random.IntN(41) - 20)
	}
	return x
}

func TestMakeUninitializedIsAlignedAndUnshared(t *testing.T) {
	for _, n := range []int{1, 1 << 13, 100_003} {
		a, b := MakeUninitialized(n), MakeUninitialized(n)
		Fill(a, 1)
		Fill(b, 2)
		if runtime.GC(); cap(a) != n || Sum(a) != float64(n) || Sum(b) != float64(2*n) || uintptr(unsafe.Pointer(&a[0]))%64 != 0 && n > 1 {
			t.Errorf("%d elements at %p have the capacity %d and the sum %v", n, a, cap(a), Sum(a))
		}
	}
}

func TestReductionsFillAndRotate(t *testing.T) {
	forEachInstructionSet(t, func(t *testing.T, s instructionSet) {
		for n := range 110 {
			a, b := newRandomIntegers(n+9, 1), newRandomIntegers(n+9, 2)
			var expected [4]float64
			expectedA, expectedB := slices.Clone(a), slices.Clone(b)
			for i, x := range a[:n] {
				expected = [4]float64{expected[0] + x, expected[1] + x*b[i], expected[2] + (x-b[i])*(x-b[i]), max(expected[3], math.Abs(x))}
				expectedA[i], expectedB[i] = 2*x+3*b[i], 2*b[i]-3*x
			}
			if actual := [4]float64{s.sum(a[:n]), s.dot(a[:n], b), s.squaredDistance(a[:n], b), s.maxAbs(a[:n])}; actual != expected {
				t.Fatalf("length %d: the reductions are %v; expected %v", n, actual, expected)
			}
			if s.rotate(a[:n], b, 2, 3); !slices.Equal(a, expectedA) || !slices.Equal(b, expectedB) {
				t.Fatalf("Rotate is wrong at length %d", n)
			}
			for i := range n {
				s.fill(a[:n], math.Inf(-1))
				if a[i] = math.NaN(); !math.IsNaN(s.maxAbs(a[:n])) {
					t.Fatalf("MaxAbs missed a NaN at %d of %d", i, n)
				}
			}
			if s.fill(a[:n], 7); s.sum(a[:n]) != float64(7*n) || !slices.Equal(a[n:], expectedA[n:]) {
				t.Fatalf("Fill is wrong at length %d", n)
			}
		}
	})
}

func TestLongSumsAreAccurate(t *testing.T) {
	const n = 300_007
	tenths, ones, zeros := slices.Repeat([]float64{0.1}, n), slices.Repeat([]float64{1}, n), make([]float64, n)
	forEachInstructionSet(t, func(t *testing.T, s instructionSet) {
		// Naive summation would have a relative error of 5e-12.
		for i, actual := range []float64{s.sum(tenths), s.dot(tenths, ones), 10 * s.squaredDistance(tenths, zeros)} {
			if math.Abs(actual/(0.1*n)-1) > 3e-14 {
				t.Errorf("sum %d is %v; expected %v", i, actual, 0.1*n)
			}
		}
	})
}

func TestTransposes(t *testing.T) {
	forEachInstructionSet(t, func(t *testing.T, s instructionSet) {
		for count := 1; count < 20; count++ {
			for n := range 20 {
				stride := count + n%2
				rows := newRandomIntegers(n*stride+9, 99)
				expected, columns, back := slices.Clone(rows), make([][]float64, count), make([][]float64, count)
				for j := range columns {
					columns[j] = newRandomIntegers(n+9, uint64(j))
					back[j] = append(make([]float64, n), columns[j][n:]...)
					for i := range n {
						expected[i*stride+j] = columns[j][i]
					}
				}
				s.transpose(rows, stride, columns, n, true)
				s.transpose(rows, stride, back, n, false)
				if !slices.Equal(rows, expected) || !slices.EqualFunc(back, columns, slices.Equal) {
					t.Fatalf("the transpose of %d columns of length %d is incorrect", count, n)
				}
			}
		}
	})
	const rows, cols = 19, 301
	src, dst := newRandomIntegers(rows*(cols+2), 1), make([]float64, cols*(rows+1))
	Transpose(dst, rows+1, src, cols+2, rows, cols)
	for index, actual := range dst {
		if j, i := index/(rows+1), index%(rows+1); i < rows && actual != src[i*(cols+2)+j] || i == rows && actual != 0 {
			t.Fatalf("Transpose is wrong at [%d, %d]", j, i)
		}
	}
}

func TestCopyBlock(t *testing.T) {
	forEachInstructionSet(t, func(t *testing.T, s instructionSet) {
		for cols := range 45 {
			src, dst := newRandomIntegers(3*(cols+1), 1), newRandomIntegers(4*(cols+2), 2)
			expected := slices.Clone(dst)
			for index := range 3 * cols {
				expected[index/cols*(cols+2)+index%cols] = src[index/cols*(cols+1)+index%cols]
			}
			if s.copyBlock(dst, cols+2, src, cols+1, 3, cols); !slices.Equal(dst, expected) {
				t.Fatalf("CopyBlock is wrong at %d columns", cols)
			}
		}
	})
}

func TestTiles(t *testing.T) {
	forEachInstructionSet(t, func(t *testing.T, s instructionSet) {
		const stride = TileCols + 3
		for depth := range 11 {
			a, b, c := newRandomIntegers(depth*TileRows, 1), newRandomIntegers(depth*TileCols, 2), newRandomIntegers(TileRows*stride, 3)
			expected := slices.Clone(c)
			for index := range TileRows * TileCols * depth {
				i, j, k := index%TileRows, index/TileRows%TileCols, index/TileRows/TileCols
				expected[i*stride+j] -= 2 * a[k*TileRows+i] * b[k*TileCols+j]
			}
			if s.mulTile(c, stride, a, b, depth, -2); !slices.Equal(c, expected) {
				t.Fatalf("MulTile is wrong at depth %d", depth)
			}
		}
		lower, expected, x := newRandomIntegers(TileRows*TileRows, 4), newRandomIntegers(TileRows*TileCols, 5), make([]float64, TileRows*TileCols)
		for k := range TileRows {
			clear(lower[k*TileRows:][:k])
			lower[k*TileRows+k] = float64(k + 3)
		}
		s.mulTile(x, TileCols, lower, expected, TileRows, 1)
		if s.solveTile(x, lower); !slices.Equal(x, expected) {
			t.Fatal("SolveTile does not undo MulTile")
		}
	})
}

func TestBands(t *testing.T) {
	forEachInstructionSet(t, func(t *testing.T, s instructionSet) {
		const n, stride = 3 * BandStep, 3*BandStep + 1
		for _, dots := range []bool{true, false} {
			rows, direction, long := newRandomIntegers(BandRows*stride, 1), newRandomIntegers(n, 2), newRandomIntegers(n+1, 3)
			factors, short := [BandRows]float64{1, -2, 3, 5}, [BandRows]float64{2, 7, -1, 4}
			expectedRows, expectedLong, expectedShort := slices.Clone(rows), slices.Clone(long), short
			if dots {
				clear(expectedShort[:])
			}
			for index := range BandRows * n {
				i, j := index/n, index%n
				if expectedRows[i*stride+j] -= factors[i] * direction[j]; dots {
					expectedShort[i] += expectedRows[i*stride+j] * long[j]
				} else {
					expectedLong[j] += expectedRows[i*stride+j] * short[i]
				}
			}
			s.updateBand(rows, stride, &factors, direction, &short, long, dots)
			if !slices.Equal(rows, expectedRows) || !slices.Equal(long, expectedLong) || short != expectedShort {
				t.Fatalf("the band is wrong with dots = %v", dots)
			}
		}
	})
}

// The n x n bidiagonal matrix of ones has the singular values 2 cos(j pi / (2n + 1)).
func TestCountBelow(t *testing.T) {
	const n = 30
	q, e := slices.Repeat([]float64{1}, n), append(slices.Repeat([]float64{1}, n-1), 0)
	forEachInstructionSet(t, func(t *testing.T, s instructionSet) {
		for length := range 75 {
			shifts, actual, expected := make([]float64, length), make([]uint64, length+9), make([]uint64, length+9)
			for i := range shifts {
				shifts[i] = float64(i) / 16 // at 1, the first pivot is 0
				for j := 1; j <= n; j++ {
					if value := 2 * math.Cos(float64(j)*math.Pi/(2*n+1)); value*value < shifts[i] {
						expected[i]++
					}
				}
			}
			if s.countBelow(actual, shifts, q, e); !slices.Equal(actual, expected) {
				t.Fatalf("the counts are %v; expected %v", actual, expected)
			}
		}
	})
}

func BenchmarkBlocks(b *testing.B) {
	const n = 256
	x, rows, ones := Make(n), Make(TileCols*n), Make(TileCols*n)
	Fill(ones, 1)
	columns := slices.Collect(slices.Chunk(ones[:8*n], n))
	var g Generator
	for _, c := range []struct {
		name     string
		run      func() float64
		expected float64
	}{
		{"Sum", func() float64 { return Sum(ones[:n]) }, n},
		{"Dot", func() float64 { return Dot(ones[:n], ones) }, n},
		{"SquaredDistance", func() float64 { return SquaredDistance(ones[:n], ones[n:]) }, 0},
		{"MaxAbs", func() float64 { return MaxAbs(ones[:n]) }, 1},
		{"Interleave", func() float64 { Interleave(rows, columns, n); return rows[8*n-1] }, 1},
		{"Deinterleave", func() float64 { Deinterleave(columns, ones[8*n:], n); return columns[7][n-1] }, 1},
		{"MulTile", func() float64 { rows[0] = 0; MulTile(rows, TileCols, ones, ones, n, 1); return rows[0] }, n},
		{"Seed", func() float64 { g.Seed(1); return float64(g.normalsLeft) }, 0},
		{"Uniform", func() float64 { g.Uniform(x); return math.Ceil(x[n-1]) }, 1},
		{"Normal", func() float64 { g.Normal(x); return math.Round(x[n-1] / 20) }, 0},
	} {
		b.Run(fmt.Sprintf("%s/%d", c.name, n), func(b *testing.B) {
			for b.Loop() {
				if actual := c.run(); actual != c.expected {
					b.Fatalf("the result is %v; expected %v", actual, c.expected)
				}
			}
		})
	}
}
