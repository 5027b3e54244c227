package invert

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/wellposed/wellposed/stdlib/internal/linalg"
	"github.com/wellposed/wellposed/stdlib/internal/testutil"
	"github.com/wellposed/wellposed/stdlib/report"
	"github.com/wellposed/wellposed/stdlib/stream"
)

func TestCoverage(t *testing.T) {
	skipIfShort(t)
	const studies, rows = 200, 30
	for _, opts := range []Options{{Method: ML}, {Method: Bayes, Draws: 500}} {
		var covered [4]int
		for study := range studies {
			opts.Seed, opts.EstimatesOnly = stream.Seed(study), true
			r := testutil.Must(trySolve(newRiverSpec(rows, stream.Seed(1000).Split(study)), opts))
			if opts.Method == ML && !r.Converged {
				t.Errorf("study %d: %s", study, r.Reason)
			}
			for j, truth := range []float64{30, 50, 3, 0.5} {
				if results := []*mat.Dense{r.MeanCI, r.SDCI}[j/2].RawRowView(j % 2); results[0] < truth && truth < results[1] {
					covered[j]++
				}
			}
		}
		t.Logf("%s: of %d studies, the intervals of the two means and two sds cover in %v", opts.Method, studies, covered)
		for _, count := range covered {
			testutil.AssertClose(t, fmt.Sprint("coverage by ", opts.Method), float64(count)/studies, 0.945, 0.045)
		}
	}
}

func TestPlausibleLawsMatchStandardErrors(t *testing.T) {
	for _, method := range []Method{ML, Bayes} {
		r := solveConverged(t, newRiverSpec(90, 2), Options{Method: method})
		var means, sds []float64
		for _, distribution := range testutil.Must(r.PlausibleLaws(t.Context(), 2000, 1)) {
			means, sds = append(means, distribution.Mean()[0]), append(sds, distribution.SD()[1])
		}
		testutil.AssertClose(t, "sd of the mean", stat.StdDev(means, nil), r.SE[0], 0.07*r.SE[0])
		testutil.AssertClose(t, "sd of the sd", stat.StdDev(sds, nil), r.SDSE[1], 0.07*r.SDSE[1])
		figures := testutil.Must(r.Figures(t.Context()))
		if !slices.ContainsFunc(figures, func(f report.Figure) bool { return slices.Equal(f.Series[0].Y, mat.Col(nil, 1, r.Effects)) }) {
			t.Errorf("%s: no figure shows each row's estimate", method)
		}
	}
}

// BenchmarkRows shows how time and memory grow with the data.
func BenchmarkRows(b *testing.B) {
	for _, opts := range []Options{{Method: ML}, {Method: Bayes, Draws: 500}} {
		for _, rows := range []int{10_000, 100_000} {
			b.Run(fmt.Sprintf("%s/%d", opts.Method, rows), func(b *testing.B) {
				spec := newRiverSpec(rows, 1)
				b.ReportAllocs()
				for b.Loop() {
					if r := solveConverged(b, spec, opts); math.Abs(r.Mean[0]-30) > 4*r.SE[0] || math.Abs(r.SD[1]-0.5) > 4*r.SDSE[1] {
						b.Fatalf("mean %v, sd %v", r.Mean, r.SD)
					}
				}
			})
		}
	}
}

func BenchmarkBayes(b *testing.B) {
	spec := newRiverSpec(200, 1)
	opts := Options{Method: Bayes, Draws: 4000, NIW: &NIW{Mean: []float64{30, 50}, Scale: linalg.Diagonal([]float64{18, 0.5}), Dof: 5}}
	var effective float64
	for b.Loop() {
		r := solveConverged(b, spec, opts)
		if effective += min(r.ESS[0], r.ESS[1], r.ESS[2], r.ESS[3]); math.Abs(r.Mean[0]-30) > 4*r.SE[0] {
			b.Fatalf("mean %v", r.Mean)
		}
	}
	b.ReportMetric(float64(b.Elapsed().Milliseconds())*1000/effective, "ms/1000ess")
}
