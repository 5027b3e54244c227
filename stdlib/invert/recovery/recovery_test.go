package recovery

import (
	"context"
	"errors"
	"math"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/internal/testutil"
	"github.com/wellposed/wellposed/stdlib/invert"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/problem"
	"github.com/wellposed/wellposed/stdlib/stream"
	"github.com/wellposed/wellposed/stdlib/table"
	"github.com/wellposed/wellposed/stdlib/tape"
)

// newDirectProblem observes a standard normal input in each of rowCount rows.
func newDirectProblem(rowCount int, noise problem.Noise) *problem.Problem {
	return testutil.Must(problem.New(context.Background(), problem.Spec{
		Model: testutil.Must(model.NewMatrix(mat.NewDense(1, 1, []float64{1}))), Law: dist.Of(testutil.Must(dist.Normal(0, 1))),
		Noise: noise, Data: testutil.Must(table.New(table.Column{Name: "d", Numbers: make([]float64, rowCount)})),
	}))
}

func getColumn(r *Result, name string) []float64 { return testutil.Must(r.Parameters.Numbers(name)) }

// The tolerances are three standard errors of 200 replicates.
func TestErrorsMatchTheClosedForm(t *testing.T) {
	r := testutil.Must(Simulate(t.Context(), newDirectProblem(100, problem.Noise{SD: []float64{0.5}}), Options{}))
	for i, se := range []float64{math.Sqrt(1.25 / 100), 1.25 / math.Sqrt(200)} {
		testutil.AssertClose(t, "expected_se", getColumn(r, "expected_se")[i], se, 1e-12)
		testutil.AssertClose(t, "rmse", getColumn(r, "rmse")[i], se, 0.15*se)
		testutil.AssertClose(t, "bias", getColumn(r, "bias")[i], 0, 0.35*se)
		testutil.AssertClose(t, "coverage", getColumn(r, "coverage")[i], 0.95, 0.046)
	}
	figures := testutil.Must(r.Figures(t.Context()))
	if title := r.Report().Title; r.Failed != 0 || r.Estimates.Len() != DefaultReplicates || len(figures) != 2 || !strings.Contains(title, "agree") {
		t.Errorf("%d failed, %d estimates, %d figures, and the headline %q", r.Failed, r.Estimates.Len(), len(figures), title)
	}
}

// The sd is estimated as 0 if the sum of squares is under n noise variances: P(chi-square(4) < 5 * 4/5) = 1 - 3 exp(-2).
func TestBoundaryEstimatesAreCounted(t *testing.T) {
	r := testutil.Must(Simulate(t.Context(), newDirectProblem(5, problem.Noise{SD: []float64{2}}), Options{}))
	testutil.AssertAllClose(t, "at_boundary", getColumn(r, "at_boundary"), []float64{0, 1 - 3*math.Exp(-2)}, 0.105)
}

func TestResultDoesNotDependOnWorkers(t *testing.T) {
	p := newDirectProblem(20, problem.Noise{SD: []float64{0.5}})
	run := func(workers int) []float64 {
		return getColumn(testutil.Must(Simulate(t.Context(), p, Options{Settings: stream.Settings{Workers: workers}, Replicates: 10})), "rmse")
	}
	testutil.AssertAllClose(t, "rmse", run(5), run(1), 0)
}

func TestErrorsNameTheirCause(t *testing.T) {
	p := newDirectProblem(20, problem.Noise{SD: []float64{0.5}, Estimated: true})
	_, err := Simulate(t.Context(), p, Options{Replicates: 3})
	testutil.AssertErrorContains(t, err, "identif")
	_, err = Simulate(t.Context(), p, Options{Replicates: 1})
	testutil.AssertErrorContains(t, err, "replicates is 1")
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Simulate(ctx, p, Options{}); !errors.Is(err, context.Canceled) {
		t.Errorf("the error is %v; expected context.Canceled", err)
	}
}

// BenchmarkRiver compares 200 replicates of 30 rows with one fit. On two cores they should take at most 120 times as long.
func BenchmarkRiver(b *testing.B) {
	t := tape.NewBuilder(2, 1)
	friction, bed, flow := t.Inputs()[0], t.Inputs()[1], t.Covariates()[0]
	slope := t.Apply(tape.Sqrt, t.Apply(tape.Div, t.Apply(tape.Sub, t.Const(55), bed), t.Const(5000)))
	unitFlow := t.Apply(tape.Div, flow, t.Const(300))
	depth := t.Apply(tape.Pow, t.Apply(tape.Div, unitFlow, t.Apply(tape.Mul, friction, slope)), t.Const(0.6))
	signature := model.Signature{Name: "flood", Inputs: []string{"Ks", "Zv"}, Covariates: []string{"Q"}, Outputs: []string{"level", "speed"}}
	p := testutil.Must(problem.New(b.Context(), problem.Spec{
		Model: testutil.Must(t.Compile(signature, []tape.Node{t.Apply(tape.Add, bed, depth), t.Apply(tape.Div, unitFlow, depth)})),
		Law:   dist.Independent(dist.Diagonal, testutil.Must(dist.Normal(30, 3)), testutil.Must(dist.Normal(50, 0.5))),
		Noise: problem.Noise{SD: []float64{0.1, 0.05}},
		Data:  testutil.Must(table.New(table.Column{Name: "Q", Numbers: slices.Repeat([]float64{500, 1000, 2000}, 10)})),
	}))
	data := testutil.Must(p.Simulate(b.Context(), 0, stream.Settings{}))
	b.Run("fit", func(b *testing.B) {
		for b.Loop() {
			if r := testutil.Must(invert.Solve(b.Context(), p, data, invert.Options{})); !r.Converged {
				b.Fatal(r.Reason)
			}
		}
	})
	b.Run("replicates=200", func(b *testing.B) {
		for b.Loop() {
			if r := testutil.Must(Simulate(b.Context(), p, Options{})); r.Failed > 0 {
				b.Fatalf("%d fits failed", r.Failed)
			}
		}
	})
}
