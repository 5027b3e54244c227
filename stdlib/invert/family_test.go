package invert

import (
	"math"
	"testing"

	"gonum.org/v1/gonum/stat/distuv"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/internal/testutil"
	"github.com/wellposed/wellposed/stdlib/observation"
	"github.com/wellposed/wellposed/stdlib/problem"
	"github.com/wellposed/wellposed/stdlib/table"
	"github.com/wellposed/wellposed/stdlib/tape"
)

// sumLogIntegrals returns the sum over groups of the log of the integral of density(x) times likelihood(y, x) for each y of
// the group, by the midpoint rule on [lo, hi].
func sumLogIntegrals(observations []float64, groupSize int, lo, hi float64, density func(x float64) float64, likelihood func(y, x float64) float64) (sum float64) {
	const nodeCount = 400
	width, integrals := (hi-lo)/nodeCount, make([]float64, len(observations)/groupSize)
	for node := range nodeCount {
		x := lo + (float64(node)+0.5)*width
		for group, weight := 0, width*density(x); group < len(integrals); group++ {
			term := weight
			for _, y := range observations[group*groupSize : (group+1)*groupSize] {
				term *= likelihood(y, x)
			}
			integrals[group] += term
		}
	}
	for _, integral := range integrals {
		sum += math.Log(integral)
	}
	return sum
}

func newRowTable(rowCount, groupSize int) *table.Table {
	units := make([]float64, rowCount)
	for row := range units {
		units[row] = float64(row / groupSize)
	}
	return testutil.Must(table.New(newColumn("unit", units...)))
}

func TestShapeParametersFromAFarStart(t *testing.T) {
	skipIfShort(t)
	truncateNormal := func(mean, sd float64) dist.Marginal {
		return testutil.Must(dist.Truncate(testutil.Must(dist.Normal(mean, sd)), 0, math.Inf(1)))
	}
	for name, c := range map[string]struct {
		truth, start  dist.Marginal
		noise, lo, hi float64
		density       func(p []float64, x float64) float64
	}{
		"gumbel": {testutil.Must(dist.Gumbel(10, 3)), testutil.Must(dist.Gumbel(0, 1)), 0.5, -5, 50,
			func(p []float64, x float64) float64 { return distuv.GumbelRight{Mu: p[0], Beta: p[1]}.Prob(x) }},
		"weibull": {testutil.Must(dist.Weibull(3, 10)), testutil.Must(dist.Weibull(1, 1)), 1, 0, 30,
			func(p []float64, x float64) float64 { return distuv.Weibull{K: p[0], Lambda: p[1]}.Prob(x) }},
		"gamma": {testutil.Must(dist.Gamma(4, 0.5)), testutil.Must(dist.Gamma(1, 1)), 1, 0, 40,
			func(p []float64, x float64) float64 { return distuv.Gamma{Alpha: p[0], Beta: p[1]}.Prob(x) }},
		"beta": {testutil.Must(dist.Beta(3, 5)), testutil.Must(dist.Beta(1, 1)), 0.05, 0, 1,
			func(p []float64, x float64) float64 { return distuv.Beta{Alpha: p[0], Beta: p[1]}.Prob(x) }},
		"student": {testutil.Must(dist.Student(3, 5, 2)), testutil.Must(dist.Student(10, 0, 1)), 0.5, -45, 55,
			func(p []float64, x float64) float64 { return distuv.StudentsT{Nu: p[0], Mu: p[1], Sigma: p[2]}.Prob(x) }},
		"truncated normal": {truncateNormal(3, 2), truncateNormal(0, 10), 0.3, 0, 15,
			func(p []float64, x float64) float64 {
				normal := distuv.Normal{Mu: p[0], Sigma: p[1]}
				return normal.Prob(x) / normal.Survival(0)
			}},
		"triangular": {testutil.Must(dist.Triangular(0, 3, 10)), testutil.Must(dist.Triangular(0, 10, 10)), 1, 0, 10,
			func(p []float64, x float64) float64 { return distuv.NewTriangle(0, 10, p[0], nil).Prob(x) }},
	} {
		t.Run(name, func(t *testing.T) {
			spec := simulateSpec(problem.Spec{Model: newIdentityModel(), Law: dist.Of(c.truth), Noise: knownNoise(c.noise), Data: newRowTable(100, 1)}, 1)
			spec.Law = dist.Of(c.start)
			r, observations := solveConverged(t, spec, Options{}), testutil.Must(spec.Data.Numbers("y"))
			assertEstimates(t, r, func(p []float64) float64 {
				return sumLogIntegrals(observations, 1, c.lo, c.hi, func(x float64) float64 { return c.density(p, x) },
					func(y, x float64) float64 { return distuv.Normal{Mu: x, Sigma: c.noise}.Prob(y) })
			}, 0.05)
			testutil.AssertClose(t, "mean in the user's units", r.Mean[0], r.Law.Mean()[0], 1e-9)
		})
	}
}

func TestNoiseParametersMatchQuadrature(t *testing.T) {
	skipIfShort(t)
	estimate := func(value float64) observation.Coefficient {
		return observation.Coefficient{Value: value, IsEstimated: true}
	}
	for name, c := range map[string]struct {
		noise      problem.OutputNoise
		likelihood func(p []float64, y, g float64) float64
	}{
		"combined": {problem.OutputNoise{Kind: problem.CombinedNoise, Coefficients: []observation.Coefficient{estimate(0.3), estimate(0.2), observation.Known(1)}},
			func(p []float64, y, g float64) float64 {
				return distuv.Normal{Mu: g, Sigma: math.Hypot(p[0], p[1]*g)}.Prob(y)
			}},
		"lognormal": {problem.OutputNoise{Kind: problem.LognormalNoise, Coefficients: []observation.Coefficient{estimate(0.3)}},
			func(p []float64, y, g float64) float64 { return distuv.LogNormal{Mu: math.Log(g), Sigma: p[0]}.Prob(y) }},
		"student": {problem.OutputNoise{Kind: problem.StudentNoise, Coefficients: []observation.Coefficient{estimate(3), estimate(0.3)}},
			func(p []float64, y, g float64) float64 { return distuv.StudentsT{Nu: p[0], Mu: g, Sigma: p[1]}.Prob(y) }},
	} {
		t.Run(name, func(t *testing.T) {
			spec := simulateSpec(problem.Spec{
				Model: newOpModel(tape.Exp), Law: newNormals(dist.Scale, 0.5, 0.6), Noise: problem.Noise{Outputs: []problem.OutputNoise{c.noise}}, Data: newRowTable(120, 4), Group: "unit",
			}, 1)
			observations := testutil.Must(spec.Data.Numbers("y"))
			assertEstimates(t, solveConverged(t, spec, Options{}), func(p []float64) float64 {
				return sumLogIntegrals(observations, 4, -3, 3.5, distuv.Normal{Mu: p[0], Sigma: p[1]}.Prob, func(y, x float64) float64 { return c.likelihood(p[2:], y, math.Exp(x)) })
			}, 0.03)
		})
	}
}

func TestLaplaceMaximizesItsApproximation(t *testing.T) {
	const noise = 0.3
	spec := simulateSpec(problem.Spec{Model: newOpModel(tape.Exp), Law: newNormals(dist.Scale, 1, 0.5), Noise: knownNoise(noise), Data: newRowTable(50, 1)}, 1)
	r := solveConverged(t, spec, Options{Method: Laplace})
	assertEstimates(t, r, func(p []float64) (sum float64) {
		for _, y := range testutil.Must(spec.Data.Numbers("y")) {
			x, precision := math.Log(y), 0.0
			for range 50 { // Gauss-Newton
				g := math.Exp(x)
				precision = g*g/(noise*noise) + 1/(p[1]*p[1])
				x += (g*(y-g)/(noise*noise) - (x-p[0])/(p[1]*p[1])) / precision
			}
			sum += distuv.Normal{Mu: math.Exp(x), Sigma: noise}.LogProb(y) + distuv.Normal{Mu: p[0], Sigma: p[1]}.LogProb(x) + math.Log(2*math.Pi/precision)/2
		}
		return sum
	}, 0.05) // the gradient takes the derivatives of the modes to be the Gauss-Newton ones
	if !r.isApproximate() {
		t.Error("the fit is not labelled approximate")
	}
}

// The reference is a grid over the two noise parameters, whose prior is uniform; the input is held.
func TestPosteriorOfNoiseParametersMatchesQuadrature(t *testing.T) {
	skipIfShort(t)
	noise := problem.OutputNoise{Kind: problem.CombinedNoise, Coefficients: []observation.Coefficient{{Value: 0.3, IsEstimated: true}, {Value: 0.2, IsEstimated: true}, observation.Known(1)}}
	spec := simulateSpec(problem.Spec{
		Model: newOpModel(tape.Exp), Law: newNormals(dist.Scale, 0.5, 0.6), Noise: problem.Noise{Outputs: []problem.OutputNoise{noise}}, Data: newRowTable(24, 3), Group: "unit",
	}, 1)
	r := solveConverged(t, spec, Options{Method: Bayes, Hold: []string{"x"}, Prior: newJoint([]string{"noise"}, testutil.Must(dist.Uniform(0, 1)))})
	const cellCount = 25
	var mass, additiveSum, proportionalSum float64
	for cell := range cellCount * cellCount {
		additive, proportional := (float64(cell/cellCount)+0.5)/cellCount, (float64(cell%cellCount)+0.5)/cellCount
		weight := math.Exp(sumLogIntegrals(testutil.Must(spec.Data.Numbers("y")), 3, -3, 3.5, distuv.Normal{Mu: 0.5, Sigma: 0.6}.Prob, func(y, x float64) float64 {
			g := math.Exp(x)
			return distuv.Normal{Mu: g, Sigma: math.Hypot(additive, proportional*g)}.Prob(y)
		}))
		mass, additiveSum, proportionalSum = mass+weight, additiveSum+weight*additive, proportionalSum+weight*proportional
	}
	testutil.AssertClose(t, "additive", r.NoiseParameters[0], additiveSum/mass, 4*r.MCSE[0])
	testutil.AssertClose(t, "proportional", r.NoiseParameters[1], proportionalSum/mass, 4*r.MCSE[1])
}
