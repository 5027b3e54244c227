package posed

import (
	"cmp"
	"fmt"

	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
)

// Work is counted in arithmetic operations on one point, so a sample's size depends on the model and never on the clock.
const (
	// targetWork is the work to which one pass over a first sample is reduced, and Brief divides it by briefWorkDivisor.
	targetWork, briefWorkDivisor = 2e9, 16
	// maxWork is the work above which a pass is not attempted.
	maxWork = 1.6e10
	// The smallest sample of the Fisher estimator: units per stratum, and pool points.
	minUnitCount, minPoolSize = 32, 256
	// typicalNewtonSteps is the mean number of steps of a projection, and typicalPassCount that of passes for a margin.
	typicalNewtonSteps, typicalPassCount = 3, 5
)

// budgetError wraps an exceeded evaluation budget.
type budgetError struct{ error }

func (e budgetError) Unwrap() error { return e.error }

// countPlanRows returns the number of model evaluations that one point in every stratum takes.
func countPlanRows(plan samplingPlan) (rows int) {
	for _, c := range plan.strata {
		rows += len(c.Rows)
	}
	return rows
}

// checkBudget returns an error if plan exceeds the model's evaluation budget, maxWork or the array size limit.
func (s *checker) checkBudget(plan samplingPlan) error {
	evaluations := countPlanRows(plan) * plan.n
	if err := s.checkWork(evaluations, float64(evaluations)*s.cost); err != nil {
		return err
	}
	return num.CheckSize(s.getMaxObservationCount(), plan.n)
}

func (s *checker) checkWork(evaluations int, work float64) error {
	if err := model.CheckBudget(s.problem.Latent, evaluations); err != nil {
		return budgetError{err}
	}
	if limit := cmp.Or(s.MaxWork, maxWork); work > limit {
		return budgetError{fmt.Errorf("sampling would take %.2g operations, past the limit of %.2g", work, limit)}
	}
	return nil
}

// getTargetWork returns the work to aim at in a round.
func (s *checker) getTargetWork(round int) float64 {
	if s.Brief {
		return targetWork / briefWorkDivisor
	}
	return min(targetWork*float64(int(1)<<(2*round)), maxWork)
}

// planAffordableSample is planSample, with fewer units and then fewer points until the work is within the target.
func (s *checker) planAffordableSample(stage, round int, size sampleSize, sizes []float64) samplingPlan {
	for {
		plan := s.planSample(stage, round, size, sizes)
		if float64(countPlanRows(plan)*plan.n)*s.cost <= s.getTargetWork(round) || !size.shrink(minPoolSize) {
			return plan
		}
	}
}

// shrink halves the sample, and returns false if it is already one stratum of minPoints points per batch.
func (size *sampleSize) shrink(minPoints int) bool {
	if size.maxUnits == 1 && size.points <= minPoints {
		return false
	}
	size.points, size.maxUnits, size.minStrata = max(size.points/2, minPoints), max(size.maxUnits/2, 1), (size.minStrata+1)/2
	size.minPoints = min(size.minPoints, size.points)
	return true
}

// chooseSize plans the largest sample of a round whose work is within the target.
func (e *fisherEstimator) chooseSize() error {
	const lowDimension = 2 // up to which the pool resolves most posteriors
	p := len(e.problem.Random)
	e.estimatorSize = estimatorSize{sampleSize{points: 512, maxUnits: 16, minPoints: 64, minStrata: min(p*p, 4)}, 1024, 6 * chainBlockCount}
	if p <= lowDimension {
		e.poolSize, e.sweepCount = e.poolSize/2, 4*chainBlockCount
	}
	if e.round > 0 { // a larger sample alone would leave the bias
		e.poolSize, e.sweepCount, e.points, e.minPoints = 2*e.poolSize, 2*e.sweepCount, e.points/2, e.minPoints/2
	}
	for {
		e.plan = e.planSample(fisherStage, e.round, e.sampleSize, nil)
		evaluations, work := e.estimateWork()
		switch {
		case work <= e.getTargetWork(e.round):
		case e.shrink(4 * minUnitCount):
			continue
		case e.sweepCount > 2*chainBlockCount:
			e.sweepCount -= 2 * chainBlockCount
			continue
		case e.poolSize > minPoolSize:
			e.poolSize /= 2
			e.shrink(minUnitCount)
			continue
		}
		if err := num.CheckSize(len(e.plan.strata), e.getMaxObservationCount(), e.poolSize+2*e.plan.n); err != nil {
			return budgetError{err}
		}
		return e.checkWork(evaluations, work)
	}
}

// estimateWork returns the model evaluations of a whole margin, and the work of the noise-free pass and one noisy pass.
func (e *fisherEstimator) estimateWork() (evaluations int, work float64) {
	p, q, rows := len(e.problem.Random), e.getMaxObservationCount(), countPlanRows(e.plan)
	jacobians, moves := neighborCount*typicalNewtonSteps, 2*p*e.sweepCount
	perUnit := e.poolSize*(2*q+e.scoreCount) + jacobians*p*q*min(p, q) + 4*moves*(p+q) + chainBlockCount*e.scoreCount*e.scoreCount
	countEvaluations := func(passes int) int {
		return rows * (e.poolSize + e.plan.n*(jacobians*(len(e.problem.Mean)+1)+passes*moves))
	}
	return countEvaluations(typicalPassCount), float64(countEvaluations(1))*e.cost + float64(len(e.plan.strata)*e.plan.n)*float64(perUnit)
}

// isCostly reports whether the model is a program, or takes so many operations that optional searches must be skipped.
func (s *checker) isCostly() bool {
	const searchEvaluations = 256 // per row
	return s.problem.Latent.Traits().Expensive || !s.problem.Latent.Traits().Linear && s.cost*searchEvaluations*float64(len(s.linearization.Tangents[0].Rows)) > cmp.Or(s.MaxWork, targetWork)
}
