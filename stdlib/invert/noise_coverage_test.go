package invert

import (
	"flag"
	"fmt"
	"slices"
	"testing"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/internal/testutil"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/observation"
	"github.com/wellposed/wellposed/stdlib/problem"
	"github.com/wellposed/wellposed/stdlib/stream"
	"github.com/wellposed/wellposed/stdlib/table"
	"github.com/wellposed/wellposed/stdlib/tape"
)

var noiseStudyCount = flag.Int("noise-studies", 0, "the number of simulated studies for each noise model in TestNoiseModelCoverage")

// newLineSpec returns y = a + b t for one group of six rows, in which a is random and b is unknown.
func newLineSpec(kind problem.NoiseKind, coefficients ...observation.Coefficient) problem.Spec {
	b := tape.NewBuilder(2, 1)
	signature := model.Signature{Name: "line", Inputs: []string{"a", "b"}, Covariates: []string{"t"}, Outputs: []string{"y"}}
	y := b.Apply(tape.Add, b.Inputs()[0], b.Apply(tape.Mul, b.Inputs()[1], b.Covariates()[0]))
	return problem.Spec{
		Model: testutil.Must(b.Compile(signature, []tape.Node{y})), Group: "id",
		Law:   dist.Independent(dist.Diagonal, testutil.Must(dist.Normal(4, 0.7)), dist.Point{Value: 3, Unknown: true}),
		Noise: problem.Noise{Outputs: []problem.OutputNoise{{Kind: kind, Coefficients: coefficients, Column: "t"}}},
		Data:  testutil.Must(table.New(newColumn("id", 0, 0, 0, 0, 0, 0), newColumn("t", 0, 1, 2, 3, 4, 5), newColumn("lab", 0, 1, 0, 1, 0, 1))),
	}
}

// TestNoiseModelCoverage measures the coverage of the 95% intervals, and how often a correct model is rejected.
func TestNoiseModelCoverage(t *testing.T) {
	if *noiseStudyCount == 0 {
		t.Skip("run with -noise-studies=400")
	}
	known, unknown := observation.Known, observation.Unknown
	censored := newLineSpec(problem.GaussianNoise, unknown(0.6))
	censored.CensoredBelow, censored.CensoredAbove = []problem.Limit{{Value: 4}}, []problem.Limit{{Value: 19}}
	nested := newLineSpec(problem.GaussianNoise, unknown(0.4))
	slope := testutil.Must(dist.Of(testutil.Must(dist.Normal(3, 0.2))).Nest("lab"))
	nested.Law = dist.Independent(dist.Diagonal, nested.Law.Marginals()[0], slope.Marginals()[0])
	for name, spec := range map[string]problem.Spec{
		"combined":   newLineSpec(problem.CombinedNoise, unknown(0.4), unknown(0.05), known(1)),
		"lognormal":  newLineSpec(problem.LognormalNoise, unknown(0.08)),
		"student":    newLineSpec(problem.StudentNoise, unknown(4), unknown(0.4)),
		"correlated": newLineSpec(problem.CorrelatedNoise, unknown(0.5), unknown(1)),
		"by":         newLineSpec(problem.GaussianNoise, observation.Coefficient{Value: 0.5, IsEstimated: true, By: "lab", LevelValues: map[string]float64{"0": 0.3, "1": 0.8}}),
		"censored":   censored,
		"nested":     nested,
	} {
		t.Run(name, func(t *testing.T) {
			const groupCount = 40
			p, n := testutil.Must(problem.New(t.Context(), spec)), float64(*noiseStudyCount)
			truth := p.Parameters()
			covered := make([]float64, len(truth))
			var rejected, withOutliers, notConverged int
			for study := range *noiseStudyCount {
				settings := stream.Settings{Seed: stream.Seed(study), Workers: 1}
				r := testutil.Must(Solve(t.Context(), p, testutil.Must(p.Simulate(t.Context(), groupCount, settings)), Options{Settings: stream.Settings{Seed: settings.Seed.Split(1), Workers: 1}}))
				for i, e := range r.Estimates() {
					if e.Low <= truth[i].Value && truth[i].Value <= e.High {
						covered[i]++
					}
				}
				for count, happened := range map[*int]bool{&rejected: r.FitRejected, &withOutliers: len(r.Outliers) > 0, &notConverged: !r.Converged} {
					if happened {
						*count++
					}
				}
			}
			summary := fmt.Sprintf("%d rejected, %d with outliers, %d not converged; coverage", rejected, withOutliers, notConverged)
			for i, parameter := range truth {
				summary += fmt.Sprintf(", %s %.1f%%", parameter.Name, 100*covered[i]/n)
			}
			if t.Log(summary); slices.Min(covered) < 0.92*n || slices.Max(covered) > 0.98*n || float64(rejected) > 0.01*n {
				t.Error("expected a coverage of 92 to 98%, and at most 1% rejected")
			}
		})
	}
}
