package mcmc

import (
	"math"
	"testing"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/internal/testutil"
)

func newEvenMixture(meanA, sdA, meanB, sdB float64) dist.Marginal {
	return testutil.Must(dist.Mixture([]float64{0.5, 0.5}, []dist.Marginal{testutil.Must(dist.Normal(meanA, sdA)), testutil.Must(dist.Normal(meanB, sdB))}))
}

// newTargetWithoutHints is a distribution's density, without the hints that the distribution would give.
func newTargetWithoutHints(distribution *dist.Law) Target {
	return Target{LogDensity: distribution.LogDensity()}
}

// assertMatchesDistribution checks both samplers against a distribution's moments and its integral of 1.
func assertMatchesDistribution(t *testing.T, target Target, start []float64, distribution *dist.Law) {
	t.Helper()
	assertMoments(t, testutil.Must(Sample(t.Context(), target, Start{Point: start}, Options{})), distribution.Mean(), distribution.Variance())
	r := testutil.Must(PMC(t.Context(), target, Start{Point: start}, PMCOptions{N: 4000}))
	for j, variance := range distribution.Variance() {
		testutil.AssertClose(t, "the particles' mean", r.Mean[j], distribution.Mean()[j], 5*math.Sqrt(variance/r.ESS))
		testutil.AssertClose(t, "their sd", r.SD[j]/math.Sqrt(variance), 1, 0.15)
	}
	if testutil.AssertClose(t, "evidence", r.LogEvidence, 0, 5*r.LogEvidenceSE); !r.Converged {
		t.Error(r.Report())
	}
}

func TestSearchFindsWideComponents(t *testing.T) {
	spiked := newEvenMixture(0, 1e-3, 0, 1)
	for name, c := range map[string]struct {
		distribution *dist.Law
		start        []float64
	}{
		"centred":    {dist.Of(spiked), []float64{0}},
		"off centre": {dist.Of(newEvenMixture(0.5, 1e-4, 0, 1)), []float64{0.5}},
		"two inputs": {dist.Independent(dist.Diagonal, spiked, spiked), []float64{0, 0}},
	} {
		t.Run(name, func(t *testing.T) {
			assertMatchesDistribution(t, newTargetWithoutHints(c.distribution), c.start, c.distribution)
		})
	}
	for _, method := range []Method{Metropolis, Haario, SCAM, Grand} {
		target := newTargetWithoutHints(dist.Of(newEvenMixture(0, 1e-6, 0, 1)))
		if r := testutil.Must(Sample(t.Context(), target, Start{Point: []float64{0}}, Options{Method: method})); r.Converged && r.SD[0] < 0.5 {
			t.Errorf("%s stayed in the spike: %v", method, r.Report())
		}
	}
}

func TestModesOfSeveralInputsCombine(t *testing.T) {
	part := newEvenMixture(10, 1e-3, 70, 1e-3)
	distribution := dist.Independent(dist.Diagonal, part, part, part)
	assertMatchesDistribution(t, OfLaw(distribution), []float64{0, 100, 40}, distribution)

	start := Start{Point: []float64{10, 10, 10}, Hints: [][]float64{{70, 10, 10}, {10, 70, 10}, {10, 10, 70}}}
	if r := testutil.Must(Sample(t.Context(), newTargetWithoutHints(distribution), start, Options{Draws: 100})); r.Modes != 8 {
		t.Errorf("%d modes, expected 8", r.Modes)
	}
}

func TestSkewedAndBoundedDistributions(t *testing.T) {
	for _, part := range []dist.Marginal{testutil.Must(dist.Lognormal(0, 1)), testutil.Must(dist.Gamma(0.1, 1e6)), testutil.Must(dist.Beta(0.3, 0.2)), testutil.Must(dist.Weibull(0.5, 1e-9))} {
		assertMatchesDistribution(t, OfLaw(dist.Of(part)), []float64{part.Quantile(0.3)}, dist.Of(part))
	}
}

func TestBoundsCostNoDigits(t *testing.T) {
	distribution := newNormal(3e-15, 1e-15)
	for _, hi := range []float64{1e5, math.Inf(1)} {
		target := newTargetWithoutHints(distribution)
		target.Lo, target.Hi = []float64{-1e4}, []float64{hi}
		assertMatchesDistribution(t, target, []float64{0}, distribution)
	}
}
