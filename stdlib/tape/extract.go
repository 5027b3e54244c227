package tape

import (
	"slices"

	"github.com/wellposed/wellposed/stdlib/model"
)

// Extract returns a program that computes outputs, and the nodes that are its inputs and its covariates. The inputs are
// the arguments and call results that the outputs depend on or, if those are more, the distinct outputs themselves. A
// caller that pays for each input, as a sensitivity solver does, thus pays for the smaller set.
func (b *Builder) Extract(name string, outputs []Node) (_ *Program, x, d []Node, _ error) {
	isSource := func(n Node) bool { return b.nodes[n].op == opArgument || b.nodes[n].op == opResult }
	order, x, d := b.cutGraph(outputs, isSource)
	isOutput := make([]bool, b.Len())
	for _, n := range outputs {
		isOutput[n] = b.DependsOnInput(n)
	}
	if shortOrder, shortX, shortD := b.cutGraph(outputs, func(n Node) bool { return isOutput[n] || isSource(n) }); len(shortX) < len(x) {
		order, x, d = shortOrder, shortX, shortD
	}
	part, copies := NewBuilder(len(x), len(d)), make([]Node, b.Len())
	for j, n := range slices.Concat(x, d) {
		copies[n] = Node(j)
	}
	source := &code{graph: b.graph}
	for _, n := range order {
		copies[n] = part.copyNode(source, n, copies)
	}
	program, err := part.Compile(model.Signature{
		Name: name, Inputs: model.ElementNames(name, len(x)), Covariates: model.ElementNames(name+" covariate", len(d)), Outputs: make([]string, len(outputs)),
	}, appendCopies(nil, copies, outputs))
	return program, x, d, err
}

// cutGraph walks back from outputs and stops at leaves. It returns the other nodes reached, in topological order, and
// the leaves that do and do not depend on an input.
func (b *Builder) cutGraph(outputs []Node, isLeaf func(Node) bool) (order, x, d []Node) {
	isLive := make([]bool, b.Len())
	for _, n := range outputs {
		isLive[n] = true
	}
	for n := Node(b.Len() - 1); n >= 0; n-- {
		switch {
		case !isLive[n]:
		case !isLeaf(n):
			order = append(order, n)
			for _, operand := range b.operandsOf(n) {
				isLive[operand] = true
			}
		case b.DependsOnInput(n):
			x = append(x, n)
		default:
			d = append(d, n)
		}
	}
	slices.Reverse(order)
	return order, x, d
}
