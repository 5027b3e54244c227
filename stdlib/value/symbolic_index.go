package value

import (
	"cmp"
	"errors"
	"fmt"
	"hash/maphash"
	"math"
	"slices"

	"github.com/wellposed/wellposed/stdlib/table"
	"github.com/wellposed/wellposed/stdlib/tape"
)

// NewGatherer returns a function that records the element of a at a row-major index. An invalid index gives NaN.
func (t *Trace) NewGatherer(a Array) func(index tape.Node) tape.Node {
	if a.Trace != nil {
		return t.Builder.NewGatherer(a.Nodes)
	}
	lookupTable := t.internTable(a.Numbers)
	return func(index tape.Node) tape.Node { return t.Lookup(lookupTable, index) }
}

// internedTable is a lookup table with its values.
type internedTable struct {
	*tape.Table
	values []float64
}

// internTable returns the same table for equal values, so that a loop over a vector stores it once.
func (t *Trace) internTable(values []float64) *tape.Table {
	if t.tables == nil {
		t.tables, t.hashSeed = map[uint64]internedTable{}, maphash.MakeSeed()
	}
	var hash uint64
	for _, x := range values {
		hash = maphash.Comparable(t.hashSeed, hash^math.Float64bits(x))
	}
	interned, exists := t.tables[hash]
	if !exists || !slices.EqualFunc(interned.values, values, func(x, y float64) bool { return math.Float64bits(x) == math.Float64bits(y) }) {
		interned.values = slices.Clone(values)
		interned.Table = tape.NewTable(interned.values)
		t.tables[hash] = interned
	}
	return interned.Table
}

// indexSymbolically returns v[indices...] where v is a table, a list or an array, and an index is symbolic.
func (t *Trace) indexSymbolically(v any, indices []any) (any, error) {
	if m, ok := ArrayOf(v); ok && m.Rank == 2 && len(indices) == 2 {
		if !IsSymbolic(indices[1]) {
			columns, err := Index(v, Slice{}, indices[1])
			if err != nil {
				return nil, err
			}
			return Index(columns, indices[0])
		}
		if size, isArray := SizeOf(indices[0]); isArray && size.Rank == 0 {
			row, err := Index(v, indices[0])
			if err != nil {
				return nil, err
			}
			return Index(row, indices[1])
		}
		if _, isScalar := indices[1].(*Symbol); isScalar {
			column, err := Index(m.Transpose().Value(), indices[1])
			if err != nil {
				return nil, err
			}
			return Index(column, indices[0])
		}
	}
	if len(indices) > 1 {
		return nil, errSymbolicIndex
	}
	rowCount, _ := Len(v)
	switch index, _ := ArrayOf(indices[0]); {
	case isSubset(indices[0]):
		s := indices[0].(*Subset)
		if isBoolean(s) {
			return nil, ErrSubsetLength
		}
		return s.wrap(Index(v, s.Padded))
	case isSymbolicSlice(indices[0]):
		return t.selectSlice(v, indices[0].(Slice), rowCount)
	case index.Trace == nil || index.Rank == 2 || index.Rank == 0 && index.IsBoolean:
		return nil, errSymbolicIndex
	case !index.IsBoolean:
		return t.gatherRows(v, index)
	case index.Rows != rowCount:
		return nil, newMaskLengthError(index.Rows, rowCount)
	default:
		return t.selectRows(v, index.Nodes)
	}
}

var errSymbolicIndex = fmt.Errorf("an index %w", ErrSymbolic)

func isSymbolicSlice(index any) bool {
	slice, ok := index.(Slice)
	return ok && (IsSymbolic(slice.From) || IsSymbolic(slice.To))
}

// gatherRows returns the rows of v at a symbolic index, or at a vector of them.
func (t *Trace) gatherRows(v any, index Array) (any, error) {
	if _, isTable := ColumnNames(v); isTable {
		return mapColumns(v, func(column any) (any, error) { return t.gatherRows(column, index) })
	}
	a, isNumeric := ArrayOf(v)
	if ok := isNumeric; !ok {
		if a, ok = t.encodeText(v); !ok {
			return nil, errSymbolicIndex
		}
	}
	result := Array{Size: index.Size, Trace: t, IsBoolean: a.IsBoolean, Nodes: make([]tape.Node, index.Len()*a.Cols)}
	if a.Rank == 2 && index.Rank == 0 {
		result.Size = VectorOf(a.Cols)
	} else if a.Rank == 2 {
		result.Size = Size{2, index.Rows, a.Cols}
	}
	for j := range a.Cols {
		getElement := t.NewGatherer(a.extract(region{selection{n: a.Rows}, selection{first: j, n: 1, isScalar: true}, a.Cols}))
		for i, row := range index.Nodes {
			result.Nodes[i*a.Cols+j] = getElement(row)
		}
	}
	if !isNumeric {
		return &SymbolicText{result}, t.Err()
	}
	return result.Value(), t.Err()
}

// checkIndex returns index, or a failure where it is not an integer from 0 to length - 1.
func (t *Trace) checkIndex(index tape.Node, length int) tape.Node {
	identity := make([]float64, length)
	for i := range identity {
		identity[i] = float64(i)
	}
	return t.Lookup(t.internTable(identity), index)
}

// selectSlice returns v[from:to] for a symbolic bound.
func (t *Trace) selectSlice(v any, slice Slice, rowCount int) (any, error) {
	bounds := [2]tape.Node{t.Const(0), t.Const(float64(rowCount))}
	for i, bound := range [...]any{slice.From, slice.To} {
		if a, ok := ArrayOf(bound); ok && a.Rank == 0 && !a.IsBoolean {
			bounds[i] = t.checkIndex(a.ToNodes(t)[0], rowCount+1)
		} else if bound != nil {
			return nil, errSymbolicIndex
		}
	}
	if rowCount == 0 {
		return nil, errSymbolicIndex
	}
	from := t.Require(t.Apply(tape.LessEqual, bounds[0], bounds[1]), bounds[0], errors.New("a slice has its start after its end"))
	mask := make([]tape.Node, rowCount)
	for i := range mask {
		row := t.Const(float64(i))
		mask[i] = t.And(t.Apply(tape.LessEqual, from, row), t.Apply(tape.Less, row, bounds[1]))
	}
	return newSubset(v, mask, false, t)
}

func newSubset(padded any, isPresent []tape.Node, isCompact bool, t *Trace) (any, error) {
	_, isTable := ColumnNames(padded)
	_, isLabels := t.encodeText(padded)
	if size, _ := SizeOf(padded); !isTable && !isLabels && size.Rank != 1 {
		return nil, errSymbolicIndex
	}
	t.HasSymbolicCollections = true
	return &Subset{padded, isPresent, isCompact, t}, t.Err()
}

// selectRows returns v[mask] for a symbolic mask. If the mask requires a column of constants to equal one symbol, as in
// doses.ID == ID, the rows are grouped by that column. An evaluation then finds its group by binary search and reads only
// as many rows as the largest group has.
func (t *Trace) selectRows(v any, mask []tape.Node) (any, error) {
	if len(mask) == 0 {
		return v, nil
	}
	groups := t.groupByKey(mask)
	if groups == nil {
		return newSubset(v, mask, false, t)
	}
	order := make([]float64, len(groups.rows))
	for i, row := range groups.rows {
		order[i] = float64(row)
	}
	sorted, err := Index(v, order)
	if err != nil {
		return nil, err
	}
	keys := tape.NewTable(groups.keys)
	group := t.Search(len(groups.keys), func(index tape.Node) tape.Node { return t.Lookup(keys, index) }, groups.key)
	first, size := t.Lookup(tape.NewTable(groups.starts), group), t.Lookup(tape.NewTable(groups.sizes), group)
	count := t.Apply(tape.Mul, size, t.Apply(tape.Equal, t.Lookup(keys, group), groups.key))
	rows, isPresent := Array{Size: VectorOf(groups.maxSize), Trace: t}, make([]tape.Node, groups.maxSize)
	isCompact := !slices.ContainsFunc(groups.residuals, func(n tape.Node) bool { return n != t.Const(1) })
	getResidual := t.Builder.NewGatherer(groups.residuals)
	for i := range isPresent {
		offset := t.Const(float64(i))
		rows.Nodes = append(rows.Nodes, t.Apply(tape.Add, first, t.Apply(tape.Min, offset, t.Apply(tape.Sub, size, t.Const(1)))))
		if isPresent[i] = t.Apply(tape.Less, offset, count); !isCompact {
			isPresent[i] = t.And(isPresent[i], getResidual(rows.Nodes[i]))
		}
	}
	padded, err := t.gatherRows(sorted, rows)
	if err != nil {
		return nil, err
	}
	return newSubset(padded, isPresent, isCompact, t)
}

// rowGroups is the rows that a mask can select, stably sorted by the constant that each requires key to equal.
type rowGroups struct {
	key                 tape.Node
	rows                []int
	residuals           []tape.Node // the other conditions on each of rows
	keys, starts, sizes []float64   // of each group
	maxSize             int
}

// groupByKey returns the grouping of a mask that has the smallest largest group, or nil if there is none.
func (t *Trace) groupByKey(mask []tape.Node) (best *rowGroups) {
	var rows []int
	conjuncts := make([][]tape.Node, len(mask))
	for row, condition := range mask {
		if conjuncts[row] = t.appendConjuncts(nil, condition); !slices.Contains(conjuncts[row], t.Const(0)) {
			rows = append(rows, row)
		}
	}
	if len(rows) == 0 {
		return nil
	}
	for _, conjunct := range conjuncts[rows[0]] {
		if key, _, ok := t.matchEquality(conjunct); ok {
			if groups := t.groupRows(key, rows, conjuncts); groups != nil && (best == nil || groups.maxSize < best.maxSize) {
				best = groups
			}
		}
	}
	return best
}

// maxConjuncts bounds the conditions into which one element of a mask is split.
const maxConjuncts = 16

// appendConjuncts appends conditions whose conjunction is condition.
func (t *Trace) appendConjuncts(conjuncts []tape.Node, condition tape.Node) []tape.Node {
	for pending := []tape.Node{condition}; len(pending) > 0; pending = pending[1:] {
		op, operands := t.Operation(pending[0])
		if op == tape.Select && operands[2] == t.Const(0) && len(conjuncts)+len(pending) < maxConjuncts {
			pending = append(pending, operands[0], operands[1])
		} else {
			conjuncts = append(conjuncts, pending[0])
		}
	}
	return conjuncts
}

// matchEquality reports whether a condition has the form key == constant.
func (t *Trace) matchEquality(condition tape.Node) (key tape.Node, constant float64, ok bool) {
	if op, operands := t.Operation(condition); op == tape.Equal {
		for i, operand := range operands {
			if constant, ok := t.Value(operand); ok && !math.IsNaN(constant) {
				return operands[1-i], constant, true
			}
		}
	}
	return 0, 0, false
}

// groupRows returns nil unless each of rows has a conjunct key == constant.
func (t *Trace) groupRows(key tape.Node, rows []int, conjuncts [][]tape.Node) *rowGroups {
	constants, residuals := make([]float64, len(conjuncts)), make([]tape.Node, len(conjuncts))
	for _, row := range rows {
		hasKey := false
		residuals[row] = t.Const(1)
		for _, conjunct := range conjuncts[row] {
			if node, constant, ok := t.matchEquality(conjunct); ok && node == key && !hasKey {
				constants[row], hasKey = constant, true
			} else {
				residuals[row] = t.And(residuals[row], conjunct)
			}
		}
		if !hasKey {
			return nil
		}
	}
	g := &rowGroups{key: key, rows: slices.Clone(rows)}
	slices.SortFunc(g.rows, func(a, b int) int { return cmp.Or(cmp.Compare(constants[a], constants[b]), a-b) })
	g.residuals = table.Gather(residuals, g.rows)
	for i, row := range g.rows {
		if i == 0 || constants[row] != g.keys[len(g.keys)-1] {
			g.keys, g.starts, g.sizes = append(g.keys, constants[row]), append(g.starts, float64(i)), append(g.sizes, 0)
		}
		g.sizes[len(g.sizes)-1]++
	}
	g.maxSize = int(slices.Max(g.sizes))
	return g
}
