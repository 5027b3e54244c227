package problem

import (
	"slices"

	"github.com/wellposed/wellposed/stdlib/dist"
)

// ParameterizeIdentically returns the parameterization whose elements are p's own: it adds none and transforms none.
func (p *Problem) ParameterizeIdentically() *Parameterization {
	n := len(p.Mean)
	q := &Parameterization{
		Problem: p, Source: p, Ranges: slices.Repeat([]dist.Range{dist.RealRange()}, n),
		families: make([]dist.Parametric, n), firstExtra: slices.Repeat([]int{n}, n),
	}
	for i := range n {
		q.Owners = append(q.Owners, i)
	}
	return q
}
