package vec

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestXoshiroMatchesItsDefinition(t *testing.T) {
	// From the state 1, 2, 3, 4 the first output is rotl(1+4, 23) + 1, and the next state follows by hand.
	draw, s0, s1, s2, s3 := xoshiroScalar(1, 2, 3, 4)
	if draw != (41943041>>12+0.5)/(1<<52) || [4]uint64{s0, s1, s2, s3} != [4]uint64{7, 0, 262146, 6 << 45} {
		t.Errorf("the draw is %v and the state %v %v %v %v; expected the values from the definition", draw, s0, s1, s2, s3)
	}
}

func TestDrawsDependOnlyOnSeed(t *testing.T) {
	forEachInstructionSet(t, func(t *testing.T, s instructionSet) {
		for _, normal := range []bool{false, true} {
			var whole, chunked Generator
			expected, actual := make([]float64, 5000), make([]float64, 5000)
			whole.Seed(9)
			whole.fillDraws(portable, expected, normal)
			chunked.fillDraws(s, actual[:3], normal) // leaves a partial batch buffered
			chunked.Seed(9)
			for rest, random := actual, rand.New(rand.NewPCG(1, 1)); len(rest) > 0; {
				n := min(random.IntN(1<<random.IntN(10)), len(rest))
				chunked.fillDraws(s, rest[:n], normal)
				rest = rest[n:]
			}
			if !slices.Equal(actual, expected) {
				t.Errorf("the draws differ with normal = %v", normal)
			}
		}
	})
}

// assertUniformPairs is a chi-square test, at five standard deviations, that lagged pairs are uniform on the unit square.
func assertUniformPairs(t *testing.T, name string, u []float64) {
	const side, cells = 24, 24 * 24
	for _, lag := range []int{1, streamCount, normalBatchSize / 2, normalBatchSize} {
		var counts [cells]float64
		for i := range len(u) - lag {
			if i/lag%2 == 0 {
				counts[int(u[i]*side)*side+int(u[i+lag]*side)]++
			}
		}
		expected := Sum(counts[:]) / cells
		chi := SquaredDistance(counts[:], slices.Repeat([]float64{expected}, cells)) / expected
		if math.Abs(chi-(cells-1)) > 5*math.Sqrt(2*(cells-1)) {
			t.Errorf("%s at lag %d: chi-square is %.0f on %d degrees of freedom", name, lag, chi, cells-1)
		}
	}
}

func TestDistributions(t *testing.T) {
	var g Generator
	x := make([]float64, 1<<21)
	if testing.Short() {
		x = x[:1<<16]
	}
	n := float64(len(x))
	g.Uniform(x)
	if assertUniformPairs(t, "uniform", x); slices.Min(x) <= 0 || slices.Max(x) >= 1 {
		t.Error("a uniform draw is outside (0, 1)")
	}
	for i := range len(x) / streamCount {
		g.Seed(uint64(i))
		g.Uniform(x[i*streamCount:][:streamCount])
	}
	assertUniformPairs(t, "first draws of consecutive seeds", x)

	g.Normal(x)
	if mean, square := Sum(x)/n, Dot(x, x)/n; math.Abs(mean) > 5/math.Sqrt(n) || math.Abs(square-1) > 5*math.Sqrt(2/n) {
		t.Errorf("normal draws have mean %v and mean square %v", mean, square)
	}
	for _, z := range []float64{-4, -3, -2, 2, 3, 4} {
		count, expected := 0.0, n*math.Erfc(math.Abs(z)/math.Sqrt2)/2
		for _, draw := range x {
			if draw/z > 1 {
				count++
			}
		}
		if math.Abs(count-expected) > 5*math.Sqrt(expected) {
			t.Errorf("%v draws lie beyond %v; expected about %.0f", count, z, expected)
		}
	}
	NormalCDF(x, x)
	assertUniformPairs(t, "normal", x)
}
