package observation_test

import (
	"math"
	"slices"
	"testing"

	"gonum.org/v1/gonum/integrate/quad"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat/distmv"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/internal/testutil"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/observation"
	"github.com/wellposed/wellposed/stdlib/parallel"
)

func newTerms(n, parameterCount int) observation.Terms {
	return observation.Terms{
		LogLikelihood: make([]float64, n), Score: make([]float64, n), Weight: make([]float64, n),
		ParameterScore: model.NewBlock(parameterCount, n), CrossWeight: model.NewBlock(parameterCount, n),
		ParameterWeight: model.NewBlock(parameterCount*parameterCount, n),
	}
}

// The references are gonum's density, its central differences, and the expected squared scores by quadrature.
func TestGaussianTermsMatchDensity(t *testing.T) {
	rowSD, rows := []float64{0.3, math.NaN(), 0.7, 1.1}, []int{3, 1, 0, 2}
	y, predicted := []float64{1.5, math.NaN(), -2, 4}, []float64{2, math.NaN(), -2.5, 3}
	for name, c := range map[string]struct {
		model observation.Model
		sd    func(row int, predicted, parameter float64) float64
	}{
		"constant":     {observation.NewConstant(0.4), func(int, float64, float64) float64 { return 0.4 }},
		"per row":      {observation.NewPerRow(rowSD), func(row int, _, _ float64) float64 { return rowSD[row] }},
		"proportional": {observation.NewProportional(0.2), func(_ int, g, _ float64) float64 { return 0.2 * math.Abs(g) }},
		"estimated":    {observation.NewEstimated(3), func(_ int, _, parameter float64) float64 { return math.Exp(parameter) }},
	} {
		for _, modelVariance := range [][]float64{nil, {0.1, 0.2, 0, 0.4}} {
			t.Run(name, func(t *testing.T) {
				const parameter, step, tolerance = -0.6, 1e-5, 1e-7
				parameters := []float64{parameter}[:len(c.model.Parameters())]
				likelihood := c.model.Bind(observation.Data{Y: y, Rows: rows, ModelVariance: modelVariance}).(observation.Gaussian)
				terms, sd, sampled := newTerms(4, len(parameters)), make([]float64, 4), make([]float64, 4)
				byPrediction, byParameter := make([]float64, 4), model.NewBlock(len(parameters), 4)
				var workspace observation.Workspace
				likelihood.AddLogLikelihood(terms, predicted, parameters, &workspace)
				likelihood.ComputeEquivalentSD(sd, predicted, parameters)
				likelihood.ComputeLogSDDerivatives(byPrediction, byParameter, predicted, parameters, &workspace)
				likelihood.Sample(sampled, predicted, []float64{2}, parameters)
				for _, column := range slices.Concat([][]float64{terms.LogLikelihood, terms.Score, terms.Weight}, terms.ParameterScore, terms.ParameterWeight) {
					if column[1] != 0 {
						t.Errorf("a missing observation contributes %v; expected 0", column[1])
					}
				}
				for _, i := range []int{0, 2, 3} {
					g := predicted[i]
					totalSD := func(g, parameter float64) float64 {
						if modelVariance == nil {
							return c.sd(rows[i], g, parameter)
						}
						return math.Hypot(c.sd(rows[i], g, parameter), math.Sqrt(modelVariance[i]))
					}
					logPDF := func(y, g, parameter float64) float64 {
						return distuv.Normal{Mu: g, Sigma: totalSD(g, parameter)}.LogProb(y)
					}
					score := func(y float64) float64 {
						return (logPDF(y, g+step, parameter) - logPDF(y, g-step, parameter)) / (2 * step)
					}
					parameterScore := func(y float64) float64 {
						return (logPDF(y, g, parameter+step) - logPDF(y, g, parameter-step)) / (2 * step)
					}
					expectProduct := func(a, b func(float64) float64) float64 {
						integrand := func(y float64) float64 { return a(y) * b(y) * math.Exp(logPDF(y, g, parameter)) }
						return quad.Fixed(integrand, g-10*sd[i], g+10*sd[i], 100, nil, 0)
					}
					testutil.AssertAllClose(t, "sd, log-likelihood, score, weight, d ln sd, sample, scalar sd",
						[]float64{sd[i], terms.LogLikelihood[i], terms.Score[i], terms.Weight[i], byPrediction[i], sampled[i], c.model.EquivalentSD(rows[i], g, parameters)},
						[]float64{
							totalSD(g, parameter), logPDF(y[i], g, parameter), score(y[i]), expectProduct(score, score),
							math.Log(totalSD(g+step, parameter)/totalSD(g-step, parameter)) / (2 * step), g + 2*c.sd(rows[i], g, parameter), c.sd(rows[i], g, parameter),
						}, tolerance)
					if len(parameters) > 0 {
						testutil.AssertAllClose(t, "parameter score, cross weight, parameter weight, d ln sd",
							[]float64{terms.ParameterScore[0][i], terms.CrossWeight[0][i], terms.ParameterWeight[0][i], byParameter[0][i]},
							[]float64{
								parameterScore(y[i]), expectProduct(score, parameterScore), expectProduct(parameterScore, parameterScore),
								math.Log(totalSD(g, parameter+step)/totalSD(g, parameter-step)) / (2 * step),
							}, tolerance)
					}
				}
			})
		}
	}
}

func TestConstantWeightsExistOnlyForKnownSD(t *testing.T) {
	getWeights := func(m observation.Model, y ...float64) []float64 {
		weights, _ := m.Bind(observation.Data{Y: y}).(observation.Gaussian).ConstantWeights()
		return weights
	}
	for _, c := range []struct{ actual, expected []float64 }{
		{getWeights(observation.NewConstant(0.5), 1, 2, 3), []float64{2}},
		{getWeights(observation.NewConstant(0.5), 1, math.NaN(), 3), []float64{2, 0, 2}},
		{getWeights(observation.NewPerRow([]float64{4, 4}), 1, 2), []float64{0.25}},
		{getWeights(observation.NewProportional(0.5), 1, 2), nil},
		{getWeights(observation.NewEstimated(0.5), 1, 2), nil},
	} {
		if !slices.Equal(c.actual, c.expected) {
			t.Errorf("weights are %v; expected %v", c.actual, c.expected)
		}
	}
}

func TestRowLikelihoodMatchesMarginalDensity(t *testing.T) {
	correlated := mat.NewSymDense(3, []float64{4, 1, 0.5, 1, 2, -0.7, 0.5, -0.7, 9})
	independent := mat.NewSymDense(3, []float64{4, 0, 0, 0, 2, 0, 0, 0, 9})
	for _, cov := range []*mat.SymDense{correlated, independent} {
		for _, mean := range [][]float64{{0, 0, 0}, {1, 2, 3}} {
			noise := observation.NewAdditive(testutil.Must(dist.Gaussian(parallel.Pool{}, mean, cov)))
			addLogLikelihood := testutil.Must(noise.BindRow(parallel.Pool{}, 0, []int{1, 2}, []float64{0.5, -1}))
			actual := []float64{10, 20}
			if err := addLogLikelihood(t.Context(), actual, model.Block{{1, 2}, {3, -4}}, &observation.Workspace{}); err != nil {
				t.Fatal(err)
			}
			reference, _ := distmv.NewNormal(mean[1:], cov.SliceSym(1, 3), nil)
			expected := []float64{10 + reference.LogProb([]float64{-0.5, -4}), 20 + reference.LogProb([]float64{-1.5, 3})}
			testutil.AssertAllClose(t, "log-likelihood", actual, expected, 1e-13)
		}
	}
}

func TestSplitParametersFollowsOutputs(t *testing.T) {
	s := observation.Set{Outputs: []observation.Model{observation.NewEstimated(2), observation.NewConstant(1), observation.NewEstimated(3)}}
	parameters := s.Parameters()
	testutil.AssertClose(t, "second start value", parameters[1].Constrain(parameters[1].Start), 3, 1e-15)
	if actual := s.SplitParameters([]float64{7, 8}); !slices.EqualFunc(actual, [][]float64{{7}, {}, {8}, {}}, slices.Equal) {
		t.Errorf("parts are %v; expected [[7] [] [8] []]", actual)
	}
}
