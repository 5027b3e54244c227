package invert

import (
	"math"
	"slices"
	"testing"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/internal/linalg"
	"github.com/wellposed/wellposed/stdlib/internal/testutil"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/problem"
)

// assertStudentInterval compares an interval with that of a mean whose variance is factor times an unbiased variance.
func assertStudentInterval(t *testing.T, interval []float64, factor, squares, dof float64) {
	t.Helper()
	expected := distuv.StudentsT{Sigma: math.Sqrt(factor * squares / dof), Nu: dof}.Quantile(0.975)
	testutil.AssertClose(t, "half of a mean's interval", (interval[1]-interval[0])/2, expected, 1e-3*expected)
}

// assertChiSquareInterval compares an interval with that of an sd, from a sum of squares that includes a known variance.
func assertChiSquareInterval(t *testing.T, interval []float64, squares, dof, known float64) {
	t.Helper()
	for i, p := range []float64{0.975, 0.025} {
		expected := math.Sqrt(squares/distuv.ChiSquared{K: dof}.Quantile(p) - known)
		testutil.AssertClose(t, "an end of an sd's interval", interval[i], expected, 1e-3*expected)
	}
}

func sumSquaredDeviations(x []float64) float64 { return stat.Variance(x, nil) * float64(len(x)-1) }

// The scatter about a line has two degrees of freedom fewer than its points, whether it is the noise's or an input's.
func TestIntervalsOfARegression(t *testing.T) {
	d, y := testutil.Must(newSixRowTable().Numbers("d")), testutil.Must(newSixRowTable().Numbers("y"))
	_, b := stat.LinearRegression(d, y, nil, false)
	squares := sumSquaredDeviations(y) - b*b*sumSquaredDeviations(d)
	r := solveConverged(t, problem.Spec{Model: newLineModel(), Law: newNormals(dist.Diagonal, 0, 0, 0, 0), Noise: unknownNoise(1), Data: newSixRowTable()}, Options{})
	assertStudentInterval(t, r.MeanCI.RawRowView(1), 1/sumSquaredDeviations(d), squares, 4)
	assertChiSquareInterval(t, r.NoiseCI.RawRowView(0), squares, 4, 0)
	r = solveConverged(t, problem.Spec{Model: newLineModel(), Law: newNormals(dist.Diagonal, 0, 1, 0, 0), Noise: knownNoise(0.3), Data: newSixRowTable()}, Options{})
	assertStudentInterval(t, r.MeanCI.RawRowView(1), 1/sumSquaredDeviations(d), squares, 4)
	assertChiSquareInterval(t, r.SDCI.RawRowView(0), squares, 4, 0.09)
}

func TestIntervalsCountOnlyInformativeObservations(t *testing.T) {
	g := testutil.Must(model.NewMatrix(linalg.Identity(2)))
	data := simulateData(g, newNormals(dist.Diagonal, 0, 1, 0, 1), []float64{0.1, 0.1}, nil, 40, 1, 1)
	often, seldom := testutil.Must(data.Numbers("y0")), testutil.Must(data.Numbers("y1"))
	copy(seldom[5:], slices.Repeat([]float64{math.NaN()}, 35))
	r := solveConverged(t, problem.Spec{Model: g, Law: newNormals(dist.Diagonal, 0, 1, 0, 1), Noise: knownNoise(0.1), Data: data}, Options{})
	for i, y := range [][]float64{often, seldom[:5]} {
		n := float64(len(y))
		assertStudentInterval(t, r.MeanCI.RawRowView(i), 1/n, sumSquaredDeviations(y), n-1)
		assertChiSquareInterval(t, r.SDCI.RawRowView(i), sumSquaredDeviations(y), n-1, 0.01)
	}
	var means []float64
	for _, distribution := range testutil.Must(r.PlausibleLaws(t.Context(), 4000, 1)) {
		means = append(means, distribution.Mean()[1])
	}
	slices.Sort(means)
	testutil.AssertClose(t, "the plausible means' upper end", num.Quantile(means, 0.975), r.MeanCI.At(1, 1), 0.15*(r.MeanCI.At(1, 1)-r.Mean[1]))

	// The scale family pools the two.
	r = solveConverged(t, problem.Spec{Model: g, Law: newNormals(dist.Scale, 0, 1, 0, 1), Noise: knownNoise(0.1), Data: data}, Options{})
	pooled := sumSquaredDeviations(often) + sumSquaredDeviations(seldom[:5])
	assertStudentInterval(t, r.MeanCI.RawRowView(1), 1.0/5, pooled, 43)
	assertChiSquareInterval(t, r.SDCI.RawRowView(1), pooled, 43, 0.01)
}

// A slope that every group shares is measured within the groups, so it has the noise's degrees of freedom.
func TestIntervalsWithinGroups(t *testing.T) {
	const groups = 4
	d := []float64{-2, -1, 0, 1, 2}
	data := simulateData(newLineModel(), newNormals(dist.Diagonal, 0, 100, 1, 0), []float64{0.5}, d, groups, len(d), 1)
	r := solveConverged(t, problem.Spec{Model: newLineModel(), Law: newNormals(dist.Diagonal, 0, 1, 0, 0), Noise: unknownNoise(1), Data: data, Group: "unit"}, Options{})
	var means []float64
	for group := range slices.Chunk(testutil.Must(data.Numbers("y")), len(d)) {
		means = append(means, stat.Mean(group, nil))
	}
	within, dof := math.Pow(mat.Norm(r.Residuals, 2), 2), float64(groups*(len(d)-1)-1)
	assertStudentInterval(t, r.MeanCI.RawRowView(0), 1.0/groups, sumSquaredDeviations(means), groups-1)
	assertStudentInterval(t, r.MeanCI.RawRowView(1), 1/(groups*sumSquaredDeviations(d)), within, dof)
	assertChiSquareInterval(t, r.NoiseCI.RawRowView(0), within, dof, 0)
}
