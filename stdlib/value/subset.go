package value

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/wellposed/wellposed/stdlib/tape"
)

// Subset is the rows that a symbolic mask selects from a vector, a list of labels or a table. Their number is known only
// at run time, so it is padded to a fixed number of rows. ArrayOf and Len reject it, so that no builtin can mistake the
// padding for data.
type Subset struct {
	Padded any
	// IsPresent has a boolean for each row of Padded.
	IsPresent []tape.Node
	// IsCompact is true if the present rows come first, and the padding repeats the last of them.
	IsCompact bool
	Trace     *Trace
}

// KindName describes the value as Kind does.
func (s *Subset) KindName() string { return "a selection of rows" }

func isSubset(v any) bool { _, ok := v.(*Subset); return ok }

// Unpad returns the padded value of a Subset, and any other value as it is.
func Unpad(v any) any {
	if s, ok := v.(*Subset); ok {
		return s.Padded
	}
	return v
}

// ErrSubsetLength is the error for an operation that needs the length of a Subset at compile time.
var ErrSubsetLength = fmt.Errorf("the length of a selection %w", ErrSymbolic)

// wrap returns the subset with the same rows of another padded value.
func (s *Subset) wrap(padded any, err error) (any, error) {
	if err != nil {
		return nil, err
	}
	return &Subset{padded, s.IsPresent, s.IsCompact, s.Trace}, nil
}

// Count returns the node of the number of rows.
func (s *Subset) Count() tape.Node { return reduceNodes(s.Trace, tape.Add, s.IsPresent) }

// Fill returns a padded vector with filler in each absent row, and whether the subset is of a vector.
func (s *Subset) Fill(filler float64) (Array, bool) {
	a, ok := ArrayOf(s.Padded)
	if !ok || a.Rank != 1 {
		return Array{}, false
	}
	filled := Array{Size: a.Size, Trace: s.Trace, IsBoolean: a.IsBoolean}
	for i, node := range a.ToNodes(s.Trace) {
		filled.Nodes = append(filled.Nodes, s.Trace.Apply(tape.Select, s.IsPresent[i], node, s.Trace.Const(filler)))
	}
	return filled, true
}

var errEmptySelection = errors.New("the selection has no rows")

// RequireRows returns node, or a failure where the subset is empty.
func (s *Subset) RequireRows(node tape.Node) tape.Node {
	return s.Trace.Require(s.Count(), node, errEmptySelection)
}

// ComputeMean returns the mean of a subset of a vector.
func (s *Subset) ComputeMean() (any, error) {
	a, ok := s.Fill(0)
	if !ok {
		return nil, ErrSubsetLength
	}
	t := s.Trace
	return t.Symbol(t.Apply(tape.Div, reduceNodes(t, tape.Add, a.Nodes), s.RequireRows(s.Count())), false), t.Err()
}

// FindExtremum returns the least element of a subset of a vector for tape.Min, or the greatest for tape.Max.
func (s *Subset) FindExtremum(op tape.Op) (any, error) {
	filler := math.Inf(1)
	if op == tape.Max {
		filler = -filler
	}
	a, ok := s.Fill(filler)
	if !ok {
		return nil, ErrSubsetLength
	}
	return s.Trace.Symbol(s.RequireRows(reduceNodes(s.Trace, op, a.Nodes)), false), s.Trace.Err()
}

// UnwrapSingleRow converts a subset of at most one number to a vector of one, which fails where the subset is empty. It
// is for a context in which an empty vector is an error, and returns any other value as it is.
func UnwrapSingleRow(v any) any {
	if s, ok := v.(*Subset); ok && len(s.IsPresent) == 1 {
		if a, ok := s.Fill(0); ok {
			a.Nodes[0] = s.RequireRows(a.Nodes[0])
			return a.Value()
		}
	}
	return v
}

// applyToSubsets applies an element-by-element operation to subsets with the same rows, and to operands that are broadcast.
func applyToSubsets(operands []any, apply func(padded []any) (any, error)) (any, error) {
	var rows *Subset
	capacity, padded := 1, make([]any, len(operands))
	for _, operand := range operands {
		if n, hasLength := Len(Unpad(operand)); hasLength && n != 1 {
			capacity = n
		}
	}
	for i, operand := range operands {
		if padded[i] = operand; capacity != 1 {
			padded[i] = UnwrapSingleRow(operand)
		}
		s, isSubset := padded[i].(*Subset)
		switch {
		case !isSubset:
			continue
		case rows == nil:
			rows = s
		case slices.Equal(s.IsPresent, rows.IsPresent):
		case capacity == 1:
			rows = &Subset{IsPresent: []tape.Node{s.Trace.And(rows.IsPresent[0], s.IsPresent[0])}, IsCompact: true, Trace: s.Trace}
		default:
			return nil, ErrSubsetLength
		}
		padded[i] = s.Padded
	}
	if rows == nil {
		return apply(padded)
	}
	for _, operand := range operands {
		if n, hasLength := Len(operand); hasLength && n != 1 {
			return nil, ErrSubsetLength
		}
	}
	return rows.wrap(apply(padded))
}

// index returns s[index].
func (s *Subset) index(index any) (any, error) {
	t := s.Trace
	switch index := index.(type) {
	case *Subset:
		mask, ok := index.Fill(0)
		if !ok || !mask.IsBoolean || !slices.Equal(index.IsPresent, s.IsPresent) {
			return nil, ErrSubsetLength
		}
		return &Subset{s.Padded, mask.Nodes, false, t}, nil
	case float64, *Symbol:
		a, _ := ArrayOf(index)
		position := a.ToNodes(t)[0]
		isValid := t.And(t.Apply(tape.LessEqual, t.Const(0), position), t.Apply(tape.Less, position, s.Count()))
		row := position
		if !s.IsCompact { // each absent row before the one that is asked for shifts it by 1
			presentCount := t.Const(0)
			for _, isPresent := range s.IsPresent {
				presentCount = t.Apply(tape.Add, presentCount, isPresent)
				row = t.Apply(tape.Add, row, t.Apply(tape.Select, isPresent, t.Const(0), t.Apply(tape.LessEqual, presentCount, position)))
			}
		}
		return Index(s.Padded, t.Symbol(t.Require(isValid, row, errOutsideSelection), a.IsBoolean))
	}
	return nil, ErrSubsetLength
}

var errOutsideSelection = errors.New("an index is out of range for the rows that were selected; indices start at 0")
