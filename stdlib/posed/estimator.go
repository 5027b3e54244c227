package posed

import (
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/dist"
	"github.com/wellposed/wellposed/stdlib/internal/information"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/linearize"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/stream"
)

// The Fisher information in observations Y is E[f f'], where f = E[S | Y] and S is the score of the distribution of X.
// The estimator simulates units, computes two independent estimates of f for each, and averages their product, so that
// the variance of f's estimate adds no bias. With noise, f is a posterior mean (posterior.go); without noise it is a
// mean over the preimages of the outputs (preimages.go). Each result is paired with one from half of the effort, and
// their difference estimates the remaining bias.

const (
	// maxScores is the largest parameter count for which the information is sampled.
	maxScores = 512
	// poolSegmentCount is the number of independent point sets in a pool. Each half of the pool has one segment from the
	// inputs' distribution, followed by one from a wider distribution.
	poolSegmentCount, poolWideFraction = 4, 0.5
	// maxSobolNoiseDimension is the number of a unit's observations whose noise is quasi-random.
	maxSobolNoiseDimension = 8
)

// Indices for the Seed.Split of a stratum. The pool's segments use poolStream and the following indices.
const (
	unitStream = iota
	noiseStream
	chainStream
	jumpStream
	poolStream
)

// estimatorSize is the effort of one round of the estimator.
type estimatorSize struct {
	sampleSize
	// poolSize is the number of pool points per stratum, and sweepCount the length of each Markov chain.
	poolSize, sweepCount int
}

// fisherEstimator holds one sample of the true model, from which it estimates the information at any noise level.
type fisherEstimator struct {
	*checker
	estimatorSize
	plan              samplingPlan
	samples           []stratumSample
	round, scoreCount int
	// failed counts the simulated units whose evaluation failed.
	failed int
	// signal is the noise-free information, and directions its eigendecomposition.
	signal     informationEstimate
	directions signalDirections
}

// stratumSample holds the points of one stratum. Their outputs are neither centered nor whitened.
type stratumSample struct {
	// units are the simulated units, and pool the points over which their posteriors are averaged.
	units, pool weightedPoints
	// noiseScores holds the standard normal score of each unit's measurement errors.
	noiseScores model.Block
}

// weightedPoints is an importance sample of the standard normal z. A point whose evaluation failed has weight 0.
type weightedPoints struct {
	z, outputs model.Block
	weights    []float64
}

// informationEstimate is an information matrix per unit, in coordinates in which X itself carries the identity.
type informationEstimate struct {
	// fine uses the full effort for each unit, and coarse half of it.
	fine, coarse batchEstimates
}

func (s *checker) countScores() int {
	return len(s.problem.Random) + information.CountParameters(s.problem.Family, len(s.problem.Random))
}

// computeScores returns the scores for the mean and then the covariance, scaled so that X carries the identity matrix.
// The first are z itself.
func computeScores(z model.Block, family dist.Family, arena *linearize.Arena) model.Block {
	scores, p, n := slices.Clone(z), float64(len(z)), len(z[0])
	if family == dist.Scale {
		sum := arena.Zeros(n)
		for _, column := range z {
			vec.MulAdd(sum, column, column, sum)
		}
		vec.Affine(sum, sum, 1/math.Sqrt(2*p), -math.Sqrt(p/2))
		return append(scores, sum)
	}
	for j := range z {
		for l := range j + 1 {
			if l == j || family == dist.Full {
				product := arena.Column(n)
				if vec.Mul(product, z[j], z[l]); l == j {
					vec.Affine(product, product, 1/math.Sqrt2, -1/math.Sqrt2)
				}
				scores = append(scores, product)
			}
		}
	}
	return scores
}

// getEstimator returns the estimator of a round, with its sample drawn and its noise-free information computed. The
// error is a budgetError if the round cannot be afforded.
func (s *checker) getEstimator(round int) (*fisherEstimator, error) {
	if cached := s.estimators[round]; cached != nil { // neither the sample nor the signal depends on the noise
		e := *cached
		e.checker = s
		return &e, nil
	}
	if count := s.countScores(); count > maxScores {
		return nil, budgetError{fmt.Errorf("the distribution has %d parameters, and sampling is limited to %d", count, maxScores)}
	}
	e := &fisherEstimator{checker: s, round: round, scoreCount: s.countScores()}
	if err := e.chooseSize(); err != nil {
		return nil, err
	}
	if _, err := s.getTaylorError(); err != nil { // it rejects a model that fails too often
		return nil, err
	}
	if err := e.drawSample(); err != nil {
		return nil, err
	}
	s.estimators[round] = e
	return e, nil
}

func (e *fisherEstimator) drawSample() (err error) {
	p := len(e.problem.Random)
	unitSequence, err := stream.NewSobol(p+min(e.getMaxObservationCount(), maxSobolNoiseDimension), e.plan.n)
	if err != nil {
		return err
	}
	poolSequence, err := stream.NewSobol(p, e.poolSize/poolSegmentCount)
	if err != nil {
		return err
	}
	e.samples = make([]stratumSample, len(e.plan.strata))
	e.signal, err = e.sumOverStrata("noise-free information", func(w *worker, c stratum) (scoreMeans, error) {
		if err := e.drawStratum(w, c, unitSequence, poolSequence); err != nil {
			return scoreMeans{}, err
		}
		return e.averageOverPreimages(w, c)
	})
	if err != nil {
		return err
	}
	for _, sample := range e.samples {
		for _, weight := range sample.units.weights {
			if weight == 0 {
				e.failed++
			}
		}
	}
	e.directions, err = e.signal.fine.findDirections()
	return err
}

// getWideSD returns the sd of the importance distribution. The information on a variance lies in the tails, which a
// wider distribution samples better. The weights' variance stays bounded as the dimension p grows.
func getWideSD(p int) float64 { return 1 + 0.5/float64(p) }

func (e *fisherEstimator) drawStratum(w *worker, c stratum, unitSequence, poolSequence *stream.Sobol) error {
	sample, p, q, n := &e.samples[c.index], len(e.problem.Random), len(c.Observations), e.plan.n
	normals := model.NewBlock(p+max(q, min(e.getMaxObservationCount(), maxSobolNoiseDimension)), n)
	sobolCount, generator := p+min(e.getMaxObservationCount(), maxSobolNoiseDimension), c.seed.Split(noiseStream).Generator()
	w.FillSobolNormals(normals[:sobolCount], unitSequence, c.seed.Split(unitStream))
	for _, column := range normals[sobolCount:] {
		generator.Normal(column)
	}
	sample.units.z, sample.noiseScores, sample.pool.z = normals[:p], normals[p:p+q], model.NewBlock(p, e.poolSize)
	widen := func(z model.Block) {
		for _, column := range z {
			vec.Affine(column, column, getWideSD(p), 0)
		}
	}
	widen(sample.units.z)
	for segment, size := 0, e.poolSize/poolSegmentCount; segment < poolSegmentCount; segment++ {
		z := sample.pool.z.Slice(segment*size, (segment+1)*size)
		if w.FillSobolNormals(z, poolSequence, c.seed.Split(poolStream+segment)); segment%2 == 1 {
			widen(z)
		}
	}
	if err := e.evaluatePoints(w, c, &sample.units, 1); err != nil {
		return err
	}
	return e.evaluatePoints(w, c, &sample.pool, poolWideFraction)
}

// computeImportanceWeights returns the standard normal density over that of a mixture with wideFraction of the wider one.
func computeImportanceWeights(z model.Block, wideFraction float64) []float64 {
	weights, sd := make([]float64, len(z[0])), getWideSD(len(z))
	for _, column := range z {
		vec.MulAdd(weights, column, column, weights)
	}
	vec.Affine(weights, weights, (1-1/(sd*sd))/2, -float64(len(z))*math.Log(sd))
	vec.Exp(weights, weights)
	vec.Affine(weights, weights, wideFraction, 1-wideFraction)
	vec.Div(weights, []float64{1}, weights)
	return weights
}

// evaluatePoints sets the outputs and the weights of points, of which wideFraction come from the wider distribution.
func (e *fisherEstimator) evaluatePoints(w *worker, c stratum, points *weightedPoints, wideFraction float64) error {
	n := len(points.z[0])
	points.outputs, points.weights = model.NewBlock(len(c.Observations), n), computeImportanceWeights(points.z, wideFraction)
	if err := w.EvaluateUncentered(e.ctx, c.Unit, points.z, points.outputs); err != nil {
		return err
	}
	for i, allFinite := 0, points.outputs.Finite(); i < n && !allFinite; i++ {
		if !points.outputs.FiniteAt(i) {
			points.weights[i] = 0
			for k, column := range points.outputs {
				column[i] = c.Values[k]
			}
		}
	}
	return nil
}

// scoreMeans holds pairs of independent estimates of E[S | Y], with a column for each score and an element for each
// unit. An estimate of the information is the mean over its pairs of their products.
type scoreMeans struct{ fine, coarse [][2]model.Block }

// sumOverStrata returns the information from the score means that estimateMeans computes for each stratum.
func (e *fisherEstimator) sumOverStrata(task string, estimateMeans func(w *worker, c stratum) (scoreMeans, error)) (sums informationEstimate, err error) {
	for b := range batchCount {
		sums.fine[b], sums.coarse[b] = mat.NewDense(e.scoreCount, e.scoreCount, nil), mat.NewDense(e.scoreCount, e.scoreCount, nil)
	}
	_, err = e.forEachStratum(task, e.plan, func(w *worker, c stratum) error {
		means, err := estimateMeans(w, c)
		if err != nil {
			return err
		}
		weights, scratch := e.samples[c.index].units.weights, w.Column(e.plan.n)
		addMeanProducts(sums.fine[c.batch], c.weight, means.fine, weights, scratch)
		addMeanProducts(sums.coarse[c.batch], c.weight, means.coarse, weights, scratch)
		return nil
	})
	return sums, err
}

// addMeanProducts adds scale times the symmetrized product of each pair to sum, averaged over the pairs and the units.
func addMeanProducts(sum *mat.Dense, scale float64, pairs [][2]model.Block, weights, scratch []float64) {
	scale /= float64(2 * len(pairs) * len(weights))
	for _, pair := range pairs {
		for i, first := range pair[0] {
			vec.Mul(scratch, first, weights)
			for j, second := range pair[1] {
				term := scale * vec.Dot(scratch, second)
				sum.RawRowView(i)[j] += term
				sum.RawRowView(j)[i] += term
			}
		}
	}
}
