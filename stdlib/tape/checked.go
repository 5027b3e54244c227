package tape

import (
	"slices"

	"github.com/wellposed/wellposed/stdlib/model"
)

// minDecisionDepth is the length of a chain of dependent decisions from which straight-line code, such as an unrolled
// bisection, can have treads as fine as maxRelativeRise.
const minDecisionDepth = 7

// stepCheckedModel is a program whose Jacobian passes through the step check.
type stepCheckedModel struct{ *Program }

// WithStepCheck returns p with the step check applied to its Jacobian. Compile applies it to programs with a Loop.
func (p *Program) WithStepCheck() (*Program, error) {
	if p.traits.Expensive {
		return p, nil
	}
	b := NewBuilder(p.inputs, p.covariates)
	return b.compileUnchecked(p.signature, b.Call(&stepCheckedModel{p}, b.Inputs(), b.Covariates()))
}

// HasStepCheck reports whether an output depends on an input through a model under the step check, whose jumps the
// program's own operations do not show.
func (p *Program) HasStepCheck() bool {
	return slices.ContainsFunc(p.findCallNodes(), func(n Node) bool {
		_, isChecked := p.callAt(n).model.(*stepCheckedModel)
		return isChecked && p.DependsOnInput(n)
	})
}

// ExposeSwitches inlines the models under the step check, so that the branches outside their loops become the program's
// own. The result has the same values, but unchecked derivatives. An unrolled iteration stays a call.
func (p *Program) ExposeSwitches() (*Program, error) {
	if len(p.calls) == 0 {
		return p, nil
	}
	b := NewBuilder(p.inputs, p.covariates)
	return b.compileUnchecked(p.signature, b.inlineCheckedCalls(p.code, makeNodeRange(0, p.inputs+p.covariates)))
}

func (b *Builder) inlineCheckedCalls(c *code, arguments []Node) []Node {
	copies, inlined := make([]Node, len(c.nodes)), map[Node][]Node{}
	copy(copies, arguments)
	for _, n := range c.order {
		old := c.nodes[n]
		if old.op == opCall {
			if checked, ok := c.callAt(n).model.(*stepCheckedModel); ok && !checked.HasDeepDecisions() {
				inlined[n] = b.inlineCheckedCalls(checked.code, appendCopies(nil, copies, c.operandsOf(n)))
				continue
			}
		}
		if old.op == opResult && inlined[old.operands[0]] != nil {
			copies[n] = inlined[old.operands[0]][old.operands[1]]
		} else if old.op != opArgument && b.err == nil {
			copies[n] = b.copyNode(c, n, copies)
		}
	}
	return appendCopies(nil, copies, c.outputs)
}

// HasDeepDecisions reports whether the program may be an unrolled iteration that needs WithStepCheck: it has a long chain
// of input-dependent decisions, each of which depends on the one before.
func (p *Program) HasDeepDecisions() bool {
	depths := make([]int32, len(p.nodes))
	for _, n := range p.order {
		for _, operand := range p.operandsOf(n) {
			depths[n] = max(depths[n], depths[operand])
		}
		if p.nodes[n].op.isDiscontinuous() && p.DependsOnInput(n) {
			if depths[n]++; depths[n] == minDecisionDepth {
				return true
			}
		}
	}
	return false
}

func (op Op) isDiscontinuous() bool {
	return slices.Contains([]Op{Less, LessEqual, Equal, Sign, Floor, Ceil, Mod}, op)
}

// callsSteppingLoop reports whether p calls a loop with a decision that an input can change.
func (p *Program) callsSteppingLoop() bool {
	return slices.ContainsFunc(p.findCallNodes(), func(n Node) bool {
		loop, isLoop := p.callAt(n).model.(*loopModel)
		return isLoop && p.DependsOnInput(n) && loop.hasVaryingDecision()
	})
}

// hasVaryingDecision reports whether a comparison or a rounding in the loop depends on one of its inputs.
func (m *loopModel) hasVaryingDecision() bool {
	varies := make([]bool, len(m.start.nodes))
	for _, n := range m.start.order {
		varies[n] = int(n) < m.inputCount || slices.ContainsFunc(m.start.operandsOf(n), func(operand Node) bool { return varies[operand] })
	}
	if varies[m.start.outputs[m.body.inputs]] { // Enter
		return true
	}
	reached := m.findReachedInputs(m.listSuccessors(), func(i int) bool { return varies[m.start.outputs[i]] })
	varies = make([]bool, len(m.body.nodes))
	for _, i := range reached {
		varies[i] = true
	}
	for _, n := range m.body.order {
		varies[n] = varies[n] || slices.ContainsFunc(m.body.operandsOf(n), func(operand Node) bool { return varies[operand] })
		if op := m.body.nodes[n].op; varies[n] && op.isDiscontinuous() {
			return true
		} else if varies[n] && op == opCall {
			if inner, isLoop := m.body.callAt(n).model.(*loopModel); isLoop && inner.hasVaryingDecision() {
				return true
			}
		}
	}
	return false
}

func (m *stepCheckedModel) promoteCovariates() model.Model {
	p, err := m.withCovariatesAsInputs()
	if err != nil { // the copy is past the limit of a tape
		return model.WithCovariatesAsInputs(m)
	}
	return &stepCheckedModel{p}
}

func (m *stepCheckedModel) NewEvaluator() model.Evaluator {
	return &stepChecker{Evaluator: m.Program.NewEvaluator(), probeEvaluator: m.Program.NewEvaluator()}
}
