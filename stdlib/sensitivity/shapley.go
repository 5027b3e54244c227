package sensitivity

import (
	"math/bits"
	"slices"

	"gonum.org/v1/gonum/stat/combin"

	"github.com/wellposed/wellposed/stdlib/internal/vec"
)

// An argument's Shapley effect is the variance that it explains beyond its predecessors, averaged over all
// permutations. The variance that a subset leaves unexplained is half the mean squared difference between A and the
// point with that subset frozen. With few arguments every subset is evaluated; with more, each block evaluates the
// prefixes of one permutation.

// maxEnumeratedArguments is the largest number of arguments for which every subset is evaluated.
const maxEnumeratedArguments = 6

func (d *design) usesPermutations() bool { return d.shapley && d.subsetIndices == nil }

// indexSubsets assigns an evaluation to each subset, reusing those of the Sobol' indices where possible.
func (d *design) indexSubsets() {
	all := uint(1)<<d.p - 1
	for subset := range all + 1 {
		evaluation := d.evaluationCount
		switch {
		case subset == 0:
			evaluation = indexB
		case subset == all:
			evaluation = indexA
		case bits.OnesCount(subset) == d.p-1:
			evaluation = d.resampledIndex(bits.TrailingZeros(^subset))
		case bits.OnesCount(subset) == 1:
			evaluation = d.frozenIndex(bits.TrailingZeros(subset))
		default:
			d.evaluationCount++
		}
		d.subsetIndices = append(d.subsetIndices, evaluation)
	}
}

// forEachSubset visits the evaluations after the first pairCount. order is nil unless permutations are sampled.
func (m *pickFreezer) forEachSubset(order []int, visit visitor) error {
	for subset, evaluation := range m.subsetIndices {
		if evaluation < m.pairCount {
			continue
		}
		m.resetToB()
		for rest := uint(subset); rest != 0; rest &= rest - 1 {
			m.freezeArgument(bits.TrailingZeros(rest))
		}
		if err := visit(evaluation, m.point); err != nil {
			return err
		}
	}
	if order == nil {
		return nil
	}
	m.resetToB()
	for step, j := range order[:m.p-1] {
		m.freezeArgument(j)
		if err := visit(m.pairCount+step, m.point); err != nil {
			return err
		}
	}
	return nil
}

func (w *sumWorker) addShapley(k int) {
	sums, difference := w.part.outputs[k].shapley, w.centered[0]
	unexplained := func(evaluation int) float64 {
		vec.SubMul(difference, w.y[evaluation*w.outputs+k], w.y[indexA*w.outputs+k], w.source.scale[k:k+1])
		return vec.Dot(difference, difference) / 2
	}
	if w.usesPermutations() {
		before := unexplained(indexB)
		for step, j := range w.order[:w.p-1] {
			after := unexplained(w.pairCount + step)
			sums[j], before = sums[j]+(before-after), after
		}
		sums[w.order[w.p-1]] += before
		return
	}
	var residualVariance [1 << maxEnumeratedArguments]float64
	for subset, evaluation := range w.subsetIndices {
		residualVariance[subset] = unexplained(evaluation)
		for rest := uint(subset); rest != 0; rest &= rest - 1 {
			j, orders := bits.TrailingZeros(rest), w.p*combin.Binomial(w.p-1, bits.OnesCount(uint(subset))-1)
			sums[j] += (residualVariance[subset&^(1<<j)] - residualVariance[subset]) / float64(orders)
		}
	}
}

// permutationSchedule assigns a permutation of the arguments to each block. A random permutation is used in every
// rotation and its reverse, so that every argument takes every position and every pair appears in both orders.
type permutationSchedule struct {
	replicate, cycle int
	base, order      []int
}

func (o *permutationSchedule) selectPermutation(s *blockSampler, p, replicate, block int) []int {
	if cycle := block / (2 * p); o.base == nil || o.replicate != replicate || o.cycle != cycle {
		o.replicate, o.cycle, o.base = replicate, cycle, s.seed.Split(-1).Split(replicate).Split(cycle).Rand().Perm(p)
	}
	rotation := block / 2 % p
	if o.order = append(append(o.order[:0], o.base[rotation:]...), o.base[:rotation]...); block%2 == 1 {
		slices.Reverse(o.order)
	}
	return o.order
}
