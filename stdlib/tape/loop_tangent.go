package tape

import (
	"context"
	"slices"
)

// getTangentProgram returns the program whose outputs are the loop's results and then their Jacobian. It is forward-mode
// differentiation: a second loop, whose state also holds the derivatives of the first one's state.
func (m *loopModel) getTangentProgram(ctx context.Context) (*Program, error) {
	m.tangentMutex.Lock()
	defer m.tangentMutex.Unlock()
	if m.tangent != nil {
		return m.tangent, nil
	}
	argumentCount, bodyInputCount := m.start.inputs, m.body.inputs
	b := NewBuilder(m.inputCount, argumentCount-m.inputCount)
	start, startJacobian, err := b.CallJacobian(ctx, m.start, makeNodeRange(0, argumentCount))
	if err != nil {
		return nil, err
	}
	l := Loop{Name: m.name, MaxIterations: m.maxIterations, Enter: start[bodyInputCount], Initial: slices.Clone(start[:m.stateCount])}
	for range m.stateCount {
		l.Variables = append(l.Variables, b.NewLoopVariable())
	}
	arguments := slices.Concat(l.Variables, start[m.stateCount:bodyInputCount])

	// Each input of the body that varies with input j of the loop gets a seed, which is a further argument.
	seeded, successors, zero := make([][]int, m.inputCount), m.listSuccessors(), b.Const(0)
	for j := range seeded {
		seeded[j] = m.findReachedInputs(successors, func(i int) bool { return startJacobian[i*argumentCount+j] != zero })
		for _, i := range seeded[j] {
			seed := startJacobian[i*argumentCount+j]
			if i < m.stateCount {
				l.Variables, l.Initial = append(l.Variables, b.NewLoopVariable()), append(l.Initial, seed)
				seed = l.Variables[len(l.Variables)-1]
			}
			arguments = append(arguments, seed)
		}
	}
	tangentBody, err := m.body.recordTangents(seeded)
	if err != nil {
		return nil, err
	}
	rows := slices.Collect(slices.Chunk(b.inline(tangentBody, arguments), len(m.body.outputs)))
	values, tangents := rows[0], rows[1:]
	l.Next, l.Repeat = slices.Clone(values[:m.stateCount]), values[m.stateCount]
	for j, inputs := range seeded {
		for _, i := range inputs {
			if i < m.stateCount {
				l.Next = append(l.Next, tangents[j][i])
			}
		}
	}
	for _, column := range m.resultColumns {
		l.Results = append(l.Results, values[column])
	}
	for _, column := range m.resultColumns {
		for j := range seeded {
			l.Results = append(l.Results, tangents[j][column])
		}
	}
	m.tangent, err = b.compileUnchecked(newSignature(m.name, b.inputs, b.covariates, len(l.Results)), b.RecordLoop(l))
	return m.tangent, err
}

// listSuccessors returns, for each node of the body, the nodes whose derivatives depend on it. The successors of a
// next-state output include its state variable.
func (c *loopCode) listSuccessors() [][]Node {
	successors := make([][]Node, len(c.body.nodes))
	for _, n := range c.body.order {
		if op := c.body.nodes[n].op; op == Mod || !op.isDiscontinuous() {
			for _, operand := range c.body.operandsOf(n) {
				successors[operand] = append(successors[operand], n)
			}
		}
	}
	for i, n := range c.body.outputs[:c.stateCount] {
		successors[n] = append(successors[n], Node(i))
	}
	return successors
}

// findReachedInputs returns the inputs of the body that are sources, or that depend on one in some iteration.
func (c *loopCode) findReachedInputs(successors [][]Node, isSource func(input int) bool) (inputs []int) {
	var stack []Node
	for i := range c.body.inputs {
		if isSource(i) {
			stack = append(stack, Node(i))
		}
	}
	for reached := make([]bool, len(successors)); len(stack) > 0; {
		n := stack[len(stack)-1]
		if stack = stack[:len(stack)-1]; !reached[n] {
			reached[n], stack = true, append(stack, successors[n]...)
			if int(n) < c.body.inputs {
				inputs = append(inputs, int(n))
			}
		}
	}
	return inputs
}

// recordTangents returns code for the outputs of p, and then their derivatives in each of several directions. seeded
// lists the nonzero components of each direction; their values are the code's covariates, in the same order.
func (p *Program) recordTangents(seeded [][]int) (*code, error) {
	b := NewBuilder(p.inputs, len(slices.Concat(seeded...)))
	outputs, seeds, directions := b.copyCode(p.code), b.Covariates(), make([][]Node, len(seeded))
	for j, inputs := range seeded {
		directions[j] = slices.Repeat([]Node{b.Const(0)}, p.inputs)
		for _, i := range inputs {
			directions[j][i], seeds = seeds[0], seeds[1:]
		}
	}
	outputs = slices.Concat(outputs, slices.Concat(b.Tangents(outputs, directions)...))
	return b.extractCode(outputs), b.err
}
