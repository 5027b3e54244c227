package posed

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/internal/testutil"
	"github.com/wellposed/wellposed/stdlib/parallel"
	"github.com/wellposed/wellposed/stdlib/problem"
)

// BenchmarkCheck shows the cost against the number of distinct rows, where the tangent is trusted and where the
// Fisher information is sampled. 1,000 rows should cost at most 3 times what 16 do.
func BenchmarkCheck(b *testing.B) {
	for _, c := range []struct {
		method  string
		sdScale float64
	}{{Linear, 1}, {Exact, 1.6}} {
		for _, rows := range []int{3, 16, 1000} {
			p := newProblem(newFloodSpec(getMetricUnits(), c.sdScale, [2]float64{0.1, 0.05}, makeGrid(rows, 500, 2000)...))
			b.Run(fmt.Sprintf("%s/rows=%d", c.method, rows), func(b *testing.B) {
				for b.Loop() {
					if r := testutil.Must(Check(b.Context(), p, Options{})); r.Verdict != WellPosed || r.Fisher.Method != c.method {
						b.Fatalf("%s by the %s method", r.Verdict, r.Fisher.Method)
					}
				}
			})
		}
	}
}

// BenchmarkCheckRiver is the README's example.
func BenchmarkCheckRiver(b *testing.B) {
	p := newProblem(newFloodSpec(getMetricUnits(), 1, [2]float64{0.1, 0.05}, 500, 1000, 2000))
	for b.Loop() {
		testutil.AssertClose(b, "margin", testutil.Must(Check(b.Context(), p, Options{})).Fisher.Margin, 1.7280810563, 1e-9)
	}
}

func BenchmarkFisherSmall(b *testing.B) {
	noise := problem.Noise{Law: testutil.Must(dist.Gaussian(parallel.Pool{}, []float64{0, 0}, mat.NewDense(2, 2, []float64{1, 0.3, 0.3, 2})))}
	for family, expected := range map[dist.Family]float64{dist.Scale: 1.4005061862, dist.Diagonal: 1.0645754489, dist.Full: 1.0645754489} {
		p := newProblem(problem.Spec{Model: newMatrixModel(2, 3, 1, 2, 0, 0, 1, 1), Law: newNormals(0, 1, 0, math.Sqrt(0.5), 0, math.Sqrt2), Noise: noise, Family: family})
		b.Run(string(family), func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				testutil.AssertClose(b, "margin", testutil.Must(Fisher(b.Context(), p, Options{})).Margin, expected, 1e-9)
			}
		})
	}
}

func BenchmarkFisherLarge(b *testing.B) {
	const n = 400
	random, entries := rand.New(rand.NewPCG(1, 2)), make([]float64, n*n)
	for i := range entries {
		entries[i] = random.NormFloat64()
	}
	p := newProblem(problem.Spec{Model: newMatrixModel(n, n, entries...), Law: newNormals(slices.Repeat([]float64{0, 1}, n)...), Noise: newNoise(math.Sqrt(n)), Family: "scale"})
	for b.Loop() {
		// The mean of (s/(1+s))^2 under the Marchenko-Pastur distribution is 1 - 2g + g', with g = (sqrt(5)-1)/2 and g' = 1/sqrt(5).
		testutil.AssertClose(b, "the covariance ratio", testutil.Must(Fisher(b.Context(), p, Options{})).CovRatio, 2-math.Sqrt(5)+1/math.Sqrt(5), 0.005)
	}
}
