package value

import (
	"slices"

	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/table"
	"github.com/wellposed/wellposed/stdlib/tape"
)

// AppendBuffer holds the spare capacity behind the latest results of append, so that appending to one again takes
// amortized constant time. Values never include that capacity, so they stay immutable. A nil buffer always copies.
type AppendBuffer struct {
	numbers map[string][]float64 // by column name, which is empty for a vector
	labels  map[string][]string
	nodes   []tape.Node
	list    List
	// listSize is the number of elements in list, with those of its sublists.
	listSize int
}

// extend returns storage with the elements of start and then more. It reuses the given storage if that holds exactly start.
func extend[S ~[]E, E any](storage, start, more S) S {
	if !isSameStorage(storage, start) {
		storage = slices.Clip(start)
	}
	return append(storage, more...)
}

func isSameStorage[S ~[]E, E any](a, b S) bool {
	return len(a) == len(b) && len(a) > 0 && &a[0] == &b[0]
}

func extendByName[E any](storages *map[string][]E, name string, start, more []E) []E {
	if *storages == nil {
		*storages = map[string][]E{}
	}
	if len(more) == 0 { // start may have capacity that belongs to another buffer
		return start
	}
	(*storages)[name] = extend((*storages)[name], start, more)
	return slices.Clip((*storages)[name])
}

func (b *AppendBuffer) orNew() *AppendBuffer {
	if b == nil {
		return &AppendBuffer{}
	}
	return b
}

// AppendToVector returns the vector of the elements of start and then more.
func (b *AppendBuffer) AppendToVector(start, more Array) (Array, error) {
	result := Array{Size: VectorOf(start.Len() + more.Len()), Trace: FindTrace(start.Value(), more.Value()), IsBoolean: start.IsBoolean && more.IsBoolean}
	if err := num.CheckSize(result.Len()); err != nil {
		return Array{}, err
	}
	if b = b.orNew(); result.Trace == nil {
		result.Numbers = extendByName(&b.numbers, "", start.Numbers, more.Numbers)
	} else {
		b.nodes = extend(b.nodes, start.ToNodes(result.Trace), more.ToNodes(result.Trace))
		result.Nodes = slices.Clip(b.nodes)
	}
	return result, nil
}

// AppendToList returns the list with item added, if it is within the limits of one value.
func (b *AppendBuffer) AppendToList(list List, item any) (List, error) {
	b = b.orNew()
	size, err := listSizeCache{}.countElements(List{item}, 1)
	startSize := b.listSize
	if err == nil && !isSameStorage(b.list, list) {
		startSize, err = listSizeCache{}.countElements(list, 1)
	}
	if err != nil {
		return nil, err
	}
	b.list, b.listSize = extend(b.list, list, List{item}), startSize+size
	return slices.Clip(b.list), num.CheckSize(b.listSize)
}

// AppendToTable is Table.Append.
func (b *AppendBuffer) AppendToTable(t, more *table.Table) (*table.Table, error) {
	if t.Len() == 0 {
		return t.Append(more)
	}
	// Appending to one row matches the columns, and converts any that has only missing values.
	aligned, err := t.Rows([]int{0}).Append(more)
	if err != nil {
		return t.Append(more)
	}
	b = b.orNew()
	columns := slices.Clone(t.Columns())
	for j, extra := range aligned.Columns() {
		switch c := &columns[j]; {
		case c.IsText() != extra.IsText():
			return t.Append(more)
		case c.IsText():
			c.Labels = extendByName(&b.labels, c.Name, c.Labels, extra.Labels[1:])
		default:
			c.Numbers = extendByName(&b.numbers, c.Name, c.Numbers, extra.Numbers[1:])
		}
	}
	return table.New(columns...)
}
