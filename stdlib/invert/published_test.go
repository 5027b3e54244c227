package invert

import (
	"math"
	"os"
	"path/filepath"
	"testing"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/internal/testutil"
	"github.com/wellposed/wellposed/stdlib/problem"
	"github.com/wellposed/wellposed/stdlib/table"
	"github.com/wellposed/wellposed/stdlib/tape"
)

// readPublicData reads a data set from ../shared/data beside the project, and skips the test if it is absent.
func readPublicData(t *testing.T, name string) *table.Table {
	t.Helper()
	path := filepath.Join("..", "..", "..", "shared", "data", name+".csv")
	if _, err := os.Stat(path); err != nil {
		t.Skip(err)
	}
	return testutil.Must(table.ReadFile(t.Context(), path, table.ReadOptions{}))
}

func TestOneWayLayouts(t *testing.T) {
	for _, c := range []struct {
		file, group, y, verdict              string
		mean, variance, noiseSquared, loglik float64
	}{
		{"rail", "rail", "travel", "well-posed", 66.5, 511.861111, 16.166667, -64.2800185},
		{"dyestuff", "batch", "yield", "well-posed", 1527.5, 1388.333333, 2451.25, -163.66352994},
		{"dyestuff2", "batch", "yield", "ill-posed", 5.6656, 0, 13.3460993, -81.4365183},
	} {
		r := solveConverged(t, problem.Spec{Model: newIdentityModel(), Law: newNormals(dist.Scale, 0, 1), Noise: unknownNoise(1), Data: readPublicData(t, c.file), Group: c.group}, Options{Y: []string{c.y}})
		testutil.AssertClose(t, c.file+" mean", r.Mean[0], c.mean, 1e-6)
		testutil.AssertClose(t, c.file+" variance", r.Cov.At(0, 0), c.variance, 1e-6*c.variance)
		testutil.AssertClose(t, c.file+" noise", r.Noise[0]*r.Noise[0], c.noiseSquared, 1e-6*c.noiseSquared)
		testutil.AssertClose(t, c.file+" log-likelihood", r.Loglik, c.loglik, 1e-7)
		if r.Check.Verdict != c.verdict || r.Boundary != (c.variance == 0) {
			t.Errorf("%s is %s, and boundary is %v", c.file, r.Check.Verdict, r.Boundary)
		}
		if c.file == "dyestuff" {
			testutil.AssertClose(t, "the margin's low end", r.MarginCI[0], 0.71, 0.006)
			testutil.AssertClose(t, "the margin's high end", r.MarginCI[1], 3.96, 0.006)
		}
	}
}

func TestTheophylline(t *testing.T) {
	g := compileModel([]string{"lke", "lka", "lCl"}, []string{"dose_mg_per_kg", "time_h"}, []string{"conc_mg_per_l"}, func(b *tape.Builder, x, d []tape.Node) []tape.Node {
		ke, ka, clearance := b.Apply(tape.Exp, x[0]), b.Apply(tape.Exp, x[1]), b.Apply(tape.Exp, x[2])
		decay := func(rate tape.Node) tape.Node {
			return b.Apply(tape.Exp, b.Apply(tape.Neg, b.Apply(tape.Mul, rate, d[1])))
		}
		height := b.Apply(tape.Div, b.Apply(tape.Mul, d[0], b.Apply(tape.Mul, ke, ka)), b.Apply(tape.Mul, clearance, b.Apply(tape.Sub, ka, ke)))
		return []tape.Node{b.Apply(tape.Mul, height, b.Apply(tape.Sub, decay(ke), decay(ka)))}
	})
	// In the second start log ke is free to vary, and its variance falls to 0.
	for _, spread := range []float64{0, 0.5} {
		distribution := newNormals(dist.Diagonal, -1.5, spread, 1.5, 1, -1, 1)
		r := solveConverged(t, problem.Spec{Model: g, Law: distribution, Noise: unknownNoise(5), Data: readPublicData(t, "theophylline"), Group: "subject"}, Options{})
		for j, expected := range [][2]float64{{-2.459053, 0}, {0.480864, 0.659215}, {-3.226741, 0.167478}} {
			testutil.AssertClose(t, "mean", r.Mean[j], expected[0], 5e-5)
			testutil.AssertClose(t, "sd", r.SD[j], expected[1], 5e-5)
		}
		testutil.AssertClose(t, "noise", r.Noise[0], 0.708223, 5e-5)
		testutil.AssertClose(t, "log-likelihood", r.Loglik, -177.739894, 1e-3)
	}
}

func TestEightSchools(t *testing.T) {
	spec := problem.Spec{Model: newIdentityModel(), Law: newNormals(dist.Scale, 0, 5), Noise: problem.Noise{Columns: []string{"sigma"}}, Data: readPublicData(t, "eight_schools")}
	r := solveConverged(t, spec, Options{})
	testutil.AssertClose(t, "mean", r.Mean[0], 7.685617, 1e-6)
	testutil.AssertClose(t, "se", r.SE[0], 4.071919, 1e-5)
	testutil.AssertClose(t, "sd", r.SD[0], 0, 0)
	halfCauchy := testutil.Must(dist.Truncate(testutil.Must(dist.Student(1, 0, 5)), 0, math.Inf(1)))
	r = solveConverged(t, spec, Options{Method: Bayes, Draws: 5000, Prior: newJoint([]string{"mean", "sd"}, testutil.Must(dist.Normal(0, 5)), halfCauchy)})
	assertPosteriorMeans(t, r, 4.396821, 3.597705)
}
