package mcmc

import (
	"math"

	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/num"
)

// sortedSample holds values in ascending order, and the original index of each.
type sortedSample struct {
	values  []float64
	indices []int32
}

func newSortedSample(n int) sortedSample { return sortedSample{make([]float64, n), make([]int32, n)} }

// sort fills r with values, which has its length.
func (r sortedSample) sort(ranker *num.Ranker, values []float64) {
	for rank, i := range ranker.Argsort(r.indices, values) {
		r.values[rank] = values[i]
	}
}

// fold sorts the distances from center into dst, by merging the values below it with those above.
func (r sortedSample) fold(center float64, dst sortedSample) {
	above := 0
	for above < len(r.values) && r.values[above] < center {
		above++
	}
	below := above - 1
	for i := range dst.values {
		take := above
		if above == len(r.values) || below >= 0 && center-r.values[below] <= r.values[above]-center {
			take = below
			below--
		} else {
			above++
		}
		dst.values[i], dst.indices[i] = math.Abs(r.values[take]-center), r.indices[take]
	}
}

// computeNormalScores sets dst, in the original order, to the normal scores of the ranks. Ties share their mean rank.
func (r sortedSample) computeNormalScores(dst []float64) {
	n := len(r.values)
	for lo, hi := 0, 0; lo < n; lo = hi {
		for hi < n && r.values[hi] == r.values[lo] {
			hi++
		}
		p := (float64(lo+hi+1)/2 - 0.375) / (float64(n) + 0.25)
		for _, at := range r.indices[lo:hi] {
			dst[at] = p
		}
	}
	vec.NormalQuantile(dst, dst)
}
