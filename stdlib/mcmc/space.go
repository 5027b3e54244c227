package mcmc

import (
	"fmt"
	"math"
	"slices"

	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/report"
	"github.com/wellposed/wellposed/stdlib/tape"
)

// space is a log density in the coordinates z that a sampler moves in. The user's x equals z, unless a bound is
// transformed: mapped to infinity by a log or a logit. Beyond any other bound the density is 0.
type space struct {
	target                           model.Model // of x
	density                          model.Model // of z
	userMap                          model.Model // z to x, then ln |dx/dz|; nil if they are the same
	lo, hi                           []float64
	isLoTransformed, isHiTransformed []bool
	constraints                      *constraints // nil if every bound is a constant
	boundsMap                        model.Model  // x to the lower, then the upper bounds; nil without constraints
	dim                              int
	hasExactGradient                 bool
}

// newSpace validates a log density and its bounds, each of which has no value, one, or one for each input.
// Given a typical point, it transforms the bounds, except those so far from it that digits would be lost.
func newSpace(target model.Model, lo, hi []float64, constraints *constraints, typical []float64) (_ *space, err error) {
	signature := target.Signature()
	p := len(signature.Inputs)
	s := &space{target: target, density: target, constraints: constraints, dim: p, hasExactGradient: target.Traits().BlackBox == ""}
	switch {
	case len(signature.Outputs) != 1:
		return nil, fmt.Errorf("%s has %d outputs; a log density returns one number", signature.Name, len(signature.Outputs))
	case len(signature.Covariates) > 0:
		return nil, fmt.Errorf("%s has covariates (%s); a log density has only inputs", signature.Name, report.JoinWords(signature.Covariates, "and"))
	case p == 0 || p > maxInputs:
		return nil, fmt.Errorf("%s has %d inputs; the samplers take from 1 to a limit of %d", signature.Name, p, maxInputs)
	}
	if s.lo, s.hi, err = BroadcastBounds(signature.Inputs, lo, hi); err != nil {
		return nil, err
	}
	s.isLoTransformed, s.isHiTransformed = make([]bool, p), make([]bool, p)
	for j, x := range typical {
		reach := 1e6 * max(1, math.Abs(x))
		s.isLoTransformed[j], s.isHiTransformed[j] = math.Abs(s.lo[j]) < reach, math.Abs(s.hi[j]) < reach
	}
	if constraints != nil {
		if err := s.compileBoundsMap(); err != nil {
			return nil, err
		}
	}
	if constraints != nil || slices.ContainsFunc(slices.Concat(s.lo, s.hi), num.IsFinite) {
		err = s.compileBounds()
	}
	return s, err
}

const maxInputs = 2000

// BroadcastBounds gives each named input a lower and an upper bound, from lists that are nil, or have one value or one for each.
func BroadcastBounds(names []string, lo, hi []float64) (lower, upper []float64, err error) {
	if lower, err = model.BroadcastPerInput("lo", lo, math.Inf(-1), names); err != nil {
		return nil, nil, err
	}
	if upper, err = model.BroadcastPerInput("hi", hi, math.Inf(1), names); err != nil {
		return nil, nil, err
	}
	for j, name := range names {
		if !(lower[j] < upper[j]) {
			return nil, nil, fmt.Errorf("%s has the bounds %s and %s; lo must be below hi", name, report.FormatNumber(lower[j]), report.FormatNumber(upper[j]))
		}
	}
	return lower, upper, nil
}

// compileBounds compiles the bounds and the target into one tape; the target is never evaluated beyond them.
func (s *space) compileBounds() (err error) {
	b := tape.NewBuilder(s.dim, 0)
	x, clamped, logDeterminant, inside := b.Inputs(), b.Inputs(), b.Const(0), b.Const(1)
	for j, z := range b.Inputs() {
		var logJacobian tape.Node
		lo, hi := s.traceBounds(b, j, x)
		if x[j], logJacobian = s.traceTransform(b, j, z, lo, hi); s.isRemainder(j) {
			// The last input of a simplex is determined, and z is an auxiliary standard normal variable.
			x[j], logJacobian = hi, b.Apply(tape.Sub, b.Apply(tape.Mul, b.Apply(tape.Mul, z, z), b.Const(-0.5)), b.Const(num.LogSqrtTwoPi))
		}
		if s.constraints != nil {
			inside = b.Apply(tape.Mul, inside, b.Apply(tape.Less, lo, hi))
		}
		clamped[j], logDeterminant = x[j], b.Apply(tape.Add, logDeterminant, logJacobian)
		if lo := b.Const(s.lo[j]); num.IsFinite(s.lo[j]) && !s.isLoTransformed[j] {
			inside, clamped[j] = b.Apply(tape.Mul, inside, b.Apply(tape.LessEqual, lo, x[j])), b.Apply(tape.Max, clamped[j], lo)
		}
		if hi := b.Const(s.hi[j]); num.IsFinite(s.hi[j]) && !s.isHiTransformed[j] {
			inside, clamped[j] = b.Apply(tape.Mul, inside, b.Apply(tape.LessEqual, x[j], hi)), b.Apply(tape.Min, clamped[j], hi)
		}
	}
	signature := s.target.Signature()
	logp := b.Apply(tape.Add, b.Call(s.target, clamped, nil)[0], logDeterminant)
	if s.density, err = b.Compile(signature, []tape.Node{b.Apply(tape.Select, inside, logp, b.Const(math.Inf(-1)))}); err != nil {
		return err
	}
	if s.userMap = nil; slices.Contains(s.isLoTransformed, true) || slices.Contains(s.isHiTransformed, true) {
		signature.Outputs = model.NumberedNames("x", s.dim+1)
		s.userMap, err = b.Compile(signature, append(x, logDeterminant))
	}
	return err
}

func (s *space) traceTransform(b *tape.Builder, j int, z, lo, hi tape.Node) (x, logJacobian tape.Node) {
	switch {
	case s.isLoTransformed[j] && s.isHiTransformed[j]:
		// x is measured from the nearer bound, so that it keeps its digits there.
		low := b.Apply(tape.Less, z, b.Const(0))
		logOdds := b.Apply(tape.Select, low, z, b.Apply(tape.Neg, z))
		odds, width := b.Apply(tape.Exp, logOdds), b.Apply(tape.Sub, hi, lo)
		gap := b.Apply(tape.Div, b.Apply(tape.Mul, width, odds), b.Apply(tape.Add, odds, b.Const(1)))
		logJacobian = b.Apply(tape.Sub, logOdds, b.Apply(tape.Mul, b.Apply(tape.Log1p, odds), b.Const(2)))
		return b.Apply(tape.Select, low, b.Apply(tape.Add, lo, gap), b.Apply(tape.Sub, hi, gap)), b.Apply(tape.Add, logJacobian, b.Apply(tape.Log, width))
	case s.isLoTransformed[j]:
		return b.Apply(tape.Add, lo, b.Apply(tape.Exp, z)), z
	case s.isHiTransformed[j]:
		return b.Apply(tape.Sub, hi, b.Apply(tape.Exp, z)), z
	}
	return z, b.Const(0)
}

// toUnconstrained sets z to the image of x, moved just inside a transformed bound that it lies on. It returns the
// index of the first input that is out of bounds, or -1.
func (e *evaluator) toUnconstrained(z, x []float64) (outside int) {
	lo, hi := e.evaluateBounds(x)
	for j, value := range x {
		if e.isRemainder(j) {
			z[j] = 0
			continue
		}
		if !(value >= lo[j] && value <= hi[j]) {
			return j
		}
		z[j] = value
		above, below := math.Log(value-lo[j]), math.Log(hi[j]-value)
		switch {
		case e.isLoTransformed[j] && e.isHiTransformed[j]:
			z[j] = above - below
		case e.isLoTransformed[j]:
			z[j] = above
		case e.isHiTransformed[j]:
			z[j] = below
		}
		if math.IsInf(z[j], 0) {
			z[j] = math.Copysign(7, z[j])
		}
	}
	return -1
}
