package value

import (
	"fmt"
	"math"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/tape"
)

// Size is the shape of a number (rank 0), a vector (rank 1, with one column) or a matrix.
type Size struct{ Rank, Rows, Cols int }

// VectorOf returns the size of a vector of n elements.
func VectorOf(n int) Size { return Size{1, n, 1} }

// Len is the number of elements.
func (s Size) Len() int { return s.Rows * s.Cols }

// IsBroadcast reports whether the size is that of a number or a vector of one, which combines with any other.
func (s Size) IsBroadcast() bool { return s.Rank < 2 && s.Len() == 1 }

// Array is a uniform view of scalars, vectors and matrices, numeric or symbolic, so that one builtin handles them all.
// Its elements are row-major, in Nodes if Trace is set and in Numbers otherwise.
// As a script value, an *Array is a symbolic vector or matrix.
type Array struct {
	Size
	Numbers   []float64
	Nodes     []tape.Node
	Trace     *Trace
	IsBoolean bool // the elements are 1 and 0 for true and false
}

// ArrayOf views v as an array, without copying numbers.
func ArrayOf(v any) (Array, bool) {
	switch v := v.(type) {
	case float64:
		return Array{Size: Size{0, 1, 1}, Numbers: []float64{v}}, true
	case bool:
		return Array{Size: Size{0, 1, 1}, Numbers: []float64{boolToFloat(v)}, IsBoolean: true}, true
	case *Symbol:
		return Array{Size: Size{0, 1, 1}, Nodes: []tape.Node{v.Node}, Trace: v.Trace, IsBoolean: v.IsBoolean}, true
	case []float64:
		return Array{Size: VectorOf(len(v)), Numbers: v}, true
	case []bool:
		numbers := make([]float64, len(v))
		for i, isTrue := range v {
			numbers[i] = boolToFloat(isTrue)
		}
		return Array{Size: VectorOf(len(v)), Numbers: numbers, IsBoolean: true}, true
	case *mat.Dense:
		raw := v.RawMatrix()
		if raw.Stride != raw.Cols {
			raw = mat.DenseCopyOf(v).RawMatrix()
		}
		return Array{Size: Size{2, raw.Rows, raw.Cols}, Numbers: raw.Data[:raw.Rows*raw.Cols]}, true
	case *Array:
		return *v, true
	case *MatrixMask:
		return v.array, true
	}
	return Array{}, false
}

// SizeOf returns the size that ArrayOf would give, without allocating.
func SizeOf(v any) (Size, bool) {
	switch v := v.(type) {
	case float64, bool, *Symbol:
		return Size{0, 1, 1}, true
	case []bool:
		return VectorOf(len(v)), true
	}
	a, ok := ArrayOf(v)
	return a.Size, ok
}

func boolToFloat(isTrue bool) float64 {
	if isTrue {
		return 1
	}
	return 0
}

// MatrixMask is a matrix of booleans.
type MatrixMask struct{ array Array }

// Value returns the script value of the array.
func (a Array) Value() any {
	switch {
	case a.Trace != nil && a.Rank == 0:
		return a.Trace.Symbol(a.Nodes[0], a.IsBoolean)
	case a.Trace != nil:
		symbolic := a
		return &symbolic
	case a.Rank == 0 && a.IsBoolean:
		return a.Numbers[0] == 1
	case a.Rank == 0:
		return a.Numbers[0]
	case a.Rank == 2 && a.Len() == 0:
		return &mat.Dense{}
	case a.Rank == 2 && a.IsBoolean:
		return &MatrixMask{a}
	case a.Rank == 2:
		return mat.NewDense(a.Rows, a.Cols, a.Numbers)
	case !a.IsBoolean:
		return a.Numbers
	}
	mask := make([]bool, len(a.Numbers))
	for i, x := range a.Numbers {
		mask[i] = x == 1
	}
	return mask
}

// Element returns the element at row-major index i as a script value. A constant symbol is folded to its number.
func (a Array) Element(i int) any {
	var x float64
	if a.Trace == nil {
		x = a.Numbers[i]
	} else if constant, ok := a.Trace.Value(a.Nodes[i]); ok && (!a.IsBoolean || !math.IsNaN(constant)) {
		x = constant
	} else {
		return a.Trace.Symbol(a.Nodes[i], a.IsBoolean)
	}
	if a.IsBoolean {
		return x == 1
	}
	return x
}

// ToNodes returns the array's elements as nodes of a trace.
func (a Array) ToNodes(trace *Trace) []tape.Node {
	if a.Trace != nil {
		return a.Nodes
	}
	nodes := make([]tape.Node, len(a.Numbers))
	for i, x := range a.Numbers {
		nodes[i] = trace.Const(x)
	}
	return nodes
}

// Concat returns all the elements of the arrays as one vector.
func Concat(arrays ...Array) (Array, error) {
	result, n := Array{IsBoolean: len(arrays) > 0}, 0
	for _, a := range arrays {
		if n, result.IsBoolean = n+a.Len(), result.IsBoolean && a.IsBoolean; a.Trace != nil {
			result.Trace = a.Trace
		}
	}
	if err := num.CheckSize(n); err != nil {
		return Array{}, err
	}
	if result.Size = VectorOf(n); result.Trace == nil {
		result.Numbers = make([]float64, 0, n)
	}
	for _, a := range arrays {
		if result.Trace != nil {
			result.Nodes = append(result.Nodes, a.ToNodes(result.Trace)...)
		} else {
			result.Numbers = append(result.Numbers, a.Numbers...)
		}
	}
	return result, nil
}

func (a Array) describeKind() string {
	switch {
	case a.Rank == 0 && a.IsBoolean:
		return "a boolean"
	case a.Rank == 0:
		return "a number"
	case a.Rank == 2 && a.IsBoolean:
		return fmt.Sprintf("a %d x %d mask", a.Rows, a.Cols)
	case a.Rank == 2:
		return fmt.Sprintf("a %d x %d matrix", a.Rows, a.Cols)
	case a.IsBoolean:
		return fmt.Sprintf("a mask of %d", a.Rows)
	}
	return fmt.Sprintf("a vector of %d", a.Rows)
}

// unwrapSingleton returns the element of a vector or a list of one, such as a cell of a row, and any other value as it is.
func unwrapSingleton(v any) any {
	v = UnwrapSingleRow(v)
	if list, isList := v.(List); isList && len(list) == 1 {
		return list[0]
	} else if a, isArray := ArrayOf(v); isArray && a.Size == VectorOf(1) {
		return a.Element(0)
	}
	return v
}
