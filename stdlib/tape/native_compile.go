package tape

import (
	"math"
	"slices"
)

const (
	noSlot     slot     = -1
	noRegister location = -1
	noNode     Node     = -1
	// noUse is the position of the next use of a node that has none.
	noUse = math.MaxInt32
)

// nativeProgram is code compiled to machine code for a few points. Its values lie in one buffer, in slots of width lanes.
type nativeProgram struct {
	machineCode []byte
	width       int
	stages      []stage
	// initialValues has the value of each slot before the first run.
	initialValues []float64
	arguments     []argumentSlot
	firstOutput   slot
	calls         []nativeCall
}

// argumentSlot is the slot of a live argument.
type argumentSlot struct {
	index int
	slot  slot
}

// stage is a run of machine code, followed by the kernels and calls whose operands are then complete.
type stage struct {
	entry   int // the offset in machineCode, or -1 if the stage has none
	batches []batch
	calls   []int // indices in nativeProgram.calls
}

// batch is all the operations of one kind in a stage, on consecutive slots, so that one call of the kernel computes them.
type batch struct {
	kernel   *kernel
	count    int
	dst      slot
	operands [3]slot
}

// nativeCall is a call whose arguments, and whose results, are in consecutive slots.
type nativeCall struct {
	callStep
	firstArgument, firstResult slot
	resultCount                int
	isConstant                 []bool // for each argument
}

// nativeNode is the state of a node during compilation.
type nativeNode struct {
	stage    int32 // the first stage whose machine code can read it
	nextUse  int32 // the position of the next instruction that reads it
	slot     slot
	isSpill  bool // the slot is released after the last use
	register location
	copies   []slot // the operands of kernels and calls, and the outputs, that receive its value
}

// nativeCompiler schedules nodes into stages, each as early as its operands allow, and allocates registers by evicting
// the value whose next use is furthest.
type nativeCompiler struct {
	*code
	assembler
	program   *nativeProgram
	state     []nativeNode
	occupants [allocatableRegisters]Node
	freeSlots []slot
}

func isEncoded(op Op) bool { return getEncoding(op).emit != nil }

// compileNative returns c as machine code for slots of width lanes.
func (c *code) compileNative(width int) (*nativeProgram, error) {
	p := &nativeProgram{width: width, initialValues: []float64{signMaskSlot: math.Copysign(0, -1), zeroSlot: 0, oneSlot: 1, nanSlot: math.NaN()}}
	compiler := &nativeCompiler{code: c, assembler: assembler{width: width}, program: p, state: make([]nativeNode, len(c.nodes))}
	for r := range compiler.occupants {
		compiler.occupants[r] = noNode
	}
	schedule := compiler.scheduleNodes()
	p.firstOutput = compiler.reserveCopies(c.outputs)
	compiler.emitStages(schedule)
	compiler.emitReturn() // a mapping cannot be empty
	return p, p.loadMachineCode(compiler.machineCode)
}

func (c *nativeCompiler) reserveSlots(count int) slot {
	first := len(c.program.initialValues)
	c.program.initialValues = append(c.program.initialValues, make([]float64, count)...)
	return slot(first)
}

// reserveCopies returns the first of consecutive slots that receive the values of nodes.
func (c *nativeCompiler) reserveCopies(nodes []Node) slot {
	first := c.reserveSlots(len(nodes))
	for i, n := range nodes {
		if value, ok := c.Value(n); ok {
			c.program.initialValues[int(first)+i] = value
		} else {
			c.state[n].copies = append(c.state[n].copies, first+slot(i))
		}
	}
	return first
}

// scheduleNodes lays out the program's stages, and returns for each the nodes that its machine code is first to read.
func (c *nativeCompiler) scheduleNodes() (schedule [][]Node) {
	var deferred [][]Node // for each stage, the nodes that its kernels and calls compute
	results := map[Node][]Node{}
	for _, n := range c.order {
		s, op := &c.state[n], c.nodes[n].op
		s.slot, s.register, s.nextUse = noSlot, noRegister, noUse
		for _, operand := range c.operandsOf(n) {
			s.stage = max(s.stage, c.state[operand].stage)
		}
		for len(schedule) < int(s.stage)+2 {
			schedule, deferred = append(schedule, nil), append(deferred, nil)
		}
		switch {
		case op == opConst:
			s.slot = c.reserveCopies([]Node{n})
			continue
		case op == opArgument:
			s.slot = c.reserveSlots(1)
			c.program.arguments = append(c.program.arguments, argumentSlot{int(n), s.slot})
		case op == opResult:
			results[c.nodes[n].operands[0]] = append(results[c.nodes[n].operands[0]], n)
		case !isEncoded(op):
			deferred[s.stage] = append(deferred[s.stage], n)
			s.stage++
		}
		schedule[s.stage] = append(schedule[s.stage], n)
	}
	c.program.stages = make([]stage, len(schedule))
	for i, nodes := range deferred {
		slices.SortStableFunc(nodes, func(u, v Node) int { return int(c.nodes[u].op) - int(c.nodes[v].op) })
		for s := &c.program.stages[i]; len(nodes) > 0; {
			count, op := 1, c.nodes[nodes[0]].op
			if op == opCall {
				s.calls = append(s.calls, len(c.program.calls))
				c.program.calls = append(c.program.calls, c.layOutCall(nodes[0], results[nodes[0]]))
			} else {
				for count < len(nodes) && c.nodes[nodes[count]].op == op {
					count++
				}
				s.batches = append(s.batches, c.layOutBatch(op, nodes[:count]))
			}
			nodes = nodes[count:]
		}
	}
	return schedule
}

func (c *nativeCompiler) layOutBatch(op Op, nodes []Node) batch {
	b := batch{kernel: &definitions[op].kernel, count: len(nodes), dst: c.reserveSlots(len(nodes))}
	operands := make([]Node, len(nodes))
	for k := range op.Arity() {
		for i, n := range nodes {
			operands[i], c.state[n].slot = c.nodes[n].operands[k], b.dst+slot(i)
		}
		b.operands[k] = c.reserveCopies(operands)
	}
	return b
}

func (c *nativeCompiler) layOutCall(n Node, results []Node) (call nativeCall) {
	call.callStep, call.resultCount = c.newCallStep(n, results)
	call.firstArgument, call.firstResult = c.reserveCopies(call.arguments), c.reserveSlots(call.resultCount)
	for _, argument := range call.arguments {
		call.isConstant = append(call.isConstant, c.nodes[argument].op == opConst)
	}
	for _, r := range results {
		c.state[r].slot = call.firstResult + slot(c.nodes[r].operands[1])
	}
	return call
}

func (c *nativeCompiler) emitStages(schedule [][]Node) {
	// laterUses has, for each operand of the node at each position, the position of its next use after that one.
	sequence := slices.Concat(schedule...)
	laterUses := make([][3]int32, len(sequence))
	for position, n := range slices.Backward(sequence) {
		if isEncoded(c.nodes[n].op) {
			for k, operand := range slices.Backward(c.operandsOf(n)) {
				laterUses[position][k], c.state[operand].nextUse = c.state[operand].nextUse, int32(position)
			}
		}
	}
	for i, nodes := range schedule {
		entry := len(c.machineCode)
		for k, n := range nodes {
			if s := &c.state[n]; isEncoded(c.nodes[n].op) {
				c.emitOperation(n, laterUses[k])
			} else if len(s.copies) > 0 {
				c.emitLoad(temporary0, s.slot)
				c.emitCopies(s, temporary0)
			}
		}
		laterUses = laterUses[len(nodes):]
		for r := range c.occupants {
			c.evictRegister(location(r))
		}
		if c.program.stages[i].entry = -1; len(c.machineCode) > entry {
			c.program.stages[i].entry = entry
			c.emitReturn()
		}
	}
}

func (c *nativeCompiler) emitCopies(s *nativeNode, source location) {
	for _, destination := range s.copies {
		c.emitStore(destination, source)
	}
}

func (c *nativeCompiler) emitOperation(n Node, laterUses [3]int32) {
	encoding, operands := getEncoding(c.nodes[n].op), c.operandsOf(n)
	var locations [3]location
	for k, operand := range operands {
		s := &c.state[operand]
		if s.register == noRegister && k == 1 && encoding.acceptsSlot {
			locations[k] = locateSlot(s.slot)
			continue
		}
		if s.register == noRegister { // no other operand is evicted, since its next use is the nearest possible
			c.emitLoad(c.allocateRegister(operand), s.slot)
		}
		locations[k] = s.register
	}
	for k, operand := range operands {
		c.state[operand].nextUse = laterUses[k]
	}
	for _, operand := range operands {
		c.releaseRegisterIfDead(operand)
	}
	dst, s := c.allocateRegister(n), &c.state[n]
	encoding.emit(&c.assembler, dst, locations[0], locations[1], locations[2])
	for _, operand := range operands { // only now, or the spill for dst could overwrite an operand
		if dead := &c.state[operand]; dead.nextUse == noUse && dead.isSpill {
			c.freeSlots, dead.isSpill = append(c.freeSlots, dead.slot), false
		}
	}
	if c.emitCopies(s, dst); len(s.copies) > 0 {
		s.slot = s.copies[0]
	}
	c.releaseRegisterIfDead(n)
}

func (c *nativeCompiler) releaseRegisterIfDead(n Node) {
	if s := &c.state[n]; s.nextUse == noUse && s.register != noRegister {
		c.occupants[s.register], s.register = noNode, noRegister
	}
}

func (c *nativeCompiler) allocateRegister(n Node) location {
	best := 0
	for r, occupant := range c.occupants {
		if occupant == noNode {
			best = r
			break
		}
		if c.state[occupant].nextUse > c.state[c.occupants[best]].nextUse {
			best = r
		}
	}
	c.evictRegister(location(best))
	c.occupants[best], c.state[n].register = n, location(best)
	return location(best)
}

// evictRegister frees r, and spills its value unless a slot holds it already.
func (c *nativeCompiler) evictRegister(r location) {
	if c.occupants[r] == noNode {
		return
	}
	s := &c.state[c.occupants[r]]
	if s.slot == noSlot {
		if last := len(c.freeSlots) - 1; last >= 0 {
			s.slot, c.freeSlots = c.freeSlots[last], c.freeSlots[:last]
		} else {
			s.slot = c.reserveSlots(1)
		}
		s.isSpill = true
		c.emitStore(s.slot, r)
	}
	c.occupants[r], s.register = noNode, noRegister
}
