package calibrate

import (
	"context"
	"math"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/internal/testutil"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/parallel"
	"github.com/wellposed/wellposed/stdlib/problem"
	"github.com/wellposed/wellposed/stdlib/regress"
	"github.com/wellposed/wellposed/stdlib/stream"
	"github.com/wellposed/wellposed/stdlib/table"
	"github.com/wellposed/wellposed/stdlib/tape"
)

func square(x float64) float64 { return x * x }

// compileModel compiles a model of the covariate x.
func compileModel(inputs, outputs []string, body func(b *tape.Builder, theta []tape.Node, x tape.Node) []tape.Node) model.Model {
	b := tape.NewBuilder(len(inputs), 1)
	return testutil.Must(b.Compile(model.Signature{Name: "g", Inputs: inputs, Covariates: []string{"x"}, Outputs: outputs}, body(b, b.Inputs(), b.Covariates()[0])))
}

func newLineModel() model.Model {
	return compileModel([]string{"theta"}, []string{"y"}, func(b *tape.Builder, theta []tape.Node, x tape.Node) []tape.Node {
		return []tape.Node{b.Apply(tape.Mul, theta[0], x)}
	})
}

func newBlackBoxLine() model.Model {
	return model.Func(newLineModel().Signature(), "a test", func(_ context.Context, theta, x, y []float64) error {
		y[0] = theta[0] * x[0]
		return nil
	})
}

// newPairModel has the outputs y = a x and z = a + b x^2.
func newPairModel() model.Model {
	return compileModel([]string{"a", "b"}, []string{"y", "z"}, func(b *tape.Builder, theta []tape.Node, x tape.Node) []tape.Node {
		return []tape.Node{b.Apply(tape.Mul, theta[0], x), b.Apply(tape.Add, theta[0], b.Apply(tape.Mul, theta[1], b.Apply(tape.Mul, x, x)))}
	})
}

func newTable(columns ...[]float64) *table.Table {
	var named []table.Column
	for j, column := range columns {
		named = append(named, table.Column{Name: []string{"x", "y", "z"}[j], Numbers: column})
	}
	return testutil.Must(table.New(named...))
}

func newExampleData() (x, y []float64) {
	return []float64{0, 0.25, 0.5, 0.75, 1}, []float64{0.1, 0.4, 0.5, 1.1, 1.9}
}

func newExampleKernel() *regress.Matern {
	return testutil.Must(regress.NewMatern(2.5, []float64{1 / math.Sqrt2}))
}

func predictAt(t *testing.T, r *Result, x ...float64) *regress.Prediction {
	return testutil.Must(r.Predict(t.Context(), model.Block{x}, stream.Settings{}))[0]
}

func TestTuoAndWusExample(t *testing.T) {
	for _, g := range []model.Model{newLineModel(), newBlackBoxLine()} {
		options := Options{Method: KOH, Start: []float64{1}, Discrepancy: newExampleKernel(), Lambda: new(0.1)}
		r := testutil.Must(Calibrate(t.Context(), g, newTable(newExampleData()), options))
		testutil.AssertClose(t, "theta", r.Coef[0], 1.8852098845, 1e-8)
		testutil.AssertClose(t, "objective", r.Objective[0], 0.0741122572, 1e-8)
		testutil.AssertClose(t, "prediction", predictAt(t, r, 0.6).Mean[0], 0.8092369430, 1e-8)
		options.Method = L2
		testutil.AssertClose(t, "L2 theta", testutil.Must(Calibrate(t.Context(), g, newTable(newExampleData()), options)).Coef[0], 1.5166159839, 1e-7)
	}
}

// computeConjugatePosterior is the closed form for the line under theta ~ N(1, sd^2) and a discrepancy: universal kriging.
func computeConjugatePosterior(x, y []float64, at, sd, amplitude, noise float64) (theta, thetaSD, mean, meanSD float64) {
	kernel, n := newExampleKernel(), len(x)
	between := func(a, b float64) float64 {
		return amplitude * amplitude * kernel.ComputeCorrelation(math.Abs(a-b)*math.Sqrt2)
	}
	q, jacobian, observations, k := mat.NewDense(n, n, nil), mat.NewVecDense(n, x), mat.NewVecDense(n, y), mat.NewVecDense(n, nil)
	for i := range x {
		for j := range x {
			q.Set(i, j, between(x[i], x[j]))
		}
		q.Set(i, i, q.At(i, i)+noise*noise)
		k.SetVec(i, between(x[i], at))
	}
	if err := q.Inverse(q); err != nil {
		panic(err)
	}
	variance, leverage := 1/(1/(sd*sd)+mat.Inner(jacobian, q, jacobian)), at-mat.Inner(k, q, jacobian)
	theta = variance * (1/(sd*sd) + mat.Inner(jacobian, q, observations))
	return theta, math.Sqrt(variance), mat.Inner(k, q, observations) + leverage*theta, math.Sqrt(between(at, at) - mat.Inner(k, q, k) + leverage*leverage*variance)
}

func TestPredictionIncludesParameterUncertainty(t *testing.T) {
	x, y := newExampleData()
	noise, prior := problem.Noise{SD: []float64{0.1}}, dist.Of(testutil.Must(dist.Normal(1, 0.5)))
	for name, c := range map[string]struct {
		options            Options
		sd, amplitude, tol float64
	}{
		"no discrepancy": {Options{Prior: prior, Noise: noise}, 0.5, 0, 0.04},
		"discrepancy":    {Options{Prior: prior, Noise: noise, Discrepancy: newExampleKernel(), Lambda: new(0.1)}, 0.5, math.Sqrt(0.1), 0.04},
		"koh":            {Options{Method: KOH, Start: []float64{1}, Noise: noise, Discrepancy: newExampleKernel(), Lambda: new(0.1)}, math.Inf(1), math.Sqrt(0.1), 1e-7},
	} {
		r := testutil.Must(Calibrate(t.Context(), newLineModel(), newTable(x, y), c.options))
		for _, at := range []float64{0.6, 3} {
			theta, thetaSD, mean, sd := computeConjugatePosterior(x, y, at, c.sd, c.amplitude, 0.1)
			p := predictAt(t, r, at)
			testutil.AssertClose(t, name+" theta", r.Coef[0], theta, c.tol*thetaSD)
			testutil.AssertClose(t, name+" theta's sd", r.SE[0], thetaSD, c.tol*thetaSD)
			testutil.AssertClose(t, name+" mean", p.Mean[0], mean, c.tol*sd)
			testutil.AssertClose(t, name+" sd", p.SD[0], sd, c.tol*sd)
			testutil.AssertClose(t, name+" observed sd", p.ObservedSD[0], math.Hypot(sd, 0.1), c.tol*sd)
			testutil.AssertClose(t, name+" discrepancy", p.Discrepancy[0], mean-theta*at, c.tol*thetaSD*at)
		}
	}
}

// integrateMoments returns the mean and sd of a density on [lo, hi].
func integrateMoments(lo, hi float64, logp func(float64) float64) (mean, sd float64) {
	var total, squares float64
	for theta := lo; theta < hi; theta += (hi - lo) / 20000 {
		weight := math.Exp(logp(theta))
		total, mean, squares = total+weight, mean+weight*theta, squares+weight*theta*theta
	}
	return mean / total, math.Sqrt(squares/total - mean*mean/total/total)
}

func TestEachKindOfNoise(t *testing.T) {
	nan := math.NaN()
	x := []float64{1, 2, 2, 3, 4, 5, 6, 7, 8, 8}
	y := []float64{2.4, 3.5, nan, 6.9, 7.2, 11.1, 11.0, 15.2, 14.9, 17.0}
	z := []float64{0.2, 0.5, 1, 0.4, 1, 2, 1, 0.7, 3, 1}
	sum := func(term func(theta float64, i int) float64) func(float64) float64 {
		return func(theta float64) (total float64) {
			for i := range x {
				if !math.IsNaN(y[i]) {
					total += term(theta, i)
				}
			}
			return total
		}
	}
	gauss := func(sd func(theta float64, i int) float64) func(float64) float64 {
		return sum(func(theta float64, i int) float64 {
			return testutil.Must(dist.Normal(theta*x[i], sd(theta, i))).LogPDF(y[i])
		})
	}
	squares := sum(func(theta float64, i int) float64 { return square(y[i] - theta*x[i]) })
	for name, c := range map[string]struct {
		noise problem.Noise
		logp  func(float64) float64
	}{
		"known":        {problem.Noise{SD: []float64{0.8}}, gauss(func(float64, int) float64 { return 0.8 })},
		"column":       {problem.Noise{Columns: []string{"z"}}, gauss(func(_ float64, i int) float64 { return z[i] })},
		"proportional": {problem.Noise{Share: []float64{0.3}}, gauss(func(theta float64, i int) float64 { return 0.3 * theta * x[i] })},
		"unknown":      {problem.Noise{}, func(theta float64) float64 { return -4.5 * math.Log(squares(theta)) }},
	} {
		for _, g := range []model.Model{newLineModel(), newBlackBoxLine()} {
			r := testutil.Must(Calibrate(t.Context(), g, newTable(x, y, z), Options{Start: []float64{1}, Noise: c.noise}))
			mean, sd := integrateMoments(0.5, 5, c.logp)
			testutil.AssertClose(t, name+" mean", r.Mean[0], mean, 4*r.MCSE[0])
			testutil.AssertClose(t, name+" sd", r.SD[0], sd, 0.04*sd)
			if !r.Converged || !math.IsNaN(r.Residuals[2]) {
				t.Errorf("%s: %v", name, r.Report())
			}
			if name == "unknown" { // E sd^2 is the minimum RSS over n - p - 2
				testutil.AssertClose(t, "noise", r.Noise[0], math.Sqrt(squares(mean)/6), 0.02)
			}
		}
	}
}

func newPairData() *table.Table {
	return newTable([]float64{1, 2, 3, 4, 5, 6}, []float64{1.2, math.NaN(), 2.7, 4.4, 4.8, 6.3}, []float64{1.4, 3.3, math.NaN(), 9.4, 13.1, 19.5})
}

func newCorrelatedNoise() problem.Noise {
	return problem.Noise{Law: testutil.Must(dist.Gaussian(parallel.Pool{}, []float64{0, 0}, mat.NewDense(2, 2, []float64{0.09, 0.12, 0.12, 0.25})))}
}

func TestCorrelatedNoiseWithMissingObservations(t *testing.T) {
	data := newPairData()
	r := testutil.Must(Calibrate(t.Context(), newPairModel(), data, Options{Start: []float64{0, 0}, Noise: newCorrelatedNoise()}))
	// Generalized least squares on the ten observations.
	design, cov, observations := mat.NewDense(10, 2, nil), mat.NewDense(10, 10, nil), []float64{}
	for row, x := range data.Columns()[0].Numbers {
		first := len(observations)
		for k, jacobian := range [][]float64{{x, 0}, {1, x * x}} {
			if y, i := data.Columns()[k+1].Numbers[row], len(observations); !math.IsNaN(y) {
				design.SetRow(i, jacobian)
				cov.Set(first, i, 0.12)
				cov.Set(i, first, 0.12)
				cov.Set(i, i, []float64{0.09, 0.25}[k])
				observations = append(observations, y)
			}
		}
	}
	var weighted, posterior, mean mat.Dense
	if err := weighted.Solve(cov, design); err != nil {
		t.Fatal(err)
	}
	posterior.Mul(design.T(), &weighted)
	if err := posterior.Inverse(&posterior); err != nil {
		t.Fatal(err)
	}
	mean.Product(&posterior, weighted.T(), mat.NewVecDense(10, observations))
	for j := range 2 {
		testutil.AssertClose(t, "mean", r.Mean[j], mean.At(j, 0), 4*r.MCSE[j])
		testutil.AssertClose(t, "variance", r.Cov.At(j, j)/posterior.At(j, j), 1, 0.06)
	}
}

func TestPosteriorGradientMatchesFiniteDifferences(t *testing.T) {
	prior := dist.Independent(dist.Diagonal, dist.Point{Value: 1, Unknown: true}, testutil.Must(dist.Lognormal(0, 1)))
	for name, options := range map[string]Options{
		"unknown": {}, "proportional": {Noise: problem.Noise{Share: []float64{0.1, 0.2}}}, "correlated": {Noise: newCorrelatedNoise()},
		"discrepancy": {Noise: problem.Noise{SD: []float64{0.3}}, Discrepancy: newExampleKernel(), Lambda: new(0.5)},
	} {
		options.Prior, options.Draws, options.Warmup = prior, 8, 1
		m := posterior{testutil.Must(Calibrate(t.Context(), newPairModel(), newPairData(), options)).calibrator}
		theta := []float64{1.1, 0.45}
		gradient := testutil.Must(model.EvaluateJacobians(parallel.Pool{}, m, mat.NewDense(1, 2, theta), nil))
		for j := range theta {
			at := func(step float64) float64 {
				shifted := slices.Clone(theta)
				shifted[j] += step
				return testutil.Must(model.EvaluatePoint(t.Context(), m, shifted, nil))[0]
			}
			testutil.AssertClose(t, name, gradient.At(0, j), (at(1e-6)-at(-1e-6))/2e-6, 1e-5)
		}
	}
}

// simulateTable returns observations of evaluateTruth on [0, 1], with noise of sd 0.05.
func simulateTable(seed, n int) *table.Table {
	x, y := make([]float64, n), make([]float64, n)
	stream.Seed(seed).Generator().Normal(y)
	for i := range x {
		x[i] = float64(i) / float64(n-1)
		y[i] = evaluateTruth(x[i]) + 0.05*y[i]
	}
	return newTable(x, y)
}

func evaluateTruth(x float64) float64 { return 2*x + 0.3*math.Sin(7*x) }

func TestEstimatedDiscrepanciesGiveCalibratedErrors(t *testing.T) {
	if testing.Short() {
		t.Skip("slow under the race detector")
	}
	const replicateCount = 60
	nearest := 2 + 0.9*(math.Sin(7)/49-math.Cos(7)/7) // the slope of the line nearest to the truth in L2
	var predicted, projected float64
	for seed := range replicateCount {
		data, options := simulateTable(seed, 30), Options{Method: KOH, Start: []float64{1}}
		if seed%2 == 0 {
			options.Noise.SD = []float64{0.05}
		}
		p := predictAt(t, testutil.Must(Calibrate(t.Context(), newLineModel(), data, options)), 0.43)
		predicted += square((p.Mean[0]-evaluateTruth(0.43))/p.SD[0]) / replicateCount
		options.Method = L2
		r := testutil.Must(Calibrate(t.Context(), newLineModel(), data, options))
		projected += square((r.Coef[0]-nearest)/r.SE[0]) / replicateCount
	}
	testutil.AssertClose(t, "squared error of a prediction, in sd", predicted, 1, 3*math.Sqrt(2.0/replicateCount))
	testutil.AssertClose(t, "squared error of the L2 estimate, in se", projected, 1, 3*math.Sqrt(2.0/replicateCount))
}

func TestManyObservationsWithADiscrepancy(t *testing.T) {
	if testing.Short() {
		t.Skip("slow under the race detector")
	}
	r := testutil.Must(Calibrate(t.Context(), newLineModel(), simulateTable(1, maxFullLikelihoodSize+20), Options{Method: KOH, Start: []float64{1}}))
	p := predictAt(t, r, 0.43)
	testutil.AssertClose(t, "noise", r.Noise[0], 0.05, 0.006)
	testutil.AssertClose(t, "prediction", p.Mean[0], evaluateTruth(0.43), min(4*p.SD[0], 0.03))
}

func TestEstimateIsInvariantToUnits(t *testing.T) {
	data := simulateTable(3, 25)
	x, y := slices.Clone(data.Columns()[0].Numbers), slices.Clone(data.Columns()[1].Numbers)
	for i := range x {
		x[i], y[i] = 1e6*x[i], 1e-6*y[i]
	}
	for _, method := range []Method{KOH, L2} {
		plain := testutil.Must(Calibrate(t.Context(), newLineModel(), data, Options{Method: method, Start: []float64{1}}))
		scaled := testutil.Must(Calibrate(t.Context(), newLineModel(), newTable(x, y), Options{Method: method, Start: []float64{1}}))
		testutil.AssertClose(t, "theta", 1e12*scaled.Coef[0], plain.Coef[0], 0.01*plain.SE[0])
		testutil.AssertClose(t, "se", 1e12*scaled.SE[0], plain.SE[0], 0.01*plain.SE[0])
	}
}

func TestOnlyAFlatPriorNeedsIdentifiableParameters(t *testing.T) {
	product := compileModel([]string{"a", "b"}, []string{"y"}, func(b *tape.Builder, theta []tape.Node, x tape.Node) []tape.Node {
		return []tape.Node{b.Apply(tape.Mul, b.Apply(tape.Mul, theta[0], theta[1]), x)}
	})
	options := Options{Start: []float64{1, 2}, Noise: problem.Noise{SD: []float64{0.3}}}
	for _, options.Method = range []Method{KOH, L2, Bayes} {
		if _, err := Calibrate(t.Context(), product, newTable(newExampleData()), options); err == nil || !strings.Contains(err.Error(), "cannot separate a and b") {
			t.Errorf("%s: the error is %v", options.Method, err)
		}
	}
	options.Prior = dist.Independent(dist.Diagonal, testutil.Must(dist.Lognormal(0, 1)), testutil.Must(dist.Lognormal(0, 1)))
	r := testutil.Must(Calibrate(t.Context(), product, newTable(newExampleData()), options))
	if testutil.AssertClose(t, "ratio of the medians", r.Median[0]/r.Median[1], 1, 0.1); !r.Converged {
		t.Error(r.Report())
	}
}

// BenchmarkRiver calibrates two parameters of a river on 200 rows, and reports the time for 1,000 effective draws.
func BenchmarkRiver(b *testing.B) {
	river := compileModel([]string{"Ks", "Zv"}, []string{"y", "z"}, func(t *tape.Builder, theta []tape.Node, flow tape.Node) []tape.Node {
		slope := t.Apply(tape.Div, t.Apply(tape.Sub, t.Const(55), theta[1]), t.Const(5000))
		conveyance := t.Apply(tape.Mul, t.Apply(tape.Mul, theta[0], t.Const(300)), t.Apply(tape.Sqrt, slope))
		depth := t.Apply(tape.Pow, t.Apply(tape.Div, flow, conveyance), t.Const(0.6))
		return []tape.Node{t.Apply(tape.Add, theta[1], depth), t.Apply(tape.Div, flow, t.Apply(tape.Mul, t.Const(300), depth))}
	})
	columns, random := model.NewBlock(3, 200), stream.Seed(1).Rand()
	for i := range 200 {
		columns[0][i] = 300 + 3500*random.Float64()
		y := testutil.Must(model.EvaluatePoint(b.Context(), river, []float64{30, 50}, columns[0][i:i+1]))
		columns[1][i], columns[2][i] = y[0]+0.5*random.NormFloat64(), y[1]+0.2*random.NormFloat64()
	}
	prior := dist.Independent(dist.Diagonal, testutil.Must(dist.Normal(30, 10)), testutil.Must(dist.Normal(50, 1)))
	data, effective := newTable(columns...), 0.0
	for b.Loop() {
		r := testutil.Must(Calibrate(b.Context(), river, data, Options{Prior: prior, Noise: problem.Noise{SD: []float64{0.5, 0.2}}, Draws: 20000}))
		if effective += slices.Min(r.ESS); !r.Converged || math.Abs(r.Mean[0]-30) > 4*r.SD[0] {
			b.Fatal(r.Report())
		}
	}
	b.ReportMetric(b.Elapsed().Seconds()*1e6/effective, "ms/1000ess")
}
