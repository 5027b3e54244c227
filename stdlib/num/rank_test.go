package num_test

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/wellposed/wellposed/stdlib/num"
)

func TestArgsortMatchesStableSort(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var ranker num.Ranker
	for name, draw := range map[string]func() float64{
		"normal":           random.NormFloat64,
		"ties":             func() float64 { return float64(random.IntN(9) - 4) },
		"equal as float32": func() float64 { return 1e9 + random.NormFloat64() },
		"beyond float32":   func() float64 { return random.NormFloat64() * math.Pow(10, 200*random.Float64()-100) },
	} {
		for _, n := range []int{0, 1, 3000} {
			values, expected := make([]float64, n), make([]int32, n)
			for i := range values {
				values[i], expected[i] = draw(), int32(i)
			}
			slices.SortStableFunc(expected, func(a, b int32) int { return cmp.Compare(values[a], values[b]) })
			if !slices.Equal(ranker.Argsort(nil, values), expected) {
				t.Errorf("%s, n = %d: the permutation differs from that of a stable sort", name, n)
			}
		}
	}
}
