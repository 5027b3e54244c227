package tape

import (
	"context"
	"errors"
	"fmt"
	"slices"
)

const (
	// maxJacobianNodes bounds the tape of a Jacobian, which can be many times as long as its model's.
	maxJacobianNodes = 40_000_000
	// maxUnrolledNodes, plus 4 nodes per entry, bounds an unrolled Jacobian. A longer one is compiled as a single
	// directional derivative that is executed once per direction.
	maxUnrolledNodes = 500_000
)

// structuralZero stands for a derivative that is identically 0, and for an absent guard.
const structuralZero Node = -1

// errJacobianTooLong is wrapped with the limit that was exceeded.
var errJacobianTooLong = errors.New("the model's Jacobian is past the limit")

// jacobianCode computes a program's outputs and then their derivatives, by forward-mode or reverse-mode automatic
// differentiation, whichever needs fewer sweeps.
type jacobianCode struct {
	*code
	reverse bool
	// seedCount is 0 if the code gives the whole Jacobian. Otherwise the code takes that many extra covariates, a unit
	// vector, and gives that column of the Jacobian or, in reverse mode, that row.
	seedCount int
}

// getJacobianCode differentiates the program on first use, and caches the result.
func (p *Program) getJacobianCode(ctx context.Context) (_ *jacobianCode, err error) {
	p.jacobianMutex.Lock()
	defer p.jacobianMutex.Unlock()
	if p.jacobian != nil {
		return p.jacobian, nil
	}
	if sweeps := min(p.inputs, len(p.outputs)); sweeps <= 1 {
		p.jacobian, err = p.differentiateUnrolled(ctx, maxJacobianNodes)
	} else if p.jacobian, err = p.differentiateUnrolled(ctx, min(maxUnrolledNodes+4*p.inputs*len(p.outputs), MaxOperations)); errors.Is(err, errJacobianTooLong) {
		p.jacobian, err = p.differentiateSeeded(sweeps)
	}
	return p.jacobian, err
}

func (p *Program) newDifferentiator(seedCount, maxNodes int) *differentiator {
	b := NewBuilder(p.inputs, p.covariates+seedCount)
	b.maxNodes = maxNodes
	outputs := b.copyCode(p.code)
	order := slices.DeleteFunc(b.findLiveNodes(outputs), func(n Node) bool { return !b.DependsOnInput(n) || b.nodes[n].op == opCall })
	return &differentiator{Builder: b, outputs: outputs, order: order, derivatives: make([]Node, b.Len()), guards: make([]Node, b.Len()), seeded: seedCount > 0}
}

// differentiateUnrolled records one sweep per direction, so that structural zeros cost nothing.
func (p *Program) differentiateUnrolled(ctx context.Context, maxNodes int) (*jacobianCode, error) {
	d := p.newDifferentiator(0, maxNodes)
	q := len(d.outputs)
	entries, seeds := make([]Node, q*p.inputs), slices.Repeat([]Node{structuralZero}, min(q, p.inputs))
	for sweep := 0; sweep < len(seeds) && d.err == nil; sweep++ {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		seeds[sweep] = d.Const(1)
		for i, derivative := range d.recordSweep(seeds) {
			entries[jacobianIndex(d.isReverseMode(), p.inputs, sweep, i)] = derivative
		}
		seeds[sweep] = structuralZero
	}
	return d.buildJacobianCode(entries, 0)
}

// differentiateSeeded records a single sweep whose direction is given at run time.
func (p *Program) differentiateSeeded(seedCount int) (*jacobianCode, error) {
	d := p.newDifferentiator(seedCount, maxJacobianNodes)
	return d.buildJacobianCode(d.recordSweep(d.Covariates()[p.covariates:]), seedCount)
}

// jacobianIndex returns the row-major index in the Jacobian of derivative i of the given sweep.
func jacobianIndex(reverse bool, inputs, sweep, i int) int {
	if reverse {
		return sweep*inputs + i
	}
	return i*inputs + sweep
}

func (d *differentiator) isReverseMode() bool { return len(d.outputs) < d.inputs }

func (d *differentiator) buildJacobianCode(derivatives []Node, seedCount int) (*jacobianCode, error) {
	if errors.Is(d.err, ErrTooLong) {
		return nil, fmt.Errorf("%w of %d million operations", errJacobianTooLong, d.maxNodes/1e6)
	} else if d.err != nil {
		return nil, d.err
	}
	return &jacobianCode{d.extractCode(slices.Concat(d.outputs, derivatives)), d.isReverseMode(), seedCount}, nil
}

// recordSweep returns the Jacobian-vector product with seeds in forward mode, or the vector-Jacobian product in
// reverse mode.
func (d *differentiator) recordSweep(seeds []Node) (derivatives []Node) {
	for n := range d.derivatives {
		d.derivatives[n], d.guards[n] = structuralZero, structuralZero
	}
	d.lastCall = structuralZero
	targets := d.outputs
	if d.isReverseMode() {
		d.propagateAdjoints(seeds)
		targets = d.Inputs()
	} else {
		d.propagateTangents(seeds)
	}
	for _, n := range targets {
		derivatives = append(derivatives, d.materializeZero(d.derivatives[n]))
	}
	return derivatives
}

// differentiator appends the derivatives of a copy of a program to its Builder.
type differentiator struct {
	*Builder
	outputs []Node
	seeded  bool   // the seeds are 0 or 1 only at run time
	order   []Node // the model's nodes that depend on an input
	// derivatives holds a node for each node: tangents in forward mode, adjoints in reverse mode.
	derivatives []Node
	// guards holds, in a reverse sweep, the condition under which the output reads each node. In a forward sweep it is
	// structuralZero unless the node's tangent has passed through a branch.
	guards []Node
	// A call's results are consecutive and, within a sweep, have the same active inputs, which are cached here.
	lastCall     Node
	activeInputs []int
}

// applyChainRule multiplies derivative by a partial derivative of n. If derivative may be exactly 0, an infinite
// partial must not make the product NaN: sqrt(max(x, 0)) is constant below 0.
func (d *differentiator) applyChainRule(n, derivative, partial Node, mayVanish bool) Node {
	term := d.Apply(Mul, derivative, partial)
	if (mayVanish || d.seeded) && definitions[d.nodes[n].op].singular {
		return d.Apply(opLimit, derivative, term, d.Const(0))
	}
	return term
}

func (d *differentiator) materializeZero(n Node) Node {
	if n == structuralZero {
		return d.Const(0)
	}
	return n
}

func (d *differentiator) accumulate(u, v Node) Node {
	if u == structuralZero {
		return v
	}
	return d.Apply(Add, u, v)
}

// asBranch returns the condition and the two operands between which n selects; ok is false if it does not.
func (d *differentiator) asBranch(n Node) (condition, then, otherwise Node, ok bool) {
	switch c := d.nodes[n]; c.op {
	case Select:
		return c.operands[0], c.operands[1], c.operands[2], true
	case opLimit: // if the inputs cannot move off the singularity, the limit holds identically
		return c.operands[0], c.operands[1], c.operands[2], !d.DependsOnInput(c.operands[0])
	case Min:
		return d.Apply(LessEqual, c.operands[0], c.operands[1]), c.operands[0], c.operands[1], true
	case Max:
		return d.Apply(LessEqual, c.operands[1], c.operands[0]), c.operands[0], c.operands[1], true
	}
	return 0, 0, 0, false
}

// visitPartials visits each active operand of n with respect to which n has a partial derivative. Calling partial
// records that derivative.
func (d *differentiator) visitPartials(n Node, isActive func(Node) bool, visit func(operand Node, partial func() Node)) {
	c := d.nodes[n]
	if c.op == opResult {
		call := d.callAt(c.operands[0])
		if d.lastCall != c.operands[0] {
			d.lastCall, d.activeInputs = c.operands[0], d.activeInputs[:0]
			for j, operand := range call.arguments[:call.inputs] {
				if isActive(operand) {
					d.activeInputs = append(d.activeInputs, j)
				}
			}
		}
		if int(c.operands[1]) >= call.outputs { // n is an entry of the called model's Jacobian
			if len(d.activeInputs) > 0 && !call.model.Traits().Linear {
				d.setError(fmt.Errorf("the second derivatives of %s are not available: it provides only a Jacobian", call.model.Signature().Name))
			}
			return
		}
		m := d.getProduct(n)
		for _, j := range d.activeInputs {
			if m != nil {
				if entry := m.getEntry(int(c.operands[1]), j); entry != 0 {
					visit(call.arguments[j], func() Node { return d.Const(entry) })
				}
				continue
			}
			visit(call.arguments[j], func() Node { return d.addResult(c.operands[0], call.outputs+int(c.operands[1])*call.inputs+j) })
		}
		return
	}
	for i, rule := range definitions[c.op].partials {
		if rule != nil && isActive(c.operands[i]) {
			visit(c.operands[i], func() Node { return rule(d.Builder, n, c.operands[0], c.operands[1]) })
		}
	}
}

// propagateTangents is the forward-mode sweep: it records every node's derivative in the direction seeds.
func (d *differentiator) propagateTangents(seeds []Node) {
	copy(d.derivatives, seeds)
	isActive := func(n Node) bool { return d.derivatives[n] != structuralZero }
	for _, n := range d.order {
		if d.nodes[n].op != opResult && !slices.ContainsFunc(d.operandsOf(n), isActive) {
			continue
		}
		if condition, then, otherwise, ok := d.asBranch(n); ok {
			if isActive(then) || isActive(otherwise) {
				d.derivatives[n], d.guards[n] = d.Apply(Select, condition, d.materializeZero(d.derivatives[then]), d.materializeZero(d.derivatives[otherwise])), n
			}
			continue
		}
		d.visitPartials(n, isActive, func(operand Node, partial func() Node) {
			afterBranch := d.guards[operand] != structuralZero
			if afterBranch {
				d.guards[n] = n
			}
			d.derivatives[n] = d.accumulate(d.derivatives[n], d.applyChainRule(n, d.derivatives[operand], partial(), afterBranch))
		})
	}
}

// propagateAdjoints is the reverse-mode sweep: it records the derivative of the seed-weighted outputs with respect to every node.
// A term that leaves a branch is masked by the condition under which that branch is taken, so that a NaN in the other
// branch does not propagate. The first pass computes those conditions, and the second the adjoints.
func (d *differentiator) propagateAdjoints(seeds []Node) {
	always := d.Const(1)
	for j := range d.inputs {
		d.guards[j] = always
	}
	for k, seed := range seeds {
		if output := d.outputs[k]; seed != structuralZero {
			d.derivatives[output], d.guards[output] = d.accumulate(d.derivatives[output], seed), always
		}
	}
	d.visitEdges(func(_, operand, guard Node, _ func() Node) {
		switch old := d.guards[operand]; {
		case old == structuralZero || guard == always:
			d.guards[operand] = guard
		case old != guard && old != always:
			d.guards[operand] = d.Apply(Max, old, guard)
		}
	})
	d.visitEdges(func(n, operand, guard Node, partial func() Node) {
		term := d.derivatives[n]
		if partial != nil {
			term = d.applyChainRule(n, term, partial(), false)
		}
		if guard != d.guards[operand] {
			term = d.Apply(Select, guard, term, d.Const(0))
		}
		d.derivatives[operand] = d.accumulate(d.derivatives[operand], term)
	})
}

// visitEdges visits, in reverse topological order, each edge from a node that the output reads to an operand.
// partial is nil where the node is a copy of that operand.
func (d *differentiator) visitEdges(visit func(n, operand, guard Node, partial func() Node)) {
	var productResults []Node // the results of one product, which are consecutive
	for i, n := range slices.Backward(d.order) {
		guard := d.guards[n]
		if len(d.outputs) == 1 && d.getProduct(n) != nil { // with several outputs, each usually reads few of the results
			if guard != structuralZero {
				productResults = append(productResults, n)
			}
			if isFirst := i == 0 || d.getProduct(d.order[i-1]) == nil || d.nodes[d.order[i-1]].operands[0] != d.nodes[n].operands[0]; isFirst && productResults != nil {
				d.visitProductEdges(productResults, visit)
				productResults = nil
			}
			continue
		}
		if guard == structuralZero {
			continue
		}
		condition, then, otherwise, ok := d.asBranch(n)
		if !ok {
			d.visitPartials(n, d.DependsOnInput, func(operand Node, partial func() Node) { visit(n, operand, guard, partial) })
			continue
		}
		never := d.Const(0)
		skipped := d.Apply(Equal, condition, never)
		if d.DependsOnInput(then) {
			visit(n, then, d.Apply(Select, guard, d.Apply(Equal, skipped, never), never), nil)
		}
		if d.DependsOnInput(otherwise) {
			visit(n, otherwise, d.Apply(Select, guard, skipped, never), nil)
		}
	}
}
