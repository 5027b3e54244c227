package tape

import (
	"slices"

	"github.com/wellposed/wellposed/stdlib/model"
)

// Realize returns the program with each approximate model that it calls replaced by its realization, or nil if it calls
// none. All calls of one model get the same realization.
func (p *Program) Realize(index int) (model.Model, error) {
	var calls []call
	for _, n := range p.findCallNodes() {
		realization, err := model.Realize(p.callAt(n).model, index)
		if err != nil {
			return nil, err
		}
		if realization == nil {
			continue
		}
		if calls == nil {
			calls = slices.Clone(p.calls)
		}
		calls[p.nodes[n].operands[0]].model = realization
	}
	if calls == nil {
		return nil, nil
	}
	realized := &code{graph: p.graph, outputs: p.outputs, order: p.order}
	realized.calls = calls
	b := NewBuilder(p.inputs, p.covariates)
	program, err := b.Compile(p.signature, b.inline(realized, slices.Concat(b.Inputs(), b.Covariates())))
	if err != nil {
		return nil, err
	}
	return program, nil
}
