package mcmc

import (
	"context"
	"math"
	"slices"
	"testing"

	"github.com/wellposed/wellposed/stdlib/internal/testutil"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/stream"
	"github.com/wellposed/wellposed/stdlib/tape"
)

// newFunnelTarget is the normalized density of v ~ N(0, sd^2) and of p - 1 inputs x ~ N(0, exp(v)).
func newFunnelTarget(p int, sd float64) Target {
	b := tape.NewBuilder(p, 0)
	v := b.Inputs()[0]
	scale := func(x tape.Node, factor float64) tape.Node { return b.Apply(tape.Mul, x, b.Const(factor)) }
	sum := b.Apply(tape.Add, scale(b.Apply(tape.Mul, v, v), 1/(sd*sd)), scale(v, float64(p-1)))
	for _, x := range b.Inputs()[1:] {
		sum = b.Apply(tape.Add, sum, b.Apply(tape.Div, b.Apply(tape.Mul, x, x), b.Apply(tape.Exp, v)))
	}
	logp := b.Apply(tape.Sub, scale(sum, -0.5), b.Const(float64(p)*num.LogSqrtTwoPi+math.Log(sd)))
	return Target{LogDensity: testutil.Must(b.Compile(newSignature(p), []tape.Node{logp}))}
}

func TestFunnelConvergesAsWritten(t *testing.T) {
	r := testutil.Must(Sample(t.Context(), newFunnelTarget(3, 3), Start{Point: make([]float64, 3)}, Options{}))
	if !r.Converged || r.HeavyTail[0] {
		t.Fatal(r.Report())
	}
	testutil.AssertClose(t, "mean of v", r.Mean[0], 0, 4*r.MCSE[0])
	// The standard error of a 2.5% normal quantile is 2.67 sd over the square root of the effective sample size.
	testutil.AssertAllClose(t, "interval of v", r.Interval.RawRowView(0), []float64{-1.96 * 3, 1.96 * 3}, 4*2.67*3/math.Sqrt(r.TailESS[0]))
}

func TestEvidenceOfAFunnelHasCalibratedErrors(t *testing.T) {
	if testing.Short() {
		t.Skip("slow under the race detector")
	}
	const runCount = 6
	var squares float64
	for seed := range runCount {
		r := testutil.Must(PMC(t.Context(), newFunnelTarget(4, 2), Start{Point: make([]float64, 4)}, PMCOptions{Settings: stream.Settings{Seed: stream.Seed(seed)}}))
		squares += square(r.LogEvidence / r.LogEvidenceSE)
		testutil.AssertClose(t, "sd of v", r.SD[0], 2, 4*2/math.Sqrt(r.ESS))
	}
	if squares > 22.46 { // the 99.9% quantile of chi-square with 6 degrees of freedom
		t.Errorf("the squared errors, in standard errors, sum to %v", squares)
	}
}

func TestHeavyTailIsReachedAndMarked(t *testing.T) {
	// The last is a likelihood with a plateau, e^-7 below its peak, under a lognormal prior whose mass is far from the peak.
	plateau := func(x []float64) float64 {
		u := math.Log(x[0])
		return -7*square(-math.Expm1(-3*u)) - square(u/20)/2 - u
	}
	for _, c := range []struct {
		name    string
		f       func(x []float64) float64
		lo      []float64
		isHeavy bool
		// above is the exact probability of x > threshold.
		threshold, above float64
	}{
		{"Cauchy", func(x []float64) float64 { return -math.Log1p(x[0] * x[0]) }, nil, true, 30, math.Atan(1.0/30) / math.Pi},
		{"Student 2", func(x []float64) float64 { return -1.5 * math.Log(2+x[0]*x[0]) }, nil, true, 7, 0.5 - 3.5/math.Sqrt(51)},
		{"Laplace", func(x []float64) float64 { return -math.Abs(x[0]) }, nil, false, 4, math.Exp(-4) / 2},
		{"distant mode", func(x []float64) float64 {
			return math.Log(0.99*math.Exp(-square(x[0])/2) + 0.01*math.Exp(-square(x[0]-25)/2))
		}, nil, false, 12, 0.01},
		{"plateau", plateau, []float64{0}, true, math.E, integratePlateau(plateau, 1) / integratePlateau(plateau, -2)},
	} {
		target := newDifferentiableTarget(1, c.f)
		target.Lo = c.lo
		r := testutil.Must(Sample(t.Context(), target, Start{Point: []float64{1.1}}, Options{}))
		if !r.Converged || r.HeavyTail[0] != c.isHeavy || math.IsNaN(r.MCSE[0]) != c.isHeavy {
			t.Errorf("%s: %v", c.name, r.Report())
		}
		above := slices.DeleteFunc(slices.Clone(r.Columns()[0]), func(x float64) bool { return x <= c.threshold })
		testutil.AssertClose(t, c.name, float64(len(above))/float64(r.Draws.Len()), c.above, 4*math.Sqrt(c.above/min(r.TailESS[0], 4000)))
	}
}

// integratePlateau integrates exp(f) over log x > from by the midpoint rule.
func integratePlateau(f func(x []float64) float64, from float64) (sum float64) {
	const step = 0.002
	for u := from + step/2; u < 150; u += step {
		sum += math.Exp(f([]float64{math.Exp(u)})+u) * step
	}
	return sum
}

func TestFailuresThatTruncateAreAnError(t *testing.T) {
	target, start := newBlackBoxTarget(1, func(x []float64) float64 { return -x[0]*x[0]/2 + 0*math.Sqrt(-x[0]) }), Start{Point: []float64{-1}}
	_, err := Sample(t.Context(), target, start, Options{})
	testutil.AssertErrorContains(t, err, `failed="drop"`)
	_, err = PMC(t.Context(), target, start, PMCOptions{})
	testutil.AssertErrorContains(t, err, `failed="drop"`)
	assertMoments(t, testutil.Must(Sample(t.Context(), target, start, Options{DropFailed: true})), []float64{-math.Sqrt(2 / math.Pi)}, []float64{1 - 2/math.Pi})
}

func TestChainsAreExtendedUnlessDrawsIsGiven(t *testing.T) {
	target, start := newBlackBoxTarget(1, func(x []float64) float64 { return -x[0] * x[0] / 2 }), Start{Point: []float64{0}}
	options := Options{Method: Metropolis, Step: []float64{0.2}}
	extended := testutil.Must(Sample(t.Context(), target, start, options))
	assertMoments(t, extended, []float64{0}, []float64{1})
	options.Draws = DefaultDraws
	fixed := testutil.Must(Sample(t.Context(), target, start, options))
	if fixed.Converged || !slices.Equal(fixed.Columns()[0][:DefaultDraws], extended.Columns()[0][:DefaultDraws]) {
		t.Errorf("expected the unconverged start of the extended chains: %v", fixed.Report())
	}
}

func TestConstraintsMatchClosedForms(t *testing.T) {
	flat, third := newDifferentiableTarget(3, func([]float64) float64 { return 0 }), 1.0/3
	ordered := flat
	ordered.Lo, ordered.Hi, ordered.Ordered = []float64{0}, []float64{1}, [][]int{{0, 1, 2}}
	dirichlet := newDifferentiableTarget(3, func(x []float64) float64 { return math.Log(x[1] * x[2] * x[2]) })
	dirichlet.Simplex = [][]int{{0, 1, 2}}
	corner := flat
	corner.Lo, corner.HiModel = []float64{0}, model.Func(model.Signature{Name: "upper", Inputs: model.NumberedNames("x", 3), Outputs: model.NumberedNames("y", 3)}, "a test",
		func(_ context.Context, x, _, y []float64) error {
			y[0], y[1], y[2] = 1, 1-x[0], 1-x[0]-x[1]
			return nil
		})
	for name, c := range map[string]struct {
		target                Target
		start, mean, variance []float64
		integral              float64
	}{
		"order statistics": {ordered, []float64{0.1, 0.2, 0.3}, []float64{0.25, 0.5, 0.75}, []float64{3.0 / 80, 4.0 / 80, 3.0 / 80}, 1.0 / 6},
		"Dirichlet":        {dirichlet, []float64{third, third, third}, []float64{1.0 / 6, third, 0.5}, []float64{5.0 / 252, 8.0 / 252, 9.0 / 252}, 2.0 / 120},
		"dependent bounds": {corner, []float64{0.1, 0.2, 0.3}, []float64{0.25, 0.25, 0.25}, []float64{3.0 / 80, 3.0 / 80, 3.0 / 80}, 1.0 / 6},
	} {
		t.Run(name, func(t *testing.T) {
			assertMoments(t, testutil.Must(Sample(t.Context(), c.target, Start{Point: c.start}, Options{Draws: 2000})), c.mean, c.variance)
			r := testutil.Must(PMC(t.Context(), c.target, Start{Point: c.start}, PMCOptions{Rounds: 2}))
			testutil.AssertClose(t, "log evidence", r.LogEvidence, math.Log(c.integral), 4*r.LogEvidenceSE)
			_, err := Sample(t.Context(), c.target, Start{Point: []float64{0.9, 0.5, 0.1}}, Options{})
			testutil.AssertErrorContains(t, err, "start has")
		})
	}
}
