package sensitivity

import (
	"math"

	"github.com/wellposed/wellposed/stdlib/num"
)

// quantileWindow computes one exact quantile of a stream in sublinear memory. It stores only the values between two
// bounds, which narrow as the stream grows, and counts the others.
type quantileWindow struct {
	level, lo, hi            float64
	below, atLo, atHi, above int
	inside                   []float64
}

// newQuantileWindow initializes a window from values, which it may reorder but does not retain.
func newQuantileWindow(level float64, values []float64) quantileWindow {
	w := quantileWindow{level: level, lo: math.Inf(-1), hi: math.Inf(1), inside: values}
	w.narrow()
	return w
}

// cloneEmpty returns an empty window with the same bounds, for one segment of the stream.
func (w *quantileWindow) cloneEmpty() quantileWindow {
	return quantileWindow{level: w.level, lo: w.lo, hi: w.hi}
}

func (w *quantileWindow) count() int { return w.below + w.atLo + len(w.inside) + w.atHi + w.above }

func (w *quantileWindow) add(values []float64) {
	lo, hi, below, above := w.lo, w.hi, 0, 0
	for _, x := range values {
		under, over := indicator(x < lo), indicator(x > hi)
		if below, above = below+under, above+over; under+over == 0 {
			w.addWithin(x, 1)
		}
	}
	w.below, w.above = w.below+below, w.above+above
}

// addWithin only counts ties at the bounds, so that an atom of the distribution needs no storage.
func (w *quantileWindow) addWithin(x float64, times int) {
	switch x {
	case w.lo:
		w.atLo += times
	case w.hi:
		w.atHi += times
	default:
		w.inside = append(w.inside, x)
	}
}

func (w *quantileWindow) merge(part quantileWindow) {
	w.below, w.atLo, w.atHi, w.above = w.below+part.below, w.atLo+part.atLo, w.atHi+part.atHi, w.above+part.above
	w.inside = append(w.inside, part.inside...)
}

// selectRank returns the order statistic of a rank, or the nearer bound if it lies outside the window.
func (w *quantileWindow) selectRank(rank int) float64 {
	switch rank -= w.below + w.atLo; {
	case rank < 0:
		return w.lo
	case rank >= len(w.inside):
		return w.hi
	}
	return num.SelectInPlace(w.inside, rank)
}

// narrow moves the bounds to 7 sd of the quantile's rank. The final quantile falls outside with probability < 1e-10.
func (w *quantileWindow) narrow() {
	n, old := float64(w.count()), *w
	center, margin := w.level*n, 7*math.Sqrt(n*w.level*(1-w.level))+30
	*w = quantileWindow{level: w.level, lo: old.selectRank(int(center - margin)), hi: old.selectRank(int(center + margin)), below: old.below, above: old.above}
	if w.add(old.inside); w.lo == old.lo {
		w.addWithin(old.lo, old.atLo)
	} else {
		w.below += old.atLo
	}
	if w.hi == old.hi {
		w.addWithin(old.hi, old.atHi)
	} else {
		w.above += old.atHi
	}
}

// computeQuantile returns the sample quantile at a level that is within a few sd of the window's own.
func (w *quantileWindow) computeQuantile(level float64) float64 {
	rank, fraction := math.Modf(level * float64(w.count()-1))
	return num.Quantile([]float64{w.selectRank(int(rank)), w.selectRank(int(rank) + 1)}, fraction)
}

func indicator(condition bool) int {
	if condition {
		return 1
	}
	return 0
}
