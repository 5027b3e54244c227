package model

import (
	"context"
	"slices"

	"github.com/wellposed/wellposed/stdlib/num"
)

// Interpolated adapts a model with an Axis to observations in long format. It takes the position on the axis as a
// last covariate, and has one output for each series. Points of a block that differ only in that position share one
// evaluation of Source.
type Interpolated struct {
	Source Model
	Axis   *Axis

	signature Signature
	// rowsPerEvaluation is the expected number of points that share an evaluation, for budget estimates.
	rowsPerEvaluation int
}

// InterpolateSeries returns the Interpolated form of m, or m itself if it has no Axis. positions are the values on the
// axis at which it will be evaluated, or nil if they are not known yet.
func InterpolateSeries(m Model, positions []float64) Model {
	signature := m.Signature()
	if !signature.HasAxis() {
		return m
	}
	axis := signature.Axis
	signature.Covariates, signature.Outputs, signature.Axis = append(slices.Clip(signature.Covariates), axis.Name), axis.Series, nil
	if len(positions) == 0 {
		positions = axis.Points
	}
	return &Interpolated{m, axis, signature, len(slices.Compact(num.SortedCopy(positions)))}
}

// Signature returns the variables of Source, with the axis as the last covariate and an output for each series.
func (m *Interpolated) Signature() Signature { return m.signature }

// Traits returns those of Source, since interpolation is linear.
func (m *Interpolated) Traits() Traits { return m.Source.Traits() }

// CheckBudget checks the budget of Source for the evaluations that the given number of points would share.
func (m *Interpolated) CheckBudget(points int) error {
	return CheckBudget(m.Source, (points+m.rowsPerEvaluation-1)/m.rowsPerEvaluation)
}

// NewEvaluator returns scratch space for one goroutine.
func (m *Interpolated) NewEvaluator() Evaluator {
	traits := m.Traits()
	return &interpolatingEvaluator{
		Interpolated: m, source: m.Source.NewEvaluator(), groupByKey: map[string]int{},
		hasPrintedOutputs: traits.Expensive && traits.BlackBox != "",
	}
}

// maxSeriesValues limits the outputs and derivatives that are requested from Source in one call.
const maxSeriesValues = 1 << 22

type interpolatingEvaluator struct {
	*Interpolated
	source            Evaluator
	hasPrintedOutputs bool
	// A group is the points with equal arguments of Source. groups has each point's group, and firstPoints each group's first point.
	groups, firstPoints []int
	groupByKey          map[string]int
	key                 []byte
	causes              map[int]error // by group
	// x, d, y and jacobian are the blocks of Source, with a point for each group of a chunk.
	x, d, y, jacobian Block
}

func (e *interpolatingEvaluator) Cause(i int) error { return e.causes[e.groups[i]] }

// RoundInput applies the rounding of Source.
func (e *interpolatingEvaluator) RoundInput(j int, x float64) float64 {
	if rounder, ok := e.source.(Rounder); ok {
		return rounder.RoundInput(j, x)
	}
	return x
}

func (e *interpolatingEvaluator) Eval(ctx context.Context, x, d, y Block) error {
	return e.Jacobian(ctx, x, d, y, nil)
}

func (e *interpolatingEvaluator) Jacobian(ctx context.Context, x, d, y, jacobian Block) error {
	positions, d := d[len(d)-1], d[:len(d)-1]
	for _, position := range positions {
		if err := e.Axis.CheckRange(position); err != nil {
			return Fatal(err)
		}
	}
	e.groupPoints(x, d, len(y[0]))
	e.causes = nil
	chunkSize := max(1, maxSeriesValues/(len(e.Axis.Points)*(len(y)+len(jacobian))))
	for lo := 0; lo < len(e.firstPoints); lo += chunkSize {
		hi := min(lo+chunkSize, len(e.firstPoints))
		if err := e.evaluateGroups(ctx, x, d, lo, hi, jacobian != nil); err != nil {
			return err
		}
		for i, group := range e.groups {
			if group >= lo && group < hi {
				e.interpolatePoint(i, group-lo, e.Axis.ComputeStencil(positions[min(i, len(positions)-1)]), y, jacobian)
			}
		}
	}
	return nil
}

// groupPoints groups n points by equality of x and d. Equal points are usually adjacent, which needs no lookup.
func (e *interpolatingEvaluator) groupPoints(x, d Block, n int) {
	e.groups, e.firstPoints = e.groups[:0], e.firstPoints[:0]
	clear(e.groupByKey)
	for i := range n {
		differs := func(column []float64) bool { return len(column) > 1 && column[i] != column[i-1] }
		if i > 0 && !slices.ContainsFunc(x, differs) && !slices.ContainsFunc(d, differs) {
			e.groups = append(e.groups, e.groups[i-1])
			continue
		}
		e.key = d.AppendKey(x.AppendKey(e.key[:0], i), i)
		group, isKnown := e.groupByKey[string(e.key)]
		if !isKnown {
			group, e.firstPoints = len(e.firstPoints), append(e.firstPoints, i)
			e.groupByKey[string(e.key)] = group
		}
		e.groups = append(e.groups, group)
	}
}

// reuseBlock returns block, or a new one if it is too small, with the given number of columns of n values.
func reuseBlock(block Block, columns, n int) Block {
	if len(block) == 0 || cap(block[0]) < n {
		return NewBlock(columns, n)
	}
	block.Resize(n)
	return block
}

// gatherInto is from.Gather(indices), reusing the storage of block.
func gatherInto(block, from Block, indices []int) Block {
	block = reuseBlock(block, len(from), len(indices))
	for j, column := range from {
		for i, index := range indices {
			block[j][i] = column[min(index, len(column)-1)]
		}
	}
	return block
}

// evaluateGroups evaluates Source once for each of the groups lo to hi-1.
func (e *interpolatingEvaluator) evaluateGroups(ctx context.Context, x, d Block, lo, hi int, withJacobian bool) (err error) {
	outputCount := len(e.Axis.Series) * len(e.Axis.Points)
	e.x, e.d = gatherInto(e.x, x, e.firstPoints[lo:hi]), gatherInto(e.d, d, e.firstPoints[lo:hi])
	if e.y = reuseBlock(e.y, outputCount, hi-lo); withJacobian {
		e.jacobian = reuseBlock(e.jacobian, outputCount*len(x), hi-lo)
		err = e.source.Jacobian(ctx, e.x, e.d, e.y, e.jacobian)
	} else {
		err = e.source.Eval(ctx, e.x, e.d, e.y)
	}
	if err != nil {
		return err
	}
	if precision, isProbe := ctx.Value(nestedPrecisionKey{}).(*float64); isProbe && e.hasPrintedOutputs {
		*precision = max(*precision, estimatePrintedPrecision(e.y))
	}
	for g := range hi - lo {
		if !e.y.FiniteAt(g) || withJacobian && !e.jacobian.FiniteAt(g) {
			if e.causes == nil {
				e.causes = map[int]error{}
			}
			e.causes[lo+g] = e.source.Cause(g)
		}
	}
	return nil
}

// interpolatePoint fills point i of y, and of jacobian unless it is nil, from a group of the current chunk.
func (e *interpolatingEvaluator) interpolatePoint(i, group int, stencil Stencil, y, jacobian Block) {
	apply := func(columns Block, first, stride int) (sum float64) {
		for a, weight := range stencil.Weights[:stencil.Count] {
			sum += weight * columns[first+a*stride][group]
		}
		return sum
	}
	p := len(jacobian) / len(y)
	for s := range y {
		first := s*len(e.Axis.Points) + stencil.First
		y[s][i] = apply(e.y, first, 1)
		for j := range p {
			jacobian[s*p+j][i] = apply(e.jacobian, first*p+j, p)
		}
	}
}
