package tape

import (
	"github.com/wellposed/wellposed/stdlib/internal/vec"
)

// slot indexes a column at run time: an argument, an output, a shared value or a register, in that order.
type slot int32

type instruction struct {
	kernel       *kernel // nil for a call
	dst, a, b, c slot
}

// callStep is a call with the slots of its arguments and its results.
type callStep struct {
	*call
	in, out []slot
	isUsed  []bool // for each output: it, or one of its derivatives, is read
}

// plan is code after register allocation, for one pattern of shared (broadcast) arguments. Instructions that depend
// only on those and on constants run once per block, on scalars.
type plan struct {
	once, perPoint []instruction
	callSteps      []callStep // indexed by the field a of a call's instruction
	sharedValues   []float64  // the constants, with space for the other shared values
	registerCount  int
	expensive      bool
	containsODE    bool
}

// fusion is a kernel that applies inner and then outer, without storing the intermediate result.
type fusion struct {
	inner, outer Op
	kernel
}

var (
	fusions = [...]fusion{
		{Mul, Add, kernel{ternary: vec.MulAdd}},
		{Mul, Sub, kernel{ternary: vec.MulSub}},
		{Mul, Mul, kernel{ternary: vec.MulMul}},
		{Add, Mul, kernel{ternary: vec.AddMul}},
		{Sub, Mul, kernel{ternary: vec.SubMul}},
	}
	copyKernel = kernel{unary: vec.Copy}
)

// planner holds the state of instruction selection and linear-scan register allocation.
type planner struct {
	*code
	plan
	state         []nodeState
	freeRegisters []slot
	// firstShared and firstRegister are where those kinds of slot begin.
	firstShared, firstRegister slot
	results                    map[Node][]Node // the results of each call that are read
}

type nodeState struct {
	slot     slot
	useCount int32
	isShared bool
	isFused  bool // computed inside its only user
	fusion   int8 // 1 + its index in fusions, or 0
	swapped  bool // the fused operand is the second
}

// getPlan returns the cached plan for pattern, which has a byte per argument: nonzero if it is shared.
func (c *code) getPlan(pattern string) *plan {
	if cached, ok := c.plans.Load(pattern); ok {
		return cached.(*plan)
	}
	p := &planner{code: c, state: make([]nodeState, len(c.nodes)), results: map[Node][]Node{}}
	p.analyzeNodes(pattern)
	p.emitInstructions()
	finished := p.plan
	cached, _ := c.plans.LoadOrStore(pattern, &finished)
	return cached.(*plan)
}

// analyzeNodes finds the shared nodes, counts uses and selects fusions.
func (p *planner) analyzeNodes(pattern string) {
	p.firstShared = slot(p.inputs + p.covariates + len(p.outputs))
	p.firstRegister = p.firstShared
	for _, n := range p.outputs {
		p.state[n].useCount += 2 // never fused, and never freed
	}
	for _, n := range p.order {
		s, op := &p.state[n], p.nodes[n].op
		s.slot, s.isShared = -1, op != opArgument || pattern[n] != 0
		for _, operand := range p.operandsOf(n) {
			p.state[operand].useCount++
			s.isShared = s.isShared && p.state[operand].isShared
		}
		switch {
		case op == opResult:
			callNode := p.nodes[n].operands[0]
			p.results[callNode] = append(p.results[callNode], n)
		case op == opCall && s.isShared:
			call := p.callAt(n)
			p.firstRegister += slot(call.outputs * (1 + call.inputs))
		case op != opArgument && s.isShared:
			p.firstRegister++
		}
	}
	p.sharedValues = make([]float64, 0, p.firstRegister-p.firstShared)
	for _, n := range p.order {
		p.selectFusion(n)
	}
}

func (p *planner) selectFusion(n Node) {
	s, outer := &p.state[n], &p.nodes[n]
	if outer.op != Add && outer.op != Sub && outer.op != Mul {
		return
	}
	for side, operand := range outer.operands[:2] {
		inner := &p.state[operand]
		if inner.useCount != 1 || inner.fusion != 0 || inner.isShared != s.isShared || side == 1 && outer.op == Sub {
			continue
		}
		for i, f := range &fusions {
			if f.inner == p.nodes[operand].op && f.outer == outer.op {
				inner.isFused, s.fusion, s.swapped = true, int8(i+1), side == 1
				return
			}
		}
	}
}

func (p *planner) emitInstructions() {
	firstOutput := slot(p.inputs + p.covariates)
	for k, n := range p.outputs {
		if s := &p.state[n]; s.slot < 0 && !s.isShared && p.nodes[n].op > opResult {
			s.slot = firstOutput + slot(k)
		}
	}
	for _, n := range p.order {
		switch s := &p.state[n]; {
		case s.isFused, p.nodes[n].op == opResult:
		case p.nodes[n].op == opArgument:
			s.slot = slot(n)
		case p.nodes[n].op == opConst:
			s.slot = p.allocateSlot(true)
			p.sharedValues[s.slot-p.firstShared], _ = p.Value(n)
		case p.nodes[n].op == opCall:
			p.emitCall(n)
		default:
			p.emitOperation(n)
		}
	}
	for k, n := range p.outputs {
		if from, to := p.state[n].slot, firstOutput+slot(k); from != to {
			p.perPoint = append(p.perPoint, instruction{kernel: &copyKernel, dst: to, a: from})
		}
	}
	p.sharedValues = p.sharedValues[:cap(p.sharedValues)]
}

func (p *planner) allocateSlot(shared bool) slot {
	if shared {
		p.sharedValues = append(p.sharedValues, 0)
		return p.firstShared + slot(len(p.sharedValues)-1)
	}
	if last := len(p.freeRegisters) - 1; last >= 0 {
		s := p.freeRegisters[last]
		p.freeRegisters = p.freeRegisters[:last]
		return s
	}
	p.registerCount++
	return p.firstRegister + slot(p.registerCount-1)
}

// useSlot returns the slot of n, and releases it at its last use.
func (p *planner) useSlot(n Node) slot {
	s := &p.state[n]
	if s.useCount--; s.useCount == 0 {
		p.releaseSlot(s.slot)
	}
	return s.slot
}

func (p *planner) releaseSlot(s slot) {
	if s >= p.firstRegister {
		p.freeRegisters = append(p.freeRegisters, s)
	}
}

func (p *planner) appendInstruction(shared bool, in instruction) {
	if shared {
		p.once = append(p.once, in)
	} else {
		p.perPoint = append(p.perPoint, in)
	}
}

func (p *planner) emitOperation(n Node) {
	s, operands := &p.state[n], p.operandsOf(n)
	in := instruction{kernel: &definitions[p.nodes[n].op].kernel}
	if s.fusion != 0 {
		inner, other := operands[0], operands[1]
		if s.swapped {
			inner, other = other, inner
		}
		in.kernel, operands = &fusions[s.fusion-1].kernel, []Node{p.nodes[inner].operands[0], p.nodes[inner].operands[1], other}
	}
	var slots [3]slot
	for i, operand := range operands {
		slots[i] = p.useSlot(operand)
	}
	if s.slot < 0 {
		s.slot = p.allocateSlot(s.isShared)
	}
	in.dst, in.a, in.b, in.c = s.slot, slots[0], slots[1], slots[2]
	p.appendInstruction(s.isShared, in)
}

// newCallStep describes call node n, of which results are read. It returns the step without its slots, and the number of
// results to compute.
func (g *graph) newCallStep(n Node, results []Node) (step callStep, resultCount int) {
	step.call = g.callAt(n)
	step.isUsed, resultCount = make([]bool, step.outputs), step.outputs
	for _, r := range results {
		output := int(g.nodes[r].operands[1])
		if output >= step.outputs {
			output, resultCount = (output-step.outputs)/step.inputs, step.outputs*(1+step.inputs)
		}
		step.isUsed[output] = true
	}
	return step, resultCount
}

func (p *planner) emitCall(n Node) {
	step, count := p.newCallStep(n, p.results[n])
	shared := p.state[n].isShared
	for range count { // before any argument is freed: a model's outputs must not overlap its inputs
		step.out = append(step.out, p.allocateSlot(shared))
	}
	for _, argument := range step.arguments {
		step.in = append(step.in, p.useSlot(argument))
	}
	used := make([]bool, count)
	for _, r := range p.results[n] {
		index := p.nodes[r].operands[1]
		p.state[r].slot, used[index] = step.out[index], true
	}
	for index, s := range step.out {
		if !used[index] {
			p.releaseSlot(s)
		}
	}
	p.expensive = p.expensive || step.model.Traits().Expensive
	p.containsODE = p.containsODE || step.model.Traits().ContainsODE
	p.appendInstruction(shared, instruction{a: slot(len(p.callSteps))})
	p.callSteps = append(p.callSteps, step)
}
