package calibrate

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/internal/testutil"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/problem"
	"github.com/wellposed/wellposed/stdlib/regress"
	"github.com/wellposed/wellposed/stdlib/stream"
	"github.com/wellposed/wellposed/stdlib/table"
)

type curve func(p []float64, x float64) float64

// newPreciseProblem returns a curve as a model, and observations of it that put other modes thousands of standard errors away.
func (f curve) newPreciseProblem(truth []float64) (model.Model, *table.Table, Options) {
	const noise = 1e-4
	signature := model.Signature{Name: "g", Inputs: model.NumberedNames("p", len(truth)), Covariates: []string{"x"}, Outputs: []string{"y"}}
	g := model.Func(signature, "a test", func(_ context.Context, p, x, y []float64) error { y[0] = f(p, x[0]); return nil })
	x, y, random := floats.Span(make([]float64, 20), 0.1, 6), make([]float64, 20), stream.Seed(1).Rand()
	for i := range x {
		y[i] = f(truth, x[i]) + noise*random.NormFloat64()
	}
	return g, newTable(x, y), Options{Start: truth, Noise: problem.Noise{SD: []float64{noise}}}
}

func squared(p []float64, x float64) float64 { return p[0]*p[0]*x + p[1] }

// A symmetry gives the modes' masses: they are equal, but for its Jacobian.
func TestSymmetricModesHaveExpectedMass(t *testing.T) {
	for name, c := range map[string]struct {
		f     curve
		truth []float64
		lo    []float64
		modes int
		// fraction is that of the draws at which the first parameter is above threshold.
		threshold, fraction float64
	}{
		"a square":         {squared, []float64{2, 1}, nil, 2, 0, 0.5},
		"a bounded square": {squared, []float64{2, 1}, []float64{0}, 1, 0, 1},
		"two squares":      {func(p []float64, x float64) float64 { return p[0]*p[0]*x + p[1]*p[1] }, []float64{2, 1}, nil, 4, 0, 0.5},
		"a shifted square": {func(p []float64, x float64) float64 { return square(p[0]-10)*x + p[1] }, []float64{8, 1}, nil, 2, 10, 0.5},
		"two decays": {func(p []float64, x float64) float64 { return p[1]*math.Exp(-p[0]*x) + p[3]*math.Exp(-p[2]*x) },
			[]float64{2, 5, 0.3, 1}, nil, 2, 1, 0.5},
		// Exchanging the rates multiplies the volume by 0.5/2.
		"absorption": {func(p []float64, x float64) float64 {
			return p[0] / (p[2] * (p[0] - p[1])) * (math.Exp(-p[1]*x) - math.Exp(-p[0]*x))
		}, []float64{2, 0.5, 3}, []float64{0}, 2, 1, 0.8},
		"one decay": {func(p []float64, x float64) float64 { return p[1] * math.Exp(-p[0]*x) }, []float64{2, 5}, nil, 1, 1, 1},
	} {
		t.Run(name, func(t *testing.T) {
			g, data, options := c.f.newPreciseProblem(c.truth)
			options.Lo, options.Draws = c.lo, 2000
			r := testutil.Must(Calibrate(t.Context(), g, data, options))
			if r.Modes != c.modes || !r.Converged {
				t.Errorf("%d modes, expected %d: %s", r.Modes, c.modes, r.Report().Title)
			}
			above := slices.DeleteFunc(slices.Clone(r.Columns()[0]), func(x float64) bool { return x < c.threshold })
			testutil.AssertClose(t, "the fraction", float64(len(above))/float64(r.Draws.Len()), c.fraction, 0.05) // 4 errors, at an ESS of 1,600
		})
	}
}

func TestPointEstimateReportsSymmetricMinimum(t *testing.T) {
	for _, method := range []Method{KOH, L2} {
		for _, lo := range []float64{-5, 0} {
			g, data, options := curve(squared).newPreciseProblem([]float64{2, 1})
			options.Method, options.Lo = method, []float64{lo}
			warnings := fmt.Sprint(testutil.Must(Calibrate(t.Context(), g, data, options)).warnings)
			if isReported := strings.Contains(warnings, "= -2") || strings.Contains(warnings, "= -1.99"); isReported != (lo < 0) {
				t.Errorf("%s above %v: %s", method, lo, warnings)
			}
		}
	}
}

func TestCalibrateLeavesLocalMinimum(t *testing.T) {
	wave := curve(func(p []float64, x float64) float64 { return math.Sin(p[0] * x) })
	for _, method := range []Method{Bayes, KOH, L2} {
		for _, start := range []float64{0.7, 1.3} {
			g, data, options := wave.newPreciseProblem([]float64{3})
			options.Method, options.Start, options.Discrepancy = method, []float64{start}, testutil.Must(regress.NewMatern(2.5, nil))
			r := testutil.Must(Calibrate(t.Context(), g, data, options))
			if testutil.AssertClose(t, fmt.Sprint(method, " from ", start), r.Coef[0], 3, 0.01); !r.Converged {
				t.Error(r.Report())
			}
		}
	}
}

func TestPosteriorFindsMinorPriorComponent(t *testing.T) {
	prior := testutil.Must(dist.Mixture([]float64{0.99, 0.01}, []dist.Marginal{testutil.Must(dist.Normal(1, 1e-3)), testutil.Must(dist.Normal(3, 1e-3))}))
	upper := 0.01 * math.Exp(-0.5)
	for _, start := range [][]float64{nil, {1}} {
		options := Options{Prior: dist.Of(prior), Start: start, Noise: problem.Noise{SD: []float64{0.5}}}
		r := testutil.Must(Calibrate(t.Context(), newLineModel(), newTable([]float64{1}, []float64{2.5}), options))
		testutil.AssertClose(t, "mean", r.Coef[0], 1+2*upper/(upper+0.99*math.Exp(-4.5)), 0.06) // 4 errors, at an ESS of 4,000
	}
}
