package stream

import (
	"math"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func mustNewSobol(t *testing.T, dim, n int) *Sobol {
	t.Helper()
	s, err := NewSobol(dim, n)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func generatePoints(p *Points, start, n int) [][]float64 {
	columns := slices.Collect(slices.Chunk(make([]float64, p.dim*n), n))
	p.Fill(columns, start)
	return columns
}

// The first ten points that Joe and Kuo's program prints, in sixteenths. It takes them in Gray code order.
func TestPublishedFirstPoints(t *testing.T) {
	s := mustNewSobol(t, 3, 16)
	for i, expected := range [][3]uint64{{0, 0, 0}, {8, 8, 8}, {12, 4, 4}, {4, 12, 12}, {6, 6, 10}, {14, 14, 2}, {10, 2, 14}, {2, 10, 6}, {3, 5, 15}, {11, 13, 7}} {
		var actual [3]uint64
		for j := range actual {
			for k := range 4 {
				actual[j] ^= uint64((i^i>>1)>>k&1) * s.directions[j*s.indexBits+k] >> (bitCount - 4)
			}
		}
		if actual != expected {
			t.Errorf("point %d is %v; expected %v", i, actual, expected)
		}
	}
}

func countDistinct(n int, cell func(i int) int) int {
	seen := map[int]bool{}
	for i := range n {
		seen[cell(i)] = true
	}
	return len(seen)
}

func TestScrambledPointsAreStratified(t *testing.T) {
	const depth, n = 10, 1 << 10
	p := mustNewSobol(t, 60, 4*n).Scramble(3, nil)
	for _, start := range []int{0, 3 * n} {
		x := generatePoints(p, start, n)
		for j, column := range x {
			if countDistinct(n, func(i int) int { return int(column[i] * n) }) != n || slices.Min(column) <= 0 || slices.Max(column) >= 1 {
				t.Errorf("dimension %d from %d misses an interval", j, start)
			}
		}
		// The first two dimensions put one point in every box of area 1/n, whatever its shape.
		for k := range depth + 1 {
			columnCount, rowCount := 1<<k, n>>k
			if countDistinct(n, func(i int) int { return int(x[0][i]*float64(columnCount))*rowCount + int(x[1][i]*float64(rowCount)) }) != n {
				t.Errorf("a box of 1/%d by 1/%d is empty", columnCount, rowCount)
			}
		}
	}
}

func TestPointsDependOnlyOnSeedAndIndex(t *testing.T) {
	s := mustNewSobol(t, 4, 1000)
	whole := generatePoints(s.Scramble(5, nil), 0, 1000)
	reused := s.Scramble(5, s.Scramble(6, nil))
	for _, part := range [][2]int{{0, 1}, {255, 2}, {100, 700}, {999, 1}} {
		for j, column := range generatePoints(reused, part[0], part[1]) {
			if !slices.Equal(column, whole[j][part[0]:][:part[1]]) {
				t.Errorf("%d points from %d differ in dimension %d", part[1], part[0], j)
			}
		}
	}
}

// Across seeds, the integration error has mean 0, no autocorrelation, and far less variance than Monte Carlo's.
func TestScramblesAreIndependentAndUnbiased(t *testing.T) {
	const n, seeds = 256, 600
	s := mustNewSobol(t, 3, n)
	var sum, squares, lagged, last float64
	for seed := range Seed(seeds) {
		x, integrationError := generatePoints(s.Scramble(seed, nil), 0, n), -1.0/8
		for i := range n {
			integrationError += x[0][i] * x[1][i] * x[2][i] / n
		}
		sum, squares, lagged, last = sum+integrationError, squares+integrationError*integrationError, lagged+integrationError*last, integrationError
	}
	monteCarlo := (1.0/27 - 1.0/64) / n
	if math.Abs(sum) > 4*math.Sqrt(squares) || math.Abs(lagged/squares) > 4/math.Sqrt(seeds) || squares == 0 || squares/seeds > monteCarlo/50 {
		t.Errorf("bias %g, correlation %g, variance %g against %g", sum/seeds, lagged/squares, squares/seeds, monteCarlo)
	}
}

func TestSobolDimensionLimit(t *testing.T) {
	if s := mustNewSobol(t, MaxSobolDim, 1); slices.Contains(s.directions, 0) {
		t.Error("a direction number is missing")
	}
	if _, err := NewSobol(MaxSobolDim+1, 1); err == nil {
		t.Error("one dimension too many gave no error")
	}
}

func TestSplitSeedsAreDistinct(t *testing.T) {
	const side = 30
	if actual := countDistinct(side*side*side, func(i int) int { return int(Seed(i % side).Split(i / side % side).Split(i / side / side)) }); actual != side*side*side {
		t.Errorf("only %d of %d seeds differ", actual, side*side*side)
	}
}

func TestMeter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // the clock here is simulated
		var done []int
		settings := Settings{Progress: func(p Progress) { done = append(done, p.Done) }}
		for _, meter := range []*Meter{Settings{}.NewMeter("silent", 9), settings.NewMeter("quick", 9)} {
			meter.Add(9)
			meter.Close()
		}
		meter := settings.NewMeter("slow", 9)
		for range 5 {
			time.Sleep(reportInterval / 2)
			meter.Add(1)
		}
		if meter.Close(); !slices.Equal(done, []int{2, 4, 9}) {
			t.Errorf("the reports were at %v; expected 2, 4 and 9", done)
		}
	})
}
