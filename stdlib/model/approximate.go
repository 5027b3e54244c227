package model

import (
	"context"
	"math"

	"github.com/wellposed/wellposed/stdlib/internal/vec"
	"github.com/wellposed/wellposed/stdlib/num"
)

// Approximate is a surrogate, or a model that may contain one. Its error is a random function of the inputs and the
// covariates, which it represents by realizations: exact models, each of which could be the one that it approximates.
type Approximate interface {
	// Realize returns the realization with a given index >= 0, which has the same signature, or nil if the model is
	// exact. Realizations are independent, and the same at every call.
	Realize(index int) (Model, error)
}

// Realize returns a realization of m, or nil if m is exact.
func Realize(m Model, index int) (Model, error) {
	if approximate, ok := m.(Approximate); ok {
		return approximate.Realize(index)
	}
	return nil, nil
}

// IsApproximate reports whether m has an approximation error.
func IsApproximate(m Model) bool {
	realization, err := Realize(m, 0)
	return realization != nil || err != nil
}

// IntervalRealizationCount is the number of realizations whose range has probability 95% of containing one more.
const IntervalRealizationCount = 39

// ComputeErrorSD returns the root mean square error of m over a sample x of its inputs, with a column for each output
// and a value for each of the rowCount rows of d. It is nil if m is exact. Failed evaluations are excluded.
func ComputeErrorSD(ctx context.Context, m Model, x, d Block, rowCount int) (Block, error) {
	const realizationCount, maxPointsPerRealization = 64, 2048
	if !IsApproximate(m) {
		return nil, nil
	}
	firstRows, groups := d.Distinct(rowCount)
	outputCount, sampleCount := len(m.Signature().Outputs), 1
	for _, column := range x {
		sampleCount = max(sampleCount, len(column))
	}
	if m.Traits().Expensive { // every realization then repeats one point, which the program's cache answers
		sampleCount = 1
	}
	batch := max(1, min(sampleCount/realizationCount, maxPointsPerRealization/len(firstRows)))
	samples, rows := make([]int, batch*len(firstRows)), make([]int, batch*len(firstRows))
	if err := num.CheckSize(outputCount, len(rows)); err != nil {
		return nil, err
	}
	for i := range rows {
		rows[i] = firstRows[i%len(firstRows)]
	}
	d = d.Gather(rows)
	mean, realized, evaluator := NewBlock(outputCount, len(rows)), NewBlock(outputCount, len(rows)), m.NewEvaluator()
	sums, counts := NewBlock(outputCount, len(firstRows)), NewBlock(outputCount, len(firstRows))
	for index := range realizationCount {
		realization, err := Realize(m, index)
		if err != nil {
			return nil, err
		}
		for i := range samples {
			samples[i] = (index*batch + i/len(firstRows)) % sampleCount
		}
		points := x.Gather(samples)
		if err := evaluator.Eval(ctx, points, d, mean); err != nil {
			return nil, err
		}
		if err := realization.NewEvaluator().Eval(ctx, points, d, realized); err != nil {
			return nil, err
		}
		for k, column := range realized {
			for i, value := range column {
				if difference := value - mean[k][i]; num.IsFinite(difference) {
					row := i % len(firstRows)
					sums[k][row], counts[k][row] = math.Hypot(sums[k][row], difference), counts[k][row]+1
				}
			}
		}
	}
	for k, column := range counts {
		vec.Max(column, column, []float64{1})
		vec.Sqrt(column, column)
		vec.Div(sums[k], sums[k], column)
	}
	return sums.Gather(groups), nil
}

// Realize interpolates a realization of Source.
func (m *Interpolated) Realize(index int) (_ Model, err error) {
	realization := *m
	if realization.Source, err = Realize(m.Source, index); realization.Source == nil {
		return nil, err
	}
	return &realization, nil
}

func (m *renamedModel) Realize(index int) (Model, error) {
	realization, err := Realize(m.Model, index)
	if realization == nil {
		return nil, err
	}
	return WithSignature(realization, m.signature), nil
}

func (m *blackBox) Realize(index int) (Model, error) {
	inner, err := Realize(m.inner, index)
	if inner == nil {
		return nil, err
	}
	realization, inputCount := *m, len(inner.Signature().Inputs)
	realization.inner, realization.newRunner = inner, func() Runner { return inner.NewEvaluator() }
	if inputCount < len(m.signature.Inputs) {
		realization.newRunner = func() Runner { return covariateInputRunner{inner.NewEvaluator(), inputCount} }
	}
	return &realization, nil
}
