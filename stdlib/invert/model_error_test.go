package invert_test

import (
	"math"
	"strings"
	"testing"

	"gonum.org/v1/gonum/stat"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/internal/modeltest"
	"github.com/wellposed/wellposed/stdlib/internal/testutil"
	"github.com/wellposed/wellposed/stdlib/invert"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/problem"
	"github.com/wellposed/wellposed/stdlib/stream"
	"github.com/wellposed/wellposed/stdlib/table"
	"github.com/wellposed/wellposed/stdlib/tape"
)

// solveIdentityProblem inverts g, which approximates y = x, from 400 observations with mean 2 and the given sd.
func solveIdentityProblem(t *testing.T, g model.Model, sd float64) (_ *invert.Result, y []float64) {
	t.Helper()
	y, random := make([]float64, 400), stream.Seed(1).Rand()
	for i := range y {
		y[i] = 2 + sd*random.NormFloat64()
	}
	p := testutil.Must(problem.New(t.Context(), problem.Spec{Model: g, Law: dist.Of(testutil.Must(dist.Normal(1.5, 1))), Noise: problem.Noise{SD: []float64{0.1}}}))
	return testutil.Must(invert.Solve(t.Context(), p, testutil.Must(table.New(table.Column{Name: "y", Numbers: y})), invert.Options{})), y
}

func newIdentitySignature() model.Signature {
	return model.Signature{Name: "g", Inputs: []string{"x"}, Outputs: []string{"y"}}
}

func TestSharedModelErrorWidensTheIntervals(t *testing.T) {
	const errorSD = 0.3
	b := tape.NewBuilder(1, 0)
	g := modeltest.AddConstantError(testutil.Must(b.Compile(newIdentitySignature(), b.Inputs())), errorSD)
	r, y := solveIdentityProblem(t, g, 0.5)
	testutil.AssertClose(t, "se", r.SE[0], math.Hypot(errorSD, stat.PopStdDev(y, nil)/20), 0.003)

	// The error, counted as noise, exceeds the whole scatter, though it adds none.
	r, _ = solveIdentityProblem(t, g, math.Hypot(0.2, 0.1))
	if text := r.Report().String(); r.SDCI.At(0, 1) < 0.2 || strings.Contains(text, "show no variability") || !strings.Contains(text, "could hide") {
		t.Errorf("expected an interval that reaches the true sd of 0.2, and a report that names the emulator:\n%s", text)
	}
}

func TestProgramIsEmulatedWithinItsBudget(t *testing.T) {
	r, y := solveIdentityProblem(t, modeltest.NewProgram(newIdentitySignature(), 30, func(x, _, y []float64) { y[0] = x[0] }), 0.5)
	testutil.AssertAllClose(t, "mean and sd", []float64{r.Mean[0], r.SD[0]}, []float64{stat.Mean(y, nil), math.Sqrt(stat.PopVariance(y, nil) - 0.01)}, 1e-3)
	if r.Emulator == nil || r.Emulator.Runs > 30 {
		t.Errorf("the emulator is %v; expected one of at most 30 runs", r.Emulator)
	}
}
