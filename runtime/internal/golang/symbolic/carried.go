package symbolic

import (
	"cmp"
	"slices"

	"github.com/wellposed/wellposed/stdlib/tape"
)

// A loop carries a scalar in a loop variable. It carries a slice or a pointer, as in y = step(y) or u, v = v, u, by value:
// at the start of an iteration it refers to private cells, whose contents are loop variables. That hides which storage
// it shares, so each private cell lists the cells that it may be the same as, and a store to one makes the others unknown.

// maxCarriedDepth bounds the nesting of the references that a loop carries by value, which could be cyclic.
const maxCarriedDepth = 4

const aliasedStore = unknown("a loop reassigns slices or pointers that share storage")

const varyingInLoop = unknown("a loop changes the length of a slice, a string, a func, a map or an interface, or reassigns slices that share storage")

// loopState is what the passes over a loop's body have found out about the cells that it changes.
type loopState struct {
	entryBirth int // older cells exist before the loop
	carried    []*carriedCell
	byCell     map[*cell]*carriedCell
}

// carriedCell is a cell whose value passes from one iteration to the next.
type carriedCell struct {
	*cell
	// reason is not empty if its value cannot be carried. An iteration must then write it before reading it.
	reason unknown
	// head is its value at the start of the traced iteration, and shape a copy whose cells the iteration cannot change.
	head, shape datum
	// private has an entry for each private leaf cell, in the order of a depth-first traversal of head.
	private []*privateCell
}

type privateCell struct {
	*cell
	// source has the cells that it may stand for, at the loop's entry or after an iteration.
	source indirection
	// outerAliases existed before the loop, and privateAliases belong to it.
	outerAliases   []*cell
	privateAliases []*privateCell
}

func (s *loopState) listPrivateCells() (private []*privateCell) {
	for _, carried := range s.carried {
		if carried.reason == "" {
			private = append(private, carried.private...)
		}
	}
	return private
}

func (s *loopState) listCells() (cells []*cell) {
	for _, carried := range s.carried {
		cells = append(cells, carried.cell)
	}
	return cells
}

func toIndirection(c *cell) indirection {
	if indirect, ok := c.content.(*indirection); ok {
		return *indirect
	}
	return indirection{targets: []*cell{c}}
}

// generalizeState gives each carried cell a value of new loop variables, which it adds to l with their initial values.
func (t *tracer) generalizeState(s *loopState, l *tape.Loop) {
	for _, carried := range s.carried {
		if carried.reason == "" && !t.hasSameShape(carried.content, carried.content, 0) {
			carried.reason = varyingInLoop
		}
		if carried.head = carried.reason; carried.reason == "" {
			privateCount := 0
			carried.head = t.generalize(carried.content, l, func(private, source *cell) {
				if privateCount++; privateCount > len(carried.private) {
					carried.private = append(carried.private, &privateCell{})
				}
				p := carried.private[privateCount-1]
				p.cell, p.source = private, toIndirection(source)
			})
			carried.shape = copyShape(carried.head)
		}
	}
	for _, carried := range s.carried {
		t.write(carried.cell, carried.head)
	}
	s.extendAliases()
	for _, p := range s.listPrivateCells() {
		p.aliases = slices.Clone(p.outerAliases)
		for _, outer := range p.outerAliases {
			outer.aliases = append(outer.aliases, p.cell)
		}
		for _, other := range p.privateAliases {
			p.aliases = append(p.aliases, other.cell)
		}
	}
}

// generalize returns a value with the shape of v, whose scalars are new loop variables. It reports each private leaf cell.
func (t *tracer) generalize(v datum, l *tape.Loop, addPrivate func(private, source *cell)) datum {
	if kind := getKind(v); kind != notScalar {
		variable, p := t.Trace.NewLoopVariable(), counter
		if is[symbol](v) {
			p = fromState
		}
		if kind != floatKind {
			p |= neverNaN
		}
		t.addProperties(variable, p)
		l.Variables, l.Initial = append(l.Variables, variable), append(l.Initial, t.toNode(v))
		return symbol{variable, kind}
	}
	return mapReferredCells(v, func(source *cell) *cell {
		private := &cell{content: t.generalize(t.peek(source), l, addPrivate), birth: t.clock}
		if !is[aggregate](private.content) {
			addPrivate(private, source)
		}
		return private
	})
}

func copyShape(v datum) datum {
	return mapReferredCells(v, func(c *cell) *cell { return &cell{content: copyShape(c.content)} })
}

// mapReferredCells returns v with each cell that it refers to replaced.
func mapReferredCells(v datum, replace func(*cell) *cell) datum {
	cells := make([]*cell, len(listReferredCells(v)))
	for i, c := range listReferredCells(v) {
		cells[i] = replace(c)
	}
	switch v.(type) {
	case slice:
		return slice(cells)
	case pointer:
		return pointer{cells[0]}
	case aggregate:
		return aggregate(cells)
	}
	return v
}

func listReferredCells(v datum) []*cell {
	switch v := v.(type) {
	case slice:
		return v
	case aggregate:
		return v
	case pointer:
		return []*cell{v.target}
	}
	return nil
}

// hasSameShape reports whether next differs from head only in scalars and in the identity of cells.
func (t *tracer) hasSameShape(head, next datum, depth int) bool {
	if kind := getKind(head); kind != notScalar {
		return getKind(next) == kind
	}
	if is[slice](head) && is[slice](next) || is[pointer](head) && is[pointer](next) || is[aggregate](head) && is[aggregate](next) {
		return depth < maxCarriedDepth && slices.EqualFunc(listReferredCells(head), listReferredCells(next), func(a, b *cell) bool {
			// The fields of an indirect aggregate are copies, whose aliases are not known.
			return t.hasSameShape(t.peek(a), t.peek(b), depth+1) && (!is[*indirection](b.content) || !is[aggregate](t.peek(b)))
		})
	}
	return isIdentical(head, next) && !is[optional](head)
}

// collectNextState sets l.Next from the memory at the end of an iteration, which started as the path head. It reports
// false if it has had to extend s instead.
func (t *tracer) collectNextState(s *loopState, head *path, l *tape.Loop) (isStable bool) {
	isStable = true
	for _, carried := range s.carried {
		if carried.reason != "" {
			continue
		}
		if !t.hasSameShape(carried.shape, carried.content, 0) {
			carried.reason, isStable = varyingInLoop, false
			if reason, ok := carried.content.(unknown); ok {
				carried.reason = reason
			}
			continue
		}
		private := carried.private
		var collect func(v datum)
		collect = func(v datum) {
			if getKind(v) != notScalar {
				l.Next = append(l.Next, t.toNode(v))
			}
			for _, source := range listReferredCells(v) {
				content := t.peek(source)
				if collect(content); !is[aggregate](content) {
					private[0].source, private = toIndirection(source), private[1:]
				}
			}
		}
		collect(carried.content)
	}
	isStable = isStable && !s.extendAliases()
	for _, c := range head.order {
		// A float that was assigned its old value may change later, as a zero does when diffusion reaches it.
		if c.birth <= s.entryBirth && s.byCell[c] == nil && (!isIdentical(c.content, head.saved[c]) || is[float](c.content)) {
			s.byCell[c] = &carriedCell{cell: c}
			s.carried, isStable = append(s.carried, s.byCell[c]), false
		}
	}
	return isStable
}

// extendAliases derives the aliases of the private cells from their sources, and reports whether it found new ones.
func (s *loopState) extendAliases() (hasGrown bool) {
	type use struct {
		*privateCell
		position int // among its source's targets
	}
	private, uses := s.listPrivateCells(), map[*cell][]use{}
	for _, p := range private {
		for position, target := range p.source.targets {
			uses[target] = append(uses[target], use{p, position})
		}
	}
	for _, p := range private {
		for position, target := range p.source.targets {
			for _, c := range append(slices.Clip(target.aliases), target) {
				if c.birth <= s.entryBirth && !slices.Contains(p.outerAliases, c) {
					p.outerAliases, hasGrown = append(p.outerAliases, c), true
				}
				for _, other := range uses[c] {
					// After if accepted { u, v = v, u }, each may be either buffer, but never the same one.
					isExclusive := position != other.position && p.source.index == other.source.index && min(len(p.source.targets), len(other.source.targets)) > 1
					if other.privateCell != p && !isExclusive && !slices.Contains(p.privateAliases, other.privateCell) {
						p.privateAliases, other.privateAliases, hasGrown = append(p.privateAliases, other.privateCell), append(other.privateAliases, p), true
					}
				}
			}
		}
	}
	return hasGrown
}

// rescueAliasedCells prepares a merge of the current path with p. A buffer that a loop has made unknown on one path is
// still in use on a path that skipped the loop. So that path gets a copy, and a func that redirects its references.
func (t *tracer) rescueAliasedCells(p *path) (redirectCurrent, redirectOther func(datum) datum) {
	var copies [2]map[*cell]*cell
	for _, c := range p.order {
		sides := [2]datum{c.content, p.saved[c]}
		for side, content := range sides {
			if sides[1-side] != aliasedStore || is[unknown](content) {
				continue
			}
			rescued := &cell{content: content, birth: t.clock, aliases: []*cell{c}}
			for _, alias := range c.aliases {
				if alias.birth <= p.birth { // the younger ones belong to the loop
					rescued.aliases = append(rescued.aliases, alias)
				}
			}
			for _, alias := range rescued.aliases {
				alias.aliases = append(alias.aliases, rescued)
			}
			if copies[side] == nil {
				copies[side] = map[*cell]*cell{}
			}
			copies[side][c] = rescued
		}
	}
	newRedirect := func(copies map[*cell]*cell) func(datum) datum {
		return func(v datum) datum {
			if copies == nil {
				return v
			}
			return mapReferredCells(v, func(c *cell) *cell {
				source := toIndirection(c)
				targets := slices.Clone(source.targets)
				for i, target := range targets {
					targets[i] = cmp.Or(copies[target], target)
				}
				return t.newIndirectCell(source.index, targets)
			})
		}
	}
	return newRedirect(copies[0]), newRedirect(copies[1])
}

// loopChanges locates what the last iteration of a loop leaves behind.
type loopChanges struct {
	cells      []*cell // the older cells that it may have written
	entryBirth int     // cells born later belong to the loop, and so do the nodes from firstNode on
	firstNode  tape.Node
}

// replaceSymbols applies replace to the loop's symbols in the changed cells, and in the loop's cells that they reach.
func (t *tracer) replaceSymbols(changes loopChanges, replace func(symbol) datum) {
	visited := map[*cell]bool{}
	var replaceIn func(v datum) datum
	replaceNode := func(n tape.Node, kind scalarKind) tape.Node { return t.toNode(replaceIn(symbol{n, kind})) }
	update := func(c *cell) {
		if !visited[c] {
			visited[c] = true
			t.write(c, replaceIn(c.content))
		}
	}
	visit := func(cells ...*cell) {
		for _, c := range cells {
			if c.birth > changes.entryBirth {
				update(c)
			}
		}
	}
	replaceIn = func(v datum) datum {
		switch v := v.(type) {
		case symbol:
			if v.node >= changes.firstNode {
				return replace(v)
			}
		case slice:
			visit(v[:cap(v)]...)
		case aggregate, pointer:
			visit(listReferredCells(v)...)
		case *indirection:
			visit(v.targets...)
			return &indirection{replaceNode(v.index, integerKind), v.targets}
		case optional:
			return optional{replaceNode(v.isPresent, booleanKind), replaceIn(v.content)}
		case boxed:
			v.content = replaceIn(v.content)
			return v
		case *mapping:
			if v.birth > changes.entryBirth {
				return varyingInLoop
			}
		case *function, *matrix:
			return varyingInLoop
		}
		return v
	}
	for _, c := range changes.cells {
		update(c)
	}
}
