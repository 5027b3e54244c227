package symbolic

import (
	"slices"

	"github.com/wellposed/wellposed/stdlib/tape"
)

// maxCellCount bounds the length of one slice or array during a trace.
const maxCellCount = 1 << 23

const changesOutside = "it may change a variable outside itself"

// cell is a variable, a field or an element. The cell of a struct or an array keeps one aggregate for life, so that only
// leaves are ever written.
type cell struct {
	content datum
	birth   int
	// aliases are cells that may be the same storage at run time (see carried.go). A store makes them unknown.
	aliases []*cell
	// isReadOnly is true if the cell belongs to a script variable or a closure.
	isReadOnly bool
	// isFallibleResult is true for one of several results of a func, which is typically nil when another reports a failure.
	isFallibleResult bool
}

// indirection is the content of a cell that stands for targets[index]. No target is itself an indirection.
type indirection struct {
	index   tape.Node
	targets []*cell
}

// newCell returns a cell with a copy of v.
func (t *tracer) newCell(v datum) *cell { return &cell{content: t.copyValue(v), birth: t.clock} }

func (t *tracer) newCells(count int, getValue func(i int) datum) []*cell {
	if count > maxCellCount {
		abortf("it has a slice or an array of over %d elements", maxCellCount)
	}
	storage, cells := make([]cell, count), make([]*cell, count)
	for i := range cells {
		storage[i], cells[i] = cell{content: t.copyValue(getValue(i)), birth: t.clock}, &storage[i]
	}
	return cells
}

func (t *tracer) copyValue(v datum) datum {
	if fields, ok := v.(aggregate); ok {
		return aggregate(t.newCells(len(fields), func(i int) datum { return t.peek(fields[i]) }))
	}
	return v
}

// peek returns the value of a cell. An aggregate may still be the cell's own.
func (t *tracer) peek(c *cell) datum {
	switch content := c.content.(type) {
	case imported:
		c.content = t.importValue(content)
	case *indirection:
		values := make([]datum, len(content.targets))
		for i, target := range content.targets {
			values[i] = t.peek(target)
		}
		if slices.ContainsFunc(values, func(v datum) bool { return is[symbol](v) }) {
			t.checkCounterIndex(content.index, len(values))
		}
		return t.choose(content.index, values)
	}
	return c.content
}

// load returns the value of a cell, which later stores do not change.
func (t *tracer) load(c *cell) datum { return t.copyValue(t.peek(c)) }

// store assigns v to a cell.
func (t *tracer) store(c *cell, v datum) {
	if indirect, ok := c.content.(*indirection); ok {
		t.checkCounterIndex(indirect.index, len(indirect.targets))
		for i, target := range indirect.targets {
			isTarget := t.apply(tape.Equal, indirect.index, t.Trace.Const(float64(i)))
			t.store(target, t.choose(isTarget, []datum{t.peek(target), v}))
		}
		return
	}
	if fields, ok := t.peek(c).(aggregate); ok {
		for i, source := range require[aggregate](v, "assigns") {
			t.store(fields[i], t.peek(source))
		}
		return
	}
	if c.isReadOnly || slices.ContainsFunc(c.aliases, func(alias *cell) bool { return alias.isReadOnly }) {
		abortf("%s", changesOutside)
	}
	t.write(c, v)
	for _, alias := range c.aliases {
		t.write(alias, aliasedStore)
	}
}

// write replaces the content of a leaf cell, and saves the previous one for the suspended paths that can reach the cell.
func (t *tracer) write(c *cell, v datum) {
	for _, p := range t.suspended {
		if c.birth <= p.birth {
			p.save(c, t.peek(c))
		}
	}
	c.content = v
}

// newIndirectCell returns a cell that stands for targets[index].
func (t *tracer) newIndirectCell(index tape.Node, targets []*cell) *cell {
	if !slices.ContainsFunc(targets, func(c *cell) bool { return c != targets[0] }) {
		return targets[0]
	}
	if slices.ContainsFunc(targets, func(c *cell) bool { return is[*indirection](c.content) }) {
		index, targets = t.flattenTargets(index, targets)
	}
	return &cell{content: &indirection{index, targets}, birth: t.clock}
}

// flattenTargets returns an equivalent index into distinct direct cells. Nested indirections would grow exponentially.
func (t *tracer) flattenTargets(index tape.Node, targets []*cell) (tape.Node, []*cell) {
	var direct []*cell
	positions := map[*cell]int{}
	var findPosition func(c *cell) datum
	chooseAmong := func(index tape.Node, cells []*cell) datum {
		choices := make([]datum, len(cells))
		for i, c := range cells {
			choices[i] = findPosition(c)
		}
		return t.choose(index, choices)
	}
	findPosition = func(c *cell) datum {
		if indirect, ok := c.content.(*indirection); ok {
			return chooseAmong(indirect.index, indirect.targets)
		}
		if _, seen := positions[c]; !seen {
			positions[c], direct = len(direct), append(direct, c)
		}
		return integer(positions[c])
	}
	index = t.toNode(chooseAmong(index, targets))
	return index, direct
}

// getField returns field or element i of a cell that holds an aggregate.
func (t *tracer) getField(c *cell, i int) *cell {
	indirect, ok := c.content.(*indirection)
	if !ok {
		return require[aggregate](t.peek(c), "selects from")[i]
	}
	fields := make([]*cell, len(indirect.targets))
	for k, target := range indirect.targets {
		fields[k] = t.getField(target, i)
	}
	return t.newIndirectCell(indirect.index, fields)
}

// listFields returns the cells of the aggregate in c, which has count of them.
func (t *tracer) listFields(c *cell, count int) []*cell {
	if !is[*indirection](c.content) {
		return require[aggregate](t.peek(c), "indexes")
	}
	fields := make([]*cell, count)
	for i := range fields {
		fields[i] = t.getField(c, i)
	}
	return fields
}

// listElements returns the cells of a slice or an array value.
func (t *tracer) listElements(v datum) []*cell {
	switch v := t.assumePresent(v).(type) {
	case null:
		return nil
	case aggregate:
		return v
	default:
		return require[slice](v, "indexes")
	}
}

// getElement returns cells[index], and diverts the points where index is out of range.
func (t *tracer) getElement(cells []*cell, index datum) *cell {
	if i, ok := index.(integer); ok || len(cells) == 0 {
		t.divertIf(boolean(i < 0 || int(i) >= len(cells)))
	} else {
		n := t.toNode(index)
		t.divertIf(t.fromNode(t.or(t.apply(tape.Less, n, t.Trace.Const(0)), t.apply(tape.LessEqual, t.toNode(integer(len(cells))), n)), booleanKind))
	}
	return t.selectElement(cells, index)
}

// selectElement returns cells[index] for an index that is in range.
func (t *tracer) selectElement(cells []*cell, index datum) *cell {
	if i, ok := index.(integer); ok {
		return cells[i]
	}
	t.checkCounterIndex(t.toNode(index), 1)
	return t.newIndirectCell(t.toNode(index), cells)
}

// dereference returns the cell that a pointer refers to, and diverts the points where it is nil.
func (t *tracer) dereference(v datum) *cell {
	switch v := t.assumePresent(v).(type) {
	case null:
		t.divertIf(boolean(true))
	case *native:
		return &cell{content: v, isReadOnly: true} // a compiled struct is not told from a pointer to it
	case pointer:
		return v.target
	}
	rejectValue(t.assumePresent(v), "dereferences")
	return nil
}

// assumePresent returns the content of an optional, and diverts the points where it is nil.
func (t *tracer) assumePresent(v datum) datum {
	if o, ok := v.(optional); ok {
		t.divertIf(t.fromNode(t.not(o.isPresent), booleanKind))
		return o.content
	}
	return v
}

func (t *tracer) isNil(v datum) datum {
	switch v := v.(type) {
	case optional:
		return t.fromNode(t.not(v.isPresent), booleanKind)
	case unknown:
		rejectValue(v, "")
	}
	return boolean(is[null](v))
}
