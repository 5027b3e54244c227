package mcmc

import (
	"slices"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/model"
)

// ancestry tracks path degeneracy in a particle filter. Each resampling ends some families (particles with one ancestor),
// which the weights do not show, and a state with little process noise has only as many values as there are families.
// The ancestors are reset once every state varies more within families than between them.
type ancestry struct {
	// ancestors holds each particle's ancestor at resetTime, which is -1 for the initial draw. A family is contiguous.
	ancestors       []int
	resetTime       int
	processVariance []float64 // the variance that a step adds to each state
}

func newAncestry(particles, states int, process *dist.Law) *ancestry {
	l := &ancestry{ancestors: make([]int, particles), resetTime: -1, processVariance: make([]float64, states)}
	for i := range l.ancestors {
		l.ancestors[i] = i
	}
	if process != nil {
		l.processVariance = process.Variance()
	}
	return l
}

// families yields the range of each family's particles.
func (l *ancestry) families(yield func(lo, hi int) bool) {
	for lo, hi := 0, 0; lo < len(l.ancestors); lo = hi {
		for hi < len(l.ancestors) && l.ancestors[hi] == l.ancestors[lo] {
			hi++
		}
		if !yield(lo, hi) {
			return
		}
	}
}

// findDegenerateState returns the index of a state whose variance is mostly between families, or -1.
func (l *ancestry) findDegenerateState(time int, states model.Block, sd []float64) int {
	for j, column := range states {
		if float64(time-l.resetTime)*l.processVariance[j] >= sd[j]*sd[j] || !slices.ContainsFunc(column, func(x float64) bool { return x != column[0] }) {
			continue
		}
		var sum, squares, between float64
		for lo, hi := range l.families {
			var family float64
			for _, x := range column[lo:hi] {
				x -= column[0]
				family, squares = family+x, squares+x*x
			}
			sum, between = sum+family, between+family*family/float64(hi-lo)
		}
		if level := sum * sum / float64(len(column)); 2*(between-level) > squares-level {
			return j
		}
	}
	return -1
}

// recordParents takes ownership of the parents that a resampling chose, and returns a buffer for the next ones.
func (l *ancestry) recordParents(time int, parents []int, shouldReset bool) (buffer []int) {
	if shouldReset {
		l.resetTime = time
	} else {
		for i, parent := range parents {
			parents[i] = l.ancestors[parent]
		}
	}
	buffer, l.ancestors = l.ancestors, parents
	return buffer
}

// countEffectiveFamilies is the effective number of families.
func (l *ancestry) countEffectiveFamilies() float64 {
	n, squares := float64(len(l.ancestors)), 0.0
	for lo, hi := range l.families {
		squares += float64(hi-lo) * float64(hi-lo)
	}
	return n * n / squares
}
