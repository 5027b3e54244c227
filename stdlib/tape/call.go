package tape

import (
	"context"
	"fmt"
	"reflect"
	"slices"

	"github.com/wellposed/wellposed/stdlib/model"
)

// call is an invocation, on whole blocks, of a model that is not a tape.
// Its results are its q outputs, then the q*p entries of its Jacobian.
type call struct {
	model           model.Model
	arguments       []Node // inputs, then covariates
	inputs, outputs int
}

type callKey struct {
	model     model.Model
	arguments string
}

// Call returns the outputs of m at the inputs x and covariates d. A Program is inlined, so that it shares
// subexpressions with the rest of the tape; any other model is called block by block, and differentiated through its
// own Jacobian.
func (b *Builder) Call(m model.Model, x, d []Node) []Node {
	s := m.Signature()
	if len(x) != len(s.Inputs) || len(d) != len(s.Covariates) {
		b.setError(fmt.Errorf("%v was called with %d inputs and %d covariates; expected %d and %d", s, len(x), len(d), len(s.Inputs), len(s.Covariates)))
	}
	if b.err != nil {
		return make([]Node, len(s.Outputs))
	}
	arguments := slices.Concat(x, d)
	if p, ok := m.(*Program); ok {
		return b.inline(p.code, arguments)
	}
	callNode := b.addCall(m, arguments)
	results := make([]Node, len(s.Outputs))
	for k := range results {
		results[k] = b.addResult(callNode, k)
	}
	return results
}

// CallJacobian returns the outputs of p at arguments (inputs, then covariates) and the q*p entries of its Jacobian.
//
// A program compiled from these nodes can be differentiated again, which gives the second derivatives of p. That is an
// error if it needs the second derivatives of a called model that is neither a tape nor linear.
//
// The nodes are the chain rule alone: an evaluator's finite-difference fallback (see fallback.go) is not part of them.
func (b *Builder) CallJacobian(ctx context.Context, p *Program, arguments []Node) (outputs, jacobian []Node, err error) {
	derivative, err := p.getJacobianCode(ctx)
	if err == nil && derivative.seedCount > 0 {
		derivative, err = p.differentiateUnrolled(ctx, MaxOperations)
	}
	if err != nil {
		return nil, nil, err
	}
	all := b.inline(derivative.code, arguments)
	return all[:len(p.outputs)], all[len(p.outputs):], b.err
}

func (b *Builder) addCall(m model.Model, arguments []Node) Node {
	var key callKey
	if reflect.ValueOf(m).Comparable() {
		key = callKey{m, fmt.Sprint(arguments)}
	}
	if callNode, seen := b.callIndex[key]; seen && key.model != nil {
		return callNode
	}
	if slices.ContainsFunc(arguments[len(m.Signature().Inputs):], b.DependsOnInput) {
		m = promoteCovariates(m)
	}
	n := node{op: opCall, operands: [3]Node{Node(len(b.calls))}}
	for _, argument := range arguments {
		n.degree = max(n.degree, b.nodes[argument].degree)
	}
	if n.degree == affine && !m.Traits().Linear {
		n.degree = nonlinear
	}
	b.calls = append(b.calls, call{m, arguments, len(m.Signature().Inputs), len(m.Signature().Outputs)})
	if b.callIndex == nil {
		b.callIndex = map[callKey]Node{}
	}
	b.callIndex[key] = b.intern(n)
	return b.callIndex[key]
}

// covariatePromoter is a called model that has exact derivatives with respect to its covariates too.
type covariatePromoter interface {
	// promoteCovariates returns the model that takes the covariates as further inputs.
	promoteCovariates() model.Model
}

func promoteCovariates(m model.Model) model.Model {
	if promoter, ok := m.(covariatePromoter); ok {
		return promoter.promoteCovariates()
	}
	return model.WithCovariatesAsInputs(m)
}

func (b *Builder) addResult(callNode Node, index int) Node {
	return b.intern(node{op: opResult, degree: b.nodes[callNode].degree, operands: [3]Node{callNode, Node(index)}})
}
