package mcmc

import (
	"context"
	"math"
	"slices"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/parallel"
	"github.com/wellposed/wellposed/stdlib/stream"
)

// The kinds of kernel. Those that follow move a parent, each four times as far as the one before.
const (
	fromModes = iota
	fromStart
	fromCauchy
	fromParent
	kernelKinds = fromParent + 3
)

func kernelWidth(kind int) float64 { return 0.5 * float64(int(1)<<(2*(kind-fromParent))) }

// generation is one round's particles, and the mixture that they are drawn from.
type generation struct {
	*space
	search            *modeSearch
	startDistribution *dist.Law
	kernelWeights     []float64 // of each kind of kernel
	// covered is true if the Student mixture on the modes covers the tails, so that no Cauchy kernel is needed.
	covered bool
	// parents holds at most a block of resampled particles, so that a round costs O(n). Like the kernels, they are
	// whitened by the factor of the mode with most mass.
	parents model.Block

	points  model.Block
	weights []float64
	kinds   []uint8
}

// chooseParents resamples the parents, and sets the kernel weights of the next round.
func (g *generation) chooseParents(rng *bufferedRNG) {
	clear(g.kernelWeights)
	for i, kind := range g.kinds {
		g.kernelWeights[kind] += g.weights[i]
	}
	if g.parents == nil { // the first round had none, and only it draws from the start distribution
		g.startDistribution, g.kernelWeights = nil, []float64{fromModes: 0.4, fromParent: 0.4, 0.15, 0.05}
	}
	for kind, floor := range []float64{fromModes: 0.1, fromParent: 0.03, 0.03, 0.02} {
		g.kernelWeights[kind] += floor
	}
	if !g.covered {
		g.kernelWeights[fromCauchy] += 0.1
	}
	vec.Affine(g.kernelWeights, g.kernelWeights, 1/vec.Sum(g.kernelWeights), 0)
	chosen := make([]int, min(len(g.weights), model.BlockSize))
	resampleSystematic(chosen, g.weights, rng.uniform())
	g.parents = model.NewBlock(g.dim, len(chosen))
	main, u := g.search.modes[0], make([]float64, g.dim)
	for k, i := range chosen {
		main.factor.Whiten(u, g.points.Point(nil, i), main.center)
		for j, column := range g.parents {
			column[k] = u[j]
		}
	}
}

// toUserUnits maps the particles back from the scales of their bounds.
func (g *generation) toUserUnits(ctx context.Context) error {
	if g.userMap == nil {
		return nil
	}
	e, z := g.newEvaluator(ctx), make([]float64, g.dim)
	for i := range g.weights {
		x, _ := e.toUser(g.points.Point(z[:0], i))
		for j, column := range g.points {
			column[i] = min(max(x[j], -math.MaxFloat64), math.MaxFloat64) // so that a weight of 0 leaves nothing of it
		}
	}
	return e.err
}

// proposeParticles draws the particles and sets their log weights.
func (g *generation) proposeParticles(pool parallel.Pool, seed stream.Seed, meter *stream.Meter) (failures model.FailureCounter, err error) {
	n := len(g.weights)
	failureCounters := make([]model.FailureCounter, (n+model.BlockSize-1)/model.BlockSize)
	err = parallel.ForEachWithScratch(pool, len(failureCounters), func() *particleProposer { return g.newParticleProposer(pool.Context()) }, func(b *particleProposer, block int) error {
		lo, hi := block*model.BlockSize, min(n, (block+1)*model.BlockSize)
		b.failures = model.FailureCounter{}
		b.proposeBlock(lo, hi, newBufferedRNG(seed.Split(block)))
		failureCounters[block] = b.failures
		meter.Add(hi - lo)
		return b.err
	})
	for _, failureCounter := range failureCounters {
		failures.Merge(failureCounter)
	}
	return failures, err
}

// particleProposer is one worker's scratch space.
type particleProposer struct {
	*evaluator
	g                       *generation
	modes, cauchy           *mixtureProposal
	z, u, terms             []float64
	distances, work, logPDF []float64
}

func (g *generation) newParticleProposer(ctx context.Context) *particleProposer {
	buffers := model.NewBlock(3, model.BlockSize)
	return &particleProposer{
		evaluator: g.newEvaluator(ctx), g: g, modes: newMixtureProposal(g.search.modes, g.search.computeMassFractions()),
		cauchy: newStudentMixture(g.search.modes, g.search.computeMassFractions(), 1),
		z:      make([]float64, g.dim), u: make([]float64, g.dim), distances: buffers[0], work: buffers[1], logPDF: buffers[2],
	}
}

func (b *particleProposer) proposeBlock(lo, hi int, rng *bufferedRNG) {
	g, main := b.g, b.g.search.modes[0]
	points := g.points.Slice(lo, hi)
	if g.startDistribution != nil {
		g.startDistribution.Draw(rng.generator, points)
	}
	for i := range hi - lo {
		kind, inside := rng.categorical(g.kernelWeights), true
		switch g.kinds[lo+i] = uint8(kind); kind {
		case fromModes:
			b.modes.draw(b.z, rng, 1)
		case fromCauchy:
			b.cauchy.draw(b.z, rng, 1)
		case fromStart:
			if inside = b.toUnconstrained(b.z, points.Point(b.u[:0], i)) < 0; !inside {
				copy(b.z, main.center)
			}
		default:
			b.u = g.parents.Point(b.u[:0], int(rng.uniform()*float64(len(g.parents[0]))))
			axpy(b.u, kernelWidth(kind), rng.normals(b.dim))
			main.factor.Unwhiten(b.z, main.center, 1, b.u)
		}
		for j, z := range b.z {
			points[j][i] = z
		}
		if b.logPDF[i] = math.Inf(1); inside {
			b.logPDF[i] = b.mixtureLogPDF(main)
		}
	}
	b.evaluateBlock(points, model.Block{g.weights[lo:hi]})
	vec.Sub(g.weights[lo:hi], g.weights[lo:hi], b.logPDF)
}

// mixtureLogPDF returns the log density at z of all the kernels together.
func (b *particleProposer) mixtureLogPDF(main mode) float64 {
	g := b.g
	b.terms = append(b.terms[:0], math.Log(g.kernelWeights[fromModes])+b.modes.logPDF(b.z))
	if g.startDistribution != nil {
		x, logJacobian := b.toUser(b.z)
		if logq := g.startDistribution.LogPDF(x, nil); num.IsFinite(logq) { // x may have rounded to a pole
			b.terms = append(b.terms, math.Log(g.kernelWeights[fromStart])+logq+logJacobian)
		}
	}
	if g.kernelWeights[fromCauchy] > 0 {
		b.terms = append(b.terms, math.Log(g.kernelWeights[fromCauchy])+b.cauchy.logPDF(b.z))
	}
	if g.parents == nil {
		return normalizeLogWeights(b.terms)
	}
	distances, work := b.distances[:len(g.parents[0])], b.work[:len(g.parents[0])]
	main.factor.Whiten(b.u, b.z, main.center)
	clear(distances)
	for j, column := range g.parents {
		vec.Sub(work, column, b.u[j:j+1])
		vec.MulAdd(distances, work, work, distances)
	}
	nearest, p := slices.Min(distances), float64(b.dim)
	constant := -p*num.LogSqrtTwoPi - main.factor.LogDet()
	for kind := fromParent; kind < len(g.kernelWeights); kind++ {
		width := kernelWidth(kind)
		rate := 0.5 / (width * width)
		vec.Affine(work, distances, -rate, rate*nearest)
		vec.Exp(work, work)
		b.terms = append(b.terms, math.Log(g.kernelWeights[kind]*vec.Sum(work)/float64(len(work)))-rate*nearest-p*math.Log(width)+constant)
	}
	return normalizeLogWeights(b.terms)
}
