package problem_test

import (
	"math"
	"testing"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/internal/testutil"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/observation"
	"github.com/wellposed/wellposed/stdlib/parallel"
	"github.com/wellposed/wellposed/stdlib/problem"
	"github.com/wellposed/wellposed/stdlib/table"
)

func newTwoOutputSpec(noise problem.Noise) problem.Spec {
	return problem.Spec{
		Model: testutil.Must(model.NewMatrix(mat.NewDense(2, 1, []float64{1, 2}))),
		Law:   dist.Of(testutil.Must(dist.Normal(0, 1))),
		Noise: noise,
		Data:  testutil.Must(table.New(table.Column{Name: "sd", Numbers: []float64{0.5, 2}}, table.Column{Name: "y1", Numbers: []float64{math.NaN(), 7}})),
	}
}

func newCorrelatedNoise() *dist.Law {
	return testutil.Must(dist.Gaussian(parallel.Pool{}, []float64{0, 0}, mat.NewDense(2, 2, []float64{1, 0.5, 0.5, 4})))
}

func TestConflictingNoiseFieldsAreRejected(t *testing.T) {
	one := []float64{1}
	for expected, noise := range map[string]problem.Noise{
		"noise sets SD and Share":         {SD: one, Share: one},
		"noise sets SD and Law":           {SD: one, Law: newCorrelatedNoise()},
		"noise sets Columns and Share":    {Columns: []string{"sd"}, Share: one},
		"noise sets Estimated with Share": {Share: one, Estimated: true},
		"noise is missing":                {Estimated: true},
	} {
		_, err := problem.New(t.Context(), newTwoOutputSpec(noise))
		testutil.AssertErrorContains(t, err, expected)
	}
}

func TestScaledNoiseReachesLikelihood(t *testing.T) {
	for _, c := range []struct {
		noise problem.Noise
		sd    float64 // of output 1 at row 1, where the prediction is 5
	}{
		{problem.Noise{SD: []float64{1, 3}}, 3},
		{problem.Noise{SD: []float64{4}, Estimated: true}, 4},
		{problem.Noise{Law: newCorrelatedNoise()}, 2},
		{problem.Noise{Share: []float64{0.1}}, 0.5},
		{problem.Noise{Columns: []string{"sd"}}, 2},
	} {
		p := testutil.Must(problem.New(t.Context(), newTwoOutputSpec(c.noise)))
		p = testutil.Must(p.WithDesign(t.Context(), testutil.Must(p.ScaleNoise(p.Spec, []float64{1, 10}))))
		actual := make([]float64, 2)
		p.BindObservations(1, []int{1, 0}).AddLogLikelihood(observation.Terms{LogLikelihood: actual}, []float64{5}, nil, &observation.Workspace{})
		testutil.AssertAllClose(t, c.noise.String(), actual, []float64{distuv.Normal{Mu: 5, Sigma: 10 * c.sd}.LogProb(7), 0}, 1e-14)
	}
}
