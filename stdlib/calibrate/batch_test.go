package calibrate

import (
	"math"
	"testing"

	"github.com/wellposed/wellposed/stdlib/internal/ode"
	"github.com/wellposed/wellposed/stdlib/internal/testutil"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/problem"
	"github.com/wellposed/wellposed/stdlib/tape"
)

// newGrowthModel solves y' = theta y^2 from y = 1, whose solution 1/(1 - theta x) blows up at x = 1/theta.
func newGrowthModel() model.Model {
	b := tape.NewBuilder(1, 2)
	rate := b.Apply(tape.Mul, b.Covariates()[1], b.Apply(tape.Mul, b.Inputs()[0], b.Inputs()[0]))
	f := testutil.Must(b.Compile(model.Signature{Name: "f", Inputs: []string{"y"}, Covariates: []string{"t", "theta"}, Outputs: []string{"rate"}}, []tape.Node{rate}))
	solution := testutil.Must(ode.New(f, ode.Options{TimeCount: 1, Inputs: []int{1}}))
	return compileModel([]string{"theta"}, []string{"y"}, func(b *tape.Builder, theta []tape.Node, x tape.Node) []tape.Node {
		return b.Call(solution, theta, []tape.Node{b.Const(1), x, b.Const(0)})
	})
}

func TestBatchesOfODESolutionsMatchClosedForm(t *testing.T) {
	const pointCount, failingIndex = 2*batchPointCount + 5, batchPointCount + 3
	x, y := newExampleData()
	c := testutil.Must(newCalibrator(t.Context(), newGrowthModel(), newTable(x, y), Options{Method: Bayes, Start: []float64{0.1}, Noise: problem.Noise{SD: []float64{1}, Estimated: true}}))
	points, actual, e := model.NewBlock(1, pointCount), model.NewBlock(1, pointCount), c.newPosteriorEvaluator()
	for i := range points[0] {
		points[0][i] = 0.8 - float64(i)/pointCount
	}
	points[0][failingIndex] = 3
	if err := e.Eval(t.Context(), points, nil, actual); err != nil || e.batch.tiled == nil {
		t.Fatalf("the error is %v and the batch's evaluator %v; expected no error and an evaluator", err, e.batch.tiled)
	}
	testutil.AssertErrorContains(t, e.Cause(failingIndex), "blows up")
	for i, theta := range points[0] {
		sumSquares := 0.0
		for row := range x {
			sumSquares += square(y[row] - 1/(1-theta*x[row]))
		}
		expected := -float64(len(x)) / 2 * math.Log(sumSquares)
		if i == failingIndex && !math.IsNaN(actual[0][i]) || i != failingIndex && !(math.Abs(actual[0][i]-expected) < 1e-6) {
			t.Errorf("the log posterior at theta = %v is %v; expected %v, or NaN past the blow-up", theta, actual[0][i], expected)
		}
	}
}
