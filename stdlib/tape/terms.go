package tape

import "slices"

// TermsInvolving returns the first output without the additive terms that do not depend on input j. Its differences in
// that input equal those of the whole output, and for a long sum of local terms, such as a log density, it is short.
func (p *Program) TermsInvolving(j int) *Program {
	involves := make([]bool, len(p.nodes))
	for _, n := range p.order {
		involves[n] = n == Node(j) || slices.ContainsFunc(p.operandsOf(n), func(operand Node) bool { return involves[operand] })
	}
	b := NewBuilder(p.inputs, p.covariates)
	b.maxNodes = maxJacobianNodes
	// The terms are found first, so that only what they need is copied.
	weights, terms := make([]float64, len(p.nodes)), []Node{}
	weights[p.outputs[0]] = 1
	for _, n := range slices.Backward(p.order) {
		if weights[n] != 0 && involves[n] && !p.distributeWeight(n, weights) {
			terms = append(terms, n)
		}
	}
	sum := b.Const(0)
	for i, term := range b.copyCode(p.extractCode(terms)) {
		sum = b.Apply(Add, sum, b.Apply(Mul, term, b.Const(weights[terms[i]])))
	}
	signature := p.signature
	signature.Outputs = signature.Outputs[:1]
	return &Program{signature: signature, traits: p.traits, code: b.extractCode([]Node{sum})}
}

// distributeWeight adds the weight of n to its operands if n is a linear combination of them, and reports whether it is.
func (g *graph) distributeWeight(n Node, weights []float64) bool {
	op, u, v := g.nodes[n].op, g.nodes[n].operands[0], g.nodes[n].operands[1]
	switch op {
	case Add:
		weights[u] += weights[n]
		weights[v] += weights[n]
	case Sub:
		weights[u] += weights[n]
		weights[v] -= weights[n]
	case Neg:
		weights[u] -= weights[n]
	case Mul, Div:
		factor, constant := g.Value(v)
		if !constant || factor == 0 {
			return false
		}
		if op == Div {
			factor = 1 / factor
		}
		weights[u] += weights[n] * factor
	default:
		return false
	}
	return true
}
