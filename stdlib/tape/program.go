package tape

import (
	"cmp"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/wellposed/wellposed/stdlib/model"
)

// Program is a compiled model.
type Program struct {
	signature model.Signature
	traits    model.Traits
	*code
	guards             *code // nil if it has none
	mayBeIndeterminate bool  // a derivative may be 0 times infinity where the value is finite
	jacobian           *jacobianCode
	jacobianMutex      sync.Mutex
	variant            atomic.Pointer[any] // the most recent variant[T]
}

// code is a graph with its outputs.
type code struct {
	graph
	outputs []Node
	order   []Node   // the live nodes, in topological order
	plans   sync.Map // *plan by pattern of shared arguments
	native  [nativeWidthCount]nativeCache
}

func (g *graph) extractCode(outputs []Node) *code {
	return &code{graph: *g, outputs: slices.Clone(outputs), order: g.findLiveNodes(outputs)}
}

// Compile returns the model that has the given outputs. The Builder remains usable.
func (b *Builder) Compile(signature model.Signature, outputs []Node) (*Program, error) {
	p, err := b.compileUnchecked(signature, outputs)
	if err == nil && p.callsSteppingLoop() {
		return p.WithStepCheck()
	}
	return p, err
}

// compileUnchecked is Compile without the check of a loop's derivatives (see steps.go).
func (b *Builder) compileUnchecked(signature model.Signature, outputs []Node) (*Program, error) {
	if b.err != nil {
		return nil, b.err
	}
	if len(signature.Inputs) != b.inputs || len(signature.Covariates) != b.covariates || len(signature.Outputs) != len(outputs) || len(outputs) == 0 {
		return nil, fmt.Errorf("the signature %v does not match the tape; expected %d inputs, %d covariates and %d outputs, with at least one output", signature, b.inputs, b.covariates, len(outputs))
	}
	p := &Program{signature: signature, code: b.extractCode(outputs)}
	p.guards, p.mayBeIndeterminate = b.compileGuards(p.code), p.canBeIndeterminate()
	p.traits.Linear = !slices.ContainsFunc(outputs, func(n Node) bool { return b.nodes[n].degree == nonlinear })
	for _, n := range p.findCallNodes() {
		inner := p.callAt(n).model.Traits()
		p.traits.Expensive = p.traits.Expensive || inner.Expensive
		p.traits.ContainsODE = p.traits.ContainsODE || inner.ContainsODE
		p.traits.Precision = max(p.traits.Precision, inner.Precision)
		if p.DependsOnInput(n) {
			p.traits.BlackBox = cmp.Or(p.traits.BlackBox, inner.BlackBox)
		}
	}
	return p, nil
}

func (c *code) findCallNodes() (nodes []Node) {
	if len(c.calls) == 0 {
		return nil
	}
	for _, n := range c.order {
		if c.nodes[n].op == opCall {
			nodes = append(nodes, n)
		}
	}
	return nodes
}

func (g *graph) callAt(n Node) *call { return &g.calls[g.nodes[n].operands[0]] }

// Signature names the variables.
func (p *Program) Signature() model.Signature { return p.signature }

// Traits combines the tape's own traits with those of the models that it calls.
func (p *Program) Traits() model.Traits { return p.traits }

// Len is the number of operations in one evaluation.
func (p *Program) Len() int { return len(p.order) }

// CheckBudget checks the budget of each called model that depends on an input.
func (p *Program) CheckBudget(evaluations int) error {
	for _, n := range p.findCallNodes() {
		if !p.DependsOnInput(n) {
			continue
		}
		if err := model.CheckBudget(p.callAt(n).model, evaluations); err != nil {
			return err
		}
	}
	return nil
}

type variant[T any] struct {
	key   string
	value T
}

// CacheVariant returns the result of build, a value derived from p such as another program. It caches the most recent
// result under key, so that a method that is called in a loop builds it once.
func CacheVariant[T any](p *Program, key string, build func() (T, error)) (T, error) {
	if cached := p.variant.Load(); cached != nil {
		if last, ok := (*cached).(variant[T]); ok && last.key == key {
			return last.value, nil
		}
	}
	value, err := build()
	if err == nil {
		p.variant.Store(new(any(variant[T]{key, value})))
	}
	return value, err
}
