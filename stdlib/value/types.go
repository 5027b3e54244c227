// Package value defines script values, their operators, and the declaration and call interface of builtins.
//
// A script value is a float64, bool, string, []float64, []bool (a mask), *mat.Dense, *MatrixMask, *Stack, List,
// *table.Table, *dist.Law, model.Model, Callable, or a pointer to a struct whose json tags name its fields. While a model
// is traced there are also *Symbol, *Array, *SymbolicText, *SymbolicTable and *Subset.
// Values are immutable: a builtin never mutates an argument, and may retain it.
package value

import (
	"fmt"
	"reflect"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/problem"
	"github.com/wellposed/wellposed/stdlib/report"
	"github.com/wellposed/wellposed/stdlib/table"
)

// List is a heterogeneous sequence of script values.
type List []any

// Named holds the named arguments of a call from Go.
type Named map[string]any

// Nothing is the return type of a builtin without a result.
type Nothing struct{}

// Stack is a sequence of matrices of one size, such as a Jacobian for each point.
type Stack struct {
	Rows, Cols int
	Data       []float64 // consecutive row-major matrices
}

// Len is the number of matrices.
func (s *Stack) Len() int { return len(s.Data) / (s.Rows * s.Cols) }

// At returns matrix i, which shares the stack's storage.
func (s *Stack) At(i int) *mat.Dense {
	size := s.Rows * s.Cols
	return mat.NewDense(s.Rows, s.Cols, s.Data[i*size:(i+1)*size:(i+1)*size])
}

// Args is the arguments of a call. Names is nil, or has an entry for each value, which is empty for a positional one.
type Args struct {
	Values []any
	Names  []string
}

// Name returns the name of argument i, or "" if it is positional.
func (a Args) Name(i int) string {
	if a.Names == nil {
		return ""
	}
	return a.Names[i]
}

// ArgError attributes an error to the argument at Index, so that the caret can point at it.
type ArgError struct {
	Index int
	Err   error
}

func (e *ArgError) Error() string { return e.Err.Error() }
func (e *ArgError) Unwrap() error { return e.Err }

// Callable is a builtin, a script's model or a Go function. Its result is nil if it has none.
type Callable interface {
	Call(env *Env, args Args) (any, error)
}

const resultKind = "a result"

// Kind describes a value's type for an error message, with an article: "a vector of 3".
func Kind(v any) string {
	switch v := v.(type) {
	case nil:
		return "nothing"
	case string:
		return "a string"
	case List:
		return fmt.Sprintf("a list of %d", len(v))
	case interface{ KindName() string }: // a proxy for a Go value
		return v.KindName()
	case *Stack:
		return fmt.Sprintf("a stack of %d matrices", v.Len())
	case *table.Table:
		return "a table"
	case *dist.Law, *SymbolicDistribution:
		return "a distribution"
	case *problem.Problem:
		return "a problem"
	case problem.Noise:
		return "a noise model"
	case *Builtin:
		return "the builtin " + v.Name
	case model.Model, Modeler:
		return "a model"
	case Callable:
		return "a function"
	case report.Reporter:
		return resultKind
	}
	if a, ok := ArrayOf(v); ok {
		return a.describeKind()
	}
	return "a Go " + reflect.TypeOf(v).String()
}
