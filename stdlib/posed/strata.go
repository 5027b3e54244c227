package posed

import (
	"math/bits"
	"sort"

	"gonum.org/v1/gonum/floats"

	"github.com/wellposed/wellposed/stdlib/linearize"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/parallel"
	"github.com/wellposed/wellposed/stdlib/problem"
	"github.com/wellposed/wellposed/stdlib/stream"
)

// stratum is one sample of one unit. The weighted sum over a batch's strata estimates the mean over all units.
type stratum struct {
	*problem.Linearization
	// unit is the index of the Linearization among the distinct units.
	unit, batch, index int
	weight             float64
	seed               stream.Seed
}

// samplingPlan lists strata of n points each. Stratum i belongs to batch i mod batchCount.
type samplingPlan struct {
	strata []stratum
	n      int
}

// sampleSize is the size of the first round's sample.
type sampleSize struct {
	// points is the count per batch, divided among at most maxUnits strata of at least minPoints each.
	points, maxUnits, minPoints int
	// minStrata, if positive, is the least number of strata per batch: units repeat, and later rounds add strata.
	minStrata int
}

const (
	// maxStratumElements limits the memory of one stratum to 64 MiB.
	maxStratumElements = 1 << 23
	// typicalObservationCount is the size of a unit above which a batch has fewer strata.
	typicalObservationCount = 128
)

// Indices for Seed.Split, which give each check an independent random stream.
const (
	taylorErrorStage = iota
	sobolStage
	entropyStage
	fisherStage
	klStage
	precisionStage
	alternativeStage
)

func (s *checker) getMaxObservationCount() (observations int) {
	for i := range s.linearization.Tangents {
		observations = max(observations, len(s.linearization.Tangents[i].Observations))
	}
	return observations
}

// planSample puts every unit in every batch if there are few, and otherwise subsamples the units, so that the cost does
// not grow with their count. If sizes is not nil, half of the sampling probability is proportional to it.
func (s *checker) planSample(stage, round int, e sampleSize, sizes []float64) samplingPlan {
	tangents, seed := s.linearization.Tangents, s.Seed.Split(stage).Split(round)
	perBatch := min(len(tangents), e.maxUnits, max(1, typicalObservationCount*e.maxUnits/s.getMaxObservationCount()))
	copies := max(1, e.minStrata/perBatch)
	n := max(e.minPoints, e.points>>bits.Len(uint(copies*perBatch-1)))
	for range round {
		switch n *= 2; {
		case perBatch < len(tangents):
			perBatch = min(2*perBatch, len(tangents))
		case e.minStrata > 0:
			copies *= 2
		default:
			n *= 2
		}
	}
	for n > model.BlockSize && n*(s.getMaxObservationCount()+3*len(s.problem.Random)) > maxStratumElements {
		n /= 2
	}
	units, weights := s.sampleUnits(copies*perBatch*batchCount, sizes, seed)
	total := float64(s.linearization.UnitCount())
	plan := samplingPlan{make([]stratum, len(units)), n}
	for i, unit := range units {
		weight := weights[i] * batchCount
		if perBatch == len(tangents) {
			unit = i / batchCount / copies
			weight = float64(tangents[unit].Count) / total / float64(copies)
		}
		plan.strata[i] = stratum{&tangents[unit], unit, i % batchCount, i, weight, seed.Split(i)}
	}
	return plan
}

// sampleUnits draws n unit indices by stratified sampling, with importance weights whose weighted sum estimates a mean.
func (s *checker) sampleUnits(n int, sizes []float64, seed stream.Seed) (units []int, weights []float64) {
	tangents, total := s.linearization.Tangents, float64(s.linearization.UnitCount())
	fractions, probabilities := make([]float64, len(tangents)), make([]float64, len(tangents))
	for i := range tangents {
		fractions[i] = float64(tangents[i].Count) / total
	}
	if copy(probabilities, fractions); sizes != nil {
		if mean := floats.Dot(fractions, sizes); mean > 0 && num.IsFinite(mean) {
			for i, size := range sizes {
				probabilities[i] *= (1 + size/mean) / 2
			}
		}
	}
	cumulative, random := floats.CumSum(make([]float64, len(probabilities)), probabilities), seed.Rand()
	units, weights = make([]int, n), make([]float64, n)
	for i := range units {
		units[i] = min(sort.SearchFloat64s(cumulative, (float64(i)+random.Float64())/float64(n)), len(cumulative)-1)
		weights[i] = fractions[units[i]] / probabilities[units[i]] / float64(n)
	}
	return units, weights
}

// selectUnits returns every unit index if there are at most n, and otherwise a stratified sample of n.
func (s *checker) selectUnits(n int) []int {
	if len(s.linearization.Tangents) > n {
		units, _ := s.sampleUnits(n, nil, s.Seed.Split(taylorErrorStage))
		return units
	}
	return repeatIndices(len(s.linearization.Tangents), 1)
}

// worker is one goroutine's scratch space.
type worker struct {
	*linearize.Sampler
	linearize.Arena
	tree kdTree
}

// drawNormals returns n independent draws of each of p standard normals.
func (w *worker) drawNormals(p, n int, seed stream.Seed) model.Block {
	z, generator := w.Block(p, n), seed.Generator()
	for _, column := range z {
		generator.Normal(column)
	}
	return z
}

// forEachStratum calls visit on each batch's strata in order, with the batches in parallel, and counts failed evaluations.
func (s *checker) forEachStratum(task string, plan samplingPlan, visit func(w *worker, c stratum) error) (failed int, err error) {
	meter := s.NewMeter(task, len(plan.strata))
	defer meter.Close()
	var counters [batchCount]model.FailureCounter
	err = parallel.ForEachWithScratch(s.pool, batchCount, func() *worker { return &worker{Sampler: linearize.NewSampler(s.problem)} }, func(w *worker, batch int) error {
		w.Failures = model.FailureCounter{}
		for i := batch; i < len(plan.strata); i += batchCount {
			if w.Reset(); s.ctx.Err() != nil {
				return s.ctx.Err()
			}
			if err := visit(w, plan.strata[i]); err != nil {
				return err
			}
			meter.Add(1)
		}
		counters[batch] = w.Failures
		return nil
	})
	if err != nil {
		return 0, err
	}
	for _, failures := range counters[1:] {
		counters[0].Merge(failures)
	}
	return counters[0].Failed, s.problem.CheckFailures(counters[0], false)
}
