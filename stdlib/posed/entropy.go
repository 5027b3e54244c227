package posed

import (
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mathext"

	"github.com/wellposed/wellposed/stdlib/internal/information"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/problem"
	"github.com/wellposed/wellposed/stdlib/stream"
)

// EntropyResult compares the signal's entropy with the noise's.
type EntropyResult struct {
	Finding
	// Degenerate is true if the signal has no density, so that its entropy is minus infinity whatever the noise.
	Degenerate bool `json:"degenerate"`

	// negentropy is, for each batch, the entropy of a Gaussian with the same covariance minus the signal's, in nats.
	negentropy []float64
}

const (
	// normalEntropy is that of N(0, 1).
	normalEntropy = num.LogSqrtTwoPi + 0.5
	// maxNeighborDimension is the largest dimension in which the nearest-neighbor estimator is used.
	maxNeighborDimension = 8
)

// Entropy gives the verdict in the entropy sense: the signal's entropy must exceed the noise's.
func Entropy(ctx context.Context, p *problem.Problem, o Options) (*EntropyResult, error) {
	return runEmulatorAwareCheck(ctx, p, o, (*checker).checkEntropy)
}

func (s *checker) checkEntropy() (*EntropyResult, error) {
	if len(s.problem.Random) == 0 {
		return &EntropyResult{Finding: s.newInapplicableFinding()}, nil
	}
	spectrum, err := s.getSpectrum()
	if err != nil {
		return nil, err
	}
	r := &EntropyResult{Finding: s.newLinearFinding(spectrum.ComputeEntropyMargin())}
	if s.getMaxObservationCount() > len(s.problem.Random) {
		if !s.usesClosedForm() {
			r.Method = Exact
		}
		return r.markDegenerate("there are more observations of one X than random inputs"), nil
	}
	switch {
	case s.mustSample(&r.Finding):
		return r, s.sampleUntilFinal(&r.Finding, func(round int) error { return s.sampleEntropy(r, round) })
	case r.Margin == 0 && r.Verdict == IllPosed:
		r.markDegenerate("the Jacobian's rank is below the number of observations")
	}
	return r, nil
}

func (r *EntropyResult) markDegenerate(reason string) *EntropyResult {
	r.Verdict, r.Margin, r.SE, r.Degenerate = IllPosed, 0, 0, true
	r.addNotef("The signal has no density, because %s. Its entropy is minus infinity at any noise, so this sense says nothing of the design.", reason)
	return r
}

func (s *checker) planEntropySample(round int) samplingPlan {
	if s.getMaxObservationCount() > 3 {
		return s.planAffordableSample(entropyStage, round, sampleSize{points: 1024, maxUnits: 2, minPoints: 1024}, nil)
	}
	return s.planAffordableSample(entropyStage, round, sampleSize{points: 4096, maxUnits: 16, minPoints: 1024}, nil)
}

func (s *checker) sampleEntropy(r *EntropyResult, round int) error {
	plan := s.planEntropySample(round)
	if err := s.checkBudget(samplingPlan{plan.strata, plan.n + s.countProbeEvaluations()}); err != nil {
		return err
	}
	sequence, err := stream.NewSobol(len(s.problem.Random), plan.n)
	if err != nil {
		return err
	}
	var logMargins, negentropy, biasBound, singular [batchCount]float64
	var exceedsRange [batchCount]bool
	failed, err := s.forEachStratum("entropy", plan, func(w *worker, c stratum) error {
		h, err := s.estimateStratumEntropy(w, c, plan.n, sequence)
		q := float64(len(c.Observations))
		logMargins[c.batch] += c.weight * (h.gaussian - h.negentropy) / q
		negentropy[c.batch] += c.weight * h.negentropy
		biasBound[c.batch] += c.weight * h.biasBound / q
		singular[c.batch] += float64(h.singular)
		exceedsRange[c.batch] = exceedsRange[c.batch] || h.exceedsRange
		return err
	})
	if err != nil {
		return err
	}
	if !vec.Finite(logMargins[:]) && slices.Contains(exceedsRange[:], true) {
		r.Finding = s.newDynamicRangeFinding(failed)
		return nil
	}
	if !vec.Finite(logMargins[:]) || floats.Sum(singular[:]) >= 2 {
		r.Method, r.Failed = Exact, failed
		r.markDegenerate("the outputs are constant, or tied to each other, over part of the inputs' range")
		return nil
	}
	logMargin, se := computeMeanAndSE(logMargins[:])
	r.Finding, r.negentropy = s.newSampledFinding(logMargin, se, failed), negentropy[:]
	lower := floats.Sum(biasBound[:]) / batchCount
	if math.IsInf(lower, 1) {
		return s.markEntropyUpperBound(r)
	}
	if r.Verdict == WellPosed && s.newSampledFinding(logMargin-lower, se, 0).Verdict != WellPosed {
		r.Verdict = Undecided
	}
	return nil
}

// stratumEntropy is the entropy of one stratum's whitened outputs, minus that of a standard normal of equal dimension.
type stratumEntropy struct {
	// gaussian is the value for a Gaussian with the same covariance, and negentropy is gaussian minus the true value.
	gaussian, negentropy float64
	// biasBound bounds the underestimate of negentropy; +Inf if it could not be sampled.
	biasBound float64
	// singular counts the points at which the Jacobian's rank is below the observation count.
	singular int
	// exceedsRange is true if the outputs' dynamic range is so large that rounding may have made them collinear.
	exceedsRange bool
}

func (s *checker) estimateStratumEntropy(w *worker, c stratum, n int, sequence *stream.Sobol) (h stratumEntropy, err error) {
	p, q := len(s.problem.Random), len(c.Observations)
	invertible, err := s.isInjective(w, c)
	if err != nil {
		return h, err
	}
	z, y := w.drawNormals(p, n, c.seed), w.Block(q, n)
	if invertible { // no neighbor search follows, so quasi-random points are valid
		w.FillSobolNormals(z, sequence, c.seed)
	}
	if err := w.Evaluate(s.ctx, c.Linearization, z, y); err != nil {
		return h, err
	}
	h.exceedsRange = !invertible && anyExceedsDynamicRange(c, y)
	c.W.Whiten(y)
	a, err := computePrincipalAxes(s.ctx, y, q, &w.Arena)
	if err != nil || len(a.sd) < q {
		return stratumEntropy{gaussian: math.Inf(-1), exceedsRange: h.exceedsRange}, err
	}
	for _, sd := range a.sd {
		h.gaussian += math.Log(sd)
	}
	switch {
	case invertible:
		logVolume, err := s.estimateLogJacobian(w, c, z.Slice(0, probeCount), &h)
		h.negentropy = h.gaussian - logVolume
		return h, err
	case q > maxNeighborDimension:
		return stratumEntropy{gaussian: h.gaussian - computeLogVolumeBias(q, n), biasBound: math.Inf(1)}, nil
	}
	if h.negentropy = s.estimateNegentropy(w, a, c.seed); q > 3 { // sparse neighbors smooth the density: negentropy is 1/6 too low at q = 5
		h.biasBound = max(h.negentropy, 0) / 3
	}
	if len(s.problem.Outputs)*len(s.problem.Mean)*probeCount > 1<<22 {
		return h, nil
	}
	// Nearest neighbors detect neither a point mass from clipping nor a thin curved support. The Jacobian detects both.
	logVolume, err := s.estimateLogJacobian(w, c, z.Slice(0, probeCount), &h)
	if q == p && logVolume < h.gaussian-h.negentropy-0.2 {
		h.negentropy, h.biasBound = h.gaussian-logVolume, 2*math.Ln2 // each two-to-one fold can reduce the entropy by up to ln 2
	}
	return h, err
}

// estimateLogJacobian counts the singular points in h, and returns the mean of ln |det W J L|. That is the entropy that
// an injective model adds to its inputs', and an upper bound for any other with as many outputs as inputs.
func (s *checker) estimateLogJacobian(w *worker, c stratum, z model.Block, h *stratumEntropy) (float64, error) {
	var volumes []float64
	err := s.forEachJacobian(w, c, z, func(a []float64) {
		start := len(volumes)
		for row := range slices.Chunk(a, len(z)) {
			length := floats.Norm(row, 2)
			floats.Scale(1/max(length, 1e-300), row)
			volumes = append(volumes, length)
		}
		values, err := information.SingularValues(s.pool.Serial(), a, len(z))
		if err != nil || values[len(values)-1] < min(s.linearization.RankTolerance(), 1e-6) {
			h.singular, volumes = h.singular+1, volumes[:start]
			return
		}
		volumes = append(volumes, values...)
	})
	vec.Log(volumes, volumes)
	return vec.Sum(volumes) * float64(2*len(c.Observations)) / float64(len(volumes)), err
}

// computeLogVolumeBias returns the bias of the summed log principal sds of n Gaussian points in q dimensions.
func computeLogVolumeBias(q, n int) (bias float64) {
	for j := 1; j <= q; j++ {
		bias += (mathext.Digamma(float64(max(n-j, 1))/2) - math.Log(float64(n)/2)) / 2
	}
	return bias
}

// markEntropyUpperBound qualifies a margin computed from a Gaussian with the same covariance, which is an upper bound.
func (s *checker) markEntropyUpperBound(r *EntropyResult) error {
	r.negentropy = nil
	r.addNotef("With over %d observations of one X the entropy cannot be sampled. The margin is an upper bound, from the outputs' covariance.", maxNeighborDimension)
	if r.Verdict != WellPosed {
		return nil
	}
	taylor, err := s.getTaylorError()
	if !taylor.isAcceptable(r.Margin) {
		r.Verdict = Undecided
	}
	return err
}

// estimateNegentropy returns the entropy of a Gaussian with the sample's covariance minus the sample's, overwriting a.
// In 3 or more dimensions, the estimator's bias is measured on a Gaussian sample and subtracted.
func (s *checker) estimateNegentropy(w *worker, a principalAxes, seed stream.Seed) float64 {
	q, n := len(a.sd), len(a.columns[0])
	for j, column := range a.columns {
		vec.Affine(column, column, 1/a.sd[j], 0)
	}
	gaussian, logs := float64(q)*normalEntropy, w.Column(n)
	if q >= 3 {
		gaussian = w.tree.estimateEntropy(s.ctx, w.drawNormals(q, n, seed.Split(2)), logs)
	}
	return gaussian - w.tree.estimateEntropy(s.ctx, a.columns, logs)
}
