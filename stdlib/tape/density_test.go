package tape_test

import (
	"math"
	"testing"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/tape"
)

func TestDensitiesMatchDist(t *testing.T) {
	values := []float64{-1, 0, 0.3, 1, 2.5, 2e4}
	for _, family := range []struct {
		density      tape.Density
		distribution func(u, v float64) (dist.Marginal, error)
	}{
		{tape.NormalDensity, dist.Normal}, {tape.NormalWithVarianceDensity, dist.NormalWithVariance},
		{tape.LognormalDensity, dist.Lognormal}, {tape.LognormalWithMomentsDensity, dist.LognormalWithMoments},
		{tape.UniformDensity, dist.Uniform}, {tape.GumbelDensity, dist.Gumbel}, {tape.WeibullDensity, dist.Weibull},
		{tape.GammaDensity, dist.Gamma}, {tape.GammaWithScaleDensity, dist.GammaWithScale}, {tape.BetaDensity, dist.Beta},
		{tape.StudentDensity, func(u, v float64) (dist.Marginal, error) { return dist.Student(u, v, v) }},
	} {
		b := tape.NewBuilder(3, 0)
		in := b.Inputs()
		m, err := b.Compile(model.Signature{Inputs: []string{"x", "u", "v"}, Outputs: []string{"y"}},
			[]tape.Node{family.density(b, in[0], []tape.Node{in[1], in[2], in[2]})})
		if err != nil {
			t.Fatal(err)
		}
		for i := range len(values) * len(values) * len(values) {
			x, u, v := values[i%6], values[i/6%6], values[i/36]
			actual, err := model.EvaluatePoint(t.Context(), m, []float64{x, u, v}, nil)
			if err != nil {
				t.Fatal(err)
			}
			distribution, err := family.distribution(u, v)
			if err != nil {
				if !math.IsNaN(actual[0]) {
					t.Errorf("the log density is %v; expected NaN, since %v", actual[0], err)
				}
			} else if expected := distribution.LogPDF(x); actual[0] != expected && !(math.Abs(actual[0]-expected) <= 1e-10*max(1, math.Abs(expected))) {
				t.Errorf("the log density of %v at %v is %v; expected %v", distribution, x, actual[0], expected)
			}
		}
	}
}
