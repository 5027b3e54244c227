package calibrate

import (
	"context"
	"math"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/testutil"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/problem"
	"github.com/wellposed/wellposed/stdlib/regress"
	"github.com/wellposed/wellposed/stdlib/stream"
)

// With y = theta x + discrepancy + noise, a known length and noise, and a flat prior, the posterior of theta is a mixture
// of normal distributions over log lambda, which a grid integrates.
func TestPosteriorAveragesOverLambda(t *testing.T) {
	const noise, length = 0.1, 0.5
	x, y := []float64{0.1, 0.25, 0.4, 0.55, 0.7, 0.85, 1}, []float64{0.45, 0.62, 0.71, 0.78, 1.25, 1.83, 2.41}
	n, xs, ys := len(x), mat.NewVecDense(len(x), x), mat.NewVecDense(len(y), y)
	var total, mean, meanSquare float64
	for logLambda := -25.0; logLambda < 8; logLambda += 0.02 {
		cov := mat.NewSymDense(n, nil)
		for i := range n {
			for j := range i + 1 {
				r := math.Sqrt(5) * (x[i] - x[j]) / length
				cov.SetSym(i, j, noise*noise*(math.Exp(-logLambda-r)*(1+r+r*r/3)+float64(1-min(i-j, 1))))
			}
		}
		var factor mat.Cholesky
		var precision mat.SymDense
		if !factor.Factorize(cov) || factor.InverseTo(&precision) != nil {
			t.Fatal("the covariance is singular")
		}
		information, score := mat.Inner(xs, &precision, xs), mat.Inner(xs, &precision, ys)
		weight := math.Exp(-(factor.LogDet()+mat.Inner(ys, &precision, ys)-score*score/information)/2) / math.Sqrt(information)
		total, mean, meanSquare = total+weight, mean+weight*score/information, meanSquare+weight*(1/information+square(score/information))
	}
	mean /= total
	sd := math.Sqrt(meanSquare/total - mean*mean)
	for _, method := range []Method{Bayes, KOH} {
		r := testutil.Must(Calibrate(t.Context(), newLineModel(), newTable(x, y), Options{
			Method: method, Start: []float64{1}, Noise: problem.Noise{SD: []float64{noise}}, Discrepancy: testutil.Must(regress.NewMatern(2.5, []float64{length})),
		}))
		testutil.AssertClose(t, string(method)+" mean", r.Coef[0], mean, 0.1*sd)
		testutil.AssertClose(t, string(method)+" sd", r.SE[0], sd, 0.06*sd)
		if prediction := predictAt(t, r, 0.7); math.Abs(prediction.Mean[0]-1.25) > noise || !(prediction.SD[0] < noise) {
			t.Errorf("%s predicts %v with sd %v at an observation of 1.25 with sd %v", method, prediction.Mean, prediction.SD, noise)
		}
	}
}

// An sd taken from each observation would bias theta by about twice the square of the noise's fraction: 8% here.
func TestProportionalNoiseWithDiscrepancyIsUnbiased(t *testing.T) {
	const fraction, n = 0.2, 300
	x, y := make([]float64, n), make([]float64, n)
	stream.Seed(3).Generator().Normal(y)
	for i := range x {
		x[i] = 1 + float64(i)/n
		y[i] = 2 * x[i] * (1 + fraction*y[i])
	}
	r := testutil.Must(Calibrate(t.Context(), newLineModel(), newTable(x, y), Options{
		Method: KOH, Start: []float64{1}, Noise: problem.Noise{Share: []float64{fraction}}, Discrepancy: newExampleKernel(), Lambda: new(100.0),
	}))
	testutil.AssertClose(t, "theta", r.Coef[0], 2, 3*2*fraction/math.Sqrt(n))
}

func TestL2DoesNotDependOnAnOffset(t *testing.T) {
	g := model.Func(model.Signature{Name: "g", Inputs: []string{"a", "b"}, Covariates: []string{"x"}, Outputs: []string{"y"}}, "a test",
		func(_ context.Context, theta, x, y []float64) error { y[0] = theta[0] + theta[1]*x[0]; return nil })
	var results []*Result
	for _, offset := range []float64{0, 1e5} {
		x, y := make([]float64, 40), make([]float64, 40)
		stream.Seed(1).Generator().Normal(y)
		for i := range x {
			x[i] = float64(i) / 39
			y[i] = offset + 2*x[i] + 0.05*y[i]
		}
		results = append(results, testutil.Must(Calibrate(t.Context(), g, newTable(x, y), Options{Method: L2, Start: []float64{offset, 1}})))
		testutil.AssertClose(t, "the prediction", predictAt(t, results[len(results)-1], 0.5).Mean[0], offset+1, 0.05)
	}
	testutil.AssertAllClose(t, "the standard errors", results[1].SE, results[0].SE, 1e-4)
	testutil.AssertClose(t, "b", results[1].Coef[1], results[0].Coef[1], 1e-3)
}
