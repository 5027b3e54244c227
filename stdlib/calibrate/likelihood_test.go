package calibrate

import (
	"math"
	"testing"

	"gonum.org/v1/gonum/integrate/quad"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat/distmv"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/wellposed/wellposed/stdlib/internal/testutil"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/observation"
	"github.com/wellposed/wellposed/stdlib/problem"
	"github.com/wellposed/wellposed/stdlib/table"
	"github.com/wellposed/wellposed/stdlib/tape"
)

// newSlopeProblem returns the model theta x, and nine observations of it in no order of x.
func newSlopeProblem() (g model.Model, x, y []float64, data *table.Table) {
	b := tape.NewBuilder(1, 1)
	signature := model.Signature{Name: "g", Inputs: []string{"theta"}, Covariates: []string{"x"}, Outputs: []string{"y"}}
	g = testutil.Must(b.Compile(signature, []tape.Node{b.Apply(tape.Mul, b.Inputs()[0], b.Covariates()[0])}))
	x, y = []float64{3, 1, 2, 4.5, 4, 6, 7, 9, 8}, []float64{6.9, 2.2, 4.9, 9.4, 8.8, 11.1, 12.9, 18.3, 15.2}
	return g, x, y, testutil.Must(table.New(table.Column{Name: "x", Numbers: x}, table.Column{Name: "y", Numbers: y}))
}

func newNoise(kind problem.NoiseKind, coefficients ...observation.Coefficient) problem.Noise {
	return problem.Noise{Outputs: []problem.OutputNoise{{Kind: kind, Coefficients: coefficients, Column: "x"}}}
}

// Each estimate must be a stationary point of a likelihood that is written with gonum's distributions.
func TestMaximumLikelihoodMatchesReferenceDensity(t *testing.T) {
	g, x, y, data := newSlopeProblem()
	known, unknown := observation.Known, observation.Unknown
	sumOverRows := func(logPDF func(y, g float64, noise []float64) float64) func([]float64) float64 {
		return func(point []float64) (sum float64) {
			for i := range x {
				sum += logPDF(y[i], point[0]*x[i], point[1:])
			}
			return sum
		}
	}
	for name, c := range map[string]struct {
		options       Options
		logLikelihood func(point []float64) float64
	}{
		"combined": {Options{Noise: newNoise(problem.CombinedNoise, known(0.2), unknown(50), known(1))}, sumOverRows(func(y, g float64, v []float64) float64 {
			return distuv.Normal{Mu: g, Sigma: math.Hypot(0.2, v[0]*g)}.LogProb(y)
		})},
		"lognormal": {Options{Noise: newNoise(problem.LognormalNoise, unknown(1e-3))}, sumOverRows(func(y, g float64, v []float64) float64 {
			return distuv.LogNormal{Mu: math.Log(g), Sigma: v[0]}.LogProb(y)
		})},
		"student": {Options{Noise: newNoise(problem.StudentNoise, known(3), unknown(1))}, sumOverRows(func(y, g float64, v []float64) float64 {
			return distuv.StudentsT{Mu: g, Sigma: v[0], Nu: 3}.LogProb(y)
		})},
		"censored": {Options{CensoredBelow: []problem.Limit{{Value: 5}}}, sumOverRows(func(y, g float64, v []float64) float64 {
			if y <= 5 {
				return math.Log(distuv.Normal{Mu: g, Sigma: v[0]}.CDF(5))
			}
			return distuv.Normal{Mu: g, Sigma: v[0]}.LogProb(y)
		})},
		"correlated": {Options{Noise: newNoise(problem.CorrelatedNoise, unknown(1), unknown(1))}, func(point []float64) float64 {
			mean, cov := make([]float64, len(x)), mat.NewSymDense(len(x), nil)
			for i := range x {
				for j := range x {
					mean[i] = point[0] * x[i]
					cov.SetSym(i, j, point[1]*point[1]*math.Exp(-math.Abs(x[i]-x[j])/point[2]))
				}
			}
			reference, _ := distmv.NewNormal(mean, cov, nil)
			return reference.LogProb(y)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			c.options.Method, c.options.Start = ML, []float64{1}
			r := testutil.Must(Calibrate(t.Context(), g, data, c.options))
			if !r.Converged {
				t.Errorf("the fit has not converged: %v", r.Report())
			}
			point := append([]float64{r.Coef[0]}, r.NoiseParameters...)
			testutil.AssertClose(t, "log-likelihood", *r.LogLikelihood, c.logLikelihood(point), 1e-10)
			for j, value := range point {
				const step = 1e-6
				point[j] = value * (1 + step)
				up := c.logLikelihood(point)
				point[j] = value * (1 - step)
				testutil.AssertClose(t, "derivative", (up-c.logLikelihood(point))/(2*step), 0, 1e-3)
				point[j] = value
			}
		})
	}
}

func TestMaximumLikelihoodMatchesLeastSquaresAndBounds(t *testing.T) {
	g, x, y, data := newSlopeProblem()
	var xx, xy, yy float64
	for i := range x {
		xx, xy, yy = xx+x[i]*x[i], xy+x[i]*y[i], yy+y[i]*y[i]
	}
	r := testutil.Must(Calibrate(t.Context(), g, data, Options{Method: ML, Start: []float64{1}}))
	sumSquares := yy - xy*xy/xx
	testutil.AssertAllClose(t, "estimate, se and noise", []float64{r.Coef[0], r.SE[0], r.Noise[0]}, []float64{xy / xx, math.Sqrt(sumSquares / 8 / xx), math.Sqrt(sumSquares / 9)}, 1e-6)
	r = testutil.Must(Calibrate(t.Context(), g, data, Options{Method: ML, Start: []float64{1}, Hi: []float64{1.5}}))
	testutil.AssertAllClose(t, "estimate and noise at a bound", []float64{r.Coef[0], r.Noise[0]}, []float64{1.5, math.Sqrt((yy - 3*xy + 2.25*xx) / 9)}, 1e-6)
}

func TestStudentPosteriorMatchesQuadrature(t *testing.T) {
	g, x, y, data := newSlopeProblem()
	integrate := func(f func(theta, scale float64) float64) float64 {
		return quad.Fixed(func(logScale float64) float64 { // the prior is flat in theta and in ln scale
			return quad.Fixed(func(theta float64) float64 {
				var logLikelihood float64
				for i := range x {
					logLikelihood += distuv.StudentsT{Mu: theta * x[i], Sigma: math.Exp(logScale), Nu: 3}.LogProb(y[i])
				}
				return f(theta, math.Exp(logScale)) * math.Exp(logLikelihood)
			}, 1.4, 2.6, 120, nil, 0)
		}, -3, 2, 60, nil, 0)
	}
	mass := integrate(func(_, _ float64) float64 { return 1 })
	r := testutil.Must(Calibrate(t.Context(), g, data, Options{Start: []float64{1}, Noise: newNoise(problem.StudentNoise, observation.Known(3), observation.Unknown(1))}))
	testutil.AssertClose(t, "mean of theta", r.Coef[0], integrate(func(theta, _ float64) float64 { return theta })/mass, 4*r.MCSE[0]/r.Coef[0])
	testutil.AssertClose(t, "mean of scale", r.NoiseParameters[0], integrate(func(_, scale float64) float64 { return scale })/mass, 4*r.MCSE[1])
}
