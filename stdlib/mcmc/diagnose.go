package mcmc

import (
	"math"
	"math/bits"
	"slices"

	"gonum.org/v1/gonum/dsp/fourier"

	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/num"
)

// diagnostics is what the draws of one quantity show. The definitions are those of Vehtari, Gelman, Simpson, Carpenter
// and Bürkner, "Rank-normalization, folding, and localization" (Bayesian Analysis, 2021).
type diagnostics struct {
	rhat, bulk, tail  float64
	meanESS           float64 // of the draws as they are, which is what the mean's error depends on
	low, median, high float64
	isHeavyTailed     bool
	stuck             int // the first chain that never moved, or -1
}

// diagnosticsWorkspace is the scratch space for diagnosing one quantity after another.
type diagnosticsWorkspace struct {
	chains         int
	ranker         num.Ranker
	sorted, folded sortedSample
	series         []float64
}

func newDiagnosticsWorkspace(chains, total int) *diagnosticsWorkspace {
	return &diagnosticsWorkspace{chains, num.Ranker{}, newSortedSample(total), newSortedSample(total), vec.Make(total)}
}

func (e *diagnosticsWorkspace) diagnose(draws []float64) diagnostics {
	sorted, folded := e.sorted, e.folded
	sorted.sort(&e.ranker, draws)
	quantile := func(p float64) float64 { return num.Quantile(sorted.values, p) }
	d := diagnostics{low: quantile(0.025), median: quantile(0.5), high: quantile(0.975), stuck: -1}
	for c, chain := range slices.Collect(slices.Chunk(draws, len(draws)/e.chains)) {
		if !slices.ContainsFunc(chain, func(x float64) bool { return x != chain[0] }) {
			d.stuck = c
			break
		}
	}
	width := quantile(1) - quantile(0)
	if width == 0 {
		d.rhat = math.Inf(1)
		return d
	}

	sorted.computeNormalScores(e.series)
	bulk := newSplitChains(e.series, e.chains)
	d.rhat, d.bulk = bulk.rhat(), bulk.ess()

	sorted.fold(d.median, folded)
	d.isHeavyTailed = hasHeavyTail(folded.values)
	folded.computeNormalScores(e.series)
	if spread := newSplitChains(e.series, e.chains); spread.pooled > 0 {
		d.rhat = max(d.rhat, spread.rhat())
	}

	d.tail = math.Inf(1)
	for _, p := range []float64{0.05, 0.95} {
		vec.LessEqual(e.series, draws, []float64{quantile(p)})
		if outside := newSplitChains(e.series, e.chains); outside.pooled > 0 {
			d.tail = min(d.tail, outside.ess())
		}
	}
	if math.IsInf(d.tail, 1) {
		d.tail = d.bulk
	}

	vec.SubMul(e.series, draws, []float64{d.median}, []float64{1 / width})
	d.meanESS = newSplitChains(e.series, e.chains).ess()
	return d
}

// hasHeavyTail reports whether sorted distances from the median have a Pareto tail of index near 1/2 or above, so that
// no variance exists or a sample cannot estimate it. The most extreme distances must also be spread out: those of a
// small, distant mode are not.
func hasHeavyTail(distances []float64) bool {
	const minIndex, minExtremeIndex, minTailCount = 0.43, 0.15, 24
	tailCount := int(1.5 * math.Sqrt(float64(len(distances))))
	return tailCount >= minTailCount && estimateTailIndex(distances, tailCount) > minIndex && estimateTailIndex(distances, tailCount/4) > minExtremeIndex
}

// estimateTailIndex is Hill's estimate, from the last count of sorted values, of the k for which their tail falls as x^(-1/k).
func estimateTailIndex(sorted []float64, count int) (k float64) {
	top := sorted[len(sorted)-count-1:]
	for _, x := range top[1:] {
		k += math.Log(x/top[0]) / float64(count)
	}
	return k
}

// splitChains is the first and last half of each chain, each centered on its own mean.
type splitChains struct {
	parts           [][]float64
	within, pooled  float64   // the mean variance in a half, and the variance over all
	autocovariances []float64 // the autocovariances, once they have been found by FFT
}

// newSplitChains centers series in place.
func newSplitChains(series []float64, chains int) *splitChains {
	h, means := &splitChains{}, make([]float64, 0, 2*chains)
	length := len(series) / chains
	n := length / 2
	for chain := range slices.Chunk(series, length) {
		for _, part := range [][]float64{chain[:n], chain[length-n:]} {
			mean := vec.Sum(part) / float64(n)
			vec.Affine(part, part, 1, -mean)
			h.parts, means = append(h.parts, part), append(means, mean)
		}
	}
	m := float64(len(means))
	vec.Affine(means, means, 1, -vec.Sum(means)/m)
	variance := h.autocovariance(0)
	h.within, h.pooled = variance*float64(n)/float64(n-1), variance+vec.Dot(means, means)/(m-1)
	return h
}

func (h *splitChains) rhat() float64 { return math.Sqrt(h.pooled / h.within) }

// maxDirectLag is about where a dot product for each lag has cost as much as an FFT for all.
const maxDirectLag = 512

func (h *splitChains) autocovariance(lag int) (sum float64) {
	if lag >= maxDirectLag {
		if h.autocovariances == nil {
			h.computeAutocovariancesByFFT()
		}
		return h.autocovariances[lag]
	}
	n := len(h.parts[0])
	for _, part := range h.parts {
		sum += vec.Dot(part[:n-lag], part[lag:])
	}
	return sum / float64(n*len(h.parts))
}

func (h *splitChains) computeAutocovariancesByFFT() {
	n := len(h.parts[0])
	size := 1 << bits.Len(uint(2*n-1))
	fft, padded := fourier.NewFFT(size), make([]float64, size)
	spectrum, power := make([]complex128, size/2+1), make([]complex128, size/2+1)
	for _, part := range h.parts {
		copy(padded, part)
		for k, c := range fft.Coefficients(spectrum, padded) {
			power[k] += complex(real(c)*real(c)+imag(c)*imag(c), 0)
		}
	}
	h.autocovariances = fft.Sequence(padded, power)[:n]
	vec.Affine(h.autocovariances, h.autocovariances, 1/(float64(size)*float64(n*len(h.parts))), 0)
}

// ess is the effective sample size, by Geyer's initial monotone sequence estimator.
func (h *splitChains) ess() float64 {
	if h.pooled == 0 {
		return 0
	}
	n := len(h.parts[0])
	correlation := func(lag int) float64 {
		if lag == 0 {
			return 1
		}
		return 1 - (h.within-h.autocovariance(lag))/h.pooled
	}
	time, last := -1.0, math.Inf(1)
	for lag := 0; lag+1 < n; lag += 2 {
		even := correlation(lag)
		pair := even + correlation(lag+1)
		if !(pair > 0) {
			time += max(even, 0)
			break
		}
		last = min(last, pair)
		time += 2 * last
	}
	total := float64(n * len(h.parts))
	return total / max(time, 1/math.Log10(total))
}
