package adequacy

import (
	"testing"

	"github.com/wellposed/wellposed/stdlib/internal/testutil"
	"github.com/wellposed/wellposed/stdlib/problem"
	"github.com/wellposed/wellposed/stdlib/stream"
)

func BenchmarkDiagnose(b *testing.B) {
	for name, body := range map[string]modelBody{"linear": buildLine, "nonlinear": buildDecay} {
		spec := newSpec(body, newNoise(problem.GaussianNoise, 0.05), 0, 0.5, 1, 2)
		spec.Data = testutil.Must(testutil.Must(problem.New(b.Context(), spec)).Simulate(b.Context(), 25_000, stream.Settings{Seed: 7}))
		p := testutil.Must(problem.New(b.Context(), spec))
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if rejections := testutil.Must(Diagnose(b.Context(), p, Options{})).Rejections; rejections != nil {
					b.Fatalf("rejections are %v; expected none", rejections)
				}
			}
		})
	}
}
