package symbolic

import (
	"slices"

	"github.com/wellposed/wellposed/stdlib/tape"
)

// One path executes at a time, and memory holds its values. Every other path is suspended, at the other side of a branch
// or at the target of a jump, and holds its own values of the cells that have been written since (copy on write).

// conjunction is the condition under which a path is taken: term and all terms of parent. nil is true.
type conjunction struct {
	term   tape.Node
	parent *conjunction
	length int
}

func (c *conjunction) getLength() int {
	if c == nil {
		return 0
	}
	return c.length
}

func (c *conjunction) extend(term tape.Node) *conjunction {
	return &conjunction{term, c, c.getLength() + 1}
}

// recordCondition records the conjunction of the terms that c has beyond its ancestor.
func (t *tracer) recordCondition(c, ancestor *conjunction) tape.Node {
	if c == ancestor {
		return t.Trace.Const(1)
	}
	return t.and(t.recordCondition(c.parent, ancestor), c.term)
}

// path is a suspended path.
type path struct {
	condition *conjunction
	birth     int
	saved     map[*cell]datum
	order     []*cell // the keys of saved, so that the tape does not depend on a map's order
}

func (p *path) save(c *cell, v datum) {
	if p.saved == nil {
		p.saved = map[*cell]datum{}
	}
	if _, isSaved := p.saved[c]; !isSaved {
		p.saved[c], p.order = v, append(p.order, c)
	}
}

// suspend returns a copy of the current path.
func (t *tracer) suspend() *path {
	p := &path{condition: t.condition, birth: t.clock}
	t.suspended = append(t.suspended, p)
	t.clock++
	return p
}

func (t *tracer) discard(p *path) {
	t.suspended = slices.DeleteFunc(t.suspended, func(other *path) bool { return other == p })
}

// resume replaces the current path by p.
func (t *tracer) resume(p *path) {
	t.discard(p)
	for _, c := range p.order {
		t.write(c, p.saved[c])
	}
	t.condition, t.isDead = p.condition, false
}

// merge makes the current path the union of itself and p, which may be nil.
func (t *tracer) merge(p *path) {
	if p == nil {
		return
	} else if t.isDead {
		t.resume(p)
		return
	}
	t.discard(p)
	ancestor := t.condition
	for other := p.condition; ancestor != other; {
		if ancestor.getLength() > other.getLength() {
			ancestor = ancestor.parent
		} else {
			other = other.parent
		}
	}
	isCurrent, isOther := t.recordCondition(t.condition, ancestor), t.recordCondition(p.condition, ancestor)
	selector := isOther // the paths are disjoint, so either condition tells them apart
	if t.condition.getLength() < p.condition.getLength() {
		selector = t.not(isCurrent)
	}
	redirectCurrent, redirectOther := t.rescueAliasedCells(p)
	for _, c := range p.order {
		current, other := c.content, p.saved[c]
		if !isIdentical(current, other) {
			current, other = redirectCurrent(current), redirectOther(other)
		}
		merged := t.choose(selector, []datum{current, other})
		if o, ok := merged.(optional); ok && is[slice](o.content) && !c.isFallibleResult && !is[optional](current) && !is[optional](other) {
			merged = varyingLength // this nil slice is an ordinary value, and its uses must not all be diverted
		}
		t.write(c, merged)
	}
	if t.condition = ancestor; isCurrent != t.not(isOther) {
		t.condition = ancestor.extend(t.or(isOther, isCurrent))
	}
}

// join is the point after a statement or a func body, where the paths that jump to it meet.
type join struct {
	depth   int // its index in tracer.joins
	entry   *conjunction
	waiting *path
	// hasEscape is true if a path has jumped past it, so that fewer paths may arrive than entered.
	hasEscape bool
}

// openJoin starts a region, which closeJoin must end.
func (t *tracer) openJoin() *join {
	j := &join{depth: len(t.joins), entry: t.condition}
	t.joins = append(t.joins, j)
	return j
}

// jump suspends the current path until j is closed.
func (t *tracer) jump(j *join) {
	if t.isDead {
		return
	}
	if t.recording != nil && j.depth < t.recording.exit.depth {
		j = t.redirectExit(j)
	}
	for _, skipped := range t.joins[j.depth+1:] {
		skipped.hasEscape = true
	}
	t.merge(j.waiting)
	j.waiting, t.isDead = t.suspend(), true
}

// closeJoin continues with all paths that have reached j, which is the innermost join.
func (t *tracer) closeJoin(j *join) {
	t.merge(j.waiting)
	if t.joins = t.joins[:j.depth]; !j.hasEscape {
		t.condition = j.entry // diverted points are included again; their values are never used
	}
}

// pathEnd is the panic value that abandons the current path within an expression.
type pathEnd struct{}

// run calls execute on the current path, unless that has ended. It must wrap all code within an open join.
func (t *tracer) run(execute func()) {
	if t.isDead || execute == nil {
		return
	}
	defer func() {
		if t.isDead { // otherwise there is no panic, or one that must continue
			if cause := recover(); cause != nil && cause != (pathEnd{}) {
				panic(cause)
			}
		}
	}()
	execute()
}

// requireLivePath abandons the enclosing expression if no path has reached this point.
func (t *tracer) requireLivePath() {
	if t.isDead {
		panic(pathEnd{})
	}
}

// branch executes then where condition is true and otherwise elsewhere. Either may be nil.
func (t *tracer) branch(condition datum, then, otherwise func()) {
	if isTrue, ok := condition.(boolean); ok {
		if !isTrue {
			then = otherwise
		}
		t.run(then)
		return
	}
	term := t.toNode(condition)
	j, alternative := t.openJoin(), t.suspend()
	t.condition, alternative.condition = j.entry.extend(term), j.entry.extend(t.not(term))
	t.run(then)
	t.jump(j)
	t.resume(alternative)
	t.run(otherwise)
	t.closeJoin(j)
}

// divertIf leaves to the interpreter the points of the current path where condition is true. If that is all of them, it
// does not return.
func (t *tracer) divertIf(condition datum) {
	if condition == boolean(false) {
		return
	}
	t.Diverted, t.MayDivert = t.or(t.Diverted, t.and(t.recordCondition(t.condition, nil), t.toNode(condition))), true
	if condition == boolean(true) {
		t.isDead = true
		panic(pathEnd{})
	}
}
