package value

import (
	"slices"

	"github.com/wellposed/wellposed/stdlib/tape"
)

// Merge returns a where condition holds and b elsewhere, for the values of two branches. It reports false unless both are
// text, or arrays or subsets of one size. A number merges with a vector of one.
func Merge(condition *Symbol, a, b any) (any, bool) {
	t := condition.Trace
	first, isFirstSymbol := a.(*Symbol)
	if second, isSecondSymbol := b.(*Symbol); isFirstSymbol && isSecondSymbol && first.Node != second.Node { // the common case, without allocation
		return t.Symbol(t.Apply(tape.Select, condition.Node, first.Node, second.Node), first.IsBoolean && second.IsBoolean), true
	}
	return mergeArrays(condition, a, b)
}

func mergeArrays(condition *Symbol, a, b any) (any, bool) {
	t := condition.Trace
	if isText(a) && isText(b) {
		first, firstOK := t.encodeText(a)
		second, secondOK := t.encodeText(b)
		if !firstOK || !secondOK || first.Size != second.Size {
			return nil, false
		}
		return &SymbolicText{Array{Size: first.Size, Nodes: t.mergeNodes(condition.Node, first.ToNodes(t), second.ToNodes(t)), Trace: t}}, true
	}
	first, firstOK := ArrayOf(Unpad(a))
	second, secondOK := ArrayOf(Unpad(b))
	if !firstOK || !secondOK || first.Size != second.Size && (!first.IsBroadcast() || !second.IsBroadcast()) {
		return nil, false
	}
	merged := Array{Size: first.Size, Trace: t, IsBoolean: first.IsBoolean && second.IsBoolean}
	merged.Rank = max(first.Rank, second.Rank)
	merged.Nodes = t.mergeNodes(condition.Node, first.ToNodes(t), second.ToNodes(t))
	if !isSubset(a) && !isSubset(b) {
		return merged.Value(), true
	}
	listPresence := func(v any) []tape.Node {
		if s, ok := v.(*Subset); ok {
			return s.IsPresent
		}
		return slices.Repeat([]tape.Node{t.Const(1)}, merged.Len())
	}
	return &Subset{merged.Value(), t.mergeNodes(condition.Node, listPresence(a), listPresence(b)), false, t}, true
}

func (t *Trace) mergeNodes(condition tape.Node, a, b []tape.Node) []tape.Node {
	merged := slices.Clone(a)
	for i, other := range b {
		if other != merged[i] {
			merged[i] = t.Apply(tape.Select, condition, merged[i], other)
		}
	}
	return merged
}
