package mcmc

import (
	"context"
	"math"
	"slices"
	"testing"

	"github.com/wellposed/wellposed/stdlib/internal/testutil"
	"github.com/wellposed/wellposed/stdlib/model"
)

func TestCostlyTargetHasShorterChains(t *testing.T) {
	for _, c := range []struct{ cost, draws, minLength, maxLength int }{
		{cost: 0, minLength: DefaultDraws, maxLength: DefaultDraws},
		{cost: 100 * maxFullLengthCost, minLength: minBudgetedDraws, maxLength: DefaultDraws / 2},
		{cost: 100 * maxFullLengthCost, draws: 3000, minLength: 3000, maxLength: 3000},
	} {
		density := model.Func(model.Signature{Name: "f", Inputs: []string{"a", "b"}, Outputs: []string{"logp"}}, "a test", func(ctx context.Context, x, _, y []float64) error {
			model.CountOperations(ctx, c.cost)
			y[0] = -(x[0]*x[0] + (x[1]-3)*(x[1]-3)/4) / 2
			return nil
		})
		r := testutil.Must(Sample(t.Context(), Target{LogDensity: density}, Start{Point: []float64{1, 1}}, Options{Draws: c.draws}))
		if length := r.Draws.Len() / DefaultChains; length < c.minLength || length > c.maxLength || !r.Converged || slices.Min(r.ESS) < targetESS {
			t.Errorf("%+v: the chains have %d draws and an ESS of %v, and converged is %v", c, length, r.ESS, r.Converged)
		}
		for j, expected := range [][2]float64{{0, 1}, {3, 2}} {
			if tolerance := 4 * expected[1] / math.Sqrt(targetESS); math.Abs(r.Mean[j]-expected[0]) > tolerance || math.Abs(r.SD[j]-expected[1]) > tolerance {
				t.Errorf("%+v: input %d has mean %v and sd %v; expected %v", c, j, r.Mean[j], r.SD[j], expected)
			}
		}
	}
}

func TestScreeningKeepsStartsOfAnotherMode(t *testing.T) {
	density := model.Func(model.Signature{Name: "f", Inputs: []string{"a"}, Outputs: []string{"logp"}}, "a test", func(ctx context.Context, x, _, y []float64) error {
		model.CountOperations(ctx, 10*maxFullSearchCost)
		y[0] = math.Log(0.7*math.Exp(-(x[0]-100)*(x[0]-100)/2) + 0.3*math.Exp(-(x[0]-130)*(x[0]-130)/2))
		return nil
	})
	s := testutil.Must(newSampler(t.Context(), Target{LogDensity: density}, Start{Point: []float64{99}}, Options{}))
	starts := [][]float64{{90}, {91}, {92}, {93}, {94}, {110}, {120}, {131}, {145}}
	kept := testutil.Must(s.search.screenStarts(s.NewPool(t.Context()), s.newEvaluator(t.Context()), starts))
	if actual, expected := slices.Concat(kept...), []float64{90, 91, 92, 93, 120, 131, 145}; !slices.Equal(actual, expected) {
		t.Errorf("the starts kept are %v; expected %v", actual, expected)
	}
}
