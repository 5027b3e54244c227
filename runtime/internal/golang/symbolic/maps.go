package symbolic

import (
	"cmp"
	"fmt"
	"go/ast"
	"go/types"
	"slices"
)

func (t *tracer) newMapping() *mapping { return &mapping{entries: map[datum]*cell{}, birth: t.clock} }

// toMapKey returns a comparable datum that is equal for equal keys.
func (t *tracer) toMapKey(key datum) datum {
	switch key := key.(type) {
	case float, integer, boolean, text:
		return key
	case aggregate:
		var parts []datum
		for _, field := range key {
			parts = append(parts, t.toMapKey(t.peek(field)))
		}
		return text(fmt.Sprintf("%#v", parts))
	}
	rejectValue(key, "uses as a map's key a reference or")
	return nil
}

// ensureEntry returns the cell of a key. A new cell is as old as the map, since every path that reaches one reaches both.
func (m *mapping) ensureEntry(t *tracer, key datum) *cell {
	comparableKey := t.toMapKey(key)
	if m.entries[comparableKey] == nil {
		m.entries[comparableKey], m.keys = &cell{content: absent{}, birth: m.birth}, append(m.keys, key)
	}
	return m.entries[comparableKey]
}

// findEntry returns the value of a key in a map that may be nil, or nil if the key is not in it.
func (t *tracer) findEntry(container, key datum) datum {
	if container = t.assumePresent(container); is[null](container) {
		return nil
	}
	entry := require[*mapping](container, "indexes").entries[t.toMapKey(key)]
	if entry == nil || is[absent](entry.content) {
		return nil
	} else if entry.content == varyingKeys {
		rejectValue(varyingKeys, "")
	}
	return t.load(entry)
}

// lookupKey returns the value of x, an index into container, and whether the key is present.
func (t *tracer) lookupKey(container datum, x *ast.IndexExpr) []datum {
	of := t.frame.TypeOf(x.X).Underlying().(*types.Map)
	if v := t.findEntry(container, t.evaluateAs(x.Index, of.Key())); v != nil {
		return []datum{v, boolean(true)}
	}
	return []datum{t.newZero(of.Elem()), boolean(false)}
}

// storeEntry replaces a whole entry, even one that holds an aggregate: a map's elements are not addressable.
func (t *tracer) storeEntry(container, key, v datum) {
	container = t.assumePresent(container)
	t.divertIf(boolean(is[null](container)))
	m := require[*mapping](container, "assigns to")
	if m.isReadOnly {
		abortf("%s", changesOutside)
	}
	t.write(m.ensureEntry(t, key), t.copyValue(v))
}

// listKeys returns the keys of a map that may be nil, with numbers and strings in the interpreter's order.
func (t *tracer) listKeys(container datum) (keys []datum) {
	if container = t.assumePresent(container); is[null](container) {
		return nil
	}
	for _, key := range require[*mapping](container, "ranges over").keys {
		if t.findEntry(container, key) != nil {
			keys = append(keys, key)
		}
	}
	slices.SortStableFunc(keys, func(a, b datum) int {
		switch a := a.(type) {
		case integer:
			return cmp.Compare(a, b.(integer))
		case float:
			return cmp.Compare(a, b.(float))
		}
		return cmp.Compare(fmt.Sprint(t.toMapKey(a)), fmt.Sprint(t.toMapKey(b)))
	})
	return keys
}
