package sensitivity

import (
	"context"
	"errors"
	"math"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/internal/modeltest"
	"github.com/wellposed/wellposed/stdlib/internal/testutil"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/stream"
	"github.com/wellposed/wellposed/stdlib/tape"
)

func TestMomentsOfALinearModel(t *testing.T) {
	for _, method := range []Method{QMC, MonteCarlo} {
		o := PropagateOptions{Sampling: newSampling(100_003, 1), Method: method, Above: []float64{1}}
		o.Workers = 1
		g, distribution := newLinearModel(2, 1, 1, 0, 2), newGaussian(2, 1, 0.5, 0.5, 1)
		r := testutil.Must(Propagate(t.Context(), g, distribution, o))
		testutil.AssertAllClose(t, "mean", r.Mean, []float64{0, 0}, 4*r.SE[1])
		testutil.AssertAllClose(t, "cov", num.AsDense(r.Cov).RawMatrix().Data, []float64{3, 3, 3, 4}, 0.06)
		testutil.AssertAllClose(t, "probability", r.Probability, []float64{dist.Phi(-1 / math.Sqrt(3)), dist.Phi(-0.5)}, 0.005)
		testutil.AssertAllClose(t, "quantiles", r.Quantiles.RawRowView(1), []float64{-4.6527, -3.2897, 0, 3.2897, 4.6527}, 0.1)
		if plain := 2 / math.Sqrt(100_003); (method == MonteCarlo) != (r.SE[1] > plain/10) || r.SE[1] > 1.02*plain {
			t.Errorf("with method %v, se is %g against %g for random samples", method, r.SE[1], plain)
		}
		o.Workers = 5
		if again := testutil.Must(Propagate(t.Context(), g, distribution, o)); !reflect.DeepEqual(again, r) {
			t.Errorf("5 workers give %v, and one gives %v", again.Mean, r.Mean)
		}
	}
}

func TestMomentsAtAnyScale(t *testing.T) {
	for _, c := range []struct{ mean, sd float64 }{{1e9, 1}, {0, 1e-200}, {1e200, 1e195}} {
		r := testutil.Must(Propagate(t.Context(), newLinearModel(1, 1), dist.Of(testutil.Must(dist.Normal(c.mean, c.sd))), PropagateOptions{}))
		testutil.AssertAllClose(t, "mean and sd, in sds", []float64{(r.Mean[0] - c.mean) / c.sd, r.SD[0] / c.sd}, []float64{0, 1}, 1e-3)
	}
	r := testutil.Must(Propagate(t.Context(), newLinearModel(1, 1), dist.Fixed([]float64{0.1}), PropagateOptions{Sampling: newSampling(7, 0)}))
	testutil.AssertAllClose(t, "a constant's mean, sd and se", slices.Concat(r.Mean, r.SD, r.SE), []float64{0.1, 0, 0}, 0)
}

func TestQuantilesUseTheWholeSample(t *testing.T) {
	var mutex sync.Mutex
	var seen []float64
	g := newBlackBox(1, func(x []float64) float64 {
		y := math.Exp(5 * max(x[0], -0.5)) // an atom and a long tail
		if x[0] > 0.1 && x[0] < 0.2 {
			return math.NaN()
		}
		mutex.Lock()
		defer mutex.Unlock()
		seen = append(seen, y)
		return y
	})
	for _, n := range []int{2, 100, 200_001} {
		seen = nil
		o := PropagateOptions{Sampling: newSampling(n, 3), Method: MonteCarlo, Levels: []float64{0.99999, 0, 0.1, 0.32, 0.5, 1}}
		o.Drop = true
		r := testutil.Must(Propagate(t.Context(), g, newStandardNormal(1), o))
		slices.Sort(seen)
		for i, level := range o.Levels {
			if actual, expected := r.Quantiles.At(0, i), num.Quantile(seen, level); actual != expected || r.QuantileDraws != len(seen) {
				t.Errorf("n = %d: the %v quantile is %v from %d samples, expected %v from %d", n, level, actual, r.QuantileDraws, expected, len(seen))
			}
		}
	}
}

func TestQuantileWindowIsExactAndSmall(t *testing.T) {
	for _, grid := range []float64{1, 30, 1e9} {
		all := make([]float64, 1<<17)
		stream.Seed(grid).Generator().Normal(all)
		for i, x := range all {
			all[i] = math.Round(x * grid)
		}
		sorted := num.SortedCopy(all)
		for _, level := range []float64{0, 1e-4, 0.31, 0.5, 1} {
			w := newQuantileWindow(level, slices.Clone(all[:64]))
			for n := 64; n < len(all); n *= 2 {
				w.add(all[n : 2*n])
				w.narrow()
			}
			if actual, expected := w.computeQuantile(w.level), num.Quantile(sorted, level); actual != expected || len(w.inside) > 3000 {
				t.Errorf("grid %g, level %g: got %v from %d kept, expected %v", grid, level, actual, len(w.inside), expected)
			}
		}
	}
}

func TestProbabilityIntervals(t *testing.T) {
	// Newcombe (1998) gives these for the score interval with continuity correction.
	testutil.AssertAllClose(t, "81 of 263", []float64{computeWilsonBound(81, 263, -1), computeWilsonBound(81, 263, 1)}, []float64{0.2535, 0.3682}, 5e-5)
	testutil.AssertAllClose(t, "0 of 20", []float64{computeWilsonBound(0, 20, -1), computeWilsonBound(0, 20, 1)}, []float64{0, 0.2005}, 5e-5)

	g := newTracedModel(1, func(f formula, x []tape.Node) []tape.Node {
		return []tape.Node{f.Apply(tape.Sqrt, f.add(x[0], f.Const(-0.2)))}
	})
	o := PropagateOptions{Above: []float64{math.Sqrt(0.7)}}
	o.Drop = true
	r := testutil.Must(Propagate(t.Context(), g, newUnitCube(1), o))
	testutil.AssertAllClose(t, "probability", r.Probability, []float64{0.125}, 1e-3)
	testutil.AssertAllClose(t, "interval with a fifth failed", r.ProbabilityCI.RawRowView(0), []float64{0.1, 0.3}, 0.004)
}

// fittedMean is a normal distribution of sd 1 whose mean was estimated as 0, with a standard error of 0.2.
type fittedMean struct{ err error }

func (fittedMean) FittedLaw() *dist.Law { return newStandardNormal(1) }

func (f fittedMean) PlausibleLaws(_ context.Context, n int, _ stream.Seed) (distributions []*dist.Law, _ error) {
	for i := range n {
		distributions = append(distributions, dist.Of(testutil.Must(dist.Normal(0.2*dist.PhiInverse((float64(i)+0.5)/float64(n)), 1))))
	}
	return distributions, f.err
}

func TestEstimationErrorWidensIntervals(t *testing.T) {
	o := PropagateOptions{Sampling: newSampling(1<<13, 0), Above: []float64{1}}
	r := testutil.Must(PropagateEstimate(t.Context(), newLinearModel(1, 1), fittedMean{}, o))
	testutil.AssertAllClose(t, "se", r.SE, []float64{0.2}, 0.005)
	testutil.AssertAllClose(t, "mean_ci", r.MeanCI.RawRowView(0), []float64{-0.392, 0.392}, 0.015)
	testutil.AssertAllClose(t, "probability", r.Probability, []float64{dist.Phi(-1)}, 1e-3)
	testutil.AssertAllClose(t, "probability_ci", r.ProbabilityCI.RawRowView(0), []float64{dist.Phi(-1.392), dist.Phi(-0.608)}, 0.01)

	atBoundary := fittedMean{errors.New("no standard errors")}
	if _, err := PropagateEstimate(t.Context(), newLinearModel(1, 1), atBoundary, o); !errors.Is(err, atBoundary.err) {
		t.Errorf("got %v, expected an error instead of an interval that is too narrow", err)
	}
	if text := testutil.Must(PropagateEstimate(t.Context(), newLinearModel(1, 1), atBoundary, PropagateOptions{})).Report().String(); !strings.Contains(text, "omit") {
		t.Errorf("the report should say what it omits:\n%s", text)
	}
}

func TestModelErrorDoesNotAverageOut(t *testing.T) {
	g, distribution := modeltest.AddConstantError(newLinearModel(1, 1), 0.5), newUnitCube(1)
	r := testutil.Must(Propagate(t.Context(), g, distribution, PropagateOptions{}))
	testutil.AssertAllClose(t, "se and mean_ci", append(r.SE, r.MeanCI.RawRowView(0)...), []float64{0.5, 0, 1}, 1e-3)
	if text := testutil.Must(Analyze(t.Context(), g, distribution, Options{})).Report().String(); !strings.Contains(text, "tenth") {
		t.Errorf("the report should warn about the emulator:\n%s", text)
	}
}

func BenchmarkPropagate(b *testing.B) {
	// A product of powers of lognormals is lognormal, so its mean is known.
	g := newTracedModel(4, func(f formula, x []tape.Node) []tape.Node {
		depth := f.pow(f.Apply(tape.Div, x[0], f.mul(x[1], f.Apply(tape.Sqrt, x[2]))), 0.6)
		return []tape.Node{f.add(x[3], depth), f.Apply(tape.Div, x[0], depth)}
	})
	distribution, unit := newIID(4, testutil.Must(dist.Lognormal(0, 0.1))), 0.01/2
	for b.Loop() {
		r := testutil.Must(Propagate(b.Context(), g, distribution, PropagateOptions{Sampling: newSampling(1<<22, 0), Method: MonteCarlo}))
		testutil.AssertAllClose(b, "mean", r.Mean, []float64{math.Exp(unit) + math.Exp(0.81*unit), math.Exp(0.61 * unit)}, 3e-4)
	}
}
