package optimize

import (
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/wellposed/wellposed/stdlib/internal/testutil"
	"github.com/wellposed/wellposed/stdlib/parallel"
)

// evaluateSymmetricQuartic has eight minima of value 0: (±1, ±2) and (±2, ±1).
func evaluateSymmetricQuartic(x []float64) float64 {
	a, b := x[0]*x[0], x[1]*x[1]
	return (a+b-5)*(a+b-5) + (a*b-4)*(a*b-4)
}

func newSymmetrySearch(t *testing.T, workerCount int) Multistart[[]float64, Minimum] {
	objective := WithDifferences(func(x []float64) (float64, error) { return evaluateSymmetricQuartic(x), nil })
	return Multistart[[]float64, Minimum]{
		Search: func(_ int, start []float64, _ []Minimum) (Minimum, bool, error) {
			minimum, err := Minimize(t.Context(), objective, start, 1e-7)
			return minimum, true, err
		},
		IsBetter:       func(a, b Minimum) bool { return a.Value < b.Value-1e-9 },
		IsSame:         func(a, b Minimum) bool { return !HasBarrier(evaluateSymmetricQuartic, a.X, b.X, 0.1) },
		GenerateStarts: func(m Minimum, _ []Minimum) [][]float64 { return GenerateSymmetryStarts(m.X, Bounds{}, false) },
		Concurrent:     workerCount > 1,
		Pool:           parallel.NewPool(t.Context(), workerCount),
	}
}

func TestMultistartFindsEverySymmetricMinimumOnce(t *testing.T) {
	for _, workerCount := range []int{1, 3} {
		optima := testutil.Must(newSymmetrySearch(t, workerCount).Run([][]float64{{0.9, 2.1}, {1.1, 1.9}}))
		var actual []float64
		for _, minimum := range optima.Kept {
			actual = append(actual, 10*minimum.X[0]+minimum.X[1])
		}
		slices.Sort(actual)
		testutil.AssertAllClose(t, "10 x0 + x1", actual, []float64{-21, -19, -12, -8, 8, 12, 19, 21}, 1e-5)
	}
}

func TestMultistartLimits(t *testing.T) {
	starts := [][]float64{{0.9, 2.1}}
	search := newSymmetrySearch(t, 1)
	search.MaxOptima = 3
	if optima := testutil.Must(search.Run(starts)); len(optima.Kept) != 3 || len(optima.Dropped) != 1 {
		t.Errorf("MaxOptima = 3 kept %d and dropped %d; expected 3 and 1", len(optima.Kept), len(optima.Dropped))
	}
	search.MaxOptima, search.MaxRounds = 0, 2
	if optima := testutil.Must(search.Run(starts)); len(optima.Kept) != 4 {
		t.Errorf("MaxRounds = 2 kept %d optima; expected the first and its 3 images", len(optima.Kept))
	}
	search.ShouldStop = func(known []Minimum) bool { return len(known) == 2 }
	if optima := testutil.Must(search.Run(starts)); len(optima.Kept) != 2 {
		t.Errorf("ShouldStop left %d optima; expected 2", len(optima.Kept))
	}
}

func TestMultistartOrdersAndFiltersOptima(t *testing.T) {
	errNegative := errors.New("negative start")
	search := Multistart[float64, float64]{
		Search: func(_ int, start float64, _ []float64) (float64, bool, error) {
			if start < 0 {
				return 0, false, errNegative
			}
			return start, start != 0, nil
		},
		IsBetter: func(a, b float64) bool { return a < b },
	}
	starts := []float64{20, 7.2, 0, 3, 7.1, 5, 12}
	testutil.AssertAllClose(t, "the best alone", testutil.Must(search.Run(starts)).Kept, []float64{3}, 0)
	search.IsSame = func(a, b float64) bool { return math.Abs(a-b) < 0.5 }
	search.IsRelevant = func(optimum, best float64) bool { return optimum < best+5 }
	testutil.AssertAllClose(t, "the relevant optima", testutil.Must(search.Run(starts, 4)).Kept, []float64{3, 4, 5, 7.1}, 0)
	if _, err := search.Run([]float64{1, -1}); !errors.Is(err, errNegative) {
		t.Errorf("the error is %v; expected the search's", err)
	}
}

func TestStartGeneratorsRespectBounds(t *testing.T) {
	bounds, x := Bounds{Lo: []float64{0, -5}, Hi: []float64{3, 5}}, []float64{1, 2}
	testutil.AssertAllClose(t, "symmetry starts", slices.Concat(GenerateSymmetryStarts(x, bounds, true)...), []float64{0.25, 2, 3, 2, 1, -2, 1, 5, 2, 1}, 0)
	random := rand.New(rand.NewPCG(1, 2))
	for range 100 {
		if start := GenerateLogUniformStart(x, 4, bounds, random); !bounds.Contains(start) || start[1] < 2.0/16 {
			t.Fatalf("the start %v is outside its range", start)
		}
	}
	f := func(x []float64) float64 { return math.Abs(x[0]-4) + math.Abs(x[1]-2) }
	testutil.AssertAllClose(t, "scan starts", slices.Concat(GenerateScanStarts(f, x, f(x), x)...), []float64{4, 2}, 1e-12)
}
