// Package vec holds the vector kernels: one call does one operation on a whole block of numbers.
//
// An element-wise kernel fills dst. An operand of length 1 is broadcast; any other must be at least as long as dst.
// dst may be one of the operands, but must not overlap one partly. An element's result does not depend on its
// index, on the length of the block or on the instruction set. The elementary functions, Erf, NormalCDF and
// NormalQuantile are within 4 ulp everywhere. Sums and matrix products may differ between sets in their rounding.
//
// The program in gen describes each kernel once and emits it for AVX-512, AVX2 and NEON, and in portable Go. The best set
// that the processor supports is used: GODEBUG=cpu.avx512f=off disables the first, and the build tag purego all assembly.
package vec

//go:generate go run -C gen .

import (
	"strings"
	"unsafe"

	"golang.org/x/sys/cpu"
)

// instructionSet selects one implementation of all the kernels.
type instructionSet uint8

const (
	portable instructionSet = iota
	avx2
	avx512
	neon
)

// active is set once, at initialization.
var active = detectInstructionSet()

func detectInstructionSet() instructionSet {
	switch {
	case hasNEON: // every arm64 processor has it
		return neon
	case !hasAVX || !cpu.X86.HasAVX2 || !cpu.X86.HasFMA:
		return portable
	case cpu.X86.HasAVX512F && cpu.X86.HasAVX512DQ && cpu.X86.HasBMI2:
		return avx512
	}
	return avx2
}

func (s instructionSet) String() string { return [...]string{"go", "avx2", "avx512", "neon"}[s] }

// InstructionSet names the instruction set in use: "avx512", "avx2", "neon" or "go".
func InstructionSet() string { return active.String() }

// Make returns n zeros aligned to a cache line, where the kernels run fastest.
func Make(n int) []float64 { return alignToCacheLine(make([]float64, n+7), n) }

// MakeUninitialized is Make with undefined contents, for a result of which every element is about to be written. One
// core takes as long to zero a large result as several take to compute it.
func MakeUninitialized(n int) []float64 {
	const minLength = 1 << 13
	if n < minLength {
		return Make(n)
	}
	var builder strings.Builder // the only allocation that Go does not zero
	builder.Grow(8 * (n + 7))
	builder.WriteByte(0)
	return alignToCacheLine(unsafe.Slice((*float64)(unsafe.Pointer(unsafe.StringData(builder.String()))), n+7), n)
}

func alignToCacheLine(buffer []float64, n int) []float64 {
	skip := int(-uintptr(unsafe.Pointer(&buffer[0])) % 64 / 8)
	return buffer[skip : skip+n : skip+n]
}

// broadcastBit returns 1 if a is broadcast over n > 1 elements, and 0 if it has at least n.
func broadcastBit(a []float64, n int) int {
	if len(a) >= n {
		return 0
	}
	if len(a) != 1 {
		panic("vec: an operand is shorter than dst")
	}
	return 1
}

// indexMask returns a mask for indices into a: 0 if a is broadcast, and otherwise all ones.
func indexMask(a []float64) int {
	if len(a) == 1 {
		return 0
	}
	return -1
}

// sliceFrom returns the operand for the elements from index i.
func sliceFrom(a []float64, i int) []float64 { return a[i&indexMask(a):] }

// minPD and maxPD have the semantics of MINPD and MAXPD: they return b unless a compares below, or above, it.
func minPD(a, b float64) float64 {
	if a < b {
		return a
	}
	return b
}

func maxPD(a, b float64) float64 {
	if a > b {
		return a
	}
	return b
}

func (s instructionSet) fill(dst []float64, x float64) {
	switch {
	case len(dst) > 1 && s == avx512:
		fillAVX512(&dst[0], len(dst), x)
	case len(dst) > 1 && s == avx2:
		fillAVX2(&dst[0], len(dst), x)
	default:
		for i := range dst {
			dst[i] = x
		}
	}
}
