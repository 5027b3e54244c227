package ode_test

import (
	"context"
	"math"
	"testing"

	"github.com/wellposed/wellposed/stdlib/internal/ode"
	"github.com/wellposed/wellposed/stdlib/internal/testutil"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/tape"
)

func TestDerivativesIncludeJumpCondition(t *testing.T) {
	// y' = 1 until t = s, so y = y0 + s - t0.
	timed := newSolution(1, 1, ode.Options{}, func(f formula, _ []tape.Node, t tape.Node, s []tape.Node) []tape.Node {
		return []tape.Node{f.Apply(tape.Less, t, s[0])}
	})
	assertSolution(t, timed, []float64{1, 0.7, 2, 0}, []float64{1.7}, []float64{1, 1}, 1e-12)
	// y' = k until y = 1 and then 0.1, so y = 1 + 0.1 (t - (1-y0)/k).
	valve := newSolution(1, 1, ode.Options{}, func(f formula, y []tape.Node, _ tape.Node, k []tape.Node) []tape.Node {
		return []tape.Node{f.Apply(tape.Select, f.Apply(tape.Less, y[0], f.Const(1)), k[0], f.Const(0.1))}
	})
	assertSolution(t, valve, []float64{0.5, 2, 2, 0}, []float64{1.175}, []float64{0.05, 0.0125, 0.1}, 1e-12)
}

func TestNoPulseIsSkipped(t *testing.T) {
	for name, pulse := range map[string]struct {
		rate func(f formula, t tape.Node) tape.Node
		area float64
	}{
		"once": {func(f formula, t tape.Node) tape.Node {
			return f.mul(f.Apply(tape.Less, f.Const(40), t), f.Apply(tape.Less, t, f.Const(41)))
		}, 1},
		"daily": {func(f formula, t tape.Node) tape.Node {
			return f.Apply(tape.Less, f.Apply(tape.Mod, t, f.Const(24)), f.Const(0.5))
		}, 21},
		"triangle": {func(f formula, t tape.Node) tape.Node {
			return f.Apply(tape.Max, f.Const(0), f.sub(f.Const(0.5), f.Apply(tape.Abs, f.sub(t, f.Const(333)))))
		}, 0.25},
	} {
		t.Run(name, func(t *testing.T) {
			m := newSolution(1, 0, ode.Options{}, func(f formula, _ []tape.Node, t tape.Node, _ []tape.Node) []tape.Node {
				return []tape.Node{pulse.rate(f, t)}
			})
			assertSolution(t, m, []float64{1, 1000, 0}, []float64{1 + pulse.area}, []float64{1}, 1e-6)
		})
	}
}

func TestStiffSystemWithZeroDiagonal(t *testing.T) {
	// y'' + (k+1) y' + k y = 0 has the slow solution exp(-t).
	m := newSolution(2, 1, ode.Options{}, func(f formula, y []tape.Node, _ tape.Node, k []tape.Node) []tape.Node {
		return []tape.Node{y[1], f.sub(f.neg(y[1]), f.mul(k[0], f.Apply(tape.Add, y[0], y[1])))}
	})
	assertSolution(t, m, []float64{1, -1, 1e7, 3, 0}, []float64{math.Exp(-3), -math.Exp(-3)}, nil, 1e-6)
}

func TestBlackBoxFindsShortPulses(t *testing.T) {
	for name, c := range map[string]struct{ width, maxStep float64 }{"a thousandth of the span": {0.1, 0}, "with MaxStep": {0.01, 0.01}} {
		f := model.Func(newSignature(1, 1), "a test", func(_ context.Context, y, d, rates []float64) error {
			if rates[0] = -0.01 * y[0]; d[0] >= d[1] && d[0] < d[1]+c.width {
				rates[0] += 1 / c.width
			}
			return nil
		})
		m := testutil.Must(ode.New(f, ode.Options{TimeCount: 1, MaxStep: c.maxStep}))
		for start := 0.0; start < 99; start += 7.123 {
			actual := testutil.Must(model.EvaluatePoint(t.Context(), m, nil, []float64{0, start, 100, 0}))
			testutil.AssertClose(t, name, actual[0], math.Exp(-0.01*(100-start))*math.Expm1(0.01*c.width)/(0.01*c.width), 1e-6)
		}
	}
}

// The rounding probe of the first step after the switch sees the singularity, and must not excuse that step's error.
func TestSingularOnsetKeepsAccuracy(t *testing.T) {
	m := newSolution(1, 0, ode.Options{}, func(f formula, _ []tape.Node, t tape.Node, _ []tape.Node) []tape.Node {
		return []tape.Node{f.Apply(tape.Pow, f.Apply(tape.Max, f.sub(t, f.Const(1)), f.Const(0)), f.Const(0.1))}
	})
	assertSolution(t, m, []float64{1, 2, 0}, []float64{1 + 1/1.1}, nil, 1e-7)
}
