package tape

import (
	"context"
	"slices"

	"github.com/wellposed/wellposed/stdlib/model"
)

// HoistCovariates precomputes the subexpressions that depend only on the covariates (loop-invariant code motion), for
// a method that evaluates m repeatedly on the same rows d. It returns a model and the covariate columns to pass to it.
// These are m and d if m is not a Program, or if the columns would exceed 2^24 values.
func HoistCovariates(ctx context.Context, m model.Model, d model.Block) (model.Model, model.Block, error) {
	p, ok := m.(*Program)
	if !ok || len(d) == 0 {
		return m, d, nil
	}
	var frontier []Node
	frontierIndex := map[Node]int{}
	addToFrontier := func(nodes []Node) {
		for _, n := range nodes {
			if _, seen := frontierIndex[n]; !seen && !p.DependsOnInput(n) && p.nodes[n].op != opConst {
				frontierIndex[n], frontier = len(frontier), append(frontier, n)
			}
		}
	}
	for _, n := range p.order {
		if p.DependsOnInput(n) {
			addToFrontier(p.operandsOf(n))
		}
	}
	addToFrontier(p.outputs)
	rows := len(slices.MaxFunc(d, func(a, b []float64) int { return len(a) - len(b) }))
	if len(frontier) == 0 || len(frontier)*rows > 1<<24 {
		return m, d, nil
	}
	columns := model.NewBlock(len(frontier), rows)
	invariant := runner{code: p.extractCode(frontier)}
	if err := invariant.run(ctx, model.BroadcastPoint(make([]float64, p.inputs)), d, columns, nil); err != nil {
		return nil, nil, err
	}
	b, signature := NewBuilder(p.inputs, len(frontier)), p.signature
	signature.Covariates = model.ElementNames("hoisted", len(frontier))
	hoisted, err := b.Compile(signature, b.replay(p.code, func(n Node) (Node, bool) {
		if j, ok := frontierIndex[n]; ok {
			return Node(p.inputs + j), true
		}
		if int(n) < p.inputs {
			return n, true
		}
		return 0, !p.DependsOnInput(n) && p.nodes[n].op != opConst // only the frontier reads these
	}))
	if err != nil {
		return nil, nil, err
	}
	return hoisted, columns, nil
}
