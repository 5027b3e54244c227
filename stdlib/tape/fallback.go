package tape

import (
	"context"
	"math"
	"slices"

	"github.com/wellposed/wellposed/stdlib/model"
)

// The finite-difference fallback. A branch that is taken only at a point, as in x == 0 ? 1 : expm1(x)/x, gives the
// right value there but not the right derivative. Where such a guard holds, or the chain rule gives 0 times infinity,
// the Jacobian comes from finite differences.

// maxGuardWidth is the largest c for which the condition abs(x) < c counts as a point.
const maxGuardWidth = 1e-5

// compileGuards returns code with an output for each guard of c, 1 where it holds, or nil if c has no guards.
func (b *Builder) compileGuards(c *code) *code {
	// A comparison of piecewise constant nodes holds on whole intervals, so it is not a guard.
	piecewiseConstant := make([]bool, len(c.nodes))
	var conditions []Node
	for _, n := range c.order {
		op, operands := c.nodes[n].op, c.operandsOf(n)
		piecewiseConstant[n] = op != opArgument && !slices.ContainsFunc(operands, func(u Node) bool { return !piecewiseConstant[u] }) || !c.DependsOnInput(n)
		if piecewiseConstant[n] {
			continue
		}
		switch {
		case op == Equal, (op == Less || op == LessEqual) && c.isNarrowBand(operands[0], operands[1]):
			conditions = append(conditions, n)
		case (op == Less || op == LessEqual) && c.isNarrowBand(operands[1], operands[0]):
			conditions = append(conditions, b.Apply(Sub, b.Const(1), n))
		}
		piecewiseConstant[n] = slices.Contains([]Op{Floor, Ceil, Sign, Less, LessEqual, Equal}, op)
	}
	if conditions == nil {
		return nil
	}
	return b.extractCode(conditions)
}

// isNarrowBand reports whether magnitude < bound has the form abs(x) < c, with c at most maxGuardWidth.
func (g *graph) isNarrowBand(magnitude, bound Node) bool {
	c, constant := g.Value(bound)
	return constant && c <= maxGuardWidth && g.nodes[magnitude].op == Abs
}

// patchGuardedPoints replaces the Jacobian by finite differences at the points where a guard holds.
func (e *evaluator) patchGuardedPoints(ctx context.Context, x, d model.Block, n int, jacobian model.Block) error {
	p := e.program
	if e.guardRunner.code == nil || cap(e.guardValues[0]) < n {
		e.guardRunner.code, e.guardValues = p.guards, model.NewBlock(len(p.guards.outputs), n)
	}
	e.guardValues.Resize(n)
	err := e.guardRunner.run(ctx, x, d, e.guardValues, nil)
	for i := 0; i < n && err == nil; i++ {
		if slices.ContainsFunc(e.guardValues, func(column []float64) bool { return column[i] == 1 }) {
			err = e.getFallback().Jacobian(ctx, x.Slice(i, i+1), d.Slice(i, i+1), model.NewBlock(len(p.outputs), 1), jacobian.Slice(i, i+1))
		}
	}
	return err
}

func (e *evaluator) getFallback() model.Evaluator {
	if p := e.program; e.fallback == nil {
		e.fallback = model.BlackBox(p.signature, p.traits, func() model.Runner { return p.NewEvaluator() }).NewEvaluator()
	}
	return e.fallback
}

// canBeIndeterminate reports whether an infinite intermediate value or derivative can lead to a finite output.
func (c *code) canBeIndeterminate() bool {
	safeOps := []Op{opConst, opArgument, opCall, opResult, Add, Sub, Mul, Neg, Sin, Cos}
	return slices.ContainsFunc(c.order, func(n Node) bool { return !slices.Contains(safeOps, c.nodes[n].op) })
}

// patchIndeterminate replaces by finite differences each derivative that the chain rule left as 0 times infinity at a
// point whose outputs are finite, as for (dose/x)^0.6 at a dose of 0.
func (e *evaluator) patchIndeterminate(ctx context.Context, x, d, y, jacobian model.Block) error {
	if e.program.traits.Expensive {
		return nil
	}
	var points []int
	for i := range y[0] {
		if y.FiniteAt(i) && slices.ContainsFunc(jacobian, func(column []float64) bool { return math.IsNaN(column[i]) }) {
			points = append(points, i)
		}
	}
	if points == nil {
		return nil
	}
	derivatives := model.NewBlock(len(jacobian), len(points))
	err := e.getFallback().Jacobian(ctx, x.Gather(points), d.Gather(points), model.NewBlock(len(y), len(points)), derivatives)
	for k, column := range jacobian {
		for index, i := range points {
			if math.IsNaN(column[i]) {
				column[i] = derivatives[k][index]
			}
		}
	}
	return err
}
