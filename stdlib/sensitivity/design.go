package sensitivity

import (
	"errors"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/internal/linalg"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/parallel"
)

// design is the pick-freeze design: the evaluations made for each base sample, which is two independent points A and
// B of the p random arguments. In order, they are:
//
//   - A and B;
//   - for each j, A with argument j resampled (taken from B, if the arguments are independent);
//   - if twoWay, for each j, B with argument j frozen at A's value;
//   - if shapley, B with further subsets of the arguments frozen: every subset, or the prefixes of a permutation.
type design struct {
	*argumentSpace
	p                       int
	second, shapley, twoWay bool
	// subsetIndices maps a subset's bit mask to its evaluation, or is nil if permutations are sampled instead.
	subsetIndices []int
	// evaluationCount is the number of evaluations for each base sample; pairCount excludes the further subsets.
	evaluationCount, pairCount int
	// corr is the correlation matrix of the Gaussian copula and precision its inverse, or nil for independent arguments.
	corr, precision *mat.Dense
	// fused, unless nil, computes the first pairCount evaluations at once from the columns of A and B.
	fused *fusedTape
}

func newDesign(t parallel.Pool, s *argumentSpace, second, shapley bool) (d *design, err error) {
	corr, factor := s.distribution.Corr()
	d = &design{argumentSpace: s, p: s.distribution.Dim(), second: second, shapley: shapley || corr != nil, twoWay: second || corr != nil}
	if d.p == 0 {
		return nil, errors.New("every input is fixed, so there is no variance to explain; give at least one a distribution")
	}
	everySubset := d.shapley && (d.p <= 3 || d.p <= maxEnumeratedArguments && !s.model.Traits().Expensive)
	d.twoWay = d.twoWay || everySubset
	d.pairCount = 2 + d.p + indicator(d.twoWay)*d.p
	if d.evaluationCount = d.pairCount; everySubset {
		d.indexSubsets()
	} else if d.shapley {
		d.evaluationCount += d.p - 1
	}
	switch {
	case corr == nil:
		return d, nil
	case second:
		return nil, errors.New("order=2 needs independent inputs; use the Shapley effects for correlated ones")
	}
	d.corr = num.AsDense(corr)
	d.precision, err = linalg.SolveCholesky(t, factor, linalg.Identity(d.p))
	return d, err
}

// The indices of A and B among the evaluations of a base sample.
const indexA, indexB = 0, 1

func (d *design) resampledIndex(j int) int { return 2 + j }
func (d *design) frozenIndex(j int) int    { return 2 + d.p + j }

// pickFreezer generates the points of a block's evaluations, for one worker. With correlations it works on normal
// scores: freezing an argument at A's value shifts each of the others by its regression on that one (Owen's scheme).
type pickFreezer struct {
	*design
	// samples is the columns of A and then of B; point is the current evaluation point.
	samples, a, b, point model.Block
	// The remaining fields are used only with correlations. storage holds the columns of point that are neither A's nor B's.
	scores, shifted, storage model.Block
	difference               []float64
	residual                 *mat.Dense // the conditional covariance of the scores that are not frozen
	frozen                   []bool
}

func (d *design) newPickFreezer(samples model.Block, block int) *pickFreezer {
	m := &pickFreezer{design: d, samples: samples, point: make(model.Block, d.p)}
	if m.a, m.b = m.samples[:d.p], m.samples[d.p:]; d.corr != nil {
		m.scores, m.shifted, m.storage = model.NewBlock(2*d.p, block), model.NewBlock(d.p, block), model.NewBlock(d.p, block)
		m.difference, m.residual, m.frozen = vec.Make(block), mat.NewDense(d.p, d.p, nil), make([]bool, d.p)
	}
	return m
}

// sampleBase generates A and B from count points of a replicate, starting at index lo.
func (m *pickFreezer) sampleBase(from *sampleSource, lo, count int) {
	m.samples.Resize(count)
	from.points.Fill(m.samples, lo)
	if m.corr == nil {
		m.distribution.FromUniform(m.a)
		m.distribution.FromUniform(m.b)
		return
	}
	m.difference = m.difference[:count]
	m.scores.Resize(count)
	m.shifted.Resize(count)
	m.storage.Resize(count)
	for j, column := range m.samples {
		vec.NormalQuantile(m.scores[j], column)
	}
	m.distribution.Correlate(m.scores[:m.p])
	m.distribution.Correlate(m.scores[m.p:])
	for j, column := range m.samples {
		dist.FromScores(m.distribution.Marginals()[j%m.p], column, m.scores[j])
	}
}

// visitor receives the points of one evaluation, which are valid only during the call.
type visitor func(evaluation int, points model.Block) error

// forEachPair visits the first pairCount evaluations.
func (m *pickFreezer) forEachPair(visit visitor) error {
	if err := visit(indexA, m.a); err != nil {
		return err
	}
	if err := visit(indexB, m.b); err != nil {
		return err
	}
	copy(m.point, m.a)
	for j := range m.p {
		m.point[j] = m.resampleArgument(j)
		if err := visit(m.resampledIndex(j), m.point); err != nil {
			return err
		}
		m.point[j] = m.a[j]
	}
	for j := 0; m.twoWay && j < m.p; j++ {
		m.resetToB()
		m.freezeArgument(j)
		if err := visit(m.frozenIndex(j), m.point); err != nil {
			return err
		}
	}
	return nil
}

// resampleArgument returns a sample of argument j conditional on A's values of the others.
func (m *pickFreezer) resampleArgument(j int) []float64 {
	if m.corr == nil {
		return m.b[j]
	}
	score, row := m.shifted[j], m.precision.RawRowView(j)
	copy(score, m.scores[j])
	for k, weight := range row {
		if weight != 0 {
			vec.Sub(m.difference, m.scores[m.p+k], m.scores[k])
			vec.Axpy(score, weight/row[j], m.difference)
		}
	}
	dist.FromScores(m.distribution.Marginals()[j], m.storage[j], score)
	return m.storage[j]
}

func (m *pickFreezer) resetToB() {
	if copy(m.point, m.b); m.corr == nil {
		return
	}
	for j, column := range m.shifted {
		copy(column, m.scores[m.p+j])
	}
	m.residual.Copy(m.corr)
	clear(m.frozen)
}

// freezeArgument sets argument j to A's value, preserving the joint distribution of the point.
func (m *pickFreezer) freezeArgument(j int) {
	if m.point[j] = m.a[j]; m.corr == nil {
		return
	}
	row := m.residual.RawRowView(j)
	if m.frozen[j] = true; row[j] < 1e-14 {
		return // the frozen arguments already determine it
	}
	vec.Sub(m.difference, m.scores[j], m.shifted[j])
	for k, covariance := range row {
		if covariance != 0 && !m.frozen[k] {
			vec.Axpy(m.shifted[k], covariance/row[j], m.difference)
			vec.Axpy(m.residual.RawRowView(k), -covariance/row[j], row)
			dist.FromScores(m.distribution.Marginals()[k], m.storage[k], m.shifted[k])
			m.point[k] = m.storage[k]
		}
	}
}
