package posed

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/wellposed/wellposed/stdlib/internal/testutil"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/problem"
)

// budgetedModel is an expensive model that counts its evaluations.
type budgetedModel struct {
	model.Model
	evaluations *atomic.Int64
	budget      int
}

func newCountingModel(evaluations *atomic.Int64, f func(float64) float64) model.Model {
	return newScalarModel(func(x float64) float64 { evaluations.Add(1); return f(x) })
}

func (b budgetedModel) Traits() model.Traits {
	return model.Traits{BlackBox: "a program", Expensive: true}
}

func (b budgetedModel) CheckBudget(evaluations int) error {
	if int(b.evaluations.Load())+evaluations > b.budget {
		return fmt.Errorf("it needs %d evaluations, past its budget", evaluations)
	}
	return nil
}

func TestExpensiveModelRespectsBudget(t *testing.T) {
	for sdScale, expected := range map[float64]string{0.02: WellPosed, 1: Undecided} {
		evaluations := new(atomic.Int64)
		g := budgetedModel{newCountingModel(evaluations, math.Exp), evaluations, 1000}
		p := newProblem(problem.Spec{Model: g, Law: newNormals(0, sdScale), Noise: newNoise(0.001)})
		if r := testutil.Must(Check(t.Context(), p, Options{})); r.Verdict != expected || evaluations.Load() > 100 {
			t.Errorf("%s after %d evaluations, expected %s", r.Verdict, evaluations.Load(), expected)
		}
		if _, err := Fisher(t.Context(), p, Options{Method: Exact}); err == nil || !strings.Contains(err.Error(), "budget") {
			t.Errorf("sampling gave the error %v", err)
		}
	}
}

// The true margin is 1.01, too near 1 for a first sample, and the tangent's is 1.08. The budget falls short of a second.
func TestBudgetExhaustedBetweenRoundsKeepsSampledVerdict(t *testing.T) {
	evaluations := new(atomic.Int64)
	p := newProblem(problem.Spec{Model: budgetedModel{newCountingModel(evaluations, math.Exp), evaluations, 3_500_000}, Law: newNormals(0, 0.5), Noise: newNoise(0.6 * 0.7766239058 / 1.01)})
	r := testutil.Must(Fisher(t.Context(), p, Options{Method: Exact}))
	if testutil.AssertClose(t, "the margin", r.Margin, 1.01, 0.03); r.Method != Exact {
		t.Errorf("%s by the %s method", r.Verdict, r.Method)
	}
}

func TestAdviceOnTheNoiseReusesTheSample(t *testing.T) {
	evaluations := new(atomic.Int64)
	p := newProblem(problem.Spec{Model: newCountingModel(evaluations, math.Sin), Law: newNormals(0, 1), Noise: newNoise(0.8)})
	testutil.Must(Fisher(t.Context(), p, Options{}))
	testutil.Must(Sobol(t.Context(), p, Options{}))
	testutil.Must(KL(t.Context(), p, Options{})) // with the entropy's sample
	findings := evaluations.Swap(0)
	if r := testutil.Must(Check(t.Context(), p, Options{})); len(r.Remedies) != 2 || evaluations.Load() > findings+findings/2 {
		t.Errorf("%d remedies took %d evaluations, and the findings alone %d", len(r.Remedies), evaluations.Load(), findings)
	}
}

func TestRareFailuresAreCountedAndFrequentOnesStop(t *testing.T) {
	root := func(edge float64) *problem.Problem {
		return newProblem(problem.Spec{Model: newScalarModel(func(x float64) float64 { return math.Sqrt(x + edge) }), Law: newNormals(0, 1), Noise: newNoise(0.05)})
	}
	if r := testutil.Must(Check(t.Context(), root(3.6), Options{})); r.Verdict != WellPosed || r.Fisher.Failed == 0 || r.Sobol.Failed == 0 {
		t.Errorf("%s, with %d failed evaluations", r.Verdict, r.Fisher.Failed)
	}
	if _, err := Check(t.Context(), root(2), Options{}); !errors.As(err, new(*model.Failure)) {
		t.Errorf("the error is %v", err)
	}
}

func TestCancellingStopsACheck(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var evaluations atomic.Int64
	g := newScalarModel(func(x float64) float64 {
		if evaluations.Add(1) == 20_000 {
			cancel()
		}
		return math.Sin(x)
	})
	if _, err := Check(ctx, newProblem(problem.Spec{Model: g, Law: newNormals(0, 1), Noise: newNoise(1)}), Options{}); !errors.Is(err, context.Canceled) {
		t.Errorf("the error is %v", err)
	}
}

func TestRepeatedObservationsReuseEvaluations(t *testing.T) {
	evaluations := new(atomic.Int64)
	spec := problem.Spec{Model: newCountingModel(evaluations, math.Sin), Law: newNormals(0, 1), Noise: newNoise(0.1)}
	testutil.Must(Sobol(t.Context(), newProblem(spec), Options{}))
	once := evaluations.Swap(0)
	spec.Data = newColumnTable("d", 1, 1, 1, 1, 1)
	r := testutil.Must(Sobol(t.Context(), newProblem(mergeGroups(spec)), Options{}))
	if testutil.AssertClose(t, "the margin", r.Margin, 10*math.Sqrt((1-math.Exp(-2))/2), 0.01); evaluations.Load() > once+100 {
		t.Errorf("five observations took %d evaluations, and one took %d", evaluations.Load(), once)
	}
}

// newCostlyModel is exp(x) with the given number of operations per evaluation.
func newCostlyModel(evaluations *atomic.Int64, cost int) model.Model {
	return model.Func(newScalarModel(nil).Signature(), "a test", func(ctx context.Context, x, _, y []float64) error {
		evaluations.Add(1)
		model.CountOperations(ctx, cost)
		y[0] = math.Exp(x[0])
		return nil
	})
}

func TestSampleSizeFollowsTheModelCost(t *testing.T) {
	previous := int64(math.MaxInt64)
	for _, c := range []struct {
		cost    int
		verdict string
	}{{0, WellPosed}, {20_000, WellPosed}, {100_000_000, Undecided}} {
		evaluations := new(atomic.Int64)
		r := testutil.Must(Check(t.Context(), newProblem(problem.Spec{Model: newCostlyModel(evaluations, c.cost), Law: newNormals(0, 0.5), Noise: newNoise(0.2)}), Options{}))
		if r.Verdict != c.verdict || evaluations.Load() >= previous || float64(evaluations.Load())*float64(c.cost) > 2*maxWork {
			t.Errorf("cost %d: %s after %d evaluations; expected %s after fewer than %d", c.cost, r.Verdict, evaluations.Load(), c.verdict, previous)
		}
		previous = evaluations.Load()
	}
}
