package posed

import (
	"math"
	"slices"

	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
)

// Without noise, the posterior of a unit's input is confined to the preimage of its outputs. Gauss-Newton steps project
// onto it the pool points whose outputs are nearest. Where the Jacobian has full column rank, the preimages are isolated
// and their probabilities are known: the density over the Jacobian's volume. Elsewhere the preimage is a manifold, and
// the projected points are a sample of it. A preimage that is missed raises the estimate, which makes a pass harder.

const (
	// neighborCount is the number of starts from each half of the pool.
	neighborCount = 8
	// maxNewtonSteps limits a projection from a neighbor, and maxCrossoverSteps one from a combination of preimages.
	maxNewtonSteps, maxCrossoverSteps = 12, 2
	// maxCrossoverCount is the largest number of combinations that are tried for one unit.
	maxCrossoverCount = 64
	// Lengths in input sds: a projection has converged at a step below newtonTolerance, no step exceeds maxStepLength,
	// and preimages closer than minPreimageDistance are one.
	newtonTolerance, maxStepLength, minPreimageDistance = 1e-3, 1.5, 0.02
	// A start converges to the unit's own input if one Newton step multiplies their distance by under maxContraction.
	maxContraction = 0.25
	// outputRounding is the relative rounding error of a model's output.
	outputRounding = 0x1p-49
)

// preimage is a point whose outputs equal a unit's, or a start from which to find one.
type preimage struct {
	z    []float64
	unit int
	// half is the half of the pool that supplied the start. isCoarse is true if the coarse estimate uses the point.
	half     int
	isCoarse bool
	// logDensity is set for an isolated preimage.
	logDensity float64
}

// preimageSearch finds the preimages of one stratum's units.
type preimageSearch struct {
	*fisherEstimator
	worker  *worker
	stratum stratum
	sample  *stratumSample
	// scales makes the outputs comparable. It is 0 for one that varies only by rounding.
	scales         []float64
	system         *newtonSystem
	residual, step []float64
	// found holds each unit's preimages. If isIsolated, the first is the unit's own input.
	found      [][]preimage
	isIsolated []bool
	// poolPatterns and penalties are the caches of getPoolPenalties.
	poolPatterns []rankPattern
	penalties    map[rankPattern][]float64
}

// averageOverPreimages returns each unit's mean score given its noise-free outputs.
func (e *fisherEstimator) averageOverPreimages(w *worker, c stratum) (scoreMeans, error) {
	p, q, n := len(e.problem.Random), len(c.Observations), e.plan.n
	s := &preimageSearch{
		fisherEstimator: e, worker: w, stratum: c, sample: &e.samples[c.index], system: newNewtonSystem(p, q),
		residual: make([]float64, q), step: make([]float64, p), found: make([][]preimage, n), isIsolated: make([]bool, n),
		penalties: map[rankPattern][]float64{},
	}
	if s.computeScales(); vec.MaxAbs(s.scales) == 0 {
		zeros := [][2]model.Block{{w.ZeroBlock(e.scoreCount, n), w.ZeroBlock(e.scoreCount, n)}}
		return scoreMeans{zeros, zeros}, nil
	}
	starts, err := s.selectStarts()
	if err == nil {
		err = s.project(starts, maxNewtonSteps)
	}
	if err == nil {
		err = s.project(s.generateCrossovers(), maxCrossoverSteps)
	}
	return scoreMeans{[][2]model.Block{s.averageScores(false)}, [][2]model.Block{s.averageScores(true)}}, err
}

// computeScales sets each scale to the reciprocal of a typical deviation of that output from its value at the mean.
func (s *preimageSearch) computeScales() {
	const subsampleSize = 64
	minSignal := s.linearization.RankTolerance() * math.Sqrt(s.spectrum.MaxSNR())
	for k, column := range s.sample.pool.outputs {
		value, deviations := s.stratum.Values[k], s.worker.Column(len(column))
		vec.Affine(deviations, column, 1, -value)
		vec.Abs(deviations, deviations)
		largest, scale := vec.MaxAbs(deviations), 0.0
		if largest > max(outputRounding*math.Abs(value), minSignal*s.stratum.W.SD[k]) {
			slices.Sort(deviations[:subsampleSize])
			if scale = 1 / deviations[subsampleSize*3/4]; !num.IsFinite(scale) {
				scale = 1 / largest
			}
		}
		s.scales = append(s.scales, scale)
	}
}

// setResidual sets s.residual to the scaled outputs of unit less those of point i of outputs.
func (s *preimageSearch) setResidual(unit int, outputs model.Block, i int) {
	for k, scale := range s.scales {
		s.residual[k] = scale * (s.sample.units.outputs[k][unit] - outputs[k][i])
	}
}

// rankPattern identifies the piece of a piecewise model on which a point lies, as far as its Jacobian tells.
type rankPattern struct {
	hasFullRank bool
	// zeroColumns has bit j mod 64 set if no output depends on input j.
	zeroColumns uint64
}

// forEachSystem loads and factorizes the Jacobian at each point that did not fail, and calls visit.
func (s *preimageSearch) forEachSystem(points weightedPoints, visit func(i int, pattern rankPattern) error) error {
	n := len(points.weights)
	outputs, jacobians := s.worker.Block(len(s.scales), n), s.worker.Block(len(s.scales)*len(s.step), n)
	err := s.worker.EvaluateJacobians(s.ctx, s.stratum.Unit, points.z, outputs, jacobians)
	for i := 0; i < n && err == nil; i++ {
		if points.weights[i] > 0 {
			s.system.load(outputs, jacobians, i, s.scales)
			err = visit(i, rankPattern{s.system.factorize(false), s.system.findZeroColumns()})
		}
	}
	return err
}

// getPoolPenalties returns 0 for each pool point that may be a start for a unit with the given pattern, and +Inf for
// the others. A start for a manifold must have the same pattern: any other would be projected onto the manifold's edge.
func (s *preimageSearch) getPoolPenalties(pattern rankPattern) ([]float64, error) {
	if s.penalties[pattern] != nil {
		return s.penalties[pattern], nil
	}
	if s.poolPatterns == nil && !pattern.hasFullRank {
		s.poolPatterns = make([]rankPattern, s.poolSize)
		if err := s.forEachSystem(s.sample.pool, func(i int, pattern rankPattern) error { s.poolPatterns[i] = pattern; return nil }); err != nil {
			return nil, err
		}
	}
	penalties := s.worker.Zeros(s.poolSize)
	for i, weight := range s.sample.pool.weights {
		if weight == 0 || !pattern.hasFullRank && s.poolPatterns[i] != pattern {
			penalties[i] = math.Inf(1)
		}
	}
	s.penalties[pattern] = penalties
	return penalties, nil
}

// selectStarts classifies each unit by the rank of its Jacobian, and returns its nearest pool points.
func (s *preimageSearch) selectStarts() (starts []preimage, err error) {
	w, units, pool, p := s.worker, s.sample.units, s.sample.pool, len(s.step)
	distances, differences := w.Column(s.poolSize), w.Column(s.poolSize)
	var nearest []int
	err = s.forEachSystem(units, func(i int, pattern rankPattern) error {
		own, candidateCount := units.z.Point(w.Column(p)[:0], i), s.poolSize/poolSegmentCount
		if s.isIsolated[i] = pattern.hasFullRank; s.isIsolated[i] {
			s.found[i] = []preimage{{z: own, isCoarse: true, logDensity: -vec.RowDot(own, own)/2 - s.system.computeLogVolume()}}
			candidateCount *= 2 // the wide segment too, since the starts' distribution does not matter
		}
		penalties, err := s.getPoolPenalties(pattern)
		if err != nil {
			return err
		}
		copy(distances, penalties)
		for k, column := range pool.outputs {
			vec.SubMul(differences, column, units.outputs[k][i:i+1], s.scales[k:k+1])
			vec.MulAdd(distances, differences, differences, distances)
		}
		for half := range 2 {
			offset := half * s.poolSize / 2
			nearest = findSmallest(nearest[:0], distances[offset:][:candidateCount], i*neighborCount)
			for rank, index := range nearest {
				z := pool.z.Point(w.Column(p)[:0], offset+index)
				if s.setResidual(i, pool.outputs, offset+index); !s.isIsolated[i] || !s.contractsTo(own, z) {
					starts = append(starts, preimage{z: z, unit: i, half: half, isCoarse: rank < (len(nearest)+1)/2})
				}
			}
		}
		return s.ctx.Err()
	})
	return starts, err
}

// findSmallest appends the indices of the neighborCount smallest finite values, in increasing order of value. Ties go to
// the first index from start, cyclically. len(values) must be a power of two.
func findSmallest(indices []int, values []float64, start int) []int {
	limit := math.Inf(1)
	for k := range values {
		index := (start + k) & (len(values) - 1)
		if !(values[index] < limit) {
			continue
		}
		indices = append(indices[:min(len(indices), neighborCount-1)], index)
		for at := len(indices) - 1; at > 0 && values[indices[at-1]] > values[index]; at-- {
			indices[at], indices[at-1] = indices[at-1], index
		}
		if len(indices) == neighborCount {
			limit = values[indices[neighborCount-1]]
		}
	}
	return indices
}

// contractsTo reports whether the Newton step of the current system and residual takes z much nearer to target.
func (s *preimageSearch) contractsTo(target, z []float64) bool {
	s.system.solve(s.step, s.residual)
	var before, after float64
	for j, x := range z {
		gap := x - target[j]
		before, after = before+gap*gap, after+(gap+s.step[j])*(gap+s.step[j])
	}
	return after < maxContraction*maxContraction*before
}

// project iterates from all starts in lockstep, and adds those that converge to s.found.
func (s *preimageSearch) project(starts []preimage, maxSteps int) error {
	w, p, q := s.worker, len(s.step), len(s.scales)
	z, outputs, jacobians := w.Block(p, model.BlockSize), w.Block(q, model.BlockSize), w.Block(q*p, model.BlockSize)
	for range maxSteps {
		remaining := starts[:0]
		for chunk := range slices.Chunk(starts, model.BlockSize) {
			z.Resize(len(chunk))
			outputs.Resize(len(chunk))
			jacobians.Resize(len(chunk))
			for i, start := range chunk {
				for j, x := range start.z {
					z[j][i] = x
				}
			}
			if err := w.EvaluateJacobians(s.ctx, s.stratum.Unit, z, outputs, jacobians); err != nil {
				return err
			}
			for i, start := range chunk {
				s.system.load(outputs, jacobians, i, s.scales)
				if s.setResidual(start.unit, outputs, i); s.advance(start) {
					remaining = append(remaining, start)
				}
			}
		}
		starts = remaining
	}
	return nil
}

// advance takes one step with the current system and residual, and reports whether point needs another.
func (s *preimageSearch) advance(point preimage) bool {
	isIsolated := s.isIsolated[point.unit]
	if !s.system.factorize(!isIsolated) {
		return false
	}
	remainder := s.system.solve(s.step, s.residual)
	length := math.Sqrt(vec.RowDot(s.step, s.step))
	vec.RowAxpy(point.z, min(1, maxStepLength/length), s.step)
	if !num.IsFinite(length) || isIsolated && s.isKnown(point) {
		return false
	}
	if length > newtonTolerance {
		return true
	}
	tolerance := newtonTolerance * s.system.norm
	if isIsolated {
		tolerance, point.logDensity = newtonTolerance*s.system.minPivot, -vec.RowDot(point.z, point.z)/2-s.system.computeLogVolume()
	}
	for k, scale := range s.scales {
		tolerance += outputRounding * scale * math.Abs(s.sample.units.outputs[k][point.unit])
	}
	if remainder <= tolerance { // otherwise it is a local minimum of the distance
		s.found[point.unit] = append(s.found[point.unit], point)
	}
	return false
}

// isKnown reports whether point coincides with a preimage of its unit. That one is then coarse if point is.
func (s *preimageSearch) isKnown(point preimage) bool {
	known := s.found[point.unit]
	for i := range known {
		if vec.SquaredDistance(known[i].z, point.z) < minPreimageDistance*minPreimageDistance {
			known[i].isCoarse = known[i].isCoarse || point.isCoarse
			return true
		}
	}
	return false
}

// generateCrossovers returns the combinations of the coordinates of each unit's isolated preimages. Folds in separate
// inputs multiply the number of preimages, which soon exceeds the number of neighbors.
func (s *preimageSearch) generateCrossovers() (starts []preimage) {
	for unit, found := range s.found {
		if !s.isIsolated[unit] || len(found) == 1 || len(s.step) == 1 {
			continue
		}
		combinations := []preimage{{z: found[0].z, unit: unit, isCoarse: true}}
		for j := range s.step {
			bases := combinations
			for i, source := range found {
				hasSameValue := func(other preimage) bool { return math.Abs(other.z[j]-source.z[j]) < minPreimageDistance }
				if slices.ContainsFunc(found[:i], hasSameValue) || i == 0 || len(combinations)+len(bases) > maxCrossoverCount {
					continue
				}
				isCoarse := slices.ContainsFunc(found, func(other preimage) bool { return other.isCoarse && hasSameValue(other) })
				for _, combination := range bases {
					combination.z, combination.isCoarse = slices.Clone(combination.z), combination.isCoarse && isCoarse
					combination.z[j] = source.z[j]
					combinations = append(combinations, combination)
				}
			}
		}
		starts = append(starts, slices.DeleteFunc(combinations, s.isKnown)...)
	}
	return starts
}

// averageScores returns two estimates of each unit's mean score: both from all isolated preimages, or one from each half
// of the pool. A half with no point on the manifold contributes the unit's own input.
func (s *preimageSearch) averageScores(coarseOnly bool) (means [2]model.Block) {
	w, p := s.worker, len(s.step)
	for half := range means {
		var points []float64
		var weights []float64
		ends := make([]int, s.plan.n)
		for unit, found := range s.found {
			first, maxLogDensity := len(weights), math.Inf(-1)
			for _, point := range found {
				if (point.isCoarse || !coarseOnly) && (s.isIsolated[unit] || point.half == half) {
					points, weights, maxLogDensity = append(points, point.z...), append(weights, point.logDensity), max(maxLogDensity, point.logDensity)
				}
			}
			for i := first; i < len(weights); i++ {
				weights[i] -= maxLogDensity
			}
			if len(weights) == first {
				points, weights = s.sample.units.z.Point(points, unit), append(weights, 0)
			}
			ends[unit] = len(weights)
		}
		z := w.Block(p, len(weights))
		vec.Deinterleave(z, points, len(weights))
		vec.Exp(weights, weights)
		means[half] = w.Block(s.scoreCount, s.plan.n)
		for j, score := range computeScores(z, s.problem.Family, &w.Arena) {
			i := 0
			for unit, end := range ends {
				var sum, total float64
				for ; i < end; i++ {
					sum, total = sum+weights[i]*score[i], total+weights[i]
				}
				means[half][j][unit] = sum / total
			}
		}
	}
	return means
}
