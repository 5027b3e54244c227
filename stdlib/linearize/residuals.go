package linearize

import (
	"context"
	"math/bits"

	"gonum.org/v1/gonum/mat"

	"github.com/wellposed/wellposed/stdlib/internal/linalg"
	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/num"
	"github.com/wellposed/wellposed/stdlib/parallel"
	"github.com/wellposed/wellposed/stdlib/problem"
	"github.com/wellposed/wellposed/stdlib/stream"
)

// ComputeSignal returns A = W H L for a tangent.
func ComputeSignal(pool parallel.Pool, p *problem.Problem, tangent *problem.Linearization) (*mat.Dense, error) {
	random := mat.NewDense(len(tangent.Observations), len(p.Random), nil)
	random.Apply(func(i, j int, _ float64) float64 { return tangent.H.At(i, p.Random[j]) }, random)
	scaled, err := linalg.Mul(pool, random, p.Factor)
	if err != nil {
		return nil, err
	}
	return tangent.W.Multiply(pool, scaled)
}

// Residual is the error of one unit's linearization at the mean, whitened: V = W (g - Values) - A z.
type Residual struct {
	A    *mat.Dense
	Z, V model.Block
}

const (
	// MinSampleSize is the least point count per tangent, unless the model is costly; then it is minCostlySampleSize.
	MinSampleSize, minCostlySampleSize = 128, 32
	// maxSampleWork is the number of operations above which a sample is reduced.
	maxSampleWork = 2e9
	// fullSizeObservations is the number of observations above which each gets fewer points.
	fullSizeObservations = 8
)

// EstimateCost returns the number of operations in one evaluation of p's model, at the mean input and the last row of
// the first unit.
func EstimateCost(ctx context.Context, p *problem.Problem, units []problem.Unit) (float64, error) {
	rows := units[0].Rows
	return model.EstimateCost(ctx, p.Latent, p.Mean, p.Covariates.Point(nil, rows[len(rows)-1]))
}

// ChooseSampleSize returns the point count per tangent: a power of two up to limit, and smaller for a large design or
// a large cost, which is the number of operations in one evaluation.
func ChooseSampleSize(p *problem.Problem, tangents []problem.Linearization, limit int, cost float64) int {
	if p.Latent.Traits().Expensive {
		return minCostlySampleSize
	}
	observations, rows := 0, 0
	for i := range tangents {
		observations, rows = observations+len(tangents[i].Observations)+len(p.Random)/4, rows+len(tangents[i].Rows)
	}
	n := max(MinSampleSize, min(limit, 1<<bits.Len(uint(fullSizeObservations*limit/observations))/2))
	for n > minCostlySampleSize && float64(n*rows)*cost > maxSampleWork {
		n /= 2
	}
	return n
}

// SampleResiduals evaluates each tangent's residual on n scrambled Sobol' points, and calls visit concurrently.
// It returns the evaluation counts, and an error if too many evaluations failed.
func SampleResiduals(ctx context.Context, p *problem.Problem, tangents []problem.Linearization, n int, settings stream.Settings,
	visit func(pool parallel.Pool, i int, d Residual) error) (model.FailureCounter, error) {
	var total model.FailureCounter
	rows, maxWidth := 0, len(p.Random)
	for i := range tangents {
		rows, maxWidth = rows+len(tangents[i].Rows), max(maxWidth, len(tangents[i].Observations))
	}
	if err := num.CheckSize(maxWidth, n); err != nil {
		return total, err
	}
	if err := model.CheckBudget(p.Latent, rows*n); err != nil {
		return total, err
	}
	sequence, err := stream.NewSobol(len(p.Random), n)
	if err != nil {
		return total, err
	}
	meter, pool, counters := settings.NewMeter("linearising", len(tangents)), settings.NewPool(ctx), make([]model.FailureCounter, len(tangents))
	defer meter.Close()
	type scratch struct {
		*Sampler
		Arena
	}
	err = parallel.ForEachWithScratch(pool, len(tangents), func() *scratch { return &scratch{Sampler: NewSampler(p)} }, func(s *scratch, i int) (err error) {
		defer meter.Add(1)
		s.Reset()
		d := Residual{Z: s.Block(len(p.Random), n), V: s.Block(len(tangents[i].Observations), n)}
		s.FillSobolNormals(d.Z, sequence, settings.Seed.Split(i))
		s.Failures = model.FailureCounter{}
		if err := s.Evaluate(ctx, &tangents[i], d.Z, d.V); err != nil {
			return err
		}
		counters[i] = s.Failures
		if d.A, err = ComputeSignal(pool.Serial(), p, &tangents[i]); err != nil {
			return err
		}
		tangents[i].W.Whiten(d.V)
		d.subtractLinearTerm(d.A)
		return visit(pool.Serial(), i, d)
	})
	if err != nil {
		return total, err
	}
	for _, failures := range counters {
		total.Merge(failures)
	}
	return total, p.CheckFailures(total, false)
}

func (d Residual) subtractLinearTerm(derivatives *mat.Dense) {
	for k, column := range d.V {
		for j, jacobian := range derivatives.RawRowView(k) {
			if jacobian != 0 {
				vec.Axpy(column, -jacobian, d.Z[j])
			}
		}
	}
}
