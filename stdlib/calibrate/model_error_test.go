package calibrate_test

import (
	"math"
	"strings"
	"testing"

	"gonum.org/v1/gonum/stat"

	"github.com/wellposed/wellposed/stdlib/calibrate"
	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/internal/modeltest"
	"github.com/wellposed/wellposed/stdlib/internal/testutil"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/problem"
	"github.com/wellposed/wellposed/stdlib/stream"
	"github.com/wellposed/wellposed/stdlib/table"
	"github.com/wellposed/wellposed/stdlib/tape"
)

func newObservationTable(y []float64) *table.Table {
	return testutil.Must(table.New(table.Column{Name: "y", Numbers: y}))
}

// An error that all observations share adds its whole variance to that of their mean.
func TestSharedModelErrorDoesNotAverageOut(t *testing.T) {
	const errorSD, noiseSD, n = 0.3, 0.5, 200
	b, y, random := tape.NewBuilder(1, 0), make([]float64, n), stream.Seed(1).Rand()
	g := modeltest.AddConstantError(testutil.Must(b.Compile(model.Signature{Name: "g", Inputs: []string{"x"}, Outputs: []string{"y"}}, b.Inputs())), errorSD)
	for i := range y {
		y[i] = 2 + noiseSD*random.NormFloat64()
	}
	for name, options := range map[string]calibrate.Options{
		"known noise":     {Noise: problem.Noise{SD: []float64{noiseSD}}, Draws: 1000},
		"estimated noise": {Draws: 1000},
		"ml":              {Method: calibrate.ML},
	} {
		options.Start = []float64{1}
		r := testutil.Must(calibrate.Calibrate(t.Context(), g, newObservationTable(y), options))
		testutil.AssertClose(t, name+": se", r.SE[0], math.Hypot(errorSD, noiseSD/math.Sqrt(n)), 0.015)
		testutil.AssertClose(t, name+": coef", r.Coef[0], stat.Mean(y, nil), 0.03)
		if !strings.Contains(r.Report().String(), "The emulator, not the data") {
			t.Errorf("%s: the report does not name the emulator:\n%v", name, r.Report())
		}
	}
}

func TestProgramIsEmulatedWithinItsBudget(t *testing.T) {
	g := modeltest.NewProgram(model.Signature{Name: "g", Inputs: []string{"x"}, Outputs: []string{"y"}}, 25, func(x, _, y []float64) { y[0] = x[0] * x[0] * x[0] })
	options := calibrate.Options{Prior: dist.Of(testutil.Must(dist.Uniform(0, 4))), Noise: problem.Noise{SD: []float64{0.12}}, Draws: 1000}
	r := testutil.Must(calibrate.Calibrate(t.Context(), g, newObservationTable([]float64{7.9, 8.1, 8.05, 7.95}), options))
	testutil.AssertAllClose(t, "coef and se", []float64{r.Coef[0], r.SE[0]}, []float64{2, 0.06 / 12}, 5e-4)
	if r.Emulator == nil || r.Emulator.Runs > 25 {
		t.Errorf("the emulator is %v; expected one of at most 25 runs", r.Emulator)
	}
}
