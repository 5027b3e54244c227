package main

import (
	"slices"

	"github.com/mmcloughlin/avo/operand"
)

// binding gives the source of a graph's inputs, for unroll interleaved vectors.
type binding struct {
	unroll   int
	pinned   map[string][]vector // inputs that stay in their registers
	load     func(name string, copyIndex int) vector
	masked   bool
	slowPath operand.LabelRef
}

// emitGraph emits g, interleaving the unrolled copies of each step. It returns each result's registers, which the caller releases.
func (a *assembler) emitGraph(g graph, b binding) (results [][]vector) {
	p := g.schedule(func(op *opcode) bool { return a.mnemonic(op) != "" })
	lastUse, values := map[*node]*node{}, map[*node][]vector{}
	for _, n := range p.steps {
		for _, arg := range n.args {
			lastUse[arg] = n
		}
	}
	for _, n := range p.steps {
		if n.is(opInput) {
			if values[n] = b.pinned[n.name]; values[n] == nil {
				for copyIndex := range b.unroll {
					values[n] = append(values[n], b.load(n.name, copyIndex))
				}
			}
			continue
		}
		var dead []vector // registers that nothing reads after this step
		var lastUsed []*node
		for i, arg := range n.args {
			switch {
			case slices.Index(n.args, arg) < i:
			case arg.is(opConstant):
				values[arg] = slices.Repeat([]vector{a.loadConstant(arg.bits)}, b.unroll)
				dead = append(dead, values[arg][0])
			case lastUse[arg] == n && b.pinned[arg.name] == nil && !slices.Contains(p.results, arg):
				lastUsed = append(lastUsed, arg)
			}
		}
		if n.is(opSlowPath) {
			a.jumpIfAny(n.test, values[n.args[0]], values[n.args[1]], b.masked, b.slowPath)
		} else {
			values[n] = a.emitNode(n, values, lastUsed, b.unroll)
		}
		for _, arg := range lastUsed {
			if !slices.Equal(values[arg], values[n]) {
				dead = append(dead, values[arg]...)
			}
		}
		a.release(dead...)
	}
	for _, result := range p.results {
		results = append(results, values[result])
	}
	return results
}

// emitNode emits n for every unrolled copy. It reuses the registers of an argument in lastUsed, if there is one.
func (a *assembler) emitNode(n *node, values map[*node][]vector, lastUsed []*node, unroll int) (result []vector) {
	for copyIndex := range unroll {
		var x []vector
		for _, arg := range n.args {
			x = append(x, values[arg][copyIndex])
		}
		var to vector
		if len(lastUsed) > 0 {
			to = values[lastUsed[0]][copyIndex]
		} else {
			to = a.allocate()
		}
		a.emitInstruction(n, x, to)
		result = append(result, to)
	}
	return result
}

func (a *assembler) emitInstruction(n *node, x []vector, to vector) {
	mnemonic := a.mnemonic(n.op)
	switch {
	case n.is(opWhere):
		a.blend(func(mask any) { a.emit("VCMPPD", operand.U8(n.test.predicate), x[1], x[0], mask) }, x[2], x[3], to)
	case n.is(opWhereSign):
		a.blendBySign(x[0], x[1], x[2], to)
	case n.op.fused || n.is(opXor3):
		// These overwrite one of their three operands.
		destination := slices.Index(x, to)
		if destination < 0 {
			destination = 2
			a.move(x[destination], to)
		}
		others := slices.Delete(x, destination, destination+1)
		switch {
		case n.is(opXor3):
			a.emit(mnemonic, operand.U8(0x96), others[0], others[1], to)
		case destination == 2:
			a.emit(mnemonic+"231PD", others[1], others[0], to)
		default:
			a.emit(mnemonic+"213PD", others[1], others[0], to)
		}
	case n.op.immediate:
		a.emit(mnemonic, operand.U8(n.bits), x[0], to)
	case len(x) == 1:
		a.emit(mnemonic, x[0], to)
	default:
		a.emit(mnemonic, x[1], x[0], to)
	}
}

// emitMerge sets to = f(to, from), and releases from.
func (a *assembler) emitMerge(f func(a, b *node) *node, from, to vector) {
	inputs := map[string]vector{"a": to, "b": from}
	result := a.emitGraph(newGraph(f(input("a"), input("b"))), binding{unroll: 1, load: func(name string, _ int) vector {
		return inputs[name]
	}})[0][0]
	a.move(result, to)
	a.release(result)
	a.inUse[to] = true
}

// reduceLanes is a horizontal reduction of v by f, which leaves the result in every lane.
func (a *assembler) reduceLanes(f func(a, b *node) *node, v vector) {
	for group := a.lanes / 2; group > 0; group /= 2 {
		a.emitMerge(f, a.swapLanes(v, group), v)
	}
}

// assign moves results into their loop-carried registers.
func (a *assembler) assign(results, to []vector) {
	for i, v := range results {
		a.move(v, to[i])
		a.release(v)
	}
}
