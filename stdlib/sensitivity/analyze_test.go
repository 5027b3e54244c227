package sensitivity

import (
	"context"
	"errors"
	"math"
	"math/bits"
	"reflect"
	"runtime"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/internal/testutil"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/parallel"
	"github.com/wellposed/wellposed/stdlib/tape"
)

func TestIshigamiToSecondOrder(t *testing.T) {
	g, distribution := newIshigami()
	r := testutil.Must(Analyze(t.Context(), g, distribution, Options{Sampling: newSampling(1<<15, 1), Second: true, Shapley: true}))
	s0, s1, s02 := computeIshigamiIndices()
	testutil.AssertAllClose(t, "first", r.First, []float64{s0, s1, 0}, 0.005)
	testutil.AssertAllClose(t, "total", r.Total, []float64{s0 + s02, s1, s02}, 0.005)
	testutil.AssertAllClose(t, "second", r.Second.RawMatrix().Data, []float64{0, 0, s02, 0, 0, 0, s02, 0, 0}, 0.005)
	testutil.AssertAllClose(t, "shapley", r.Shapley, []float64{s0 + s02/2, s1, s02 / 2}, 0.01)
	testutil.AssertAllClose(t, "sum of shapley", []float64{vec.Sum(r.Shapley)}, []float64{1}, 1e-12)
	if text := r.Report().String(); !strings.Contains(text, "~0") || !strings.Contains(text, "x0 and x2") {
		t.Errorf("the report should show a zero and the one interaction:\n%s", text)
	}
}

// A model caches its fused tape and the scratch space of earlier analyses.
func TestCachedTapeAndScratchDoNotChangeResults(t *testing.T) {
	used, _ := newIshigami()
	wide := testutil.Must(dist.Uniform(-3, 3))
	for turn := range 24 {
		parts := []dist.Marginal{wide, wide, wide}
		if turn/4%3 > 0 {
			parts[turn/12] = dist.Point{Value: float64(turn / 4 % 3)}
		}
		distribution, o := dist.Independent(dist.Diagonal, parts...), Options{Sampling: newSampling(2048+1001*(turn%3), turn), Second: turn%4 == 3}
		fresh, _ := newIshigami()
		actual, expected := testutil.Must(Analyze(t.Context(), used, distribution, o)), testutil.Must(Analyze(t.Context(), fresh, distribution, o))
		if !reflect.DeepEqual(actual.Indices, expected.Indices) {
			t.Errorf("turn %d: got %v, expected %v", turn, actual.Total, expected.Total)
		}
	}
}

func TestIntervalsCoverIshigami(t *testing.T) {
	g, distribution := newIshigami()
	s0, s1, s02 := computeIshigamiIndices()
	truth := [][]float64{{s0, s1, 0}, {s0 + s02, s1, s02}, {s0 + s02/2, s1, s02 / 2}}
	const seeds = 200
	if testing.Short() {
		t.Skip("400 analyses")
	}
	var covered [3][3]int
	for seed := range 2 * seeds {
		r := testutil.Must(Analyze(t.Context(), g, distribution, Options{Sampling: newSampling(1<<12, seed), Shapley: seed >= seeds}))
		for kind, c := range r.listColumns() {
			if seed >= seeds && c.name != "Shapley" {
				continue
			}
			for j, expected := range truth[kind] {
				covered[kind][j] += indicator(c.intervals.At(j, 0) <= expected && expected <= c.intervals.At(j, 1))
			}
		}
	}
	t.Logf("of %d seeds, first, total and Shapley were covered in %v", seeds, covered)
	for _, kind := range covered {
		if min(kind[0], kind[1], kind[2]) < seeds*9/10 {
			t.Errorf("an interval covered the truth less than 90%% of the time: %v", covered)
		}
	}
}

func TestResultsAreIndependentOfModelKindAndWorkers(t *testing.T) {
	g, distribution := newIshigami()
	hidden := model.BlackBox(g.Signature(), model.Traits{BlackBox: "hidden"}, func() model.Runner { return g.NewEvaluator() })
	o := Options{Sampling: newSampling(5003, 2), Second: true, Shapley: true}
	o.Workers = 1
	expected := testutil.Must(Analyze(t.Context(), g, distribution, o))
	for i, m := range []model.Model{g, hidden, budgetedModel{g, func() int { return 1e6 }}} {
		o.Workers = 7
		if actual := testutil.Must(Analyze(t.Context(), m, distribution, o)); !reflect.DeepEqual(actual.Indices, expected.Indices) || actual.Runs != 8*5003 {
			t.Errorf("model %d on 7 workers gives %v from %d evaluations, expected %v", i, actual.Total, actual.Runs, expected.Total)
		}
	}
}

func TestFusedTapeRecomputesOnlyDependentOperations(t *testing.T) {
	var calls atomic.Int64
	slow := newBlackBox(1, func(x []float64) float64 { calls.Add(1); return x[0] })
	g := newTracedModel(5, func(f formula, x []tape.Node) []tape.Node {
		x[0] = f.Call(slow, x[:1], nil)[0]
		return []tape.Node{f.add(x...)}
	})
	r := testutil.Must(Analyze(t.Context(), g, newUnitCube(5), Options{Sampling: newSampling(4096, 1)}))
	testutil.AssertAllClose(t, "first", r.First, []float64{0.2, 0.2, 0.2, 0.2, 0.2}, 0.02)
	if calls.Load() != 2*4096 {
		t.Errorf("the inner model ran %d times, expected twice for each base sample", calls.Load())
	}
}

func TestCorrelatedInputs(t *testing.T) {
	r := testutil.Must(Analyze(t.Context(), newLinearModel(1, 1, 2, 0), newGaussian(3, 1, 0, 0, 0, 1, 0.5, 0, 0.5, 1), Options{Sampling: newSampling(1<<14, 1)}))
	testutil.AssertAllClose(t, "first", r.First, []float64{0.2, 0.8, 0.2}, 0.01)
	testutil.AssertAllClose(t, "total", r.Total, []float64{0.2, 0.6, 0}, 0.01)
	testutil.AssertAllClose(t, "shapley", r.Shapley, []float64{0.2, 0.7, 0.1}, 0.01)
}

// For a linear model of Gaussians every subset's explained variance has a closed form, so Shapley's sum is exact.
func TestShapleyMatchesTheSumOverSubsets(t *testing.T) {
	h := []float64{1, -2, 0.5, 0, 3, 1, 2}
	for _, p := range []int{2, 5, maxEnumeratedArguments + 1} {
		checkShapley(t, h[:p])
	}
}

func checkShapley(t *testing.T, h []float64) {
	t.Helper()
	p := len(h)
	cov, parts := mat.NewSymDense(p, nil), make([]*dist.Law, p)
	for i := range p {
		for j := range i + 1 {
			cov.SetSym(i, j, math.Pow(-0.7, float64(i-j)))
		}
		parts[i] = dist.Of(testutil.Must(dist.Gamma(2, 1)))
	}
	var covH mat.VecDense
	covH.MulVec(cov, mat.NewVecDense(p, h))
	explained := func(subset int) (fraction float64, size int) {
		var members []int
		var b []float64
		for j := range p {
			if subset>>j&1 == 1 {
				members, b = append(members, j), append(b, covH.AtVec(j))
			}
		}
		if subset == 0 {
			return 0, 0
		}
		var block mat.SymDense
		var solved mat.VecDense
		block.SubsetSym(cov, members)
		testutil.Must(0, solved.SolveVec(&block, mat.NewVecDense(len(b), b)))
		return vec.Dot(b, solved.RawVector().Data) / vec.Dot(h, covH.RawVector().Data), len(b)
	}
	expected := make([]float64, p)
	for subset := range 1<<p - 1 {
		without, size := explained(subset)
		for j := range p {
			with, _ := explained(subset | 1<<j)
			expected[j] += (with - without) * math.Gamma(float64(size+1)) * math.Gamma(float64(p-size)) / math.Gamma(float64(p+1))
		}
	}
	// The model inverts the gamma marginals, which leaves the indices unchanged.
	link := dist.LinkOf(parts[0].Marginals()[0])
	g := newBlackBox(p, func(x []float64) (sum float64) {
		for j, weight := range h {
			sum += weight * link.Invert(x[j])
		}
		return sum
	})
	distribution := testutil.Must(dist.Joint(parallel.Pool{}, g.Signature().Inputs, parts, cov))
	r := testutil.Must(Analyze(t.Context(), g, distribution, Options{Sampling: newSampling(1<<12, 1)}))
	testutil.AssertAllClose(t, "shapley", r.Shapley, expected, 0.02)
}

// In a product of independent factors of mean 1, each subset's partial variance is divided equally among its members.
func TestShapleyOfManyIndependentInputs(t *testing.T) {
	const p = 9
	g, _ := newGFunction(p)
	expected := make([]float64, p)
	for set := uint(1); set < 1<<p; set++ {
		part := 1.0
		for j := range p {
			part *= math.Pow(3*math.Pow(1+float64(j)/2, 2), -float64(set>>j&1))
		}
		for j := range p {
			expected[j] += float64(set>>j&1) * part / float64(bits.OnesCount(set))
		}
	}
	vec.Affine(expected, expected, 1/vec.Sum(expected), 0)
	r := testutil.Must(Analyze(t.Context(), g, newUnitCube(p), Options{Sampling: newSampling(1<<16, 1), Shapley: true}))
	testutil.AssertAllClose(t, "shapley", r.Shapley, expected, 0.015)
}

func TestOutputsOfAnyScale(t *testing.T) {
	g := newTracedModel(3, func(f formula, x []tape.Node) []tape.Node {
		u, v := f.add(x[0], f.mul(f.Const(2), x[2])), f.add(f.mul(f.Const(3), x[0]), x[2])
		one := f.add(f.pow(f.Apply(tape.Sin, x[0]), 2), f.pow(f.Apply(tape.Cos, x[0]), 2))
		return []tape.Node{f.add(u, f.Const(1e9)), v, f.mul(u, f.Const(1e-250)), one}
	})
	flat := testutil.Must(dist.Uniform(0, 1))
	r := testutil.Must(Analyze(t.Context(), g, dist.Independent(dist.Diagonal, flat, dist.Point{Value: 7}, flat), Options{}))
	for k, expected := range [][]float64{{0.2, 0, 0.8}, {0.9, 0, 0.1}, {0.2, 0, 0.8}} {
		testutil.AssertAllClose(t, "first", mat.Col(nil, k, r.ByOutput.First), expected, 1e-3)
	}
	testutil.AssertAllClose(t, "total of the summed variance", r.Total, []float64{10.0 / 15, 0, 5.0 / 15}, 1e-3)
	if !math.IsNaN(r.ByOutput.Total.At(0, 3)) || !strings.Contains(r.Report().String(), "y3 is constant") {
		t.Errorf("the last output should be called constant:\n%v", r.Report())
	}
	if figures := testutil.Must(r.Figures(t.Context())); len(figures) != 3 || figures[0].Categories[0] != "x2" {
		t.Errorf("expected bars for the three outputs that vary, ranked; got %v", figures)
	}
}

func TestTolerance(t *testing.T) {
	g, distribution := newIshigami()
	r := testutil.Must(Analyze(t.Context(), g, distribution, Options{Tol: 0.01}))
	for _, c := range r.listColumns() {
		for j := range 3 {
			if width := c.intervals.At(j, 1) - c.intervals.At(j, 0); width > 0.01 || !r.Converged || r.Runs != 5*r.N {
				t.Errorf("%s[%d] has an interval %g wide after %d evaluations", c.name, j, width, r.Runs)
			}
		}
	}
	var evaluations atomic.Int64
	expensive := budgetedModel{newBlackBox(2, func(x []float64) float64 { evaluations.Add(1); return x[0] * x[1] }), func() int { return 1000 - int(evaluations.Load()) }}
	r = testutil.Must(Analyze(t.Context(), expensive, newUnitCube(2), Options{Tol: 0.001}))
	if r.Converged || !strings.HasPrefix(r.Report().Title, "Not converged") || evaluations.Load() != 512 {
		t.Errorf("after %d evaluations, the report is %q", evaluations.Load(), r.Report().Title)
	}
	if _, err := Analyze(t.Context(), expensive, newUnitCube(2), Options{Sampling: newSampling(256, 0)}); !errors.Is(err, errBudget) || evaluations.Load() != 512 {
		t.Errorf("got %v after %d evaluations, expected a budget error before any further evaluation", err, evaluations.Load())
	}
}

func TestFailedEvaluations(t *testing.T) {
	g := newTracedModel(2, func(f formula, x []tape.Node) []tape.Node {
		return []tape.Node{f.add(x[0], x[1], f.mul(f.Const(0), f.Apply(tape.Log, f.add(x[0], f.Const(-0.5)))))}
	})
	o := Options{Sampling: newSampling(1<<15, 0)}
	var failure *model.Failure
	if _, err := Analyze(t.Context(), g, newUnitCube(2), o); !errors.As(err, &failure) || failure.Inputs[0] > 0.5 {
		t.Errorf("got %v, expected a failed input", err)
	}
	o.Drop = true
	r := testutil.Must(Analyze(t.Context(), g, newUnitCube(2), o))
	testutil.AssertAllClose(t, "first", r.First, []float64{0.2, 0.8}, 0.01)
	testutil.AssertAllClose(t, "failed fraction", []float64{float64(r.Failed) / float64(r.Runs)}, []float64{0.5}, 1e-3)
	if _, err := Analyze(t.Context(), newBlackBox(2, func([]float64) float64 { return math.NaN() }), newUnitCube(2), o); !errors.As(err, &failure) {
		t.Errorf("got %v when every evaluation fails", err)
	}
}

func TestRareEventIsNotReportedAsConstant(t *testing.T) {
	var passed atomic.Bool
	g := newBlackBox(2, func(x []float64) float64 {
		if x[0]+x[1] > 3.5 {
			passed.Store(true)
			return 1
		}
		return 0
	})
	unmeasured := 0
	for seed := range 40 {
		passed.Store(false)
		r := testutil.Must(Analyze(t.Context(), g, newStandardNormal(2), Options{Sampling: newSampling(64, seed)}))
		if r.Constant[0] == passed.Load() {
			t.Errorf("seed %d: constant is %v", seed, r.Constant[0])
		}
		unmeasured += indicator(strings.Contains(r.Report().String(), "too rarely"))
	}
	if unmeasured == 0 {
		t.Error("the event never showed only in the mixed evaluations")
	}
}

func TestHeavyTailIsReported(t *testing.T) {
	for dof, heavy := range map[float64]bool{1.5: true, 30: false} {
		distribution := newIID(2, testutil.Must(dist.Student(dof, 0, 1)))
		r, p := testutil.Must(Analyze(t.Context(), newLinearModel(1, 1, 1), distribution, Options{})), testutil.Must(Propagate(t.Context(), newLinearModel(1, 1, 1), distribution, PropagateOptions{}))
		if r.HeavyTail[0] != heavy || p.HeavyTail[0] != heavy || strings.Contains(r.Report().String(), "Heavy tail") != heavy {
			t.Errorf("with %v degrees of freedom, the tail is heavy: %v and %v", dof, r.HeavyTail, p.HeavyTail)
		}
	}
}

func TestMemoryIsIndependentOfSampleSize(t *testing.T) {
	g, distribution := newLinearModel(1, 1, 2), newUnitCube(2)
	allocated := func(n int) uint64 {
		var before, after runtime.MemStats
		o := newSampling(n, 0)
		o.Workers = 1
		runtime.ReadMemStats(&before)
		testutil.Must(Analyze(t.Context(), g, distribution, Options{Sampling: o}))
		testutil.Must(Propagate(t.Context(), g, distribution, PropagateOptions{Sampling: o}))
		runtime.ReadMemStats(&after)
		return after.TotalAlloc - before.TotalAlloc
	}
	if small, large := allocated(1<<16), allocated(1<<20); large > small+1<<17 {
		t.Errorf("%d bytes for 2^16 samples, but %d for 2^20", small, large)
	}
}

func TestCancellation(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	var calls atomic.Int64
	g := newBlackBox(1, func(x []float64) float64 {
		if calls.Add(1) == 5000 {
			cancel()
		}
		return x[0]
	})
	if _, err := Analyze(ctx, g, newUnitCube(1), Options{Sampling: newSampling(1<<40, 0)}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func BenchmarkIshigami(b *testing.B) {
	g, distribution := newIshigami()
	s0, s1, s02 := computeIshigamiIndices()
	for _, n := range []int{1 << 16, 1 << 18, 1 << 24} {
		b.Run(strconv.Itoa(n), func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				testutil.AssertAllClose(b, "total", testutil.Must(Analyze(b.Context(), g, distribution, Options{Sampling: newSampling(n, 0)})).Total, []float64{s0 + s02, s1, s02}, 0.003)
			}
		})
	}
}

func BenchmarkGFunction50(b *testing.B) {
	g, total := newGFunction(50)
	for b.Loop() {
		testutil.AssertAllClose(b, "total", testutil.Must(Analyze(b.Context(), g, newUnitCube(50), Options{})).Total, total, 0.05)
	}
}
