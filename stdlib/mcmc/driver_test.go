package mcmc

import (
	"context"
	"errors"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/wellposed/wellposed/stdlib/internal/testutil"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/stream"
)

// sampleAutoregression records shape(chain, x) for a stationary x ~ N(0, 1) with lag-one correlation rho.
func sampleAutoregression(t *testing.T, plan Plan, rho float64, shape func(chain int, x float64) float64) *Posterior {
	t.Helper()
	plan.Names = []string{"x"}
	p, err := Run(t.Context(), plan, func(chain int, seed stream.Seed) (Chain, error) {
		random := seed.Rand()
		x := random.NormFloat64()
		return Step(func(_ context.Context, draw []float64) error {
			if x = rho*x + math.Sqrt(1-rho*rho)*random.NormFloat64(); draw != nil {
				draw[0] = shape(chain, x)
			}
			return nil
		}), nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func identity(_ int, x float64) float64 { return x }

func TestEffectiveDrawsOfAnAutoregression(t *testing.T) {
	for _, rho := range []float64{-0.3, 0, 0.5, 0.9} {
		p := sampleAutoregression(t, Plan{Draws: 20001, Warmup: 10}, rho, identity)
		expected := 80000 * (1 - rho) / (1 + rho)
		testutil.AssertClose(t, "ess", p.ESS[0], expected, 0.12*expected)
		testutil.AssertClose(t, "mcse", p.MCSE[0], 1/math.Sqrt(expected), 0.08/math.Sqrt(expected))
		testutil.AssertClose(t, "mean", p.Mean[0], 0, 4/math.Sqrt(expected))
		testutil.AssertClose(t, "upper quantile", p.Interval.At(0, 1), 1.959964, 0.1)
		if !p.Converged || p.Draws.Len() != 80004 {
			t.Errorf("rho %v: %v", rho, p.Report())
		}
	}
}

func TestDiagnosticsIgnoreUnits(t *testing.T) {
	plain := sampleAutoregression(t, Plan{}, 0.5, identity)
	for _, unit := range []float64{1e-200, 1e200} {
		scaled := sampleAutoregression(t, Plan{}, 0.5, func(_ int, x float64) float64 { return unit * (x + 5) })
		testutil.AssertClose(t, "ess", scaled.ESS[0], plain.ESS[0], 1e-6)
		testutil.AssertClose(t, "sd", scaled.SD[0]/unit, plain.SD[0], 1e-9)
		testutil.AssertClose(t, "mcse", scaled.MCSE[0]/unit, plain.MCSE[0], 1e-9)
	}
}

func TestFaultyChainsHaveNotConverged(t *testing.T) {
	for _, c := range []struct {
		reason string
		draws  int
		shape  func(chain int, x float64) float64
	}{
		{"disagree", 2000, func(chain int, x float64) float64 { return x + float64(chain)/3 }},
		{"disagree", 2000, func(chain int, x float64) float64 { return x * float64(1+chain) }},
		{"chain 0 is stuck", 2000, func(int, float64) float64 { return 0.1 }},
		{"chain 2 is stuck", 2000, func(chain int, x float64) float64 { return x * float64(chain-2) }},
		{"effective draws", 60, identity},
	} {
		p := sampleAutoregression(t, Plan{Draws: c.draws}, -0.2, c.shape)
		if p.Converged || !strings.Contains(p.Report().Title, c.reason) {
			t.Errorf("want %q, got %v", c.reason, p.Report())
		}
	}
}

func TestRanksAgreeWithSorting(t *testing.T) {
	values := make([]float64, 1001)
	stream.Seed(1).Generator().Normal(values)
	copy(values, []float64{0, 1e300, -1e300, 5e-324, values[9], values[9]})
	sorted, folded := newSortedSample(1001), newSortedSample(1001)
	sorted.sort(&num.Ranker{}, values)
	sorted.fold(0.3, folded)
	if !slices.Equal(sorted.values, slices.Sorted(slices.Values(values))) || !slices.IsSorted(folded.values) {
		t.Fatal("not in order")
	}
	for i := range values {
		if values[sorted.indices[i]] != sorted.values[i] || math.Abs(values[folded.indices[i]]-0.3) != folded.values[i] {
			t.Fatalf("rank %d has lost its position", i)
		}
	}
}

func TestFFTAgreesWithDotProducts(t *testing.T) {
	series := make([]float64, 3000)
	stream.Seed(2).Generator().Normal(series)
	h := newSplitChains(series, 1)
	for _, lag := range []int{maxDirectLag, 1499} {
		expected := (vec.Dot(series[:1500-lag], series[lag:]) + vec.Dot(series[1500:3000-lag], series[1500+lag:])) / 3000
		testutil.AssertClose(t, "autocovariance", h.autocovariance(lag), expected, 1e-14)
	}
}

func TestWorkersDoNotChangeTheDraws(t *testing.T) {
	one := sampleAutoregression(t, Plan{Settings: stream.Settings{Workers: 1}}, 0.5, identity)
	many := sampleAutoregression(t, Plan{Settings: stream.Settings{Workers: 7}}, 0.5, identity)
	if !slices.Equal(one.Columns()[0], many.Columns()[0]) {
		t.Error("the draws differ")
	}
}

func TestCancellationStopsTheChains(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	_, err := Run(ctx, Plan{Names: []string{"x"}, Warmup: 1 << 27}, func(int, stream.Seed) (Chain, error) {
		return Step(func(context.Context, []float64) error { cancel(); return nil }), nil
	})
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
