package value

import (
	"fmt"
	"math"

	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/report"
)

// selection is the indices that one subscript selects along one dimension: listed, or if that is nil the n consecutive
// indices from first.
type selection struct {
	first, n int
	listed   []int
	isScalar bool // the subscript is a scalar, so the dimension is dropped
}

func (s selection) at(i int) int {
	if s.listed != nil {
		return s.listed[i]
	}
	return s.first + i
}

func (s selection) listIndices() []int {
	indices := make([]int, s.n)
	for i := range indices {
		indices[i] = s.at(i)
	}
	return indices
}

// checkIndex converts x to an integer index in [0, last]. length is the container's length, for the error.
func checkIndex(x float64, last, length int) (int, error) {
	switch {
	case x != math.Trunc(x):
		return 0, fmt.Errorf("the index %s is not an integer", report.FormatDigits(x, -1))
	case x < 0:
		return 0, fmt.Errorf("the index %s is negative; indices start at 0, and the last is len(v) - 1", report.FormatDigits(x, -1))
	case x > float64(last):
		return 0, fmt.Errorf("the index %s is out of range for a length of %d; indices start at 0", report.FormatDigits(x, -1), length)
	}
	return int(x), nil
}

func newSelection(index any, length int) (s selection, err error) {
	switch index := index.(type) {
	case float64:
		s.first, err = checkIndex(index, length-1, length)
		s.n, s.isScalar = 1, true
	case Slice:
		return newSliceSelection(index, length)
	case []float64:
		s.listed, s.n = make([]int, len(index)), len(index)
		for i := 0; i < s.n && err == nil; i++ {
			s.listed[i], err = checkIndex(index[i], length-1, length)
		}
	case []bool:
		if len(index) != length {
			return s, newMaskLengthError(len(index), length)
		}
		for i, isSelected := range index {
			if isSelected {
				s.listed, s.n = append(s.listed, i), s.n+1
			}
		}
	case *Symbol, *Array, *Subset:
		err = errSymbolicIndex
	default:
		err = fmt.Errorf("an index must be a number, a vector, a mask or a slice, not %s", Kind(index))
	}
	return s, err
}

func newMaskLengthError(length, expected int) error {
	return fmt.Errorf("the mask has length %d; expected %d", length, expected)
}

func newSliceSelection(slice Slice, length int) (selection, error) {
	ends := [2]int{0, length}
	for i, end := range [...]any{slice.From, slice.To} {
		var err error
		if x, ok := end.(float64); ok {
			ends[i], err = checkIndex(x, length, length)
		} else if IsSymbolic(end) {
			err = fmt.Errorf("the end of a slice %w", ErrSymbolic)
		} else if end != nil {
			err = fmt.Errorf("the end of a slice must be a number, not %s", Kind(end))
		}
		if err != nil {
			return selection{}, err
		}
	}
	if ends[0] > ends[1] {
		return selection{}, fmt.Errorf("the slice %d:%d has its start after its end", ends[0], ends[1])
	}
	return selection{first: ends[0], n: ends[1] - ends[0]}, nil
}

// region is the part of an array that subscripts select.
type region struct {
	rows, cols selection
	stride     int
}

func (a Array) selectRegion(indices []any) (r region, err error) {
	if len(indices) > a.Rank {
		return r, fmt.Errorf("%s cannot take %d indices", a.describeKind(), len(indices))
	}
	if mask, ok := indices[0].(*MatrixMask); ok && len(indices) == 1 && mask.array.Size == a.Size { // selects from the row-major elements
		flat := Array{Size: VectorOf(a.Len()), Numbers: mask.array.Numbers, IsBoolean: true}
		return flat.selectRegion([]any{flat.Value()})
	}
	r.stride, r.cols = a.Cols, selection{n: a.Cols, isScalar: a.Rank == 1}
	if r.rows, err = newSelection(indices[0], a.Rows); err == nil && len(indices) == 2 {
		r.cols, err = newSelection(indices[1], a.Cols)
	}
	if err == nil {
		err = num.CheckSize(r.rows.n, r.cols.n)
	}
	return r, err
}

func (r region) size() Size {
	switch {
	case r.rows.isScalar && r.cols.isScalar:
		return Size{0, 1, 1}
	case r.rows.isScalar || r.cols.isScalar:
		return VectorOf(r.rows.n * r.cols.n)
	}
	return Size{2, r.rows.n, r.cols.n}
}

func gather[T any](source []T, r region) []T {
	result := make([]T, 0, r.rows.n*r.cols.n)
	for i := range r.rows.n {
		row := source[r.rows.at(i)*r.stride:]
		for j := range r.cols.n {
			result = append(result, row[r.cols.at(j)])
		}
	}
	return result
}

func scatter[T any](destination []T, r region, values []T) {
	for i := range r.rows.n {
		row := destination[r.rows.at(i)*r.stride:]
		for j := range r.cols.n {
			row[r.cols.at(j)] = values[min(i*r.cols.n+j, len(values)-1)]
		}
	}
}
