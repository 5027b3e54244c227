package sensitivity

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/stat"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/stream"
)

// Subset simulation (Au and Beck, 2001), with the adaptive conditional sampling of Papaioannou et al. (2015). A pilot
// chooses the levels and the step sizes. Independent replicates then run with those fixed, so that each is unbiased, the
// budget is kept, and their scatter gives the interval with the chains' correlation included.
const (
	// chainLength is the number of states of a Markov chain, its seed included. Each level keeps 1/chainLength of the one before.
	chainLength = 5
	// maxLevelCount levels reach a probability of about 1e-15.
	maxLevelCount = 22
	// minChainCount is the fewest chains with which a level is sampled.
	minChainCount = 10
	// pilotBudgetDivisor is the budget over the pilot's number of chains. With every level it spends under a third.
	pilotBudgetDivisor = 300
	// targetAcceptance is the acceptance rate to which the pilot tunes the step size.
	targetAcceptance = 0.44
	// The replicates number from minSubsetReplicates to maxReplicates, as far as each can have preferredChainCount chains.
	minSubsetReplicates, preferredChainCount = 8, 100
)

// subsetLevel is the region where the excess is above threshold, and the step size that samples it.
type subsetLevel struct{ threshold, step float64 }

// subsetSampler holds a sample of the standard normal distribution, conditioned on a level.
type subsetSampler struct {
	*limitState
	points    model.Block
	excesses  []float64
	generator *vec.Generator
	random    *rand.Rand
}

func newSubsetSampler(g *limitState, chainCount int, seed stream.Seed) (s *subsetSampler, err error) {
	s = &subsetSampler{limitState: g, points: model.NewBlock(len(g.random), chainCount*chainLength), generator: seed.Generator(), random: seed.Rand()}
	for _, column := range s.points {
		s.generator.Normal(column)
	}
	s.excesses, err = g.evaluateExcess(s.points)
	return s, err
}

func (s *subsetSampler) findSurvivors(threshold float64) (indices []int) {
	for i, excess := range s.excesses {
		if excess > threshold {
			indices = append(indices, i)
		}
	}
	return indices
}

// advance replaces the sample by preconditioned Crank-Nicolson chains within a level, which start from survivors. If adapt
// is set, it tunes level.step on the way.
func (s *subsetSampler) advance(level *subsetLevel, survivors []int, adapt bool) error {
	chainCount := len(s.excesses) / chainLength
	s.random.Shuffle(len(survivors), func(i, j int) { survivors[i], survivors[j] = survivors[j], survivors[i] })
	seeds, excesses := make([]int, chainCount), make([]float64, chainCount)
	for c := range seeds {
		seeds[c] = survivors[c%len(survivors)]
		excesses[c] = s.excesses[seeds[c]]
	}
	current, proposal := model.NewBlock(len(s.points), chainCount), model.NewBlock(len(s.points), chainCount)
	for j, column := range current {
		for c, seed := range seeds {
			column[c] = s.points[j][seed]
		}
	}
	for state := 0; ; state++ {
		for j, column := range current {
			copy(s.points[j][state*chainCount:], column)
		}
		if copy(s.excesses[state*chainCount:], excesses); state == chainLength-1 {
			return nil
		}
		for j, column := range proposal {
			s.generator.Normal(column)
			vec.Affine(column, column, level.step, 0)
			vec.Axpy(column, math.Sqrt(1-level.step*level.step), current[j])
		}
		proposed, err := s.evaluateExcess(proposal)
		if err != nil {
			return err
		}
		acceptedCount := 0
		for c, excess := range proposed {
			for j := 0; j < len(current) && excess > level.threshold; j++ {
				current[j][c] = proposal[j][c]
			}
			if excess > level.threshold {
				excesses[c], acceptedCount = excess, acceptedCount+1
			}
		}
		if adapt {
			level.step = min(1, level.step*math.Exp(float64(acceptedCount)/float64(chainCount)-targetAcceptance))
		}
	}
}

// chooseLevels returns the intermediate levels. It stops when the event is common in the sample, or the excess stops rising.
func (s *subsetSampler) chooseLevels() (levels []subsetLevel, _ error) {
	for step := 0.7; len(levels) < maxLevelCount; step = levels[len(levels)-1].step {
		sorted := slices.Sorted(slices.Values(s.excesses)) // NaN first
		// A last level that is twice as rare as the others costs less than one more.
		if sorted[len(sorted)-len(sorted)/(2*chainLength)] > 0 {
			break
		}
		level := subsetLevel{sorted[len(sorted)-len(sorted)/chainLength-1], step}
		survivors := s.findSurvivors(level.threshold)
		if len(survivors) == 0 || level.threshold >= 0 {
			break
		}
		if err := s.advance(&level, survivors, true); err != nil {
			return nil, err
		}
		levels = append(levels, level)
	}
	return levels, nil
}

// estimateProbability returns the product of the fractions that survive each level, and the product before the last.
func (s *subsetSampler) estimateProbability(levels []subsetLevel) (probability, levelProbability float64, _ error) {
	levelProbability = 1
	for _, level := range levels {
		survivors := s.findSurvivors(level.threshold)
		if levelProbability *= float64(len(survivors)) / float64(len(s.excesses)); len(survivors) == 0 {
			return 0, 0, nil
		}
		if err := s.advance(&level, survivors, false); err != nil {
			return 0, 0, err
		}
	}
	return levelProbability * float64(len(s.findSurvivors(0))) / float64(len(s.excesses)), levelProbability, nil
}

// estimateBySubsets estimates the probability of g's event with at most budget evaluations.
func estimateBySubsets(g *limitState, budget int, seed stream.Seed) (probabilityEstimate, error) {
	countEvaluations := func(levelCount int) int { return chainLength + levelCount*(chainLength-1) } // for each chain
	if needed := minChainCount * countEvaluations(maxLevelCount); budget < needed {
		return probabilityEstimate{}, fmt.Errorf(`n leaves %d evaluations; subset simulation needs thousands, so raise n or use method="form"`, budget)
	}
	pilot, err := newSubsetSampler(g, max(minChainCount, budget/pilotBudgetDivisor), seed.Split(-1))
	if err != nil {
		return probabilityEstimate{}, err
	}
	levels, err := pilot.chooseLevels()
	if err != nil {
		return probabilityEstimate{}, err
	}
	totalChainCount := (budget - g.Evaluations) / countEvaluations(len(levels))
	replicateCount := min(max(totalChainCount/preferredChainCount, minSubsetReplicates), maxReplicates)
	chainCount := totalChainCount / replicateCount
	if chainCount < 2*minChainCount {
		return probabilityEstimate{}, fmt.Errorf(`the event is about %d levels deep, which needs n of about %d; raise n or use method="form"`,
			len(levels)+1, 3*minChainCount*minSubsetReplicates*countEvaluations(len(levels)))
	}
	probabilities, levelProbabilities, states := make([]float64, replicateCount), make([]float64, replicateCount), make([]*limitState, replicateCount)
	if err := g.pool.ForEach(replicateCount, func(_, r int) error {
		states[r] = g.clone()
		sampler, err := newSubsetSampler(states[r], chainCount, seed.Split(r))
		if err == nil {
			probabilities[r], levelProbabilities[r], err = sampler.estimateProbability(levels)
		}
		return err
	}); err != nil {
		return probabilityEstimate{}, err
	}
	for _, state := range states {
		g.Merge(state.FailureCounter)
	}
	mean, sd := stat.MeanStdDev(probabilities, nil)
	switch independentCount := float64(totalChainCount); {
	case mean == 1:
		return probabilityEstimate{1, computeWilsonBound(independentCount, independentCount, -1), 1}, nil
	case mean > 0:
		return newLognormalEstimate(mean, sd/math.Sqrt(float64(replicateCount)), dist.StudentQuantile975(float64(replicateCount-1))), nil
	case slices.Max(levelProbabilities) > 0: // no state of the last level is in the event; each chain counts as one trial
		return probabilityEstimate{0, 0, slices.Max(levelProbabilities) * computeWilsonBound(0, independentCount, 1)}, nil
	}
	return probabilityEstimate{}, fmt.Errorf("no replicate reached the last of %d levels; raise n", len(levels))
}
