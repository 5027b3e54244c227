package invert

import (
	"context"
	"fmt"
	"math"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/internal/ode"
	"github.com/wellposed/wellposed/stdlib/internal/testutil"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/problem"
	"github.com/wellposed/wellposed/stdlib/tape"
)

// newAbsorptionModel returns the concentration at time d + 1/2 after an oral dose of 100, for the logs of the absorption
// rate, the elimination rate and the volume: as the solution of an ODE, or in closed form.
func newAbsorptionModel(usesSolver bool) model.Model {
	rates := compileModel([]string{"gut", "blood"}, []string{"t", "ka", "k"}, []string{"dgut", "dblood"}, func(b *tape.Builder, y, d []tape.Node) []tape.Node {
		absorbed := b.Apply(tape.Mul, d[1], y[0])
		return []tape.Node{b.Apply(tape.Neg, absorbed), b.Apply(tape.Sub, absorbed, b.Apply(tape.Mul, d[2], y[1]))}
	})
	solution := testutil.Must(ode.New(rates, ode.Options{TimeCount: 1, Inputs: []int{2, 3}, Tolerance: 1e-6}))
	return compileModel([]string{"ka", "k", "v"}, []string{"d"}, []string{"y"}, func(b *tape.Builder, x, d []tape.Node) []tape.Node {
		ka, k, time := b.Apply(tape.Exp, x[0]), b.Apply(tape.Exp, x[1]), b.Apply(tape.Add, d[0], b.Const(0.5))
		decay := func(rate tape.Node) tape.Node {
			return b.Apply(tape.Exp, b.Apply(tape.Neg, b.Apply(tape.Mul, rate, time)))
		}
		amount := b.Apply(tape.Div, b.Apply(tape.Mul, b.Apply(tape.Mul, b.Const(100), ka), b.Apply(tape.Sub, decay(k), decay(ka))), b.Apply(tape.Sub, ka, k))
		if usesSolver {
			amount = b.Call(solution, []tape.Node{ka, k}, []tape.Node{b.Const(100), b.Const(0), time, b.Const(0)})[1]
		}
		return []tape.Node{b.Apply(tape.Div, amount, b.Apply(tape.Exp, x[2]))}
	})
}

func newAbsorptionSpec(subjectCount int) problem.Spec {
	spec := simulateSpec(problem.Spec{
		Model: newAbsorptionModel(false), Law: newNormals(dist.Diagonal, 0.7, 0.3, -1.2, 0.25, 2, 0.2), Noise: unknownNoise(0.2), Data: newGrowthDesign(subjectCount), Group: "unit",
	}, 1)
	spec.Law, spec.Noise = newNormals(dist.Diagonal, 0.5, 0.5, -1, 0.5, 2.3, 0.5), unknownNoise(1)
	return spec
}

// countingModel counts the points at which it is evaluated, with and without derivatives.
type countingModel struct {
	model.Model
	valueCount, jacobianCount *atomic.Int64
}

type countingEvaluator struct {
	model.Evaluator
	countingModel
}

func (m countingModel) NewEvaluator() model.Evaluator {
	return countingEvaluator{m.Model.NewEvaluator(), m}
}

func (e countingEvaluator) Eval(ctx context.Context, x, d, y model.Block) error {
	e.valueCount.Add(int64(len(y[0])))
	return e.Evaluator.Eval(ctx, x, d, y)
}

func (e countingEvaluator) Jacobian(ctx context.Context, x, d, y, jacobian model.Block) error {
	e.jacobianCount.Add(int64(len(y[0])))
	return e.Evaluator.Jacobian(ctx, x, d, y, jacobian)
}

func TestODEPopulationMatchesClosedFormInFewEvaluations(t *testing.T) {
	skipIfShort(t)
	spec := newAbsorptionSpec(24)
	for _, hold := range [][]string{nil, {"sd ka"}} {
		spec.Model = newAbsorptionModel(false)
		expected, counter := solveConverged(t, spec, Options{Hold: hold}), countingModel{newAbsorptionModel(true), &atomic.Int64{}, &atomic.Int64{}}
		spec.Model = counter
		est := testutil.Must(newEstimator(expected.est.workerPool, testutil.Must(problem.New(t.Context(), spec)), hold))
		actual, _, err := est.fitUnconstrained(est.newStart(), Options{})
		if err != nil || !actual.isConverged() {
			t.Fatalf("actual %v, %v; expected a converged fit", actual, err)
		}
		for i, e := range est.listEstimates(actual.theta) {
			testutil.AssertClose(t, e.Name, e.Value, expected.Estimates()[i].Value, 0.05*expected.Estimates()[i].SE)
		}
		testutil.AssertClose(t, "log-likelihood", actual.loglik, expected.Loglik, 0.1)
		testutil.AssertClose(t, "se", math.Sqrt(actual.cov.At(0, 0)), expected.SE[0], 0.02*expected.SE[0])
		if values, jacobians := int(counter.valueCount.Load())/est.Rows, int(counter.jacobianCount.Load())/est.Rows; values > 300 || jacobians > 40 {
			t.Errorf("each subject took %d solutions and %d with sensitivities; expected at most 300 and 40", values, jacobians)
		}
	}
}

func benchmarkFit(b *testing.B, spec problem.Spec, opts Options, expectedFirstMean float64) {
	b.ReportAllocs()
	for b.Loop() {
		if r := solveConverged(b, spec, opts); math.Abs(r.Mean[0]-expectedFirstMean) > 4*r.SE[0] {
			b.Fatalf("the first mean is %v; expected %v", r.Mean[0], expectedFirstMean)
		}
	}
}

func BenchmarkODEPopulation(b *testing.B) {
	for _, subjectCount := range []int{100, 1000} {
		b.Run(fmt.Sprint(subjectCount), func(b *testing.B) {
			spec := newAbsorptionSpec(subjectCount)
			spec.Model = newAbsorptionModel(true)
			benchmarkFit(b, spec, Options{}, 0.7)
		})
	}
}

// newWideSpec returns groups of two rows with an output for each input, which also sees the next input. The outputs are
// linear in the inputs, or their exponentials.
func newWideSpec(inputCount, groupCount int, isLinear bool) problem.Spec {
	g := compileModel(model.NumberedNames("x", inputCount), nil, model.NumberedNames("y", inputCount), func(b *tape.Builder, x, _ []tape.Node) (y []tape.Node) {
		for j := range x {
			if y = append(y, b.Apply(tape.Add, x[j], b.Apply(tape.Mul, b.Const(0.3), x[(j+1)%len(x)]))); !isLinear {
				y[j] = b.Apply(tape.Exp, y[j])
			}
		}
		return y
	})
	data := newRowTable(2*groupCount, 2)
	spec := simulateSpec(problem.Spec{Model: g, Law: newNormals(dist.Diagonal, slices.Repeat([]float64{0, 0.3}, inputCount)...), Noise: knownNoise(0.1), Data: data, Group: "unit"}, 1)
	spec.Law = newNormals(dist.Diagonal, slices.Repeat([]float64{0.3, 0.5}, inputCount)...)
	return spec
}

func BenchmarkManyInputs(b *testing.B) {
	for _, isLinear := range []bool{true, false} {
		b.Run(fmt.Sprintf("ml/50/linear=%v", isLinear), func(b *testing.B) { benchmarkFit(b, newWideSpec(50, 100, isLinear), Options{}, 0) })
		b.Run(fmt.Sprintf("bayes/20/linear=%v", isLinear), func(b *testing.B) { benchmarkFit(b, newWideSpec(20, 100, isLinear), Options{Method: Bayes}, 0) })
	}
}
