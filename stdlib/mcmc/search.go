package mcmc

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/wellposed/wellposed/stdlib/internal/optimize"
	"github.com/wellposed/wellposed/stdlib/internal/proposal"

	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/parallel"
	"github.com/wellposed/wellposed/stdlib/stream"
)

// modeSearch is the result of the search for modes that precedes sampling.
type modeSearch struct {
	starts  [][]float64 // the given points, or draws from the given distribution with the highest density first
	initial mode        // the mode reached from starts[0]
	modes   []mode      // in descending order of mass; none is negligible
	cost    float64     // the operations of one evaluation at initial
	// hasTooManyModes is true if a significant maximum was dropped because of maxModes.
	hasTooManyModes bool
}

const (
	maxModes        = 24
	maxSearchRounds = 8 // of the multistart
	// negligibleLogMass is the deficit in log mass, from the best mode, beyond which a mode is discarded.
	negligibleLogMass = 15
	// significantLogMass is the deficit in log mass within which dropping a maximum makes the search unreliable.
	significantLogMass = 4
	// minMassFraction is the fraction of the mass from which a mode must be visited.
	minMassFraction = 0.01
)

// searchModes runs the multistart. If the mode lies so many sd from a bound that the log or logit transform would lose
// its width to rounding, it drops that transform and searches again.
func (s *space) searchModes(ctx context.Context, settings stream.Settings, start Start, step []float64) (*modeSearch, error) {
	if s.userMap == nil {
		return s.runMultistart(ctx, settings, start, step)
	}
	search, err := s.runMultistart(ctx, settings, start, nil) // step is in the user's units
	if err != nil {
		return nil, err
	}
	closed := false
	for j, sd := range search.initial.factor.SD() {
		if (s.isLoTransformed[j] || s.isHiTransformed[j]) && sd < 1e-11 && s.constraints == nil {
			s.isLoTransformed[j], s.isHiTransformed[j], closed = false, false, true
		}
	}
	if !closed {
		return search, nil
	}
	if err := s.compileBounds(); err != nil {
		return nil, err
	}
	return s.searchModes(ctx, settings, start, step)
}

// runMultistart finds the mode nearest to start, and then searches from generated starts until no new mode appears.
// step, which may be nil, is a distance at which the user expects the density to matter.
func (s *space) runMultistart(ctx context.Context, settings stream.Settings, start Start, step []float64) (*modeSearch, error) {
	e, rng, search := s.newEvaluator(ctx), newBufferedRNG(settings.Seed.Split(-1)), &modeSearch{}
	e.meter = settings.NewMeter("looking for modes", maxSearchRounds+1)
	defer e.meter.Close()
	var err error
	if search.starts, err = e.resolveStarts(start, rng); err != nil {
		return nil, err
	}
	initialScales := make([]float64, s.dim)
	for j, z := range search.starts[0] {
		initialScales[j] = 0.01 * cmp.Or(math.Abs(z), 1)
	}
	search.initial = e.findInitialMode(search.starts[0], proposal.NewDiagonalFactor(initialScales), newBufferedRNG(settings.Seed.Split(-9)))
	if err := cmp.Or(e.err, ctx.Err()); err != nil {
		return nil, err
	}
	starts := slices.Concat(search.starts[1:], s.generateStarts(search.initial, 12, rng))
	for _, x := range start.Hints {
		if z := make([]float64, s.dim); len(x) == s.dim && e.toUnconstrained(z, x) < 0 {
			starts = append(starts, z)
		}
	}
	for range 4 * len(step) / s.dim {
		z := make([]float64, s.dim)
		proposal.NewDiagonalFactor(step).Unwhiten(z, search.starts[0], 1, rng.normals(s.dim))
		starts = append(starts, z)
	}
	if search.cost, err = model.EstimateCost(ctx, s.density, search.initial.center, nil); err != nil {
		return nil, err
	}
	if starts, err = search.screenStarts(settings.NewPool(ctx), e, starts); err != nil {
		return nil, err
	}
	if err := search.searchFrom(settings.NewPool(ctx), e, starts, rng); err != nil {
		return nil, err
	}
	search.addWideComponents(s.newEvaluator(ctx))
	return search, cmp.Or(e.err, ctx.Err())
}

// findInitialMode searches from start and, while that ends at no maximum, from random points one sd away along each axis.
// A start with equal effects lies on the axis of a hierarchical model's funnel, and leads straight into its neck.
func (e *evaluator) findInitialMode(start []float64, scales proposal.Factor, rng *bufferedRNG) mode {
	const budget, retryCount = 2048, 3
	best, _ := e.findMode(start, scales, budget, nil)
	if best.isMaximum || !e.hasExactGradient || e.target.Traits().Expensive {
		return best
	}
	origin := mode{center: start, logp: e.logDensity(start), factor: scales}
	e.estimateScales(&origin)
	for retry := 0; retry < retryCount && !best.isMaximum; retry++ {
		z := make([]float64, e.dim)
		origin.factor.Unwhiten(z, start, 1, rng.normals(e.dim))
		if other, ok := e.findMode(z, origin.factor, budget, nil); ok && other.logMass() > best.logMass() {
			best = other
		}
	}
	return best
}

// searchFrom adds the modes that are reached from starts, and from the starts that each new maximum generates.
func (s *modeSearch) searchFrom(pool parallel.Pool, e *evaluator, starts [][]float64, rng *bufferedRNG) error {
	evaluators := make([]*evaluator, pool.WorkerCount())
	truncate := func(modes []mode) []mode { return slices.Clip(modes[:min(len(modes), maxModes)]) }
	optima, err := optimize.Multistart[[]float64, mode]{
		Search: func(worker int, start []float64, known []mode) (mode, bool, error) {
			if evaluators[worker] == nil {
				evaluators[worker] = e.newEvaluator(pool.Context())
			}
			// An error at a generated start, far from any point that the user gave, only discards that start.
			local := evaluators[worker]
			local.err, local.meter = nil, e.meter
			result, ok := local.findMode(start, known[0].factor, 256, truncate(known))
			return result, ok && local.err == nil, nil
		},
		IsBetter:   func(a, b mode) bool { return compareByMassDescending(a, b) < 0 },
		IsSame:     e.isSameMode,
		IsRelevant: func(m, best mode) bool { return m.isStationary && m.logMass() >= best.logMass()-negligibleLogMass },
		GenerateStarts: func(added mode, known []mode) [][]float64 {
			if s.modes = truncate(known); !added.isMaximum || added.logMass() < s.modes[len(s.modes)-1].logMass() {
				return nil
			}
			return slices.Concat(e.generateStarts(added, 4, rng), s.generateCombinedStarts(e, added))
		},
		// MaxOptima is not used, since it would end the search when a mode of no significance is dropped.
		ShouldStop: func(known []mode) bool {
			e.meter.Add(1)
			s.hasTooManyModes = slices.ContainsFunc(known[len(truncate(known)):], func(m mode) bool {
				return m.isMaximum && m.logMass() > known[0].logMass()-significantLogMass
			})
			return s.hasTooManyModes
		},
		MaxRounds: maxSearchRounds, Concurrent: true, Pool: pool,
	}.Run(starts, s.initial)
	s.modes = truncate(optima.Kept)
	return err
}

// maxRandomSearchDim is the number of inputs above which a random direction is unlikely to lead to another mode.
const maxRandomSearchDim = 30

// generateStarts returns the reflection of a mode through the origin, and antithetic pairs up to 250 sd from it.
// A model that solves an ODE, which may be slow at extreme inputs, gets fewer and nearer starts.
func (s *space) generateStarts(from mode, pairs int, rng *bufferedRNG) (starts [][]float64) {
	traits, maxRadiusRatio := s.target.Traits(), 64.0
	switch {
	case traits.Expensive:
		return nil
	case traits.ContainsODE:
		pairs, maxRadiusRatio = pairs/4, 3
	default:
		reflection := slices.Clone(from.center)
		for j, z := range reflection {
			if !s.isLog(j) {
				reflection[j] = -z
			}
		}
		starts = append(starts, reflection)
	}
	for k := 0; k < pairs && s.dim <= maxRandomSearchDim; k++ {
		u := rng.normals(s.dim)
		distance := 4 * math.Pow(maxRadiusRatio, (float64(k)+rng.uniform())/float64(pairs)) * math.Sqrt(float64(s.dim)/dot(u, u))
		for _, sign := range []float64{-1, 1} {
			z := make([]float64, s.dim)
			from.factor.Unwhiten(z, from.center, sign*distance, u)
			for j, center := range from.center {
				if s.isLog(j) { // at most a factor of exp(8), about 3,000
					z[j] = min(max(z[j], center-8), center+8)
				}
			}
			starts = append(starts, z)
		}
	}
	return starts
}

// generateCombinedStarts adds a new mode's offset from the initial mode to each known mode, and keeps the points of high,
// unexplained density. Inputs that each have two modes have one for every combination, which no single offset reaches.
func (s *modeSearch) generateCombinedStarts(e *evaluator, added mode) (starts [][]float64) {
	if !e.canEvaluateFar() {
		return nil
	}
	probe := e.newEvaluator(e.ctx) // an error at a generated start does not end the search
	for _, other := range s.modes {
		z := make([]float64, e.dim)
		vec.Sub(z, added.center, s.initial.center)
		if vec.Add(z, z, other.center); probe.logDensity(z) > min(added.logp, other.logp)-negligibleLogMass && !s.explainsDensity(probe, z) {
			starts = append(starts, z)
		}
	}
	return starts
}

// canEvaluateFar reports whether extreme inputs are cheap: the target is no external program and solves no ODE.
func (s *space) canEvaluateFar() bool {
	return !s.target.Traits().Expensive && !s.target.Traits().ContainsODE
}

// isLog reports whether coordinate j is the log of the distance from a bound.
func (s *space) isLog(j int) bool { return s.isLoTransformed[j] != s.isHiTransformed[j] }

func compareByMassDescending(a, b mode) int { return cmp.Compare(b.logMass(), a.logMass()) }

// isSameMode reports whether no barrier separates a from b, and neither is a narrow spike on the other.
func (e *evaluator) isSameMode(a, b mode) bool {
	if a.logp < b.logp {
		a, b = b, a
	}
	if a.isMaximum && b.isMaximum && a.logp > b.logp+2 && a.factor.LogDet() < b.factor.LogDet()-2 {
		return false
	}
	return !optimize.HasBarrier(func(z []float64) float64 { return -e.logDensity(z) }, a.center, b.center, 0.5-b.logp)
}

// computeMassFractions returns each mode's fraction of the mass, by the Laplace approximation.
func (s *modeSearch) computeMassFractions() []float64 {
	fractions := make([]float64, len(s.modes))
	for k, search := range s.modes {
		fractions[k] = search.logMass()
	}
	normalizeLogWeights(fractions)
	return fractions
}

// describeFailure says why a sampler that relies on the search is unreliable, or is empty.
func (s *modeSearch) describeFailure() string {
	if !s.hasTooManyModes {
		return ""
	}
	return fmt.Sprintf("the density has more than the %d modes that can be followed; bound the inputs, or order those that can swap", maxModes)
}

// listMajorModes returns the indices of the maxima that hold at least minMassFraction of the mass.
func (s *modeSearch) listMajorModes() (modes []int) {
	for k, fraction := range s.computeMassFractions() {
		if s.modes[k].isMaximum && fraction >= minMassFraction {
			modes = append(modes, k)
		}
	}
	return modes
}

// explainsDensity reports whether the mixture on the known modes accounts for the density at z.
func (s *modeSearch) explainsDensity(e *evaluator, z []float64) bool {
	v := newMixtureProposal(s.modes, s.computeMassFractions())
	return e.logDensity(z)-v.logPDF(z) <= v.maxLogWeight(e)
}
