package posed

import (
	"context"
	"errors"
	"math"
	"slices"

	"github.com/wellposed/wellposed/stdlib/internal/linalg"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/linearize"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/problem"
	"github.com/wellposed/wellposed/stdlib/stream"
)

// SobolResult compares the variance that the inputs give an observation with the noise's.
type SobolResult struct {
	Finding
	// Signal and Noise are their fractions of the variance.
	Signal float64 `json:"signal"`
	Noise  float64 `json:"noise"`
	// ByOutput is each output's own margin, which the average can hide.
	ByOutput []float64 `json:"by_output"`
	// Weakest is the margin of the weakest combination of one unit's observations; NaN if there are over 64.
	Weakest float64 `json:"weakest"`
}

// The tail is heavy if one draw holds heavyTailFraction of a batch's variance, and is mostly unsampled if that averages
// unsampledTailFraction. Either way the draw must hold minDominantDraws times the mean.
const heavyTailFraction, unsampledTailFraction, minDominantDraws = 0.05, 0.25, 40

var errOverflow = errors.New("the model's values are over 1e150 times the noise, which is past the limit of the arithmetic")

// Sobol gives the verdict in the Sobol sense: the signal's variance must exceed the noise's.
func Sobol(ctx context.Context, p *problem.Problem, o Options) (*SobolResult, error) {
	return runEmulatorAwareCheck(ctx, p, o, (*checker).checkSobol)
}

func (s *checker) checkSobol() (*SobolResult, error) {
	if len(s.problem.Random) == 0 {
		return &SobolResult{Finding: s.newInapplicableFinding(), Noise: 1, ByOutput: make([]float64, len(s.problem.Outputs))}, nil
	}
	margin, err := s.linearization.ComputeSobolMargin(s.pool, s.problem.Factor)
	if err != nil {
		return nil, err
	}
	r := &SobolResult{Finding: s.newLinearFinding(margin), Weakest: math.NaN()}
	var sizes []float64
	r.ByOutput, sizes = s.computeLinearSignals()
	if err := s.computeLinearWeakest(r); err != nil {
		return nil, err
	}
	if s.mustSample(&r.Finding) {
		if err := s.sampleUntilFinal(&r.Finding, func(round int) error { return s.sampleSobol(r, round, sizes) }); err != nil {
			return nil, err
		}
	}
	r.Noise = 1 / (1 + r.Margin*r.Margin)
	r.Signal = r.Margin * r.Margin * r.Noise
	return r, nil
}

// computeLinearSignals returns the linearised signal sd over the noise sd for each output, and its mean square for each unit.
func (s *checker) computeLinearSignals() (byOutput, byUnit []float64) {
	p := s.problem
	byOutput, byUnit = make([]float64, len(p.Outputs)), make([]float64, len(s.linearization.Tangents))
	observations, row := make([]float64, len(p.Outputs)), make([]float64, len(p.Random))
	corr, _ := p.Law.Corr()
	for i, tangent := range s.linearization.Tangents {
		for k, r := range tangent.Observations {
			clear(row)
			for j, input := range p.Random {
				if derivative := tangent.H.At(k, input) / tangent.W.SD[k]; corr == nil {
					row[j] = derivative * p.SD[input]
				} else {
					vec.Axpy(row, derivative, p.Factor.RawRowView(j))
				}
			}
			square := vec.Dot(row, row)
			byUnit[i] += square / float64(len(tangent.Observations))
			byOutput[r.Output] += float64(tangent.Count) * square
			observations[r.Output] += float64(tangent.Count)
		}
	}
	return computeRootMeans(byOutput, observations), byUnit
}

func computeRootMeans(sums, counts []float64) []float64 {
	for k, count := range counts {
		if count > 0 {
			sums[k] = math.Sqrt(sums[k] / count)
		}
	}
	return sums
}

// maxWeakestObservations is the largest observation count per unit for which Weakest is computed.
const maxWeakestObservations = 64

func (s *checker) computeLinearWeakest(r *SobolResult) error {
	q := len(s.linearization.Tangents[0].Observations)
	if q > len(s.problem.Random) {
		r.Weakest = 0
	} else if q <= maxWeakestObservations {
		a, err := linearize.ComputeSignal(s.pool, s.problem, &s.linearization.Tangents[0])
		if err != nil {
			return err
		}
		values, err := linalg.SingularValues(s.pool, a)
		if err != nil {
			return err
		}
		r.Weakest = values[q-1]
	}
	return nil
}

func (s *checker) sampleSobol(r *SobolResult, round int, sizes []float64) error {
	p, size := s.problem, sampleSize{points: 4096, maxUnits: 48, minPoints: 512}
	if s.isCostly() {
		size = sampleSize{points: 16, maxUnits: 1, minPoints: 16}
	}
	plan := s.planAffordableSample(sobolStage, round, size, sizes)
	if err := s.checkBudget(plan); err != nil {
		return err
	}
	sequence, err := stream.NewSobol(len(p.Random), plan.n)
	if err != nil {
		return err
	}
	var ratios, dominance [batchCount]float64
	var squares, observations [batchCount][]float64
	n := float64(plan.n)
	failed, err := s.forEachStratum("Sobol margin", plan, func(w *worker, c stratum) error {
		z, y, perPoint := w.Block(len(p.Random), plan.n), w.Block(len(c.Observations), plan.n), w.Column(plan.n)
		w.FillSobolNormals(z, sequence, c.seed)
		if err := w.Evaluate(s.ctx, c.Linearization, z, y); err != nil {
			return err
		}
		if squares[c.batch] == nil {
			squares[c.batch], observations[c.batch] = make([]float64, len(p.Outputs)), make([]float64, len(p.Outputs))
		}
		for k, column := range y {
			linalg.CenterInPlace(column)
			vec.Affine(perPoint, column, 1/c.W.SD[k], 0)
			squares[c.batch][c.Observations[k].Output] += c.weight * vec.Dot(perPoint, perPoint) / n
			observations[c.batch][c.Observations[k].Output] += c.weight
		}
		c.W.Whiten(y)
		clear(perPoint)
		for _, column := range y {
			vec.MulAdd(perPoint, column, column, perPoint)
		}
		fraction := c.weight / n / float64(len(y))
		ratios[c.batch] += fraction * vec.Sum(perPoint)
		dominance[c.batch] = max(dominance[c.batch], fraction*vec.MaxAbs(perPoint))
		if c.index > 0 || len(y) > maxWeakestObservations {
			return nil
		}
		a, err := computePrincipalAxes(s.ctx, y, len(y), &w.Arena)
		if r.Weakest = 0; len(a.sd) == len(y) {
			r.Weakest = a.sd[len(y)-1]
		}
		return err
	})
	if err != nil {
		return err
	}
	for b := 1; b < batchCount; b++ {
		vec.Add(squares[0], squares[0], squares[b])
		vec.Add(observations[0], observations[0], observations[b])
	}
	mean, se := computeMeanAndSE(ratios[:])
	if !num.IsFinite(mean + se) {
		return errOverflow
	}
	r.Finding, r.ByOutput = s.newSampledFinding(math.Log(mean)/2, se/(2*max(mean, math.SmallestNonzeroFloat64)), failed), computeRootMeans(squares[0], observations[0])
	if vec.Div(dominance[:], dominance[:], ratios[:]); slices.Max(dominance[:]) > max(heavyTailFraction, minDominantDraws/n) {
		r.addNotef("The outputs have a heavy tail: one draw held %.0f%% of a batch's variance, so the margin may be low and its standard error too small.", 100*slices.Max(dominance[:]))
	}
	// If single draws dominate every batch, most of the variance may lie in tails that were not sampled.
	if r.AtLeast = vec.Sum(dominance[:])/batchCount > max(unsampledTailFraction, minDominantDraws/n); r.AtLeast && r.Verdict == IllPosed {
		r.Verdict = Undecided
	}
	return nil
}
