package tape

import "slices"

// inline copies c onto the tape with arguments substituted for its own, and returns its outputs.
func (b *Builder) inline(c *code, arguments []Node) []Node {
	return b.replay(c, func(n Node) (Node, bool) {
		if int(n) < len(arguments) {
			return arguments[n], true
		}
		return 0, false
	})
}

// copyCode inlines code whose arguments are the Builder's own.
func (b *Builder) copyCode(c *code) []Node {
	return b.inline(c, makeNodeRange(0, c.inputs+c.covariates))
}

// replay copies p onto the tape and returns its outputs. substitute supplies the nodes that are replaced instead of
// copied, which must include every live argument.
func (b *Builder) replay(p *code, substitute func(Node) (Node, bool)) []Node {
	copies := make([]Node, len(p.nodes))
	for _, n := range p.order {
		if b.err != nil {
			break
		}
		var ok bool
		if copies[n], ok = substitute(n); !ok {
			copies[n] = b.copyNode(p, n, copies)
		}
	}
	return appendCopies(nil, copies, p.outputs)
}

// NewIncrementalInliner returns a function that inlines p as Call does, at arguments that are its inputs and then its
// covariates. Each use copies only the nodes that depend on an argument that has changed since the previous use.
func (b *Builder) NewIncrementalInliner(p *Program) func(arguments []Node) []Node {
	copies, changed, first := make([]Node, len(p.nodes)), make([]bool, len(p.nodes)), true
	return func(arguments []Node) []Node {
		for _, n := range p.order {
			if b.err != nil {
				break
			}
			previous := copies[n]
			if int(n) < len(arguments) {
				copies[n] = arguments[n]
			} else if first || slices.ContainsFunc(p.operandsOf(n), func(operand Node) bool { return changed[operand] }) {
				copies[n] = b.copyNode(p.code, n, copies)
			}
			changed[n] = copies[n] != previous
		}
		first = false
		return appendCopies(nil, copies, p.outputs)
	}
}

// copyNode records node n of a program, given the copies of its operands.
func (b *Builder) copyNode(p *code, n Node, copies []Node) Node {
	switch old := p.nodes[n]; old.op {
	case opConst:
		return b.intern(old)
	case opCall:
		return b.addCall(p.calls[old.operands[0]].model, appendCopies(nil, copies, p.operandsOf(n)))
	case opResult:
		callNode, index, source := copies[old.operands[0]], int(old.operands[1]), p.callAt(old.operands[0])
		if entry := index - source.outputs; entry >= 0 { // the copy's Jacobian is wider if its covariates became inputs
			index = source.outputs + entry/source.inputs*b.callAt(callNode).inputs + entry%source.inputs
		}
		return b.addResult(callNode, index)
	default:
		return b.Apply(old.op, appendCopies(make([]Node, 0, len(old.operands)), copies, p.operandsOf(n))...)
	}
}

func appendCopies(dst, copies, nodes []Node) []Node {
	for _, n := range nodes {
		dst = append(dst, copies[n])
	}
	return dst
}
