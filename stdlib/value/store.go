package value

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/wellposed/wellposed/stdlib/table"
	"github.com/wellposed/wellposed/stdlib/tape"
)

// Store returns v with v[indices...] replaced by x. It mutates v if owned is set, and a copy otherwise (copy-on-write).
// The caller owns the result in both cases.
func Store(v any, indices []any, x any, owned bool) (any, error) {
	if name, ok := indices[0].(string); ok && len(indices) == 1 {
		return storeField(v, name, x)
	}
	if list, ok := v.(List); ok {
		return storeInList(list, indices, x, owned)
	}
	if index, single := indices[0].(float64); single && owned && len(indices) == 1 && storeInPlace(v, index, x) {
		return v, nil
	}
	a, ok := ArrayOf(v)
	if !ok || a.Rank == 0 {
		return nil, fmt.Errorf("cannot assign to an element of %s", Kind(v))
	}
	if index, ok := indices[0].(*Symbol); ok && len(indices) == 1 && a.Rank == 1 && !index.IsBoolean {
		return storeAtSymbol(a, index, x)
	}
	r, err := a.selectRegion(indices)
	if err != nil {
		return nil, err
	}
	values, ok := ArrayOf(x)
	if !ok || !values.IsBroadcast() && values.Size != r.size() {
		return nil, fmt.Errorf("cannot assign %s to %s", Kind(x), Array{Size: r.size()}.describeKind())
	}
	if a.IsBoolean = a.IsBoolean && values.IsBoolean; a.Trace == nil && values.Trace != nil {
		a.Nodes, a.Numbers, a.Trace, owned = a.ToNodes(values.Trace), nil, values.Trace, true
	}
	if !owned {
		a.Numbers, a.Nodes = slices.Clone(a.Numbers), slices.Clone(a.Nodes)
	}
	if a.Trace != nil {
		scatter(a.Nodes, r, values.ToNodes(a.Trace))
	} else {
		scatter(a.Numbers, r, values.Numbers)
	}
	return a.Value(), nil
}

// storeAtSymbol returns the vector a with a[index] replaced by x. An invalid index makes every element NaN.
func storeAtSymbol(a Array, index *Symbol, x any) (any, error) {
	element, ok := ArrayOf(x)
	if !ok || !element.IsBroadcast() {
		return nil, errSymbolicIndex
	}
	t := index.Trace
	checked, replacement := t.checkIndex(index.Node, a.Len()), element.ToNodes(t)[0]
	result := Array{Size: a.Size, Trace: t, IsBoolean: a.IsBoolean && element.IsBoolean}
	for i, old := range a.ToNodes(t) {
		result.Nodes = append(result.Nodes, t.Apply(tape.Select, t.Apply(tape.Equal, checked, t.Const(float64(i))), replacement, old))
	}
	return result.Value(), t.Err()
}

// storeInPlace is the fast path for a loop that fills a vector. It reports whether index is valid and x has v's element
// type; if not, v is unchanged.
func storeInPlace(v any, index float64, x any) bool {
	switch x := x.(type) {
	case float64:
		numbers, _ := v.([]float64)
		return setElement(numbers, index, x)
	case bool:
		mask, _ := v.([]bool)
		return setElement(mask, index, x)
	case *Symbol:
		a, ok := v.(*Array)
		return ok && a.Rank == 1 && a.IsBoolean == x.IsBoolean && setElement(a.Nodes, index, x.Node)
	}
	return false
}

func setElement[T any](values []T, index float64, x T) bool {
	ok := index >= 0 && index < float64(len(values)) && index == math.Trunc(index)
	if ok {
		values[int(index)] = x
	}
	return ok
}

func storeInList(list List, indices []any, x any, owned bool) (any, error) {
	s, err := newSelection(indices[0], len(list))
	if err != nil {
		return nil, err
	}
	if len(indices) > 1 {
		return nil, errors.New("a list takes one index")
	}
	values := List{x}
	if err := checkListLimits(values); err != nil {
		return nil, err
	}
	if several, ok := x.(List); ok && !s.isScalar {
		if values = several; len(values) != s.n {
			return nil, fmt.Errorf("cannot assign %s to %d elements", Kind(x), s.n)
		}
	}
	if !owned {
		list = slices.Clone(list)
	}
	scatter(list, region{s, selection{n: 1}, 1}, values)
	return list, nil
}

// storeField returns a table in which the column name is x. The match is case-sensitive, so that t and T can coexist.
func storeField(v any, name string, x any) (any, error) {
	if _, isTable := ColumnNames(v); isTable && FindTrace(v, x) != nil {
		return storeSymbolicColumn(v, name, x)
	}
	t, ok := v.(*table.Table)
	if !ok {
		return nil, fmt.Errorf("only a table's columns can be assigned by name, not the fields of %s", Kind(v))
	}
	rowCount := t.Len()
	if n, hasLength := Len(x); hasLength && len(t.Columns()) == 0 {
		rowCount = n
	}
	column, err := ColumnOf(name, x, rowCount)
	if err != nil {
		return nil, err
	}
	return t.With(column)
}

// ColumnOf converts a vector or a list of labels to a column. A single value is repeated rows times.
func ColumnOf(name string, x any, rows int) (table.Column, error) {
	column := table.Column{Name: name}
	if a, ok := ArrayOf(x); ok && (a.Rank < 2 || a.Cols == 1) && a.Trace == nil {
		if column.Numbers = a.Numbers; a.IsBroadcast() {
			column.Numbers = slices.Repeat(a.Numbers, rows)
		}
		return column, nil
	}
	if IsSymbolic(x) {
		return column, fmt.Errorf("the column %s %w", name, ErrSymbolic)
	}
	labels, ok := Texts(x)
	if !ok {
		return column, newColumnKindError(name, x)
	}
	if len(labels) == 1 {
		labels = slices.Repeat(labels, rows)
	}
	column.Labels = labels
	return column, nil
}

func newColumnKindError(name string, x any) error {
	return fmt.Errorf("the column %s must be a vector or a list of labels, not %s", name, Kind(x))
}
