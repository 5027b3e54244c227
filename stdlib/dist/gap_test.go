package dist

import (
	"testing"

	"github.com/wellposed/wellposed/stdlib/internal/testutil"
)

func TestQuantileInAGapIsItsLowerEnd(t *testing.T) {
	for _, c := range [][3]float64{{0.5, 1, 2}, {0.25, 1.01, 1.02}, {0.75, 3, 1e6}} {
		weight, gapStart, gapEnd := c[0], c[1], c[2]
		m := testutil.Must(Mixture([]float64{weight, 1 - weight}, []Marginal{testutil.Must(Uniform(0, gapStart)), testutil.Must(Uniform(gapEnd, 2*gapEnd))}))
		testutil.AssertClose(t, "the quantile", m.Quantile(weight), gapStart, 1e-12)
	}
}
