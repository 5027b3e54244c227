package posed

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/linalg"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/parallel"
	"github.com/wellposed/wellposed/stdlib/stream"
)

// fedorovExchange searches for a D-optimal design by the modified Fedorov exchange algorithm. Candidate i has information
// G'G, where G is rows starts[i] to starts[i+1] of roots, in coordinates in which the candidates' sum is the identity.
type fedorovExchange struct {
	pool   parallel.Pool
	width  int
	roots  *mat.Dense
	starts []int
}

const (
	// ridge keeps a design's information invertible while it has too few rows.
	ridge = 1e-9
	// An exchange must improve the criterion by minRelativeGain, and a search makes at most maxExchangePasses passes.
	minRelativeGain, maxExchangePasses = 1e-6, 50
	// A design is sought from up to maxDesignStarts starts, and from fewer if they would exceed maxDesignWork operations.
	maxDesignStarts, maxDesignWork = 16, 200_000_000
	// A design is singular if its least eigenvalue is under singularityTolerance of its largest.
	singularityTolerance = 1e-12
)

func newFedorovExchange(pool parallel.Pool, roots [][]float64, width int) *fedorovExchange {
	e := &fedorovExchange{pool: pool, width: width, starts: make([]int, len(roots)+1)}
	for i, root := range roots {
		e.starts[i+1] = e.starts[i] + len(root)/width
	}
	e.roots = mat.NewDense(e.starts[len(roots)], width, slices.Concat(roots...))
	return e
}

func (e *fedorovExchange) getRoot(rows *mat.Dense, i int) mat.Matrix {
	return rows.Slice(e.starts[i], e.starts[i+1], 0, e.width)
}

func (e *fedorovExchange) sumInformation(counts []int, ridge float64) *mat.SymDense {
	total := mat.NewSymDense(e.width, nil)
	for j := range e.width {
		total.SetSym(j, j, ridge)
	}
	for i, count := range counts {
		if count > 0 {
			total.SymRankK(total, float64(count), e.getRoot(e.roots, i).T())
		}
	}
	return total
}

// computeGains sets dst[i] to the relative increase in the determinant from adding one copy of candidate i.
func (e *fedorovExchange) computeGains(dst []float64, counts []int) error {
	factor, err := linalg.Cholesky(e.pool, e.sumInformation(counts, ridge/float64(len(counts))))
	if err != nil {
		return err
	}
	inverse, err := linalg.SolveLowerT(e.pool, factor, linalg.Identity(e.width))
	if err != nil {
		return err
	}
	scaled, err := linalg.Mul(e.pool, e.roots, inverse)
	if err != nil {
		return err
	}
	var inner []float64
	for i := range dst {
		first, k := e.starts[i], e.starts[i+1]-e.starts[i]
		// Gaussian elimination on I + G M^-1 G', with I stored implicitly so that a small gain keeps its relative precision.
		inner, dst[i] = slices.Grow(inner[:0], k*k)[:k*k], 0
		for a := range k {
			for b := range a + 1 {
				inner[a*k+b] = vec.Dot(scaled.RawRowView(first+a), scaled.RawRowView(first+b))
				for c := range b {
					inner[a*k+b] -= inner[a*k+c] * inner[b*k+c] / (1 + inner[c*k+c])
				}
			}
			dst[i] += (1 + dst[i]) * max(inner[a*k+a], 0)
		}
	}
	return nil
}

// optimizeDesign adds missing rows to counts greedily, then exchanges each selected candidate for the best alternative
// until none increases the determinant. A large design exchanges stride copies at a time, halving stride down to 1.
func (e *fedorovExchange) optimizeDesign(counts []int, missing int) error {
	gains, stride := make([]float64, len(counts)), max(1, missing/(16*e.width))
	for ; missing > 0; missing -= min(stride, missing) {
		if err := e.computeGains(gains, counts); err != nil {
			return err
		}
		counts[floats.MaxIdx(gains)] += min(stride, missing)
	}
	for ; stride > 0; stride /= 2 {
		for pass, moved := 0, true; moved && pass < maxExchangePasses; pass++ {
			moved = false
			for i := range counts {
				if counts[i] == 0 {
					continue
				}
				step := min(stride, counts[i])
				counts[i] -= step
				if err := e.computeGains(gains, counts); err != nil {
					return err
				}
				best := floats.MaxIdx(gains)
				if gains[best] <= gains[i]*(1+minRelativeGain) {
					best = i
				}
				counts[best] += step
				moved = moved || best != i
			}
		}
	}
	return nil
}

// findBestDesign returns the count of each candidate and the log determinant, which is -Inf if n rows are too few.
func (e *fedorovExchange) findBestDesign(n int, settings stream.Settings) ([]int, float64, error) {
	candidates := len(e.starts) - 1
	work := e.starts[candidates] * e.width * e.width * min(n, 16*e.width)
	designs := make([][]int, min(max(maxDesignWork/work, 1), maxDesignStarts))
	meter, serial := settings.NewMeter("choosing rows", len(designs)), *e
	defer meter.Close()
	if len(designs) > 1 {
		serial.pool = e.pool.Serial()
	}
	err := e.pool.ForEach(len(designs), func(_, start int) error {
		defer meter.Add(1)
		counts, random, drawn := make([]int, candidates), settings.Seed.Split(start).Rand(), min(start, n, e.width)
		for range drawn {
			counts[random.IntN(candidates)]++
		}
		designs[start] = counts
		return serial.optimizeDesign(counts, n-drawn)
	})
	if err != nil {
		return nil, 0, err
	}
	best, bestLogDet := designs[0], math.Inf(-1)
	for _, counts := range designs {
		logDet, err := computeLogDet(e.pool, e.sumInformation(counts, 0))
		if err != nil {
			return nil, 0, err
		}
		if logDet > bestLogDet+minRelativeGain {
			best, bestLogDet = counts, logDet
		}
	}
	return best, bestLogDet, nil
}

// computeLogDet returns the log determinant of an information matrix, or -Inf if it is singular.
func computeLogDet(pool parallel.Pool, a mat.Matrix) (float64, error) {
	values, err := linalg.SingularValues(pool, a)
	if err != nil || !(values[len(values)-1] > singularityTolerance*values[0]) {
		return math.Inf(-1), err
	}
	vec.Log(values, values)
	return vec.Sum(values), nil
}
