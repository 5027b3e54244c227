package tape_test

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/tape"
)

// recordWhile records a loop that applies step to the state while condition holds, and returns the final state.
func recordWhile(b *tape.Builder, initial []tape.Node, condition func([]tape.Node) tape.Node, step func([]tape.Node) []tape.Node) []tape.Node {
	state := make([]tape.Node, len(initial))
	for i := range state {
		state[i] = b.NewLoopVariable()
	}
	return b.RecordLoop(tape.Loop{Name: "the loop", Variables: state, Initial: initial, Next: step(state), Enter: b.Const(1), Repeat: condition(state), Results: state})
}

func compileScalar(t *testing.T, record func(b *tape.Builder, x tape.Node) tape.Node) *tape.Program {
	t.Helper()
	b := tape.NewBuilder(1, 0)
	p, err := b.Compile(model.Signature{Name: "g", Inputs: []string{"x"}, Outputs: []string{"y"}}, []tape.Node{record(b, b.Inputs()[0])})
	if err != nil {
		t.Fatal(err)
	}
	return p
}

// assertLoopMatches compares p and its derivative with expected, on one block of 300 points in [lo, hi] and at x = 1.
func assertLoopMatches(t *testing.T, p *tape.Program, lo, hi, tolerance float64, expected func(x float64) (y, derivative float64)) {
	t.Helper()
	x, y, jacobian := model.NewBlock(1, 301), model.NewBlock(1, 301), model.NewBlock(1, 301)
	for i := range x[0] {
		x[0][i] = lo + (hi-lo)*math.Mod(float64(i)*math.Phi, 1)
	}
	x[0][300] = 1
	if err := p.NewEvaluator().Jacobian(t.Context(), x, nil, y, jacobian); err != nil {
		t.Fatal(err)
	}
	for i, at := range x[0] {
		value, derivative := expected(at)
		if !(math.Abs(y[0][i]-value) <= tolerance*math.Abs(value) && math.Abs(jacobian[0][i]-derivative) <= tolerance*math.Abs(derivative)) {
			t.Fatalf("at x = %v the value is %v and the derivative %v; expected %v and %v", at, y[0][i], jacobian[0][i], value, derivative)
		}
	}
}

func squareRootWithDerivative(x float64) (float64, float64) { return math.Sqrt(x), 0.5 / math.Sqrt(x) }

// At x = 1 the start is the root, so that the chain rule alone gives the derivative of the start.
func TestNewtonLoopHasTheRootsDerivative(t *testing.T) {
	t.Parallel()
	assertLoopMatches(t, compileScalar(t, func(b *tape.Builder, x tape.Node) tape.Node {
		return recordWhile(b, []tape.Node{x}, func(s []tape.Node) tape.Node {
			return b.Apply(tape.Less, b.Const(1e-12), b.Apply(tape.Abs, b.Apply(tape.Sub, b.Apply(tape.Mul, s[0], s[0]), x)))
		}, func(s []tape.Node) []tape.Node {
			return []tape.Node{b.Apply(tape.Mul, b.Const(0.5), b.Apply(tape.Add, s[0], b.Apply(tape.Div, x, s[0])))}
		})[0]
	}), 0.01, 100, 1e-7, squareRootWithDerivative)
}

func TestBisectionHasTheRootsDerivative(t *testing.T) {
	t.Parallel()
	for _, bracketDependsOnInput := range []bool{false, true} {
		for _, tol := range []float64{1e-3, 1e-6, 1e-12} {
			tolerance := 5 * math.Pow(tol, 2.0/3) // the order of the error of a difference of values with an error of tol
			if bracketDependsOnInput {            // a derivative passes if it is within tol/(0.008 x) of the first difference
				tolerance = max(tolerance, 250*tol)
			}
			t.Run(fmt.Sprint(bracketDependsOnInput, tol), func(t *testing.T) {
				assertLoopMatches(t, compileScalar(t, func(b *tape.Builder, x tape.Node) tape.Node {
					upper := b.Const(11)
					if bracketDependsOnInput {
						upper = b.Apply(tape.Add, x, b.Const(1))
					}
					return recordWhile(b, []tape.Node{b.Const(0), upper}, func(s []tape.Node) tape.Node {
						return b.Apply(tape.Less, b.Const(tol), b.Apply(tape.Sub, s[1], s[0]))
					}, func(s []tape.Node) []tape.Node {
						middle := b.Apply(tape.Mul, b.Const(0.5), b.Apply(tape.Add, s[0], s[1]))
						isBelow := b.Apply(tape.Less, b.Apply(tape.Mul, middle, middle), x)
						return []tape.Node{b.Apply(tape.Select, isBelow, middle, s[0]), b.Apply(tape.Select, isBelow, s[1], middle)}
					})[0]
				}), 1, 10, tolerance, squareRootWithDerivative)
			})
		}
	}
}

func TestStepCheckKeepsTheDerivativeOfRealJumpsAndOscillations(t *testing.T) {
	t.Parallel()
	reduce := func(b *tape.Builder, x tape.Node) tape.Node {
		return recordWhile(b, []tape.Node{x},
			func(s []tape.Node) tape.Node { return b.Apply(tape.LessEqual, b.Const(4), s[0]) },
			func(s []tape.Node) []tape.Node { return []tape.Node{b.Apply(tape.Sub, s[0], b.Const(4))} })[0]
	}
	assertLoopMatches(t, compileScalar(t, reduce), 1, 5000, 1e-12, func(x float64) (float64, float64) { return math.Mod(x, 4), 1 })
	assertLoopMatches(t, compileScalar(t, func(b *tape.Builder, x tape.Node) tape.Node {
		return b.Apply(tape.Add, b.Const(1000), b.Apply(tape.Sin, b.Apply(tape.Mul, reduce(b, x), b.Const(math.Pi/2))))
	}), 1, 5000, 1e-9, func(x float64) (float64, float64) {
		angle := math.Mod(x, 4) * (math.Pi / 2)
		return 1000 + math.Sin(angle), math.Pi / 2 * math.Cos(angle)
	})
}

func TestNestedLoopsWithManyVariables(t *testing.T) {
	t.Parallel()
	const variableCount = 12
	p := compileScalar(t, func(b *tape.Builder, x tape.Node) tape.Node {
		repeatTimes := func(count float64, initial []tape.Node, step func([]tape.Node) []tape.Node) []tape.Node {
			return recordWhile(b, append([]tape.Node{b.Const(0)}, initial...),
				func(s []tape.Node) tape.Node { return b.Apply(tape.Less, s[0], b.Const(count)) },
				func(s []tape.Node) []tape.Node {
					return append([]tape.Node{b.Apply(tape.Add, s[0], b.Const(1))}, step(s[1:])...)
				})[1:]
		}
		var initial []tape.Node
		for i := range variableCount {
			initial = append(initial, b.Apply(tape.Add, x, b.Const(float64(i))))
		}
		return repeatTimes(2, initial, func(outer []tape.Node) []tape.Node {
			return repeatTimes(3, outer, func(s []tape.Node) []tape.Node { // rotates the state, and multiplies it by x
				next := make([]tape.Node, len(s))
				for i := range next {
					next[i] = b.Apply(tape.Mul, x, s[(i+1)%len(s)])
				}
				return next
			})
		})[0]
	})
	if p.HasStepCheck() || !p.CallsLoop() {
		t.Errorf("HasStepCheck = %v and CallsLoop = %v; expected false and true", p.HasStepCheck(), p.CallsLoop())
	}
	assertLoopMatches(t, p, 0.5, 2, 1e-14, func(x float64) (float64, float64) {
		return math.Pow(x, 6) * (x + 6), 7*math.Pow(x, 6) + 36*math.Pow(x, 5)
	})
}

func TestEndlessLoopFailsOnlyItsPoint(t *testing.T) {
	t.Parallel()
	evaluator := compileScalar(t, func(b *tape.Builder, x tape.Node) tape.Node { // doubles x until it reaches 8, and counts
		return recordWhile(b, []tape.Node{x, b.Const(0)},
			func(s []tape.Node) tape.Node { return b.Apply(tape.Less, s[0], b.Const(8)) },
			func(s []tape.Node) []tape.Node {
				return []tape.Node{b.Apply(tape.Add, s[0], s[0]), b.Apply(tape.Add, s[1], b.Const(1))}
			})[1]
	}).NewEvaluator()
	y := model.NewBlock(1, 4)
	if err := evaluator.Eval(t.Context(), model.Block{{1, -1, 0x1p-200, 9}}, nil, y); err != nil {
		t.Fatal(err)
	}
	if actual := fmt.Sprint(y[0]); actual != "[3 NaN 203 0]" {
		t.Errorf("the counts are %s; expected [3 NaN 203 0]", actual)
	}
	if cause := evaluator.Cause(1); cause == nil || !strings.Contains(cause.Error(), "the loop never ends") {
		t.Errorf("the cause is %v; expected an endless loop", cause)
	}
}
