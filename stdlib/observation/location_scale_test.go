package observation_test

import (
	"math"
	"slices"
	"testing"

	"gonum.org/v1/gonum/integrate/quad"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/wellposed/wellposed/stdlib/internal/testutil"
	"github.com/wellposed/wellposed/stdlib/observation"
)

// referenceDistribution is the part of a gonum distribution that the tests use.
type referenceDistribution interface {
	LogProb(float64) float64
	CDF(float64) float64
	Quantile(float64) float64
}

type noiseCase struct {
	model observation.Model
	// reference returns the distribution at design row 1, given the prediction and the parameters in the user's units.
	reference func(g float64, values []float64) referenceDistribution
}

func listNoiseCases() map[string]noiseCase {
	unknown := observation.Unknown
	byLevel := observation.Coefficient{Value: 0.5, IsEstimated: true, Levels: []string{"a", "b"}, RowLevels: []int{0, 1}}
	bounded := observation.Coefficient{Value: 0.5, IsEstimated: true, Lo: 0.2, Hi: 3}
	return map[string]noiseCase{
		"by level": {observation.NewGaussian(byLevel), func(g float64, v []float64) referenceDistribution { return distuv.Normal{Mu: g, Sigma: v[1]} }},
		"bounded":  {observation.NewGaussian(bounded), func(g float64, v []float64) referenceDistribution { return distuv.Normal{Mu: g, Sigma: v[0]} }},
		"proportional": {observation.NewCombined(observation.Known(0), unknown(0.2), observation.Known(1)), func(g float64, v []float64) referenceDistribution {
			return distuv.Normal{Mu: g, Sigma: v[0] * g}
		}},
		"combined": {observation.NewCombined(unknown(0.3), unknown(0.2), unknown(0.7)), func(g float64, v []float64) referenceDistribution {
			return distuv.Normal{Mu: g, Sigma: math.Hypot(v[0], v[1]*math.Pow(g, v[2]))}
		}},
		"lognormal": {observation.NewLognormal(unknown(0.3)), func(g float64, v []float64) referenceDistribution {
			return distuv.LogNormal{Mu: math.Log(g), Sigma: v[0]}
		}},
		"student": {observation.NewStudent(unknown(4), byLevel), func(g float64, v []float64) referenceDistribution {
			return distuv.StudentsT{Mu: g, Sigma: v[2], Nu: v[0]}
		}},
	}
}

// The references are gonum's distributions, central differences of them, and the expected information by quadrature.
func TestTermsMatchReferenceDistributions(t *testing.T) {
	const g, step = 2.0, 1e-5
	for name, c := range listNoiseCases() {
		for _, limits := range [][2]float64{{math.Inf(-1), math.Inf(1)}, {1.6, 2.9}, {2.2, math.Inf(1)}} {
			t.Run(name, func(t *testing.T) {
				noise, lower, upper := c.model, limits[0], limits[1]
				if !math.IsInf(lower, 0) {
					noise = observation.Censor(noise, limits[:1], limits[1:])
				}
				set := observation.Set{Outputs: []observation.Model{noise}}
				point := append([]float64{g}, set.Starts()...) // the prediction, then the parameters
				for a := range point[1:] {
					point[a+1] += 0.1 * float64(a+1)
				}
				size, parameters := len(point), point[1:]
				logLikelihood := func(y float64, point []float64) float64 {
					reference := c.reference(point[0], set.Constrain(point[1:]))
					if y <= lower {
						return math.Log(reference.CDF(lower))
					} else if y >= upper {
						return math.Log(1 - reference.CDF(upper))
					}
					return reference.LogProb(y)
				}
				score := func(y float64, a int) float64 {
					up, down := slices.Clone(point), slices.Clone(point)
					up[a], down[a] = up[a]+step, down[a]-step
					return (logLikelihood(y, up) - logLikelihood(y, down)) / (2 * step)
				}
				y, rows, workspace := []float64{0.9, 2.4, 3.5, math.NaN()}, []int{1, 1, 1, 1}, &observation.Workspace{}
				likelihood, terms := noise.Bind(observation.Data{Y: y, Rows: rows}), newTerms(4, size-1)
				likelihood.AddLogLikelihood(terms, []float64{g, g, g, math.NaN()}, parameters, workspace)
				reference, normalScores, sampled := c.reference(g, set.Constrain(parameters)), make([]float64, 4), make([]float64, 4)
				likelihood.ComputeNormalScores(normalScores, []float64{g}, parameters, workspace)
				likelihood.Sample(sampled, []float64{g}, normalScores, parameters)
				for i, value := range y[:3] {
					clipped := min(max(value, lower), upper)
					testutil.AssertAllClose(t, "log-likelihood, CDF and sample", []float64{terms.LogLikelihood[i], distuv.UnitNormal.CDF(normalScores[i]), sampled[i]},
						[]float64{logLikelihood(value, point), reference.CDF(clipped), clipped}, 1e-9)
					for a, column := range append([][]float64{terms.Score}, terms.ParameterScore...) {
						testutil.AssertClose(t, "score", column[i], score(value, a), 1e-6)
					}
				}
				for _, column := range slices.Concat([][]float64{terms.LogLikelihood, terms.Score, terms.Weight}, terms.ParameterScore, terms.CrossWeight, terms.ParameterWeight) {
					if column[3] != 0 {
						t.Errorf("a missing observation contributes %v; expected 0", column[3])
					}
				}

				expected := newTerms(1, size-1)
				noise.Bind(observation.Data{Rows: rows[:1]}).AddLogLikelihood(expected, []float64{g}, parameters, workspace)
				integrate := func(a, b int) (sum float64) {
					from, to := -6.5, 6.5 // in normal scores
					if !math.IsInf(lower, 0) {
						from, sum = distuv.UnitNormal.Quantile(reference.CDF(lower)), reference.CDF(lower)*score(lower, a)*score(lower, b)
					}
					if !math.IsInf(upper, 0) {
						to, sum = distuv.UnitNormal.Quantile(reference.CDF(upper)), sum+(1-reference.CDF(upper))*score(upper, a)*score(upper, b)
					}
					return sum + quad.Fixed(func(z float64) float64 {
						y := reference.Quantile(distuv.UnitNormal.CDF(z))
						return score(y, a) * score(y, b) * distuv.UnitNormal.Prob(z)
					}, from, to, 100, nil, 0)
				}
				testutil.AssertClose(t, "weight", expected.Weight[0], integrate(0, 0), 1e-5)
				for a := range size - 1 {
					testutil.AssertClose(t, "cross weight", expected.CrossWeight[a][0], integrate(0, a+1), 1e-5)
					for b := range size - 1 {
						testutil.AssertClose(t, "parameter weight", expected.ParameterWeight[a*(size-1)+b][0], integrate(a+1, b+1), 1e-5)
					}
				}
				if name != "proportional" && name != "combined" { // whose equivalent sd omits the information in the variance
					testutil.AssertClose(t, "equivalent sd", noise.EquivalentSD(1, g, parameters), 1/math.Sqrt(integrate(0, 0)), 1e-5)
				}
			})
		}
	}
}

func TestCensoredTermsStayFiniteInTheTails(t *testing.T) {
	evaluate := func(noise observation.Model, predicted float64) []float64 {
		terms := newTerms(1, 1)
		observation.Censor(noise, []float64{1}, nil).Bind(observation.Data{Y: []float64{0}}).AddLogLikelihood(terms, []float64{predicted}, nil, &observation.Workspace{})
		return []float64{terms.LogLikelihood[0], terms.Score[0], terms.Weight[0], terms.ParameterScore[0][0]}
	}
	// ln Phi(-100) and the hazard there are from the continued fraction of Mills' ratio.
	testutil.AssertAllClose(t, "100 sds above the limit", evaluate(observation.NewEstimated(1), 101), []float64{-5005.5242086942, -100.0099980010, 1, 10000.99980010}, 1e-10)
	for _, noise := range []observation.Model{
		observation.NewLognormal(observation.Unknown(0.2)),
		observation.NewCombined(observation.Known(0), observation.Unknown(0.2), observation.Known(1)),
	} {
		testutil.AssertAllClose(t, "a prediction of 0", evaluate(noise, 0), make([]float64, 4), 0)
	}
}

func TestSerialInnovationsMatchDenseFactor(t *testing.T) {
	serial := observation.NewSerial([]observation.Coefficient{observation.Known(1), observation.Unknown(2)}, [][]float64{nil, {3, 0, 1.5}})
	indices := []observation.Index{{Row: 0, Output: 1}, {Row: 1, Output: 0}, {Row: 1, Output: 1}, {Row: 2, Output: 0}, {Row: 2, Output: 1}}
	innovations, parameters := []float64{0.3, -1, 2, 0.5, -0.7}, []float64{math.Log(4)}
	scores := slices.Clone(innovations)
	serial.Correlate(scores, indices, parameters)
	whitener := observation.Whitener{SD: slices.Repeat([]float64{1}, 5), Blocks: testutil.Must(serial.Factorize(indices, nil, parameters))}
	var sumSquares, expected float64
	block := [][]float64{scores[0:1], scores[1:2], scores[2:3], scores[3:4], scores[4:5]}
	whitener.Whiten(block)
	for i := range scores {
		sumSquares, expected = sumSquares+scores[i]*scores[i], expected+innovations[i]*innovations[i]
	}
	previous, gaps := serial.FindPredecessors(indices)
	rho, derivatives := make([]float64, 5), make([]float64, 5)
	serial.ComputeCoefficients(rho, derivatives, 1, gaps, parameters)
	correlation := math.Exp(-1.5 / 4)
	testutil.AssertAllClose(t, "sum of squares, log determinant, rho and its derivative", []float64{sumSquares, whitener.LogDet(), rho[0], derivatives[4], rho[2]},
		[]float64{expected, -math.Log(1 - correlation*correlation), correlation, correlation * 1.5 / 4, 0}, 1e-13)
	if !slices.Equal(previous, []int{4, -1, -1, -1, 2}) {
		t.Errorf("predecessors are %v; expected [4 -1 -1 -1 2]", previous)
	}
}
