package invert

import (
	"fmt"
	"slices"
	"testing"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/internal/testutil"
	"github.com/wellposed/wellposed/stdlib/problem"
	"github.com/wellposed/wellposed/stdlib/tape"
)

// Each output sees one input, so the likelihood is a sum of one-dimensional integrals, which a grid gives.
func TestManyInputsMatchSeparateFits(t *testing.T) {
	skipIfShort(t)
	const p, rows, noise = 8, 100, 0.15
	var inputs, outputs []string
	for j := range p {
		inputs, outputs = append(inputs, fmt.Sprint("x", j)), append(outputs, fmt.Sprint("y", j))
	}
	g := compileModel(inputs, nil, outputs, func(b *tape.Builder, x, _ []tape.Node) (y []tape.Node) {
		for _, input := range x {
			y = append(y, b.Apply(tape.Exp, input))
		}
		return y
	})
	noises := slices.Repeat([]float64{noise}, p)
	data := simulateData(g, newNormals(dist.Diagonal, slices.Repeat([]float64{0, 0.3}, p)...), noises, nil, rows, 1, 5)
	start := newNormals(dist.Diagonal, slices.Repeat([]float64{0.5, 1}, p)...)
	r := solveConverged(t, problem.Spec{Model: g, Law: start, Noise: knownNoise(noises...), Data: data}, Options{})
	var total float64
	for j, output := range outputs {
		loglik := newGridLikelihood(newOpModel(tape.Exp), testutil.Must(data.Numbers(output)), func(float64) float64 { return noise })
		own := loglik(r.Mean[j], r.SD[j])
		assertMaximum(t, func(x []float64) float64 { return loglik(x[0], x[1]) }, []float64{0, 0.3},
			[]float64{r.Mean[j], r.SD[j]}, []float64{r.SE[j], r.SDSE[j]}, own, 0.05)
		total += own
	}
	testutil.AssertClose(t, "log-likelihood", r.Loglik, total, 0.25)
}
