package value

import (
	"errors"
	"slices"

	"github.com/wellposed/wellposed/stdlib/num"
)

// Bracket returns the value of [a, b, ...]: a vector of numbers, a matrix of equal vectors, or else a list.
func Bracket(items []any) (any, error) {
	arrays := make([]Array, len(items))
	for i, item := range items {
		a, ok := ArrayOf(item)
		if arrays[i] = a; !ok || a.Rank == 2 || a.Size != arrays[0].Size || a.Len() == 0 {
			return NewList(items...)
		}
	}
	result, err := Concat(arrays...)
	if len(arrays) > 0 && arrays[0].Rank == 1 {
		result.Size = Size{2, len(arrays), arrays[0].Rows}
	}
	return result.Value(), err
}

// NewList returns a list of a copy of the items, if it is within the limits of one value.
func NewList(items ...any) (List, error) {
	list := List(slices.Clone(items))
	return list, checkListLimits(list)
}

const maxListDepth = 200

var errListTooDeep = errors.New("list nesting exceeds the limit of 200 levels")

// checkListLimits checks a list's depth and total element count. Sublists are shared, so a short loop can build a list
// of exponential size.
func checkListLimits(list List) error {
	_, err := listSizeCache{}.countElements(list, 1)
	return err
}

// listSizeCache memoizes element counts, so that a shared sublist is traversed once per depth.
type listSizeCache map[listKey]int

type listKey struct {
	first         *any
	length, depth int
}

func (cache listSizeCache) countElements(list List, depth int) (size int, err error) {
	if depth > maxListDepth {
		return 0, errListTooDeep
	} else if len(list) == 0 {
		return 0, nil
	}
	key := listKey{&list[0], len(list), depth}
	if size, ok := cache[key]; ok {
		return size, nil
	}
	for _, item := range list {
		n := 1
		if inner, ok := item.(List); ok {
			if n, err = cache.countElements(inner, depth+1); err != nil {
				return 0, err
			}
		} else if elements, ok := SizeOf(item); ok {
			n = elements.Len()
		}
		size += max(n, 1)
	}
	cache[key] = size
	return size, num.CheckSize(size)
}
