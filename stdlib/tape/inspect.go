package tape

import "slices"

// LiveNodes returns the nodes on which outputs depend, in topological order.
func (b *Builder) LiveNodes(outputs []Node) []Node { return b.findLiveNodes(outputs) }

// Operation returns a node's operation and its operands, which the caller must not modify. Constants, arguments, calls
// and their results have an Op of Arity 0.
func (b *Builder) Operation(n Node) (Op, []Node) { return b.nodes[n].op, b.operandsOf(n) }

// IsCall reports whether a node evaluates a model that is not a tape.
func (b *Builder) IsCall(n Node) bool { return b.nodes[n].op == opCall }

// Reapply returns the node that does what n does, on other operands.
func (b *Builder) Reapply(n Node, operands []Node) Node {
	switch old := b.nodes[n]; {
	case b.err != nil || slices.Equal(operands, b.operandsOf(n)):
		return n
	case old.op == opCall:
		return b.addCall(b.callAt(n).model, slices.Clone(operands))
	case old.op == opResult:
		return b.addResult(operands[0], int(old.operands[1]))
	default:
		return b.Apply(old.op, operands...)
	}
}

// Tangents records the Jacobian-vector products of outputs by forward-mode differentiation. A direction has a node for
// each input, and the result has the derivatives of all outputs for each direction. A seed that is 0, even only at run
// time, contributes 0 where the partial derivative is infinite.
func (b *Builder) Tangents(outputs []Node, directions [][]Node) [][]Node {
	zero := b.Const(0)
	order := slices.DeleteFunc(b.findLiveNodes(outputs), func(n Node) bool { return !b.DependsOnInput(n) || b.IsCall(n) })
	d := &differentiator{Builder: b, order: order, derivatives: make([]Node, b.Len()), guards: make([]Node, b.Len()), seeded: true}
	tangents := make([][]Node, len(directions))
	for k, direction := range directions {
		for n := range d.derivatives {
			d.derivatives[n], d.guards[n] = structuralZero, structuralZero
		}
		seeds := slices.Clone(direction)
		for j, seed := range seeds {
			if seed == zero {
				seeds[j] = structuralZero
			}
		}
		d.lastCall = structuralZero
		d.propagateTangents(seeds)
		for _, n := range outputs {
			tangents[k] = append(tangents[k], d.materializeZero(d.derivatives[n]))
		}
	}
	return tangents
}

// CountOperations returns how many of the program's operations are among ops.
func (p *Program) CountOperations(ops ...Op) (count int) {
	for _, n := range p.order {
		if slices.Contains(ops, p.nodes[n].op) {
			count++
		}
	}
	return count
}
