package sensitivity

import (
	"math"
	"math/bits"
	"sync"

	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/parallel"
	"github.com/wellposed/wellposed/stdlib/stream"
	"github.com/wellposed/wellposed/stdlib/tape"
)

const (
	// maxReplicates is the number of independent randomizations whose variance gives the intervals.
	maxReplicates = 16
	// maxSegments limits the segments into which one replicate's part of a round is split.
	maxSegments = 4
)

// blockSampler streams samples through a model in blocks. They are divided among independent replicates, and split
// into segments in a way that does not depend on the number of workers.
type blockSampler struct {
	pool       parallel.Pool
	seed       stream.Seed
	sobol      *stream.Sobol // nil for pseudo-random samples
	replicates int
	block      int
	// batchProgress is true if a block is so fast that reporting progress for each one would be measurable.
	batchProgress bool
	meter         *stream.Meter
	sampleCount   int
	standardizer
}

// segment is samples lo to hi-1 of one replicate.
type segment struct{ replicate, lo, hi int }

// newBlockSampler prepares for n samples, with a block size that suits the given number of columns.
func newBlockSampler(t parallel.Pool, m model.Model, seed stream.Seed, n, columns int) *blockSampler {
	program, traced := m.(*tape.Program)
	return &blockSampler{
		pool: t, seed: seed, replicates: min(n, maxReplicates),
		block:         floorPowerOfTwo(min(max(1<<20/columns, 8), model.BlockSize)),
		batchProgress: traced && program.Len() < 2000 && m.Traits().BlackBox == "" && !m.Traits().ContainsODE,
	}
}

// floorPowerOfTwo rounds n down to a power of two, at least 1.
func floorPowerOfTwo(n int) int { return 1 << (bits.Len(uint(max(n, 1))) - 1) }

// countBefore returns how many of n samples belong to the replicates before r.
func (s *blockSampler) countBefore(r, n int) int { return n/s.replicates*r + min(r, n%s.replicates) }

func (s *blockSampler) listSegments(n int) (all []segment) {
	for r := range s.replicates {
		lo, hi := s.countBefore(r+1, s.sampleCount)-s.countBefore(r, s.sampleCount), s.countBefore(r+1, n)-s.countBefore(r, n)
		length := max((hi-lo+maxSegments*s.block-1)/(maxSegments*s.block), 64) * s.block
		if s.sobol != nil && r >= s.replicates-2 { // short final segments balance the load
			length = max(min(length, hi-lo)/(maxSegments*s.block), 1) * s.block
		}
		if r == 0 && lo == 0 { // the first block is evaluated alone, to initialize the standardizer
			lo = min(s.block, hi)
			all = append(all, segment{0, 0, lo})
		}
		for ; lo < hi; lo += length {
			all = append(all, segment{r, lo, min(lo+length, hi)})
		}
	}
	return all
}

// mapReduce maps segments to partial sums of type S in parallel, and reduces them in a deterministic order.
type mapReduce[S any] struct {
	// newWorker returns the map function of one goroutine.
	newWorker func() func(segment) (S, error)
	// merge receives the segments in order, one at a time.
	merge   func(segment, S) error
	workers []func(segment) (S, error)
}

func (st *mapReduce[S]) getWorker(i int) func(segment) (S, error) {
	if st.workers[i] == nil {
		st.workers[i] = st.newWorker()
	}
	return st.workers[i]
}

// growSample processes segments until the sample has size n.
func (st *mapReduce[S]) growSample(s *blockSampler, n int) error {
	var (
		mutex    sync.Mutex
		segments = s.listSegments(n)
		unmerged = map[int]S{}
		merged   int
		mergeErr error
	)
	workerCount := min(s.pool.WorkerCount(), len(segments))
	for len(st.workers) < workerCount {
		st.workers = append(st.workers, nil)
	}
	process := func(worker, i int) error {
		sums, err := st.getWorker(worker)(segments[i])
		if err != nil {
			return err
		}
		mutex.Lock()
		defer mutex.Unlock()
		unmerged[i] = sums
		for next, ready := unmerged[merged]; ready && mergeErr == nil; next, ready = unmerged[merged] {
			delete(unmerged, merged)
			mergeErr = st.merge(segments[merged], next)
			merged++
		}
		return mergeErr
	}
	first := 0
	for ; s.shift == nil && first < len(segments); first++ {
		// The other workers allocate their scratch space meanwhile.
		err := s.pool.ForEach(workerCount, func(_, worker int) error {
			if st.getWorker(worker); worker > 0 {
				return nil
			}
			return process(0, first)
		})
		if err != nil {
			return err
		}
	}
	s.sampleCount = n
	return s.pool.ForEach(len(segments)-first, func(worker, i int) error { return process(worker, first+i) })
}

// sampleSource is one worker's generator of samples.
type sampleSource struct {
	*blockSampler
	points    *stream.Points
	replicate int
	generator vec.Generator
}

// forEachBlock seeds the generator for a segment, and visits its blocks.
func (s *sampleSource) forEachBlock(seg segment, visit func(lo, count int) error) error {
	if s.sobol == nil {
		s.generator.Seed(uint64(s.seed.Split(seg.replicate).Split(seg.lo)))
	} else if s.points == nil || s.replicate != seg.replicate {
		s.points, s.replicate = s.sobol.Scramble(s.seed.Split(seg.replicate), s.points), seg.replicate
	}
	counted := seg.lo
	for lo := seg.lo; lo < seg.hi; lo += s.block {
		hi := min(lo+s.block, seg.hi)
		if err := visit(lo, hi-lo); err != nil {
			return err
		}
		if !s.batchProgress || hi-counted >= 1<<14 || hi == seg.hi {
			s.meter.Add(hi - counted)
			counted = hi
		}
	}
	return nil
}

// standardizer maps each output to (y - shift) * scale before summation, so that a large mean causes no cancellation
// and no square overflows or underflows. It is initialized from the first block with finite outputs.
type standardizer struct{ shift, scale []float64 }

// ensureInitialized sets shift and scale from y unless they are already set, and reports whether they now are.
func (f *standardizer) ensureInitialized(y model.Block) bool {
	if f.shift != nil {
		return true
	}
	shift, scale := make([]float64, len(y)), make([]float64, len(y))
	for k, column := range y {
		var count, maxAbs float64
		for _, x := range column {
			if num.IsFinite(x) {
				count++
				shift[k], maxAbs = shift[k]+(x/count-shift[k]/count), max(maxAbs, math.Abs(x))
			}
		}
		if count == 0 {
			return false
		}
		_, exponent := math.Frexp(maxAbs)
		scale[k] = math.Ldexp(1, -min(max(exponent, -1000), 1000))
	}
	f.shift, f.scale = shift, scale
	return true
}

// standardize maps values of output k to the standardized scale.
func (f *standardizer) standardize(dst, y []float64, k int) {
	vec.SubMul(dst, y, f.shift[k:k+1], f.scale[k:k+1])
}

// estimateRatio returns the ratio of two sums over the replicates, and its delta-method standard error.
func estimateRatio(numerators, denominators []float64) (estimate, se float64) {
	total, replicates := vec.Sum(denominators), float64(len(numerators))
	estimate = vec.Sum(numerators) / total
	var squares float64
	for r, part := range numerators {
		residual := (part - estimate*denominators[r]) / total
		squares += residual * residual
	}
	return estimate, math.Sqrt(squares * replicates / (replicates - 1))
}

// hasHeavyTail reports whether the maximum deviation contributes over 5% of a replicate's sum of squares, and exceeds
// what an exponential tail would give: 20 sd, or as little as 10 in a sample too small to reach that. The variance of
// the replicates then understates the error.
func (s *blockSampler) hasHeavyTail(maxDeviation, variance, count float64) bool {
	return !num.IsFinite(variance) || variance > 0 && maxDeviation*maxDeviation > variance*max(min(max(count/4, 100), 400), 0.05*count/float64(s.replicates))
}
