package symbolic

import (
	"go/types"
	"slices"

	"github.com/wellposed/wellposed/stdlib/tape"
)

const (
	varyingKeys      = unknown("the keys of a map depend on an input")
	varyingLength    = unknown("the length of a slice depends on an input")
	varyingReference = unknown("a string, a func, a map or the type in an interface depends on an input")
)

// choose returns values[index]. A boolean is an index too: 0 for false and 1 for true.
func (t *tracer) choose(index tape.Node, values []datum) datum {
	first := values[0]
	allMatch := func(matches func(datum) bool) bool {
		return !slices.ContainsFunc(values, func(v datum) bool { return !matches(v) })
	}
	if allMatch(func(v datum) bool { return isIdentical(v, first) }) {
		return first
	} else if slices.ContainsFunc(values, func(v datum) bool { return is[absent](v) || v == varyingKeys }) {
		return varyingKeys
	} else if i := slices.IndexFunc(values, is[unknown]); i >= 0 {
		return values[i]
	} else if !allMatch(func(v datum) bool { return !is[null](v) && !is[optional](v) }) {
		return t.chooseOptional(index, values)
	}
	if kind := getKind(first); kind != notScalar && allMatch(func(v datum) bool { return getKind(v) == kind }) {
		return t.chooseScalar(index, values, kind)
	}
	switch first := first.(type) {
	case integer, symbol:
		return unknown("it combines an input with an integer beyond 2^52")
	case aggregate:
		return aggregate(t.newCells(len(first), func(i int) datum {
			return t.choose(index, mapValues(values, func(v datum) datum { return t.peek(v.(aggregate)[i]) }))
		}))
	case slice:
		if !allMatch(func(v datum) bool { return len(v.(slice)) == len(first) }) {
			return varyingLength
		}
		cells := make(slice, len(first))
		for i := range cells {
			cells[i] = t.newIndirectCell(index, mapValues(values, func(v datum) *cell { return v.(slice)[i] }))
		}
		return cells
	case pointer:
		if allMatch(is[pointer]) {
			return pointer{t.newIndirectCell(index, mapValues(values, func(v datum) *cell { return v.(pointer).target }))}
		}
	case boxed:
		if allMatch(func(v datum) bool { other, ok := v.(boxed); return ok && types.Identical(other.t, first.t) }) {
			first.content = t.choose(index, mapValues(values, func(v datum) datum { return v.(boxed).content }))
			return first
		}
	}
	return varyingReference
}

func mapValues[T any](values []datum, convert func(datum) T) []T {
	converted := make([]T, len(values))
	for i, v := range values {
		converted[i] = convert(v)
	}
	return converted
}

func (t *tracer) chooseScalar(index tape.Node, values []datum, kind scalarKind) datum {
	nodes := mapValues(values, t.toNode)
	switch {
	case len(nodes) == 2 && kind == booleanKind:
		return t.fromNode(t.selectBoolean(index, nodes[1], nodes[0]), kind)
	case len(nodes) == 2:
		return t.fromNode(t.selectNode(index, nodes[1], nodes[0]), kind)
	}
	// An index is out of range only at points that are diverted or on another path. The lookup must not claim their failure.
	clamped := t.apply(tape.Min, t.apply(tape.Max, index, t.Trace.Const(0)), t.toNode(integer(len(nodes)-1)))
	chosen := t.Trace.Builder.NewGatherer(nodes)(clamped)
	t.addProperties(chosen, t.combineProperties(append(nodes, index)))
	return t.fromCallResult(chosen, kind)
}

// chooseOptional is choose where some values are or may be nil.
func (t *tracer) chooseOptional(index tape.Node, values []datum) datum {
	isPresent := t.choose(index, mapValues(values, func(v datum) datum { return t.negate(t.isNil(v)) }))
	contents := mapValues(values, func(v datum) datum {
		if o, ok := v.(optional); ok {
			return o.content
		}
		return v
	})
	placeholder := contents[slices.IndexFunc(contents, func(v datum) bool { return !is[null](v) })]
	for i, content := range contents {
		if is[null](content) {
			contents[i] = placeholder
		}
	}
	return optional{t.toNode(isPresent), t.choose(index, contents)}
}

// selectNode records condition ? then : otherwise.
func (t *tracer) selectNode(condition, then, otherwise tape.Node) tape.Node {
	if then == otherwise {
		return then
	} else if operand, ok := t.negations[condition]; ok {
		return t.apply(tape.Select, operand, otherwise, then)
	}
	return t.apply(tape.Select, condition, then, otherwise)
}

func (t *tracer) selectBoolean(condition, then, otherwise tape.Node) tape.Node {
	switch one, zero := t.Trace.Const(1), t.Trace.Const(0); {
	case then == one && otherwise == zero:
		return condition
	case then == zero && otherwise == one:
		return t.not(condition)
	}
	return t.selectNode(condition, then, otherwise)
}

// and and or short-circuit: b may be NaN where a decides.
func (t *tracer) and(a, b tape.Node) tape.Node { return t.selectBoolean(a, b, t.Trace.Const(0)) }
func (t *tracer) or(a, b tape.Node) tape.Node  { return t.selectBoolean(a, t.Trace.Const(1), b) }

func (t *tracer) not(n tape.Node) tape.Node {
	if operand, ok := t.negations[n]; ok {
		return operand
	}
	negation := t.apply(tape.Sub, t.Trace.Const(1), n)
	if _, isConstant := t.Trace.Value(negation); !isConstant {
		t.negations[negation] = n
	}
	return negation
}

func (t *tracer) negate(v datum) datum {
	if b, ok := v.(boolean); ok {
		return !b
	}
	return t.fromNode(t.not(t.toNode(v)), booleanKind)
}
