package invert

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/internal/linalg"
	"github.com/wellposed/wellposed/stdlib/internal/testutil"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/problem"
	"github.com/wellposed/wellposed/stdlib/stream"
	"github.com/wellposed/wellposed/stdlib/table"
	"github.com/wellposed/wellposed/stdlib/tape"
)

// assertPosteriorMeans compares posterior means with references, within four Monte Carlo errors.
func assertPosteriorMeans(t *testing.T, r *Result, expected ...float64) {
	t.Helper()
	for j, x := range expected {
		testutil.AssertClose(t, r.sample.Names[j], r.sample.Mean[j], x, 4*r.MCSE[j])
	}
}

// integrateMeansOnGrid returns each posterior mean by the midpoint rule over box, given as lower and upper limits.
func integrateMeansOnGrid(logDensity func(x []float64) float64, n int, box ...float64) []float64 {
	x, sums, total := make([]float64, len(box)/2), make([]float64, len(box)/2), 0.0
	for i := range int(math.Pow(float64(n), float64(len(x)))) {
		for j := range x {
			x[j], i = box[2*j]+(float64(i%n)+0.5)/float64(n)*(box[2*j+1]-box[2*j]), i/n
		}
		weight := math.Exp(logDensity(x))
		for j := range x {
			sums[j] += weight * x[j]
		}
		total += weight
	}
	for j := range sums {
		sums[j] /= total
	}
	return sums
}

func TestRestrictedConjugatePosteriors(t *testing.T) {
	skipIfShort(t)
	prior := &NIW{Mean: []float64{0}, Weight: 1, Scale: linalg.Identity(1), Dof: 5}
	opts := Options{Method: Bayes, NIW: prior, Constraint: Sobol, Margin: 2, Draws: 4000}
	for family, expected := range map[dist.Family][]float64{
		dist.Scale:    {0.3893, 0.5751, 0.5678, 0, 0.5678},
		dist.Diagonal: {0.3831, 0.5823, 0.5826, 0, 0.5504},
		dist.Full:     {0.375, 0.587, 0.517, 0.048, 0.542},
	} {
		r := solveConverged(t, problem.Spec{Model: newLineModel(), Law: newNormals(family, 0, 1, 0, 1), Noise: knownNoise(0.7), Data: newSixRowTable()}, opts)
		assertPosteriorMeans(t, r, expected[:2]...)
		for i, actual := range []float64{r.Cov.At(0, 0), r.Cov.At(0, 1), r.Cov.At(1, 1)} {
			testutil.AssertClose(t, fmt.Sprint(family, " covariance"), actual, expected[2+i], 0.025)
		}
		testutil.AssertClose(t, "probability", r.Probability, 0.42, 0.04)
	}
	// The variance has a heavy-tailed posterior, so its mean needs more draws to stay within the tolerance.
	opts.Constraint, opts.Margin, opts.Draws = Fisher, 1, 10000
	r := solveConverged(t, problem.Spec{Model: newOpModel(tape.Exp), Law: newNormals(dist.Full, 0, 1), Noise: knownNoise(1.5), Data: newSixRowTable()}, opts)
	assertPosteriorMeans(t, r, 0.8227249964)
	testutil.AssertClose(t, "variance", r.Cov.At(0, 0), 0.78284433, 0.03)
	testutil.AssertClose(t, "probability", r.Probability, 0.021, 0.01)
}

// The set has a prior mass of 2e-11, and one observation has no information on the covariance, since its mean is free.
func TestRestrictionOfTinyMass(t *testing.T) {
	skipIfShort(t)
	spec := problem.Spec{
		Model: testutil.Must(model.NewMatrix(mat.NewDense(1, 2, []float64{1, 2}))), Law: newNormals(dist.Full, 0, 1, 0, 1),
		Noise: knownNoise(math.Sqrt2), Data: testutil.Must(table.New(newColumn("y", 0))),
	}
	r := solveConverged(t, spec, Options{Method: Bayes, NIW: &NIW{Weight: 1, Scale: linalg.Identity(2), Dof: 30}, Constraint: Sobol, Draws: 5000})
	expected := integrateMeansOnGrid(func(v []float64) float64 { return -15.5*math.Log(v[0]) - 2.5/v[0] - math.Log(2*v[0]+2)/2 }, 4000, 2, 10)
	a := []float64{1, 2}
	testutil.AssertClose(t, "a' Gamma a", mat.Inner(mat.NewVecDense(2, a), r.Cov, mat.NewVecDense(2, a)), expected[0], 0.012)
	if r.Probability != 0 || !r.Active || r.unidentified == nil {
		t.Errorf("probability %v, active %v, unidentified %v", r.Probability, r.Active, r.unidentified)
	}
}

func TestGeneralPriorWhenNoiseDominates(t *testing.T) {
	y, noise := []float64{12, -5, 20, 3, -9, 7}, []float64{14, 9, 16, 11, 10, 18}
	mean, sdPrior := testutil.Must(dist.Normal(0, 5)), testutil.Must(dist.Student(4, 0, 5))
	spec := problem.Spec{Model: newIdentityModel(), Law: newNormals(dist.Scale, 0, 5), Noise: problem.Noise{Columns: []string{"s"}}, Data: testutil.Must(table.New(newColumn("y", y...), newColumn("s", noise...)))}
	r := solveConverged(t, spec, Options{Method: Bayes, Prior: newJoint([]string{"mean", "sd"}, mean, sdPrior)})
	assertPosteriorMeans(t, r, integrateMeansOnGrid(func(x []float64) float64 {
		sum := mean.LogPDF(x[0]) + sdPrior.LogPDF(x[1])
		for i := range y {
			sum += testutil.Must(dist.Normal(x[0], math.Hypot(x[1], noise[i]))).LogPDF(y[i])
		}
		return sum
	}, 200, -25, 25, 0, 60)...)
	if least := slices.Min(r.ESS); least < 0.3*4*defaultDraws {
		t.Errorf("only %v effective draws", least)
	}
}

func TestTightPriorFarFromTheData(t *testing.T) {
	mean, sdPrior := testutil.Must(dist.Normal(10, 1e-4)), testutil.Must(dist.Uniform(0, 30))
	r := solveConverged(t, problem.Spec{Model: newLineModel(), Law: newNormals(dist.Diagonal, 0, 0, 1, 1), Noise: knownNoise(0.7), Data: newSixRowTable()},
		Options{Method: Bayes, Hold: []string{"a"}, Prior: newJoint([]string{"mean", "sd"}, mean, sdPrior)})
	assertPosteriorMeans(t, r, integrateMeansOnGrid(func(x []float64) float64 {
		return mean.LogPDF(x[0]) + computeLineLikelihood(newSixRowTable(), 0, x[0], 0, x[1], 0.7)
	}, 60, 9.9994, 10.0006, 0, 30)...)
}

func TestPosteriorWithNoiseAndAnUnknown(t *testing.T) {
	data := simulateData(newLineModel(), newNormals(dist.Diagonal, 1, 0, 2, 0.8), []float64{0.5}, []float64{0, 1, 2}, 12, 1, 6)
	flat, positive := testutil.Must(dist.Uniform(0, 3)), testutil.Must(dist.Uniform(0.2, 1.5))
	spec := problem.Spec{Model: newLineModel(), Law: newNormals(dist.Diagonal, 9, 0, 9, 1), Noise: unknownNoise(5), Data: data}
	r := solveConverged(t, spec, Options{Method: Bayes, Draws: 4000, Prior: newJoint([]string{"mean", "sd", "noise"}, flat, positive, positive)})
	assertPosteriorMeans(t, r, integrateMeansOnGrid(func(x []float64) float64 { return computeLineLikelihood(data, x[0], x[1], 0, x[2], x[3]) }, 20, 0, 3, 0, 3, 0.2, 1.5, 0.2, 1.5)...)
}

func TestPosteriorWhenEachXIsBimodal(t *testing.T) {
	skipIfShort(t)
	g := newUnaryModel(func(b *tape.Builder, x tape.Node) tape.Node { return b.Apply(tape.Mul, x, x) })
	data := simulateData(g, newNormals(dist.Scale, 1, 0.8), []float64{0.3}, nil, 15, 1, 3)
	spec := problem.Spec{Model: g, Law: newNormals(dist.Scale, 1, 1), Noise: knownNoise(0.3), Data: data}
	r := solveConverged(t, spec, Options{Method: Bayes, Draws: 5000, Prior: newJoint([]string{"mean", "sd"}, testutil.Must(dist.Uniform(0, 2)), testutil.Must(dist.Uniform(0.2, 2)))})
	loglik := newGridLikelihood(g, testutil.Must(data.Numbers("y")), func(float64) float64 { return 0.3 })
	assertPosteriorMeans(t, r, integrateMeansOnGrid(func(x []float64) float64 { return loglik(x[0], x[1]) }, 30, 0, 2, 0.2, 2)...)
}

// Uninformative observations leave the prior, whose correlations are uniform over the valid matrices: each has variance
// 1/(p+1).
func TestUniformCorrelations(t *testing.T) {
	skipIfShort(t)
	g := testutil.Must(model.NewMatrix(linalg.Identity(3)))
	data := simulateData(g, newNormals(dist.Full, 0, 1, 0, 1, 0, 1), []float64{1, 1, 1}, nil, 5, 1, 1)
	spec := problem.Spec{Model: g, Law: newNormals(dist.Full, 0, 1, 0, 1, 0, 1), Noise: knownNoise(1e3), Data: data}
	r := solveConverged(t, spec, Options{Method: Bayes, Draws: 6000, Prior: newJoint([]string{"mean", "sd"}, testutil.Must(dist.Normal(2, 1)), testutil.Must(dist.Lognormal(0, 0.5)))})
	expected := math.Exp(0.125)
	assertPosteriorMeans(t, r, 2, 2, 2, expected, expected, expected, 0, 0, 0)
	for _, actual := range r.sample.SD[6:] {
		testutil.AssertClose(t, "sd of a correlation", actual, 0.5, 0.02)
	}
}

func TestRestrictedDrawsKeepTheMargin(t *testing.T) {
	spec := problem.Spec{Model: newSlopeModel(), Law: newNormals(dist.Scale, 1, 1), Noise: knownNoise(0.7), Data: newSixRowTable()}
	r := solveConverged(t, spec, Options{Method: Bayes, Constraint: Sobol, Margin: 2, Draws: 600})
	// The margin is the sd times the root mean square of d, over the noise.
	edge := 2 * 0.7 / math.Sqrt(14.0/3)
	if least, free := slices.Min(r.sample.Columns()[1]), slices.Min(r.Free.sample.Columns()[1]); least <= edge || least > 1.01*edge || free > edge/2 {
		t.Errorf("the least sd is %v, and %v without the restriction, for an edge at %v", least, free, edge)
	}
	slack := solveConverged(t, newRiverSpec(150, 1), Options{Method: Bayes, Constraint: Fisher, Draws: 600})
	if slack.Active || slack.Probability != 1 || !slices.Equal(slack.Mean, slack.Free.Mean) {
		t.Errorf("a slack restriction gives active %v and probability %v", slack.Active, slack.Probability)
	}
}

func TestTooFewDrawsReportsNonConvergence(t *testing.T) {
	r := testutil.Must(trySolve(newRiverSpec(30, 1), Options{Method: Bayes, Draws: 20}))
	if _, err := r.PlausibleLaws(t.Context(), 1, 0); r.Converged || r.Reason == "" || err == nil {
		t.Errorf("converged is %v, the reason %q, and drawing distributions gives %v", r.Converged, r.Reason, err)
	}
}

func TestWorkersDoNotChangeTheResult(t *testing.T) {
	spec := newRiverSpec(700, 1)
	for _, opts := range []Options{{}, {Method: Bayes, Draws: 50, Chains: 2}} {
		opts.Workers = 1
		serial := testutil.Must(trySolve(spec, opts))
		opts.Workers = 5
		if concurrent := testutil.Must(trySolve(spec, opts)); !slices.Equal(serial.Mean, concurrent.Mean) || !slices.Equal(serial.SDSE, concurrent.SDSE) || serial.Loglik != concurrent.Loglik {
			t.Errorf("%s: one worker gives %v, five %v", serial.Method, serial.Mean, concurrent.Mean)
		}
	}
}

func TestSweepsDoNotAllocate(t *testing.T) {
	p := testutil.Must(problem.New(t.Context(), newRiverSpec(300, 1)))
	est := testutil.Must(newEstimator(stream.Settings{}.NewPool(t.Context()), testutil.Must(attachData(t.Context(), p, nil, nil)), nil))
	from := testutil.Must(est.runFisherScoring(est.newParameters(), false))
	c := testutil.Must(est.newChain(from, testutil.Must(est.newPrior(from, Options{NIW: &NIW{}})), nil, 80, 1))
	c.record = &chainRecord{mean: make([]float64, est.p), cov: make([]float64, 4), thinning: math.MaxInt}
	draw := make([]float64, 4)
	for range 80 {
		testutil.Must(0, c.step(t.Context(), nil))
	}
	if n := testing.AllocsPerRun(50, func() { testutil.Must(0, c.step(t.Context(), draw)) }); n > 0 {
		t.Errorf("a sweep allocates %v times", n)
	}
}

func TestCancellation(t *testing.T) {
	for _, method := range []Method{ML, ECME, SEM, Bayes} {
		ctx, cancel := context.WithCancel(t.Context())
		spec, evaluationCount := newRiverSpec(20, 1), 0
		exact := spec.Model
		spec.Model = model.Func(exact.Signature(), "it counts its evaluations", func(_ context.Context, x, d, y []float64) error {
			if evaluationCount++; evaluationCount == 5000 {
				cancel()
			}
			copy(y, testutil.Must(model.EvaluatePoint(t.Context(), exact, x, d)))
			return nil
		})
		_, err := Solve(ctx, testutil.Must(problem.New(ctx, spec)), nil, Options{Method: method, Settings: stream.Settings{Workers: 1}})
		if cancel(); !errors.Is(err, context.Canceled) || evaluationCount != 5000 {
			t.Errorf("%s: got %v after %d evaluations", method, err, evaluationCount)
		}
	}
}
