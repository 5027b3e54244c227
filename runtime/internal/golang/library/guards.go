package library

import (
	"cmp"
	"fmt"
	"math"
	"math/big"
	"reflect"
	"slices"
	"strings"

	"gonum.org/v1/gonum/interp"
	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/num"
)

// guard calls f in place of the script. It prevents what cannot be recovered from: exhausted memory, an infinite loop, a
// panic in another goroutine, or the exit of the process.
type guard func(h Host, f reflect.Value, in []reflect.Value) []reflect.Value

// GuardFunc returns f behind its guard, if it needs one. f is a func of the package at path, or a method of one of its
// types with the receiver as first parameter.
func GuardFunc(path, name string, f reflect.Value) func(Host) reflect.Value {
	return applyGuard(findGuard(path, name, f.Type()), f)
}

func applyGuard(g guard, f reflect.Value) func(Host) reflect.Value {
	return func(h Host) reflect.Value {
		if g == nil {
			return f
		}
		return reflect.MakeFunc(f.Type(), func(in []reflect.Value) []reflect.Value { return g(h, f, in) })
	}
}

// forwardCall calls f with the arguments that a reflect.MakeFunc of its type receives.
func forwardCall(f reflect.Value, in []reflect.Value) []reflect.Value {
	if f.Type().IsVariadic() {
		return f.CallSlice(in)
	}
	return f.Call(in)
}

// newPrecondition returns a guard that first calls check, which may replace arguments or abort execution with an error.
func newPrecondition(check func(Host, []reflect.Value) error) guard {
	return func(h Host, f reflect.Value, in []reflect.Value) []reflect.Value {
		if err := check(h, in); err != nil {
			h.Abort(err)
		}
		return forwardCall(f, in)
	}
}

// newSizeLimit returns a guard that aborts if estimateSize, in 8-byte words, exceeds num.MaxSize.
func newSizeLimit(estimateSize func(in []reflect.Value) float64) guard {
	return newPrecondition(func(_ Host, in []reflect.Value) error { return checkWordCount(estimateSize(in)) })
}

func checkWordCount(count float64) error { return num.CheckSize(int(min(count, 1<<62))) }

func isOneOf(name, names string) bool { return slices.Contains(strings.Fields(names), name) }

func findGuard(path, name string, t reflect.Type) guard {
	switch path {
	case "log", "flag":
		return findProcessGuard(path, name, t)
	case "strings", "bytes":
		switch name {
		case "Repeat":
			return newSizeLimit(func(in []reflect.Value) float64 { return float64(in[0].Len()) * float64(in[1].Int()) / 8 })
		case "Grow":
			return newSizeLimit(func(in []reflect.Value) float64 { return float64(in[1].Int()) / 8 })
		}
	case "bufio", "math/rand", "math/rand/v2":
		if isOneOf(name, "Perm NewReaderSize NewWriterSize") {
			return newSizeLimit(func(in []reflect.Value) float64 { return float64(in[len(in)-1].Int()) })
		}
	case "math/big":
		if isOneOf(name, "Lsh SetBit SetPrec FloatString Text Exp MulRange Binomial Mul") {
			return newSizeLimit(func(in []reflect.Value) float64 { return estimateBitCount(name, in) / 64 })
		}
	}
	if name, found := strings.CutPrefix(path+"."+name, gonumPrefix); found {
		return findGonumGuard(name, t)
	}
	return nil
}

// estimateBitCount returns an upper bound on the size of the result of a method of package big.
func estimateBitCount(name string, in []reflect.Value) float64 {
	getInt := func(i int) *big.Int { x, _ := reflect.TypeAssert[*big.Int](in[i]); return cmp.Or(x, new(big.Int)) }
	getNumber := func(i int) float64 { return in[i].Convert(reflect.TypeFor[float64]()).Float() }
	switch name {
	case "Lsh", "SetBit":
		return float64(getInt(1).BitLen()) + getNumber(2)
	case "Mul":
		return float64(getInt(1).BitLen() + getInt(2).BitLen())
	case "Exp":
		if exponent, _ := getInt(2).Float64(); getInt(3).Sign() == 0 && getInt(1).BitLen() > 1 {
			return float64(getInt(1).BitLen()) * exponent
		}
		return 0
	case "MulRange":
		return 64 * (getNumber(2) - getNumber(1))
	case "Binomial":
		return 64 * min(getNumber(2), getNumber(1)-getNumber(2))
	}
	return 8 * getNumber(len(in)-1) // a precision, in bits or digits
}

// checkGonumArguments rejects a call of the named func or method, such as "mat.Mul", whose result or workspace would
// exceed num.MaxSize, or which would not terminate.
func checkGonumArguments(name string, in []reflect.Value) error {
	var integers []float64
	var shapes [][2]float64 // of the matrices
	size, sliceLength := 0.0, 0.0
	for i, v := range in {
		switch {
		case v.Kind() == reflect.Int:
			integers, size = append(integers, float64(v.Int())), max(size, float64(v.Int()))
		case v.Type() == reflect.TypeFor[[]float64]():
			sliceLength = max(sliceLength, float64(v.Len()))
		case v.Type() == reflect.TypeFor[[]mat.Matrix]():
			for _, factor := range v.Seq2() {
				shapes = appendShape(shapes, factor)
			}
		case i > 0 || v.Kind() == reflect.Interface: // not a receiver, which is already allocated
			shapes = appendShape(shapes, v)
		}
	}
	maxRows, maxColumns := 0.0, 0.0
	for _, shape := range shapes {
		maxRows, maxColumns = max(maxRows, shape[0]), max(maxColumns, shape[1])
		if !isOneOf(name, "mat.MulVec mat.MulVecTo mat.SolveVec mat.Trace mat.Norm mat.Inner mat.Row mat.Col mat.Factorize") {
			size = max(size, shape[0]*shape[1]) // a banded or diagonal matrix may be expanded
		}
	}
	if err := checkWordCount(max(size, estimateProductSize(name, in, integers, shapes, [3]float64{maxRows, maxColumns, sliceLength}))); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	if isOneOf(name, "mat.Factorize mat.Exp") {
		if a, ok := reflect.TypeAssert[mat.Matrix](in[1]); ok {
			return num.CheckFinite(a)
		}
	}
	return nil
}

func appendShape(shapes [][2]float64, v reflect.Value) [][2]float64 {
	if m, ok := v.Interface().(interface{ Dims() (int, int) }); ok && (reflect.ValueOf(m).Kind() != reflect.Pointer || !reflect.ValueOf(m).IsNil()) {
		rows, columns := m.Dims()
		return append(shapes, [2]float64{float64(rows), float64(columns)})
	}
	return shapes
}

// estimateProductSize returns the element count of a result or workspace that is a product of argument sizes, or else 0.
// largest holds the maximum row count, column count and slice length among the arguments.
func estimateProductSize(name string, in []reflect.Value, integers []float64, shapes [][2]float64, largest [3]float64) float64 {
	rows, columns, sliceLength := largest[0], largest[1], largest[2]
	switch name {
	case "mat.NewDense", "mat.NewCDense", "mat.ReuseAs":
		return integers[0] * integers[1]
	case "mat.NewSymDense", "mat.NewTriDense", "mat.ReuseAsSym", "mat.ReuseAsTri", "mat.Permutation":
		return integers[0] * integers[0]
	case "mat.NewBandDense":
		return min(integers[0], integers[1]+integers[2]) * (integers[2] + integers[3] + 1)
	case "mat.NewSymBandDense", "mat.NewTriBandDense", "mat.ReuseAsTriBand":
		return integers[0] * (integers[1] + 1)
	case "mat.Grow", "mat.GrowSym":
		shape := appendShape(nil, in[0])[0]
		return (shape[0] + integers[0]) * (shape[1] + integers[len(integers)-1])
	case "mat.Mul", "mat.Product":
		if len(shapes) > 0 {
			return shapes[0][0] * shapes[len(shapes)-1][1]
		}
	case "mat.Solve":
		return shapes[0][1] * shapes[1][1]
	case "mat.Outer", "mat.RankOne":
		return shapes[len(shapes)-2][0] * shapes[len(shapes)-1][0]
	case "mat.Kronecker":
		return shapes[0][0] * shapes[0][1] * shapes[1][0] * shapes[1][1]
	case "mat.SymOuterK":
		return rows * rows
	case "stat.CovarianceMatrix", "stat.CorrelationMatrix":
		return columns * columns
	case "mat.QTo": // the orthogonal factor is square
		shape := appendShape(nil, in[0])[0]
		return math.Pow(max(shape[0], shape[1]), 2)
	case "mat.Factorize":
		return estimateFactorSize(in, rows, columns)
	case "diff/fd.Hessian":
		return sliceLength * sliceLength
	case "interp.Fit":
		if in[0].Type() == reflect.TypeFor[*interp.NotAKnotCubic]() { // it solves a dense system
			return sliceLength * sliceLength
		}
	}
	return 0
}

// estimateFactorSize returns the element count of the largest factor that a Factorize method stores.
func estimateFactorSize(in []reflect.Value, rows, columns float64) float64 {
	switch in[0].Interface().(type) {
	case *mat.BandCholesky:
		return 0
	case *mat.LQ, *mat.GSVD, *mat.HOGSVD:
		return math.Pow(max(rows, columns), 2)
	case *mat.SVD:
		size, kind := rows*columns, mat.SVDKind(in[2].Int())
		if kind&mat.SVDFullU != 0 {
			size = max(size, rows*rows)
		}
		if kind&mat.SVDFullV != 0 {
			size = max(size, columns*columns)
		}
		return size
	}
	return rows * columns
}
