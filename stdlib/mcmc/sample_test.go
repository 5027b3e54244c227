package mcmc

import (
	"context"
	"errors"
	"math"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/internal/testutil"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/parallel"
	"github.com/wellposed/wellposed/stdlib/stream"
	"github.com/wellposed/wellposed/stdlib/tape"
)

func newSignature(inputs int) model.Signature {
	return model.Signature{Name: "f", Inputs: model.NumberedNames("x", inputs), Outputs: []string{"y"}, Positional: true}
}

// newBlackBoxTarget is a log density that samplers see as a black box.
func newBlackBoxTarget(p int, f func(x []float64) float64) Target {
	return Target{LogDensity: model.Func(newSignature(p), "a test", func(_ context.Context, x, _, y []float64) error {
		y[0] = f(x)
		return nil
	})}
}

// newDifferentiableTarget is a log density that claims an exact gradient, so that the default sampler may follow trajectories.
func newDifferentiableTarget(p int, f func(x []float64) float64) Target {
	return Target{LogDensity: &model.Formula{Names: newSignature(p), Run: func(x, _, y, jacobian model.Block) {
		point := make([]float64, 0, 8)
		for i := range y[0] {
			point = x.Point(point[:0], i)
			y[0][i] = f(point)
			for j, column := range jacobian {
				at := point[j]
				step := 1e-7 * max(math.Abs(at), 1e-3)
				point[j] = at + step
				column[i], point[j] = (f(point)-y[0][i])/step, at
			}
		}
	}}}
}

func newStudentLogPosterior(observations ...float64) func(x []float64) float64 {
	return func(x []float64) (sum float64) {
		for _, y := range observations {
			sum -= 1.5 * math.Log(2+(y-x[0])*(y-x[0]))
		}
		return sum
	}
}

func square(x float64) float64 { return x * x }

func banana(x []float64) float64 { return -x[0]*x[0]/8 - square(x[1]-x[0]*x[0]/2)/2 }

// assertMoments checks a converged run against exact means and variances, within four of its own standard errors.
func assertMoments(t *testing.T, r *Result, mean, variance []float64) {
	t.Helper()
	if !r.Converged {
		t.Fatal(r.Report())
	}
	squares := model.NewBlock(len(mean), r.Draws.Len())
	for j, column := range r.Columns() {
		testutil.AssertClose(t, "mean of "+r.Names[j], r.Mean[j], mean[j], 4*r.MCSE[j])
		vec.Affine(squares[j], column, 1, -mean[j])
		vec.Mul(squares[j], squares[j], squares[j])
	}
	for j, column := range squares {
		estimate, sd := stat.MeanStdDev(column, nil)
		vec.Affine(column, column, 1/sd, 0)
		testutil.AssertClose(t, "variance of "+r.Names[j], estimate, variance[j], 4*sd/math.Sqrt(newSplitChains(column, r.Chains).ess()))
	}
}

func TestEveryMethodOnAStudentPosterior(t *testing.T) {
	for _, method := range []Method{Adaptive, Metropolis, Haario, SCAM, Grand} {
		t.Run(string(method), func(t *testing.T) {
			r := testutil.Must(Sample(t.Context(), newDifferentiableTarget(1, newStudentLogPosterior(-4, -1, 0, 2, 6)), Start{Point: []float64{30}}, Options{Method: method}))
			assertMoments(t, r, []float64{0.0425173244}, []float64{1.0215592309})
		})
	}
}

func TestEveryMethodIgnoresUnits(t *testing.T) {
	mean, cov := []float64{3e-6, 5e3, -1e9}, mat.NewDense(3, 3, []float64{1e-12, 0.6e-3, 0, 0.6e-3, 1e6, -500, 0, -500, 1})
	distribution := testutil.Must(dist.Gaussian(parallel.Pool{}, mean, cov))
	for _, method := range []Method{Adaptive, Metropolis, Haario, SCAM, Grand} {
		t.Run(string(method), func(t *testing.T) {
			r := testutil.Must(Sample(t.Context(), OfLaw(distribution), Start{Point: []float64{1, 1, 1}}, Options{Method: method}))
			assertMoments(t, r, mean, []float64{1e-12, 1e6, 1})
		})
	}
}

func TestDefaultOnHardShapes(t *testing.T) {
	// Two skewed modes of unlike widths: the logs of two unit exponentials, one shrunk and moved.
	unlike := func(x []float64) float64 {
		u := 20 * (x[0] - 15)
		return math.Log(0.3*math.Exp(x[0]-math.Exp(x[0])) + 0.7*20*math.Exp(u-math.Exp(u)))
	}
	const euler, logVariance = 0.5772156649, math.Pi * math.Pi / 6
	gap := 15 - euler/20 + euler
	for _, c := range []struct {
		name           string
		f              func(x []float64) float64
		lo, hi, start  []float64
		mean, variance []float64
	}{
		{"banana", banana, nil, nil, []float64{5, -5}, []float64{0, 2}, []float64{4, 9}},
		{"three modes", newStudentLogPosterior(-9, -8, 0, 8, 9), nil, nil, []float64{8}, []float64{0}, []float64{50.5186548529}},
		{"unlike modes", unlike, nil, nil, []float64{15}, []float64{0.7*gap - euler}, []float64{0.21*gap*gap + logVariance*(0.3+0.7/400)}},
		{"tilted by 1e9", func(x []float64) float64 { return -square((x[0]+x[1])/1e-5)/2 - square((x[0]-x[1])/1e4)/2 },
			nil, nil, []float64{1, 1}, []float64{0, 0}, []float64{2.5e7, 2.5e7}},
		{"mode on a bound", func(x []float64) float64 { return x[1] - x[0] }, []float64{0, math.Inf(-1)}, []float64{math.Inf(1), 2},
			[]float64{0, 2}, []float64{1, 1}, []float64{1, 1}},
		{"poles at both bounds", func(x []float64) float64 { return -math.Log(x[0]*(1-x[0])) / 2 }, []float64{0}, []float64{1},
			[]float64{0.2}, []float64{0.5}, []float64{0.125}},
		{"far bounds", func(x []float64) float64 { return -x[0] * x[0] * 1e18 / 2 }, []float64{-1e12}, []float64{1e12},
			[]float64{1}, []float64{0}, []float64{1e-18}},
		{"NaN beyond the support", func(x []float64) float64 { return 2*math.Log(x[0]) - x[0] }, nil, nil, []float64{1}, []float64{3}, []float64{3}},
	} {
		for kind, target := range map[string]Target{"smooth": newDifferentiableTarget(len(c.start), c.f), "opaque": newBlackBoxTarget(len(c.start), c.f)} {
			if kind == "smooth" && c.name == "tilted by 1e9" {
				continue // its differences are not exact enough to pass for a gradient
			}
			t.Run(c.name+"/"+kind, func(t *testing.T) {
				target.Lo, target.Hi = c.lo, c.hi
				assertMoments(t, testutil.Must(Sample(t.Context(), target, Start{Point: c.start}, Options{})), c.mean, c.variance)
			})
		}
	}
}

// newSkewedWalkTarget is a random walk's first p values, whose steps have the density of the log of a unit exponential.
func newSkewedWalkTarget(p int) (target Target, mean, variance []float64) {
	b := tape.NewBuilder(p, 0)
	sum, last := b.Const(0), b.Const(0)
	for j, x := range b.Inputs() {
		step := b.Apply(tape.Sub, x, last)
		sum, last = b.Apply(tape.Add, sum, b.Apply(tape.Sub, step, b.Apply(tape.Exp, step))), x
		mean, variance = append(mean, -0.5772156649*float64(j+1)), append(variance, math.Pi*math.Pi/6*float64(j+1))
	}
	return Target{LogDensity: testutil.Must(b.Compile(newSignature(p), []tape.Node{sum}))}, mean, variance
}

func TestDefaultOnManySkewedInputs(t *testing.T) {
	if testing.Short() {
		t.Skip("slow under the race detector")
	}
	target, mean, variance := newSkewedWalkTarget(40)
	assertMoments(t, testutil.Must(Sample(t.Context(), target, Start{Point: make([]float64, 40)}, Options{Draws: 1000})), mean, variance)
}

func TestSCAMOnTermsMatchesTheWhole(t *testing.T) {
	target, _, _ := newSkewedWalkTarget(20)
	terms, x := splitByInput(target.LogDensity), make([]float64, 20)
	stream.Seed(1).Generator().Normal(x)
	for j := range x {
		moved := slices.Clone(x)
		moved[j] += 0.3
		change := func(m model.Model) float64 {
			return testutil.Must(model.EvaluatePoint(t.Context(), m, moved, nil))[0] - testutil.Must(model.EvaluatePoint(t.Context(), m, x, nil))[0]
		}
		testutil.AssertClose(t, "change", change(terms[j]), change(target.LogDensity), 1e-12)
	}
}

func TestStandardErrorsAreCalibrated(t *testing.T) {
	if testing.Short() {
		t.Skip("slow under the race detector")
	}
	const runs = 60
	var squares float64
	for seed := range runs {
		options := Options{Settings: stream.Settings{Seed: stream.Seed(seed)}, Draws: 1000}
		r := testutil.Must(Sample(t.Context(), newDifferentiableTarget(1, func(x []float64) float64 { return x[0] - math.Exp(x[0]) }), Start{Point: []float64{1}}, options))
		squares += square((r.Mean[0] + 0.5772156649) / r.MCSE[0])
	}
	testutil.AssertClose(t, "mean squared error, in standard errors", squares/runs, 1, 3.5*math.Sqrt(2.0/runs))
}

func TestGibbs(t *testing.T) {
	mixed := func(parts ...dist.Marginal) Target {
		return OfLaw(dist.Of(testutil.Must(dist.Mixture([]float64{0.3, 0.7}, parts))))
	}
	options, start := Options{Method: Gibbs, Draws: 10000}, Start{Point: []float64{0}}
	target := testutil.Must(mixed(testutil.Must(dist.Normal(-2, 1)), testutil.Must(dist.Normal(2, 1))).WithLikelihood(parallel.Pool{}, dist.Of(testutil.Must(dist.Normal(1, 3)))))
	assertMoments(t, testutil.Must(Sample(t.Context(), target, start, options)), []float64{1.0965943267}, []float64{3.1467997481})

	// Two flat components make a density of 0.25 on [-2, 0] and 0.1 on [0, 5], of which the likelihood keeps [-1, 3].
	target = testutil.Must(mixed(testutil.Must(dist.Uniform(-2, 0)), testutil.Must(dist.Uniform(-2, 5))).WithLikelihood(parallel.Pool{}, dist.Of(testutil.Must(dist.Uniform(-1, 3)))))
	mean := (-0.125 + 0.45) / 0.55
	assertMoments(t, testutil.Must(Sample(t.Context(), target, start, options)), []float64{mean}, []float64{(0.25/3+0.9)/0.55 - mean*mean})

	if r := testutil.Must(Sample(t.Context(), mixed(testutil.Must(dist.Normal(-40, 1)), testutil.Must(dist.Normal(40, 1))), start, options)); r.Converged {
		t.Errorf("components that never meet: %v", r.Report())
	}
}

func TestAJumpThatChangesVolume(t *testing.T) {
	b := tape.NewBuilder(1, 0)
	invert := testutil.Must(b.Compile(newSignature(1), []tape.Node{b.Apply(tape.Div, b.Const(1), b.Inputs()[0])}))
	distribution := dist.Of(testutil.Must(dist.Mixture([]float64{0.3, 0.7}, []dist.Marginal{testutil.Must(dist.Lognormal(-1, 0.1)), testutil.Must(dist.Lognormal(1, 0.1))})))
	for _, method := range []Method{Adaptive, Metropolis, SCAM, Gibbs} {
		r := testutil.Must(Sample(t.Context(), OfLaw(distribution), Start{Point: []float64{3}}, Options{Method: method, Jump: invert, Draws: 10000}))
		assertMoments(t, r, distribution.Mean(), distribution.Variance())
	}
}

func TestSampleReportsNonConvergence(t *testing.T) {
	wells := newDifferentiableTarget(1, func(x []float64) float64 { return -square(math.Abs(x[0])-30) / 2 })
	funnel := newDifferentiableTarget(3, func(x []float64) float64 { return -x[0]*x[0]/200 - x[0] - (x[1]*x[1]+x[2]*x[2])/2/math.Exp(x[0]) })
	for name, c := range map[string]struct {
		target  Target
		start   []float64
		options Options
	}{
		"a missed mode":     {wells, []float64{30}, Options{Method: Metropolis, Step: []float64{2}}},
		"a step too long":   {wells, []float64{30}, Options{Method: Metropolis, Step: []float64{1e9}}},
		"a step too short":  {wells, []float64{30}, Options{Method: Metropolis, Step: []float64{1e-9}}},
		"a flat direction":  {newBlackBoxTarget(2, func(x []float64) float64 { return -x[0] * x[0] }), []float64{1, 1}, Options{}},
		"no top":            {newBlackBoxTarget(1, func(x []float64) float64 { return x[0] }), []float64{1}, Options{}},
		"endless modes":     {newBlackBoxTarget(1, func(x []float64) float64 { return 30 * math.Cos(x[0]) }), []float64{1}, Options{}},
		"a very deep neck":  {funnel, []float64{1, 1, 1}, Options{Draws: 200, Warmup: 200}},
		"a spike of no use": {newBlackBoxTarget(1, func(x []float64) float64 { return math.Log(1 - math.Ceil(min(1, math.Abs(x[0]-1)))) }), []float64{1}, Options{}},
	} {
		if r, err := Sample(t.Context(), c.target, Start{Point: c.start}, c.options); err == nil && r.Converged {
			t.Errorf("%s: %v", name, r.Report())
		}
	}
}

func TestBoundsAreNeverCrossed(t *testing.T) {
	target := newBlackBoxTarget(1, func(x []float64) float64 {
		if x[0] < 0 || x[0] > 1 {
			panic("out of bounds")
		}
		return math.Log(x[0])
	})
	target.Lo, target.Hi = []float64{0}, []float64{1}
	for _, method := range []Method{Adaptive, Metropolis, Haario, SCAM, Grand} {
		assertMoments(t, testutil.Must(Sample(t.Context(), target, Start{Point: []float64{0.5}}, Options{Method: method})), []float64{2.0 / 3}, []float64{1.0 / 18})
	}
}

func TestResultsDoNotDependOnWorkers(t *testing.T) {
	run := func(pool int) []float64 {
		settings, target, start := stream.Settings{Workers: pool}, newDifferentiableTarget(2, banana), Start{Point: []float64{1, 1}}
		return slices.Concat(
			testutil.Must(Sample(t.Context(), target, start, Options{Settings: settings, Draws: 100, Warmup: 200})).Mean,
			testutil.Must(PMC(t.Context(), target, start, PMCOptions{Settings: settings, N: 1000, Rounds: 2})).Mean,
			testutil.Must(Variational(t.Context(), target, start, settings)).Mean,
			testutil.Must(Filter(t.Context(), newAutoregressiveSystem(1, 0.5), FilterOptions{Settings: settings})).ESS)
	}
	if one, many := run(1), run(5); !slices.Equal(one, many) {
		t.Errorf("%v with one worker, %v with five", one, many)
	}
}

func TestStepsDoNotAllocate(t *testing.T) {
	target, _, _ := newSkewedWalkTarget(10)
	for _, method := range []Method{Adaptive, Metropolis, SCAM, Grand} {
		s := testutil.Must(newSampler(t.Context(), target, Start{Point: make([]float64, 10)}, Options{Method: method, Warmup: 200}))
		w, draws := s.newChainState(t.Context(), 0, 1), model.NewBlock(10, 64)
		err := w.Warm(t.Context(), 200)
		if n := testing.AllocsPerRun(3, func() { err = errors.Join(err, w.Draw(t.Context(), draws)) }); n > 1 || err != nil {
			t.Errorf("%s: %v allocations for 64 draws, error %v", method, n, err)
		}
	}
}

func TestAPanicOrACancellationEndsTheCall(t *testing.T) {
	_, err := Sample(t.Context(), newBlackBoxTarget(1, func([]float64) float64 { panic("broken") }), Start{Point: []float64{0}}, Options{})
	if err == nil || !strings.Contains(err.Error(), "broken") {
		t.Errorf("a panic gave %v", err)
	}
	for _, limit := range []int{1, 20, 300, 5000} {
		ctx, cancel := context.WithCancel(t.Context())
		runs := 0
		_, err := Sample(ctx, newBlackBoxTarget(1, func(x []float64) float64 {
			if runs++; runs == limit {
				cancel()
			}
			return -x[0] * x[0]
		}), Start{Point: []float64{1}}, Options{Settings: stream.Settings{Workers: 1}})
		if cancel(); !errors.Is(err, context.Canceled) || runs > limit {
			t.Errorf("cancelled at run %d: %v after %d runs", limit, err, runs)
		}
	}
}

func BenchmarkSummarize(b *testing.B) {
	draws := model.NewBlock(2, 80000)
	for j, column := range draws {
		stream.Seed(j).Generator().Normal(column)
	}
	for b.Loop() {
		if p := testutil.Must(Summarize(parallel.NewPool(b.Context(), 0), []string{"a", "b"}, 4, draws)); math.Abs(p.ESS[0]/80000-1) > 0.05 {
			b.Fatal(p.Report())
		}
	}
}
