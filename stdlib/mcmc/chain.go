package mcmc

import (
	"context"
	"math"
	"slices"

	"github.com/wellposed/wellposed/stdlib/internal/proposal"

	"github.com/wellposed/wellposed/stdlib/model"
)

// kernel is a Markov transition that leaves the target invariant. warmupLeft counts the remaining warm-up steps,
// including this one; at 0 the draws are kept.
type kernel interface{ step(warmupLeft int) }

// chainState is a Chain on a log density: its position, and the state that every kernel shares.
type chainState struct {
	*evaluator
	*bufferedRNG
	z, next []float64 // the point, and the proposal
	logp    float64
	moves   int // changes whenever z does

	kernel kernel
	jumper *involution
	scales []float64 // a rough sd of each input
	warmup int       // steps left
	counts

	// classifier assigns a point to a mode, and visited marks the modes that the kept draws have reached.
	classifier *mixtureProposal
	visited    []bool
}

// counts covers the kept draws.
type counts struct {
	proposed, accepted        float64
	trajectories, divergences int
}

// acceptOrReject applies the Metropolis-Hastings test to next, and returns the acceptance probability.
func (w *chainState) acceptOrReject(logp, correction float64) float64 {
	logAcceptance := logp - w.logp + correction
	if w.proposed++; w.bernoulli(logAcceptance) {
		w.accepted++
		w.moveTo(w.next, logp)
	}
	if logAcceptance < 0 {
		return math.Exp(logAcceptance)
	}
	if logAcceptance >= 0 {
		return 1
	}
	return 0
}

func (w *chainState) moveTo(z []float64, logp float64) {
	copy(w.z, z)
	w.logp = logp
	w.moves++
}

// stepMetropolis takes one random-walk Metropolis step.
func (w *chainState) stepMetropolis(f proposal.Factor, size float64) float64 {
	f.Unwhiten(w.next, w.z, size, w.normals(w.dim))
	return w.acceptOrReject(w.logDensity(w.next), 0)
}

// jumpProbability is the probability that a step is preceded by a jump.
const jumpProbability = 0.1

func (w *chainState) advance() {
	if w.jumper != nil && w.uniform() < jumpProbability {
		w.stepJump()
	}
	w.kernel.step(w.warmup)
}

func (w *chainState) Warm(_ context.Context, n int) error {
	for ; n > 0 && w.err == nil; n-- {
		w.advance()
		w.warmup--
	}
	w.counts, w.failures = counts{}, model.FailureCounter{}
	return w.err
}

func (w *chainState) Draw(ctx context.Context, draws model.Block) error {
	n, kept := len(draws[0]), draws
	if w.userMap != nil {
		kept = model.NewBlock(w.dim+1, n)
	}
	for i := 0; i < n && w.err == nil; i++ {
		w.advance()
		for j, z := range w.z {
			kept[j][i] = z
		}
		if i%8 == 0 {
			w.visited[w.classifier.findComponent(w.z)] = true
		}
	}
	if w.userMap == nil || w.err != nil {
		return w.err
	}
	return w.mapper.Eval(ctx, kept[:w.dim], nil, append(slices.Clip(draws), kept[w.dim]))
}

// stepSizeAdapter drives the log of a step size towards a target acceptance rate by Robbins-Monro updates.
type stepSizeAdapter struct {
	size, targetAcceptance float64
	count                  int
}

// newRandomWalkAdapter starts from the step size and acceptance rate that are optimal for a Gaussian target.
func newRandomWalkAdapter(dim int) stepSizeAdapter {
	return stepSizeAdapter{size: 2.38 / math.Sqrt(float64(dim)), targetAcceptance: 0.234 + 0.206/float64(dim)}
}

func (t *stepSizeAdapter) update(acceptance float64) {
	t.count++
	t.size *= math.Exp(2 * (acceptance - t.targetAcceptance) / math.Pow(float64(t.count+4), 0.65))
}
