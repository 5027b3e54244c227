package value

import (
	"errors"
	"fmt"

	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/table"
)

// Slice is the half-open index range from:to. An omitted bound is nil.
type Slice struct{ From, To any }

// Len returns the number of elements of a vector or list, or the rows of a matrix or table.
func Len(v any) (int, bool) {
	switch v := v.(type) {
	case List:
		return len(v), true
	case *Stack:
		return v.Len(), true
	case *table.Table:
		return v.Len(), true
	case *SymbolicTable:
		return v.rowCount, true
	case *SymbolicText:
		return v.codes.Rows, v.codes.Rank > 0
	}
	size, ok := SizeOf(v)
	return size.Rows, ok && size.Rank > 0
}

// Index returns v[indices...]. A part of a vector or matrix is a copy.
func Index(v any, indices ...any) (any, error) {
	if name, ok := indices[0].(string); ok && len(indices) == 1 {
		return Field(v, name)
	}
	if list, ok := indices[0].(List); ok && len(indices) == 1 {
		if _, isTable := ColumnNames(v); isTable {
			if names, ok := Texts(list); ok {
				return selectColumns(v, names)
			}
		}
	}
	if s, ok := v.(*Subset); ok && len(indices) == 1 {
		return s.index(indices[0])
	}
	n, ok := Len(v)
	if !ok {
		return nil, fmt.Errorf("%s cannot be indexed", Kind(v))
	}
	if trace := FindTrace(indices...); trace != nil {
		return trace.indexSymbolically(v, indices)
	}
	switch v := v.(type) {
	case *SymbolicTable:
		if len(indices) > 1 {
			return nil, errSymbolicIndex
		}
		return mapColumns(v, func(column any) (any, error) { return Index(column, indices...) })
	case *SymbolicText:
		r, err := v.codes.selectRegion(indices)
		if err != nil {
			return nil, err
		}
		return &SymbolicText{v.codes.extract(r)}, nil
	case []float64:
		if x, ok := indices[0].(float64); ok && len(indices) == 1 {
			return getElement(v, x)
		}
	case []bool:
		if x, ok := indices[0].(float64); ok && len(indices) == 1 {
			return getElement(v, x)
		}
	case List, *Stack, *table.Table:
		s, err := newSelection(indices[0], n)
		if err != nil {
			return nil, err
		}
		return indexCollection(v, s, indices[1:])
	}
	a, _ := ArrayOf(v)
	r, err := a.selectRegion(indices)
	if err != nil {
		return nil, err
	}
	if r.size().Rank == 0 {
		return a.Element(r.rows.first*r.stride + r.cols.first), nil
	}
	return a.extract(r).Value(), nil
}

// extract returns a copy of a region of the array.
func (a Array) extract(r region) Array {
	if a.Size = r.size(); a.Trace != nil {
		a.Nodes = gather(a.Nodes, r)
	} else {
		a.Numbers = gather(a.Numbers, r)
	}
	return a
}

// IndexField returns v.name[indices...], copying a part of a table. Indexing one label takes constant time.
func IndexField(v any, field *FieldSelector, indices []any) (any, error) {
	if t, ok := v.(*table.Table); ok && len(indices) == 1 {
		column, _ := t.Column(field.Name)
		if index, single := indices[0].(float64); single && column.IsText() {
			return getElement(column.Labels, index)
		}
	}
	content, err := field.Select(v)
	if err != nil {
		return nil, err
	}
	return Index(content, indices...)
}

func getElement[T any](values []T, index float64) (any, error) {
	i, err := checkIndex(index, len(values)-1, len(values))
	if err != nil {
		return nil, err
	}
	return values[i], nil
}

func indexCollection(v any, s selection, rest []any) (part any, err error) {
	switch v := v.(type) {
	case *table.Table:
		if err := num.CheckSize(s.n, len(v.Columns())); err != nil {
			return nil, err
		}
		part = v.Rows(s.listIndices())
		if len(rest) > 0 {
			if _, named := rest[0].(string); !named {
				return nil, errors.New(`a table's columns are indexed by name, as in t.name[i] or t["any name"]`)
			}
			return Index(part, rest...)
		}
	case List:
		if part = List(table.Gather(v, s.listIndices())); s.isScalar {
			part = v[s.first]
		}
	case *Stack:
		size := v.Rows * v.Cols
		if err := num.CheckSize(s.n, size); err != nil {
			return nil, err
		}
		stack := &Stack{v.Rows, v.Cols, gather(v.Data, region{s, selection{n: size}, size})}
		if part = stack; s.isScalar {
			part = stack.At(0)
		}
	}
	switch {
	case len(rest) == 0:
		return part, nil
	case s.isScalar:
		return Index(part, rest...)
	}
	return nil, fmt.Errorf("select one element of %s before indexing into it", Kind(v))
}
