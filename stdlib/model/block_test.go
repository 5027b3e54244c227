package model

import (
	"slices"
	"testing"

	"gonum.org/v1/gonum/mat"
)

func TestBlockMatrixRoundTrip(t *testing.T) {
	whole := mat.NewDense(2, 3, []float64{1, 2, 3, 4, 5, 6})
	part := whole.Slice(0, 2, 1, 3).(*mat.Dense)
	block := BlockFromMatrix(part)
	if !slices.EqualFunc(block, Block{{2, 5}, {3, 6}}, slices.Equal) || !mat.Equal(BlockToMatrix(block), part) {
		t.Errorf("the block is %v and its matrix %v; expected the columns [2 5] and [3 6]", block, BlockToMatrix(block))
	}
}

func TestDistinct(t *testing.T) {
	firstIndices, groups := Block{{1, 2, 1, 1, 2}, {7}, {0, 0, 0, 3, 0}}.Distinct(5)
	if !slices.Equal(firstIndices, []int{0, 1, 3}) || !slices.Equal(groups, []int{0, 1, 0, 2, 1}) {
		t.Errorf("the first indices are %v and the groups %v; expected [0 1 3] and [0 1 0 2 1]", firstIndices, groups)
	}
	if firstIndices, _ := Block(nil).Distinct(3); len(firstIndices) != 1 {
		t.Errorf("the first indices are %v; expected one group, since points without variables are all equal", firstIndices)
	}
}
