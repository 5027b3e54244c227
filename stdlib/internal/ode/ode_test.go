package ode_test

import (
	"math"
	"strings"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/ode"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/parallel"
	"github.com/wellposed/wellposed/stdlib/tape"
)

func recordDecay(f formula, y []tape.Node, _ tape.Node, k []tape.Node) []tape.Node {
	return []tape.Node{f.neg(f.mul(k[0], y[0]))}
}

func TestDecayMatchesClosedFormInAnyUnits(t *testing.T) {
	m := newSolution(1, 1, ode.Options{}, recordDecay)
	for _, unit := range []float64{1, 1e-15, 1e15} {
		a, k, from, to := 2*unit, 0.7/unit, 1*unit, 9*unit
		y := a * math.Exp(-k*(to-from))
		assertSolution(t, m, []float64{a, k, to, from}, []float64{y}, []float64{y / a, -(to - from) * y, -k * y, k * y}, 1e-7)
	}
	// At rest the states say nothing about the step that the sensitivities need.
	assertSolution(t, m, []float64{0, 0.7, 8, 0}, []float64{0}, []float64{math.Exp(-5.6)}, 1e-7)
	assertSolution(t, newSolution(1, 1, ode.Options{TimeCount: 3}, recordDecay), []float64{1, 1, 3, 0, 1, 0}, []float64{math.Exp(-3), 1, math.Exp(-1)}, nil, 1e-7)
}

func TestLargeInitialTimeKeepsAccuracy(t *testing.T) {
	const t0 = 1.7e12 // a date in milliseconds
	assertSolution(t, newSolution(1, 1, ode.Options{}, recordDecay), []float64{1, 0.7, t0 + 8, t0}, []float64{math.Exp(-5.6)}, nil, 1e-7)
}

func TestSystemPastTapeLimitIsRejectedEveryTime(t *testing.T) {
	if testing.Short() {
		t.Skip("it records five million operations")
	}
	// f is within the limit of a tape, but the stages of a step are not.
	m := newSolution(1, 0, ode.Options{}, func(f formula, y []tape.Node, _ tape.Node, _ []tape.Node) []tape.Node {
		rate := y[0]
		for range 900_000 {
			rate = f.Apply(tape.Sin, rate)
		}
		return []tape.Node{rate}
	})
	for range 2 {
		if _, err := model.EvaluatePoint(t.Context(), m, []float64{1, 1, 0}, nil); err == nil || !strings.Contains(err.Error(), "limit") {
			t.Errorf("the error is %v; expected the limit of a tape", err)
		}
	}
}

func TestStiffPairMatchesClosedForm(t *testing.T) {
	m := newSolution(2, 2, ode.Options{}, func(f formula, y []tape.Node, _ tape.Node, k []tape.Node) []tape.Node {
		return []tape.Node{f.mul(k[1], f.sub(y[1], y[0])), f.neg(f.mul(k[0], y[1]))}
	})
	for _, fast := range []float64{10, 1e4, 1e9} {
		slow, gain := math.Exp(-2*3.0), fast/(fast-2)
		y := gain * (slow - math.Exp(-fast*3))
		assertSolution(t, m, []float64{0, 1, 2, fast, 3, 0}, []float64{y, slow}, nil, 1e-6)
		jacobian, err := model.EvaluateJacobians(parallel.Pool{}, m, mat.NewDense(1, 6, []float64{0, 1, 2, fast, 3, 0}), nil)
		if expected := y/(fast-2) - 3*gain*slow; err != nil || math.Abs(jacobian.At(0, 2)/expected-1) > 1e-6 {
			t.Errorf("with a rate of %v the derivative is %v, %v; expected %v", fast, jacobian.At(0, 2), err, expected)
		}
	}
}

// y' = -k (y - cos t) - sin t has the solution cos t, on which stiff methods are known to lose their order.
func TestProtheroRobinson(t *testing.T) {
	m := newSolution(1, 1, ode.Options{}, func(f formula, y []tape.Node, t tape.Node, k []tape.Node) []tape.Node {
		return []tape.Node{f.sub(f.mul(k[0], f.sub(f.Apply(tape.Cos, t), y[0])), f.Apply(tape.Sin, t))}
	})
	for _, k := range []float64{1, 1e3, 1e5, 1e8} {
		assertSolution(t, m, []float64{1, k, 10, 0}, []float64{math.Cos(10)}, nil, 1e-6)
	}
}

// Robertson's reaction keeps its mass. The values at t = 40 are those of SciPy's Radau at a tolerance of 1e-12.
func TestRobertson(t *testing.T) {
	m := newSolution(3, 0, ode.Options{}, func(f formula, y []tape.Node, _ tape.Node, _ []tape.Node) []tape.Node {
		first, last := f.sub(f.mul(f.Const(1e4), y[1], y[2]), f.mul(f.Const(0.04), y[0])), f.mul(f.Const(3e7), y[1], y[1])
		return []tape.Node{first, f.sub(f.neg(first), last), last}
	})
	assertSolution(t, m, []float64{1, 0, 0, 40, 0}, []float64{0.7158270687194, 9.185534764558e-06, 0.2841637457458}, nil, 1e-6)
}

func TestRateDiscontinuityIsCrossed(t *testing.T) {
	m := newSolution(1, 0, ode.Options{}, func(f formula, _ []tape.Node, t tape.Node, _ []tape.Node) []tape.Node {
		return []tape.Node{f.Apply(tape.Less, f.Const(1.3), t)}
	})
	assertSolution(t, m, []float64{0, 4, 0}, []float64{2.7}, nil, 1e-7)
}

func TestLanesFailIndependently(t *testing.T) {
	m := newSolution(1, 0, ode.Options{}, func(f formula, y []tape.Node, _ tape.Node, _ []tape.Node) []tape.Node {
		return []tape.Node{f.mul(y[0], y[0])} // y0/(1 - y0 t)
	})
	starts := make([]float64, 300)
	for i := range starts {
		starts[i] = float64(i-290)/10 + 0.55
	}
	y, e := model.NewBlock(1, len(starts)), m.NewEvaluator()
	if err := e.Eval(t.Context(), model.Block{starts, {1}, {0}}, nil, y); err != nil {
		t.Fatal(err)
	}
	for i, start := range starts {
		alone, err := model.EvaluatePoint(t.Context(), m, []float64{start, 1, 0}, nil)
		if start > 1 {
			if !math.IsNaN(y[0][i]) || e.Cause(i) == nil || err == nil || !strings.Contains(err.Error(), "blows up") {
				t.Errorf("from %v: %v, %v", start, y[0][i], err)
			}
		} else if err != nil || alone[0] != y[0][i] || math.Abs(y[0][i]*(1-start)/start-1) > 1e-6 {
			t.Errorf("from %v: %v in the block, %v, %v alone", start, y[0][i], alone, err)
		}
	}
}

// BenchmarkLotkaVolterra solves 10,000 problems to t = 10, and checks the quantity that the equations conserve.
func BenchmarkLotkaVolterra(b *testing.B) {
	m := newSolution(2, 2, ode.Options{}, func(f formula, y []tape.Node, _ tape.Node, k []tape.Node) []tape.Node {
		return []tape.Node{f.mul(y[0], f.sub(k[0], y[1])), f.mul(y[1], f.sub(y[0], k[1]))}
	})
	points := mat.NewDense(10_000, 6, nil)
	for i := range 10_000 {
		points.SetRow(i, []float64{10, 5, 1 + float64(i%100)/100, 2.5 + float64(i/100)/100, 10, 0})
	}
	conserved := func(y []float64) float64 { return y[0] - 2.5*math.Log(y[0]) + y[1] - math.Log(y[1]) }
	for b.Loop() {
		y, err := model.EvaluateRows(parallel.NewPool(b.Context(), 0), m, points, nil)
		if err != nil || math.Abs(conserved(y.RawRowView(0))-conserved([]float64{10, 5})) > 1e-5 {
			b.Fatal(y.RawRowView(0), err)
		}
	}
}

func TestSharedSolutionFailsOnlyLaterTimes(t *testing.T) {
	m := newSolution(1, 0, ode.Options{}, func(f formula, y []tape.Node, _ tape.Node, _ []tape.Node) []tape.Node {
		return []tape.Node{f.mul(y[0], y[0])} // 1/(1 - t)
	})
	times := []float64{0.5, 2, 0, -1, 0.75, 0.5}
	y := model.NewBlock(1, len(times))
	if err := m.NewEvaluator().Eval(t.Context(), model.Block{{1}, times, {0}}, nil, y); err != nil {
		t.Fatal(err)
	}
	for i, time := range times {
		if fails := time < 0 || time > 1; fails != math.IsNaN(y[0][i]) || math.Abs(y[0][i]*(1-time)-1) > 1e-6 {
			t.Errorf("at t = %v: %v", time, y[0][i])
		}
	}
}
