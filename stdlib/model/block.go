package model

import (
	"encoding/binary"
	"math"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/num"
)

// BlockSize is the number of points that keeps a block in cache.
const BlockSize = 256

// Block holds points as one column per variable. A column of length 1 is shared: it is broadcast to every point.
type Block [][]float64

// NewBlock returns zeroed columns of n values, each aligned to a cache line if n > 8.
func NewBlock(columns, n int) Block {
	stride := n
	if n > 8 {
		stride = (n + 7) &^ 7
	}
	data, block := vec.Make(columns*stride), make(Block, columns)
	for j := range block {
		block[j] = data[j*stride : j*stride+n : j*stride+n]
	}
	return block
}

// BroadcastPoint returns a block of shared columns with the values of point, whose storage it uses.
func BroadcastPoint(point []float64) Block {
	block := make(Block, len(point))
	for j := range block {
		block[j] = point[j : j+1 : j+1]
	}
	return block
}

// Resize sets the length of every column to n, which must not exceed its allocated length.
func (b Block) Resize(n int) {
	for j := range b {
		b[j] = b[j][:n]
	}
}

// Slice returns points lo to hi-1 without copying them. Shared columns stay as they are.
func (b Block) Slice(lo, hi int) Block {
	part := make(Block, len(b))
	for j, column := range b {
		if part[j] = column; len(column) > 1 {
			part[j] = column[lo:hi]
		}
	}
	return part
}

// Point appends the values of point i to dst.
func (b Block) Point(dst []float64, i int) []float64 {
	for _, column := range b {
		dst = append(dst, column[min(i, len(column)-1)])
	}
	return dst
}

// Gather returns a copy of the points at indices, which may repeat.
func (b Block) Gather(indices []int) Block {
	gathered := NewBlock(len(b), len(indices))
	for j, column := range b {
		for i, index := range indices {
			gathered[j][i] = column[min(index, len(column)-1)]
		}
	}
	return gathered
}

// Finite reports whether every value of the block is finite.
func (b Block) Finite() bool {
	for _, column := range b {
		if !vec.Finite(column) {
			return false
		}
	}
	return true
}

// FiniteAt reports whether every value of point i is finite.
func (b Block) FiniteAt(i int) bool {
	for _, column := range b {
		if !num.IsFinite(column[i]) {
			return false
		}
	}
	return true
}

// BlockToMatrix returns the matrix with a row for each point of a block that is not empty.
func BlockToMatrix(block Block) *mat.Dense {
	a := mat.NewDense(len(block[0]), len(block), nil)
	vec.Interleave(a.RawMatrix().Data, block, len(block[0]))
	return a
}

// BlockFromMatrix returns the columns of a matrix that is not empty.
func BlockFromMatrix(a *mat.Dense) Block {
	rows, cols := a.Dims()
	if a.RawMatrix().Stride != cols {
		a = mat.DenseCopyOf(a)
	}
	block := NewBlock(cols, rows)
	vec.Deinterleave(block, a.RawMatrix().Data, rows)
	return block
}

// Distinct groups the block's n points by equality. It returns the index of each group's first point, and the group
// index of every point.
func (b Block) Distinct(n int) (firstIndices, groups []int) {
	seen, key := map[string]int{}, []byte{}
	for i := range n {
		key = b.AppendKey(key[:0], i)
		group, ok := seen[string(key)]
		if !ok {
			group, seen[string(key)], firstIndices = len(firstIndices), len(firstIndices), append(firstIndices, i)
		}
		groups = append(groups, group)
	}
	return firstIndices, groups
}

// AppendKey appends the bits of point i to key, for use as a map key.
func (b Block) AppendKey(key []byte, i int) []byte {
	for _, column := range b {
		key = binary.LittleEndian.AppendUint64(key, math.Float64bits(column[min(i, len(column)-1)]))
	}
	return key
}
