package posed

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/information"
	"github.com/wellposed/wellposed/stdlib/internal/linalg"
	"github.com/wellposed/wellposed/stdlib/problem"
	"github.com/wellposed/wellposed/stdlib/stream"
	"github.com/wellposed/wellposed/stdlib/table"
)

const (
	// defaultGroupColumn names the group column of a design for a problem that has none.
	defaultGroupColumn = "group"
	// maxGroupSize is the largest number of rows that DesignWithinGroup chooses.
	maxGroupSize = 200
	// maxGroupTrials is the number of groups evaluated in one pass above which there are fewer starts.
	maxGroupTrials = 4096
)

// DesignWithinGroup is Design for n rows that share one X, such as the sampling times of a subject. The result is one
// group, to be repeated for every subject. Rows are not repeated if the noise is correlated.
func DesignWithinGroup(ctx context.Context, p *problem.Problem, candidates *table.Table, n int, settings stream.Settings) (_ *Plan, err error) {
	if n > maxGroupSize {
		return nil, fmt.Errorf("n is %d; expected at most %d rows within a group", n, maxGroupSize)
	}
	group := table.Column{Name: cmp.Or(p.Group, defaultGroupColumn), Numbers: slices.Repeat([]float64{1}, candidates.Len())}
	spec := p.Spec
	if spec.Data, spec.Group = candidates, group.Name; p.ReadsGroupColumn() || spec.ReadsGroupColumn() {
		group.Name = findUnusedColumnName(candidates, defaultGroupColumn)
	}
	if candidates.Len() > 0 {
		if candidates, err = candidates.With(group); err != nil {
			return nil, err
		}
	}
	return chooseDesign(ctx, p, candidates, group.Name, n, settings, (*designCriterion).chooseRowsWithinGroup)
}

// groupExchange searches for the best rows of one group. Their information does not add, since they share X, so each
// trial computes it anew.
type groupExchange struct {
	*designCriterion
	// rows has, for each candidate row, the indices of its observations in the one unit of all candidates.
	rows [][]int
}

// chooseRowsWithinGroup is the designSearch for the rows of one group.
func (c *designCriterion) chooseRowsWithinGroup(n int) (*table.Table, float64, error) {
	search, all := groupExchange{designCriterion: c}, c.linearization.Tangents[0]
	indices := repeatIndices(len(all.Observations), 1)
	for start, row := range all.ByRow() {
		search.rows = append(search.rows, indices[start:start+len(row)])
	}
	designs := make([][]int, min(max(maxGroupTrials/(n*len(search.rows)), 2), maxDesignStarts))
	meter := c.NewMeter("choosing rows", len(designs))
	defer meter.Close()
	err := c.pool.ForEach(len(designs), func(_, start int) error {
		defer meter.Add(1)
		order := c.Seed.Split(start).Rand().Perm(len(search.rows))
		for i := range n {
			designs[start] = append(designs[start], order[i%len(order)])
		}
		return search.optimizeDesign(designs[start])
	})
	if err != nil {
		return nil, 0, err
	}
	best, bestLogDet := designs[0], math.Inf(-1)
	for _, design := range designs {
		if total := search.computeInformation(design); total != nil {
			if logDet, err := computeLogDet(c.pool, total); err == nil && logDet > bestLogDet+minRelativeGain {
				best, bestLogDet = design, logDet
			}
		}
	}
	var rows []int
	for _, candidate := range slices.Sorted(slices.Values(best)) {
		rows = append(rows, all.Observations[search.rows[candidate][0]].Row)
	}
	return c.problem.Data.Rows(rows), bestLogDet, c.ctx.Err()
}

// optimizeDesign replaces each row of design by the best candidate, until none improves the determinant.
func (e groupExchange) optimizeDesign(design []int) error {
	best := e.computeRidgedLogDet(design)
	for pass, moved := 0, true; moved && pass < maxExchangePasses; pass++ {
		moved = false
		for i, current := range design {
			for candidate := range e.rows {
				if err := e.ctx.Err(); err != nil {
					return err
				}
				design[i] = candidate
				if logDet := e.computeRidgedLogDet(design); logDet > best+minRelativeGain {
					best, current, moved = logDet, candidate, true
				}
			}
			design[i] = current
		}
	}
	return nil
}

func (e groupExchange) computeRidgedLogDet(design []int) float64 {
	total := e.computeInformation(design)
	if total == nil {
		return math.Inf(-1)
	}
	for j := range total.RawMatrix().Rows {
		total.Set(j, j, total.At(j, j)+ridge)
	}
	factor, err := linalg.Cholesky(e.pool.Serial(), asSymmetric(total))
	if err != nil {
		return math.Inf(-1)
	}
	return linalg.LogDet(factor)
}

// computeInformation returns the information in a group of the given candidates, or nil if their noise is singular.
func (e groupExchange) computeInformation(design []int) *mat.Dense {
	serial, indices := e.pool.Serial(), slices.Concat(table.Gather(e.rows, slices.Sorted(slices.Values(design)))...)
	tangent, err := selectObservations(e.problem, e.linearization.Tangents[0], indices)
	if err != nil {
		return nil
	}
	linearization, err := information.New(serial, e.problem, e.linearization.Mean, []problem.Linearization{tangent})
	if err != nil {
		return nil
	}
	group := e.withLinearization(linearization)
	group.pool = serial
	projected, err := group.projectInformation(e.parameterMap, 0, 1)
	if err != nil {
		return nil
	}
	return e.transform(projected)
}
