package mcmc

import (
	"math"
	"slices"

	"github.com/wellposed/wellposed/stdlib/internal/proposal"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/tape"
)

// metropolis is a random walk. Unless the user fixed its step, the warm-up tunes the size.
type metropolis struct {
	*chainState
	factor   proposal.Factor
	stepSize stepSizeAdapter
	fixed    bool
}

func (m *metropolis) step(warmupLeft int) {
	if acceptance := m.stepMetropolis(m.factor, m.stepSize.size); warmupLeft > 0 && !m.fixed {
		m.stepSize.update(acceptance)
	}
}

// grand is Robert's grand chain: the proposal's log variance v is sampled along with x, from exp(-H(v)) with
// H = (v - v0)^2. The warm-up is the pilot run that fixes v0. Since H does not involve x, the distribution of x is exact.
type grand struct {
	metropolis
	excess float64 // v - v0
}

func (g *grand) step(warmupLeft int) {
	if warmupLeft > 0 {
		g.metropolis.step(warmupLeft)
		return
	}
	if next := g.excess + 1.7*g.normals(1)[0]; g.bernoulli(g.excess*g.excess - next*next) {
		g.excess = next
	}
	g.stepMetropolis(g.factor, g.stepSize.size*math.Exp(g.excess/2))
}

// runningMoments is the mean and scatter matrix of a chain's history (Welford's algorithm), whitened by its initial
// factor so that the ridge does not depend on units.
type runningMoments struct {
	count         float64
	mean, scatter []float64
}

const (
	// adaptationDelay is the number of steps for which an adaptive scheme keeps its initial proposal.
	adaptationDelay = 100
	ridge           = 1e-6
)

// shouldResetMoments is true halfway through the warm-up, so that the transient from a distant start does not widen
// the proposal permanently.
func shouldResetMoments(warmupLeft, warmup int) bool {
	return warmupLeft > adaptationDelay && warmupLeft == warmup/2
}

// haario is the adaptive Metropolis of Haario, Saksman and Tamminen (2001): a random walk whose covariance is
// 2.38^2/p times that of the whole past, plus a ridge. It never stops adapting.
type haario struct {
	metropolis
	runningMoments
	first         proposal.Factor
	origin, delta []float64
	length        int // of the warm-up
}

func newHaario(m metropolis) *haario {
	p := m.dim
	return &haario{m, runningMoments{mean: make([]float64, p), scatter: make([]float64, p*p)}, m.factor, slices.Clone(m.z), make([]float64, p), m.warmup}
}

func (h *haario) step(warmupLeft int) {
	if h.stepMetropolis(h.factor, h.stepSize.size); shouldResetMoments(warmupLeft, h.length) {
		h.count = 0
		clear(h.scatter)
	}
	p := h.dim
	h.count++
	h.first.Whiten(h.delta, h.z, h.origin)
	axpy(h.delta, -1, h.mean)
	axpy(h.mean, 1/h.count, h.delta)
	for i, delta := range h.delta {
		axpy(h.scatter[i*p+i:(i+1)*p], delta*(1-1/h.count), h.delta[i:])
	}
	if int(h.count)%(adaptationDelay*(1+p/4)) == 0 {
		cov := mat.NewSymDense(p, nil)
		cov.ScaleSym(1/(h.count-1), mat.NewSymDense(p, h.scatter))
		for i := range p {
			cov.SetSym(i, i, cov.At(i, i)+ridge)
		}
		h.factor, h.stepSize = h.first.ComposeCovariance(cov), newRandomWalkAdapter(p)
	}
}

// scam is the single-component adaptive Metropolis of Haario, Saksman and Tamminen (2005). A step is a sweep, in which
// each input moves with an sd of 2.38 times that of its own past, plus a ridge. It never stops adapting.
type scam struct {
	*chainState
	runningMoments
	first, sizes []float64
	length       int
	// terms has for each input the terms of the log density that involve it, or is nil if all do.
	terms         []model.Evaluator
	columns, both model.Block // the point with one input at two values, and the terms at those
	pair          []float64
}

// splitByInput returns for each input the terms of the log density that involve it, if that saves most of the work.
func splitByInput(m model.Model) []model.Model {
	program, ok := m.(*tape.Program)
	p := len(m.Signature().Inputs)
	if !ok || p < 8 || p*program.Len() > 1<<24 {
		return nil
	}
	parts, work := make([]model.Model, p), 0
	for j := range parts {
		part := program.TermsInvolving(j)
		parts[j], work = part, work+part.Len()
	}
	if 2*work > p*program.Len() {
		return nil
	}
	return parts
}

func newSCAM(w *chainState, sizes []float64, terms []model.Model) *scam {
	s := &scam{chainState: w, first: sizes, sizes: slices.Clone(sizes), length: w.warmup, columns: model.BroadcastPoint(w.z), both: model.NewBlock(1, 2), pair: make([]float64, 2)}
	s.mean, s.scatter = make([]float64, w.dim), make([]float64, w.dim)
	for _, m := range terms {
		s.terms = append(s.terms, m.NewEvaluator())
	}
	return s
}

func (s *scam) step(warmupLeft int) {
	for j, normal := range s.normals(s.dim) {
		proposal := s.z[j] + s.sizes[j]*normal
		if s.proposed++; proposal < s.lo[j] || proposal > s.hi[j] {
			continue
		}
		if gain := s.computeLogRatio(j, proposal); s.bernoulli(gain) {
			s.z[j], s.logp = proposal, s.logp+gain
			s.accepted++
		}
	}
	if shouldResetMoments(warmupLeft, s.length) {
		s.count = 0
		clear(s.scatter)
	}
	s.count++
	for j, z := range s.z {
		delta := z/s.first[j] - s.mean[j]
		s.mean[j] += delta / s.count
		s.scatter[j] += delta * delta * (1 - 1/s.count)
	}
	if s.count >= adaptationDelay {
		vec.Affine(s.sizes, s.scatter, 1/(s.count-1), ridge)
		vec.Sqrt(s.sizes, s.sizes)
		vec.MulMul(s.sizes, s.sizes, s.first, []float64{2.38})
	}
}

// computeLogRatio is the change in the log density if input j took another value.
func (s *scam) computeLogRatio(j int, value float64) float64 {
	if s.terms == nil {
		copy(s.next, s.z)
		s.next[j] = value
		return s.logDensity(s.next) - s.logp
	}
	own := s.columns[j]
	s.pair[0], s.pair[1], s.columns[j] = s.z[j], value, s.pair
	if s.err == nil {
		s.err = s.terms[j].Eval(s.ctx, s.columns, nil, s.both)
	}
	s.recordFailures(s.terms[j], s.columns, s.both[0])
	s.columns[j] = own
	return s.both[0][1] - s.both[0][0]
}
