package mcmc

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/report"
	"github.com/wellposed/wellposed/stdlib/tape"
)

// constraints holds the bounds that depend on earlier inputs. An ordered input lies above its predecessor, and an input
// of a simplex below what the earlier ones leave of 1, so that the whole transform is triangular.
type constraints struct {
	loModel, hiModel model.Model
	inputs           []inputConstraint
}

type inputConstraint struct {
	hasModelLo, hasModelHi bool
	predecessor            int   // in an ordered group, or -1
	simplex                []int // the group that holds the input, or nil
}

func (t Target) isConstrained() bool {
	return t.LoModel != nil || t.HiModel != nil || len(t.Ordered)+len(t.Simplex) > 0
}

// newConstraints validates the target's constraints at the start. It returns nil if there are none.
func (t Target) newConstraints(ctx context.Context, start Start) (*constraints, error) {
	if !t.isConstrained() {
		return nil, nil
	}
	names, x := t.LogDensity.Signature().Inputs, start.TypicalPoint()
	c := &constraints{t.LoModel, t.HiModel, make([]inputConstraint, len(names))}
	hasLo, err := findFiniteBounds(ctx, "lo", t.LoModel, names, x)
	if err != nil {
		return nil, err
	}
	hasHi, err := findFiniteBounds(ctx, "hi", t.HiModel, names, x)
	if err != nil {
		return nil, err
	}
	for j := range c.inputs {
		c.inputs[j] = inputConstraint{hasModelLo: hasLo[j], hasModelHi: hasHi[j], predecessor: -1}
	}
	isGrouped := make([]bool, len(names))
	for k, group := range slices.Concat(t.Ordered, t.Simplex) {
		parameter, sum := "ordered", 0.0
		if k >= len(t.Ordered) {
			parameter = "simplex"
		}
		if len(group) < 2 || !slices.IsSorted(group) || group[0] < 0 || group[len(group)-1] >= len(names) {
			return nil, fmt.Errorf("%s needs at least 2 inputs in a group, in the order in which the model declares them", parameter)
		}
		for i, j := range group {
			if isGrouped[j] {
				return nil, fmt.Errorf("%s is named twice in ordered and simplex", names[j])
			}
			if isGrouped[j], sum = true, sum+x[j]; parameter == "simplex" {
				c.inputs[j].simplex = group
			} else if i > 0 {
				c.inputs[j].predecessor = group[i-1]
			}
		}
		if parameter == "simplex" && start.Law == nil && math.Abs(sum-1) > 0.02 {
			return nil, fmt.Errorf("start has a sum of %s over the simplex %s to %s; expected 1", report.FormatNumber(sum), names[group[0]], names[group[len(group)-1]])
		}
	}
	return c, nil
}

// findFiniteBounds returns the inputs that a model, which may be nil, bounds at x.
func findFiniteBounds(ctx context.Context, parameter string, m model.Model, names []string, x []float64) ([]bool, error) {
	isFinite := make([]bool, len(names))
	if m == nil {
		return isFinite, nil
	}
	if s := m.Signature(); len(s.Inputs) != len(names) || len(s.Outputs) != len(names) || len(s.Covariates) > 0 {
		return nil, fmt.Errorf("%s is %v; it must map the %s to one bound for each", parameter, s, report.FormatCount(len(names), "input"))
	}
	e := newPointEvaluator(m, len(names))
	evaluate := func(j int, shift float64) (float64, error) {
		for i := range x {
			if e.point[i] = x[i]; i >= j {
				e.point[i] += shift * (1 + math.Abs(x[i])) / float64(i+2)
			}
		}
		err := e.Eval(ctx, e.in, nil, e.out)
		return e.result[j], err
	}
	for j, name := range names {
		bound, err := evaluate(j, 0)
		if err != nil {
			return nil, err
		}
		for _, shift := range []float64{-1, 1} {
			if moved, err := evaluate(j, shift); err != nil {
				return nil, err
			} else if moved != bound {
				return nil, fmt.Errorf("%s gives %s the bound %s at start; it must be a number that depends only on the inputs before %[2]s", parameter, name, report.FormatNumber(bound))
			}
		}
		isFinite[j] = num.IsFinite(bound)
	}
	return isFinite, nil
}

// isRemainder reports whether input j is the last of a simplex.
func (s *space) isRemainder(j int) bool {
	return s.constraints != nil && s.constraints.inputs[j].simplex != nil && j == slices.Max(s.constraints.inputs[j].simplex)
}

// compileBoundsMap compiles the bounds as a function of x, and marks those that depend on it as transformed.
func (s *space) compileBoundsMap() (err error) {
	b, bounds := tape.NewBuilder(s.dim, 0), make([]tape.Node, 2*s.dim)
	for j, c := range s.constraints.inputs {
		bounds[j], bounds[s.dim+j] = s.traceBounds(b, j, b.Inputs())
		s.isLoTransformed[j] = (s.isLoTransformed[j] || c.hasModelLo || c.simplex != nil || c.predecessor >= 0) && !s.isRemainder(j)
		s.isHiTransformed[j] = (s.isHiTransformed[j] || c.hasModelHi || c.simplex != nil) && !s.isRemainder(j)
	}
	signature := s.target.Signature()
	signature.Outputs = model.NumberedNames("bound", 2*s.dim)
	s.boundsMap, err = b.Compile(signature, bounds)
	return err
}

// traceBounds returns the bounds of input j, given the inputs x[:j].
func (s *space) traceBounds(b *tape.Builder, j int, x []tape.Node) (lo, hi tape.Node) {
	lo, hi = b.Const(s.lo[j]), b.Const(s.hi[j])
	if s.constraints == nil {
		return lo, hi
	}
	callBound := func(m model.Model) tape.Node {
		return b.Call(m, slices.Concat(x[:j], slices.Repeat([]tape.Node{b.Const(1)}, s.dim-j)), nil)[j]
	}
	c := s.constraints.inputs[j]
	if c.predecessor >= 0 {
		lo = b.Apply(tape.Max, lo, x[c.predecessor])
	}
	if c.simplex != nil {
		remainder := b.Const(1)
		for _, i := range c.simplex[:slices.Index(c.simplex, j)] {
			remainder = b.Apply(tape.Sub, remainder, x[i])
		}
		if s.isRemainder(j) {
			return b.Const(0), remainder
		}
		lo, hi = b.Apply(tape.Max, lo, b.Const(0)), b.Apply(tape.Min, hi, remainder)
	}
	if c.hasModelLo {
		lo = b.Apply(tape.Max, lo, callBound(s.constraints.loModel))
	}
	if c.hasModelHi {
		hi = b.Apply(tape.Min, hi, callBound(s.constraints.hiModel))
	}
	return lo, hi
}
