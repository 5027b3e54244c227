package sensitivity

import (
	"context"
	"flag"
	"math"
	"slices"
	"testing"

	"gonum.org/v1/gonum/integrate/quad"
	"gonum.org/v1/gonum/mathext"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/internal/testutil"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/stream"
)

var reliabilitySeedCount = flag.Int("reliability-seeds", 10, "the number of seeds for each problem in TestRareEventIntervalsCover")

// reliabilityProblem is the event margin(x) < 0 for independent inputs, with its probability in closed form or by quadrature.
type reliabilityProblem struct {
	name        string
	marginal    dist.Marginal
	dimension   int
	margin      func(x []float64) float64
	probability float64
}

func listReliabilityProblems() []reliabilityProblem {
	normal := testutil.Must(dist.Normal(0, 1))
	sum := func(x []float64) (total float64) {
		for _, value := range x {
			total += value
		}
		return total
	}
	expect := func(f func(z float64) float64, lo, hi float64) float64 {
		return quad.Fixed(func(z float64) float64 { return f(z) * math.Exp(normal.LogPDF(z)) }, lo, hi, 400, nil, 0)
	}
	// In the rotated coordinates a and b, the four branches are |a| > 3 + b^2/5 and |b| > 3.5.
	fourBranches := func(x []float64) float64 {
		a, b := (x[0]+x[1])/math.Sqrt2, (x[0]-x[1])/math.Sqrt2
		return min(3+0.2*b*b-math.Abs(a), math.Sqrt2*(3.5-math.Abs(b)))
	}
	return []reliabilityProblem{
		{"linear", normal, 10, func(x []float64) float64 { return 5.2 - sum(x)/math.Sqrt(10) }, dist.Phi(-5.2)},
		{"parabolic", normal, 2, func(x []float64) float64 { return 4.5 - x[0] + 0.2*x[1]*x[1] },
			expect(func(z float64) float64 { return dist.Phi(-4.5 - 0.2*z*z) }, -9, 9)},
		{"four branches", normal, 2, fourBranches, 2*dist.Phi(-3.5) + expect(func(b float64) float64 { return 2 * dist.Phi(-3-0.2*b*b) }, -3.5, 3.5)},
		{"product", normal, 2, func(x []float64) float64 { return 12 - x[0]*x[1] }, 2 * expect(func(z float64) float64 { return dist.Phi(-12 / z) }, 0.1, 12)},
		{"sum of exponentials", testutil.Must(dist.Gamma(1, 1)), 20, func(x []float64) float64 { return sum(x) - 5 }, mathext.GammaIncReg(20, 5)},
	}
}

func (p reliabilityProblem) propagate(ctx context.Context, method Method, n int, settings stream.Settings) (*Propagation, error) {
	signature := model.Signature{Name: "margin", Inputs: model.NumberedNames("x", p.dimension), Outputs: []string{"y"}, Positional: true}
	m := model.Func(signature, "a test", func(_ context.Context, x, _, y []float64) error { y[0] = p.margin(x); return nil })
	return Propagate(ctx, m, dist.Independent(dist.Diagonal, slices.Repeat([]dist.Marginal{p.marginal}, p.dimension)...),
		PropagateOptions{Sampling: Sampling{Settings: settings, N: n}, Method: method, Below: []float64{0}})
}

// go test ./stdlib/sensitivity -run RareEventIntervals -v -reliability-seeds 200 prints the coverage.
func TestRareEventIntervalsCover(t *testing.T) {
	for method, n := range map[Method]int{Subset: 30_000, FORM: 8000} {
		for _, p := range listReliabilityProblems() {
			if method == FORM && p.dimension == 20 { // see TestRareEventMethodsOnHardEvents
				continue
			}
			coveredCount, logWidth := 0, 0.0
			for seed := range *reliabilitySeedCount {
				r, err := p.propagate(t.Context(), method, n, stream.Settings{Seed: stream.Seed(seed)})
				if err != nil || r.Runs > n {
					t.Fatalf("%s, %s, seed %d: the error is %v; expected none within %d evaluations", method, p.name, seed, err, n)
				}
				low, high := r.ProbabilityCI.At(0, 0), r.ProbabilityCI.At(0, 1)
				coveredCount, logWidth = coveredCount+indicator(low <= p.probability && p.probability <= high), logWidth+math.Log(high/low)
			}
			count := float64(*reliabilitySeedCount)
			t.Logf("%s, %s: p = %.2g, coverage %.1f%%, upper over lower end %.2f", method, p.name, p.probability, 100*float64(coveredCount)/count, math.Exp(logWidth/count))
			// A coverage of 95% falls 3.5 standard errors short once in thousands of runs.
			if float64(coveredCount) < 0.95*count-3.5*math.Sqrt(0.95*0.05*count) || logWidth/count > math.Log(6) {
				t.Errorf("%s, %s: the intervals cover too seldom, or are too wide", method, p.name)
			}
		}
	}
}

func TestFORMIsExactForALinearMargin(t *testing.T) {
	p := listReliabilityProblems()[0]
	r := testutil.Must(p.propagate(t.Context(), FORM, 1000, stream.Settings{}))
	testutil.AssertClose(t, "the probability over the exact one", r.Probability[0]/p.probability, 1, 1e-5)
	testutil.AssertClose(t, "the reliability index", r.ReliabilityIndex[0], 5.2, 1e-6)
	testutil.AssertAllClose(t, "the design point", r.DesignPoint.RawRowView(0), slices.Repeat([]float64{5.2 / math.Sqrt(10)}, 10), 1e-5)
}

func TestRareEventsDoNotDependOnWorkers(t *testing.T) {
	for _, method := range []Method{Subset, FORM} {
		estimate := func(workerCount int) []float64 {
			return testutil.Must(listReliabilityProblems()[2].propagate(t.Context(), method, 10_000, stream.Settings{Workers: workerCount})).Probability
		}
		testutil.AssertAllClose(t, string(method), estimate(3), estimate(1), 0)
	}
}

func TestRareEventMethodsOnHardEvents(t *testing.T) {
	normal := testutil.Must(dist.Normal(0, 1))
	impossible := reliabilityProblem{marginal: normal, dimension: 2, margin: func(x []float64) float64 { return 2 - math.Sin(x[0]) }}
	if r := testutil.Must(impossible.propagate(t.Context(), Subset, 50_000, stream.Settings{})); r.Probability[0] != 0 || !(r.ProbabilityCI.At(0, 1) < 1e-7) {
		t.Errorf("an impossible event has the probability %v, up to %v", r.Probability[0], r.ProbabilityCI.At(0, 1))
	}
	_, err := impossible.propagate(t.Context(), FORM, 5000, stream.Settings{})
	testutil.AssertErrorContains(t, err, "no design point")
	sphere := reliabilityProblem{marginal: normal, dimension: 3, margin: func(x []float64) float64 { return 30 - x[0]*x[0] - x[1]*x[1] - x[2]*x[2] }}
	_, err = sphere.propagate(t.Context(), FORM, 5000, stream.Settings{})
	testutil.AssertErrorContains(t, err, "more than 8 design points")
	_, err = listReliabilityProblems()[4].propagate(t.Context(), FORM, 8000, stream.Settings{})
	testutil.AssertErrorContains(t, err, "too far from its tangent planes")
}

func TestWilksRanks(t *testing.T) {
	// Wilks' sample sizes for a 95% bound on the 95% quantile, and the textbook interval of a median.
	for _, c := range []struct {
		n            int
		level        float64
		lower, upper int
	}{{58, 0.95, 50, 58}, {59, 0.95, 49, 58}, {59, 0.05, 0, 9}, {100, 0.5, 39, 60}, {5, 0.5, -1, 4}} {
		if lower, upper := findWilksRanks(c.n, c.level); lower != c.lower || upper != c.upper {
			t.Errorf("n = %d, level %v: the ranks are %d and %d; expected %d and %d", c.n, c.level, lower, upper, c.lower, c.upper)
		}
	}
}
